//! Collects the commands of a recording queue.

use std::sync::Arc;

use parking_lot::Mutex;

use super::Graph;
use super::entry::{Entry, Recording};
use super::repeat::{LOOP_ENTRIES, Repeat};
use crate::api::event::Event;
use crate::api::request::Request;
use crate::context::Context;
use crate::error::{CallSite, Error, Limit, RecordingProblem, Result};
use crate::memory::{Access, Owner};
use crate::order::{Chain, Command, Role};

/// Removing the redundant edges of a graph this large takes 64 MiB.
const MAX_COMMANDS: usize = 1 << 15;

pub(in crate::api) struct Recorder {
    context: &'static Context,
    /// Tells its events from all others.
    chain: Arc<Chain>,
    /// Absent once it has ended.
    recording: Mutex<Option<Recording>>,
    /// Keeps the imports that it has used from being imported again, as two buffers that nothing would order.
    imports: Mutex<Vec<Owner>>,
}

impl Recorder {
    pub(super) fn new(context: &'static Context) -> Self {
        let (chain, imports) = Default::default();
        Self { context, chain, recording: Mutex::new(Some(Recording::default())), imports }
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
        self.append(site, waits, 1, |recording, waits| {
            let mut entry = Entry::new(site, role, waits, request);
            entry.lower(self.context).map(|()| recording.entries.push(entry))
        })
    }

    /// Records a loop, or changes nothing. It follows its whole wait list anyway.
    pub(in crate::api) fn add_loop(
        &self,
        waits: &[Arc<Command>],
        body: &Graph,
        repeat: Repeat,
    ) -> Result<Event> {
        let body = &body.0.recording;
        self.append(repeat.site, waits, body.entries.len() + LOOP_ENTRIES, |recording, _| {
            recording.add_loop(self.context, body, repeat)
        })
    }

    /// Has `push` add `count` entries, given the indices of those in the wait list. Returns the event of the last.
    fn append(
        &self,
        site: CallSite,
        waits: &[Arc<Command>],
        count: usize,
        push: impl FnOnce(&mut Recording, Vec<usize>) -> Result<()>,
    ) -> Result<Event> {
        let mut recording = self.recording.lock();
        let recording =
            recording.as_mut().ok_or(Error::recording(site, RecordingProblem::Ended))?;
        if waits.iter().any(|event| event.stamp.queue() != Arc::as_ptr(&self.chain)) {
            return Err(Error::recording(site, RecordingProblem::OutsideEvent));
        }
        let len = recording.entries.len() + count;
        Limit::GraphSize.check(self.context.device.spec(), len as u128, MAX_COMMANDS)?;
        push(recording, waits.iter().map(|event| event.recorded_index()).collect())?;
        let used = recording.entries[len - count..].iter().flat_map(|entry| &entry.accesses);
        let imports = used.map(|access| &access.allocation).filter(|it| it.import().is_some());
        self.imports.lock().extend(imports.map(Owner::new));
        Ok(Event(Command::recorded(site, &self.chain, len - 1)))
    }

    pub(in crate::api) fn note_scratch(&self, site: CallSite, buffer: Access) -> Result<()> {
        let mut recording = self.recording.lock();
        let recording =
            recording.as_mut().ok_or(Error::recording(site, RecordingProblem::Ended))?;
        recording.scratch.push(buffer);
        Ok(())
    }

    /// Ends the recording, and gives the first caller that and a share in its imports.
    pub(super) fn end(&self) -> (Recording, Vec<Owner>) {
        let recording = self.recording.lock().take().unwrap_or_default();
        (recording, std::mem::take(&mut *self.imports.lock()))
    }
}
