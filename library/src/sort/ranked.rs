//! A pass for GPUs. Each group sorts a span in shared memory, so that keys with one digit are stored together. Spans are
//! short, so that the groups which fill the same lines of the cache run at the same time.
//!
//! Indices that come from keys are wrapped or tested, and never fault: a possible fault would cost each ballot a vote.

use anabranch::Result;
use anabranch::prelude::*;

use super::digit::{Digit, Entries, RADIX, in_earlier_spans};
use crate::steps::Steps;

/// A group has an item for each digit.
const GROUP: usize = RADIX;

/// The most subgroups in it.
const MAX_SUBGROUPS: usize = GROUP / 32;

/// The shared memory that a group needs besides its span.
const BOOKKEEPING_BYTES: usize = (MAX_SUBGROUPS + 3) * RADIX * size_of::<u32>();

#[derive(Clone, Copy)]
pub(super) struct Plan {
    /// The number of keys that an item has.
    per_item: usize,
}

impl Plan {
    /// Unless the device lacks the subgroups, the groups or the memory.
    pub(super) fn new<K: Integer, V: Integer>(
        steps: &Steps<'_>,
        entries: &Entries<K, V>,
    ) -> Option<Self> {
        let device = steps.device();
        (device.subgroup_size() >= 32 && steps.items_up_to(GROUP) == GROUP).then_some(())?;
        let size = size_of::<K>() + entries.values.as_ref().map_or(0, |_| size_of::<V>());
        let per_item = if size <= 8 { 16 } else { 8 };
        let bytes = per_item * GROUP * size + BOOKKEEPING_BYTES;
        (bytes <= device.max_shared_memory()).then_some(Self { per_item })
    }

    /// The number of keys in a span.
    pub(super) fn span(self) -> usize {
        self.per_item * GROUP
    }

    #[track_caller]
    pub(super) fn count<K: Integer>(
        self,
        steps: &mut Steps<'_>,
        keys: &Buffer<K>,
        digit: Digit<K>,
        counts: &BufferView<u64, 2>,
    ) -> Result<Event> {
        let call = count_digits(keys, self.per_item / COUNTED, digit, counts);
        steps.launch(call, counts.shape()[0], GROUP)
    }

    #[track_caller]
    pub(super) fn scatter<K: Integer, V: Integer>(
        self,
        steps: &mut Steps<'_>,
        from: &Entries<K, V>,
        digit: Digit<K>,
        ends: &BufferView<u64, 2>,
        to: &Entries<K, V>,
    ) -> Result<Event> {
        let kernel =
            if self.per_item == 8 { scatter_spans::<K, V, 8> } else { scatter_spans::<K, V, 16> };
        let (span, sources, targets) = (self.span(), from.values.as_ref(), to.values.as_ref());
        let room = sources.map_or(0, |_| span);
        let call = kernel(&from.keys, sources, digit, ends, span, room, &to.keys, targets);
        steps.launch(call, ends.shape()[0], GROUP)
    }
}

/// The number of neighbours that an item counts at once.
const COUNTED: usize = 8;

#[kernel]
fn count_digits<K: Integer>(
    keys: &[K],
    rounds: usize,
    digit: Digit<K>,
    mut counts: ViewMut<u64, 2>,
) {
    let own = shared::<Atomic<u32>, RADIX>();
    for round in 0..rounds {
        let first = ((group_id() * rounds + round) * GROUP + local_id()) * COUNTED;
        if first + COUNTED <= keys.len() {
            for key in load_vector::<K, COUNTED>(keys, first) {
                own[digit.of(key)].fetch_add(1);
            }
        } else {
            for at in first..keys.len() {
                own[digit.of(keys[at])].fetch_add(1);
            }
        }
    }
    barrier();
    counts[[group_id(), local_id()]] = own[local_id()].load() as u64;
}

/// The lanes that have this one's digit.
#[device]
fn peers(digit: u32) -> u64 {
    let mut others = 0;
    #[unroll]
    for bit in 0..8 {
        // All ones if the bit is set.
        let own = (digit << (31 - bit)) as i32 >> 31;
        others |= subgroup_ballot(own != 0) ^ own as u64;
    }
    subgroup_ballot(true) & !others
}

