//! Everything that can go wrong.

use std::fmt;
use std::ops::Range;
use std::panic::Location;
use std::sync::Arc;

use anabranch_ir::{Dialect, FaultKind, Line};

use crate::info::{Capability, DeviceInfo, DeviceSpec};

/// A result whose error is Anabranch's.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call was refused or a command failed.
///
/// A command that fails because another did reports that command's error unchanged. `Debug` prints
/// the message too, so that it is what `main` and `unwrap` show.
#[derive(Clone, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The text is not a device spec.
    #[error("{spec:?} names no device; write cuda:N, hip:N, opencl:N, vulkan:N or cpu:N")]
    #[non_exhaustive]
    InvalidSpec {
        /// The text.
        spec: String,
    },
    /// This machine has no such device.
    #[error("there is no device {spec}: {reason}")]
    #[non_exhaustive]
    NoDevice {
        /// What was asked for, or "at all" if any would have done.
        spec: String,
        /// Why it is not there, and what to install if that would help.
        reason: String,
    },
    /// A slice does not lie within its buffer.
    #[error("the range {start}..{end} is out of range for a length of {len}")]
    #[non_exhaustive]
    OutOfRange {
        /// The range's first element.
        start: usize,
        /// The element after its last.
        end: usize,
        /// The buffer's length.
        len: usize,
    },
    /// A copy, write or read between memory of different lengths.
    #[error(
        "{command}: the lengths differ, {from} elements in the source and {to} in the destination; slice the longer one"
    )]
    #[non_exhaustive]
    LengthMismatch {
        /// The refused command.
        command: CallSite,
        /// The source's length.
        from: usize,
        /// The destination's length.
        to: usize,
    },
    /// A copy between views of different shapes.
    #[error("{command}: the shapes differ, {from:?} in the source and {to:?} in the destination")]
    #[non_exhaustive]
    ShapeMismatch {
        /// The refused command.
        command: CallSite,
        /// The source's shape.
        from: Arc<[usize]>,
        /// The destination's shape.
        to: Arc<[usize]>,
    },
    /// A buffer does not have the length that the other arguments call for.
    #[error("{command}: `{argument}` has {actual} elements, but needs {expected}")]
    #[non_exhaustive]
    Shape {
        /// The refused command.
        command: CallSite,
        /// The buffer's name.
        argument: &'static str,
        /// The length that it needs.
        expected: u128,
        /// The length that it has.
        actual: usize,
    },
    /// An argument has a value that makes no sense.
    #[error("{command}: `{argument}` must be {expected}")]
    #[non_exhaustive]
    InvalidArgument {
        /// The refused command.
        command: CallSite,
        /// The argument's name.
        argument: &'static str,
        /// What it has to be.
        expected: Arc<str>,
    },
    /// Memory cannot hold elements of a type.
    #[error("this memory cannot hold `{element}`: {problem}")]
    #[non_exhaustive]
    Layout {
        /// The type's name.
        element: &'static str,
        /// What does not fit.
        problem: LayoutProblem,
    },
    /// Two arguments of one command overlap, and it writes one of them.
    #[error(
        "{command}: the arguments `{first}` and `{second}` alias, and one is written; pass slices that do not overlap"
    )]
    #[non_exhaustive]
    Aliased {
        /// The refused command.
        command: CallSite,
        /// One argument's name.
        first: &'static str,
        /// The other's.
        second: &'static str,
    },
    /// Something of one device was used on another.
    #[error("{command}: `{argument}` belongs to device {owner}, not to {device}")]
    #[non_exhaustive]
    WrongDevice {
        /// The refused call.
        command: CallSite,
        /// The argument's name.
        argument: &'static str,
        /// The argument's device.
        owner: DeviceSpec,
        /// The device that it was used on.
        device: DeviceSpec,
    },
    /// Memory to be imported overlaps an import that the program still has.
    #[error(
        "{command}: the memory overlaps that of the {earlier}, which a buffer, a view or a graph still has; slice that buffer, or drop it first"
    )]
    #[non_exhaustive]
    ImportedTwice {
        /// The refused call.
        command: CallSite,
        /// The call that made the other import.
        earlier: CallSite,
    },
    /// `Queue::release` would follow a user event that has not been signalled.
    #[error(
        "{command} would follow a user event that is not complete, and another's stream cannot wait for the host; signal the event first"
    )]
    #[non_exhaustive]
    Held {
        /// The refused command.
        command: CallSite,
    },
    /// A request is beyond what a device can ever do.
    #[error("{requested} {limit} is more than the limit of {max} on {device}")]
    #[non_exhaustive]
    LimitExceeded {
        /// The device.
        device: DeviceSpec,
        /// What is limited.
        limit: Limit,
        /// How much was asked for.
        requested: u128,
        /// The most that can be had.
        max: usize,
    },
    /// A launch's groups have no items.
    #[error("{command}: a group needs at least one item along each axis")]
    #[non_exhaustive]
    EmptyGroup {
        /// The refused launch.
        command: CallSite,
    },
    /// A native kernel, or one that uses group operations, was launched with `over`.
    #[error(
        "{command} is native or uses group operations, so it needs whole groups; launch it with `.groups(count, size)`"
    )]
    #[non_exhaustive]
    NeedsGroups {
        /// The refused launch.
        command: CallSite,
    },
    /// A strict queue refused a command that would race with an earlier one.
    #[error("{command} {conflict}; add that event to the wait list")]
    #[non_exhaustive]
    Hazard {
        /// The refused command.
        command: CallSite,
        /// The command that it has not been ordered after.
        earlier: CallSite,
        /// What both touch, counted from the start of the whole buffer.
        bytes: Range<usize>,
        /// The same in words.
        conflict: Arc<str>,
    },
    /// A command or a guard conflicts with a live guard of pinned memory.
    #[error(
        "{command} needs bytes {bytes:?} of pinned memory, which the {guard} still holds; drop that guard first"
    )]
    #[non_exhaustive]
    Guarded {
        /// The refused command or guard.
        command: CallSite,
        /// The live guard.
        guard: CallSite,
        /// What both touch, counted from the start of the whole allocation.
        bytes: Range<usize>,
    },
    /// An item of a kernel did something for which Rust would panic.
    #[error("{command} faulted at {file}:{line}: {kind}{}", fault_details(item, bounds, message))]
    #[non_exhaustive]
    KernelFault {
        /// The launch.
        command: CallSite,
        /// What the item did.
        kind: FaultKind,
        /// The file of the kernel's source in which it did so.
        file: &'static str,
        /// The line in that file.
        line: u32,
        /// The item's global id along x, y and z. If several fault, it is one of the first.
        item: [usize; 3],
        /// For an index or the end of a range that is out of bounds, that and the length.
        bounds: Option<Bounds>,
        /// What a panic, an assertion or `expect` says, with its values.
        message: Option<Arc<str>>,
    },
    /// A checked queue found two items that touch the same memory in no certain order.
    #[error("{command} has a race: {conflict}; put a barrier between them, or use an atomic")]
    #[non_exhaustive]
    KernelRace {
        /// The launch.
        command: CallSite,
        /// Where the kernel makes the two accesses.
        lines: [Line; 2],
        /// Which items they are and what they touch, in words.
        conflict: Arc<str>,
    },
    /// A checked queue found a barrier that only some items of a group reach.
    #[error("{command}: only {reached} of a group's {items} items reach the barrier at {barrier}")]
    #[non_exhaustive]
    DivergentBarrier {
        /// The launch.
        command: CallSite,
        /// The barrier.
        barrier: Line,
        /// How many items reach it.
        reached: usize,
        /// How many the group has.
        items: usize,
    },
    /// The closure of `Queue::native` returned an error, or panicked.
    #[error("{command} failed: {reason}")]
    #[non_exhaustive]
    NativeFailed {
        /// The command.
        command: CallSite,
        /// The error's message, or the panic's.
        reason: Arc<str>,
    },
    /// A host task returned an error, or panicked.
    #[error("{command} failed: {reason}")]
    #[non_exhaustive]
    HostTaskFailed {
        /// The task.
        command: CallSite,
        /// The error's message, or the panic's.
        reason: Arc<str>,
    },
    /// A host task made a call that waits for that very task.
    #[error(
        "the {task} would wait for itself; use the slices that it is given, and wait only for what does not follow it"
    )]
    #[non_exhaustive]
    WaitsForItself {
        /// The task.
        task: CallSite,
    },
    /// A call that a recording does not allow.
    #[error("{command} {problem}")]
    #[non_exhaustive]
    Recording {
        /// The refused call, or for an event the call that made it.
        command: CallSite,
        /// What is wrong with it.
        problem: RecordingProblem,
    },
    /// A user event was failed, or dropped without a signal.
    #[error("the {event} failed: {reason}")]
    #[non_exhaustive]
    UserEventFailed {
        /// Where the event was made.
        event: CallSite,
        /// What was passed to `fail`.
        reason: Arc<str>,
    },
    /// There is not enough free memory.
    #[error("{device} is out of memory: {bytes} more bytes could not be allocated")]
    #[non_exhaustive]
    OutOfMemory {
        /// The device.
        device: DeviceSpec,
        /// The size of the allocation.
        bytes: usize,
    },
    /// The device lacks a capability.
    #[error("{device} does not support {capability}")]
    #[non_exhaustive]
    Unsupported {
        /// The device.
        device: DeviceSpec,
        /// What it lacks.
        capability: Capability,
    },
    /// A kernel with `subgroup = N` was launched on a device whose subgroups have another width.
    #[error(
        "kernel {kernel} needs subgroups of {needed} lanes, and those of {device} have {lanes}; use `subgroup_size()` in it, or another device"
    )]
    #[non_exhaustive]
    SubgroupSize {
        /// The kernel's name.
        kernel: &'static str,
        /// The device.
        device: DeviceSpec,
        /// The width that the kernel names.
        needed: usize,
        /// The device's.
        lanes: usize,
    },
    /// A native kernel has no source in the device's language.
    #[error("kernel {kernel} has no source in {dialect}, which {device} needs")]
    #[non_exhaustive]
    NoSource {
        /// The kernel's name.
        kernel: &'static str,
        /// The device.
        device: DeviceSpec,
        /// Its language.
        dialect: Dialect,
    },
    /// A kernel could not be compiled.
    #[error("kernel {kernel} does not compile for {device}: {log}")]
    #[non_exhaustive]
    Compile {
        /// The kernel's name.
        kernel: &'static str,
        /// The device.
        device: DeviceSpec,
        /// What the compiler said.
        log: Arc<str>,
    },
    /// A driver refused a call. The device still works.
    #[error("{device}: {cause}")]
    #[non_exhaustive]
    Driver {
        /// The device.
        device: DeviceSpec,
        /// What the driver said.
        cause: DriverError,
    },
    /// The device has stopped working, and stays so until the process ends. ROCm does not report a fault in
    /// native code this way: it aborts the process.
    #[error("device {device} is lost: {cause}")]
    #[non_exhaustive]
    DeviceLost {
        /// The device.
        device: DeviceSpec,
        /// What the driver said.
        cause: DriverError,
    },
    /// This process is a child that `fork` made after its parent had begun to use the library.
    #[error(
        "this process was forked from one that had already opened devices, and their threads and drivers do not survive that; fork before the first use of Anabranch, or start the child with `std::process::Command`"
    )]
    #[non_exhaustive]
    Forked,
}

