//! A stream's fault slots.

use std::ops::Range;
use std::ptr::{from_ref, null, null_mut};

use anabranch_core::backend::{DriverResult, FAULT_SLOTS, Handle, take_host_faults};
use anabranch_ir::SiteId;
use cl3::memory::{CL_MEM_READ_WRITE, CL_MEM_SVM_FINE_GRAIN_BUFFER, svm_alloc};
use cl3::types::CL_NON_BLOCKING;

use crate::context::Context;
use crate::library::{cl, failed};

const SLOT: usize = size_of::<u32>();
const SIZE: usize = FAULT_SLOTS * SLOT;

/// Nothing here is ever freed, since a stream is not.
pub(crate) struct Faults {
    /// The slots in host memory: those that kernels write, or else a pinned copy of them.
    host: Handle,
    /// The slots on a device that cannot write to the host's memory. A CPU can, which matters: there
    /// a read command would have to wait for a worker thread, and so for unrelated kernels.
    buffer: Option<Handle>,
}

#[derive(Clone, Copy)]
enum Towards {
    Host,
    Device,
}

impl Faults {
    pub(crate) fn new(context: &Context, shares_memory: bool) -> DriverResult<Self> {
        let faults = if shares_memory {
            let flags = CL_MEM_READ_WRITE | CL_MEM_SVM_FINE_GRAIN_BUFFER;
            // SAFETY: the device supports fine-grained buffers.
            let slots = unsafe { svm_alloc(context.handle.0, flags, SIZE, 0) };
            Self { host: Handle(slots.map_err(failed("clSVMAlloc"))?), buffer: None }
        } else {
            Self { host: context.pin(SIZE)?.host, buffer: Some(context.allocate(SIZE)?.handle) }
        };
        // SAFETY: the memory is new and this large.
        unsafe { faults.host.0.cast::<u8>().write_bytes(0, SIZE) };
        faults.copy(context, 0..FAULT_SLOTS, Towards::Device).map(|()| faults)
    }

    /// Makes the slots argument `index` of `kernel`.
    ///
    /// # Safety
    /// The kernel is a live one of the same context, and the caller holds its lock.
    pub(crate) unsafe fn pass(&self, kernel: Handle, index: u32) -> DriverResult<()> {
        // SAFETY: the slots are never freed; the caller vouches for the kernel.
        unsafe {
            match &self.buffer {
                None => cl!(clSetKernelArgSVMPointer(kernel.0, index, self.host.0)),
                Some(Handle(buffer)) => cl!(clSetKernelArg(
                    kernel.0,
                    index,
                    size_of::<usize>(),
                    from_ref(buffer).cast()
                )),
            }
        }
    }

    pub(crate) fn take(
        &self,
        context: &Context,
        slots: Range<usize>,
    ) -> DriverResult<Vec<(usize, SiteId)>> {
        let slots = slots.start..slots.end.min(FAULT_SLOTS);
        self.copy(context, slots.clone(), Towards::Host)?;
        // SAFETY: the slots are never freed, and no operation in flight uses these.
        let found = unsafe { take_host_faults(self.host.0.cast(), slots.clone()) };
        if !found.is_empty() {
            self.copy(context, slots, Towards::Device)?;
        }
        Ok(found)
    }

    /// Brings one side up to date with the other, without waiting for the stream.
    fn copy(&self, context: &Context, slots: Range<usize>, towards: Towards) -> DriverResult<()> {
        let Some(Handle(buffer)) = self.buffer else { return Ok(()) };
        let (q, at, size) = (context.service.0, slots.start * SLOT, slots.len() * SLOT);
        let (host, blocks) = (self.host.0.wrapping_byte_add(at), CL_NON_BLOCKING);
        let (list, out) = (null(), null_mut());
        // SAFETY: the range lies within both sides, and the copy ends before this returns.
        unsafe {
            match towards {
                Towards::Host => {
                    cl!(clEnqueueReadBuffer(q, buffer, blocks, at, size, host, 0, list, out))
                }
                Towards::Device => {
                    cl!(clEnqueueWriteBuffer(q, buffer, blocks, at, size, host, 0, list, out))
                }
            }?;
            cl!(clFinish(q))
        }
    }
}
