//! Runs a device's steps in an order that is legal, and as unlike that of their submission as may be.
//!
//! Nothing runs until the host asks about an event, and then on its thread, one step at a time and no more
//! than it takes. So a program with one thread gets the same order from the same seed.

use std::collections::VecDeque;
use std::sync::Arc;

use fastrand::Rng;
use parking_lot::Mutex;

use anabranch_core::backend::DriverResult;

use crate::step::{Faults, OwnedOp, Signal, Step};

struct Backlog {
    /// Each with its number among all those of the device.
    steps: VecDeque<(u64, Step)>,
    faults: Arc<Faults>,
    health: DriverResult<()>,
}

struct State {
    random: Rng,
    streams: Vec<Backlog>,
    submitted: u64,
}

pub(crate) struct Shuffler(Mutex<State>);

impl Shuffler {
    pub(crate) fn new(seed: u64) -> Self {
        Self(Mutex::new(State { random: Rng::with_seed(seed), streams: Vec::new(), submitted: 0 }))
    }

    /// Returns the new stream's number.
    pub(crate) fn add_stream(&self, faults: Arc<Faults>) -> usize {
        let streams = &mut self.0.lock().streams;
        streams.push(Backlog { steps: VecDeque::new(), faults, health: Ok(()) });
        streams.len() - 1
    }

    pub(crate) fn push(&self, stream: usize, mut step: Step) {
        let state = &mut *self.0.lock();
        if let OwnedOp::Launch(launch, _) = &mut step.op {
            launch.shuffle = Some(state.random.u64(..));
        }
        state.submitted += 1;
        state.streams[stream].steps.push_back((state.submitted, step));
    }

    /// Gets a little further, so that a program that polls for `event` finds it complete in time.
    pub(crate) fn poll(&self, event: &Signal) {
        // A thread that has the lock is getting further already.
        if let Some(mut state) = self.0.try_lock().filter(|_| !event.is_set()) {
            state.run_one();
        }
    }

    /// Runs steps until `event`, one of this device's, has been signalled.
    pub(crate) fn run_until(&self, event: &Signal) {
        while !event.is_set() && self.0.lock().run_one() {}
    }
}

impl State {
    /// Runs a step that is ready, if there is one: more often than not, the one that came last.
    fn run_one(&mut self) -> bool {
        let number = |backlog: &Backlog| {
            let (number, step) = backlog.steps.front()?;
            step.waits.iter().all(|wait| wait.is_set()).then_some(*number)
        };
        let mut ready =
            Vec::from_iter(self.streams.iter_mut().filter(|backlog| number(backlog).is_some()));
        let chosen = match self.random.u8(..4) {
            0 => self.random.choice(&mut ready),
            _ => ready.iter_mut().max_by_key(|backlog| number(backlog)),
        };
        let Some(Backlog { steps, faults, health }) = chosen else { return false };
        // SAFETY: whoever submitted the step keeps its memory alive and free of conflicts, and it is the
        // first of its stream.
        steps.pop_front().map(|(_, step)| unsafe { step.run(faults, health) }).is_some()
    }
}
