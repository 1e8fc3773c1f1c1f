//! Discovery with drivers that are absent or incomplete, each in a child process with stand-ins.

use std::path::Path;
use std::process::{Command, ExitCode};

use anabranch::{Backend, Device};
use libtest_mimic::{Arguments, Trial};

type Case = (&'static str, fn(&Path));

const CHILD: &str = "ANABRANCH_TEST_CHILD";

/// The functions of a CUDA driver that discovery calls. They find one GPU.
const DRIVER: &str = "
    int cuDriverGetVersion(int *version) { *version = 13000; return 0; }
    int cuDeviceGetCount(int *count) { *count = 1; return 0; }";

const NVRTC: [&str; 10] = [
    "nvrtcCreateProgram",
    "nvrtcCompileProgram",
    "nvrtcDestroyProgram",
    "nvrtcGetProgramLogSize",
    "nvrtcGetProgramLog",
    "nvrtcGetCUBINSize",
    "nvrtcGetCUBIN",
    "nvrtcVersion",
    "nvrtcAddNameExpression",
    "nvrtcGetLoweredName",
];

fn main() -> ExitCode {
    if let Ok(spec) = std::env::var(CHILD) {
        println!(
            "{:?}; the CPU is there: {}",
            Device::open(&spec),
            Device::all().contains(&Device::open("cpu").unwrap())
        );
        return ExitCode::SUCCESS;
    }
    let cases: [Case; 5] = [
        ("no_cuda_driver_says_what_to_install", |folder| {
            expect(folder, "cuda", "(libcuda) was not found; install")
        }),
        ("no_opencl_driver_says_what_to_install", |folder| expect(folder, "opencl", "install")),
        ("libraries_load_by_versioned_names_with_only_the_symbols_in_use", |folder| {
            build_driver(folder, "");
            build(&folder.join("libnvrtc.so.13"), "", NVRTC.into_iter());
            expect(folder, "cuda", "Ok(Device(cuda:0))");
        }),
        ("missing_symbol_is_named", |folder| {
            build_driver(folder, "cuEventRecord");
            expect(folder, "cuda", "lacks cuEventRecord");
        }),
        ("unusable_nvrtc_is_named", |folder| {
            build_driver(folder, "");
            expect(folder, "cuda", "not a usable NVRTC");
        }),
    ];
    let real_driver = Backend::all()[0]
        .unavailable()
        .is_none_or(|reason| !reason.contains("(libcuda) was not found"));
    let unsuitable = real_driver || !cfg!(target_os = "linux");
    let reason = if unsuitable { " (needs Linux without an NVIDIA driver)" } else { "" };
    let trial = |(name, case): Case| {
        Trial::test(format!("{name}{reason}"), move || {
            Ok(tempfile::tempdir().map(|folder| case(folder.path()))?)
        })
        .with_ignored_flag(unsuitable)
    };
    libtest_mimic::run(&Arguments::from_args(), cases.map(trial).into()).exit_code()
}

/// Opens `spec` in a child that finds its libraries in `folder`.
fn expect(folder: &Path, spec: &str, text: &str) {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command
        .env(CHILD, spec)
        .env("LD_LIBRARY_PATH", folder)
        .env("OCL_ICD_VENDORS", folder)
        .env_remove("OCL_ICD_FILENAMES");
    let nvrtc =
        if folder.join("libnvrtc.so.13").exists() { "".into() } else { folder.join("absent") };
    let output = command.env("ANABRANCH_NVRTC", nvrtc).output().unwrap();
    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(printed.contains(text) && printed.ends_with("the CPU is there: true\n"), "{output:?}");
}

fn build_driver(folder: &Path, without: &str) {
    let stubs = anabranch_cuda::SYMBOLS
        .iter()
        .copied()
        .filter(|&symbol| symbol != without && !DRIVER.contains(&format!("{symbol}(")));
    build(&folder.join("libcuda.so.1"), DRIVER, stubs);
}

/// Builds a library from `source` and functions that do nothing.
fn build<'a>(library: &Path, source: &str, stubs: impl Iterator<Item = &'a str>) {
    let file = library.with_extension("c");
    std::fs::write(
        &file,
        stubs.fold(source.to_owned(), |text, name| text + "\nint " + name + "() { return 0; }"),
    )
    .unwrap();
    assert!(
        Command::new("cc")
            .args(["-shared", "-fPIC", "-o"])
            .args([library, &file])
            .status()
            .unwrap()
            .success()
    );
}
