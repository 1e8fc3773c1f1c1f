//! The steps that every kind of command shares: check its arguments, accept it, and send it on.

use std::sync::Arc;

use super::after::After;
use super::checks::check_accesses;
use super::event::Event;
use crate::allocation::Accesses;
use crate::error::{CallSite, Result};
use crate::exec::{Errand, Work, dispatch, dispatch_errand, wait};
use crate::order::span::Kind;
use crate::order::{Command, Role};
use crate::sequencer::{Job, Request};

impl After<'_> {
    /// Enqueues work for the queue's streams.
    ///
    /// # Safety
    /// As for [`dispatch`], given that `accesses` do not alias.
    pub(super) unsafe fn enqueue(
        &self,
        site: CallSite,
        role: Role,
        accesses: &mut Accesses,
        work: Work<'_>,
    ) -> Result<Event> {
        if matches!(work, Work::Nothing) {
            // Its arguments must be valid, but a command that touches nothing is not ordered by them.
            check_accesses(site, &std::mem::take(accesses))?;
        }
        let mut job = self.accept(site, role, work.kind(), accesses, |_| {})?;
        let event = Event(Arc::clone(&job.command));
        // SAFETY: `accept` has checked the accesses, and the caller vouches for the work.
        unsafe { dispatch(self.lanes, &mut job, work) };
        Ok(event)
    }

    /// Hands an accepted command to a thread of the library.
    pub(super) fn send(&self, mut job: Job, errand: Errand) -> Event {
        let event = Event(Arc::clone(&job.command));
        dispatch_errand(self.lanes, &mut job, errand);
        event
    }

    #[inline]
    pub(super) fn refuse_if_recording(&self, site: CallSite) -> Result<()> {
        self.recorder.map_or(Ok(()), |recorder| Err(recorder.refusal(site)))
    }

    #[inline]
    pub(super) fn accept(
        &self,
        site: CallSite,
        role: Role,
        kind: Kind,
        accesses: &mut Accesses,
        on_writer: impl FnMut(&Arc<Command>),
    ) -> Result<Job> {
        let health = self.lanes.context.health;
        self.refuse_if_recording(site)?;
        health.check()?;
        self.waits.iter().try_for_each(|event| event.check_real())?;
        check_accesses(site, accesses)?;
        if accesses.iter().any(|access| access.bytes.is_empty()) {
            accesses.retain(|access| !access.bytes.is_empty());
        }
        // Before another thread can follow this command, and ask whether a user event holds it.
        self.waits.iter().filter(|event| !event.device.is(health)).for_each(wait::watch);
        self.sequencer.accept(
            &Request { site, role, kind, waits: &self.waits },
            accesses,
            on_writer,
        )
    }
}
