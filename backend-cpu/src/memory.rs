//! The arrays of a kernel, as the groups on one thread see them.

use std::ops::{BitAnd, BitOr, Not};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64};

use anabranch_core::backend::Arg;
use anabranch_ir::{Array, ArrayId, Encode, Param, Space};
use bytemuck::Pod;

/// An unsigned integer, as which any scalar of its size is moved.
pub(crate) trait HostWord:
    Encode + Pod + Ord + Send + Sync + BitAnd<Output = Self> + BitOr<Output = Self> + Not<Output = Self>
{
    /// Its place in memory. That is atomic because groups run on several threads, and may race.
    type Cell;
    fn load(cell: &Self::Cell) -> Self;
    fn store(self, cell: &Self::Cell);
    /// Changes a cell indivisibly, and returns what was there. `change` may be called several times.
    fn update(cell: &Self::Cell, change: impl FnMut(Self) -> Self) -> Self;
}

macro_rules! words {
    ($($word:ty: $cell:ty),*) => {$(
        impl HostWord for $word {
            type Cell = $cell;

            #[inline(always)]
            fn load(cell: &$cell) -> Self {
                cell.load(Relaxed)
            }

            #[inline(always)]
            fn store(self, cell: &$cell) {
                cell.store(self, Relaxed);
            }

            #[inline(always)]
            fn update(cell: &$cell, change: impl FnMut(Self) -> Self) -> Self {
                cell.update(Relaxed, Relaxed, change)
            }
        }
    )*};
}

words!(u8: AtomicU8, u16: AtomicU16, u32: AtomicU32, u64: AtomicU64);

/// Evaluates `$body` with `$word` as the [`HostWord`] for the scalar type `$ty`.
macro_rules! with_word {
    ($ty:expr, $word:ident => $body:expr) => {
        match $ty.size() {
            1 => {
                type $word = u8;
                $body
            }
            2 => {
                type $word = u16;
                $body
            }
            4 => {
                type $word = u32;
                $body
            }
            _ => {
                type $word = u64;
                $body
            }
        }
    };
}
pub(crate) use with_word;

/// As on a GPU, shared memory does not start as zeros.
const JUNK: u64 = 0x0101_0101_0101_0101;

/// Where an array is.
enum Region {
    /// In a buffer, with the size of its scalars, for which it is aligned.
    Buffer { start: *const u8, len: usize, scalar_size: usize },
    /// In this many bytes that no other thread has.
    Private(Box<[AtomicU64]>, usize),
}

impl Region {
    fn private(bytes: usize) -> Self {
        Self::filled(bytes, JUNK)
    }

    #[inline(always)]
    fn cells<W: HostWord>(&self) -> &[W::Cell] {
        let (start, len) = match *self {
            Self::Buffer { start, len, scalar_size } => {
                assert!(scalar_size == size_of::<W>());
                (start, len)
            }
            Self::Private(ref words, bytes) => (words.as_ptr().cast(), bytes / size_of::<W>()),
        };
        // SAFETY: the memory is aligned and alive. Other threads use a buffer's bytes only as atomics of the same size,
        // since two views of it use different bytes.
        unsafe { std::slice::from_raw_parts(start.cast(), len) }
    }

    /// It leaves alone the cells to which nothing is added, which may not be the kernel's.
    fn add<W: HostWord>(&self, sums: &Self) {
        for (cell, sum) in self.cells::<W>().iter().zip(sums.cells::<W>().iter().map(W::load)) {
            if sum != W::zeroed() {
                W::update(cell, |old| W::decode(old.encode().wrapping_add(sum.encode())));
            }
        }
    }

    fn filled(bytes: usize, word: u64) -> Self {
        Self::Private((0..bytes.div_ceil(8)).map(|_| AtomicU64::new(word)).collect(), bytes)
    }
}

/// A local array has the first scalar of every item, then the second of every item, and so on.
pub(crate) struct Memory {
    regions: Vec<Region>,
    /// The buffers whose places private sums have taken.
    set_aside: Vec<(ArrayId, Region)>,
}

impl Memory {
    /// For groups of so many `items`. The arrays that a launch supplies are empty.
    pub(crate) fn new(arrays: &[Array], items: usize) -> Self {
        let region = |array: &Array| {
            let len = match &array.space {
                Space::Input | Space::Output | Space::SharedSlice => 0,
                Space::Constant(table) => table.len(),
                Space::Shared(len) => *len,
                Space::Local(len) => len * items,
            };
            Region::private(len * array.ty.size())
        };
        let memory = Self { regions: arrays.iter().map(region).collect(), set_aside: Vec::new() };
        for (id, array) in arrays.iter().enumerate() {
            if let Space::Constant(table) = &array.space {
                with_word!(array.ty, W => for (bits, cell) in table.iter().zip(memory.cells::<W>(ArrayId(id))) {
                    W::decode(*bits).store(cell);
                });
            }
        }
        memory
    }

    /// Puts a launch's slices in the place of their arrays.
    ///
    /// # Safety
    /// The arguments match the parameters. While this memory lives, their buffers do, and the scalars that the kernel
    /// uses have no access but its own, unless all accesses read.
    pub(crate) unsafe fn supply(&mut self, arrays: &[Array], params: &[Param], args: &[Arg]) {
        for (param, arg) in params.iter().zip(args) {
            let (Param::Input(slice) | Param::Output(slice) | Param::Shared(slice)) = param else {
                continue;
            };
            for view in &slice.views {
                let scalar_size = arrays[view.0].ty.size();
                self.regions[view.0] = match *arg {
                    // The address of an empty buffer may be null.
                    Arg::Buffer { start, len: len @ 1.. } => Region::Buffer {
                        start: start.pointer().0.cast(),
                        len: len as usize * slice.element_size / scalar_size,
                        scalar_size,
                    },
                    Arg::Shared { len, .. } => Region::private(len as usize * slice.element_size),
                    _ => Region::private(0),
                };
            }
        }
    }

    /// The scalars of an array, which have the size of `W`.
    #[inline(always)]
    pub(crate) fn cells<W: HostWord>(&self, array: ArrayId) -> &[W::Cell] {
        self.regions[array.0].cells::<W>()
    }

    /// Gives a buffer of at most `max_len` integers a private stand-in of zeros, until [`Memory::deliver_sums`].
    pub(crate) fn sum_apart(&mut self, array: ArrayId, max_len: usize) {
        if let Region::Buffer { len, scalar_size, .. } = self.regions[array.0]
            && len <= max_len
        {
            let buffer =
                std::mem::replace(&mut self.regions[array.0], Region::filled(len * scalar_size, 0));
            self.set_aside.push((array, buffer));
        }
    }

    /// Adds each stand-in to its buffer.
    pub(crate) fn deliver_sums(&mut self) {
        for (array, buffer) in self.set_aside.drain(..) {
            let sums = &self.regions[array.0];
            match buffer {
                Region::Buffer { scalar_size: 4, .. } => buffer.add::<u32>(sums),
                _ => buffer.add::<u64>(sums),
            }
        }
    }

    /// Whether no other thread can use an array.
    pub(crate) fn is_private(&self, array: ArrayId) -> bool {
        matches!(self.regions[array.0], Region::Private(..))
    }
}
