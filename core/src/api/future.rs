//! Waiting with `await`, under any executor.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use parking_lot::Mutex;

use super::event::Event;
use crate::error::{CallSite, Result};
use crate::order::Command;
use crate::order::log::HostWait;
use crate::schedule::Listener;

/// The future of `event.await`, which gives what [`Event::wait`] would.
///
/// It needs no runtime. Dropping it changes nothing about the command.
#[must_use = "a future does nothing unless it is awaited"]
pub struct Completion {
    event: Event,
    listener: Listener,
    site: CallSite,
    /// From the first poll until the last.
    traced: Option<HostWait>,
}

impl IntoFuture for Event {
    type Output = Result<()>;
    type IntoFuture = Completion;

    #[track_caller]
    fn into_future(self) -> Completion {
        Completion {
            listener: Listener::new(Arc::clone(&self.0)),
            event: self,
            site: CallSite::here("await"),
            traced: None,
        }
    }
}

impl IntoFuture for &Event {
    type Output = Result<()>;
    type IntoFuture = Completion;

    #[track_caller]
    fn into_future(self) -> Completion {
        self.clone().into_future()
    }
}

impl Future for Completion {
    type Output = Result<()>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<()>> {
        let Self { event, listener, site, traced } = &mut *self;
        traced.get_or_insert_with(|| HostWait::begin(*site).of(&event.0));
        ready!(listener.poll(context.waker()))?;
        *traced = None;
        Poll::Ready(self.event.settle(true).map(drop))
    }
}

impl Drop for Completion {
    fn drop(&mut self) {
        self.traced.iter_mut().for_each(HostWait::cancel);
    }
}

impl fmt::Debug for Completion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Completion({})", self.event.0.site)
    }
}

/// The future of `Queue::read_async`, which gives a buffer's elements.
///
/// The read goes ahead whether or not this is polled, and also if it is dropped.
#[must_use = "the elements are lost unless this is awaited"]
pub struct Reading<T> {
    completion: Completion,
    /// The commands whose results are read.
    writers: Vec<Arc<Command>>,
    elements: Arc<Mutex<Vec<T>>>,
}

impl<T> Reading<T> {
    #[track_caller]
    pub(super) fn new(
        event: Event,
        writers: Vec<Arc<Command>>,
        elements: Arc<Mutex<Vec<T>>>,
    ) -> Self {
        Self { completion: event.into_future(), writers, elements }
    }

    /// The event of the read, for wait lists.
    pub fn event(&self) -> Event {
        self.completion.event.clone()
    }
}

impl<T> Future for Reading<T> {
    type Output = Result<Vec<T>>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let outcome = ready!(Pin::new(&mut self.completion).poll(context));
        if self.completion.event.0.is_done() {
            // As with `read`, the host has now seen what these did.
            self.writers.iter().for_each(|writer| writer.stamp.observe());
        }
        Poll::Ready(outcome.map(|()| std::mem::take(&mut *self.elements.lock())))
    }
}

impl<T> fmt::Debug for Reading<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Reading({})", self.completion.event.0.site)
    }
}
