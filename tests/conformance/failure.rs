//! Failure is never silent, and goes no further than it must.

use anabranch::prelude::*;
use anabranch::{Error, FaultKind, Result};

use crate::rig::{LEN, ORDERS, Rig, add, spoil, sum};

cases![
    fault_reaches_readers_and_wait_lists,
    fault_is_laid_on_the_launch_that_had_it,
    wait_straight_after_a_launch_sees_its_fault,
    cause_among_two_does_not_depend_on_what_is_done,
    queue_order_and_overwriting_carry_no_failure,
    overwriting_clears_the_marks_that_it_covers,
    command_behind_a_failed_user_event_never_runs,
    dropped_user_event_fails,
    failed_command_still_waits_for_its_predecessors,
    finish_and_marker_report_the_earliest_failure,
    failure_reaches_a_hundred_thousand_commands,
];

/// Reads one element past the end.
fn fault(queue: &Queue, buffer: &Buffer<u32>) -> Result<Event> {
    queue.launch(add(0, buffer).over(buffer.len() + 1))
}

fn failed(reason: &str) -> Event {
    let event = UserEvent::new();
    event.fail(reason);
    event.event()
}

fn fault_reaches_readers_and_wait_lists(rig: &Rig) -> Result<()> {
    for order in ORDERS {
        let ([first, second], [a, b, c], pinned) =
            (rig.queues(order)?, rig.buffers([1, 2, 3])?, rig.device.pinned::<u32>(LEN)?);
        let faulted = fault(&first, &a)?;
        second.copy(&a, &b)?;
        second.copy(&b, &pinned)?;
        let listed = second.after([&faulted]).fill(&c, 4)?;
        assert_error!(
            pinned.read(),
            Error::KernelFault { kind: FaultKind::OutOfBounds, .. },
            "add",
            "rig.rs"
        );
        assert_error!(listed.wait(), Error::KernelFault { .. });
        assert_error!(faulted.is_complete(), Error::KernelFault { .. });
        for marked in [&a, &b, &c] {
            assert_error!(first.read(marked), Error::KernelFault { .. });
        }
    }
    Ok(())
}

/// More launches than a stream has fault slots.
fn fault_is_laid_on_the_launch_that_had_it(rig: &Rig) -> Result<()> {
    let (queue, [good, bad]) = (rig.queue(Order::InOrder)?, rig.buffers([0, 0])?);
    let launch = |i: usize| match i % 331 {
        7 => queue.fill(&bad, 0).and_then(|_| fault(&queue, &bad)),
        _ => queue.launch(add(1, &good).over(LEN)),
    };
    let events: Vec<Event> = (0..1500).map(launch).collect::<Result<_>>()?;
    let failed: Vec<usize> = (0..1500).rev().filter(|&i| events[i].wait().is_err()).collect();
    assert_eq!(failed, [1331, 1000, 669, 338, 7]);
    Ok(())
}

/// A GPU's stream tells of the end of such a launch by a beacon, and not by an event.
fn wait_straight_after_a_launch_sees_its_fault(rig: &Rig) -> Result<()> {
    let (queue, [a]) = (rig.queue(Order::InOrder)?, rig.buffers([0])?);
    for round in 0..600 {
        let excess = usize::from(round % 3 == 0);
        let outcome = queue.launch(add(1, &a).over(LEN + excess))?.wait();
        assert_eq!(outcome.is_err(), excess == 1, "in round {round}");
        outcome.or_else(|_| queue.fill(&a, 0).map(drop))?;
    }
    assert_eq!(queue.read(&a)?, [2; LEN]);
    Ok(())
}

fn cause_among_two_does_not_depend_on_what_is_done(rig: &Rig) -> Result<()> {
    for is_done in [false, true] {
        let (queue, [a, b, c]) = (rig.queue(Order::InOrder)?, rig.buffers([1; 3])?);
        queue.launch(spoil(&a).over(1))?;
        let second = queue.launch(add(1, &b).over(LEN + 1))?;
        assert!(!is_done || second.wait().is_err());
        let reader = queue.launch(sum(&a, &b, &c).over(LEN))?;
        assert_error!(reader.wait(), Error::KernelFault { .. }, "spoil (");
    }
    Ok(())
}

fn queue_order_and_overwriting_carry_no_failure(rig: &Rig) -> Result<()> {
    let (queue, [source, bad, other]) = (rig.queue(Order::InOrder)?, rig.buffers([1, 2, 3])?);
    queue.after([&failed("no")]).copy(&source, &bad)?;
    queue.wait_for([&failed("no")])?;
    queue.launch(add(1, &other).over(LEN))?.wait()?;
    queue.launch(add(1, &source).over(LEN))?.wait()?;
    assert_eq!([queue.read(&source)?, queue.read(&other)?], [[2; LEN], [4; LEN]]);
    Ok(())
}

