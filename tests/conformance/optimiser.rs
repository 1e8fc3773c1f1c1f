//! What the optimiser must not change, and the limits on its variants. `risks` has the random cases.

use anabranch::prelude::*;
use anabranch::{Bounds, Dialect, Error, FaultKind, Result};

use crate::rig::Rig;

cases![
    fault_tells_its_item_its_index_and_the_length,
    changed_graph_checks_what_its_new_scalars_need,
    fault_ends_a_uniform_loop_that_nothing_else_would,
    group_that_has_returned_skips_a_long_loop,
    masked_loop_names_its_first_fault,
    masked_loop_with_no_end_in_sight_faults_at_once,
    loop_without_rounds_proves_nothing_after_it,
    loop_of_two_counters_runs_no_round_that_either_forbids,
    memory_is_zeroed_where_one_item_may_leave_before_its_write,
    functions_that_are_never_inlined_behave_as_in_rust,
    deep_calls_stay_calls if |rig| {
        (!rig.is_llvmpipe() && !rig.is_lavapipe()).then_some(()).ok_or("its compiler inlines every call, for minutes".into())
    },
];

#[kernel]
fn shift(x: &[u32], by: usize, y: &mut [u32]) {
    let at = global_id_y() * global_size() + global_id();
    y[at] = x[at + by];
}

fn fault_tells_its_item_its_index_and_the_length(rig: &Rig) -> Result<()> {
    let queue = rig.queue(Order::InOrder)?;
    let (x, y) = (queue.zeros(32)?, queue.zeros(32)?);
    queue.launch(shift(&x, 0, &y).over([8, 4]))?.wait()?;
    assert_error!(
        queue.launch(shift(&x, 1, &y).over([8, 4]))?.wait(),
        Error::KernelFault { item: [7, 3, 0], bounds: Some(Bounds { index: 32, len: 32, .. }), .. },
        "index out of bounds in item [7, 3]: the index is 32 and the length is 32"
    );
    // All items fault, and the report is that of one.
    assert_error!(
        queue.launch(shift(&x, 1 << 40, &queue.zeros(32)?).over(32))?.wait(),
        Error::KernelFault { item: [id, 0, 0], bounds: Some(Bounds { index, .. }), .. } if index == id + (1 << 40)
    );
    Ok(())
}

fn changed_graph_checks_what_its_new_scalars_need(rig: &Rig) -> Result<()> {
    let queue = rig.queue(Order::InOrder)?;
    let (x, y) = (queue.upload(&[5; 32])?, queue.zeros(32)?);
    let graph = rig.device.record(|queue| queue.launch(shift(&x, 0, &y).over([8, 4])).map(drop))?;
    queue.replay(&graph)?.wait()?;
    let changed = graph.change().scalars(shift(&x, 1, &y)).build()?;
    drop(graph);
    assert_error!(queue.replay(&changed)?.wait(), Error::KernelFault { item: [7, 3, 0], .. });
    Ok(())
}

fn fault_ends_a_uniform_loop_that_nothing_else_would(rig: &Rig) -> Result<()> {
    #[kernel]
    fn sweep(rounds: usize, y: &mut [u32]) {
        for round in 0..rounds {
            y[round * group_size() + local_id()] = 1;
            barrier();
        }
    }
    let queue = rig.queue(Order::InOrder)?;
    let y = queue.zeros(20)?;
    queue.launch(sweep(2, &y).groups(1, 8))?.wait()?;
    for rounds in [3, usize::MAX] {
        assert_error!(
            queue.launch(sweep(rounds, &y).groups(1, 8))?.wait(),
            Error::KernelFault { .. }
        );
    }
    Ok(())
}

