//! Environment variables, of which an empty one counts as unset.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::io::Write;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;

fn value(variable: &str) -> Option<OsString> {
    std::env::var_os(variable).filter(|value| !value.is_empty())
}

/// The file or folder that it names.
pub fn path(variable: &str) -> Option<PathBuf> {
    value(variable).map(PathBuf::from)
}

/// The whole number that it holds, or what is wrong with it.
pub fn number(variable: &str) -> Result<Option<u64>, String> {
    let parse = |text: OsString| {
        let number = text.to_string_lossy().trim().parse();
        number.map_err(|_| format!("is {text:?}, and should be a whole number"))
    };
    value(variable).map(parse).transpose()
}

/// A switch. What is neither on nor off counts as off, with a warning.
pub(crate) fn is_on(variable: &str) -> bool {
    value(variable).is_some_and(|value| {
        switch(&value).unwrap_or_else(|| {
            warn(variable, &format!("is {value:?}, and should be 1 or 0"));
            false
        })
    })
}

/// For a variable that switches something on by naming a place for it.
pub(crate) fn path_unless_off(variable: &str) -> Option<PathBuf> {
    value(variable).filter(|value| switch(value) != Some(false)).map(PathBuf::from)
}

fn switch(value: &OsStr) -> Option<bool> {
    match &*value.to_string_lossy().trim().to_ascii_lowercase() {
        "1" | "true" | "on" | "yes" => Some(true),
        "0" | "false" | "off" | "no" => Some(false),
        _ => None,
    }
}

/// Says on standard error what is wrong with `subject`, such as a variable, the first time only.
pub fn warn(subject: &str, problem: &str) {
    static WARNED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    if WARNED.lock().insert(subject.to_owned()) {
        let _ = writeln!(std::io::stderr(), "anabranch: {subject} {problem}");
    }
}

/// Has `write` put a kernel's code into the folder that `ANABRANCH_DUMP` names, if it names one. A folder that cannot be
/// written gives a warning, and does not harm the program.
pub fn dump_if_asked(write: impl FnOnce(&Path) -> std::io::Result<()>) {
    const DUMP: &str = "ANABRANCH_DUMP";
    if let Some(folder) = path_unless_off(DUMP)
        && let Err(error) = std::fs::create_dir_all(&folder).and_then(|()| write(&folder))
    {
        warn(DUMP, &format!("names {folder:?}, which cannot be written: {error}"));
    }
}
