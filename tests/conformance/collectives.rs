//! Subgroup and group operations, against their definitions in plain Rust.

use anabranch::prelude::*;
use anabranch::{Error, Number, Result};

use crate::rig::Rig;

cases![
    unanimous_vote_counts_the_width_that_the_device_reports,
    subgroups_shuffle_vote_and_fold,
    groups_fold_and_scan,
    every_type_can_be_shuffled_and_summed,
    users_operator_combines_structs_in_order,
    fault_in_a_users_operator_strands_nobody,
    subgroup_barrier_orders_its_lanes,
    kernel_gets_the_width_that_it_asks_for_or_an_error,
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

/// `x * scale + shift`. Composing these is associative, and not commutative.
#[device]
#[derive(Clone, Copy)]
struct Line {
    scale: i64,
    shift: [i64; 1],
    is_odd: bool,
}

#[device]
impl Line {
    fn of(rank: usize) -> Self {
        Self { scale: value(rank) + 3, shift: [rank as i64], is_odd: true }
    }

    fn then(self, next: Self) -> Self {
        let shift = [self.shift[0].wrapping_mul(next.scale).wrapping_add(next.shift[0])];
        Self {
            scale: self.scale.wrapping_mul(next.scale),
            shift,
            is_odd: self.is_odd != next.is_odd,
        }
    }

    fn digest(self) -> i64 {
        self.scale ^ self.shift[0] ^ self.is_odd as i64
    }
}

fn users_operator_combines_structs_in_order(rig: &Rig) -> Result<()> {
    #[kernel]
    fn compose(sparsity: usize, out: &mut [[i64; 4]]) {
        if is_present(sparsity, rank()) {
            let own = Line::of(rank());
            let lines = [
                subgroup_scan_with(own, Line::then),
                subgroup_reduce(own, Line::then),
                group_scan_with(own, Line::then),
                group_reduce(own, |a, b| a.then(b)),
            ];
            out[group_id() * group_size() * group_size_y() + rank()] = lines.map(Line::digest);
        }
    }
    let width = rig.device.info().subgroup_size();
    check(rig, compose, |own, present| {
        let over = |counts: &dyn Fn(usize) -> bool| {
            present
                .iter()
                .copied()
                .filter(|it| counts(*it))
                .map(Line::of)
                .reduce(Line::then)
                .unwrap()
                .digest()
        };
        let is_near = |rank: usize| rank / width == own / width;
        [
            over(&|it| is_near(it) && it <= own),
            over(&is_near),
            over(&|it| it <= own),
            over(&|_| true),
        ]
    })
}

fn fault_in_a_users_operator_strands_nobody(rig: &Rig) -> Result<()> {
    #[kernel]
    fn divide(out: &mut [u32]) {
        out[local_id()] = group_reduce((1, local_id() as u32), |a, b| (a.0 / (b.1 ^ 5), b.1)).0;
    }
    let queue = rig.queue(Order::InOrder)?;
    assert_error!(
        queue.launch(divide(&queue.zeros(8)?).groups(1, 8))?.wait(),
        Error::KernelFault { .. }
    );
    Ok(())
}

fn subgroup_barrier_orders_its_lanes(rig: &Rig) -> Result<()> {
    #[kernel]
    fn mirror(out: &mut [usize]) {
        let mut tile = shared::<usize, 128>();
        tile[local_id()] = local_id() + 1;
        subgroup_barrier();
        out[local_id()] = tile[local_id() ^ (subgroup_size() - 1)];
    }
    let (queue, width) = (rig.careful_queue()?, rig.device.info().subgroup_size());
    let out = queue.zeros(128)?;
    queue.launch(mirror(&out).groups(1, 128))?;
    assert!(queue.read(&out)?.into_iter().eq((0..128).map(|id| (id ^ (width - 1)) + 1)));
    Ok(())
}

fn kernel_gets_the_width_that_it_asks_for_or_an_error(rig: &Rig) -> Result<()> {
    #[kernel(subgroup = 32)]
    fn sum(out: &mut [u32]) {
        let mut total = local_id() as u32;
        for distance in [16, 8, 4, 2, 1] {
            total += subgroup_shuffle_down(total, distance);
        }
        if subgroup_lane() == 0 {
            out[subgroup_id()] = total;
        }
    }
    let (queue, info) = (rig.queue(Order::InOrder)?, rig.device.info());
    let out = queue.zeros(2)?;
    let launched = queue.launch(sum(&out).groups(1, 64));
    if info.subgroup_size() == 32 || !rig.compiles() {
        assert_eq!(
            launched.and_then(|_| queue.read(&out))?,
            [(0..32).sum::<u32>(), (32..64).sum()]
        );
    } else {
        assert_error!(
            launched,
            Error::SubgroupSize { needed: 32, .. },
            "needs subgroups of 32 lanes"
        );
    }
    Ok(())
}