fn group_that_has_returned_skips_a_long_loop(rig: &Rig) -> Result<()> {
    #[kernel]
    fn wait(rounds: &[u64], y: &mut [u32]) {
        let rounds = rounds[group_id()] as usize;
        // For the items that go on, the loop is short.
        if rounds > local_id() {
            return;
        }
        for _ in 0..rounds {
            y[global_id()] += group_sum(1u32);
        }
    }
    let queue = rig.queue(Order::InOrder)?;
    let y = queue.zeros(8)?;
    queue.launch(wait(&queue.upload(&[2, (1 << 31) - 1])?, &y).groups(2, 4))?;
    assert_eq!(queue.read(&y)?, [0, 0, 4, 4, 0, 0, 0, 0]);
    Ok(())
}

fn masked_loop_names_its_first_fault(rig: &Rig) -> Result<()> {
    #[kernel]
    fn follow(links: &[u32], x: &[u32], y: &mut [u32]) {
        let mut sum = 0;
        for j in 0..links[0] as usize {
            // After a failed check of the inner index, this one would be out of bounds too.
            sum += x[x[links[j] as usize] as usize - 1];
        }
        y[0] = sum;
    }
    let queue = rig.queue(Order::InOrder)?;
    let x = queue.upload(&[1, 2, 3, 4, 5, 6])?;
    let run = |links: &[u32]| {
        let y = queue.zeros(1)?;
        queue.launch(follow(&queue.upload(links)?, &x, &y).over(1)).and_then(|_| queue.read(&y))
    };
    assert_eq!(run(&[4, 1, 0, 5])?, [14]);
    assert_error!(
        run(&[4, 1, 9, 8]),
        Error::KernelFault { bounds: Some(Bounds { index: 9, len: 6, .. }), .. }
    );
    assert_error!(
        run(&[4, 1, 0]),
        Error::KernelFault { bounds: Some(Bounds { index: 3, len: 3, .. }), .. }
    );
    Ok(())
}

fn masked_loop_with_no_end_in_sight_faults_at_once(rig: &Rig) -> Result<()> {
    #[kernel]
    fn total(x: &[u32], n: usize, y: &mut [u32]) {
        let (mut sum, mut i) = (0, 0);
        while i < n.wrapping_sub(1) {
            sum += x[i / 2];
            i += 1;
        }
        y[0] = sum;
    }
    let queue = rig.queue(Order::InOrder)?;
    let outcome = queue.launch(total(&queue.zeros(8)?, 0, &queue.zeros(1)?).over(1))?.wait();
    assert_error!(outcome, Error::KernelFault { bounds: Some(Bounds { index: 8, .. }), .. });
    Ok(())
}

fn loop_without_rounds_proves_nothing_after_it(rig: &Rig) -> Result<()> {
    #[kernel]
    fn windows(x: &[u32], [n, a, b]: [usize; 3], y: &mut [u32]) {
        let mut sum = 0;
        for i in 0..n {
            sum += x[i..i + a + 1].iter().sum::<u32>() + u32::from(i + a < i + b && x[i] > 0);
        }
        (y[a + 1], y[b - a]) = (sum, sum);
    }
    let queue = rig.queue(Order::InOrder)?;
    for (a, b) in [(9, 9), (0, 10)] {
        let outcome =
            queue.launch(windows(&queue.zeros(8)?, [0, a, b], &queue.zeros(8)?).over(1))?.wait();
        assert_error!(outcome, Error::KernelFault { bounds: Some(Bounds { index: 10, .. }), .. });
    }
    Ok(())
}

fn loop_of_two_counters_runs_no_round_that_either_forbids(rig: &Rig) -> Result<()> {
    #[kernel]
    fn copy(x: &[u32], first: u32, end: u32, y: &mut [u32]) {
        let (mut from, last, mut to) = (x[0], x[1], first);
        while to < end {
            if from >= last {
                break;
            }
            y[to as usize] = x[from as usize];
            (from, to) = (from + 1, to + 1);
        }
    }
    let queue = rig.queue(Order::InOrder)?;
    let (x, y) = (queue.upload(&[0, 4, 6, 7])?, queue.zeros(8)?);
    queue.launch(copy(&x, u32::MAX - 1, 3, &y.slice(4..)?).over(1))?;
    assert_eq!(queue.read(&y)?, [0; 8]);
    Ok(())
}

