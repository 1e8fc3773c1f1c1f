//! The conformance suite: every case on every device found, as `<device>::<topic>::<case>`.
//!
//! The binary needs no toolchain and no files. A filter picks devices or cases, as in
//! `conformance cuda:0`. `ANABRANCH_TEST_REQUIRE` lists, with commas, targets whose absence is a
//! failure.

#[macro_use]
mod rig;

mod aggregates;
mod atomics;
mod bad_input;
mod cache;
mod checker;
mod child;
mod collectives;
mod control;
mod data_order;
mod differential;
mod driver;
mod examples;
mod failure;
mod groups;
mod host;
mod language;
mod library;
mod lifetime;
mod model;
mod native;
mod overlap;
mod process;
mod queue_order;
mod spy;
mod strict;
mod transfers;

use std::collections::HashSet;
use std::process::ExitCode;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use anabranch::{Backend, Capability, Device};
use libtest_mimic::{Arguments, Failed, Trial};

use rig::{Case, Rig};

/// A case that takes longer has hung.
const PATIENCE: Duration = Duration::from_secs(240);

type Topics = &'static [(&'static str, &'static [Case])];

/// The topics that depend on how queues are built.
const RUNTIME: Topics = &[
    ("queue_order", queue_order::CASES),
    ("data_order", data_order::CASES),
    ("strict", strict::CASES),
    ("overlap", overlap::CASES),
    ("lifetime", lifetime::CASES),
    ("host", host::CASES),
    ("failure", failure::CASES),
    ("transfers", transfers::CASES),
    ("native", native::CASES),
    ("bad_input", bad_input::CASES),
    ("model", model::CASES),
    ("process", process::CASES),
    ("cache", cache::CASES),
];

/// The topics that depend on how kernels are compiled.
const KERNELS: Topics = &[
    ("kernels::language", language::CASES),
    ("kernels::control", control::CASES),
    ("kernels::aggregates", aggregates::CASES),
    ("kernels::differential", differential::CASES),
    ("kernels::groups", groups::CASES),
    ("kernels::collectives", collectives::CASES),
    ("kernels::atomics", atomics::CASES),
    ("kernels::checker", checker::CASES),
    ("kernels::library", library::CASES),
    ("kernels::examples", examples::CASES),
];

fn main() -> ExitCode {
    if let Some(part) = child::part() {
        let topics = [process::play, cache::play, checker::play];
        topics.iter().find_map(|play| play(&part)).expect("there is such a part").unwrap();
        return ExitCode::SUCCESS;
    }
    let mut arguments = Arguments::from_args();
    // Cases that show overlap need the device to themselves.
    arguments.test_threads.get_or_insert(1);

    let mut trials = Vec::new();
    let targets = targets();
    for Target { name, rig, topics } in &targets {
        match rig {
            Ok(rig) => topics.iter().copied().flatten().for_each(|(topic, cases)| {
                trials.extend(cases.iter().map(|case| trial(name, topic, case, rig)))
            }),
            Err(reason) => trials.push(ignored(format!("{name}::*"), reason)),
        }
    }
    trials.extend(
        driver::CASES
            .iter()
            .map(|&(name, run)| Trial::test(format!("driver::{name}"), move || guarded(run))),
    );
    let required = std::env::var("ANABRANCH_TEST_REQUIRE").unwrap_or_default();
    for name in required.split(',').map(str::trim).filter(|name| !name.is_empty()) {
        let found = targets.iter().any(|target| target.name == name && target.rig.is_ok());
        trials.push(Trial::test(format!("required::{name}"), move || {
            found.then_some(()).ok_or("it is missing".into())
        }));
    }
    libtest_mimic::run(&arguments, trials).exit_code()
}

/// What some topics run on.
struct Target {
    name: String,
    /// Or why there is none.
    rig: Result<Rig, String>,
    topics: &'static [Topics],
}

fn targets() -> Vec<Target> {
    let mut targets = Vec::new();
    let mut add = |name: String, rig: Result<Rig, String>, topics: &'static [Topics]| {
        targets.push(Target { name, rig, topics });
    };
    for backend in Backend::all() {
        backend
            .unavailable()
            .inspect(|&why| add(backend.name().to_owned(), Err(why.to_owned()), &[]));
    }
    let mut kinds = HashSet::new();
    for device in Device::all() {
        let (plain, native) = (Rig::new(device.clone(), false), Rig::new(device.clone(), true));
        // A second device of the same kind would only compile and run the same code again.
        let is_new = kinds.insert([device.info().name(), device.info().driver()].concat());
        add(
            device.spec().to_string(),
            Ok(plain),
            if is_new { &[RUNTIME, KERNELS] } else { &[RUNTIME] },
        );
        let native = native.has(Capability::NativeOutOfOrder).map(|()| native);
        add(format!("{}+native", device.spec()), native, &[RUNTIME]);
    }
    add(
        "whole_buffers".to_owned(),
        Ok(Rig::new(spy::without_concurrent_slices(), false)),
        &[RUNTIME],
    );
    for lanes in [1, 64] {
        add(
            format!("subgroups_of_{lanes}"),
            Ok(Rig::new(rig::interpreter(lanes), false)),
            &[KERNELS],
        );
    }
    targets
}

fn trial(target: &str, topic: &str, case: &'static Case, rig: &Rig) -> Trial {
    let (name, rig) = (format!("{target}::{topic}::{}", case.name), rig.clone());
    match (case.needs)(&rig) {
        Ok(()) => Trial::test(name, move || guarded(move || (case.run)(&rig))),
        Err(reason) => ignored(name, &reason),
    }
}

fn ignored(name: String, reason: &str) -> Trial {
    let cannot_run = Failed::from(reason);
    Trial::test(format!("{name} ({reason})"), move || Err(cannot_run)).with_ignored_flag(true)
}

/// Runs a case on a thread of its own, so that a hang fails it and not the whole suite.
fn guarded(case: impl FnOnce() -> anabranch::Result<()> + Send + 'static) -> Result<(), Failed> {
    let (sender, outcome) = channel();
    std::thread::spawn(move || sender.send(case()));
    match outcome.recv_timeout(PATIENCE) {
        Ok(outcome) => Ok(outcome?),
        Err(RecvTimeoutError::Timeout) => Err("it hung".into()),
        Err(RecvTimeoutError::Disconnected) => Err("it panicked; see above".into()),
    }
}
