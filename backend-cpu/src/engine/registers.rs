//! A group's registers, each of which has a scalar for every lane in the cheapest form that fits.

use std::cell::Cell;

use anabranch_ir::Encode;
use bytemuck::Pod;

use super::mask::{BLOCK, BLOCKS, Block};
use super::patterns::PatternId;

/// A type that the engine computes with. A `bool` is a `u8`.
pub(super) trait Lane: Encode + Pod + PartialOrd + Send + Sync {}

impl<T: Encode + Pod + PartialOrd + Send + Sync> Lane for T {}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Register(pub(super) u32);

impl Register {
    #[inline(always)]
    pub(super) fn index(self) -> usize {
        self.0 as usize
    }
}

/// How lanes get their scalars. It is one integer and no enum, so that a [`Value`] travels in two of the host's registers.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Form(u32);

impl Form {
    /// All lanes have the value's bits.
    pub(super) const UNIFORM: Self = Self(0);
    /// Each lane has a scalar of its own in the register's storage.
    pub(super) const VARYING: Self = Self(1);

    /// Each lane has the value's bits plus its offset in a pattern, wrapped. Only integers of 32 and 64 bits take it.
    pub(super) fn offset(pattern: PatternId) -> Self {
        Self(pattern.0 + 2)
    }

    #[inline(always)]
    pub(super) fn pattern(self) -> Option<PatternId> {
        self.0.checked_sub(2).map(PatternId)
    }
}

/// What a register holds. Only as many `bits` count as its type has.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Value {
    pub(super) bits: u64,
    pub(super) form: Form,
}

impl Value {
    pub(super) const VARYING: Self = Self { bits: 0, form: Form::VARYING };

    #[inline(always)]
    pub(super) fn uniform(bits: u64) -> Self {
        Self { bits, form: Form::UNIFORM }
    }

    #[inline(always)]
    pub(super) fn is_uniform(self) -> bool {
        matches!(self.form, Form::UNIFORM)
    }

    #[inline(always)]
    pub(super) fn is_varying(self) -> bool {
        matches!(self.form, Form::VARYING)
    }

    #[inline(always)]
    pub(super) fn plus(self, bits: u64) -> Self {
        Self { bits: self.bits.wrapping_add(bits), ..self }
    }
}

/// A register's storage. Only the blocks that the group has are its own.
pub(super) type Storage<T> = [Cell<Block<T>>; BLOCKS];

/// An operand's blocks.
#[derive(Clone, Copy)]
pub(super) struct Source<'a, T> {
    storage: &'a Storage<T>,
    /// Zero if the first blocks stand for all. So one loop serves uniform operands too.
    block_bits: usize,
}

impl<'a, T: Lane> Source<'a, T> {
    #[inline(always)]
    pub(super) fn new(storage: &'a Storage<T>, is_uniform: bool) -> Self {
        Self { storage, block_bits: if is_uniform { 0 } else { BLOCKS - 1 } }
    }

    #[inline(always)]
    pub(super) fn block(self, block: usize) -> Block<T> {
        self.storage[block & self.block_bits].get()
    }

    /// The two blocks from an even one on.
    #[inline(always)]
    pub(super) fn pair(self, first: usize) -> &'a [Cell<Block<T>>; 2] {
        &self.storage.as_chunks().0[(first & self.block_bits) / 2]
    }

    #[inline(always)]
    pub(super) fn cells(self, block: usize) -> &'a Block<Cell<T>> {
        self.storage[block & self.block_bits].as_array_of_cells()
    }

    /// A cell for each lane. The operand is not uniform.
    #[inline(always)]
    pub(super) fn all_cells(self) -> &'a [Cell<T>; BLOCKS * BLOCK] {
        // SAFETY: a cell of an array is laid out as an array of cells.
        unsafe { &*self.storage.as_ptr().cast() }
    }

    #[inline(always)]
    pub(super) fn lane(self, lane: usize) -> T {
        self.cells(lane / BLOCK)[lane % BLOCK].get()
    }
}

#[derive(Clone)]
#[repr(align(64))]
struct CacheLine(#[expect(dead_code, reason = "it is read as storage")] Cell<[u8; 64]>);

#[derive(Clone, Copy)]
struct Slot {
    value: Value,
    /// The line at which its storage starts.
    line: usize,
}

/// A thread keeps these from launch to launch.
#[derive(Default)]
pub(super) struct Registers {
    slots: Vec<Slot>,
    /// There is room for the widest [`Storage`] from the line of every slot on.
    lines: Vec<CacheLine>,
}

impl Registers {
    /// Makes registers for scalars of these sizes in so many blocks, which all hold zero. One of size 0 has no storage.
    pub(super) fn reset(&mut self, sizes: &[u8], blocks: usize) {
        let lines = |bytes: usize| bytes.div_ceil(size_of::<CacheLine>());
        let mut end = 0;
        self.slots.clear();
        self.slots.extend(sizes.iter().map(|&size| {
            let line = end;
            // Storage that lay a power of two apart would compete for the same sets of the cache.
            end += if size == 0 {
                0
            } else {
                lines(usize::from(size) * BLOCK * blocks.next_multiple_of(2)) | 1
            };
            Slot { value: Value::uniform(0), line }
        }));
        let needed = end + lines(size_of::<Storage<u64>>());
        self.lines.resize(needed.max(self.lines.len()), CacheLine(Cell::new([0; 64])));
    }

    #[inline(always)]
    pub(super) fn get(&self, register: Register) -> Value {
        self.slots[register.index()].value
    }

    #[inline(always)]
    pub(super) fn set(&mut self, register: Register, value: Value) {
        self.slots[register.index()].value = value;
    }

    #[inline(always)]
    pub(super) fn storage<T: Lane>(&self, register: Register) -> &Storage<T> {
        const { assert!(size_of::<T>() <= size_of::<u64>()) };
        let line = self.slots[register.index()].line;
        // SAFETY: the lines have room for it and are aligned, both are cells, and any bits are a `T`.
        unsafe { &*self.lines.as_ptr().add(line).cast() }
    }
}
