//! A driver's stream with the operations that it has in flight, from submission to retirement.
//!
//! An operation is known by its number. Native events are costly, so not every operation has a
//! fence: one is complete once a fence at or after it is. A stream never waits for the host, so
//! blocking on one cannot deadlock.

use std::collections::VecDeque;
use std::mem::take;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::task::Waker;

use anabranch_ir::{FaultSite, Kernel, SiteId};
use parking_lot::{Mutex, MutexGuard, RwLock};
use smallvec::{SmallVec, smallvec};

use super::fence::{Clock, Fence};
use crate::backend::{
    self, Driver, DriverError, DriverResult, FAULT_SLOTS, NativeEvent, Op, StreamOptions,
};
use crate::error::Error;
use crate::info::DeviceSpec;
use crate::order::{Health, Milestone, Place, StreamId, wake};
use crate::pool::Lease;
use crate::sequencer::Job;

/// A stream records a fence at least this often. When full, it waits for this many operations.
const BATCH: u64 = FAULT_SLOTS as u64 / 4;

/// How many launches each get a fence, after another stream had to make do with a late one.
const EAGER_RUN: u32 = 1024;

/// Every stream, by its id. Streams are reused but never freed.
static STREAMS: RwLock<Vec<&'static Stream>> = RwLock::new(Vec::new());

/// A fence, and the last operation that it covers.
#[derive(Clone)]
pub(super) struct Covering {
    pub(super) place: Place,
    fence: Arc<Fence>,
}

/// What an operation needs besides its command's accesses.
pub(super) enum Extra {
    None,
    Scratch(#[expect(dead_code, reason = "only kept alive")] Arc<Lease>),
    /// The kernel that it launches, which can fault.
    Faults(&'static Kernel),
    /// Where to put its fence.
    Clock(Clock),
}

/// An operation that is yet to be submitted.
pub(super) struct Step<'a> {
    pub(super) op: Op<'a>,
    pub(super) extra: Extra,
    /// Whether it needs a fence at once.
    pub(super) signal: bool,
    /// Whether its command ends with it.
    pub(super) is_last: bool,
}

/// What a stream holds on to until an operation has completed.
struct Entry {
    /// The command that ends with this operation. A transfer's earlier operations have none.
    job: Option<Job>,
    extra: Extra,
}

struct State {
    native: Box<dyn backend::Stream>,
    /// The operations after the first `retired`.
    in_flight: VecDeque<Entry>,
    retired: u64,
    fences: VecDeque<Covering>,
    /// The last operation that has ever had a fence.
    fenced: u64,
    /// The operations up to this one have had their fault slots read, into `faults`.
    checked: u64,
    faults: VecDeque<(u64, SiteId)>,
    /// For other streams, the latest operation that this one has waited for.
    awaited: Vec<Place>,
    eager: u32,
}

impl State {
    fn submitted(&self) -> u64 {
        self.retired + self.in_flight.len() as u64
    }
}

pub(super) struct Stream {
    pub(super) id: StreamId,
    pub(super) options: StreamOptions,
    driver: &'static dyn Driver,
    device: DeviceSpec,
    health: &'static Health,
    submitted: AtomicU64,
    /// The operations up to this one are known to have completed on the device.
    finished: AtomicU64,
    state: Mutex<State>,
}

impl Stream {
    pub(super) fn create(
        driver: &'static dyn Driver,
        device: DeviceSpec,
        health: &'static Health,
        options: StreamOptions,
    ) -> DriverResult<&'static Self> {
        let native = driver.stream(options)?;
        let (in_flight, fences, faults, awaited, submitted, finished) = Default::default();
        let state = State {
            native,
            in_flight,
            retired: 0,
            fences,
            fenced: 0,
            checked: 0,
            faults,
            awaited,
            eager: 0,
        };
        let mut streams = STREAMS.write();
        let (id, state) = (StreamId(streams.len()), Mutex::new(state));
        let stream = Box::leak(Box::new(Self {
            id,
            options,
            driver,
            device,
            health,
            submitted,
            finished,
            state,
        }));
        streams.push(stream);
        Ok(stream)
    }

