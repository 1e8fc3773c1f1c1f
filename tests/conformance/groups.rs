//! Groups, shared memory and barriers.

use anabranch::prelude::*;
use anabranch::{Error, FaultKind, Limit, Result};

use crate::rig::{LEN, Rig};

cases![
    all_of_a_devices_shared_memory_can_be_used if |rig| (rig.device.info().max_shared_memory() > 96 << 10).then_some(()).ok_or("it has little".into()),
    items_know_their_place,
    group_sums_through_shared_memory,
    shared_memory_starts_zeroed_every_time,
    items_may_return_before_a_barrier,
    fault_strands_no_barrier,
    group_operations_need_whole_groups,
    too_much_shared_memory_is_an_error,
    shared_memory_has_rows_and_structs,
    shared_memory_can_be_sized_at_launch,
    all_the_shared_memory_leaves_room_for_a_vote,
    fields_that_the_host_reorders_do_not_overlap,
];

#[kernel]
fn tree_sum(values: &[u32], sums: &mut [u32]) {
    let mut tile = shared::<u32, 64>();
    let i = local_id();
    tile[i] = values[global_id()];
    let mut step = group_size() / 2;
    while step > 0 {
        barrier();
        if i < step {
            tile[i] += tile[i + step];
        }
        step /= 2;
    }
    if i == 0 {
        sums[group_id()] = tile[0];
    }
}

fn items_know_their_place(rig: &Rig) -> Result<()> {
    #[kernel]
    fn locate(places: &mut [[[usize; 3]; 4]]) {
        places[(global_id_z() * global_size_y() + global_id_y()) * global_size() + global_id()] = [
            [local_id(), local_id_y(), local_id_z()],
            [group_id(), group_id_y(), group_id_z()],
            [group_size(), group_size_y(), group_size_z()],
            [group_count(), group_count_y(), group_count_z()],
        ];
    }
    let (queue, count, size) = (rig.queue(Order::InOrder)?, [3, 2, 2], [4, 3, 2]);
    let places = queue.zeros(12 * 6 * 4)?;
    queue.launch(locate(&places).groups(count, size))?;
    for (i, place) in queue.read(&places)?.into_iter().enumerate() {
        let global = [i % 12, i / 12 % 6, i / 72];
        assert_eq!(
            place,
            [
                [0, 1, 2].map(|a| global[a] % size[a]),
                [0, 1, 2].map(|a| global[a] / size[a]),
                size,
                count
            ]
        );
    }
    Ok(())
}

fn group_sums_through_shared_memory(rig: &Rig) -> Result<()> {
    let (queue, values) = (rig.queue(Order::InOrder)?, Vec::from_iter(0..64 * 100));
    let sums = queue.zeros(100)?;
    queue.launch(tree_sum(&queue.upload(&values)?, &sums).groups(100, 64))?;
    assert_eq!(
        queue.read(&sums)?,
        Vec::from_iter(values.chunks(64).map(|group| group.iter().sum::<u32>()))
    );
    Ok(())
}

fn shared_memory_starts_zeroed_every_time(rig: &Rig) -> Result<()> {
    #[kernel]
    fn dirty(seen: &mut [u32]) {
        for _ in 0..3 {
            let mut tile = shared::<u32, 200>();
            seen[global_id()] += tile[199 - local_id()] + 1;
            barrier();
            tile[199 - local_id()] = 100;
        }
    }
    let queue = rig.queue(Order::InOrder)?;
    let seen = queue.zeros(64 * 300)?;
    queue.launch(dirty(&seen).groups(300, 64))?;
    assert!(queue.read(&seen)?.iter().all(|&sum| sum == 3));
    Ok(())
}

