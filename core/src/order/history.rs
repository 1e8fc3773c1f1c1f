//! The order that a program has asked for: queue order, wait lists and the host's own waits.
//!
//! Strict queues judge by this alone, so it never looks at what has completed. Every queue keeps
//! it, because a path from one strict command to another may lead through any. A command with no
//! wait list shares its predecessor's history and costs nothing here.

use std::cmp::Reverse;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, OnceLock, Weak};

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::failures::QueueFailures;

/// A history is flattened when it has grown by this much.
const MAX_GROWTH: usize = 128;

/// Commands numbered from one: those of a queue, or a single one of an out-of-order queue.
#[derive(Default)]
pub(crate) struct Chain {
    /// The host has waited for every command up to this one.
    observed: AtomicU64,
    /// A queue's name and failures are here because each command holds on to its chain anyway.
    name: Option<Arc<str>>,
    pub(crate) failures: Option<Box<QueueFailures>>,
}

impl Chain {
    pub(crate) fn of_queue(name: Option<Arc<str>>) -> Arc<Self> {
        Arc::new(Self { observed: AtomicU64::new(0), name, failures: Some(Box::default()) })
    }

    pub(crate) fn observe(&self, seq: u64) {
        self.observed.fetch_max(seq, Release);
    }

    fn is_observed(&self, seq: u64) -> bool {
        self.observed.load(Acquire) >= seq
    }
}

/// A chain's commands up to a number. Once the chain is gone, nobody can ask about them.
type Prefix = (Weak<Chain>, u64);

/// A command's position in the order. It outlives the command's work.
pub(crate) struct Stamp {
    queue: Arc<Chain>,
    pub(crate) seq: u64,
    /// Whether the command follows all those before it in its queue.
    covers_queue: bool,
    /// If not, the chain of it alone. That is made when it is first waited for.
    own: OnceLock<Arc<Chain>>,
    /// What else it follows.
    pub(crate) history: Option<Arc<History>>,
}

impl Stamp {
    #[inline]
    pub(crate) fn new(
        queue: Arc<Chain>,
        seq: u64,
        covers_queue: bool,
        history: Option<Arc<History>>,
    ) -> Self {
        Self { queue, seq, covers_queue, own: OnceLock::new(), history }
    }

    /// The position of a command that is in no queue.
    pub(crate) fn alone() -> Self {
        Self::new(Arc::default(), 1, true, None)
    }

    #[inline]
    pub(crate) fn queue(&self) -> *const Chain {
        Arc::as_ptr(&self.queue)
    }

    pub(crate) fn queue_name(&self) -> Option<&str> {
        self.queue.name.as_deref()
    }

    pub(super) fn failures(&self) -> Option<&QueueFailures> {
        self.queue.failures.as_deref()
    }

    /// It follows the commands of its queue before this number, by that queue's order.
    #[inline]
    pub(super) fn covered(&self) -> u64 {
        if self.covers_queue { self.seq } else { 0 }
    }

    /// Whether this follows `earlier` by the order of their queue.
    #[inline]
    pub(crate) fn follows_in_queue(&self, earlier: &Self) -> bool {
        self.queue() == earlier.queue() && self.covered() > earlier.seq
    }

    /// Whether anything has waited for this command alone.
    pub(crate) fn is_named(&self) -> bool {
        self.own.get().is_some()
    }

    /// Whether the host has waited for this command, or for one that follows it.
    #[inline]
    pub(crate) fn is_observed(&self) -> bool {
        self.queue.is_observed(self.seq) || self.own.get().is_some_and(|own| own.is_observed(1))
    }

    /// Notes that the host has waited for this command, and so for all that it follows.
    pub(crate) fn observe(&self) {
        History::observe(self.history.as_ref());
        let (chain, seq) = self.position();
        chain.observe(seq);
    }

    fn position(&self) -> (&Arc<Chain>, u64) {
        if self.covers_queue {
            (&self.queue, self.seq)
        } else {
            (self.own.get_or_init(Arc::default), 1)
        }
    }
}

