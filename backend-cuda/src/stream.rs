//! A non-blocking CUDA stream, which never synchronises with the default one.

use std::ffi::c_void;
use std::ops::Range;
use std::ptr::{null_mut, without_provenance_mut};

use anabranch_core::Priority;
use anabranch_core::backend::{
    Address, Arg, DriverResult, Finding, Grid, Handle, NativeEvent, Op, Pattern, Program, Stream,
    take_host_faults,
};

use cudarc::driver::sys::CUstream_flags;
use smallvec::SmallVec;

use crate::context::Context;
use crate::library::cuda;

pub(crate) struct CudaStream {
    context: &'static Context,
    stream: Handle,
    faults: Handle,
}

fn pointer(address: Address) -> u64 {
    (address.block.0.addr() + address.offset) as u64
}

impl CudaStream {
    pub(crate) fn new(context: &'static Context, priority: Priority) -> DriverResult<Self> {
        context.enter()?;
        let faults = context.fault_slots()?;
        let (mut stream, mut highest) = (null_mut(), 0);
        // SAFETY: the pointers are to locals, or null where that is allowed.
        unsafe {
            cuda!(cuCtxGetStreamPriorityRange(null_mut(), &raw mut highest))?;
            let priority = if priority == Priority::High { highest } else { 0 };
            cuda!(cuStreamCreateWithPriority(
                &raw mut stream,
                CUstream_flags::CU_STREAM_NON_BLOCKING as u32,
                priority
            ))?;
        }
        Ok(Self { context, stream: Handle(stream.cast()), faults })
    }

    /// # Safety
    /// As for [`Stream::submit`].
    unsafe fn launch(
        &self,
        program: &Program,
        grid: Grid,
        args: &[Arg],
        slot: u32,
    ) -> DriverResult<()> {
        let (mut packed, mut shared) = (Packed::default(), 0);
        for arg in args {
            let len = match *arg {
                Arg::Scalar { bits, size } => {
                    packed.push(bits, size);
                    continue;
                }
                Arg::Buffer { start, len } => {
                    packed.push(pointer(start), 8);
                    len
                }
                Arg::Shared { len, size } => {
                    shared += size as u32;
                    len
                }
            };
            if !program.native {
                packed.push(len, 8);
            }
        }
        if !program.native {
            grid.items.into_iter().for_each(|items| packed.push(items, 8));
            packed.push(slot.into(), 4);
            packed.push(self.faults.0.addr() as u64, 8);
        }
        // `CU_LAUNCH_PARAM_BUFFER_POINTER`, `CU_LAUNCH_PARAM_BUFFER_SIZE` and `CU_LAUNCH_PARAM_END`.
        let [buffer, size, end] =
            [without_provenance_mut(1), without_provenance_mut(2), null_mut()];
        let mut extra: [*mut c_void; 5] =
            [buffer, packed.words.as_mut_ptr().cast(), size, (&raw mut packed.size).cast(), end];
        let ([gx, gy, gz], [x, y, z]) = (grid.groups, grid.group_size);
        let (f, stream) = (program.handle.0.cast(), self.stream.0.cast());
        let extra = if packed.size == 0 { null_mut() } else { extra.as_mut_ptr() };
        // SAFETY: the buffer follows the program's calling convention, and is copied in the call.
        unsafe { cuda!(cuLaunchKernel(f, gx, gy, gz, x, y, z, shared, stream, null_mut(), extra)) }
    }
}

/// A kernel's parameters, laid out as a C struct, which the driver copies in one go.
#[derive(Default)]
struct Packed {
    words: SmallVec<[u64; 24]>,
    size: usize,
}

impl Packed {
    /// Appends the low `size` bytes of `bits`, aligned to that size, which is 1, 2, 4 or 8.
    #[inline]
    fn push(&mut self, bits: u64, size: usize) {
        let at = (self.size + size - 1) & !(size - 1);
        let bits = bits & (u64::MAX >> (64 - 8 * size));
        match self.words.get_mut(at / 8) {
            Some(word) => *word |= bits << (at % 8 * 8),
            None => self.words.push(bits),
        }
        self.size = at + size;
    }
}

impl Stream for CudaStream {
    unsafe fn submit(
        &mut self,
        op: Op<'_>,
        waits: &[NativeEvent],
        signal: bool,
    ) -> DriverResult<Option<NativeEvent>> {
        self.context.enter()?;
        let stream = self.stream.0.cast();
        // SAFETY: the caller vouches for the events and the memory.
        unsafe {
            for event in waits {
                cuda!(cuStreamWaitEvent(stream, event.handle.0.cast(), 0))?;
            }
            match op {
                Op::Nothing | Op::Timestamp => Ok(()),
                Op::Launch { program, grid, args, slot } => self.launch(program, grid, args, slot),
                Op::Native(enqueue) => {
                    enqueue(self.stream);
                    // It may have made another context current.
                    self.context.enter()
                }
                Op::Fill { to, size, pattern } => match pattern {
                    Pattern::U8(value) => cuda!(cuMemsetD8Async(pointer(to), value, size, stream)),
                    Pattern::U16(value) => {
                        cuda!(cuMemsetD16Async(pointer(to), value, size / 2, stream))
                    }
                    Pattern::U32(value) => {
                        cuda!(cuMemsetD32Async(pointer(to), value, size / 4, stream))
                    }
                },
                // With unified addressing, this finds out which GPU has each side.
                Op::Copy { from, to, size } => {
                    cuda!(cuMemcpyAsync(pointer(to), pointer(from), size, stream))
                }
                Op::Upload { from, to, size } => {
                    cuda!(cuMemcpyHtoDAsync_v2(pointer(to), from.0, size, stream))
                }
                Op::Download { from, to, size } => {
                    cuda!(cuMemcpyDtoHAsync_v2(to.0, pointer(from), size, stream))
                }
            }?;
        }
        if !signal {
            return Ok(None);
        }
        let event = self.context.event(matches!(op, Op::Timestamp))?;
        // SAFETY: the event and the stream are of the current context.
        unsafe { cuda!(cuEventRecord(event.handle.0.cast(), stream)) }
            .inspect_err(|_| self.context.recycle(event))?;
        Ok(Some(event))
    }

    fn take_faults(&mut self, slots: Range<usize>) -> DriverResult<Vec<(usize, Finding)>> {
        // SAFETY: the slots are never freed, and no operation in flight uses these.
        Ok(unsafe { take_host_faults(self.faults.0.cast(), slots) })
    }
}
