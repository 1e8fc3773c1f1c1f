//! The rules hold between two devices, of one backend or of two.

use std::time::Duration;

use anabranch::prelude::*;
use anabranch::{Error, Result};

use crate::rig::{CHUNK, LEN, ODD_SIZES, ORDERS, Rig, add, noise, spoil};

cases![
    copies_of_any_size_arrive_whole,
    any_queue_copies_between_any_two_kinds_of_memory,
    each_round_sees_its_own_data,
    writer_waits_for_readers_and_writers_on_the_other_device,
    copies_go_both_ways_at_once,
    #[alone]
    wait_lists_cross_and_enqueueing_does_not_wait,
    held_copy_holds_up_nothing_else,
    failure_reaches_its_dependants_and_nothing_else,
    strict_queue_names_a_race_with_the_other_device,
    copy_keeps_dropped_memory_alive,
    shared_memory_can_be_given_back_and_taken_again,
];

fn queues(rig: &Rig, order: Order) -> Result<[Queue; 2]> {
    let [a, b] = rig.pair();
    Ok([a.queue(order)?, b.queue(order)?])
}

fn copies_of_any_size_arrive_whole(rig: &Rig) -> Result<()> {
    let queues @ [qa, qb] = &queues(rig, Order::OutOfOrder)?;
    for (i, len) in ODD_SIZES.into_iter().enumerate() {
        let (data, framed) = (noise(len + 3, i), qb.zeros::<u8>(len + 2)?);
        queues[i % 2].copy(&qa.upload(&data)?.slice(3..)?, &framed.slice(1..=len)?)?;
        assert!(qb.read(&framed)? == [&[0], &data[3..], &[0]].concat(), "{len} bytes");
    }
    Ok(())
}

/// A buffer or pinned memory, with a queue of its device.
#[derive(Clone)]
enum Memory {
    Device(Buffer<u32>, Queue),
    Host(Pinned<u32>),
}

impl Memory {
    /// One of each kind on each device.
    fn all(rig: &Rig, len: usize) -> Result<[Self; 4]> {
        let ([a, b], [qa, qb]) = (rig.pair(), queues(rig, Order::OutOfOrder)?);
        let on_host = |rig: &Rig| rig.device.pinned(len).map(Self::Host);
        Ok([
            Self::Device(qa.zeros(len)?, qa),
            Self::Device(qb.zeros(len)?, qb),
            on_host(a)?,
            on_host(b)?,
        ])
    }

    fn write(&self, data: &[u32]) -> Result<()> {
        match self {
            Self::Device(buffer, queue) => queue.write(buffer, data).map(drop),
            Self::Host(pinned) => pinned.write().map(|mut guard| guard.copy_from_slice(data)),
        }
    }

    fn read(&self) -> Result<Vec<u32>> {
        match self {
            Self::Device(buffer, queue) => queue.read(buffer),
            Self::Host(pinned) => pinned.read().map(|guard| guard.to_vec()),
        }
    }

    fn copy_to(&self, to: &Self, queue: &Queue) -> Result<Event> {
        match (self, to) {
            (Self::Device(from, _), Self::Device(to, _)) => queue.copy(from, to),
            (Self::Device(from, _), Self::Host(to)) => queue.copy(from, to),
            (Self::Host(from), Self::Device(to, _)) => queue.copy(from, to),
            (Self::Host(from), Self::Host(to)) => queue.copy(from, to),
        }
    }
}

fn any_queue_copies_between_any_two_kinds_of_memory(rig: &Rig) -> Result<()> {
    let [qa, qb] = queues(rig, Order::InOrder)?;
    let third = crate::rig::cpu(32).queue(Order::InOrder)?;
    // The first copy of some memory takes another way than later ones.
    for (len, queues) in
        [(0, &[&qa][..]), (1001, &[&qa, &qb, &third, &qa, &qb]), (CHUNK / 4 + 1, &[&qb])]
    {
        let (sources, targets) = (Memory::all(rig, len)?, Memory::all(rig, len)?);
        for (round, queue) in queues.iter().enumerate() {
            for (i, from) in sources.iter().enumerate() {
                let data: Vec<u32> = bytemuck::pod_collect_to_vec(&noise(4 * len, 4 * round + i));
                from.write(&data)?;
                for (j, to) in targets.iter().enumerate() {
                    from.copy_to(to, queue)?;
                    assert!(to.read()? == data, "{len} elements from {i} to {j} on {queue:?}");
                }
            }
        }
    }
    Ok(())
}

