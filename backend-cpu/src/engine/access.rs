//! The routines that load and store.
//!
//! The first input is an index. The kernel has checked it in the active lanes, so a panic here would be a bug in the compiler.

use anabranch_ir::{ArrayId, Encode, ScalarType};

use super::group::{Group, Operands, Routine};
use super::isa::Isa;
use super::mask::{BLOCK, Block};
use super::patterns::Pattern;
use super::registers::{Lane, Value};
use crate::memory::{HostWord, with_word};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Place {
    pub(super) array: ArrayId,
    /// The type of the index: `U64`, `U32` or `I32`.
    pub(super) index: ScalarType,
    /// What is added to the index, in 64 bits.
    pub(super) shift: u64,
}

/// The positions that lanes access.
enum Positions<'a> {
    Same(usize),
    /// A pattern's offsets from here.
    From(usize, &'a Pattern),
    Scattered,
}

impl Place {
    #[inline(always)]
    fn positions<'a>(self, group: &'a Group, operands: &Operands) -> Positions<'a> {
        let index = group.input(operands, 0);
        // The least index, and how much can be added to it before it wraps.
        let (least, room) = match self.index {
            ScalarType::U32 => {
                (u32::decode(index.bits).encode(), u32::MAX - u32::decode(index.bits))
            }
            ScalarType::I32 => {
                (i32::decode(index.bits).encode(), i32::MAX.abs_diff(i32::decode(index.bits)))
            }
            _ => (index.bits, u32::MAX),
        };
        let first = least.wrapping_add(self.shift) as usize;
        match index.form.pattern().map(|id| group.patterns.get(id)) {
            None if index.is_uniform() => Positions::Same(first),
            Some(pattern) if pattern.span <= room.into() => Positions::From(first, pattern),
            _ => Positions::Scattered,
        }
    }

    /// The position that all lanes access, if they are known to have one.
    pub(super) fn shared_position(self, group: &Group, operands: &Operands) -> Option<usize> {
        if let Positions::Same(at) = self.positions(group, operands) { Some(at) } else { None }
    }

    /// Calls `access` with each active lane's block, its place in that, and its position in the array.
    #[inline(always)]
    pub(super) fn for_each_lane(
        self,
        group: &Group,
        operands: &Operands,
        access: impl Fn(usize, usize, usize),
    ) {
        #[inline(always)]
        fn with<I: Lane>(
            group: &Group,
            operands: &Operands,
            shift: u64,
            access: impl Fn(usize, usize, usize),
        ) {
            let indices = group.source::<I>(operands, 0);
            for block in group.active.blocks() {
                let indices = indices.cells(block);
                group.active.for_each_in(
                    block,
                    #[inline(always)]
                    |lane| {
                        access(
                            block,
                            lane,
                            indices[lane].get().encode().wrapping_add(shift) as usize,
                        )
                    },
                );
            }
        }
        match self.index {
            ScalarType::U32 => with::<u32>(group, operands, self.shift, access),
            ScalarType::I32 => with::<i32>(group, operands, self.shift, access),
            _ => with::<u64>(group, operands, self.shift, access),
        }
    }
}

pub(super) fn load(place: Place, ty: ScalarType, isa: Isa) -> Routine {
    with_word!(ty, W => Box::new(move |group, operands| {
        let (cells, mut result) = (group.memory.cells::<W>(place.array), Value::VARYING);
        match place.positions(group, operands) {
            Positions::Same(at) => result = Value::uniform(W::load(&cells[at]).encode()),
            Positions::From(first, pattern) => {
                isa.run(#[inline(always)] || load_by_pattern::<W>(group, operands, cells, first, pattern))
            }
            Positions::Scattered => isa.run(#[inline(always)] || {
                let (cells, output) = (cells, group.registers.storage::<W>(operands.output));
                place.for_each_lane(group, operands, #[inline(always)] move |block, lane, at| {
                    output[block].as_array_of_cells()[lane].set(W::load(&cells[at]));
                });
            }),
        }
        group.registers.set(operands.output, result);
    }))
}

