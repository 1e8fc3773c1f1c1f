//! What a trace keeps of a command or a host wait, and the traces that are being taken.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Instant;

use parking_lot::Mutex;

use super::command::{Command, Reason, StreamId};
use crate::error::CallSite;
use crate::info::DeviceSpec;

/// The most spans in a trace. One counts once more for each 16 edges.
const CAPACITY: usize = 250_000;

/// What a span stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Kind {
    /// A kernel, or native code.
    Launch,
    /// A replay of a graph.
    Replay,
    /// A fill.
    Fill,
    /// A copy between any two of `Buffer` and `Pinned`.
    Copy,
    /// A write or a read, from or to ordinary memory.
    Pageable,
    /// A host task.
    HostTask,
    /// A command that only waits, such as a marker.
    Empty,
    /// A thread of the program waited.
    HostWait,
}

/// A queue, as a trace names it.
#[derive(Debug)]
pub(crate) struct QueueLabel {
    pub(crate) number: u64,
    pub(crate) name: Option<Arc<str>>,
    pub(crate) device: DeviceSpec,
}

/// When and where something ran.
pub(crate) enum Timing {
    Host {
        thread: u64,
        start: Instant,
        end: Instant,
    },
    /// `seconds` are its start and end by the device's clock. Within an `epoch`, that clock keeps one
    /// offset from the host's, and by the host's the command lies within `bounds`.
    Device {
        stream: StreamId,
        epoch: u64,
        seconds: [f64; 2],
        bounds: [Instant; 2],
    },
    /// It took no time on its stream, to which it was submitted then.
    Passed(StreamId, Instant),
}

/// The ids of the spans that one follows.
pub(crate) type Links = Vec<(u64, Reason)>;

pub(crate) struct Span {
    /// Greater than that of any span which it follows.
    pub(crate) id: u64,
    pub(crate) site: CallSite,
    pub(crate) kind: Kind,
    pub(crate) queue: Option<Arc<QueueLabel>>,
    pub(crate) bytes: usize,
    pub(crate) thread: u64,
    pub(crate) enqueued: Instant,
    /// Unlike a command's own edges, these include what was done already.
    pub(crate) edges: Links,
    pub(crate) timing: OnceLock<Timing>,
}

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

/// A number that is greater than all before it.
pub(crate) fn next_number() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Relaxed)
}

pub(crate) fn this_thread() -> u64 {
    thread_local!(static NUMBER: u64 = next_number());
    NUMBER.with(|number| *number)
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
    /// A span of this thread, enqueued now.
    pub(crate) fn new(site: CallSite, kind: Kind, mut edges: Links) -> Self {
        edges.sort_unstable_by_key(|&(from, reason)| (from, reason as u8));
        edges.dedup();
        let (id, thread, enqueued) = (next_number(), this_thread(), Instant::now());
        Self {
            id,
            site,
            kind,
            queue: None,
            bytes: 0,
            thread,
            enqueued,
            edges,
            timing: OnceLock::new(),
        }
    }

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

    /// Notes that it ran on this thread, from `start` until now.
    pub(crate) fn ran_here(&self, start: Instant) {
        let _ = self.timing.set(Timing::Host { thread: this_thread(), start, end: Instant::now() });
    }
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
