//! Puts one command into a stream, as one or more operations behind its predecessors.

use std::sync::Arc;
use std::time::Instant;

use smallvec::SmallVec;

use super::away;
use super::context::Context;
use super::fence::Clock;
use super::stream::{Covering, Extra, Step, Stream};
use super::stream_set::{Engine, StreamSet};
use super::timer::{TimedLaunch, Timer};
use crate::allocation::Access;
use crate::backend::Op;
use crate::info::Order;
use crate::order::span::{Kind, Span, Timing};
use crate::order::{Edge, Mode, Place, wake};
use crate::pool::Lease;
use crate::sequencer::Job;

/// A command that is being submitted. After [`Run::begin`], [`Run::end`] must be called.
pub(super) struct Run<'a> {
    pub(super) context: &'static Context,
    pub(super) stream: &'static Stream,
    pub(super) job: &'a mut Job,
    /// What the next operation has to wait for: for other streams, their latest predecessor.
    waits: SmallVec<[Place; 2]>,
    out_of_order: bool,
    /// Whether the last operation gets a fence, even if it is a quick one.
    pub(super) wants_fence: bool,
    timer: Option<Box<Timer>>,
}

impl<'a> Run<'a> {
    /// Every predecessor must be done, or submitted to this device.
    #[inline(always)]
    pub(super) fn begin(streams: &StreamSet, engine: Engine, job: &'a mut Job) -> Self {
        job.command.inherit_failure(&job.edges);
        let mut run = Self::aside(streams.context, streams.choose(engine, &job.edges), job);
        run.out_of_order = streams.order == Order::OutOfOrder;
        for Edge { from, .. } in &run.job.edges {
            if let Some(place) =
                from.place().filter(|it| it.stream != run.stream.id && !from.is_done())
            {
                raise(&mut run.waits, place);
            }
        }
        if let Some(span) = run.job.command.span.get() {
            run.start_timer(Arc::clone(span));
        }
        run
    }

    #[cold]
    fn start_timer(&mut self, span: Arc<Span>) {
        let (device, stream, submitted) = (&self.context.clock, self.stream.id, Instant::now());
        if span.kind == Kind::Empty || !self.is_sound() {
            let _ = span.timing.set(Timing::Passed(stream, submitted));
            return;
        }
        let (start, end) = <(Clock, Clock)>::default();
        let extra = Extra::Clock(Arc::clone(&start));
        // SAFETY: the operation touches nothing.
        unsafe { self.push(Step { op: Op::Timestamp, extra, signal: true, is_last: false }) };
        self.timer = Some(Box::new(Timer { span, device, stream, submitted, start, end }));
    }

    /// # Safety
    /// As for [`Run::end`].
    #[cold]
    unsafe fn end_timed(mut self, op: Op<'_>, extra: Extra, timer: Box<Timer>) {
        let extra = match extra {
            Extra::Faults(kernel) => {
                Extra::Hook(Box::new(TimedLaunch(kernel, Arc::clone(&self.job.command))))
            }
            other => other,
        };
        // SAFETY: passed on to the caller; the timestamp touches nothing.
        unsafe {
            self.push(Step { op, extra, signal: false, is_last: false });
            self.push(Step {
                op: Op::Timestamp,
                extra: Extra::Hook(timer),
                signal: true,
                is_last: true,
            });
        }
    }

    /// For single steps of a command whose predecessors are all done, on a stream of any device.
    #[inline]
    pub(super) fn aside(
        context: &'static Context,
        stream: &'static Stream,
        job: &'a mut Job,
    ) -> Self {
        Self {
            context,
            stream,
            job,
            waits: SmallVec::new(),
            out_of_order: false,
            wants_fence: false,
            timer: None,
        }
    }

    /// For a command that may use the memory of other devices. If one is lost, this fails and ends it.
    pub(super) fn among_devices(self) -> Option<Self> {
        if self.job.accesses.iter().any(|it| !it.allocation.pool.health.is(self.context.health)) {
            away::note(self.job);
        }
        let Err(loss) = self.job.check_devices() else { return Some(self) };
        self.job.command.fail(loss);
        // SAFETY: the operation touches nothing.
        unsafe { self.end(Op::Nothing, Extra::None) };
        None
    }

    /// Whether it is still worth submitting operations.
    #[inline]
    pub(super) fn is_sound(&self) -> bool {
        !self.job.command.has_failed() && self.context.health.loss().is_none()
    }

    /// Submits an operation that is not the last, and returns its number.
    ///
    /// # Safety
    /// `op` touches only `scratch`, and the command's accesses in the ways that they declare.
    pub(super) unsafe fn step(&mut self, op: Op<'_>, scratch: Option<Arc<Lease>>) -> u64 {
        let extra = scratch.map_or(Extra::None, Extra::Scratch);
        // SAFETY: passed on to the caller.
        unsafe { self.push(Step { op, extra, signal: true, is_last: false }) }
    }

