//! What batching asks of a driver.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use anabranch::prelude::*;
use anabranch::{DeviceKind, Error, Result};

use crate::rig::{LEN, Rig, add, sum};
use crate::simulated::{self, Flaw};
use crate::spy::{self, Probes};

cases_without_rig![
    open_batch_starts_with_no_further_call,
    command_behind_a_failed_user_event_never_runs,
    full_device_gets_back_the_memory_of_an_open_batch,
    #[alone]
    launches_whose_length_is_not_known_to_be_short_stay_out,
    #[alone]
    steady_loop_builds_its_graphs_once,
    #[alone]
    many_shapes_do_not_thrash_the_cache,
    #[alone]
    graph_that_takes_no_updates_is_not_built_for_every_batch,
    #[alone]
    launches_that_never_repeat_go_at_once,
    #[alone]
    launches_of_a_slow_program_go_at_once,
    #[alone]
    queue_that_found_nothing_to_batch_rests_and_looks_again,
    #[alone]
    traced_commands_keep_their_spans,
    batch_on_streams_forks_only_where_that_pays,
];

fn gpu() -> (Rig, Arc<Probes>) {
    let (device, probes) = spy::wrap(simulated::driver(0, Flaw::None), |_| {});
    (Rig::new(device, false), probes)
}

/// A queue that predicts the same batches however fast this machine is.
fn untimed_queue(device: &Device) -> Result<Queue> {
    device.queue_builder(Order::InOrder).with_untimed_batching().build()
}

/// Loops as often as a scalar says, or a value in memory.
#[kernel]
fn spin<const FROM_MEMORY: bool>(rounds: u32, from: &[u32], to: &mut [u32]) {
    let mut state = from[0];
    for _ in 0..if FROM_MEMORY { from[0] } else { rounds } {
        state = state.wrapping_mul(state) ^ 5;
    }
    to[0] = state;
}

fn open_batch_starts_with_no_further_call() -> Result<()> {
    let (rig, probes) = gpu();
    let (queue, [a]) = (rig.eager().queue(Order::InOrder)?, rig.buffers([0])?);
    for _ in 0..3 {
        let submitted = || probes.launches.load(SeqCst) + probes.graph_launches.load(SeqCst);
        let before = submitted();
        queue.launch(add(1, &a).over(LEN))?;
        while submitted() == before {
            std::thread::yield_now();
        }
    }
    assert_eq!(queue.read(&a)?, [3; LEN]);
    Ok(())
}

fn command_behind_a_failed_user_event_never_runs() -> Result<()> {
    let ((device, probes), gate) = (spy::open(|_| {}), UserEvent::new());
    let rig = Rig::new(device, false).eager();
    let (queue, [a, b]) = (rig.queue(Order::OutOfOrder)?, rig.buffers([1, 1])?);
    gate.fail("cancelled");
    queue.launch(add(1, &b).over(LEN))?;
    let cancelled = queue.after([&gate.event()]).launch(add(1, &a).over(LEN))?;
    queue.launch(add(1, &b).over(LEN))?;
    assert_error!(cancelled.wait(), Error::UserEventFailed { .. });
    assert_eq!((queue.read(&b)?, probes.launches.load(SeqCst)), (vec![3; LEN], 2));
    Ok(())
}

fn full_device_gets_back_the_memory_of_an_open_batch() -> Result<()> {
    let rig = Rig::new(spy::open(|description| description.memory = 8 << 20).0, false).eager();
    let queue = rig.queue(Order::InOrder)?;
    (0..50).try_for_each(|_| queue.launch(add(1, &queue.zeros(5 << 18)?).over(1)).map(drop))?;
    queue.finish()
}

