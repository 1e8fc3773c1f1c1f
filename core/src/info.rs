//! Plain descriptions of devices and queues.

use std::fmt;

use anabranch_ir::{Dialect, MatrixUnits};

/// A device's name in the form that `Device::open` takes, such as `cuda:0`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct DeviceSpec {
    pub(crate) backend: &'static str,
    pub(crate) index: usize,
}

impl DeviceSpec {
    /// The part before the colon.
    pub fn backend(&self) -> &'static str {
        self.backend
    }

    /// The part after the colon.
    pub fn index(&self) -> usize {
        self.index
    }
}

impl fmt::Display for DeviceSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{}:{}", self.backend, self.index))
    }
}

/// What runs a device's kernels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DeviceKind {
    /// A GPU or another accelerator.
    Gpu,
    /// The host's processor.
    Cpu,
}

/// Something that only some devices can do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Capability {
    /// Kernels that compute with `f64`.
    F64,
    /// The driver's own out-of-order queue; see `QueueBuilder::native_out_of_order`.
    NativeOutOfOrder,
    /// Commands that run at once on disjoint slices of one buffer, one of them writing. Without it
    /// they give the same results, one after another.
    ConcurrentSlices,
    /// Kernels with atomics of 64 bits.
    Atomic64,
    /// Kernels in the driver's own language, `Queue::native`, and order with other code's streams.
    NativeCode,
    /// Queues that look for races between items; see `QueueBuilder::checked`.
    Checker,
    /// Kernels that call `fence`, which orders accesses among all groups.
    DeviceFence,
    /// Hardware that multiplies tiles of `f16`. Without it they give the same results, by plain arithmetic.
    MatrixUnits,
    /// Kernels with numbers of 8 or 16 bits in buffers.
    NarrowBuffers,
    /// Arithmetic that keeps subnormal floats. Without it, a subnormal operand or result may be taken for zero.
    Subnormals,
    /// Matrix units that take `bf16` too. Only a device of Vulkan can have units that do not.
    Bf16MatrixUnits,
    /// Memory that is shared with other code; see `Queue::import` and `Buffer::export`.
    ForeignMemory,
}

impl fmt::Display for Capability {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::F64 => "f64",
            Self::NativeOutOfOrder => "native out-of-order queues",
            Self::ConcurrentSlices => "concurrent slices",
            Self::Atomic64 => "64-bit atomics",
            Self::NativeCode => "native code",
            Self::Checker => "checked queues",
            Self::DeviceFence => "fences between groups",
            Self::MatrixUnits => "matrix units",
            Self::Bf16MatrixUnits => "matrix units for bf16",
            Self::NarrowBuffers => "8-bit and 16-bit numbers in buffers",
            Self::ForeignMemory => "memory that is shared with other code",
            Self::Subnormals => "subnormal floats",
        })
    }
}

/// What a backend says about a device. [`DeviceInfo`] documents the fields that users see.
#[derive(Clone, Debug)]
#[expect(missing_docs, reason = "documented once, on DeviceInfo")]
pub struct Description {
    pub name: String,
    pub driver: String,
    pub kind: DeviceKind,
    /// Whether it is software that plays a GPU, for tests of graphics programs. Such a device is never the best.
    pub is_emulated: bool,
    pub compute_units: usize,
    pub memory: usize,
    pub max_allocation: usize,
    pub max_group_size: usize,
    pub max_group_extent: [usize; 3],
    pub max_items: usize,
    pub shared_memory: usize,
    pub subgroup_size: usize,
    /// Unless it takes [`Driver::find_matrix_units`](crate::backend::Driver::find_matrix_units) to know them.
    pub matrix_units: Option<MatrixUnits>,
    pub dialect: Option<Dialect>,
    /// Whether the backend runs the IR itself, with no driver. It then has subgroups of any width, and checks what
    /// `unsafe` code has promised.
    pub runs_ir: bool,
    /// A buffer that is passed to a native kernel starts at a multiple of this many bytes.
    pub native_alignment: usize,
    pub capabilities: Vec<Capability>,
}

/// A device's name and limits.
#[derive(Clone, Debug)]
pub struct DeviceInfo {
    pub(crate) spec: DeviceSpec,
    pub(crate) description: Description,
}

impl DeviceInfo {
    /// What opens the device, such as `cuda:0`.
    pub fn spec(&self) -> DeviceSpec {
        self.spec
    }

    /// The name that its maker gave it.
    pub fn name(&self) -> &str {
        &self.description.name
    }

    /// The driver and its version, for people to read.
    pub fn driver(&self) -> &str {
        &self.description.driver
    }

    /// What runs its kernels.
    pub fn kind(&self) -> DeviceKind {
        self.description.kind
    }

    /// The number of processors that each run groups: a GPU's multiprocessors, or a CPU's threads.
    pub fn compute_units(&self) -> usize {
        self.description.compute_units
    }

    /// Its memory, in bytes.
    pub fn memory(&self) -> usize {
        self.description.memory
    }

    /// The size of the largest buffer, and of the largest pinned memory, in bytes.
    pub fn max_allocation(&self) -> usize {
        self.description.max_allocation
    }

    /// The most items in a group. A kernel that needs many registers may allow fewer.
    pub fn max_group_size(&self) -> usize {
        self.description.max_group_size
    }

    /// The most items in a group along x, y and z.
    pub fn max_group_extent(&self) -> [usize; 3] {
        self.description.max_group_extent
    }

    /// The most groups in a launch along x, y and z. The figure for x also limits their product.
    pub fn max_group_count(&self) -> [usize; 3] {
        // The limits of GPUs hold everywhere, so that a launch that works on one device ports.
        [i32::MAX as usize, 65_535, 65_535]
    }

    /// The most items that a launch's groups may have along x, spare ones included. AMD's drivers, and
    /// devices with addresses of 32 bits, have such a limit.
    pub fn max_items(&self) -> usize {
        self.description.max_items
    }

    /// The most shared memory that a kernel can declare, in bytes.
    pub fn max_shared_memory(&self) -> usize {
        // The printer keeps a few words for its own flags.
        self.description.shared_memory.saturating_sub(64)
    }

    /// The number of lanes in a subgroup: 1, 32 or 64, or on `vulkan` any power of two up to 64.
    pub fn subgroup_size(&self) -> usize {
        self.description.subgroup_size
    }

    /// The language of its native kernels, if it has one.
    pub fn dialect(&self) -> Option<Dialect> {
        self.description.dialect
    }

    /// Whether the device has `capability`.
    pub fn supports(&self, capability: Capability) -> bool {
        let is_of_units =
            matches!(capability, Capability::MatrixUnits | Capability::Bf16MatrixUnits);
        self.description.capabilities.contains(&capability)
            || is_of_units && self.description.matrix_units.is_some()
    }
}

/// Whether a queue's commands wait for those before them. There will never be a third.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Order {
    /// Each command starts after the one before it has completed.
    InOrder,
    /// A command waits only for its wait list and for the data that it touches.
    OutOfOrder,
}

/// A hint on whose work a busy device takes up first. It never changes a result.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Priority {
    /// The driver's default.
    #[default]
    Normal,
    /// Ahead of normal queues, where the driver has priorities.
    High,
}