/// For functions that launch kernels, as those of the library do. Each names the call at its caller's line.
impl Error {
    /// An [`Error::Shape`], for a call of the function `command`.
    #[track_caller]
    pub fn shape(
        command: &'static str,
        argument: &'static str,
        expected: u128,
        actual: usize,
    ) -> Self {
        Self::Shape { command: CallSite::here(command), argument, expected, actual }
    }

    /// An [`Error::InvalidArgument`], which says that `argument` "must be" what is `expected`.
    #[track_caller]
    pub fn invalid_argument(command: &'static str, argument: &'static str, expected: &str) -> Self {
        Self::InvalidArgument {
            command: CallSite::here(command),
            argument,
            expected: expected.into(),
        }
    }
}

/// For the facade, which cannot build a variant that may grow.
#[doc(hidden)]
impl Error {
    pub fn invalid_spec(spec: &str) -> Self {
        Self::InvalidSpec { spec: spec.to_owned() }
    }

    /// Says that a device was asked for by this environment variable.
    #[must_use]
    pub fn of_variable(self, variable: &str) -> Self {
        match self {
            Self::NoDevice { spec, reason } => {
                Self::NoDevice { spec, reason: format!("{reason} ({variable} names it)") }
            }
            other => other,
        }
    }

    pub fn no_device(spec: &str, reason: &str) -> Self {
        Self::NoDevice { spec: spec.to_owned(), reason: reason.to_owned() }
    }
}