fn items_may_return_before_a_barrier(rig: &Rig) -> Result<()> {
    #[kernel]
    fn reverse(values: &mut [u32]) {
        let mut tile = shared::<u32, 64>();
        let i = local_id();
        if i >= values.len() {
            return;
        }
        tile[i] = values[i];
        if values.len() > 1 {
            barrier();
            values[i] = tile[values.len() - 1 - i];
        }
    }
    let queue = rig.queue(Order::InOrder)?;
    let values = queue.upload(&Vec::from_iter(0..45))?;
    queue.launch(reverse(&values).groups(1, 64))?;
    assert_eq!(queue.read(&values)?, Vec::from_iter((0..45).rev()));
    Ok(())
}

fn fault_strands_no_barrier(rig: &Rig) -> Result<()> {
    /// The others loop until the first item says that they may stop.
    #[kernel]
    fn wait_for_first(rounds: &[u32]) {
        let mut stop = shared::<u32, 1>();
        while stop[0] == 0 {
            barrier();
            if local_id() == 0 {
                stop[0] = rounds[0];
            }
            barrier();
        }
    }
    let queue = rig.queue(Order::InOrder)?;
    let short = queue.launch(tree_sum(&queue.zeros(100)?, &queue.zeros(2)?).groups(2, 64))?;
    assert_error!(short.wait(), Error::KernelFault { kind: FaultKind::OutOfBounds, .. });
    assert_error!(
        queue.launch(wait_for_first(&queue.zeros(0)?).groups(2, 64))?.wait(),
        Error::KernelFault { .. }
    );
    queue.launch(wait_for_first(&queue.upload(&[1])?).groups(2, 64))?.wait()
}

fn group_operations_need_whole_groups(rig: &Rig) -> Result<()> {
    let (queue, [a, b]) = (rig.queue(Order::InOrder)?, rig.buffers([1, 2])?);
    assert_error!(
        queue.launch(tree_sum(&a, &b).over(16)),
        Error::NeedsGroups { .. },
        "tree_sum",
        ".groups("
    );
    Ok(())
}

fn too_much_shared_memory_is_an_error(rig: &Rig) -> Result<()> {
    #[kernel]
    fn greedy(out: &mut [u32]) {
        out[0] = shared::<u32, { 1 << 28 }>()[0];
    }
    let (queue, [a]) = (rig.queue(Order::InOrder)?, rig.buffers([1])?);
    assert_error!(
        queue.launch(greedy(&a).groups(1, 1)),
        Error::LimitExceeded { limit: Limit::SharedMemory, .. }
    );
    Ok(())
}

fn shared_memory_has_rows_and_structs(rig: &Rig) -> Result<()> {
    #[device]
    fn exchange(tile: &mut [[(u8, i64); 5]], value: (u8, i64)) -> (u8, i64) {
        tile[local_id_y()][local_id()] = value;
        barrier();
        tile[local_id()][local_id_y()]
    }
    #[kernel]
    fn flip(out: &mut [i64]) {
        let mut tile = shared::<[(u8, i64); 5], 4>();
        let (small, large) = exchange(&mut tile, (local_id() as u8, -(local_id_y() as i64) << 40));
        out[local_id_y() * 4 + local_id()] = large + i64::from(small) + tile[3][4].1;
    }
    let queue = rig.careful_queue()?;
    let out = queue.zeros(16)?;
    queue.launch(flip(&out).groups(1, [4, 4]))?;
    assert_eq!(queue.read(&out)?, Vec::from_iter((0..16).map(|i| (-(i % 4) << 40) + i / 4)));
    Ok(())
}

