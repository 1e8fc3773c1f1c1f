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
use crate::backend::DriverError;
use crate::error::Result;
use crate::order::{Command, Health, Milestone, Place, StreamId, wake};

/// Whether `command` is done. Like all here, it fails only if the device is lost.
pub(crate) fn poll(command: &Command) -> Result<bool> {
    if let Some(Place { stream, seq }) = command.place().filter(|_| !command.is_done()) {
        let stream = Stream::get(stream);
        if stream.query(seq) {
            // Releasing a held command can block on a full stream, which a poll must not.
            wake::elsewhere(stream.retire_quietly());
        }
    }
    command.device.check().map(|()| command.is_done())
}

/// Blocks until `command` is done.
pub(crate) fn block(command: &Arc<Command>) -> Result<()> {
    sleep(command.device, command, Milestone::Submitted, None);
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
    if !command.has_reached(milestone) && command.notify(milestone, &device.waker()) {
        device.sleep_until(deadline, || command.has_reached(milestone));
    }
}

/// The number of user events that are being waited for and have not been signalled.
static OPEN_GATES: AtomicUsize = AtomicUsize::new(0);

/// Whether every held command will be released without the program's help.
pub(super) fn all_gates_signalled() -> bool {
    OPEN_GATES.load(SeqCst) == 0
}

/// Sees to it that `command` becomes done without anybody asking.
pub(crate) fn watch(command: &Arc<Command>) {
    if command.is_done() {
        return;
    }
    let is_gate = command.device.is(Health::host());
    // Counted first, so that a thread that finds the gate watched also finds it counted.
    OPEN_GATES.fetch_add(is_gate.into(), SeqCst);
    if !command.start_watching() {
        OPEN_GATES.fetch_sub(is_gate.into(), SeqCst);
        return;
    }
    let waker = Waker::from(Arc::new(Watch(Arc::clone(command))));
    if !command.notify(Milestone::Submitted, &waker) {
        waker.wake();
    }
}

/// Woken when a watched command has been submitted, or a user event signalled.
struct Watch(Arc<Command>);

impl Wake for Watch {
    fn wake(self: Arc<Self>) {
        match self.0.place() {
            Some(place) => hand_to_waiter(place),
            None => drop(OPEN_GATES.fetch_sub(1, SeqCst)),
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
        stream.lose(DriverError::new(
            "spawn",
            error.raw_os_error().unwrap_or(0),
            &error.to_string(),
        ));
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
