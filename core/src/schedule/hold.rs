//! Holds a command until its driver can see all that it waits for.
//!
//! Parking a native stream on the host instead would block unrelated driver calls. Whichever thread
//! removes a held command's last obstacle submits it, unless it might have to wait for that.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::{deadline, reclaim, waiter};
use crate::command::Job;
use crate::completion::{Milestone, wake, when_all};
use crate::device::Device;
use crate::host::{Workers, needs_no_help};
use crate::order::{Command, Edge};

/// A queue makes the caller wait rather than hold more commands than this, and a write wait rather than
/// hold more bytes. Neither counts what is held until the program does something.
const MAX_HELD_COMMANDS: usize = 1 << 16;
const MAX_HELD_BYTES: usize = 64 << 20;

/// For submissions that may wait for a device, which would keep other commands from being released.
pub(super) static RELEASERS: Workers = Workers::new("anabranch release", 64);

/// Predecessors, each with how far it has yet to get.
type Obstacles = Vec<(Arc<Command>, Milestone)>;

/// How far a predecessor has to get before a command of `device` can be submitted.
#[inline]
pub(super) fn needed_of(predecessor: &Command, device: Option<&Device>) -> Milestone {
    if predecessor.device == device { Milestone::Submitted } else { Milestone::Done }
}

#[inline]
pub(super) fn is_ready(job: &Job) -> bool {
    job.edges.iter().all(|Edge { from, .. }| from.has_reached(needed_of(from, job.command.device)))
}

/// Whether the caller waits for this predecessor's batch to be submitted, rather than have its own command held.
pub(super) fn is_worth_waiting_for(predecessor: &Command) -> bool {
    predecessor.is_deferred() && !wake::is_running()
}

/// Whether a command of `device` with these predecessors may be held. If not, it never will be.
pub(crate) fn may_be_held(edges: &[Edge], device: &Device) -> bool {
    // A deferred command is submitted in the end, so that is asked first.
    let is_in_sight = |from: &Command| {
        from.device == Some(device) && is_worth_waiting_for(from)
            || from.has_reached(needed_of(from, Some(device)))
    };
    !edges.iter().all(|edge| is_in_sight(&edge.from))
}

/// The predecessors that `job` still waits for. One on the same device must reach `own`; any other must be done.
/// All will get there without being asked.
pub(super) fn obstacles(job: &Job, own: Milestone) -> Obstacles {
    let obstacle = |Edge { from, .. }: &Edge| {
        let milestone = if from.device == job.command.device { own } else { Milestone::Done };
        if milestone == Milestone::Done {
            waiter::watch(from)
        } else {
            deadline::hurry(from)
        }
        (!from.has_reached(milestone)).then(|| (Arc::clone(from), milestone))
    };
    job.edges.iter().filter_map(obstacle).collect()
}

/// The number of a queue's held commands, and the bytes that they have copied.
#[derive(Default)]
pub(super) struct Backlog {
    commands: AtomicUsize,
    bytes: AtomicUsize,
}

impl Backlog {
    /// Calls `release` with the job once no obstacle is left. Until then the command keeps `bytes` on the heap.
    /// If the backlog is too large and the caller `may_wait`, this returns only once the command is submitted.
    pub(super) fn hold(
        self: &Arc<Self>,
        job: Job,
        obstacles: Obstacles,
        bytes: usize,
        may_wait: bool,
        release: impl FnOnce(Job, BacklogPermit) + Send + 'static,
    ) {
        reclaim::note(&job);
        let (commands, bytes) = if needs_no_help(&job.command) { (1, bytes) } else { (0, 0) };
        let exceeds = |total: &AtomicUsize, more: usize, most: usize| {
            more > 0 && total.fetch_add(more, Relaxed) + more > most
        };
        let is_overloaded = exceeds(&self.commands, commands, MAX_HELD_COMMANDS)
            | exceeds(&self.bytes, bytes, MAX_HELD_BYTES);
        let (command, permit) = (
            Arc::clone(&job.command),
            BacklogPermit { backlog: Arc::clone(self), commands, bytes },
        );
        when_all(
            obstacles.iter().map(|(command, milestone)| (&command.progress, *milestone)),
            move || release(job, permit),
        );
        // One may have joined a batch since it was last looked at.
        obstacles.iter().for_each(|(obstacle, _)| deadline::hurry(obstacle));
        if is_overloaded && may_wait && !wake::is_running() {
            command.sleep(Milestone::Submitted, None);
        }
    }
}

/// A held command's part of its queue's backlog.
pub(super) struct BacklogPermit {
    backlog: Arc<Backlog>,
    commands: usize,
    bytes: usize,
}

impl Drop for BacklogPermit {
    fn drop(&mut self) {
        self.backlog.commands.fetch_sub(self.commands, Relaxed);
        self.backlog.bytes.fetch_sub(self.bytes, Relaxed);
    }
}
