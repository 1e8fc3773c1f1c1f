//! For each byte of an allocation, its last writer and all readers since.
//!
//! A byte is marked as failed exactly when its last writer failed, so marks need no state of their
//! own: overwriting a range clears them.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::command::{Command, Reason};
use super::readers::Readers;
use crate::error::{CallSite, Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    Read,
    /// Replaces every byte.
    Write,
    ReadWrite,
}

impl Mode {
    pub(crate) fn writes(self) -> bool {
        self != Self::Read
    }
}

/// The bytes that two ranges share, if any.
pub(crate) fn overlap(a: &Range<usize>, b: &Range<usize>) -> Option<Range<usize>> {
    Some(a.start.max(b.start)..a.end.min(b.end)).filter(|shared| !shared.is_empty())
}

/// An earlier command that an access must follow.
pub(crate) struct Conflict<'a> {
    pub(crate) command: &'a Arc<Command>,
    pub(crate) reason: Reason,
    pub(crate) bytes: Range<usize>,
    /// False if it is listed only because it has not completed or is traced, which no verdict may depend on.
    pub(crate) remembered: bool,
}

/// A range that the host has borrowed.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Guard {
    pub(crate) bytes: Range<usize>,
    pub(crate) mode: Mode,
    pub(crate) site: CallSite,
}

#[derive(Clone)]
struct Segment {
    end: usize,
    writer: Option<Arc<Command>>,
    readers: Readers,
}

impl Segment {
    fn new(end: usize, writer: Option<Arc<Command>>) -> Self {
        Self { end, writer, readers: Readers::default() }
    }
}

#[derive(Default)]
pub(crate) struct Tracker {
    /// Disjoint, by their first byte. Nothing has to be waited for in a gap.
    segments: BTreeMap<usize, Segment>,
    sweep_at: usize,
    pub(crate) guards: Vec<Guard>,
}

impl Tracker {
    pub(crate) fn check_guards(
        &self,
        bytes: &Range<usize>,
        mode: Mode,
        command: CallSite,
    ) -> Result<()> {
        for guard in self.guards.iter().filter(|guard| guard.mode.writes() || mode.writes()) {
            if let Some(bytes) = overlap(&guard.bytes, bytes) {
                return Err(Error::Guarded { command, guard: guard.site, bytes });
            }
        }
        Ok(())
    }

    /// Visits what an access must follow, from its last bytes to its first.
    pub(crate) fn conflicts<'a>(
        &'a self,
        bytes: &Range<usize>,
        mode: Mode,
        mut visit: impl FnMut(Conflict<'a>),
    ) {
        for (&start, segment) in self.segments.range(..bytes.end).rev() {
            let Some(shared) = overlap(&(start..segment.end), bytes) else { break };
            let mut report = |command: &'a Arc<Command>, reason: Reason, remembered: bool| {
                visit(Conflict { command, reason, bytes: shared.clone(), remembered });
            };
            if mode.writes() {
                let Readers { remembered, forgotten, superseded, .. } = &segment.readers;
                remembered
                    .iter()
                    .rev()
                    .for_each(|reader| report(reader, Reason::WriteAfterRead, true));
                let forgotten = forgotten.iter().flat_map(|rest| rest.iter()).chain(superseded);
                forgotten.for_each(|reader| report(reader, Reason::WriteAfterRead, false));
            }
            if let Some(writer) = &segment.writer {
                let reason = if mode == Mode::Write {
                    Reason::WriteAfterWrite
                } else {
                    Reason::ReadAfterWrite
                };
                report(writer, reason, true);
            }
            if start <= bytes.start {
                break;
            }
        }
    }

    /// Notes an access to a range that is not empty.
    pub(crate) fn record(&mut self, bytes: &Range<usize>, mode: Mode, command: &Arc<Command>) {
        let written = || Segment::new(bytes.end, Some(Arc::clone(command)));
        match self.segments.get_mut(&bytes.start).filter(|segment| segment.end == bytes.end) {
            Some(same) if mode.writes() => return *same = written(),
            Some(same) => return same.readers.push(command),
            None if mode.writes() => {
                self.forget(bytes);
                self.segments.insert(bytes.start, written());
            }
            None => self.add_reader(bytes, command),
        }
        if self.segments.len() > self.sweep_at.max(64) {
            self.sweep();
        }
    }

    /// Drops all that is known about a range.
    pub(crate) fn forget(&mut self, bytes: &Range<usize>) {
        if !bytes.is_empty() {
            self.split(bytes);
            self.segments.extract_if(bytes.clone(), |_, _| true).for_each(drop);
        }
    }

    fn add_reader(&mut self, bytes: &Range<usize>, reader: &Arc<Command>) {
        self.split(bytes);
        let mut at = bytes.start;
        while at < bytes.end {
            let next =
                self.segments.range(at..bytes.end).next().map_or(bytes.end, |(start, _)| *start);
            let segment = self.segments.entry(at).or_insert_with(|| Segment::new(next, None));
            segment.readers.push(reader);
            at = segment.end;
        }
    }

    /// Makes both ends of `bytes` boundaries between segments.
    fn split(&mut self, bytes: &Range<usize>) {
        for at in [bytes.start, bytes.end] {
            if let Some((_, left)) =
                self.segments.range_mut(..at).next_back().filter(|(_, s)| s.end > at)
            {
                let right = left.clone();
                left.end = at;
                self.segments.insert(at, right);
            }
        }
    }

    /// Drops what the host has waited for, and joins neighbours that then say the same.
    fn sweep(&mut self) {
        let mut kept: Vec<(usize, Segment)> = Vec::new();
        for (start, mut segment) in std::mem::take(&mut self.segments) {
            segment.readers.thin();
            segment.writer.take_if(|writer| writer.stamp.is_observed() && !writer.has_failed());
            let writer = segment.writer.as_ref().map(Arc::as_ptr);
            match kept.last_mut() {
                _ if !segment.readers.is_empty() => kept.push((start, segment)),
                _ if writer.is_none() => {}
                Some((_, left))
                    if left.end == start
                        && left.readers.is_empty()
                        && left.writer.as_ref().map(Arc::as_ptr) == writer =>
                {
                    left.end = segment.end;
                }
                _ => kept.push((start, segment)),
            }
        }
        self.sweep_at = 2 * kept.len();
        self.segments = kept.into_iter().collect();
    }
}
