//! Where threads sleep until a command has got far enough, or its device is lost.

use std::sync::Arc;
use std::task::{Wake, Waker};
use std::time::Instant;

use super::progress::{Milestone, Progress};
use crate::sync::{Condvar, Mutex};

#[derive(Default)]
pub(super) struct Bell {
    lock: Mutex<()>,
    rung: Condvar,
}

impl Bell {
    /// Makes the sleepers look at their conditions again.
    pub(super) fn ring(&self) {
        // Taking the lock puts this after a sleeper's check of its condition, or before it.
        drop(self.lock.lock());
        self.rung.notify_all();
    }

    /// Sleeps until `milestone` or `deadline`, or until the bell rings and `is_lost` holds.
    pub(super) fn sleep(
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
                Some(deadline) if self.rung.wait_until(&mut lock, deadline).timed_out() => return,
                Some(_) => {}
                None => self.rung.wait(&mut lock),
            }
        }
    }
}

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.ring();
    }
}
