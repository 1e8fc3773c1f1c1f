//! What a trace keeps of a command or a host wait.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use super::place::StreamId;
use super::reason::Reason;
use crate::error::CallSite;
use crate::info::DeviceSpec;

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
    /// The library moved bytes of a roaming buffer. The span's site is that of the command which needed them there.
    Move,
    /// A thread of the program compiled a kernel, or loaded it from the cache. Only `Trace::compilations` has these.
    Compilation,
}

/// Where bytes are copied from and to. `None` is the host.
pub(crate) type Ends = [Option<DeviceSpec>; 2];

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
    /// The command took no time on this stream, and was submitted at this instant.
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
    /// Present for a transfer.
    pub(crate) ends: OnceLock<Ends>,
    /// The id of the first span of its batch, if it is in one.
    pub(crate) batch: OnceLock<u64>,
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
            ends: OnceLock::new(),
            batch: OnceLock::new(),
        }
    }

    /// Notes that it ran on this thread, from `start` until now.
    pub(crate) fn ran_here(&self, start: Instant) {
        let _ = self.timing.set(Timing::Host { thread: this_thread(), start, end: Instant::now() });
    }
}
