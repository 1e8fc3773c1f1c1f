//! The groups of a launch.

use anabranch_core::backend::Grid;
use anabranch_ir::MAX_GROUP_SIZE;

/// In smaller groups, choosing an instruction costs far more than running it.
const MIN_WIDTH: usize = 64;

pub(crate) fn group_count(grid: &Grid) -> u64 {
    grid.groups.map(u64::from).iter().product()
}

pub(crate) fn item_count(grid: &Grid) -> u64 {
    grid.items.into_iter().fold(1, u64::saturating_mul)
}

/// A group's position along each axis, with x counting fastest.
pub(crate) fn group_id(grid: &Grid, index: u64) -> [u64; 3] {
    let [across, down, _] = grid.groups.map(u64::from);
    [index % across, index / across % down, index / across / down]
}

/// The number of items that a group has along each axis. The last groups may have fewer than their size.
pub(crate) fn extent_of(grid: &Grid, id: [u64; 3]) -> [u64; 3] {
    let size = grid.group_size.map(u64::from);
    [0, 1, 2].map(|axis| size[axis].min(grid.items[axis] - id[axis] * size[axis]))
}

/// The same items in groups of about `width`, with long rows. The engine takes a `block` of items at once.
pub(crate) fn regrouped(grid: &Grid, width: usize, block: usize) -> Option<Grid> {
    let block = block as u64;
    let (mut regrouped, mut room) = (*grid, 1u64 << width.clamp(MIN_WIDTH, MAX_GROUP_SIZE).ilog2());
    for (axis, items) in grid.items.into_iter().enumerate() {
        // Groups are equal if they can be, and the rows of most have whole blocks.
        let even = items.div_ceil(items.div_ceil(room));
        let size = if axis == 0 && even > block { even.next_multiple_of(block) } else { even };
        (regrouped.groups[axis], regrouped.group_size[axis]) =
            (items.div_ceil(size).try_into().ok()?, size as u32);
        room /= size;
    }
    Some(regrouped)
}
