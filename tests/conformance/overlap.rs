//! What need not be ordered is not.

use std::time::Duration;

use anabranch::prelude::*;
use anabranch::{Capability, Result};

use crate::rig::{LEN, ORDERS, Rig, add};

cases![
    #[alone] independent_kernels_overlap if own_streams,
    #[alone] disjoint_slices_overlap if |rig| own_streams(rig).and(rig.has(Capability::ConcurrentSlices)),
    #[alone] disjoint_slices_take_turns_where_they_must if |rig| {
        rig.has(Capability::ConcurrentSlices).err().map(drop).ok_or("its slices may be concurrent".into())
    },
    #[alone] fork_is_not_chained_behind_its_sibling if own_streams,
    #[alone] timestamps_show_a_copy_overlapping_a_kernel if own_streams,
    #[alone] waiting_for_a_command_does_not_wait_for_the_next if own_streams,
    held_command_holds_up_no_independent_one,
    #[alone] work_progresses_without_a_flush,
    #[alone] timed_wait_returns_while_another_thread_waits,
];

pub(crate) fn own_streams(rig: &Rig) -> std::result::Result<(), String> {
    if rig.native {
        Err("a driver's own out-of-order queue need not overlap".into())
    } else if rig.is_lavapipe() {
        Err("its driver has one queue".into())
    } else {
        Ok(())
    }
}

/// A busy machine can hide overlap but not fake it, so `attempt` gets ever slower kernels, in milliseconds.
#[track_caller]
pub(crate) fn assert_overlaps(attempt: impl Fn(u32) -> Result<bool>) -> Result<()> {
    let shown =
        [50, 100, 200, 400, 800].into_iter().map(attempt).find(|shown| !matches!(shown, Ok(false)));
    shown.expect("the kernel never ran beside the other work").map(drop)
}

/// Whether `quick` completes while `slow` is still running.
pub(crate) fn overtakes(quick: &Event, slow: &Event) -> Result<bool> {
    quick.wait()?;
    let overtaken = !slow.is_complete()?;
    slow.wait().map(|()| overtaken)
}

fn independent_kernels_overlap(rig: &Rig) -> Result<()> {
    let (queue, [a, b, c]) = (rig.queue(Order::OutOfOrder)?, rig.buffers([1, 2, 3])?);
    assert_overlaps(|time| {
        let slow = queue.launch(rig.copy_taking(time, &a, &b))?;
        overtakes(&queue.launch(rig.copy_taking(0, &a, &c))?, &slow)
    })
}

fn quick_slice_overtakes(rig: &Rig, time: u32) -> Result<bool> {
    let (queue, [a]) = (rig.queue(Order::OutOfOrder)?, rig.buffers([1])?);
    let both = queue.zeros::<u32>(2 * LEN)?;
    let slow = queue.launch(rig.copy_taking(time, &a, &both.slice(..LEN)?))?;
    let overtaken = overtakes(&queue.launch(add(1, &both.slice(LEN..)?).over(LEN))?, &slow)?;
    assert_eq!(queue.read(&both)?, [1; 2 * LEN]);
    Ok(overtaken)
}

fn disjoint_slices_overlap(rig: &Rig) -> Result<()> {
    assert_overlaps(|time| quick_slice_overtakes(rig, time))
}

fn disjoint_slices_take_turns_where_they_must(rig: &Rig) -> Result<()> {
    assert!(!quick_slice_overtakes(rig, 100)?);
    Ok(())
}

fn fork_is_not_chained_behind_its_sibling(rig: &Rig) -> Result<()> {
    let (queue, [a, root, left, right]) =
        (rig.queue(Order::OutOfOrder)?, rig.buffers([1, 2, 3, 4])?);
    assert_overlaps(|time| {
        queue.launch(rig.copy_taking(5, &a, &root))?;
        let slow = queue.launch(rig.copy_taking(time, &root, &left))?;
        overtakes(&queue.launch(rig.copy_taking(0, &root, &right))?, &slow)
    })
}

