//! All of Anabranch that is the same on every backend.
//!
//! Programs depend on `anabranch`, not on this crate, whose interface may change in any release.
//! `docs/architecture.md` has a glossary, and follows a launch through these layers. Each imports only from
//! those below it:
//!
//! | Layer | Job |
//! |---|---|
//! | `api` | The handles that users hold. Each call builds one node. |
//! | [`trace`] | Turns what was noted of commands into a timeline, a summary and advice. |
//! | `schedule` | Decides when a command is submitted: at once, with a batch, or after being held. Waits for commands. |
//! | `batch` | Runs operations with edges as a whole: as a native graph, or on a few streams. |
//! | `submit` | Chooses a stream, and puts a command's operations there behind its predecessors. |
//! | `context` | What an open device owns: pools, streams and kernels. |
//! | `stream` | Operations in flight, their fences, and retirement. |
//! | `host` | The library's threads, and the commands that those carry out. |
//! | `command` | Checks a command, and gives it its place in a queue and its edges. |
//! | `kernels`, `memory` | Compiled kernels; blocks of memory, and who keeps those alive. |
//! | `order` | What is known about the order of commands. Calls no driver. |
//! | `device` | A device's identity and health. |
//! | `completion` | How far a command has got, and who waits for it. |
//! | [`gpu`], [`cache`] | A backend for any API with streams and one address space; compiled kernels on disk. |
//! | [`env`](mod@env), [`fork`], `sync` | Environment variables, forked children and locks. |
//! | [`backend`], `error`, `info` | What a driver supplies, and the words for all of it. |
//!
//! # Lock order
//!
//! To enqueue: the replicas of roaming buffers in the order of their addresses, then a sequencer, then trackers, waiting for those only in the order of their addresses. Both are
//! released before any driver call, as is a queue's batcher.
//! To submit: a queue's streams or a device's `exclusive` lock, then one stream at a time. A queue's helper
//! streams come before the device's spare ones, and the stock of a shape's graphs before its queue's cache. All other
//! locks are leaves. No waker runs under any lock.

mod api;
pub mod backend;
mod batch;
pub mod cache;
mod command;
mod completion;
mod context;
mod device;
pub mod env;
mod error;
pub mod fork;
pub mod gpu;
mod host;
mod info;
mod kernels;
mod memory;
mod order;
mod schedule;
mod stream;
mod submit;
mod sync;
pub mod trace;

pub use api::{
    After, AxisRange, Buffer, BufferView, Call, Change, Completion, DeviceHandle, Event, Extent,
    Graph, GraphEdge, Launch, LeftTile, Outcome, Pinned, PinnedRanges, PinnedView, Queue,
    QueueBuilder, QueueStatistics, Ranges, ReadGuard, Reading, RightTile, Storage, SumTile,
    TILE_SIDE, TileElement, Timestamp, UserEvent, View, ViewMut, WriteGuard, native,
};
pub use error::{
    Bounds, CallSite, DriverError, Error, LayoutProblem, Limit, RecordingProblem, Result,
};
pub use info::{Capability, DeviceInfo, DeviceKind, DeviceSpec, Order, Priority};
pub use order::Reason;

/// What the output of `#[kernel]` refers to.
pub mod __private {
    pub use anabranch_lang::__private::*;

    pub use crate::api::arguments::*;
    pub use crate::api::{Buffer, Call};
}
