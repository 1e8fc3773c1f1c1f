//! What comes before the work: allocating memory, and the first launch of a kernel.

use std::time::UNIX_EPOCH;

use anabranch::Call;
use anabranch::prelude::*;

use crate::Result;
use crate::raw::{Raw, Value};
use crate::table::{Figures, ROUNDS, race};

/// Ours is zeroed too.
pub(crate) fn allocate(device: &Device, raw: &impl Raw) -> Result<Figures> {
    const BYTES: usize = 1 << 20;
    const TIMES: usize = 500;
    let queue = device.queue(Order::InOrder)?;
    let our_round = &mut || {
        (0..TIMES).try_for_each(|_| queue.zeros::<u8>(BYTES).map(drop))?;
        Ok(queue.finish()?)
    };
    let seconds =
        race(our_round, &mut || (0..TIMES).try_for_each(|_| raw.allocate(BYTES).map(drop)))?;
    queue.upload(&vec![1u8; BYTES]).and_then(|_| queue.finish())?;
    seconds.per(TIMES).checked([queue.read(&queue.zeros::<u8>(BYTES)?)? == vec![0; BYTES], true])
}

/// Two copies for one round have the same source, so the first puts the second into the disk cache,
/// and yet the library has not seen the second before.
#[kernel]
fn add<const ROUND: usize, const COPY: usize>(x: &[f32], y: &mut [f32]) {
    let i = global_id();
    y[i] += (ROUND + 1) as f32 * x[i];
}

type Add = fn(&Buffer<f32>, &Buffer<f32>) -> Call;

macro_rules! for_each_round {
    ($($round:literal)*) => {
        [$([|x, y| add::<$round, 0>(x, y), |x, y| add::<$round, 1>(x, y)]),*]
    };
}

const COPIES: [[Add; 2]; ROUNDS] = for_each_round!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15);

/// The baseline compiles the same in C, loads it and launches it.
pub(crate) fn warm_start(device: &Device, raw: &impl Raw) -> Result<Figures> {
    const ITEMS: usize = 32;
    let (queue, stream) = (device.queue(Order::InOrder)?, raw.stream()?);
    let (x, y, unused) = (queue.upload(&[1.0; ITEMS])?, queue.zeros(ITEMS)?, queue.zeros(ITEMS)?);
    COPIES
        .iter()
        .try_for_each(|[first, _]| queue.launch(first(&x, &unused).over(ITEMS))?.wait())?;
    let (raw_x, raw_y) = (raw.upload(stream, &[1f32; ITEMS])?, raw.upload(stream, &[0f32; ITEMS])?);
    // Drivers have caches of their own, which a name from an earlier run would hit.
    let entry = format!("add_{}", UNIX_EPOCH.elapsed()?.as_nanos());
    let (mut seconds, mut factor) = (COPIES.iter().map(|[_, second]| second), 0);
    let our_round = &mut || {
        let second = seconds.next().ok_or("there are too many rounds")?;
        Ok(queue.launch(second(&x, &y).over(ITEMS))?.wait()?)
    };
    let seconds = race(our_round, &mut || {
        factor += 1;
        let program = raw.compile(&format!(
            "KERNEL {entry}(GLOBAL const float *x, GLOBAL float *y) {{ y[LOCAL_X] += {factor} * x[LOCAL_X]; }}"
        ))?;
        let arguments = [Value::Memory(&raw_x), Value::Memory(&raw_y)];
        let launch = raw.bind(program, &entry, &arguments, [[1, 1], [ITEMS, 1]])?;
        // SAFETY: each item has an element of both buffers, which only this stream uses.
        unsafe { raw.launch(stream, &launch, &[], None) }?;
        raw.finish(stream)
    })?;
    // SAFETY: the memory has this length, and is idle.
    let theirs = unsafe { raw.download(stream, &raw_y, ITEMS) }?;
    let is_right = |y: Vec<f32>| y == [(ROUNDS * (ROUNDS + 1) / 2) as f32; ITEMS];
    seconds.per(1).checked([queue.read(&y)?, theirs].map(is_right))
}
