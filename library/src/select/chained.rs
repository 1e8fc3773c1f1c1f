//! One pass: each group holds a block of values, announces how many it keeps, and adds up what the earlier groups keep.
//!
//! That is Merrill and Garland's decoupled look-back. No device promises that an earlier group ever runs, so a group that
//! has waited long enough counts the missing block itself, as Smith, Levien and Owens proposed.

use anabranch::prelude::*;
use anabranch::{Data, DeviceKind, Pod, Result};

use super::round::Round;
use crate::spans::{Map, own_span};
use crate::steps::Steps;

/// The number of elements that a lane holds. With smaller blocks, the counts could not be passed on quickly enough.
const WIDTH: usize = 32;

const MAX_SUBGROUPS: usize = 8;

/// A block's state is zero, or a count with one of these: of the block alone, or of all blocks up to its end.
const OF_BLOCK: u32 = 1 << 30;
const OF_ALL: u32 = 1 << 31;

/// How often a group reads a state that is zero before it counts that block.
const PATIENCE: u32 = 128;

/// A CPU runs far-apart groups side by side, so it would count much twice.
pub(super) fn suits<T>(steps: &Steps<'_>, len: usize) -> bool {
    steps.device().kind() == DeviceKind::Gpu
        && steps.subgroups() <= MAX_SUBGROUPS
        && size_of::<T>() <= 8
        && (steps.group_size() * WIDTH..OF_BLOCK as usize).contains(&len)
}

#[track_caller]
pub(super) fn select<T: Pod + Data>(
    steps: &mut Steps<'_>,
    values: &Buffer<T>,
    keep: DeviceFn<impl Map<T, bool>>,
    kept: &Buffer<T>,
    count: &Buffer<u64>,
) -> Result<Event> {
    let states = steps.zeros(values.len().div_ceil(steps.group_size() * WIDTH))?;
    steps.launch(keep_blocks(values, keep, &states, kept, count), states.len(), steps.group_size())
}

/// How many values the blocks before the group's own keep. Each lane of a subgroup looks at one block.
#[device]
fn look_back<T: Data>(values: &[T], keep: impl Fn(T) -> bool, states: &[Atomic<u32>]) -> u32 {
    let (lane, mut end, mut before, mut tries) = (subgroup_lane(), group_id(), 0, 0);
    loop {
        let state = states.get(end.wrapping_sub(1 + lane)).map_or(OF_ALL, |state| state.load());
        let known = subgroup_ballot(state != 0).trailing_ones() as usize;
        let needed = subgroup_ballot(state >= OF_ALL).trailing_zeros() as usize + 1;
        before += subgroup_sum(if lane < known.min(needed) { state % OF_BLOCK } else { 0 });
        if needed <= known {
            return before;
        }
        (end, tries) = (end - known, if known == 0 { tries + 1 } else { 0 });
        if tries >= PATIENCE {
            end -= 1;
            let (len, mut own) = (group_size() * WIDTH, 0);
            #[unroll(1)]
            for at in (lane..len).step_by(subgroup_size()) {
                own += values.get(end * len + at).map_or(0, |value| u32::from(keep(*value)));
            }
            before += subgroup_sum(own);
        }
    }
}

#[kernel]
fn keep_blocks<T: Pod + Data, Keep: Fn(T) -> bool>(
    values: &[T],
    keep: DeviceFn<Keep>,
    states: &[Atomic<u32>],
    kept: &mut [T],
    count: &mut [u64],
) {
    // First what each subgroup keeps, and then where that starts.
    let mut starts = shared::<u32, MAX_SUBGROUPS>();
    let (round, lane) = (Round::<T, WIDTH>::load(values, own_span(), &*keep), subgroup_lane());
    let own = round.count();
    if lane == 0 {
        starts[subgroup_id()] = own;
    }
    barrier();
    if subgroup_id() == 0 {
        let total = starts[..subgroup_count()].iter().sum::<u32>();
        if lane == 0 {
            states[group_id()].store(OF_BLOCK | total);
        }
        let mut next = look_back(values, &*keep, states);
        subgroup_barrier();
        if lane == 0 {
            states[group_id()].store(OF_ALL | (next + total));
            for start in &mut starts[..subgroup_count()] {
                (*start, next) = (next, next + *start);
            }
            if group_id() + 1 == group_count() {
                count[0] = next.into();
            }
        }
    }
    barrier();
    round.store(kept, starts[subgroup_id()] as usize);
}