fn memory_is_zeroed_where_one_item_may_leave_before_its_write(rig: &Rig) -> Result<()> {
    #[kernel]
    #[expect(
        clippy::collapsible_if,
        reason = "one branch is known for each item, and the other is uniform"
    )]
    fn last(y: &mut [u32]) {
        let mut tile = shared::<u32, 4>();
        if local_id() == 3 {
            if group_id() % 2 == 1 {
                return;
            }
        }
        tile[local_id()] = 5;
        barrier();
        y[group_id()] = tile[3];
    }
    let queue = rig.queue(Order::InOrder)?;
    let y = queue.zeros(4)?;
    queue.launch(last(&y).groups(4, 4))?;
    assert_eq!(queue.read(&y)?, [5, 0, 5, 0]);
    Ok(())
}

#[device]
mod apart {
    #[derive(Clone, Copy)]
    pub(super) struct Account {
        pub(super) balance: i64,
        pub(super) last: Option<f32>,
    }

    impl Account {
        #[inline(never)]
        pub(super) fn charge(&mut self, amount: i64, parts: u8) -> Option<i64> {
            let rates = [3, 5, amount];
            let fee = rates[parts as usize % 3].checked_sub(self.doubled())?;
            self.last = (amount > 1).then_some(amount as f32);
            self.balance -= fee / parts as i64;
            Some(fee)
        }

        #[inline(never)]
        fn doubled(&self) -> i64 {
            self.balance.wrapping_mul(2)
        }
    }

    /// It has to be inlined.
    #[inline(never)]
    pub(super) fn last_of(values: &[i64]) -> i64 {
        values[values.len() - 1]
    }
}

fn functions_that_are_never_inlined_behave_as_in_rust(rig: &Rig) -> Result<()> {
    #[device]
    fn book(a: i64, b: i64) -> [i64; 3] {
        let mut account = apart::Account { balance: a, last: None };
        let mut fees = 0;
        for parts in 1..=b.rem_euclid(4) as u8 {
            fees += account.charge(b, parts).unwrap_or(-1);
        }
        [fees, apart::last_of(&[a, account.balance]), account.last.map_or(-1, |it| it as i64)]
    }
    #[kernel]
    fn charge(parts: u8, y: &mut [i64]) {
        y[local_id()] = apart::Account { balance: 1, last: None }
            .charge(2, parts - local_id() as u8)
            .unwrap_or(0);
        barrier();
    }
    compare!(rig, book: fn(i64) -> [i64; 3], [0, 1, 2, 7, -1000]);
    let queue = rig.queue(Order::InOrder)?;
    let y = queue.zeros(4)?;
    assert!(charge(3, &y).source(Dialect::Cuda).unwrap().contains("doubled_function0("));
    assert_error!(
        queue.launch(charge(3, &y).groups(1, 4))?.wait(),
        Error::KernelFault { kind: FaultKind::DivisionByZero, item: [3, 0, 0], bounds: None, .. }
    );
    Ok(())
}

/// Functions of which each calls the next twice.
macro_rules! levels {
    ([$($attribute:tt)*] $last:ident) => {
        #[device]
        fn $last(x: u32) -> u32 {
            (x ^ x >> 7).wrapping_mul(0x9e37_79b9)
        }
    };
    ([$($attribute:tt)*] $this:ident $next:ident $($rest:ident)*) => {
        #[device]
        $($attribute)*
        fn $this(x: u32) -> u32 {
            $next($next(x) ^ 1)
        }
        levels!([$($attribute)*] $next $($rest)*);
    };
}

