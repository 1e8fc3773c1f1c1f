//! Appends operations and fences to a stream.

use std::sync::atomic::Ordering::Release;

use parking_lot::MutexGuard;
use smallvec::SmallVec;

use super::{Covering, Entry, Extra, State, Stream, slot_of};
use crate::backend::{DriverError, DriverResult, FAULT_SLOTS, NativeEvent, Op};
use crate::error::Error;
use crate::order::{Place, wake};
use crate::sequencer::Job;

/// A stream records a fence at least this often. When full, it waits for this many operations.
const BATCH: u64 = FAULT_SLOTS as u64 / 4;

/// With this many operations in flight, a submission retires some. Fewer keep to the processor's caches.
const CROWD: usize = 32;

/// How many it retires. An allocator keeps few freed blocks at hand, and the next commands get those.
const SIP: u64 = 6;

/// A crowded stream whose operations all have fences asks how far it has got once in this many.
const ASK_EVERY: u64 = 64;

/// How many launches each get a fence, after another stream had to make do with a late one.
const EAGER_RUN: u32 = 1024;

/// An operation that is yet to be submitted.
pub(crate) struct Step<'a> {
    pub(crate) op: Op<'a>,
    pub(crate) extra: Extra,
    /// Whether it needs a fence at once.
    pub(crate) signal: bool,
    /// Whether its command ends with it.
    pub(crate) is_last: bool,
}

impl Stream {
    /// Appends an operation of `job`, which fails if the driver refuses. Blocks while full. The last
    /// operation takes over the job's edges and accesses.
    ///
    /// # Safety
    /// The operation meets the requirements of [`crate::backend::Stream::submit`] for as long as the job's
    /// accesses and its own `extra` live. `waits` are of this device.
    #[inline(always)]
    pub(crate) unsafe fn push(&self, job: &mut Job, step: Step<'_>, waits: &[Covering]) -> u64 {
        let Step { mut op, extra, mut signal, is_last } = step;
        let mut guard = self.state.lock();
        if guard.in_flight.len() >= CROWD {
            self.make_room(&mut guard);
        }
        let state = &mut *guard;
        let seq = state.submitted() + 1;
        let is_kept =
            |entry: &Entry| entry.job.as_ref().is_some_and(|job| job.command.has_handles());
        if state.fences.latest < seq - 1 && state.in_flight.back().is_some_and(is_kept) {
            self.record(state);
        }
        if let Op::Launch { slot, .. } = &mut op {
            *slot = slot_of(seq) as u32;
        }
        signal |= state.eager > 0 || seq - state.fences.latest >= BATCH;
        state.eager = state.eager.saturating_sub(1);
        let mut events = SmallVec::<[NativeEvent; 8]>::new();
        for wait in waits.iter().filter(|wait| note_wait(&mut state.awaited, wait.place, seq)) {
            events.push(wait.fence.event);
        }

        if matches!(op, Op::Nothing) && events.is_empty() && state.fences.latest == seq - 1 {
            // An operation that does nothing ends when the one before it does, with no driver call.
            if !state.fences.extend(seq) {
                self.finished.fetch_max(seq, Release);
            }
        } else {
            // SAFETY: the caller vouches for `op`, and holds the fences of `waits`.
            unsafe {
                if let Err(cause) = self.submit(state, seq, op, &events, signal) {
                    self.only_wait(state, seq, job, cause, &events);
                }
            }
        }
        if let Some(clock) = extra.clock()
            && let Some((_, fence)) = state.fences.covering(state.fences.latest)
        {
            clock.get_or_init(|| fence);
        }
        let mut due = Vec::new();
        self.submitted.store(seq, Release);
        if is_last {
            job.command.submitted(Place { stream: self.id, seq }, &mut due);
        }
        state.in_flight.push_back(Entry { job: is_last.then(|| job.take()), extra });
        drop(guard);
        wake::all(due);
        if self.health.loss().is_some() {
            self.retire();
        }
        seq
    }

    /// Retires a few operations that have completed, for which it waits only if the stream is full.
    #[inline]
    fn make_room(&self, state: &mut MutexGuard<'_, State>) {
        let submitted = state.submitted();
        if submitted.is_multiple_of(ASK_EVERY) && state.fences.len() >= CROWD {
            MutexGuard::unlocked(state, || self.query(submitted - CROWD as u64 / 2));
        }
        if submitted.is_multiple_of(SIP) && self.finished() > state.retired {
            self.sip(state);
        }
        while state.in_flight.len() == FAULT_SLOTS {
            let retired = state.retired;
            if self.finished() <= retired {
                MutexGuard::unlocked(state, || self.block(retired + BATCH));
            }
            self.sip(state);
        }
    }

    #[inline(never)]
    fn sip(&self, state: &mut MutexGuard<'_, State>) {
        let limit = state.retired + SIP;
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
        job: &Job,
        cause: DriverError,
        waits: &[NativeEvent],
    ) {
        job.command.fail(Error::Driver { device: self.device, cause });
        // SAFETY: no memory is involved, and the caller vouches for the events.
        unsafe { self.submit(state, seq, Op::Nothing, waits, true) }
            .unwrap_or_else(|it| self.lose(it));
    }

    /// Makes the native call for the operations up to `seq`, unless the device is lost.
    ///
    /// # Safety
    /// As for [`crate::backend::Stream::submit`].
    #[inline(always)]
    unsafe fn submit(
        &self,
        state: &mut State,
        seq: u64,
        op: Op<'_>,
        waits: &[NativeEvent],
        signal: bool,
    ) -> DriverResult<()> {
        if self.health.loss().is_some() {
            return Ok(());
        }
        // SAFETY: passed on to the caller.
        if let Some(event) = unsafe { state.native.submit(op, waits, signal) }? {
            // SAFETY: the event is new.
            unsafe { state.fences.push(seq, event) };
        }
        Ok(())
    }

    /// Records a fence for all that has been submitted.
    fn record(&self, state: &mut State) {
        let seq = state.submitted();
        // SAFETY: the operation uses no memory and no events.
        unsafe { self.submit(state, seq, Op::Nothing, &[], true) }
            .unwrap_or_else(|cause| self.lose(cause));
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
        self.health.loss().is_none().then_some(Covering { place, fence })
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
