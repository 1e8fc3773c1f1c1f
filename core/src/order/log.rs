//! The traces that are being taken.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::Instant;

use parking_lot::Mutex;

use super::command::Command;
use super::reason::Reason;
use super::span::{Kind, Links, Span, next_number};
use crate::error::CallSite;

/// The most spans in a trace. One counts once more for each 16 edges.
const CAPACITY: usize = 250_000;

/// The spans of one trace, each with its command.
#[derive(Default)]
pub(crate) struct Log {
    pub(crate) spans: Vec<(Arc<Span>, Weak<Command>)>,
    pub(crate) dropped: u64,
    weight: usize,
}

static IS_ON: AtomicBool = AtomicBool::new(false);

/// The open logs, by their keys.
static LOGS: Mutex<Vec<(u64, Log)>> = Mutex::new(Vec::new());

#[inline]
pub(crate) fn is_on() -> bool {
    IS_ON.load(Relaxed)
}

impl Log {
    /// Opens a log, and returns its key.
    pub(crate) fn open() -> u64 {
        let (key, mut logs) = (next_number(), LOGS.lock());
        logs.push((key, Self::default()));
        IS_ON.store(true, Relaxed);
        key
    }

    pub(crate) fn close(key: u64) -> Self {
        let mut logs = LOGS.lock();
        let log =
            logs.iter().position(|(known, _)| *known == key).map(|index| logs.remove(index).1);
        IS_ON.store(!logs.is_empty(), Relaxed);
        log.unwrap_or_default()
    }
}

impl Span {
    /// Adds it to every open log, unless all are full.
    pub(crate) fn log(self, command: &Weak<Command>) -> Option<Arc<Self>> {
        let (weight, span, mut is_kept) = (1 + self.edges.len() / 16, Arc::new(self), false);
        for (_, log) in LOGS.lock().iter_mut() {
            log.weight = log.weight.saturating_add(weight);
            if log.weight <= CAPACITY {
                log.spans.push((Arc::clone(&span), command.clone()));
                is_kept = true;
            } else {
                log.dropped += 1;
            }
        }
        is_kept.then_some(span)
    }
}

/// Calls `compile`, and traces that as the compilation for a launch.
pub(crate) fn compiling<T>(site: CallSite, compile: impl FnOnce() -> T) -> T {
    let (span, compiled) =
        (is_on().then(|| Span::new(site, Kind::Compilation, Vec::new())), compile());
    if let Some(span) = span {
        span.ran_here(span.enqueued);
        span.log(&Weak::new());
    }
    compiled
}

/// Traces a thread's wait for some commands, which ends when this is dropped.
pub(crate) struct HostWait(Option<(CallSite, Instant, Links)>);

impl HostWait {
    #[inline]
    pub(crate) fn begin(site: CallSite) -> Self {
        Self(is_on().then(|| (site, Instant::now(), Vec::new())))
    }

    #[inline]
    pub(crate) fn of(mut self, command: &Command) -> Self {
        self.add(command);
        self
    }

    #[inline]
    pub(crate) fn add(&mut self, command: &Command) {
        command.span.get().into_iter().for_each(|span| self.add_span(span.id));
    }

    pub(crate) fn add_span(&mut self, id: u64) {
        self.0.iter_mut().for_each(|(.., edges)| edges.push((id, Reason::WaitList)));
    }

    /// The thread gave up waiting.
    pub(crate) fn cancel(&mut self) {
        self.0 = None;
    }
}

impl Drop for HostWait {
    #[inline]
    fn drop(&mut self) {
        if let Some((site, start, edges)) = self.0.take() {
            let span = Span { enqueued: start, ..Span::new(site, Kind::HostWait, edges) };
            span.ran_here(start);
            span.log(&Weak::new());
        }
    }
}
