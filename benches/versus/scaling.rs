//! Whether a command's cost grows with the load. The baseline is Anabranch itself, under a light one.

use anabranch::prelude::*;

use crate::Result;
use crate::kernels::saxpy;
use crate::launch::{Ours, THREADS, in_parallel};
use crate::table::{Figures, ROUNDS, race};

/// Enqueues commands behind a user event, and then lets them all run: 100,000 at a time, or 1,000.
pub(crate) fn pending(device: &Device) -> Result<Figures> {
    const COMMANDS: usize = 100_000;
    let round = |ours: &Ours, pending: usize| {
        (0..COMMANDS / pending).try_for_each(|_| {
            let gate = UserEvent::new();
            ours.queue.wait_for([&gate.event()])?;
            (0..pending).try_for_each(|_| ours.launch().map(drop))?;
            gate.complete();
            Ok(ours.queue.finish()?)
        })
    };
    let [many, few] =
        [Ours::new(device, Order::OutOfOrder)?, Ours::new(device, Order::OutOfOrder)?];
    race(&mut || round(&many, COMMANDS), &mut || round(&few, 1000))?
        .per(COMMANDS)
        .on([&many.queue])
        .checked([many, few].map(|it| it.has_run(COMMANDS)))
}

/// Launches on each live slice of one buffer in turn: on 10,000 of them, or on 10.
pub(crate) fn slices(device: &Device) -> Result<Figures> {
    const COMMANDS: usize = 20_000;
    const ITEMS: usize = 32;
    let queue = device.queue(Order::OutOfOrder)?;
    let ones = queue.upload(&[1.0; ITEMS])?;
    let cut = |count: usize| -> anabranch::Result<_> {
        let whole = queue.zeros(count * ITEMS)?;
        let slices = (0..count).map(|i| whole.slice(i * ITEMS..(i + 1) * ITEMS));
        Ok((slices.collect::<anabranch::Result<Vec<_>>>()?, whole))
    };
    let round = |slices: &[Buffer<f32>]| {
        for slice in slices.iter().cycle().take(COMMANDS) {
            queue.launch(saxpy(1.0, &ones, slice).over(ITEMS))?;
        }
        Ok(queue.finish()?)
    };
    let is_right = |(slices, whole): &(Vec<_>, Buffer<f32>)| {
        let count = (ROUNDS * COMMANDS / slices.len()) as f32;
        queue.read(whole).is_ok_and(|all| all.iter().all(|it| *it == count))
    };
    let [many, few] = [cut(10_000)?, cut(10)?];
    race(&mut || round(&many.0), &mut || round(&few.0))?
        .per(COMMANDS)
        .on([&queue])
        .checked([&many, &few].map(is_right))
}

/// The same launches in all, from eight threads with a queue each, or from one.
pub(crate) fn threads(device: &Device) -> Result<Figures> {
    const COMMANDS: usize = 20_000;
    let many = (0..THREADS).map(|_| Ours::new(device, Order::InOrder));
    let (mut many, one) = (many.collect::<Result<Vec<_>>>()?, Ours::new(device, Order::InOrder)?);
    race(&mut || in_parallel(&mut many, |it| it.run(COMMANDS / THREADS)), &mut || {
        one.run(COMMANDS)
    })?
    .per(COMMANDS)
    .on(many.iter().map(|it| &it.queue))
    .checked([many.iter().all(|it| it.has_run(COMMANDS / THREADS)), one.has_run(COMMANDS)])
}

/// Launches that read a whole buffer, which was written in 10,000 rows or at once.
pub(crate) fn rows(device: &Device) -> Result<Figures> {
    const COMMANDS: usize = 20_000;
    const ITEMS: usize = 32;
    const LEN: usize = 10_000 * ITEMS;
    let queue = device.queue(Order::InOrder)?;
    let written_in = |rows: usize| -> anabranch::Result<_> {
        let (ones, len) = (queue.zeros(LEN)?, LEN / rows);
        (0..rows).try_for_each(|row| {
            queue.fill(&ones.slice(row * len..(row + 1) * len)?, 1.0).map(drop)
        })?;
        queue.finish().and(Ok((ones, queue.zeros(ITEMS)?)))
    };
    let round = |(ones, counter): &(Buffer<f32>, Buffer<f32>)| {
        (0..COMMANDS)
            .try_for_each(|_| queue.launch(saxpy(1.0, ones, counter).over(ITEMS)).map(drop))?;
        Ok(queue.finish()?)
    };
    let is_right = |(_, counter): &(_, Buffer<f32>)| {
        queue.read(counter).is_ok_and(|it| it == [(ROUNDS * COMMANDS) as f32; ITEMS])
    };
    let [many, one] = [written_in(10_000)?, written_in(1)?];
    race(&mut || round(&many), &mut || round(&one))?
        .per(COMMANDS)
        .on([&queue])
        .checked([&many, &one].map(is_right))
}

#[kernel]
fn count_first(mut column: ViewMut<u32, 1>) {
    column[[0]] += 1;
}

/// A launch on one of 16 columns of a million rows, beside the same with ten rows.
pub(crate) fn columns(device: &Device) -> Result<Figures> {
    const COLUMNS: usize = 16;
    const SWEEPS: usize = 200;
    let queue = device.queue(Order::InOrder)?;
    let matrix = |rows: usize| queue.zeros::<u32>(rows * COLUMNS)?.view([rows, COLUMNS]);
    let (tall, short) = (matrix(1_000_000)?, matrix(10)?);
    let sweep = |matrix: &BufferView<u32, 2>| -> Result {
        for column in (0..COLUMNS).cycle().take(SWEEPS * COLUMNS) {
            queue.launch(count_first(&matrix.index_axis(1, column)?).over(1))?;
        }
        Ok(queue.finish()?)
    };
    let seconds = race(&mut || sweep(&tall), &mut || sweep(&short))?;
    let counts =
        [queue.read_view(&tall.index_axis(0, 0)?)?, queue.read_view(&short.index_axis(0, 0)?)?];
    seconds
        .per(SWEEPS * COLUMNS)
        .checked(counts.map(|it| it == [(ROUNDS * SWEEPS) as u32; COLUMNS]))
}
