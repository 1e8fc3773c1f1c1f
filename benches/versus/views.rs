//! Views and roaming buffers, beside the same work with flat indices and copies by hand.

#[path = "../../examples/heat/solver.rs"]
mod solver;

use anabranch::prelude::*;

use crate::kernels::slab::{Side, Slab};
use crate::kernels::{REPEATS, digits, saxpy};
use crate::table::{Figures, ROUNDS, race};
use crate::{Result, scaled};
use solver::Solver;

/// The heat example's kernel, with flat indices. Both plates have `width` columns.
#[kernel]
fn relax_flat(width: usize, around: &[f32], next: &mut [f32]) {
    let at = (global_id_y() + 1) * width + global_id() + 1;
    next[at] = (around[at - 1] + around[at + 1] + around[at - width] + around[at + width]) * 0.25;
}

pub(crate) fn stencil(device: &Device) -> Result<Figures> {
    let (width, height, queue) = (1 << 14, scaled(device, 1 << 14), device.queue(Order::InOrder)?);
    let cells = queue.upload(&digits(width * height))?;
    let (ours, flat) = (queue.zeros(cells.len())?, queue.zeros(cells.len())?);
    let around = cells.view([height, width])?;
    let inner = ours.view([height, width])?.slice((1..height - 1, 1..width - 1))?;
    let repeat = |launch: anabranch::Launch| -> Result {
        (0..REPEATS).try_for_each(|_| queue.launch(launch.clone()).map(drop))?;
        Ok(queue.finish()?)
    };
    let seconds = race(&mut || repeat(solver::relax(&around, &inner).over(&inner)), &mut || {
        repeat(relax_flat(width, &cells, &flat).over([width - 2, height - 2]))
    })?;
    seconds.per(REPEATS).checked([queue.read(&ours)? == queue.read(&flat)?, true])
}

#[kernel]
fn pack(stride: usize, volume: &[f32], face: &mut [f32]) {
    face[global_id()] = volume[global_id() * stride];
}

#[kernel]
fn unpack(stride: usize, face: &[f32], volume: &mut [f32]) {
    volume[global_id() * stride] = face[global_id()];
}

/// The face of a volume that has no two adjoining elements goes from one device to another, and is waited for.
pub(crate) fn face(source: &Device, target: &Device) -> Result<Figures> {
    const SIDE: usize = 512;
    const COPIES: usize = 50;
    let (here, there) = (source.queue(Order::InOrder)?, target.queue(Order::InOrder)?);
    let from = here.upload(&digits(SIDE.pow(3)))?;
    let (ours, by_hand) = (there.zeros(from.len())?, there.zeros(from.len())?);
    let (packed, arrived) = (here.zeros(SIDE * SIDE)?, there.zeros(SIDE * SIDE)?);
    let face = |volume: &Buffer<f32>| volume.view([SIDE; 3])?.index_axis(2, 0);
    let our_round =
        &mut || Ok((0..COPIES).try_for_each(|_| there.copy(&face(&from)?, &face(&ours)?)?.wait())?);
    let seconds = race(our_round, &mut || {
        Ok((0..COPIES).try_for_each(|_| {
            here.launch(pack(SIDE, &from, &packed).over(packed.len()))?;
            there.copy(&packed, &arrived)?;
            there.launch(unpack(SIDE, &arrived, &by_hand).over(packed.len()))?.wait()
        })?)
    })?;
    let expected = here.read(&packed)?;
    let arrivals = [there.read_view(&face(&ours)?)?, there.read_view(&face(&by_hand)?)?];
    seconds.per(COPIES).checked(arrivals.map(|it| it == expected))
}

/// A tiny launch on two roaming buffers that are current, beside the same on ordinary ones.
pub(crate) fn roaming_launch(device: &Device) -> Result<Figures> {
    const ITEMS: usize = 32;
    let (launches, [queue, other]) =
        (scaled(device, 20_000), [(); 2].map(|()| device.queue(Order::InOrder)));
    let (queue, other) = (queue?, other?);
    let roaming = [Buffer::roaming(&[1.0; ITEMS])?, Buffer::roaming_zeros(ITEMS)?];
    let ordinary = [other.upload(&[1.0; ITEMS])?, other.zeros(ITEMS)?];
    let run = |queue: &Queue, [ones, counter]: &[Buffer<f32>; 2]| -> Result {
        (0..launches)
            .try_for_each(|_| queue.launch(saxpy(1.0, ones, counter).over(ITEMS)).map(drop))?;
        Ok(queue.finish()?)
    };
    let seconds = race(&mut || run(&queue, &roaming), &mut || run(&other, &ordinary))?;
    let counts = [queue.read(&roaming[1])?, other.read(&ordinary[1])?];
    seconds
        .per(launches)
        .on([&queue])
        .checked(counts.map(|it| it == [(ROUNDS * launches) as f32; ITEMS]))
}

/// The heat example on two devices. The baseline launches each edge by itself, and copies the halos by hand.
pub(crate) fn heat(devices: [&Device; 2], size: usize) -> Result<Figures> {
    const STEPS: usize = 300;
    let cells = Vec::from_iter(digits((size + 2) * size).iter().map(|digit| digit + 20.0));
    let mut ours = Solver::new(&devices.map(Device::clone), &cells, size, false)?;
    let mut upper = Slab::new(devices[0], &cells[..(size / 2 + 2) * size], size)?;
    let mut lower = Slab::new(devices[1], &cells[size / 2 * size..], size)?;
    let mut results = (Vec::new(), Vec::new());
    let our_round = &mut || {
        (0..STEPS).try_for_each(|_| ours.step())?;
        Ok(ours.read().map(|cells| results.0 = cells)?)
    };
    let seconds = race(our_round, &mut || {
        for _ in 0..STEPS {
            upper.step().and_then(|()| lower.step())?;
            lower.queue.copy(&upper.edge(Side::Bottom)?, &lower.halo(Side::Top)?)?;
            upper.queue.copy(&lower.edge(Side::Top)?, &upper.halo(Side::Bottom)?)?;
        }
        results.1 = [upper.read()?, lower.read()?].concat();
        Ok(())
    })?;
    seconds.per(STEPS).checked([results.0 == results.1, true])
}
