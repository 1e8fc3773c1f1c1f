//! How quickly a thread enqueues. Batches pay only while it does little else.

use std::cell::Cell;
use std::time::{Duration, Instant};

/// A thread that takes longer between two commands has paused.
const PAUSE: Duration = Duration::from_micros(25);

thread_local! {
    /// When the thread last enqueued, unless it has waited since.
    static LATEST: Cell<Option<Instant>> = const { Cell::new(None) };
    static PAUSES: Cell<u64> = const { Cell::new(0) };
}

#[derive(Clone, Copy)]
pub(super) struct Pace {
    /// How often the thread has paused or waited.
    pub(super) pauses: u64,
    /// The microseconds since its latest command, if it has not.
    pub(super) gap: f32,
}

/// Notes that the thread enqueues a command. If that `is_timed` and the thread has not just waited, this reads the clock.
#[inline]
pub(super) fn arrive(is_timed: bool) -> Pace {
    let gap = LATEST.get().map(|latest| {
        let now = if is_timed { Instant::now() } else { latest };
        LATEST.set(Some(now));
        now - latest
    });
    let gap = gap.filter(|gap| *gap < PAUSE);
    PAUSES.set(PAUSES.get() + u64::from(gap.is_none()));
    Pace { pauses: PAUSES.get(), gap: gap.map_or(0.0, |gap| gap.subsec_nanos() as f32 / 1e3) }
}

/// Notes that the thread goes on, after time in the driver that is no pause.
#[inline]
pub(super) fn resume() {
    LATEST.set(Some(Instant::now()));
}

/// Notes that the thread waits for a command.
#[inline]
pub(super) fn pause() {
    LATEST.set(None);
}
