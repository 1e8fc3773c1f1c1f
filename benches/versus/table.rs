//! Times two contenders in alternating rounds, and prints the rows.

use std::time::Instant;

use anabranch::Queue;

use crate::Result;

/// Every row. A device has those for which there is a baseline.
pub(crate) const NAMES: [&str; 68] = [
    "launch",
    "launch_cudarc",
    "launch_unordered",
    "scalars",
    "scalars_unordered",
    "launch_threads",
    "round_trip",
    "cameras",
    "cameras_wait",
    "cameras_replay",
    "changing",
    "solver",
    "never_repeating",
    "long_and_short",
    "host_work",
    "independent",
    "upload",
    "download",
    "pinned",
    "overlap",
    "cross_device",
    "saxpy",
    "stencil",
    "nbody",
    "sha256",
    "filters",
    "first_launch",
    "sum",
    "reduce",
    "scan",
    "select",
    "histogram",
    "sort",
    "sort_pairs",
    "transpose",
    "gemm_f16",
    "gemm_bf16",
    "gemm_f32",
    "vector_f16",
    "vector_f32",
    "layer_f16",
    "layer_f32",
    "csr",
    "matrix_vector",
    "alignment",
    "lu",
    "product",
    "breadth_first",
    "attention",
    "convolution",
    "particles",
    "fft",
    "k_means",
    "layer_norm",
    "allocate",
    "warm_start",
    "tracer",
    "sparse",
    "pending",
    "slices",
    "threads",
    "rows",
    "columns",
    "view_stencil",
    "face",
    "roaming_launch",
    "heat",
    "heat_large",
];

/// The number of rounds that each contender runs, of which the first warms up.
pub(crate) const ROUNDS: usize = 16;

/// Runs one round, with its final wait.
pub(crate) type Round<'a> = &'a mut dyn FnMut() -> Result;

/// The median seconds of a round: ours, and the baseline's.
#[derive(Clone, Copy)]
pub(crate) struct Seconds([f64; 2]);

pub(crate) fn race(ours: Round<'_>, baseline: Round<'_>) -> Result<Seconds> {
    race_prepared(&mut || Ok(()), ours, baseline)
}

/// `prepare` runs before each pair of rounds, and is not timed.
pub(crate) fn race_prepared(
    prepare: Round<'_>,
    ours: Round<'_>,
    baseline: Round<'_>,
) -> Result<Seconds> {
    let time = |round: Round<'_>| {
        let start = Instant::now();
        round().map(|()| start.elapsed().as_secs_f64())
    };
    let rounds = (0..ROUNDS).map(|_| prepare().and_then(|()| Ok([time(ours)?, time(baseline)?])));
    let rounds = rounds.collect::<Result<Vec<_>>>()?;
    Ok(Seconds([0, 1].map(|contender| {
        let mut times = Vec::from_iter(rounds[1..].iter().map(|round| round[contender]));
        times.sort_by(f64::total_cmp);
        times[times.len() / 2]
    })))
}

impl Seconds {
    /// The race whose baseline was the quicker.
    pub(crate) fn or_harder(self, other: Self) -> Self {
        if other.0[1] < self.0[1] { other } else { self }
    }

    /// The time of one of the `steps` in a round.
    pub(crate) fn per(self, steps: usize) -> Figures {
        Figures::Measured {
            both: self.0.map(|seconds| seconds * 1e6 / steps as f64),
            unit: "us",
            batched: None,
        }
    }

    /// The rate at which a round moves `bytes`.
    pub(crate) fn rate(self, bytes: usize) -> Figures {
        self.rate_in(bytes, "GB/s")
    }

    /// The same for any work, in a `unit` of billions a second.
    pub(crate) fn rate_in(self, work: usize, unit: &'static str) -> Figures {
        Figures::Measured {
            both: self.0.map(|seconds| work as f64 / seconds / 1e9),
            unit,
            batched: None,
        }
    }
}

pub(crate) enum Figures {
    /// Ours and the baseline's; and in a row about commands, the share of ours that ran in batches.
    Measured { both: [f64; 2], unit: &'static str, batched: Option<f64> },
    /// What the row needs, and this machine or device lacks.
    Needs(&'static str),
}

impl Figures {
    /// The same figures, for the commands of these queues.
    pub(crate) fn on<'a>(mut self, queues: impl IntoIterator<Item = &'a Queue>) -> Self {
        let all = queues.into_iter().map(Queue::statistics);
        let (some, commands) =
            all.fold((0, 0), |(some, commands), it| (some + it.batched, commands + it.commands));
        if let Self::Measured { batched, .. } = &mut self {
            *batched = Some(some as f64 / commands as f64);
        }
        self
    }

    /// The same figures, if our result and the baseline's are both right.
    pub(crate) fn checked(self, is_right: [bool; 2]) -> Result<Self> {
        match is_right {
            [true, true] => Ok(self),
            [false, _] => Err("our result is wrong".into()),
            [_, false] => Err("the baseline's result is wrong".into()),
        }
    }
}

pub(crate) struct Table {
    json: bool,
    /// Whether the rows were named, so that each has to be measured.
    is_chosen: bool,
    /// The rows that are wanted, and have not been measured.
    left: Vec<String>,
}

impl Table {
    pub(crate) fn new(json: bool, rows: Vec<String>) -> Self {
        if !json {
            println!(
                "{:<18}{:>12}{:>12}{:>9}{:>10}{:>10}",
                "", "ours", "baseline", "", "ratio", "batched"
            );
        }
        let is_chosen = !rows.is_empty();
        Self {
            json,
            is_chosen,
            left: if is_chosen { rows } else { NAMES.map(String::from).into() },
        }
    }

    /// Measures and prints a row, if it is wanted.
    pub(crate) fn row(&mut self, name: &str, measure: impl FnOnce() -> Result<Figures>) -> Result {
        if !self.left.iter().any(|row| row == name) {
            return Ok(());
        }
        let ([ours, baseline], unit, batched) =
            match measure().map_err(|it| format!("{name}: {it}"))? {
                Figures::Measured { both, unit, batched } => (both, unit, batched),
                Figures::Needs(what) => {
                    eprintln!("{name} needs {what}");
                    return Ok(());
                }
            };
        self.left.retain(|row| row != name);
        if self.json {
            let row = serde_json::json!({ "name": name, "ours": ours, "baseline": baseline, "unit": unit, "batched": batched });
            println!("{row}");
        } else {
            let batched = batched.map_or(String::new(), |share| format!("{:>9.0}%", 100.0 * share));
            println!(
                "{name:<18}{ours:>12.2}{baseline:>12.2}{unit:>9}{:>9.3}x{batched}",
                ours / baseline
            );
        }
        Ok(())
    }

    /// Names the rows that were not measured, which is an error if they were asked for.
    pub(crate) fn finish(&self) -> Result {
        let message = format!("not measured, for want of a baseline: {}", self.left.join(", "));
        match (self.left.is_empty(), self.is_chosen) {
            (true, _) => {}
            (false, true) => return Err(message.into()),
            (false, false) => eprintln!("{message}"),
        }
        Ok(())
    }
}
