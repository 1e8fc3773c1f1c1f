//! A replay is one command, with all the accesses of its graph.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use anabranch::prelude::*;
use anabranch::{Capability, Error, FaultKind, Result, library};

use crate::rig::{LEN, ORDERS, Rig, add, cpu, sum};

cases![
    replay_takes_its_turn_among_other_commands,
    join_waits_for_every_branch,
    every_child_waits_for_its_parent,
    join_waits_for_a_chain_and_a_lone_node,
    chain_with_a_fill_is_native,
    copies_and_fills_of_every_kind_are_replayed,
    another_devices_pinned_memory_is_recorded_or_refused,
    kernel_library_can_be_recorded,
    buffers_swap_for_ping_pong,
    change_never_affects_an_enqueued_replay,
    thousands_of_changes_all_take_effect,
    changed_buffers_change_the_edges,
    launch_may_get_another_size_and_a_longer_slice,
    longer_slice_gets_the_edges_that_it_needs,
    fault_is_laid_on_the_replay_and_launch_that_had_it,
    replay_inherits_failure_only_from_what_it_reads_first,
    checked_queue_finds_a_race_in_a_replay if |rig| rig.has(Capability::Checker),
    strict_queue_checks_a_replay,
    threads_replay_one_graph_at_once,
    graph_outlives_its_buffers_and_replays_their_graph,
    long_and_wide_graphs_run_whole,
];

fn replay_takes_its_turn_among_other_commands(rig: &Rig) -> Result<()> {
    for order in ORDERS {
        let ([first, second, third], [a, input, left, right]) =
            (rig.queues(order)?, rig.buffers([7, 0, 0, 0])?);
        let graph = rig.device.record(|queue| {
            queue.copy(&input, &left).and(queue.launch(rig.slow_copy(&input, &right))).map(drop)
        })?;
        first.launch(rig.slow_copy(&a, &input))?;
        second.replay(&graph)?;
        third.fill(&input, 1)?;
        assert_eq!([first.read(&right)?, first.read(&left)?], [[7; LEN]; 2]);
    }
    Ok(())
}

fn join_waits_for_every_branch(rig: &Rig) -> Result<()> {
    let (queue, [source, left, right, joined]) = (rig.queue(Order::InOrder)?, rig.buffers([0; 4])?);
    for slow in 0..2 {
        let graph = rig.device.record(|queue| {
            queue.launch(add(1, &source).over(LEN))?;
            for (i, branch) in [&left, &right].into_iter().enumerate() {
                queue.launch(rig.copy_taking(if i == slow { 20 } else { 0 }, &source, branch))?;
            }
            queue.launch(sum(&left, &right, &joined).over(LEN)).map(drop)
        })?;
        queue.replay(&graph).and(queue.replay(&graph))?;
        assert_eq!(queue.read(&joined)?, [4 * (slow as u32 + 1); LEN]);
    }
    Ok(())
}

/// From ROCm 6.3, a node's fifth child may skip its wait.
fn every_child_waits_for_its_parent(rig: &Rig) -> Result<()> {
    for count in [4, 5, 9] {
        let (queue, [source, parent]) = (rig.queue(Order::InOrder)?, rig.buffers([7, 0])?);
        let (children, slow) = (rig.buffers([0; 9])?, rig.slow_copy(&source, &parent));
        let graph = rig.device.record(|queue| {
            queue.launch(slow)?;
            children[..count].iter().try_for_each(|child| queue.copy(&parent, child).map(drop))
        })?;
        queue.replay(&graph)?;
        for child in &children[..count] {
            assert_eq!(queue.read(child)?, [7; LEN], "among {count} children");
        }
    }
    Ok(())
}

/// Before ROCm 6.3, the last node here does not wait for one of the first two.
fn join_waits_for_a_chain_and_a_lone_node(rig: &Rig) -> Result<()> {
    for times in [[20, 0], [0, 20]] {
        let (queue, [source, a, b, c, total]) =
            (rig.queue(Order::InOrder)?, rig.buffers([3, 0, 0, 0, 0])?);
        let [first, second] =
            [(times[0], &a), (times[1], &b)].map(|(time, to)| rig.copy_taking(time, &source, to));
        let graph = rig.device.record(|queue| {
            queue.launch(first).and(queue.launch(second)).and(queue.copy(&b, &c))?;
            queue.launch(sum(&a, &b, &total).over(LEN)).map(drop)
        })?;
        queue.replay(&graph)?;
        assert_eq!([queue.read(&c)?, queue.read(&total)?], [[3; LEN], [6; LEN]]);
    }
    Ok(())
}

