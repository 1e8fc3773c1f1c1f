//! The steps that every kind of command shares: accept its node, and dispatch it.

use std::fmt;
use std::sync::Arc;

use smallvec::SmallVec;

use super::event::Event;
use super::graph::{Recorder, stray};
use super::request::Request;
use crate::command::{Application, Sequencer};
use crate::context::Context;
use crate::error::{CallSite, Error, Result};
use crate::host::refuse_wait_for_own_task;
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
            None => self.enqueue(request.take_node(self.context(), site)?, role, None),
        }
    }

    /// Enqueues a command for this queue's device. `writers` gets the commands whose results it reads.
    pub(super) fn enqueue(
        &self,
        mut node: Node<'_>,
        role: Role,
        writers: Option<&mut Vec<Arc<Command>>>,
    ) -> Result<Event> {
        let Node { site, ref mut accesses, ref mut work } = node;
        let (QueueState { sequencer, scheduler, .. }, device) = (self.queue, self.context().device);
        self.refuse_if_recording(site)?;
        device.health.check()?;
        stray::note(site);
        self.waits.iter().try_for_each(|event| event.check_real())?;
        // Before another thread can follow this command, and ask whether a user event holds it.
        self.waits.iter().filter(|event| event.device != Some(device)).for_each(waiter::watch);

        let (mut copy, mut joins) = (Vec::new(), Vec::new());
        let mut admit = |edges: &[Edge]| match &*work {
            // It is done with the caller's slice on return, so it is refused if there is no room for a copy.
            Work::Write { data, .. } if may_be_held(edges, device) => copy
                .try_reserve_exact(data.len())
                .map_err(|_| Error::OutOfMemory { device: device.spec(), bytes: data.len() }),
            Work::Read { .. } => refuse_wait_for_own_task(edges.iter().map(|edge| &edge.from)),
            _ => Ok(()),
        };
        let application = Application {
            site,
            role,
            kind: work.kind(),
            waits: &self.waits,
            writers,
            admit: &mut admit,
        };
        let job = sequencer.accept(application, accesses, &mut joins)?;
        let event = Event(Arc::clone(&job.command));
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
