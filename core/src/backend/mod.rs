//! What a backend supplies: memory, compiled kernels, events and in-order streams.
//!
//! A backend checks nothing and tracks nothing. The core calls it only with live handles that the
//! same [`Driver`] made or has adopted, with sizes above zero and ranges in bounds, and keeps
//! all memory that an operation uses alive and free of conflicts until it has completed.

mod beacon;
pub mod exit;
mod foreign;
mod host;

use std::any::Any;
use std::ffi::c_void;
use std::ops::Range;

use anabranch_ir::{FaultReport, Kernel, Line, MatrixUnits};

pub use beacon::Beacon;
pub use foreign::{Foreign, ImportProblem, Imported};
pub use host::{host_cores, host_free_memory, host_memory, take_host_faults};

pub use crate::error::DriverError;
use crate::error::Error;
pub use crate::info::Description;
use crate::info::Priority;

/// The result of a driver call.
pub type DriverResult<T> = Result<T, DriverError>;

/// A device, or why it is left out.
pub type Opened = Result<Box<dyn Driver>, String>;

/// A backend's devices, each at the index in its spec; or why the backend cannot work, and what to install.
pub type Discovery = Result<Vec<Opened>, String>;

/// The number of fault slots in a stream, and so the most operations that it has in flight.
pub const FAULT_SLOTS: usize = 512;

/// The most bytes of a kernel's parameters, with those that the printer adds. OpenCL promises this many.
pub(crate) const MAX_PARAMETER_BYTES: usize = 1024;

/// The alignment of every [`Block`], in bytes.
pub const ALIGNMENT: usize = 128;

/// The size of a pinned block is a multiple of this.
pub const PAGE: usize = 4096;

/// A pointer that only its backend understands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Handle(pub *mut c_void);

// SAFETY: a handle is inert. Using one takes `unsafe`, and `Driver` requires that any thread may.
unsafe impl Send for Handle {}
// SAFETY: as for `Send`.
unsafe impl Sync for Handle {}

impl Handle {
    /// The handle of no object, which stands for the memory of an empty buffer.
    pub const NULL: Self = Self(std::ptr::null_mut());
}

/// Where a [`Block`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemoryKind {
    /// On the device.
    Device,
    /// On the host, where the device can copy to and from it without blocking a thread.
    Pinned,
}

/// An allocation.
#[derive(Clone, Copy, Debug)]
pub struct Block {
    /// The driver's object.
    pub handle: Handle,
    /// For pinned memory, its address on the host.
    pub host: Handle,
    /// Its size in bytes.
    pub size: usize,
}

/// A position in device memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Address {
    /// The [`Block::handle`].
    pub block: Handle,
    /// Bytes from its start.
    pub offset: usize,
}

impl Address {
    /// The position this many bytes further on.
    pub(crate) fn add(self, bytes: usize) -> Self {
        Self { offset: self.offset + bytes, ..self }
    }

    /// The position as a pointer, on a device whose blocks are that.
    #[inline]
    pub fn pointer(self) -> Handle {
        Handle(self.block.0.wrapping_byte_add(self.offset))
    }
}

/// A point in a stream.
#[derive(Clone, Copy, Debug)]
pub struct NativeEvent {
    /// The driver's object.
    pub handle: Handle,
    /// Whether an [`Op::Timestamp`] made it.
    pub timed: bool,
}

/// A compiled kernel, which lives as long as its driver.
#[derive(Clone, Copy, Debug)]
pub struct Program {
    /// The driver's object.
    pub handle: Handle,
    /// The most items in one of its groups.
    pub max_group_size: usize,
    /// The dynamic shared memory that each launch gives it, besides that of its arguments.
    pub shared_bytes: u32,
    /// Whether it is a native kernel. That takes each buffer as a plain pointer, in OpenCL each
    /// slice of shared memory as one too, and nothing but its own arguments.
    pub native: bool,
}

