//! Appends operations and fences to a stream.

use std::sync::Arc;
use std::sync::atomic::Ordering::Release;

use parking_lot::MutexGuard;
use smallvec::SmallVec;

use super::{Covering, Entry, Extra, Fence, State, Stream, slot_of};
use crate::backend::{DriverError, DriverResult, FAULT_SLOTS, Handle, NativeEvent, Op, Signal};
use crate::command::Jobs;
use crate::completion::wake;
use crate::error::Error;
use crate::order::{Command, Place};

/// A stream records a fence at least this often. When full, it waits for this many operations.
const FENCE_EVERY: u64 = FAULT_SLOTS as u64 / 4;

/// With this many operations in flight, a submission retires some. Fewer keep to the processor's caches.
const MANY_IN_FLIGHT: usize = 32;

/// How many it retires. An allocator keeps few freed blocks at hand, and the next commands get those.
const RETIRED_AT_ONCE: u64 = 6;

/// A stream with many operations that all have fences asks how far it has got once in this many.
const ASK_EVERY: u64 = 64;

/// How many launches each get a fence, after another stream had to make do with a late one.
const EAGER_RUN: u32 = 1024;

/// Whose operation a step is. If the driver refuses the step, those commands fail.
pub(crate) enum Part<'a> {
    /// This command has more steps to come.
    Inner(&'a Command),
    /// These commands end with the step.
    Last(Jobs),
}

impl Part<'_> {
    fn fail(&self, error: &Error) {
        match self {
            Self::Inner(command) => command.fail(error.clone()),
            Self::Last(jobs) => jobs.iter().for_each(|job| job.command.fail(error.clone())),
        }
    }
}

/// An operation that is yet to be submitted.
pub(crate) struct Step<'a> {
    pub(crate) op: Op<'a>,
    pub(crate) extra: Extra,
    pub(crate) signal: Signal,
    /// The [`Pushed::event`]s that it waits for.
    pub(crate) events: &'a [&'a Fence],
    pub(crate) part: Part<'a>,
}

impl<'a> Step<'a> {
    #[inline]
    pub(crate) fn new(op: Op<'a>, extra: Extra, signal: Signal, part: Part<'a>) -> Self {
        Self { op, extra, signal, events: &[], part }
    }
}

/// A step that has been submitted.
pub(crate) struct Pushed {
    pub(crate) place: Place,
    /// Present if it has an event for [`Signal::Streams`], which must be kept until it has completed. The stream does
    /// not count that among its fences.
    pub(crate) event: Option<Arc<Fence>>,
}

impl Stream {
    /// Appends a step behind `waits`. Blocks while the stream is full.
    ///
    /// # Safety
    /// The operation meets the requirements of [`crate::backend::Stream::submit`] for as long as its commands'
    /// accesses and its own `extra` live. All events are of this device.
    #[inline]
    pub(crate) unsafe fn push(&self, step: Step<'_>, waits: &[Covering]) -> Pushed {
        let Step { mut op, extra, mut signal, events, part } = step;
        let mut guard = self.state.lock();
        if guard.in_flight.len() >= MANY_IN_FLIGHT {
            self.make_room(&mut guard);
        }
        let state = &mut *guard;
        let seq = state.submitted() + 1;
        let is_kept =
            |entry: &Entry| entry.jobs.last().is_some_and(|job| job.command.has_handles());
        if state.fences.latest < seq - 1 && state.in_flight.back().is_some_and(is_kept) {
            self.record(state);
        }
        if let Op::Launch { slot: Some(slot), .. } = &mut op {
            *slot = slot_of(seq) as u32;
        }
        if state.eager > 0 || seq - state.fences.latest >= FENCE_EVERY {
            signal = Signal::Host;
        }
        state.eager = state.eager.saturating_sub(1);
        let mut native = SmallVec::<[NativeEvent; 8]>::new();
        for wait in waits.iter().filter(|wait| note_wait(&mut state.awaited, wait.place, seq)) {
            native.push(wait.fence.event);
        }
        events.iter().for_each(|fence| native.push(fence.event));

        let mut event = None;
        if matches!(op, Op::Nothing) && native.is_empty() && state.fences.latest == seq - 1 {
            // An operation that does nothing ends when the one before it does, with no driver call.
            if !state.fences.extend(seq) {
                self.finished.fetch_max(seq, Release);
            }
        } else {
            let reporting;
            let op = if let Op::Native(enqueue) = op {
                let part = &part;
                reporting = move |stream: Handle| enqueue(stream).inspect_err(|it| part.fail(it));
                Op::Native(&reporting)
            } else {
                op
            };
            // SAFETY: the caller vouches for `op`, and holds all the events.
            match unsafe { self.submit(state, seq, op, &native, signal) } {
                Ok(for_streams) => event = for_streams,
                // SAFETY: as above.
                Err(cause) => unsafe { self.only_wait(state, seq, &part, cause, &native) },
            }
        }
        if let Some(clock) = extra.clock()
            && let Some((_, fence)) = state.fences.covering(state.fences.latest)
        {
            clock.get_or_init(|| fence);
        }
        let (place, mut due) = (Place { stream: self.id, seq }, Vec::new());
        let jobs = if let Part::Last(jobs) = part { jobs } else { Jobs::new() };
        self.submitted.store(seq, Release);
        if !jobs.is_empty() {
            self.is_claimed.store(false, Release);
        }
        jobs.iter().for_each(|job| job.command.submitted(place, &mut due));
        state.in_flight.push_back(Entry { jobs, extra });
        let needs_flush =
            state.native.holds_back() && !std::mem::replace(&mut state.is_flush_due, true);
        drop(guard);
        if needs_flush {
            self.flush_soon();
        }
        wake::all(due);
        if self.device.is_lost() {
            self.retire();
        }
        Pushed { place, event }
    }

