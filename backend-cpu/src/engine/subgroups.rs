//! The routines in which the lanes of a subgroup exchange values. All of its lanes are active.

use anabranch_ir::{ArrayId, MAX_GROUP_SIZE, MatrixUnits, ScalarType};

use super::group::{Group, Operands, Routine, SPARE_RESULT};
use super::isa::{Isa, lanes_where};
use super::mask::{BLOCK, map};
use super::registers::Value;
use crate::memory::with_word;
use crate::tiles::Layout;

/// For subgroups of `width` lanes.
pub(super) fn ballot(width: usize) -> Routine {
    Box::new(move |group, operands| {
        let (holds, output) =
            (group.source::<u8>(operands, 0), group.registers.storage::<u64>(operands.output));
        let (mut common, mut differ) = (None, false);
        // Narrower subgroups have one lane, and no ballots.
        let blocks = width.div_ceil(BLOCK);
        let ballot = |block: usize| {
            let first = block - block % blocks;
            let bits = |block: usize| {
                u64::from(lanes_where(holds.block(block)) & group.active.bits(block))
            };
            (first..first + blocks).rfold(0, |higher, block| higher << BLOCK | bits(block))
        };
        for block in group.active.blocks() {
            let ballot = ballot(block);
            differ |= *common.get_or_insert(ballot) != ballot;
        }
        if differ {
            group.active.blocks().for_each(|block| output[block].set([ballot(block); BLOCK]));
        }
        let uniform = common.filter(|_| !differ).map(Value::uniform);
        group.registers.set(operands.output, uniform.unwrap_or(Value::VARYING));
    })
}

/// The inputs are a value and a lane as a `u32`, and `width` is a power of two.
pub(super) fn shuffle(width: usize, ty: ScalarType, isa: Isa) -> Routine {
    with_word!(ty, W => isa.routine(#[inline(always)] move |group: &mut Group, operands: &Operands| {
        let offered = group.input(operands, 0);
        if offered.is_uniform() {
            return group.registers.set(operands.output, offered);
        }
        let (offered, wanted) = (group.source::<W>(operands, 0), group.source::<u32>(operands, 1));
        let (offered, results) = (offered.all_cells(), group.registers.storage::<W>(SPARE_RESULT));
        for block in group.active.blocks() {
            let first = (block * BLOCK) & !(width - 1);
            let lanes = map(wanted.block(block), |it| it & (width as u32 - 1) | first as u32);
            for (result, lane) in results[block].as_array_of_cells().iter().zip(lanes) {
                result.set(offered[lane as usize % MAX_GROUP_SIZE].get());
            }
        }
        group.deliver::<W>(operands.output);
    }))
}

/// Multiplies tiles whose words are in a local array, of which the second half has the sums.
pub(super) fn multiply_tiles(words: ArrayId, ty: ScalarType, units: MatrixUnits) -> Routine {
    let layout = Layout::of(units);
    Box::new(move |group, _| {
        let (cells, items, lanes) =
            (group.memory.cells::<u32>(words), group.present.last_lane() + 1, layout.lanes);
        group.isa.run(
            #[inline(always)]
            || {
                for first in (0..items).step_by(lanes) {
                    let mut words = [0; _];
                    let own = || {
                        cells.chunks(items).flat_map(|all| all[first..first + lanes].as_chunks().0)
                    };
                    for (block, cells) in words.as_chunks_mut().0.iter_mut().zip(own()) {
                        *block = group.isa.load::<u32>(cells);
                    }
                    layout.multiply(ty, &mut words);
                    for (block, cells) in words.as_chunks().0.iter().zip(own()) {
                        group.isa.store::<u32>(*block, cells);
                    }
                }
            },
        );
    })
}
