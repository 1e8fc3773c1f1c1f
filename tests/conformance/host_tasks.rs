//! Closures as commands.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc::channel;
use std::sync::{Arc, Barrier};
use std::time::Duration;

use anabranch::prelude::*;
use anabranch::{Error, Result};

use crate::futures::block_on;
use crate::rig::{LEN, ORDERS, Rig, add, cpu, spoil};

cases![
    task_takes_its_turn_between_copies,
    task_follows_queue_order_and_wait_lists,
    task_gets_every_shape_of_ranges,
    task_runs_on_a_library_thread_with_nobody_waiting,
    #[alone]
    blocked_tasks_hold_up_nothing_independent,
    enqueueing_never_waits_for_a_task,
    error_or_panic_fails_the_task_and_its_dependants,
    task_behind_a_failure_is_dropped_and_never_runs,
    task_is_refused_like_any_command,
    aliases_are_found_among_many_ranges,
    task_may_call_the_library_but_not_wait_for_itself,
    no_wait_of_a_task_for_what_follows_it_hangs,
];

fn task_takes_its_turn_between_copies(rig: &Rig) -> Result<()> {
    for order in ORDERS {
        let (queue, [x, y]) = (rig.queue(order)?, rig.buffers([1, 0])?);
        let (input, output) = (rig.device.pinned::<u32>(LEN)?, rig.device.pinned::<u32>(LEN)?);
        for _ in 0..10 {
            queue.launch(rig.copy_taking(1, &x, &y))?;
            queue.copy(&y, &input)?;
            queue.host_task(&input, &output, |input, output| {
                output.iter_mut().zip(input).for_each(|(output, input)| *output = 2 * input);
                Ok(())
            })?;
            queue.copy(&output, &x)?;
        }
        assert_eq!(*output.read()?, [1024; LEN]);
        assert_eq!(queue.read(&x)?, [1024; LEN]);
    }
    Ok(())
}

fn task_follows_queue_order_and_wait_lists(rig: &Rig) -> Result<()> {
    let (in_order, unordered, [x, y]) =
        (rig.queue(ORDERS[0])?, rig.queue(ORDERS[1])?, rig.buffers([1, 0])?);
    let (slow, mut tasks) = (in_order.launch(rig.slow_copy(&x, &y))?, Vec::new());
    for queue in [in_order.after([]), unordered.after([&slow])] {
        let (rig, slow, y) = (rig.clone(), slow.clone(), y.clone());
        tasks.push(queue.host_task((), (), move |(), ()| Ok(rig.assert_copied(&slow, &y, 1)?))?);
    }
    tasks.iter().try_for_each(Event::wait)?;

    let (release, released) = channel();
    in_order.host_task((), (), move |(), ()| Ok(released.recv()?))?;
    let later = in_order.fill(&x, 2)?;
    assert!(!later.wait_timeout(Duration::from_millis(20))?);
    release.send(()).unwrap();
    in_order.finish()
}

fn task_gets_every_shape_of_ranges(rig: &Rig) -> Result<()> {
    let (queue, bytes, words) =
        (rig.queue(Order::OutOfOrder)?, rig.device.pinned::<u8>(6)?, rig.device.pinned::<u64>(3)?);
    let parts = vec![bytes.slice(..1)?, bytes.slice(1..1)?, bytes.slice(1..4)?];
    queue.host_task(
        (),
        (&parts, [words.slice(..1)?, words.slice(2..)?]),
        |(), (parts, [first, last])| {
            for part in parts {
                part.fill(part.len() as u8);
            }
            (first[0], last[0]) = (10, 30);
            Ok(())
        },
    )?;
    queue.host_task(
        (&bytes, &parts[..1], (), &bytes),
        words.slice(1..2)?,
        |(all, parts, (), again), middle| {
            middle[0] = [all, parts[0], again].concat().into_iter().map(u64::from).sum();
            Ok(())
        },
    )?;
    assert_eq!((&*words.read()?, &*bytes.read()?), (&[10, 21, 30][..], &[1, 3, 3, 3, 0, 0][..]));
    Ok(())
}

fn task_runs_on_a_library_thread_with_nobody_waiting(rig: &Rig) -> Result<()> {
    let (queue, [x, y], (sender, name)) =
        (rig.queue(Order::InOrder)?, rig.buffers([1, 0])?, channel());
    queue.launch(rig.slow_copy(&x, &y))?;
    queue.host_task((), (), move |(), ()| {
        Ok(sender.send(std::thread::current().name().map(str::to_owned))?)
    })?;
    drop((queue, x, y));
    assert_eq!(name.recv().unwrap().as_deref(), Some("anabranch task"));
    Ok(())
}