/// How many earlier keys of the subgroup have this lane's digit. `counts` has the number of each digit so far.
#[device]
fn rank(digit: usize, counts: &mut [u32; RADIX]) -> u32 {
    let (peers, earlier) = (peers(digit as u32), counts[digit]);
    let in_lower_lanes = (peers & ((1 << subgroup_lane()) - 1)).count_ones();
    subgroup_barrier();
    if in_lower_lanes == 0 {
        counts[digit] = earlier + peers.count_ones();
    }
    subgroup_barrier();
    earlier + in_lower_lanes
}

/// This item's share of the span. A subgroup's elements adjoin, and its lanes take turns at them.
#[device]
fn load_share<T: Integer, const PER_ITEM: usize>(elements: &[T], beyond: T) -> [T; PER_ITEM] {
    let (start, lanes) = (group_id() * PER_ITEM * GROUP, subgroup_size());
    let first = start + subgroup_id() * lanes * PER_ITEM + subgroup_lane();
    let mut share = [beyond; PER_ITEM];
    if start + PER_ITEM * GROUP <= elements.len() {
        #[unroll]
        for (i, element) in share.iter_mut().enumerate() {
            *element = elements[first + i * lanes];
        }
    } else {
        #[unroll]
        for (i, element) in share.iter_mut().enumerate() {
            *element = elements.get(first + i * lanes).copied().unwrap_or(beyond);
        }
    }
    share
}

#[kernel]
fn scatter_spans<K: Integer, V: Integer, const PER_ITEM: usize>(
    unsorted_keys: &[K],
    unsorted_values: Option<&[V]>,
    digit: Digit<K>,
    ends: View<u64, 2>,
    mut span_keys: SharedSlice<K>,
    mut span_values: SharedSlice<V>,
    keys: &mut [K],
    mut values: Option<&mut [V]>,
) {
    // For each subgroup and digit: at first how many such keys there are, and then where those start in the span.
    let mut counts = shared::<[u32; RADIX], MAX_SUBGROUPS>();
    // For each digit, what to add to a place in the sorted span for that among all keys.
    let mut shifts = shared::<u64, RADIX>();
    let own_digit = local_id();
    let in_all_spans = ends[[group_count() - 1, own_digit]];
    let earlier = in_earlier_spans(ends, group_id(), own_digit);
    let own_keys: [K; PER_ITEM] = load_share(unsorted_keys, digit.last_key());
    let mut places = [0u32; PER_ITEM];
    #[unroll]
    for i in 0..PER_ITEM {
        places[i] = rank(digit.of(own_keys[i]), &mut counts[subgroup_id()]);
    }
    let own_values: Option<[V; PER_ITEM]> = unsorted_values.map(|all| load_share(all, V::ZERO));
    barrier();

    let in_span = (0..subgroup_count()).map(|subgroup| counts[subgroup][own_digit]).sum::<u32>();
    // One scan serves for both: a span has under 2¹⁶ keys, and no memory has 2⁴⁸.
    let smaller = group_scan_exclusive(in_all_spans << 16 | in_span as u64);
    let mut start = smaller as u16 as u32;
    shifts[own_digit] = ((smaller >> 16) + earlier).wrapping_sub(start as u64);
    for subgroup in 0..subgroup_count() {
        start += std::mem::replace(&mut counts[subgroup][own_digit], start);
    }
    barrier();

    #[unroll]
    for i in 0..PER_ITEM {
        let place = (places[i] + counts[subgroup_id()][digit.of(own_keys[i])]) as usize
            % (PER_ITEM * GROUP);
        span_keys[place] = own_keys[i];
        if let Some(own_values) = &own_values {
            span_values[place] = own_values[i];
        }
    }
    barrier();

    // What pads the last span comes after all keys with the last digit, so its places are beyond the end.
    #[unroll]
    for i in 0..PER_ITEM {
        let at = i * GROUP + local_id();
        let place = shifts[digit.of(span_keys[at])].wrapping_add(at as u64) as usize;
        if place < keys.len() {
            keys[place] = span_keys[at];
            if let Some(values) = &mut values {
                values[place] = span_values[at];
            }
        }
    }
}
