//! Lets the host see that a stream has got somewhere sooner than an event would show it.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Acquire;
use std::time::{Duration, Instant};

/// A number that a stream is about to write to the host's memory. Each is one more than the last, and they wrap.
#[derive(Clone, Copy)]
pub struct Beacon {
    /// Where the stream writes its numbers.
    pub word: &'static AtomicU32,
    /// This number.
    pub count: u32,
}

impl Beacon {
    /// Spins until the stream has written this number or a later one, or `patience` is over, and says which.
    pub(crate) fn is_seen_within(self, patience: Duration) -> bool {
        let is_seen = || self.word.load(Acquire).wrapping_sub(self.count).cast_signed() >= 0;
        let start = Instant::now();
        while !is_seen() {
            if start.elapsed() > patience {
                return false;
            }
        }
        true
    }
}
