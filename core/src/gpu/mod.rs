//! A whole backend for any GPU API that has streams, events and one address space for all memory.
//!
//! Such APIs differ in little but their spelling. A backend supplies that as a [`Gpu`], and gets
//! its [`Driver`](crate::backend::Driver) from [`open`].

mod compiler;
mod device;
mod events;
mod faults;
mod graph;
mod raw_op;
mod stream;
mod table;

use std::ffi::c_void;

use anabranch_ir::Kernel;

pub use compiler::{Binary, Compiler, Loaded, Rtc, RtcNames};
pub use device::open;

use crate::backend::{
    Block, Description, DriverResult, GraphOp, Grid, Handle, ImportProblem, MemoryKind, NativeCode,
    Pattern, Program, Rows,
};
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

/// What a stream or a node of a graph does.
#[expect(missing_docs, reason = "each variant describes its fields")]
pub enum RawOp<'a> {
    /// Runs a function from [`Gpu::compile`], with `shared` more bytes of shared memory. `extra` is the
    /// driver's list of options that points to the parameters, or null. It lasts only for the call.
    Launch { function: Handle, grid: &'a Grid, shared: u32, extra: *mut *mut c_void },
    /// Writes a pattern `count` times.
    Fill { to: Handle, pattern: Pattern, count: usize },
    /// Copies `size` bytes.
    Copy { direction: Direction, from: Handle, to: Handle, size: usize },
}

/// A node that runs a graph of its own again and again.
#[derive(Clone, Copy)]
#[expect(missing_docs, reason = "described above")]
pub struct Loop {
    pub node: Handle,
    pub body: Handle,
}

/// What some GPUs can do in a graph besides launches, fills and copies. The requirements are those of [`Gpu`].
///
/// # Safety
/// The methods do what they say, on any thread.
#[expect(clippy::missing_safety_doc, reason = "stated once, above")]
pub unsafe trait DynamicGraphs {
    /// Adds to a graph, behind some of its nodes, what `code` enqueues. Returns the nodes with which that ends.
    ///
    /// The inner error is the code's own. After the outer one, neither the graph nor one that it is the body in is used or
    /// destroyed.
    unsafe fn capture(
        &self,
        graph: Handle,
        after: &[Handle],
        code: NativeCode<'_>,
    ) -> DriverResult<DriverResult<Vec<Handle>>>;

    /// A condition for a loop of this graph.
    unsafe fn condition(&self, graph: Handle) -> DriverResult<u64>;

    /// Adds a loop with an empty body, which runs while its condition is set.
    unsafe fn add_loop(
        &self,
        graph: Handle,
        after: &[Handle],
        condition: u64,
    ) -> DriverResult<Loop>;

    /// The kernel that sets a condition, before a loop and at the end of its body. It takes six words: the condition, the
    /// graph's fault slots, the index of a slot that is free to count rounds, the number of slots whose faults end the loop,
    /// the flag or before the loop null, and the most rounds.
    unsafe fn loop_control(&self, description: &Description) -> DriverResult<Program>;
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

    /// After this many calls of [`Gpu::replace`], an executable is built again.
    const MAX_REPLACEMENTS: usize = usize::MAX;

    /// Whether the driver runs a graph of this shape correctly. Any other is spread over streams.
    fn takes_graph(&self, ops: &[GraphOp<'_>]) -> bool {
        let _ = ops;
        true
    }

    /// Present if its graphs can hold loops and native code.
    fn dynamic_graphs(&self) -> Option<&dyn DynamicGraphs> {
        None
    }

    /// Its context, if the API has those.
    fn context(&self) -> DriverResult<Option<Handle>> {
        Ok(None)
    }

    /// Makes this the thread's current GPU. Other libraries may have changed that at any time.
    fn enter(&self) -> DriverResult<()>;

    /// The bytes of its memory that no program has allocated.
    unsafe fn free_memory(&self) -> DriverResult<usize>;

    /// Allocates memory, and returns its address.
    unsafe fn allocate(&self, kind: MemoryKind, size: usize) -> DriverResult<Handle>;

    /// Frees idle memory.
    unsafe fn free(&self, kind: MemoryKind, address: Handle) -> DriverResult<()>;

    /// Checks that `size` bytes at an address, which may be any, are memory of this GPU, as far as the driver tells.
    unsafe fn check_import(&self, address: Handle, size: usize) -> Result<(), ImportProblem>;

    /// Page-locks host memory that the API did not allocate, for all its GPUs.
    unsafe fn register(&self, block: Block) -> DriverResult<()>;

    /// Undoes [`Gpu::register`].
    unsafe fn unregister(&self, block: Block) -> DriverResult<()>;

    /// Gives this GPU direct access to the memory of `peer`, and says whether the hardware has that.
    unsafe fn connect(&self, peer: &Self) -> DriverResult<bool>;

    /// Compiles and loads a kernel for this GPU, which has `description`. [`Compiler::build`] does most of that.
    unsafe fn compile(&self, kernel: &Kernel, description: &Description) -> DriverResult<Program>;

    /// Makes a stream that never synchronises with the default one.
    unsafe fn stream(&self, priority: Priority) -> DriverResult<Handle>;

    /// Makes an event.
    unsafe fn event(&self, timed: bool) -> DriverResult<Handle>;

    /// Records an event that is not pending.
    unsafe fn record(&self, event: Handle, stream: Handle) -> DriverResult<()>;

    /// Has a stream write a `u32` to pinned memory, once the host can see all that the stream has written before.
    /// Says whether it will.
    unsafe fn announce(&self, word: Handle, value: u32, stream: Handle) -> bool {
        let _ = (word, value, stream);
        false
    }

    /// Makes a stream wait for a recorded event.
    unsafe fn follow(&self, event: Handle, stream: Handle) -> DriverResult<()>;

    /// Whether a recorded event has completed.
    unsafe fn query(&self, event: Handle) -> DriverResult<bool>;

    /// Blocks until a recorded event has completed.
    unsafe fn wait(&self, event: Handle) -> DriverResult<()>;

    /// The milliseconds between two timed events that have completed.
    unsafe fn elapsed(&self, start: Handle, end: Handle) -> DriverResult<f32>;

    /// Enqueues an operation.
    unsafe fn enqueue(&self, op: RawOp<'_>, stream: Handle) -> DriverResult<()>;

    /// Enqueues a copy of rows from the first address to the second, of which one is on the host.
    unsafe fn copy_rows(
        &self,
        direction: Direction,
        ends: [Handle; 2],
        rows: Rows,
        stream: Handle,
    ) -> DriverResult<()>;

    /// Makes an empty graph.
    unsafe fn graph(&self) -> DriverResult<Handle>;

    /// Adds a node to a graph, behind some of its nodes.
    unsafe fn add(&self, graph: Handle, after: &[Handle], op: RawOp<'_>) -> DriverResult<Handle>;

    /// Adds a node that does nothing.
    unsafe fn join(&self, graph: Handle, after: &[Handle]) -> DriverResult<Handle>;

    /// Makes an executable of a graph.
    unsafe fn instantiate(&self, graph: Handle) -> DriverResult<Handle>;

    /// Gives a node another operation of its kind, in an idle executable of its graph.
    unsafe fn replace(&self, executable: Handle, node: Handle, op: RawOp<'_>) -> DriverResult<()>;

    /// Enqueues an executable.
    unsafe fn replay(&self, executable: Handle, stream: Handle) -> DriverResult<()>;

    /// Destroys a graph, and its executable if it has one, which is idle.
    unsafe fn destroy(&self, graph: Handle, executable: Option<Handle>) -> DriverResult<()>;
}
