//! A driver's call fails, each in turn: nothing hangs or leaks, and no wrong result passes for a right one.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use anabranch::prelude::*;
use anabranch::{Error, Result};

use crate::futures::block_on;
use crate::rig::{CHUNK, LEN, add, noise, sum};
use crate::spy::{self, Plan, Probes};

cases_without_rig![
    any_one_call_may_fail,
    any_one_call_may_run_out_of_memory,
    all_calls_from_any_one_on_may_fail,
    idle_memory_of_every_pool_is_freed_before_an_allocation_fails,
    large_transfers_make_do_with_one_chunk_of_staging,
];

/// It could fault, so its slot is read.
#[kernel]
fn add_checked(amount: u32, offset: &[usize], values: &mut [u32]) {
    values[global_id() + offset[0]] += amount;
}

/// Goes on after an error, as far as that makes sense, and keeps it.
#[derive(Default)]
struct Errors(Vec<Error>);

impl Errors {
    fn note<T>(&mut self, result: Result<T>) -> Option<T> {
        result.map_err(|error| self.0.push(error)).ok()
    }

    /// A result that is reported as good has to be right.
    #[track_caller]
    fn expect(&mut self, result: Result<Vec<u32>>, value: u32) {
        self.note(result).inspect(|values| assert_eq!(**values, [value; LEN]));
    }
}

/// Takes every path of the core. It ends at a command that is refused, and goes on past one that fails.
fn workload([here, there]: &[Device; 2], errors: &mut Errors) -> Result<()> {
    let (queue, serial) = (here.queue(Order::OutOfOrder)?, here.queue(Order::InOrder)?);
    let batching = here.queue_builder(Order::OutOfOrder).with_eager_batching().build()?;
    let (far, gate) = (there.queue(Order::InOrder)?, UserEvent::new());
    let start = serial.timestamp()?;
    let (a, b, c) = (queue.upload(&[1; LEN])?, queue.zeros(LEN)?, queue.zeros(LEN)?);
    let (remote, pinned) = (far.zeros(LEN)?, here.pinned::<u32>(LEN)?);

    queue.fill(&b.cast()?, [2u32, 2])?;
    queue.after([&gate.event()]).launch(add(2, &a).over(LEN))?;
    queue.launch(add_checked(3, &queue.zeros(1)?, &b).over(LEN))?;
    serial.launch(sum(&a, &b, &c).over(LEN))?;
    far.copy(&c, &remote)?;
    far.launch(add(2, &remote).over(LEN))?;
    queue.copy(&remote, &pinned)?;
    queue.host_task((), &pinned, |(), values| {
        values.iter_mut().for_each(|value| *value *= 2);
        Ok(())
    })?;
    queue.copy(&pinned, &a)?;
    gate.complete();
    errors.expect(serial.read(&c), 8);
    errors.expect(far.read_async(&remote).and_then(block_on), 10);
    errors.expect(pinned.read().map(|guard| guard.to_vec()), 20);

    let graph = here.record(|queue| {
        queue.launch(add(1, &a).over(LEN))?;
        queue.launch(add(1, &b).over(LEN)).map(drop)
    })?;
    let changed = graph.change().buffer(&b, &c).build()?;
    for graph in [&graph, &graph, &changed] {
        errors.note(queue.replay(graph)?.is_complete());
    }
    errors.note(queue.finish());
    // Its native graph is now free to be changed.
    drop(graph);
    serial.replay(&changed.change().buffer(&c, &b).build()?)?;
    errors.expect(queue.read(&a), 24);
    errors.expect(queue.read(&b), 8);
    errors.expect(queue.read(&c), 9);

    for amount in [1, 2] {
        batching.launch(add(amount, &a).over(LEN))?;
        batching.launch(add(amount, &b).over(LEN))?;
        batching.launch(sum(&a, &b, &c).over(LEN))?;
        errors.expect(batching.read(&c), 30 + 4 * amount);
    }
    errors.note(serial.timestamp()?.since(&start));
    [queue, serial, batching, far].iter().for_each(|queue| _ = errors.note(queue.finish()));
    Ok(())
}

