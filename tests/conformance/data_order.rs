//! Order that follows from the bytes that commands touch.

use anabranch::Result;
use anabranch::prelude::*;

use crate::rig::{LEN, ORDERS, Rig, add};

cases![
    reader_waits_for_the_writer,
    writer_waits_for_the_writer,
    writer_waits_for_every_reader,
    writer_waits_for_a_reader_among_thousands,
    one_shared_byte_orders_commands,
    every_merge_sees_its_own_frame,
    threads_share_queues_and_buffers,
];

fn reader_waits_for_the_writer(rig: &Rig) -> Result<()> {
    for order in ORDERS {
        let ([first, second], [a, b, c]) = (rig.queues(order)?, rig.buffers([1, 2, 3])?);
        first.launch(rig.slow_copy(&a, &b))?;
        second.copy(&b, &c)?;
        assert_eq!(second.read(&c)?, [1; LEN]);
    }
    Ok(())
}

fn writer_waits_for_the_writer(rig: &Rig) -> Result<()> {
    for order in ORDERS {
        let ([first, second], [a, b]) = (rig.queues(order)?, rig.buffers([1, 2])?);
        first.launch(rig.slow_copy(&a, &b))?;
        second.fill(&b, 3)?;
        first.finish()?;
        assert_eq!(second.read(&b)?, [3; LEN]);
    }
    Ok(())
}

fn writer_waits_for_every_reader(rig: &Rig) -> Result<()> {
    for order in ORDERS {
        let ([first, second, third], [x, a, b]) = (rig.queues(order)?, rig.buffers([1, 0, 0])?);
        first.launch(rig.slow_copy(&x, &a))?;
        second.copy(&x, &b)?;
        third.fill(&x, 2)?;
        assert_eq!(
            [third.read(&a)?, third.read(&b)?, third.read(&x)?],
            [[1; LEN], [1; LEN], [2; LEN]]
        );
    }
    Ok(())
}

fn writer_waits_for_a_reader_among_thousands(rig: &Rig) -> Result<()> {
    let (queue, [x, held, other], gate) =
        (rig.queue(Order::OutOfOrder)?, rig.buffers([1, 0, 0])?, UserEvent::new());
    queue.after([&gate.event()]).copy(&x, &held)?;
    for _ in 0..2000 {
        queue.copy(&x, &other)?;
    }
    let overwrite = queue.fill(&x, 2)?;
    assert_eq!(queue.read(&other)?, [1; LEN]);
    assert!(!overwrite.is_complete()?);
    gate.complete();
    assert_eq!(queue.read(&held)?, [1; LEN]);
    Ok(())
}

fn one_shared_byte_orders_commands(rig: &Rig) -> Result<()> {
    let (queue, [x], gate) = (rig.queue(Order::OutOfOrder)?, rig.buffers([0])?, UserEvent::new());
    let bytes = x.cast::<u8>()?;
    queue.after([&gate.event()]).fill(&x.slice(1..2)?, 0x0101_0101)?;
    let touching = queue.fill(&bytes.slice(7..9)?, 2)?;
    queue.fill(&bytes.slice(..4)?, 3)?.wait()?;
    queue.fill(&bytes.slice(9..)?, 4)?.wait()?;
    assert!(!touching.is_complete()?);
    gate.complete();
    assert_eq!(queue.read(&bytes.slice(3..10)?)?, [3, 1, 1, 1, 2, 2, 4]);
    Ok(())
}

fn every_merge_sees_its_own_frame(rig: &Rig) -> Result<()> {
    #[kernel]
    fn accumulate(view: &[u32], total: &mut [u32]) {
        total[global_id()] += view[global_id()];
    }
    const FRAMES: u32 = 25;
    let (cameras, merger, views) =
        (rig.queues::<8>(Order::InOrder)?, rig.queue(Order::InOrder)?, rig.buffers([0; 8])?);
    let totals = merger.zeros::<u32>(FRAMES as usize * LEN)?;
    // Every camera could run all its frames before the first merge.
    let gate = UserEvent::new();
    merger.wait_for([&gate.event()])?;
    for frame in 0..FRAMES {
        for ((camera, view), weight) in cameras.iter().zip(&views).zip(1..) {
            camera.fill(view, frame * weight)?;
            camera.launch(add(1, view).over(LEN))?;
        }
        let total = totals.slice(frame as usize * LEN..)?.slice(..LEN)?;
        views
            .iter()
            .try_for_each(|view| merger.launch(accumulate(view, &total).over(LEN)).map(drop))?;
    }
    gate.complete();
    let expected: Vec<u32> = (0..FRAMES).flat_map(|frame| [36 * frame + 8; LEN]).collect();
    assert_eq!(merger.read(&totals)?, expected);
    Ok(())
}

fn threads_share_queues_and_buffers(rig: &Rig) -> Result<()> {
    let (queues, [counter]) =
        ([rig.queue(Order::InOrder)?, rig.queue(Order::OutOfOrder)?], rig.buffers([0])?);
    let count = |queue: &Queue| {
        for round in 1..=500 {
            queue.launch(add(1, &counter).over(LEN))?;
            if round % 100 == 0 {
                assert!(queue.read(&counter)?[0] >= round);
            }
        }
        queue.finish()
    };
    std::thread::scope(|scope| {
        let threads: Vec<_> =
            queues.iter().cycle().take(8).map(|queue| scope.spawn(|| count(queue))).collect();
        threads.into_iter().try_for_each(|thread| thread.join().unwrap())
    })?;
    assert_eq!(queues[0].read(&counter)?, [4000; LEN]);
    Ok(())
}
