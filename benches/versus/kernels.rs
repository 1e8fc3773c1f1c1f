//! Kernels in Rust, with their checks, beside the same in C without.

#[path = "../../examples/nbody/physics.rs"]
pub(crate) mod physics;
#[path = "../../examples/heat-mpi/src/slab.rs"]
pub(crate) mod slab;

use anabranch::Launch;
use anabranch::prelude::*;

use crate::raw::{KERNELS, Raw, Value};
use crate::table::{Figures, ROUNDS, Seconds, race};
use crate::{Result, scaled};

/// The number of launches in a round.
pub(crate) const REPEATS: usize = 8;

/// The README's.
#[kernel]
pub(crate) fn saxpy(a: f32, x: &[f32], y: &mut [f32]) {
    let i = global_id();
    y[i] += a * x[i];
}

/// Small whole numbers, so that floats add exactly.
pub(crate) fn digits(len: usize) -> Vec<f32> {
    let mut random = fastrand::Rng::with_seed(1);
    (0..len).map(|_| random.u8(..10).into()).collect()
}

/// A round that goes through some launches [`REPEATS`] times.
pub(crate) fn repeatedly(queue: &Queue, launches: Vec<Launch>) -> impl FnMut() -> Result {
    move || {
        (0..REPEATS)
            .flat_map(|_| &launches)
            .try_for_each(|launch| queue.launch(launch.clone()).map(drop))?;
        Ok(queue.finish()?)
    }
}

/// # Safety
/// As for [`Raw::launch`].
unsafe fn compare<R: Raw>(
    (queue, ours): (&Queue, Launch),
    (raw, stream, theirs): (&R, R::Stream, &R::Launch),
) -> Result<Seconds> {
    race(&mut repeatedly(queue, vec![ours]), &mut || {
        // SAFETY: passed on to the caller.
        (0..REPEATS).try_for_each(|_| unsafe { raw.launch(stream, theirs, &[], None) })?;
        raw.finish(stream)
    })
}

pub(crate) fn saxpy_rate(device: &Device, raw: &impl Raw) -> Result<Figures> {
    let (len, queue, stream) =
        (scaled(device, 1 << 28), device.queue(Order::InOrder)?, raw.stream()?);
    let start = digits(len);
    let (x, y) = (queue.upload(&start)?, queue.upload(&start)?);
    let (raw_x, raw_y) = (raw.upload(stream, &start)?, raw.upload(stream, &start)?);
    let arguments = [Value::Float(2.0), Value::Memory(&raw_x), Value::Memory(&raw_y)];
    let theirs =
        raw.bind(raw.compile(KERNELS)?, "saxpy", &arguments, [[len / 1024, 1], [256, 1]])?;
    // SAFETY: each item has four elements of both buffers, which only this stream uses.
    let (seconds, raw_y) = unsafe {
        let seconds = compare((&queue, saxpy(2.0, &x, &y).over(len)), (raw, stream, &theirs))?;
        (seconds, raw.download(stream, &raw_y, len)?)
    };
    let factor = (1 + 2 * ROUNDS * REPEATS) as f32;
    let is_right = |y: Vec<f32>| y.into_iter().eq(start.iter().map(|it| it * factor));
    seconds.rate(12 * len * REPEATS).checked([queue.read(&y)?, raw_y].map(is_right))
}

/// One step of the heat example. An item of the baseline takes four rows, as a thread of ours does.
pub(crate) fn stencil(device: &Device, raw: &impl Raw) -> Result<Figures> {
    const GROUP: [usize; 2] = [128, 2];
    let (width, height) = (1 << 14, scaled(device, 1 << 14));
    let (len, queue, stream) = (width * height, device.queue(Order::InOrder)?, raw.stream()?);
    let cells = digits(len + 2 * width);
    let (around, next) = (queue.upload(&cells)?, queue.zeros(len)?);
    let (raw_around, raw_next) = (raw.upload(stream, &cells)?, raw.allocate(4 * len)?);
    let arguments = [Value::Memory(&raw_around), Value::Memory(&raw_next), Value::Int(width)];
    let shape = [[width / GROUP[0], height / GROUP[1] / 4], GROUP];
    let theirs = raw.bind(raw.compile(KERNELS)?, "relax", &arguments, shape)?;
    // SAFETY: there is a cell for each item and two more rows around them, which only this stream uses.
    let (seconds, raw_next) = unsafe {
        let ours = slab::relax(&around, &next).over([width, height]);
        (compare((&queue, ours), (raw, stream, &theirs))?, raw.download(stream, &raw_next, len)?)
    };
    let expected = |at: usize| match at % width {
        x if x == 0 || x == width - 1 => cells[at],
        _ => (cells[at - 1] + cells[at + 1] + cells[at - width] + cells[at + width]) * 0.25,
    };
    let is_right = |next: Vec<f32>| next.into_iter().eq((width..width + len).map(expected));
    seconds.per(REPEATS).checked([queue.read(&next)?, raw_next].map(is_right))
}

/// One step of the n-body example. The bodies stay where they are, so each step adds the same velocity.
pub(crate) fn nbody(device: &Device, raw: &impl Raw) -> Result<Figures> {
    use physics::{TILE, cloud, error, step};
    const DT: f32 = 0.01;
    let count = scaled(device, scaled(device, 1 << 17)).max(1 << 11);
    let (start, queue, stream) = (cloud(count), device.queue(Order::InOrder)?, raw.stream()?);
    let (bodies, velocities, next) =
        (queue.upload(&start)?, queue.zeros(count)?, queue.zeros(count)?);
    let (raw_bodies, raw_next) = (raw.upload(stream, &start)?, raw.upload(stream, &start)?);
    let raw_velocities = raw.upload(stream, &vec![[0f32; 3]; count])?;
    let [a, b, c] = [&raw_bodies, &raw_velocities, &raw_next].map(Value::Memory);
    let (arguments, shape) =
        ([Value::Float(DT), a, b, c, Value::Int(count)], [[count / TILE, 1], [TILE, 1]]);
    let theirs = raw.bind(raw.compile(KERNELS)?, "advance", &arguments, shape)?;
    // SAFETY: each item has an element of each buffer, which only this stream uses.
    let (seconds, raw_velocities) = unsafe {
        let ours = step(DT, &bodies, &velocities, &next).groups(count / TILE, TILE);
        let seconds = compare((&queue, ours), (raw, stream, &theirs))?;
        (seconds, raw.download(stream, &raw_velocities, count)?)
    };
    let is_right = |it: Vec<[f32; 3]>| error(DT * (ROUNDS * REPEATS) as f32, &start, &it) < 1e-3;
    seconds.per(REPEATS).checked([queue.read(&velocities)?, raw_velocities].map(is_right))
}
