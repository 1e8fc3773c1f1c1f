//! Eight slow kernels that each write a slice of one buffer, with and without a merge of those.

use std::time::Duration;

use anabranch::Capability;
use anabranch::prelude::*;

use crate::common::{LANES, rounds_for, slowly};
use crate::raw::{Cuda, KERNELS, OpenCl, Raw, Shape, Value};
use crate::table::{Figures, ROUNDS, race};
use crate::{Result, scaled};

const CAMERAS: usize = 8;
const FRAMES: usize = 800;
const SHORT: Duration = Duration::from_micros(12);
const ONE_GROUP: Shape = [[1, 1], [LANES, 1]];

/// Each view is the scene plus one, so the scene counts the frames in which no view was stale.
#[kernel]
fn merge(views: &[u32], scene: &mut [u32]) {
    let mut merged = 0;
    for camera in 0..CAMERAS {
        merged += views[camera * LANES + global_id()];
    }
    scene[global_id()] = merged / CAMERAS as u32;
}

struct Ours {
    queue: Queue,
    rounds: u32,
    scene: Buffer<u32>,
    views: Buffer<u32>,
    slices: Vec<Buffer<u32>>,
}

impl Ours {
    fn new(device: &Device, kernel: Duration) -> Result<Self> {
        let queue = device.queue(Order::OutOfOrder)?;
        let (scene, views) = (queue.zeros(LANES)?, queue.zeros(CAMERAS * LANES)?);
        let slices = (0..CAMERAS).map(|i| views.slice(i * LANES..(i + 1) * LANES));
        let slices = slices.collect::<anabranch::Result<_>>()?;
        Ok(Self { queue, rounds: rounds_for(device, kernel, LANES)?, scene, views, slices })
    }

    fn cameras(&self, queue: &Queue) -> anabranch::Result<()> {
        let camera = |view| queue.launch(slowly(self.rounds, &self.scene, view).over(LANES));
        self.slices.iter().try_for_each(|view| camera(view).map(drop))
    }

    fn frame(&self, queue: &Queue) -> anabranch::Result<()> {
        self.cameras(queue)?;
        queue.launch(merge(&self.views, &self.scene).over(LANES)).map(drop)
    }

    fn has_merged(&self, frames: usize) -> bool {
        self.queue.read(&self.scene).is_ok_and(|scene| is_count(&scene, frames))
    }
}

fn is_count(scene: &[u32], frames: usize) -> bool {
    scene == [(ROUNDS * frames) as u32; LANES]
}

/// The first camera shares its stream with the merge, which takes the fewest events and waits.
struct ByHand<'a, R: Raw> {
    raw: &'a R,
    streams: Vec<R::Stream>,
    cameras: Vec<R::Launch>,
    merge: R::Launch,
    /// That of the merge, and those of the other cameras.
    events: Vec<R::Event>,
    scene: R::Memory,
    _views: R::Memory,
}

impl<'a, R: Raw> ByHand<'a, R> {
    fn new(raw: &'a R, rounds: u32) -> Result<Self> {
        let streams = (0..CAMERAS).map(|_| raw.stream()).collect::<Result<Vec<_>>>()?;
        let (program, scene) = (raw.compile(KERNELS)?, raw.upload(streams[0], &[0u32; LANES])?);
        let views = raw.upload(streams[0], &[0u32; CAMERAS * LANES])?;
        let camera = |i: usize| {
            let (from, to) = (Value::Memory(&scene), Value::Memory(&views));
            let arguments =
                [Value::Int(rounds as usize), from, Value::Int(0), to, Value::Int(i * LANES)];
            raw.bind(program, "slowly", &arguments, ONE_GROUP)
        };
        Ok(Self {
            raw,
            streams,
            cameras: (0..CAMERAS).map(camera).collect::<Result<_>>()?,
            merge: raw.bind(
                program,
                "merge",
                &[Value::Memory(&views), Value::Memory(&scene)],
                ONE_GROUP,
            )?,
            events: (0..CAMERAS).map(|_| raw.event()).collect::<Result<_>>()?,
            scene,
            _views: views,
        })
    }

    /// Unless it is the first since a wait for the device, it follows the merge before it.
    fn frame(&mut self, is_first: bool) -> Result {
        let (raw, main, (merged, seen)) = (self.raw, self.streams[0], self.events.split_at_mut(1));
        let fork = if is_first { &[] } else { &*merged };
        // SAFETY: the slices are disjoint, and the events put them between two merges.
        unsafe {
            for ((&stream, camera), seen) in
                self.streams.iter().zip(&self.cameras).skip(1).zip(&mut *seen)
            {
                raw.launch(stream, camera, fork, Some(seen))?;
                raw.flush(stream)?;
            }
            raw.launch(main, &self.cameras[0], &[], None)?;
            raw.launch(main, &self.merge, seen, merged.first_mut())?;
        }
        raw.flush(main)
    }

    fn frame_on_one_stream(&self) -> Result {
        // SAFETY: each launch follows the one before it.
        let launch = |launch| unsafe { self.raw.launch(self.streams[0], launch, &[], None) };
        self.cameras.iter().chain([&self.merge]).try_for_each(launch)
    }

    fn has_merged(&self, frames: usize) -> bool {
        // SAFETY: the scene has this length, and this stream writes it.
        unsafe { self.raw.download(self.streams[0], &self.scene, LANES) }
            .is_ok_and(|scene| is_count(&scene, frames))
    }
}

