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
use super::footprint::{Footprint, Mode};
use super::footprint_map::FootprintMap;
use super::guards::Guards;
use super::readers::{MANY, MakeJoin, Readers};
use super::reason::Reason;
use crate::device::Device;

/// The number of wide reads that are remembered.
const MAX_WIDE_READS: usize = 8;

/// An earlier command that an access must follow.
pub(crate) struct Conflict<'a> {
    pub(crate) command: &'a Arc<Command>,
    pub(crate) reason: Reason,
    /// Some that both touch.
    pub(crate) bytes: Range<usize>,
    /// False if it is listed only because it has not completed or is traced, which no verdict may depend on.
    pub(crate) remembered: bool,
}

/// Bytes with many writers that a device has read, and that have not been written since.
struct WideRead {
    bytes: Footprint,
    device: Option<&'static Device>,
    /// Made at the second read.
    join: Option<Arc<Command>>,
}

#[derive(Default)]
pub(crate) struct Tracker {
    writers: FootprintMap<Arc<Command>>,
    readers: FootprintMap<Readers>,
    /// The oldest first.
    wide_reads: Vec<WideRead>,
    /// The ranges that have been made or visited since the maps were last compacted, and how many that left.
    effort: Cell<usize>,
    compact_len: usize,
    pub(crate) guards: Guards,
}

impl Tracker {
    /// Whether a strided footprint fits the earlier ones well enough to be tracked exactly.
    pub(crate) fn admits(&mut self, footprint: &Footprint) -> bool {
        let effort =
            |it: &Self| Some(it.writers.effort(footprint)? + it.readers.effort(footprint)?);
        // Many old ranges would cut it into as many pieces, which would then outlast them.
        match effort(self) {
            Some(effort) if effort <= MANY || 2 * effort < self.len() => true,
            _ => {
                self.compact();
                effort(self).is_some()
            }
        }
    }

    /// Visits every command that an access conflicts with: readers and then writers, each from the last bytes to the first.
    pub(crate) fn conflicts<'a>(
        &'a self,
        footprint: &Footprint,
        mode: Mode,
        mut visit: impl FnMut(Conflict<'a>),
    ) {
        if mode.writes() {
            self.readers.overlapping(footprint, |bytes, readers| {
                readers.for_each(|command, remembered| {
                    let (reason, bytes) = (Reason::WriteAfterRead, bytes.clone());
                    visit(Conflict { command, reason, bytes, remembered });
                });
            });
        }
        self.writers_of(footprint, |bytes, command| {
            visit(Conflict { command, reason: after_write(mode), bytes, remembered: true });
        });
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
        if mode.writes() {
            self.readers.overlapping(footprint, |_, readers| {
                readers.for_each_to_follow(|reader| visit(reader, Reason::WriteAfterRead));
            });
        }
        let wide_read = self.wide_read(footprint, device);
        match wide_read.and_then(|index| self.wide_reads[index].join.as_ref()) {
            Some(join) => visit(join, after_write(mode)),
            None => self.writers_of(footprint, |_, writer| visit(writer, after_write(mode))),
        }
    }

    #[inline]
    fn writers_of<'a>(
        &'a self,
        footprint: &Footprint,
        mut visit: impl FnMut(Range<usize>, &'a Arc<Command>),
    ) {
        self.writers.overlapping(footprint, |bytes, writer| {
            self.effort.update(|effort| effort + 1);
            visit(bytes, writer);
        });
    }

    #[inline]
    fn wide_read(&self, bytes: &Footprint, device: Option<&Device>) -> Option<usize> {
        self.wide_reads.iter().position(|known| known.bytes == *bytes && known.device == device)
    }

    #[inline]
    fn len(&self) -> usize {
        self.writers.len() + self.readers.len()
    }

    /// Notes an access that is not empty.
    #[inline]
    pub(crate) fn record(
        &mut self,
        footprint: &Footprint,
        mode: Mode,
        command: &Arc<Command>,
        make_join: MakeJoin<'_>,
    ) {
        if mode.writes() {
            self.set_writer(footprint, command, make_join);
        } else {
            self.add_reader(footprint, command, make_join);
        }
        // Compacting takes time in proportion to the maps, so it waits until as much has been spent on them.
        let len = self.len();
        if len > MANY && (len > 2 * self.compact_len || self.effort.get() > 4 * len) {
            self.compact();
        }
    }

    /// Drops all that is known about some bytes, whose commands are all done.
    pub(crate) fn forget(&mut self, footprint: &Footprint) {
        self.wide_reads.retain(|known| !known.bytes.overlaps(footprint));
        self.writers.set(footprint, None, |_| {});
        self.readers.set(footprint, None, Readers::thin);
    }

    #[inline]
    fn set_writer(&mut self, bytes: &Footprint, writer: &Arc<Command>, make_join: MakeJoin<'_>) {
        if !self.wide_reads.is_empty() {
            self.wide_reads.retain(|known| !known.bytes.overlaps(bytes));
        }
        match self.writers.exact(bytes) {
            Some(earlier) => *earlier = Arc::clone(writer),
            None => self.writers.set(bytes, Some(Arc::clone(writer)), |_| {}),
        }
        if let Some(readers) = self.readers.exact(bytes) {
            readers.clear();
        } else if self.readers.len() > 0 {
            self.readers.set(bytes, None, |readers| readers.join_if_many(make_join));
        }
    }

    #[inline]
    fn add_reader(&mut self, bytes: &Footprint, reader: &Arc<Command>, make_join: MakeJoin<'_>) {
        if self.writers.len() > MANY {
            self.note_if_wide(bytes, reader.device, make_join);
        }
        if let Some(readers) = self.readers.exact(bytes) {
            return readers.push(reader);
        }
        let add = |readers: Option<Readers>| {
            self.effort.update(|effort| effort + 2 * usize::from(readers.is_some()));
            let mut readers = readers.unwrap_or_default();
            readers.push(reader);
            Some(readers)
        };
        self.readers.update(bytes, add, |readers| readers.join_if_many(make_join));
    }

    fn note_if_wide(
        &mut self,
        bytes: &Footprint,
        device: Option<&'static Device>,
        make_join: MakeJoin<'_>,
    ) {
        let Some(index) = self.wide_read(bytes, device) else {
            let mut writers = 0;
            self.writers.overlapping(bytes, |_, _| writers += 1);
            if writers > MANY {
                self.wide_reads.drain(..usize::from(self.wide_reads.len() == MAX_WIDE_READS));
                self.wide_reads.push(WideRead { bytes: bytes.clone(), device, join: None });
            }
            return;
        };
        self.wide_reads[index].join.get_or_insert_with(|| {
            let mut edges = Vec::new();
            self.writers.overlapping(bytes, |_, writer| {
                edges.push(Edge { from: Arc::clone(writer), reason: Reason::ReadAfterWrite });
            });
            make_join(edges)
        });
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
        self.compact_len = self.len();
        self.effort.set(0);
    }
}

#[inline]
fn after_write(mode: Mode) -> Reason {
    if mode == Mode::Write { Reason::WriteAfterWrite } else { Reason::ReadAfterWrite }
}
