//! Writes a trace in Chrome's trace event format: a process for each device, and a thread for each row.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use serde_json::value::to_raw_value;
use serde_json::{Value, json};

use super::{Kind, Row, Span, Trace, compact, micros, place};

/// Perfetto attaches an arrow to the slice that is open at its time. So a command's slice lasts at least this long, and
/// keeps this far from the one before it, which leaves room for rounding.
const MARGIN: Duration = Duration::from_nanos(4);

pub(super) fn write(trace: &Trace) -> String {
    let Trace { spans, compilations, rows, dropped, unfinished } = trace;
    let process = |row: &Row| rows.iter().position(|it| it.device == row.device).unwrap_or(0) + 1;
    let (processes, times) = (Vec::from_iter(rows.iter().map(process)), spread(spans, rows.len()));
    let on_row = |row: usize, mut event: Value| {
        (event["pid"], event["tid"]) = (processes[row].into(), (row + 1).into());
        event
    };
    let names = rows.iter().enumerate().flat_map(|(index, row)| {
        [("process_name", place(row.device)), ("thread_name", row.name.clone())].map(
            |(what, name)| {
                on_row(index, json!({ "ph": "M", "name": what, "args": { "name": name } }))
            },
        )
    });
    let slices =
        spans.iter().zip(&times).enumerate().map(|(index, (span, time))| {
            on_row(span.row, slice(span, time, arguments(index, span)))
        });
    let compilations = compilations.iter().map(|span| {
        on_row(span.row, slice(span, &(span.start..span.end), json!({ "site": span.location() })))
    });
    // A host wait starts before what it waits for ends, so an arrow to it would point backwards.
    let commands = spans.iter().enumerate().filter(|(_, span)| span.kind != Kind::HostWait);
    let edges = commands
        .flat_map(|(to, span)| span.edges.iter().map(move |&(from, reason)| (from, to, reason)));
    let arrows = edges.enumerate().flat_map(|(id, (from, to, reason))| {
        let (name, leaves, arrives) = (reason.to_string(), times[from].end - MARGIN / 2, times[to].start + MARGIN / 2);
        let start = json!({ "ph": "s", "id": id, "cat": "edge", "name": name, "ts": micros(leaves) });
        let end = json!({ "ph": "f", "bp": "e", "id": id, "cat": "edge", "name": name, "ts": micros(arrives) });
        [on_row(spans[from].row, start), on_row(spans[to].row, end)]
    });
    let events = names.chain(slices).chain(compilations).chain(arrows);
    let events = Vec::from_iter(events.map(|event| compact(&event)));
    let fields = BTreeMap::from([
        ("displayTimeUnit", compact(&json!("ns"))),
        ("otherData", compact(&json!({ "dropped": dropped, "unfinished": unfinished }))),
        ("traceEvents", to_raw_value(&events).ok()),
    ]);
    serde_json::to_string(&fields).unwrap_or_default()
}

/// The time of each span's slice, such that no two commands of a row touch, and each starts after those that it follows.
fn spread(spans: &[Span], rows: usize) -> Vec<Range<Duration>> {
    let mut times = Vec::from_iter(spans.iter().map(|span| span.start..span.end));
    let mut commands =
        Vec::from_iter((0..spans.len()).filter(|&it| spans[it].kind != Kind::HostWait));
    commands.sort_by_key(|&index| (spans[index].start, spans[index].end));
    let mut free_from = vec![Duration::ZERO; rows];
    for index in commands {
        let Span { start, end, row, ref edges, .. } = spans[index];
        let start = edges
            .iter()
            .map(|(from, _)| times[*from].end)
            .fold(start.max(free_from[row]), Ord::max);
        times[index] = start..end.max(start + MARGIN);
        free_from[row] = times[index].end + MARGIN;
    }
    times
}

fn slice(span: &Span, time: &Range<Duration>, args: Value) -> Value {
    let (kind, start, length) =
        (format!("{:?}", span.kind), micros(time.start), micros(time.end - time.start));
    json!({ "ph": "X", "name": span.title(), "cat": kind, "ts": start, "dur": length, "args": args })
}

fn arguments(index: usize, span: &Span) -> Value {
    let edge =
        |&(from, reason): &(usize, _)| json!({ "span": from, "reason": span.reason(reason) });
    let edges = Value::from_iter(span.edges.iter().map(edge));
    let mut args = json!({ "span": index, "site": span.location(), "bytes": span.bytes, "enqueued": micros(span.enqueued), "edges": edges });
    if let Some(queue) = &span.queue {
        (args["queue"], args["device"]) =
            (queue.to_string().into(), queue.device.to_string().into());
    }
    if let Some([from, to]) = span.ends {
        (args["from"], args["to"]) = (place(from).into(), place(to).into());
    }
    if let Some(batch) = span.batch {
        args["batch"] = batch.into();
    }
    args
}
