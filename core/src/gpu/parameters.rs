//! Lays a kernel's parameters out as a C struct, which the driver copies in one go.

use std::ffi::c_void;
use std::ptr::{null_mut, without_provenance_mut};

use smallvec::SmallVec;

use super::Launch;
use crate::backend::{Address, Arg, Grid, Handle, Program};

pub(super) fn pointer(address: Address) -> Handle {
    Handle(address.block.0.wrapping_byte_add(address.offset))
}

#[derive(Default)]
pub(super) struct Parameters {
    words: SmallVec<[u64; 24]>,
    size: usize,
    shared: u32,
}

impl Parameters {
    /// Appends them by the printer's calling convention, or as a native kernel takes them.
    #[inline]
    pub(super) fn set(
        &mut self,
        program: &Program,
        grid: Grid,
        args: &[Arg],
        faults: Handle,
        slot: u32,
    ) {
        for arg in args {
            let len = match *arg {
                Arg::Scalar { bits, size } => {
                    self.push(bits, size);
                    continue;
                }
                Arg::Buffer { start, len } => {
                    self.push(pointer(start).0.addr() as u64, 8);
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
            grid.items.into_iter().for_each(|items| self.push(items, 8));
            self.push(slot.into(), 4);
            self.push(faults.0.addr() as u64, 8);
        }
    }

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

    /// Calls `with` on a launch that points into this. `end` ends its list of options.
    #[inline]
    pub(super) fn lend<T>(
        &mut self,
        program: &Program,
        grid: Grid,
        end: usize,
        with: impl FnOnce(Launch) -> T,
    ) -> T {
        // The keys of the parameters' buffer and of its size.
        let [buffer, size, end] = [1, 2, end].map(without_provenance_mut);
        let mut options: [*mut c_void; 5] =
            [buffer, self.words.as_mut_ptr().cast(), size, (&raw mut self.size).cast(), end];
        let extra = if self.size == 0 { null_mut() } else { options.as_mut_ptr() };
        with(Launch { function: program.handle, grid, shared: self.shared, extra })
    }
}
