//! Buffers that follow their work from device to device.

use std::future::IntoFuture;
use std::sync::atomic::Ordering::SeqCst;

use anabranch::prelude::*;
use anabranch::trace::{Kind, Tracer};
use anabranch::{Error, Result, library};

use crate::examples::solver::Solver;
use crate::rig::{LEN, Rig, add, cpu, sum};
use crate::spy;

cases![
    every_kind_of_command_sees_the_latest_bytes,
    threads_on_both_devices_lose_no_update,
    bytes_behind_a_user_event_hold_up_no_others,
    graph_follows_replicas_that_grow,
    #[alone]
    readers_share_replicas_and_moves_name_their_cause,
    #[alone]
    step_of_heat_moves_its_halos_and_nothing_else,
];

pub(crate) mod counted {
    use super::*;
    cases_without_rig![
        data_may_be_twice_the_size_of_a_device,
        ordinary_allocation_evicts_replicas_and_those_of_graphs,
        sliding_window_makes_few_replicas,
        lost_device_fails_only_the_bytes_that_it_alone_had,
        move_that_was_refused_is_made_again,
        growing_replica_does_not_inherit_the_loss_of_a_neighbour,
        replica_stays_if_it_cannot_be_saved,
        host_tasks_stream_more_than_a_device_holds,
        threads_share_a_small_device,
        transfers_go_by_the_host_when_the_device_is_full,
        bad_roaming_buffers_are_refused,
    ];
}

fn queues(rig: &Rig) -> Result<[Queue; 2]> {
    let [here, there] = rig.pair().map(|rig| rig.queue(Order::OutOfOrder));
    Ok([here?, there?])
}

fn every_kind_of_command_sees_the_latest_bytes(rig: &Rig) -> Result<()> {
    let ([here, there], pinned) = (queues(rig)?, rig.device.pinned::<u32>(LEN)?);
    let (values, total) = (Buffer::roaming(&[1; LEN])?, Buffer::<u32>::roaming_zeros(1)?);
    assert_eq!((values.is_roaming(), values.device().to_string()), (true, "cpu:0".into()));
    here.launch(add(1, &values).over(LEN))?;
    there.launch(add(10, &values.slice(LEN / 2..)?).over(LEN / 2))?;
    assert_eq!(values.device(), there.device());
    here.write(&values.slice(LEN - 1..)?, &[100])?;
    there.fill(&values.slice(..1)?.cast::<u8>()?, 0)?;
    library::sum(&here, &values, &total)?;
    here.copy(&values, &pinned)?;
    let expected = [&[0][..], &[2; LEN / 2 - 1], &[12; LEN / 2 - 1], &[100]].concat();
    assert_eq!((&*pinned.read()?, there.read(&total)?), (&*expected, vec![expected.iter().sum()]));
    let reading = there.read_async(&values)?;
    let late = add(1, &values).over(LEN);
    drop(values);
    here.launch(late)?.wait()?;
    assert_eq!(crate::futures::block_on(reading.into_future())?, expected);
    Ok(())
}

fn threads_on_both_devices_lose_no_update(rig: &Rig) -> Result<()> {
    let (queues, [counts, others]) =
        (queues(rig)?, [Buffer::roaming_zeros(4 * LEN)?, Buffer::roaming_zeros(LEN)?]);
    let run = |thread: usize| {
        (0..40).try_for_each(|round| {
            let (queue, part) =
                (&queues[(thread + round / 3) % 2], counts.slice(round % 4 * LEN..)?);
            queue.launch(add(1, &part).over(part.len()))?;
            let [from, to] =
                if thread.is_multiple_of(2) { [&part, &others] } else { [&others, &part] };
            queue.launch(sum(from, from, to).over(0)).map(drop)
        })
    };
    std::thread::scope(|scope| {
        let threads = [0, 1, 2].map(|thread| scope.spawn(move || run(thread)));
        threads.into_iter().try_for_each(|thread| thread.join().expect("no thread panics"))
    })?;
    assert_eq!(queues[0].read(&counts)?, [30, 60, 90, 120].map(|count| [count; LEN]).concat());
    Ok(())
}

