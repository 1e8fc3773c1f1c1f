//! What the core asks of a driver, and how it takes a driver's failures.

use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use anabranch::prelude::*;
use anabranch::{Capability, Error, Result};

use crate::futures::block_on;
use crate::rig::{LEN, ORDERS, Rig, add, sum};
use crate::spy;

cases_without_rig![
    chain_needs_no_waits_and_few_live_events,
    fork_and_join_costs_what_events_by_hand_would,
    allocating_in_a_loop_seldom_asks_the_driver,
    dropped_buffers_are_reused,
    full_device_waits_for_dropped_buffers_before_it_fails,
    scratch_memory_is_bounded,
    unrelated_user_event_leaves_back_pressure_on,
    refused_launch_fails_alone,
    lost_device_fails_every_wait_at_once,
    read_on_a_lost_device_still_follows_its_wait_list,
    missing_capability_is_named,
];

fn chain_needs_no_waits_and_few_live_events() -> Result<()> {
    for order in ORDERS {
        let (device, probes) = spy::open(|_| {});
        let queue = device.queue(order)?;
        let counter = queue.zeros(LEN)?;
        for _ in 0..20_000 {
            queue.launch(add(1, &counter).over(LEN))?;
            assert!(probes.events.load(SeqCst) - probes.released_events.load(SeqCst) <= 1024);
        }
        queue.finish()?;
        assert_eq!(probes.waits.load(SeqCst), 0);
        assert_eq!(probes.events.load(SeqCst), probes.released_events.load(SeqCst));
        assert!(order == Order::OutOfOrder || probes.events.load(SeqCst) < 200);
    }
    Ok(())
}

/// Eight launches read a buffer and each write a slice of another, and a ninth does the reverse.
fn fork_and_join_costs_what_events_by_hand_would() -> Result<()> {
    const FRAMES: usize = 200;
    let (device, probes) = spy::open(|_| {});
    let queue = device.queue(Order::OutOfOrder)?;
    let (scene, views) = (queue.zeros(LEN)?, queue.zeros(8 * LEN)?);
    queue.finish()?;
    let before = [&probes.waits, &probes.queries].map(|count| count.load(SeqCst));
    for _ in 0..FRAMES {
        for view in (0..8).map(|i| views.slice(i * LEN..(i + 1) * LEN)) {
            queue.launch(sum(&scene, &scene, &view?).over(LEN))?;
        }
        queue.launch(sum(&views, &views, &scene).over(LEN))?;
    }
    queue.finish()?;
    let (waits, queries) =
        (probes.waits.load(SeqCst) - before[0], probes.queries.load(SeqCst) - before[1]);
    assert!(waits <= 15 * FRAMES && queries <= FRAMES, "{waits} waits and {queries} queries");
    Ok(())
}

fn allocating_in_a_loop_seldom_asks_the_driver() -> Result<()> {
    let (device, probes) = spy::open(|_| {});
    let queue = device.queue(Order::InOrder)?;
    (0..15).try_for_each(|_| queue.zeros::<u8>(1 << 10).map(drop))?;
    assert_eq!(probes.queries.load(SeqCst), 0);
    queue.finish()
}

fn dropped_buffers_are_reused() -> Result<()> {
    let (device, probes) = spy::open(|_| {});
    let queue = device.queue(Order::OutOfOrder)?;
    for round in 0..100 {
        queue.zeros::<u8>((1 << 20) - round)?;
        queue.finish()?;
    }
    assert_eq!(probes.allocations.load(SeqCst), 1);
    Ok(())
}

fn full_device_waits_for_dropped_buffers_before_it_fails() -> Result<()> {
    let rig = Rig::new(spy::open(|description| description.memory = 8 << 20).0, false);
    let (queue, [a, b]) = (rig.queue(Order::InOrder)?, rig.buffers([1, 2])?);
    queue.launch(rig.slow_copy(&a, &b))?;
    for mebibytes in [5, 6, 7, 5] {
        queue.zeros::<u8>(mebibytes << 20)?;
    }
    let kept = queue.zeros::<u8>(5 << 20)?;
    assert_error!(queue.zeros::<u8>(5 << 20), Error::OutOfMemory { .. }, 5 << 20);
    drop(kept);
    queue.zeros::<u8>(7 << 20)?;
    queue.finish()
}

fn scratch_memory_is_bounded() -> Result<()> {
    let (device, probes) = spy::open(|_| {});
    let rig = Rig::new(device, false);
    let (queue, [a, b], data) =
        (rig.queue(Order::InOrder)?, rig.buffers([1, 2])?, vec![0u8; 4 << 20]);
    let buffer = queue.zeros(data.len())?;
    queue.launch(rig.copy_taking(200, &a, &b))?;
    let before = probes.allocations.load(SeqCst);
    (0..60).try_for_each(|_| queue.write(&buffer, &data).map(drop))?;
    assert!(probes.allocations.load(SeqCst) - before <= 17);
    queue.finish()
}

