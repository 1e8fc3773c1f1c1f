//! One timeline for all devices, and advice on what keeps work from overlapping.
//!
//! `ANABRANCH_TRACE=FILE` traces a whole program, and a [`Tracer`] a region of one.

mod advice;
mod align;
mod at_exit;
mod chrome;
mod page;
mod path;
mod summary;

use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

pub use advice::{Advice, Problem};
pub(crate) use at_exit::start_if_asked;
pub use summary::Summary;

use crate::error::CallSite;
use crate::host::needs_no_help;
use crate::info::DeviceSpec;
use crate::order::Reason;
use crate::order::log::Log;
pub use crate::order::span::Kind;
use crate::schedule::wait;

/// Traces the commands and host waits of every thread, from its start until it is finished or dropped.
///
/// ```
/// # use anabranch::prelude::*;
/// # let device = Device::best()?;
/// # let queue = device.queue(Order::OutOfOrder)?;
/// let tracer = anabranch::trace::Tracer::start();
/// queue.read(&queue.upload(&[1, 2, 3])?)?;
/// println!("{}", tracer.finish().summary());
/// # Ok::<(), anabranch::Error>(())
/// ```
#[derive(Debug)]
#[must_use = "call `finish` to get the trace"]
pub struct Tracer {
    key: u64,
    started: Instant,
}

impl Tracer {
    /// Starts to trace.
    pub fn start() -> Self {
        Self { started: Instant::now(), key: Log::open() }
    }

    /// Stops, and waits for the traced commands, but not for user events, host tasks or what they hold.
    pub fn finish(self) -> Trace {
        let log = Log::close(self.key);
        // The newest first, since waiting for those tends to settle the rest.
        let commands = log.spans.iter().rev().filter_map(|(_, command)| command.upgrade());
        for command in commands.filter(|it| !it.is_done() && needs_no_help(it)) {
            let _ = wait::block(&command);
        }
        align::trace(log, self.started)
    }
}

impl Drop for Tracer {
    fn drop(&mut self) {
        Log::close(self.key);
    }
}

/// What ran, where and when.
#[derive(Clone, Debug)]
pub struct Trace {
    spans: Vec<Span>,
    compilations: Vec<Span>,
    rows: Vec<Row>,
    dropped: u64,
    unfinished: u64,
}

/// A command, a host wait or a compilation. Its times count from the start of the trace.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Span {
    /// Its name, and the call that made it.
    pub site: CallSite,
    /// What it is.
    pub kind: Kind,
    /// Its queue, if it is a command.
    pub queue: Option<QueueName>,
    /// Where it ran, as an index in [`Trace::rows`].
    pub row: usize,
    /// The size of the memory that it touches; for a copy, of one side.
    pub bytes: usize,
    /// When it was enqueued.
    pub enqueued: Duration,
    /// When it started, which is never before any span in `edges` ended.
    pub start: Duration,
    /// When it ended.
    pub end: Duration,
    /// What it follows, as indices in [`Trace::spans`]. One may be listed for several reasons.
    pub edges: Vec<(usize, Reason)>,
    /// For a transfer, the devices that it copies from and to. `None` is the host.
    pub ends: Option<[Option<DeviceSpec>; 2]>,
    /// The number of the batch that the queue gathered it in, counted from one.
    pub batch: Option<usize>,
    /// The thread that made it.
    thread: u64,
}

impl Span {
    fn length(&self) -> Duration {
        self.end - self.start
    }

    fn title(&self) -> String {
        let name = self.site.name;
        let route =
            self.ends.map(|ends| format!(" {}", ends.map(place).join(" → "))).unwrap_or_default();
        match self.kind {
            Kind::Move => format!("move for {name}{route}"),
            Kind::Copy => format!("{name}{route}"),
            Kind::Compilation => format!("compile {name}"),
            _ => name.to_owned(),
        }
    }

    /// Why it follows another span, in words. A host wait has no wait list of its own.
    fn reason(&self, reason: Reason) -> String {
        if self.kind == Kind::HostWait { "the host waits".to_owned() } else { reason.to_string() }
    }

