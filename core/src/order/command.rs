//! What lasts of a command: who it is, how far it has got, and whether it failed.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, OnceLock, Weak};
use std::task::Waker;
use std::time::Instant;

use parking_lot::Mutex;
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::failures::Epoch;
use super::history::{Chain, Stamp};
use super::place::{Place, StreamId};
use super::reason::Reason;
use super::span::Span;
use crate::completion::{Milestone, Progress};
use crate::device::{Device, Health};
use crate::error::{CallSite, Error, RecordingProblem, Result};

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
    WaitFor,
    /// Runs the program's own code, which may wait for anything.
    HostTask,
    /// Copies bytes of a roaming buffer to another replica, whether or not they are marked as failed. No verdict sees it.
    Move,
    /// Reads bytes whether or not they are marked as failed.
    Inspection,
    /// Stands for a command of a graph, and is never done.
    Recorded,
}

pub(crate) struct Edge {
    pub(crate) from: Arc<Command>,
    pub(crate) reason: Reason,
}

/// A command's predecessors.
pub(crate) type Edges = SmallVec<[Edge; 2]>;

/// Why a command may take long to complete.
#[derive(Clone, Copy)]
pub(crate) enum Delay {
    /// It is long itself, or follows several that are.
    Own,
    /// It is short, and follows this one operation that may take long.
    Behind(Place),
}

pub(crate) struct Command {
    pub(crate) site: CallSite,
    pub(crate) role: Role,
    pub(crate) stamp: Stamp,
    epoch: Epoch,
    /// Absent if only the program can complete it.
    pub(crate) device: Option<&'static Device>,
    /// Present if it is a user event or a host task, or was held behind one when it was accepted. It lists
    /// the predecessors of which that was true too.
    host_dependencies: Option<Box<[Weak<Self>]>>,
    /// The number of `Event`s that name it. It starts with one.
    pub(crate) handles: AtomicUsize,
    /// Present if it is traced.
    pub(crate) span: OnceLock<Arc<Span>>,
    /// Set before it is submitted, if there is one.
    pub(crate) delay: OnceLock<Delay>,
    pub(crate) progress: Progress,
    batched: AtomicBool,
    failed: AtomicBool,
    watched: AtomicBool,
    /// Its place. The number is zero until it has one, and is written last.
    stream: AtomicUsize,
    seq: AtomicU64,
    failure: Mutex<Option<Box<Error>>>,
}

impl Command {
    #[inline]
    pub(crate) fn new(
        site: CallSite,
        role: Role,
        stamp: Stamp,
        epoch: Epoch,
        device: Option<&'static Device>,
        edges: &[Edge],
    ) -> Self {
        let held = || edges.iter().map(|edge| &edge.from).filter(|it| it.may_wait_for_program());
        let needs_host = role == Role::HostTask || device.is_none() || held().next().is_some();
        let (span, delay, progress, batched, failed, watched, stream, seq, failure) =
            Default::default();
        Self {
            site,
            role,
            stamp,
            epoch,
            device,
            host_dependencies: needs_host.then(|| held().map(Arc::downgrade).collect()),
            handles: AtomicUsize::new(1),
            span,
            delay,
            progress,
            batched,
            failed,
            watched,
            stream,
            seq,
            failure,
        }
    }

    /// A command of no queue and no device, which only the program can complete.
    pub(crate) fn of_host(site: CallSite, role: Role, stamp: Stamp) -> Arc<Self> {
        Arc::new(Self::new(site, role, stamp, Epoch::default(), None, &[]))
    }

