//! Works out the order within a graph as a queue would, and what the graph as a whole reads and writes.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::entry::Entry;
use crate::error::CallSite;
use crate::info::Order;
use crate::memory::{Access, Accesses};
use crate::order::{Command, Edge, Footprint, Mode, QueueOrder, Reason, Tracker};

/// A vertex that another follows: its index, why, and the follower's argument that makes it so.
pub(super) type Link = (usize, Reason, Option<&'static str>);

/// A vertex that does nothing gives way to its predecessors, unless it has more than this many. Then it
/// stays as a node, or each of its followers would need an edge from each of them.
const MAX_PASSED_ON: usize = 8;

/// An entry, or one of the trackers' joins.
pub(super) struct Vertex {
    pub(super) site: CallSite,
    pub(super) entry: Option<usize>,
    pub(super) is_node: bool,
    /// The earlier nodes that it has to follow, with none that others imply.
    pub(super) links: Vec<Link>,
    /// A bit for each earlier vertex that it follows.
    ancestors: Vec<u64>,
}

/// The vertices of some entries, each after those that it follows.
pub(super) fn order(entries: &[Entry]) -> Vec<Vertex> {
    let (chain, mut queue, mut trackers) =
        (Arc::default(), QueueOrder::new(Order::OutOfOrder), FxHashMap::<_, Tracker>::default());
    let (mut vertices, mut vertex_of_entry) = (Vec::new(), Vec::new());
    for (index, entry @ &Entry { site, role, .. }) in entries.iter().enumerate() {
        let mut links = Vec::from_iter(
            entry.waits.iter().map(|&wait| (vertex_of_entry[wait], Reason::WaitList, None)),
        );
        queue.predecessors(role, |earlier| {
            links.push((earlier.recorded_index(), Reason::QueueOrder, None))
        });
        for Access { allocation, footprint, mode, name, .. } in entry.accesses() {
            let add = |earlier: &Arc<Command>, reason: Reason| {
                links.push((earlier.recorded_index(), reason, Some(*name)))
            };
            trackers
                .entry(Arc::as_ptr(allocation))
                .or_default()
                .predecessors(footprint, *mode, None, add);
        }
        let command = Command::recorded(site, &chain, vertices.len());
        vertex_of_entry.push(vertices.len());
        vertices.push(vertex(&vertices, site, Some(index), !entry.nodes.is_empty(), links));
        queue.push(role, &command);
        let mut make_join = |edges: Vec<Edge>| {
            let links =
                edges.iter().map(|edge| (edge.from.recorded_index(), edge.reason, None)).collect();
            vertices.push(vertex(&vertices, CallSite { name: "join", ..site }, None, false, links));
            Command::recorded(site, &chain, vertices.len() - 1)
        };
        for Access { allocation, footprint, mode, .. } in entry.accesses() {
            trackers.entry(Arc::as_ptr(allocation)).or_default().record(
                footprint,
                *mode,
                &command,
                &mut make_join,
            );
        }
    }
    vertices
}

/// The vertex that comes after `earlier`, and follows `all`.
fn vertex(
    earlier: &[Vertex],
    site: CallSite,
    entry: Option<usize>,
    does_something: bool,
    all: Vec<Link>,
) -> Vertex {
    let mut links = Vec::new();
    for (from, reason, argument) in all {
        match earlier[from].is_node {
            true => links.push((from, reason, argument)),
            false => {
                links.extend(earlier[from].links.iter().map(|link| (link.0, reason, argument)))
            }
        }
    }
    // The latest first, and for each the data before what the program asked for.
    links.sort_by_key(|&(from, reason, argument)| {
        (Reverse(from), reason != Reason::ReadAfterWrite, argument.is_none())
    });
    let mut ancestors = vec![0u64; earlier.len().div_ceil(64)];
    links.retain(|&(from, ..)| {
        let is_new = ancestors[from / 64] >> (from % 64) & 1 == 0;
        if is_new {
            ancestors[from / 64] |= 1 << (from % 64);
            ancestors
                .iter_mut()
                .zip(&earlier[from].ancestors)
                .for_each(|(own, theirs)| *own |= theirs);
        }
        is_new
    });
    links.reverse();
    Vertex { site, entry, is_node: does_something || links.len() > MAX_PASSED_ON, links, ancestors }
}

/// The accesses of all entries, disjoint and in the order of [`Access::position`]. What the graph overwrites before it
/// reads it does not count as read.
pub(super) fn accesses(entries: &[Entry]) -> Accesses {
    let all = Vec::from_iter(entries.iter().flat_map(Entry::accesses));
    let ends = |(index, access): (usize, &&Access)| {
        let allocation = Arc::as_ptr(&access.allocation);
        access
            .footprint
            .runs()
            .flat_map(move |run| [run.start, run.end].map(|at| (allocation, at, index)))
    };
    let mut changes = Vec::from_iter(all.iter().enumerate().flat_map(ends));
    changes.sort_unstable();
    // The accesses that cover the bytes from one change to the next, and how many of those write.
    let (mut open, mut writers, mut merged) = (BTreeSet::new(), 0, Accesses::new());
    for [(allocation, start, index), (_, end, _)] in changes.array_windows().copied() {
        let is_opened = open.insert(index) || !open.remove(&index);
        writers += i32::from(all[index].mode.writes()) * if is_opened { 1 } else { -1 };
        let Some(&first) = open.first().filter(|_| start < end) else { continue };
        let mode = if all[first].mode == Mode::Read && writers > 0 {
            Mode::ReadWrite
        } else {
            all[first].mode
        };
        match merged.last_mut() {
            Some(last)
                if (last.position().0, last.footprint.span().end, last.mode)
                    == (allocation, start, mode) =>
            {
                last.footprint = Footprint::contiguous(last.footprint.span().start..end);
            }
            _ => merged.push(Access {
                footprint: Footprint::contiguous(start..end),
                mode,
                ..all[first].clone()
            }),
        }
    }
    merged
}