    pub(super) fn get(id: StreamId) -> &'static Self {
        STREAMS.read()[id.0]
    }

    pub(super) fn submitted(&self) -> u64 {
        self.submitted.load(Acquire)
    }

    pub(super) fn finished(&self) -> u64 {
        self.finished.load(Acquire)
    }

    pub(super) fn lose(&self, cause: DriverError) {
        self.health.lose(Error::DeviceLost { device: self.device, cause });
    }

    /// Appends an operation of `job`, which fails if the driver refuses. Blocks while full. The last
    /// operation takes over the job's edges and accesses.
    ///
    /// # Safety
    /// The operation meets the requirements of [`backend::Stream::submit`] for as long as the job's
    /// accesses and its own `extra` live. `waits` are of this device.
    pub(super) unsafe fn push(&self, job: &mut Job, step: Step<'_>, waits: &[Covering]) -> u64 {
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
        if let (Extra::Clock(clock), Some(last)) = (&extra, state.fences.back()) {
            clock.get_or_init(|| Arc::clone(&last.fence));
        }
        let mut due = Vec::new();
        self.submitted.store(seq, Release);
        let job = is_last.then(|| {
            command.submitted(Place { stream: self.id, seq }, &mut due);
            Job {
                command: Arc::clone(command),
                edges: take(&mut job.edges),
                accesses: take(&mut job.accesses),
            }
        });
        state.in_flight.push_back(Entry { job, extra });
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
    /// As for [`backend::Stream::submit`].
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
    pub(super) fn fence(&self, seq: u64, for_stream: bool) -> Option<Covering> {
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

    /// Whether operation `seq` has completed on the device. It retires nothing.
    pub(super) fn query(&self, seq: u64) -> bool {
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

    pub(super) fn is_idle(&self) -> bool {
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
    pub(super) fn poll(&self) {
        self.catch_up();
        self.retire();
    }

    /// Blocks until operation `seq` has completed, and retires it.
    pub(super) fn wait(&self, seq: u64) {
        if let Some(Covering { place, fence }) = self.fence(seq, false) {
            fence.wait().unwrap_or_else(|cause| self.lose(cause));
            self.finished.fetch_max(place.seq, Release);
        }
        self.retire();
    }

    /// The last operation of the first command in flight that satisfies `wanted`.
    pub(super) fn find(&self, wanted: impl Fn(&Job) -> bool) -> Option<u64> {
        let state = self.state.lock();
        state
            .in_flight
            .iter()
            .position(|entry| entry.job.as_ref().is_some_and(&wanted))
            .map(|index| state.retired + 1 + index as u64)
    }

    /// Retires all that is known to have completed, and releases what waited for that.
    pub(super) fn retire(&self) {
        wake::all(self.retire_quietly());
    }

    /// Retires each command after its predecessors, and returns what waited for them.
    pub(super) fn retire_quietly(&self) -> Vec<Waker> {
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
        let state = &mut *self.state.lock();
        let finished = self.finished().min(state.submitted());
        self.read_faults(state, finished).unwrap_or_else(|cause| self.lose(cause));
        let loss = self.health.loss();
        let end = if loss.is_some() { state.submitted() } else { finished.min(limit) };
        while state.fences.pop_front_if(|fence| fence.place.seq <= finished.max(end)).is_some() {}
        while state.retired < end {
            let Entry { job, extra } = state.in_flight.front_mut()?;
            if let Some(Job { command, edges, accesses }) = job {
                if let Some(edge) = edges.iter().find(|edge| loss.is_none() && !edge.from.is_done())
                {
                    return edge.from.place();
                }
                if let Some((_, site)) =
                    state.faults.pop_front_if(|(seq, _)| *seq == state.retired + 1)
                    && let Extra::Faults(kernel) = extra
                    && let Some(&FaultSite { kind, file, line }) = kernel.site(site)
                {
                    command.fail(Error::KernelFault { command: command.site, kind, file, line });
                }
                // A fault that follows from bad input is not the cause.
                command.inherit_failure(edges);
                loss.inspect(|&error| command.fail(error.clone()));
                // First, so that whoever sees the command done finds its memory back in the pool.
                accesses.clear();
                command.reach(Milestone::Done, due);
            }
            state.in_flight.pop_front();
            state.retired += 1;
        }
        None
    }

    /// Reads the fault slots of the operations up to `finished`.
    fn read_faults(&self, state: &mut State, finished: u64) -> DriverResult<()> {
        while state.checked < finished && self.health.loss().is_none() {
            let (first, slot) = (state.checked + 1, slot_of(state.checked + 1));
            let count = ((finished - state.checked) as usize).min(FAULT_SLOTS - slot);
            let entries = state.in_flight.range((state.checked - state.retired) as usize..);
            if entries.take(count).any(|entry| matches!(entry.extra, Extra::Faults(_))) {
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

fn slot_of(seq: u64) -> usize {
    (seq - 1) as usize % FAULT_SLOTS
}

/// Raises the entry of `latest` for a place's stream to it, and says whether that changed it.
pub(super) fn is_news(latest: &mut Vec<Place>, place: Place) -> bool {
    match latest.iter_mut().find(|known| known.stream == place.stream) {
        Some(known) if known.seq >= place.seq => return false,
        Some(known) => *known = place,
        None => latest.push(place),
    }
    true
}
