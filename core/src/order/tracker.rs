//! For each byte of an allocation, its last writer and all readers since.
//!
//! A byte is marked as failed exactly when its last writer failed, so marks need no state of their
//! own: overwriting a range clears them.
//!
//! Where many commands would each follow the same many others, they follow one *join* instead: an empty command
//! that follows those.

use std::cell::Cell;
use std::ops::Range;
use std::sync::Arc;

use super::command::{Command, Edge};
use super::footprint::{Footprint, Mode, overlap};
use super::guards::Guards;
use super::range_map::RangeMap;
use super::readers::{MANY, MakeJoin, Readers};
use super::reason::Reason;
use crate::device::Device;

/// The number of wide reads that are remembered.
const MAX_WIDE_READS: usize = 8;

/// An earlier command that an access must follow.
pub(crate) struct Conflict<'a> {
    pub(crate) command: &'a Arc<Command>,
    pub(crate) reason: Reason,
    pub(crate) bytes: Range<usize>,
    /// False if it is listed only because it has not completed or is traced, which no verdict may depend on.
    pub(crate) remembered: bool,
}

/// A range with many writers that a device has read, and that has not been written since.
struct WideRead {
    bytes: Range<usize>,
    device: Option<&'static Device>,
    /// Made at the second read.
    join: Option<Arc<Command>>,
}

#[derive(Default)]
pub(crate) struct Tracker {
    writers: RangeMap<Arc<Command>>,
    readers: RangeMap<Readers>,
    /// The oldest first.
    wide_reads: Vec<WideRead>,
    /// The ranges that have been made or visited since the maps were last compacted, and how many that left.
    effort: Cell<usize>,
    compact_len: usize,
    pub(crate) guards: Guards,
}

impl Tracker {
    /// Visits every command that an access conflicts with: readers and then writers, each from the last bytes to the first.
    pub(crate) fn conflicts<'a>(
        &'a self,
        footprint: &Footprint,
        mode: Mode,
        mut visit: impl FnMut(Conflict<'a>),
    ) {
        for run in footprint.runs() {
            for (bytes, readers) in
                self.readers.overlapping(run.clone()).take_while(|_| mode.writes())
            {
                readers.for_each(|command, remembered| {
                    visit(Conflict {
                        command,
                        reason: Reason::WriteAfterRead,
                        bytes: bytes.clone(),
                        remembered,
                    });
                });
            }
            for (bytes, command) in self.writers_of(run) {
                visit(Conflict { command, reason: after_write(mode), bytes, remembered: true });
            }
        }
    }

    /// Visits enough commands that following those orders an access of `device` after all its conflicts.
    #[inline]
    pub(crate) fn predecessors(
        &self,
        footprint: &Footprint,
        mode: Mode,
        device: Option<&Device>,
        mut visit: impl FnMut(&Arc<Command>, Reason),
    ) {
        for run in footprint.runs() {
            if mode.writes() {
                for (_, readers) in self.readers.overlapping(run.clone()) {
                    readers.for_each_to_follow(|reader| visit(reader, Reason::WriteAfterRead));
                }
            }
            match self
                .wide_read(&run, device)
                .and_then(|index| self.wide_reads[index].join.as_ref())
            {
                Some(join) => visit(join, after_write(mode)),
                None => {
                    self.writers_of(run).for_each(|(_, writer)| visit(writer, after_write(mode)))
                }
            }
        }
    }

    #[inline]
    fn writers_of(
        &self,
        bytes: Range<usize>,
    ) -> impl Iterator<Item = (Range<usize>, &Arc<Command>)> {
        self.writers.overlapping(bytes).inspect(|_| self.effort.update(|effort| effort + 1))
    }

    #[inline]
    fn wide_read(&self, bytes: &Range<usize>, device: Option<&Device>) -> Option<usize> {
        self.wide_reads.iter().position(|known| known.bytes == *bytes && known.device == device)
    }

