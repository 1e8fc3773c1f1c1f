//! `replay_while` repeats a graph as one command.

use anabranch::prelude::*;
use anabranch::{Error, FaultKind, Result};

use crate::rig::{LEN, ORDERS, Rig, add, cpu, spoil};

cases![
    loop_runs_once_and_then_while_its_flag_is_set,
    loop_is_one_command_with_the_accesses_of_its_graph_and_its_flag,
    fault_ends_the_loop_with_the_error_of_its_launch,
    loop_behind_a_failure_never_runs,
    loop_refuses_a_flag_that_does_not_suit,
    recorded_loops_nest_and_take_their_turn,
    fault_in_an_inner_loop_ends_the_outer_one,
    change_reaches_into_a_recorded_loop,
    loop_takes_roaming_buffers,
    many_loops_and_a_long_body_run_whole,
];

/// Counts its rounds, and asks for another until there have been `wanted`.
#[kernel]
fn count_to(wanted: u32, count: &mut [u32], flag: &mut [u32]) {
    count[0] += 1;
    flag[0] = u32::from(count[0] < wanted);
}

/// The same, but it never stops by itself, and faults in round `last`.
#[kernel]
fn fault_in(last: u32, count: &mut [u32], flag: &mut [u32]) {
    (count[0], flag[0]) = (count[0] + 1, 1);
    assert!(count[0] != last);
}

fn counter(rig: &Rig, wanted: u32) -> Result<(Graph, Buffer<u32>, Buffer<u32>)> {
    let [count, flag] = rig.buffers([0, 0])?;
    let (count, flag) = (count.slice(..1)?, flag.slice(3..4)?);
    let graph = rig
        .device
        .record(|queue| queue.launch(count_to(wanted, &count, &flag).over(1)).map(drop))?;
    Ok((graph, count, flag))
}

fn assert_native_where_possible(rig: &Rig, graph: &Graph) {
    assert_eq!(graph.is_native(), ["cuda", "simulated"].contains(&rig.device.spec().backend()));
}

fn loop_runs_once_and_then_while_its_flag_is_set(rig: &Rig) -> Result<()> {
    let (queue, (graph, count, flag)) = (rig.queue(Order::OutOfOrder)?, counter(rig, 10)?);
    for (most, total) in [(0, 0), (1, 1), (3, 4), (usize::MAX, 10), (usize::MAX, 11)] {
        queue.replay_while(&graph, &flag, most)?;
        assert_eq!(queue.read(&count)?, [total], "with at most {most} rounds");
    }
    // A flag that the graph never writes makes it a plain count.
    let (empty, always) = (rig.device.record(|_| Ok(()))?, queue.upload(&[1 << 31])?);
    queue.replay_while(&graph, &always, 5).and(queue.replay_while(&empty, &always, 5))?;
    assert_eq!(queue.read(&count)?, [16]);
    queue.finish()
}

fn loop_is_one_command_with_the_accesses_of_its_graph_and_its_flag(rig: &Rig) -> Result<()> {
    for order in ORDERS {
        let ([first, second, third], [one, flags, values]) =
            (rig.queues(order)?, rig.buffers([1, 0, 0])?);
        let graph = rig.device.record(|queue| queue.launch(add(1, &values).over(LEN)).map(drop))?;
        let (flag, before) = (flags.slice(..1)?, second.statistics().commands);
        first.launch(rig.slow_copy(&one, &flags))?;
        let looped = second.replay_while(&graph, &flag, 7)?;
        let strict = rig.builder(order).strict().build()?;
        assert_error!(strict.fill(&values, 0), Error::Hazard { .. }, "replay_while (");
        third.fill(&flags, 0)?;
        let refused = strict.after([&looped]).replay_while(&graph, &flag, 2);
        assert_error!(refused, Error::Hazard { .. }, "flag[0..1]");
        assert_eq!(
            (first.read(&values)?, second.statistics().commands - before),
            (vec![7; LEN], 1)
        );
    }
    Ok(())
}

fn fault_ends_the_loop_with_the_error_of_its_launch(rig: &Rig) -> Result<()> {
    let (queue, [count, flags]) = (rig.queue(Order::InOrder)?, rig.buffers([0, 0])?);
    let (flag, seen) = (flags.slice(..1)?, count.export().ok());
    let graph =
        rig.device.record(|queue| queue.launch(fault_in(4, &count, &flag).over(1)).map(drop))?;
    let outcome = queue.replay_while(&graph, &flag, 1000)?.wait();
    assert_error!(outcome, Error::KernelFault { kind: FaultKind::Assertion, .. }, "fault_in (");
    assert_error!(queue.read(&count), Error::KernelFault { .. });
    if let Some(seen) = seen {
        assert_eq!(queue.read(&crate::interop::alias(&queue, seen, 1)?)?, [4]);
    }
    // The fault is not laid on the next run.
    queue
        .fill(&count, 10)
        .and(queue.fill(&flag, 0))
        .and(queue.replay_while(&graph, &flag, 5))?
        .wait()?;
    assert_eq!(queue.read(&count)?[0], 15);
    Ok(())
}

fn loop_behind_a_failure_never_runs(rig: &Rig) -> Result<()> {
    let (queue, (graph, count, flag)) = (rig.queue(Order::OutOfOrder)?, counter(rig, 3)?);
    let [held, failed] = [UserEvent::new(), UserEvent::new()];
    let first = queue.after([&held.event()]).replay_while(&graph, &flag, 10)?;
    assert!(!first.is_complete()?);
    held.complete();
    assert_eq!(queue.read(&count)?, [3]);
    let always = queue.upload(&[1])?;
    let endless = queue.after([&failed.event()]).replay_while(&graph, &always, usize::MAX)?;
    failed.fail("no");
    assert_error!(endless.wait(), Error::UserEventFailed { .. });
    Ok(())
}

