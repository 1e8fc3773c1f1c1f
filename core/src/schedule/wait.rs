//! Finds out that a command is done, by asking or by blocking.

use std::sync::Arc;
use std::time::Instant;

use super::waiter::watch;
use super::{deadline, pace};
use crate::completion::{Milestone, wake};
use crate::error::Result;
use crate::host::refuse_wait_for_own_task;
use crate::order::{Command, Place};
use crate::stream::{Fence, Stream};

/// Whether `command` is done. Its own failure is no error here.
pub(crate) fn poll(command: &Command) -> Result<bool> {
    command.check_real()?;
    command.health().check_not_inherited()?;
    deadline::hurry(command);
    if let Some(Place { stream, seq }) = command.place().filter(|_| !command.is_done()) {
        let stream = Stream::get(stream);
        if stream.query(seq) {
            // Releasing a held command can block on a full stream, which a poll must not.
            wake::elsewhere(stream.retire_quietly(u64::MAX));
        }
    }
    command.health().check().map(|()| command.is_done())
}

/// Blocks until `command` is done.
pub(crate) fn block(command: &Arc<Command>) -> Result<()> {
    command.health().check_not_inherited()?;
    if !command.has_reached(Milestone::Submitted) {
        deadline::hurry(command);
        command.check_real()?;
        refuse_wait_for_own_task([command])?;
        command.sleep(Milestone::Submitted, None);
    }
    if let Some(Place { stream, seq }) = command.place().filter(|_| !command.is_done()) {
        Stream::get(stream).wait(seq);
    }
    pace::pause();
    command.health().check()
}

/// Blocks until `command` has been submitted, and returns a fence for it unless it has completed.
pub(crate) fn fence(command: &Command) -> Result<Option<Arc<Fence>>> {
    if !command.has_reached(Milestone::Submitted) {
        command.sleep(Milestone::Submitted, None);
    }
    let covering = command.place().and_then(|it| Stream::get(it.stream).fence(it.seq, true));
    command.health().check().map(|()| covering.map(|covering| covering.fence))
}

/// Blocks until `command` is done or the time is `until`, and says which.
pub(crate) fn block_until(command: &Arc<Command>, until: Option<Instant>) -> Result<bool> {
    if !poll(command)? {
        refuse_wait_for_own_task([command])?;
        watch(command);
        command.sleep(Milestone::Done, until);
        pace::pause();
    }
    poll(command)
}