/// Runs the workload on new devices, and returns the names of the calls that failed.
fn run(seed: u64, failing: std::ops::Range<usize>, out_of_memory: bool) -> Vec<&'static str> {
    let (calls, failed) = Default::default();
    let plan = Arc::new(Plan { calls, failing: failing.clone(), out_of_memory, failed });
    let spies = [0, 1].map(|_| spy::wrap(anabranch_cpu::shuffled(seed), |_| {}));
    for (_, probes) in &spies {
        probes.plan.get_or_init(|| Arc::clone(&plan));
        probes.has_graphs.store(seed & 1 == 1, SeqCst);
        probes.adopts.store(seed & 2 == 2, SeqCst);
    }
    let (devices, mut errors) =
        (spies.each_ref().map(|(device, _)| device.clone()), Errors::default());
    let outcome = workload(&devices, &mut errors);
    errors.note(outcome);
    let failed = plan.failed.lock().unwrap().clone();
    let context = format!("with seed {seed}, calls {failing:?} ({failed:?}) gave {:?}", errors.0);

    // The library has another way for each of these, and for a second stream.
    let has_another_way = |call: &&str| {
        ["adopt", "instantiate", "replace", "stream"].contains(call)
            || out_of_memory && *call == "allocate"
    };
    // It asks for staging memory twice.
    let may_pass = failed.iter().all(has_another_way) || failed == ["allocate"];
    assert!(if errors.0.is_empty() { may_pass } else { !failed.is_empty() }, "{context}");

    // A lost device keeps what it may not have let go of.
    let is_lost = || {
        devices.iter().any(|it| matches!(it.queue(Order::InOrder), Err(Error::DeviceLost { .. })))
    };
    let is_clean = |(device, probes): &(Device, Arc<Probes>)| {
        device.free_idle_memory();
        probes.live_bytes.load(SeqCst) + probes.adopted.load(SeqCst) + probes.live_events() == 0
    };
    // What the workload left behind when it ended early is still running.
    let deadline = Instant::now() + Duration::from_secs(20);
    while spies.iter().filter(|it| !is_clean(it)).count() > 0 && !is_lost() {
        assert!(Instant::now() < deadline, "memory or events were leaked {context}");
        std::thread::yield_now();
    }
    failed
}

/// Has each call in turn be the first of `count` that fail.
fn sweep(count: usize, out_of_memory: bool) -> Result<()> {
    let all = [
        "adopt",
        "allocate",
        "compile",
        "elapsed",
        "instantiate",
        "query",
        "replace",
        "stream",
        "submit",
        "take_faults",
        "wait",
    ];
    let mut kinds = BTreeSet::new();
    for seed in 0..16 {
        // Threads change the order of calls from run to run, so four sweeps may miss a rare one.
        if seed >= 4 && kinds.len() == all.len() {
            break;
        }
        let failures =
            (0..).map(|first: usize| run(seed, first..first.saturating_add(count), out_of_memory));
        kinds.extend(failures.map_while(|failed| failed.first().copied()));
    }
    assert_eq!(Vec::from_iter(kinds), all);
    Ok(())
}

fn any_one_call_may_fail() -> Result<()> {
    sweep(1, false)
}

fn any_one_call_may_run_out_of_memory() -> Result<()> {
    sweep(1, true)
}

fn all_calls_from_any_one_on_may_fail() -> Result<()> {
    sweep(usize::MAX, false)
}

/// On this device all kinds of memory come out of one store, of which the core knows nothing.
fn idle_memory_of_every_pool_is_freed_before_an_allocation_fails() -> Result<()> {
    let (device, probes) = spy::open(|_| {});
    probes.capacity.store(3 * CHUNK, SeqCst);
    let queue = device.queue(Order::InOrder)?;
    queue.upload(&noise(CHUNK, 0)).and_then(|_| queue.finish())?;
    drop(queue.zeros::<u8>(5 * CHUNK / 2)?);
    drop(device.pinned::<u8>(2 * CHUNK)?);
    let kept = queue.zeros::<u8>(2 * CHUNK)?;
    assert_error!(device.pinned::<u8>(2 * CHUNK), Error::OutOfMemory { .. });
    drop(kept);
    queue.zeros::<u8>(3 * CHUNK)?;
    queue.finish()
}

fn large_transfers_make_do_with_one_chunk_of_staging() -> Result<()> {
    let ((device, probes), data) = (spy::open(|_| {}), noise(16 * CHUNK, 0));
    probes.capacity.store(17 * CHUNK, SeqCst);
    let queue = device.queue(Order::InOrder)?;
    assert!(queue.read(&queue.upload(&data)?)? == data);
    Ok(())
}
