//! Measures Anabranch beside the raw drivers, in one process and in alternating rounds.

mod cross_device;
mod launch;

use std::error::Error;
use std::time::Instant;

use anabranch::prelude::*;
use clap::Parser;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// Measures Anabranch beside the raw drivers.
#[derive(Parser)]
struct Arguments {
    /// A CUDA device
    #[arg(long, value_name = "SPEC", default_value = "cuda:0")]
    device: String,
    /// Passed by `cargo bench`
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() -> Result<()> {
    let device = Device::open(&Arguments::parse().device)?;
    if device.spec().backend() != "cuda" {
        return Err(format!("the baselines call CUDA, so {device} cannot be measured").into());
    }
    println!("{device}, {}", device.info().driver());
    launch::measure(&device)?;
    cross_device::measure(&device)
}

/// The median seconds that each contender takes for a round, after one to warm up.
fn medians<const N: usize>(
    rounds: usize,
    contenders: [&dyn Fn() -> Result<()>; N],
) -> Result<[f64; N]> {
    let mut times = [const { Vec::new() }; N];
    for _ in 0..=rounds {
        for (round, times) in contenders.iter().zip(&mut times) {
            let start = Instant::now();
            round()?;
            times.push(start.elapsed().as_secs_f64());
        }
    }
    Ok(times.map(|mut times| {
        times[1..].sort_by(f64::total_cmp);
        times[1 + rounds / 2]
    }))
}
