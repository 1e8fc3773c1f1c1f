//! Queue order and wait lists.

use std::time::Duration;

use anabranch::Result;
use anabranch::prelude::*;

use crate::rig::{LEN, ORDERS, Rig, add};

cases![
    in_order_command_starts_after_the_one_before,
    command_starts_after_its_wait_list,
    wait_list_may_hold_another_devices_event,
    empty_commands_do_nothing_and_still_wait,
    marker_follows_all_that_came_before,
    wait_for_holds_all_that_comes_after,
    new_kernel_runs_behind_a_user_event,
    user_event_keeps_its_first_signal,
    wait_timeout_gives_up_and_can_be_repeated,
    timestamps_bracket_a_kernel,
];

fn in_order_command_starts_after_the_one_before(rig: &Rig) -> Result<()> {
    let (queue, [a, b, c]) = (rig.queue(Order::InOrder)?, rig.buffers([1, 2, 3])?);
    let slow = queue.launch(rig.slow_copy(&a, &b))?;
    queue.fill(&c, 4)?.wait()?;
    assert!(slow.is_complete()?);
    Ok(())
}

fn command_starts_after_its_wait_list(rig: &Rig) -> Result<()> {
    for order in ORDERS {
        let ([first, second, third], [a, b, c, d]) =
            (rig.queues(order)?, rig.buffers([1, 2, 3, 4])?);
        let slow =
            [first.launch(rig.slow_copy(&a, &b))?, second.launch(rig.copy_taking(60, &a, &c))?];
        third.after(&slow).launch(add(1, &d).over(LEN))?.wait()?;
        assert!(slow[0].is_complete()? && slow[1].is_complete()?);
        assert_eq!(third.read(&d)?, [5; LEN]);
    }
    Ok(())
}

fn wait_list_may_hold_another_devices_event(rig: &Rig) -> Result<()> {
    let other =
        Device::open(if rig.device.spec().to_string() == "cpu:0" { "cpu:1" } else { "cpu:0" })?;
    let (here, there, [a, b, c]) =
        (rig.queue(Order::OutOfOrder)?, other.queue(Order::InOrder)?, rig.buffers([1, 2, 3])?);
    let slow = here.launch(rig.slow_copy(&a, &b))?;
    let relayed = there.after([&slow]).marker()?;
    here.after([&relayed]).fill(&c, 4)?.wait()?;
    assert!(slow.is_complete()? && relayed.is_complete()?);
    Ok(())
}

fn empty_commands_do_nothing_and_still_wait(rig: &Rig) -> Result<()> {
    let (queue, [a, b, full]) = (rig.queue(Order::OutOfOrder)?, rig.buffers([1, 2, 3])?);
    let (empty, none, pinned) =
        (queue.zeros::<u32>(0)?, full.slice(4..4)?, rig.device.pinned::<u32>(0)?);
    let gate = UserEvent::new();
    let gated = queue.after([&gate.event()]);
    let events = [
        gated.launch(add(1, &full).over(0))?,
        gated.launch(add(1, &empty).groups([3, 0], 8))?,
        gated.copy(&pinned, &none)?,
        gated.fill(&empty, 1)?,
        gated.write(&none, &[])?,
    ];
    for event in &events {
        assert!(!event.is_complete()?);
    }
    gate.complete();
    events.iter().try_for_each(Event::wait)?;
    assert_eq!(queue.read(&full)?, [3; LEN]);

    let slow = queue.launch(rig.slow_copy(&a, &b))?;
    assert_eq!(queue.after([&slow]).read(&empty)?, [0u32; 0]);
    assert!(slow.is_complete()? && pinned.read()?.is_empty());
    Ok(())
}

fn marker_follows_all_that_came_before(rig: &Rig) -> Result<()> {
    let (queue, [a, b, c]) = (rig.queue(Order::OutOfOrder)?, rig.buffers([1, 2, 3])?);
    let earlier = [queue.launch(rig.slow_copy(&a, &b))?, queue.fill(&c, 4)?];
    let marker = queue.marker()?;
    let gate = UserEvent::new();
    let later = queue.after([&gate.event()]).fill(&c, 5)?;
    marker.wait()?;
    assert!(earlier[0].is_complete()? && earlier[1].is_complete()? && !later.is_complete()?);
    gate.complete();
    queue.finish()
}

fn wait_for_holds_all_that_comes_after(rig: &Rig) -> Result<()> {
    for order in ORDERS {
        let (queue, [a, b], gate) = (rig.queue(order)?, rig.buffers([1, 2])?, UserEvent::new());
        let before = queue.fill(&a, 3)?;
        queue.wait_for([&gate.event()])?;
        queue.wait_for([])?;
        let after = queue.fill(&b, 4)?;
        before.wait()?;
        assert!(!after.wait_timeout(Duration::from_millis(20))?);
        gate.complete();
        assert_eq!(queue.read(&b)?, [4; LEN]);
    }
    Ok(())
}

fn new_kernel_runs_behind_a_user_event(rig: &Rig) -> Result<()> {
    #[kernel]
    fn never_compiled_before(values: &mut [u32]) {
        values[global_id()] *= 7;
    }
    let (queue, [a], gate) = (rig.queue(Order::InOrder)?, rig.buffers([6])?, UserEvent::new());
    queue.wait_for([&gate.event()]).and(queue.fill(&a, 6))?;
    assert!(!queue.launch(never_compiled_before(&a).over(LEN))?.is_complete()?);
    let reader = std::thread::spawn(move || queue.read(&a));
    gate.complete();
    assert_eq!(reader.join().unwrap()?, [42; LEN]);
    Ok(())
}

fn user_event_keeps_its_first_signal(rig: &Rig) -> Result<()> {
    let (queue, [a], gate) = (rig.queue(Order::InOrder)?, rig.buffers([1])?, UserEvent::new());
    let event = gate.event();
    drop(gate.clone());
    assert!(!event.is_complete()?);
    gate.complete();
    gate.fail("too late");
    drop(gate);
    queue.after([&event]).fill(&a, 2)?.wait()?;
    assert!(event.is_complete()?);
    Ok(())
}

fn wait_timeout_gives_up_and_can_be_repeated(rig: &Rig) -> Result<()> {
    let (queue, [a, b], gate) =
        (rig.queue(Order::InOrder)?, rig.buffers([1, 2])?, UserEvent::new());
    let slow = queue.after([&gate.event()]).launch(rig.slow_copy(&a, &b))?;
    assert!(!slow.wait_timeout(Duration::ZERO)? && !slow.wait_timeout(Duration::from_millis(5))?);
    gate.complete();
    assert!(slow.wait_timeout(Duration::MAX)?);
    Ok(())
}

fn timestamps_bracket_a_kernel(rig: &Rig) -> Result<()> {
    for order in ORDERS {
        let (queue, [a, b]) = (rig.queue(order)?, rig.buffers([1, 2])?);
        let slow = rig.slow_copy(&a, &b);
        let clock = std::time::Instant::now();
        let start = queue.timestamp()?;
        queue.launch(slow)?;
        let end = queue.timestamp()?;
        let (device, host) = (end.since(&start)?, clock.elapsed());
        assert!(
            Duration::from_millis(3) < device && device <= host.mul_f32(1.01),
            "{device:?} within {host:?}"
        );
        assert_eq!((start.since(&end)?, end.since(&end)?), (Duration::ZERO, Duration::ZERO));
    }
    Ok(())
}
