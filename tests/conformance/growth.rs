//! The work for a command does not grow with those before it. At these sizes, quadratic work would count as a hang.

use anabranch::prelude::*;
use anabranch::{Error, Result};

use crate::rig::{Rig, add};

cases![
    buffer_written_in_rows_is_read_like_a_fresh_one,
    many_held_readers_and_writers_follow_each_other,
    recorded_readers_and_writers_have_few_edges,
    strict_chain_with_all_its_events_kept,
    many_live_guards,
    many_buffers_swap_at_once,
];

/// A join stands between many writers and many readers.
pub(crate) mod joins {
    use super::*;
    cases![join_keeps_order_and_failure, join_keeps_the_verdicts_of_a_strict_queue];
}

/// Adds the first and the last of `all` to the one `total`.
#[kernel]
fn add_ends(all: &[u32], total: &mut [u32]) {
    total[0] += all[0] + all[all.len() - 1];
}

fn cells(buffer: &Buffer<u32>) -> impl Iterator<Item = Buffer<u32>> {
    (0..buffer.len()).map(|i| buffer.slice(i..=i).unwrap())
}

/// Fills each row with one, has each total read all rows, and fills each row with five.
fn write_read_write(queue: &Queue, rows: &Buffer<u32>, totals: &Buffer<u32>) -> Result<()> {
    cells(rows).try_for_each(|row| queue.fill(&row, 1).map(drop))?;
    cells(totals).try_for_each(|total| queue.launch(add_ends(rows, &total).over(1)).map(drop))?;
    cells(rows).try_for_each(|row| queue.fill(&row, 5).map(drop))
}

fn buffer_written_in_rows_is_read_like_a_fresh_one(rig: &Rig) -> Result<()> {
    for builder in [rig.builder(Order::InOrder), rig.builder(Order::InOrder).strict()] {
        let queue = builder.build()?;
        let (rows, total) = (queue.zeros(100_000)?, queue.zeros(1)?);
        cells(&rows).try_for_each(|row| queue.fill(&row, 1).map(drop)).and(queue.finish())?;
        (0..50_000).try_for_each(|i| {
            queue.launch(add_ends(&rows.slice(i % 100..)?, &total).over(1)).map(drop)
        })?;
        assert_eq!(queue.read(&total)?, [100_000]);
    }
    Ok(())
}

fn many_held_readers_and_writers_follow_each_other(rig: &Rig) -> Result<()> {
    let (queue, gate) = (rig.queue(Order::OutOfOrder)?, UserEvent::new());
    let (rows, totals) = (queue.zeros(20_000)?, queue.zeros(20_000)?);
    queue.wait_for([&gate.event()]).and(write_read_write(&queue, &rows, &totals))?;
    gate.complete();
    assert!(queue.read(&totals)? == [2; 20_000] && queue.read(&rows)? == [5; 20_000]);
    Ok(())
}

fn recorded_readers_and_writers_have_few_edges(rig: &Rig) -> Result<()> {
    let queue = rig.queue(Order::InOrder)?;
    let (rows, totals) = (queue.zeros(10_000)?, queue.zeros(10_000)?);
    let graph = rig.device.record(|queue| write_read_write(queue, &rows, &totals))?;
    assert!(graph.edges().len() < 8 * 10_000, "it has {} edges", graph.edges().len());
    assert_eq!(
        (graph.depth(), graph.nodes()[29_999].name, graph.nodes()[30_000].name),
        (3, "fill", "join")
    );
    queue.replay(&graph)?;
    assert!(queue.read(&totals)? == [2; 10_000] && queue.read(&rows)? == [5; 10_000]);
    Ok(())
}

fn strict_chain_with_all_its_events_kept(rig: &Rig) -> Result<()> {
    let queue = rig.builder(Order::OutOfOrder).strict().build()?;
    let (ones, total, other) = (queue.zeros(1)?, queue.zeros(1)?, queue.zeros(1)?);
    let (mut events, _unrelated) = (vec![queue.fill(&ones, 1)?], queue.fill(&other, 1)?);
    for _ in 0..120_000 {
        events.push(queue.after(events.last()).launch(add_ends(&ones, &total).over(1))?);
    }
    assert_error!(queue.after(events.last()).read(&other), Error::Hazard { .. });
    assert_eq!(queue.after(events.last()).read(&total)?, [240_000]);
    Ok(())
}

