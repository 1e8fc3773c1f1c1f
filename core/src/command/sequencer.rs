//! Gives each command of a queue its number and its predecessors, or refuses it.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;
use smallvec::SmallVec;

use super::hazard::check_hazards;
use super::job::Job;
use super::locks::{Trackers, tracker_of};
use crate::device::Device;
use crate::error::{CallSite, Result};
use crate::info::Order;
use crate::memory::{Access, Accesses};
use crate::order::log::{self, HostWait};
use crate::order::span::{self, Kind, Links, QueueLabel, Span};
use crate::order::{Chain, Command, Edge, Edges, Epoch, History, QueueOrder, Reason, Role, Stamp};

/// In a trace, a marker or `finish` has edges from up to this many commands that were done already.
const MAX_UNCOVERED: usize = 4096;

/// A command that is yet to be accepted.
pub(crate) struct Application<'a> {
    pub(crate) site: CallSite,
    pub(crate) role: Role,
    pub(crate) kind: Kind,
    pub(crate) waits: &'a [Arc<Command>],
    /// The moves that bring what it reads of roaming buffers.
    pub(crate) arrivals: &'a [Arc<Command>],
    /// Gets each command whose result the new one reads, even if that is done.
    pub(crate) writers: Option<&'a mut Vec<Arc<Command>>>,
    /// Sees all the new command's edges under the queue's lock, and may still refuse it.
    pub(crate) admit: &'a mut dyn FnMut(&[Edge]) -> Result<()>,
}

struct State {
    /// The number of the latest command.
    seq: u64,
    order: QueueOrder,
    /// Out of order: the spans since the latest marker or timestamp, done or not.
    uncovered: VecDeque<u64>,
    /// All that any command so far has waited for.
    history: Option<Arc<History>>,
    epoch: Epoch,
}

pub(crate) struct Sequencer {
    pub(crate) order: Order,
    strict: bool,
    device: &'static Device,
    chain: Arc<Chain>,
    /// Absent if no trace is to show its commands.
    label: Option<Arc<QueueLabel>>,
    state: Mutex<State>,
}

impl Sequencer {
    pub(crate) fn new(
        device: &'static Device,
        order: Order,
        strict: bool,
        name: Option<Arc<str>>,
    ) -> Self {
        let label = Arc::new(QueueLabel {
            number: span::next_number(),
            name: name.clone(),
            device: device.spec(),
        });
        let (uncovered, history, epoch) = Default::default();
        let state =
            Mutex::new(State { seq: 0, order: QueueOrder::new(order), uncovered, history, epoch });
        Self { order, strict, device, chain: Chain::of_queue(name), label: Some(label), state }
    }

    /// An in-order one for the parts of a command. A trace shows only that command.
    pub(crate) fn of_parts(device: &'static Device) -> Self {
        Self { label: None, ..Self::new(device, Order::InOrder, false, None) }
    }

    pub(crate) fn accepted(&self) -> u64 {
        self.state.lock().seq
    }

    /// Accepts a command, or changes nothing. The caller must go on to dispatch it, and all that is added to `joins`.
    ///
    /// The job takes over `accesses`, of which none is empty or conflicts with another.
    #[inline]
    pub(crate) fn accept(
        &self,
        Application { site, role, kind, waits, arrivals, mut writers, admit }: Application<'_>,
        accesses: &mut Accesses,
        joins: &mut Vec<Job>,
    ) -> Result<Job> {
        accesses.iter_mut().filter(|it| !it.footprint.is_contiguous()).for_each(widen_if_irregular);
        let mut state = self.state.lock();
        let (list, mut trackers) = (accesses.as_slice(), Trackers::default());
        trackers.lock(list);
        let locked = trackers.0.as_mut_slice();

        let covers_queue = state.order.covers_queue(role);
        let stamp = self.next_stamp(&state, covers_queue, waits);
        let mut found = Predecessors::new();
        waits.iter().for_each(|wait| found.add(wait, Reason::WaitList));
        state.order.predecessors(role, |earlier| found.add(earlier, Reason::QueueOrder));
        for (index, access @ Access { footprint, mode, .. }) in list.iter().enumerate() {
            let tracker = tracker_of(locked, index, access);
            tracker.guards.check(footprint, *mode, site)?;
            if self.strict {
                check_hazards(tracker, access, site, waits, &stamp)?;
            }
            tracker.predecessors(footprint, *mode, Some(self.device), |earlier, reason| {
                found.add(earlier, reason)
            });
            let earlier_imports = access.allocation.earlier_commands().iter();
            earlier_imports.for_each(|earlier| found.add(earlier, Reason::WriteAfterWrite));
            if let Some(writers) = &mut writers {
                tracker
                    .conflicts(footprint, *mode, |writer| writers.push(Arc::clone(writer.command)));
            }
        }
        arrivals.iter().for_each(|arrival| found.add(arrival, Reason::ReadAfterWrite));
        let Predecessors { edges, traced } = found;
        admit(&edges)?;

        let mut job =
            Job::new(Command::new(site, role, stamp, state.epoch, Some(self.device), &edges));
        job.edges = edges;
        let command = &job.command;
        if let Some(traced) = traced {
            // A copy has its bytes twice.
            let touched = if kind == Kind::Copy { list.get(..1).unwrap_or(list) } else { list };
            self.trace_in_queue(&mut state, command, kind, touched, traced);
        }
        let mut make_join = |edges: Vec<Edge>| {
            joins.push(self.join(site, &edges));
            Arc::clone(&joins[joins.len() - 1].command)
        };
        for (index, access) in list.iter().enumerate() {
            tracker_of(locked, index, access).record(
                &access.footprint,
                access.mode,
                command,
                &mut make_join,
            );
        }
        state.seq += 1;
        state.order.push(role, command);
        if !waits.is_empty() {
            let history = &command.stamp.history;
            state.history = match covers_queue {
                true => history.clone(),
                false => History::join(state.history.iter().chain(history), []),
            };
        }
        drop((trackers, state));
        job.accesses = std::mem::take(accesses);
        job.note_ends();
        Ok(job)
    }

