//! Fault slots for streams and graphs. They are on the host, so reading them takes no driver call.
//! Only a graph with loops also has some on the device, which reads them in every round.

use std::collections::BTreeMap;

use anabranch_ir::FaultReport;
use parking_lot::Mutex;

use super::Gpu;
use crate::backend::{DriverResult, Handle, MemoryKind};

/// Pinning memory can wait for running kernels, so it is done for this many slots at a time.
const SLOTS_PER_SLAB: usize = 1 << 15;

/// Hands out runs of slots, whose lengths are powers of two. Those on the host are zeroed. The memory is never freed.
pub(super) struct FaultSlots(Mutex<Spare>, MemoryKind);

#[derive(Default)]
struct Spare {
    /// The runs that have been given back, by their length.
    runs: BTreeMap<usize, Vec<Handle>>,
    /// The latest slab, and how many of its first slots have never been handed out.
    slab: Option<(Handle, usize)>,
}

impl FaultSlots {
    pub(super) fn new(kind: MemoryKind) -> Self {
        Self(Mutex::default(), kind)
    }

    /// # Safety
    /// The GPU is current.
    pub(super) unsafe fn take(&self, gpu: &impl Gpu, count: usize) -> DriverResult<Handle> {
        let (count, spare) = (count.next_power_of_two(), &mut *self.0.lock());
        let run = match spare.runs.get_mut(&count).and_then(Vec::pop) {
            Some(run) => run,
            None => {
                let new = || {
                    let slots = count.max(SLOTS_PER_SLAB);
                    // SAFETY: passed on to the caller.
                    unsafe { gpu.allocate(self.1, slots * size_of::<FaultReport>()) }
                        .map(|it| (it, slots))
                };
                let (slab, left) =
                    spare.slab.filter(|(_, left)| *left >= count).map_or_else(new, Ok)?;
                spare.slab = Some((slab, left - count));
                Handle(slab.0.wrapping_byte_add((left - count) * size_of::<FaultReport>()))
            }
        };
        if self.1 == MemoryKind::Pinned {
            // SAFETY: the run is idle, ours alone and this long.
            unsafe { run.0.cast::<FaultReport>().write_bytes(0, count) };
        }
        Ok(run)
    }

    /// Takes back a run that was taken for `count` slots, and is idle.
    pub(super) fn give_back(&self, run: Handle, count: usize) {
        self.0.lock().runs.entry(count.next_power_of_two()).or_default().push(run);
    }
}