    /// Notes an access.
    #[inline]
    pub(crate) fn record(
        &mut self,
        footprint: &Footprint,
        mode: Mode,
        command: &Arc<Command>,
        make_join: MakeJoin<'_>,
    ) {
        for run in footprint.runs() {
            if mode.writes() {
                self.set_writer(&run, command, make_join);
            } else {
                self.add_reader(&run, command, make_join);
            }
        }
        // Compacting takes time in proportion to the maps, so it waits until as much has been spent on them.
        let len = self.writers.len() + self.readers.len();
        if len > MANY && (len > 2 * self.compact_len || self.effort.get() > 4 * len) {
            self.compact();
        }
    }

    /// Drops all that is known about some bytes, whose commands are all done.
    pub(crate) fn forget(&mut self, footprint: &Footprint) {
        for run in footprint.runs() {
            self.wide_reads.retain(|known| overlap(&known.bytes, &run).is_none());
            self.writers.take(&run, |_| {}).for_each(drop);
            self.readers.take(&run, Readers::thin).for_each(drop);
        }
    }

    #[inline]
    fn set_writer(&mut self, bytes: &Range<usize>, writer: &Arc<Command>, make_join: MakeJoin<'_>) {
        self.wide_reads.retain(|known| overlap(&known.bytes, bytes).is_none());
        match self.writers.exact(bytes) {
            Some(earlier) => *earlier = Arc::clone(writer),
            None => {
                self.writers.take(bytes, |_| {}).for_each(drop);
                self.writers.insert(bytes.clone(), Arc::clone(writer));
            }
        }
        if let Some(readers) = self.readers.exact(bytes) {
            readers.clear();
        } else if self.readers.len() > 0 {
            self.readers.take(bytes, |readers| readers.join_if_many(make_join)).for_each(drop);
        }
    }

    #[inline]
    fn add_reader(&mut self, bytes: &Range<usize>, reader: &Arc<Command>, make_join: MakeJoin<'_>) {
        if self.writers.len() > MANY {
            self.note_if_wide(bytes, reader.device, make_join);
        }
        if let Some(readers) = self.readers.exact(bytes) {
            return readers.push(reader);
        }
        let known = self.readers.take(bytes, |readers| readers.join_if_many(make_join));
        let (mut at, mut parts) = (bytes.start, Vec::new());
        for (part, readers) in known.filter(|(_, readers)| !readers.is_empty()) {
            parts.push((std::mem::replace(&mut at, part.end)..part.start, Readers::default()));
            parts.push((part, readers));
        }
        self.effort.update(|effort| effort + parts.len());
        for (part, mut readers) in parts.into_iter().chain([(at..bytes.end, Readers::default())]) {
            if !part.is_empty() {
                readers.push(reader);
                self.readers.insert(part, readers);
            }
        }
    }

    fn note_if_wide(
        &mut self,
        bytes: &Range<usize>,
        device: Option<&'static Device>,
        make_join: MakeJoin<'_>,
    ) {
        let mut writers = self.writers.overlapping(bytes.clone());
        if let Some(index) = self.wide_read(bytes, device) {
            let edges = writers.map(|(_, writer)| Edge {
                from: Arc::clone(writer),
                reason: Reason::ReadAfterWrite,
            });
            self.wide_reads[index].join.get_or_insert_with(|| make_join(edges.collect()));
        } else if writers.nth(MANY).is_some() {
            self.wide_reads.drain(..usize::from(self.wide_reads.len() == MAX_WIDE_READS));
            self.wide_reads.push(WideRead { bytes: bytes.clone(), device, join: None });
        }
    }

    /// Drops what the host has waited for, and joins neighbours that then say the same.
    fn compact(&mut self) {
        self.writers
            .compact(|writer| !writer.stamp.is_observed() || writer.has_failed(), Arc::ptr_eq);
        let still_matter = |readers: &mut Readers| {
            readers.thin();
            !readers.is_empty()
        };
        self.readers.compact(still_matter, Readers::is_same);
        self.compact_len = self.writers.len() + self.readers.len();
        self.effort.set(0);
    }
}

#[inline]
fn after_write(mode: Mode) -> Reason {
    if mode == Mode::Write { Reason::WriteAfterWrite } else { Reason::ReadAfterWrite }
}
