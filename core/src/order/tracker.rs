//! For each byte of an allocation, its last writer and all readers since.
//!
//! A byte is marked as failed exactly when its last writer failed, so marks need no state of their
//! own: overwriting a range clears them.

use std::ops::Range;
use std::sync::Arc;

use super::command::Command;
use super::readers::Readers;
use super::reason::Reason;
use super::segments::Segments;
use crate::error::{CallSite, Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    Read,
    /// Replaces every byte.
    Write,
    ReadWrite,
}

impl Mode {
    #[inline]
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

    /// Visits what an access to `bytes` of it must follow.
    #[inline(always)]
    fn conflicts<'a>(
        &'a self,
        bytes: &Range<usize>,
        mode: Mode,
        visit: &mut impl FnMut(Conflict<'a>),
    ) {
        let mut report = |command: &'a Arc<Command>, reason: Reason, remembered: bool| {
            visit(Conflict { command, reason, bytes: bytes.clone(), remembered });
        };
        if mode.writes() {
            self.readers
                .for_each(|reader, remembered| report(reader, Reason::WriteAfterRead, remembered));
        }
        if let Some(writer) = &self.writer {
            let reason =
                if mode == Mode::Write { Reason::WriteAfterWrite } else { Reason::ReadAfterWrite };
            report(writer, reason, true);
        }
    }

    /// Notes an access to all of it.
    #[inline(always)]
    fn record(&mut self, mode: Mode, command: &Arc<Command>) {
        if !mode.writes() {
            return self.readers.push(command);
        }
        self.writer = Some(Arc::clone(command));
        self.readers.clear();
    }
}

#[derive(Default)]
pub(crate) struct Tracker {
    /// Disjoint, by their first byte. Nothing has to be waited for in a gap.
    segments: Segments<Segment>,
    sweep_at: usize,
    pub(crate) guards: Vec<Guard>,
}

impl Tracker {
    #[inline]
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
    #[inline(always)]
    pub(crate) fn conflicts<'a>(
        &'a self,
        bytes: &Range<usize>,
        mode: Mode,
        mut visit: impl FnMut(Conflict<'a>),
    ) {
        // Most accesses have the range of an earlier one, and a lookup is far quicker than a walk.
        if let Some(same) = self.segments.get(bytes.start).filter(|it| it.end == bytes.end) {
            return same.conflicts(bytes, mode, &mut visit);
        }
        self.walk(bytes, mode, &mut visit);
    }

    #[inline(never)]
    fn walk<'a>(&'a self, bytes: &Range<usize>, mode: Mode, visit: &mut impl FnMut(Conflict<'a>)) {
        for (start, segment) in self.segments.before(bytes.end) {
            let Some(shared) = overlap(&(start..segment.end), bytes) else { break };
            segment.conflicts(&shared, mode, visit);
            if start <= bytes.start {
                break;
            }
        }
    }

    /// Notes an access to a range that is not empty.
    #[inline(always)]
    pub(crate) fn record(&mut self, bytes: &Range<usize>, mode: Mode, command: &Arc<Command>) {
        match self.segments.get_mut(bytes.start).filter(|it| it.end == bytes.end) {
            Some(same) => same.record(mode, command),
            None => self.record_new_range(bytes, mode, command),
        }
    }

    #[inline(never)]
    fn record_new_range(&mut self, bytes: &Range<usize>, mode: Mode, command: &Arc<Command>) {
        if mode.writes() {
            self.forget(bytes);
            self.segments.insert(bytes.start, Segment::new(bytes.end, Some(Arc::clone(command))));
        } else {
            self.add_reader(bytes, command);
        }
        if self.segments.len() > self.sweep_at.max(64) {
            self.sweep();
        }
    }

    /// Drops all that is known about a range.
    pub(crate) fn forget(&mut self, bytes: &Range<usize>) {
        if !bytes.is_empty() {
            self.split(bytes);
            self.segments.map().extract_if(bytes.clone(), |_, _| true).for_each(drop);
        }
    }

    fn add_reader(&mut self, bytes: &Range<usize>, reader: &Arc<Command>) {
        self.split(bytes);
        let (mut at, mut gaps) = (bytes.start, Vec::new());
        for (&start, segment) in self.segments.map().range_mut(bytes.clone()) {
            gaps.extend((at < start).then_some(at..start));
            segment.readers.push(reader);
            at = segment.end;
        }
        for gap in gaps.into_iter().chain((at < bytes.end).then_some(at..bytes.end)) {
            let mut segment = Segment::new(gap.end, None);
            segment.readers.push(reader);
            self.segments.insert(gap.start, segment);
        }
    }

    /// Makes both ends of `bytes` boundaries between segments.
    fn split(&mut self, bytes: &Range<usize>) {
        for at in [bytes.start, bytes.end] {
            if let Some((_, left)) =
                self.segments.map().range_mut(..at).next_back().filter(|(_, s)| s.end > at)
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
        for (start, mut segment) in std::mem::take(self.segments.map()) {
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
        *self.segments.map() = kept.into_iter().collect();
    }
}
