//! Sets a kernel object's arguments.

use std::ptr::null;

use anabranch_core::backend::{Address, Arg, DriverResult, Grid, Handle};
use smallvec::SmallVec;

use crate::faults::Faults;
use crate::library::cl;
use crate::sub_buffer::SubBuffer;

/// A driver's kernel. Arguments belong to it, so setting them and enqueueing it is one critical section.
pub(crate) struct KernelObject {
    pub(crate) handle: Handle,
    /// The value that each argument has, where that is known. Setting one costs a twentieth of a launch.
    values: Vec<SmallVec<[u64; 1]>>,
    /// A driver may look a buffer up when it is set, and a later buffer may get the handle of one that is freed.
    buffers_freed: u64,
}

impl KernelObject {
    pub(crate) fn new(handle: Handle) -> Self {
        Self { handle, values: Vec::new(), buffers_freed: 0 }
    }
}

/// The arguments of one launch. Keep it until that has been enqueued.
pub(crate) struct Arguments<'a> {
    kernel: &'a mut KernelObject,
    next: usize,
    sub_buffers: Vec<SubBuffer>,
}

impl<'a> Arguments<'a> {
    /// # Safety
    /// The caller passes live buffers, in arguments that match the kernel's parameters. `buffers_freed` is its context's count.
    pub(crate) unsafe fn new(kernel: &'a mut KernelObject, buffers_freed: u64) -> Self {
        if std::mem::replace(&mut kernel.buffers_freed, buffers_freed) != buffers_freed {
            kernel.values.clear();
        }
        Self { kernel, next: 0, sub_buffers: Vec::new() }
    }

    /// By the printer's calling convention.
    pub(crate) fn set_generated(
        &mut self,
        args: &[Arg],
        grid: &Grid,
        faults: &Faults,
        slot: Option<u32>,
    ) -> DriverResult<()> {
        let mut extents = SmallVec::<[u64; 16]>::new();
        for arg in args {
            match *arg {
                Arg::Scalar { bits, size } => self.scalar(bits, size)?,
                Arg::Buffer { start, len } => {
                    self.buffer(start.block)?;
                    extents.push(start.offset as u64);
                    extents.push(len);
                }
                Arg::Shared { len, size } => self.shared(size).map(|()| extents.push(len))?,
            }
        }
        grid.items.iter().for_each(|&items| extents.push(items));
        extents.push(slot.unwrap_or(0).into());
        self.value(&extents, size_of_val(&*extents))?;
        if slot.is_none() {
            // Each buffer among the arguments costs NVIDIA's driver a twentieth of a launch.
            return self.buffer(Handle::NULL);
        }
        // SAFETY: `new`'s caller vouches for the kernel.
        self.set(&[faults.id()], |kernel, index| unsafe { faults.pass(kernel, index) })
    }

    /// One argument each, as a kernel written by hand takes them.
    pub(crate) fn set_native(&mut self, args: &[Arg]) -> DriverResult<()> {
        // The handles of sub-buffers come and go.
        self.kernel.values.clear();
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
    #[inline(always)]
    fn value(&mut self, words: &[u64], size: usize) -> DriverResult<()> {
        let size = size.min(size_of_val(words));
        // SAFETY: the words have that many bytes; `new`'s caller vouches for the kernel.
        self.set(words, |kernel, index| unsafe {
            cl!(clSetKernelArg(kernel.0, index, size, words.as_ptr().cast()))
        })
    }

    fn shared(&mut self, size: usize) -> DriverResult<()> {
        // SAFETY: local memory has a size and no value; `new`'s caller vouches for the kernel.
        self.set(&[size as u64], |kernel, index| unsafe {
            cl!(clSetKernelArg(kernel.0, index, size, null()))
        })
    }

    /// Has `call` set the next argument, unless that has the value which `words` stand for.
    #[inline(always)]
    fn set(
        &mut self,
        words: &[u64],
        call: impl FnOnce(Handle, u32) -> DriverResult<()>,
    ) -> DriverResult<()> {
        let (index, KernelObject { handle, values, .. }) = (self.next, &mut *self.kernel);
        self.next += 1;
        if values.len() == index {
            values.push(SmallVec::new());
        }
        if *values[index] != *words {
            values[index].clear();
            call(*handle, index as u32)?;
            values[index].extend_from_slice(words);
        }
        Ok(())
    }
}
