//! Subgroup and group operations, against their definitions in plain Rust.

use anabranch::prelude::*;
use anabranch::{Error, Number, Result};

use crate::rig::Rig;

cases![
    unanimous_vote_counts_the_width_that_the_device_reports,
    subgroups_shuffle_vote_and_fold,
    groups_fold_and_scan,
    every_type_can_be_shuffled_and_summed,
    items_keep_what_they_had_when_they_left_a_loop,
    fault_ends_a_loop_that_its_subgroup_is_in,
];

/// Whole subgroups, one that is cut short, two dimensions, and one item.
const SHAPES: [[usize; 2]; 4] = [[128, 1], [77, 1], [10, 7], [1, 1]];

/// Whether an item takes part: all do, or most, or few.
#[device]
fn is_present(sparsity: usize, rank: usize) -> bool {
    match sparsity {
        0 => true,
        1 => rank % 5 != 2,
        _ => rank % 37 == 4,
    }
}

#[device]
fn rank() -> usize {
    local_id_y() * group_size() + local_id()
}

#[device]
fn value(rank: usize) -> i64 {
    ((rank * 37 % 101) as i64 - 50) << 30
}

/// Runs two groups of each shape and sparsity. `expected` gets a rank and the ranks that are present.
fn check<const N: usize>(
    rig: &Rig,
    kernel: fn(usize, &Buffer<[i64; N]>) -> anabranch::Call,
    expected: impl Fn(usize, &[usize]) -> [i64; N],
) -> Result<()> {
    let queue = rig.careful_queue()?;
    for (shape, sparsity) in
        SHAPES.map(|shape| [0, 1, 2].map(|sparsity| (shape, sparsity))).concat()
    {
        let items = shape[0] * shape[1];
        let (out, present) = (
            queue.zeros(2 * items)?,
            Vec::from_iter((0..items).filter(|&it| is_present(sparsity, it))),
        );
        queue.launch(kernel(sparsity, &out).groups(2, shape))?;
        for (i, actual) in queue.read(&out)?.into_iter().enumerate() {
            let expected =
                if present.contains(&(i % items)) { expected(i % items, &present) } else { [0; N] };
            assert_eq!(actual, expected, "item {i} of {shape:?} at sparsity {sparsity}");
        }
    }
    Ok(())
}

fn unanimous_vote_counts_the_width_that_the_device_reports(rig: &Rig) -> Result<()> {
    #[kernel]
    fn vote(out: &mut [[usize; 5]]) {
        let votes = subgroup_ballot(true).count_ones() as usize;
        out[global_id()] =
            [votes, subgroup_size(), subgroup_lane(), subgroup_id(), subgroup_count()];
    }
    let (queue, width) = (rig.queue(Order::InOrder)?, rig.device.info().subgroup_size());
    let out = queue.zeros(128)?;
    assert_error!(queue.launch(vote(&out).over(128)), Error::NeedsGroups { .. });
    queue.launch(vote(&out).groups(1, 128))?;
    assert_eq!(
        queue.read(&out)?,
        Vec::from_iter((0..128).map(|i| [width, width, i % width, i / width, 128 / width]))
    );
    Ok(())
}

fn subgroups_shuffle_vote_and_fold(rig: &Rig) -> Result<()> {
    #[kernel]
    fn cooperate(sparsity: usize, out: &mut [[i64; 11]]) {
        if is_present(sparsity, rank()) {
            let own = value(rank());
            out[group_id() * group_size() * group_size_y() + rank()] = [
                subgroup_shuffle(own, 4),
                subgroup_shuffle(own, usize::MAX),
                subgroup_shuffle_up(own, 3),
                subgroup_shuffle_down(own, 17),
                subgroup_shuffle_xor(own, 33),
                subgroup_ballot(own > 0) as i64,
                subgroup_any(own > 45 << 30).into(),
                subgroup_all(own > -48 << 30).into(),
                subgroup_sum(own),
                subgroup_min(own),
                subgroup_max(own),
            ];
        }
    }
    let width = rig.device.info().subgroup_size();
    check(rig, cooperate, |rank, present| {
        let peers = || present.iter().copied().filter(|peer| peer / width == rank / width);
        let from = |lane: usize| value(peers().find(|peer| peer % width == lane).unwrap_or(rank));
        let (lane, values) = (rank % width, || peers().map(value));
        let ballot = peers()
            .filter(|&peer| value(peer) > 0)
            .fold(0, |bits, peer| bits | 1 << (peer % width));
        [
            from(4),
            value(rank),
            from(lane.wrapping_sub(3)),
            from(lane + 17),
            from(lane ^ 33),
            ballot,
            values().any(|it| it > 45 << 30).into(),
            values().all(|it| it > -48 << 30).into(),
            values().sum(),
            values().min().unwrap(),
            values().max().unwrap(),
        ]
    })
}

