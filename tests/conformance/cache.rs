//! Compiled kernels on disk, as separate processes see them.

use std::fs;
use std::path::{Path, PathBuf};

use anabranch::Result;
use anabranch::prelude::*;

use crate::child::{self, by_spec};
use crate::rig::Rig;

cases![
    second_process_uses_the_first_ones_entry if compiles,
    edited_helper_gives_the_new_result if compiles,
    eight_processes_share_a_cold_cache if compiles,
    damaged_entry_is_rebuilt if compiles,
    cache_that_cannot_be_written_harms_nothing if compiles,
    source_may_be_compiled_again_while_it_runs if compiles,
    source_is_dumped_on_request if by_spec,
    variable_that_cannot_be_used_gives_one_warning if compiles,
];

fn compiles(rig: &Rig) -> std::result::Result<(), String> {
    by_spec(rig).and(rig.compiles().then_some(()).ok_or("it compiles nothing".into()))
}

/// Each is the same program, before and after an edit of its helper alone.
macro_rules! programs {
    ($($name:ident: $factor:literal),*) => {$(
        fn $name() -> Result<()> {
            #[device]
            fn helper(value: u32) -> u32 {
                value * $factor
            }
            #[kernel]
            fn scale(values: &mut [u32]) {
                values[0] = helper(values[0]);
            }
            let queue = Device::best()?.queue(Order::InOrder)?;
            let values = queue.upload(&[7])?;
            queue.launch(scale(&values).over(1))?;
            queue.read(&values).map(|values| print!("{}", values[0]))
        }
    )*};
}

programs!(original: 2, edited: 3);

/// Every `TWIN` gives the same source.
#[kernel]
fn spin<const TWIN: usize>(rounds: u32, states: &mut [u32]) {
    for _ in 0..rounds {
        states[0] = states[0].rotate_left(5) * 0x0101_0101 + 1;
    }
}

fn twins() -> Result<()> {
    let queue = Device::best()?.queue(Order::OutOfOrder)?;
    let (first, second) = (queue.zeros(1)?, queue.zeros(1)?);
    queue.launch(spin::<0>(1, &first).groups(1, 1))?.wait()?;
    let is_gpu = queue.device_info().kind() == anabranch::DeviceKind::Gpu;
    queue.launch(spin::<0>(if is_gpu { 1 << 20 } else { 1 << 29 }, &first).groups(1, 1))?;
    queue.launch(spin::<1>(1, &second).groups(1, 1))?;
    queue.finish().and_then(|()| queue.read(&second)).map(|states| print!("{}", states[0]))
}

/// What a child does, if `part` is one of this topic's.
pub(crate) fn play(part: &str) -> Option<Result<()>> {
    match part {
        "original" => Some(original()),
        "edited" => Some(edited()),
        "twins" => Some(twins()),
        _ => None,
    }
}

fn start(rig: &Rig, part: &str, cache: &Path) -> std::process::Child {
    child::command(rig, part)
        .env("ANABRANCH_CACHE_DIR", cache)
        .env_remove("ANABRANCH_CACHE_MIB")
        .spawn()
        .unwrap()
}

fn run(rig: &Rig, part: &str, cache: &Path) -> String {
    child::printed(start(rig, part, cache))
}

fn files(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).unwrap().map(|file| file.unwrap().path()).collect()
}

fn second_process_uses_the_first_ones_entry(rig: &Rig) -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let (cache, link) = (folder.path().join("new"), folder.path().join("link"));
    assert_eq!(run(rig, "original", &cache), "14");
    // A hit marks the file as used. Compiling again would put another file in its place.
    fs::hard_link(&files(&cache)[0], &link).unwrap();
    let long_ago = std::time::UNIX_EPOCH;
    fs::File::options().append(true).open(&link).unwrap().set_modified(long_ago).unwrap();
    assert_eq!(run(rig, "original", &cache), "14");
    let used = |file: &Path| file.metadata().unwrap().modified().unwrap();
    assert!(used(&link) > long_ago);
    assert_eq!(Vec::from_iter(files(&cache).iter().map(|file| used(file))), [used(&link)]);
    Ok(())
}