fn loop_refuses_a_flag_that_does_not_suit(rig: &Rig) -> Result<()> {
    let (queue, (graph, _, flag)) = (rig.queue(Order::InOrder)?, counter(rig, 3)?);
    let other = cpu(32).queue(Order::InOrder)?;
    for len in [0, 2] {
        assert_error!(
            queue.replay_while(&graph, &queue.zeros(len)?, 1),
            Error::Shape { argument: "flag", .. }
        );
    }
    assert_error!(
        queue.replay_while(&graph, &other.zeros(1)?, 1),
        Error::WrongDevice { argument: "flag", .. }
    );
    assert_error!(
        other.replay_while(&graph, &flag, 1),
        Error::WrongDevice { argument: "graph", .. }
    );
    Ok(())
}

fn recorded_loops_nest_and_take_their_turn(rig: &Rig) -> Result<()> {
    let (queue, [source, values, last]) = (rig.queue(Order::InOrder)?, rig.buffers([100, 0, 0])?);
    let ((inner, inner_count, inner_flag), (_, outer_count, outer_flag)) =
        (counter(rig, 3)?, counter(rig, 0)?);
    let each = rig.device.record(|queue| {
        queue.launch(add(1, &values).over(LEN))?;
        queue.replay_while(&inner, &inner_flag, 1).map(drop)
    })?;
    let outer = rig.device.record(|queue| {
        queue.fill(&inner_count, 0)?;
        let looped = queue.replay_while(&each, &inner_flag, 100)?;
        queue.replay_while(&each, &inner_flag, 0)?;
        queue.after([&looped]).launch(count_to(4, &outer_count, &outer_flag).over(1)).map(drop)
    })?;
    let whole = rig.device.record(|queue| {
        queue.launch(rig.copy_taking(10, &source, &values))?;
        queue.fill(&outer_count, 0)?;
        queue.replay_while(&outer, &outer_flag, 100)?;
        queue.replay_while(&each, &outer_flag, 100)?;
        queue.copy(&values, &last).map(drop)
    })?;
    assert_native_where_possible(rig, &whole);
    for _ in 0..2 {
        queue.replay(&whole)?;
        assert_eq!(queue.read(&last)?, [100 + 4 * 3 + 1; LEN]);
    }
    Ok(())
}

fn fault_in_an_inner_loop_ends_the_outer_one(rig: &Rig) -> Result<()> {
    let (queue, [values]) = (rig.queue(Order::InOrder)?, rig.buffers([0])?);
    let always = queue.upload(&[1])?;
    let inner = rig.device.record(|queue| queue.launch(spoil(&values).over(1)).map(drop))?;
    let outer = rig.device.record(|queue| queue.replay_while(&inner, &always, 1).map(drop))?;
    // Each round of a GPU takes microseconds, so the case would not end in time if these all ran.
    let outcome = queue
        .replay_while(&outer, &always, 20_000_000)?
        .wait_timeout(std::time::Duration::from_secs(20));
    assert_error!(outcome, Error::KernelFault { .. }, "spoil (");
    Ok(())
}

fn change_reaches_into_a_recorded_loop(rig: &Rig) -> Result<()> {
    let (queue, (body, count, flag)) = (rig.queue(Order::InOrder)?, counter(rig, 3)?);
    let (other_count, other_flag) = (queue.zeros(1)?, queue.zeros(1)?);
    let graph = rig.device.record(|queue| queue.replay_while(&body, &flag, 100).map(drop))?;
    let changed = graph.change().scalars(count_to(8, &count, &flag));
    let changed = changed.buffer(&count, &other_count).buffer(&flag, &other_flag).build()?;
    assert_native_where_possible(rig, &changed);
    queue.replay(&graph)?.wait()?;
    drop(graph);
    queue.replay(&changed)?;
    assert_eq!((queue.read(&count)?, queue.read(&other_count)?), (vec![3], vec![8]));
    Ok(())
}

fn loop_takes_roaming_buffers(rig: &Rig) -> Result<()> {
    let (queue, other) = (rig.queue(Order::InOrder)?, cpu(32).queue(Order::InOrder)?);
    let (count, flag) = (Buffer::roaming(&[2])?, Buffer::roaming_zeros(1)?);
    let graph =
        rig.device.record(|queue| queue.launch(count_to(9, &count, &flag).over(1)).map(drop))?;
    queue.replay_while(&graph, &flag, 3)?;
    other.launch(add(1, &count).over(1))?;
    queue.replay_while(&graph, &flag, 2)?;
    assert_eq!((other.read(&count)?, other.read(&flag)?), (vec![8], vec![1]));
    Ok(())
}

fn many_loops_and_a_long_body_run_whole(rig: &Rig) -> Result<()> {
    let (queue, [values]) = (rig.queue(Order::OutOfOrder)?, rig.buffers([0])?);
    let (always, parts) = (queue.upload(&[1])?, [values.slice(..1)?, values.slice(1..)?]);
    let launches = |count: usize| {
        rig.device.record(|queue| {
            (0..count).try_for_each(|at| queue.launch(add(1, &parts[at % 2]).over(1)).map(drop))
        })
    };
    let (short, long) = (launches(2)?, launches(600)?);
    // More than there are copies of a native graph, with a new limit each time.
    (1..=40).try_for_each(|at| queue.replay_while(&short, &always, at % 3).map(drop))?;
    queue.replay_while(&long, &always, 2)?;
    assert_eq!(queue.read(&values)?[..3], [640, 640, 0]);
    Ok(())
}
