//! What lasts of a command: who it is, how far it has got, and whether it failed.

use std::fmt;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicUsize};
use std::sync::{Arc, OnceLock};
use std::task::Waker;

use parking_lot::Mutex;
use smallvec::SmallVec;

use super::health::Health;
use super::history::{Chain, Stamp};
use super::span::Span;
use super::wake::Listeners;
use crate::error::{CallSite, Error, RecordingProblem, Result};

/// Identifies a stream in the process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct StreamId(pub(crate) usize);

/// An operation in a stream, numbered from one.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Place {
    pub(crate) stream: StreamId,
    pub(crate) seq: u64,
}

/// How a command relates to the others of its queue, beyond the data that it touches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Plain,
    /// Gives a new buffer its contents, for which a strict queue needs no wait.
    FirstContents,
    /// Follows all before it.
    Timestamp,
    /// Follows all before it, and carries their earliest failure.
    Marker,
    /// All after it follow it.
    Gate,
    /// Runs the program's own code, which may wait for anything.
    HostTask,
    /// Stands for a command of a graph, and is never done.
    Recorded,
}

/// Why one command follows another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reason {
    /// The order of their queue, a marker or `wait_for`.
    QueueOrder,
    /// The earlier one's event is in its wait list.
    WaitList,
    /// It reads what the earlier one writes.
    ReadAfterWrite,
    /// It overwrites what the earlier one reads.
    WriteAfterRead,
    /// It overwrites what the earlier one writes.
    WriteAfterWrite,
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::QueueOrder => "queue order",
            Self::WaitList => "wait list",
            Self::ReadAfterWrite => "read after write",
            Self::WriteAfterRead => "write after read",
            Self::WriteAfterWrite => "write after write",
        })
    }
}

impl Reason {
    pub(crate) fn carries_failure(self) -> bool {
        matches!(self, Self::WaitList | Self::ReadAfterWrite)
    }
}

pub(crate) struct Edge {
    pub(crate) from: Arc<Command>,
    pub(crate) reason: Reason,
}

/// A command's predecessors.
pub(crate) type Edges = SmallVec<[Edge; 2]>;

/// The commands of one queue between two calls of `finish`.
pub(crate) struct Epoch {
    pub(crate) queue_name: Option<Arc<str>>,
    earliest_failure: Mutex<Option<(u64, Error)>>,
}

impl Epoch {
    #[inline]
    pub(crate) fn new(queue_name: Option<Arc<str>>) -> Arc<Self> {
        Arc::new(Self { queue_name, earliest_failure: Mutex::new(None) })
    }

    pub(crate) fn failure_before(&self, seq: u64) -> Option<Error> {
        self.earliest_failure
            .lock()
            .as_ref()
            .filter(|(at, _)| *at < seq)
            .map(|(_, error)| error.clone())
    }
}

/// How far a command has got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Milestone {
    /// It is in a stream, where its device's other streams can wait for it. A command that the host
    /// carries out is never in one, and gets this far only by being done.
    Submitted = 1,
    /// It and all its predecessors have completed, and whether it failed is final.
    Done = 2,
}

/// What few commands ever need.
#[derive(Default)]
struct Rare {
    failure: Option<Error>,
    wakers: Vec<(Milestone, Waker)>,
    listeners: Listeners,
}

pub(crate) struct Command {
    pub(crate) site: CallSite,
    pub(crate) role: Role,
    pub(crate) stamp: Stamp,
    pub(crate) epoch: Arc<Epoch>,
    pub(crate) device: &'static Health,
    /// Whether it is a user event or a host task, or was held behind one when it was accepted.
    gated: bool,
    /// The number of `Event`s that name it. It starts with one.
    pub(crate) handles: AtomicUsize,
    /// Present if it is traced.
    pub(crate) span: OnceLock<Arc<Span>>,
    progress: AtomicU8,
    failed: AtomicBool,
    watched: AtomicBool,
    place: OnceLock<Place>,
    rare: Mutex<Option<Box<Rare>>>,
}

impl Command {
    #[inline]
    pub(crate) fn new(
        site: CallSite,
        role: Role,
        stamp: Stamp,
        epoch: Arc<Epoch>,
        device: &'static Health,
        edges: &[Edge],
    ) -> Arc<Self> {
        let gated = device.is(Health::host())
            || role == Role::HostTask
            || edges.iter().any(|edge| edge.from.may_wait_for_program());
        let (span, progress, failed, watched, place, rare) = Default::default();
        let handles = AtomicUsize::new(1);
        Arc::new(Self {
            site,
            role,
            stamp,
            epoch,
            device,
            gated,
            handles,
            span,
            progress,
            failed,
            watched,
            place,
            rare,
        })
    }

    /// A command that stands for number `index` of a recording.
    pub(crate) fn recorded(site: CallSite, recording: &Arc<Chain>, index: usize) -> Arc<Self> {
        let stamp = Stamp::new(Arc::clone(recording), index as u64 + 1, false, None);
        Self::new(site, Role::Recorded, stamp, Epoch::new(None), Health::host(), &[])
    }

    pub(crate) fn recorded_index(&self) -> usize {
        self.stamp.seq as usize - 1
    }

    /// Fails for a recorded command, for which nothing can wait.
    #[inline]
    pub(crate) fn check_real(&self) -> Result<()> {
        match self.role {
            Role::Recorded => Err(Error::recording(self.site, RecordingProblem::RecordedEvent)),
            _ => Ok(()),
        }
    }

