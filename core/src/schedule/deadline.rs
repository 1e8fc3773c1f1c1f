//! Knows the batches that are open, and closes one that is waited for or that has stopped growing.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use smallvec::SmallVec;

use crate::completion::Milestone;
use crate::device::Device;
use crate::host::Workers;
use crate::order::Command;

/// How long the thread sleeps between two looks. The operating system adds about as much.
const TICK: Duration = Duration::from_micros(40);

/// It goes on for this many looks with no open batch, so that a loop of bursts need not wake it each time.
const IDLE_TICKS: u32 = 50;

static THREAD: Workers = Workers::new("anabranch deadline", 1);
static OPEN: Mutex<Open> = Mutex::new(Open { batches: Vec::new(), is_watched: false });

/// What has an open batch.
pub(super) trait Deferring: Send + Sync {
    /// Has the batch that begins with `first` submitted, without waiting for the device, and says whether it is closed.
    /// `only_if_idle` leaves it open if it has grown since the last such call.
    fn close(self: Arc<Self>, first: &Arc<Command>, only_if_idle: bool) -> bool;
}

/// The first command of a batch, and its queue's scheduler, which so outlives the queue.
type Watched = (Arc<Command>, Arc<dyn Deferring>);

struct Open {
    /// Oldest first. Some may have been closed since the last look. Only the thread removes any.
    batches: Vec<Watched>,
    is_watched: bool,
}

/// Sees to it that the batch which begins with `first` is submitted with no further call.
pub(super) fn watch(first: Arc<Command>, scheduler: Arc<dyn Deferring>) {
    let mut open = OPEN.lock();
    open.batches.push((first, scheduler));
    if !std::mem::replace(&mut open.is_watched, true) {
        drop(open);
        THREAD.run(Box::new(|thread| keep_deadlines(thread.is_ok())));
    }
}

/// Without a thread of its own, it closes all batches at once.
fn keep_deadlines(has_thread: bool) {
    let mut idle_ticks = 0;
    loop {
        has_thread.then(|| std::thread::sleep(TICK));
        let mut batches = OPEN.lock().batches.clone();
        let seen = batches.len();
        batches.retain(|(first, scheduler)| {
            first.is_deferred() && !Arc::clone(scheduler).close(first, has_thread)
        });
        let mut open = OPEN.lock();
        // Dropped after the lock, since a scheduler may end here.
        let _closed = Vec::from_iter(open.batches.splice(..seen, batches));
        idle_ticks = if seen == 0 && open.batches.is_empty() { idle_ticks + 1 } else { 0 };
        let goes_on = idle_ticks < IDLE_TICKS;
        open.is_watched = goes_on;
        drop(open);
        if !goes_on {
            return;
        }
    }
}

/// Has `command` submitted soon, if it is in an open batch.
#[inline]
pub(super) fn hurry(command: &Command) {
    if command.is_deferred() {
        let is_its_own = |(first, _): &&Watched| {
            first.stamp.queue() == command.stamp.queue() && first.is_deferred()
        };
        let batches = SmallVec::<[Watched; 2]>::from_iter(
            OPEN.lock().batches.iter().filter(is_its_own).cloned(),
        );
        batches.into_iter().for_each(|(first, scheduler)| _ = scheduler.close(&first, false));
    }
}

/// Returns once the batches that are open on a device have been submitted.
pub(super) fn flush(device: &Device) {
    let firsts = Vec::from_iter(OPEN.lock().batches.iter().map(|(first, _)| Arc::clone(first)));
    for first in firsts.iter().filter(|first| first.device == Some(device)) {
        hurry(first);
        first.sleep(Milestone::Submitted, None);
    }
}
