//! Solves Poisson's equation on a grid by conjugate gradients. The host enqueues one command, and hears nothing more until
//! the solver has converged.

mod gradients;

use std::error::Error;
use std::time::Instant;

use anabranch::prelude::*;
use clap::Parser;

use gradients::{Solver, Sparse};

const TOLERANCE: f64 = 1e-8;

/// Solves Poisson's equation by conjugate gradients, in a loop on the device.
#[derive(Parser)]
struct Arguments {
    /// cuda:N, hip:N, opencl:N, vulkan:N or cpu:N [default: the best device]
    #[arg(long, value_name = "SPEC")]
    device: Option<String>,
    /// The points along the grid's width
    #[arg(long, default_value_t = 140, value_parser = clap::value_parser!(u16).range(1..=4096))]
    width: u16,
    /// The points along its height
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u16).range(1..=4096))]
    height: u16,
}

fn main() -> Result<(), Box<dyn Error>> {
    sigpipe::reset();
    let Arguments { device, width, height } = Arguments::parse();
    let device = device.as_deref().map_or_else(Device::best, Device::open)?;
    let (queue, unknowns) =
        (device.queue(Order::InOrder)?, usize::from(width) * usize::from(height));
    let matrix = Sparse::laplacian(width.into(), height.into());
    let right = Vec::from_iter((0..unknowns).map(|at| 1.0 + (at % 7) as f64));
    let solver = Solver::new(&queue, &matrix, &right, TOLERANCE, unknowns)?;

    let start = Instant::now();
    queue.replay(&solver.solve)?.wait()?;
    let (time, rounds) = (start.elapsed(), queue.read(&solver.rounds)?[0]);

    let error = matrix.error(&queue.read(&solver.x)?, &right);
    let runner = if solver.solve.is_native() { "the device" } else { "a thread" };
    println!(
        "{device}: {unknowns} unknowns in {rounds} rounds of {:.1?}, which {runner} counted",
        time / rounds
    );
    println!("the residual is {error:.1e} of the right-hand side");
    // The residual that the rounds keep drifts a little from the true one.
    if error <= 2.0 * TOLERANCE { Ok(()) } else { Err("it has not converged".into()) }
}
