//! Sets of a group's items. The engine gives each item a *lane*, its rank, and computes a *block* of lanes at a time.

use std::ops::Range;

use anabranch_ir::MAX_GROUP_SIZE;
use bytemuck::Pod;

use crate::memory::HostWord;

/// A bit for each lane of a block.
pub(super) type LaneBits = u16;

/// The number of lanes in a block, and the most blocks in a group.
pub(crate) const BLOCK: usize = LaneBits::BITS as usize;
pub(super) const BLOCKS: usize = MAX_GROUP_SIZE / BLOCK;

pub(super) type Block<T> = [T; BLOCK];

/// Unlike `array::map`, this is always inlined, and so compiled for the instructions of its caller.
#[inline(always)]
pub(super) fn map<A: Copy, R: Pod>(block: Block<A>, function: impl Fn(A) -> R) -> Block<R> {
    let mut results = [R::zeroed(); BLOCK];
    for lane in 0..BLOCK {
        results[lane] = function(block[lane]);
    }
    results
}

/// All ones in the lanes whose bits are set, and zeros in the others.
#[inline(always)]
pub(super) fn spread<W: HostWord>(bits: LaneBits) -> Block<W> {
    let mut words = [W::zeroed(); BLOCK];
    for (lane, word) in words.iter_mut().enumerate() {
        // Tested in words, which a vector holds as many of as of the results.
        let (part, bit) = (lane / (8 * size_of::<W>()), lane % (8 * size_of::<W>()));
        let part = W::decode(u64::from(bits) >> (part * 8 * size_of::<W>()));
        *word = W::decode(if part & W::decode(1 << bit) == W::zeroed() { 0 } else { u64::MAX });
    }
    words
}

/// The positions of the bits that are set, from the lowest.
#[derive(Clone, Copy)]
pub(super) struct Ones<const LIMIT: usize>(u64);

impl<const LIMIT: usize> Ones<LIMIT> {
    #[inline(always)]
    pub(super) fn retain(&mut self, keep: impl Fn(usize) -> bool) {
        for position in Self(std::mem::take(&mut self.0)) {
            if keep(position) {
                self.0 |= 1 << position;
            }
        }
    }
}

impl<const LIMIT: usize> Iterator for Ones<LIMIT> {
    type Item = usize;

    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        // The remainder spares its users a check of their indices.
        let lowest = (self.0 != 0).then(|| self.0.trailing_zeros() as usize % LIMIT);
        self.0 &= self.0.wrapping_sub(1);
        lowest
    }
}

#[derive(Clone)]
pub(super) struct Mask {
    /// A bit for each block that has any lane here.
    blocks: u64,
    lanes: [LaneBits; BLOCKS],
}

impl Mask {
    pub(super) const EMPTY: Self = Self { blocks: 0, lanes: [0; BLOCKS] };

    /// None of the runs is empty.
    pub(super) fn of_runs(runs: impl Iterator<Item = Range<usize>>) -> Self {
        let mut mask = Self::EMPTY;
        for Range { start, end } in runs {
            for block in start / BLOCK..end.div_ceil(BLOCK) {
                let (before, after) = (
                    start.saturating_sub(block * BLOCK),
                    ((block + 1) * BLOCK).saturating_sub(end),
                );
                mask.lanes[block] |= LaneBits::MAX << before & LaneBits::MAX >> after;
                mask.blocks |= 1 << block;
            }
        }
        mask
    }

    #[inline(always)]
    pub(super) fn is_empty(&self) -> bool {
        self.blocks == 0
    }

    /// Unlike a derived `!=`, this calls no function.
    #[inline(always)]
    pub(super) fn differs_from(&self, other: &Self) -> bool {
        self.lanes.iter().zip(&other.lanes).fold(0, |any, (own, theirs)| any | own ^ theirs) != 0
    }

    /// The blocks that have any lane here.
    #[inline(always)]
    pub(super) fn blocks(&self) -> Ones<BLOCKS> {
        Ones(self.blocks)
    }

    /// The even blocks that have any lane here, or are followed by one that has.
    #[inline(always)]
    pub(super) fn pairs(&self) -> Ones<BLOCKS> {
        Ones((self.blocks | self.blocks >> 1) & 0x5555_5555_5555_5555)
    }

    #[inline(always)]
    pub(super) fn bits(&self, block: usize) -> LaneBits {
        self.lanes[block]
    }

    #[inline(always)]
    pub(super) fn has_whole(&self, block: usize) -> bool {
        self.lanes[block] == LaneBits::MAX
    }

    /// Calls `visit` with the position in a block of each of its lanes here.
    #[inline(always)]
    pub(super) fn for_each_in(&self, block: usize, mut visit: impl FnMut(usize)) {
        if self.has_whole(block) {
            for lane in 0..BLOCK {
                visit(lane);
            }
        } else {
            for lane in self.lanes_in(block) {
                visit(lane);
            }
        }
    }

    #[inline(always)]
    pub(super) fn lanes_in(&self, block: usize) -> Ones<BLOCK> {
        Ones(self.lanes[block].into())
    }

    pub(super) fn lanes(&self) -> impl Iterator<Item = usize> {
        self.blocks().flat_map(|block| self.lanes_in(block).map(move |lane| block * BLOCK + lane))
    }

    /// The mask must not be empty.
    pub(super) fn last_lane(&self) -> usize {
        let block = self.blocks.ilog2() as usize;
        block * BLOCK + self.lanes[block].ilog2() as usize
    }

    /// Keeps the lanes whose bits `holds` sets in each block, and returns the others.
    #[inline(always)]
    pub(super) fn split(&mut self, holds: impl Fn(usize) -> LaneBits) -> Self {
        let (mut others, mut kept) = (Self::EMPTY, 0);
        for block in self.blocks() {
            let (all, holds) = (self.lanes[block], holds(block));
            (self.lanes[block], others.lanes[block]) = (all & holds, all & !holds);
            kept |= u64::from(all & holds != 0) << block;
            others.blocks |= u64::from(all & !holds != 0) << block;
        }
        self.blocks = kept;
        others
    }

    /// Moves all lanes of `other` here.
    #[inline(always)]
    pub(super) fn take_from(&mut self, other: &mut Self) {
        self.blocks |= other.blocks;
        self.lanes.iter_mut().zip(other.lanes).for_each(|(own, theirs)| *own |= theirs);
        *other = Self::EMPTY;
    }
}
