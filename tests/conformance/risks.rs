//! Random kernels that may fault, with the optimiser and without it, and against rustc.
//!
//! A child without the optimiser finds for each kernel the shortest buffer that it needs. Launches with that length and
//! with shorter ones are where a wrong proof would show.

use anabranch::prelude::*;
use anabranch::{Bounds, Error, Result};
use anabranch_corpus::risky::{Numbers, RISKS, Risk};

use crate::child;
use crate::panics::caught;
use crate::rig::{Rig, cpu};

cases![results_and_faults_are_those_without_the_optimiser];

const GROUPS: [usize; 2] = [3, 16];

const NUMBERS: [Numbers; 5] = [
    Numbers { n: 7, m: 12, s: -3, far: 20 },
    Numbers { n: 16, m: 4, s: 2, far: i32::MAX as usize - 2 },
    Numbers { n: 1, m: 9, s: -4, far: u32::MAX as usize - 3 },
    Numbers { n: 0, m: 0, s: 0, far: 5 },
    Numbers { n: 9, m: 1, s: -1, far: usize::MAX - 4 },
];

const MAX_LEN: usize = 1 << 12;

fn data(len: usize) -> Vec<u32> {
    (1..=len as u32).map(|it| it.wrapping_mul(0x9e37_79b9)).collect()
}

fn links() -> Vec<u32> {
    (0..MAX_LEN as u32).map(|it| it * it % 23).collect()
}

/// Every other length starts at an address that is not aligned for a vector.
fn run(queue: &Queue, risk: &Risk, numbers: Numbers, len: usize) -> Result<Vec<u64>> {
    let padded = queue.upload(&[vec![0; len % 2], data(len)].concat())?;
    let results = queue.zeros(GROUPS[0] * GROUPS[1])?;
    let call =
        (risk.kernel)(numbers, &padded.slice(len % 2..)?, &queue.upload(&links())?, &results);
    queue.launch(call.groups(GROUPS[0], GROUPS[1]))?;
    queue.read(&results)
}

/// The results, or `None` for a fault.
fn verdict(outcome: &Result<Vec<u64>>) -> Option<&Vec<u64>> {
    assert!(matches!(outcome, Ok(_) | Err(Error::KernelFault { .. })), "{outcome:?}");
    outcome.as_ref().ok()
}

/// A kernel's position, that of its numbers, a length, and the verdict.
type Trial = (usize, usize, usize, Option<Vec<u64>>);

/// What a child does, if `part` is this topic's.
pub(crate) fn play(part: &str) -> Option<Result<()>> {
    (part == "risks").then(|| {
        let (queue, mut trials) = (cpu(32).queue(Order::InOrder)?, Vec::<Trial>::new());
        for (which, risk) in RISKS.iter().enumerate() {
            for (set, &numbers) in NUMBERS.iter().enumerate() {
                let lens = Vec::from_iter(1..MAX_LEN);
                let len = 1 + lens.partition_point(|len| run(&queue, risk, numbers, *len).is_err());
                for len in [len, len - 1] {
                    trials.push((
                        which,
                        set,
                        len,
                        verdict(&run(&queue, risk, numbers, len)).cloned(),
                    ));
                }
            }
        }
        print!("{}", serde_json::json!(trials));
        Ok(())
    })
}

/// Checks that the item which a fault names panics in that way.
fn compare_with_rustc(
    risk: &Risk,
    numbers: Numbers,
    len: usize,
    outcome: &Result<Vec<u64>>,
) -> std::result::Result<(), String> {
    let (Some(on_host), data, links) = (risk.on_host, data(len), links()) else { return Ok(()) };
    let item = |id: usize| caught(|| on_host(id, numbers, &data, &links));
    let agrees = match outcome {
        Ok(results) => {
            results.iter().enumerate().all(|(id, result)| item(id).ok() == Some(*result))
        }
        Err(Error::KernelFault { item: [id, 0, 0], line, bounds, .. }) => {
            item(*id).is_err_and(|panic| {
                // A vector's panic is in the language's own source.
                let is_own = panic.file.ends_with("risky.rs");
                let says = |Bounds { index, len, .. }: Bounds| {
                    format!("the len is {len} but the index is {index}")
                };
                (!is_own || panic.line == *line)
                    && (!panic.message.contains("the len is")
                        || bounds.is_some_and(|it| panic.message.ends_with(&says(it))))
            })
        }
        Err(_) => false,
    };
    agrees.then_some(()).ok_or_else(|| format!("{outcome:?}"))
}

fn results_and_faults_are_those_without_the_optimiser(rig: &Rig) -> Result<()> {
    let mut reference = child::command(rig, "risks");
    let reference = child::printed(
        reference.env("ANABRANCH_NO_OPTIMISER", "1").env("ANABRANCH_DUMP", "").spawn().unwrap(),
    );
    let trials: Vec<Trial> = serde_json::from_str(&reference).unwrap();
    let faults = trials.iter().filter(|trial| trial.3.is_none()).count();
    assert!(
        (trials.len() / 5..trials.len() * 4 / 5).contains(&faults),
        "{faults} of {} fault",
        trials.len()
    );
    let own = rig.queue(Order::InOrder)?;
    for (which, set, len, expected) in trials {
        // A device has few variants of a kernel. A new CPU device compiles one for all that holds in this launch.
        let is_cpu = !rig.compiles();
        let queue = if is_cpu {
            &cpu(rig.device.info().subgroup_size()).queue(Order::InOrder)?
        } else {
            &own
        };
        let (risk, numbers) = (&RISKS[which], NUMBERS[set]);
        let (outcome, context) = (
            run(queue, risk, numbers, len),
            format!("{} with {numbers:?} and {len} words", risk.name),
        );
        assert_eq!(verdict(&outcome), expected.as_ref(), "{context}");
        assert_eq!(compare_with_rustc(risk, numbers, len, &outcome), Ok(()), "{context}");
    }
    Ok(())
}
