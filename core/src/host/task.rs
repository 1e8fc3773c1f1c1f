//! Knows which host task a thread is running, so that one cannot wait for itself.

use std::cell::RefCell;
use std::sync::Arc;

use crate::error::{Error, Result};
use crate::order::Command;

thread_local! {
    static RUNNING: RefCell<Option<Arc<Command>>> = const { RefCell::new(None) };
}

/// Calls `body`, which does not panic, as the work of `task`.
pub(crate) fn run_as_task<T>(task: &Arc<Command>, body: impl FnOnce() -> T) -> T {
    RUNNING.set(Some(Arc::clone(task)));
    let result = body();
    RUNNING.set(None);
    result
}

/// Fails if this thread is running a host task, and one of `awaited` cannot complete before that task has.
pub(crate) fn refuse_wait_for_own_task<'a>(
    awaited: impl IntoIterator<Item = &'a Arc<Command>>,
) -> Result<()> {
    match RUNNING.try_with(|task| task.borrow().clone()) {
        Ok(Some(task)) if task.holds_back(awaited) => {
            Err(Error::WaitsForItself { task: task.site })
        }
        _ => Ok(()),
    }
}
