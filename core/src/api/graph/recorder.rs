//! Collects the commands of a recording queue.

use std::sync::Arc;

use parking_lot::Mutex;

use super::entry::Entry;
use crate::api::event::Event;
use crate::api::request::Request;
use crate::context::Context;
use crate::error::{CallSite, Error, Limit, RecordingProblem, Result};
use crate::memory::Access;
use crate::order::{Chain, Command, Role};

/// Removing the redundant edges of a graph this large takes 64 MiB.
const MAX_COMMANDS: usize = 1 << 15;

#[derive(Clone, Default)]
pub(super) struct Recording {
    pub(super) entries: Vec<Entry>,
    /// The buffers that were made while recording.
    pub(super) scratch: Vec<Access>,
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
        request: Request,
    ) -> Result<Event> {
        let mut recording = self.recording.lock();
        let Recording { entries, .. } =
            recording.as_mut().ok_or(Error::recording(site, RecordingProblem::Ended))?;
        if waits.iter().any(|event| event.stamp.queue() != Arc::as_ptr(&self.chain)) {
            return Err(Error::recording(site, RecordingProblem::OutsideEvent));
        }
        let index = entries.len();
        Limit::GraphSize.check(self.context.device.spec(), index as u128 + 1, MAX_COMMANDS)?;
        let waits = waits.iter().map(|event| event.recorded_index()).collect();
        let mut entry = Entry::new(site, role, waits, request);
        entry.lower(self.context)?;
        entries.push(entry);
        Ok(Event(Command::recorded(site, &self.chain, index)))
    }

    pub(in crate::api) fn note_scratch(&self, site: CallSite, buffer: Access) -> Result<()> {
        let mut recording = self.recording.lock();
        let recording =
            recording.as_mut().ok_or(Error::recording(site, RecordingProblem::Ended))?;
        recording.scratch.push(buffer);
        Ok(())
    }

    /// Ends the recording, and gives it to the first caller.
    pub(super) fn end(&self) -> Recording {
        self.recording.lock().take().unwrap_or_default()
    }
}
