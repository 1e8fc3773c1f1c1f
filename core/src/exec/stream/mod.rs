//! A driver's stream with the operations that it has in flight, from submission to retirement.
//!
//! An operation is known by its number. Native events are costly, so not every operation has a
//! fence: one is complete once a fence at or after it is. A stream never waits for the host, so
//! blocking on one cannot deadlock.

mod retire;
mod submit;

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Acquire;

use anabranch_ir::Kernel;
use parking_lot::{Mutex, RwLock};

pub(crate) use retire::explain;
pub(crate) use submit::{Step, is_news};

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
static STREAMS: RwLock<Vec<&'static Stream>> = RwLock::new(Vec::new());

/// A fence, and the last operation that it covers.
#[derive(Clone)]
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
    fences: VecDeque<Covering>,
    /// The last operation that has ever had a fence.
    fenced: u64,
    /// The operations up to this one have had their fault slots read, into `faults`.
    checked: u64,
    faults: VecDeque<(u64, Finding)>,
    /// For other streams, the latest operation that this one has waited for.
    awaited: Vec<Place>,
    /// How many more operations get a fence whether or not they ask for one.
    eager: u32,
}

impl State {
    fn submitted(&self) -> u64 {
        self.retired + self.in_flight.len() as u64
    }
}

pub(crate) struct Stream {
    pub(crate) id: StreamId,
    pub(crate) options: StreamOptions,
    driver: &'static dyn Driver,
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
        let (in_flight, fences, faults, awaited, submitted, finished) = Default::default();
        let state = State {
            native,
            in_flight,
            retired: 0,
            fences,
            fenced: 0,
            checked: 0,
            faults,
            awaited,
            eager: 0,
        };
        let mut streams = STREAMS.write();
        let (id, state) = (StreamId(streams.len()), Mutex::new(state));
        let stream = Box::leak(Box::new(Self {
            id,
            options,
            driver,
            device,
            health,
            submitted,
            finished,
            retired: AtomicU64::new(0),
            state,
        }));
        streams.push(stream);
        Ok(stream)
    }

    pub(crate) fn get(id: StreamId) -> &'static Self {
        STREAMS.read()[id.0]
    }

    pub(crate) fn submitted(&self) -> u64 {
        self.submitted.load(Acquire)
    }

    pub(crate) fn finished(&self) -> u64 {
        self.finished.load(Acquire)
    }

    /// Whether a submission would have to make room first.
    pub(crate) fn is_full(&self) -> bool {
        self.state.lock().in_flight.len() >= FAULT_SLOTS
    }

    pub(crate) fn lose(&self, cause: DriverError) {
        self.health.lose(Error::DeviceLost { device: self.device, cause });
    }
}

fn slot_of(seq: u64) -> usize {
    (seq - 1) as usize % FAULT_SLOTS
}
