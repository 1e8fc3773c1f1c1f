//! Several short kernels and a merge in each frame, ordered in six ways, of which one is a mistake.

mod common;

use std::process::ExitCode;
use std::time::Duration;

use anabranch::prelude::*;
use anabranch::{DeviceKind, Launch};
use clap::{Parser, ValueEnum};

use common::{Choice, LANES, Result, TRIALS, median_time, print_table, rounds_for, slowly};

const KERNEL: Duration = Duration::from_micros(12);

/// Runs some kernels of about 12 µs and a merge in each frame, in six ways.
#[derive(Parser)]
struct Arguments {
    #[command(flatten)]
    choice: Choice,
    /// The number of kernels before the merge
    #[arg(long, value_name = "N", default_value_t = 8, value_parser = clap::value_parser!(u16).range(1..=256))]
    cameras: u16,
    /// Run only this way, as for a trace [default: all]
    #[arg(long, value_enum)]
    only: Option<Way>,
    /// Print the recorded graph in DOT
    #[arg(long)]
    dot: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Way {
    OneStream,
    GlobalSync,
    ByHand,
    Inferred,
    Replayed,
    Chained,
}

/// The scene that the cameras see next depends on every view, so a stale one shows in the end.
#[kernel]
fn merge(views: &[u32], scene: &mut [u32]) {
    let mut merged = 1;
    for camera in 0..views.len() / LANES {
        merged += views[camera * LANES + global_id()] * (camera as u32 * 2 + 1);
    }
    scene[global_id()] = merged % 1_000_003;
}

/// Enqueues one frame.
type Frame<'a> = &'a dyn Fn() -> anabranch::Result<()>;

/// Every camera reads the scene, and writes its own slice of one buffer.
struct Rig {
    cameras: Vec<Launch>,
    merge: Launch,
    scene: Buffer<u32>,
}

impl Rig {
    fn new(queue: &Queue, cameras: usize, rounds: u32) -> anabranch::Result<Self> {
        let (scene, views) = (queue.zeros(LANES)?, queue.zeros(cameras * LANES)?);
        let camera = |i: usize| {
            Ok(slowly(rounds, &scene, &views.slice(i * LANES..(i + 1) * LANES)?).over(LANES))
        };
        Ok(Self {
            cameras: (0..cameras).map(camera).collect::<anabranch::Result<_>>()?,
            merge: merge(&views, &scene).over(LANES),
            scene,
        })
    }

    /// On an in-order queue this is serial. On an out-of-order one, or recorded, the cameras overlap.
    fn on_one_queue(&self, queue: &Queue) -> anabranch::Result<()> {
        for camera in &self.cameras {
            queue.launch(camera.clone())?;
        }
        queue.launch(self.merge.clone()).map(drop)
    }

    fn with_a_global_sync(&self, main: &Queue, sides: &[Queue]) -> anabranch::Result<()> {
        for (side, camera) in sides.iter().zip(&self.cameras) {
            side.launch(camera.clone())?;
        }
        sides.iter().try_for_each(Queue::finish)?;
        main.launch(self.merge.clone())?.wait()
    }

    fn with_events(&self, main: &Queue, sides: &[Queue]) -> anabranch::Result<()> {
        let (fork, mut joins) = (main.marker()?, Vec::new());
        for (side, camera) in sides.iter().zip(&self.cameras) {
            joins.push(side.after([&fork]).launch(camera.clone())?);
        }
        main.after(&joins).launch(self.merge.clone()).map(drop)
    }

