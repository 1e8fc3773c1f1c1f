//! The steps that every kind of command shares: check its arguments, accept it, and send it on.

use std::sync::Arc;

use super::after::After;
use super::event::Event;
use crate::allocation::{Access, Accesses, FEW_ACCESSES};
use crate::error::{CallSite, Error, Result};
use crate::exec::{Errand, Work, dispatch, dispatch_errand, wait};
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
#[inline]
fn check_accesses(command: CallSite, accesses: &[Access]) -> Result<()> {
    accesses.iter().try_for_each(|access| access.allocation.check())?;
    let aliased = if accesses.len() <= FEW_ACCESSES {
        (1..accesses.len()).find_map(|i| {
            Some([accesses[..i].iter().find(|it| it.conflicts(&accesses[i]))?, &accesses[i]])
        })
    } else {
        aliased_among_many(accesses)
    };
    aliased.map_or(Ok(()), |[first, second]| {
        Err(Error::Aliased { command, first: first.name, second: second.name })
    })
}

/// In the order of their starts, an access conflicts with an earlier one only if it does with the one
/// that reaches furthest, or with the write that does.
fn aliased_among_many(accesses: &[Access]) -> Option<[&Access; 2]> {
    let mut sorted = Vec::from_iter(accesses.iter().filter(|access| !access.bytes.is_empty()));
    sorted.sort_by_key(|access| (Arc::as_ptr(&access.allocation), access.bytes.start));
    let reach = |access: &&Access| (Arc::as_ptr(&access.allocation), access.bytes.end);
    let mut furthest: [Option<&Access>; 2] = [None; 2];
    sorted.into_iter().find_map(|access| {
        let earlier = furthest.into_iter().flatten().find(|it| it.conflicts(access));
        for known in &mut furthest[..1 + usize::from(access.mode.writes())] {
            *known = known.iter().copied().chain([access]).max_by_key(reach);
        }
        Some([earlier?, access])
    })
}
