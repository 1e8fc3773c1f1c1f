//! What the examples about streams share: a kernel of a chosen length, and a table of times.

use std::time::{Duration, Instant};

use anabranch::prelude::*;

pub(crate) type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

/// The number of items that a slow kernel has. They are one group, which leaves a GPU nearly idle.
pub(crate) const LANES: usize = 32;

#[derive(clap::Args)]
pub(crate) struct Choice {
    /// cuda:N, hip:N, opencl:N, vulkan:N or cpu:N [default: the best device]
    #[arg(long, value_name = "SPEC")]
    device: Option<String>,
}

impl Choice {
    pub(crate) fn open(&self) -> Result<Device> {
        let device = self.device.as_deref().map_or_else(Device::best, Device::open)?;
        println!("{device}");
        Ok(device)
    }
}

/// Reports an error as a message and an exit status.
pub(crate) fn exit(outcome: Result) -> std::process::ExitCode {
    u8::from(outcome.inspect_err(|error| eprintln!("error: {error}")).is_err()).into()
}

/// Zero, after `rounds` steps of a generator that no compiler sees through.
#[device]
pub(crate) fn dawdle(rounds: u32) -> u32 {
    let mut state = global_id() as u32 + 1;
    for _ in 0..rounds {
        state ^= state << 13;
        state ^= state >> 17;
        state ^= state << 5;
    }
    u32::from(state == 0)
}

/// `to = from + 1`, after dawdling.
#[kernel]
pub(crate) fn slowly(rounds: u32, from: &[u32], to: &mut [u32]) {
    to[global_id()] = from[global_id() + dawdle(rounds) as usize] + 1;
}

/// The rounds with which [`slowly`] takes about `wanted` over `items`, in a row of such launches.
pub(crate) fn rounds_for(device: &Device, wanted: Duration, items: usize) -> Result<u32> {
    let queue = device.queue(Order::InOrder)?;
    let (from, to) = (queue.zeros(items)?, queue.zeros(items)?);
    let time = |rounds: u32| {
        let launch = || Ok(queue.launch(slowly(rounds, &from, &to).over(items)).map(drop)?);
        median_time(1, &launch, &|| Ok(queue.finish()?))
    };
    // Long enough that the cost of launching does not count.
    let mut rounds = 1;
    while time(rounds)? < Duration::from_millis(1).max(2 * wanted) {
        rounds *= 2;
    }
    Ok((f64::from(rounds) * wanted.div_duration_f64(time(rounds)?)).max(1.0) as u32)
}

/// The number of times that [`median_time`] runs its frames.
pub(crate) const TRIALS: usize = 6;

/// The median time of a frame, over runs of `frames` of them and the final wait. The first run warms up.
pub(crate) fn median_time(
    frames: usize,
    frame: &dyn Fn() -> Result,
    wait: &dyn Fn() -> Result,
) -> Result<Duration> {
    let run = |_| {
        let start = Instant::now();
        (0..frames)
            .try_for_each(|_| frame())
            .and_then(|()| wait())
            .map(|()| start.elapsed() / frames as u32)
    };
    let mut times = (0..TRIALS).map(run).collect::<Result<Vec<_>>>()?;
    times[1..].sort();
    Ok(times[TRIALS / 2])
}

/// Prints each time, and how many times as fast it is as the first.
pub(crate) fn print_table(heading: &str, rows: &[(String, Duration)]) {
    println!("{heading:<34}{:>12}{:>10}", "µs", "speed");
    for (name, time) in rows {
        println!(
            "{name:<34}{:>12.1}{:>9.2}x",
            time.as_secs_f64() * 1e6,
            rows[0].1.div_duration_f64(*time)
        );
    }
}
