//! Where threads sleep until a command has got far enough, or its device is lost.

use std::sync::Arc;
use std::task::{Wake, Waker};
use std::time::Instant;

use super::progress::{Milestone, Progress};
use crate::sync::{Condvar, Mutex};

#[derive(Default)]
pub(crate) struct Parker {
    lock: Mutex<()>,
    unparked: Condvar,
}

impl Parker {
    /// Makes the sleepers look at their conditions again.
    pub(crate) fn unpark_all(&self) {
        // Taking the lock puts this after a sleeper's check of its condition, or before it.
        drop(self.lock.lock());
        self.unparked.notify_all();
    }

    /// Sleeps until `milestone` or `deadline`, or until it is unparked and `is_lost` holds.
    pub(crate) fn sleep(
        self: &Arc<Self>,
        progress: &Progress,
        milestone: Milestone,
        deadline: Option<Instant>,
        is_lost: impl Fn() -> bool,
    ) {
        if progress.has_reached(milestone)
            || !progress.notify_once(milestone, &Waker::from(Arc::clone(self)))
        {
            return;
        }
        let mut lock = self.lock.lock();
        while !progress.has_reached(milestone) && !is_lost() {
            match deadline {
                Some(deadline) if self.unparked.wait_until(&mut lock, deadline).timed_out() => {
                    return;
                }
                Some(_) => {}
                None => self.unparked.wait(&mut lock),
            }
        }
    }
}

impl Wake for Parker {
    fn wake(self: Arc<Self>) {
        self.unpark_all();
    }
}
