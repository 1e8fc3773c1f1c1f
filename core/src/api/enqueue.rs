//! The steps that every kind of command shares: check its arguments, accept it, and send it on.

use std::sync::Arc;

use super::after::After;
use super::checks::check_accesses;
use super::event::Event;
use crate::allocation::Accesses;
use crate::error::{CallSite, Result};
use crate::exec::{Errand, Work, dispatch, dispatch_errand, dispatch_inline, wait};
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
        let mut job = self.accept(site, role, work.kind(), accesses, &mut |_| {})?;
        // SAFETY: `accept` has checked the accesses, and the caller vouches for the work.
        unsafe { dispatch(self.lanes, &mut job, work) };
        Ok(Event(job.command))
    }

    /// The same for a launch, compiled as one piece of straight code.
    ///
    /// # Safety
    /// As for [`After::enqueue`].
    #[inline(always)]
    pub(super) unsafe fn enqueue_launch(
        &self,
        site: CallSite,
        accesses: &mut Accesses,
        work: Work<'_>,
    ) -> Result<Event> {
        let mut job = self.accept_inline(site, Role::Plain, Kind::Launch, accesses, |_| {})?;
        // SAFETY: as in `enqueue`.
        unsafe { dispatch_inline(self.lanes, &mut job, work) };
        Ok(Event(job.command))
    }

    /// Hands an accepted command to a thread of the library.
    pub(super) fn send(&self, mut job: Job, errand: Errand) -> Event {
        dispatch_errand(self.lanes, &mut job, errand);
        Event(job.command)
    }

    #[inline]
    pub(super) fn refuse_if_recording(&self, site: CallSite) -> Result<()> {
        self.recorder.map_or(Ok(()), |recorder| Err(recorder.refusal(site)))
    }

    pub(super) fn accept(
        &self,
        site: CallSite,
        role: Role,
        kind: Kind,
        accesses: &mut Accesses,
        on_writer: &mut dyn FnMut(&Arc<Command>),
    ) -> Result<Job> {
        self.accept_inline(site, role, kind, accesses, on_writer)
    }

    #[inline(always)]
    fn accept_inline(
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
        for event in &self.waits {
            event.check_real()?;
        }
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
