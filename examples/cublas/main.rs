//! Records cuBLAS between two Rust kernels as a graph. No event is placed by hand: the accesses order all three.

mod blas;
mod layer;

use std::process::ExitCode;

use anabranch::native::{reads, writes};
use anabranch::prelude::*;

use blas::Blas;
use layer::{SIDE, expected, initialise, rectify};

fn main() -> anabranch::Result<ExitCode> {
    sigpipe::reset();
    let device = Device::open("cuda")?;
    let Some(mut blas) = Blas::load() else {
        eprintln!("cuBLAS (libcublas) was not found; install the CUDA toolkit");
        return Ok(ExitCode::FAILURE);
    };
    let (queue, len) = (device.queue(Order::OutOfOrder)?, SIDE * SIDE);
    let (a, b, c) = (queue.zeros(len)?, queue.zeros(len)?, queue.zeros(len)?);

    let graph = device.record(|queue| {
        queue.launch(initialise(&a, &b).over(len))?;
        let accesses = [reads(&a), reads(&b), writes(&c)];
        // SAFETY: on the stream that it is given, cuBLAS reads `a` and `b` and writes `c`, all this large.
        unsafe {
            queue.recordable_native("sgemm", accesses, move |stream, matrices| {
                blas.multiply(stream, SIDE as i32, matrices)
            })
        }?;
        queue.launch(rectify(&c).over(len)).map(drop)
    })?;
    for _ in 0..3 {
        queue.fill(&c, -1.0)?;
        queue.replay(&graph)?;
    }

    if queue.read(&c)? != expected() {
        eprintln!("{device}: the result differs from plain Rust's");
        return Ok(ExitCode::FAILURE);
    }
    let how = if graph.is_native() { "in one native graph" } else { "on streams" };
    println!(
        "{device}: a Rust kernel, cuBLAS and another Rust kernel, {how}, give what plain Rust does"
    );
    Ok(ExitCode::SUCCESS)
}
