//! Handles on commands, and events that the host signals.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{AcqRel, Relaxed};
use std::time::{Duration, Instant};

use crate::completion::{Milestone, wake};
use crate::error::{CallSite, Error, Result};
use crate::fork;
use crate::order::log::HostWait;
use crate::order::{Command, Role, Stamp};
use crate::schedule::wait;

/// The completion of a command, to wait for, to `await`, or to put in a wait list on any device.
///
/// Dropping it changes nothing about the command.
///
/// ```
/// # use anabranch::prelude::*;
/// # let device = Device::best()?;
/// # let queue = device.queue(Order::OutOfOrder)?;
/// let filled = queue.fill(&queue.zeros(4)?, 1)?;
/// filled.wait()?;
/// assert!(filled.is_complete()?);
/// # Ok::<(), anabranch::Error>(())
/// ```
pub struct Event(pub(super) Arc<Command>);

impl Event {
    /// Blocks until the command has completed, and returns its failure if it failed.
    #[track_caller]
    pub fn wait(&self) -> Result<()> {
        let _traced = HostWait::begin(CallSite::here("wait")).of(&self.0);
        wait::block(&self.0)?;
        self.settle(true).map(drop)
    }

    /// Like [`Event::wait`], but returns false if the command is not complete after `timeout`.
    #[track_caller]
    pub fn wait_timeout(&self, timeout: Duration) -> Result<bool> {
        let mut traced = HostWait::begin(CallSite::here("wait_timeout")).of(&self.0);
        let done = wait::block_until(&self.0, Instant::now().checked_add(timeout))?;
        if !done {
            traced.cancel();
        }
        self.settle(done)
    }

    /// Whether the command has completed, without blocking; or its failure, once it has.
    #[track_caller]
    pub fn is_complete(&self) -> Result<bool> {
        let done = wait::poll(&self.0)?;
        if done {
            drop(HostWait::begin(CallSite::here("is_complete")).of(&self.0));
        }
        self.settle(done)
    }

    /// Tells the program what a wait found, after which strict queues may count on it.
    pub(super) fn settle(&self, done: bool) -> Result<bool> {
        if done {
            self.0.stamp.observe();
            self.0.outcome()?;
        }
        Ok(done)
    }
}

impl Clone for Event {
    fn clone(&self) -> Self {
        self.0.handles.fetch_add(1, Relaxed);
        Self(Arc::clone(&self.0))
    }
}

impl Drop for Event {
    #[inline]
    fn drop(&mut self) {
        self.0.handles.fetch_sub(1, Relaxed);
    }
}

impl fmt::Debug for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Event({})", self.0.site)
    }
}

/// An event that the host completes or fails. The first signal wins.
///
/// Commands that wait for it stay in the library, where they hold up nothing else. Dropping its
/// last clone without a signal fails it, so that they cannot wait for ever.
///
/// ```
/// # use anabranch::prelude::*;
/// # let device = Device::best()?;
/// # let queue = device.queue(Order::OutOfOrder)?;
/// let ready = UserEvent::new();
/// let filled = queue.after([&ready.event()]).fill(&queue.zeros(4)?, 1)?;
/// assert!(!filled.is_complete()?);
/// ready.complete();
/// filled.wait()?;
/// # Ok::<(), anabranch::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use = "dropping it fails the event"]
pub struct UserEvent(Arc<Signal>);

#[derive(Debug)]
struct Signal {
    event: Event,
    sent: AtomicBool,
}

impl UserEvent {
    /// An event that has not been signalled.
    #[track_caller]
    pub fn new() -> Self {
        let command = Command::of_host(CallSite::here("user event"), Role::Plain, Stamp::alone());
        Self(Arc::new(Signal { event: Event(command), sent: AtomicBool::new(false) }))
    }

    /// The event to put in wait lists.
    pub fn event(&self) -> Event {
        self.0.event.clone()
    }

    /// Completes the event, which releases the commands that waited only for it.
    pub fn complete(&self) {
        self.0.send(None);
    }

    /// Fails the event. The commands that have it in their wait lists never run, and report `reason`.
    pub fn fail(&self, reason: impl fmt::Display) {
        self.0.send(Some(&reason.to_string()));
    }
}

impl Default for UserEvent {
    #[track_caller]
    fn default() -> Self {
        Self::new()
    }
}

impl Signal {
    fn send(&self, failure: Option<&str>) {
        if self.sent.swap(true, AcqRel) || fork::has_lost_threads() {
            return;
        }
        let command = &self.event.0;
        if let Some(reason) = failure {
            command.fail(Error::UserEventFailed { event: command.site, reason: reason.into() });
        }
        let mut due = Vec::new();
        command.progress.reach(Milestone::Done, &mut due);
        wake::all(due);
    }
}

impl Drop for Signal {
    fn drop(&mut self) {
        self.send(Some("it was dropped without a signal"));
    }
}
