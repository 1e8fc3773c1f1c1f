//! What a recording takes, and the shape that it gets.

use std::time::Duration;

use anabranch::prelude::*;
use anabranch::{Error, Limit, Reason, RecordingProblem, Result};

use crate::futures::block_on;
use crate::rig::{LEN, Rig, add, cpu, sum};

cases![
    cameras_have_depth_two_and_an_edge_each,
    redundant_edges_are_removed,
    commands_that_do_nothing_pass_their_order_on,
    wide_join_stays_a_node,
    dot_gives_the_reason_for_each_edge,
    recording_runs_nothing,
    recording_refuses_what_no_graph_holds,
    recorded_events_and_outside_ones_do_not_mix,
    queue_of_an_ended_recording_refuses_everything,
    bad_arguments_are_refused_as_outside_a_recording,
    graph_that_is_too_large_is_refused,
    bad_changes_are_refused,
    recording_may_fail_with_the_callers_error,
];

fn pairs(graph: &Graph) -> Vec<(usize, usize)> {
    graph.edges().iter().map(|edge| (edge.from, edge.to)).collect()
}

fn cameras_have_depth_two_and_an_edge_each(rig: &Rig) -> Result<()> {
    #[kernel]
    fn merge(views: &[u32], total: &mut [u32]) {
        for camera in 0..views.len() / LEN {
            total[global_id()] += views[camera * LEN + global_id()];
        }
    }
    let queue = rig.queue(Order::InOrder)?;
    let check = |graph: &Graph, cameras: usize, total: &Buffer<u32>| {
        assert_eq!(
            (graph.depth(), pairs(graph)),
            (2, Vec::from_iter((0..cameras).map(|it| (it, cameras))))
        );
        rig.assert_native_where_possible(graph);
        queue.replay(graph)?;
        assert_eq!(queue.read(total)?, [(1..=cameras as u32).sum::<u32>(); LEN]);
        Ok(())
    };
    for cameras in [1, 8, 21] {
        let (views, total) = (queue.zeros(cameras * LEN)?, queue.zeros(LEN)?);
        let graph = rig.device.record(|queue| {
            for camera in 0..cameras {
                queue.launch(
                    add(camera as u32 + 1, &views.slice(camera * LEN..(camera + 1) * LEN)?)
                        .over(LEN),
                )?;
            }
            queue.launch(merge(&views, &total).over(LEN)).map(drop)
        })?;
        check(&graph, cameras, &total)?;
    }
    let [a, b, total] = rig.buffers([0; 3])?;
    let apart = rig.device.record(|queue| {
        queue.launch(add(1, &a).over(LEN)).and(queue.launch(add(2, &b).over(LEN)))?;
        queue.launch(sum(&a, &b, &total).over(LEN)).map(drop)
    })?;
    check(&apart, 2, &total)
}

fn redundant_edges_are_removed(rig: &Rig) -> Result<()> {
    let [source, left, right] = rig.buffers([0; 3])?;
    let graph = rig.device.record(|queue| {
        let filled = queue.fill(&source, 1)?;
        queue.after([&filled]).copy(&source, &left)?;
        queue.copy(&source, &right)?;
        queue.after([&filled]).launch(sum(&left, &right, &source).over(LEN))?;
        queue.fill(&left, 0).map(drop)
    })?;
    assert_eq!((graph.depth(), pairs(&graph)), (4, vec![(0, 1), (0, 2), (1, 3), (2, 3), (3, 4)]));
    let reasons = Vec::from_iter(graph.edges().iter().map(|edge| edge.reason));
    assert_eq!(reasons, [&[Reason::ReadAfterWrite; 4][..], &[Reason::WriteAfterRead]].concat());
    Ok(())
}

fn commands_that_do_nothing_pass_their_order_on(rig: &Rig) -> Result<()> {
    let [a, b, c, d, e] = rig.buffers([0; 5])?;
    let graph = rig.device.record(|queue| {
        queue.fill(&a, 1).and(queue.fill(&b, 1))?;
        let empty = queue.after([&queue.marker()?]).launch(add(1, &e).over(0))?;
        let third = queue.after([&empty]).fill(&c, 1)?;
        queue.fill(&d, 1)?;
        queue.wait_for([&third])?;
        queue.fill(&e, 1).map(drop)
    })?;
    assert_eq!((graph.nodes().len(), pairs(&graph)), (5, vec![(0, 2), (1, 2), (2, 4)]));

    let (nothing, gate) = (rig.device.record(|_| Ok(()))?, UserEvent::new());
    let replayed = rig.queue(Order::OutOfOrder)?.after([&gate.event()]).replay(&nothing)?;
    assert_eq!((nothing.depth(), replayed.is_complete()?), (0, false));
    gate.complete();
    replayed.wait()
}