impl Error {
    pub(crate) fn recording(command: CallSite, problem: RecordingProblem) -> Self {
        Self::Recording { command, problem }
    }

    pub(crate) fn unless_supported(info: &DeviceInfo, capability: Capability) -> Result<()> {
        let unsupported = Self::Unsupported { device: info.spec(), capability };
        if info.supports(capability) { Ok(()) } else { Err(unsupported) }
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// An index, and the length of the slice or array that it lies outside.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Bounds {
    /// The index, or the end of a range.
    pub index: usize,
    /// The length.
    pub len: usize,
}

fn fault_details(item: &[usize; 3], bounds: &Option<Bounds>, message: &Option<Arc<str>>) -> String {
    let item = match item {
        [x, 0, 0] => x.to_string(),
        [x, y, 0] => format!("{:?}", [x, y]),
        _ => format!("{item:?}"),
    };
    let bounds = bounds
        .map(|Bounds { index, len }| format!(": the index is {index} and the length is {len}"));
    let message = message.as_ref().map(|message| format!(": {message}"));
    format!(" in item {item}{}", bounds.or(message).unwrap_or_default())
}

/// A command, and where the program asked for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct CallSite {
    /// For people to read: the kernel's name, or the kind of call, such as `fill` or `read guard`.
    pub name: &'static str,
    /// The call.
    pub location: &'static Location<'static>,
}

