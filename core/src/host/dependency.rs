//! Counts the user events and host tasks, which only the program can complete.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use crate::order::Command;

/// The number of [`HostDependency`] values.
static UNRESOLVED: AtomicUsize = AtomicUsize::new(0);

/// Stands for a user event that is waited for, or a host task, for as long as that is not done.
pub(crate) struct HostDependency(());

impl HostDependency {
    pub(crate) fn new() -> Self {
        UNRESOLVED.fetch_add(1, SeqCst);
        Self(())
    }
}

impl Drop for HostDependency {
    fn drop(&mut self) {
        UNRESOLVED.fetch_sub(1, SeqCst);
    }
}

/// Whether `command` will complete without the program's help.
pub(crate) fn needs_no_help(command: &Command) -> bool {
    !command.may_wait_for_program() || UNRESOLVED.load(SeqCst) == 0
}