fn overwriting_clears_the_marks_that_it_covers(rig: &Rig) -> Result<()> {
    let (queue, [a, good], pinned) =
        (rig.queue(Order::OutOfOrder)?, rig.buffers([1, 7])?, rig.device.pinned::<u32>(LEN)?);
    fault(&queue, &a)?;
    queue.copy(&a, &pinned)?;
    queue.fill(&a.slice(..2)?, 5)?;
    queue.write(&a.slice(2..3)?, &[6])?;
    queue.copy(&good.slice(..1)?, &a.slice(3..4)?)?;
    assert_eq!(queue.read(&a.slice(..4)?)?, [5, 5, 6, 7]);
    assert_error!(queue.read(&a.slice(..5)?), Error::KernelFault { .. });

    pinned.slice(..2)?.write()?.fill(8);
    assert_eq!(*pinned.slice(..2)?.read()?, [8, 8]);
    assert_error!(pinned.read(), Error::KernelFault { .. });
    Ok(())
}

/// A write guard shows what failed commands left, since it does not report marks.
fn command_behind_a_failed_user_event_never_runs(rig: &Rig) -> Result<()> {
    let (queue, [a, b], gate) =
        (rig.queue(Order::OutOfOrder)?, rig.buffers([1, 2])?, UserEvent::new());
    let pinned = rig.device.pinned::<u32>(4 * LEN)?;
    let part = |i: usize| pinned.slice(i * LEN..(i + 1) * LEN);
    let direct = queue.after([&gate.event()]).copy(&a, &part(0)?)?;
    queue.after([&direct]).copy(&a, &part(1)?)?;
    queue.after([&queue.marker()?]).copy(&a, &part(2)?)?;
    queue.after([&gate.event()]).fill(&b, 3)?;
    let last = queue.copy(&b, &part(3)?)?;
    gate.fail("the camera is unplugged");
    assert_error!(last.wait(), Error::UserEventFailed { .. }, "the camera is unplugged");
    assert_eq!(*pinned.write()?, [0; 4 * LEN]);
    Ok(())
}

fn dropped_user_event_fails(rig: &Rig) -> Result<()> {
    let (queue, [a], gate) = (rig.queue(Order::InOrder)?, rig.buffers([1])?, UserEvent::new());
    let filled = queue.after([&gate.event()]).fill(&a, 2)?;
    drop(gate);
    assert_error!(filled.wait(), Error::UserEventFailed { .. }, "dropped");
    Ok(())
}

fn failed_command_still_waits_for_its_predecessors(rig: &Rig) -> Result<()> {
    let (queue, [a, b, c], gate) =
        (rig.queue(Order::OutOfOrder)?, rig.buffers([1, 2, 3])?, UserEvent::new());
    let other = rig.queue(Order::InOrder)?;
    let slow = other.launch(rig.slow_copy(&a, &b))?;
    assert_error!(
        queue.after([&failed("no"), &slow]).fill(&c, 4)?.wait(),
        Error::UserEventFailed { .. }
    );
    rig.assert_copied(&slow, &b, 1)?;

    let doomed = queue.after([&failed("no"), &gate.event()]).fill(&c, 4)?;
    assert!(!doomed.is_complete()?);
    gate.complete();
    assert_error!(doomed.wait(), Error::UserEventFailed { .. });
    Ok(())
}

/// The earliest in the queue is the last to become known.
fn finish_and_marker_report_the_earliest_failure(rig: &Rig) -> Result<()> {
    for order in ORDERS {
        let (queue, [a, b, c]) = (rig.queue(order)?, rig.buffers([1, 2, 3])?);
        queue.launch(rig.slow_copy(&a, &b))?;
        let before = queue.marker()?;
        fault(&queue, &b)?;
        queue.after([&failed("later")]).fill(&c, 4)?;
        let markers = [queue.marker()?, queue.marker()?];
        assert_error!(queue.finish(), Error::KernelFault { .. });
        for marker in markers {
            assert_error!(marker.wait(), Error::KernelFault { .. });
        }
        before.wait()?;
        queue.marker()?.wait()?;
        queue.finish()?;
    }
    Ok(())
}

fn failure_reaches_a_hundred_thousand_commands(rig: &Rig) -> Result<()> {
    for order in ORDERS {
        let (queue, [a], gate) = (rig.queue(order)?, rig.buffers([1])?, UserEvent::new());
        let mut events = vec![queue.after([&gate.event()]).fill(&a, 2)?];
        for _ in 0..100_000 {
            // In order the data carries the failure, and out of order a chain of wait lists too.
            let previous = events.last().filter(|_| order == Order::OutOfOrder);
            events.push(queue.after(previous).launch(add(1, &a).over(LEN))?);
        }
        gate.fail("the cause");
        for event in events.iter().rev() {
            assert_error!(event.wait(), Error::UserEventFailed { ref reason, .. } if &**reason == "the cause");
        }
        assert_error!(queue.finish(), Error::UserEventFailed { .. });
        queue.fill(&a, 3)?;
        assert_eq!(queue.read(&a)?, [3; LEN]);
    }
    Ok(())
}