    #[inline]
    fn next_stamp(&self, state: &State, covers_queue: bool, waits: &[Arc<Command>]) -> Stamp {
        let inherited = match covers_queue {
            true => &state.history,
            false => state.order.leader().map_or(&None, |leader| &leader.stamp.history),
        };
        let history = match waits {
            [] => inherited.clone(),
            waits => History::join(inherited, waits.iter().map(|wait| &wait.stamp)),
        };
        Stamp::new(Arc::clone(&self.chain), state.seq + 1, covers_queue, history)
    }

    /// An empty command that a tracker has asked for. It is of this device, but of no queue.
    fn join(&self, site: CallSite, wanted: &[Edge]) -> Job {
        let mut found = Predecessors::new();
        wanted.iter().for_each(|edge| found.add(&edge.from, edge.reason));
        let (Predecessors { edges, traced }, site) = (found, CallSite { name: "join", ..site });
        let command = Command::new(
            site,
            Role::Plain,
            Stamp::alone(),
            Epoch::default(),
            Some(self.device),
            &edges,
        );
        let mut job = Job::new(command);
        job.edges = edges;
        traced.into_iter().for_each(|traced| self.trace(&job.command, Kind::Empty, &[], traced));
        job
    }

    #[cold]
    fn trace_in_queue(
        &self,
        state: &mut State,
        command: &Arc<Command>,
        kind: Kind,
        touched: &[Access],
        mut links: Links,
    ) {
        if state.order.covers_queue(command.role) {
            links.extend(state.uncovered.drain(..).map(|id| (id, Reason::QueueOrder)));
        }
        self.trace(command, kind, touched, links);
        if self.order == Order::OutOfOrder {
            let excess = usize::from(state.uncovered.len() == MAX_UNCOVERED);
            state.uncovered.drain(..excess);
            state.uncovered.extend(command.span.get().map(|span| span.id));
        }
    }

    fn trace(&self, command: &Arc<Command>, kind: Kind, touched: &[Access], links: Links) {
        let Some(label) = &self.label else { return };
        let bytes = touched.iter().map(|it| it.footprint.len()).sum();
        let span =
            Span { queue: Some(Arc::clone(label)), bytes, ..Span::new(command.site, kind, links) };
        if let Some(span) = span.log(&Arc::downgrade(command)) {
            command.span.get_or_init(|| span);
        }
    }

    /// Calls `wait` until every command so far is done, and returns their earliest new failure. If `admit`
    /// refuses the commands to wait for, nothing changes.
    pub(crate) fn finish(
        &self,
        site: CallSite,
        admit: impl FnOnce(&[Arc<Command>]) -> Result<()>,
        wait: impl Fn(&Arc<Command>) -> Result<()>,
    ) -> Result<()> {
        self.device.health.check_not_inherited()?;
        let (mut state, mut last) = (self.state.lock(), SmallVec::<[Arc<Command>; 1]>::new());
        state.order.predecessors(Role::Marker, |command| last.push(Arc::clone(command)));
        admit(&last)?;
        let (epoch, seq, history) = (state.epoch, state.seq, state.history.clone());
        state.epoch.0 += 1;
        let mut traced = HostWait::begin(site);
        if self.label.is_none() {
            traced.cancel();
        }
        last.iter().for_each(|command| traced.add(command));
        state.uncovered.drain(..).for_each(|id| traced.add_span(id));
        drop(state);

        // The newest first, since waiting for those tends to settle the rest.
        last.iter().rev().try_for_each(wait)?;
        self.device.health.check()?;
        History::observe(history.as_ref());
        self.chain.observe(seq);
        self.chain.failures.as_ref().and_then(|it| it.close(epoch)).map_or(Ok(()), Err)
    }
}

#[inline(never)]
fn widen_if_irregular(access: &mut Access) {
    if !access.allocation.tracked().tracker.lock().admits(&access.footprint) {
        access.widen();
    }
}

/// What a command follows.
struct Predecessors {
    edges: Edges,
    /// For a trace, all of it: also what is done, and each reason.
    traced: Option<Links>,
}

impl Predecessors {
    #[inline]
    fn new() -> Self {
        Self { edges: Edges::new(), traced: log::is_on().then(Vec::new) }
    }

    /// Adds an edge, unless it can no longer matter or repeats a recent one.
    #[inline]
    fn add(&mut self, from: &Arc<Command>, reason: Reason) {
        if let Some(traced) = &mut self.traced {
            traced.extend(from.span.get().map(|span| (span.id, reason)));
        }
        if from.is_done() && !(reason.carries_failure() && from.has_failed()) {
            return;
        }
        let mut recent = self.edges.iter().enumerate().rev().take(4);
        match recent.find(|(_, edge)| Arc::ptr_eq(&edge.from, from)) {
            Some((index, known)) if reason.carries_failure() && !known.reason.carries_failure() => {
                // The first failed edge is the cause, which must not depend on whether `from` was done.
                self.edges[index].reason = reason;
                (index + 1..self.edges.len()).for_each(|next| self.edges.swap(next - 1, next));
            }
            Some(_) => {}
            None => self.edges.push(Edge { from: Arc::clone(from), reason }),
        }
    }
}