/// Every round reuses the same buffers, and differs from the one before it by only a little.
fn each_round_sees_its_own_data(rig: &Rig) -> Result<()> {
    const ROUNDS: usize = 24;
    for order in ORDERS {
        let ([a, b], queues @ [qa, qb]) = (rig.pair(), &queues(rig, order)?);
        let ([x, sent], [received, y]) = (a.buffers([0, 0])?, b.buffers([0, 0])?);
        let log = qb.zeros::<u32>(ROUNDS * LEN)?;
        for round in 0..ROUNDS {
            qa.launch(a.copy_taking((round % 3 == 0).into(), &x, &sent))?;
            queues[round % 2].copy(&sent, &received)?;
            qb.launch(add(1, &received).over(LEN))?;
            qb.launch(b.copy_taking((round % 3 == 1).into(), &received, &y))?;
            qb.copy(&y, &log.slice(round * LEN..(round + 1) * LEN)?)?;
            queues[round / 2 % 2].copy(&y, &x)?;
        }
        assert_eq!(qb.read(&log)?, Vec::from_iter((0..ROUNDS * LEN).map(|i| (i / LEN + 1) as u32)));
    }
    Ok(())
}

fn writer_waits_for_readers_and_writers_on_the_other_device(rig: &Rig) -> Result<()> {
    let ([a, b], [qa, qb], gate) = (rig.pair(), queues(rig, Order::OutOfOrder)?, UserEvent::new());
    let ([x, seen], [y, z]) = (a.buffers([1, 0])?, b.buffers([2, 3])?);
    qa.launch(a.slow_copy(&x, &seen))?;
    qb.copy(&y, &x)?;
    assert_eq!([qa.read(&seen)?, qa.read(&x)?], [[1; LEN], [2; LEN]]);

    qa.launch(a.slow_copy(&seen, &x))?;
    qb.copy(&z, &x)?;
    qb.after([&gate.event()]).copy(&x, &y)?;
    let overwritten = qa.fill(&x, 9)?;
    assert!(!overwritten.wait_timeout(Duration::from_millis(5))?);
    gate.complete();
    assert_eq!([qb.read(&y)?, qa.read(&x)?], [[3; LEN], [9; LEN]]);
    Ok(())
}

fn copies_go_both_ways_at_once(rig: &Rig) -> Result<()> {
    let ([qa, qb], gate, len) = (queues(rig, Order::OutOfOrder)?, UserEvent::new(), 3 * CHUNK + 5);
    let [of_a, of_b] = [1, 2].map(|seed| noise(len, seed));
    let (x, y) =
        (qa.upload(&[&of_a[..], &of_a].concat())?, qb.upload(&[&of_b[..], &of_b].concat())?);
    qa.after([&gate.event()]).copy(&x.slice(..len)?, &y.slice(len..)?)?;
    qb.after([&gate.event()]).copy(&y.slice(..len)?, &x.slice(len..)?)?;
    gate.complete();
    assert!(qa.read(&x)? == [&of_a[..], &of_b].concat());
    assert!(qb.read(&y)? == [&of_b[..], &of_a].concat());
    Ok(())
}

fn wait_lists_cross_and_enqueueing_does_not_wait(rig: &Rig) -> Result<()> {
    let ([a, b], [qa, qb]) = (rig.pair(), queues(rig, Order::OutOfOrder)?);
    let ([x, y], [z, unrelated], pinned) =
        (a.buffers([1, 0])?, b.buffers([0, 0])?, b.device.pinned(LEN)?);
    qb.launch(add(0, &z).over(LEN))?.wait()?;
    let slow = qa.launch(a.copy_taking(200, &x, &y))?;
    let listed = qb.after([&slow]).fill(&unrelated, 5)?;
    let empty = qb.after([&slow]).copy(&x.slice(..0)?, &z.slice(..0)?)?;
    qa.copy(&y, &pinned)?;
    qb.copy(&y, &z)?;
    qb.launch(add(1, &z).over(LEN))?;
    assert!(!listed.is_complete()? && !empty.is_complete()? && !slow.is_complete()?);
    listed.wait()?;
    a.assert_copied(&slow, &y, 1)?;
    assert_eq!([qb.read(&z)?, pinned.read()?.to_vec()], [[2; LEN], [1; LEN]]);
    empty.wait()
}

