//! A command that has been checked, and what each kind of command does.

use std::borrow::Cow;
use std::sync::Arc;

use super::rounds;
use crate::backend::{Address, Op};
use crate::batch::{Batch, BatchNode, Links, NodeMemory};
use crate::command::{Engine, Job, Jobs, Operation, check_aliases, check_writable};
use crate::context::Context;
use crate::error::{CallSite, Result};
use crate::host::HostJob;
use crate::memory::{Access, Accesses, Pairing};
use crate::order::span::Kind;
use crate::stream::{Clock, Extra, Fence};
use crate::submit::transfer::{self, Fill};
use crate::submit::{End, Route, StreamSet, Submission, strided};

/// What a command does. It owns all that it needs, but for the caller's slice in a write or a read.
pub(crate) enum Work<'a> {
    Operation(Operation),
    /// Several, each after the one before it.
    Steps(Vec<Operation>),
    /// A direct copy for which the device packs.
    Packed(Route),
    /// It only waits, as one of the tracker's joins.
    Join,
    /// It only waits, and counts as a write.
    Discard,
    Timestamp(Clock),
    Fill(Fill),
    Write {
        to: Address,
        pairing: Pairing,
        data: Cow<'a, [u8]>,
    },
    Read {
        from: Address,
        pairing: Pairing,
        into: &'a mut [u8],
    },
    /// It only waits, also for this event of other code's stream.
    Acquire(Arc<Fence>),
    /// It only waits. Other code's stream is about to wait for it, or else the host.
    Release {
        to_stream: bool,
    },
    Replay(Arc<Batch>),
    /// A copy that the queue's device is not known to be able to do alone.
    Relay(Route),
    /// What a thread of the library does, and what a trace calls that.
    Host(HostJob, Kind),
}

/// A command that has been checked, and is yet to be put in a queue or a recording.
pub(crate) struct Node<'a> {
    pub(crate) site: CallSite,
    /// None is empty, or conflicts with another.
    pub(crate) accesses: Accesses,
    pub(crate) work: Work<'a>,
}

impl<'a> Node<'a> {
    /// # Safety
    /// `work` touches only `accesses`, in the ways that they declare, and suits the device that it is given to.
    /// A launch's arguments match its kernel, and its grid is within the limits.
    #[inline]
    pub(crate) unsafe fn new(
        site: CallSite,
        mut accesses: Accesses,
        work: Work<'a>,
    ) -> Result<Self> {
        accesses.iter().try_for_each(|access| access.allocation.check())?;
        // These stand for other code, which may write its own memory.
        if !matches!(work, Work::Acquire(_) | Work::Release { .. }) {
            check_writable(site, &accesses)?;
        }
        // A graph's accesses are disjoint, and may be very many.
        if !matches!(work, Work::Replay(_) | Work::Host(_, Kind::Replay)) {
            check_aliases(site, &accesses)?;
        }
        // Its arguments must be valid, but a command that does nothing is not ordered by them.
        let does_nothing = matches!(work, Work::Operation(Operation::Nothing));
        if does_nothing || accesses.iter().any(|access| access.footprint.is_empty()) {
            accesses.retain(|access| !does_nothing && !access.footprint.is_empty());
        }
        Ok(Self { site, accesses, work })
    }
}

impl Node<'_> {
    /// Leaves it to a thread of the library, if it is a launch that prints.
    #[inline]
    pub(crate) fn hand_over_if_printing(&mut self, streams: &StreamSet) {
        if let Work::Operation(operation) = &self.work
            && operation.prints()
        {
            let memory = NodeMemory { accesses: self.accesses.to_vec(), _scratch: None };
            let (operation, memory) = (operation.clone(), Some(Arc::new(memory)));
            let node = BatchNode { site: self.site, operation, after: Links::new(), memory };
            // SAFETY: the work is the same, and so are its accesses.
            self.work =
                unsafe { Work::rounds(streams, Batch::new(vec![node], None), Kind::Launch) };
        }
    }
}

