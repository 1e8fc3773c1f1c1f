//! Sorting and selecting.

use anabranch::prelude::*;
use anabranch::{DeviceKind, Error, Pod, Result, library};

use super::{is_odd, lengths, result, skewed};
use crate::rig::{Rig, noise};

cases![
    floats_sort_as_by_total_cmp,
    pairs_sort_stably_for_keys_and_values_of_any_size if Rig::is_quick,
    many_spans_sort if Rig::is_quick,
    select_keeps_the_order,
    many_blocks_select if |rig| (rig.device.info().kind() == DeviceKind::Gpu).then_some(()).ok_or("it is no GPU".into()),
];

/// Any bits, so with NaN of both signs among floats.
fn arbitrary<T: Pod>(len: usize, seed: usize) -> Vec<T> {
    bytemuck::pod_collect_to_vec(&noise(len * size_of::<T>(), seed))
}

fn bytes<T: Pod>(values: &[T]) -> &[u8] {
    bytemuck::cast_slice(values)
}

fn floats_sort_as_by_total_cmp(rig: &Rig) -> Result<()> {
    let queue = rig.careful_queue()?;
    // The last is the key that pads a span.
    let special =
        [0.0, -0.0, f32::INFINITY, f32::NEG_INFINITY, -f32::NAN, f32::from_bits(u32::MAX >> 1)];
    for len in lengths(rig).into_iter().map(|len| len.min(9001)) {
        let mut all = arbitrary::<f32>(len, 1);
        all.iter_mut().zip(special).for_each(|(key, special)| *key = special);
        let keys = skewed(&queue, &all)?;
        library::sort(&queue, &keys)?;
        all.sort_by(f32::total_cmp);
        assert!(bytes(&queue.read(&keys)?) == bytes(&all), "{len} keys");
    }
    Ok(())
}

fn check_pairs<K: Number + Ord, V: Pod>(queue: &Queue, keys: Vec<K>) -> Result<()> {
    let values = arbitrary::<V>(keys.len(), 2);
    let buffers = (queue.upload(&keys)?, queue.upload(&values)?);
    library::sort_pairs(queue, &buffers.0, &buffers.1)?;
    let mut pairs = Vec::from_iter(keys.into_iter().zip(values));
    pairs.sort_by_key(|(key, _)| *key);
    let (keys, values): (Vec<K>, Vec<V>) = pairs.into_iter().unzip();
    assert!(queue.read(&buffers.0)? == keys, "the keys are not sorted");
    assert!(bytes(&queue.read(&buffers.1)?) == bytes(&values), "the values have not followed");
    Ok(())
}

fn pairs_sort_stably_for_keys_and_values_of_any_size(rig: &Rig) -> Result<()> {
    let queue = &rig.queue(Order::OutOfOrder)?;
    check_pairs::<i8, [u8; 3]>(queue, arbitrary(4500, 3))?;
    check_pairs::<u16, [f32; 5]>(queue, arbitrary(4500, 4))?;
    check_pairs::<i64, f64>(queue, arbitrary::<i64>(100, 5).repeat(45))?;
    check_pairs::<u32, f32>(queue, vec![u32::MAX; 4500])
}

fn many_spans_sort(rig: &Rig) -> Result<()> {
    check_pairs::<i8, u32>(&rig.queue(Order::OutOfOrder)?, arbitrary(70 * 4096 + 77, 6))
}

pub(super) fn select_keeps_the_order(rig: &Rig) -> Result<()> {
    let queue = rig.careful_queue()?;
    for (len, mask) in lengths(rig).into_iter().zip([0, 1, !1, 0, 0, 1, 0]) {
        let adjust = |value: u32| if mask == !1 { value & mask } else { value | mask };
        let all = Vec::from_iter(arbitrary(len, 7).into_iter().map(adjust));
        let (values, kept) = (skewed(&queue, &all)?, queue.upload(&vec![8; len + 1])?);
        let count =
            result(&queue, 1, |count| library::select(&queue, &values, is_odd(), &kept, count))?;
        let mut expected = Vec::from_iter(all.into_iter().filter(|value| is_odd()(*value)));
        assert_eq!(count, [expected.len() as u64]);
        expected.resize(len + 1, 8);
        assert!(queue.read(&kept)? == expected, "{len} values");
    }
    Ok(())
}

/// A GPU's groups pass their counts on. A group that faults never does, and must not be waited for.
pub(super) fn many_blocks_select(rig: &Rig) -> Result<()> {
    let (queue, all) = (rig.queue(Order::InOrder)?, arbitrary::<u16>(3_000_017, 8));
    let (values, kept, count) = (queue.upload(&all)?, queue.zeros(all.len())?, queue.zeros(1)?);
    let below = |limit: u16| device_fn!(move |value: u16| value < limit);
    for limit in [0, 40_000, u16::MAX] {
        library::select(&queue, &values, below(limit), &kept, &count)?;
        let expected = Vec::from_iter(all.iter().copied().filter(|value| *value < limit));
        assert_eq!(queue.read(&count)?, [expected.len() as u64]);
        assert!(queue.read(&kept.slice(..expected.len())?)? == expected, "below {limit}");
    }
    queue.fill(&values, 1).and(queue.fill(&values.slice(9..10)?, 0))?;
    let divides = device_fn!(|value: u16| 60 % value == 0);
    let faulting = library::select(&queue, &values.slice(..50_000)?, divides, &kept, &count)?;
    assert_error!(faulting.wait(), Error::KernelFault { .. });
    Ok(())
}