/// A set of commands: some prefixes, and all that is in its parents.
pub(crate) struct History {
    prefixes: SmallVec<[Prefix; 1]>,
    parents: SmallVec<[Arc<History>; 2]>,
    /// The most links and prefixes on any path back to a flat ancestor. A sum over all paths would count shared
    /// ancestors again at every join, and flatten far too often.
    ///
    /// It is zero for a flat node, which has no parents, and whose prefixes are in the order of their chains' addresses.
    growth: usize,
    observed: AtomicBool,
}

impl History {
    /// The union of `histories`, and of `waits` with all that they follow.
    pub(crate) fn join<'a>(
        histories: impl IntoIterator<Item = &'a Arc<Self>>,
        waits: impl IntoIterator<Item = &'a Stamp>,
    ) -> Option<Arc<Self>> {
        let mut parents: SmallVec<[&Arc<Self>; 4]> = histories.into_iter().collect();
        let mut prefixes = SmallVec::<[Prefix; 1]>::new();
        for stamp in waits {
            // Even if it is observed: the thread that marked it may not have got to all of these yet.
            parents.extend(&stamp.history);
            if !stamp.is_observed() {
                let (chain, seq) = stamp.position();
                prefixes.push((Arc::downgrade(chain), seq));
            }
        }
        parents.retain(|parent| !parent.observed.load(Acquire));
        parents.sort_unstable_by_key(|parent| Arc::as_ptr(parent));
        parents.dedup_by_key(|parent| Arc::as_ptr(parent));
        if prefixes.is_empty() && parents.len() < 2 {
            return parents.pop().cloned();
        }
        let history = Self::new(prefixes, parents.into_iter().cloned().collect());
        Some(if history.growth > MAX_GROWTH { history.flattened() } else { history })
    }

    fn new(prefixes: SmallVec<[Prefix; 1]>, parents: SmallVec<[Arc<Self>; 2]>) -> Arc<Self> {
        let growth = parents.iter().map(|parent| parent.growth).max().unwrap_or(0)
            + parents.len()
            + prefixes.len();
        Arc::new(Self { prefixes, parents, growth, observed: AtomicBool::new(false) })
    }

    /// The same set as a few flat nodes, less what can no longer matter. This is what bounds memory.
    ///
    /// A flat ancestor is merged only with several times its own size, so a prefix is copied seldom.
    fn flattened(self: &Arc<Self>) -> Arc<Self> {
        let mut nodes = self.unobserved();
        nodes.sort_by_key(|node| (node.growth == 0, node.prefixes.len()));
        let (mut total, mut merged) = (0, 0);
        for (index, node) in nodes.iter().enumerate() {
            total += node.prefixes.len();
            if node.growth > 0 || 4 * node.prefixes.len() <= total {
                merged = index + 1;
            }
        }
        let matters =
            |(chain, seq): &&Prefix| chain.upgrade().is_some_and(|chain| !chain.is_observed(*seq));
        let all = nodes[..merged].iter().flat_map(|node| &node.prefixes);
        let mut prefixes = SmallVec::<[Prefix; 1]>::from_iter(all.filter(matters).cloned());
        prefixes.sort_unstable_by_key(|(chain, seq)| (chain.as_ptr(), Reverse(*seq)));
        prefixes.dedup_by_key(|(chain, _)| chain.as_ptr());
        let flat = Arc::new(Self {
            prefixes,
            parents: SmallVec::new(),
            growth: 0,
            observed: AtomicBool::new(false),
        });
        let parents = nodes[merged..].iter().copied().cloned().chain([flat]).collect();
        Arc::new(Self {
            prefixes: SmallVec::new(),
            parents,
            growth: 1,
            observed: AtomicBool::new(false),
        })
    }

    /// Notes that the host has waited for every command in `history`.
    pub(crate) fn observe(history: Option<&Arc<Self>>) {
        let Some(history) = history else { return };
        let nodes = history.unobserved();
        for (chain, seq) in nodes.iter().flat_map(|node| &node.prefixes) {
            chain.upgrade().inspect(|chain| chain.observe(*seq));
        }
        // Only now, since another thread that sees the flag looks no further.
        nodes.iter().for_each(|node| node.observed.store(true, Release));
    }

    /// This node and its ancestors, as far as the host has not waited for them.
    fn unobserved(self: &Arc<Self>) -> Vec<&Arc<Self>> {
        let mut seen = FxHashSet::default();
        let mut is_new =
            |node: &&Arc<Self>| !node.observed.load(Acquire) && seen.insert(Arc::as_ptr(node));
        let mut nodes = Vec::from_iter(Some(self).filter(&mut is_new));
        let mut next = 0;
        while let Some(&node) = nodes.get(next) {
            nodes.extend(node.parents.iter().filter(&mut is_new));
            next += 1;
        }
        nodes
    }
}

