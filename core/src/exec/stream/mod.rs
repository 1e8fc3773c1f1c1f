//! A driver's stream with the operations that it has in flight, from submission to retirement.
//!
//! An operation is known by its number. Native events are costly, so not every operation has a
//! fence: one is complete once a fence at or after it is. A stream never waits for the host, so
//! blocking on one cannot deadlock.

mod fences;
mod retire;
mod submit;

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Acquire;

use anabranch_ir::Kernel;
use parking_lot::Mutex;

pub(crate) use submit::Step;

use fences::Fences;

use super::fence::{Clock, Fence};
use crate::backend::{
    self, Driver, DriverError, DriverResult, FAULT_SLOTS, Finding, StreamOptions,
};
use crate::error::Error;
use crate::info::DeviceSpec;
use crate::order::{Health, Place, StreamId};
use crate::pool::Lease;
use crate::sequencer::Job;

/// Every stream, by its id. Streams are reused but never freed.
static STREAMS: boxcar::Vec<Stream> = boxcar::Vec::new();

/// A fence, and the last operation that it covers.
pub(crate) struct Covering {
    pub(crate) place: Place,
    fence: Arc<Fence>,
}

/// What an operation needs besides its command's accesses.
pub(crate) enum Extra {
    None,
    Scratch(Arc<Lease>),
    /// The kernel that it launches, which can fault.
    Faults(&'static Kernel),
    /// Where to put its fence.
    Clock(Clock),
    /// Anything else that has to happen when it is retired.
    Hook(Box<dyn Hook>),
}

impl Extra {
    /// Where to put the operation's fence.
    #[inline]
    fn clock(&self) -> Option<&Clock> {
        match self {
            Self::Clock(clock) => Some(clock),
            Self::Hook(hook) => hook.clock(),
            _ => None,
        }
    }
}

/// What retiring an operation of a replay or of a traced command involves.
pub(crate) trait Hook: Send {
    /// Whether it is a launch that uses the stream's fault slot.
    fn uses_slot(&self) -> bool {
        false
    }

    /// The operations on other streams that must be retired first.
    fn follows(&self) -> &[Place] {
        &[]
    }

    /// Where to put the operation's fence.
    fn clock(&self) -> Option<&Clock> {
        None
    }

    /// Called once the operation has completed, unless the device is lost. `finding` is from the slot.
    fn retire(&mut self, finding: Option<Finding>);
}

/// What a stream holds on to until an operation has completed.
struct Entry {
    /// The command that ends with this operation. A transfer's earlier operations have none.
    job: Option<Job>,
    extra: Extra,
}

struct State {
    native: Box<dyn backend::Stream>,
    /// The operations after the first `retired`.
    in_flight: VecDeque<Entry>,
    retired: u64,
    fences: Fences,
    /// The operations up to this one have had their fault slots read, into `faults`.
    faults_read: u64,
    faults: VecDeque<(u64, Finding)>,
    /// For other streams, the latest operation that this one has waited for, and which of its own did.
    awaited: Vec<(Place, u64)>,
    /// How many more operations get a fence whether or not they ask for one.
    eager: u32,
}

impl State {
    #[inline]
    fn submitted(&self) -> u64 {
        self.retired + self.in_flight.len() as u64
    }
}

/// Streams lie side by side, and each has cache lines of its own for the thread that uses it.
#[repr(align(128))]
pub(crate) struct Stream {
    pub(crate) id: StreamId,
    pub(crate) options: StreamOptions,
    device: DeviceSpec,
    health: &'static Health,
    submitted: AtomicU64,
    /// The operations up to this one are known to have completed on the device.
    finished: AtomicU64,
    /// A copy of the state's count, for other streams.
    retired: AtomicU64,
    state: Mutex<State>,
}

impl Stream {
    pub(crate) fn create(
        driver: &'static dyn Driver,
        device: DeviceSpec,
        health: &'static Health,
        options: StreamOptions,
    ) -> DriverResult<&'static Self> {
        let native = driver.stream(options)?;
        let (in_flight, faults, awaited, submitted, finished, retired) = Default::default();
        let fences = Fences::new(driver);
        let state = Mutex::new(State {
            native,
            in_flight,
            retired: 0,
            fences,
            faults_read: 0,
            faults,
            awaited,
            eager: 0,
        });
        let new = |index: usize| Self {
            id: StreamId(index),
            options,
            device,
            health,
            submitted,
            finished,
            retired,
            state,
        };
        Ok(&STREAMS[STREAMS.push_with(new)])
    }

    #[inline]
    pub(crate) fn get(id: StreamId) -> &'static Self {
        &STREAMS[id.0]
    }

    #[inline]
    pub(crate) fn submitted(&self) -> u64 {
        self.submitted.load(Acquire)
    }

    #[inline]
    pub(crate) fn finished(&self) -> u64 {
        self.finished.load(Acquire)
    }

    /// Whether a submission might have to wait for the device first.
    pub(crate) fn is_full(&self) -> bool {
        self.submitted().saturating_sub(self.finished()) >= FAULT_SLOTS as u64
    }

    /// The first of `others` whose every operation is known to come before operation `seq` of this one.
    pub(crate) fn first_that_precedes(&self, seq: u64, others: &[&Self]) -> Option<usize> {
        let state = self.state.lock();
        others.iter().position(|other| {
            let is_its_end =
                |place: &Place| place.stream == other.id && place.seq == other.submitted();
            state.awaited.iter().any(|(place, by)| *by <= seq && is_its_end(place))
        })
    }

    pub(crate) fn lose(&self, cause: DriverError) {
        self.health.lose(Error::DeviceLost { device: self.device, cause });
    }
}

#[inline]
fn slot_of(seq: u64) -> usize {
    (seq - 1) as usize % FAULT_SLOTS
}
