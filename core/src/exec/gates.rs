//! Counts the *gates*: user events and host tasks, which only the program can complete.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use crate::order::Command;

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
