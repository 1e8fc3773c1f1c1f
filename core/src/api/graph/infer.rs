//! Works out the order within a graph as a queue would, and what the graph as a whole reads and writes.

use std::cmp::Reverse;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::entry::Entry;
use crate::error::CallSite;
use crate::info::Order;
use crate::memory::{Access, Accesses};
use crate::order::{Command, Edge, Footprint, FootprintMap, Mode, QueueOrder, Reason, Tracker};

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
        let mut accesses = entry.accesses.clone();
        for access in accesses.iter_mut().filter(|access| !access.footprint.is_contiguous()) {
            if !trackers
                .entry(Arc::as_ptr(&access.allocation))
                .or_default()
                .admits(&access.footprint)
            {
                access.widen();
            }
        }
        for Access { allocation, footprint, mode, name, .. } in &accesses {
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
        vertices.push(vertex(&vertices, site, Some(index), entry.does_something, links));
        queue.push(role, &command);
        let mut make_join = |edges: Vec<Edge>| {
            let links =
                edges.iter().map(|edge| (edge.from.recorded_index(), edge.reason, None)).collect();
            vertices.push(vertex(&vertices, CallSite { name: "join", ..site }, None, false, links));
            Command::recorded(site, &chain, vertices.len() - 1)
        };
        for Access { allocation, footprint, mode, .. } in &accesses {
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
    let mut all = Vec::from_iter(entries.iter().flat_map(|entry| &entry.accesses));
    all.sort_by_key(|access| access.position().0);
    let mut merged = Accesses::new();
    all.chunk_by(|a, b| a.position().0 == b.position().0).for_each(|it| merge(it, &mut merged));
    merged.sort_by_key(Access::position);
    merged
}

/// Adds what these accesses to one allocation, in their order, come to.
fn merge(accesses: &[&Access], merged: &mut Accesses) {
    let (mut first, mut written) =
        (FootprintMap::<(Mode, &Access)>::default(), FootprintMap::default());
    for &access in accesses.iter().rev() {
        let mut exact = access.clone();
        let footprint = &access.footprint;
        if !footprint.is_contiguous()
            && first.effort(footprint).and(written.effort(footprint)).is_none()
        {
            exact.widen();
        }
        first.set(&exact.footprint, Some((exact.mode, access)), |_| {});
        if exact.mode.writes() {
            written.set(&exact.footprint, Some(()), |_| {});
        }
    }
    let (whole, mut read_first) = (Footprint::contiguous(0..usize::MAX), Vec::new());
    first.pieces(&whole, |piece, found| {
        read_first.extend(found.filter(|it| it.0 == Mode::Read).map(|it| (piece, it.1)))
    });
    for (piece, access) in read_first {
        let mut upgrade =
            |part: &Footprint| first.set(part, Some((Mode::ReadWrite, access)), |_| {});
        match piece.is_contiguous() || written.effort(&piece).is_some() {
            true => written
                .pieces(&piece, |part, found| found.into_iter().for_each(|()| upgrade(&part))),
            false => upgrade(&piece),
        }
    }
    first.compact(|_| true, |a, b| a.0 == b.0);
    first.pieces(&whole, |footprint, found| {
        merged.extend(found.map(|&(mode, access)| Access { footprint, mode, ..access.clone() }));
    });
}

/// For each roaming buffer among a graph's accesses, one that spans them all.
pub(super) fn roaming_spans(accesses: &[Access]) -> Vec<Access> {
    let of_buffers = accesses.chunk_by(|a, b| a.position().0 == b.position().0);
    let span = |all: &[Access]| {
        let end = all.iter().map(|access| access.footprint.span().end).max()?;
        let footprint = Footprint::contiguous(all[0].footprint.span().start..end);
        all[0].is_roaming().then(|| Access { footprint, ..all[0].clone() })
    };
    of_buffers.filter_map(span).collect()
}
