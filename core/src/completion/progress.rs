//! How far a command has got, and who waits for it to get further.

use std::sync::atomic::Ordering::{AcqRel, Acquire};
use std::task::Waker;

use super::listeners::Listeners;
use crate::sync::{AtomicU8, Mutex};

/// How far a command has got. Each has the bits of those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Milestone {
    /// It is in a stream, where its device's other streams can wait for it. A command that the host
    /// carries out is never in one, and gets this far only by being done.
    Submitted = 0b01,
    /// It and all its predecessors have completed, and whether it failed is final.
    Done = 0b11,
}

impl Milestone {
    #[inline]
    fn is_in(self, state: u8) -> bool {
        state & self as u8 == self as u8
    }
}

/// Set once anything has waited. Few commands get it, and the others never take their lock.
const AWAITED: u8 = 0b100;

#[derive(Default)]
struct Waiting {
    wakers: Vec<(Milestone, Waker)>,
    listeners: Listeners,
}

#[derive(Default)]
pub(crate) struct Progress {
    state: AtomicU8,
    waiting: Mutex<Option<Box<Waiting>>>,
}

impl Progress {
    #[inline]
    pub(crate) fn has_reached(&self, milestone: Milestone) -> bool {
        milestone.is_in(self.state.load(Acquire))
    }

    /// Whether anything has waited for it.
    #[inline]
    pub(crate) fn is_awaited(&self) -> bool {
        self.state.load(Acquire) & AWAITED != 0
    }

    /// Adds to what waits, unless `milestone` has been reached. Whoever reaches it later finds the
    /// flag, and gets the lock only after this.
    fn join(&self, milestone: Milestone, add: impl FnOnce(&mut Waiting)) -> bool {
        let mut waiting = self.waiting.lock();
        let is_early = !milestone.is_in(self.state.fetch_or(AWAITED, AcqRel));
        if is_early {
            add(waiting.get_or_insert_default());
        }
        is_early
    }

    /// Arranges for `waker` to run at `milestone`, or returns false if that has been reached.
    pub(crate) fn notify(&self, milestone: Milestone, waker: &Waker) -> bool {
        self.join(milestone, |waiting| waiting.wakers.push((milestone, waker.clone())))
    }

    /// The same for a waker that need run only once, however often a thread that polls adds it.
    pub(crate) fn notify_once(&self, milestone: Milestone, waker: &Waker) -> bool {
        self.join(milestone, |Waiting { wakers, .. }| {
            if !wakers.iter().rev().any(|(at, known)| *at == milestone && known.will_wake(waker)) {
                wakers.push((milestone, waker.clone()));
            }
        })
    }

    /// Arranges for `waker` to run if the command becomes done from now on.
    pub(crate) fn listen(&self, waker: &Waker) {
        self.join(Milestone::Done, |waiting| waiting.listeners.add(waker));
    }

    /// Undoes [`Progress::listen`].
    pub(crate) fn forget(&self, waker: &Waker) {
        self.waiting.lock().iter_mut().for_each(|waiting| waiting.listeners.remove(waker));
    }

    /// Adds what waited for `milestone` to `due`, for the caller to wake once it holds no lock.
    #[inline]
    pub(crate) fn reach(&self, milestone: Milestone, due: &mut Vec<Waker>) {
        if self.state.fetch_or(milestone as u8, AcqRel) & AWAITED != 0 {
            self.release(milestone, due);
        }
    }

    #[cold]
    fn release(&self, milestone: Milestone, due: &mut Vec<Waker>) {
        let waiting = &mut *self.waiting.lock();
        let Some(Waiting { wakers, listeners }) = waiting.as_deref_mut() else { return };
        let reached = wakers.extract_if(.., |(at, _)| at.is_in(milestone as u8));
        due.extend(reached.map(|(_, waker)| waker));
        if milestone == Milestone::Done {
            due.extend(listeners.take());
            *waiting = None;
        }
    }
}
