//! Finds out that a command is done: by asking, by blocking, or through a stream's waiter thread.
//!
//! Drivers' callbacks are not used, because they come late and are skipped after a fault.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::task::{Wake, Waker};
use std::time::Instant;

use parking_lot::Mutex;

use super::stream::Stream;
use super::task::refuse_within_task;
use crate::backend::DriverError;
use crate::error::Result;
use crate::order::{Command, Health, Milestone, Place, StreamId, wake};

/// Whether `command` is done. Its own failure is no error here.
pub(crate) fn poll(command: &Command) -> Result<bool> {
    command.check_real()?;
    if let Some(Place { stream, seq }) = command.place().filter(|_| !command.is_done()) {
        let stream = Stream::get(stream);
        if stream.query(seq) {
            // Releasing a held command can block on a full stream, which a poll must not.
            wake::elsewhere(stream.retire_quietly(u64::MAX));
        }
    }
    command.device.check().map(|()| command.is_done())
}

/// Blocks until `command` is done.
pub(crate) fn block(command: &Arc<Command>) -> Result<()> {
    if !command.has_reached(Milestone::Submitted) {
        command.check_real()?;
        refuse_within_task(|task| {
            std::ptr::eq(task, &**command) || command.stamp.follows_in_queue(&task.stamp)
        })?;
        sleep(command.device, command, Milestone::Submitted, None);
    }
    if let Some(Place { stream, seq }) = command.place().filter(|_| !command.is_done()) {
        Stream::get(stream).wait(seq);
    }
    command.device.check()
}

/// Blocks until `command` is done or `deadline` has passed, and says which.
pub(crate) fn block_until(command: &Arc<Command>, deadline: Option<Instant>) -> Result<bool> {
    if !poll(command)? {
        watch(command);
        sleep(command.device, command, Milestone::Done, deadline);
    }
    poll(command)
}

/// Sleeps until someone else takes `command` to `milestone`, or `device` is lost.
pub(super) fn sleep(
    device: &Health,
    command: &Command,
    milestone: Milestone,
    deadline: Option<Instant>,
) {
    if !command.has_reached(milestone) && command.progress.notify_once(milestone, &device.waker()) {
        device.sleep_until(deadline, || command.has_reached(milestone));
    }
}

/// The number of [`OpenGate`]s.
static OPEN_GATES: AtomicUsize = AtomicUsize::new(0);

/// Stands for a user event that is waited for, or a host task, for as long as that is not done.
pub(crate) struct OpenGate(());

impl OpenGate {
    pub(crate) fn new() -> Self {
        OPEN_GATES.fetch_add(1, SeqCst);
        Self(())
    }
}

impl Drop for OpenGate {
    fn drop(&mut self) {
        OPEN_GATES.fetch_sub(1, SeqCst);
    }
}

/// Whether `command` will complete without the program's help.
pub(crate) fn needs_no_help(command: &Command) -> bool {
    !command.may_wait_for_program() || OPEN_GATES.load(SeqCst) == 0
}

/// Sees to it that `command` becomes done without anybody asking.
pub(crate) fn watch(command: &Arc<Command>) {
    if command.is_done() {
        return;
    }
    // Counted first, so that a thread that finds the gate watched also finds it counted.
    let gate = command.device.is(Health::host()).then(OpenGate::new);
    if command.start_watching() {
        let waker = Waker::from(Arc::new(Watch { command: Arc::clone(command), _gate: gate }));
        if !command.progress.notify(Milestone::Submitted, &waker) {
            waker.wake();
        }
    }
}

/// Woken when a watched command has been submitted, or the host has completed it.
struct Watch {
    command: Arc<Command>,
    _gate: Option<OpenGate>,
}

impl Wake for Watch {
    fn wake(self: Arc<Self>) {
        if let Some(place) = self.command.place() {
            hand_to_waiter(place);
        }
    }
}

/// Has a stream's waiter thread retire it up to `place`, and starts that thread if need be.
fn hand_to_waiter(place: Place) {
    static WAITERS: Mutex<Vec<(StreamId, Sender<u64>)>> = Mutex::new(Vec::new());
    let stream = Stream::get(place.stream);
    // Recorded now, before more is put in front of it.
    stream.fence(place.seq, false);
    let mut waiters = WAITERS.lock();
    if waiters.iter().any(|(id, waiter)| *id == stream.id && waiter.send(place.seq).is_ok()) {
        return;
    }
    let (sender, wanted) = channel();
    let thread = std::thread::Builder::new().name("anabranch waiter".to_owned());
    let started = thread.spawn(move || serve(stream, place.seq, &wanted));
    waiters.push((stream.id, sender));
    drop(waiters);
    if let Err(error) = started {
        stream.lose(DriverError::no_thread(&error));
        stream.retire();
    }
}

fn serve(stream: &Stream, first: u64, wanted: &Receiver<u64>) {
    for seq in std::iter::once(first).chain(wanted) {
        // Fence by fence, since an earlier operation may be wanted in the meantime.
        let mut next = 0;
        while next < seq {
            next = seq.min(next.max(stream.finished()) + 1);
            stream.wait(next);
        }
    }
}
