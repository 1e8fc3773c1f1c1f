//! Sets a kernel object's arguments.

use std::ptr::{from_ref, null};

use anabranch_core::backend::{Address, Arg, DriverResult, Grid, Handle};
use cl3::memory::{CL_BUFFER_CREATE_TYPE_REGION, cl_buffer_region, create_sub_buffer};

use crate::faults::Faults;
use crate::library::{cl, failed};

/// The arguments of one launch. Keep it until that has been enqueued.
pub(crate) struct Arguments {
    kernel: Handle,
    next: u32,
    sub_buffers: Vec<Handle>,
}

impl Drop for Arguments {
    fn drop(&mut self) {
        for buffer in &self.sub_buffers {
            // SAFETY: the reference is ours, and an enqueued launch keeps the buffer alive.
            let _ = unsafe { cl!(clReleaseMemObject(buffer.0)) };
        }
    }
}

impl Arguments {
    /// # Safety
    /// The caller holds the kernel's lock while this lives, and passes live buffers, in arguments
    /// that match the kernel's parameters.
    pub(crate) unsafe fn new(kernel: Handle) -> Self {
        Self { kernel, next: 0, sub_buffers: Vec::new() }
    }

    /// By the printer's calling convention.
    pub(crate) fn set_generated(
        &mut self,
        args: &[Arg],
        grid: Grid,
        faults: &Faults,
        slot: u32,
    ) -> DriverResult<()> {
        for arg in args {
            match *arg {
                Arg::Scalar { bits, size } => self.scalar(bits, size)?,
                Arg::Buffer { start, len } => {
                    self.buffer(start.block)?;
                    self.words([start.offset as u64, len])?;
                }
                Arg::Shared { len, size } => self.shared(size).and_then(|()| self.words([len]))?,
            }
        }
        self.words(grid.items)?;
        self.scalar(slot.into(), size_of::<u32>())?;
        // SAFETY: `new`'s caller vouches for the kernel.
        unsafe { faults.pass(self.kernel, self.next) }
    }

    /// One argument each, as a kernel written by hand takes them.
    pub(crate) fn set_native(&mut self, args: &[Arg]) -> DriverResult<()> {
        let uses = |block: Handle| {
            args.iter()
                .filter(|arg| matches!(arg, Arg::Buffer { start, .. } if start.block == block))
                .count()
        };
        args.iter().try_for_each(|arg| match *arg {
            Arg::Scalar { bits, size } => self.scalar(bits, size),
            Arg::Buffer { len: 0, .. } => self.buffer(Handle::NULL),
            // Beside a sub-buffer of its own, the whole buffer would overlap that.
            Arg::Buffer { start: Address { block, offset: 0 }, .. } if uses(block) == 1 => {
                self.buffer(block)
            }
            Arg::Buffer { start, len } => {
                self.sub_buffer(start, len as usize).and_then(|part| self.buffer(part))
            }
            Arg::Shared { size, .. } => self.shared(size),
        })
    }

    /// The core has checked that the address is aligned for one.
    fn sub_buffer(
        &mut self,
        Address { block, offset }: Address,
        size: usize,
    ) -> DriverResult<Handle> {
        let region = cl_buffer_region { origin: offset, size };
        // SAFETY: the buffer is live, and the region is what this type of creation reads.
        let part = unsafe {
            create_sub_buffer(block.0, 0, CL_BUFFER_CREATE_TYPE_REGION, from_ref(&region).cast())
        };
        part.map(Handle)
            .map_err(failed("clCreateSubBuffer"))
            .inspect(|part| self.sub_buffers.push(*part))
    }

    fn buffer(&mut self, buffer: Handle) -> DriverResult<()> {
        self.words([buffer.0.expose_provenance() as u64])
    }

    fn words<const N: usize>(&mut self, words: [u64; N]) -> DriverResult<()> {
        words.into_iter().try_for_each(|word| self.scalar(word, size_of::<u64>()))
    }

    /// The driver reads the first `size` bytes of the word.
    fn scalar(&mut self, word: u64, size: usize) -> DriverResult<()> {
        self.next += 1;
        // SAFETY: no scalar is larger than the word; `new`'s caller vouches for the kernel.
        unsafe { cl!(clSetKernelArg(self.kernel.0, self.next - 1, size, from_ref(&word).cast())) }
    }

    fn shared(&mut self, size: usize) -> DriverResult<()> {
        self.next += 1;
        // SAFETY: local memory has a size and no value; `new`'s caller vouches for the kernel.
        unsafe { cl!(clSetKernelArg(self.kernel.0, self.next - 1, size, null())) }
    }
}
