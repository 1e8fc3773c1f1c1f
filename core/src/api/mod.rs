//! The handles that users hold. They validate each request, and the layers below trust them.

pub(crate) mod arguments;
mod buffer;
mod closure;
mod commands;
mod device;
mod enqueue;
mod event;
mod extent;
mod foreign;
mod future;
mod graph;
mod host_task;
mod launch;
pub mod native;
mod pinned;
mod queue;
mod request;
mod roaming;
mod timestamp;
mod transfers;
mod view;

pub use buffer::{Buffer, Storage};
pub use closure::Outcome;
pub use device::DeviceHandle;
pub use enqueue::After;
pub use event::{Event, UserEvent};
pub use extent::Extent;
pub use future::{Completion, Reading};
pub use graph::{Change, Graph, GraphEdge};
pub use host_task::PinnedRanges;
pub use launch::{Call, Launch};
pub use pinned::{Pinned, ReadGuard, WriteGuard};
pub use queue::{Queue, QueueBuilder, QueueStatistics};
pub use timestamp::Timestamp;
pub use view::{
    AxisRange, BufferView, LeftTile, PinnedView, Ranges, RightTile, SumTile, TILE_SIDE,
    TileElement, View, ViewMut,
};
