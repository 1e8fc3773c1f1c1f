//! GPU kernels in plain Rust, ordered by the data that they touch.
//!
//! ```
//! use anabranch::prelude::*;
//!
//! #[kernel]
//! fn saxpy(a: f32, x: &[f32], y: &mut [f32]) {
//!     let i = global_id();
//!     y[i] += a * x[i];
//! }
//!
//! fn main() -> anabranch::Result<()> {
//!     let queue = Device::best()?.queue(Order::OutOfOrder)?;
//!     let (x, y) = (queue.upload(&[1.0, 2.0])?, queue.zeros(2)?);
//!     queue.launch(saxpy(3.0, &x, &y).over(2))?;
//!     assert_eq!(queue.read(&y)?, [3.0, 6.0]);
//!     Ok(())
//! }
//! ```
//!
//! Start at [`Device`], which makes a [`Queue`], which takes commands and gives an [`Event`] for
//! each. Kernels are written with [`kernel`], [`device`] and what is in [`lang`]; [`library`] has
//! common ones ready made.
//!
//! The features `cuda`, `hip`, `opencl`, `vulkan` and `cpu`, all on by default, each add a backend. Drivers are
//! loaded at run time, so a program builds with no toolkit and starts with no driver. The features `glam-0.34` and
//! `num-complex` let kernels use those crates' types, and `dlpack` adds a module that exchanges tensors with other libraries.
//!
//! # Stability
//!
//! A program written against a release keeps working in every later one. That covers what is documented
//! here and the environment variables, with `bytemuck` 1 and `half` 2 as public dependencies. It does not
//! cover:
//!
//! - hidden items, and the crates that this one is made of;
//! - text for people: messages, `Debug`, [`CallSite::name`], generated source, DOT, traces and advice;
//! - hand-written implementations of [`Data`], [`Element`] and the traits in [`ops`], which are for [`device`] to write.
//!
//! [`lang`] and [`prelude`] may gain names.

#![forbid(unsafe_code)]

mod backends;
mod devices;

pub use anabranch_core::{
    After, AxisRange, Bounds, Buffer, BufferView, Call, CallSite, Capability, Change, Completion,
    DeviceInfo, DeviceKind, DeviceSpec, DriverError, Error, Event, Extent, Graph, GraphEdge,
    Launch, LayoutProblem, LeftTile, Limit, Order, Outcome, Pinned, PinnedRanges, PinnedView,
    Priority, Queue, QueueBuilder, QueueStatistics, Ranges, ReadGuard, Reading, Reason,
    RecordingProblem, Result, RightTile, Storage, SumTile, TILE_SIDE, TileElement, Timestamp,
    UserEvent, View, ViewMut, WriteGuard, native, trace,
};
#[cfg(feature = "dlpack")]
#[doc(inline)]
pub use anabranch_dlpack as dlpack;
pub use anabranch_ir::{Dialect, FaultKind, Line};
pub use anabranch_lang::{
    Data, DeviceFn, Element, Float, Integer, Number, Packed, Scalar, device_fn, lang, ops,
};
#[doc(inline)]
pub use anabranch_library as library;
pub use anabranch_macros::{device, kernel};
pub use bytemuck::{self, Pod, Zeroable};

pub use crate::backends::Backend;
pub use crate::devices::Device;

/// What most programs need: `use anabranch::prelude::*`.
pub mod prelude {
    pub use crate::lang::*;
    pub use crate::{
        Buffer, BufferView, Device, DeviceFn, Event, Float, Graph, Integer, LeftTile, Number,
        Order, Packed, Pinned, Priority, Queue, RightTile, SumTile, TILE_SIDE, Timestamp,
        UserEvent, View, ViewMut, device, device_fn, kernel,
    };
}

/// What the macros' output refers to. It may change in any release.
#[doc(hidden)]
pub mod __private {
    pub use anabranch_core::__private::*;
}

/// Private fields decide these, and programs depend on them.
const _: () = {
    const fn sendable<T: Send + Sync + 'static>() {}
    sendable::<(Device, Queue, QueueBuilder, Buffer<u8>, Pinned<u8>, ReadGuard<u8>, WriteGuard<u8>)>(
    );
    sendable::<(Event, UserEvent, Timestamp, Completion, Reading<u8>, Graph, Call, Launch, Error)>(
    );
    sendable::<(trace::Tracer, trace::Trace, BufferView<u8, 2>, PinnedView<u8, 2>, native::Export)>(
    );
};

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;

#[cfg(doctest)]
#[doc = include_str!("../docs/guide.md")]
struct GuidePage;

#[cfg(doctest)]
#[doc = include_str!("../docs/kernels.md")]
struct KernelsPage;

#[cfg(doctest)]
#[doc = include_str!("../docs/porting.md")]
struct PortingPage;

#[cfg(doctest)]
#[doc = include_str!("../docs/library.md")]
struct LibraryPage;

#[cfg(doctest)]
#[doc = include_str!("../docs/native.md")]
struct NativePage;

#[cfg(doctest)]
#[doc = include_str!("../docs/interop.md")]
struct InteropPage;

#[cfg(doctest)]
#[doc = include_str!("../docs/views.md")]
struct ViewsPage;

#[cfg(doctest)]
#[doc = include_str!("../docs/devices.md")]
struct DevicesPage;

#[cfg(doctest)]
#[doc = include_str!("../docs/graphs.md")]
struct GraphsPage;

#[cfg(doctest)]
#[doc = include_str!("../docs/tracing.md")]
struct TracingPage;

#[cfg(doctest)]
#[doc = include_str!("../docs/tiles.md")]
struct TilesPage;
