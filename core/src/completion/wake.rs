//! Runs wakers in a loop rather than by recursion, however long a chain of held commands is.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::mem::ManuallyDrop;
use std::task::Waker;

thread_local! {
    /// The wakers still to run, while this thread is deferring them. The cell has no destructor, so it still works while
    /// other thread-locals are dropped, such as a user event.
    static DUE: RefCell<Option<ManuallyDrop<VecDeque<Waker>>>> = const { RefCell::new(None) };
}

/// Runs `wakers`: now, or if this thread is inside a waker or [`deferred`], when that returns.
#[inline]
pub(crate) fn all(wakers: Vec<Waker>) {
    if !wakers.is_empty() {
        deferred(|| DUE.with_borrow_mut(|due| due.get_or_insert_default().extend(wakers)));
    }
}

/// Runs `wakers` on a thread of their own, or here if none can be started.
pub(crate) fn elsewhere(wakers: Vec<Waker>) {
    if !wakers.is_empty() {
        let copies = wakers.clone();
        if std::thread::Builder::new().spawn(|| all(copies)).is_err() {
            all(wakers);
        }
    }
}

/// Whether this thread is inside a waker. The call that runs the waker may be in the middle of submitting a command.
pub(crate) fn is_running() -> bool {
    DUE.with_borrow(Option::is_some)
}

/// Runs `work`, and only then the wakers that it sets off.
pub(crate) fn deferred<T>(work: impl FnOnce() -> T) -> T {
    if is_running() {
        return work();
    }
    DUE.set(Some(ManuallyDrop::default()));
    let result = work();
    while let Some(waker) = DUE.with_borrow_mut(|due| due.as_mut()?.pop_front()) {
        waker.wake();
    }
    drop(DUE.take().map(ManuallyDrop::into_inner));
    result
}
