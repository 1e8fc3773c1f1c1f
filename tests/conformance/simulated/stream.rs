//! The simulated GPU's streams and events.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Release;
use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use anabranch_core::backend::{DriverError, DriverResult};
use fastrand::Rng;
use parking_lot::Mutex;

use super::graph::Executable;
use super::operation::{Engine, Operation};

/// When a stream reached the point at which an event was recorded.
pub(super) type Moment = OnceLock<Instant>;

pub(super) struct Event {
    pub(super) timed: bool,
    pub(super) latest: Mutex<Option<Arc<Moment>>>,
}

pub(super) enum Step {
    Run(Operation),
    Replay(Arc<Executable>),
    Await(Arc<Moment>),
    Reach(Arc<Moment>),
    Announce(&'static AtomicU32, u32),
}

pub(super) struct Stream(Sender<Step>);

impl Stream {
    pub(super) fn start(mut random: Rng) -> DriverResult<Self> {
        let (mut engine, (steps, received)) = (Engine::new(random.u64(..))?, channel());
        // SAFETY: whoever pushed a step keeps its memory alive and free of conflicts.
        let run = move |step: Step| unsafe {
            match step {
                Step::Run(operation) => engine.run(&operation),
                Step::Replay(executable) => executable.run(&mut random, |it| engine.run(it)),
                Step::Await(moment) => _ = moment.wait(),
                Step::Reach(moment) => _ = moment.set(Instant::now()),
                Step::Announce(word, value) => word.store(value, Release),
            }
        };
        let thread = std::thread::Builder::new().spawn(|| received.into_iter().for_each(run));
        thread.map(|_| Self(steps)).map_err(|error| DriverError::no_thread(&error))
    }

    /// Returns false if the stream's thread has ended.
    pub(super) fn push(&self, step: Step) -> bool {
        self.0.send(step).is_ok()
    }
}