impl Drop for History {
    /// Frees ancestors in a loop: a line of them can be too long for the stack.
    fn drop(&mut self) {
        while let Some(parent) = self.parents.pop() {
            if let Some(mut parent) = Arc::into_inner(parent) {
                self.parents.append(&mut parent.parents);
            }
        }
    }
}

/// A history, indexed for questions. It leaves out some of what the host has waited for.
#[derive(Default)]
pub(crate) struct Reach<'a> {
    /// The longest prefix of each chain, in the nodes that are not flat.
    recent: FxHashMap<*const Chain, u64>,
    flat: Vec<&'a [Prefix]>,
}

impl<'a> Reach<'a> {
    pub(crate) fn of(history: Option<&'a Arc<History>>) -> Self {
        let mut reach = Self::default();
        for node in history.into_iter().flat_map(History::unobserved) {
            if node.growth == 0 {
                reach.flat.push(&node.prefixes);
                continue;
            }
            for (chain, seq) in &node.prefixes {
                let longest = reach.recent.entry(chain.as_ptr()).or_default();
                *longest = (*longest).max(*seq);
            }
        }
        reach
    }

    pub(crate) fn contains(&self, stamp: &Stamp) -> bool {
        self.reaches(stamp.queue(), stamp.seq)
            || stamp.own.get().is_some_and(|own| self.reaches(Arc::as_ptr(own), 1))
    }

    fn reaches(&self, chain: *const Chain, seq: u64) -> bool {
        let find = |prefixes: &&[Prefix]| {
            prefixes
                .binary_search_by_key(&chain, |(chain, _)| chain.as_ptr())
                .ok()
                .map(|index| prefixes[index].1)
        };
        self.recent
            .get(&chain)
            .copied()
            .into_iter()
            .chain(self.flat.iter().filter_map(find))
            .any(|longest| longest >= seq)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The next command of an out-of-order `queue`, with a wait list.
    fn after(queue: &Arc<Chain>, seq: u64, waits: &[&Stamp]) -> Stamp {
        Stamp::new(Arc::clone(queue), seq, false, History::join([], waits.iter().copied()))
    }

    #[test]
    fn a_long_chain_stays_small_and_remembers_what_can_still_be_named() {
        let queue = Arc::default();
        let (first, unrelated) = (after(&queue, 1, &[]), after(&queue, 2, &[]));
        let mut last = after(&queue, 3, &[&first]);
        for seq in 4..100_000 {
            last = after(&queue, seq, &[&last]);
        }
        let reach = Reach::of(last.history.as_ref());
        assert!(reach.contains(&first) && !reach.contains(&unrelated));
        let kept =
            reach.recent.len() + reach.flat.iter().map(|prefixes| prefixes.len()).sum::<usize>();
        assert!(kept <= MAX_GROWTH, "{kept} prefixes are kept");

        last.observe();
        assert!(first.is_observed() && !unrelated.is_observed());
    }
}