    #[inline]
    pub(crate) fn health(&self) -> &'static Health {
        self.device.map_or_else(Health::host, |device| &device.health)
    }

    /// A command that stands for number `index` of a recording.
    pub(crate) fn recorded(site: CallSite, recording: &Arc<Chain>, index: usize) -> Arc<Self> {
        let stamp = Stamp::new(Arc::clone(recording), index as u64 + 1, false, None);
        Self::of_host(site, Role::Recorded, stamp)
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
    #[inline]
    pub(crate) fn may_wait_for_program(&self) -> bool {
        self.host_dependencies.is_some() && !self.has_reached(Milestone::Submitted)
    }

    /// Whether this host task, which is not done, is among `commands` or holds one of them back.
    pub(crate) fn holds_back<'a>(&self, commands: impl IntoIterator<Item = &'a Arc<Self>>) -> bool {
        Self::any_holding_back(commands, |command| std::ptr::eq(command, self))
    }

    /// Whether a user event that is not done holds it back.
    pub(crate) fn waits_for_user_event(self: &Arc<Self>) -> bool {
        Self::any_holding_back([self], |command| command.device.is_none() && !command.is_done())
    }

    /// Whether `test` holds for one of `commands`, or for a user event or a host task that they wait for.
    fn any_holding_back<'a>(
        commands: impl IntoIterator<Item = &'a Arc<Self>>,
        test: impl Fn(&Self) -> bool,
    ) -> bool {
        let (mut unvisited, mut seen) =
            (Vec::from_iter(commands.into_iter().cloned()), FxHashSet::default());
        while let Some(command) = unvisited.pop() {
            if test(&command) {
                return true;
            }
            if command.may_wait_for_program() && seen.insert(Arc::as_ptr(&command)) {
                unvisited
                    .extend(command.host_dependencies.iter().flatten().filter_map(Weak::upgrade));
            }
        }
        false
    }

    #[inline]
    pub(crate) fn has_handles(&self) -> bool {
        self.handles.load(Relaxed) > 0
    }

    #[inline]
    pub(crate) fn has_reached(&self, milestone: Milestone) -> bool {
        self.progress.has_reached(milestone)
    }

    #[inline]
    pub(crate) fn is_done(&self) -> bool {
        self.has_reached(Milestone::Done)
    }

    #[inline]
    pub(crate) fn place(&self) -> Option<Place> {
        let seq = self.seq.load(Acquire);
        (seq > 0).then(|| Place { stream: StreamId(self.stream.load(Relaxed)), seq })
    }

    /// Sleeps until someone else takes it to `milestone`, its device is lost or `deadline` passes.
    pub(crate) fn sleep(&self, milestone: Milestone, deadline: Option<Instant>) {
        self.health().sleep(&self.progress, milestone, deadline);
    }

    #[inline]
    pub(crate) fn mark_batched(&self) {
        self.batched.store(true, Release);
    }

    /// Whether it is in a batch that has yet to be submitted, which takes nothing but time.
    #[inline]
    pub(crate) fn is_deferred(&self) -> bool {
        self.batched.load(Acquire) && !self.has_reached(Milestone::Submitted)
    }

    /// Returns true to the first caller only.
    pub(crate) fn start_watching(&self) -> bool {
        !self.watched.swap(true, AcqRel)
    }

    /// Arranges for `waker` to run if the command becomes done from now on, or its device is lost.
    pub(crate) fn listen(&self, waker: &Waker) {
        self.health().listen(waker);
        self.progress.listen(waker);
    }

    /// Undoes [`Command::listen`].
    pub(crate) fn forget(&self, waker: &Waker) {
        self.health().forget(waker);
        self.progress.forget(waker);
    }

    /// Marks the command as submitted, which happens once, and adds what waited for that to `due`.
    #[inline]
    pub(crate) fn submitted(&self, place: Place, due: &mut Vec<Waker>) {
        self.stream.store(place.stream.0, Relaxed);
        self.seq.store(place.seq, Release);
        self.progress.reach(Milestone::Submitted, due);
    }

    /// Fails the command. Until it is done, a better account of the cause may replace this one.
    pub(crate) fn fail(&self, error: Error) {
        self.stamp.failures().inspect(|it| it.note(self.epoch, self.stamp.seq, &error));
        *self.failure.lock() = Some(Box::new(error));
        self.failed.store(true, Release);
    }

    /// Fails the command if a failure is known that `edges`, or a marker's queue, carry to it.
    #[inline]
    pub(crate) fn inherit_failure(&self, edges: &[Edge]) {
        if self.role == Role::Marker || edges.iter().any(|edge| edge.from.has_failed()) {
            self.inherit(edges);
        }
    }

    #[cold]
    fn inherit(&self, edges: &[Edge]) {
        let of_queue = if self.role == Role::Marker {
            self.stamp.failures().and_then(|it| it.failure_before(self.epoch, self.stamp.seq))
        } else {
            None
        };
        let ignores_marks = matches!(self.role, Role::Move | Role::Inspection);
        let is_concerned = |from: &Self| !ignores_marks || from.role == Role::Move;
        let mut carriers = edges.iter().filter(|Edge { from, reason }| {
            reason.carries_failure() && from.has_failed() && is_concerned(from)
        });
        if let Some(cause) = of_queue.or_else(|| carriers.next()?.from.outcome().err()) {
            self.fail(cause);
        }
    }

    #[inline]
    pub(crate) fn has_failed(&self) -> bool {
        self.failed.load(Acquire)
    }

    pub(crate) fn outcome(&self) -> Result<()> {
        if !self.has_failed() {
            return Ok(());
        }
        self.failure.lock().as_deref().cloned().map_or(Ok(()), Err)
    }
}

/// Commands that may not be done. Those that are drop out, at a constant cost per push.
#[derive(Clone, Default)]
pub(super) struct Pending {
    commands: Vec<Arc<Command>>,
    sweep_at: usize,
}

impl Pending {
    pub(super) fn push(&mut self, command: Arc<Command>) {
        if self.commands.len() >= self.sweep_at {
            self.commands.retain(|command| !command.is_done());
            self.sweep_at = (2 * self.commands.len()).max(16);
        }
        self.commands.push(command);
    }

    pub(super) fn clear(&mut self) {
        self.commands.clear();
        self.sweep_at = 16;
    }

    pub(super) fn iter(&self) -> impl DoubleEndedIterator<Item = &Arc<Command>> {
        self.commands.iter().filter(|command| !command.is_done())
    }
}
