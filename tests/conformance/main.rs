//! The conformance suite: every case on every device found, as `<device>::<topic>::<case>`, and
//! on every ordered pair of them, as `<device>,<device>::across::<case>`.
//!
//! The binary needs no toolchain and no files. A filter picks devices or cases, as in
//! `conformance cuda:0`. `ANABRANCH_TEST_REQUIRE` lists, with commas, targets whose absence is a
//! failure.

#[macro_use]
mod rig;

mod across;
mod aggregates;
mod atomics;
mod bad_input;
mod bundles;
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
mod faults;
mod futures;
mod graph_model;
mod graphs;
mod groups;
mod host;
mod host_tasks;
mod known;
mod language;
mod large;
mod library;
mod lifetime;
mod model;
mod native;
mod overlap;
mod page;
mod process;
mod queue_order;
mod relay;
mod replays;
mod shuffled;
mod soak;
mod spy;
mod strict;
mod targets;
mod tracing;
mod transfers;

use std::process::ExitCode;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use libtest_mimic::{Arguments, Failed, Trial};

use rig::{Case, Rig, setting};
use targets::{Target, targets};

/// A case that takes more seconds has hung, unless `ANABRANCH_TEST_PATIENCE` allows it more.
const PATIENCE: u64 = 240;

fn main() -> ExitCode {
    if let Some(part) = child::part() {
        let topics = [
            process::play,
            cache::play,
            checker::play,
            relay::play,
            shuffled::play,
            soak::play,
            tracing::play,
        ];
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
        [
            ("driver", driver::CASES),
            ("driver::relay", relay::CASES),
            ("driver::bundles", bundles::counted::CASES),
            ("driver::faults", faults::CASES),
            ("shuffled::model", model::shuffled::CASES),
            ("shuffled", shuffled::CASES),
        ]
        .into_iter()
        .flat_map(|(topic, cases)| {
            cases.iter().map(move |&(name, run)| {
                Trial::test(format!("{topic}::{name}"), move || guarded(run))
            })
        }),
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

fn trial(target: &str, topic: &str, case: &'static Case, rig: &Rig) -> Trial {
    let (name, rig) = (format!("{target}::{topic}::{}", case.name), rig.clone());
    match known::obstacle(&rig, topic, case.name)
        .map_or_else(|| (case.needs)(&rig), |why| Err(why.to_owned()))
    {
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
    match outcome.recv_timeout(Duration::from_secs(setting("ANABRANCH_TEST_PATIENCE", PATIENCE))) {
        Ok(outcome) => Ok(outcome?),
        Err(RecvTimeoutError::Timeout) => Err("it hung".into()),
        Err(RecvTimeoutError::Disconnected) => Err("it panicked; see above".into()),
    }
}
