//! The problem: a square plate with fixed sides, and what to do with its solution.

use std::error::Error;
use std::ops::Range;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anabranch::prelude::*;
use clap::builder::RangedU64ValueParser;
use image::{ImageFormat, Rgb, RgbImage};

use super::solver::Solver;

/// No cell is ever zero, whose neighbours would decay to values that some devices round away.
const COLD: f32 = 20.0;
const HOT: f32 = 100.0;

pub(crate) type Failure = Box<dyn Error>;

#[derive(clap::Args)]
pub(crate) struct Plate {
    /// The number of rows, and of columns
    #[arg(long, default_value_t = 256, value_parser = RangedU64ValueParser::<usize>::new().range(1..=32_768))]
    pub(crate) size: usize,
    /// The number of steps
    #[arg(long, default_value_t = 300)]
    pub(crate) steps: usize,
    /// The picture of the result, a PNG
    #[arg(long, value_name = "FILE", default_value = "heat.png")]
    pub(crate) out: PathBuf,
}

impl Plate {
    /// Refuses more parts than it has rows.
    pub(crate) fn check_split(&self, parts: usize) -> Result<(), Failure> {
        let refusal = || format!("{} rows cannot be split {parts} ways; raise --size", self.size);
        if parts > self.size { Err(refusal().into()) } else { Ok(()) }
    }

    /// Some rows as they are at the start: a hot left side, and hot rings around the middle. Row 0 and row `size + 1`
    /// are the fixed ones above and below.
    pub(crate) fn cells(&self, rows: Range<usize>) -> Vec<f32> {
        let size = self.size;
        let cell = |x: usize, y: usize| {
            let radius =
                (x.abs_diff(size * 3 / 5).pow(2) + y.abs_diff(size * 2 / 5).pow(2)).isqrt();
            let is_inside = x < size - 1 && (1..=size).contains(&y);
            if x == 0 || is_inside && (radius * 7 / size).is_multiple_of(2) { HOT } else { COLD }
        };
        rows.flat_map(|y| (0..size).map(move |x| cell(x, y))).collect()
    }

    /// The cells after `steps` on these devices, and the time that took.
    pub(crate) fn solve(
        &self,
        devices: &[Device],
        by_columns: bool,
        steps: usize,
    ) -> Result<(Vec<f32>, Duration), Failure> {
        let mut solver =
            Solver::new(devices, &self.cells(0..self.size + 2), self.size, by_columns)?;
        let start = Instant::now();
        (0..steps).try_for_each(|_| solver.step())?;
        Ok((solver.read()?, start.elapsed()))
    }

    /// Checks `cells`, which took `time`, against a run on `device` alone, and writes their picture.
    pub(crate) fn report(
        &self,
        cells: &[f32],
        time: Duration,
        device: &Device,
    ) -> Result<(), Failure> {
        let (expected, alone) = self.solve(std::slice::from_ref(device), false, self.steps)?;
        if cells != expected {
            return Err(format!("the result differs from that of {device} alone").into());
        }
        println!("{0} x {0} cells, {1} steps in {time:.1?}", self.size, self.steps);
        println!("equal, bit for bit, to the result of {device} alone, which took {alone:.1?}");

        let side = self.size as u32;
        let picture = RgbImage::from_fn(side, side, |x, y| {
            let heat = (cells[y as usize * self.size + x as usize] - COLD) / (HOT - COLD);
            Rgb([0.0, 1.0, 2.0].map(|delay| (255.0 * (3.0 * heat - delay)) as u8))
        });
        let out = self.out.display();
        picture
            .save_with_format(&self.out, ImageFormat::Png)
            .map_err(|error| format!("cannot write {out}: {error}"))?;
        println!("wrote {out}");
        Ok(())
    }
}
