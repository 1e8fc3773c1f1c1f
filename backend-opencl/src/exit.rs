//! Lets pending work finish when the process exits.
//!
//! PoCL compiles and runs kernels on threads of its own, which crash if the compiler's static
//! objects are destroyed under them.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use anabranch_core::backend::Handle;

use parking_lot::Mutex;

use crate::library::cl;

static QUEUES: Mutex<Vec<Handle>> = Mutex::new(Vec::new());
static EXITING: AtomicBool = AtomicBool::new(false);

/// Has `queue`, which is never released, finished at exit.
pub(crate) fn finish_at_exit(queue: Handle) {
    QUEUES.lock().push(queue);
    renew();
}

/// Exit handlers run newest first, so call this when the driver may have registered more.
pub(crate) fn renew() {
    // SAFETY: the handler is a plain function that does not unwind.
    unsafe { libc::atexit(drain) };
}

/// Parks a thread that would hand the driver more work while the process exits.
pub(crate) fn stop_if_exiting() {
    while EXITING.load(SeqCst) && !IS_EXITING_THREAD.get() {
        std::thread::park();
    }
}

thread_local! {
    static IS_EXITING_THREAD: std::cell::Cell<bool> = const { std::cell::Cell::new(false) };
}

extern "C" fn drain() {
    IS_EXITING_THREAD.set(true);
    EXITING.store(true, SeqCst);
    for queue in QUEUES.lock().drain(..) {
        // SAFETY: the queue is never released.
        let _ = unsafe { cl!(clFinish(queue.0)) };
    }
}
