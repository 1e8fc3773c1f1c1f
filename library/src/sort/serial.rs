//! A pass in which each item goes through a span by itself. That suits a CPU, and needs nothing of a group.

use anabranch::prelude::*;
use anabranch::{Call, DeviceKind, Result};

use super::digit::{Digit, Entries, RADIX, in_earlier_spans};
use crate::steps::Steps;

pub(super) const SPAN: usize = 4096;

#[track_caller]
pub(super) fn count<K: Integer>(
    steps: &mut Steps<'_>,
    keys: &Buffer<K>,
    digit: Digit<K>,
    counts: &BufferView<u64, 2>,
) -> Result<Event> {
    for_each_span(steps, count_serially(keys, digit, counts), counts)
}

#[track_caller]
pub(super) fn scatter<K: Integer, V: Integer>(
    steps: &mut Steps<'_>,
    from: &Entries<K, V>,
    digit: Digit<K>,
    ends: &BufferView<u64, 2>,
    to: &Entries<K, V>,
) -> Result<Event> {
    let (sources, targets) = (from.values.as_ref(), to.values.as_ref());
    let call = scatter_serially(&from.keys, sources, digit, ends, &to.keys, targets);
    for_each_span(steps, call, ends)
}

#[track_caller]
fn for_each_span(steps: &mut Steps<'_>, call: Call, counts: &BufferView<u64, 2>) -> Result<Event> {
    let size = steps.items_up_to(if steps.device().kind() == DeviceKind::Cpu { 8 } else { 32 });
    steps.launch(call, counts.shape()[0].div_ceil(size), size)
}

#[kernel]
fn count_serially<K: Integer>(keys: &[K], digit: Digit<K>, mut counts: ViewMut<u64, 2>) {
    let (span, spans, mut own) = (global_id(), counts.shape()[0], [0u32; RADIX]);
    if span < spans {
        for at in span * SPAN..keys.len().min((span + 1) * SPAN) {
            own[digit.of(keys[at])] += 1;
        }
        for (digit, count) in own.iter().enumerate() {
            counts[[span, digit]] = *count as u64;
        }
    }
}

#[kernel]
fn scatter_serially<K: Integer, V: Integer>(
    unsorted_keys: &[K],
    unsorted_values: Option<&[V]>,
    digit: Digit<K>,
    ends: View<u64, 2>,
    keys: &mut [K],
    mut values: Option<&mut [V]>,
) {
    let (span, spans) = (global_id(), ends.shape()[0]);
    if span < spans {
        let (mut next, mut smaller) = ([0; RADIX], 0);
        for (digit, next) in next.iter_mut().enumerate() {
            *next = smaller + in_earlier_spans(ends, span, digit);
            smaller += ends[[spans - 1, digit]];
        }
        for at in span * SPAN..unsorted_keys.len().min((span + 1) * SPAN) {
            let place = &mut next[digit.of(unsorted_keys[at])];
            keys[*place as usize] = unsorted_keys[at];
            if let (Some(from), Some(to)) = (unsorted_values, &mut values) {
                to[*place as usize] = from[at];
            }
            *place += 1;
        }
    }
}
