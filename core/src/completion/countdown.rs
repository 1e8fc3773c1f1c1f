//! Releases what is held once its last obstacle has gone, on the thread that removes that.

use std::sync::Arc;
use std::sync::atomic::Ordering::AcqRel;
use std::task::{Wake, Waker};

use super::progress::{Milestone, Progress};
use crate::sync::{AtomicUsize, Mutex};

/// Calls `release` once, when each of `obstacles` has reached its milestone. That may be now.
pub(crate) fn when_all<'a>(
    obstacles: impl ExactSizeIterator<Item = (&'a Progress, Milestone)>,
    release: impl FnOnce() + Send + 'static,
) {
    let waker = Waker::from(Arc::new(Countdown {
        // The extra count holds off the release until every obstacle knows of this countdown.
        left: AtomicUsize::new(obstacles.len() + 1),
        release: Mutex::new(Some(release)),
    }));
    for (obstacle, milestone) in obstacles {
        if !obstacle.notify(milestone, &waker) {
            waker.wake_by_ref();
        }
    }
    waker.wake();
}

struct Countdown<F> {
    left: AtomicUsize,
    release: Mutex<Option<F>>,
}

impl<F: FnOnce() + Send> Wake for Countdown<F> {
    fn wake(self: Arc<Self>) {
        if self.left.fetch_sub(1, AcqRel) == 1 {
            let release = self.release.lock().take();
            release.into_iter().for_each(|release| release());
        }
    }
}
