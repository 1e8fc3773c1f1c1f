//! What the items of a group do together.
//!
//! As in [`crate::subgroup`], every item runs the bodies here. Each subgroup leaves its result in
//! scratch memory, and the first item combines those.

use anabranch_macros::builtin;

use crate::data::Data;
use crate::fold::{MAX, MIN, SUM, combine};
use crate::methods::element;
use crate::number::Number;
use crate::position::public::{subgroup_count, subgroup_id, subgroup_lane, subgroup_size};
use crate::position::rank;
use crate::scalar::Scalar;
use crate::subgroup::{self, is_last_caller, lanes, raw_ballot, raw_shuffle, subgroup_scan_with};

/// The most partial results that one item folds.
const FAN_IN: usize = 32;

/// Waits for the other items of the group, after which each sees what the others wrote.
#[builtin]
#[intrinsic(Barrier)]
pub fn barrier() {}

/// The sum over the items of the group that make this call. Integers wrap. It is a barrier too.
#[builtin]
#[together(Group, fold::<T, SUM>(present, value))]
pub fn group_sum<T: Number>(value: T) -> T {
    value
}

/// Like [`group_sum()`], for the least value. NaN is passed over.
#[builtin]
#[together(Group, fold::<T, MIN>(present, value))]
pub fn group_min<T: Number>(value: T) -> T {
    subgroup::subgroup_min(value)
}

/// Like [`group_sum()`], for the greatest value. NaN is passed over.
#[builtin]
#[together(Group, fold::<T, MAX>(present, value))]
pub fn group_max<T: Number>(value: T) -> T {
    subgroup::subgroup_max(value)
}

/// Like [`group_sum()`], over this item and those before it, with x counting fastest.
#[builtin]
#[together(Group, scan::<T, true>(present, value))]
pub fn group_scan<T: Number>(value: T) -> T {
    value
}

/// Like [`group_scan()`], without this item's own value.
#[builtin]
#[together(Group, scan::<T, false>(present, value))]
pub fn group_scan_exclusive<T: Number>(value: T) -> T {
    let _ = value;
    T::ZERO
}

/// Combines the values of the items that make this call, in their order, with an associative `op`. It is a barrier
/// too.
///
/// ```
/// # use anabranch::prelude::*;
/// # let queue = Device::best()?.queue(Order::InOrder)?;
/// #[kernel]
/// fn arg_max(values: &[f32], position: &mut [u32]) {
///     let own = (values[local_id()], local_id() as u32);
///     position[0] = group_reduce(own, |a, b| if b.0 > a.0 { b } else { a }).1;
/// }
///
/// let position = queue.zeros(1)?;
/// queue.launch(arg_max(&queue.upload(&[1.0, 7.0, 7.0, 2.0])?, &position).groups(1, 4))?;
/// assert_eq!(queue.read(&position)?, [1]);
/// # Ok::<(), anabranch::Error>(())
/// ```
#[builtin]
#[on_device({
    scan_subgroups(subgroup_scan_with(value, &op), &op);
    partial::<(T,)>(subgroup_count() - 1).0
})]
pub fn group_reduce<T: Data>(value: T, op: impl Fn(T, T) -> T) -> T {
    let _ = op;
    value
}

/// Like [`group_reduce()`], over this item and those before it, with x counting fastest.
#[builtin]
#[on_device({
    let own = subgroup_scan_with(value, &op);
    if scan_subgroups(own, &op) { own } else { op(partial::<(T,)>(subgroup_id() - 1).0, own) }
})]
pub fn group_scan_with<T: Data>(value: T, op: impl Fn(T, T) -> T) -> T {
    let _ = op;
    value
}

/// Leaves in the scratch, for each subgroup from the first that has a caller, what `op` makes of all values up to its
/// own. Says whether the caller is in that first subgroup.
///
/// Unlike the bodies below, this is run only by the callers, so `op` may fault.
#[builtin]
fn scan_subgroups<T: Data>(scanned: T, op: impl Fn(T, T) -> T) -> bool {
    call_roll();
    let (own, is_last) = (subgroup_id(), is_last_caller());
    if is_last {
        *partial(own) = (scanned,);
    }
    let is_first = !(0..own).any(|other| *partial::<bool>(other));
    meet();
    if is_first && is_last {
        let mut total = scanned;
        for other in own + 1..subgroup_count() {
            if *partial::<bool>(other) {
                total = op(total, partial::<(T,)>(other).0);
            }
            *partial(other) = (total,);
        }
    }
    meet();
    is_first
}

/// Leaves in the scratch whether each subgroup has a lane that makes this call.
#[builtin]
#[together(Group, publish(raw_ballot(present) != 0))]
fn call_roll() {}

/// A barrier that the checker does not expect all items to reach.
#[builtin]
#[together(Group, barrier())]
fn meet() {}

#[builtin]
#[intrinsic(Scratch(T::ty))]
fn scratch<T: Data>() -> &'static mut [T];

/// The scratch of a subgroup that the group has.
#[builtin]
fn partial<T: Data>(subgroup: usize) -> &'static mut T {
    element(scratch::<T>(), subgroup)
}

/// Gives the group each subgroup's result, once an earlier call has finished with the scratch.
#[builtin]
fn publish<T: Scalar>(result: T) {
    barrier();
    if subgroup_lane() == lanes() - 1 {
        *partial(subgroup_id()) = result;
    }
    barrier();
}

#[builtin]
fn fold<T: Number, const HOW: usize>(present: bool, value: T) -> T {
    publish(subgroup::fold::<T, HOW>(present, value));
    if subgroup_size() < FAN_IN {
        if rank() < FAN_IN {
            for other in (rank() + FAN_IN..subgroup_count()).step_by(FAN_IN) {
                *partial(rank()) = combine::<T, HOW>(*partial(rank()), *partial(other));
            }
        }
        barrier();
    }
    if rank() == 0 {
        for other in 1..subgroup_count().min(FAN_IN) {
            *partial(0) = combine::<T, HOW>(*partial(0), *partial(other));
        }
    }
    barrier();
    *partial(0)
}

#[builtin]
fn scan<T: Number, const INCLUSIVE: bool>(present: bool, value: T) -> T {
    let mut sum = subgroup::scan(present, value);
    publish(sum);
    if !INCLUSIVE {
        let before = raw_shuffle(sum, (subgroup_lane() - 1) % subgroup_size());
        sum = if subgroup_lane() > 0 { before } else { T::ZERO };
    }
    if rank() == 0 {
        let mut total = T::ZERO;
        for subgroup in 0..subgroup_count() {
            (*partial(subgroup), total) = (total, total + *partial::<T>(subgroup));
        }
    }
    barrier();
    *partial::<T>(subgroup_id()) + sum
}
