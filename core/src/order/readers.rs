//! The commands that have read a range since it was last written, in bounded memory.

use std::collections::VecDeque;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::command::{Command, Pending};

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
    pub(super) remembered: SmallVec<[Arc<Command>; 1]>,
    /// Others, which a writer must still follow.
    pub(super) forgotten: Option<Box<Pending>>,
    /// Traced ones that a later reader stands in for. A trace shows that a writer needs them too.
    pub(super) superseded: VecDeque<Arc<Command>>,
    thin_at: usize,
}

impl Readers {
    pub(super) fn push(&mut self, reader: &Arc<Command>) {
        if let Some(last) = self.remembered.last_mut()
            && (Arc::ptr_eq(last, reader) || reader.stamp.follows_in_queue(&last.stamp))
        {
            let earlier = std::mem::replace(last, Arc::clone(reader));
            if earlier.span.get().is_some() {
                self.superseded.drain(..usize::from(self.superseded.len() == PER_QUEUE));
                self.superseded.push_back(earlier);
            }
            return;
        }
        if self.remembered.len() >= self.thin_at.max(8) {
            self.thin();
        }
        self.remembered.push(Arc::clone(reader));
    }

    pub(super) fn is_empty(&self) -> bool {
        self.remembered.is_empty() && self.forgotten.iter().all(|rest| rest.iter().next().is_none())
    }

    /// Drops each reader that the host has waited for or that a later one stands in for.
    pub(super) fn thin(&mut self) {
        let mut newest = FxHashMap::default();
        let mut dropped_events = FxHashMap::default();
        let mut in_all = 0;
        let readers = std::mem::take(&mut self.remembered);
        for reader in readers.iter().rev().filter(|reader| !reader.stamp.is_observed()) {
            let stamp = &reader.stamp;
            if newest.entry(stamp.queue()).or_insert(stamp).follows_in_queue(stamp) {
                continue;
            }
            if !reader.has_handles() {
                let of_kind: &mut usize =
                    dropped_events.entry((stamp.queue(), stamp.is_named())).or_default();
                if *of_kind == PER_QUEUE || in_all == IN_ALL {
                    self.forgotten.get_or_insert_default().push(Arc::clone(reader));
                    continue;
                }
                (*of_kind, in_all) = (*of_kind + 1, in_all + 1);
            }
            self.remembered.push(Arc::clone(reader));
        }
        self.remembered.reverse();
        self.thin_at = 2 * self.remembered.len();
    }
}
