//! Submits the operations that a driver's stream holds back, if nothing else has soon.

use std::time::{Duration, Instant};

use super::Stream;
use crate::host::Workers;

/// How long they are left to grow. The operating system adds about as much.
const DELAY: Duration = Duration::from_micros(50);

static THREAD: Workers = Workers::new("anabranch flush", 1);

impl Stream {
    #[cold]
    pub(super) fn flush_soon(&self) {
        let (stream, due) = (Self::get(self.id), Instant::now() + DELAY);
        THREAD.run(Box::new(move |_| {
            std::thread::sleep(due.saturating_duration_since(Instant::now()));
            let mut state = stream.state.lock();
            state.is_flush_due = false;
            if state.native.holds_back() {
                stream.record(&mut state);
            }
        }));
    }
}
