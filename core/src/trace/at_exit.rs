//! Traces a whole program, if the environment asks for that.

use std::path::PathBuf;
use std::sync::{Once, OnceLock};

use super::{Tracer, align};
use crate::order::log::Log;
use crate::{env, fork};

const VARIABLE: &str = "ANABRANCH_TRACE";

static WHOLE_PROGRAM: OnceLock<(Tracer, PathBuf)> = OnceLock::new();

/// Traces until the process exits, if the environment names a file.
pub(crate) fn start_if_asked() {
    static ASKED: Once = Once::new();
    ASKED.call_once(|| {
        if let Some(path) = env::path_unless_off(VARIABLE) {
            // The program may change its folder.
            let path = std::path::absolute(&path).unwrap_or(path);
            WHOLE_PROGRAM.get_or_init(|| (Tracer::start(), path));
            // SAFETY: the handler is a plain function that does not unwind.
            unsafe { libc::atexit(save_at_exit) };
        }
    });
}

/// Calls no driver, since the drivers may have shut down already. A forked child leaves the file to its parent.
extern "C" fn save_at_exit() {
    let Some((tracer, path)) = WHOLE_PROGRAM.get().filter(|_| !fork::has_lost_threads()) else {
        return;
    };
    let trace = align::trace(Log::close(tracer.key), tracer.started);
    let warning = match trace.save(path) {
        Ok(()) => trace.omissions(),
        Err(error) => Some(format!("It cannot be written: {error}")),
    };
    if let Some(warning) = warning {
        env::warn(VARIABLE, &format!("names {}. {warning}", path.display()));
    }
}
