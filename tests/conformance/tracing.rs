//! What a trace has of a real run. A tracer sees every thread, so these cases need the process to themselves.

use std::time::{Duration, Instant};

use anabranch::prelude::*;
use anabranch::trace::{Kind, Problem, Span, Trace, Tracer};
use anabranch::{Error, Reason, Result};
use serde_json::Value;

use crate::child::{self, by_spec};
use crate::futures::block_on;
use crate::overlap::own_streams;
use crate::rig::{LEN, ORDERS, Rig, add, cpu, spoil};

cases![
    #[alone] every_kind_of_command_has_its_span,
    #[alone] devices_share_the_hosts_time_axis,
    #[alone] summary_shows_a_copy_beside_a_kernel if own_streams,
    #[alone] tracing_changes_no_failure,
    #[alone] region_has_only_its_own_commands_and_counts_the_unfinished,
    #[alone] advice_follows_what_the_program_does,
    #[alone] finish_follows_commands_that_were_done_already,
    #[alone] json_has_slices_and_arrows_and_keeps_names_as_text,
    #[alone] arrows_in_json_lie_within_one_slice_where_those_touch,
    #[alone] loop_and_launch_that_prints_are_one_span_each,
    environment_traces_a_whole_program if by_spec,
];

/// A name that is not text unless it is escaped.
pub(crate) const HOSTILE: &str =
    "</script><img src=x onerror='document.title=1'>\"\\ \u{2028}\n<!--größe";

fn traced(commands: impl FnOnce() -> Result<()>) -> Result<Trace> {
    let tracer = Tracer::start();
    commands()?;
    let trace = tracer.finish();
    for span in trace.spans().iter().filter(|span| span.kind != Kind::HostWait) {
        assert!(span.enqueued <= span.start && span.start <= span.end, "{span:?}");
        assert!(
            span.edges.iter().all(|&(from, _)| trace.spans()[from].end <= span.start),
            "{span:?}"
        );
    }
    Ok(trace)
}

fn every_kind_of_command_has_its_span(rig: &Rig) -> Result<()> {
    let (queue, [a, b], pinned) = (
        rig.builder(Order::OutOfOrder).name("mine").build()?,
        rig.buffers([0, 0])?,
        rig.device.pinned::<u32>(LEN)?,
    );
    let graph = rig.device.record(|queue| queue.fill(&a, 2).and(queue.fill(&b, 2)).map(drop))?;
    let line = line!() + 2;
    let trace = traced(|| {
        queue.write(&a, &[1; LEN])?.wait()?;
        let added = queue.launch(add(1, &a).over(LEN))?;
        queue.after([&added]).fill(&b.slice(..2)?, 3)?;
        queue.copy(&a, &pinned)?;
        queue.host_task(&pinned, (), |_, ()| Ok(()))?;
        queue.after([&added]).wait_for([])?;
        queue.replay(&graph)?;
        queue.read(&a).and_then(|_| queue.finish())
    })?;
    let brief =
        |span: &Span| (span.site.name, span.site.location.line() - line, span.kind, span.bytes);
    assert_eq!(
        Vec::from_iter(trace.spans().iter().map(brief)),
        [
            ("write", 0, Kind::Pageable, 64),
            ("wait", 0, Kind::HostWait, 0),
            ("add", 1, Kind::Launch, 64),
            ("fill", 2, Kind::Fill, 8),
            ("copy", 3, Kind::Copy, 64),
            ("host task", 4, Kind::HostTask, 64),
            ("wait_for", 5, Kind::Empty, 0),
            ("replay", 6, Kind::Replay, 128),
            ("read", 7, Kind::Pageable, 64),
            ("read", 7, Kind::HostWait, 0),
            ("finish", 7, Kind::HostWait, 0),
        ]
    );
    let spans = trace.spans();
    // The write was done before the launch was enqueued, and is its predecessor all the same.
    assert_eq!(
        [&spans[2].edges, &spans[3].edges],
        [&[(0, Reason::ReadAfterWrite)], &[(2, Reason::WaitList)]]
    );
    assert!(
        [(4, Reason::WriteAfterRead), (6, Reason::QueueOrder)]
            .iter()
            .all(|edge| spans[7].edges.contains(edge))
    );
    let (launch, task) = (&trace.rows()[spans[2].row], &trace.rows()[spans[5].row]);
    assert_eq!((launch.device, task.device), (Some(rig.device.spec()), None));
    let device = Some(rig.device.spec());
    let ends = [Some([None, device]), None, Some([device, None]), Some([device, None])];
    assert_eq!([0, 2, 4, 8].map(|index| spans[index].ends), ends);
    assert_eq!(spans[2].queue.as_ref().map(ToString::to_string).as_deref(), Some("mine"));
    queue.finish()
}

