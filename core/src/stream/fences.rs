//! The native events of one stream that may not have completed, oldest first.

use std::collections::VecDeque;
use std::sync::Arc;

use super::fence::Fence;
use crate::backend::{self, Driver, NativeEvent};

struct Recorded {
    /// The last operation that it covers.
    seq: u64,
    event: NativeEvent,
    /// The event's owner, once anything else has asked for it. Most are never asked for.
    shared: Option<Arc<Fence>>,
}

pub(super) struct Fences {
    driver: &'static dyn Driver,
    live: VecDeque<Recorded>,
    /// The last operation that has ever had a fence.
    pub(super) latest: u64,
}

impl Fences {
    pub(super) fn new(driver: &'static dyn Driver) -> Self {
        Self { driver, live: VecDeque::new(), latest: 0 }
    }

    /// # Safety
    /// `event` is a live event of the stream, which nothing else releases.
    #[inline]
    pub(super) unsafe fn push(&mut self, seq: u64, event: NativeEvent) {
        self.live.push_back(Recorded { seq, event, shared: None });
        self.latest = seq;
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.live.len()
    }

    /// Has the last one cover `seq` too, or returns false if there is none.
    pub(super) fn extend(&mut self, seq: u64) -> bool {
        self.latest = seq;
        self.live.back_mut().map(|last| last.seq = seq).is_some()
    }

    /// The first that covers operation `seq`, and the last operation that it covers.
    pub(super) fn covering(&mut self, seq: u64) -> Option<(u64, Arc<Fence>)> {
        // Where each operation has one, its index is known.
        let guess =
            self.live.len().wrapping_sub(self.latest.wrapping_sub(seq) as usize).wrapping_sub(1);
        let index = match self.live.get(guess) {
            Some(recorded) if recorded.seq == seq => guess,
            _ => self.live.partition_point(|it| it.seq < seq),
        };
        let Recorded { seq, event, shared } = self.live.get_mut(index)?;
        // SAFETY: the event is live, and from now on only the fence releases it.
        let fence = shared.get_or_insert_with(|| unsafe { Fence::new(self.driver, *event) });
        Some((*seq, Arc::clone(fence)))
    }

    /// Gives up those that cover nothing after `seq`, which has completed unless the device is lost.
    #[inline]
    pub(super) fn release(&mut self, seq: u64, native: &mut dyn backend::Stream) {
        while let Some(Recorded { event, shared, .. }) = self.live.pop_front_if(|it| it.seq <= seq)
        {
            // SAFETY: the event is live, and has no other owner.
            unsafe {
                if shared.is_none() && !native.recycle(event) {
                    self.driver.release(event);
                }
            }
        }
    }
}
