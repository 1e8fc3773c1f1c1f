//! Very many commands take no more memory, threads or native events than a few. Each case runs in a
//! process of its own, with a spy around the driver.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use anabranch::Result;
use anabranch::prelude::*;

use crate::child::{self, on_linux};
use crate::rig::{LEN, ORDERS, Rig, add, setting, spoil, sum};
use crate::spy::{self, Probes};

cases![
    a_million_commands_on_one_buffer_take_bounded_resources if on_linux,
    commands_of_every_kind_take_bounded_resources if on_linux,
    threads_end_when_idle_and_start_again if |rig| {
        on_linux(rig).and((rig.device.spec().to_string() == "cpu:0").then_some(()).ok_or("one device will do".into()))
    },
];

/// What a child does, if `part` is one of this topic's.
pub(crate) fn play(part: &str) -> Option<Result<()>> {
    Some(match part {
        "million" => million(),
        "soak" => soak(),
        "idle" => idle(),
        _ => return None,
    })
}

fn in_a_child(rig: &Rig, part: &str) -> Result<()> {
    print!("({}) ", child::printed(child::command(rig, part).spawn().unwrap()).trim());
    Ok(())
}

fn a_million_commands_on_one_buffer_take_bounded_resources(rig: &Rig) -> Result<()> {
    in_a_child(rig, "million")
}

fn commands_of_every_kind_take_bounded_resources(rig: &Rig) -> Result<()> {
    in_a_child(rig, "soak")
}

fn threads_end_when_idle_and_start_again(rig: &Rig) -> Result<()> {
    in_a_child(rig, "idle")
}

fn idle() -> Result<()> {
    let (device, probes) = spied()?;
    let queue = device.queue_builder(Order::InOrder).with_eager_batching().build()?;
    let (values, before) = (queue.upload(&[0; LEN])?, usage(&probes)[1]);
    for _ in 0..2 {
        // The task needs a thread of its own, and one that waits for the launch, whose batch has a deadline.
        queue.launch(add(1, &values).over(LEN))?;
        queue.host_task((), (), |(), ()| Ok(()))?.wait()?;
        assert!(usage(&probes)[1] > before);
        while usage(&probes)[1] > before {
            std::thread::sleep(Duration::from_millis(50));
        }
    }
    // Nor does a batch that waits for room in its stream keep the deadline's thread going.
    let (large, small) = (queue.zeros::<u32>(1 << 15)?, queue.zeros::<u32>(1)?);
    queue.finish()?;
    probes.is_stalled.store(true, SeqCst);
    (0..512).try_for_each(|_| queue.fill(&large, 1).map(drop))?;
    queue.fill(&small, 1)?;
    for is_there in [true, false] {
        while has_thread("anabranch deadl") != is_there {
            std::thread::sleep(Duration::from_millis(50));
        }
    }
    probes.is_stalled.store(false, SeqCst);
    queue.finish()
}

/// Linux keeps 15 bytes of a name.
fn has_thread(name: &str) -> bool {
    let threads = std::fs::read_dir("/proc/self/task").unwrap().flatten();
    let mut names = threads.flat_map(|thread| std::fs::read_to_string(thread.path().join("comm")));
    names.any(|it| it.trim() == name)
}

/// KiB of resident memory, threads, and native events.
fn usage(probes: &Probes) -> [usize; 3] {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let field = |name: &str| {
        let value = status.lines().find_map(|line| line.strip_prefix(name)).unwrap();
        value.split_whitespace().next().unwrap().parse().unwrap()
    };
    [field("VmRSS:"), field("Threads:"), probes.live_events()]
}

