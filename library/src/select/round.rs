//! The values that a subgroup takes at once.

use anabranch::Data;
use anabranch::prelude::*;

/// Neighbouring lanes have neighbouring values, so that they store to neighbouring places too. `WIDTH` is at most 32.
#[device]
pub(super) struct Round<T, const WIDTH: usize> {
    values: [T; WIDTH],
    /// A bit for each of this lane's values that is kept.
    marks: u32,
}

#[device]
impl<T: Data, const WIDTH: usize> Round<T, WIDTH> {
    /// The round with this number, of values that are not empty.
    pub(super) fn load(all: &[T], number: usize, keep: impl Fn(T) -> bool) -> Self {
        let lanes = subgroup_size();
        let start = number * WIDTH * lanes;
        let first = start + subgroup_lane();
        let (values, present): ([T; WIDTH], u32) = if start + WIDTH * lanes <= all.len() {
            (std::array::from_fn(|i| all[first + i * lanes]), WIDTH as u32)
        } else {
            let any = all[0];
            let load = |i: usize| all.get(first + i * lanes).copied().unwrap_or(any);
            (std::array::from_fn(load), all.len().saturating_sub(first).div_ceil(lanes) as u32)
        };
        let mut marks = 0;
        #[unroll]
        for (i, value) in values.into_iter().enumerate() {
            marks |= u32::from(keep(value)) << i;
        }
        Self { values, marks: marks & ((1u64 << present) - 1) as u32 }
    }

    /// How many the subgroup keeps.
    pub(super) fn count(&self) -> u32 {
        subgroup_sum(self.marks.count_ones())
    }

    /// Stores those from `start` on, and gives the place after them.
    pub(super) fn store(self, kept: &mut [T], start: usize) -> usize {
        let (lower_lanes, mut stored) = ((1u64 << subgroup_lane()) - 1, 0);
        let len = kept.len();
        let rest = &mut kept[start.min(len)..];
        #[unroll]
        for (i, value) in self.values.into_iter().enumerate() {
            let is_kept = self.marks >> i & 1 == 1;
            let keepers = subgroup_ballot(is_kept);
            let place = (stored + (keepers & lower_lanes).count_ones()) as usize;
            if is_kept && let Some(slot) = rest.get_mut(place) {
                *slot = value;
            }
            stored += keepers.count_ones();
        }
        start + stored as usize
    }
}
