//! Commands in a batch keep their own order, events and failures.

pub(crate) mod counted;
pub(crate) mod midway;

use anabranch::prelude::*;
use anabranch::{Capability, DeviceKind, Error, Result};

use crate::futures::block_on;
use crate::overlap::{assert_overlaps, overtakes, own_streams};
use crate::rig::{LEN, ORDERS, Rig, add, cpu, spoil, sum};

cases![
    forks_and_joins_keep_their_order_with_new_arguments if batches,
    each_command_keeps_its_own_failure if batches,
    every_kind_of_wait_closes_the_batch if batches,
    batch_outlives_its_queue_and_its_buffers if batches,
    threads_share_a_batching_queue if batches,
    #[alone] short_command_is_not_held_by_a_long_independent_one if |rig| batches(rig).and(own_streams(rig)),
    #[alone] repeating_launches_are_foreseen_and_batched if has_graphs,
];

fn batches(rig: &Rig) -> std::result::Result<(), String> {
    rig.has(Capability::ConcurrentSlices)
}

fn has_graphs(rig: &Rig) -> std::result::Result<(), String> {
    let is_one =
        rig.device.info().kind() == DeviceKind::Gpu && rig.device.spec().backend() != "opencl";
    is_one.then_some(()).ok_or("it has no native graphs".into())
}

/// Repeats `program` until one of its queues has batched some commands. A busy machine can keep a batch from filling.
fn until_batched(rig: &Rig, order: Order, program: impl Fn(&Queue) -> Result<()>) -> Result<()> {
    for _ in 0..50 {
        let queue = rig.eager().queue(order)?;
        program(&queue)?;
        if queue.statistics().batched > 0 {
            return Ok(());
        }
    }
    panic!("nothing was ever batched")
}

fn forks_and_joins_keep_their_order_with_new_arguments(rig: &Rig) -> Result<()> {
    let program = |queue: &Queue| {
        let ([scene, left, right, copy], mut expected) = (rig.buffers([0; 4])?, 0u32);
        for round in 0..120 {
            queue.fill(&left, round).and(queue.copy(&scene, &copy))?;
            queue.launch(add(3 * round, &copy).over(LEN))?;
            queue.launch(sum(&scene, &scene, &right).over(LEN))?;
            queue.launch(sum(&left, &copy, &scene).over(LEN))?;
            let before = expected;
            expected += 4 * round;
            if round % 10 == 9 {
                assert_eq!(
                    [queue.read(&scene)?, queue.read(&right)?],
                    [[expected; LEN], [2 * before; LEN]]
                );
            }
        }
        Ok(())
    };
    ORDERS.into_iter().try_for_each(|order| until_batched(rig, order, program))
}

fn each_command_keeps_its_own_failure(rig: &Rig) -> Result<()> {
    let program = |queue: &Queue| {
        let [a, b, c] = rig.buffers([0; 3])?;
        for round in 0..12 {
            let events = [
                queue.fill(&a, 1)?,
                queue.launch(add(1, &b).over(LEN))?,
                queue.launch(add(1, &a).over(LEN + round % 2))?,
                queue.launch(sum(&a, &b, &c).over(LEN))?,
                queue.launch(add(1, &b).over(LEN))?,
                queue.fill(&c, 2)?,
            ];
            let failed = events.each_ref().map(|event| event.wait().is_err());
            assert_eq!(failed, [false, false, round % 2 == 1, round % 2 == 1, false, false]);
            if round % 2 == 1 {
                assert_error!(
                    events[3].wait(),
                    Error::KernelFault { item: [LEN, 0, 0], .. },
                    "add ("
                );
                assert_error!(queue.finish(), Error::KernelFault { .. }, "add (");
            }
            assert_eq!([queue.read(&b)?, queue.read(&c)?], [[2 * round as u32 + 2; LEN], [2; LEN]]);
        }
        queue
            .fill(&a, 0)
            .and(queue.launch(spoil(&a).over(1)))
            .and(queue.launch(add(1, &b).over(LEN + 1)))?;
        assert_error!(queue.read(&a), Error::KernelFault { .. }, "spoil (");
        assert_error!(queue.read(&b), Error::KernelFault { .. }, "add (");
        Ok(())
    };
    ORDERS.into_iter().try_for_each(|order| until_batched(rig, order, program))
}

