//! Times a traced command by its device's clock, with a timestamp on each side.

use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;

use super::Hook;
use super::fence::{Clock, Fence};
use crate::command::Job;
use crate::order::StreamId;
use crate::order::span::{Span, Timing};

/// Some drivers give a span of time as an `f32`, which is exact enough only while it is short.
const EPOCH_SECONDS: f64 = 0.25;

/// A device's clock, as the time since the first traced command.
#[derive(Default)]
pub(crate) struct DeviceClock(Mutex<Option<Anchor>>);

/// The timestamp from which an epoch is measured.
struct Anchor {
    fence: Arc<Fence>,
    epoch: u64,
    seconds: f64,
}

impl DeviceClock {
    /// The epoch and the time of both timestamps.
    ///
    /// # Safety
    /// They are timestamps of this device, and have completed.
    unsafe fn read(&self, start: &Arc<Fence>, end: &Fence) -> Option<(u64, [f64; 2])> {
        let mut anchor = self.0.lock();
        let anchor = anchor.get_or_insert_with(|| Anchor {
            fence: Arc::clone(start),
            epoch: 0,
            seconds: 0.0,
        });
        // SAFETY: the anchor is an earlier `start`; the caller vouches for the rest.
        let (since_anchor, length) =
            unsafe { (start.since(&anchor.fence).ok()?, end.since(start).ok()?) };
        let seconds = anchor.seconds + since_anchor;
        if since_anchor > EPOCH_SECONDS {
            *anchor = Anchor { fence: Arc::clone(start), epoch: anchor.epoch + 1, seconds };
        }
        Some((anchor.epoch, [seconds, seconds + length.max(0.0)]))
    }
}

/// Belongs to the timestamp that ends a traced command.
pub(crate) struct Timer {
    pub(crate) span: Arc<Span>,
    pub(crate) device: &'static DeviceClock,
    pub(crate) stream: StreamId,
    pub(crate) submitted: Instant,
    pub(crate) start: Clock,
    pub(crate) end: Clock,
}

impl Hook for Timer {
    fn clock(&self) -> Option<&Clock> {
        Some(&self.end)
    }

    fn retire(&mut self, _: &[Job]) {
        // Where the driver refused a timestamp, there is a plain fence instead.
        let [start, end] =
            [&self.start, &self.end].map(|clock| clock.get().filter(|it| it.event.timed));
        // SAFETY: both are timestamps of the device, and the later one has completed.
        let read = start.zip(end).and_then(|(start, end)| unsafe { self.device.read(start, end) });
        if let Some((epoch, seconds)) = read {
            let bounds = [self.submitted, Instant::now()];
            let _ = self.span.timing.set(Timing::Device {
                stream: self.stream,
                epoch,
                seconds,
                bounds,
            });
        }
    }
}
