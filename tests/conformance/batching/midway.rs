//! What may happen between a batch's closing and its submission, or between a join and its command.

use std::future::IntoFuture;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, mpsc};
use std::task::{Context, Wake, Waker};
use std::time::Duration;

use anabranch::Result;
use anabranch::prelude::*;

use crate::overlap::{assert_overlaps, overtakes};
use crate::rig::{LEN, Rig, add, cpu, sum};
use crate::spy;

cases_without_rig![
    waker_may_enqueue_while_its_thread_submits_a_batch,
    #[alone]
    long_command_does_not_get_ahead_in_the_stream_of_a_batch,
    #[alone]
    joins_behind_a_long_command_hold_up_no_other_join,
    join_behind_its_own_command_does_not_wait_for_a_full_backlog,
];

/// An executor that runs its tasks inside `wake` does this.
fn waker_may_enqueue_while_its_thread_submits_a_batch() -> Result<()> {
    struct Launcher(Queue, Buffer<u32>);
    impl Wake for Launcher {
        fn wake(self: Arc<Self>) {
            self.0.launch(add(10, &self.1).over(1)).unwrap();
        }
    }
    let ((device, probes), gate) = (spy::open(|_| {}), UserEvent::new());
    let queue = Rig::new(device, false).eager().queue(Order::InOrder)?;
    let (count, mut future) = (queue.zeros(1)?, Box::pin(gate.event().into_future()));
    let waker = Waker::from(Arc::new(Launcher(queue.clone(), count.clone())));
    assert!(future.as_mut().poll(&mut Context::from_waker(&waker)).is_pending());
    *probes.before_launch.lock().unwrap() = Some(Box::new(move || gate.complete()));
    (0..5).try_for_each(|_| queue.launch(add(1, &count).over(1)).map(drop))?;
    queue.finish()?;
    assert_eq!(queue.read(&count)?, [15]);
    Ok(())
}

fn long_command_does_not_get_ahead_in_the_stream_of_a_batch() -> Result<()> {
    assert_overlaps(|time| {
        let shown = (0..20).find_map(|_| batch_overtakes_late_comer(time).transpose());
        shown.expect("the batch was always cut in two")
    })
}

/// Another thread's long command comes when a batch has chosen its stream, and asks for another for its second branch.
///
/// `None` if the batch's deadline has cut it in two. The queue then asks for the stream while it chooses one, so the
/// other thread has to wait.
fn batch_overtakes_late_comer(time: u32) -> Result<Option<bool>> {
    let (device, probes) = spy::open(|_| {});
    let rig = Rig::new(device, false);
    let [a, b, c, d] = rig.buffers([1; 4])?;
    let long = rig.copy_taking(time, &a, &b);
    // These take all the streams that the device has so far.
    let _others = rig.queues::<8>(Order::InOrder)?;
    let (queue, (sender, outcome)) = (rig.eager().queue(Order::OutOfOrder)?, mpsc::channel());
    let same = queue.clone();
    *probes.before_stream.lock().unwrap() = Some(Box::new(move || {
        let (launcher, launched) = mpsc::channel();
        std::thread::spawn(move || launcher.send(same.launch(long)).is_ok());
        sender.send(launched.recv_timeout(Duration::from_secs(1)).ok()).unwrap();
    }));
    loop {
        let quick = queue.launch(add(1, &c).over(LEN)).and(queue.launch(add(1, &d).over(LEN)))?;
        quick.wait()?;
        if let Ok(slow) = outcome.try_recv() {
            return slow.map(|slow| overtakes(&quick, &slow?)).transpose();
        }
    }
}

fn joins_behind_a_long_command_hold_up_no_other_join() -> Result<()> {
    let rig = Rig::new(cpu(32), false);
    let ([delayed, free], [a, b, total]) = (rig.queues(Order::InOrder)?, rig.buffers([1; 3])?);
    // Each buffer is written in many parts and then read twice, by one launch or by two and a third behind the join.
    let join = |writer: &Queue, reader: &Queue, launches: usize| {
        let rows = free.zeros::<u32>(100)?;
        (0..100).try_for_each(|i| writer.fill(&rows.slice(i..=i)?, 1).map(drop))?;
        let read = |_| reader.launch(sum(&rows, &rows, &free.zeros(1)?).over(1));
        (0..launches).map(read).collect::<Result<Vec<_>>>()
    };
    free.launch(sum(&a, &b, &total).over(1))?.wait()?;
    assert_overlaps(|time| {
        let (reader, slow) =
            (rig.queue(Order::OutOfOrder)?, delayed.launch(rig.copy_taking(time, &a, &b))?);
        (0..4).try_for_each(|_| join(&delayed, &reader, 1).map(drop))?;
        overtakes(&join(&free, &reader, 2)?[1], &slow)
    })
}

fn join_behind_its_own_command_does_not_wait_for_a_full_backlog() -> Result<()> {
    let (queue, (far, probes)) = (cpu(32).queue(Order::OutOfOrder)?, spy::open(|_| {}));
    let (ones, totals) = (queue.upload(&[1; 8])?, queue.zeros(1 + (1 << 16))?);
    let far = far.queue(Order::InOrder)?;
    let unused = far.zeros(1)?;
    probes.is_stalled.store(true, SeqCst);
    let late = far.launch(add(1, &unused).over(1))?;
    for i in 1..totals.len() {
        queue.after([&late]).launch(sum(&ones, &ones, &totals.slice(i..=i)?).over(1))?;
    }
    // The first argument joins the readers, which the second then splits.
    queue.launch(sum(&ones, &ones.slice(..4)?, &totals.slice(..1)?).over(1))?;
    probes.is_stalled.store(false, SeqCst);
    assert!(queue.read(&totals)?.iter().all(|&total| total == 2));
    Ok(())
}