fn chain_with_a_fill_is_native(rig: &Rig) -> Result<()> {
    let (queue, [a, b, other]) = (rig.queue(Order::InOrder)?, rig.buffers([0; 3])?);
    let graph = rig.device.record(|queue| {
        queue.fill(&a, 4).and(queue.launch(add(1, &a).over(LEN))).and(queue.copy(&a, &b)).map(drop)
    })?;
    rig.assert_native_where_possible(&graph);
    queue.replay(&graph)?;
    assert_eq!((graph.depth(), queue.read(&b)?), (3, vec![5; LEN]));

    let changed = graph.change().scalars(add(2, &a)).buffer(&a, &other).build()?;
    drop(graph);
    queue.replay(&changed)?;
    assert_eq!(
        [queue.read(&a)?, queue.read(&other)?, queue.read(&b)?],
        [[5; LEN], [6; LEN], [6; LEN]]
    );
    Ok(())
}

fn copies_and_fills_of_every_kind_are_replayed(rig: &Rig) -> Result<()> {
    const COUNT: usize = 50_001;
    let (queue, pinned) = (rig.queue(Order::InOrder)?, || rig.device.pinned::<u8>(3 * COUNT));
    let ([a, b], [input, middle, output]) = (
        [queue.zeros::<u8>(3 * COUNT)?, queue.zeros(3 * COUNT)?],
        [pinned()?, pinned()?, pinned()?],
    );
    let graph = rig.device.record(|queue| {
        queue.copy(&input, &middle).and(queue.copy(&middle, &a))?;
        queue.fill(&a.slice(3..3 * COUNT - 30)?.cast()?, [1u8, 2, 3])?;
        queue
            .fill(&a.slice(4..8)?.cast()?, 0x0504u16)
            .and(queue.fill(&a.slice(8..12)?.cast()?, 0x0607_0809u32))?;
        queue.fill(&a.slice(13..15)?, 10).and(queue.copy(&a, &b))?;
        queue.copy(&b, &output).map(drop)
    })?;
    let (next_input, next_a) = (pinned()?, queue.zeros::<u8>(3 * COUNT + 4)?.slice(4..)?);
    let next = graph.change().buffer(&input, &next_input).buffer(&a, &next_a).build()?;
    [&graph, &next].into_iter().for_each(|graph| rig.assert_native_where_possible(graph));
    // With the first graph gone, its native one is changed into the second.
    for (frame, graph, input) in
        [(20, graph.clone(), &input), (21, graph, &input), (22, next, &next_input)]
    {
        input.write()?.fill(frame);
        queue.replay(&graph)?;
        let mut expected = [vec![frame; 3], [1, 2, 3].repeat(COUNT - 11), vec![frame; 30]].concat();
        expected[4..15].copy_from_slice(&[4, 5, 4, 5, 9, 8, 7, 6, 1, 10, 10]);
        assert!(*output.read()? == expected, "frame {frame}");
    }
    Ok(())
}

fn another_devices_pinned_memory_is_recorded_or_refused(rig: &Rig) -> Result<()> {
    let ([a], foreign) = (rig.buffers([3])?, cpu(32).pinned(LEN)?);
    let graph = rig.device.record(|queue| queue.copy(&a, &foreign).map(drop));
    let is_opencl_gpu = rig.device.spec().backend() == "opencl"
        && rig.device.info().kind() == anabranch::DeviceKind::Gpu;
    if is_opencl_gpu || rig.device.spec().backend() == "spy" {
        assert_error!(graph, Error::WrongDevice { argument: "destination", .. });
    } else {
        rig.queue(Order::InOrder)?.replay(&graph?)?;
        assert_eq!(*foreign.read()?, [3; LEN]);
    }
    Ok(())
}

fn kernel_library_can_be_recorded(rig: &Rig) -> Result<()> {
    let (queue, [values, total]) = (rig.queue(Order::OutOfOrder)?, rig.buffers([0, 0])?);
    let graph = rig.device.record(|queue| {
        queue.launch(add(1, &values).over(LEN))?;
        library::sum(queue, &values, &total.slice(..1)?).map(drop)
    })?;
    (0..3).try_for_each(|_| queue.replay(&graph).map(drop))?;
    assert_eq!(queue.read(&total)?[0], 3 * LEN as u32);

    // A graph on other buffers shares nothing with this one, not even the library's own.
    let ([more, other], gate) = (rig.buffers([4, 0])?, UserEvent::new());
    queue.after([&gate.event()]).replay(&graph)?;
    queue.replay(&graph.change().buffer(&values, &more).buffer(&total, &other).build()?)?;
    assert_eq!(queue.read(&other)?[0], 5 * LEN as u32);
    Ok(())
}