fn unrelated_user_event_leaves_back_pressure_on() -> Result<()> {
    let (rig, gate) = (Rig::new(Device::open("cpu:0")?, false), UserEvent::new());
    let ([gated, busy], [a, b]) = (rig.queues(Order::InOrder)?, rig.buffers([1, 2])?);
    let elsewhere = Device::open("cpu:1")?.queue(Order::InOrder)?;
    gated.wait_for([&gate.event()])?;
    let (data, buffer) = (vec![0u8; 33 << 20], elsewhere.zeros(33 << 20)?);
    let slow = busy.launch(rig.copy_taking(300, &a, &b))?;
    (0..2).try_for_each(|_| elsewhere.after([&slow]).write(&buffer, &data).map(drop))?;
    assert!(slow.is_complete()?);
    Ok(())
}

fn refused_launch_fails_alone() -> Result<()> {
    let (device, probes) = spy::open(|_| {});
    let queue = device.queue(Order::InOrder)?;
    let (a, b) = (queue.zeros(LEN)?, queue.zeros(LEN)?);
    probes.refuse_launches.store(true, SeqCst);
    queue.launch(add(1, &a).over(LEN))?;
    probes.refuse_launches.store(false, SeqCst);
    queue.launch(add(1, &b).over(LEN))?;
    assert_error!(queue.read(&a), Error::Driver { .. }, "no launches today");
    assert_eq!(queue.read(&b)?, [1; LEN]);
    Ok(())
}

fn lost_device_fails_every_wait_at_once() -> Result<()> {
    let ((device, probes), gate) = (spy::open(|_| {}), UserEvent::new());
    let (queue, elsewhere) =
        (device.queue(Order::OutOfOrder)?, Device::open("cpu")?.queue(Order::InOrder)?);
    let (a, b) = (queue.zeros::<u32>(LEN)?, queue.zeros::<u32>(LEN)?);
    let held = queue.after([&gate.event()]).fill(&a, 1)?;
    let dependant = elsewhere.after([&held]).marker()?;
    let waiter = std::thread::spawn(move || held.wait());
    let (future, task) = (
        queue.after([&gate.event()]).read_async(&a)?,
        queue.after([&gate.event()]).host_task((), (), |(), ()| Err("it ran".into()))?,
    );
    let graph = device.record(|queue| queue.fill(&a, 2).map(drop))?;
    let replay = queue.after([&gate.event()]).replay(&graph)?;
    let after_task = elsewhere.after([&task]).marker()?;
    let awaiter = std::thread::spawn(move || block_on(future));
    probes.dead.store(true, SeqCst);
    assert_error!(queue.read(&b), Error::DeviceLost { .. }, "unplugged");
    assert_error!(awaiter.join().unwrap(), Error::DeviceLost { .. });
    assert_error!(waiter.join().unwrap(), Error::DeviceLost { .. });
    for replay in [Ok(replay), queue.replay(&graph)] {
        assert_error!(replay.and_then(|it| it.wait()), Error::DeviceLost { .. });
    }
    assert_error!(queue.finish(), Error::DeviceLost { .. });
    assert_error!(queue.fill(&b, 1), Error::DeviceLost { .. });
    assert_error!(device.queue(Order::InOrder), Error::DeviceLost { .. });
    gate.complete();
    assert_error!(dependant.wait(), Error::DeviceLost { .. });
    assert_error!(after_task.wait(), Error::DeviceLost { .. });
    elsewhere.fill(&elsewhere.zeros(1)?, 1u8)?.wait()
}

fn read_on_a_lost_device_still_follows_its_wait_list() -> Result<()> {
    let ((device, probes), gate) = (spy::open(|_| {}), UserEvent::new());
    let (queue, elsewhere) =
        (device.queue(Order::InOrder)?, Device::open("cpu")?.queue(Order::InOrder)?);
    let (other, values) = (device.queue(Order::InOrder)?, queue.zeros::<u32>(LEN)?);
    let opened = gate.event();
    std::thread::scope(|scope| {
        let reader = scope.spawn(|| queue.after([&opened]).read(&values));
        // A marker stays incomplete once the read is in front of it.
        let mut behind_read = queue.marker()?;
        while behind_read.wait_timeout(Duration::from_millis(100))? {
            behind_read = queue.marker()?;
        }
        let dependant = elsewhere.after([&behind_read]).marker()?;
        probes.dead.store(true, SeqCst);
        assert_error!(other.zeros::<u8>(1).and_then(|_| other.finish()), Error::DeviceLost { .. });
        assert_error!(reader.join().unwrap(), Error::DeviceLost { .. });
        assert!(!dependant.wait_timeout(Duration::from_millis(50))?);
        gate.complete();
        assert_error!(dependant.wait(), Error::DeviceLost { .. });
        Ok(())
    })
}

fn missing_capability_is_named() -> Result<()> {
    #[kernel]
    fn halve(values: &mut [u32]) {
        values[0] = (values[0] as f64 / 2.0) as u32;
    }
    let queue =
        spy::open(|description| description.capabilities.clear()).0.queue(Order::InOrder)?;
    assert_error!(
        queue.launch(halve(&queue.zeros(1)?).over(1)),
        Error::Unsupported { capability: Capability::F64, .. },
        "f64"
    );
    Ok(())
}
