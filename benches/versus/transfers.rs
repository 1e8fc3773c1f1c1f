//! The rates of large copies.

use std::time::Instant;

use anabranch::prelude::*;
use bytemuck::{cast_slice, cast_slice_mut};

use crate::common::{rounds_for, slowly};
use crate::raw::{KERNELS, Raw, Value};
use crate::table::{Figures, race};
use crate::{Result, scaled};

/// 1 GiB of elements, none like its neighbours.
fn data(device: &Device) -> Vec<u32> {
    (0..scaled(device, 1 << 28) as u32).map(|i| i.wrapping_mul(0x9e37_79b9) >> 1).collect()
}

fn pinned_copy(device: &Device, data: &[u32]) -> Result<Pinned<u32>> {
    let pinned = device.pinned(data.len())?;
    pinned.write()?.copy_from_slice(data);
    Ok(pinned)
}

fn raw_pinned_copy(raw: &impl Raw, data: &[u32]) -> Result<&'static [u32]> {
    let pinned = raw.pinned(data.len())?;
    pinned.copy_from_slice(data);
    Ok(pinned)
}

pub(crate) fn upload(device: &Device, raw: &impl Raw) -> Result<Figures> {
    let (data, queue, stream) = (data(device), device.queue(Order::InOrder)?, raw.stream()?);
    let (buffer, memory) = (queue.zeros(data.len())?, raw.allocate(4 * data.len())?);
    let seconds = race(&mut || Ok(queue.write(&buffer, &data)?.wait()?), &mut || {
        // SAFETY: both have one size, and the copy is waited for.
        unsafe { raw.write(stream, cast_slice(&data), &memory, 0) }?;
        raw.finish(stream)
    })?;
    // SAFETY: the memory has this length, and is idle.
    let arrived = unsafe { raw.download::<u32>(stream, &memory, data.len()) }?;
    seconds.rate(4 * data.len()).checked([queue.read(&buffer)? == data, arrived == data])
}

/// Both sides reuse their slices, so that no round pays for page faults.
pub(crate) fn download(device: &Device, raw: &impl Raw) -> Result<Figures> {
    let (data, queue, stream) = (data(device), device.queue(Order::InOrder)?, raw.stream()?);
    let (buffer, memory) = (queue.upload(&data)?, raw.upload(stream, &data)?);
    let (mut ours, mut theirs) = (vec![0; data.len()], vec![0u32; data.len()]);
    race(&mut || Ok(queue.read_into(&buffer, &mut ours)?), &mut || {
        // SAFETY: both have one size, and the copy is waited for.
        unsafe { raw.read(stream, &memory, 0, cast_slice_mut(&mut theirs)) }?;
        raw.finish(stream)
    })?
    .rate(4 * data.len())
    .checked([ours == data, theirs == data])
}

/// Up, and then down.
pub(crate) fn pinned(device: &Device, raw: &impl Raw) -> Result<Figures> {
    let (data, queue, stream) = (data(device), device.queue(Order::InOrder)?, raw.stream()?);
    let len = data.len();
    let (from, buffer, to) = (pinned_copy(device, &data)?, queue.zeros(len)?, device.pinned(len)?);
    let (raw_from, memory, raw_to) =
        (raw_pinned_copy(raw, &data)?, raw.allocate(4 * len)?, raw.pinned(len)?);
    let our_round = &mut || {
        queue.copy(&from, &buffer)?;
        Ok(queue.copy(&buffer, &to)?.wait()?)
    };
    race(our_round, &mut || {
        // SAFETY: all have one size, and the copies are on one stream, which is waited for.
        unsafe {
            raw.write(stream, cast_slice(raw_from), &memory, 0)?;
            raw.read(stream, &memory, 0, cast_slice_mut(raw_to))?;
        }
        raw.finish(stream)
    })?
    .rate(8 * len)
    .checked([*to.read()? == data, *raw_to == data])
}

