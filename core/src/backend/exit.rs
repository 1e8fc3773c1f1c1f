//! Lets pending work finish when the process exits.
//!
//! A driver for CPUs compiles and runs kernels on threads of its own, which crash if the compiler's static
//! objects are destroyed under them. Vulkan's loader and layers take themselves apart at exit too.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use parking_lot::{Mutex, RwLock, RwLockReadGuard};

use crate::fork;

static FINISHERS: Mutex<Vec<Box<dyn FnOnce() + Send>>> = Mutex::new(Vec::new());
static EXITING: AtomicBool = AtomicBool::new(false);

/// Read by each thread that the exit waits for.
static CALLS: RwLock<()> = RwLock::new(());

/// Has `finish` called at exit, to wait for a driver's work.
pub fn finish_at_exit(finish: impl FnOnce() + Send + 'static) {
    FINISHERS.lock().push(Box::new(finish));
    renew();
}

/// Exit handlers run newest first, so call this when the driver may have registered more.
pub fn renew() {
    // SAFETY: the handler is a plain function that does not unwind.
    unsafe { libc::atexit(drain) };
}

/// Has the exit of a forked child skip the handlers that are registered now, since a driver's own would free what the
/// parent is using. Only glibc tells a handler the status to exit with.
pub fn skip_handlers_in_children() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    {
        use std::ffi::{c_int, c_void};
        unsafe extern "C" {
            fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
        }
        extern "C" fn leave_if_child(status: c_int, parent: *mut c_void) {
            if parent.addr() != std::process::id() as usize {
                // SAFETY: a null stream stands for all of them, and `_exit` has no preconditions.
                unsafe {
                    libc::fflush(std::ptr::null_mut());
                    libc::_exit(status);
                }
            }
        }
        // SAFETY: the handler is a plain function that does not unwind, and takes its argument for a number.
        unsafe {
            on_exit(leave_if_child, std::ptr::without_provenance_mut(std::process::id() as usize))
        };
    }
}

/// Parks a thread that would hand the driver more work while the process exits.
pub fn stop_if_exiting() {
    let _ = LAST_WORD.try_with(|_| {});
    while is_another_thread_exiting() {
        std::thread::park();
    }
}

/// The same, for a driver that no call may be in when it is unloaded: the exit waits until the result is dropped. A thread
/// must hold only one at a time.
pub fn enter_driver() -> RwLockReadGuard<'static, ()> {
    loop {
        stop_if_exiting();
        let call = CALLS.read();
        if !is_another_thread_exiting() {
            return call;
        }
    }
}

fn is_another_thread_exiting() -> bool {
    EXITING.load(SeqCst) && !IS_EXITING_THREAD.get()
}

thread_local! {
    static IS_EXITING_THREAD: std::cell::Cell<bool> = const { std::cell::Cell::new(false) };
    static LAST_WORD: LastWord = const { LastWord };
}

/// The driver's threads register exit handlers whenever they compile. `exit` drops its caller's thread-locals before it runs
/// any handler, so this drop is the last chance to go first.
struct LastWord;

impl Drop for LastWord {
    fn drop(&mut self) {
        if !fork::has_lost_threads() && !FINISHERS.lock().is_empty() {
            renew();
        }
    }
}

extern "C" fn drain() {
    // A forked child inherits this handler, but not the threads that would finish the work.
    if fork::has_lost_threads() {
        return;
    }
    IS_EXITING_THREAD.set(true);
    EXITING.store(true, SeqCst);
    drop(CALLS.write());
    let finishers = std::mem::take(&mut *FINISHERS.lock());
    finishers.into_iter().for_each(|finish| finish());
}
