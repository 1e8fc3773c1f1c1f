//! Works out the order within a graph, and what the graph as a whole reads and writes.

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::recorder::Entry;
use crate::allocation::{Access, Accesses};
use crate::order::{Command, Mode, Reason, Tracker};
use crate::sort;

/// An entry that another follows: its index, why, and the follower's argument that makes it so.
pub(super) type Link = (usize, Reason, Option<&'static str>);

/// An entry that does nothing gives way to its predecessors, unless it has more than this many. Then it
/// stays as a node, or each of its followers would need an edge from each of them.
const MAX_PASSED_ON: usize = 8;

pub(super) fn is_node(entry: &Entry, links: &[Link]) -> bool {
    !entry.parts.is_empty() || links.len() > MAX_PASSED_ON
}

/// How a graph uses one allocation.
struct Usage<'a> {
    any: &'a Access,
    tracker: Tracker,
    /// The ranges that it reads before it has written them, and those that it writes.
    ranges: [Vec<Range<usize>>; 2],
}

/// For each entry, the earlier nodes that it has to follow directly; and the accesses of all.
pub(super) fn infer(entries: &[Entry]) -> (Vec<Vec<Link>>, Accesses) {
    let (chain, mut positions, mut usages) = (Arc::default(), FxHashMap::default(), Vec::new());
    let mut order = Order::default();
    for (index, entry) in entries.iter().enumerate() {
        let mut links =
            Vec::from_iter(entry.asked.iter().map(|&(from, reason)| (from, reason, None)));
        let command = Command::recorded(entry.site, &chain, index);
        for access in entry.touches() {
            let position = *positions.entry(Arc::as_ptr(&access.allocation)).or_insert_with(|| {
                usages.push(Usage {
                    any: access,
                    tracker: Tracker::default(),
                    ranges: Default::default(),
                });
                usages.len() - 1
            });
            usages[position].add(access, &command, &mut links);
        }
        order.push(links, entries);
    }
    (order.links, usages.into_iter().flat_map(Usage::into_accesses).collect())
}

impl Usage<'_> {
    fn add(&mut self, access: &Access, command: &Arc<Command>, links: &mut Vec<Link>) {
        let ([inputs, outputs], mut unwritten) = (&mut self.ranges, access.bytes.clone());
        self.tracker.conflicts(&access.bytes, access.mode, |found| {
            links.push((found.command.recorded_index(), found.reason, Some(access.name)));
            // The tracker goes from the last bytes to the first, and skips those that have no writer.
            if found.reason == Reason::ReadAfterWrite {
                inputs.push(found.bytes.end..unwritten.end);
                unwritten.end = found.bytes.start;
            }
        });
        inputs.extend((access.mode != Mode::Write).then_some(unwritten));
        outputs.extend(access.mode.writes().then(|| access.bytes.clone()));
        self.tracker.record(&access.bytes, access.mode, command);
    }

    /// Disjoint ones. What the graph overwrites before it reads it does not count as read.
    fn into_accesses(self) -> Vec<Access> {
        let ends = |kind: usize| {
            self.ranges[kind].iter().flat_map(move |it| [(it.start, kind, 1), (it.end, kind, -1)])
        };
        let mut changes = Vec::from_iter(ends(0).chain(ends(1)));
        sort::by_key(&mut changes, |it| *it);
        let (mut accesses, mut open) = (Vec::<Access>::new(), [0; 2]);
        for [(start, kind, change), (end, ..)] in changes.array_windows().copied() {
            open[kind] += change;
            let mode = match open.map(|count| count > 0) {
                _ if start == end => continue,
                [false, false] => continue,
                [true, false] => Mode::Read,
                [false, true] => Mode::Write,
                [true, true] => Mode::ReadWrite,
            };
            match accesses.last_mut() {
                Some(last) if last.bytes.end == start && last.mode == mode => last.bytes.end = end,
                _ => accesses.push(Access { bytes: start..end, mode, ..self.any.clone() }),
            }
        }
        accesses
    }
}

/// An order with no edge that others imply.
#[derive(Default)]
struct Order {
    links: Vec<Vec<Link>>,
    /// For each entry, a bit for each earlier one that it follows.
    ancestors: Vec<Vec<u64>>,
}

impl Order {
    /// Adds the next entry.
    fn push(&mut self, all: Vec<Link>, entries: &[Entry]) {
        let mut links = Vec::new();
        for (from, reason, argument) in all {
            match !is_node(&entries[from], &self.links[from]) {
                true => {
                    links.extend(self.links[from].iter().map(|link| (link.0, reason, argument)))
                }
                false => links.push((from, reason, argument)),
            }
        }
        // The latest first, and for each the data before what the program asked for.
        sort::by_key(&mut links, |&(from, reason, argument)| {
            (std::cmp::Reverse(from), reason != Reason::ReadAfterWrite, argument.is_none())
        });
        let mut ancestors = vec![0u64; self.links.len().div_ceil(64)];
        links.retain(|&(from, ..)| {
            let is_new = ancestors[from / 64] >> (from % 64) & 1 == 0;
            if is_new {
                ancestors[from / 64] |= 1 << (from % 64);
                ancestors
                    .iter_mut()
                    .zip(&self.ancestors[from])
                    .for_each(|(own, theirs)| *own |= theirs);
            }
            is_new
        });
        links.reverse();
        self.links.push(links);
        self.ancestors.push(ancestors);
    }
}
