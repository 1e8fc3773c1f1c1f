//! Writes a trace in Chrome's trace event format: a process for each device, and a thread for each row.

use super::json::{Micros, Text, array};
use super::{Kind, Row, Span, Trace};

pub(super) fn write(trace: &Trace) -> String {
    let Trace { spans, rows, dropped, unfinished } = trace;
    let process = |row: &Row| rows.iter().position(|it| it.device == row.device).unwrap_or(0) + 1;
    let places = Vec::from_iter(
        rows.iter()
            .zip(1..)
            .map(|(row, thread)| format!(r#""pid":{},"tid":{thread}"#, process(row))),
    );
    let names = rows.iter().zip(&places).flat_map(|(row, place)| {
        [("process_name", row.heading()), ("thread_name", row.name.clone())].map(|(what, name)| {
            format!(r#"{{"ph":"M","name":"{what}",{place},"args":{{"name":{}}}}}"#, Text(name))
        })
    });
    let slices =
        spans.iter().enumerate().map(|(index, span)| slice(index, span, &places[span.row]));
    // A host wait starts before what it waits for ends, so an arrow to it would point backwards.
    let commands = spans.iter().filter(|span| span.kind != Kind::HostWait);
    let edges = commands
        .flat_map(|to| to.edges.iter().map(move |&(from, reason)| (&spans[from], to, reason)));
    let arrows = edges.enumerate().flat_map(|(id, (from, to, reason))| {
        // Each end has to lie within its slice.
        [(r#""s""#, from, from.start + from.length() / 2), (r#""f","bp":"e""#, to, to.start)].map(
            |(phase, span, time)| {
                format!(
                    r#"{{"ph":{phase},"id":{id},"cat":"edge","name":{},{},"ts":{}}}"#,
                    Text(reason),
                    places[span.row],
                    Micros(time)
                )
            },
        )
    });
    let events = array(names.chain(slices).chain(arrows).map(|event| format!("\n{event}")));
    format!(
        r#"{{"displayTimeUnit":"ns","otherData":{{"dropped":{dropped},"unfinished":{unfinished}}},"traceEvents":{events}}}"#
    )
}

fn slice(index: usize, span: &Span, place: &str) -> String {
    let Span { site, kind, bytes, .. } = span;
    let queue = span.queue.as_ref().map_or(String::new(), |it| {
        format!(r#","queue":{},"device":{}"#, Text(it), Text(it.device))
    });
    let edges = array(
        span.edges
            .iter()
            .map(|(from, reason)| format!(r#"{{"span":{from},"reason":{}}}"#, Text(reason))),
    );
    let location = Text(span.location());
    let arguments = format!(
        r#""span":{index},"site":{location}{queue},"bytes":{bytes},"enqueued":{},"edges":{edges}"#,
        Micros(span.enqueued)
    );
    let (name, start, length) = (Text(site.name), Micros(span.start), Micros(span.length()));
    format!(
        r#"{{"ph":"X","name":{name},"cat":"{kind:?}",{place},"ts":{start},"dur":{length},"args":{{{arguments}}}}}"#
    )
}
