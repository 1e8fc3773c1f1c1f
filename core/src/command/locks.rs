//! Locks the trackers of a command's allocations, with no risk of deadlock.

use std::sync::Arc;

use parking_lot::MutexGuard;
use smallvec::SmallVec;

use crate::memory::{Access, Allocation};
use crate::order::Tracker;

/// The locked trackers of a command's allocations: one for each access, or else in the order of their addresses.
#[derive(Default)]
pub(super) struct Trackers<'a>(pub(super) SmallVec<[Locked<'a>; 4]>);

type Locked<'a> = (*const Allocation, MutexGuard<'a, Tracker>);

impl<'a> Trackers<'a> {
    /// A lock that is free may be taken in any order. If one is not, as when two accesses share it, this
    /// starts again in the order of addresses.
    #[inline]
    pub(super) fn lock(&mut self, accesses: &'a [Access]) {
        for allocation in accesses.iter().map(|access| access.allocation.tracked()) {
            match allocation.tracker.try_lock() {
                Some(tracker) => self.0.push((Arc::as_ptr(allocation), tracker)),
                None => return self.lock_in_order(accesses),
            }
        }
    }

    #[inline(never)]
    fn lock_in_order(&mut self, accesses: &'a [Access]) {
        self.0.clear();
        let mut all = SmallVec::<[&Allocation; 8]>::from_iter(
            accesses.iter().map(|it| &**it.allocation.tracked()),
        );
        all.sort_unstable_by_key(|it| std::ptr::from_ref(*it));
        all.dedup_by_key(|it| std::ptr::from_ref(*it));
        self.0.extend(all.into_iter().map(|it| (std::ptr::from_ref(it), it.tracker.lock())));
    }
}

/// The tracker for access number `index`.
#[inline]
pub(super) fn tracker_of<'a>(
    locked: &'a mut [Locked<'_>],
    mut index: usize,
    access: &Access,
) -> &'a mut Tracker {
    let wanted = Arc::as_ptr(access.allocation.tracked());
    if locked.get(index).is_none_or(|(address, _)| *address != wanted) {
        index = locked.partition_point(|(address, _)| *address < wanted);
    }
    &mut locked[index].1
}
