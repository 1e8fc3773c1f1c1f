//! The conformance suite: every case on every device found, as `<device>::<topic>::<case>`.
//!
//! The binary needs no toolchain and no files. A filter picks devices or cases, as in
//! `conformance cuda:0`. `ANABRANCH_TEST_REQUIRE` lists, with commas, targets whose absence is a
//! failure.

#[macro_use]
mod rig;

mod bad_input;
mod data_order;
mod driver;
mod failure;
mod groups;
mod host;
mod language;
mod lifetime;
mod model;
mod overlap;
mod process;
mod queue_order;
mod spy;
mod strict;
mod transfers;

use std::process::ExitCode;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use anabranch::{Backend, Capability, Device};
use libtest_mimic::{Arguments, Failed, Trial};

use rig::{Case, Rig};

/// A case that takes longer has hung.
const PATIENCE: Duration = Duration::from_secs(240);

const TOPICS: &[(&str, &[Case])] = &[
    ("queue_order", queue_order::CASES),
    ("data_order", data_order::CASES),
    ("strict", strict::CASES),
    ("overlap", overlap::CASES),
    ("lifetime", lifetime::CASES),
    ("host", host::CASES),
    ("failure", failure::CASES),
    ("transfers", transfers::CASES),
    ("language", language::CASES),
    ("groups", groups::CASES),
    ("bad_input", bad_input::CASES),
    ("model", model::CASES),
    ("process", process::CASES),
];

fn main() -> ExitCode {
    if let Some(status) = process::run_as_child() {
        return status;
    }
    let mut arguments = Arguments::from_args();
    // Cases that show overlap need the device to themselves.
    arguments.test_threads.get_or_insert(1);

    let mut trials = Vec::new();
    let targets = targets();
    for (name, target) in &targets {
        match target {
            Ok(rig) => TOPICS.iter().for_each(|(topic, cases)| {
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
        let found = targets.iter().any(|(known, target)| known == name && target.is_ok());
        trials.push(Trial::test(format!("required::{name}"), move || {
            found.then_some(()).ok_or("it is missing".into())
        }));
    }
    libtest_mimic::run(&arguments, trials).exit_code()
}

/// What the cases run on, or why they cannot.
fn targets() -> Vec<(String, Result<Rig, String>)> {
    let missing = |backend: &Backend| {
        Some((backend.name().to_owned(), Err(backend.unavailable()?.to_owned())))
    };
    let mut targets: Vec<_> = Backend::all().iter().filter_map(missing).collect();
    for device in Device::all() {
        let spec = device.spec();
        let has_native = device.info().supports(Capability::NativeOutOfOrder);
        let native = has_native
            .then(|| Rig::new(device.clone(), true))
            .ok_or_else(|| "no native out-of-order queue".to_owned());
        targets.extend([
            (spec.to_string(), Ok(Rig::new(device, false))),
            (format!("{spec}+native"), native),
        ]);
    }
    targets
        .push(("whole_buffers".to_owned(), Ok(Rig::new(spy::without_concurrent_slices(), false))));
    targets.push((
        "nvrtc".to_owned(),
        spy::compiling_with_nvrtc().map(|device| Rig::new(device, false)),
    ));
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