    /// Retires a few operations that have completed, for which it waits only if the stream is full.
    #[inline]
    fn make_room(&self, state: &mut MutexGuard<'_, State>) {
        let submitted = state.submitted();
        if submitted.is_multiple_of(ASK_EVERY) && state.fences.len() >= MANY_IN_FLIGHT {
            MutexGuard::unlocked(state, || self.query(submitted - MANY_IN_FLIGHT as u64 / 2));
        }
        if submitted.is_multiple_of(RETIRED_AT_ONCE) && self.finished() > state.retired {
            self.retire_some(state);
        }
        while state.in_flight.len() == FAULT_SLOTS {
            let retired = state.retired;
            if self.finished() <= retired {
                MutexGuard::unlocked(state, || self.block(retired + FENCE_EVERY));
            }
            self.retire_some(state);
        }
    }

    #[inline(never)]
    fn retire_some(&self, state: &mut MutexGuard<'_, State>) {
        let limit = state.retired + RETIRED_AT_ONCE;
        MutexGuard::unlocked(state, || wake::all(self.retire_quietly(limit)));
    }

    /// Fails a command whose operation the driver refused. It still waits for its predecessors.
    ///
    /// # Safety
    /// The events are live ones of this device.
    #[cold]
    unsafe fn only_wait(
        &self,
        state: &mut State,
        seq: u64,
        part: &Part<'_>,
        cause: DriverError,
        waits: &[NativeEvent],
    ) {
        part.fail(&self.device.error(cause));
        // SAFETY: no memory is involved, and the caller vouches for the events.
        let _ = unsafe { self.submit(state, seq, Op::Nothing, waits, Signal::Host) }
            .map_err(|cause| self.device.lose(cause));
    }

    /// Makes the native call for the operations up to `seq`, unless the device is lost. Returns an event that is only
    /// for streams.
    ///
    /// # Safety
    /// As for [`crate::backend::Stream::submit`].
    #[inline]
    unsafe fn submit(
        &self,
        state: &mut State,
        seq: u64,
        op: Op<'_>,
        waits: &[NativeEvent],
        signal: Signal,
    ) -> DriverResult<Option<Arc<Fence>>> {
        if self.device.is_lost() {
            return Ok(None);
        }
        // SAFETY: passed on to the caller. The event is new.
        unsafe {
            match state.native.submit(op, waits, signal)? {
                Some(event) if signal == Signal::Streams => {
                    return Ok(Some(Fence::new(self.device.driver, event)));
                }
                Some(event) => state.fences.push(seq, event),
                None => {}
            }
        }
        Ok(None)
    }

    /// Records a fence for all that has been submitted.
    pub(super) fn record(&self, state: &mut State) {
        let seq = state.submitted();
        // SAFETY: the operation uses no memory and no events.
        let _ = unsafe { self.submit(state, seq, Op::Nothing, &[], Signal::Host) }
            .map_err(|cause| self.device.lose(cause));
    }

    /// The first fence at or after operation `seq`, unless that is known to have completed or the
    /// device is lost. A late fence costs another stream its overlap, so say who asks.
    pub(crate) fn fence(&self, seq: u64, for_stream: bool) -> Option<Covering> {
        let mut state = self.state.lock();
        if self.finished() >= seq {
            return None;
        }
        if state.fences.latest < seq {
            self.record(&mut state);
        }
        let (covered, fence) = state.fences.covering(seq)?;
        if for_stream && covered > seq {
            state.eager = EAGER_RUN;
        }
        let place = Place { stream: self.id, seq: covered };
        (!self.device.is_lost()).then_some(Covering { place, fence })
    }
}

/// Notes that operation `by` waits for `place`, unless its stream has done that or more already.
fn note_wait(awaited: &mut Vec<(Place, u64)>, place: Place, by: u64) -> bool {
    match awaited.iter_mut().find(|(known, _)| known.stream == place.stream) {
        Some((known, _)) if known.seq >= place.seq => return false,
        Some(known) => *known = (place, by),
        None => awaited.push((place, by)),
    }
    true
}