fn groups_fold_and_scan(rig: &Rig) -> Result<()> {
    #[kernel]
    fn cooperate(sparsity: usize, out: &mut [[i64; 5]]) {
        if !is_present(sparsity, rank()) {
            return;
        }
        let own = value(rank());
        out[group_id() * group_size() * group_size_y() + rank()] = [
            group_sum(own),
            group_min(own),
            group_max(own),
            group_scan(own),
            group_scan_exclusive(own),
        ];
    }
    check(rig, cooperate, |rank, present| {
        let values = || present.iter().copied().map(value);
        let before: i64 = present.iter().copied().filter(|&it| it < rank).map(value).sum();
        [
            values().sum(),
            values().min().unwrap(),
            values().max().unwrap(),
            before + value(rank),
            before,
        ]
    })
}

fn every_type_can_be_shuffled_and_summed(rig: &Rig) -> Result<()> {
    #[kernel]
    fn total<T: Number>(values: &mut [T]) {
        let own = values[local_id()];
        let flipped = subgroup_shuffle_xor(local_id() & 1 == 0, 1) != (local_id() & 1 == 0);
        assert!(flipped == (subgroup_size() > 1));
        values[local_id()] = group_sum(subgroup_shuffle_xor(own, 1));
    }
    fn check<T: Number>(rig: &Rig) -> Result<()> {
        let (queue, items) = (rig.careful_queue()?, rig.device.info().max_group_size().min(256));
        let values = queue
            .upload(&Vec::from_iter((0..items).map(|i| usize::from(i % 4 == 0).cast::<T>())))?;
        queue.launch(total(&values).groups(1, items))?;
        assert_eq!(queue.read(&values)?, vec![(items / 4).cast::<T>(); items]);
        Ok(())
    }
    [check::<i8>, check::<u32>, check::<f32>, check::<bf16>].iter().try_for_each(|check| check(rig))
}

fn items_keep_what_they_had_when_they_left_a_loop(rig: &Rig) -> Result<()> {
    #[kernel]
    fn leave_in_turn(out: &mut [[u32; 3]]) {
        let (mut round, mut square) = (0, 1u32);
        let (remaining, voters) = loop {
            let counts = (group_sum(1u32), subgroup_sum(1u32));
            square = square * square + 1;
            if round == local_id() {
                break counts;
            }
            round += 1;
        };
        out[local_id()] = [remaining, voters, square];
    }
    let (queue, width) = (rig.queue(Order::InOrder)?, rig.device.info().subgroup_size() as u32);
    let out = queue.zeros(4)?;
    queue.launch(leave_in_turn(&out).groups(1, 4))?;
    let expected =
        [(4, 2), (3, 5), (2, 26), (1, 677)].map(|(left, square)| [left, left.min(width), square]);
    assert_eq!(queue.read(&out)?, expected);
    Ok(())
}

fn fault_ends_a_loop_that_its_subgroup_is_in(rig: &Rig) -> Result<()> {
    /// Each subgroup loops until its first lane says that it may stop.
    #[kernel]
    fn wait_for_first(flags: &[u32]) {
        let mut stop = 0;
        while subgroup_shuffle(stop, 0) == 0 {
            if subgroup_lane() == 0 {
                stop = flags[0];
            }
        }
    }
    let queue = rig.queue(Order::InOrder)?;
    assert_error!(
        queue.launch(wait_for_first(&queue.zeros(0)?).groups(2, 96))?.wait(),
        Error::KernelFault { .. }
    );
    queue.launch(wait_for_first(&queue.upload(&[1])?).groups(2, 96))?.wait()
}