    /// If not, it will be submitted without the program's help.
    pub(crate) fn may_wait_for_program(&self) -> bool {
        self.gated && !self.has_reached(Milestone::Submitted)
    }

    pub(crate) fn has_handles(&self) -> bool {
        self.handles.load(Relaxed) > 0
    }

    pub(crate) fn has_reached(&self, milestone: Milestone) -> bool {
        self.progress.load(Acquire) >= milestone as u8
    }

    pub(crate) fn is_done(&self) -> bool {
        self.has_reached(Milestone::Done)
    }

    pub(crate) fn place(&self) -> Option<Place> {
        self.place.get().copied()
    }

    /// Returns true to the first caller only.
    pub(crate) fn start_watching(&self) -> bool {
        !self.watched.swap(true, AcqRel)
    }

    /// Arranges for `waker` to run at `milestone`, or returns false if that has been reached.
    pub(crate) fn notify(&self, milestone: Milestone, waker: &Waker) -> bool {
        let mut rare = self.rare.lock();
        if self.has_reached(milestone) {
            return false;
        }
        let wakers = &mut rare.get_or_insert_default().wakers;
        // A thread that polls with a timeout must not add itself every time.
        let is_host = waker.will_wake(&self.device.waker());
        if !(is_host
            && wakers.iter().rev().any(|(at, known)| *at == milestone && known.will_wake(waker)))
        {
            wakers.push((milestone, waker.clone()));
        }
        true
    }

    /// Arranges for `waker` to run if the command becomes done from now on, or its device is lost.
    pub(crate) fn listen(&self, waker: &Waker) {
        self.device.listen(waker);
        self.rare.lock().get_or_insert_default().listeners.add(waker);
    }

    /// Undoes [`Command::listen`].
    pub(crate) fn forget(&self, waker: &Waker) {
        self.device.forget(waker);
        if let Some(rare) = self.rare.lock().as_mut() {
            rare.listeners.remove(waker);
        }
    }

    /// Marks the command as submitted, and adds what waited for that to `due`.
    pub(crate) fn submitted(&self, place: Place, due: &mut Vec<Waker>) {
        self.place.get_or_init(|| place);
        self.reach(Milestone::Submitted, due);
    }

    /// Adds what waited for `milestone` to `due`, for the caller to wake once it holds no lock.
    pub(crate) fn reach(&self, milestone: Milestone, due: &mut Vec<Waker>) {
        let mut rare = self.rare.lock();
        self.progress.store(milestone as u8, Release);
        if let Some(rare) = rare.as_mut() {
            let reached = rare.wakers.extract_if(.., |(at, _)| *at as u8 <= milestone as u8);
            due.extend(reached.map(|(_, waker)| waker));
            rare.wakers.shrink_to_fit();
            if milestone == Milestone::Done {
                due.extend(rare.listeners.take());
            }
        }
    }

    /// Fails the command. Until it is done, a better account of the cause may replace this one.
    pub(crate) fn fail(&self, error: Error) {
        let mut earliest = self.epoch.earliest_failure.lock();
        if earliest.as_ref().is_none_or(|(at, _)| self.stamp.seq <= *at) {
            *earliest = Some((self.stamp.seq, error.clone()));
        }
        drop(earliest);
        self.rare.lock().get_or_insert_default().failure = Some(error);
        self.failed.store(true, Release);
    }

    /// Fails the command if a failure is known that `edges`, or a marker's queue, carry to it.
    #[inline]
    pub(crate) fn inherit_failure(&self, edges: &[Edge]) {
        if self.role != Role::Marker && !edges.iter().any(|edge| edge.from.has_failed()) {
            return;
        }
        let of_queue = if self.role == Role::Marker {
            self.epoch.failure_before(self.stamp.seq)
        } else {
            None
        };
        let mut carriers =
            edges.iter().filter(|edge| edge.reason.carries_failure() && edge.from.has_failed());
        if let Some(cause) = of_queue.or_else(|| carriers.next()?.from.outcome().err()) {
            self.fail(cause);
        }
    }

    pub(crate) fn has_failed(&self) -> bool {
        self.failed.load(Acquire)
    }

    pub(crate) fn outcome(&self) -> Result<()> {
        if !self.has_failed() {
            return Ok(());
        }
        self.rare.lock().as_ref().and_then(|rare| rare.failure.clone()).map_or(Ok(()), Err)
    }
}

/// Commands that may not be done. Those that are drop out, at a constant cost per push.
#[derive(Clone, Default)]
pub(crate) struct Pending {
    commands: Vec<Arc<Command>>,
    sweep_at: usize,
}

impl Pending {
    pub(crate) fn push(&mut self, command: Arc<Command>) {
        if self.commands.len() >= self.sweep_at {
            self.commands.retain(|command| !command.is_done());
            self.sweep_at = (2 * self.commands.len()).max(16);
        }
        self.commands.push(command);
    }

    pub(crate) fn clear(&mut self) {
        self.commands.clear();
        self.sweep_at = 16;
    }

    pub(crate) fn iter(&self) -> impl DoubleEndedIterator<Item = &Arc<Command>> {
        self.commands.iter().filter(|command| !command.is_done())
    }
}