/// It lasts for several of the epochs in which a device's clock is read.
fn devices_share_the_hosts_time_axis(rig: &Rig) -> Result<()> {
    let other = Rig::new(cpu(32), false);
    let ([a, b], [c, d], [here, there]) = (
        rig.buffers([1, 0])?,
        other.buffers([0, 0])?,
        [rig.queue(ORDERS[0])?, other.queue(ORDERS[1])?],
    );
    let (near, far, clock) =
        (rig.copy_taking(70, &a, &b), other.copy_taking(70, &c, &d), Instant::now());
    let trace = traced(|| {
        for _ in 0..4 {
            here.launch(near.clone()).and(there.copy(&b, &c))?;
            there.launch(far.clone()).and(here.copy(&d, &a))?;
        }
        here.finish()
    })?;
    let (elapsed, summary) = (clock.elapsed(), trace.summary());
    assert_eq!(summary.critical_path, Vec::from_iter(0..16));
    // The chain is nearly all that the host saw, and no clock has pushed its end beyond that.
    assert!(summary.critical_time > elapsed / 2, "{summary} in {elapsed:?}");
    assert!(
        trace.spans().iter().all(|span| span.end < elapsed + Duration::from_millis(2)),
        "{trace:#?}"
    );
    assert_eq!(summary.concurrent, Duration::ZERO);
    Ok(())
}

fn summary_shows_a_copy_beside_a_kernel(rig: &Rig) -> Result<()> {
    let ([a, b, c], pinned) = (rig.buffers([0; 3])?, rig.device.pinned(LEN)?);
    for order in ORDERS {
        let (queue, slow) = (rig.queue(order)?, rig.copy_taking(100, &a, &b));
        // A stream's first timestamp makes a queue on OpenCL, which can wait for running kernels.
        traced(|| queue.launch(add(0, &b).over(LEN)).and(queue.copy(&pinned, &c)).map(drop))?;
        let started = |_| {
            // This orders nothing. It lets the kernel get under way.
            std::thread::sleep(Duration::from_millis(20));
            queue.copy(&pinned, &c)
        };
        let summary = traced(|| queue.launch(slow).and_then(started).map(drop))?.summary();
        assert!(
            summary.computing > summary.copying && summary.copying > Duration::ZERO,
            "{summary}"
        );
        assert_eq!(
            summary.overlapped,
            if order == Order::InOrder { Duration::ZERO } else { summary.copying }
        );
    }
    Ok(())
}

fn tracing_changes_no_failure(rig: &Rig) -> Result<()> {
    let (queue, [a, b, c]) = (rig.queue(Order::InOrder)?, rig.buffers([0; 3])?);
    let graph = rig
        .device
        .record(|queue| queue.fill(&b, 1).and(queue.launch(spoil(&c).over(1))).map(drop))?;
    let trace = traced(|| {
        let (fault, sound) =
            (queue.launch(spoil(&a).over(1))?, queue.launch(add(1, &b).over(LEN))?);
        assert_error!(fault.wait(), Error::KernelFault { .. }, "spoil");
        assert_error!(queue.copy(&a, &b)?.wait(), Error::KernelFault { .. }, "spoil");
        assert_error!(queue.replay(&graph)?.wait(), Error::KernelFault { .. }, "spoil");
        sound.wait()
    })?;
    assert_eq!((trace.spans().len(), trace.unfinished()), (8, 0));
    Ok(())
}

fn region_has_only_its_own_commands_and_counts_the_unfinished(rig: &Rig) -> Result<()> {
    let (queue, [a], gate) = (rig.queue(Order::InOrder)?, rig.buffers([0])?, UserEvent::new());
    let names = |trace: &Trace| Vec::from_iter(trace.spans().iter().map(|span| span.site.name));
    queue.fill(&a, 1)?;
    let outer = traced(|| {
        queue.write(&a, &[2; LEN])?;
        assert_eq!(names(&traced(|| queue.launch(add(1, &a).over(LEN)).map(drop))?), ["add"]);
        queue.after([&gate.event()]).fill(&a, 0).map(drop)
    })?;
    assert_eq!((names(&outer), outer.unfinished(), outer.dropped()), (vec!["write", "add"], 1, 0));
    assert!(outer.to_html().contains("1 not complete when it ended"));
    assert!(traced(|| Ok(()))?.advice().is_empty());
    gate.complete();
    queue.finish()
}

