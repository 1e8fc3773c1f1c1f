//! Gives each command of a queue its number and its predecessors, or refuses it.

use std::cell::LazyCell;
use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use smallvec::SmallVec;

use crate::allocation::{Access, Accesses, Allocation, FEW_ACCESSES};
use crate::error::{CallSite, Error, Result};
use crate::info::{DeviceSpec, Order};
use crate::order::span::{self, HostWait, Kind, Links, QueueLabel, Span};
use crate::order::{
    Chain, Command, Conflict, Edge, Edges, Epoch, Health, History, Pending, Reach, Reason, Role,
    Stamp, Tracker,
};

/// In a trace, a marker or `finish` has edges from up to this many commands that were done already.
const MAX_UNCOVERED: usize = 4096;

/// A command that is yet to be accepted.
pub(crate) struct Request<'a> {
    pub(crate) site: CallSite,
    pub(crate) role: Role,
    pub(crate) kind: Kind,
    pub(crate) waits: &'a [Arc<Command>],
}

/// An accepted command, with what it needs until it is done.
pub(crate) struct Job {
    pub(crate) command: Arc<Command>,
    pub(crate) edges: Edges,
    pub(crate) accesses: Accesses,
}

impl Job {
    /// Hands the job on, and leaves only its command here.
    #[inline]
    pub(crate) fn take(&mut self) -> Self {
        Self {
            command: Arc::clone(&self.command),
            edges: std::mem::take(&mut self.edges),
            accesses: std::mem::take(&mut self.accesses),
        }
    }

    /// Fails if the command's device is lost, or one whose memory it uses.
    pub(crate) fn check_devices(&self) -> Result<()> {
        self.command.device.check()?;
        self.accesses.iter().try_for_each(|access| access.allocation.check())
    }

    /// Lets go of its memory. If a device that it used is lost, see [`Access::strand`].
    #[inline]
    pub(crate) fn release(&mut self, loss: Option<&Error>) {
        match loss {
            None => self.accesses.clear(),
            Some(loss) => self.accesses.drain(..).for_each(|access| access.strand(loss)),
        }
    }
}

struct State {
    /// The number of the latest command.
    seq: u64,
    /// What the next command follows by queue order: in order the latest, else the latest gate.
    leader: Option<Arc<Command>>,
    /// Out of order: the latest marker or timestamp, and all commands since.
    outstanding: Pending,
    /// The spans of the latest of those, done or not.
    uncovered: VecDeque<u64>,
    /// All that any command so far has waited for.
    history: Option<Arc<History>>,
    epoch: Arc<Epoch>,
}

pub(crate) struct Sequencer {
    pub(crate) order: Order,
    strict: bool,
    device: &'static Health,
    chain: Arc<Chain>,
    label: Arc<QueueLabel>,
    state: Mutex<State>,
}

impl Sequencer {
    pub(crate) fn new(
        device: &'static Health,
        spec: DeviceSpec,
        order: Order,
        strict: bool,
        name: Option<Arc<str>>,
    ) -> Self {
        let label =
            Arc::new(QueueLabel { number: span::next_number(), name: name.clone(), device: spec });
        let state = State {
            seq: 0,
            leader: None,
            outstanding: Pending::default(),
            uncovered: VecDeque::new(),
            history: None,
            epoch: Epoch::new(name),
        };
        Self { order, strict, device, chain: Arc::default(), label, state: Mutex::new(state) }
    }