fn held_copy_holds_up_nothing_else(rig: &Rig) -> Result<()> {
    let ([a, b], [qa, qb], gate) = (rig.pair(), queues(rig, Order::OutOfOrder)?, UserEvent::new());
    let ([x, other], [y, arrived]) = (a.buffers([1, 2])?, b.buffers([0, 0])?);
    // More than there are threads or slots.
    for _ in 0..100 {
        qb.after([&gate.event()]).copy(&x, &y)?;
    }
    qb.copy(&other, &arrived)?;
    assert_eq!([qb.read(&arrived)?, qa.read(&x)?], [[2; LEN], [1; LEN]]);
    gate.complete();
    assert_eq!(qb.read(&y)?, [1; LEN]);
    Ok(())
}

fn failure_reaches_its_dependants_and_nothing_else(rig: &Rig) -> Result<()> {
    for order in ORDERS {
        let ([a, b], [qa, qb]) = (rig.pair(), queues(rig, order)?);
        let ([bad, good], [copied, derived, listed, clean]) =
            (a.buffers([1, 2])?, b.buffers([0; 4])?);
        let pinned = a.device.pinned(LEN)?;
        let fault = qa.launch(spoil(&bad).over(1))?;
        let copy = qb.copy(&bad, &copied)?;
        qb.launch(b.copy_taking(0, &copied, &derived))?;
        qb.copy(&derived, &pinned)?;
        qb.after([&fault]).fill(&listed, 1)?;
        qb.copy(&good, &clean)?;
        // It follows the failed copy only as a writer follows a reader.
        qa.fill(&bad, 7)?;

        assert_error!(copy.wait(), Error::KernelFault { .. }, "spoil");
        for marked in [&copied, &derived, &listed] {
            assert_error!(qb.read(marked), Error::KernelFault { .. }, "spoil");
        }
        assert_error!(pinned.read(), Error::KernelFault { .. }, "spoil");
        assert_eq!([qb.read(&clean)?, qa.read(&bad)?], [[2; LEN], [7; LEN]]);
        for queue in [&qa, &qb] {
            assert_error!(queue.finish(), Error::KernelFault { .. }, "spoil");
        }
        qa.copy(&bad, &copied)?;
        assert_eq!(qb.read(&copied)?, [7; LEN]);
        qa.finish().and(qb.finish())?;
    }
    Ok(())
}

fn strict_queue_names_a_race_with_the_other_device(rig: &Rig) -> Result<()> {
    let [a, b] = rig.pair();
    let [qa, qb] = [a, b].map(|rig| rig.builder(Order::InOrder).strict().build());
    let (qa, qb, [x], [y]) = (qa?, qb?, a.buffers([0])?, b.buffers([0])?);
    let filled = qa.fill(&x, 4)?;
    assert_error!(qb.copy(&x, &y), Error::Hazard { .. }, "reads source[0..16], which fill");
    let copied = qb.after([&filled]).copy(&x, &y)?;
    assert_error!(qa.fill(&x, 5), Error::Hazard { .. }, "which copy");
    qa.after([&copied]).fill(&x, 5)?;
    assert_eq!(qb.read(&y)?, [4; LEN]);
    qa.finish()
}

fn copy_keeps_dropped_memory_alive(rig: &Rig) -> Result<()> {
    let ([a, b], [qa, qb], gate) = (rig.pair(), queues(rig, Order::OutOfOrder)?, UserEvent::new());
    let ([x], pinned, [y, z]) = (a.buffers([1])?, a.device.pinned(LEN)?, b.buffers([0, 0])?);
    pinned.write()?.fill(2);
    qa.after([&gate.event()]).copy(&x, &y)?;
    qb.after([&gate.event()]).copy(&pinned, &z)?;
    drop((x, pinned, qa));
    let _reused = (a.buffers([8, 8])?, a.device.pinned::<u32>(LEN)?);
    gate.complete();
    assert_eq!([qb.read(&y)?, qb.read(&z)?], [[1; LEN], [2; LEN]]);
    Ok(())
}

fn shared_memory_can_be_given_back_and_taken_again(rig: &Rig) -> Result<()> {
    let ([a, b], [qa, qb]) = (rig.pair(), queues(rig, Order::InOrder)?);
    for round in 0..3 {
        let data = noise(100_000, round);
        let (pinned, there, back) =
            (a.device.pinned(data.len())?, qb.zeros(data.len())?, qa.zeros(data.len())?);
        pinned.write()?.copy_from_slice(&data);
        qb.copy(&pinned, &there)?;
        qb.copy(&there, &back)?;
        assert!(qa.read(&back)? == data);
        drop((pinned, there, back));
        [a, b].iter().for_each(|rig| rig.device.free_idle_memory());
    }
    Ok(())
}