    /// The mistake. The result is right and nothing warns, but each fork follows the join before it.
    fn with_joins_inside_the_loop(&self, main: &Queue, sides: &[Queue]) -> anabranch::Result<()> {
        for (side, camera) in sides.iter().zip(&self.cameras) {
            let join = side.after([&main.marker()?]).launch(camera.clone())?;
            main.wait_for([&join])?;
        }
        main.launch(self.merge.clone()).map(drop)
    }
}

fn main() -> ExitCode {
    sigpipe::reset();
    let Arguments { choice, cameras, only, dot } = Arguments::parse();
    common::exit(choice.open().and_then(|device| run(&device, cameras.into(), only, dot)))
}

fn run(device: &Device, cameras: usize, only: Option<Way>, dot: bool) -> Result {
    let frames = if device.info().kind() == DeviceKind::Gpu { 500 } else { 20 };
    let in_order = || device.queue(Order::InOrder);
    let (main, inferring) = (in_order()?, device.queue(Order::OutOfOrder)?);
    let sides = (0..cameras).map(|_| in_order()).collect::<anabranch::Result<Vec<_>>>()?;
    let rig = Rig::new(&main, cameras, rounds_for(device, KERNEL, LANES)?)?;
    let graph = device.record(|queue| rig.on_one_queue(queue))?;

    // The weights add up to the square of the number of cameras.
    let next = |scene: u32| {
        (scene + 1).wrapping_mul((cameras * cameras) as u32).wrapping_add(1) % 1_000_003
    };
    let expected = (0..TRIALS * frames).fold(0, |scene, _| next(scene));
    let ways: [(Way, &str, &Queue, Frame<'_>); 6] = [
        (Way::OneStream, "one stream", &main, &|| rig.on_one_queue(&main)),
        (Way::GlobalSync, "a global sync", &main, &|| rig.with_a_global_sync(&main, &sides)),
        (Way::ByHand, "events by hand", &main, &|| rig.with_events(&main, &sides)),
        (Way::Inferred, "inferred", &inferring, &|| rig.on_one_queue(&inferring)),
        (Way::Replayed, "replayed", &main, &|| main.replay(&graph).map(drop)),
        (Way::Chained, "chained by mistake", &main, &|| {
            rig.with_joins_inside_the_loop(&main, &sides)
        }),
    ];
    let mut rows = Vec::new();
    for (_, name, queue, frame) in
        ways.into_iter().filter(|(way, ..)| only.is_none_or(|only| only == *way))
    {
        queue.fill(&rig.scene, 0)?.wait()?;
        rows.push((
            name.to_owned(),
            median_time(frames, &|| Ok(frame()?), &|| Ok(queue.finish()?))?,
        ));
        if queue.read(&rig.scene)? != [expected; LANES] {
            return Err(format!("the result is wrong: {name}").into());
        }
    }
    print_table(&format!("a frame of {cameras} cameras"), &rows);
    let how = if graph.is_native() { "by the driver" } else { "from a schedule" };
    println!(
        "the graph has depth {} and {} edges, and is replayed {how}",
        graph.depth(),
        graph.edges().len()
    );
    if dot {
        print!("{}", graph.to_dot());
    }
    Ok(())
}

#[test]
fn advice_names_the_misplaced_wait_and_no_other() -> Result {
    use anabranch::trace::{Problem, Tracer};
    let misplaced =
        include_str!("cameras.rs").lines().position(|line| line.contains("main.wait_for("));
    let misplaced = misplaced.map(|index| ("wait_for", index as u32 + 1));
    for device in [Device::best()?, Device::open("cpu")?] {
        for (way, expected) in
            [(Way::Chained, misplaced), (Way::Inferred, None), (Way::ByHand, None)]
        {
            let tracer = Tracer::start();
            run(&device, 8, Some(way), false)?;
            let mut advice = tracer.finish().advice();
            if way == Way::Chained {
                // The rest is about finding the kernel's length.
                let own = advice.iter().filter(|it| it.site.location.file() == file!());
                assert_eq!(own.count(), 1, "{advice:#?}");
            }
            advice.retain(|it| it.problem == Problem::NeedlessWait);
            let named =
                Vec::from_iter(advice.iter().map(|it| (it.site.name, it.site.location.line())));
            assert_eq!(named, Vec::from_iter(expected), "on {device}: {advice:#?}");
        }
    }
    Ok(())
}