fn dot_gives_the_reason_for_each_edge(rig: &Rig) -> Result<()> {
    let ([a, b], line) = (rig.buffers([0; 2])?, line!() + 2);
    let graph = rig.device.record(|queue| {
        queue.fill(&a, 1)?;
        let added = queue.launch(add(1, &a).over(LEN))?;
        queue.after([&added]).fill(&b, 1).map(drop)
    })?;
    let node =
        |i: u32, name: &str| format!("    {i} [label=\"{name}\\n{}:{}\"];\n", file!(), line + i);
    let edges =
        "    0 -> 1 [label=\"read after write: values\"];\n    1 -> 2 [label=\"wait list\"];\n";
    let nodes = [node(0, "fill"), node(1, "add"), node(2, "fill")].concat();
    assert_eq!(graph.to_dot(), format!("digraph {{\n    node [shape=box];\n{nodes}{edges}}}\n"));
    Ok(())
}

fn recording_runs_nothing(rig: &Rig) -> Result<()> {
    let (queue, [a], pinned) =
        (rig.builder(Order::InOrder).strict().build()?, rig.buffers([1])?, rig.device.pinned(LEN)?);
    let guard = pinned.write()?;
    let graph =
        rig.device.record(|queue| queue.fill(&a, 2).and(queue.copy(&a, &pinned)).map(drop))?;
    assert_eq!(queue.read(&a)?, [1; LEN]);
    assert_error!(queue.replay(&graph), Error::Guarded { .. });
    drop(guard);
    queue.replay(&graph)?;
    assert_eq!(*pinned.read()?, [2; LEN]);
    Ok(())
}

/// One call of each kind that cannot be recorded.
fn unrecordable(queue: &Queue, buffer: &Buffer<u32>, graph: &Graph) -> [Result<()>; 11] {
    [
        queue.upload(&[1]).map(drop),
        queue.zeros::<u8>(1).map(drop),
        queue.write(buffer, &[0; LEN]).map(drop),
        queue.read(buffer).map(drop),
        queue.read_into(buffer, &mut [0; LEN]),
        queue.read_async(buffer).map(drop),
        queue.host_task((), (), |(), ()| Ok(())).map(drop),
        queue.timestamp().map(drop),
        queue.replay(graph).map(drop),
        queue.flush(),
        queue.finish(),
    ]
}

fn recording_refuses_what_no_graph_holds(rig: &Rig) -> Result<()> {
    let ([a], other) = (rig.buffers([1])?, rig.device.record(|_| Ok(()))?);
    let graph = rig.device.record(|queue| {
        for refused in unrecordable(queue, &a, &other) {
            assert_error!(
                refused,
                Error::Recording { problem: RecordingProblem::NotRecordable, .. },
                "graphs.rs:"
            );
        }
        queue.fill(&a, 2).map(drop)
    })?;
    assert_eq!(graph.nodes().len(), 1);
    Ok(())
}

fn recorded_events_and_outside_ones_do_not_mix(rig: &Rig) -> Result<()> {
    let (real, [a], mut kept) = (rig.queue(Order::InOrder)?, rig.buffers([1])?, Vec::new());
    let is_unusable = |event: &Event| {
        let waits = [
            event.wait(),
            event.is_complete().map(drop),
            event.wait_timeout(Duration::MAX).map(drop),
            block_on(event),
        ];
        for refused in waits.into_iter().chain([real.after([event]).marker().map(drop)]) {
            assert_error!(
                refused,
                Error::Recording { problem: RecordingProblem::RecordedEvent, .. },
                "fill ("
            );
        }
    };
    for _ in 0..2 {
        rig.device.record(|queue| {
            for outside in [real.marker()?, UserEvent::new().event()].iter().chain(&kept) {
                assert_error!(
                    queue.wait_for([outside]),
                    Error::Recording { problem: RecordingProblem::OutsideEvent, .. }
                );
            }
            kept.push(queue.fill(&a, 2).inspect(is_unusable)?);
            Ok(())
        })?;
    }
    kept.iter().for_each(is_unusable);
    real.finish()
}

fn queue_of_an_ended_recording_refuses_everything(rig: &Rig) -> Result<()> {
    let ([a, b], mut kept) = (rig.buffers([1, 2])?, Vec::new());
    let mut keep = |queue: &Queue, outcome: Result<()>| {
        kept.push(queue.clone());
        outcome
    };
    let graph = rig.device.record(|queue| keep(queue, Ok(())))?;
    assert_error!(
        rig.device.record(|queue| keep(queue, a.slice(99..).map(drop))),
        Error::OutOfRange { .. }
    );
    for queue in kept {
        let recordable = [
            queue.fill(&a, 1),
            queue.copy(&a, &b),
            queue.launch(add(1, &a).over(1)),
            queue.marker(),
        ];
        for refused in
            unrecordable(&queue, &a, &graph).into_iter().chain(recordable.map(|it| it.map(drop)))
        {
            assert_error!(refused, Error::Recording { problem: RecordingProblem::Ended, .. });
        }
    }
    Ok(())
}

