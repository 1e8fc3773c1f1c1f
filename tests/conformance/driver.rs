//! What the core asks of a driver, and how it takes a driver's failures.

use std::sync::atomic::Ordering::SeqCst;

use anabranch::prelude::*;
use anabranch::{Capability, Error, Result};

use crate::rig::{LEN, ORDERS, Rig, add};
use crate::spy;

type Case = (&'static str, fn() -> Result<()>);

macro_rules! named {
    ($($case:ident),* $(,)?) => { &[$((stringify!($case), $case)),*] };
}

pub(crate) const CASES: &[Case] = named![
    chain_needs_no_waits_and_few_live_events,
    dropped_buffers_are_reused,
    full_device_waits_for_dropped_buffers_before_it_fails,
    refused_launch_fails_alone,
    lost_device_fails_every_wait_at_once,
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
    probes.dead.store(true, SeqCst);
    assert_error!(queue.read(&b), Error::DeviceLost { .. }, "unplugged");
    assert_error!(waiter.join().unwrap(), Error::DeviceLost { .. });
    assert_error!(queue.finish(), Error::DeviceLost { .. });
    assert_error!(queue.fill(&b, 1), Error::DeviceLost { .. });
    assert_error!(device.queue(Order::InOrder), Error::DeviceLost { .. });
    gate.complete();
    assert_error!(dependant.wait(), Error::DeviceLost { .. });
    elsewhere.fill(&elsewhere.zeros(1)?, 1u8)?.wait()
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
