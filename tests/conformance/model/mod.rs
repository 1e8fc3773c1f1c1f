//! Seeded random programs, whose results, failures and verdicts must match a sequential model.
//!
//! Several run at once, each on a thread, and share their devices, and a queue and some buffers of each. One more thread
//! signals some of their user events and drops some of their handles.

pub(crate) mod bytes;
mod program;
mod sequential;

use std::ops::Range;
use std::sync::mpsc::channel;

use anabranch::Result;
use anabranch::prelude::*;

use crate::rig::{Rig, setting};
use program::{Chore, Program, Shared};

cases![random_programs_match_a_sequential_model];

pub(crate) mod shuffled {
    use super::random_programs_match_in_adverse_orders;
    cases_without_rig![random_programs_match_in_adverse_orders];
}

const THREADS: u64 = 3;

/// Fewer than the readers that a strict queue remembers.
const STEPS: usize = 200;

/// `ANABRANCH_TEST_SEEDS` gives another number of them, and `ANABRANCH_TEST_FIRST_SEED` another start.
fn seeds(usual: u64) -> Range<u64> {
    let first = setting("ANABRANCH_TEST_FIRST_SEED", 0);
    first..first + setting("ANABRANCH_TEST_SEEDS", usual)
}

fn run(rigs: [&Rig; 2], seed: u64) -> Result<()> {
    let shared = [Shared::new(rigs[0], THREADS)?, Shared::new(rigs[1], THREADS)?];
    let (chores, to_do) = channel::<Chore>();
    std::thread::scope(|scope| {
        scope.spawn(|| to_do.into_iter().for_each(|chore| chore()));
        let threads = Vec::from_iter((0..THREADS).map(|thread| {
            let (shared, chores) = (&shared, chores.clone());
            scope.spawn(move || Program::new([seed, thread], rigs, shared, chores)?.run(STEPS))
        }));
        drop(chores);
        threads.into_iter().try_for_each(|thread| thread.join().expect("no program panics"))
    })?;
    shared.iter().try_for_each(|shared| shared.check(seed))
}

/// On one device, both of a program's devices are that one.
fn random_programs_match_a_sequential_model(rig: &Rig) -> Result<()> {
    seeds(4).try_for_each(|seed| run(rig.both(), seed))
}

fn random_programs_match_in_adverse_orders() -> Result<()> {
    let shuffled = |seed: u64| {
        let rig = Rig::new(Device::from_driver("shuffled", anabranch_cpu::shuffled(seed)), false);
        if seed & 2 == 0 { rig } else { rig.eager() }
    };
    seeds(60).try_for_each(|seed| {
        run(shuffled(seed).paired_with(&shuffled(!seed), seed % 2 == 0).pair(), seed)
    })
}