fn shared_memory_can_be_sized_at_launch(rig: &Rig) -> Result<()> {
    #[kernel]
    fn rotate(mut bytes: SharedSlice<u8>, out: &mut [u64], mut pairs: SharedSlice<(u16, u64)>) {
        let (i, len) = (local_id(), pairs.len());
        out[global_id()] = pairs[i].1 + u64::from(bytes[i]) + 1000 * bytes.len() as u64;
        bytes[i] = 1;
        pairs[i] = (2, i as u64);
        barrier();
        let (small, large) = pairs[(i + 1) % len];
        out[global_id()] += large + u64::from(small) + u64::from(bytes[len - 1 - i]);
    }
    let queue = rig.careful_queue()?;
    let out = queue.zeros(3 * 40)?;
    for (bytes, items) in [(41, 40), (7, 7)] {
        queue.launch(rotate(bytes, &out, items).groups(3, items))?;
        let expected = (0..3 * items).map(|i| (1000 * bytes + (i + 1) % items + 3) as u64);
        assert_eq!(queue.read(&out)?[..3 * items], Vec::from_iter(expected));
    }
    for len in [1 << 30, usize::MAX] {
        assert_error!(
            queue.launch(rotate(1, &out, len).groups(1, 1)),
            Error::LimitExceeded { limit: Limit::SharedMemory, .. }
        );
    }
    assert_error!(queue.launch(rotate(1, &out, 1).over(1)), Error::NeedsGroups { .. });
    assert_error!(queue.launch(rotate(0, &out, 1).groups(1, 1))?.wait(), Error::KernelFault { .. });
    Ok(())
}

fn all_the_shared_memory_leaves_room_for_a_vote(rig: &Rig) -> Result<()> {
    #[kernel]
    fn count_rounds(mut bytes: SharedSlice<u8>, rounds: &mut [u32]) {
        let last = bytes.len() - 1 - local_id();
        // The group votes on leaving a loop with a barrier, since its length depends on memory.
        while u32::from(bytes[last]) < rounds[local_id()] {
            bytes[last] += 1;
            barrier();
        }
        rounds[local_id()] += u32::from(bytes[last]);
    }
    let (queue, [rounds]) = (rig.queue(Order::InOrder)?, rig.buffers([3])?);
    // A launch's slice is rounded up to 16 bytes.
    let most = rig.device.info().max_shared_memory() / 16 * 16;
    queue.launch(count_rounds(most, &rounds).groups(1, LEN))?;
    assert_eq!(queue.read(&rounds)?, [6; LEN]);
    Ok(())
}

fn fields_that_the_host_reorders_do_not_overlap(rig: &Rig) -> Result<()> {
    #[device]
    #[derive(Clone, Copy)]
    struct Packed {
        tuple: (u8, u64, u8),
        flag: Option<bool>,
        last: u8,
    }
    #[kernel]
    fn copy_through(mut one: SharedSlice<Packed>, out: &mut [[u8; 5]]) {
        one[0] = Packed { tuple: (1, 2, 3), flag: Some(false), last: 5 };
        barrier();
        let Packed { tuple: (a, b, c), flag, last } = one[0];
        out[0] = [a, b as u8, c, flag.unwrap_or(true).into(), last];
    }
    let queue = rig.queue(Order::InOrder)?;
    let out = queue.zeros(1)?;
    queue.launch(copy_through(1, &out).groups(1, 1))?;
    assert_eq!(queue.read(&out)?, [[1, 2, 3, 0, 5]]);
    Ok(())
}

fn all_of_a_devices_shared_memory_can_be_used(rig: &Rig) -> Result<()> {
    const WORDS: usize = 20_000;
    #[kernel]
    fn ends(out: &mut [u32], mut rest: SharedSlice<u32>) {
        let (mut flags, mut words) = (shared::<u8, 3>(), shared::<u32, WORDS>());
        let (own, last) = (local_id(), rest.len() - 1);
        (flags[own], words[WORDS - 1 - own], rest[last - own]) = (1, 20, 300);
        barrier();
        out[own] = words[WORDS - 2 + own]
            + rest[last - 1 + own]
            + u32::from(flags[1 - own])
            + words[own]
            + rest[own];
    }
    let (queue, most) = (rig.queue(Order::InOrder)?, rig.device.info().max_shared_memory());
    let (out, rest) = (queue.zeros(2)?, most / 4 - WORDS - 4);
    queue.launch(ends(&out, rest.min(50_000)).groups(1, 2))?;
    assert_eq!(queue.read(&out)?, [321; 2]);
    assert_error!(queue.launch(ends(&out, rest + 1).groups(1, 2)), Error::LimitExceeded { .. });
    Ok(())
}
