//! Checked queues name races between items, and barriers that only some items reach.

use anabranch::prelude::*;
use anabranch::{Capability, Error, FaultKind, Launch, Result};

use crate::child;
use crate::rig::Rig;

cases![
    missing_barrier_is_a_race if has_checker,
    groups_race_in_a_buffer if has_checker,
    barrier_that_some_items_miss_is_reported if has_checker,
    unchecked_index_is_checked_after_all if has_checker,
    environment_turns_the_checker_on if |rig| has_checker(rig).and(child::by_spec(rig)),
    device_without_a_checker_says_so if |rig| has_checker(rig).err().map(drop).ok_or("it has one".into()),
];

fn has_checker(rig: &Rig) -> std::result::Result<(), String> {
    rig.has(Capability::Checker)
}

fn outcome(rig: &Rig, launch: Launch) -> Result<()> {
    rig.careful_queue()?.launch(launch)?.wait()
}

fn missing_barrier_is_a_race(rig: &Rig) -> Result<()> {
    const WRITE: u32 = line!() + 6;
    const READ: u32 = WRITE + 4;
    #[kernel]
    fn pass_along(barriers: [bool; 2], out: &mut [u32]) {
        let mut tile = shared::<u32, 16>();
        for round in 0..2 {
            tile[local_id()] = round;
            if barriers[0] {
                barrier();
            }
            out[global_id()] = tile[(local_id() + 1) % 16];
            if barriers[1] {
                barrier();
            }
        }
    }
    let run = |barriers: [bool; 2]| {
        outcome(rig, pass_along(barriers, &rig.buffers([0])?[0]).groups(1, 16))
    };
    assert_error!(
        run([false, true]),
        Error::KernelRace { lines, .. } if lines.map(|it| it.line) == [WRITE, READ],
        format!("item 1 writes tile[1] at {}:{}, and item 0 reads it", file!(), WRITE)
    );
    assert_error!(run([true, false]), Error::KernelRace { lines, .. } if lines.map(|it| it.line) == [READ, WRITE]);
    run([true, true])
}

fn groups_race_in_a_buffer(rig: &Rig) -> Result<()> {
    #[kernel]
    fn mark(step: u32, add: bool, out: &mut [u32]) {
        barrier();
        if local_id() == 0 {
            out[3] = group_id() as u32 * step + if add { out[3] } else { 1 };
        }
    }
    let run =
        |step: u32, add: bool| outcome(rig, mark(step, add, &rig.buffers([0])?[0]).groups(2, 4));
    assert_error!(
        run(1, false),
        Error::KernelRace { .. },
        "item 0 writes out[3]",
        "item 4 writes another value"
    );
    assert_error!(run(0, true), Error::KernelRace { .. }, "item 4 reads");
    run(0, false)
}

fn barrier_that_some_items_miss_is_reported(rig: &Rig) -> Result<()> {
    const LINE: u32 = line!() + 4;
    #[kernel]
    fn wait(items: usize) {
        if local_id() < items {
            barrier();
        }
    }
    assert_error!(
        outcome(rig, wait(5).groups(1, 8)),
        Error::DivergentBarrier { reached: 5, items: 8, .. },
        format!("{}:{LINE}", file!())
    );
    rig.queue(Order::InOrder)?.launch(wait(5).groups(1, 8))?.wait()?;
    outcome(rig, wait(0).groups(1, 8)).and(outcome(rig, wait(8).groups(1, 8)))
}

fn unchecked_index_is_checked_after_all(rig: &Rig) -> Result<()> {
    #[kernel]
    fn overrun(out: &mut [u32]) {
        // SAFETY: only the CPU backend runs this, which checks every index.
        unsafe { *out.get_unchecked_mut(out.len()) = 1 };
    }
    assert_error!(
        outcome(rig, overrun(&rig.buffers([0])?[0]).over(1)),
        Error::KernelFault { kind: FaultKind::OutOfBounds, .. }
    );
    Ok(())
}

fn environment_turns_the_checker_on(rig: &Rig) -> Result<()> {
    let run = |on: &str| {
        child::printed(child::command(rig, "race").env("ANABRANCH_CHECK", on).spawn().unwrap())
    };
    assert!(run("1").contains("has a race"));
    assert_eq!(run("0"), "Ok(())");
    Ok(())
}

/// What a child does, if `part` is this topic's.
pub(crate) fn play(part: &str) -> Option<Result<()>> {
    #[kernel]
    fn race(out: &mut [usize]) {
        out[0] = global_id();
    }
    (part == "race").then(|| {
        let queue = Device::best()?.queue(Order::InOrder)?;
        queue.launch(race(&queue.zeros(1)?).over(2)).map(|event| print!("{:?}", event.wait()))
    })
}

fn device_without_a_checker_says_so(rig: &Rig) -> Result<()> {
    assert_error!(
        rig.builder(Order::InOrder).checked().build(),
        Error::Unsupported { capability: Capability::Checker, .. }
    );
    Ok(())
}
