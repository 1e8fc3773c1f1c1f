//! What the lanes of a subgroup do together.
//!
//! Every lane runs the bodies here, and `present` says whether it made the call. One that did not,
//! because it has returned or taken another branch, counts for nothing.

use anabranch_macros::{builtin, device};

use crate::data::Data;
use crate::fold::{MAX, MIN, SUM, combine, neutral};
use crate::number::Number;
use crate::position::group_items;
use crate::position::public::{subgroup_id, subgroup_lane, subgroup_size};

/// A bit for each lane of the subgroup that makes this call with `true`; lane 0 is the lowest.
#[builtin]
#[together(Subgroup, ballot(present, holds))]
pub fn subgroup_ballot(holds: bool) -> u64 {
    holds.into()
}

/// Whether any lane that makes this call passes `true`.
#[device]
pub fn subgroup_any(holds: bool) -> bool {
    subgroup_ballot(holds) != 0
}

/// Whether all lanes that make this call pass `true`.
#[device]
pub fn subgroup_all(holds: bool) -> bool {
    subgroup_ballot(!holds) == 0
}

/// The `value` of another lane; or this item's own, if no such lane makes this call.
#[builtin]
#[together(Subgroup, shuffle::<T>(present, value, lane))]
pub fn subgroup_shuffle<T: Data>(value: T, lane: usize) -> T {
    let _ = lane;
    value
}

/// [`subgroup_shuffle()`] from the lane that is `distance` higher.
#[device]
pub fn subgroup_shuffle_down<T: Data>(value: T, distance: usize) -> T {
    subgroup_shuffle(value, subgroup_lane() + distance.min(subgroup_size()))
}

/// [`subgroup_shuffle()`] from the lane that is `distance` lower.
#[device]
pub fn subgroup_shuffle_up<T: Data>(value: T, distance: usize) -> T {
    subgroup_shuffle(value, subgroup_lane().wrapping_sub(distance.min(subgroup_size())))
}

/// [`subgroup_shuffle()`] from the lane whose index differs in the bits of `mask`.
#[device]
pub fn subgroup_shuffle_xor<T: Data>(value: T, mask: usize) -> T {
    subgroup_shuffle(value, subgroup_lane() ^ mask)
}

/// The sum over the lanes that make this call. Integers wrap.
#[builtin]
#[together(Subgroup, fold::<T, SUM>(present, value))]
pub fn subgroup_sum<T: Number>(value: T) -> T {
    value
}

/// The least value among the lanes that make this call. NaN is passed over.
#[builtin]
#[together(Subgroup, fold::<T, MIN>(present, value))]
pub fn subgroup_min<T: Number>(value: T) -> T {
    T::GREATEST.min(value)
}

/// The greatest value among the lanes that make this call. NaN is passed over.
#[builtin]
#[together(Subgroup, fold::<T, MAX>(present, value))]
pub fn subgroup_max<T: Number>(value: T) -> T {
    T::LEAST.max(value)
}

/// Combines the values of the lanes that make this call, in their order, with an associative `op`.
#[builtin]
pub fn subgroup_reduce<T: Data>(value: T, op: impl Fn(T, T) -> T) -> T {
    subgroup_shuffle(subgroup_scan_with(value, op), highest(subgroup_ballot(true)))
}

/// Like [`subgroup_reduce()`], over this lane and those before it.
#[builtin]
pub fn subgroup_scan_with<T: Data>(mut value: T, op: impl Fn(T, T) -> T) -> T {
    // The last caller whose value is not yet in this lane's. Each step doubles the number of those that are.
    let mut missing = highest(subgroup_ballot(true) & ((1 << subgroup_lane()) - 1)) as u32;
    #[unroll]
    for _ in 0..subgroup_size().trailing_zeros() {
        let (theirs, further) = subgroup_shuffle((value, missing), missing as usize);
        if missing != u32::MAX {
            (value, missing) = (op(theirs, value), further);
        }
    }
    value
}

/// Waits for the other lanes of the subgroup, after which each sees what the others wrote.
#[builtin]
#[together(Subgroup, raw_barrier())]
pub fn subgroup_barrier() {}

/// The highest of some lanes, or `usize::MAX` if there is none.
#[builtin]
fn highest(lanes: u64) -> usize {
    63usize.wrapping_sub(lanes.leading_zeros() as usize)
}

/// Whether no higher lane makes this call.
#[builtin]
pub(crate) fn is_last_caller() -> bool {
    highest(subgroup_ballot(true)) == subgroup_lane()
}

#[builtin]
#[intrinsic(SubgroupBarrier)]
fn raw_barrier();

#[builtin]
#[intrinsic(Ballot)]
pub(crate) fn raw_ballot(holds: bool) -> u64;

/// The result means nothing if the lane does not exist.
#[builtin]
#[intrinsic(Shuffle)]
pub(crate) fn raw_shuffle<T: Data>(value: T, lane: usize) -> T;

#[builtin]
fn ballot(present: bool, holds: bool) -> u64 {
    raw_ballot(present && holds)
}

#[builtin]
fn shuffle<T: Data>(present: bool, value: T, lane: usize) -> T {
    let (theirs, callers) = (raw_shuffle(value, lane % subgroup_size()), raw_ballot(present));
    if lane < subgroup_size() && callers >> lane & 1 == 1 { theirs } else { value }
}

/// The number of lanes that this subgroup has.
#[builtin]
pub(crate) fn lanes() -> usize {
    let left = group_items() - subgroup_id() * subgroup_size();
    if group_items() % subgroup_size() == 0 { subgroup_size() } else { left.min(subgroup_size()) }
}

#[builtin]
pub(crate) fn fold<T: Number, const HOW: usize>(present: bool, value: T) -> T {
    let neutral = neutral::<T, HOW>();
    let mut folded = if present { combine::<T, HOW>(neutral, value) } else { neutral };
    if subgroup_size() > 1 {
        let (lane, lanes) = (subgroup_lane(), lanes());
        #[unroll]
        for step in 0..subgroup_size().trailing_zeros() {
            let partner = lane ^ (subgroup_size() / 2 >> step);
            let theirs = raw_shuffle(folded, partner);
            if lanes == subgroup_size() || partner < lanes {
                folded = combine::<T, HOW>(folded, theirs);
            }
        }
    }
    // In a whole subgroup all lanes have added the same pairs. The least of two zeros may depend on their order.
    let is_shared = HOW == SUM && group_items() % subgroup_size() == 0;
    if is_shared { folded } else { raw_shuffle(folded, 0) }
}

/// The sum over this lane and those before it.
#[builtin]
pub(crate) fn scan<T: Number>(present: bool, value: T) -> T {
    let mut sum = if present { value } else { T::ZERO };
    if subgroup_size() > 1 {
        let lane = subgroup_lane();
        #[unroll]
        for step in 0..subgroup_size().trailing_zeros() {
            let theirs = raw_shuffle(sum, (lane - (1 << step)) % subgroup_size());
            if lane >= 1 << step {
                sum += theirs;
            }
        }
    }
    sum
}
