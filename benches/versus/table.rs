//! Times two contenders in alternating rounds, and prints the rows.

use std::time::Instant;

use crate::Result;

/// Every row. A device has those for which there is a baseline.
pub(crate) const NAMES: [&str; 37] = [
    "launch",
    "launch_cudarc",
    "launch_unordered",
    "launch_threads",
    "round_trip",
    "cameras",
    "cameras_replay",
    "independent",
    "upload",
    "download",
    "pinned",
    "overlap",
    "cross_device",
    "saxpy",
    "stencil",
    "nbody",
    "sum",
    "scan",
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
];

/// The number of rounds that each contender runs, of which the first warms up.
pub(crate) const ROUNDS: usize = 16;

/// Runs one round, with its final wait.
pub(crate) type Round<'a> = &'a mut dyn FnMut() -> Result;

/// The median seconds of a round: ours, and the baseline's.
#[derive(Clone, Copy)]
pub(crate) struct Seconds([f64; 2]);

pub(crate) fn race(ours: Round<'_>, baseline: Round<'_>) -> Result<Seconds> {
    let time = |round: Round<'_>| {
        let start = Instant::now();
        round().map(|()| start.elapsed().as_secs_f64())
    };
    let rounds = (0..ROUNDS).map(|_| Ok([time(ours)?, time(baseline)?]));
    let rounds = rounds.collect::<Result<Vec<_>>>()?;
    Ok(Seconds([0, 1].map(|contender| {
        let mut times = Vec::from_iter(rounds[1..].iter().map(|round| round[contender]));
        times.sort_by(f64::total_cmp);
        times[times.len() / 2]
    })))
}

impl Seconds {
    /// The time of one of the `steps` in a round.
    pub(crate) fn per(self, steps: usize) -> Figures {
        Figures::Measured(self.0.map(|seconds| seconds * 1e6 / steps as f64), "us")
    }

    /// The rate at which a round moves `bytes`.
    pub(crate) fn rate(self, bytes: usize) -> Figures {
        Figures::Measured(self.0.map(|seconds| bytes as f64 / seconds / 1e9), "GB/s")
    }
}

pub(crate) enum Figures {
    /// Ours and the baseline's, and their unit.
    Measured([f64; 2], &'static str),
    /// What the baseline needs and this machine lacks.
    Needs(&'static str),
}

impl Figures {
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
            println!("{:<18}{:>12}{:>12}{:>7}{:>10}", "", "ours", "baseline", "", "ratio");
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
        let ([ours, baseline], unit) = match measure().map_err(|it| format!("{name}: {it}"))? {
            Figures::Measured(figures, unit) => (figures, unit),
            Figures::Needs(what) => {
                eprintln!("{name} needs {what}");
                return Ok(());
            }
        };
        self.left.retain(|row| row != name);
        if self.json {
            let row = serde_json::json!({ "name": name, "ours": ours, "baseline": baseline, "unit": unit });
            println!("{row}");
        } else {
            println!("{name:<18}{ours:>12.2}{baseline:>12.2}{unit:>7}{:>9.3}x", ours / baseline);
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
