//! Collects the commands of a recording queue.

use std::sync::Arc;

use parking_lot::Mutex;

use super::recorded::Recorded;
use crate::allocation::Access;
use crate::api::event::Event;
use crate::error::{CallSite, Error, Limit, RecordingProblem, Result};
use crate::exec::{Context, Part};
use crate::order::{Chain, Command, Reason, Role};

/// Removing the redundant edges of a graph this large takes 64 MiB.
const MAX_COMMANDS: usize = 1 << 15;

/// A recorded command.
#[derive(Clone)]
pub(super) struct Entry {
    pub(super) site: CallSite,
    pub(super) command: Recorded,
    pub(super) parts: Vec<Arc<Part>>,
    /// The earlier entries that the program has made it follow.
    pub(super) asked: Vec<(usize, Reason)>,
}

impl Entry {
    /// What it touches, which is nothing if it does nothing.
    pub(super) fn touches(&self) -> impl Iterator<Item = &Access> {
        let accesses = self.command.accesses().filter(|_| !self.parts.is_empty());
        accesses.into_iter().flatten().filter(|access| !access.bytes.is_empty())
    }
}

#[derive(Default)]
struct Recording {
    entries: Vec<Entry>,
    scratch: Vec<Access>,
    /// The latest `wait_for`, and the latest marker.
    wait_for: Option<usize>,
    marker: usize,
}

pub(in crate::api) struct Recorder {
    context: &'static Context,
    /// Tells its events from all others.
    chain: Arc<Chain>,
    /// Absent once it has ended.
    recording: Mutex<Option<Recording>>,
}

impl Recorder {
    pub(super) fn new(context: &'static Context) -> Self {
        Self { context, chain: Arc::default(), recording: Mutex::new(Some(Recording::default())) }
    }

    /// The error for a call that no recording takes.
    pub(in crate::api) fn refusal(&self, site: CallSite) -> Error {
        let is_open = self.recording.lock().is_some();
        Error::recording(
            site,
            if is_open { RecordingProblem::NotRecordable } else { RecordingProblem::Ended },
        )
    }

    /// Records a command, or changes nothing.
    pub(in crate::api) fn add(
        &self,
        site: CallSite,
        role: Role,
        waits: &[Arc<Command>],
        mut command: Recorded,
    ) -> Result<Event> {
        let mut recording = self.recording.lock();
        let Recording { entries, wait_for, marker, .. } =
            recording.as_mut().ok_or(Error::recording(site, RecordingProblem::Ended))?;
        if waits.iter().any(|event| event.stamp.queue() != Arc::as_ptr(&self.chain)) {
            return Err(Error::recording(site, RecordingProblem::OutsideEvent));
        }
        let index = entries.len();
        Limit::GraphSize.check(self.context.info.spec(), index as u128 + 1, MAX_COMMANDS)?;
        let parts = command.lower(self.context, site)?;

        let since_marker =
            if role == Role::Marker { std::mem::replace(marker, index)..index } else { 0..0 };
        let listed = waits.iter().map(|event| (event.recorded_index(), Reason::WaitList));
        let asked = listed
            .chain(since_marker.chain(*wait_for).map(|it| (it, Reason::QueueOrder)))
            .collect();
        if role == Role::WaitFor {
            *wait_for = Some(index);
        }
        entries.push(Entry { site, command, parts, asked });
        Ok(Event(Command::recorded(site, &self.chain, index)))
    }

    pub(in crate::api) fn note_scratch(&self, buffer: Access) {
        self.recording.lock().iter_mut().for_each(|it| it.scratch.push(buffer.clone()));
    }

    /// Ends the recording, and gives its commands and its scratch to the first caller.
    pub(super) fn end(&self) -> (Vec<Entry>, Vec<Access>) {
        let Recording { entries, scratch, .. } = self.recording.lock().take().unwrap_or_default();
        (entries, scratch)
    }
}
