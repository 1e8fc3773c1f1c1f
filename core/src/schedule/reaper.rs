//! Drops the owners of imported memory once that is idle, even if the program makes no further call.

use std::sync::Once;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::{Duration, Instant};

use crate::backend::exit;
use crate::context::Context;
use crate::host::Workers;
use crate::memory::{drop_idle_owners, has_abandoned_imports};

/// The thread's pauses grow with the time since the latest import, from the first to the second.
const PAUSES: [Duration; 2] = [Duration::from_millis(2), Duration::from_millis(50)];

static THREAD: Workers = Workers::new("anabranch reaper", 1);
static IS_WATCHING: AtomicBool = AtomicBool::new(false);

/// Whether the program has dropped the idle owners itself since the thread last looked.
static HAS_HELP: AtomicBool = AtomicBool::new(false);

/// Called when the program has dropped an import that commands still use.
pub(crate) fn watch() {
    if !IS_WATCHING.load(SeqCst) && !IS_WATCHING.swap(true, SeqCst) {
        // So that the thread learns of an exit before the drivers take themselves apart.
        static AT_EXIT: Once = Once::new();
        AT_EXIT.call_once(exit::renew);
        THREAD.run(Box::new(|thread| match thread {
            Ok(()) => reap(),
            Err(_) => IS_WATCHING.store(false, SeqCst),
        }));
    }
}

/// Drops the idle owners on this thread, which holds no lock. While a program keeps doing that, the library's thread drops
/// none: an owner may need a lock that the program mostly holds, as Python's objects do.
pub(crate) fn help() {
    HAS_HELP.store(true, Relaxed);
    drop_idle_owners();
}

fn reap() {
    let mut since = Instant::now();
    loop {
        std::thread::sleep((since.elapsed() / 8).clamp(PAUSES[0], PAUSES[1]));
        exit::stop_if_exiting();
        Context::all().for_each(Context::poll);
        if HAS_HELP.swap(false, Relaxed) {
            since = Instant::now();
            continue;
        }
        drop_idle_owners();
        IS_WATCHING.store(false, SeqCst);
        if !has_abandoned_imports() || IS_WATCHING.swap(true, SeqCst) {
            return;
        }
    }
}
