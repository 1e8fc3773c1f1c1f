//! A driver's stream with the operations that it has in flight, from submission to retirement.
//!
//! An operation is known by its number. Native events are costly, so not every operation has a
//! fence: one is complete once a fence at or after it is. A stream never waits for the host, so
//! blocking on one cannot deadlock.

mod fence;
mod fences;
mod flush;
mod retire;
mod submit;
mod timer;

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicU64};

use anabranch_ir::Kernel;
use parking_lot::Mutex;

pub(crate) use fence::{Clock, Fence};
pub(crate) use submit::{Part, Pushed, Step};
pub(crate) use timer::{DeviceClock, Timer};

use fences::Fences;

use crate::backend::{self, FAULT_SLOTS, Handle, KernelFault, StreamOptions};
use crate::command::{Job, Jobs};
use crate::device::Device;
use crate::error::Result;
use crate::memory::Lease;
use crate::order::{Command, Place, StreamId};

/// Every stream, by its id. Streams are reused but never freed.
static STREAMS: boxcar::Vec<Stream> = boxcar::Vec::new();

/// A fence, and the last operation that it covers.
pub(crate) struct Covering {
    place: Place,
    pub(crate) fence: Arc<Fence>,
}

/// The faults of a batch's launches, each with the index of its launch.
pub(crate) type BatchFaults = Arc<Mutex<Vec<(usize, KernelFault)>>>;

/// What an operation needs besides its command's accesses.
pub(crate) enum Extra {
    None,
    Scratch(Arc<Lease>),
    /// It launches this kernel, whose fault fails this command.
    Faults(&'static Kernel, Arc<Command>),
    /// It is the launch with this index in a batch.
    BatchFaults(BatchFaults, usize),
    /// It waits for this event of other code's stream.
    Foreign(#[expect(dead_code, reason = "it is only kept alive")] Arc<Fence>),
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

/// What retiring the last operation of a batch or of a traced command involves.
pub(crate) trait Hook: Send {
    /// The operations on other streams that must be retired first.
    fn follows(&self) -> &[Place] {
        &[]
    }

    /// Where to put the operation's fence.
    fn clock(&self) -> Option<&Clock> {
        None
    }

    /// Called once the operation has completed, unless the device is lost. `jobs` end with it.
    fn retire(&mut self, jobs: &[Job]);
}

/// What a stream holds on to until an operation has completed.
struct Entry {
    /// The commands that end with this operation.
    jobs: Jobs,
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
    faults: VecDeque<(u64, KernelFault)>,
    /// For other streams, the latest operation that this one has waited for, and which of its own did.
    awaited: Vec<(Place, u64)>,
    /// How many more operations get a fence whether or not they ask for one.
    eager: u32,
    /// Whether a thread is about to submit what the driver's stream holds back.
    is_flush_due: bool,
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
    pub(crate) device: &'static Device,
    submitted: AtomicU64,
    /// The operations up to this one are known to have completed on the device.
    finished: AtomicU64,
    /// A copy of the state's count, for other streams.
    retired: AtomicU64,
    /// Whether it has been chosen for a command or a batch, whose last operation is still to come.
    is_claimed: AtomicBool,
    state: Mutex<State>,
}

impl Stream {
    pub(crate) fn create(device: &'static Device, options: StreamOptions) -> Result<&'static Self> {
        let native = device.driver.stream(options).map_err(|cause| device.error(cause))?;
        let (in_flight, faults, awaited, submitted, finished, retired) = Default::default();
        let fences = Fences::new(device.driver);
        let state = Mutex::new(State {
            native,
            in_flight,
            retired: 0,
            fences,
            faults_read: 0,
            faults,
            awaited,
            eager: 0,
            is_flush_due: false,
        });
        let new = |index: usize| Self {
            id: StreamId(index),
            options,
            device,
            submitted,
            finished,
            retired,
            is_claimed: AtomicBool::new(false),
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

    /// The driver's stream, if other code may make that wait.
    pub(crate) fn handle(&self) -> Option<Handle> {
        self.state.lock().native.handle()
    }

    /// Keeps other threads from taking the stream to be free, until the next command has been submitted to it.
    #[inline]
    pub(crate) fn claim(&self) {
        self.is_claimed.store(true, Relaxed);
    }

    /// The place of its last operation, unless more are about to come.
    #[inline]
    pub(crate) fn end(&self) -> Option<Place> {
        (!self.is_claimed.load(Acquire)).then(|| Place { stream: self.id, seq: self.submitted() })
    }

    /// Whether this many operations can be submitted without waiting for the device.
    pub(crate) fn has_room_for(&self, operations: usize) -> bool {
        self.submitted().saturating_sub(self.finished()) as usize + operations <= FAULT_SLOTS
    }

    /// The first of `others` whose every operation is known to come before operation `seq` of this one.
    pub(crate) fn first_that_precedes(&self, seq: u64, others: &[&Self]) -> Option<usize> {
        let state = self.state.lock();
        others.iter().position(|other| {
            let end = other.end();
            state.awaited.iter().any(|(place, by)| *by <= seq && Some(*place) == end)
        })
    }
}

#[inline]
fn slot_of(seq: u64) -> usize {
    (seq - 1) as usize % FAULT_SLOTS
}