fn blocked_tasks_hold_up_nothing_independent(rig: &Rig) -> Result<()> {
    const TASKS: usize = 40;
    let (queue, [x], all_here) =
        (rig.queue(Order::OutOfOrder)?, rig.buffers([1])?, Arc::new(Barrier::new(TASKS + 1)));
    let shared = rig.device.pinned::<u32>(LEN)?;
    for all_here in vec![Arc::clone(&all_here); TASKS] {
        queue.host_task(&shared, (), move |_, ()| {
            all_here.wait();
            Ok(())
        })?;
    }
    // New memory and a new stream are what a driver's own host function would block.
    queue.launch(add(1, &x).over(LEN))?;
    assert_eq!(rig.queue(Order::InOrder)?.read(&x)?, [2; LEN]);
    rig.device.free_idle_memory();
    assert_eq!(*shared.read()?, [0; LEN]);
    all_here.wait();
    queue.finish()
}

fn enqueueing_never_waits_for_a_task(rig: &Rig) -> Result<()> {
    let (queue, [x], (release, released)) =
        (rig.queue(Order::InOrder)?, rig.buffers([0])?, channel());
    let (count, large) = (Arc::new(AtomicUsize::new(0)), queue.zeros(20 << 20)?);
    queue.host_task((), (), move |(), ()| Ok(released.recv()?))?;
    queue.write(&large, &vec![1u32; large.len()])?;
    for (i, count) in vec![Arc::clone(&count); 1500].into_iter().enumerate() {
        queue.host_task((), (), move |(), ()| {
            assert_eq!(count.fetch_add(1, SeqCst), i);
            Ok(())
        })?;
    }
    queue.launch(add(1, &x).over(LEN))?;
    release.send(()).unwrap();
    assert_eq!((queue.read(&x)?, count.load(SeqCst)), (vec![1; LEN], 1500));
    queue.finish()
}

fn error_or_panic_fails_the_task_and_its_dependants(rig: &Rig) -> Result<()> {
    type Task = fn((), &mut [u32]) -> std::result::Result<(), Box<dyn std::error::Error>>;
    let tasks: [(Task, &str); 3] = [
        (|(), _| Ok("x".parse::<u8>().map(drop)?), "invalid digit"),
        // Unlike `panic!`, this prints nothing.
        (
            |(), _| std::panic::resume_unwind(Box::new("out of paper".to_owned())),
            "it panicked: out of paper",
        ),
        (|(), _| std::panic::resume_unwind(Box::new(7)), "it panicked: with no message"),
    ];
    for (task, message) in tasks {
        let (queue, [x, y], pinned) =
            (rig.queue(Order::InOrder)?, rig.buffers([1, 1])?, rig.device.pinned(LEN)?);
        let failed = queue.host_task((), &pinned, task)?;
        queue.copy(&pinned, &x)?;
        queue.launch(add(1, &y).over(LEN))?;
        assert_error!(
            failed.wait(),
            Error::HostTaskFailed { .. },
            message,
            "host task (tests/conformance/host_tasks.rs:"
        );
        assert_error!(queue.read(&x), Error::HostTaskFailed { .. }, message);
        assert_error!(pinned.read(), Error::HostTaskFailed { .. }, message);
        assert_eq!(queue.read(&y)?, [2; LEN]);
        assert_error!(queue.marker()?.wait(), Error::HostTaskFailed { .. }, message);
        assert_error!(queue.finish(), Error::HostTaskFailed { .. }, message);
        drop(pinned.write()?);
        queue.host_task(&pinned, (), |_, ()| Ok(()))?.wait()?;
    }
    Ok(())
}

fn task_behind_a_failure_is_dropped_and_never_runs(rig: &Rig) -> Result<()> {
    struct Bomb(Queue);
    impl Drop for Bomb {
        fn drop(&mut self) {
            // This would wait for the task that owns it.
            let _ = self.0.finish();
            std::panic::resume_unwind(Box::new("bang"));
        }
    }
    let (queue, [x], pinned) =
        (rig.queue(Order::OutOfOrder)?, rig.buffers([1])?, rig.device.pinned(LEN)?);
    let (runs, gate) = (Arc::new(AtomicUsize::new(0)), UserEvent::new());
    let counted = || {
        let owned = (Arc::clone(&runs), Bomb(queue.clone()));
        move || {
            let (runs, _bomb) = owned;
            runs.fetch_add(1, SeqCst);
            Ok(())
        }
    };
    queue.launch(spoil(&x).over(1))?;
    queue.copy(&x, &pinned)?;
    let [first, second, third] = [counted(), counted(), counted()];
    let reader = queue.host_task(&pinned, (), |_, ()| first())?;
    let writer = queue.host_task((), &pinned, |(), _| second())?;
    let listed = queue.after([&gate.event()]).host_task((), (), |(), ()| third())?;
    gate.fail("cancelled");
    assert_error!(reader.wait(), Error::KernelFault { .. });
    assert_error!(writer.wait(), Error::KernelFault { .. });
    assert_error!(listed.wait(), Error::UserEventFailed { .. }, "cancelled");
    assert_eq!((runs.load(SeqCst), Arc::strong_count(&runs)), (0, 1));
    Ok(())
}

