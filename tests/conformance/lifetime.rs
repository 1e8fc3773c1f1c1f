//! Commands own what they use.

use anabranch::Result;
use anabranch::prelude::*;

use crate::rig::{LEN, ORDERS, Rig, add};

cases![
    device_tells_its_compute_units_and_free_memory,
    #[alone]
    dropped_buffer_is_not_reused_while_read,
    #[alone]
    dropped_pinned_memory_is_not_reused_while_read,
    #[alone]
    reused_memory_starts_zeroed,
    held_command_outlives_every_handle,
    handles_work_and_drop_on_any_thread,
    many_short_lived_queues_keep_their_order,
];

fn dropped_buffer_is_not_reused_while_read(rig: &Rig) -> Result<()> {
    for order in ORDERS {
        let ([first, second], [result]) = (rig.queues(order)?, rig.buffers([0])?);
        second.launch(rig.slow_copy(&first.upload(&[1; LEN])?, &result))?;
        let others: Vec<_> = (0..8).map(|_| first.zeros::<u32>(LEN)).collect::<Result<_>>()?;
        others.iter().try_for_each(|other| first.fill(other, 2).map(drop))?;
        assert_eq!(second.read(&result)?, [1; LEN]);
    }
    Ok(())
}

fn dropped_pinned_memory_is_not_reused_while_read(rig: &Rig) -> Result<()> {
    let (queue, [a, b, result]) = (rig.queue(Order::InOrder)?, rig.buffers([0, 0, 0])?);
    let pinned = rig.device.pinned::<u32>(LEN)?;
    pinned.write()?.fill(1);
    queue.launch(rig.slow_copy(&a, &b))?;
    queue.copy(&pinned, &result)?;
    drop(pinned);
    rig.device.pinned::<u32>(LEN)?.write()?.fill(2);
    assert_eq!(queue.read(&result)?, [1; LEN]);
    Ok(())
}

fn reused_memory_starts_zeroed(rig: &Rig) -> Result<()> {
    let queue = rig.queue(Order::OutOfOrder)?;
    for round in 0..4 {
        let (buffer, pinned) = (queue.zeros::<u8>(1001)?, rig.device.pinned::<u8>(1001)?);
        assert_eq!((queue.read(&buffer)?, pinned.read()?.to_vec()), (vec![0; 1001], vec![0; 1001]));
        queue.fill(&buffer, 0xff)?;
        queue.copy(&buffer, &pinned)?.wait()?;
        if round == 2 {
            rig.device.free_idle_memory();
        }
    }
    Ok(())
}

fn held_command_outlives_every_handle(rig: &Rig) -> Result<()> {
    let (result, gate) = (rig.device.pinned::<u32>(LEN)?, UserEvent::new());
    {
        let queue = rig.queue(Order::OutOfOrder)?;
        let values = queue.after([&gate.event()]).upload(&[1; LEN])?;
        queue.launch(add(1, &values).over(LEN))?;
        queue.copy(&values, &result)?;
    }
    gate.complete();
    assert_eq!(*result.read()?, [2; LEN]);
    Ok(())
}

fn handles_work_and_drop_on_any_thread(rig: &Rig) -> Result<()> {
    fn shareable<T: Clone + Send + Sync + 'static>(handle: T) -> T {
        handle
    }
    let mut sets = Vec::new();
    // Another device of the same backend, if there is one.
    let is_sibling =
        |it: &Device| *it != rig.device && it.spec().backend() == rig.device.spec().backend();
    let other =
        Device::all().into_iter().find(is_sibling).map_or_else(|| Device::open("cpu:1"), Ok)?;
    for device in [rig.device.clone(), other, rig.device.clone()] {
        let queue = device.queue(Order::OutOfOrder)?;
        let values = queue.upload(&[1; LEN])?;
        let event = queue.launch(add(1, &values).over(LEN))?;
        sets.push(shareable((
            device.pinned::<u32>(LEN)?,
            queue.timestamp()?,
            (UserEvent::new(), device.record(|queue| queue.fill(&values, 0).map(drop))?),
            device,
            queue,
            values,
            event,
        )));
    }
    let use_and_drop = move || {
        for (pinned, _, _, _, queue, values, event) in sets {
            queue.after([&event]).launch(add(1, &values).over(LEN))?;
            queue.copy(&values, &pinned)?;
            assert_eq!(*pinned.read()?, [3; LEN]);
        }
        Ok(())
    };
    std::thread::spawn(use_and_drop).join().unwrap()
}

fn many_short_lived_queues_keep_their_order(rig: &Rig) -> Result<()> {
    let [a, counter] = rig.buffers([0, 9])?;
    rig.queue(Order::InOrder)?.launch(rig.slow_copy(&a, &counter))?;
    for order in ORDERS.into_iter().cycle().take(200) {
        rig.builder(order).priority(Priority::High).build()?.launch(add(1, &counter).over(LEN))?;
    }
    assert_eq!(rig.queue(Order::InOrder)?.read(&counter)?, [200; LEN]);
    Ok(())
}

fn device_tells_its_compute_units_and_free_memory(rig: &Rig) -> Result<()> {
    let (info, free) = (rig.device.info(), rig.device.free_memory()?);
    assert!((1..10_000).contains(&info.compute_units()));
    assert!(free.is_some() || !["cuda", "hip"].contains(&info.spec().backend()));
    // An OpenCL driver for CPUs offers only a part of the host's memory.
    assert!(free.is_none_or(
        |free| free > 0 && (free <= info.memory() || info.spec().backend() == "opencl")
    ));
    Ok(())
}