fn buffers_swap_for_ping_pong(rig: &Rig) -> Result<()> {
    let (queue, [a, b]) = (rig.queue(Order::OutOfOrder)?, rig.buffers([0, 99])?);
    let ping = rig.device.record(|queue| {
        for half in [0..LEN / 2, LEN / 2..LEN] {
            queue.copy(&a.slice(half.clone())?, &b.slice(half)?)?;
        }
        queue.launch(add(1, &b).over(LEN)).map(drop)
    })?;
    let pong = ping.change().buffer(&a, &b).buffer(&b, &a).build()?;
    [&ping, &pong].repeat(50).into_iter().try_for_each(|graph| queue.replay(graph).map(drop))?;
    assert_eq!([queue.read(&a)?, queue.read(&b)?], [[100; LEN], [99; LEN]]);
    Ok(())
}

fn change_never_affects_an_enqueued_replay(rig: &Rig) -> Result<()> {
    const FRAMES: usize = 70;
    let (queue, [a, b, first]) = (rig.queue(Order::InOrder)?, rig.buffers([0; 3])?);
    let recorded = rig.device.record(|queue| {
        (0..2).try_for_each(|_| queue.launch(add(0, &first).over(LEN)).map(drop))
    })?;
    for gated in [false, true] {
        let (log, gate) = (queue.zeros(FRAMES * LEN)?, UserEvent::new());
        queue.after(gated.then_some(&gate.event())).launch(rig.slow_copy(&a, &b))?;
        for frame in 0..FRAMES {
            let slice = log.slice(frame * LEN..(frame + 1) * LEN)?;
            let change = recorded
                .change()
                .scalars(add(frame as u32, &first))
                .scalars_of(1, add(1000, &first));
            queue.replay(&change.buffer(&first, &slice).build()?)?;
        }
        gate.complete();
        assert_eq!(
            queue.read(&log)?,
            Vec::from_iter((0..FRAMES * LEN).map(|i| (1000 + i / LEN) as u32))
        );
    }
    queue.replay(&recorded)?;
    assert_eq!(queue.read(&first)?, [0; LEN]);
    Ok(())
}

/// Enough that a native graph is worn out and built again.
fn thousands_of_changes_all_take_effect(rig: &Rig) -> Result<()> {
    let (queue, [a]) = (rig.queue(Order::InOrder)?, rig.buffers([0])?);
    let graph = rig
        .device
        .record(|queue| (0..50).try_for_each(|_| queue.launch(add(0, &a).over(LEN)).map(drop)))?;
    for frame in 1..=100 {
        queue.replay(&graph.change().scalars(add(frame, &a)).build()?)?.wait()?;
    }
    assert_eq!(queue.read(&a)?, [50 * 5050; LEN]);
    Ok(())
}

fn launch_may_get_another_size_and_a_longer_slice(rig: &Rig) -> Result<()> {
    let (queue, [a]) = (rig.queue(Order::OutOfOrder)?, rig.buffers([0])?);
    let first = |len: usize| Ok::<_, Error>(add(1, &a.slice(..len)?).over(len));
    let mut graph = rig.device.record(|queue| queue.launch(first(2)?).map(drop))?;
    let (lengths, mut expected) = ([LEN, 3, 0, LEN - 1, 1], vec![0; LEN]);
    for len in lengths {
        graph = graph.change().launch(first(len)?).build()?;
        queue.replay(&graph)?;
        expected[..len].iter_mut().for_each(|count| *count += 1);
    }
    rig.assert_native_where_possible(&graph);
    assert_eq!(queue.read(&a)?, expected);
    let beyond = graph.change().launch(add(1, &a.slice(..2)?).over(3)).build()?;
    assert_error!(queue.replay(&beyond)?.wait(), Error::KernelFault { .. });
    Ok(())
}

