//! The commands that have read a range since it was last written, in bounded memory.

use std::collections::VecDeque;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::command::{Command, Edge, Pending, Role};
use super::reason::Reason;

/// More commands than this are worth a join.
pub(super) const MANY: usize = 64;

/// Makes a join with these edges.
pub(super) type MakeJoin<'a> = &'a mut dyn FnMut(Vec<Edge>) -> Arc<Command>;

/// How many readers whose events were dropped are remembered for each queue: this many that were
/// in a wait list, and this many that were not.
///
/// Forgetting the older ones hides a hazard from a strict queue only if the program has waited for
/// each of the newer ones singly. The command is then accepted, and still ordered by its data.
const PER_QUEUE: usize = 128;

/// The same for all queues together.
const IN_ALL: usize = 4096;

#[derive(Clone, Default)]
pub(super) struct Readers {
    /// Those that a strict queue may name, oldest first. Completion never changes this list.
    remembered: SmallVec<[Arc<Command>; 1]>,
    others: Option<Box<Others>>,
    thin_at: usize,
}

#[derive(Clone, Default)]
struct Others {
    /// Those that a writer must still follow.
    forgotten: Pending,
    /// Traced ones that a later reader stands in for. A trace shows that a writer needs them too.
    superseded: VecDeque<Arc<Command>>,
    /// Older ones that are remembered, and for which a join among the forgotten ones stands in.
    joined: Option<Arc<[Arc<Command>]>>,
}

impl Readers {
    #[inline]
    pub(super) fn push(&mut self, reader: &Arc<Command>) {
        if reader.role == Role::Move {
            return self.others.get_or_insert_default().forgotten.push(Arc::clone(reader));
        }
        if let Some(last) = self.remembered.last_mut()
            && (reader.stamp.follows_in_queue(&last.stamp) || Arc::ptr_eq(last, reader))
        {
            let earlier = std::mem::replace(last, Arc::clone(reader));
            if earlier.span.get().is_some() {
                self.keep_for_trace(earlier);
            }
            return;
        }
        if self.remembered.len() >= self.thin_at.max(8) {
            self.thin();
        }
        self.remembered.push(Arc::clone(reader));
    }

    #[cold]
    fn keep_for_trace(&mut self, reader: Arc<Command>) {
        let superseded = &mut self.others.get_or_insert_default().superseded;
        superseded.drain(..usize::from(superseded.len() == PER_QUEUE));
        superseded.push_back(reader);
    }

    /// Visits each with whether it is remembered: those that are first, and the newest first.
    pub(super) fn for_each<'a>(&'a self, mut visit: impl FnMut(&'a Arc<Command>, bool)) {
        let joined =
            self.others.iter().flat_map(|others| others.joined.as_deref().unwrap_or_default());
        self.remembered.iter().rev().chain(joined.rev()).for_each(|reader| visit(reader, true));
        self.unremembered().for_each(|reader| visit(reader, false));
    }

    /// Visits those that a writer needs an edge from.
    #[inline]
    pub(super) fn for_each_to_follow(&self, visit: impl FnMut(&Arc<Command>)) {
        self.remembered.iter().rev().chain(self.unremembered()).for_each(visit);
    }

    #[inline]
    fn unremembered(&self) -> impl Iterator<Item = &Arc<Command>> {
        self.others.iter().flat_map(|others| others.forgotten.iter().chain(&others.superseded))
    }

    /// Has a join stand in for them if they are many, which makes them cheap to clone and to follow.
    pub(super) fn join_if_many(&mut self, make_join: MakeJoin<'_>) {
        if self.remembered.iter().chain(self.unremembered()).nth(MANY).is_none() {
            return;
        }
        let (mut edges, mut others) = (Vec::new(), Others::default());
        self.for_each_to_follow(|reader| {
            edges.push(Edge { from: Arc::clone(reader), reason: Reason::WriteAfterRead })
        });
        others.forgotten.push(make_join(edges));
        let older = self.others.take().and_then(|others| others.joined);
        self.remembered.insert_many(0, older.iter().flat_map(|older| older.iter().cloned()));
        self.thin();
        others.joined = Some(self.remembered.drain(..).collect());
        *self = Self { others: Some(Box::new(others)), ..Self::default() };
    }

    pub(super) fn is_same(&self, other: &Self) -> bool {
        let both = [self, other];
        let [own, theirs] = both.map(|readers| readers.remembered.iter().map(Arc::as_ptr));
        both.iter().all(|readers| readers.others.is_none()) && own.eq(theirs)
    }

    /// It keeps a little room, for the readers of the next write.
    #[inline]
    pub(super) fn clear(&mut self) {
        if self.others.is_some() || self.remembered.capacity() > 16 {
            *self = Self::default();
        } else if !self.remembered.is_empty() {
            self.remembered.clear();
            self.thin_at = 0;
        }
    }

    /// Whether a writer has none of them to follow.
    pub(super) fn is_empty(&self) -> bool {
        self.remembered.is_empty() && self.others.is_none()
    }

    /// Drops each reader that the host has waited for or that a later one stands in for.
    pub(super) fn thin(&mut self) {
        // A queue's readers come in runs, so the maps are used only where the queue changes.
        let (mut queues, mut in_all) = (FxHashMap::<_, OfQueue>::default(), 0);
        let mut readers = std::mem::take(&mut self.remembered);
        let mut current = (std::ptr::null(), OfQueue::default());
        for reader in readers.drain(..).rev().filter(|reader| !reader.stamp.is_observed()) {
            let stamp = &reader.stamp;
            if current.0 != stamp.queue() {
                queues.insert(current.0, current.1);
                current = (stamp.queue(), queues.get(&stamp.queue()).copied().unwrap_or_default());
            }
            let OfQueue { covered, dropped_events } = &mut current.1;
            if stamp.seq < *covered.get_or_insert_with(|| stamp.covered()) {
                continue;
            }
            if !reader.has_handles() {
                let of_kind = &mut dropped_events[usize::from(stamp.is_named())];
                if *of_kind == PER_QUEUE || in_all == IN_ALL {
                    self.others.get_or_insert_default().forgotten.push(reader);
                    continue;
                }
                (*of_kind, in_all) = (*of_kind + 1, in_all + 1);
            }
            self.remembered.push(reader);
        }
        self.remembered.reverse();
        self.thin_at = 2 * self.remembered.len();
        self.others.take_if(|others| {
            others
                .joined
                .take_if(|joined| joined.iter().rev().all(|reader| reader.stamp.is_observed()));
            let is_traced = !others.superseded.is_empty() && !self.remembered.is_empty();
            others.joined.is_none() && others.forgotten.iter().next().is_none() && !is_traced
        });
    }
}

/// What thinning has found among the newer readers of one queue.
#[derive(Clone, Copy, Default)]
struct OfQueue {
    /// The newest stands in for the commands before this number.
    covered: Option<u64>,
    /// How many with no event are kept: that were in no wait list, and that were in one.
    dropped_events: [usize; 2],
}