/// A kernel's argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arg {
    /// A scalar, whose value is the first `size` bytes of `bits`.
    #[expect(missing_docs, reason = "described above")]
    Scalar { bits: u64, size: usize },
    /// `len` elements, or for a native kernel bytes, that begin at `start`. An empty buffer's block may
    /// be [`Handle::NULL`].
    #[expect(missing_docs, reason = "described above")]
    Buffer { start: Address, len: u64 },
    /// `len` elements of shared memory, with room for them in `size` bytes, a multiple of 16.
    #[expect(missing_docs, reason = "described above")]
    Shared { len: u64, size: usize },
}

impl Arg {
    /// What the kernel's variable for it holds: a scalar's bits, or a slice's length.
    #[inline]
    pub fn value(self) -> u64 {
        let (Self::Scalar { bits: value, .. }
        | Self::Buffer { len: value, .. }
        | Self::Shared { len: value, .. }) = self;
        value
    }
}

/// How the items of a launch are laid out, along x, y and z.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Grid {
    /// The number of groups.
    pub groups: [u32; 3],
    /// The number of items in a group.
    pub group_size: [u32; 3],
    /// The number of items that run. The last groups may have some to spare, and a bundled kernel
    /// runs several in each thread.
    pub items: [u64; 3],
}

/// A repeating value of 1, 2 or 4 bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the types say it all")]
pub enum Pattern {
    U8(u8),
    U16(u16),
    U32(u32),
}

impl Pattern {
    /// Its bits.
    pub fn value(self) -> u32 {
        match self {
            Self::U8(value) => value.into(),
            Self::U16(value) => value.into(),
            Self::U32(value) => value,
        }
    }

    /// Its size in bytes.
    pub fn size(self) -> usize {
        match self {
            Self::U8(_) => 1,
            Self::U16(_) => 2,
            Self::U32(_) => 4,
        }
    }
}

/// What a strided copy moves: `count` rows of `width` bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "described above")]
pub struct Rows {
    pub width: usize,
    pub count: usize,
    /// The bytes from one row to the next, in the source and in the destination. Each is from `width` to 2³⁰.
    pub pitches: [usize; 2],
}

/// Enqueues on an in-order stream of the driver's. A stream ignores its error, which the core has noted.
pub type NativeCode<'a> = &'a dyn Fn(Handle) -> Result<(), Error>;

/// One step of a stream. Host addresses lie in pinned blocks; sizes are in bytes.
#[derive(Clone, Copy)]
#[expect(missing_docs, reason = "each variant describes its fields")]
pub enum Op<'a> {
    /// Only waits and signals.
    Nothing,
    /// Notes the device's time in the event that it signals, which it is always asked for.
    Timestamp,
    /// Runs a kernel, whose faulting items write to the fault slot with index `slot`. One with no slot cannot fault.
    Launch { program: &'a Program, grid: &'a Grid, args: &'a [Arg], slot: Option<u32> },
    /// Calls a function, before `submit` returns, with an in-order stream of the driver's. What it
    /// enqueues there is the operation. Asked only of a device that supports native code.
    Native(NativeCode<'a>),
    /// Runs a [`NativeGraph`] of this driver, which is idle and whose fault slots are clear.
    Graph(Handle),
    /// Repeats a pattern. The address and the size are multiples of the pattern's size.
    Fill { to: Address, size: usize, pattern: Pattern },
    /// Copies between ranges of device memory that do not overlap. One may be in an adopted block.
    Copy { from: Address, to: Address, size: usize },
    /// Copies from the host.
    Upload { from: Handle, to: Address, size: usize },
    /// Copies to the host.
    Download { from: Address, to: Handle, size: usize },
    /// Copies rows from the host, and touches nothing between them.
    UploadRows { from: Handle, to: Address, rows: Rows },
    /// Copies rows to the host, likewise.
    DownloadRows { from: Address, to: Handle, rows: Rows },
    /// Only in a graph: the operations up to the matching [`Op::LoopEnd`] are the body of a loop. Both ends follow all
    /// before them, and all after them follow them.
    LoopStart,
    /// Runs the body again while the `u32` at `flag` is not zero and no earlier launch has faulted, up to `most` rounds in all.
    LoopEnd { flag: Address, most: usize },
}

/// A launch, a fill, a plain copy, native code, an end of a loop or [`Op::Nothing`] in a graph, and the indices of the earlier ones that it follows.
#[derive(Clone, Copy)]
#[expect(missing_docs, reason = "described above")]
pub struct GraphOp<'a> {
    pub op: Op<'a>,
    pub after: &'a [usize],
}

