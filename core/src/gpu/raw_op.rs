//! Turns an operation into what a GPU's calls take.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::ptr::{null_mut, without_provenance_mut};

use super::{Direction, Gpu, RawOp};
use crate::backend::{
    Arg, DriverError, DriverResult, Grid, Handle, MAX_PARAMETER_BYTES, Op, Program,
};

/// Calls `with` on the operation of a launch, a fill or a copy. A launch's fault slots start at `faults`.
#[inline(always)]
pub(super) fn with_raw_op<G: Gpu, T>(
    op: Op<'_>,
    faults: Handle,
    with: impl FnOnce(RawOp<'_>) -> DriverResult<T>,
) -> DriverResult<T> {
    let copy = |direction: Direction, from: Handle, to: Handle, size: usize| RawOp::Copy {
        direction,
        from,
        to,
        size,
    };
    match op {
        Op::Launch { program, grid, args, slot } => {
            let Aligned(bytes) = &mut Aligned([const { MaybeUninit::uninit() }; _]);
            let mut parameters = Parameters { bytes, size: 0, shared: program.shared_bytes };
            parameters.set(program, grid, args, faults, slot.unwrap_or(0));
            let Parameters { mut size, shared, .. } = parameters;
            // The keys of the parameters' buffer and of its size.
            let [buffer_key, size_key, end] = [1, 2, G::END_OF_OPTIONS].map(without_provenance_mut);
            let mut options: [*mut c_void; 5] =
                [buffer_key, bytes.as_mut_ptr().cast(), size_key, (&raw mut size).cast(), end];
            let extra = if size == 0 { null_mut() } else { options.as_mut_ptr() };
            with(RawOp::Launch { function: program.handle, grid, shared, extra })
        }
        Op::Fill { to, size, pattern } => {
            with(RawOp::Fill { to: to.pointer(), pattern, count: size / pattern.size() })
        }
        Op::Copy { from, to, size } => {
            with(copy(Direction::Across, from.pointer(), to.pointer(), size))
        }
        Op::Upload { from, to, size } => with(copy(Direction::Upload, from, to.pointer(), size)),
        Op::Download { from, to, size } => {
            with(copy(Direction::Download, from.pointer(), to, size))
        }
        _ => Err(DriverError::new("submit", 0, "the operation is no launch, fill or copy")),
    }
}

#[repr(align(8))]
struct Aligned<T>(T);

/// A kernel's parameters, laid out as a C struct, which the driver copies in one go.
struct Parameters<'a> {
    /// With room for a whole word after the last.
    bytes: &'a mut [MaybeUninit<u8>; MAX_PARAMETER_BYTES + 8],
    size: usize,
    shared: u32,
}

impl Parameters<'_> {
    /// Appends them by the printer's calling convention, or as a native kernel takes them.
    #[inline(always)]
    fn set(&mut self, program: &Program, grid: &Grid, args: &[Arg], faults: Handle, slot: u32) {
        for arg in args {
            let len = match *arg {
                Arg::Scalar { bits, size } => {
                    self.push(bits, size);
                    continue;
                }
                Arg::Buffer { start, len } => {
                    self.push(start.pointer().0.expose_provenance() as u64, 8);
                    len
                }
                Arg::Shared { len, size } => {
                    self.shared += size as u32;
                    len
                }
            };
            if !program.native {
                self.push(len, 8);
            }
        }
        if !program.native {
            grid.items.iter().for_each(|&items| self.push(items, 8));
            self.push(slot.into(), 4);
            self.push(faults.0.expose_provenance() as u64, 8);
        }
    }

    /// Appends the low `size` bytes of `bits`, aligned to that size, which is 1, 2, 4 or 8.
    #[inline(always)]
    fn push(&mut self, bits: u64, size: usize) {
        let at = (self.size + size - 1) & !(size - 1);
        self.bytes[at..at + 8].write_copy_of_slice(&bits.to_le_bytes());
        self.size = at + size;
    }
}
