//! Whether a device is lost, and where threads sleep so that they learn of it at once.

use std::sync::{Arc, LazyLock, OnceLock};
use std::task::Waker;
use std::time::Instant;

use parking_lot::Mutex;

use crate::completion::{Listeners, Milestone, Parker, Progress, wake};
use crate::error::{Error, Result};
use crate::fork::{self, Generation};

#[derive(Default)]
pub(crate) struct Health {
    lost: OnceLock<Error>,
    /// The only process in which the device's driver works, if a child cannot inherit that.
    bound_to: Option<Generation>,
    parker: Arc<Parker>,
    /// The futures that wait for its commands.
    listeners: Mutex<Listeners>,
}

impl Health {
    pub(super) fn new(survives_fork: bool) -> Self {
        fork::watch();
        Self { bound_to: (!survives_fork).then(Generation::current), ..Self::default() }
    }

    /// Stands in for a device for what the host completes. Only a fork can lose it.
    pub(crate) fn host() -> &'static Self {
        static HOST: LazyLock<Health> = LazyLock::new(Health::default);
        &HOST
    }

    #[inline]
    pub(crate) fn loss(&self) -> Option<&Error> {
        if self.is_inherited() { Some(&Error::Forked) } else { self.lost.get() }
    }

    #[inline]
    fn is_inherited(&self) -> bool {
        fork::has_lost_threads() || self.bound_to.is_some_and(|it| it != Generation::current())
    }

    /// For a call that goes on after an ordinary loss, and would take a lock or call the driver.
    #[inline]
    pub(crate) fn check_not_inherited(&self) -> Result<()> {
        if self.is_inherited() { Err(Error::Forked) } else { Ok(()) }
    }

    #[inline]
    pub(crate) fn check(&self) -> Result<()> {
        if let Some(error) = self.loss() { Err(error.clone()) } else { Ok(()) }
    }

    pub(super) fn lose(&self, error: Error) {
        self.lost.get_or_init(|| error);
        self.parker.unpark_all();
        let listeners = self.listeners.lock().take();
        // The caller may hold a stream's lock.
        wake::elsewhere(listeners.collect());
    }

    /// Arranges for `waker` to run if the device is lost from now on.
    pub(crate) fn listen(&self, waker: &Waker) {
        self.listeners.lock().add(waker);
    }

    pub(crate) fn forget(&self, waker: &Waker) {
        self.listeners.lock().remove(waker);
    }

    /// Sleeps until someone else takes a command to `milestone`, the device is lost or `deadline` passes.
    pub(crate) fn sleep(
        &self,
        progress: &Progress,
        milestone: Milestone,
        deadline: Option<Instant>,
    ) {
        self.parker.sleep(progress, milestone, deadline, || self.loss().is_some());
    }
}
