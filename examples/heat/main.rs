//! Spreads heat over a plate that is split between devices. No event is placed and no halo is copied by hand.
//!
//! `solver.rs` has the kernel and a step, and `plate.rs` the problem and its check.

mod plate;
mod solver;

use std::process::ExitCode;

use anabranch::prelude::*;
use clap::Parser;

use plate::{Failure, Plate};

/// Spreads heat over a plate that is split between devices, and checks the result against one.
#[derive(Parser)]
struct Arguments {
    /// cuda:N, opencl:N or cpu:N, once for each part [default: the best device, and the next]
    #[arg(long, value_name = "SPEC")]
    device: Vec<String>,
    /// Give each device some columns, and not some rows
    #[arg(long)]
    columns: bool,
    #[command(flatten)]
    plate: Plate,
}

fn main() -> ExitCode {
    sigpipe::reset();
    run(&Arguments::parse()).map_or_else(
        |error| {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn run(Arguments { device: specs, columns, plate }: &Arguments) -> Result<(), Failure> {
    let mut devices = specs.iter().map(|spec| Device::open(spec)).collect::<Result<Vec<_>, _>>()?;
    if devices.is_empty() {
        let best = Device::best()?;
        let next = Device::all().into_iter().find(|device| *device != best);
        devices.extend([best].into_iter().chain(next));
    }
    plate.check_split(devices.len())?;
    devices.iter().enumerate().for_each(|(index, device)| println!("part {index} on {device}"));
    // This compiles the kernels, which no timing should include.
    plate.solve(&devices, *columns, 2)?;
    let (cells, time) = plate.solve(&devices, *columns, plate.steps)?;
    plate.report(&cells, time, &devices[0])
}

#[test]
fn any_split_gives_the_result_of_one_device() {
    let folder = tempfile::tempdir().unwrap();
    let out = folder.path().join("heat.png");
    let all = Vec::from_iter(Device::all().iter().map(|device| device.spec().to_string()));
    let arguments = |size: usize, parts: usize, columns: bool| {
        let device = all.iter().cycle().take(parts).cloned().collect();
        Arguments { device, columns, plate: Plate { size, steps: 40, out: out.clone() } }
    };
    // Parts of one row, of two, and of many.
    for (size, parts) in [(1, 1), (5, 5), (5, 3), (37, 4), (37, 0)] {
        [false, true]
            .into_iter()
            .for_each(|columns| run(&arguments(size, parts, columns)).unwrap());
        assert_eq!(image::image_dimensions(&out).unwrap(), (size as u32, size as u32));
    }
    assert!(
        run(&arguments(2, 3, false)).unwrap_err().to_string().contains("cannot be split 3 ways")
    );
}