/// The kernel takes as long as the upload. By hand, each chunk's steps go on one of four streams.
pub(crate) fn overlap(device: &Device, raw: &impl Raw) -> Result<Figures> {
    const CHUNKS: usize = 32;
    let (data, queue) = (data(device), device.queue(Order::OutOfOrder)?);
    let (len, size) = (data.len(), data.len() / CHUNKS);
    let (from, to) = (pinned_copy(device, &data)?, device.pinned(len)?);
    let (x, y) = (queue.zeros(len)?, queue.zeros(len)?);
    queue.copy(&from, &x).and(queue.marker())?.wait()?;
    let start = Instant::now();
    queue.copy(&from, &x)?.wait()?;
    let rounds = rounds_for(device, start.elapsed() / CHUNKS as u32, size)?;
    let our_round = &mut || {
        for chunk in (0..len).step_by(size).map(|at| at..at + size) {
            let (x, y) = (x.slice(chunk.clone())?, y.slice(chunk.clone())?);
            queue.copy(&from.slice(chunk.clone())?, &x)?;
            queue.launch(slowly(rounds, &x, &y).over(size))?;
            queue.copy(&y, &to.slice(chunk)?)?;
        }
        Ok(queue.finish()?)
    };

    let (raw_from, raw_to, program) =
        (raw_pinned_copy(raw, &data)?, raw.pinned(len)?, raw.compile(KERNELS)?);
    let streams = (0..4).map(|_| raw.stream()).collect::<Result<Vec<_>>>()?;
    let chunk = |_: usize| {
        let (x, y, start) = (raw.allocate(4 * size)?, raw.allocate(4 * size)?, || Value::Int(0));
        let arguments =
            [Value::Int(rounds as usize), Value::Memory(&x), start(), Value::Memory(&y), start()];
        Ok((raw.bind(program, "slowly", &arguments, [[size / 256, 1], [256, 1]])?, x, y))
    };
    let chunks = (0..CHUNKS).map(chunk).collect::<Result<Vec<_>>>()?;
    let seconds = race(our_round, &mut || {
        let hosts = raw_from.chunks(size).zip(raw_to.chunks_mut(size));
        for (((launch, x, y), (from, to)), &stream) in
            chunks.iter().zip(hosts).zip(streams.iter().cycle())
        {
            // SAFETY: a chunk's memory is all of one size, and is used by one stream, which is waited for.
            unsafe {
                raw.write(stream, cast_slice(from), x, 0)?;
                raw.launch(stream, launch, &[], None)?;
                raw.read(stream, y, 0, cast_slice_mut(to))?;
            }
            raw.flush(stream)?;
        }
        streams.iter().try_for_each(|&stream| raw.finish(stream))
    })?;
    let is_right = |result: &[u32]| result.iter().copied().eq(data.iter().map(|it| it + 1));
    seconds.per(1).checked([is_right(&to.read()?), is_right(raw_to)])
}

/// The baseline moves as much down through one driver while it moves as much up through the other,
/// in pinned memory and with nothing to wait for. No copy between the two can be faster.
pub(crate) fn across(
    (source, down): (&Device, &impl Raw),
    (target, up): (&Device, &impl Raw),
) -> Result<Figures> {
    let (data, queue) = (data(source), target.queue(Order::InOrder)?);
    let len = data.len();
    let (from, to) = (source.queue(Order::InOrder)?.upload(&data)?, queue.zeros(len)?);
    let (downward, upward) = (down.stream()?, up.stream()?);
    let (raw_from, arrived) = (down.upload(downward, &data)?, down.pinned(len)?);
    let (departs, raw_to) = (raw_pinned_copy(up, &data)?, up.allocate(4 * len)?);
    let seconds = race(&mut || Ok(queue.copy(&from, &to)?.wait()?), &mut || {
        // SAFETY: all four have one size and are distinct, and both copies are waited for.
        unsafe {
            down.read(downward, &raw_from, 0, cast_slice_mut(arrived))?;
            up.write(upward, cast_slice(departs), &raw_to, 0)?;
        }
        up.finish(upward).and(down.finish(downward))
    })?;
    // SAFETY: the memory has this length, and is idle.
    let uploaded = unsafe { up.download::<u32>(upward, &raw_to, len) }?;
    seconds.rate(4 * len).checked([queue.read(&to)? == data, *arrived == data && uploaded == data])
}