fn deep_calls_stay_calls(rig: &Rig) -> Result<()> {
    levels!([#[inline(never)]] l0 l1 l2 l3 l4 l5 l6 l7 l8 l9 l10 l11 l12 l13 l14);
    #[kernel]
    fn mix(y: &mut [u32]) {
        y[0] = l0(y[0]);
    }
    let queue = rig.queue(Order::InOrder)?;
    let y = queue.upload(&[7])?;
    assert!(mix(&y).source(Dialect::OpenCl).unwrap().len() < 10_000);
    queue.launch(mix(&y).over(1))?;
    assert_eq!(queue.read(&y)?, [l0(7)]);
    Ok(())
}

/// The cases that count what is compiled.
pub(crate) mod counted {
    use super::*;
    use crate::spy;

    cases_without_rig![
        launches_of_one_kind_share_a_variant,
        variants_are_bounded,
        discarded_calls_leave_nothing,
        loop_with_two_uniform_conditions_needs_no_vote,
    ];

    fn launches_of_one_kind_share_a_variant() -> Result<()> {
        let (device, probes) = spy::open(|_| {});
        let queue = device.queue(Order::InOrder)?;
        let (x, y) = (queue.zeros(1 << 14)?, queue.zeros(1 << 13)?);
        for (by, items, variants) in
            [(0, 8192, 1), (77, 5000, 1), (8192, 8192, 1), (8193, 8192, 2), (3, 10, 2)]
        {
            queue.launch(shift(&x, by, &y).over(items))?;
            assert_eq!(probes.kernels.lock().unwrap().len(), variants, "after {by} and {items}");
        }
        assert_error!(queue.finish(), Error::KernelFault { item: [8191, 0, 0], .. });
        Ok(())
    }

    fn variants_are_bounded() -> Result<()> {
        #[kernel]
        fn probe(x: &[u32], at: [usize; 4], y: &mut [u32]) {
            if y[0] == 1 {
                y[1] = x[at[0]] + x[at[1]] + x[at[2]] + x[at[3]];
            }
        }
        let (device, probes) = spy::open(|_| {});
        let queue = device.queue(Order::InOrder)?;
        let (x, y) = (queue.zeros(1)?, queue.zeros(2)?);
        for size in 1..=80 {
            for kind in 0..16 {
                queue.launch(
                    probe(&x, [0, 1, 2, 3].map(|bit| kind >> bit & 1), &y).groups(1, size),
                )?;
            }
        }
        // Four for each of eight sizes, and the one that assumes nothing.
        assert_eq!(probes.kernels.lock().unwrap().len(), 4 * 8 + 1);
        queue.fill(&y, 1)?;
        for size in [1, 80] {
            let outcome = queue.launch(probe(&x, [1, 0, 0, 1], &y).groups(1, size))?.wait();
            assert_error!(outcome, Error::KernelFault { .. });
            queue.fill(&y, 1)?;
        }
        Ok(())
    }

    fn loop_with_two_uniform_conditions_needs_no_vote() -> Result<()> {
        #[kernel]
        fn rounds<const IS_UNIFORM: bool>(most: usize, parts: usize, y: &mut [usize]) {
            let mut round = if IS_UNIFORM { 0 } else { local_id() };
            while round < most && (most % (parts | 1) > round || parts == 7) {
                barrier();
                round += 1;
            }
            y[0] = round;
        }
        let y = crate::rig::cpu(32).queue(Order::InOrder)?.zeros(1)?;
        let sources = [rounds::<true>(1, 1, &y), rounds::<false>(1, 1, &y)]
            .map(|it| it.source(Dialect::Cuda).unwrap());
        assert_eq!(sources.map(|it| it.contains("__syncthreads_or")), [false, true]);
        Ok(())
    }

    fn discarded_calls_leave_nothing() -> Result<()> {
        levels!([] l0 l1 l2 l3 l4 l5 l6 l7 l8 l9 l10 l11 l12 l13 l14);
        #[kernel]
        fn discard(y: &mut [u32]) {
            l0(y[0]);
            y[0] = 1;
        }
        let y = crate::rig::cpu(32).queue(Order::InOrder)?.zeros(1)?;
        assert!(!discard(&y).source(Dialect::Cuda).unwrap().contains("shr_u32"));
        Ok(())
    }
}
