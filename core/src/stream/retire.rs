//! Finds out how far a stream has got, and retires what has completed.

use std::sync::atomic::Ordering::{Acquire, Release};
use std::task::Waker;
use std::time::Duration;

use smallvec::SmallVec;

use super::{Covering, Entry, Extra, State, Stream, slot_of};
use crate::backend::{Beacon, DriverResult, FAULT_SLOTS};
use crate::command::Job;
use crate::completion::{Milestone, wake};
use crate::kernels::fault::explain;
use crate::order::Place;

/// How long a thread looks for a beacon, before it records a fence after all. Only a fence shows that a device is lost.
const BEACON_PATIENCE: Duration = Duration::from_micros(40);

impl Stream {
    /// Whether operation `seq` has completed on the device. It retires nothing.
    pub(crate) fn query(&self, seq: u64) -> bool {
        let Some(Covering { place, fence }) = self.fence(seq, false) else { return true };
        let complete = fence.query().unwrap_or_else(|cause| {
            self.device.lose(cause);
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

    /// Finds out how far the device has got, by bisection, since a query costs a third of a launch.
    fn catch_up(&self) {
        let mut busy = self.submitted();
        let mut probe = busy;
        while self.finished() < probe && !self.device.is_lost() {
            if !self.query(probe) {
                busy = probe;
            }
            probe = self.finished().midpoint(busy);
        }
    }

    /// Retires all that has completed.
    pub(crate) fn poll(&self) {
        self.catch_up();
        self.retire();
    }

    /// Blocks until operation `seq` has completed, and retires it.
    pub(crate) fn wait(&self, seq: u64) {
        self.block(seq);
        self.retire();
    }

    /// Blocks until operation `seq` has completed. It retires nothing.
    pub(super) fn block(&self, seq: u64) {
        if self.beacon(seq).is_some_and(|beacon| beacon.is_seen_within(BEACON_PATIENCE)) {
            self.finished.fetch_max(seq, Release);
        } else if let Some(Covering { place, fence }) = self.fence(seq, false) {
            fence.wait().unwrap_or_else(|cause| self.device.lose(cause));
            self.finished.fetch_max(place.seq, Release);
        }
    }

    /// A beacon for operation `seq`, if that is the last, has no fence and is about to end. It saves a twentieth of
    /// the time from a launch to the end of its wait.
    fn beacon(&self, seq: u64) -> Option<Beacon> {
        let state = &mut *self.state.lock();
        let is_short = |job: &Job| job.command.delay.get().is_none();
        let is_near = state.in_flight.back()?.jobs.last().is_some_and(is_short);
        let is_wanted = is_near && state.submitted() == seq && state.fences.latest < seq;
        (is_wanted && !self.device.is_lost()).then(|| state.native.beacon())?
    }

    /// The last operation of the first command in flight that satisfies `wanted`.
    pub(crate) fn find(&self, wanted: impl Fn(&Job) -> bool) -> Option<u64> {
        let state = self.state.lock();
        state
            .in_flight
            .iter()
            .position(|entry| entry.jobs.iter().any(&wanted))
            .map(|index| state.retired + 1 + index as u64)
    }

    /// Retires all that is known to have completed, and releases what waited for that.
    pub(crate) fn retire(&self) {
        wake::all(self.retire_quietly(u64::MAX));
    }

    /// Retires up to `limit`, each command after its predecessors, and returns what waited for them.
    pub(crate) fn retire_quietly(&self, limit: u64) -> Vec<Waker> {
        let (mut due, mut later) = (Vec::new(), SmallVec::<[(&Self, u64); 8]>::new());
        let mut next = Some((self, limit));
        while let Some((stream, limit)) = next {
            next = match stream.retire_until_blocked(limit, &mut due) {
                None => later.pop(),
                Some(Place { stream: other, seq }) => {
                    // What waited for it has completed, so it has too.
                    let other = Self::get(other);
                    other.finished.fetch_max(seq, Release);
                    later.push((stream, limit));
                    Some((other, seq))
                }
            };
        }
        due
    }

    /// Retires up to `limit`, or returns a predecessor on another stream that must go first.
    fn retire_until_blocked(&self, limit: u64, due: &mut Vec<Waker>) -> Option<Place> {
        // Dropped after the lock, since the last one of a graph destroys it in the driver.
        let mut hooks = Vec::new();
        let state = &mut *self.state.lock();
        let finished = self.finished().min(state.submitted());
        if state.faults_read < finished {
            self.read_faults(state, finished).unwrap_or_else(|cause| self.device.lose(cause));
        }
        let loss = self.device.health.loss();
        let end = if loss.is_some() { state.submitted() } else { finished.min(limit) };
        state.fences.release(finished.max(end), &mut *state.native);
        let (mut blocked, before) = (None, state.retired);
        for (seq, Entry { jobs, extra }) in (before + 1..end + 1).zip(&mut state.in_flight) {
            blocked = loss.is_none().then(|| self.retires_first(jobs, extra)).flatten();
            if blocked.is_some() {
                break;
            }
            match (&mut *extra, state.faults.pop_front_if(|(at, _)| *at == seq)) {
                (Extra::Hook(hook), _) if loss.is_none() => hook.retire(jobs),
                (Extra::Faults(kernel, command), Some((_, fault))) => {
                    explain(fault, kernel, command.site)
                        .into_iter()
                        .for_each(|error| command.fail(error));
                }
                (Extra::BatchFaults(faults, index), Some((_, fault))) => {
                    faults.lock().push((*index, fault))
                }
                _ => {}
            }
            for job in jobs {
                // A fault that follows from bad input is not the cause.
                job.command.inherit_failure(&job.edges);
                loss.inspect(|&error| job.command.fail(error.clone()));
                // First, so that whoever sees the command done finds its memory back in the pool.
                job.release(loss);
                job.command.progress.reach(Milestone::Done, due);
            }
            match std::mem::replace(extra, Extra::None) {
                Extra::Hook(hook) => hooks.push(hook),
                // The device may not have let go, and another could be given the block next.
                Extra::Scratch(block) if loss.is_some() => std::mem::forget(block),
                _ => {}
            }
            state.retired = seq;
            self.retired.store(seq, Release);
        }
        for Entry { jobs, .. } in state.in_flight.drain(..(state.retired - before) as usize) {
            jobs.into_iter().for_each(Job::recycle);
        }
        blocked
    }

    /// Reads the fault slots of the operations up to `finished`.
    fn read_faults(&self, state: &mut State, finished: u64) -> DriverResult<()> {
        while state.faults_read < finished && !self.device.is_lost() {
            let (first, slot) = (state.faults_read + 1, slot_of(state.faults_read + 1));
            let count = ((finished - state.faults_read) as usize).min(FAULT_SLOTS - slot);
            let entries = state.in_flight.range((state.faults_read - state.retired) as usize..);
            let uses_slot =
                |entry: &Entry| matches!(entry.extra, Extra::Faults(..) | Extra::BatchFaults(..));
            if entries.take(count).any(uses_slot) {
                let found = state.native.take_faults(slot..slot + count)?;
                state
                    .faults
                    .extend(found.into_iter().map(|(at, site)| (first + (at - slot) as u64, site)));
            }
            state.faults_read += count as u64;
        }
        Ok(())
    }

    /// An operation on another stream that has to be retired before one of this stream.
    #[inline]
    fn retires_first(&self, jobs: &[Job], extra: &Extra) -> Option<Place> {
        let parts = if let Extra::Hook(hook) = extra { hook.follows() } else { &[] };
        let part = parts
            .iter()
            .copied()
            .find(|place| Self::get(place.stream).retired.load(Acquire) < place.seq);
        let pending = jobs.iter().flat_map(|job| &job.edges).filter(|edge| !edge.from.is_done());
        part.or_else(|| {
            pending.filter_map(|edge| edge.from.place()).find(|place| place.stream != self.id)
        })
    }
}
