//! Appends operations and fences to a stream.

use std::sync::Arc;
use std::sync::atomic::Ordering::Release;

use parking_lot::MutexGuard;

use super::{Covering, Entry, Extra, State, Stream, slot_of};
use crate::backend::{DriverResult, FAULT_SLOTS, NativeEvent, Op};
use crate::error::Error;
use crate::exec::fence::Fence;
use crate::order::{Place, wake};
use crate::sequencer::Job;

/// A stream records a fence at least this often. When full, it waits for this many operations.
const BATCH: u64 = FAULT_SLOTS as u64 / 4;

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
    pub(crate) unsafe fn push(&self, job: &mut Job, step: Step<'_>, waits: &[Covering]) -> u64 {
        let (Step { mut op, extra, mut signal, is_last }, command) = (step, &job.command);
        let mut state = self.lock_with_room();
        let seq = state.submitted() + 1;
        let previous = state.in_flight.back().and_then(|entry| entry.job.as_ref());
        if state.fenced < seq - 1 && previous.is_some_and(|job| job.command.has_handles()) {
            self.record(&mut state);
        }
        if let Op::Launch { slot, .. } = &mut op {
            *slot = slot_of(seq) as u32;
        }
        signal |= state.eager > 0 || seq - state.fenced >= BATCH;
        state.eager = state.eager.saturating_sub(1);
        let is_needed = |wait: &&Covering| is_news(&mut state.awaited, wait.place);
        let waits: Vec<NativeEvent> =
            waits.iter().filter(is_needed).map(|wait| wait.fence.event).collect();

        if matches!(op, Op::Nothing) && waits.is_empty() && state.fenced == seq - 1 {
            self.extend_last_fence(&mut state, seq);
        } else {
            // SAFETY: the caller vouches for `op`, and holds the fences of `waits`.
            if let Err(cause) = unsafe { self.submit(&mut state, seq, op, &waits, signal) } {
                command.fail(Error::Driver { device: self.device, cause });
                // SAFETY: the same waits, with no memory involved. A failed command still waits.
                unsafe { self.submit(&mut state, seq, Op::Nothing, &waits, true) }
                    .unwrap_or_else(|e| self.lose(e));
            }
        }
        let clock = match &extra {
            Extra::Clock(clock) => Some(clock),
            Extra::Hook(hook) => hook.clock(),
            _ => None,
        };
        if let Some((clock, last)) = clock.zip(state.fences.back()) {
            clock.get_or_init(|| Arc::clone(&last.fence));
        }
        let mut due = Vec::new();
        self.submitted.store(seq, Release);
        if is_last {
            command.submitted(Place { stream: self.id, seq }, &mut due);
        }
        state.in_flight.push_back(Entry { job: is_last.then(|| job.take()), extra });
        drop(state);
        wake::all(due);
        if self.health.loss().is_some() {
            self.retire();
        }
        seq
    }

    fn lock_with_room(&self) -> MutexGuard<'_, State> {
        loop {
            let state = self.state.lock();
            if state.in_flight.len() < FAULT_SLOTS {
                return state;
            }
            let enough = state.retired + BATCH;
            drop(state);
            self.wait(enough);
        }
    }

    /// Makes the native call for the operations up to `seq`, unless the device is lost.
    ///
    /// # Safety
    /// As for [`crate::backend::Stream::submit`].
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
            let fence = unsafe { Fence::new(self.driver, event) };
            state.fences.push_back(Covering { place: Place { stream: self.id, seq }, fence });
            state.fenced = seq;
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

    /// An operation that does nothing ends when the one before it does, with no driver call.
    fn extend_last_fence(&self, state: &mut State, seq: u64) {
        match state.fences.back_mut() {
            Some(last) => last.place.seq = seq,
            None => drop(self.finished.fetch_max(seq, Release)),
        }
        state.fenced = seq;
    }

    /// The first fence at or after operation `seq`, unless that is known to have completed or the
    /// device is lost. A late fence costs another stream its overlap, so say who asks.
    pub(crate) fn fence(&self, seq: u64, for_stream: bool) -> Option<Covering> {
        let mut state = self.state.lock();
        if self.finished() >= seq {
            return None;
        }
        if state.fenced < seq {
            self.record(&mut state);
        }
        let found = state
            .fences
            .get(state.fences.partition_point(|fence| fence.place.seq < seq))
            .cloned()?;
        if for_stream && found.place.seq > seq {
            state.eager = EAGER_RUN;
        }
        self.health.loss().is_none().then_some(found)
    }
}

/// Raises the entry of `latest` for a place's stream to it, and says whether that changed it.
pub(crate) fn is_news(latest: &mut Vec<Place>, place: Place) -> bool {
    match latest.iter_mut().find(|known| known.stream == place.stream) {
        Some(known) if known.seq >= place.seq => return false,
        Some(known) => *known = place,
        None => latest.push(place),
    }
    true
}