fn many_live_guards(rig: &Rig) -> Result<()> {
    const COUNT: usize = 300_000;
    let pinned = rig.device.pinned::<u32>(2 * COUNT + 8)?;
    let writers = (0..COUNT).map(|i| pinned.slice(i..=i)?.write()).collect::<Result<Vec<_>>>()?;
    let readers = (COUNT..2 * COUNT)
        .map(|i| pinned.slice(i..=i + i % 8)?.read())
        .collect::<Result<Vec<_>>>()?;
    assert_error!(pinned.slice(77..)?.read(), Error::Guarded { .. });
    assert_error!(pinned.slice(2 * COUNT + 6..)?.write(), Error::Guarded { .. });
    drop(pinned.slice(2 * COUNT + 7..)?.write()?);
    drop(pinned.slice(COUNT..)?.read()?);
    drop((writers, readers));
    pinned.write().map(drop)
}

fn many_buffers_swap_at_once(rig: &Rig) -> Result<()> {
    let queue = rig.queue(Order::InOrder)?;
    let (old, new) = (queue.zeros(30_000)?, queue.zeros(30_000)?);
    let graph = rig
        .device
        .record(|queue| cells(&old).try_for_each(|cell| queue.fill(&cell, 1).map(drop)))?;
    let change = cells(&old)
        .zip(cells(&new))
        .fold(graph.change(), |change, (old, new)| change.buffer(&old, &new));
    queue.replay(&change.build()?)?;
    assert!(queue.read(&old)? == [0; 30_000] && queue.read(&new)? == [1; 30_000]);
    Ok(())
}

fn join_keeps_order_and_failure(rig: &Rig) -> Result<()> {
    let (queue, other) = (rig.queue(Order::OutOfOrder)?, rig.queue(Order::InOrder)?);
    let (rows, totals) = (queue.zeros(100)?, queue.zeros(100)?);
    let graph = rig.device.record(|queue| write_read_write(queue, &rows, &totals))?;
    // The last row is late, and then the last reader.
    for late in [rows.slice(99..)?, totals.slice(99..)?] {
        let gate = UserEvent::new();
        queue.after([&gate.event()]).launch(add(0, &late).over(1))?;
        write_read_write(&queue, &rows, &totals)?;
        assert!(
            !other
                .fill(&rows.slice(50..51)?, 5)?
                .wait_timeout(std::time::Duration::from_millis(10))?
        );
        gate.complete();
    }
    queue.replay(&graph)?;
    assert_eq!([queue.read(&totals)?, queue.read(&rows)?], [[6; 100], [5; 100]]);

    cells(&rows).enumerate().try_for_each(|(i, row)| {
        queue.launch(add(1, &row).over(1 + usize::from(i == 7))).map(drop)
    })?;
    for total in cells(&totals).take(5) {
        assert_error!(
            other.launch(add_ends(&rows, &total).over(1))?.wait(),
            Error::KernelFault { .. },
            "add ("
        );
    }
    queue
        .fill(&rows.slice(7..8)?, 0)
        .and(other.launch(add_ends(&rows, &totals.slice(9..10)?).over(1)))?;
    assert_eq!(queue.read(&totals.slice(9..10)?)?, [18]);
    Ok(())
}

fn join_keeps_the_verdicts_of_a_strict_queue(rig: &Rig) -> Result<()> {
    let (queue, strict) =
        (rig.queue(Order::OutOfOrder)?, rig.builder(Order::OutOfOrder).strict().build()?);
    let (rows, totals) = (queue.zeros(100)?, queue.zeros(100)?);
    let writes = cells(&rows).map(|row| queue.fill(&row, 1)).collect::<Result<Vec<_>>>()?;
    let reads = cells(&totals)
        .map(|total| queue.launch(add_ends(&rows, &total).over(1)))
        .collect::<Result<Vec<_>>>()?;
    assert_error!(
        strict.after(&writes[1..]).read(&rows),
        Error::Hazard { .. },
        "[0..1], which fill ("
    );
    queue.fill(&rows.slice(..1)?, 2)?;
    let (last, ordered) = (rows.slice(99..)?, strict.after(&writes));
    assert_error!(
        ordered.and(&reads[1..]).fill(&last, 2),
        Error::Hazard { .. },
        "which add_ends ("
    );
    ordered.and(&reads).fill(&last, 2)?.wait()
}
