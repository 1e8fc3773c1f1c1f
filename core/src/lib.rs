//! All of Anabranch that is the same on every backend.
//!
//! Programs depend on `anabranch`, not on this crate, whose interface may change in any release.
//!
//! Each layer imports only from those below it:
//!
//! | Layer | Job |
//! |---|---|
//! | `api` | The handles that users hold. Validates what they ask for. |
//! | [`trace`] | Turns what was noted of commands into a timeline, a summary and advice. |
//! | `exec` | Holds a command, submits it to a stream or gives it to a thread, and retires it. |
//! | `sequencer` | Gives a command its place in a queue and its predecessors. |
//! | `allocation`, `pool` | Memory, and who keeps it alive. |
//! | `order` | Commands, and what is known about their order. Calls no driver. |
//! | [`gpu`] | A backend for any API with streams and one address space, given its spelling. |
//! | `source`, [`cache`] | A kernel's text, and compiled kernels on disk. |
//! | [`env`](mod@env), [`fork`], `sort`, `sync` | Environment variables, forked children, sorting and locks. |
//! | [`backend`], `error`, `info` | What a driver supplies, and the words for all of it. |
//!
//! # Lock order
//!
//! To enqueue: a sequencer, then trackers, waiting for those only in the order of their addresses. Both are
//! released before any driver call.
//! To submit: a queue's streams or a device's `exclusive` lock, then one stream at a time. The locks
//! of a command, a pool, a pool of threads and a device's health are leaves. No waker runs under any lock.

mod allocation;
mod api;
pub mod backend;
pub mod cache;
pub mod env;
mod error;
mod exec;
pub mod fork;
pub mod gpu;
mod info;
mod order;
mod pool;
mod sequencer;
mod sort;
mod source;
mod sync;
pub mod trace;

pub use api::{
    After, Buffer, Call, Change, Completion, Device, Event, Extent, Graph, GraphEdge, Launch,
    Outcome, Pinned, PinnedRanges, Queue, QueueBuilder, ReadGuard, Reading, Storage, Timestamp,
    UserEvent, WriteGuard, native,
};
pub use error::{
    Bounds, CallSite, DriverError, Error, LayoutProblem, Limit, RecordingProblem, Result,
};
pub use info::{Capability, DeviceInfo, DeviceKind, DeviceSpec, Order, Priority};
pub use order::Reason;

/// What the output of `#[kernel]` refers to.
pub mod __private {
    pub use crate::api::arguments::*;
    pub use crate::api::{Buffer, Call};
}
