//! The order that a program has asked for: queue order, wait lists and the host's own waits.
//!
//! Strict queues judge by this alone, so it never looks at what has completed. Every queue keeps
//! it, because a path from one strict command to another may lead through any. A command with no
//! wait list shares its predecessor's history and costs nothing here.

use std::collections::hash_map::Entry;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, OnceLock, Weak};

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::ledger::Ledger;

/// A history is flattened when it has grown by this much, or by its own flat size if that is more.
const MIN_GROWTH: usize = 128;

/// Commands numbered from one: those of a queue, or a single one of an out-of-order queue.
#[derive(Default)]
pub(crate) struct Chain {
    /// The host has waited for every command up to this one.
    observed: AtomicU64,
    /// Present for a queue. It is here because each command holds on to its chain anyway.
    pub(crate) ledger: Option<Box<Ledger>>,
}

impl Chain {
    pub(crate) fn of_queue(name: Option<Arc<str>>) -> Arc<Self> {
        Arc::new(Self { observed: AtomicU64::new(0), ledger: Some(Box::new(Ledger::new(name))) })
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

    pub(crate) fn queue(&self) -> *const Chain {
        Arc::as_ptr(&self.queue)
    }

    pub(crate) fn ledger(&self) -> Option<&Ledger> {
        self.queue.ledger.as_deref()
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
    /// The most links and prefixes on any path back to a flattened ancestor. A sum over all paths
    /// would count shared ancestors again at every join, and flatten far too often.
    growth: usize,
    /// The most prefixes in a flattened ancestor.
    flat_size: usize,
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
        let history = Self {
            growth: parents.iter().map(|p| p.growth).max().unwrap_or(0)
                + parents.len()
                + prefixes.len(),
            flat_size: parents.iter().map(|p| p.flat_size).max().unwrap_or(0),
            prefixes,
            parents: parents.into_iter().cloned().collect(),
            observed: AtomicBool::new(false),
        };
        let overgrown = history.growth > history.flat_size.max(MIN_GROWTH);
        Some(Arc::new(if overgrown { history.flattened() } else { history }))
    }

    /// The same set as one node, less what can no longer matter. This is what bounds memory.
    fn flattened(&self) -> Self {
        let matters =
            |(chain, seq): &Prefix| chain.upgrade().is_some_and(|chain| !chain.is_observed(*seq));
        let prefixes: SmallVec<_> = Reach::of(Some(self)).0.into_values().filter(matters).collect();
        let (flat_size, observed) = (prefixes.len(), AtomicBool::new(false));
        Self { prefixes, parents: SmallVec::new(), growth: 0, flat_size, observed }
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
    fn unobserved(&self) -> Vec<&Self> {
        let mut seen = FxHashSet::default();
        let mut is_new =
            |node: &&Self| !node.observed.load(Acquire) && seen.insert(std::ptr::from_ref(*node));
        let mut nodes: Vec<&Self> = Some(self).filter(&mut is_new).into_iter().collect();
        let mut next = 0;
        while let Some(&node) = nodes.get(next) {
            nodes.extend(node.parents.iter().map(|parent| &**parent).filter(&mut is_new));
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
pub(crate) struct Reach(FxHashMap<*const Chain, Prefix>);

impl Reach {
    pub(crate) fn of(history: Option<&History>) -> Self {
        let mut longest = FxHashMap::<*const Chain, Prefix>::default();
        for prefix in
            history.into_iter().flat_map(History::unobserved).flat_map(|node| &node.prefixes)
        {
            match longest.entry(prefix.0.as_ptr()) {
                Entry::Occupied(mut known) => known.get_mut().1 = known.get().1.max(prefix.1),
                Entry::Vacant(slot) => drop(slot.insert(prefix.clone())),
            }
        }
        Self(longest)
    }

    pub(crate) fn contains(&self, stamp: &Stamp) -> bool {
        self.0.get(&stamp.queue()).is_some_and(|(_, seq)| *seq >= stamp.seq)
            || stamp.own.get().is_some_and(|own| self.0.contains_key(&Arc::as_ptr(own)))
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
        let reach = Reach::of(last.history.as_deref());
        assert!(reach.contains(&first) && !reach.contains(&unrelated));
        assert!(reach.0.len() <= MIN_GROWTH, "{} prefixes are kept", reach.0.len());

        last.observe();
        assert!(first.is_observed() && !unrelated.is_observed());
    }
}