/// A move for the whole buffer, or one into a larger replica, must not tie its halves together.
fn bytes_behind_a_user_event_hold_up_no_others(rig: &Rig) -> Result<()> {
    let ([here, there], gate) = (queues(rig)?, UserEvent::new());
    let (values, copy) = (Buffer::<u32>::roaming_zeros(3 * LEN)?, there.zeros(2 * LEN)?);
    let (free, held) = (values.slice(..LEN)?, values.slice(LEN..2 * LEN)?);
    here.fill(&values.slice(..2 * LEN)?, 1)?;
    here.after([&gate.event()]).launch(add(1, &held).over(LEN))?;
    there.copy(&values.slice(..2 * LEN)?, &copy)?;
    here.fill(&values.slice(2 * LEN - 1..)?, 3)?;
    assert_eq!((there.read(&free)?, here.read(&free)?), (vec![1; LEN], vec![1; LEN]));
    gate.complete();
    assert_eq!(there.read(&copy)?, [[1; LEN], [2; LEN]].concat());
    Ok(())
}

fn graph_follows_replicas_that_grow(rig: &Rig) -> Result<()> {
    let ([here, there], [values, other]) =
        (queues(rig)?, [Buffer::roaming_zeros(100 * LEN)?, Buffer::roaming(&[5; LEN])?]);
    let part = values.slice(50 * LEN..51 * LEN)?;
    let graph = rig.device.record(|queue| queue.launch(add(1, &part).over(LEN)).map(drop))?;
    rig.assert_native_where_possible(&graph);
    for queue in [&there, &here, &there] {
        here.replay(&graph)?;
        queue.launch(add(10, &values).over(values.len()))?;
    }
    here.replay(&graph.change().buffer(&part, &other).build()?)?;
    assert_eq!((there.read(&part)?, there.read(&other)?), (vec![33; LEN], vec![6; LEN]));
    Ok(())
}

fn readers_share_replicas_and_moves_name_their_cause(rig: &Rig) -> Result<()> {
    let ([here, there], values) = (queues(rig)?, Buffer::roaming(&[1; 4 * LEN])?);
    let (to, column) = (there.zeros(LEN)?, values.view([LEN, 4])?.index_axis(1, 1)?);
    there.read(&values).and_then(|_| here.fill(&values, 2))?;
    let tracer = Tracer::start();
    for _ in 0..3 {
        there.copy(&column, &to)?;
        here.read(&values)?;
    }
    there.discard(&values)?;
    there.launch(add(1, &values).over(LEN))?;
    let trace = tracer.finish();
    let moves = Vec::from_iter(
        trace.spans().iter().enumerate().filter(|(_, span)| span.kind == Kind::Move),
    );
    let [(index, only)] = moves[..] else { panic!("{moves:?}") };
    assert_eq!((only.site.name, only.site.location.file(), only.bytes), ("copy", file!(), 4 * LEN));
    assert!(
        trace
            .spans()
            .iter()
            .any(|span| span.site == only.site && span.edges.iter().any(|edge| edge.0 == index))
    );
    assert!(trace.to_json().contains("move for copy"));
    Ok(())
}

fn step_of_heat_moves_its_halos_and_nothing_else(rig: &Rig) -> Result<()> {
    let ([rows, columns], devices) = ([22, 32], rig.pair().map(|rig| rig.device.clone()));
    for (by_columns, halo) in [(false, columns - 2), (true, rows - 2)] {
        let mut solver = Solver::new(&devices, &vec![1.0; rows * columns], columns, by_columns)?;
        (0..3).try_for_each(|_| solver.step())?;
        let tracer = Tracer::start();
        (0..5).try_for_each(|_| solver.step())?;
        let trace = tracer.finish();
        let moves = trace.spans().iter().filter(|span| span.kind == Kind::Move);
        assert_eq!(Vec::from_iter(moves.map(|span| span.bytes)), [4 * halo; 2 * 5]);
        assert_eq!(trace.spans().iter().filter(|span| span.kind != Kind::HostWait).count(), 4 * 5);
    }
    Ok(())
}

const MEMORY: usize = 1 << 20;

fn small_device() -> Result<(Device, std::sync::Arc<spy::Probes>, Queue)> {
    let (device, probes) = spy::open(|description| description.memory = MEMORY);
    let queue = device.queue(Order::OutOfOrder)?;
    Ok((device, probes, queue))
}

#[kernel]
fn mark(window: &mut [u32]) {
    mark_ends(window);
}