impl CallSite {
    #[track_caller]
    pub(crate) fn here(name: &'static str) -> Self {
        Self { name, location: Location::caller() }
    }
}

impl fmt::Display for CallSite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({}:{})", self.name, self.location.file(), self.location.line())
    }
}

/// Why memory cannot hold elements of a type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum LayoutProblem {
    /// The type's size is zero.
    #[error("the type has a size of zero")]
    ZeroSized,
    /// The memory's size is not a multiple of the type's.
    #[error("its size in bytes is not a multiple of the type's")]
    Size,
    /// The type asks for an alignment of over 128 bytes.
    #[error("the type's alignment is over 128 bytes")]
    OverAligned,
    /// The memory does not start at a multiple of the type's alignment.
    #[error("it is not aligned for the type")]
    Alignment,
}

/// Why a recording does not allow a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum RecordingProblem {
    /// It blocks, allocates, or is a kind of command that no graph holds.
    #[error(
        "cannot be recorded: a graph holds launches, copies, fills, `recordable_native` and `replay_while`; allocate, write and wait outside it"
    )]
    NotRecordable,
    /// Its wait list has an event that is not of the same recording.
    #[error(
        "is being recorded, and waits for an outside event; put that in the wait list of the replay"
    )]
    OutsideEvent,
    /// An event of a recording was waited for, or used outside it.
    #[error("was only recorded, so its event never completes; use the event of the replay")]
    RecordedEvent,
    /// The queue's recording has ended.
    #[error("is on a queue whose recording has ended; replay the graph on another queue")]
    Ended,
}

/// Something of which a device allows only so much.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Limit {
    /// Bytes in one allocation.
    #[error("bytes of memory in one allocation")]
    Allocation,
    /// Items in a group.
    #[error("items in a group")]
    GroupSize,
    /// Items in a group along the axis with this index.
    #[error("items in a group along {}", axis(*.0))]
    GroupExtent(usize),
    /// Groups in a launch.
    #[error("groups in a launch")]
    Groups,
    /// Groups in a launch along the axis with this index.
    #[error("groups in a launch along {}", axis(*.0))]
    GroupCount(usize),
    /// Items in a launch along x, in whole groups.
    #[error("items in a launch along x")]
    Items,
    /// Bytes of shared memory in a kernel.
    #[error("bytes of shared memory")]
    SharedMemory,
    /// Bytes of local arrays in a kernel.
    #[error("bytes of local arrays")]
    LocalArrays,
    /// Bytes of constant tables in a kernel.
    #[error("bytes of constant tables")]
    Tables,
    /// Commands in a graph.
    #[error("commands in a graph")]
    GraphSize,
    /// Bytes of a kernel's parameters.
    #[error("bytes of parameters")]
    Parameters,
}

impl Limit {
    #[inline]
    pub(crate) fn check(self, device: DeviceSpec, requested: u128, max: usize) -> Result<()> {
        if requested <= max as u128 {
            return Ok(());
        }
        Err(Error::LimitExceeded { device, limit: self, requested, max })
    }
}

fn axis(index: usize) -> &'static str {
    ["x", "y", "z"].get(index).unwrap_or(&"?")
}

/// A driver's own report of a failure.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{call} failed with code {code}: {message}")]
#[non_exhaustive]
pub struct DriverError {
    /// The driver's function.
    pub call: &'static str,
    /// What it returned.
    pub code: i32,
    /// The meaning of that code, or a compiler's log.
    pub message: Arc<str>,
    pub(crate) out_of_memory: bool,
}

impl DriverError {
    #[doc(hidden)]
    pub fn new(call: &'static str, code: i32, message: &str) -> Self {
        Self { call, code, message: message.into(), out_of_memory: false }
    }

    #[doc(hidden)]
    pub fn no_thread(error: &std::io::Error) -> Self {
        Self::new("spawn", error.raw_os_error().unwrap_or(0), &error.to_string())
    }

    /// Says whether the call might succeed once memory has been freed.
    #[doc(hidden)]
    #[must_use]
    pub fn out_of_memory(self, out_of_memory: bool) -> Self {
        Self { out_of_memory, ..self }
    }
}
