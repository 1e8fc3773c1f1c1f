//! Enqueues moves. Each device has an out-of-order queue for them, so that they overlap the program's own commands.

use std::sync::Arc;

use parking_lot::Mutex;
use smallvec::smallvec;

use crate::backend::StreamOptions;
use crate::command::{Application, Job, Sequencer};
use crate::context::Context;
use crate::error::{CallSite, Result};
use crate::info::Order;
use crate::memory::{Access, Allocation, Move, Pairing, Replicas};
use crate::order::span::Kind;
use crate::order::{Command, Mode, Role};
use crate::schedule::{Batching, Scheduler, Work};
use crate::submit::StreamSet;

static MOVERS: Mutex<Vec<&'static Mover>> = Mutex::new(Vec::new());

struct Mover {
    sequencer: Sequencer,
    scheduler: Arc<Scheduler>,
}

impl Mover {
    fn of(context: &'static Context) -> Result<&'static Self> {
        let mut all = MOVERS.lock();
        if let Some(known) =
            all.iter().find(|it| std::ptr::eq(it.scheduler.streams.context, context))
        {
            return Ok(known);
        }
        let streams = StreamSet::new(context, Order::OutOfOrder, StreamOptions::default())?;
        let new = Box::leak(Box::new(Self {
            sequencer: Sequencer::new(
                context.device,
                Order::OutOfOrder,
                false,
                Some("moves".into()),
            ),
            scheduler: Scheduler::new(streams, Batching::Off),
        }));
        all.push(new);
        Ok(new)
    }
}

/// Moves that have been accepted. Dropping this dispatches them, which must not happen under any lock.
pub(super) struct Moves {
    pub(super) context: &'static Context,
    /// The call that has caused them.
    site: CallSite,
    pub(super) peer_copies: bool,
    accepted: Vec<(&'static Mover, Job, Work<'static>)>,
}

impl Moves {
    #[inline]
    pub(super) fn new(context: &'static Context, site: CallSite) -> Self {
        Self { context, site, peer_copies: true, accepted: Vec::new() }
    }

    /// Accepts a move to `target`, which is the buffer's home or a replica on this device that has room for the bytes.
    pub(super) fn accept(
        &mut self,
        replicas: &mut Replicas,
        target: &Arc<Allocation>,
        Move { footprint, source, arrival, .. }: Move,
    ) -> Result<Arc<Command>> {
        let (context, site, mover) = (self.context, self.site, Mover::of(self.context)?);
        let access = |allocation: &Arc<Allocation>, mode: Mode| Access {
            allocation: Arc::clone(allocation),
            footprint: footprint.clone(),
            mode,
            name: "buffer",
            element_size: 1,
        };
        let (from, to) = (source.map(|it| access(&it, Mode::Read)), access(target, Mode::Write));
        let work = match &from {
            Some(from) => {
                Work::copy(context, site, [from, &to], Pairing::of(&footprint), self.peer_copies)?
            }
            None => Work::fill(context, site, &to, &[0])?,
        };
        let (mut joins, admit) = (Vec::new(), &mut |_: &_| Ok(()));
        let application = Application {
            site,
            role: Role::Move,
            kind: Kind::Move,
            waits: &[],
            arrivals: arrival.as_slice(),
            writers: None,
            admit,
        };
        let mut job = mover.sequencer.accept(
            application,
            &mut smallvec![access(target, Mode::Read)],
            &mut joins,
        )?;
        // The tracker has seen it as a read of the buffer. Its stream has to know the memory that it really touches.
        job.accesses = from.into_iter().chain([to]).collect();
        job.note_ends();
        let command = Arc::clone(&job.command);
        replicas.arrive(target.device(), &footprint, &command);
        self.accepted.extend(joins.into_iter().map(|join| (mover, join, Work::Join)));
        self.accepted.push((mover, job, work));
        Ok(command)
    }

    #[inline]
    pub(super) fn dispatch(&mut self) {
        if !self.accepted.is_empty() {
            for (mover, job, mut work) in self.accepted.drain(..) {
                // SAFETY: a join touches nothing, and a move just its job's accesses. It follows the writers of those
                // bytes and their arrival at its source; and all that has used its stale target came before those writers.
                unsafe { mover.scheduler.dispatch(job, &mut work) };
            }
        }
    }
}

impl Drop for Moves {
    #[inline]
    fn drop(&mut self) {
        self.dispatch();
    }
}
