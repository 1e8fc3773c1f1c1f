//! Puts one command into a stream, as one or more operations behind its predecessors.

use std::sync::Arc;
use std::time::Instant;

use super::away;
use super::context::Context;
use super::fence::Clock;
use super::lanes::{Engine, Lanes};
use super::stream::{Covering, Extra, Step, Stream, is_news};
use super::timer::{TimedLaunch, Timer};
use crate::allocation::Access;
use crate::backend::Op;
use crate::info::{Capability, Order};
use crate::order::span::{Kind, Span, Timing};
use crate::order::{Mode, Place, wake};
use crate::pool::Lease;
use crate::sequencer::Job;

/// A command that is being submitted. After [`Run::begin`], [`Run::end`] must be called.
pub(super) struct Run<'a> {
    pub(super) context: &'static Context,
    pub(super) stream: &'static Stream,
    pub(super) job: &'a mut Job,
    /// What the next operation has to wait for: for other streams, their latest predecessor.
    waits: Vec<Place>,
    out_of_order: bool,
    /// Whether the last operation gets a fence, even if it is a quick one.
    pub(super) wants_fence: bool,
    timer: Option<Box<Timer>>,
}

impl<'a> Run<'a> {
    /// Every predecessor must be done, or submitted to this device.
    #[inline]
    pub(super) fn begin(lanes: &Lanes, engine: Engine, job: &'a mut Job) -> Self {
        let stream = lanes.choose(engine, &job.edges);
        let mut waits = Vec::new();
        for edge in &job.edges {
            if let Some(place) = edge.from.place().filter(|place| place.stream != stream.id)
                && !edge.from.is_done()
            {
                is_news(&mut waits, place);
            }
        }
        job.command.inherit_failure(&job.edges);
        let mut run = Self {
            timer: None,
            context: lanes.context,
            stream,
            job,
            waits,
            out_of_order: lanes.order == Order::OutOfOrder,
            wants_fence: false,
        };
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
    pub(super) fn aside(
        context: &'static Context,
        stream: &'static Stream,
        job: &'a mut Job,
    ) -> Self {
        Self {
            context,
            stream,
            job,
            waits: Vec::new(),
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
            is_news(&mut self.waits, place);
        }
    }

    /// Submits the last operation.
    ///
    /// # Safety
    /// `op` touches only the command's accesses, in the ways that they declare.
    #[inline]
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
    #[inline]
    unsafe fn push(&mut self, step: Step<'_>) -> u64 {
        // SAFETY: passed on to the caller.
        unsafe { self.push_touching(step, None) }
    }

    /// # Safety
    /// As for [`Run::step`], and for `only` if that is given.
    #[inline]
    unsafe fn push_touching(&mut self, step: Step<'_>, only: Option<&[Access]>) -> u64 {
        let context = self.context;
        let push = |run: &mut Self, step: Step<'_>| {
            let mut waits: Vec<Covering> = Vec::new();
            while let Some(place) = run.waits.pop() {
                waits.extend(Stream::get(place.stream).fence(place.seq, true));
            }
            // SAFETY: the tracker has ordered the accesses after all that conflicts with them, and
            // the stream now waits for that.
            unsafe { run.stream.push(run.job, step, &waits) }
        };
        if context.info.supports(Capability::ConcurrentSlices)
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

    /// These waits exist only between submitted operations, so no rule sees them, and a held
    /// command delays nothing by them.
    fn wait_for_whole_allocation(&mut self, access: &Access) {
        for &(place, mode) in access.allocation.last_uses.lock().iter() {
            if place.stream != self.stream.id && (mode.writes() || access.mode.writes()) {
                is_news(&mut self.waits, place);
            }
        }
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
