//! Whether a device is lost, and where threads sleep so that they learn of it at once.

use std::sync::{Arc, LazyLock, OnceLock};
use std::task::{Wake, Waker};
use std::time::Instant;

use parking_lot::{Condvar, Mutex};

use super::wake::{self, Listeners};
use crate::error::{Error, Result};

#[derive(Default)]
struct Bell {
    lock: Mutex<()>,
    rung: Condvar,
}

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        // Taking the lock puts this after a sleeper's check of its condition, or before it.
        drop(self.lock.lock());
        self.rung.notify_all();
    }
}

/// There is one for each device, so its address identifies the device.
#[derive(Default)]
pub(crate) struct Health {
    lost: OnceLock<Error>,
    bell: Arc<Bell>,
    /// The futures that wait for its commands.
    listeners: Mutex<Listeners>,
}

impl Health {
    /// Stands in for a device for what the host completes. It is never lost.
    pub(crate) fn host() -> &'static Self {
        static HOST: LazyLock<Health> = LazyLock::new(Health::default);
        &HOST
    }

    #[inline]
    pub(crate) fn is(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }

    #[inline]
    pub(crate) fn loss(&self) -> Option<&Error> {
        self.lost.get()
    }

    #[inline]
    pub(crate) fn check(&self) -> Result<()> {
        if let Some(error) = self.loss() { Err(error.clone()) } else { Ok(()) }
    }

    pub(crate) fn lose(&self, error: Error) {
        self.lost.get_or_init(|| error);
        self.waker().wake();
        let listeners = self.listeners.lock().take();
        // The caller may hold a stream's lock.
        wake::elsewhere(listeners.collect());
    }

    /// Arranges for `waker` to run if the device is lost from now on.
    pub(super) fn listen(&self, waker: &Waker) {
        self.listeners.lock().add(waker);
    }

    pub(super) fn forget(&self, waker: &Waker) {
        self.listeners.lock().remove(waker);
    }

    /// Makes the threads in [`Health::sleep_until`] look at their conditions again.
    pub(crate) fn waker(&self) -> Waker {
        Waker::from(Arc::clone(&self.bell))
    }

    /// Sleeps until `condition` holds, the device is lost or `deadline` passes.
    pub(crate) fn sleep_until(&self, deadline: Option<Instant>, condition: impl Fn() -> bool) {
        let mut lock = self.bell.lock.lock();
        while !condition() && self.loss().is_none() {
            match deadline {
                Some(deadline) if self.bell.rung.wait_until(&mut lock, deadline).timed_out() => {
                    return;
                }
                Some(_) => {}
                None => self.bell.rung.wait(&mut lock),
            }
        }
    }
}
