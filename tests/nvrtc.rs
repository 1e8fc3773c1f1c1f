//! Compiles CUDA C with the real NVRTC, which needs no GPU.
//!
//! `ANABRANCH_TEST_KERNELS` names a folder that `ANABRANCH_DUMP` has filled while other programs ran.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::LazyLock;

use anabranch_cuda::Nvrtc;
use anabranch_ir::Source;
use libtest_mimic::{Arguments, Failed, Trial};

/// The oldest that this NVRTC knows.
const ARCHITECTURE: i32 = 75;

static NVRTC: LazyLock<Result<Nvrtc, String>> = LazyLock::new(|| Nvrtc::load(13));

fn main() -> ExitCode {
    let mut trials =
        vec![Trial::test("native_entry_may_be_a_template_in_a_namespace", native_entry)];
    match std::env::var_os("ANABRANCH_TEST_KERNELS") {
        Some(folder) => trials.extend(dumped(folder.as_ref()).into_iter().map(|file| {
            Trial::test(format!("compiles::{}", file.file_name().unwrap().display()), move || {
                compiles(&file)
            })
        })),
        None => trials.push(
            Trial::test("compiles::* (no kernels have been dumped)", || {
                Err("there are none".into())
            })
            .with_ignored_flag(true),
        ),
    }
    if NVRTC.is_err() && std::env::var_os("CI").is_none() {
        trials = trials
            .into_iter()
            .map(|trial| trial.with_ignored_flag(true).with_kind("no NVRTC"))
            .collect();
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}

/// All but the one that the suite expects a compiler to refuse.
fn dumped(folder: &Path) -> Vec<PathBuf> {
    let wanted = |file: &PathBuf| {
        let name = file.file_name().unwrap().to_string_lossy();
        name.ends_with(".cu") && !name.starts_with("broken-")
    };
    let files = Vec::from_iter(
        std::fs::read_dir(folder).unwrap().map(|file| file.unwrap().path()).filter(wanted),
    );
    assert!(!files.is_empty(), "{} has no kernels", folder.display());
    files
}

fn compiles(file: &Path) -> Result<(), Failed> {
    let (nvrtc, text) = (NVRTC.as_ref()?, std::fs::read_to_string(file)?);
    nvrtc.compile(
        &Source { text, ..Source::default() },
        false,
        &nvrtc.options(ARCHITECTURE, false),
    )?;
    Ok(())
}

fn native_entry() -> Result<(), Failed> {
    let text = "namespace mine { template <int N> __global__ void fill(int *to) { *to = N; } }
                extern \"C\" __global__ void plain() {}";
    let nvrtc = NVRTC.as_ref()?;
    let compile = |entry: &str| {
        let source = Source { entry: entry.to_owned(), text: text.to_owned() };
        nvrtc.compile(&source, true, &nvrtc.options(ARCHITECTURE, true))
    };
    assert_eq!(compile("mine::fill<7>")?.entry, c"_ZN4mine4fillILi7EEEvPi");
    assert_eq!(compile("plain")?.entry, c"plain");
    assert!(compile("missing").is_err_and(|error| error.message.contains("missing")));
    Ok(())
}
