//! The threads that help streams with their launches.

use std::sync::{Arc, Mutex, PoisonError};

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
pub(crate) fn helpers(threads: usize) -> Option<Arc<ThreadPool>> {
    /// With the process that has started it. A forked child has none of its parent's threads.
    static POOL: Mutex<Option<(u32, Option<Arc<ThreadPool>>)>> = Mutex::new(None);
    let (mut pool, process) =
        (POOL.lock().unwrap_or_else(PoisonError::into_inner), std::process::id());
    if pool.as_ref().is_none_or(|it| it.0 != process) {
        let builder = ThreadPoolBuilder::new()
            .num_threads(threads - 1)
            .thread_name(|_| "anabranch pool".to_owned());
        std::mem::forget(pool.replace((process, builder.build().ok().map(Arc::new))));
    }
    pool.as_ref()?.1.clone()
}
