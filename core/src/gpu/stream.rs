//! One of a GPU's streams.

use std::ops::Range;

use super::events::Events;
use super::raw_op::with_raw_op;
use super::{Direction, Gpu};
use crate::backend::{
    self, Beacon, DriverResult, Handle, KernelFault, NativeEvent, Op, Signal, take_host_faults,
};

pub(super) struct Stream<G: Gpu> {
    pub(super) gpu: &'static G,
    pub(super) events: &'static Events,
    pub(super) handle: Handle,
    pub(super) faults: Handle,
    /// The latest that it has been told to write.
    pub(super) beacon: Beacon,
    /// Completed events without timing. Unlike the device's, they take no lock.
    pub(super) spare_events: Vec<Handle>,
}

impl<G: Gpu> backend::Stream for Stream<G> {
    unsafe fn submit(
        &mut self,
        op: Op<'_>,
        waits: &[NativeEvent],
        signal: Signal,
    ) -> DriverResult<Option<NativeEvent>> {
        let (gpu, stream) = (self.gpu, self.handle);
        gpu.enter()?;
        // SAFETY: the GPU is current, and the caller vouches for the events and the memory.
        unsafe {
            waits.iter().try_for_each(|event| gpu.follow(event.handle, stream))?;
            match op {
                Op::Nothing | Op::Timestamp => Ok(()),
                Op::Graph(executable) => gpu.replay(executable, stream),
                Op::Native(enqueue) => {
                    let _ = enqueue(stream);
                    // It may have made another GPU current.
                    gpu.enter()
                }
                Op::UploadRows { from, to, rows } => {
                    gpu.copy_rows(Direction::Upload, [from, to.pointer()], rows, stream)
                }
                Op::DownloadRows { from, to, rows } => {
                    gpu.copy_rows(Direction::Download, [from.pointer(), to], rows, stream)
                }
                _ => with_raw_op::<G, _>(op, self.faults, |op| gpu.enqueue(op, stream)),
            }?;
            let (timed, signal) = (matches!(op, Op::Timestamp), signal != Signal::Nobody);
            let spare = self.spare_events.pop_if(|_| signal && !timed);
            signal.then(|| self.events.record(gpu, spare, timed, stream)).transpose()
        }
    }

    fn handle(&self) -> Option<Handle> {
        Some(self.handle)
    }

    fn beacon(&mut self) -> Option<Beacon> {
        let next = Beacon { count: self.beacon.count.wrapping_add(1), ..self.beacon };
        self.gpu.enter().ok()?;
        // SAFETY: the GPU is current, and the word is pinned and never freed.
        unsafe { self.gpu.announce(Handle(next.word.as_ptr().cast()), next.count, self.handle) }
            .then(|| self.beacon = next)?;
        Some(next)
    }

    unsafe fn recycle(&mut self, event: NativeEvent) -> bool {
        if !event.timed {
            self.spare_events.push(event.handle);
        }
        !event.timed
    }

    fn take_faults(&mut self, slots: Range<usize>) -> DriverResult<Vec<(usize, KernelFault)>> {
        // SAFETY: the slots are never freed, and no operation in flight uses these.
        Ok(unsafe { take_host_faults(self.faults.0.cast(), slots) })
    }
}
