//! Retires a command that nobody is waiting for, on a thread of its stream.
//!
//! Drivers' callbacks are not used, because they come late and are skipped after a fault.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::task::{Wake, Waker};

use parking_lot::Mutex;

use super::deadline;
use crate::backend::DriverError;
use crate::completion::Milestone;
use crate::host::{HostDependency, IDLE_LIFE};
use crate::order::{Command, Place, StreamId};
use crate::stream::Stream;

/// The streams that have a waiter thread, and how to tell each of an operation.
static WAITERS: Mutex<Vec<(StreamId, Sender<u64>)>> = Mutex::new(Vec::new());

/// Sees to it that `command` becomes done without anybody asking.
pub(crate) fn watch(command: &Arc<Command>) {
    if command.is_done() {
        return;
    }
    deadline::hurry(command);
    // Counted first, so that a thread that finds a user event watched also finds it counted.
    let dependency = command.device.is_none().then(HostDependency::new);
    if command.start_watching() {
        let waker =
            Waker::from(Arc::new(Watch { command: Arc::clone(command), _dependency: dependency }));
        if !command.progress.notify(Milestone::Submitted, &waker) {
            waker.wake();
        }
    }
}

/// Woken when a watched command has been submitted, or the host has completed it.
struct Watch {
    command: Arc<Command>,
    _dependency: Option<HostDependency>,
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
    waiters.extend(started.is_ok().then_some((stream.id, sender)));
    drop(waiters);
    if let Err(error) = started {
        stream.device.lose(DriverError::no_thread(&error));
        stream.retire();
    }
}

/// Ends once nothing has been wanted for a while.
fn serve(stream: &Stream, first: u64, wanted: &Receiver<u64>) {
    let resign = || {
        // Under the lock nothing more can be sent.
        let mut waiters = WAITERS.lock();
        wanted.try_recv().inspect_err(|_| waiters.retain(|(id, _)| *id != stream.id)).ok()
    };
    for seq in std::iter::once(first)
        .chain(std::iter::from_fn(|| wanted.recv_timeout(IDLE_LIFE).ok().or_else(resign)))
    {
        // Fence by fence, since an earlier operation may be wanted in the meantime.
        let mut next = 0;
        while next < seq {
            next = seq.min(next.max(stream.finished()) + 1);
            stream.wait(next);
        }
    }
}
