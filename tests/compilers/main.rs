//! Compiles kernels with the real NVRTC and the real hiprtc, neither of which needs a GPU.
//!
//! `ANABRANCH_TEST_KERNELS` names a folder that `ANABRANCH_DUMP` has filled while other programs ran. hiprtc is
//! slow, so the AMD architectures share out a text that they have in common, unless
//! `ANABRANCH_TEST_EVERY_ARCHITECTURE` is set.

mod rocm;

use std::path::PathBuf;
use std::process::ExitCode;

use anabranch_core::gpu::Compiler;
use anabranch_hip::{Hiprtc, Rocm};
use anabranch_ir::Source;
use libtest_mimic::{Arguments, Failed, Trial};

/// The oldest that this NVRTC knows, and the oldest with matrix units.
const NVIDIA: [i32; 2] = [75, 80];

/// RDNA 4, which gets only the kernels that multiply tiles.
const NEWEST_AMD: &str = "gfx1201";

/// As the runtime names them. The last has wavefronts of 32, for which some kernels have a text of their own.
const AMD: [&str; 3] = ["gfx90a:sramecc+:xnack-", "gfx942", "gfx1100"];

/// hiprtc takes a third of a second for the least of programs, so it gets this many generated files in one.
const HIP_FILES_TOGETHER: usize = 16;

/// What only generated files have.
const GENERATED: &str = "typedef signed char i8;";

fn main() -> ExitCode {
    let hiprtc = Rocm::find().and_then(|rocm| Hiprtc::load(&rocm));
    let mut trials = unless_missing(rocm::trials(), &hiprtc);
    for architecture in NVIDIA {
        let needs_units = architecture == NVIDIA[1];
        let files = only(dumped("cu"), |text| {
            ["mma.sync", "ldmatrix", "cp.async"].iter().any(|word| text.contains(word))
                == needs_units
        });
        let nvrtc = anabranch_cuda::compiler(13, architecture);
        trials.extend(compilations(&format!("sm_{architecture}"), nvrtc, files, 1));
        let control = Trial::test(format!("sm_{architecture}::loop_control"), move || {
            let nvrtc = anabranch_cuda::compiler(13, architecture)?;
            Ok(nvrtc.compile(&anabranch_cuda::loop_control(), false).map(drop)?)
        });
        trials.extend(unless_missing(vec![control], &anabranch_cuda::compiler(13, architecture)));
    }
    let compiler = |architecture: &str| {
        hiprtc.as_ref().map_err(String::clone).map(|it| it.compiler(architecture).unwrap())
    };
    for (turn, architecture) in AMD.into_iter().enumerate() {
        let files = dumped("hip").map(|all| share(all, turn));
        trials.extend(compilations(
            architecture,
            compiler(architecture),
            files,
            HIP_FILES_TOGETHER,
        ));
    }
    let files = only(dumped("wave32.hip"), |text| text.contains("wmma"));
    trials.extend(compilations(NEWEST_AMD, compiler(NEWEST_AMD), files, HIP_FILES_TOGETHER));
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}

fn only(files: Option<Vec<PathBuf>>, wanted: impl Fn(&str) -> bool) -> Option<Vec<PathBuf>> {
    let is_wanted = |file: &PathBuf| wanted(&std::fs::read_to_string(file).unwrap());
    Some(files?.into_iter().filter(is_wanted).collect())
}

/// Trials that need a missing tool are ignored, except in CI.
fn unless_missing<T>(trials: Vec<Trial>, tool: &Result<T, String>) -> Vec<Trial> {
    let is_excused = tool.is_err() && std::env::var_os("CI").is_none();
    let excuse = |trial: Trial| trial.with_ignored_flag(true).with_kind("no compiler");
    if is_excused { trials.into_iter().map(excuse).collect() } else { trials }
}

