//! Measures Anabranch beside the raw drivers, or plain Rust on a CPU, in one process and in alternating rounds.

mod abstraction;
mod cameras;
mod changing;
mod examples;
mod kernels;
mod launch;
mod library;
mod ordinary;
mod raw;
mod scaling;
mod solver;
mod startup;
mod table;
mod transfers;
mod unbatched;
mod views;

#[path = "../../examples/common/mod.rs"]
#[expect(dead_code, reason = "only the examples' slow kernel is measured")]
mod common;

use std::process::ExitCode;

use anabranch::DeviceKind;
use anabranch::prelude::*;
use clap::Parser;

use common::Result;
use raw::{Cuda, OpenCl, Raw};
use table::Table;
use unbatched::{Program, against_no_batching};

/// Measures Anabranch beside the raw drivers.
#[derive(Parser)]
struct Arguments {
    /// cuda:N, hip:N, opencl:N or cpu:N [default: the best device]
    #[arg(long, value_name = "SPEC")]
    device: Option<String>,
    /// Print a line of JSON for each row
    #[arg(long)]
    json: bool,
    /// Measure only these rows [default: all]
    #[arg(value_name = "ROW", value_parser = table::NAMES)]
    rows: Vec<String>,
    /// Passed by `cargo bench`
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() -> ExitCode {
    sigpipe::reset();
    common::exit(run(Arguments::parse()))
}

fn run(Arguments { device, json, rows, .. }: Arguments) -> Result {
    let cache = tempfile::tempdir()?;
    // SAFETY: no other thread has been started.
    unsafe { std::env::set_var("ANABRANCH_CACHE_DIR", cache.path()) };
    let device = &device.as_deref().map_or_else(Device::best, Device::open)?;
    eprintln!("{device}, {}", device.info().driver());
    let table = &mut Table::new(json, rows);
    if device.info().kind() == DeviceKind::Cpu {
        for (name, setup, solver) in ordinary::ROWS {
            table.row(name, || ordinary::against_plain_rust(device, setup, solver))?;
        }
        for (name, measure) in examples::ROWS {
            table.row(name, || measure(&device.queue(Order::InOrder)?))?;
        }
    }
    match device.spec().backend() {
        "cpu" => table.row("first_launch", examples::first_launch)?,
        "cuda" => {
            let cuda = &Cuda::open(device)?;
            against(table, device, cuda)?;
            table.row("launch_cudarc", || launch::against_cudarc(device, cuda))?;
            table.row("cameras_replay", || cameras::replayed(device, cuda))?;
            table.row("changing", || changing::against_a_graph(device, cuda))?;
            table.row("solver", || solver::against_reading_the_residual(device, cuda))?;
            for (name, case) in library::ROWS {
                table.row(name, || library::against_nvidia(device, cuda, &case()))?;
            }
            for (name, setup, _) in ordinary::ROWS {
                table.row(name, || ordinary::against_cuda_c(device, cuda, setup))?;
            }
            if let Some(twin) = &same_gpu_in("opencl", device) {
                let opencl = &OpenCl::open(twin)?;
                table.row("independent", || cameras::independent(twin, opencl))?;
                table.row("cross_device", || transfers::across((device, cuda), (twin, opencl)))?;
                table.row("face", || views::face(device, twin))?;
                table.row("heat", || views::heat([device, twin], 256))?;
                table.row("heat_large", || views::heat([device, twin], 4096))?;
            }
        }
        "opencl" => {
            let opencl = &OpenCl::open(device)?;
            against(table, device, opencl)?;
            table.row("independent", || cameras::independent(device, opencl))?;
            against_cuda(table, device)?;
        }
        "vulkan" => {
            against_cuda(table, device)?;
            if let Some(twin) = &same_gpu_in("cuda", device) {
                table.row("cameras", || cameras::against_twin(device, twin))?;
            }
        }
        _ => {}
    }
    table.row("never_repeating", || against_no_batching(device, Program::never_repeating))?;
    table.row("long_and_short", || against_no_batching(device, Program::long_and_short))?;
    table.row("host_work", || against_no_batching(device, Program::host_work))?;
    table.row("view_stencil", || views::stencil(device))?;
    table.row("roaming_launch", || views::roaming_launch(device))?;
    table.row("columns", || scaling::columns(device))?;
    table.row("tracer", || abstraction::tracer(device))?;
    table.row("sparse", || abstraction::sparse(device))?;
    table.row("pending", || scaling::pending(device))?;
    table.row("slices", || scaling::slices(device))?;
    table.row("threads", || scaling::threads(device))?;
    table.row("rows", || scaling::rows(device))?;
    table.finish()
}

/// The rows that have a baseline on any driver.
fn against(table: &mut Table, device: &Device, raw: &impl Raw) -> Result {
    table.row("launch", || launch::chain(device, raw, Order::InOrder))?;
    table.row("launch_unordered", || launch::chain(device, raw, Order::OutOfOrder))?;
    table.row("scalars", || launch::with_new_scalars(device, raw, Order::InOrder))?;
    table.row("scalars_unordered", || launch::with_new_scalars(device, raw, Order::OutOfOrder))?;
    table.row("launch_threads", || launch::from_threads(device, raw))?;
    table.row("round_trip", || launch::round_trip(device, raw))?;
    table.row("cameras", || cameras::inferred(device, raw))?;
    table.row("cameras_wait", || cameras::with_waits(device, raw))?;
    table.row("upload", || transfers::upload(device, raw))?;
    table.row("download", || transfers::download(device, raw))?;
    table.row("pinned", || transfers::pinned(device, raw))?;
    table.row("overlap", || transfers::overlap(device, raw))?;
    table.row("saxpy", || kernels::saxpy_rate(device, raw))?;
    table.row("stencil", || kernels::stencil(device, raw))?;
    table.row("nbody", || kernels::nbody(device, raw))?;
    table.row("allocate", || startup::allocate(device, raw))?;
    table.row("warm_start", || startup::warm_start(device, raw))
}

/// The rows whose baseline is the same kernels on the same GPU, through `cuda`.
fn against_cuda(table: &mut Table, device: &Device) -> Result {
    let Some(twin) = &same_gpu_in("cuda", device) else { return Ok(()) };
    for (name, case) in library::ROWS {
        table.row(name, || library::against_twin(device, twin, &case()))?;
    }
    for (name, setup, _) in ordinary::ROWS {
        table.row(name, || ordinary::against_twin(device, twin, setup))?;
    }
    Ok(())
}

fn same_gpu_in(backend: &str, gpu: &Device) -> Option<Device> {
    let is_same =
        |it: &Device| it.spec().backend() == backend && it.info().name() == gpu.info().name();
    Device::all().into_iter().find(is_same)
}

/// `amount` on a GPU, and a sixteenth of it on any other device.
fn scaled(device: &Device, amount: usize) -> usize {
    if device.info().kind() == DeviceKind::Gpu { amount } else { amount / 16 }
}
