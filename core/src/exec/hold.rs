//! Submits a command at once if its driver can see all that it waits for, and holds it if not.
//!
//! Parking a native stream on the host instead would block unrelated driver calls. Whichever thread
//! removes a held command's last obstacle submits it.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{AcqRel, Relaxed};
use std::task::{Wake, Waker};

use parking_lot::Mutex;

use super::errand::Errand;
use super::lanes::{Engine, Lanes};
use super::run::Run;
use super::work::Work;
use super::{transfer, wait};
use crate::backend::Address;
use crate::order::{Command, Edge, Milestone};
use crate::sequencer::Job;

/// A queue whose held commands weigh more than this makes the caller wait, unless that could mean
/// waiting for the program. A command weighs one, and one more for each 64 KiB that it copied.
const MAX_BACKLOG: usize = 1024;

/// Predecessors, each with how far it has yet to get.
type Obstacles = Vec<(Arc<Command>, Milestone)>;

/// What stands in a command's way, if those of its own device need get only as far as `own`. All of
/// them will get there without being asked.
#[inline]
fn obstacles(job: &Job, own: Milestone) -> Obstacles {
    let obstacle = |Edge { from, .. }: &Edge| {
        let milestone = if from.device.is(job.command.device) { own } else { Milestone::Done };
        if milestone == Milestone::Done {
            wait::watch(from);
        }
        (!from.has_reached(milestone)).then(|| (Arc::clone(from), milestone))
    };
    job.edges.iter().filter_map(obstacle).collect()
}

/// Submits `job` now or later, and leaves it empty.
///
/// # Safety
/// As for [`Work::submit`].
#[inline]
pub(crate) unsafe fn dispatch(lanes: &Arc<Lanes>, job: &mut Job, work: Work<'_>) {
    let obstacles = obstacles(job, Milestone::Submitted);
    if obstacles.is_empty() {
        // SAFETY: passed on to the caller.
        return unsafe { work.submit(lanes, job) };
    }
    let weight = 1 + if let Work::Write { data, .. } = &work { data.len() >> 16 } else { 0 };
    let work = work.into_owned();
    // SAFETY: passed on to the caller.
    hold(lanes, job, obstacles, weight, move |mut job, burden| unsafe {
        work.submit(&burden.lanes, &mut job)
    });
}

/// Has a thread of the library carry out `job`, and leaves it empty.
pub(crate) fn dispatch_errand(lanes: &Arc<Lanes>, job: &mut Job, errand: Errand) {
    let (obstacles, device) = (obstacles(job, Milestone::Done), lanes.context.info.spec());
    hold(lanes, job, obstacles, 1, move |job, burden| errand.start(job, device, burden));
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
    for (obstacle, milestone) in obstacles(job, Milestone::Submitted) {
        wait::sleep(job.command.device, &obstacle, milestone, None);
    }
    if job.command.device.loss().is_some() {
        // That cut the waits short, and the command must not complete before its predecessors.
        // SAFETY: the work touches no memory.
        return unsafe { dispatch(lanes, job, Work::Nothing) };
    }
    // SAFETY: passed on to the caller.
    unsafe { transfer::read(Run::begin(lanes, Engine::Download, job), from, into) };
}

/// Calls `release` with the job once no obstacle is left.
fn hold(
    lanes: &Arc<Lanes>,
    job: &mut Job,
    obstacles: Obstacles,
    weight: usize,
    release: impl FnOnce(Job, Burden) + Send + 'static,
) {
    job.go_away();
    let backlog = lanes.backlog.fetch_add(weight, Relaxed) + weight;
    let (held, burden) = (job.take(), Burden { lanes: Arc::clone(lanes), weight });
    let waker = Waker::from(Arc::new(Held {
        // One more, so that it is not released before all of them know of it.
        obstacles: AtomicUsize::new(obstacles.len() + 1),
        release: Mutex::new(Some(move || release(held, burden))),
    }));
    for (obstacle, milestone) in obstacles {
        if !obstacle.notify(milestone, &waker) {
            waker.wake_by_ref();
        }
    }
    waker.wake();
    if backlog > MAX_BACKLOG && wait::needs_no_help(&job.command) {
        wait::sleep(job.command.device, &job.command, Milestone::Submitted, None);
    }
}

/// A held command's part of its queue's backlog.
struct Burden {
    lanes: Arc<Lanes>,
    weight: usize,
}

impl Drop for Burden {
    fn drop(&mut self) {
        self.lanes.backlog.fetch_sub(self.weight, Relaxed);
    }
}

struct Held<F> {
    obstacles: AtomicUsize,
    release: Mutex<Option<F>>,
}

impl<F: FnOnce() + Send> Wake for Held<F> {
    fn wake(self: Arc<Self>) {
        if self.obstacles.fetch_sub(1, AcqRel) == 1 {
            let release = self.release.lock().take();
            release.into_iter().for_each(|release| release());
        }
    }
}
