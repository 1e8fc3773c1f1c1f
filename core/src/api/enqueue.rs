//! The steps that every kind of command shares: accept its node, and dispatch it.

use std::fmt;
use std::sync::Arc;

use smallvec::SmallVec;

use super::event::Event;
use super::graph::{Recorder, stray};
use super::request::Request;
use super::roaming::{Need, Placement, any_roaming};
use crate::command::{Application, Sequencer};
use crate::context::Context;
use crate::error::{CallSite, Error, Result};
use crate::host::refuse_wait_for_own_task;
use crate::memory::Accesses;
use crate::order::{Command, Edge, Role};
use crate::schedule::{Node, Scheduler, Work, may_be_held, waiter};

/// What the clones of a queue share.
pub(super) struct QueueState {
    pub(super) sequencer: Sequencer,
    pub(super) scheduler: Arc<Scheduler>,
    /// Whether a device may copy straight to and from the memory of another.
    pub(super) peer_copies: bool,
}

/// A queue with a wait list, from `Queue::after`.
///
/// Each method enqueues what the queue's method of that name does, to start after every event in
/// the list. If one of those fails, so does the command.
#[derive(Clone)]
#[must_use = "a wait list applies only to a command that is enqueued through it"]
pub struct After<'a> {
    pub(super) queue: &'a QueueState,
    pub(super) recorder: Option<&'a Recorder>,
    pub(super) waits: SmallVec<[Arc<Command>; 2]>,
}

impl fmt::Debug for After<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.waits.iter().map(|command| command.site)).finish()
    }
}

impl After<'_> {
    #[inline]
    pub(super) fn context(&self) -> &'static Context {
        self.queue.scheduler.streams.context
    }

    /// Enqueues a command, or records it.
    #[inline]
    pub(super) fn request(
        &self,
        site: CallSite,
        role: Role,
        mut request: Request,
    ) -> Result<Event> {
        match self.recorder {
            Some(recorder) => recorder.add(site, role, &self.waits, request),
            None if request.accesses().is_some_and(|all| any_roaming(all)) => {
                self.request_roaming(site, role, &mut request)
            }
            None => self.enqueue(request.take_node(self.context(), site)?, role, None),
        }
    }

    #[inline(never)]
    fn request_roaming(&self, site: CallSite, role: Role, request: &mut Request) -> Result<Event> {
        self.enqueue_placed(site, role, request.take_accesses(), request.need(), None, |placed| {
            request.set_accesses(placed);
            request.take_node(self.context(), site)
        })
    }

    /// Enqueues the node that `build` makes for these accesses, once each roaming buffer is replaced by a replica.
    #[inline]
    pub(super) fn enqueue_placed<'work>(
        &self,
        site: CallSite,
        role: Role,
        accesses: Accesses,
        need: Need,
        writers: Option<&mut Vec<Arc<Command>>>,
        build: impl FnOnce(Accesses) -> Result<Node<'work>>,
    ) -> Result<Event> {
        if !any_roaming(&accesses) {
            return self.enqueue(build(accesses)?, role, writers);
        }
        self.check(site)?;
        let (mut placement, placed) = Placement::new(self.context(), site, &accesses, need)?;
        self.accept(build(placed)?, role, writers, Some(&mut placement))
    }

    /// Enqueues a command for this queue's device. `writers` gets the commands whose results it reads.
    #[inline]
    pub(super) fn enqueue(
        &self,
        node: Node<'_>,
        role: Role,
        writers: Option<&mut Vec<Arc<Command>>>,
    ) -> Result<Event> {
        self.check(node.site)?;
        self.accept(node, role, writers, None)
    }

    /// Refuses a command that the queue cannot take now, or its wait list.
    #[inline]
    pub(super) fn check(&self, site: CallSite) -> Result<()> {
        let device = self.context().device;
        self.refuse_if_recording(site)?;
        device.health.check()?;
        stray::note(site);
        self.waits.iter().try_for_each(|event| event.check_real())?;
        // Before another thread can follow this command, and ask whether a user event holds it.
        self.waits.iter().filter(|event| event.device != Some(device)).for_each(waiter::watch);
        Ok(())
    }

    /// Accepts and dispatches a command that has passed [`After::check`]. `placement` has its roaming buffers.
    pub(super) fn accept(
        &self,
        mut node: Node<'_>,
        role: Role,
        writers: Option<&mut Vec<Arc<Command>>>,
        mut placement: Option<&mut Placement<'_>>,
    ) -> Result<Event> {
        node.hand_over_if_printing(&self.queue.scheduler.streams);
        let Node { site, ref mut accesses, ref mut work } = node;
        let (QueueState { sequencer, scheduler, peer_copies }, device) =
            (self.queue, self.context().device);
        if let Some(placement) = &mut placement {
            placement.fetch(accesses, *peer_copies)?;
        }
        let (mut copy, mut joins) = (Vec::new(), Vec::new());
        let mut admit = |edges: &[Edge]| match &*work {
            // It is done with the caller's slice on return, so it is refused if there is no room for a copy.
            Work::Write { data, .. } if may_be_held(edges, device) => copy
                .try_reserve_exact(data.len())
                .map_err(|_| Error::OutOfMemory { device: device.spec(), bytes: data.len() }),
            Work::Read { .. } | Work::Release { to_stream: false } => {
                refuse_wait_for_own_task(edges.iter().map(|edge| &edge.from))
            }
            Work::Release { to_stream: true }
                if edges.iter().any(|edge| edge.from.may_wait_for_program()) =>
            {
                refuse_wait_for_own_task(edges.iter().map(|edge| &edge.from))?;
                let is_held = edges.iter().any(|edge| edge.from.waits_for_user_event());
                if is_held { Err(Error::Held { command: site }) } else { Ok(()) }
            }
            _ => Ok(()),
        };
        let application = Application {
            site,
            role,
            kind: work.kind(),
            waits: &self.waits,
            arrivals: placement.as_ref().map_or(&[], |it| &it.arrivals),
            writers,
            admit: &mut admit,
        };
        let job = sequencer.accept(application, accesses, &mut joins)?;
        let event = Event(Arc::clone(&job.command));
        if let Some(placement) = placement {
            placement.commit(&job.command);
        }
        if let Work::Write { data, .. } = work
            && copy.capacity() > 0
        {
            copy.extend_from_slice(data);
            *data = copy.into();
        }
        // SAFETY: a join touches nothing, and the job has the accesses of the node.
        unsafe {
            if !joins.is_empty() {
                joins.into_iter().for_each(|join| scheduler.dispatch(join, &mut Work::Join));
            }
            scheduler.dispatch(job, work);
        }
        Ok(event)
    }

    #[inline]
    pub(super) fn refuse_if_recording(&self, site: CallSite) -> Result<()> {
        self.recorder.map_or(Ok(()), |recorder| Err(recorder.refusal(site)))
    }
}