/// Runs `round` this often, and compares the most that is used in the first fifth with the most in the rest.
fn stays_flat(
    probes: &Probes,
    rounds: usize,
    mut round: impl FnMut(usize) -> Result<()>,
) -> Result<()> {
    let mut peaks = [[0; 3]; 2];
    for i in 0..rounds {
        round(i)?;
        if i % (rounds / 200).max(1) == 0 {
            let peak = &mut peaks[usize::from(i > rounds / 5)];
            peak.iter_mut().zip(usage(probes)).for_each(|(peak, now)| *peak = now.max(*peak));
        }
    }
    let [[memory, threads, _], late] = peaks;
    println!("KiB, threads and events: {:?} early, {late:?} late", peaks[0]);
    // A few streams of 512 operations, and the library's pools of threads at their fullest.
    assert!(
        late[0] < memory + (16 << 10) && late[1] <= threads + 24 && late[2] <= 4096,
        "{peaks:?}"
    );
    Ok(())
}

fn spied() -> Result<(Device, Arc<Probes>)> {
    Ok(spy::wrap(crate::rig::reopen(&Device::best()?).expect("it is a backend's"), |_| {}))
}

/// Each command reads one buffer that is never written. Some have wait lists, and none is waited for.
fn million() -> Result<()> {
    #[kernel]
    fn count(step: &[u32], counter: &mut [u32]) {
        counter[0] += step[0];
    }
    let (device, probes) = spied()?;
    let queues = [device.queue(ORDERS[0])?, device.queue(ORDERS[1])?];
    let (step, counter) = (queues[0].upload(&[1])?, queues[0].zeros(1)?);
    let mut last = queues[0].marker()?;
    stays_flat(&probes, 1_000_000, |i| {
        let queue = queues[i / 20_000 % 2].after((i / 10_000 % 2 == 1).then_some(&last));
        queue.launch(count(&step, &counter).over(1)).map(|event| last = event)
    })?;
    assert_eq!(queues[0].read(&counter)?, [1_000_000]);
    Ok(())
}

/// `ANABRANCH_TEST_COMMANDS` of them, in rounds of a hundred.
fn soak() -> Result<()> {
    let rounds = setting("ANABRANCH_TEST_COMMANDS", 50_000) as usize / 100;
    let ((device, probes), far) = (spied()?, Device::open("cpu:1")?.queue(Order::InOrder)?);
    let (serial, queue) = (
        device.queue(Order::InOrder)?,
        device.queue_builder(Order::OutOfOrder).with_eager_batching().build()?,
    );
    let (ones, total, parts) =
        (queue.upload(&[1; LEN])?, queue.zeros(LEN)?, queue.zeros(100 * LEN)?);
    let (remote, pinned) = (far.zeros(LEN)?, device.pinned::<u32>(LEN)?);
    let graph = device.record(|queue| queue.launch(add(1, &total).over(LEN)).map(drop))?;
    let mut checks = VecDeque::new();
    stays_flat(&probes, rounds, |round| {
        let (gate, fresh, passing) =
            (UserEvent::new(), queue.zeros(LEN)?, device.queue(ORDERS[round % 2])?);
        let mut last = passing.after([&gate.event()]).write(&fresh, &[round as u32; LEN])?;
        for i in 0..10 {
            let part = parts.slice((round + 7 * i) % 99 * LEN + round % 3..)?.slice(..LEN)?;
            last = queue.after([&last]).launch(sum(&ones, &fresh, &part).over(LEN))?;
        }
        gate.complete();
        (0..80).try_for_each(|i| {
            [&serial, &queue][i / 40].launch(add(1, &total).over(LEN)).map(drop)
        })?;
        serial.replay(&graph)?;
        queue.copy(&total, &remote).and(far.copy(&remote, &pinned))?;
        checks.push_back(queue.host_task(&pinned, (), move |values, ()| {
            assert_eq!(values, [81 * (round as u32 + 1); LEN]);
            Ok(())
        })?);
        // Commands behind a host task are held without limit, so a program must not run far ahead.
        checks.drain(..usize::from(checks.len() > 4)).try_for_each(|check| check.wait())?;
        serial.wait_for([&last]).and(serial.timestamp())?;
        assert!(passing.launch(spoil(&fresh).over(1))?.wait().is_err());
        queue.marker().map(drop)
    })?;
    [serial, queue, far].iter().try_for_each(Queue::finish)
}
