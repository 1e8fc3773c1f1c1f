//! A buffer as a kernel's items see it.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64};

use anabranch_core::backend::Address;
use anabranch_ir::ScalarType;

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
    pub(crate) fn gather(self, indices: &mut [u64]) {
        with_cells!(self, cells => for index in indices {
            *index = cells[*index as usize].load(Relaxed) as _;
        });
    }

    pub(crate) fn scatter(self, stores: impl Iterator<Item = (u64, u64)>) {
        with_cells!(self, cells => for (index, value) in stores {
            cells[index as usize].store(value as _, Relaxed);
        });
    }

    pub(crate) fn fetch_add(self, index: u64, value: u64) -> u64 {
        with_cells!(self, cells => cells[index as usize].fetch_add(value as _, Relaxed) as _)
    }
}