fn longer_slice_gets_the_edges_that_it_needs(rig: &Rig) -> Result<()> {
    let (queue, [a, b]) = (rig.queue(Order::OutOfOrder)?, rig.buffers([0, 0])?);
    let graph = rig.device.record(|queue| {
        queue.launch(add(1, &a.slice(..4)?).over(4))?;
        queue.fill(&a.slice(4..8)?, 9).map(drop)
    })?;
    let longer = graph.change().launch_of(0, add(2, &a.slice(1..10)?).over(9));
    let (longer, elsewhere) =
        (longer.build()?, graph.change().launch(add(3, &a).over(LEN)).buffer(&a, &b).build()?);
    assert_eq!([&graph, &longer, &elsewhere].map(|it| it.edges().len()), [0, 1, 1]);
    queue.replay(&longer).and(queue.replay(&elsewhere))?;
    assert_eq!(queue.read(&a)?[..11], [0, 2, 2, 2, 9, 9, 9, 9, 2, 2, 0]);
    assert_eq!(queue.read(&b)?[..11], [3, 3, 3, 3, 9, 9, 9, 9, 3, 3, 3]);
    let refused = [
        graph.change().launch(add(1, &a.slice(1..)?).over(1)),
        graph.change().launch_of(1, add(1, &a).over(1)),
        graph.change().launch_of(2, add(1, &a).over(1)),
    ];
    for change in refused {
        assert_error!(change.build(), Error::InvalidArgument { argument: "launch", .. }, file!());
    }
    Ok(())
}

fn changed_buffers_change_the_edges(rig: &Rig) -> Result<()> {
    let (queue, [a, b, c]) = (rig.queue(Order::InOrder)?, rig.buffers([5, 0, 0])?);
    let apart = rig.device.record(|queue| {
        queue.launch(rig.slow_copy(&a, &b)).and(queue.launch(add(1, &c).over(LEN))).map(drop)
    })?;
    let chained = apart.change().buffer(&c, &b).build()?;
    assert_eq!([apart.depth(), chained.depth()], [1, 2]);
    queue.replay(&chained)?;
    assert_eq!(queue.read(&b)?, [6; LEN]);
    Ok(())
}

#[kernel]
fn divide(by: u32, values: &mut [u32]) {
    values[global_id()] /= by;
}

fn fault_is_laid_on_the_replay_and_launch_that_had_it(rig: &Rig) -> Result<()> {
    for order in ORDERS {
        let (queue, [a, b, x, y]) = (rig.queue(order)?, rig.buffers([0; 4])?);
        let launch = |queue: &Queue, by: u32, values: &Buffer<u32>| {
            queue.launch(divide(by, values).over(LEN))
        };
        let sound = rig.device.record(|queue| {
            queue.fill(&x, 8).and(queue.fill(&y, 8))?;
            launch(queue, 2, &y)?;
            queue.launch(divide(2, &y).over(LEN)).map(drop)
        })?;
        // The second fault could follow from the first.
        let faulty = sound.change().scalars(divide(0, &y)).build()?;
        queue.launch(rig.slow_copy(&a, &b))?;
        let faults = |i: usize| i % 7 == 3;
        let replays = (0..50)
            .map(|i| queue.replay(if faults(i) { &faulty } else { &sound }))
            .collect::<Result<Vec<_>>>()?;
        let alone = launch(&queue, 0, &b)?.wait();
        assert_error!(alone.clone(), Error::KernelFault { kind: FaultKind::DivisionByZero, .. });
        for (i, replay) in replays.iter().enumerate() {
            let expected = if faults(i) { alone.clone() } else { Ok(()) };
            assert_eq!(format!("{:?}", replay.wait()), format!("{expected:?}"), "replay {i}");
        }
        assert_eq!(queue.read(&y)?, [2; LEN]);
        queue.replay(&faulty)?;
        assert_error!(queue.read(&x), Error::KernelFault { .. });
    }
    Ok(())
}

fn replay_inherits_failure_only_from_what_it_reads_first(rig: &Rig) -> Result<()> {
    let (queue, [a, b], gate) =
        (rig.queue(Order::InOrder)?, rig.buffers([1, 1])?, UserEvent::new());
    let clearing = |len: usize| {
        rig.device.record(|queue| queue.fill(&a.slice(..len)?, 2).and(queue.copy(&a, &b)).map(drop))
    };
    queue.launch(divide(0, &a).over(LEN))?;
    assert_error!(queue.replay(&clearing(LEN - 1)?)?.wait(), Error::KernelFault { .. });
    assert_error!(queue.read(&b), Error::KernelFault { .. });
    queue.replay(&clearing(LEN)?)?;
    assert_eq!(queue.read(&b)?, [2; LEN]);

    let cancelled = queue.after([&gate.event()]).replay(&clearing(LEN)?)?;
    gate.fail("no frame");
    assert_error!(cancelled.wait(), Error::UserEventFailed { .. }, "no frame");
    Ok(())
}

fn checked_queue_finds_a_race_in_a_replay(rig: &Rig) -> Result<()> {
    #[kernel]
    fn crowd(values: &mut [u32]) {
        values[0] += 1;
    }
    let [a, b] = rig.buffers([0, 0])?;
    let graph = rig
        .device
        .record(|queue| queue.fill(&a, 1).and(queue.launch(crowd(&b).over(2))).map(drop))?;
    assert_error!(rig.careful_queue()?.replay(&graph)?.wait(), Error::KernelRace { .. }, "crowd (");
    Ok(())
}

