//! A stream's fault slots.

use std::ops::Range;
use std::ptr::{null, null_mut};

use anabranch_core::backend::{DriverResult, FAULT_SLOTS, Handle, take_host_faults};
use anabranch_ir::SiteId;
use cl3::memory::{CL_MEM_READ_WRITE, CL_MEM_SVM_FINE_GRAIN_BUFFER, svm_alloc};
use cl3::types::CL_BLOCKING;

use crate::context::Context;
use crate::library::{cl, failed};

const SLOT: usize = size_of::<u32>();
const ZEROES: &[u8] = &[0; FAULT_SLOTS * SLOT];

pub(crate) enum Faults {
    /// In memory that the host reads directly. On a CPU, a read command would have to wait for a
    /// worker thread, and so for unrelated kernels.
    Shared(Handle),
    /// In a buffer, which is read through the service queue.
    Buffer(Handle),
}

impl Faults {
    pub(crate) fn new(context: &Context, shares_memory: bool) -> DriverResult<Self> {
        if !shares_memory {
            let buffer = context.allocate(ZEROES.len())?.handle;
            // SAFETY: the buffer is new.
            return unsafe { context.write(buffer, 0, ZEROES) }.map(|()| Self::Buffer(buffer));
        }
        let flags = CL_MEM_READ_WRITE | CL_MEM_SVM_FINE_GRAIN_BUFFER;
        // SAFETY: the device supports fine-grained buffers, and the new memory is this large.
        unsafe {
            let slots = svm_alloc(context.handle.0, flags, ZEROES.len(), 0)
                .map_err(failed("clSVMAlloc"))?;
            slots.cast::<u8>().write_bytes(0, ZEROES.len());
            Ok(Self::Shared(Handle(slots)))
        }
    }

    /// Makes the slots argument `index` of `kernel`.
    ///
    /// # Safety
    /// The kernel is a live one of the same context, and the caller holds its lock.
    pub(crate) unsafe fn pass(&self, kernel: Handle, index: u32) -> DriverResult<()> {
        // SAFETY: the slots are never freed; the caller vouches for the kernel.
        unsafe {
            match self {
                Self::Shared(slots) => cl!(clSetKernelArgSVMPointer(kernel.0, index, slots.0)),
                Self::Buffer(Handle(buffer)) => {
                    let buffer = std::ptr::from_ref(buffer).cast();
                    cl!(clSetKernelArg(kernel.0, index, size_of::<usize>(), buffer))
                }
            }
        }
    }

    pub(crate) fn take(
        &self,
        context: &Context,
        slots: Range<usize>,
    ) -> DriverResult<Vec<(usize, SiteId)>> {
        let buffer = match *self {
            // SAFETY: the slots are never freed, and no operation in flight uses these.
            Self::Shared(first) => return Ok(unsafe { take_host_faults(first.0.cast(), slots) }),
            Self::Buffer(buffer) => buffer,
        };
        let mut copy = [0u32; FAULT_SLOTS];
        let (offset, size, into) =
            (slots.start * SLOT, slots.len() * SLOT, copy[slots.clone()].as_mut_ptr().cast());
        // SAFETY: the call blocks, and `into` has room for `size` bytes.
        unsafe {
            cl!(clEnqueueReadBuffer(
                context.service.0,
                buffer.0,
                CL_BLOCKING,
                offset,
                size,
                into,
                0,
                null(),
                null_mut()
            ))
        }?;
        // SAFETY: the copy is a local with that many slots.
        let found = unsafe { take_host_faults(copy.as_mut_ptr(), slots) };
        if !found.is_empty() {
            // SAFETY: the buffer is never freed, and no operation in flight uses these slots.
            unsafe { context.write(buffer, offset, &ZEROES[..size]) }?;
        }
        Ok(found)
    }
}
