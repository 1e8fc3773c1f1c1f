//! A stream's fault slots.

use std::ops::Range;
use std::ptr::from_ref;

use anabranch_core::backend::{
    Address, DriverResult, FAULT_SLOTS, Handle, KernelFault, Op, Pattern, take_host_faults,
};
use anabranch_ir::FaultReport;
use cl3::memory::{CL_MEM_READ_WRITE, CL_MEM_SVM_FINE_GRAIN_BUFFER, svm_alloc};

use crate::context::Context;
use crate::library::{cl, failed};

const SLOT: usize = size_of::<FaultReport>();
/// With a spare one.
const SIZE: usize = (FAULT_SLOTS + 1) * SLOT;

/// Nothing here is ever freed, since a stream is not.
pub(crate) struct Faults {
    /// The slots in host memory: those that kernels write, or else a pinned copy of them.
    host: Handle,
    /// The slots on a device that cannot write to the host's memory.
    buffer: Option<Handle>,
}

impl Faults {
    pub(crate) fn new(context: &Context, shares_memory: bool) -> DriverResult<Self> {
        let faults = if shares_memory {
            let flags = CL_MEM_READ_WRITE | CL_MEM_SVM_FINE_GRAIN_BUFFER;
            // SAFETY: the device supports fine-grained buffers.
            let slots = unsafe { svm_alloc(context.handle.0, flags, SIZE, 0) };
            Self { host: Handle(slots.map_err(failed("clSVMAlloc"))?), buffer: None }
        } else {
            let buffer = context.allocate(SIZE)?.handle;
            // SAFETY: the buffer is new.
            unsafe { context.zero(buffer, SIZE) }?;
            Self { host: context.pin(SIZE)?.host, buffer: Some(buffer) }
        };
        // SAFETY: the memory is new and this large.
        unsafe { faults.host.0.cast::<u8>().write_bytes(0, SIZE) };
        Ok(faults)
    }

    /// Tells these slots from those of other streams.
    pub(crate) fn id(&self) -> u64 {
        self.host.0.addr() as u64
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

    /// The operation that brings `slots` to the host, if that takes one.
    pub(crate) fn fetch(&self, slots: &Range<usize>) -> Option<Op<'static>> {
        let from = Address {
            block: self.buffer.filter(|_| !slots.is_empty())?,
            offset: slots.start * SLOT,
        };
        let to = Handle(self.host.0.wrapping_byte_add(from.offset));
        Some(Op::Download { from, to, size: slots.len() * SLOT })
    }

    /// A download that means nothing, if the slots are on the device.
    pub(crate) fn spare_download(&self) -> Option<Op<'static>> {
        self.fetch(&(FAULT_SLOTS..FAULT_SLOTS + 1))
    }

    /// The operation that clears `slots` on the device, if that takes one.
    pub(crate) fn clear(&self, slots: &Range<usize>) -> Option<Op<'static>> {
        let to = Address { block: self.buffer?, offset: slots.start * SLOT };
        Some(Op::Fill { to, size: slots.len() * SLOT, pattern: Pattern::U32(0) })
    }

    /// Returns the slots that are set on the host, and clears them there.
    pub(crate) fn take(&self, slots: Range<usize>) -> Vec<(usize, KernelFault)> {
        // SAFETY: the slots are never freed, and no operation in flight uses these.
        unsafe { take_host_faults(self.host.0.cast(), slots) }
    }
}