fn strict_queue_checks_a_replay(rig: &Rig) -> Result<()> {
    let (queue, [a, b]) = (rig.builder(Order::OutOfOrder).strict().build()?, rig.buffers([1, 2])?);
    let graph = rig
        .device
        .record(|queue| queue.copy(&a, &b).and(queue.launch(add(1, &b).over(LEN))).map(drop))?;
    let filled = queue.fill(&a, 3)?;
    assert_error!(queue.replay(&graph), Error::Hazard { .. }, "replay (", "reads source[0..16]");
    let replayed = queue.after([&filled]).replay(&graph)?;
    assert_error!(queue.read(&b), Error::Hazard { .. }, "which replay (");
    assert_eq!(queue.after([&replayed]).read(&b)?, [4; LEN]);
    Ok(())
}

fn threads_replay_one_graph_at_once(rig: &Rig) -> Result<()> {
    let ([a, b], shared) = (rig.buffers([0, 0])?, rig.queue(Order::OutOfOrder)?);
    let graph = rig.device.record(|queue| {
        queue.launch(add(1, &a).over(LEN)).and(queue.launch(add(2, &b).over(LEN))).map(drop)
    })?;
    let work = |thread: usize| {
        let (queue, [c, d]) = (
            if thread < 2 { shared.clone() } else { rig.queue(ORDERS[thread % 2])? },
            rig.buffers([0, 0])?,
        );
        let own = graph.change().buffer(&a, &c).buffer(&b, &d).build()?;
        [&graph, &own]
            .repeat(100)
            .into_iter()
            .try_for_each(|graph| queue.replay(graph).map(drop))?;
        assert_eq!([queue.read(&c)?, queue.read(&d)?], [[100; LEN], [200; LEN]]);
        Ok(())
    };
    std::thread::scope(|scope| {
        let threads = Vec::from_iter((0..6).map(|thread| scope.spawn(move || work(thread))));
        threads.into_iter().try_for_each(|thread| thread.join().unwrap())
    })?;
    assert_eq!([shared.read(&a)?, shared.read(&b)?], [[600; LEN], [1200; LEN]]);
    Ok(())
}

fn graph_outlives_its_buffers_and_replays_their_graph(rig: &Rig) -> Result<()> {
    let (queue, [result], done) =
        (rig.queue(Order::InOrder)?, rig.buffers([0])?, AtomicBool::new(false));
    let churn = || {
        while !done.load(SeqCst) {
            drop(rig.buffers([9, 9])?);
            rig.device.free_idle_memory();
        }
        Ok(())
    };
    let round = |value: u32| {
        let ([source, via], others) = (rig.buffers([value, 0])?, rig.buffers([9, 9])?);
        let graph = rig.device.record(|queue| {
            queue.launch(rig.copy_taking(2, &source, &via))?;
            std::thread::spawn(|| drop(others)).join().unwrap();
            queue.copy(&via, &result).map(drop)
        })?;
        // In every other round, the buffers go before the graph.
        let kept = Some((source, via)).filter(|_| value.is_multiple_of(2));
        queue.replay(&graph)?;
        drop((graph, kept));
        assert_eq!(queue.read(&result)?, [value; LEN]);
        queue.finish()?;
        Ok(())
    };
    std::thread::scope(|scope| {
        let other = scope.spawn(churn);
        let rounds =
            std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| (1..9).try_for_each(round)));
        done.store(true, SeqCst);
        other.join().unwrap().and(rounds.unwrap())
    })
}

/// Each has more nodes than a stream has room for.
fn long_and_wide_graphs_run_whole(rig: &Rig) -> Result<()> {
    // On PoCL's own out-of-order queue, each command is slower for every one that is pending.
    let nodes = if rig.native { 520 } else { 1500 };
    let queue = rig.queue(Order::InOrder)?;
    for (stride, depth) in [(0, nodes), (1, 1)] {
        let cells = queue.zeros(nodes)?;
        let launch = |queue: &Queue, i: usize| {
            queue.launch(add(1, &cells.slice(i * stride..=i * stride)?).over(1))
        };
        let graph =
            rig.device.record(|queue| (0..nodes).try_for_each(|i| launch(queue, i).map(drop)))?;
        (0..3).try_for_each(|_| queue.replay(&graph).map(drop))?;
        assert_eq!(
            (graph.depth(), queue.read(&cells)?.into_iter().sum()),
            (depth, 3 * nodes as u32)
        );
    }
    Ok(())
}
