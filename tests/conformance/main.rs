//! The conformance suite: every case on each kind of device found, as `<device>::<topic>::<case>`, and
//! on each route between two, as `<device>,<device>::across::<case>`.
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
mod batching;
mod borrows;
mod bundles;
mod cache;
mod checker;
mod child;
mod closures;
mod collectives;
mod control;
mod data_order;
mod differential;
mod driver;
mod engine;
mod enums;
mod examples;
mod failure;
mod faults;
mod foreign;
mod fork;
mod futures;
mod graph_model;
mod graphs;
mod groups;
mod growth;
mod host;
mod host_tasks;
mod interop;
mod known;
mod language;
mod large;
mod library;
mod lifetime;
mod loops;
mod methods;
mod model;
mod names;
mod native;
mod optimiser;
mod overlap;
mod page;
mod panics;
mod printing;
mod process;
mod queue_order;
mod relay;
mod replays;
mod risks;
mod roaming;
mod runner;
mod shuffled;
mod simulated;
mod snapshots;
mod soak;
mod spy;
mod strict;
mod targets;
mod tensors;
mod tiles;
mod tracing;
mod transfers;
mod view_kernels;
mod views;
mod vulkan;

use std::process::ExitCode;

use anabranch::Device;
use libtest_mimic::{Arguments, Trial};

use rig::CaseWithoutRig;
use runner::Suite;
use targets::{Target, targets};

/// The topics whose cases make their own devices.
const WITHOUT_RIG: &[(&str, &[CaseWithoutRig])] = &[
    ("driver", driver::CASES),
    ("driver::relay", relay::CASES),
    ("driver::bundles", bundles::counted::CASES),
    ("driver::batching", batching::counted::CASES),
    ("driver::batching", batching::midway::CASES),
    ("driver::faults", faults::CASES),
    ("shuffled::model", model::shuffled::CASES),
    ("shuffled::model", model::bytes::shuffled::CASES),
    ("driver::roaming", roaming::counted::CASES),
    ("cpu_engine", engine::CASES),
    ("shuffled", shuffled::CASES),
    ("flawed_gpu", graph_model::flawed::CASES),
    ("optimiser", optimiser::counted::CASES),
    ("optimiser::snapshots", snapshots::CASES),
    ("library", library::limited::CASES),
    ("library", library::random::on_host::CASES),
    ("tiles", tiles::simulated::CASES),
    ("dlpack", tensors::on_host::CASES),
    ("runner", runner::CASES),
];

fn main() -> ExitCode {
    if let Some(part) = child::part() {
        let topics = [
            page::play,
            printing::play,
            process::play,
            fork::play,
            cache::play,
            checker::play,
            engine::play,
            relay::play,
            risks::play,
            shuffled::play,
            soak::play,
            tracing::play,
        ];
        topics.iter().find_map(|play| play(&part)).expect("there is such a part").unwrap();
        return ExitCode::SUCCESS;
    }
    let (mut suite, targets) = (Suite::default(), targets());
    for Target { name, rig, topics } in &targets {
        match rig {
            Ok(rig) => topics.iter().copied().flatten().for_each(|(topic, cases)| {
                cases.iter().for_each(|case| suite.add_on(rig, name, topic, case));
            }),
            Err(reason) => suite.ignore(&format!("{name}::*"), reason),
        }
    }
    for (topic, cases) in WITHOUT_RIG {
        cases.iter().for_each(|case| suite.add_without_rig(topic, case));
    }
    let mut trials = suite.into_trials();
    let required = std::env::var("ANABRANCH_TEST_REQUIRE").unwrap_or_default();
    for name in required.split(',').map(str::trim).filter(|name| !name.is_empty()) {
        let found = Device::open(name).is_ok()
            || targets.iter().any(|target| target.name == name && target.rig.is_ok());
        trials.push(Trial::test(format!("required::{name}"), move || {
            found.then_some(()).ok_or("it is missing".into())
        }));
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}
