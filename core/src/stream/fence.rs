//! Owns a native event.

use std::sync::{Arc, OnceLock};

use crate::backend::{Driver, DriverResult, NativeEvent};
use crate::fork;

/// Where a timestamp finds its event, once its command has been submitted.
pub(crate) type Clock = Arc<OnceLock<Arc<Fence>>>;

pub(crate) struct Fence {
    driver: &'static dyn Driver,
    pub(crate) event: NativeEvent,
}

impl Fence {
    /// # Safety
    /// `event` is a live event of `driver`, which nothing else releases.
    pub(crate) unsafe fn new(driver: &'static dyn Driver, event: NativeEvent) -> Arc<Self> {
        Arc::new(Self { driver, event })
    }

    pub(super) fn query(&self) -> DriverResult<bool> {
        // SAFETY: the event lives as long as `self`.
        unsafe { self.driver.query(self.event) }
    }

    pub(super) fn wait(&self) -> DriverResult<()> {
        // SAFETY: the event lives as long as `self`.
        unsafe { self.driver.wait(self.event) }
    }

    /// The seconds since `start`.
    ///
    /// # Safety
    /// Both are timestamps of one device, and have completed.
    pub(crate) unsafe fn since(&self, start: &Self) -> DriverResult<f64> {
        // SAFETY: the events live as long as their fences; the caller vouches for the rest.
        unsafe { self.driver.elapsed(start.event, self.event) }
    }
}

impl Drop for Fence {
    fn drop(&mut self) {
        if !fork::has_lost_threads() {
            // SAFETY: this is the event's only owner.
            unsafe { self.driver.release(self.event) };
        }
    }
}
