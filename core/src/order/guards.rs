//! The ranges of an allocation that the host has borrowed.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ops::Range;

use super::footprint::{Footprint, Mode};
use crate::error::{CallSite, Error, Result};

pub(crate) struct Guard {
    pub(crate) bytes: Range<usize>,
    pub(crate) mode: Mode,
    pub(crate) site: CallSite,
}

/// Read guards may overlap each other. Among ranges of about one length, only neighbours by their starts can overlap. So
/// ranges are sorted by the logarithm of their length first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    only_reads: bool,
    log_len: u32,
    start: usize,
    end: usize,
}

impl Guard {
    fn key(&self) -> Option<Key> {
        let Range { start, end } = self.bytes;
        let log_len = self.bytes.len().checked_ilog2()?;
        Some(Key { only_reads: !self.mode.writes(), log_len, start, end })
    }
}

/// Each range, with the calls that have borrowed it.
#[derive(Default)]
pub(crate) struct Guards(BTreeMap<Key, Vec<CallSite>>);

impl Guards {
    pub(crate) fn add(&mut self, guard: &Guard) {
        if let Some(key) = guard.key() {
            self.0.entry(key).or_default().push(guard.site);
        }
    }

    pub(crate) fn remove(&mut self, guard: &Guard) {
        let Some(Entry::Occupied(mut sites)) = guard.key().map(|key| self.0.entry(key)) else {
            return;
        };
        if let Some(index) = sites.get().iter().rposition(|site| *site == guard.site) {
            sites.get_mut().swap_remove(index);
        }
        if sites.get().is_empty() {
            sites.remove();
        }
    }

    /// Refuses an access that conflicts with a guard.
    #[inline]
    pub(crate) fn check(&self, footprint: &Footprint, mode: Mode, command: CallSite) -> Result<()> {
        if self.0.is_empty() {
            return Ok(());
        }
        let conflict = self.conflict(footprint, mode);
        conflict.map_or(Ok(()), |(guard, bytes)| Err(Error::Guarded { command, guard, bytes }))
    }

    fn conflict(&self, footprint: &Footprint, mode: Mode) -> Option<(CallSite, Range<usize>)> {
        let span = footprint.span();
        let next_length = |key: &Key| {
            let longer = Key { log_len: key.log_len + 1, start: 0, end: 0, ..*key };
            self.0.range(longer..).next().map(|(key, _)| *key)
        };
        let lengths = std::iter::successors(self.0.keys().next().copied(), next_length);
        lengths.take_while(|key| mode.writes() || !key.only_reads).find_map(|length| {
            let at = |start: usize| Key { start, end: 0, ..length };
            let near =
                self.0.range(at(span.start.saturating_sub(2 << length.log_len))..at(span.end));
            near.rev().find_map(|(key, sites)| {
                Some((
                    *sites.first()?,
                    footprint.within(&(key.start..key.end)).first()?.first_run(),
                ))
            })
        })
    }
}