fn advice_follows_what_the_program_does(rig: &Rig) -> Result<()> {
    let ([first, second], [a, b, c]) = (rig.queues(Order::InOrder)?, rig.buffers([0; 3])?);
    let (large, data, pinned) =
        (first.zeros(1 << 20)?, vec![0u8; 1 << 20], rig.device.pinned(1 << 20)?);
    let (left, right) = (rig.copy_taking(3, &a, &b), rig.copy_taking(3, &a, &c));
    let [source] = rig.buffers([0])?;
    let (reader, overwriter) = (rig.copy_taking(100, &a, &b), rig.copy_taking(100, &source, &a));
    let named = |problem: Problem, rounds: usize, round: &dyn Fn() -> Result<Event>| {
        let trace = traced(|| (0..rounds).try_for_each(|_| round().map(drop)))?;
        Ok::<_, Error>(
            trace.advice().iter().find(|it| it.problem == problem).map(|it| it.site.name),
        )
    };
    let waited = |event: Result<Event>| event.and_then(|event| event.wait().map(|()| event));
    let small = || first.launch(add(1, &a).over(LEN));
    let in_turn =
        || waited(first.launch(left.clone())).and_then(|_| waited(second.launch(right.clone())));
    assert_eq!(
        named(Problem::NeedlessWait, 1, &|| first
            .launch(left.clone())
            .and(first.launch(right.clone())))?,
        Some("late_copy")
    );
    assert_eq!(named(Problem::NeedlessWait, 20, &small)?, None);
    assert_eq!(named(Problem::HostWaits, 20, &|| waited(small()))?, Some("wait"));
    let awaited = || small().and_then(|event| block_on(&event).map(|()| event));
    assert_eq!(named(Problem::HostWaits, 20, &awaited)?, Some("await"));
    // The writer needs the slow reader, although a quick one came between them.
    let read_twice = || {
        first.launch(reader.clone()).and(first.copy(&a, &c)).and(first.launch(overwriter.clone()))
    };
    assert_eq!(named(Problem::NeedlessWait, 1, &read_twice)?, None);
    assert_eq!(named(Problem::HostWaits, 20, &|| small().and(waited(small())))?, None);
    assert_eq!(
        named(Problem::PageableTransfers, 5, &|| first.write(&large, &data))?,
        Some("write")
    );
    assert_eq!(named(Problem::PageableTransfers, 5, &|| first.copy(&pinned, &large))?, None);
    assert_eq!(named(Problem::SerialQueues, 4, &in_turn)?, Some("late_copy"));
    // With more rounds the waits are reported, which are its cause.
    assert_eq!(named(Problem::SerialQueues, 5, &in_turn)?, None);
    assert_eq!(named(Problem::SerialQueues, 5, &|| first.launch(left.clone()))?, None);
    assert_eq!(named(Problem::ShortLaunches, 600, &small)?, None);
    Ok(())
}

fn json_has_slices_and_arrows_and_keeps_names_as_text(rig: &Rig) -> Result<()> {
    let (queue, [a]) = (rig.builder(Order::OutOfOrder).name(HOSTILE).build()?, rig.buffers([0])?);
    let trace = traced(|| queue.fill(&a, 1).and(queue.launch(add(1, &a).over(LEN))).map(drop))?;
    let json: Value = serde_json::from_str(&trace.to_json()).unwrap();
    let of_phase = |phase: &str| {
        Vec::from_iter(
            json["traceEvents"].as_array().unwrap().iter().filter(|it| it["ph"] == phase),
        )
    };
    let (slices, ends) = (of_phase("X"), [of_phase("s"), of_phase("f")].concat());
    assert_eq!(
        [&slices[1]["name"], &slices[1]["args"]["queue"], &ends[0]["name"]],
        ["add", HOSTILE, "read after write"]
    );
    assert!(ends.len() == 2 && ends[0]["id"] == ends[1]["id"]);
    for (slice, end) in slices.into_iter().zip(ends) {
        let [start, length, at] =
            [&slice["ts"], &slice["dur"], &end["ts"]].map(|it| it.as_f64().unwrap());
        assert!(slice["tid"] == end["tid"] && (start..=start + length).contains(&at));
    }
    assert!(of_phase("M").iter().any(|it| it["args"]["name"] == rig.device.spec().to_string()));
    Ok(())
}

