//! Sets a kernel object's arguments.

use std::ptr::null;

use anabranch_core::backend::{Address, Arg, DriverResult, Grid, Handle};
use smallvec::SmallVec;

use crate::faults::Faults;
use crate::library::cl;
use crate::sub_buffer::SubBuffer;

/// The arguments of one launch. Keep it until that has been enqueued.
pub(crate) struct Arguments {
    kernel: Handle,
    next: u32,
    sub_buffers: Vec<SubBuffer>,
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
        grid: &Grid,
        faults: &Faults,
        slot: u32,
    ) -> DriverResult<()> {
        let mut extents = SmallVec::<[u64; 16]>::new();
        for arg in args {
            match *arg {
                Arg::Scalar { bits, size } => self.scalar(bits, size)?,
                Arg::Buffer { start, len } => {
                    self.buffer(start.block)?;
                    extents.extend_from_slice(&[start.offset as u64, len]);
                }
                Arg::Shared { len, size } => self.shared(size).map(|()| extents.push(len))?,
            }
        }
        let [x, y, z] = grid.items;
        extents.extend_from_slice(&[x, y, z, slot.into()]);
        self.value(&extents, size_of_val(&*extents))?;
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
            Arg::Buffer { start, len } => self.sub_buffer(start, len as usize),
            Arg::Shared { size, .. } => self.shared(size),
        })
    }

    /// The core has checked that the address is aligned for one.
    fn sub_buffer(&mut self, start: Address, size: usize) -> DriverResult<()> {
        // SAFETY: `new`'s caller vouches for the buffer.
        let part = unsafe { SubBuffer::new(start, size) }?;
        self.buffer(part.0).map(|()| self.sub_buffers.push(part))
    }

    fn buffer(&mut self, buffer: Handle) -> DriverResult<()> {
        self.scalar(buffer.0.expose_provenance() as u64, size_of::<usize>())
    }

    fn scalar(&mut self, bits: u64, size: usize) -> DriverResult<()> {
        self.value(&[bits], size)
    }

    /// The driver reads the first `size` bytes of the words.
    fn value(&mut self, words: &[u64], size: usize) -> DriverResult<()> {
        self.next += 1;
        let size = size.min(size_of_val(words));
        // SAFETY: the words have that many bytes; `new`'s caller vouches for the kernel.
        unsafe { cl!(clSetKernelArg(self.kernel.0, self.next - 1, size, words.as_ptr().cast())) }
    }

    fn shared(&mut self, size: usize) -> DriverResult<()> {
        self.next += 1;
        // SAFETY: local memory has a size and no value; `new`'s caller vouches for the kernel.
        unsafe { cl!(clSetKernelArg(self.kernel.0, self.next - 1, size, null())) }
    }
}