    /// The file and line of its call.
    fn location(&self) -> String {
        format!("{}:{}", self.site.location.file(), self.site.location.line())
    }

    /// Whether it is a command that does something.
    fn is_work(&self) -> bool {
        !matches!(self.kind, Kind::Empty | Kind::HostWait | Kind::Compilation)
    }
}

/// The name of a device, or of the host.
fn place(device: Option<DeviceSpec>) -> String {
    device.map_or("host".to_owned(), |device| device.to_string())
}

/// A time as both formats have it.
fn micros(time: Duration) -> f64 {
    time.as_nanos() as f64 / 1e3
}

/// A value as compact text. A large trace would take many times its size as one tree of values.
fn compact(value: &Value) -> Option<Box<RawValue>> {
    to_raw_value(value).ok()
}

/// A queue in a trace.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct QueueName {
    /// The queues of a trace are numbered from one, as they first appear.
    pub number: usize,
    /// The name that it was built with.
    pub name: Option<std::sync::Arc<str>>,
    /// Its device.
    pub device: DeviceSpec,
}

impl std::fmt::Display for QueueName {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.name {
            Some(name) => f.write_str(name),
            None => write!(f, "queue {}", self.number),
        }
    }
}

/// A line of the timeline, on which one thing happens at a time.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Row {
    /// The device whose stream it is. A thread has none.
    pub device: Option<DeviceSpec>,
    /// Such as `stream 2` or `thread 1`.
    pub name: String,
}

impl Trace {
    /// The commands and host waits, each after those that it follows.
    pub fn spans(&self) -> &[Span] {
        &self.spans
    }

    /// The times when a launch had its kernel compiled, or loaded from the cache.
    pub fn compilations(&self) -> &[Span] {
        &self.compilations
    }

    /// The streams and threads on which they ran.
    pub fn rows(&self) -> &[Row] {
        &self.rows
    }

    /// The number of spans that came after the trace was full, and so are missing.
    pub fn dropped(&self) -> u64 {
        self.dropped
    }

    /// The number of commands that had not completed when the trace ended, and so are missing.
    pub fn unfinished(&self) -> u64 {
        self.unfinished
    }

    /// How busy the devices were.
    pub fn summary(&self) -> Summary {
        summary::of(&self.spans)
    }

    /// What may have cost time, the most first.
    pub fn advice(&self) -> Vec<Advice> {
        advice::of(&self.spans)
    }

    /// The trace in Chrome's format, which Perfetto opens.
    pub fn to_json(&self) -> String {
        chrome::write(self)
    }

    /// One page with the timeline, the summary and the advice. It needs no other file.
    pub fn to_html(&self) -> String {
        page::write(self)
    }

    /// Writes a `.json` or an `.html` file. Given any other path, it writes both, with those endings added.
    pub fn save(&self, path: impl AsRef<Path>) -> io::Result<()> {
        type Format = (&'static str, fn(&Trace) -> String);
        const FORMATS: [Format; 2] = [("json", Trace::to_json), ("html", Trace::to_html)];
        let path = path.as_ref();
        let is_named = |(ending, _): &&Format| {
            path.extension().is_some_and(|it| it.eq_ignore_ascii_case(ending))
        };
        match FORMATS.iter().find(is_named) {
            Some((_, text)) => std::fs::write(path, text(self)),
            None => FORMATS.iter().try_for_each(|(ending, text)| {
                std::fs::write(path.with_added_extension(ending), text(self))
            }),
        }
    }

    /// What is missing, in words, if anything is.
    fn omissions(&self) -> Option<String> {
        let parts = [
            (self.dropped, "dropped once the trace was full"),
            (self.unfinished, "not complete when it ended"),
        ];
        let parts = Vec::from_iter(
            parts
                .iter()
                .filter(|(count, _)| *count > 0)
                .map(|(count, why)| format!("{count} {why}")),
        );
        (!parts.is_empty()).then(|| format!("Some commands are missing: {}.", parts.join(", and ")))
    }
}