fn compilations(
    architecture: &str,
    compiler: Result<Compiler, String>,
    files: Option<Vec<PathBuf>>,
    together: usize,
) -> Vec<Trial> {
    let compiler: &Result<Compiler, String> = Box::leak(Box::new(compiler));
    let name = |case: &str| format!("{architecture}::{case}");
    let mut trials =
        vec![Trial::test(name("native_entry_may_be_a_template_in_a_namespace"), || {
            native_entry(compiler.as_ref()?)
        })];
    let Some(files) = files else {
        let none = Trial::test(name("compiles::* (no kernels have been dumped)"), || {
            Err("there are none".into())
        });
        trials.push(none.with_ignored_flag(true));
        return unless_missing(trials, compiler);
    };
    let read = |file: PathBuf| {
        let text = std::fs::read_to_string(&file).unwrap();
        (file.file_name().unwrap().display().to_string(), text)
    };
    let (generated, native): (Vec<_>, Vec<_>) =
        files.into_iter().map(read).partition(|(_, text)| text.contains(GENERATED));
    for unit in generated.chunks(together).chain(native.chunks(1)).map(<[_]>::to_vec) {
        let names = Vec::from_iter(unit.iter().map(|(name, _)| name.as_str())).join(",");
        trials.push(Trial::test(name(&format!("compiles::{names}")), move || {
            let source = Source { text: joined(&unit), ..Source::default() };
            let binary = compiler.as_ref()?.compile(&source, false)?;
            binary.code.starts_with(b"\x7fELF").then_some(()).ok_or("it is no machine code".into())
        }));
    }
    unless_missing(trials, compiler)
}

/// One translation unit of files that are given by name and text. Each has a namespace and macros of its own.
fn joined(files: &[(String, String)]) -> String {
    if let [(_, only)] = files {
        return only.clone();
    }
    let wrap = |(index, (name, text)): (usize, &(String, String))| {
        let defined =
            text.lines().filter_map(|line| line.strip_prefix("#define ")?.split([' ', '(']).next());
        let forget = String::from_iter(defined.map(|name| format!("#undef {name}\n")));
        let text = text.replace("extern \"C\" ", "");
        format!("namespace file{index} {{\n#line 1 {name:?}\n{text}}}\n{forget}")
    };
    files.iter().enumerate().map(wrap).collect()
}

/// The files for the architecture with index `turn` in [`AMD`].
fn share(files: Vec<PathBuf>, turn: usize) -> Vec<PathBuf> {
    let takes_all = std::env::var_os("ANABRANCH_TEST_EVERY_ARCHITECTURE").is_some();
    let take = |(index, file): (usize, PathBuf)| {
        let narrow = Some(file.with_extension("wave32.hip")).filter(|it| it.exists());
        let sharers = AMD.len() - usize::from(narrow.is_some());
        if turn == sharers {
            narrow
        } else {
            (takes_all || index % sharers == turn).then_some(file)
        }
    };
    files.into_iter().enumerate().filter_map(take).collect()
}

/// The kernels that have been dumped, but for the one that the suite expects a compiler to refuse, and the one with
/// more shared memory than AMD's GPUs have.
fn dumped(extension: &str) -> Option<Vec<PathBuf>> {
    let folder = PathBuf::from(std::env::var_os("ANABRANCH_TEST_KERNELS")?);
    let wanted = |file: &PathBuf| {
        let name = file.file_name().unwrap().to_string_lossy();
        name.split_once('.').is_some_and(|(_, end)| end == extension)
            && !name.starts_with("broken-")
            && !(extension == "hip" && name.starts_with("ends-"))
    };
    let mut files = Vec::from_iter(
        std::fs::read_dir(&folder).unwrap().map(|file| file.unwrap().path()).filter(wanted),
    );
    assert!(!files.is_empty(), "{} has no kernels", folder.display());
    files.sort();
    Some(files)
}

fn native_entry(compiler: &Compiler) -> Result<(), Failed> {
    let text = "namespace mine { template <int N> __global__ void fill(int *to) { *to = N; } }
                extern \"C\" __global__ void plain() {}";
    let compile = |entry: &str| {
        compiler.compile(
            &Source { entry: entry.to_owned(), text: text.to_owned(), shared_bytes: 0 },
            true,
        )
    };
    assert_eq!(compile("mine::fill<7>")?.entry, c"_ZN4mine4fillILi7EEEvPi");
    assert_eq!(compile("plain")?.entry, c"plain");
    assert!(compile("missing").is_err_and(|error| error.message.contains("missing")));
    Ok(())
}
