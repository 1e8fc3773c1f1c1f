//! A whole backend for any GPU API that has streams, events and one address space for all memory.
//!
//! Such APIs differ in little but their spelling. A backend supplies that as a [`Gpu`], and gets
//! its [`Driver`](crate::backend::Driver) from [`open`].

mod compiler;
mod device;
mod parameters;
mod stream;

use std::ffi::c_void;

pub use compiler::{Binary, Compiler, Rtc, RtcNames};
pub use device::open;

use crate::backend::{Block, DriverResult, Grid, Handle, MemoryKind, Pattern};
use crate::info::Priority;

/// Which way a copy goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// From pinned memory.
    Upload,
    /// To pinned memory.
    Download,
    /// Within the GPU, or between it and a peer.
    Across,
}

/// A kernel and all that it runs with.
pub struct Launch {
    /// From [`Gpu::load`].
    pub function: Handle,
    /// Its groups.
    pub grid: Grid,
    /// The bytes of shared memory that the launch adds.
    pub shared: u32,
    /// The driver's list of extra options, which points to the parameters; or null if there are none.
    pub extra: *mut *mut c_void,
}

/// The calls of one GPU. Each stands for one or two of the driver's.
///
/// Every `unsafe` method requires that the thread has just called [`Gpu::enter`], that its handles are
/// live ones of this GPU, and what [`crate::backend`] guarantees about memory.
///
/// # Safety
/// The methods do what they say, on any thread. Allocations are aligned to 256 bytes. Kernels reach
/// pinned memory at its address on the host, and so does every GPU of the API in its copies.
#[expect(clippy::missing_safety_doc, reason = "stated once, above")]
pub unsafe trait Gpu: Send + Sync + 'static {
    /// What ends the list of a launch's extra options.
    const END_OF_OPTIONS: usize;

    /// Makes this the thread's current GPU. Other libraries may have changed that at any time.
    fn enter(&self) -> DriverResult<()>;

    /// Allocates memory, and returns its address.
    unsafe fn allocate(&self, kind: MemoryKind, size: usize) -> DriverResult<Handle>;

    /// Frees idle memory.
    unsafe fn free(&self, kind: MemoryKind, address: Handle) -> DriverResult<()>;

    /// Page-locks host memory that the API did not allocate, for all its GPUs.
    unsafe fn register(&self, block: Block) -> DriverResult<()>;

    /// Undoes [`Gpu::register`].
    unsafe fn unregister(&self, block: Block) -> DriverResult<()>;

    /// Gives this GPU direct access to the memory of `peer`, and says whether the hardware has that.
    unsafe fn connect(&self, peer: &Self) -> DriverResult<bool>;

    /// Loads a whole binary, and returns its function with the most items that a group of it can have.
    unsafe fn load(&self, binary: &Binary) -> DriverResult<(Handle, usize)>;

    /// Makes a stream that never synchronises with the default one.
    unsafe fn stream(&self, priority: Priority) -> DriverResult<Handle>;

    /// Makes an event.
    unsafe fn event(&self, timed: bool) -> DriverResult<Handle>;

    /// Records an event that is not pending.
    unsafe fn record(&self, event: Handle, stream: Handle) -> DriverResult<()>;

    /// Makes a stream wait for a recorded event.
    unsafe fn follow(&self, event: Handle, stream: Handle) -> DriverResult<()>;

    /// Whether a recorded event has completed.
    unsafe fn query(&self, event: Handle) -> DriverResult<bool>;

    /// Blocks until a recorded event has completed.
    unsafe fn wait(&self, event: Handle) -> DriverResult<()>;

    /// The milliseconds between two timed events that have completed.
    unsafe fn elapsed(&self, start: Handle, end: Handle) -> DriverResult<f32>;

    /// Enqueues a kernel.
    unsafe fn launch(&self, launch: Launch, stream: Handle) -> DriverResult<()>;

    /// Enqueues a fill with `count` patterns.
    unsafe fn fill(
        &self,
        to: Handle,
        pattern: Pattern,
        count: usize,
        stream: Handle,
    ) -> DriverResult<()>;

    /// Enqueues a copy of `size` bytes.
    unsafe fn copy(
        &self,
        direction: Direction,
        from: Handle,
        to: Handle,
        size: usize,
        stream: Handle,
    ) -> DriverResult<()>;
}