#[inline(always)]
fn load_by_pattern<W: HostWord>(
    group: &Group,
    operands: &Operands,
    cells: &[W::Cell],
    first: usize,
    pattern: &Pattern,
) {
    let (active, isa, output) =
        (&group.active, group.isa, group.registers.storage::<W>(operands.output));
    let start = |block: usize| first.wrapping_add(pattern.starts[block] as usize);
    let mut rest = active.blocks();
    /// Loads the blocks whose runs lie within the array with vectors, and leaves the others.
    macro_rules! in_steps_of {
        ($step:literal) => {
            rest.retain(
                #[inline(always)]
                |block| match cells
                    .get(start(block)..)
                    .and_then(<[_]>::first_chunk::<{ $step * BLOCK }>)
                {
                    Some(run) if isa.can_load_gaps() || ($step == 1 && active.has_whole(block)) => {
                        output[block].set(every_nth::<W, $step>(isa, run));
                        false
                    }
                    _ => true,
                },
            )
        };
    }
    match pattern.step {
        Some(0) => rest
            .by_ref()
            .for_each(|block| output[block].set([W::load(&cells[start(block)]); BLOCK])),
        Some(1) => in_steps_of!(1),
        Some(2) => in_steps_of!(2),
        Some(3) => in_steps_of!(3),
        Some(4) => in_steps_of!(4),
        _ => {}
    }
    for block in rest {
        let (offsets, results) = (&pattern.offsets[block], output[block].as_array_of_cells());
        active.for_each_in(
            block,
            #[inline(always)]
            |lane| {
                results[lane].set(W::load(&cells[first.wrapping_add(offsets[lane] as usize)]));
            },
        );
    }
}

/// `run` has `STEP` blocks.
#[inline(always)]
fn every_nth<W: HostWord, const STEP: usize>(isa: Isa, run: &[W::Cell]) -> Block<W> {
    let (mut all, mut picked) = ([[W::zeroed(); BLOCK]; STEP], [W::zeroed(); BLOCK]);
    for (block, cells) in all.iter_mut().zip(run.as_chunks().0) {
        *block = isa.load(cells);
    }
    for (lane, word) in picked.iter_mut().enumerate() {
        *word = all.as_flattened()[lane * STEP];
    }
    picked
}

/// The second input is the value. Where lanes have the same index, the last one's stays.
pub(super) fn store(place: Place, ty: ScalarType, isa: Isa) -> Routine {
    with_word!(ty, W => Box::new(move |group, operands| {
        let cells = group.memory.cells::<W>(place.array);
        match place.positions(group, operands) {
            Positions::Same(at) => group.lane::<W>(operands.inputs[1], group.active.last_lane()).store(&cells[at]),
            Positions::From(first, pattern) => {
                isa.run(#[inline(always)] || store_by_pattern::<W>(group, operands, cells, first, pattern))
            }
            Positions::Scattered => isa.run(#[inline(always)] || {
                let (cells, values) = (cells, group.source::<W>(operands, 1));
                place.for_each_lane(group, operands, #[inline(always)] move |block, lane, at| {
                    values.cells(block)[lane].get().store(&cells[at]);
                });
            }),
        }
    }))
}

#[inline(always)]
fn store_by_pattern<W: HostWord>(
    group: &Group,
    operands: &Operands,
    cells: &[W::Cell],
    first: usize,
    pattern: &Pattern,
) {
    let (active, isa, values) = (&group.active, group.isa, group.source::<W>(operands, 1));
    let are_consecutive = pattern.step == Some(1);
    for block in active.blocks() {
        if are_consecutive
            && active.has_whole(block)
            && let Some(run) =
                cells[first.wrapping_add(pattern.starts[block] as usize)..].first_chunk()
        {
            isa.store(values.block(block), run);
        } else {
            let (offsets, values) = (&pattern.offsets[block], values.cells(block));
            active.for_each_in(
                block,
                #[inline(always)]
                |lane| {
                    values[lane].get().store(&cells[first.wrapping_add(offsets[lane] as usize)]);
                },
            );
        }
    }
}
