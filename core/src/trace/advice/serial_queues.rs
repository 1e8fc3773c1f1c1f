//! Queues of a device that took turns, although their data did not make them. The estimate is their time,
//! less that of the busiest or of their longest chain of data.

use std::time::Duration;

use rustc_hash::FxHashSet;

use super::{Advice, Problem, grouped};
use crate::trace::path::{self, is_data};
use crate::trace::{Kind, QueueName, Span};

/// A queue with fewer launches, replays and copies is taken to be for setting up.
const MIN_COMMANDS: usize = 2;

/// The queues count as serial only if at least one part in this many of their time could overlap.
const PARTS: u32 = 10;

/// A command that does something: its index, and its queue.
type Work<'a> = (usize, &'a QueueName);

pub(super) fn find(spans: &[Span]) -> Vec<Advice> {
    let work = spans.iter().enumerate().filter(|(_, span)| span.is_work());
    let work = work.filter_map(|(index, span)| {
        span.queue.as_ref().map(|queue| (queue.device, (index, queue)))
    });
    grouped(work).into_values().filter_map(|of_device| judge(spans, of_device)).collect()
}

/// The queues with a command that ran beside one of another queue. `work` is in the order of its starts.
fn overlapping(spans: &[Span], work: &[Work<'_>]) -> FxHashSet<usize> {
    let (mut found, mut running) = (FxHashSet::default(), Vec::<Work<'_>>::new());
    for &(index, queue) in work {
        running.retain(|(other, _)| spans[*other].end > spans[index].start);
        let others = running.iter().filter(|(_, other)| other.number != queue.number);
        found.extend(others.flat_map(|(_, other)| [other.number, queue.number]));
        running.push((index, queue));
    }
    found
}

fn judge(spans: &[Span], mut work: Vec<Work<'_>>) -> Option<Advice> {
    work.sort_by_key(|(index, _)| spans[*index].start);
    let overlapping = overlapping(spans, &work);
    let alone = work.iter().filter(|(_, queue)| !overlapping.contains(&queue.number));
    let mut rivals = Vec::from_iter(grouped(alone.map(|&(index, queue)| (queue, index))));
    let is_main_work =
        |index: &usize| matches!(spans[*index].kind, Kind::Launch | Kind::Replay | Kind::Copy);
    rivals.retain(|(_, commands)| {
        commands.iter().filter(|it| is_main_work(it)).count() >= MIN_COMMANDS
    });
    rivals.sort_by_key(|(queue, _)| queue.number);
    let span = rivals.get(1)?.1.iter().copied().find(is_main_work)?;

    let busy = |(_, commands): &(_, Vec<usize>)| {
        commands.iter().map(|&it| spans[it].length()).sum::<Duration>()
    };
    let numbers = FxHashSet::from_iter(rivals.iter().map(|(queue, _)| queue.number));
    let is_theirs =
        |span: &Span| span.queue.as_ref().is_some_and(|queue| numbers.contains(&queue.number));
    let by_data =
        path::longest_among(spans, is_theirs, |_, reason| reason.is_some_and(is_data)).length;
    let total: Duration = rivals.iter().map(busy).sum();
    let lost = total.saturating_sub(rivals.iter().map(busy).max()?.max(by_data));

    let device = rivals[0].0.device;
    let names =
        Vec::from_iter(rivals.iter().take(4).map(|(queue, _)| queue.to_string())).join(", ");
    let names = if rivals.len() > 4 { names + " and others" } else { names };
    let text = format!(
        "is on one of {} queues of {device} that never ran at the same time ({names}); look for a wait between them, or kernels that each fill the device",
        rivals.len()
    );
    (!lost.is_zero() && lost >= total / PARTS).then_some(Advice {
        problem: Problem::SerialQueues,
        site: spans[span].site,
        lost,
        span,
        spans: rivals.into_iter().flat_map(|(_, commands)| commands).collect(),
        text,
    })
}