fn source_may_be_compiled_again_while_it_runs(rig: &Rig) -> Result<()> {
    let child = child::command(rig, "twins").env("ANABRANCH_CACHE_MIB", "0").spawn().unwrap();
    assert_eq!(child::printed(child), "1");
    Ok(())
}

fn edited_helper_gives_the_new_result(rig: &Rig) -> Result<()> {
    let cache = tempfile::tempdir().unwrap();
    assert_eq!(
        ["original", "edited", "original"].map(|part| run(rig, part, cache.path())),
        ["14", "21", "14"]
    );
    assert_eq!(files(cache.path()).len(), 2);
    Ok(())
}

fn eight_processes_share_a_cold_cache(rig: &Rig) -> Result<()> {
    let cache = tempfile::tempdir().unwrap();
    let children = [(); 8].map(|()| start(rig, "original", cache.path()));
    assert_eq!(children.map(child::printed), ["14"; 8]);
    assert_eq!(files(cache.path()).len(), 1);
    Ok(())
}

fn damaged_entry_is_rebuilt(rig: &Rig) -> Result<()> {
    let cache = tempfile::tempdir().unwrap();
    assert_eq!(run(rig, "original", cache.path()), "14");
    let entry = &files(cache.path())[0];
    let whole = fs::read(entry).unwrap();
    for kept in [whole.len() / 2, 0] {
        fs::write(entry, &whole[..kept]).unwrap();
        assert_eq!(run(rig, "original", cache.path()), "14");
        assert!(fs::read(entry).unwrap().len() > whole.len() / 2);
    }
    Ok(())
}

fn cache_that_cannot_be_written_harms_nothing(rig: &Rig) -> Result<()> {
    let cache = tempfile::tempdir().unwrap();
    assert_eq!(run(rig, "original", cache.path()), "14");
    let writable = cache.path().metadata().unwrap().permissions();
    let mut read_only = writable.clone();
    read_only.set_readonly(true);
    fs::set_permissions(cache.path(), read_only).unwrap();
    assert_eq!(["original", "edited"].map(|part| run(rig, part, cache.path())), ["14", "21"]);
    fs::set_permissions(cache.path(), writable).unwrap();
    // Permissions do not stop root. A file in the folder's place stops everyone.
    assert_eq!(run(rig, "edited", &files(cache.path())[0]), "21");
    Ok(())
}

fn variable_that_cannot_be_used_gives_one_warning(rig: &Rig) -> Result<()> {
    let file = tempfile::NamedTempFile::new().unwrap();
    for (variable, value, warning) in [
        ("ANABRANCH_CACHE_MIB", "1G", Some("should be a whole number")),
        ("ANABRANCH_CACHE_DIR", file.path().to_str().unwrap(), Some("cannot be written")),
        ("ANABRANCH_NO_PEER_COPIES", "maybe", Some("should be 1 or 0")),
        ("ANABRANCH_NO_BATCHING", "maybe", Some("should be 1 or 0")),
        ("ANABRANCH_CHECK", "Yes", Some("checks nothing on")),
        ("ANABRANCH_CHECK", "false", None),
    ] {
        let output = child::command(rig, "original").env(variable, value).output().unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        let lines = Vec::from_iter(said.lines().filter(|line| line.contains(variable)));
        assert!(output.stdout == b"14" && lines.len() == warning.iter().len(), "{output:?}");
        assert!(lines.iter().zip(warning).all(|(line, warning)| line.contains(warning)), "{said}");
    }
    Ok(())
}

fn source_is_dumped_on_request(rig: &Rig) -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let dump = |to: &Path| {
        child::printed(child::command(rig, "edited").env("ANABRANCH_DUMP", to).spawn().unwrap())
    };
    assert_eq!(dump(folder.path()), "21");
    let is_spirv = |file: &PathBuf| file.extension().is_some_and(|it| it == "spv");
    let (modules, dumped): (Vec<_>, Vec<_>) = files(folder.path()).into_iter().partition(is_spirv);
    assert_eq!((dumped.len(), modules.len()), (3, rig.is_vulkan().into()));
    assert!(dumped.iter().all(|file| fs::read_to_string(file).unwrap().contains("value_0 * 3u")));
    assert_eq!(dump(&dumped[0]), "21");
    Ok(())
}
