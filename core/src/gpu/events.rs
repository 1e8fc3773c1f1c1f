//! A GPU's events, which are recorded again rather than destroyed.

use parking_lot::Mutex;

use super::Gpu;
use crate::backend::{DriverResult, Handle, NativeEvent};

/// Those that have completed: without timing, and with.
#[derive(Default)]
pub(super) struct Events([Mutex<Vec<Handle>>; 2]);

impl Events {
    /// Records an event: `spare`, if there is one.
    ///
    /// # Safety
    /// The GPU is current, and the events and the stream are its own. `spare` is of this kind and has completed.
    #[inline]
    pub(super) unsafe fn record(
        &self,
        gpu: &impl Gpu,
        spare: Option<Handle>,
        timed: bool,
        stream: Handle,
    ) -> DriverResult<NativeEvent> {
        let spare = spare.or_else(|| self.0[usize::from(timed)].lock().pop());
        // SAFETY: passed on to the caller.
        unsafe {
            let event = NativeEvent { handle: spare.map_or_else(|| gpu.event(timed), Ok)?, timed };
            gpu.record(event.handle, stream).map(|()| event).inspect_err(|_| self.keep(event))
        }
    }

    pub(super) fn keep(&self, event: NativeEvent) {
        self.0[usize::from(event.timed)].lock().push(event.handle);
    }
}
