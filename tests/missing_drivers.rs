//! Discovery with drivers that are absent or incomplete, each in a child process with stand-ins.

use std::path::Path;
use std::process::{Command, ExitCode};

use anabranch::{Backend, Device};
use anabranch_hip::sys::Table;
use libtest_mimic::{Arguments, Trial};

type Case = (&'static str, fn(&Path));

const CHILD: &str = "ANABRANCH_TEST_CHILD";

/// The functions of a CUDA driver that discovery calls. They find one GPU.
const DRIVER: &str = "
    int cuDriverGetVersion(int *version) { *version = 13000; return 0; }
    int cuDeviceGetCount(int *count) { *count = 1; return 0; }";

/// The same for HIP. Its one GPU has the properties only in the layout of ROCm 6.
const HIP: &str = "
    #include <string.h>
    int hipGetDeviceCount(int *count) { *count = 1; return 0; }
    int hipDeviceGetAttribute(int *value, int attribute, int device) { *value = 64; return 0; }
    int hipGetDevicePropertiesR0600(char *to, int device) { strcpy(to + 1160, \"gfx90a:xnack-\"); return 0; }";

/// The functions of a run-time compiler that calls its machine code `code`.
fn compiler(prefix: &str, code: &str) -> Vec<String> {
    let (get, size) = (format!("Get{code}"), format!("Get{code}Size"));
    let rest = [
        "CreateProgram",
        "CompileProgram",
        "DestroyProgram",
        "GetProgramLogSize",
        "GetProgramLog",
        "Version",
        "AddNameExpression",
        "GetLoweredName",
    ];
    rest.into_iter().chain([&*get, &size]).map(|name| format!("{prefix}{name}")).collect()
}

fn main() -> ExitCode {
    if let Ok(spec) = std::env::var(CHILD) {
        println!(
            "{:?}; the CPU is there: {}",
            Device::open(&spec)
                .map(|device| (device.spec().to_string(), device.info().driver().to_owned())),
            Device::all().contains(&Device::open("cpu").unwrap())
        );
        return ExitCode::SUCCESS;
    }
    let cases: [Case; 13] = [
        ("no_cuda_driver_says_what_to_install", |folder| {
            expect(folder, "cuda", "(libcuda) was not found; install")
        }),
        ("no_opencl_driver_says_what_to_install", |folder| expect(folder, "opencl", "install")),
        ("no_opencl_loader_says_what_to_install", |folder| {
            std::fs::write(folder.join("libOpenCL.so.1"), "").unwrap();
            std::fs::write(folder.join("libOpenCL.so"), "").unwrap();
            expect(folder, "opencl", "(libOpenCL) was not found; install");
        }),
        ("opencl_loader_may_have_only_a_versioned_name_and_few_symbols", |folder| {
            build(&folder.join("libOpenCL.so.1"), "", &["clGetPlatformIDs".to_owned()]);
            std::fs::write(folder.join("libOpenCL.so"), "").unwrap();
            expect(folder, "opencl", "the OpenCL loader found no usable device");
        }),
        ("unknown_cuda_error_code_is_reported", |folder| {
            let source = format!("{DRIVER} int cuInit(int flags) {{ return 54321; }}");
            build_stubs(&folder.join("libcuda.so.1"), &source, anabranch_cuda::SYMBOLS, "");
            expect(folder, "cuda", "cuInit failed with code 54321: unknown error");
        }),
        ("libraries_load_by_versioned_names_with_only_the_symbols_in_use", |folder| {
            build_driver(folder, "");
            build(&folder.join("libnvrtc.so.13"), "", &compiler("nvrtc", "CUBIN"));
            expect(folder, "cuda", r#"Ok(("cuda:0""#);
        }),
        ("missing_symbol_is_named", |folder| {
            build_driver(folder, "cuEventRecord");
            expect(folder, "cuda", "lacks cuEventRecord");
        }),
        ("unusable_nvrtc_is_named", |folder| {
            build_driver(folder, "");
            expect(folder, "cuda", "not a usable NVRTC");
        }),
        ("no_rocm_says_what_to_install", |folder| {
            expect(folder, "hip", "(libamdhip64) was not found; install ROCm")
        }),
        ("rocm_7_loads_without_its_optional_symbols", |folder| {
            build_stubs(&folder.join("libamdhip64.so.7"), HIP, Table::REQUIRED, "");
            build(&folder.join("libhiprtc.so.7"), "", &compiler("hiprtc", "Code"));
            expect(folder, "hip", r#"Ok(("hip:0", "HIP 0.0.0, gfx90a:xnack-"))"#);
        }),
        ("missing_hip_symbol_is_named", |folder| {
            build_stubs(&folder.join("libamdhip64.so"), HIP, Table::REQUIRED, "hipEventRecord");
            expect(folder, "hip", "lacks hipEventRecord");
        }),
        ("missing_hiprtc_is_named", |folder| {
            build_stubs(&folder.join("libamdhip64.so.6"), HIP, Table::REQUIRED, "");
            expect(folder, "hip", "libhiprtc.so.6 is not a usable hiprtc");
        }),
        ("damaged_rocm_is_named", |folder| {
            std::fs::create_dir(folder.join("lib")).unwrap();
            std::fs::write(folder.join("lib/libamdhip64.so.6"), "not a library").unwrap();
            expect(folder, "hip", "libamdhip64.so.6 cannot be loaded");
        }),
    ];
    let real_driver = Backend::all()[0]
        .unavailable()
        .is_none_or(|reason| !reason.contains("(libcuda) was not found"))
        || Path::new("/opt/rocm").exists()
        || Path::new("/dev/kfd").exists();
    let unsuitable = real_driver || !cfg!(target_os = "linux");
    let reason = if unsuitable { " (needs Linux without an NVIDIA or AMD driver)" } else { "" };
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
        .env("ROCM_PATH", folder)
        .env_remove("HIP_PATH")
        .env("OCL_ICD_VENDORS", folder)
        .env_remove("OCL_ICD_FILENAMES");
    let nvrtc =
        if folder.join("libnvrtc.so.13").exists() { "".into() } else { folder.join("absent") };
    let output = command.env("ANABRANCH_NVRTC", nvrtc).output().unwrap();
    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(printed.contains(text) && printed.ends_with("the CPU is there: true\n"), "{output:?}");
}

fn build_driver(folder: &Path, without: &str) {
    build_stubs(&folder.join("libcuda.so.1"), DRIVER, anabranch_cuda::SYMBOLS, without);
}

/// Builds a library that has all of `symbols` but one.
fn build_stubs(library: &Path, source: &str, symbols: &[&str], without: &str) {
    let is_stub = |symbol: &&&str| **symbol != without && !source.contains(&format!("{symbol}("));
    build(
        library,
        source,
        &Vec::from_iter(symbols.iter().filter(is_stub).map(|it| it.to_string())),
    );
}

/// Builds a library from `source` and functions that do nothing.
fn build(library: &Path, source: &str, stubs: &[String]) {
    let file = library.with_extension("c");
    std::fs::write(
        &file,
        stubs
            .iter()
            .fold(source.to_owned(), |text, name| text + "\nint " + name + "() { return 0; }"),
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
