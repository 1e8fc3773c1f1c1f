//! Writes a trace in Chrome's trace event format: a process for each device, and a thread for each row.

use std::collections::BTreeMap;

use serde_json::value::to_raw_value;
use serde_json::{Value, json};

use super::{Kind, Row, Span, Trace, compact, micros};

pub(super) fn write(trace: &Trace) -> String {
    let Trace { spans, rows, dropped, unfinished } = trace;
    let process = |row: &Row| rows.iter().position(|it| it.device == row.device).unwrap_or(0) + 1;
    let processes = Vec::from_iter(rows.iter().map(process));
    let on_row = |row: usize, mut event: Value| {
        (event["pid"], event["tid"]) = (processes[row].into(), (row + 1).into());
        event
    };
    let names = rows.iter().enumerate().flat_map(|(index, row)| {
        [("process_name", row.heading()), ("thread_name", row.name.clone())].map(|(what, name)| {
            on_row(index, json!({ "ph": "M", "name": what, "args": { "name": name } }))
        })
    });
    let slices = spans.iter().enumerate().map(|(index, span)| on_row(span.row, slice(index, span)));
    // A host wait starts before what it waits for ends, so an arrow to it would point backwards.
    let commands = spans.iter().filter(|span| span.kind != Kind::HostWait);
    let edges = commands
        .flat_map(|to| to.edges.iter().map(move |&(from, reason)| (&spans[from], to, reason)));
    let arrows = edges.enumerate().flat_map(|(id, (from, to, reason))| {
        // Each end has to lie within its slice.
        let (name, middle) = (reason.to_string(), from.start + from.length() / 2);
        let start = json!({ "ph": "s", "id": id, "cat": "edge", "name": name, "ts": micros(middle) });
        let end = json!({ "ph": "f", "bp": "e", "id": id, "cat": "edge", "name": name, "ts": micros(to.start) });
        [on_row(from.row, start), on_row(to.row, end)]
    });
    let events = Vec::from_iter(names.chain(slices).chain(arrows).map(|event| compact(&event)));
    let fields = BTreeMap::from([
        ("displayTimeUnit", compact(&json!("ns"))),
        ("otherData", compact(&json!({ "dropped": dropped, "unfinished": unfinished }))),
        ("traceEvents", to_raw_value(&events).ok()),
    ]);
    serde_json::to_string(&fields).unwrap_or_default()
}

fn slice(index: usize, span: &Span) -> Value {
    let edges = Value::from_iter(
        span.edges
            .iter()
            .map(|(from, reason)| json!({ "span": from, "reason": reason.to_string() })),
    );
    let mut args = json!({ "span": index, "site": span.location(), "bytes": span.bytes, "enqueued": micros(span.enqueued), "edges": edges });
    if let Some(queue) = &span.queue {
        (args["queue"], args["device"]) =
            (queue.to_string().into(), queue.device.to_string().into());
    }
    let (kind, start, length) =
        (format!("{:?}", span.kind), micros(span.start), micros(span.length()));
    json!({ "ph": "X", "name": span.title(), "cat": kind, "ts": start, "dur": length, "args": args })
}
