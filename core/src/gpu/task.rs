//! Turns an operation into what a GPU's calls take.

use std::ffi::c_void;
use std::ptr::{null_mut, without_provenance_mut};

use smallvec::SmallVec;

use super::{Direction, Gpu, Task};
use crate::backend::{Address, Arg, DriverError, DriverResult, Grid, Handle, Op, Program};

/// Calls `with` on the task of a launch, a fill or a copy. A launch's fault slots start at `faults`.
#[inline]
pub(super) fn with_task<G: Gpu, T>(
    op: Op<'_>,
    faults: Handle,
    with: impl FnOnce(Task) -> DriverResult<T>,
) -> DriverResult<T> {
    let copy = |direction: Direction, from: Handle, to: Handle, size: usize| Task::Copy {
        direction,
        from,
        to,
        size,
    };
    match op {
        Op::Launch { program, grid, args, slot } => {
            let mut parameters = Parameters::default();
            parameters.set(program, grid, args, faults, slot);
            // The keys of the parameters' buffer and of its size.
            let [buffer, size, end] = [1, 2, G::END_OF_OPTIONS].map(without_provenance_mut);
            let mut options: [*mut c_void; 5] = [
                buffer,
                parameters.words.as_mut_ptr().cast(),
                size,
                (&raw mut parameters.size).cast(),
                end,
            ];
            let extra = if parameters.size == 0 { null_mut() } else { options.as_mut_ptr() };
            with(Task::Launch { function: program.handle, grid, shared: parameters.shared, extra })
        }
        Op::Fill { to, size, pattern } => {
            with(Task::Fill { to: pointer(to), pattern, count: size / pattern.size() })
        }
        Op::Copy { from, to, size } => {
            with(copy(Direction::Across, pointer(from), pointer(to), size))
        }
        Op::Upload { from, to, size } => with(copy(Direction::Upload, from, pointer(to), size)),
        Op::Download { from, to, size } => with(copy(Direction::Download, pointer(from), to, size)),
        _ => Err(DriverError::new("submit", 0, "the operation is no launch, fill or copy")),
    }
}

fn pointer(address: Address) -> Handle {
    Handle(address.block.0.wrapping_byte_add(address.offset))
}

/// A kernel's parameters, laid out as a C struct, which the driver copies in one go.
#[derive(Default)]
struct Parameters {
    words: SmallVec<[u64; 24]>,
    size: usize,
    shared: u32,
}

impl Parameters {
    /// Appends them by the printer's calling convention, or as a native kernel takes them.
    #[inline]
    fn set(&mut self, program: &Program, grid: Grid, args: &[Arg], faults: Handle, slot: u32) {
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
}
