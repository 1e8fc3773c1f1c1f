//! Groups, shared memory, barriers and atomics.

use anabranch::prelude::*;
use anabranch::{Error, FaultKind, Limit, Result};

use crate::rig::Rig;

cases![
    items_know_their_place,
    group_sums_through_shared_memory,
    shared_memory_starts_zeroed_every_time,
    items_may_return_before_a_barrier,
    fault_strands_no_barrier,
    group_operations_need_whole_groups,
    too_much_shared_memory_is_an_error,
    atomics_count_every_item,
];

#[kernel]
fn group_sum(values: &[u32], sums: &mut [u32]) {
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
    queue.launch(group_sum(&queue.upload(&values)?, &sums).groups(100, 64))?;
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
    let short = queue.launch(group_sum(&queue.zeros(100)?, &queue.zeros(2)?).groups(2, 64))?;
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
        queue.launch(group_sum(&a, &b).over(16)),
        Error::NeedsGroups { .. },
        "group_sum",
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

fn atomics_count_every_item(rig: &Rig) -> Result<()> {
    #[kernel]
    fn draw_tickets(bins: &[Atomic<u32>], tickets: &mut [u32]) {
        tickets[global_id()] = bins[global_id() % bins.len()].fetch_add(1);
    }
    let [first, second] = rig.queues(Order::OutOfOrder)?;
    let (bins, tickets) = (first.zeros(5)?, first.zeros(50_000)?);
    first.launch(draw_tickets(&bins, &tickets).over(50_000))?;
    assert_eq!(second.read(&bins)?, [10_000; 5]);
    let mut tickets = second.read(&tickets)?;
    tickets.sort_unstable();
    assert!(tickets.into_iter().eq((0..50_000).map(|i| i / 5)));
    Ok(())
}