fn task_is_refused_like_any_command(rig: &Rig) -> Result<()> {
    let (queue, [x], pinned) = (
        rig.builder(Order::OutOfOrder).strict().build()?,
        rig.buffers([1])?,
        rig.device.pinned::<u32>(LEN)?,
    );
    assert_error!(
        queue.host_task(&pinned, pinned.slice(3..4)?, |_, _| Ok(())),
        Error::Aliased { .. }
    );
    assert_error!(queue.host_task((), [&pinned; 2], |(), _| Ok(())), Error::Aliased { .. });
    let guard = pinned.read()?;
    assert_error!(queue.host_task((), &pinned, |(), _| Ok(())), Error::Guarded { .. });
    drop(guard);
    let copied = queue.copy(&x, &pinned)?;
    assert_error!(
        queue.host_task(&pinned, (), |_, ()| Ok(())),
        Error::Hazard { .. },
        "reads[0..16]"
    );
    queue.after([&copied]).host_task(&pinned, (), |_, ()| Ok(()))?;
    assert_error!(queue.copy(&x, &pinned), Error::Hazard { .. });
    queue.finish()
}

fn task_may_call_the_library_but_not_wait_for_itself(rig: &Rig) -> Result<()> {
    let ([queue, other], [x], pinned) =
        (rig.queues(Order::InOrder)?, rig.buffers([1])?, rig.device.pinned::<u32>(LEN)?);
    let (own_queue, own_memory) = (queue.clone(), pinned.clone());
    queue.host_task((), &pinned, move |(), values| {
        assert_error!(own_memory.read(), Error::WaitsForItself { .. }, "host task (");
        assert_error!(own_queue.finish(), Error::WaitsForItself { .. });
        assert_error!(own_queue.read(&x), Error::WaitsForItself { .. });
        assert_error!(own_queue.marker()?.wait(), Error::WaitsForItself { .. });
        other.launch(add(1, &x).over(LEN))?;
        Ok(other.read_into(&x, values)?)
    })?;
    queue.finish()?;
    assert_eq!(*pinned.read()?, [2; LEN]);
    Ok(())
}

fn no_wait_of_a_task_for_what_follows_it_hangs(rig: &Rig) -> Result<()> {
    let ([queue, other], [x, bad]) = (rig.queues(Order::InOrder)?, rig.buffers([1, 1])?);
    let (far, pinned) = (cpu(32).queue(Order::OutOfOrder)?, rig.device.pinned::<u32>(LEN)?);
    other.launch(spoil(&bad).over(1))?;
    let (own_queue, own_memory, later) = (queue.clone(), pinned.clone(), other.clone());
    let task = queue.host_task((), &pinned, move |(), _| {
        // These follow the task by queue order, by its data, and through a long chain on another device.
        let (marker, copied) = (own_queue.marker()?, later.copy(&own_memory, &x)?);
        let chained = (0..3000).try_fold(copied.clone(), |last, _| far.after([&last]).marker())?;
        for event in [marker, copied, chained] {
            assert!(!event.is_complete()?);
            for wait in
                [event.wait(), event.wait_timeout(Duration::MAX).map(drop), block_on(&event)]
            {
                assert_error!(wait, Error::WaitsForItself { .. }, "host task (");
            }
        }
        assert_error!(later.read(&x), Error::WaitsForItself { .. });
        assert_error!(block_on(later.read_async(&x)?), Error::WaitsForItself { .. });
        assert_error!(later.finish(), Error::WaitsForItself { .. });

        // What another gate holds can be waited for.
        let gate = UserEvent::new();
        assert!(!far.after([&gate.event()]).wait_for([])?.wait_timeout(Duration::from_millis(1))?);
        Ok(())
    })?;
    task.wait()?;
    // The refused `finish` has not swallowed the failure.
    assert_error!(other.finish(), Error::KernelFault { .. }, "spoil");
    Ok(())
}

fn aliases_are_found_among_many_ranges(rig: &Rig) -> Result<()> {
    let (queue, mut random) = (rig.queue(Order::InOrder)?, fastrand::Rng::with_seed(1));
    let (memory, mut refused) = ([rig.device.pinned::<u8>(300)?, rig.device.pinned(300)?], 0);
    for _ in 0..200 {
        let ranges =
            [(); 12].map(|()| (random.usize(..2), random.usize(..280), random.usize(..20)));
        let slices = ranges.map(|(i, at, len)| memory[i].slice(at..at + len).unwrap());
        let overlap = |a: (usize, usize, usize), b: (usize, usize, usize)| {
            a.0 == b.0 && a.1.max(b.1) < (a.1 + a.2).min(b.1 + b.2)
        };
        let aliased = (9..12)
            .any(|written| (0..written).any(|other| overlap(ranges[written], ranges[other])));
        let enqueued = queue.host_task(&slices[..9], &slices[9..], |_, _| Ok(()));
        assert_eq!(matches!(enqueued, Err(Error::Aliased { .. })), aliased, "{ranges:?}");
        refused += usize::from(aliased);
    }
    assert!((40..160).contains(&refused), "{refused} were refused");
    queue.finish()
}
