//! Puts the spans of all devices and threads on the host's time axis.
//!
//! No driver tells how its clock relates to the host's. But a command cannot start before it is submitted,
//! nor end after it is retired, and over many commands those bounds leave little room.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use super::{Kind, QueueName, Row, Span, Trace};
use crate::info::DeviceSpec;
use crate::order::log::Log;
use crate::order::span::{self, Timing};

/// A stream or a thread, in the order of the rows: its device, its title and its number.
type Track = (Option<(&'static str, usize)>, &'static str, u64);

pub(super) fn trace(log: Log, started: Instant) -> Trace {
    let mut noted = Vec::from_iter(
        log.spans.iter().filter_map(|(span, _)| Some((&**span, span.timing.get()?))),
    );
    noted.sort_by_key(|(span, _)| span.id);
    let offsets = offsets(&noted, started);
    let (rows, row_of) = rows(&noted);
    let (mut spans, mut compilations) = (Vec::<Span>::new(), Vec::new());
    let (mut indices, mut queues, mut batches) =
        (FxHashMap::default(), FxHashMap::default(), FxHashMap::default());
    for &(span, timing) in &noted {
        let since_start = |time: Instant| time.saturating_duration_since(started);
        let enqueued = since_start(span.enqueued);
        let (start, length) = match *timing {
            Timing::Host { start, end, .. } => (since_start(start), end - start),
            Timing::Device { epoch, seconds: [start, end], .. } => {
                let [start, length] = [start + offsets[&(device_key(span), epoch)], end - start];
                (
                    Duration::try_from_secs_f64(start).unwrap_or_default(),
                    Duration::try_from_secs_f64(length).unwrap_or_default(),
                )
            }
            Timing::Passed(_, submitted) => (since_start(submitted), Duration::ZERO),
        };
        let edges = Vec::from_iter(
            span.edges.iter().filter_map(|(id, reason)| Some((*indices.get(id)?, *reason))),
        );
        // What is left of the clocks' error must not show an effect before its cause.
        let ready =
            edges.iter().map(|&(from, _): &(usize, _)| spans[from].end).max().unwrap_or_default();
        let start =
            if span.kind == Kind::HostWait { start } else { start.max(ready).max(enqueued) };
        let queue = span.queue.as_ref().map(|label| QueueName {
            number: number(&mut queues, label.number),
            name: label.name.clone(),
            device: label.device,
        });
        let span::Span { site, kind, bytes, thread, .. } = *span;
        let list = if kind == Kind::Compilation { &mut compilations } else { &mut spans };
        indices.insert(span.id, list.len());
        list.push(Span {
            site,
            kind,
            queue,
            row: row_of[&track(span, timing)],
            bytes,
            enqueued,
            start,
            end: start + length,
            edges,
            ends: span.ends.get().copied(),
            batch: span.batch.get().map(|first| number(&mut batches, *first)),
            thread,
        });
    }
    let unfinished = (log.spans.len() - noted.len()) as u64;
    Trace { spans, compilations, rows, dropped: log.dropped, unfinished }
}

/// Numbers ids from one, as they first appear.
fn number(known: &mut FxHashMap<u64, usize>, id: u64) -> usize {
    let next = known.len() + 1;
    *known.entry(id).or_insert(next)
}

fn device_key(span: &span::Span) -> Option<(&'static str, usize)> {
    span.queue.as_ref().map(|queue| (queue.device.backend, queue.device.index))
}

type Epoch = (Option<(&'static str, usize)>, u64);

/// What to add to a device's seconds in each epoch: as little as may be, and as near as may be to the last.
fn offsets(noted: &[(&span::Span, &Timing)], started: Instant) -> BTreeMap<Epoch, f64> {
    let mut ranges = BTreeMap::<Epoch, [f64; 2]>::new();
    for (span, timing) in noted {
        if let Timing::Device { epoch, seconds, bounds, .. } = timing {
            let [least, most] = [0, 1]
                .map(|i| bounds[i].saturating_duration_since(started).as_secs_f64() - seconds[i]);
            let range = ranges.entry((device_key(span), *epoch)).or_insert([least, most]);
            *range = [range[0].max(least), range[1].min(most)];
        }
    }
    let mut last: Option<(Epoch, f64)> = None;
    let choose = |(epoch, [least, most]): (Epoch, [f64; 2])| {
        let before =
            last.filter(|((device, _), _)| *device == epoch.0).map_or(least, |(_, offset)| offset);
        *last.insert((epoch, before.min(most).max(least)))
    };
    ranges.into_iter().map(choose).collect()
}

fn track(span: &span::Span, timing: &Timing) -> Track {
    match (timing, span.kind) {
        (Timing::Device { stream, .. } | Timing::Passed(stream, _), _) => {
            (device_key(span), "stream", stream.0 as u64)
        }
        (Timing::Host { thread, .. }, Kind::HostWait | Kind::Compilation) => {
            (None, "thread", *thread)
        }
        (Timing::Host { thread, .. }, Kind::HostTask) => (None, "tasks", *thread),
        (Timing::Host { thread, .. }, Kind::Launch | Kind::Replay) => (None, "runner", *thread),
        (Timing::Host { thread, .. }, _) => (None, "relay", *thread),
    }
}

/// The rows, numbered from one within each kind, and the index of each track's.
fn rows(noted: &[(&span::Span, &Timing)]) -> (Vec<Row>, BTreeMap<Track, usize>) {
    let mut indices =
        BTreeMap::from_iter(noted.iter().map(|(span, timing)| (track(span, timing), 0)));
    let (mut rows, mut counts) = (Vec::new(), FxHashMap::default());
    for (&(device, title, _), index) in &mut indices {
        let count: &mut usize = counts.entry((device, title)).or_default();
        (*count, *index) = (*count + 1, rows.len());
        rows.push(Row {
            device: device.map(|(backend, index)| DeviceSpec { backend, index }),
            name: format!("{title} {count}"),
        });
    }
    (rows, indices)
}
