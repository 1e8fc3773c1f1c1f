//! What the Vulkan backend has to work around: the limits on dispatches, push constants and allocations.

pub(crate) mod routines;

use anabranch::Result;
use anabranch::prelude::*;

use crate::rig::Rig;

cases![
    launch_may_have_more_groups_than_a_dispatch,
    arguments_may_exceed_the_push_constants,
    buffers_may_outnumber_the_allocations,
    fill_touches_only_its_own_bytes_of_a_word,
    shared_slice_may_have_any_length,
];

fn launch_may_have_more_groups_than_a_dispatch(rig: &Rig) -> Result<()> {
    const GROUPS: usize = 3 * 65_535 + 2;
    #[kernel]
    fn note(places: &mut [[usize; 2]]) {
        places[global_id_y() * global_size() + global_id()] = [group_id(), group_count()];
    }
    let queue = rig.queue(Order::InOrder)?;
    let places = queue.zeros(2 * GROUPS)?;
    queue.launch(note(&places).groups([GROUPS, 2], 1))?;
    assert!(queue.read(&places)?.into_iter().eq((0..2 * GROUPS).map(|at| [at % GROUPS, GROUPS])));
    Ok(())
}

/// Each launch has other arguments, and all are in flight at once.
fn arguments_may_exceed_the_push_constants(rig: &Rig) -> Result<()> {
    #[kernel]
    fn keep(bytes: [i8; 300], words: [u64; 50], kept: &mut [i64]) {
        kept[0] = i64::from(bytes[299]) + words[49] as i64 + words[0] as i64;
    }
    for rig in [rig.clone(), rig.eager()] {
        let queue = rig.queue(Order::InOrder)?;
        let kept = queue.zeros(2000)?;
        for i in 0..kept.len() {
            queue.launch(keep([-3; 300], [(i as u64) << 32; 50], &kept.slice(i..=i)?).over(1))?;
        }
        assert!(queue.read(&kept)?.into_iter().eq((0..2000).map(|i| (i << 33) - 3)));
    }
    Ok(())
}

/// A driver need allow only 4,096 allocations.
fn buffers_may_outnumber_the_allocations(rig: &Rig) -> Result<()> {
    let queue = rig.queue(Order::InOrder)?;
    let buffers = (0..41_000).map(|_| queue.uninit::<u32>(1)).collect::<Result<Vec<_>>>()?;
    let some = || (0..).zip(&buffers).step_by(97);
    some().try_for_each(|(value, buffer)| queue.fill(buffer, value).map(drop))?;
    some().try_for_each(|(value, buffer)| queue.read(buffer).map(|read| assert_eq!(read, [value])))
}

fn fill_touches_only_its_own_bytes_of_a_word(rig: &Rig) -> Result<()> {
    let queue = rig.queue(Order::InOrder)?;
    for range in (0..5).flat_map(|start| (start..12).map(move |end| start..end)) {
        let (bytes, halves) = (queue.upload(&[1u8; 12])?, queue.upload(&[1u16; 12])?);
        queue.fill(&bytes.slice(range.clone())?, 0xfe)?;
        queue.fill(&halves.slice(range.clone())?, 0x03fe)?;
        let expected =
            Vec::from_iter((0..12).map(|at| if range.contains(&at) { 0x03fe } else { 1 }));
        assert_eq!(queue.read(&halves)?, expected);
        assert!(queue.read(&bytes)?.into_iter().eq(expected.into_iter().map(|it| it as u8)));
    }
    Ok(())
}

/// The longest leaves no room for rounding up.
fn shared_slice_may_have_any_length(rig: &Rig) -> Result<()> {
    #[kernel]
    fn pass_on(mut first: SharedSlice<u32>, mut second: SharedSlice<u8>, out: &mut [u32]) {
        let (last_word, last_byte) = (first.len() - 1, second.len() - 1);
        if local_id() == 1 {
            (first[last_word], second[last_byte]) = (last_word as u32, 7);
        }
        barrier();
        out[local_id()] = first[last_word] + u32::from(second[last_byte]);
    }
    let queue = rig.queue(Order::InOrder)?;
    for len in [1, 5, 100, 101, rig.device.info().max_shared_memory() / 4 - 8] {
        let out = queue.zeros(2)?;
        queue.launch(pass_on(len, 3, &out).groups(1, 2))?;
        assert_eq!(queue.read(&out)?, [len as u32 + 6; 2]);
    }
    Ok(())
}
