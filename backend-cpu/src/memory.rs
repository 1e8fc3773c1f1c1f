//! The arrays of a kernel, as a group's items see them.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64};

use anabranch_core::backend::Address;
use anabranch_ir::{ScalarType, Space};

/// An array's scalars. Indices and values are one for each item, or one for them all.
pub(crate) enum Storage<'a> {
    Global(Global<'a>),
    Constant(&'a [u64]),
    Shared(Vec<u64>),
    /// Every item's array of this length, one after another.
    Local(Vec<u64>, usize),
}

impl<'a> Storage<'a> {
    /// What a launch supplies starts out empty.
    pub(crate) fn new(space: &'a Space, items: usize) -> Self {
        match space {
            Space::Input | Space::Output | Space::SharedSlice => Self::Constant(&[]),
            Space::Constant(values) => Self::Constant(values),
            // As on a GPU, it does not start as zeros.
            Space::Shared(len) => Self::Shared(vec![1; *len]),
            Space::Local(len) => Self::Local(vec![0; len * items], *len),
        }
    }

    /// Replaces each index with the scalar of type `ty` at it.
    pub(crate) fn gather(&self, items: &[u32], indices: &mut Vec<u64>, ty: ScalarType) {
        match self {
            Self::Global(buffer) => {
                buffer.gather(indices);
                if ty.is_signed() {
                    indices.iter_mut().for_each(|bits| *bits = ty.wrap(*bits));
                }
            }
            Self::Constant(table) => indices.iter_mut().for_each(|at| *at = table[*at as usize]),
            Self::Shared(shared) => indices.iter_mut().for_each(|at| *at = shared[*at as usize]),
            Self::Local(all, len) => {
                indices.resize(items.len(), indices[0]);
                let load =
                    |(at, &item): (&mut u64, &u32)| *at = all[item as usize * len + *at as usize];
                indices.iter_mut().zip(items).for_each(load);
            }
        }
    }

    pub(crate) fn scatter(&mut self, items: &[u32], indices: &[u64], values: &[u64]) {
        let stores =
            indices.iter().copied().cycle().zip(values.iter().copied().cycle()).take(items.len());
        match self {
            Self::Global(buffer) => buffer.scatter(stores),
            Self::Shared(shared) => {
                stores.for_each(|(index, value)| shared[index as usize] = value)
            }
            Self::Local(all, len) => stores.zip(items).for_each(|((index, value), &item)| {
                all[item as usize * *len + index as usize] = value;
            }),
            Self::Constant(_) => {}
        }
    }

    /// Changes a scalar indivisibly, and returns its old bits.
    pub(crate) fn update(&mut self, index: u64, change: impl Fn(u64) -> u64) -> u64 {
        match self {
            Self::Global(buffer) => buffer.update(index, change),
            Self::Shared(shared) => {
                let new = change(shared[index as usize]);
                std::mem::replace(&mut shared[index as usize], new)
            }
            Self::Constant(_) | Self::Local(..) => 0,
        }
    }
}

/// A buffer's scalars. They are atomics because groups run on several threads and may race.
#[derive(Clone, Copy)]
pub(crate) enum Global<'a> {
    One(&'a [AtomicU8]),
    Two(&'a [AtomicU16]),
    Four(&'a [AtomicU32]),
    Eight(&'a [AtomicU64]),
}

macro_rules! with_cells {
    ($global:expr, $cells:ident => $body:expr) => {
        match $global {
            Global::One($cells) => $body,
            Global::Two($cells) => $body,
            Global::Four($cells) => $body,
            Global::Eight($cells) => $body,
        }
    };
}

impl Global<'_> {
    /// # Safety
    /// The `size` bytes at `start` are aligned for `ty` and stay alive. If this launch writes them,
    /// nothing else uses them; if not, nothing writes them.
    pub(crate) unsafe fn new(start: Address, size: usize, ty: ScalarType) -> Self {
        let (first, len) = (start.block.0.wrapping_byte_add(start.offset), size / ty.size());
        // SAFETY: passed on to the caller. An empty buffer, whose address may be null, is set aside.
        unsafe {
            match ty.size() {
                _ if len == 0 => Self::One(&[]),
                1 => Self::One(std::slice::from_raw_parts(first.cast(), len)),
                2 => Self::Two(std::slice::from_raw_parts(first.cast(), len)),
                4 => Self::Four(std::slice::from_raw_parts(first.cast(), len)),
                _ => Self::Eight(std::slice::from_raw_parts(first.cast(), len)),
            }
        }
    }

    /// Replaces each index with the scalar at it, zero-extended.
    fn gather(self, indices: &mut [u64]) {
        with_cells!(self, cells => for index in indices {
            *index = cells[*index as usize].load(Relaxed) as _;
        });
    }

    fn scatter(self, stores: impl Iterator<Item = (u64, u64)>) {
        with_cells!(self, cells => for (index, value) in stores {
            cells[index as usize].store(value as _, Relaxed);
        });
    }

    fn update(self, index: u64, change: impl Fn(u64) -> u64) -> u64 {
        with_cells!(self, cells => {
            let changed = cells[index as usize].fetch_update(Relaxed, Relaxed, |old| Some(change(old as _) as _));
            changed.unwrap_or_else(|old| old) as _
        })
    }
}
