//! Points in time by a device's clock.

use std::fmt;
use std::time::Duration;

use super::event::Event;
use crate::backend::DriverError;
use crate::device::Device;
use crate::error::{CallSite, Error, Result};
use crate::order::log::HostWait;
use crate::schedule::wait;
use crate::stream::{Clock, Fence};

/// The time at which all earlier commands of a queue had completed, by the device's clock.
#[derive(Clone)]
pub struct Timestamp {
    pub(super) event: Event,
    pub(super) clock: Clock,
    pub(super) device: &'static Device,
}

impl Timestamp {
    /// Waits for both timestamps, and returns the time from `start` to this one.
    ///
    /// They may be of any two queues of one device. The result is zero if `start` is the later.
    /// A strict queue does not count this as a wait.
    #[track_caller]
    pub fn since(&self, start: &Self) -> Result<Duration> {
        if self.device != start.device {
            let command = CallSite::here("since");
            return Err(Error::WrongDevice {
                command,
                argument: "start",
                owner: start.device.spec(),
                device: self.device.spec(),
            });
        }
        let _traced = HostWait::begin(CallSite::here("since")).of(&start.event.0).of(&self.event.0);
        let (start, end) = (start.taken()?, self.taken()?);
        // SAFETY: both are timestamps of one device, and have completed.
        let seconds = unsafe { end.since(start) }.map_err(|cause| self.device.error(cause))?;
        Ok(Duration::try_from_secs_f64(seconds).unwrap_or_default())
    }

    fn taken(&self) -> Result<&Fence> {
        wait::block(&self.event.0)?;
        self.event.0.outcome()?;
        let missing = || self.device.error(DriverError::new("submit", 0, "no time was noted"));
        self.clock.get().map(|fence| &**fence).ok_or_else(missing)
    }
}

impl fmt::Debug for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Timestamp({} on {})", self.event.0.site.location, self.device.spec())
    }
}