fn every_kind_of_wait_closes_the_batch(rig: &Rig) -> Result<()> {
    type Wait<'a> = &'a dyn Fn(&Event) -> Result<()>;
    let (other, far) = (rig.queue(Order::InOrder)?, cpu(32).queue(Order::InOrder)?);
    let waits: [Wait<'_>; 6] = [
        &Event::wait,
        &|event| block_on(event.clone()),
        &|event| event.wait_timeout(std::time::Duration::MAX).map(drop),
        &|event| {
            std::iter::repeat_with(|| event.is_complete())
                .find(|it| !matches!(it, Ok(false)))
                .transpose()
                .map(drop)
        },
        &|event| other.after([event]).marker()?.wait(),
        &|event| far.after([event]).marker()?.wait(),
    ];
    until_batched(rig, Order::InOrder, |queue| {
        let [a] = rig.buffers([0])?;
        for (round, wait) in (1..).zip(waits) {
            let events =
                (0..5).map(|_| queue.launch(add(1, &a).over(LEN))).collect::<Result<Vec<_>>>()?;
            wait(&events[4])?;
            assert!(events[0].is_complete()?);
            assert_eq!(other.read(&a)?, [5 * round; LEN]);
        }
        Ok(())
    })
}

fn batch_outlives_its_queue_and_its_buffers(rig: &Rig) -> Result<()> {
    let (queue, [a, b, total]) = (rig.eager().queue(Order::OutOfOrder)?, rig.buffers([1, 2, 0])?);
    queue.launch(add(1, &a).over(LEN)).and(queue.launch(sum(&a, &b, &total).over(LEN)))?;
    drop((queue, a, b));
    let _reusers = rig.buffers([9, 9])?;
    assert_eq!(rig.queue(Order::InOrder)?.read(&total)?, [4; LEN]);
    Ok(())
}

fn threads_share_a_batching_queue(rig: &Rig) -> Result<()> {
    for order in ORDERS {
        let (queue, [shared]) = (rig.eager().queue(order)?, rig.buffers([0])?);
        let work = || {
            let [own] = rig.buffers([0])?;
            for round in 1..=10 {
                (0..20).try_for_each(|i| {
                    queue.launch(add(1, [&own, &shared][i % 2]).over(LEN)).map(drop)
                })?;
                assert_eq!(queue.read(&own)?, [10 * round; LEN]);
            }
            Ok(())
        };
        std::thread::scope(|scope| {
            [(); 4]
                .map(|()| scope.spawn(work))
                .into_iter()
                .try_for_each(|thread| thread.join().unwrap())
        })?;
        assert_eq!(queue.read(&shared)?, [400; LEN]);
    }
    Ok(())
}

/// The long kernel has been short many times before.
fn short_command_is_not_held_by_a_long_independent_one(rig: &Rig) -> Result<()> {
    let (queue, [a, b, c, d]) = (rig.eager().queue(Order::OutOfOrder)?, rig.buffers([1; 4])?);
    let frame = |time: u32, follower_first: bool| {
        queue.launch(add(1, &c).over(LEN))?;
        let slow = queue.launch(rig.copy_taking(time, &a, &b))?;
        // A batch with this one in it would have to wait for the long kernel.
        let follow = || queue.launch(add(1, &b).over(LEN));
        follower_first.then(follow).transpose()?;
        let quick = queue.launch(add(1, &d).over(LEN)).and(queue.launch(add(1, &d).over(LEN)))?;
        follow()?;
        overtakes(&quick, &slow).and_then(|overtaken| queue.finish().map(|()| overtaken))
    };
    for follower_first in [false, true] {
        (0..10).try_for_each(|_| frame(0, follower_first).map(drop))?;
        assert_overlaps(|time| frame(time, follower_first))?;
    }
    Ok(())
}

fn repeating_launches_are_foreseen_and_batched(rig: &Rig) -> Result<()> {
    for order in ORDERS {
        let builder = rig.device.queue_builder(order).with_untimed_batching();
        let ([queue, plain], [a]) =
            ([builder.clone().build()?, builder.without_batching().build()?], rig.buffers([0])?);
        let mut total = 0;
        for round in 0.. {
            assert!(round < 2000, "nothing was ever batched");
            for queue in [&queue, &plain] {
                (0..10).try_for_each(|_| queue.launch(add(round, &a).over(LEN)).map(drop))?;
                total += 10 * round;
                assert_eq!(queue.read(&a)?, [total; LEN]);
            }
            if queue.statistics().batched >= 100 {
                break;
            }
        }
        assert_eq!(plain.statistics().batched, 0);
    }
    Ok(())
}
