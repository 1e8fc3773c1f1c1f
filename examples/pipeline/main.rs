//! Blurs images and finds their edges, with the uploads, kernels and downloads of different images
//! overlapping on one out-of-order queue. `frame.rs` has the commands, and `filters.rs` the kernels.

mod files;
mod filters;
mod frame;
#[cfg(test)]
mod tests;

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anabranch::prelude::*;
use clap::Parser;
use image::{GrayImage, Luma};
use indicatif::ProgressBar;

use files::{Failure, Folder};
use frame::Frame;

/// A batch ends at this many images or pixels, which bounds the memory in use.
const BATCH: (usize, usize) = (64, 100_000_000);

/// The sizes of the images that are made when none are given.
const SAMPLES: [[u32; 2]; 12] = [
    [1920, 1080],
    [1080, 1920],
    [2048, 1024],
    [1, 1],
    [1600, 1200],
    [1531, 1361],
    [5, 3],
    [1920, 1080],
    [1, 700],
    [1440, 1440],
    [700, 1],
    [1920, 1200],
];

/// Blurs images and finds their edges. With no images, it makes some and checks the results.
#[derive(Parser)]
struct Arguments {
    /// PNG or JPEG files
    #[arg(value_name = "IMAGE")]
    images: Vec<PathBuf>,
    /// The folder for the results, each written as <stem>.png
    #[arg(long, value_name = "DIR", default_value = "edges")]
    out: PathBuf,
    /// cuda:N, opencl:N or cpu:N [default: the best device]
    #[arg(long, value_name = "SPEC")]
    device: Option<String>,
}

fn main() -> ExitCode {
    match run(&Arguments::parse()) {
        Ok(failures) if failures.is_empty() => return ExitCode::SUCCESS,
        Ok(failures) => eprintln!("error: {} of the images could not be done", failures.len()),
        Err(error) => eprintln!("error: {error}"),
    }
    ExitCode::FAILURE
}

/// Returns the images that failed.
fn run(arguments: &Arguments) -> Result<Vec<PathBuf>, Failure> {
    let device = arguments.device.as_deref().map_or_else(Device::best, Device::open)?;
    let making = arguments.images.is_empty();
    let samples = (1..=SAMPLES.len()).map(|number| PathBuf::from(format!("sample-{number:02}")));
    let inputs: Vec<PathBuf> = if making { samples.collect() } else { arguments.images.clone() };
    let folder = Folder::create(&arguments.out, &arguments.images).map_err(|error| {
        format!("cannot create the folder {}: {error}", arguments.out.display())
    })?;
    let mut pipeline = Pipeline::new(device, folder, inputs.len(), making)?;

    let mut batch = Vec::new();
    for (index, input) in inputs.iter().enumerate() {
        let image = if making { Ok(sample(index)) } else { files::read_grey(input) };
        match image.and_then(|image| pipeline.load(&image)) {
            Ok(frame) => batch.push((input.as_path(), frame)),
            Err(error) => pipeline.fail(input, error),
        }
        let pixels: usize = batch.iter().map(|(_, frame)| frame.input.len()).sum();
        if batch.len() >= BATCH.0 || pixels >= BATCH.1 || index + 1 == inputs.len() {
            pipeline.process(&std::mem::take(&mut batch));
        }
    }
    pipeline.report(&arguments.out);
    Ok(pipeline.failures)
}

/// Rings and tiles with some noise.
fn sample(index: usize) -> GrayImage {
    let [width, height] = SAMPLES[index];
    let mut random = fastrand::Rng::with_seed(index as u64);
    GrayImage::from_fn(width, height, |x, y| {
        let ring = (x.abs_diff(width / 2).pow(2) + y.abs_diff(height / 2).pow(2)).isqrt()
            / (40 + 5 * index as u32);
        Luma([(ring % 2 * 150 + (x / 128 + y / 128) % 2 * 90) as u8 + random.u8(..16)])
    })
}

struct Pipeline {
    device: Device,
    /// The queue that does the work, and the one that it is compared with.
    out_of_order: Queue,
    in_order: Queue,
    folder: Folder,
    check: bool,
    progress: ProgressBar,
    failures: Vec<PathBuf>,
    written: usize,
    pixels: usize,
    /// The time that the pixels took on each queue.
    times: [Duration; 2],
}

