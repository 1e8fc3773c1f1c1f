//! Wakes an executor's task when a command is done.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::task::{Poll, Wake, Waker};

use parking_lot::Mutex;

use super::{wait, waiter};
use crate::error::Result;
use crate::host::refuse_wait_for_own_task;
use crate::order::Command;

/// Waits for one command. Dropping it leaves nothing behind.
pub(crate) struct Listener {
    command: Arc<Command>,
    /// Made at the first poll that finds the command not done.
    alarm: Option<Arc<Alarm>>,
}

/// Stands between the library and the latest waker, so that no foreign code runs under a lock of ours.
#[derive(Default)]
struct Alarm(Mutex<Option<Waker>>);

impl Alarm {
    fn replace(&self, waker: Option<Waker>) -> Option<Waker> {
        std::mem::replace(&mut self.0.lock(), waker)
    }
}

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        // A panic would end a thread that other commands depend on.
        let _ = catch_unwind(AssertUnwindSafe(|| self.replace(None).map(Waker::wake)));
    }
}

impl Listener {
    pub(crate) fn new(command: Arc<Command>) -> Self {
        Self { command, alarm: None }
    }

    /// Ready once the command is done, or with an error once its device is lost.
    pub(crate) fn poll(&mut self, waker: &Waker) -> Poll<Result<()>> {
        let command = &self.command;
        if self.alarm.is_none() && !wait::poll(command)? {
            refuse_wait_for_own_task([command])?;
            command.listen(&Arc::clone(self.alarm.insert(Arc::default())).into());
            waiter::watch(command);
        }
        // Before the checks, so that what they miss finds this waker.
        self.alarm.as_ref().and_then(|alarm| alarm.replace(Some(waker.clone())));
        command.health().check()?;
        if command.is_done() { Poll::Ready(Ok(())) } else { Poll::Pending }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        if let Some(alarm) = self.alarm.take() {
            alarm.replace(None);
            self.command.forget(&alarm.into());
        }
    }
}