    /// Accepts a command, or changes nothing. The caller must go on to submit what is accepted.
    ///
    /// The job takes over `accesses`, of which none is empty or conflicts with another. `on_writer`
    /// sees each command whose result this one reads, even if that is done.
    pub(crate) fn accept(
        &self,
        request: &Request<'_>,
        accesses: &mut Accesses,
        mut on_writer: impl FnMut(&Arc<Command>),
    ) -> Result<Job> {
        let in_order = self.order == Order::InOrder;
        let covers_queue = in_order || matches!(request.role, Role::Marker | Role::Timestamp);
        let mut state = self.state.lock();
        let mut trackers = Trackers::lock(accesses);

        let inherited = if covers_queue {
            &state.history
        } else {
            state.leader.as_ref().map_or(&None, |gate| &gate.stamp.history)
        };
        let history = match request.waits {
            [] => inherited.clone(),
            waits => History::join(inherited, waits.iter().map(|wait| &wait.stamp)),
        };
        let stamp = Stamp::new(Arc::clone(&self.chain), state.seq + 1, covers_queue, history);
        let (mut edges, mut traced) = (Edges::new(), span::is_on().then(Vec::new));
        let mut follow = |from: &Arc<Command>, reason: Reason| {
            if let Some(traced) = &mut traced {
                traced.extend(from.span.get().map(|span| (span.id, reason)));
            }
            add_edge(&mut edges, from, reason);
        };
        request.waits.iter().for_each(|wait| follow(wait, Reason::WaitList));
        for access in accesses.iter() {
            let tracker = trackers.of(access);
            tracker.check_guards(&access.bytes, access.mode, request.site)?;
            if self.strict {
                check_hazards(tracker, access, request, &stamp)?;
            }
            tracker.conflicts(&access.bytes, access.mode, |found| {
                if found.reason == Reason::ReadAfterWrite {
                    on_writer(found.command);
                }
                follow(found.command, found.reason);
            });
        }
        let outstanding = state.outstanding.iter().take(if covers_queue { usize::MAX } else { 0 });
        state
            .leader
            .iter()
            .chain(outstanding)
            .for_each(|earlier| follow(earlier, Reason::QueueOrder));

        let command = Command::new(
            request.site,
            request.role,
            stamp,
            Arc::clone(&state.epoch),
            self.device,
            &edges,
        );
        if let Some(mut traced) = traced {
            if covers_queue {
                traced.extend(state.uncovered.drain(..).map(|id| (id, Reason::QueueOrder)));
            }
            self.trace(request, accesses, traced, &command);
            if !in_order {
                let excess = usize::from(state.uncovered.len() == MAX_UNCOVERED);
                state.uncovered.drain(..excess);
                state.uncovered.extend(command.span.get().map(|span| span.id));
            }
        }
        for access in accesses.iter() {
            trackers.of(access).record(&access.bytes, access.mode, &command);
        }
        state.seq += 1;
        if !request.waits.is_empty() {
            let history = &command.stamp.history;
            state.history = if covers_queue {
                history.clone()
            } else {
                History::join(state.history.iter().chain(history), [])
            };
        }
        if in_order || request.role == Role::Gate {
            state.leader = Some(Arc::clone(&command));
        }
        if !in_order {
            if covers_queue {
                state.outstanding.clear();
            }
            state.outstanding.push(Arc::clone(&command));
        }
        drop((trackers, state));
        Ok(Job { command, edges, accesses: std::mem::take(accesses) })
    }

    #[cold]
    fn trace(
        &self,
        request: &Request<'_>,
        accesses: &[Access],
        edges: Links,
        command: &Arc<Command>,
    ) {
        // A copy has its bytes twice.
        let touched = accesses.iter().take(if request.kind == Kind::Copy { 1 } else { usize::MAX });
        let (queue, bytes) =
            (Some(Arc::clone(&self.label)), touched.map(|it| it.bytes.len()).sum());
        if let Some(span) = (Span { queue, bytes, ..Span::new(request.site, request.kind, edges) })
            .log(&Arc::downgrade(command))
        {
            command.span.get_or_init(|| span);
        }
    }

    pub(crate) fn has(&self, command: &Command) -> bool {
        command.stamp.queue() == Arc::as_ptr(&self.chain)
    }

    /// Calls `wait` until every command so far is done, and returns their earliest new failure.
    pub(crate) fn finish(
        &self,
        site: CallSite,
        wait: impl Fn(&Arc<Command>) -> Result<()>,
    ) -> Result<()> {
        let mut state = self.state.lock();
        let next = Epoch::new(state.epoch.queue_name.clone());
        let epoch = std::mem::replace(&mut state.epoch, next);
        let (seq, history) = (state.seq, state.history.clone());
        // The newest first, since waiting for those tends to settle the rest.
        let last: SmallVec<[Arc<Command>; 1]> =
            state.outstanding.iter().rev().chain(&state.leader).cloned().collect();
        let mut traced = HostWait::begin(site);
        last.iter().for_each(|command| traced.add(command));
        state.uncovered.drain(..).for_each(|id| traced.add_span(id));
        drop(state);

        last.iter().try_for_each(wait)?;
        self.device.check()?;
        History::observe(history.as_ref());
        self.chain.observe(seq);
        epoch.failure_before(u64::MAX).map_or(Ok(()), Err)
    }
}

