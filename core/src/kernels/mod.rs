//! Lowers each kernel once for a device, and checks it against the limits.

mod estimate;
pub(crate) mod fault;
mod grid;
mod source;
pub(crate) mod strided;
mod variants;

use std::hash::BuildHasher;
use std::sync::OnceLock;

use anabranch_ir::{Axis, Kernel, LowerError, MatrixUnits, Param, bundle};
use rustc_hash::FxBuildHasher;

pub(crate) use estimate::Estimate;
pub(crate) use grid::Shape;
pub(crate) use source::KernelSource;
pub(crate) use variants::{Compiled, Target, Variants, for_any_launch};

use source::SourceId;
use variants::IS_OFF;

use crate::backend::{Driver, MAX_PARAMETER_BYTES};
use crate::error::{Error, Limit, Result};
use crate::info::{Capability, DeviceInfo, DeviceKind};

/// The most bytes of local arrays that an item may have. Beyond it, stacks overflow on CPUs.
const MAX_LOCAL_BYTES: usize = 16 << 10;

/// The most bytes of constant tables. OpenCL promises 64 KiB, of which compilers take a little.
const MAX_TABLE_BYTES: usize = 60 << 10;

/// The most bytes of parameters that the printer adds to a kernel's own.
const ADDED_PARAMETER_BYTES: usize = 40;

/// The number of lists over which a device's kernels are spread.
const LISTS: usize = 256;

/// A kernel that suits its device.
pub(crate) struct Lowered {
    /// With a thread for each item.
    pub(crate) plain: Variants,
    /// The shared memory that it declares, without what a launch adds.
    pub(crate) shared_bytes: usize,
    /// Its bundled form for each axis, once a launch has asked.
    bundles: [OnceLock<Option<Box<Variants>>>; 3],
}

impl Lowered {
    /// The form that runs several items along `axis` in each thread, if there is one.
    pub(crate) fn bundled(&self, axis: Axis, info: &DeviceInfo) -> Option<&Variants> {
        // A driver for CPUs runs a group's items in a loop of its own, and is slower with bundles.
        (info.kind() == DeviceKind::Gpu && !*IS_OFF).then_some(())?;
        let new = || bundle(&self.plain.kernel, axis).map(|kernel| Box::new(Variants::new(kernel)));
        self.bundles[axis as usize].get_or_init(new).as_deref()
    }
}

/// A list only grows, so finding a kernel in it takes no lock.
type List = OnceLock<Box<Slot>>;

struct Slot {
    id: SourceId,
    lowered: OnceLock<Result<Lowered>>,
    rest: List,
}

pub(crate) struct Kernels([List; LISTS]);

impl Default for Kernels {
    fn default() -> Self {
        Self([const { List::new() }; LISTS])
    }
}

impl Kernels {
    #[inline]
    pub(crate) fn get(
        &self,
        source: &KernelSource,
        info: &DeviceInfo,
        driver: &dyn Driver,
    ) -> Result<&Lowered> {
        self.slot(source.id())
            .lowered
            .get_or_init(|| lower(source, info, driver))
            .as_ref()
            .map_err(Error::clone)
    }

    #[inline]
    fn slot(&self, id: SourceId) -> &Slot {
        let mut list = &self.0[FxBuildHasher.hash_one(id) as usize % LISTS];
        loop {
            let slot = list
                .get_or_init(|| Box::new(Slot { id, lowered: OnceLock::new(), rest: List::new() }));
            if slot.id == id {
                return slot;
            }
            list = &slot.rest;
        }
    }
}

fn lower(source: &KernelSource, info: &DeviceInfo, driver: &dyn Driver) -> Result<Lowered> {
    let device = info.spec();
    let refused = |log: String| Error::Compile { kernel: source.name, device, log: log.into() };
    let with = |units: Option<MatrixUnits>| {
        source.lower(info.subgroup_size(), units, info.description.runs_ir)
    };
    let kernel = with(info.description.matrix_units)
        .and_then(|kernel| match kernel.uses_tiles.then(|| driver.find_matrix_units()).flatten() {
            Some(found) => with(Some(found)),
            None => Ok(kernel),
        })
        .map_err(|error| match error {
            LowerError::Unsupported { .. } | LowerError::Unmarked(_) => refused(error.to_string()),
            LowerError::HugeConstant(bytes) => Error::LimitExceeded {
                device,
                limit: Limit::Tables,
                requested: bytes as u128,
                max: MAX_TABLE_BYTES,
            },
        })?;
    // A subgroup of one lane needs nothing of a device, and the CPU backend has any number.
    if ![1, info.subgroup_size()].contains(&kernel.subgroup_size) && !info.description.runs_ir {
        let (needed, lanes) = (kernel.subgroup_size, info.subgroup_size());
        return Err(Error::SubgroupSize { kernel: source.name, device, needed, lanes });
    }
    let needs = [
        (Capability::F64, kernel.uses_f64),
        (Capability::Atomic64, kernel.uses_wide_atomics),
        (Capability::DeviceFence, kernel.uses_fence),
        (Capability::NarrowBuffers, kernel.uses_narrow_buffers()),
        (Capability::NativeCode, kernel.native.is_some()),
    ];
    for (capability, _) in needs.into_iter().filter(|(_, needed)| *needed) {
        Error::unless_supported(info, capability)?;
    }
    if let Some((native, dialect)) = kernel.native.as_ref().zip(info.dialect())
        && native.sources.iter().all(|(known, _)| *known != dialect)
    {
        return Err(Error::NoSource { kernel: source.name, device, dialect });
    }
    let shared_bytes = kernel.shared_bytes();
    Limit::SharedMemory.check(device, shared_bytes as u128, info.max_shared_memory())?;
    Limit::LocalArrays.check(device, kernel.local_bytes() as u128, MAX_LOCAL_BYTES)?;
    Limit::Tables.check(device, kernel.table_bytes() as u128, MAX_TABLE_BYTES)?;
    Limit::Parameters.check(
        device,
        parameter_bytes(&kernel) as u128,
        MAX_PARAMETER_BYTES - ADDED_PARAMETER_BYTES,
    )?;
    Ok(Lowered { plain: Variants::new(kernel), shared_bytes, bundles: Default::default() })
}

/// A slice is at most a pointer, an offset and a length.
fn parameter_bytes(kernel: &Kernel) -> usize {
    kernel.params.iter().fold(0, |end, param| {
        let (size, align) = match param {
            Param::Scalar(var) => (kernel.vars[var.0].ty.size(), kernel.vars[var.0].ty.size()),
            _ => (3 * size_of::<u64>(), size_of::<u64>()),
        };
        end.next_multiple_of(align) + size
    })
}