#[device]
fn mark_ends(window: &mut [u32]) {
    window[0] += 1;
    window[window.len() - 1] += 10;
}

fn data_may_be_twice_the_size_of_a_device() -> Result<()> {
    const PART: usize = MEMORY / 4 / 5;
    let ((_, _, queue), mut expected) = (small_device()?, Vec::from_iter(0..MEMORY as u32 / 2));
    let values = Buffer::roaming_zeros(expected.len())?;
    queue.write(&values, &expected)?;
    // Parts that adjoin, and then parts that overlap.
    for step in [PART, PART, PART - 100] {
        for start in (0..expected.len() - PART).step_by(step) {
            queue.launch(mark(&values.slice(start..start + PART)?).over(1))?;
            mark_ends(&mut expected[start..start + PART]);
        }
    }
    assert!(queue.read(&values)? == expected);
    assert_error!(queue.launch(mark(&values).over(1)), Error::LimitExceeded { .. });
    let [a, b] = [values.slice(..3 * PART)?, values.slice(4 * PART..7 * PART)?];
    assert_error!(queue.launch(sum(&a, &a, &b).over(1)), Error::OutOfMemory { .. });
    assert!(queue.read(&values)? == expected);
    Ok(())
}

fn ordinary_allocation_evicts_replicas_and_those_of_graphs() -> Result<()> {
    let ((device, _, queue), values) =
        (small_device()?, Buffer::roaming_zeros(MEMORY / 4 * 3 / 4)?);
    let graph = device.record(|queue| queue.launch(mark(&values).over(1)).map(drop))?;
    for _ in 0..3 {
        queue.replay(&graph)?;
        queue.zeros::<u8>(MEMORY / 2)?;
    }
    assert_eq!(queue.read(&values.slice(..2)?)?, [3, 0]);
    Ok(())
}

fn sliding_window_makes_few_replicas() -> Result<()> {
    let (device, probes) = spy::open(|_| {});
    let (queue, values) = (device.queue(Order::InOrder)?, Buffer::roaming_zeros(200_000)?);
    for start in (0..199_000).step_by(100) {
        queue.launch(mark(&values.slice(start..=start + 100)?).over(1))?;
    }
    assert_eq!(queue.read(&values.slice(100_000..100_002)?)?, [11, 0]);
    assert!(probes.allocations.load(SeqCst) < 80, "{:?}", probes.allocations);
    Ok(())
}

fn lost_device_fails_only_the_bytes_that_it_alone_had() -> Result<()> {
    let ((device, probes), other) = (spy::open(|_| {}), cpu(32).queue(Order::InOrder)?);
    let (queue, values) = (device.queue(Order::InOrder)?, Buffer::roaming(&[1; 3 * LEN])?);
    let [read, shared, alone] =
        [values.slice(..LEN)?, values.slice(LEN..2 * LEN)?, values.slice(2 * LEN..)?];
    queue.launch(sum(&read, &read, &values.slice(LEN..)?).over(LEN))?;
    other.read(&shared).and_then(|_| queue.finish())?;
    probes.dead.store(true, SeqCst);
    assert_error!(queue.launch(add(0, &alone).over(1))?.wait(), Error::DeviceLost { .. });
    assert_eq!((other.read(&read)?, other.read(&shared)?), (vec![1; LEN], vec![2; LEN]));
    assert_error!(other.read(&values), Error::DeviceLost { .. });
    other.fill(&alone, 3)?;
    assert_eq!(other.read(&values)?, [[1; LEN], [2; LEN], [3; LEN]].concat());
    Ok(())
}

fn move_that_was_refused_is_made_again() -> Result<()> {
    let ((device, probes), values) = (spy::open(|_| {}), Buffer::roaming(&[1; LEN])?);
    let queue = device.queue(Order::InOrder)?;
    let to = queue.zeros(LEN)?;
    probes.refuse_transfers.store(true, SeqCst);
    assert_error!(queue.copy(&values, &to)?.wait(), Error::Driver { .. });
    probes.refuse_transfers.store(false, SeqCst);
    assert_eq!(queue.read(&values)?, [1; LEN]);
    Ok(())
}