/// Adds an edge, unless it can no longer matter or repeats a recent one.
fn add_edge(edges: &mut Edges, from: &Arc<Command>, reason: Reason) {
    if from.is_done() && !(reason.carries_failure() && from.has_failed()) {
        return;
    }
    match edges.iter_mut().rev().take(4).find(|edge| Arc::ptr_eq(&edge.from, from)) {
        Some(known) if reason.carries_failure() && !known.reason.carries_failure() => {
            known.reason = reason
        }
        Some(_) => {}
        None => edges.push(Edge { from: Arc::clone(from), reason }),
    }
}

/// The trackers of a command's allocations, locked in the order of their addresses.
struct Trackers<'a>(SmallVec<[(*const Allocation, MutexGuard<'a, Tracker>); 4]>);

impl<'a> Trackers<'a> {
    fn lock(accesses: &'a [Access]) -> Self {
        let mut locked = Self(SmallVec::new());
        if accesses.len() > FEW_ACCESSES {
            let all =
                accesses.iter().map(|access| (Arc::as_ptr(&access.allocation), &access.allocation));
            locked.0.extend(
                BTreeMap::from_iter(all)
                    .into_iter()
                    .map(|(address, it)| (address, it.tracker.lock())),
            );
            return locked;
        }
        let mut last = std::ptr::null();
        while let Some(next) = accesses
            .iter()
            .map(|access| &access.allocation)
            .filter(|allocation| Arc::as_ptr(allocation) > last)
            .min_by_key(|allocation| Arc::as_ptr(allocation))
        {
            last = Arc::as_ptr(next);
            locked.0.push((last, next.tracker.lock()));
        }
        locked
    }

    fn of(&mut self, access: &Access) -> &mut Tracker {
        let index =
            self.0.partition_point(|(address, _)| *address < Arc::as_ptr(&access.allocation));
        &mut self.0[index].1
    }
}

/// Refuses an access that only the data would order after an earlier one.
fn check_hazards(
    tracker: &Tracker,
    access: &Access,
    request: &Request<'_>,
    stamp: &Stamp,
) -> Result<()> {
    let reach = LazyCell::new(|| Reach::of(stamp.history.as_deref()));
    let is_ordered = |earlier: &Arc<Command>| {
        earlier.role == Role::FirstContents
            || stamp.follows_in_queue(&earlier.stamp)
            || request.waits.iter().take(8).any(|wait| Arc::ptr_eq(wait, earlier))
            || earlier.stamp.is_observed()
            || reach.contains(&earlier.stamp)
            // Another thread may have waited for it since, and so left it out of `reach`.
            || earlier.stamp.is_observed()
    };
    let mut hazard: Option<Conflict<'_>> = None;
    tracker.conflicts(&access.bytes, access.mode, |found| match &mut hazard {
        Some(first) => {
            let adjoins = found.bytes.end == first.bytes.start && found.reason == first.reason;
            if adjoins && Arc::ptr_eq(found.command, first.command) {
                first.bytes.start = found.bytes.start;
            }
        }
        None => hazard = Some(found).filter(|found| found.remembered && !is_ordered(found.command)),
    });
    hazard.map_or(Ok(()), |hazard| Err(describe(hazard, access, request.site, stamp)))
}

fn describe(hazard: Conflict<'_>, access: &Access, command: CallSite, stamp: &Stamp) -> Error {
    let Conflict { command: earlier, reason, bytes, .. } = hazard;
    let verb = |writes: bool| if writes { "writes" } else { "reads" };
    let queue = match &earlier.epoch.queue_name {
        _ if earlier.stamp.queue() == stamp.queue() => "the same out-of-order queue".to_owned(),
        Some(name) => format!("another queue, {name:?}"),
        None => "another queue".to_owned(),
    };
    let elements: Range<usize> =
        bytes.start / access.element_size..bytes.end.div_ceil(access.element_size);
    let conflict = format!(
        "{} {}[{elements:?}], which {} {} on {queue}",
        verb(access.mode.writes()),
        access.name,
        earlier.site,
        verb(reason != Reason::WriteAfterRead),
    );
    Error::Hazard { command, earlier: earlier.site, bytes, conflict: conflict.into() }
}
