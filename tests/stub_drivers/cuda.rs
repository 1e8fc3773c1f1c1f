//! NVIDIA's driver, and the choice among several NVRTCs.

use anabranch::{Backend, Device};
use anabranch_cuda::sys::Table;
use anabranch_ir::Source;

use crate::Case;
use crate::stubs::{Stubs, compiler_symbols, without};

pub(crate) const CASES: &[Case] = &[
    ("no_cuda_driver_says_what_to_install", |stubs| {
        stubs.expect("cuda", "(libcuda) was not found; install")
    }),
    ("unknown_cuda_error_code_is_reported", |stubs| {
        stubs.build("libcuda.so.1", "int cuInit(int flags) { return 54321; }", Table::REQUIRED);
        stubs.expect("cuda", "cuInit failed with code 54321: unknown error");
    }),
    ("libraries_load_by_versioned_names_with_only_the_symbols_in_use", |stubs| {
        build_driver(stubs, "90");
        stubs.build("libnvrtc.so.13", "", &compiler_symbols("nvrtc", "CUBIN"));
        stubs.expect("cuda", r#"Ok(("cuda:0""#);
    }),
    ("missing_symbol_is_named", |stubs| {
        stubs.build("libcuda.so.1", "", &without(Table::REQUIRED, "cuEventRecord"));
        stubs.expect("cuda", "lacks cuEventRecord");
    }),
    ("unusable_nvrtc_is_named", |stubs| {
        build_driver(stubs, "70");
        build_compilers(stubs);
        for (file, problem) in
            [("absent", "not a usable NVRTC"), ("libnvrtc.so.13", "cannot compile for sm_70")]
        {
            stubs.expect_with(&[("ANABRANCH_NVRTC", stubs.path(file))], "cuda", problem);
        }
    }),
    ("each_gpu_gets_the_newest_nvrtc_that_knows_it", |stubs| {
        build_driver(stubs, "70");
        build_compilers(stubs);
        stubs.expect("cuda", r#"Ok(("cuda:0""#);
        stubs.expect("releases for 35, 70 and 90", "[11, 12, 13]");
    }),
    ("gpu_that_no_nvrtc_knows_is_left_out_with_the_reason", |stubs| {
        const REASON: &str = "GPU 990: no NVRTC that is installed can compile for sm_990; install";
        build_compilers(stubs);
        build_driver(stubs, "990");
        stubs.expect("cuda", REASON);
        stubs.expect("best", "Device(cpu:0)");
        build_driver(stubs, "990, 90");
        stubs.expect("cuda:0", REASON);
        stubs.expect("best", &format!(r#"Device(cuda:1), without ["{REASON}"#));
    }),
];

fn build_driver(stubs: &Stubs, gpus: &str) {
    stubs.build(
        "libcuda.so.1",
        &format!("#define GPUS {gpus}\n{}", include_str!("cuda.c")),
        Table::REQUIRED,
    );
}

fn build_compilers(stubs: &Stubs) {
    for (file, release, known) in [
        ("libnvrtc.so.11.2", 11, "35, 70"),
        ("libnvrtc.so.12", 12, "70, 90"),
        ("libnvrtc.so.13", 13, "75, 90"),
    ] {
        let source = format!(
            "#define RELEASE {release}\n#define KNOWN {known}\n{}",
            include_str!("nvrtc.c")
        );
        stubs.build(file, &source, &compiler_symbols("nvrtc", "CUBIN"));
    }
}

/// What a child prints, if `part` is one of this topic's.
pub(crate) fn play(part: &str) -> Option<String> {
    let release = |architecture: i32| {
        let compiler = anabranch_cuda::compiler(13, architecture).unwrap();
        compiler.compile(&Source::default(), false).err().unwrap().code
    };
    Some(match part {
        "releases for 35, 70 and 90" => format!("{:?}", [35, 70, 90].map(release)),
        "best" => {
            let left_out = Vec::from_iter(Backend::all()[0].left_out());
            format!("{:?}, without {left_out:?}", Device::best().unwrap())
        }
        _ => return None,
    })
}