/// The baseline is the better of events by hand and one stream.
pub(crate) fn inferred(device: &Device, raw: &impl Raw) -> Result<Figures> {
    let (ours, frames) = (Ours::new(device, SHORT)?, scaled(device, FRAMES));
    let mut baseline = ByHand::new(raw, ours.rounds)?;
    let our_round = &mut || {
        (0..frames).try_for_each(|_| ours.frame(&ours.queue))?;
        Ok(ours.queue.finish()?)
    };
    let by_hand = race(our_round, &mut || {
        (0..frames).try_for_each(|frame| baseline.frame(frame == 0))?;
        raw.finish(baseline.streams[0])
    })?;
    let on_one_stream = race(our_round, &mut || {
        (0..frames).try_for_each(|_| baseline.frame_on_one_stream())?;
        raw.finish(baseline.streams[0])
    })?;
    by_hand
        .or_harder(on_one_stream)
        .per(frames)
        .on([&ours.queue])
        .checked([ours.has_merged(2 * frames), baseline.has_merged(2 * frames)])
}

/// The baseline is the same program, with as many rounds in each kernel, on the same GPU through another backend.
pub(crate) fn against_twin(device: &Device, twin: &Device) -> Result<Figures> {
    let theirs = Ours::new(twin, SHORT)?;
    let ours = Ours { rounds: theirs.rounds, ..Ours::new(device, SHORT)? };
    let round = |it: &Ours| -> Result {
        (0..FRAMES).try_for_each(|_| it.frame(&it.queue))?;
        Ok(it.queue.finish()?)
    };
    race(&mut || round(&ours), &mut || round(&theirs))?
        .per(FRAMES)
        .checked([&ours, &theirs].map(|it| it.has_merged(FRAMES)))
}

/// The host waits after each frame.
pub(crate) fn with_waits(device: &Device, raw: &impl Raw) -> Result<Figures> {
    let (ours, frames) = (Ours::new(device, SHORT)?, scaled(device, FRAMES));
    let mut baseline = ByHand::new(raw, ours.rounds)?;
    let our_round = &mut || {
        Ok((0..frames)
            .try_for_each(|_| ours.frame(&ours.queue).and_then(|()| ours.queue.finish()))?)
    };
    race(our_round, &mut || {
        (0..frames)
            .try_for_each(|_| baseline.frame(true).and_then(|()| raw.finish(baseline.streams[0])))
    })?
    .per(frames)
    .on([&ours.queue])
    .checked([ours.has_merged(frames), baseline.has_merged(frames)])
}

pub(crate) fn replayed(device: &Device, cuda: &Cuda) -> Result<Figures> {
    let (ours, queue) = (Ours::new(device, SHORT)?, device.queue(Order::InOrder)?);
    let graph = device.record(|queue| ours.frame(queue))?;
    let mut baseline = ByHand::new(cuda, ours.rounds)?;
    let (stream, fork) = (baseline.streams[0], baseline.events[0]);
    let raw_graph = cuda.capture(stream, || {
        // SAFETY: both are live. The other streams join the capture by waiting for this.
        unsafe { cudarc::driver::result::event::record(fork, stream.0.cast()) }?;
        baseline.frame(false)
    })?;
    let our_round = &mut || {
        (0..FRAMES).try_for_each(|_| queue.replay(&graph).map(drop))?;
        Ok(queue.finish()?)
    };
    race(our_round, &mut || {
        // SAFETY: the graph is one frame, and frames on one stream follow each other.
        (0..FRAMES).try_for_each(|_| unsafe { cuda.replay(stream, raw_graph) })?;
        cuda.finish(stream)
    })?
    .per(FRAMES)
    .checked([ours.has_merged(FRAMES), baseline.has_merged(FRAMES)])
}

/// The baseline is the driver's own out-of-order queue. Its kernels write separate buffers, which
/// leaves it no reason to order them.
pub(crate) fn independent(device: &Device, opencl: &OpenCl) -> Result<Figures> {
    if !device.info().supports(Capability::NativeOutOfOrder) {
        return Ok(Figures::Needs("a driver with an out-of-order queue"));
    }
    let (ours, queue) =
        (Ours::new(device, Duration::from_millis(1))?, opencl.out_of_order_queue()?);
    let (program, zeros) = (opencl.compile(KERNELS)?, || opencl.upload(queue, &[0u32; LANES]));
    let camera = |_: usize| {
        let (scene, view, start) = (zeros()?, zeros()?, || Value::Int(0));
        let (from, to) = (Value::Memory(&scene), Value::Memory(&view));
        let arguments = [Value::Int(ours.rounds as usize), from, start(), to, start()];
        Ok((opencl.bind(program, "slowly", &arguments, ONE_GROUP)?, view, scene))
    };
    let cameras = (0..CAMERAS).map(camera).collect::<Result<Vec<_>>>()?;
    let our_round = &mut || Ok(ours.cameras(&ours.queue).and_then(|()| ours.queue.finish())?);
    let seconds = race(our_round, &mut || {
        // SAFETY: each has buffers of its own, with an element for each item.
        cameras.iter().try_for_each(|(it, ..)| unsafe { opencl.launch(queue, it, &[], None) })?;
        opencl.finish(queue)
    })?;
    let is_seen = |view| {
        // SAFETY: a view has this length, and is idle.
        unsafe { opencl.download::<u32>(queue, view, LANES) }.is_ok_and(|it| it == [1; LANES])
    };
    seconds.per(1).checked([
        ours.queue.read(&ours.views)? == [1; CAMERAS * LANES],
        cameras.iter().all(|(_, view, _)| is_seen(view)),
    ])
}
