//! Moves chunks between a user's slice and staging memory, on several threads if there are many.
//!
//! One thread copies memory at a fraction of the rate of a GPU's link.

use std::sync::mpsc::{Receiver, sync_channel};

use super::workers::Workers;
use crate::backend::{Handle, host_cores};

const MAX_THREADS: usize = 8;

static THREADS: Workers = Workers::new("anabranch stage", MAX_THREADS);

/// How many of a transfer's `chunks` are worth copying at a time.
pub(crate) fn width(chunks: usize) -> usize {
    if chunks > 1 { chunks.min(host_cores()).min(MAX_THREADS) } else { 1 }
}

/// A copy on the host that may still be under way. Dropping it waits for that.
pub(crate) struct Copying(Option<Receiver<()>>);

impl Copying {
    /// Copies on another thread if `width` is more than one, and else at once.
    ///
    /// # Safety
    /// Until the result is dropped, which it must be, `size` bytes at `from` can be read, and nothing
    /// else uses as many at `to`.
    pub(crate) unsafe fn start(width: usize, from: Handle, to: Handle, size: usize) -> Self {
        let ends = [from, to];
        let copy = move || {
            let [from, to] = ends.map(|end| end.0.cast::<u8>());
            // SAFETY: passed on to the caller.
            unsafe { to.copy_from_nonoverlapping(from, size) };
        };
        if width == 1 {
            copy();
            return Self(None);
        }
        let (running, done) = sync_channel(0);
        // If no thread can be started, this one is called upon.
        THREADS.run(Box::new(move |_| {
            copy();
            drop(running);
        }));
        Self(Some(done))
    }
}

impl Drop for Copying {
    fn drop(&mut self) {
        // Nothing is ever sent, so this returns when the sender is dropped.
        let _ = self.0.as_ref().map(Receiver::recv);
    }
}