/// A batch that a driver runs with one call. It has a fault slot for each operation, and is changed, asked and dropped
/// only while it is idle.
pub trait NativeGraph: Send {
    /// The driver's object.
    fn handle(&self) -> Handle;

    /// Replaces an operation by another of its kind. After an error, the graph is only dropped.
    ///
    /// # Safety
    /// As for [`Driver::instantiate`].
    unsafe fn replace(&mut self, index: usize, op: Op<'_>) -> DriverResult<()>;

    /// Returns the fault slots that are set, in order, and clears them.
    fn take_faults(&mut self) -> Vec<(usize, KernelFault)>;
}

/// Who needs an event for the end of an operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signal {
    /// There is no event.
    Nobody,
    /// Only other streams wait for it.
    Streams,
    /// The host may wait for it too, and then take the faults of all operations so far.
    Host,
}

/// What kind of stream to make.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct StreamOptions {
    /// A hint, which a backend may ignore.
    pub priority: Priority,
    /// Never [hold operations back](Stream::holds_back).
    pub submits_at_once: bool,
    /// Build the stream on the driver's out-of-order queue. Asked only of a device that has one.
    pub native_out_of_order: bool,
    /// Look for races between items. Asked only of a device that has a checker.
    pub checked: bool,
}

/// What went wrong in a launch.
#[derive(Clone, Debug)]
#[expect(missing_docs, reason = "the fields are those of the errors that these become")]
pub enum KernelFault {
    Fault(FaultReport),
    Race { lines: [Line; 2], conflict: String },
    DivergentBarrier { barrier: Line, reached: usize, items: usize },
}

/// One device of a backend. It lives until the process ends.
///
/// # Safety
/// Blocks are distinct, aligned to [`ALIGNMENT`] and as large as asked. A kernel does what its IR
/// says. An event completes only after all that its stream did before it, and then the host and
/// other streams see the effects. Every method and handle works on every thread.
pub unsafe trait Driver: Any + Send + Sync {
    /// The device's name and limits.
    fn describe(&self) -> Description;

    /// Whether a child can use the device, if `fork` made the child before the device had any stream.
    fn survives_fork(&self) -> bool {
        false
    }

    /// The bytes of the device's memory that no program has allocated, if the driver tells.
    fn free_memory(&self) -> DriverResult<Option<usize>> {
        Ok(None)
    }

    /// Allocates memory, with any contents.
    fn allocate(&self, kind: MemoryKind, size: usize) -> DriverResult<Block>;

    /// Frees memory. A failure is ignored, since nobody could act on it.
    ///
    /// # Safety
    /// [`Driver::allocate`] gave this block for this kind, and nothing uses it again.
    unsafe fn free(&self, kind: MemoryKind, block: Block);

    /// Makes a block of `owner`, another device, usable in this one's copies, and says whether it now
    /// is. Copying it must not block a thread. It may take long, and the core may ask twice.
    ///
    /// Device memory may be adopted only between devices that both support concurrent slices.
    ///
    /// # Safety
    /// `owner` gave this block for this kind, and frees it only after [`Driver::disown`].
    unsafe fn adopt(&self, owner: &dyn Driver, kind: MemoryKind, block: Block) -> bool {
        let _ = (owner, kind, block);
        false
    }

    /// Undoes [`Driver::adopt`].
    ///
    /// # Safety
    /// This driver adopted the block, and no device uses it again.
    unsafe fn disown(&self, kind: MemoryKind, block: Block) {
        let _ = (kind, block);
    }