fn bad_arguments_are_refused_as_outside_a_recording(rig: &Rig) -> Result<()> {
    let ([a, b], elsewhere) = (rig.buffers([1, 2])?, cpu(32).queue(Order::InOrder)?);
    let foreign = elsewhere.zeros(LEN)?;
    let graph = rig.device.record(|queue| {
        assert_error!(queue.launch(sum(&a, &b, &a).over(LEN)), Error::Aliased { .. });
        assert_error!(queue.launch(add(1, &a).groups(1, 1 << 20)), Error::LimitExceeded { .. });
        assert_error!(queue.copy(&a, &a), Error::Aliased { .. });
        assert_error!(queue.copy(&a, &b.slice(1..)?), Error::LengthMismatch { .. });
        for refused in [
            queue.launch(add(1, &foreign).over(1)),
            queue.fill(&foreign, 1),
            queue.copy(&a, &foreign),
        ] {
            assert_error!(refused, Error::WrongDevice { .. });
        }
        Ok(())
    })?;
    assert!(graph.nodes().is_empty());
    assert_error!(elsewhere.replay(&graph), Error::WrongDevice { argument: "graph", .. });
    Ok(())
}

fn graph_that_is_too_large_is_refused(rig: &Rig) -> Result<()> {
    let endless = rig.device.record(|queue| {
        loop {
            queue.marker()?;
        }
    });
    assert_error!(endless, Error::LimitExceeded { limit: Limit::GraphSize, .. }, 32_768);
    Ok(())
}

fn recording_may_fail_with_the_callers_error(rig: &Rig) -> Result<()> {
    let ([a], mut kept) = (rig.buffers([0])?, None);
    let mut record = |text: &str| {
        rig.device.try_record(|queue| -> Result<(), Box<dyn std::error::Error>> {
            kept = Some(queue.clone());
            queue.fill(&a.slice(text.parse::<usize>()?..)?, 1)?;
            Ok(())
        })
    };
    assert_eq!(record("1").unwrap().nodes().len(), 1);
    assert!(record("99999999").unwrap_err().is::<Error>());
    assert!(record("one").unwrap_err().is::<std::num::ParseIntError>());
    assert_error!(
        kept.unwrap().fill(&a, 1),
        Error::Recording { problem: RecordingProblem::Ended, .. }
    );
    Ok(())
}

fn bad_changes_are_refused(rig: &Rig) -> Result<()> {
    let ([a, b, c, unused], foreign) =
        (rig.buffers([0; 4])?, cpu(32).queue(Order::InOrder)?.zeros(LEN)?);
    let graph = rig.device.record(|queue| {
        queue.launch(add(1, &a).over(LEN)).and(queue.launch(sum(&a, &b, &c).over(LEN))).map(drop)
    })?;
    let change = || graph.change();
    for other in [
        change().scalars(add(2, &b)),
        change().scalars_of(1, add(2, &a)),
        change().scalars_of(7, add(2, &a)),
    ] {
        assert_error!(
            other.build(),
            Error::InvalidArgument { argument: "call", .. },
            "the same buffers"
        );
    }
    assert_error!(
        change().buffer(&unused, &a).build(),
        Error::InvalidArgument { .. },
        "that the graph uses"
    );
    assert_error!(
        change().buffer(&a.slice(1..)?, &unused.slice(1..)?).build(),
        Error::InvalidArgument { .. },
        "the whole of"
    );
    assert_error!(
        change().buffer(&a, &unused).buffer(&a, &b).build(),
        Error::InvalidArgument { .. },
        "apart from"
    );
    assert_error!(change().buffer(&a, &unused.slice(1..)?).build(), Error::LengthMismatch { .. });
    assert_error!(change().buffer(&b, &c).build(), Error::Aliased { .. });
    assert_error!(change().buffer(&b, &foreign).build(), Error::WrongDevice { .. });
    Ok(())
}

fn wide_join_stays_a_node(rig: &Rig) -> Result<()> {
    const WIDTH: usize = 100;
    let queue = rig.queue(Order::InOrder)?;
    let (from, to) = (queue.zeros::<u32>(WIDTH)?, queue.zeros(WIDTH)?);
    let graph = rig.device.record(|queue| {
        (0..WIDTH).try_for_each(|i| queue.fill(&from.slice(i..=i)?, i as u32).map(drop))?;
        queue.wait_for([&queue.marker()?])?;
        (0..WIDTH).try_for_each(|i| queue.copy(&from.slice(i..=i)?, &to.slice(i..=i)?).map(drop))
    })?;
    assert_eq!(
        (graph.nodes()[WIDTH].name, graph.edges().len(), graph.depth()),
        ("marker", 2 * WIDTH, 3)
    );
    let other = queue.zeros(WIDTH)?;
    queue.replay(&graph)?.wait()?;
    let changed = graph.change().buffer(&to, &other).build()?;
    rig.assert_native_where_possible(&changed);
    drop(graph);
    queue.replay(&changed)?;
    assert_eq!(
        [queue.read(&to)?, queue.read(&other)?],
        [(); 2].map(|()| Vec::from_iter(0..WIDTH as u32))
    );
    Ok(())
}
