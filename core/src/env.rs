//! Environment variables, of which an empty one counts as unset.

use std::ffi::OsString;
use std::path::PathBuf;

fn value(variable: &str) -> Option<OsString> {
    std::env::var_os(variable).filter(|value| !value.is_empty())
}

/// The file or folder that it names.
pub fn path(variable: &str) -> Option<PathBuf> {
    value(variable).map(PathBuf::from)
}

/// The whole number that it holds, or a message about what it holds instead.
pub fn number(variable: &str) -> Result<Option<u64>, String> {
    let parse = |text: OsString| {
        let number = text.to_string_lossy().trim().parse();
        number.map_err(|_| format!("{variable} is {text:?}, and should be a whole number"))
    };
    value(variable).map(parse).transpose()
}

/// Whether it is set to anything but `0`.
pub(crate) fn is_on(variable: &str) -> bool {
    value(variable).is_some_and(|value| value != "0")
}