impl Pipeline {
    fn new(device: Device, folder: Folder, images: usize, check: bool) -> Result<Self, Failure> {
        let (out_of_order, in_order) =
            (device.queue(Order::OutOfOrder)?, device.queue(Order::InOrder)?);
        // Compiles the kernels, which no timing should include. A single row gets other groups.
        for size in [[4, 1], [2, 2]] {
            frame::run([&Frame::new(&device, &in_order, &[0; 4], size)?].into_iter(), &in_order)?;
        }
        let progress = ProgressBar::new(images as u64);
        let (failures, written, pixels, times) = Default::default();
        Ok(Self {
            device,
            out_of_order,
            in_order,
            folder,
            check,
            progress,
            failures,
            written,
            pixels,
            times,
        })
    }

    fn load(&self, image: &GrayImage) -> Result<Frame, Failure> {
        self.progress.tick();
        Ok(Frame::new(
            &self.device,
            &self.out_of_order,
            image,
            [image.width() as usize, image.height() as usize],
        )?)
    }

    fn process(&mut self, batch: &[(&Path, Frame)]) {
        match self.filter(batch) {
            Ok(()) => batch.iter().for_each(|(input, frame)| {
                self.save(input, frame).unwrap_or_else(|e| self.fail(input, e))
            }),
            Err(error) if batch.len() == 1 => self.fail(batch[0].0, error),
            // Find the image that the device cannot take, and do the others.
            Err(_) => batch.chunks(1).for_each(|single| self.process(single)),
        }
    }

    /// Runs a batch on each queue in turn, up to seven times if that is quick, and counts the best
    /// time of each. The results that stay are those of the out-of-order queue.
    fn filter(&mut self, batch: &[(&Path, Frame)]) -> anabranch::Result<()> {
        let frames = batch.iter().map(|(_, frame)| frame);
        let (start, mut best) = (Instant::now(), [Duration::MAX; 2]);
        for _ in 0..7 {
            best[1] = best[1].min(frame::run(frames.clone(), &self.in_order)?);
            best[0] = best[0].min(frame::run(frames.clone(), &self.out_of_order)?);
            if start.elapsed() > Duration::from_millis(500) {
                break;
            }
        }
        self.times = [self.times[0] + best[0], self.times[1] + best[1]];
        self.pixels += frames.map(|frame| frame.input.len()).sum::<usize>();
        Ok(())
    }

    fn save(&mut self, input: &Path, frame: &Frame) -> Result<(), Failure> {
        let edges = frame.output.read()?;
        if self.check && *edges != filters::reference(&frame.input.read()?, frame.size) {
            return Err("the result differs from plain Rust's".into());
        }
        if let Some(note) = self.folder.write(input, &files::encode_png(&edges, frame.size)?)? {
            self.progress.suspend(|| eprintln!("note: {}: {note}", input.display()));
        }
        self.written += 1;
        self.progress.inc(1);
        if self.progress.is_hidden() {
            eprintln!(
                "[{}/{}] {}",
                self.progress.position(),
                self.progress.length().unwrap_or(0),
                input.display()
            );
        }
        Ok(())
    }

    fn fail(&mut self, input: &Path, error: impl Display) {
        self.progress.suspend(|| eprintln!("error: {}: {error}", input.display()));
        self.progress.inc(1);
        self.failures.push(input.to_owned());
    }

    fn report(&self, out: &Path) {
        self.progress.finish_and_clear();
        let checked = if self.check { ", each equal to plain Rust's" } else { "" };
        println!("results     {} in {}{checked}", self.written, out.display());
        println!("device      {}", self.device);
        if self.pixels > 0 {
            let ([ours, serial], megapixels) =
                (self.times.map(|time| time.as_secs_f64()), self.pixels as f64 / 1e6);
            println!(
                "throughput  {:.1} megapixels/s ({megapixels:.2} in {:.2} ms, upload to download)",
                megapixels / ours,
                ours * 1e3
            );
            println!(
                "gain        {:.2}x over one in-order queue ({:.2} ms)",
                serial / ours,
                serial * 1e3
            );
        }
    }
}