    /// Submits an operation that is not the last to a stream of the device, behind `waits`. Of the
    /// command's memory, it uses only what it `touches`.
    ///
    /// # Safety
    /// As for [`Run::step`]; and on another stream, it follows one that is on the command's own.
    pub(super) unsafe fn step_on(
        &mut self,
        stream: &'static Stream,
        waits: impl Iterator<Item = Place>,
        touches: &[Access],
        step: Step<'_>,
    ) -> Place {
        let own = std::mem::replace(&mut self.stream, stream);
        self.wait_for(waits);
        // SAFETY: passed on to the caller.
        let seq = unsafe { self.push_touching(step, Some(touches)) };
        self.stream = own;
        Place { stream: stream.id, seq }
    }

    /// Makes the next operation wait for these too.
    pub(super) fn wait_for(&mut self, places: impl Iterator<Item = Place>) {
        for place in places.filter(|place| place.stream != self.stream.id) {
            raise(&mut self.waits, place);
        }
    }

    /// [`Run::end`] for a launch, in one piece of straight code.
    ///
    /// # Safety
    /// As for [`Run::end`].
    #[inline(always)]
    pub(super) unsafe fn end_launch(mut self, op: Op<'_>, extra: Extra) {
        // SAFETY: passed on to the caller.
        unsafe {
            if self.timer.is_some() || !self.context.has_concurrent_slices {
                return self.end(op, extra);
            }
            let signal = self.out_of_order;
            self.push_behind_waits(Step { op, extra, signal, is_last: true });
        }
    }

    /// Submits the last operation.
    ///
    /// # Safety
    /// `op` touches only the command's accesses, in the ways that they declare.
    pub(super) unsafe fn end(mut self, op: Op<'_>, extra: Extra) {
        if let Some(timer) = self.timer.take() {
            // SAFETY: passed on to the caller.
            return unsafe { self.end_timed(op, extra, timer) };
        }
        // Only a launch is quick enough for a fence to matter. Out of order it gets one too:
        // recording that late would chain a fork behind its sibling.
        let signal = self.out_of_order
            || self.wants_fence
            || !matches!(op, Op::Launch { .. } | Op::Graph(_));
        // SAFETY: passed on to the caller.
        unsafe { self.push(Step { op, extra, signal, is_last: true }) };
    }

    /// # Safety
    /// As for [`Run::step`].
    unsafe fn push(&mut self, step: Step<'_>) -> u64 {
        // SAFETY: passed on to the caller.
        unsafe { self.push_touching(step, None) }
    }

    /// # Safety
    /// As for [`Run::step`], and for `only` if that is given.
    unsafe fn push_touching(&mut self, step: Step<'_>, only: Option<&[Access]>) -> u64 {
        let context = self.context;
        // SAFETY: passed on to the caller.
        let push = |run: &mut Self, step: Step<'_>| unsafe { run.push_behind_waits(step) };
        if context.has_concurrent_slices
            || matches!((step.op, step.is_last), (Op::Nothing, _) | (Op::Timestamp, true))
        {
            return push(self, step);
        }
        let on_device = |access: &&Access| std::ptr::eq(access.allocation.pool, &context.memory);
        let accesses: Vec<Access> =
            only.unwrap_or(&self.job.accesses).iter().filter(on_device).cloned().collect();
        wake::deferred(|| {
            let _exclusive = context.exclusive.lock();
            accesses.iter().for_each(|access| self.wait_for_whole_allocation(access));
            let place = Place { stream: self.stream.id, seq: push(self, step) };
            accesses.iter().for_each(|access| note_use(access, place));
            place.seq
        })
    }

    /// # Safety
    /// As for [`Run::step`]; and where slices of an allocation conflict, the waits cover that too.
    #[inline(always)]
    unsafe fn push_behind_waits(&mut self, step: Step<'_>) -> u64 {
        let fences = (!self.waits.is_empty()).then(|| self.take_fences());
        // SAFETY: the tracker has ordered the accesses after all that conflicts with them, and the
        // stream now waits for that.
        unsafe { self.stream.push(self.job, step, fences.as_deref().unwrap_or_default()) }
    }

    fn take_fences(&mut self) -> SmallVec<[Covering; 2]> {
        self.waits.drain(..).filter_map(|it| Stream::get(it.stream).fence(it.seq, true)).collect()
    }

    /// These waits exist only between submitted operations, so no rule sees them, and a held
    /// command delays nothing by them.
    fn wait_for_whole_allocation(&mut self, access: &Access) {
        for &(place, mode) in access.allocation.last_uses.lock().iter() {
            if place.stream != self.stream.id && (mode.writes() || access.mode.writes()) {
                raise(&mut self.waits, place);
            }
        }
    }
}

/// Raises the entry of `latest` for a place's stream to it.
fn raise(latest: &mut SmallVec<[Place; 2]>, place: Place) {
    match latest.iter_mut().find(|known| known.stream == place.stream) {
        Some(known) => known.seq = known.seq.max(place.seq),
        None => latest.push(place),
    }
}

/// A write replaces all earlier uses, and a read those of its stream that only read.
fn note_use(access: &Access, place: Place) {
    let mut uses = access.allocation.last_uses.lock();
    uses.retain(|(earlier, mode): &(Place, Mode)| {
        !access.mode.writes() && (mode.writes() || earlier.stream != place.stream)
    });
    uses.push((place, access.mode));
}
