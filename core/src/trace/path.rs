//! The critical path: the longest chain of commands, by their edges and the host's waits between them.
//!
//! It counts only the time that commands ran. How late the host was to enqueue them is left out, since
//! tracing itself changes that.

use std::time::Duration;

use rustc_hash::FxHashMap;

use super::{Kind, Span};
use crate::order::Reason;

/// What a span waits for last: that span's index, and why, unless it is a wait of the enqueueing thread.
pub(super) type Cause = (usize, Option<Reason>);

pub(super) struct Path {
    /// The indices of its spans, the last first.
    pub(super) spans: Vec<usize>,
    /// For every span of the trace, on the path or not.
    pub(super) causes: Vec<Option<Cause>>,
    pub(super) length: Duration,
}

pub(super) fn is_data(reason: Reason) -> bool {
    !matches!(reason, Reason::QueueOrder | Reason::WaitList)
}

/// The path if only those edges into a span hold for which `holds` does, and host waits only if it holds for `None`.
pub(super) fn longest(spans: &[Span], holds: impl Fn(&Span, Option<Reason>) -> bool) -> Path {
    longest_among(spans, |_| true, holds)
}

/// The same, if only the spans for which `counts` holds take any time.
pub(super) fn longest_among(
    spans: &[Span],
    counts: impl Fn(&Span) -> bool,
    holds: impl Fn(&Span, Option<Reason>) -> bool,
) -> Path {
    let (mut ends, mut causes) = (Vec::<Duration>::new(), Vec::new());
    let mut last_waits = FxHashMap::default();
    for (index, span) in spans.iter().enumerate() {
        let edges = span.edges.iter().map(|&(from, reason)| (from, Some(reason)));
        let edges = edges
            .chain(last_waits.get(&span.thread).map(|&wait| (wait, None)))
            .filter(|(_, reason)| holds(span, *reason));
        // Of equals, data is the better reason, and then the host's wait.
        let cause: Option<Cause> = edges.max_by_key(|&(from, reason)| {
            (ends[from], reason.is_some_and(is_data), reason.is_none())
        });
        let length = if span.is_work() && counts(span) { span.length() } else { Duration::ZERO };
        ends.push(cause.map_or(length, |(from, _)| ends[from] + length));
        causes.push(cause);
        if span.kind == Kind::HostWait {
            last_waits.insert(span.thread, index);
        }
    }
    let last = (0..spans.len()).max_by_key(|&index| ends[index]);
    let on_path =
        std::iter::successors(last, |&index| causes[index].map(|(from, _)| from)).collect();
    Path { spans: on_path, causes, length: last.map_or(Duration::ZERO, |last| ends[last]) }
}
