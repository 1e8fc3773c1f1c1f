//! The threads that help streams with their launches.

use std::sync::OnceLock;

use anabranch_core::backend::host_cores;
use anabranch_core::env;
use rayon_core::{ThreadPool, ThreadPoolBuilder};

const THREADS: &str = "ANABRANCH_CPU_THREADS";
const MAX_THREADS: u64 = 1024;

/// The most threads that run one launch, with its stream's own; or what is wrong with the variable that says so.
pub(crate) fn threads() -> Result<usize, String> {
    match env::number(THREADS).map_err(|problem| format!("{THREADS} {problem}"))? {
        None | Some(0) => Ok(host_cores()),
        Some(threads @ ..=MAX_THREADS) => Ok(threads as usize),
        Some(threads) => {
            Err(format!("{THREADS} is {threads}, and should be at most {MAX_THREADS}"))
        }
    }
}

/// The pool of all devices, which has one fewer than so many `threads`. If it cannot start, streams work alone.
///
/// A forked child lacks its threads, but can launch nothing if its parent has.
pub(crate) fn helpers(threads: usize) -> Option<&'static ThreadPool> {
    static POOL: OnceLock<Option<ThreadPool>> = OnceLock::new();
    let builder = ThreadPoolBuilder::new().num_threads(threads - 1);
    POOL.get_or_init(|| builder.thread_name(|_| "anabranch pool".to_owned()).build().ok()).as_ref()
}
