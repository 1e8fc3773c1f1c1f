//! Finds out how far a stream has got, and retires what has completed.

use std::sync::atomic::Ordering::{Acquire, Release};
use std::task::Waker;

use anabranch_ir::{FaultSite, Kernel};
use smallvec::{SmallVec, smallvec};

use super::{Covering, Entry, Extra, State, Stream, slot_of};
use crate::backend::{DriverResult, FAULT_SLOTS, Finding};
use crate::error::{CallSite, Error};
use crate::order::{Milestone, Place, wake};
use crate::sequencer::Job;

impl Stream {
    /// Whether operation `seq` has completed on the device. It retires nothing.
    pub(crate) fn query(&self, seq: u64) -> bool {
        let Some(Covering { place, fence }) = self.fence(seq, false) else { return true };
        let complete = fence.query().unwrap_or_else(|cause| {
            self.lose(cause);
            true
        });
        if complete {
            self.finished.fetch_max(place.seq, Release);
        }
        complete
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.finished() >= self.submitted() || self.query(self.submitted())
    }

    /// Finds out how far the device has got. It retires nothing.
    fn catch_up(&self) {
        if !self.is_idle() {
            while self.finished() < self.submitted()
                && self.health.loss().is_none()
                && self.query(self.finished() + 1)
            {}
        }
    }

    /// Retires all that has completed.
    pub(crate) fn poll(&self) {
        self.catch_up();
        self.retire();
    }

    /// Blocks until operation `seq` has completed, and retires it.
    pub(crate) fn wait(&self, seq: u64) {
        if let Some(Covering { place, fence }) = self.fence(seq, false) {
            fence.wait().unwrap_or_else(|cause| self.lose(cause));
            self.finished.fetch_max(place.seq, Release);
        }
        self.retire();
    }

    /// The last operation of the first command in flight that satisfies `wanted`.
    pub(crate) fn find(&self, wanted: impl Fn(&Job) -> bool) -> Option<u64> {
        let state = self.state.lock();
        state
            .in_flight
            .iter()
            .position(|entry| entry.job.as_ref().is_some_and(&wanted))
            .map(|index| state.retired + 1 + index as u64)
    }

    /// Retires all that is known to have completed, and releases what waited for that.
    pub(crate) fn retire(&self) {
        wake::all(self.retire_quietly());
    }

    /// Retires each command after its predecessors, and returns what waited for them.
    pub(crate) fn retire_quietly(&self) -> Vec<Waker> {
        let mut due = Vec::new();
        let mut todo: SmallVec<[(&Self, u64); 4]> = smallvec![(self, u64::MAX)];
        while let Some(&(stream, limit)) = todo.last() {
            match stream.retire_until_blocked(limit, &mut due) {
                None => drop(todo.pop()),
                Some(Place { stream, seq }) => {
                    // What waited for it has completed, so it has too. Learning how much else has
                    // lets its stream read fault slots in one batch.
                    let other = Self::get(stream);
                    if other.finished.fetch_max(seq, Release) < seq {
                        other.catch_up();
                    }
                    todo.push((other, seq));
                }
            }
        }
        due
    }

    /// Retires up to `limit`, or returns a predecessor on another stream that must go first.
    fn retire_until_blocked(&self, limit: u64, due: &mut Vec<Waker>) -> Option<Place> {
        // Dropped after the lock, since the last one of a graph destroys it in the driver.
        let mut hooks = Vec::new();
        let state = &mut *self.state.lock();
        let finished = self.finished().min(state.submitted());
        self.read_faults(state, finished).unwrap_or_else(|cause| self.lose(cause));
        let loss = self.health.loss();
        let end = if loss.is_some() { state.submitted() } else { finished.min(limit) };
        while state.fences.pop_front_if(|fence| fence.place.seq <= finished.max(end)).is_some() {}
        while state.retired < end {
            let Entry { job, extra } = state.in_flight.front_mut()?;
            if let Some(first) =
                loss.is_none().then(|| retires_first(job.as_ref(), extra)).flatten()
            {
                return Some(first);
            }
            let finding =
                state.faults.pop_front_if(|(seq, _)| *seq == state.retired + 1).map(|(_, it)| it);
            match (extra, &job) {
                (Extra::Hook(replay), _) if loss.is_none() => replay.retire(finding),
                (Extra::Faults(kernel), Some(Job { command, .. })) => {
                    finding
                        .and_then(|it| explain(it, kernel, command.site))
                        .into_iter()
                        .for_each(|it| command.fail(it));
                }
                _ => {}
            }
            if let Some(job) = job {
                let Job { command, edges, .. } = &*job;
                // A fault that follows from bad input is not the cause.
                command.inherit_failure(edges);
                loss.inspect(|&error| command.fail(error.clone()));
                // First, so that whoever sees the command done finds its memory back in the pool.
                job.release(loss);
                job.command.reach(Milestone::Done, due);
            }
            match state.in_flight.pop_front().map(|entry| entry.extra) {
                Some(Extra::Hook(hook)) => hooks.push(hook),
                // The device may not have let go, and another could be given the block next.
                Some(Extra::Scratch(block)) if loss.is_some() => std::mem::forget(block),
                _ => {}
            }
            state.retired += 1;
            self.retired.store(state.retired, Release);
        }
        None
    }

    /// Reads the fault slots of the operations up to `finished`.
    fn read_faults(&self, state: &mut State, finished: u64) -> DriverResult<()> {
        while state.checked < finished && self.health.loss().is_none() {
            let (first, slot) = (state.checked + 1, slot_of(state.checked + 1));
            let count = ((finished - state.checked) as usize).min(FAULT_SLOTS - slot);
            let entries = state.in_flight.range((state.checked - state.retired) as usize..);
            let uses_slot = |entry: &Entry| match &entry.extra {
                Extra::Hook(replay) => replay.uses_slot(),
                other => matches!(other, Extra::Faults(_)),
            };
            if entries.take(count).any(uses_slot) {
                let found = state.native.take_faults(slot..slot + count)?;
                state
                    .faults
                    .extend(found.into_iter().map(|(at, site)| (first + (at - slot) as u64, site)));
            }
            state.checked += count as u64;
        }
        Ok(())
    }
}

/// An operation on another stream that has to be retired before this one.
fn retires_first(job: Option<&Job>, extra: &Extra) -> Option<Place> {
    let unretired = |place: &&Place| Stream::get(place.stream).retired.load(Acquire) < place.seq;
    let part = if let Extra::Hook(replay) = extra {
        replay.follows().iter().find(unretired)
    } else {
        None
    };
    part.copied().or_else(|| job?.edges.iter().find(|edge| !edge.from.is_done())?.from.place())
}

pub(crate) fn explain(finding: Finding, kernel: &Kernel, command: CallSite) -> Option<Error> {
    Some(match finding {
        Finding::Fault(site) => {
            let FaultSite { kind, at, .. } = *kernel.site(site)?;
            Error::KernelFault { command, kind, file: at.file, line: at.line }
        }
        Finding::Race { lines, conflict } => {
            Error::KernelRace { command, lines, conflict: conflict.into() }
        }
        Finding::DivergentBarrier { barrier, reached, items } => {
            Error::DivergentBarrier { command, barrier, reached, items }
        }
    })
}
