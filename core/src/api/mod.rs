//! The handles that users hold. They validate each request, and the layers below trust them.

mod after;
mod buffer;
mod device;
mod event;
mod grid;
mod launch;
mod pinned;
mod queue;
mod timestamp;

pub use after::After;
pub use buffer::{Buffer, Storage};
pub use device::Device;
pub use event::{Event, UserEvent};
pub use grid::Extent;
pub use launch::{Argument, Call, Launch, call};
pub use pinned::{Pinned, ReadGuard, WriteGuard};
pub use queue::{Queue, QueueBuilder};
pub use timestamp::Timestamp;
