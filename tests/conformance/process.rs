//! Cases that need a process of their own, which is this binary started again.

use std::sync::{Barrier, OnceLock};
use std::time::{Duration, Instant};

use anabranch::prelude::*;
use anabranch::{Error, Result};
use cudarc::driver::result as cuda;

use crate::child::{self, by_spec};
use crate::rig::{LEN, Rig, add};

cases![
    eight_threads_discover_the_same_devices if by_spec,
    leaving_main_with_work_pending_is_clean if by_spec,
    exiting_with_work_pending_is_clean if by_spec,
    real_device_fault_fails_every_wait if |rig| {
        (rig.device.spec().backend() == "cuda").then_some(()).ok_or("only CUDA can be made to fault safely".into())
    },
];

const DELAY: &str = "ANABRANCH_TEST_DELAY";

/// Runs a part of a case in a child whose best device is the rig's, and returns what it printed.
fn child(rig: &Rig, part: &str) -> String {
    delayed_child(rig, part, 0)
}

fn delayed_child(rig: &Rig, part: &str, milliseconds: u32) -> String {
    let mut command = child::command(rig, part);
    // With no cache, PoCL is still compiling when the child exits.
    command
        .env(DELAY, milliseconds.to_string())
        .env("POCL_KERNEL_CACHE", "0")
        .env("ANABRANCH_CACHE_MIB", "0");
    child::printed(command.spawn().unwrap())
}

/// What a child does, if `part` is one of this topic's.
pub(crate) fn play(part: &str) -> Option<Result<()>> {
    Some(match part {
        "discover" => discover(),
        "leave" => start_work(),
        "exit" => {
            std::thread::spawn(|| start_work().map(|()| std::process::exit(0))).join().unwrap()
        }
        "trap" => trap(),
        _ => return None,
    })
}

fn eight_threads_discover_the_same_devices(rig: &Rig) -> Result<()> {
    assert_eq!(child(rig, "discover"), format!("{:?}\n", Device::all()).repeat(8));
    Ok(())
}

fn discover() -> Result<()> {
    let start = Barrier::new(8);
    let list = || {
        start.wait();
        println!("{:?}", Device::all());
    };
    std::thread::scope(|scope| (0..8).for_each(|_| drop(scope.spawn(list))));
    Device::best().map(drop)
}

fn leaving_main_with_work_pending_is_clean(rig: &Rig) -> Result<()> {
    for delay in [0, 40] {
        assert_eq!(delayed_child(rig, "leave", delay), "pending\n");
    }
    Ok(())
}

fn exiting_with_work_pending_is_clean(rig: &Rig) -> Result<()> {
    for delay in [10, 20, 80] {
        assert_eq!(delayed_child(rig, "exit", delay), "pending\n");
    }
    Ok(())
}

fn start_work() -> Result<()> {
    static HANDLES: OnceLock<(Queue, Buffer<u32>, UserEvent)> = OnceLock::new();
    let queue = Device::best()?.queue(Order::OutOfOrder)?;
    let (values, gate) = (queue.zeros(1 << 18)?, UserEvent::new());
    for round in 0..100 {
        queue.launch(add(1, &values).groups(1 << 10, 8 << (round % 3)))?;
    }
    keep_the_librarys_threads_busy(&queue)?;
    // This orders nothing. It chooses what the driver is in the middle of when the process exits.
    std::thread::sleep(Duration::from_millis(
        std::env::var(DELAY).map_or(0, |delay| delay.parse().unwrap()),
    ));
    queue.after([&gate.event()]).fill(&values, 0)?;
    HANDLES.get_or_init(|| (queue, values, gate));
    println!("pending");
    Ok(())
}

/// Leaves copies between devices, and a task that uses pinned memory, going until the process ends.
fn keep_the_librarys_threads_busy(queue: &Queue) -> Result<()> {
    let (here, there) = (
        queue.zeros::<u8>(9 << 20)?,
        Device::open("cpu:1")?.queue(Order::InOrder)?.zeros(9 << 20)?,
    );
    for _ in 0..200 {
        queue.copy(&here, &there).and(queue.copy(&there, &here))?;
    }
    queue.host_task((), Device::best()?.pinned::<u8>(1 << 16)?, |(), bytes| {
        loop {
            std::hint::black_box(&mut *bytes).fill(1);
            std::thread::yield_now();
        }
    })?;
    Ok(())
}

fn real_device_fault_fails_every_wait(rig: &Rig) -> Result<()> {
    assert_eq!(child(rig, "trap"), "lost\n");
    Ok(())
}

/// Kills the primary context from outside the library, whose own kernels cannot.
fn trap() -> Result<()> {
    const TRAP: &std::ffi::CStr =
        c".version 6.0\n.target sm_50\n.address_size 64\n.visible .entry die() { trap; }";
    let (device, gate) = (Device::best()?, UserEvent::new());
    let (queue, pinned) = (device.queue(Order::OutOfOrder)?, device.pinned::<u32>(LEN)?);
    let (a, b) = (queue.zeros(LEN)?, queue.zeros(LEN)?);
    queue.launch(add(1, &a).over(LEN))?.wait()?;
    let held = queue.after([&gate.event()]).fill(&b, 1u32)?;
    let pending = queue.after([&held]).host_task((), (), |(), ()| Ok(()))?;
    let waiter = std::thread::spawn(move || held.wait());
    // SAFETY: the library has made its context current, and the kernel touches no memory.
    unsafe {
        let die = cuda::module::get_function(
            cuda::module::load_data(TRAP.as_ptr().cast()).unwrap(),
            c"die".into(),
        )
        .unwrap();
        cuda::launch_kernel(die, (1, 1, 1), (1, 1, 1), 0, cuda::stream::null(), &mut []).unwrap();
        cuda::ctx::synchronize().unwrap_err();
    }
    let start = Instant::now();
    let task = queue
        .launch(add(1, &a).over(LEN))
        .and_then(|event| queue.after([&event]).host_task((), (), |(), ()| Ok(())));
    assert_error!(task.and_then(|task| task.wait()), Error::DeviceLost { .. });
    assert_error!(
        queue.launch(add(1, &a).over(LEN)).and_then(|event| event.wait()),
        Error::DeviceLost { .. }
    );
    assert_error!(waiter.join().unwrap(), Error::DeviceLost { .. });
    assert_error!(queue.finish(), Error::DeviceLost { .. });
    assert_error!(pinned.read(), Error::DeviceLost { .. });
    assert_error!(pending.wait(), Error::DeviceLost { .. });
    assert!(start.elapsed() < Duration::from_secs(10));
    println!("lost");
    Ok(())
}
