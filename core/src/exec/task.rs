//! Knows which host task a thread is running, so that one cannot plainly wait for itself.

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

/// Fails if this thread is running a host task, and a wait would be one for that task.
pub(crate) fn refuse_within_task(waits_for: impl Fn(&Command) -> bool) -> Result<()> {
    let task =
        RUNNING.try_with(|task| Some(task.borrow().as_deref().filter(|it| waits_for(it))?.site));
    task.ok().flatten().map_or(Ok(()), |task| Err(Error::WaitsForItself { task }))
}
