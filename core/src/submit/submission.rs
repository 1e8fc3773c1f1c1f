//! The steps of one command, or of the commands of one batch, on their way into a stream.

use std::sync::Arc;
use std::time::Instant;

use super::appender::{Appender, Latest};
use super::stream_set::StreamSet;
use crate::backend::{Op, Signal};
use crate::command::{Engine, Job, Jobs, NativeCall, Operation};
use crate::error::Result;
use crate::info::Order;
use crate::memory::Lease;
use crate::order::span::{Kind, Span, Timing};
use crate::order::{Command, Place};
use crate::stream::{Clock, Extra, Fence, Hook, Part, Step, Timer};

/// As a hook, a closure is dropped once its work is retired, and after the stream's lock.
impl Hook for NativeCall {
    fn retire(&mut self, _: &[Job]) {}
}

/// After [`Submission::begin`], [`Submission::end`] or one of its kin must be called.
pub(crate) struct Submission {
    pub(crate) appender: Appender,
    /// At least one.
    pub(crate) jobs: Jobs,
    /// Whether the last operation gets a fence, even if it is a quick one.
    pub(crate) wants_fence: bool,
    timer: Option<Box<Timer>>,
}

impl Submission {
    /// Every predecessor must be done, submitted to this device, or among `jobs`.
    #[inline]
    pub(crate) fn begin(streams: &StreamSet, engine: Engine, jobs: Jobs) -> Self {
        let mut predecessors = Latest::default();
        for job in &jobs {
            job.command.inherit_failure(&job.edges);
            let pending = job.edges.iter().filter(|edge| !edge.from.is_done());
            pending.filter_map(|edge| edge.from.place()).for_each(|place| predecessors.add(place));
        }
        let mut appender = Appender::new(streams.context, streams.choose(engine, &predecessors.0));
        predecessors.0.iter().for_each(|place| appender.wait_for(*place));
        // Out of order, recording a fence late would chain a fork behind its sibling.
        let mut submission =
            Self { appender, jobs, wants_fence: streams.order == Order::OutOfOrder, timer: None };
        if let Some(span) = submission.command().span.get() {
            submission.start_timer(Arc::clone(span));
        }
        submission
    }

    /// The first command, which is the only one unless this is a batch.
    #[inline]
    pub(crate) fn command(&self) -> &Arc<Command> {
        &self.jobs[0].command
    }

    /// Whether it is still worth submitting operations of that command.
    #[inline]
    pub(crate) fn is_sound(&self) -> bool {
        !self.command().has_failed() && !self.appender.context.device.is_lost()
    }

    #[cold]
    fn start_timer(&mut self, span: Arc<Span>) {
        let (device, stream, submitted) =
            (&self.appender.context.clock, self.appender.stream.id, Instant::now());
        if span.kind == Kind::Empty || !self.is_sound() {
            let _ = span.timing.set(Timing::Passed(stream, submitted));
            return;
        }
        let (start, end) = <(Clock, Clock)>::default();
        // SAFETY: the operation touches nothing.
        unsafe { self.push(Op::Timestamp, Extra::Clock(Arc::clone(&start)), Signal::Host) };
        self.timer = Some(Box::new(Timer { span, device, stream, submitted, start, end }));
    }

    /// Submits an operation that is not the last.
    ///
    /// # Safety
    /// It touches only `scratch`, and the command's accesses in the ways that they declare.
    pub(crate) unsafe fn step(
        &mut self,
        operation: &Operation,
        scratch: Option<Arc<Lease>>,
    ) -> Place {
        // SAFETY: passed on to the caller.
        unsafe {
            self.push(
                operation.op(0, false),
                scratch.map_or(Extra::None, Extra::Scratch),
                Signal::Host,
            )
        }
    }

    /// Submits several such operations, or fails the command. Returns the number of the last.
    ///
    /// # Safety
    /// As for [`Submission::step`], for each.
    pub(crate) unsafe fn steps(
        &mut self,
        operations: Result<Vec<Operation>>,
        scratch: Option<&Arc<Lease>>,
    ) -> u64 {
        let operations = operations.map_err(|error| self.command().fail(error)).unwrap_or_default();
        // SAFETY: passed on to the caller.
        operations
            .iter()
            .fold(0, |_, operation| unsafe { self.step(operation, scratch.cloned()) }.seq)
    }

    /// # Safety
    /// As for [`Submission::step`].
    unsafe fn push(&mut self, op: Op<'_>, extra: Extra, signal: Signal) -> Place {
        let job = &self.jobs[0];
        // SAFETY: the tracker has ordered the accesses after all that conflicts with them, and the stream waits for that.
        unsafe {
            self.appender
                .push(Step::new(op, extra, signal, Part::Inner(&job.command)), &job.accesses)
        }
        .place
    }

    /// Ends with a step that only waits.
    pub(crate) fn end_idly(self) {
        // SAFETY: the operation touches nothing.
        unsafe { self.end(Op::Nothing, Extra::None) };
    }

    /// Ends with a step that waits for an event of other code's stream. Such a command has no duration to time.
    pub(crate) fn end_behind(mut self, fence: &Arc<Fence>) {
        let signal = if self.wants_fence { Signal::Host } else { Signal::Nobody };
        let (extra, part) = (Extra::Foreign(Arc::clone(fence)), Part::Last(self.jobs));
        let step = Step { op: Op::Nothing, extra, signal, events: &[fence], part };
        // SAFETY: the operation touches nothing, and the event is of this device.
        unsafe { self.appender.push(step, &[]) };
    }

    /// Ends with an operation of the command.
    ///
    /// # Safety
    /// As for [`Submission::end`].
    #[inline]
    pub(crate) unsafe fn end_with(self, operation: &Operation) {
        let op = operation.op(0, self.appender.stream.options.checked);
        let extra = match (op, operation) {
            (Op::Launch { slot: Some(_), .. }, Operation::Launch { compiled, .. }) => {
                Extra::Faults(&compiled.kernel, Arc::clone(self.command()))
            }
            (_, Operation::Native(call)) if call.outlives_work => {
                Extra::Hook(Box::new(call.clone()))
            }
            _ => Extra::None,
        };
        // SAFETY: passed on to the caller.
        unsafe { self.end(op, extra) };
    }

    /// Submits the last operation.
    ///
    /// # Safety
    /// `op` touches only the commands' accesses, in the ways that they declare.
    #[inline]
    pub(crate) unsafe fn end(mut self, mut op: Op<'_>, mut extra: Extra) {
        if let Some(timer) = self.timer.take() {
            // A hook is given the commands, so it stays with the last step.
            let (own, last) = if matches!(extra, Extra::Hook(_)) {
                (Extra::None, extra)
            } else {
                (extra, Extra::None)
            };
            // SAFETY: passed on to the caller; the timestamp touches nothing.
            unsafe {
                self.push(op, own, Signal::Nobody);
                self.push(Op::Timestamp, Extra::Hook(timer), Signal::Host);
            }
            (op, extra) = (Op::Nothing, last);
        }
        // Only a launch is quick enough for a fence to matter.
        let is_quick = matches!(op, Op::Launch { .. } | Op::Graph(_));
        let signal = if is_quick && !self.wants_fence { Signal::Nobody } else { Signal::Host };
        // SAFETY: as in `push`.
        unsafe { self.appender.push(Step::new(op, extra, signal, Part::Last(self.jobs)), &[]) };
    }
}
