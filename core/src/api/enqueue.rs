//! The steps that every kind of command shares: check its arguments, accept it, and send it on.

use std::sync::Arc;

use super::after::After;
use super::event::Event;
use crate::allocation::{Access, Accesses};
use crate::error::{CallSite, Error, Result};
use crate::exec::{Errand, Work, dispatch, dispatch_errand, wait};
use crate::order::{Command, Role, overlap};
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
        let mut job = self.accept(site, role, accesses, |_| {})?;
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
    pub(super) fn accept(
        &self,
        site: CallSite,
        role: Role,
        accesses: &mut Accesses,
        on_writer: impl FnMut(&Arc<Command>),
    ) -> Result<Job> {
        let health = self.lanes.context.health;
        health.check()?;
        check_accesses(site, accesses)?;
        if accesses.iter().any(|access| access.bytes.is_empty()) {
            accesses.retain(|access| !access.bytes.is_empty());
        }
        // Before another thread can follow this command, and ask whether a user event holds it.
        self.waits.iter().filter(|event| !event.device.is(health)).for_each(wait::watch);
        self.sequencer.accept(&Request { site, role, waits: &self.waits }, accesses, on_writer)
    }

    /// Refuses memory of another device.
    #[inline]
    pub(super) fn check_owner(&self, command: CallSite, accesses: &[Access]) -> Result<()> {
        let context = self.lanes.context;
        match accesses.iter().find(|access| !access.allocation.pool.health.is(context.health)) {
            None => Ok(()),
            Some(Access { name, allocation, .. }) => Err(Error::WrongDevice {
                command,
                argument: name,
                owner: allocation.pool.device,
                device: context.info.spec(),
            }),
        }
    }
}

/// Refuses arguments that alias, or whose device is lost.
fn check_accesses(command: CallSite, accesses: &[Access]) -> Result<()> {
    for (i, access) in accesses.iter().enumerate() {
        access.allocation.pool.health.check()?;
        let aliases = |other: &&Access| {
            Arc::ptr_eq(&other.allocation, &access.allocation)
                && (other.mode.writes() || access.mode.writes())
                && overlap(&other.bytes, &access.bytes).is_some()
        };
        if let Some(other) = accesses[..i].iter().find(aliases) {
            return Err(Error::Aliased { command, first: other.name, second: access.name });
        }
    }
    Ok(())
}
