//! Submits a command at once if its driver can see all that it waits for, and holds it if not.
//!
//! Parking a native stream on the host instead would block unrelated driver calls. Whichever thread
//! removes a held command's last obstacle submits it.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{AcqRel, Relaxed};
use std::task::{Wake, Waker};

use parking_lot::Mutex;

use super::lanes::{Engine, Lanes};
use super::run::Run;
use super::work::Work;
use super::{transfer, wait};
use crate::backend::Address;
use crate::order::{Command, Edge, Milestone};
use crate::sequencer::Job;

/// A queue whose held commands weigh more than this makes the caller wait, unless that could mean
/// waiting for a user event. A command weighs one, and one more for each 64 KiB that it copied.
const MAX_BACKLOG: usize = 1024;

/// How far a predecessor must have got for `command` to be submitted.
fn needed(command: &Command, edge: &Edge) -> Milestone {
    if edge.from.device.is(command.device) { Milestone::Submitted } else { Milestone::Done }
}

/// Submits `job` now or later, and leaves it empty. Predecessors on other devices must be watched.
///
/// # Safety
/// As for [`Work::submit`].
#[inline]
pub(crate) unsafe fn dispatch(lanes: &Arc<Lanes>, job: &mut Job, work: Work<'_>) {
    let obstacle = |edge: &Edge| {
        let milestone = needed(&job.command, edge);
        (!edge.from.has_reached(milestone)).then(|| (Arc::clone(&edge.from), milestone))
    };
    let obstacles: Vec<(Arc<Command>, Milestone)> = job.edges.iter().filter_map(obstacle).collect();
    if obstacles.is_empty() {
        // SAFETY: passed on to the caller.
        return unsafe { work.submit(lanes, job) };
    }

    let weight = 1 + if let Work::Write { data, .. } = &work { data.len() >> 16 } else { 0 };
    let backlog = lanes.backlog.fetch_add(weight, Relaxed) + weight;
    let waker = Waker::from(Arc::new(Held {
        // One more, so that it is not released before all of them know of it.
        obstacles: AtomicUsize::new(obstacles.len() + 1),
        lanes: Arc::clone(lanes),
        weight,
        parts: Mutex::new(Some((job.take(), work.into_owned()))),
    }));
    for (obstacle, milestone) in obstacles {
        if !obstacle.notify(milestone, &waker) {
            waker.wake_by_ref();
        }
    }
    waker.wake();
    let command = &job.command;
    if backlog > MAX_BACKLOG && (!command.may_wait_for_user() || wait::all_gates_signalled()) {
        wait::sleep(command.device, command, Milestone::Submitted, None);
    }
}

/// Carries out a read on the calling thread, which waits for it anyway, so it is never held.
///
/// # Safety
/// The job reads `into.len()` bytes at `from`.
pub(crate) unsafe fn dispatch_read(
    lanes: &Arc<Lanes>,
    job: &mut Job,
    from: Address,
    into: &mut [u8],
) {
    for edge in &job.edges {
        wait::sleep(job.command.device, &edge.from, needed(&job.command, edge), None);
    }
    if job.command.device.loss().is_some() {
        // That cut the waits short, and the command must not complete before its predecessors.
        // SAFETY: the work touches no memory.
        return unsafe { dispatch(lanes, job, Work::Nothing) };
    }
    // SAFETY: passed on to the caller.
    unsafe { transfer::read(Run::begin(lanes, Engine::Download, job), from, into) };
}

struct Held {
    obstacles: AtomicUsize,
    lanes: Arc<Lanes>,
    weight: usize,
    parts: Mutex<Option<(Job, Work<'static>)>>,
}

impl Wake for Held {
    fn wake(self: Arc<Self>) {
        if self.obstacles.fetch_sub(1, AcqRel) > 1 {
            return;
        }
        let parts = self.parts.lock().take();
        if let Some((mut job, work)) = parts {
            // SAFETY: the caller of `dispatch` vouched for this job and its work.
            unsafe { work.submit(&self.lanes, &mut job) };
            self.lanes.backlog.fetch_sub(self.weight, Relaxed);
        }
    }
}