impl Work<'_> {
    pub(crate) const NOTHING: Self = Self::Operation(Operation::Nothing);

    /// Copies the paired bytes of the first access to the second.
    pub(crate) fn copy(
        context: &'static Context,
        site: CallSite,
        [from, to]: [&Access; 2],
        pairing: Pairing,
        peer_copies: bool,
    ) -> Result<Self> {
        let route = Route { from: End::new(from), to: End::new(to), pairing, peer_copies };
        Ok(match route.pairing.size() {
            0 => Self::NOTHING,
            _ if !route.is_direct(context) => Self::Relay(route),
            size if route.pairing.is_dense() => {
                Self::Operation(Operation::Copy { from: from.location(), to: to.location(), size })
            }
            _ if route.scratch_size(context).is_some() => Self::Packed(route),
            _ => Self::in_steps(route.operations(context, site, None)?),
        })
    }

    /// Writes `element` all over an access to the device's memory, whose runs it divides.
    pub(crate) fn fill(
        context: &'static Context,
        site: CallSite,
        to: &Access,
        element: &[u8],
    ) -> Result<Self> {
        let (start, footprint) = (to.address(), &to.footprint);
        Ok(match footprint.len() {
            0 => Self::NOTHING,
            size if footprint.is_contiguous() => {
                Fill::new(start, size, element).map_or_else(Self::Fill, Self::Operation)
            }
            _ => Self::in_steps(strided::fill(
                context,
                site,
                start,
                &Pairing::of(footprint),
                element,
            )?),
        })
    }

    /// Runs a batch with loops or prints from a thread of the library, on streams like those of `streams`.
    ///
    /// # Safety
    /// The batch is of the streams' device, and the result is given the accesses of all its nodes.
    pub(crate) unsafe fn rounds(streams: &StreamSet, batch: Arc<Batch>, kind: Kind) -> Self {
        let (context, options) = (streams.context, streams.first.options);
        // SAFETY: the job keeps the memory alive and free of conflicts until this returns.
        let run =
            move |job: &mut Job| unsafe { rounds::run(context, options, job.command.site, &batch) };
        Self::Host(HostJob::rounds(run), kind)
    }

    fn in_steps(operations: Vec<Operation>) -> Self {
        <[Operation; 1]>::try_from(operations)
            .map_or_else(Self::Steps, |[only]| Self::Operation(only))
    }

    /// What a trace calls it, unless its command says otherwise.
    #[inline]
    pub(crate) fn kind(&self) -> Kind {
        match self {
            Self::Operation(Operation::Nothing)
            | Self::Join
            | Self::Discard
            | Self::Acquire(_)
            | Self::Release { .. }
            | Self::Timestamp(_) => Kind::Empty,
            Self::Operation(Operation::Launch { .. } | Operation::Native(_)) => Kind::Launch,
            Self::Operation(Operation::Fill { .. }) | Self::Fill(_) => Kind::Fill,
            Self::Operation(Operation::Copy { .. } | Operation::Rows { .. })
            | Self::Steps(_)
            | Self::Packed(_)
            | Self::Relay(_) => Kind::Copy,
            Self::Write { .. } | Self::Read { .. } => Kind::Pageable,
            Self::Replay(_) | Self::Operation(Operation::LoopStart | Operation::LoopEnd { .. }) => {
                Kind::Replay
            }
            Self::Host(_, kind) => *kind,
        }
    }

    /// Whether it is sure to take little time once it has started.
    #[inline]
    pub(super) fn is_short(&self) -> bool {
        match self {
            Self::Operation(operation) => operation.estimate().is_short(),
            other => {
                matches!(
                    other,
                    Self::Join | Self::Discard | Self::Release { .. } | Self::Timestamp(_)
                )
            }
        }
    }

    /// Whether submitting it may wait for the device, even if its stream has room.
    pub(super) fn may_wait(&self) -> bool {
        matches!(
            self,
            Self::Fill(_) | Self::Write { .. } | Self::Replay(_) | Self::Steps(_) | Self::Packed(_)
        )
    }

    /// Whether its stream may touch memory of another device.
    #[inline]
    pub(super) fn may_use_other_devices(&self) -> bool {
        let is_copy =
            matches!(self, Self::Operation(Operation::Copy { .. } | Operation::Rows { .. }));
        is_copy || matches!(self, Self::Replay(_) | Self::Steps(_) | Self::Packed(_))
    }

    pub(super) fn take(&mut self) -> Self {
        std::mem::replace(self, Self::NOTHING)
    }

    /// Takes it, if a thread of the library has to do it.
    ///
    /// # Safety
    /// The result is started with a job that has the accesses of its [`Node`].
    #[inline]
    pub(super) unsafe fn take_host_job(&mut self) -> Option<HostJob> {
        match matches!(self, Self::Relay(_) | Self::Host(..)).then(|| self.take())? {
            // SAFETY: the ends of the route are those accesses.
            Self::Relay(route) => Some(unsafe { route.into_host_job() }),
            Self::Host(job, _) => Some(job),
            _ => None,
        }
    }

    /// The same work for later, with a copy of what it borrows. A read is held only if its device is lost.
    pub(super) fn into_owned(self) -> Work<'static> {
        match self {
            Self::Operation(operation) => Work::Operation(operation),
            Self::Steps(operations) => Work::Steps(operations),
            Self::Packed(route) => Work::Packed(route),
            Self::Join => Work::Join,
            Self::Discard => Work::Discard,
            Self::Timestamp(clock) => Work::Timestamp(clock),
            Self::Fill(fill) => Work::Fill(fill),
            Self::Write { to, pairing, data } => {
                Work::Write { to, pairing, data: data.into_owned().into() }
            }
            Self::Read { .. } => Work::NOTHING,
            Self::Acquire(fence) => Work::Acquire(fence),
            Self::Release { to_stream } => Work::Release { to_stream },
            Self::Replay(batch) => Work::Replay(batch),
            Self::Relay(route) => Work::Relay(route),
            Self::Host(job, kind) => Work::Host(job, kind),
        }
    }

    #[inline]
    fn engine(&self, job: &Job) -> Engine {
        match self {
            Self::Operation(operation) => operation.engine(),
            Self::Join if job.command.delay.get().is_some() => Engine::DelayedJoin,
            Self::Join => Engine::Join,
            Self::Steps(operations) => {
                operations.first().map_or(Engine::Compute, Operation::engine)
            }
            Self::Packed(route) if route.is_upload() => Engine::Upload,
            Self::Packed(_) => Engine::Download,
            Self::Write { .. } => Engine::Upload,
            Self::Read { .. } => Engine::Download,
            _ => Engine::Compute,
        }
    }

    /// Puts it in a stream as the work of `job`, whose predecessors have all got far enough.
    ///
    /// # Safety
    /// It is from a [`Node`] whose accesses the job has.
    #[inline]
    pub(super) unsafe fn submit(&mut self, streams: &StreamSet, job: Job) {
        let mut submission = Submission::begin(streams, self.engine(&job), Jobs::from_buf([job]));
        // SAFETY: passed on to the caller.
        unsafe {
            match self {
                // Even if it has failed, its memory is in use until then.
                Self::Acquire(fence) => submission.end_behind(fence),
                _ if !submission.is_sound() => submission.end_idly(),
                Self::Operation(operation) => submission.end_with(operation),
                Self::Timestamp(clock) => {
                    submission.end(Op::Timestamp, Extra::Clock(Arc::clone(clock)))
                }
                Self::Fill(fill) => fill.submit(submission),
                Self::Steps(operations) => {
                    submission.steps(Ok(std::mem::take(operations)), None);
                    submission.end_idly();
                }
                Self::Packed(route) => transfer::copy_packed(submission, route),
                Self::Write { to, pairing, data } => {
                    transfer::write(submission, *to, pairing, data)
                }
                Self::Read { from, pairing, into } => {
                    transfer::read(submission, *from, pairing, into)
                }
                Self::Replay(batch) => replay(batch, submission, streams),
                // The last two go to a thread instead.
                Self::Join
                | Self::Discard
                | Self::Release { .. }
                | Self::Relay(_)
                | Self::Host(..) => submission.end_idly(),
            }
        }
    }
}

/// # Safety
/// The submission's command has the accesses of all the batch's nodes.
unsafe fn replay(batch: &Arc<Batch>, mut submission: Submission, streams: &StreamSet) {
    let command = submission.command();
    let loan = batch.graphs.as_ref().and_then(|it| it.borrow(batch, command, || true, |_| true));
    if loan.is_some() || !batch.has_stages() {
        // SAFETY: passed on to the caller.
        return unsafe { batch.submit(submission, streams, loan) };
    }
    // The driver has taken these loops before, and has no graph for them now. So this thread runs them.
    let (stream, site) = (submission.appender.stream, command.site);
    // SAFETY: the loops start once all the command's predecessors have completed, and end before it does.
    let outcome = unsafe {
        stream.wait(submission.step(&Operation::Nothing, None).seq);
        rounds::run(streams.context, stream.options, site, batch)
    };
    outcome.unwrap_or_else(|error| submission.command().fail(error));
    submission.end_idly();
}