fn launches_whose_length_is_not_known_to_be_short_stay_out() -> Result<()> {
    let (rig, _) = gpu();
    let ([a, b], large) = (rig.buffers([1, 1])?, rig.queue(Order::InOrder)?.zeros(1 << 17)?);
    let is_batched = |launch: anabranch::Launch| -> Result<bool> {
        let queue = rig.eager().queue(Order::InOrder)?;
        (0..12).try_for_each(|_| queue.launch(launch.clone()).map(drop))?;
        queue.finish().map(|()| queue.statistics().batched > 0)
    };
    assert!(is_batched(spin::<false>(100, &a, &b).over(1))?);
    assert!(!is_batched(spin::<false>(20_000, &a, &b).over(1))?);
    assert!(!is_batched(spin::<true>(100, &a, &b).over(1))?);
    assert!(!is_batched(add(1, &large).over(large.len()))?);
    Ok(())
}

fn steady_loop_builds_its_graphs_once() -> Result<()> {
    let (rig, probes) = gpu();
    let (queue, [a]) = (untimed_queue(&rig.device)?, rig.buffers([0])?);
    let mut total = 0u32;
    for round in 0..5000 {
        (0..12).try_for_each(|_| queue.launch(add(round, &a).over(LEN)).map(drop))?;
        total += 12 * round;
        queue.finish()?;
        if probes.graph_launches.load(SeqCst) == 200 {
            break;
        }
    }
    // A busy machine cuts some batches short.
    let (launched, built) =
        (probes.graph_launches.load(SeqCst), probes.graph_nodes_built.load(SeqCst));
    assert!(
        launched >= 200 && built <= 12 * 12,
        "{launched} graphs were launched, and {built} nodes built"
    );
    assert_eq!(queue.read(&a)?, [total; LEN]);
    Ok(())
}

/// Each shape comes just often enough to be batched and built, and then never again.
fn many_shapes_do_not_thrash_the_cache() -> Result<()> {
    let (rig, probes) = gpu();
    let (queue, [a, b, c]) = (untimed_queue(&rig.device)?, rig.buffers([0; 3])?);
    for shape in 0..320 {
        for _ in 0..5 {
            for bit in 0..9 {
                queue.launch(
                    if shape >> bit & 1 == 0 { add(1, &a) } else { sum(&a, &b, &c) }.over(1),
                )?;
            }
            queue.finish()?;
        }
    }
    let (commands, built) =
        (queue.statistics().commands as usize, probes.graph_nodes_built.load(SeqCst));
    let in_graphs = commands - probes.launches.load(SeqCst);
    // A node costs two launches to build.
    assert!(
        built > 0 && 2 * built <= 256 + in_graphs / 2 + commands / 16,
        "{built} nodes were built for {in_graphs} of {commands}"
    );
    Ok(())
}

fn graph_that_takes_no_updates_is_not_built_for_every_batch() -> Result<()> {
    let (device, probes) = spy::wrap(simulated::driver(0, Flaw::RefusesUpdates), |_| {});
    let queue = untimed_queue(&device)?;
    let a = queue.zeros(1)?;
    for round in 0..1000 {
        (0..12).try_for_each(|_| queue.launch(add(round, &a).over(1)).map(drop))?;
        queue.finish()?;
    }
    let built = probes.graph_nodes_built.load(SeqCst);
    assert!((1..12_000 / 16).contains(&built), "{built} nodes were built");
    assert_eq!(queue.read(&a)?, [12 * 499_500]);
    Ok(())
}

fn launches_that_never_repeat_go_at_once() -> Result<()> {
    let ((rig, _), mut random) = (gpu(), fastrand::Rng::with_seed(0));
    let (queue, [a, b, c]) = (untimed_queue(&rig.device)?, rig.buffers([0; 3])?);
    for _ in 0..100 {
        for _ in 0..random.usize(20..60) {
            queue.launch(if random.bool() { add(1, &a) } else { sum(&a, &b, &c) }.over(1))?;
        }
        queue.finish()?;
    }
    assert!(
        queue.statistics().batched < queue.statistics().commands / 50,
        "{:?}",
        queue.statistics()
    );
    Ok(())
}