/// Both commands are on one queue with no event between them. Two other queues only note times.
fn timestamps_show_a_copy_overlapping_a_kernel(rig: &Rig) -> Result<()> {
    let (queue, [kernel_clock, copy_clock]) =
        (rig.queue(Order::OutOfOrder)?, rig.queues(Order::InOrder)?);
    let ([a, b], pinned, large) =
        (rig.buffers([1, 2])?, rig.device.pinned::<u8>(16 << 20)?, queue.zeros::<u8>(16 << 20)?);
    queue.finish()?;
    assert_overlaps(|time| {
        let slow = rig.copy_taking(time, &a, &b);
        let start = kernel_clock.timestamp()?;
        // Otherwise the copy could end before the start is noted.
        kernel_clock.finish()?;
        let kernel = queue.launch(slow)?;
        let copy = queue.copy(&pinned, &large)?;
        let (copy_end, kernel_end) =
            (copy_clock.after([&copy]).timestamp()?, kernel_clock.after([&kernel]).timestamp()?);
        let (copy_end, kernel_end) = (copy_end.since(&start)?, kernel_end.since(&start)?);
        print!("(the copy ended at {copy_end:.2?}, the kernel at {kernel_end:.2?}) ");
        Ok(Duration::ZERO < copy_end && copy_end < kernel_end / 2)
    })
}

fn waiting_for_a_command_does_not_wait_for_the_next(rig: &Rig) -> Result<()> {
    let (queue, [a, b]) = (rig.queue(Order::InOrder)?, rig.buffers([1, 2])?);
    assert_overlaps(|time| {
        let slow = rig.copy_taking(time, &a, &b);
        let quick = queue.launch(add(1, &a).over(LEN))?;
        overtakes(&quick, &queue.launch(slow)?)
    })
}

fn held_command_holds_up_no_independent_one(rig: &Rig) -> Result<()> {
    let (queue, [a, b], gate) =
        (rig.queue(Order::OutOfOrder)?, rig.buffers([1, 2])?, UserEvent::new());
    let gated = queue.after([&gate.event()]);
    (0..3000).try_for_each(|_| gated.launch(add(1, &a).over(LEN)).map(drop))?;
    (0..1000).try_for_each(|_| queue.launch(add(1, &b).over(LEN)).map(drop))?;
    assert_eq!(queue.read(&b)?, [1002; LEN]);
    gate.complete();
    assert_eq!(queue.read(&a)?, [3001; LEN]);
    Ok(())
}

/// Asking about a command may be what starts it. So the host leaves the library alone for several times the
/// kernel's length, and then gives it only a part of that length.
fn work_progresses_without_a_flush(rig: &Rig) -> Result<()> {
    let ran_meanwhile = |time: u32, last: Event| {
        let length = Duration::from_millis(time.into());
        std::thread::sleep(2 * length);
        let ran = last.wait_timeout(length / 5)?;
        last.wait().map(|()| ran)
    };
    for order in ORDERS {
        let ([first, second], [a, b, c]) = (rig.queues(order)?, rig.buffers([1, 2, 3])?);
        assert_overlaps(|time| ran_meanwhile(time, first.launch(rig.copy_taking(time, &a, &b))?))?;
        assert_overlaps(|time| {
            let (slow, gate) = (rig.copy_taking(time, &b, &c), UserEvent::new());
            first.after([&gate.event()]).launch(add(1, &b).over(LEN))?;
            let last = second.launch(slow)?;
            gate.complete();
            ran_meanwhile(time, last)
        })?;
    }
    Ok(())
}

/// ROCm holds an event's lock while it waits for the event.
fn timed_wait_returns_while_another_thread_waits(rig: &Rig) -> Result<()> {
    let (queue, [a, b]) = (rig.queue(Order::InOrder)?, rig.buffers([1, 2])?);
    assert_overlaps(|time| {
        let slow = queue.launch(rig.copy_taking(time, &a, &b))?;
        std::thread::scope(|scope| {
            let waiter = scope.spawn(|| slow.wait());
            let is_running =
                !slow.wait_timeout(Duration::from_millis(5))? && !slow.is_complete()?;
            waiter.join().unwrap().map(|()| is_running)
        })
    })
}
