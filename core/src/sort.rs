//! Sorts where speed does not matter. Each use of a standard sort is compiled anew, which adds seconds
//! to every clean build.

use std::cmp::Ordering;

/// A stable sort, which computes each key once.
pub(crate) fn by_key<T, K: Ord>(items: &mut Vec<T>, key: impl FnMut(&T) -> K) {
    let keys = Vec::from_iter(items.iter().map(key));
    let order = order(keys.len(), &|a, b| keys[a].cmp(&keys[b]));
    let mut unsorted = Vec::from_iter(items.drain(..).map(Some));
    items.extend(order.into_iter().filter_map(|index| unsorted[index].take()));
}

#[inline(never)]
fn order(len: usize, compare: &dyn Fn(usize, usize) -> Ordering) -> Vec<usize> {
    let mut order = Vec::from_iter(0..len);
    order.sort_unstable_by(|&a, &b| compare(a, b).then(a.cmp(&b)));
    order
}