fn arrows_in_json_lie_within_one_slice_where_those_touch(rig: &Rig) -> Result<()> {
    let ([a, b], queues) = (rig.buffers([0, 0])?, rig.queues::<2>(Order::InOrder)?);
    let (slow, pinned) = (rig.copy_taking(5, &a, &b), rig.device.pinned(LEN)?);
    let trace = traced(|| {
        for [one, other] in [[&queues[0], &queues[1]], [&queues[1], &queues[0]]] {
            one.launch(slow.clone())?;
            other.wait_for([&one.marker()?]).and(other.marker()).and(other.copy(&b, &pinned))?;
        }
        Ok(())
    })?;
    let json: Value = serde_json::from_str(&trace.to_json()).unwrap();
    let events = json["traceEvents"].as_array().unwrap();
    let nanos = |time: &Value| (time.as_f64().unwrap() * 1e3).round() as u64;
    let slices_at = |end: &Value| {
        let is_open = |it: &&Value| {
            it["ph"] == "X"
                && it["tid"] == end["tid"]
                && (nanos(&it["ts"])..=nanos(&it["ts"]) + nanos(&it["dur"]))
                    .contains(&nanos(&end["ts"]))
        };
        Vec::from_iter(
            events.iter().filter(is_open).map(|it| it["args"]["span"].as_u64().unwrap() as usize),
        )
    };
    let ends = Vec::from_iter(events.iter().filter(|it| it["cat"] == "edge"));
    assert!(ends.chunks(2).all(|arrow| nanos(&arrow[0]["ts"]) < nanos(&arrow[1]["ts"])));
    let edges = trace.spans().iter().enumerate().flat_map(|(to, span)| {
        span.edges.iter().flat_map(move |(from, _)| [vec![*from], vec![to]])
    });
    assert_eq!(Vec::from_iter(ends.into_iter().map(slices_at)), Vec::from_iter(edges));
    let copy = events.iter().find(|it| it["cat"] == "Copy").unwrap();
    assert_eq!(
        [&copy["args"]["from"], &copy["args"]["to"]],
        [&*rig.device.spec().to_string(), "host"]
    );
    assert_eq!(copy["name"], format!("copy {} → host", rig.device.spec()));
    Ok(())
}

#[kernel]
fn print_if_negative(values: &[i32]) {
    if values[0] < 0 {
        dbg!(values[0]);
    }
}

fn loop_and_launch_that_prints_are_one_span_each(rig: &Rig) -> Result<()> {
    let (queue, [a]) = (rig.queue(Order::InOrder)?, rig.buffers([0])?);
    let round = rig.device.record(|queue| queue.launch(add(1, &a).over(LEN)).map(drop))?;
    let trace = traced(|| {
        queue.replay_while(&round, &a.slice(..1)?, 5)?;
        queue.launch(print_if_negative(&a.cast()?).over(1)).map(drop)
    })?;
    let brief = Vec::from_iter(trace.spans().iter().map(|span| (span.site.name, span.kind)));
    assert_eq!(brief, [("replay_while", Kind::Replay), ("print_if_negative", Kind::Launch)]);
    Ok(())
}

/// What a child does, if `part` is one of this topic's.
pub(crate) fn play(part: &str) -> Option<Result<()>> {
    (part == "traced").then(|| {
        let queue = Device::best()?.queue(Order::InOrder)?;
        std::env::set_current_dir("/").unwrap();
        println!("{:?}", queue.read(&queue.upload(&[7])?)?);
        Ok(())
    })
}

fn environment_traces_a_whole_program(rig: &Rig) -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let warning = |file: &str| {
        let output = child::command(rig, "traced")
            .current_dir(&folder)
            .env("ANABRANCH_TRACE", file)
            .output()
            .unwrap();
        assert!(output.status.success() && output.stdout == b"[7]\n", "{output:?}");
        String::from_utf8_lossy(&output.stderr).contains("cannot be written")
    };
    assert_eq!(["run.1", "only.JSON", "missing/x.html"].map(warning), [false, false, true]);
    let read = |file: &str| std::fs::read_to_string(folder.path().join(file)).unwrap();
    assert!(
        read("run.1.html").starts_with("<!doctype html>")
            && read("run.1.html").contains("\"upload\"")
    );
    assert!(
        [read("run.1.json"), read("only.JSON")]
            .iter()
            .all(|json| json.contains(r#""name":"upload""#))
    );
    assert_eq!(std::fs::read_dir(&folder).unwrap().count(), 3);
    Ok(())
}

fn finish_follows_commands_that_were_done_already(rig: &Rig) -> Result<()> {
    let (queue, buffers) = (rig.queue(Order::OutOfOrder)?, rig.buffers([0; 40])?);
    let trace = traced(|| {
        buffers.iter().try_for_each(|buffer| queue.fill(buffer, 1)?.wait())?;
        queue.finish()
    })?;
    assert_eq!(trace.spans().last().map(|span| span.edges.len()), Some(40));
    Ok(())
}
