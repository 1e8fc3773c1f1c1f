//! Finds an installation of ROCm, and loads its runtime.

use std::path::PathBuf;

use libloading::Library;

use crate::sys::Table;

/// The ends of the libraries' names, the newest first.
const VERSIONS: [&str; 3] = [".so.7", ".so.6", ".so"];

/// An installation whose runtime is loaded, and stays so until the process ends.
pub struct Rocm {
    /// The runtime's functions.
    pub table: &'static Table,
    /// Where its libraries are, or empty if the system's loader finds them.
    pub(crate) folder: PathBuf,
    /// What their names end in.
    pub(crate) version: &'static str,
}

/// The roots that the user has named.
fn named_roots() -> impl Iterator<Item = PathBuf> {
    ["ROCM_PATH", "HIP_PATH"].into_iter().filter_map(anabranch_core::env::path)
}

const USUAL_ROOT: &str = "/opt/rocm";

/// Where ROCm's headers may be.
pub(crate) fn roots() -> Vec<PathBuf> {
    named_roots().chain([USUAL_ROOT.into()]).collect()
}

impl Rocm {
    /// Looks where the user says, then through the system's loader, and then in the usual place.
    pub fn find() -> Result<Self, String> {
        let within = |root: PathBuf| ["lib", "lib64"].map(|folder| root.join(folder));
        let folders =
            named_roots().flat_map(within).chain([PathBuf::new()]).chain(within(USUAL_ROOT.into()));
        for (folder, version) in
            folders.flat_map(|folder| VERSIONS.map(|version| (folder.clone(), version)))
        {
            let file = folder.join(format!("libamdhip64{version}"));
            // SAFETY: this loads HIP's runtime by its well-known name.
            match unsafe { Library::new(&file).map(|library| Table::new(library)) } {
                Ok(Ok(table)) => {
                    return Ok(Self { table: Box::leak(Box::new(table)), folder, version });
                }
                Ok(Err(symbol)) => {
                    return Err(format!("{} lacks {symbol}; install ROCm 6 or 7", file.display()));
                }
                Err(error) if file.is_absolute() && file.exists() => {
                    let cause = std::error::Error::source(&error)
                        .map_or(error.to_string(), ToString::to_string);
                    return Err(format!("{} cannot be loaded: {cause}", file.display()));
                }
                Err(_) => {}
            }
        }
        Err("HIP's runtime (libamdhip64) was not found; install ROCm 6 or 7, or set ROCM_PATH to its folder".to_owned())
    }
}