    /// Present if the device supports foreign memory.
    fn foreign(&self) -> Option<&dyn Foreign> {
        None
    }

    /// The matrix units of a device that has to run a kernel to learn how those spread a tile. The core asks only for
    /// kernels with tiles.
    fn find_matrix_units(&self) -> Option<MatrixUnits> {
        None
    }

    /// Compiles a kernel. If the compiler refuses it, the error's message is the log.
    fn compile(&self, kernel: &Kernel) -> DriverResult<Program>;

    /// Whether [`Driver::instantiate`] takes any graph at all.
    fn has_graphs(&self) -> bool {
        false
    }

    /// Whether it is also asked for graphs with loops or native code.
    fn has_dynamic_graphs(&self) -> bool {
        false
    }

    /// Builds a native graph of a batch, if the driver takes this one. Any other batch is spread over streams.
    ///
    /// # Safety
    /// The operations meet the requirements of [`Stream::submit`] whenever the graph runs, and their memory is
    /// live now. A launch's slot is its index.
    unsafe fn instantiate(&'static self, ops: &[GraphOp<'_>]) -> Option<Box<dyn NativeGraph>> {
        let _ = ops;
        None
    }

    /// Makes a stream, with its fault slots zeroed. It is never dropped.
    fn stream(&'static self, options: StreamOptions) -> DriverResult<Box<dyn Stream>>;

    /// Whether an event has completed. An error means that the device is lost.
    ///
    /// # Safety
    /// The event is one of this driver's, and has not been released.
    unsafe fn query(&self, event: NativeEvent) -> DriverResult<bool>;

    /// Blocks until an event has completed. An error means that the device is lost.
    ///
    /// # Safety
    /// As for [`Driver::query`].
    unsafe fn wait(&self, event: NativeEvent) -> DriverResult<()>;

    /// The seconds from one timed event to another, which are negative if `end` came first.
    ///
    /// # Safety
    /// As for [`Driver::query`]; and both events are timed and have completed.
    unsafe fn elapsed(&self, start: NativeEvent, end: NativeEvent) -> DriverResult<f64>;

    /// Gives up an event, which has completed unless the device is lost.
    ///
    /// # Safety
    /// As for [`Driver::query`]; and nothing uses the event again.
    unsafe fn release(&self, event: NativeEvent);
}

/// Runs operations one after another, without the host's help or any flush unless it [holds them back](Self::holds_back).
pub trait Stream: Send {
    /// Appends `op`, to start after `waits`. Returns an event for its end, unless nobody needs one.
    ///
    /// # Safety
    /// The guarantees in this module's documentation hold. A launch's arguments match its kernel's
    /// parameters, and its grid is within the limits of the device and the program.
    unsafe fn submit(
        &mut self,
        op: Op<'_>,
        waits: &[NativeEvent],
        signal: Signal,
    ) -> DriverResult<Option<NativeEvent>>;

    /// The driver's stream, if other code may make that wait.
    fn handle(&self) -> Option<Handle> {
        None
    }

    /// Whether it keeps its latest operations from a busy device, to submit them together. Asking for an event submits
    /// them, which the core does within about 100 µs.
    fn holds_back(&self) -> bool {
        false
    }

    /// Appends the writing of a beacon, if the stream has beacons. Once the host has seen the beacon, all operations so far
    /// have completed, and the host may take their faults.
    fn beacon(&mut self) -> Option<Beacon> {
        None
    }

    /// Offers it one of its events for reuse, in place of [`Driver::release`], and says whether it took it.
    ///
    /// # Safety
    /// As for [`Driver::release`].
    unsafe fn recycle(&mut self, event: NativeEvent) -> bool {
        let _ = event;
        false
    }

    /// Returns the fault slots in `slots` that are set, and clears them. It does not wait for
    /// operations that are in flight, none of which uses these slots.
    fn take_faults(&mut self, slots: Range<usize>) -> DriverResult<Vec<(usize, KernelFault)>>;
}