/// Between its launches, the program works for too short a time to have paused, and too long to gain from a batch.
fn launches_of_a_slow_program_go_at_once() -> Result<()> {
    let (rig, _) = gpu();
    let [a] = rig.buffers([0])?;
    let batched_by = |queue: Queue| -> Result<u64> {
        for _ in 0..200 {
            for _ in 0..12 {
                let start = Instant::now();
                while start.elapsed() < Duration::from_micros(8) {}
                queue.launch(add(1, &a).over(LEN))?;
            }
            queue.finish()?;
        }
        Ok(queue.statistics().batched)
    };
    assert_eq!(batched_by(rig.queue(Order::InOrder)?)?, 0);
    assert_ne!(batched_by(untimed_queue(&rig.device)?)?, 0);
    Ok(())
}

fn queue_that_found_nothing_to_batch_rests_and_looks_again() -> Result<()> {
    let (rig, _) = gpu();
    let (queue, [a]) = (untimed_queue(&rig.device)?, rig.buffers([0])?);
    let batched_after = |bursts: usize, len: usize| -> Result<u64> {
        for _ in 0..bursts {
            (0..len).try_for_each(|_| queue.launch(add(1, &a).over(LEN)).map(drop))?;
            queue.finish()?;
        }
        Ok(queue.statistics().batched)
    };
    assert_eq!((batched_after(2048, 1)?, batched_after(200, 10)?), (0, 0));
    assert_ne!(batched_after(100, 10)?, 0);
    assert_eq!(queue.read(&a)?, [5048; LEN]);
    Ok(())
}

fn traced_commands_keep_their_spans() -> Result<()> {
    let (rig, _) = gpu();
    let (queue, [a]) = (rig.eager().queue(Order::InOrder)?, rig.buffers([0])?);
    let launches = || (0..20).try_for_each(|_| queue.launch(add(1, &a).over(LEN)).map(drop));
    let tracer = launches().map(|()| anabranch::trace::Tracer::start())?;
    let trace = launches().map(|()| tracer.finish())?;
    assert_eq!(
        trace
            .spans()
            .iter()
            .filter(|span| span.site.name == "add" && span.end > span.start)
            .count(),
        20
    );
    assert!(trace.spans().iter().any(|span| span.batch == Some(1)));
    assert_eq!(queue.read(&a)?, [40; LEN]);
    Ok(())
}

/// Eight launches read a buffer and each write a slice of another, and a ninth does the reverse.
fn batch_on_streams_forks_only_where_that_pays() -> Result<()> {
    const FRAMES: usize = 10;
    let (device, probes) = spy::open(|it| (it.kind, it.runs_ir) = (DeviceKind::Gpu, false));
    let queue = device.queue(Order::InOrder)?;
    let (scene, views) = (queue.zeros(1)?, queue.zeros(8)?);
    let calls_for = |rounds: u32| -> Result<[usize; 2]> {
        let graph = device.record(|queue| {
            (0..FRAMES).try_for_each(|_| {
                (0..8).try_for_each(|i| {
                    queue
                        .launch(spin::<false>(rounds, &scene, &views.slice(i..=i)?).over(1))
                        .map(drop)
                })?;
                queue.launch(spin::<false>(0, &views, &scene).over(1)).map(drop)
            })
        })?;
        queue.finish()?;
        [&probes.waits, &probes.events].iter().for_each(|count| count.store(0, SeqCst));
        queue
            .replay(&graph)?
            .wait()
            .map(|()| [&probes.waits, &probes.events].map(|count| count.load(SeqCst)))
    };
    assert_eq!(calls_for(10)?, [0, 1]);
    // Kernels of a few launches' time gain from a few streams, and lose to the events of more.
    let [waits, _] = calls_for(1500)?;
    assert!((FRAMES..=4 * FRAMES).contains(&waits), "{waits} waits");
    let [waits, events] = calls_for(20_000)?;
    assert!(
        (13 * FRAMES..=14 * FRAMES).contains(&waits) && events <= 8 * FRAMES + 2,
        "{waits} waits and {events} events"
    );
    Ok(())
}