fn growing_replica_does_not_inherit_the_loss_of_a_neighbour() -> Result<()> {
    let ((device, probes), other) = (spy::open(|_| {}), cpu(32).queue(Order::OutOfOrder)?);
    let (queue, values) = (device.queue(Order::InOrder)?, Buffer::roaming(&[1; 3 * LEN])?);
    let (lost, kept) = (values.slice(..LEN)?, values.slice(LEN..2 * LEN - 1)?);
    other.fill(&values.slice(..2 * LEN)?, 7)?.wait()?;
    queue.fill(&lost, 0)?.wait()?;
    probes.is_stalled.store(true, SeqCst);
    queue.launch(add(1, &lost).over(LEN))?;
    other.copy(&lost, &other.zeros(LEN)?)?;
    other.fill(&values.slice(2 * LEN - 1..)?, 9)?;
    probes.dead.store(true, SeqCst);
    probes.is_stalled.store(false, SeqCst);
    assert_error!(other.read(&lost), Error::DeviceLost { .. });
    assert_eq!(other.read(&kept)?, [7; LEN - 1]);
    Ok(())
}

fn replica_stays_if_it_cannot_be_saved() -> Result<()> {
    let ((_, probes, queue), values) = (small_device()?, Buffer::roaming_zeros(MEMORY * 3 / 5)?);
    queue.fill(&values, 7u8)?.wait()?;
    probes.refuse_transfers.store(true, SeqCst);
    assert_error!(queue.uninit::<u8>(values.len()), Error::Driver { .. });
    probes.refuse_transfers.store(false, SeqCst);
    queue.uninit::<u8>(values.len())?;
    assert!(queue.read(&values)? == vec![7; values.len()]);
    Ok(())
}

fn host_tasks_stream_more_than_a_device_holds() -> Result<()> {
    const PART: usize = MEMORY / 4 / 8;
    let ((device, _, queue), values) = (small_device()?, Buffer::roaming_zeros(16 * PART)?);
    let pinned = device.pinned::<u32>(PART)?;
    for index in 0..16 {
        let part = values.slice(index * PART..(index + 1) * PART)?;
        queue.host_task((), &pinned, move |(), loaded| {
            std::thread::sleep(std::time::Duration::from_millis(5));
            loaded.fill(index as u32);
            Ok(())
        })?;
        queue.copy(&pinned, &part)?;
        queue.launch(mark(&part).over(1))?;
    }
    assert_eq!(
        queue.read_view(&values.view([16, PART])?.index_axis(1, 0)?)?,
        Vec::from_iter(1..17)
    );
    Ok(())
}

fn threads_share_a_small_device() -> Result<()> {
    let (_, _, queue) = small_device()?;
    let work = || {
        let values = Buffer::roaming_zeros(MEMORY / 4 * 3 / 5)?;
        (0..40).try_for_each(|_| queue.launch(mark(&values).over(1)).map(drop))?;
        queue.read(&values.slice(..1)?)
    };
    std::thread::scope(|scope| {
        for thread in [(); 3].map(|()| scope.spawn(work)) {
            assert_eq!(thread.join().expect("no thread panics")?, [40]);
        }
        Ok(())
    })
}

fn transfers_go_by_the_host_when_the_device_is_full() -> Result<()> {
    let ((_, _, queue), data) = (small_device()?, vec![3u8; MEMORY / 3]);
    let (ordinary, values) = (queue.zeros(MEMORY * 3 / 4)?, Buffer::roaming_zeros(data.len())?);
    queue.write(&values, &data)?;
    queue.copy(&values, &ordinary.slice(..data.len())?)?;
    assert!(queue.read(&values)? == data && queue.read(&ordinary.slice(..data.len())?)? == data);
    Ok(())
}

fn bad_roaming_buffers_are_refused() -> Result<()> {
    assert_error!(Buffer::<u64>::roaming_zeros(usize::MAX / 4), Error::OutOfMemory { .. });
    assert_error!(Buffer::roaming(&[()]), Error::Layout { .. });
    let (queue, empty) = (cpu(32).queue(Order::InOrder)?, Buffer::<u32>::roaming(&[])?);
    queue.launch(sum(&empty, &empty, &empty).over(0)).and_then(|_| queue.fill(&empty, 1))?;
    assert!(queue.read(&empty)?.is_empty());
    let values = Buffer::roaming(&[1; LEN])?;
    assert_error!(
        queue.launch(sum(&values, &values, &values.slice(1..)?).over(1)),
        Error::Aliased { .. }
    );
    Ok(())
}
