//! Compiles each kernel once for a device.

use std::any::TypeId;
use std::sync::OnceLock;

use anabranch_ir::{Kernel, Param, lower};
use parking_lot::{Mutex, RwLock};
use rustc_hash::FxHashMap;

use crate::backend::{Driver, Program};
use crate::error::{Error, Limit, Result};
use crate::info::{Capability, DeviceInfo};
use crate::source::KernelSource;

/// The most bytes of local arrays that an item may have. Beyond it, stacks overflow on CPUs.
const MAX_LOCAL_BYTES: usize = 16 << 10;

/// The most bytes of constant tables. OpenCL promises 64 KiB, of which compilers take a little.
const MAX_TABLE_BYTES: usize = 60 << 10;

/// The most bytes of parameters. OpenCL promises 1,024, and the printer adds some of its own.
const MAX_PARAMETER_BYTES: usize = 984;

pub(crate) struct Compiled {
    pub(crate) kernel: Kernel,
    pub(crate) program: Program,
    /// The shared memory that it declares, without what a launch adds.
    pub(crate) shared_bytes: usize,
}

#[derive(Default)]
struct Slot {
    compiled: OnceLock<Compiled>,
    /// Held while compiling, so that only launches of the same kernel wait.
    compiling: Mutex<()>,
}

#[derive(Default)]
pub(super) struct Kernels(RwLock<FxHashMap<TypeId, &'static Slot>>);

impl Kernels {
    pub(super) fn get(
        &self,
        source: &KernelSource,
        driver: &dyn Driver,
        info: &DeviceInfo,
    ) -> Result<&'static Compiled> {
        let known = self.0.read().get(&source.id).copied();
        let slot = known.unwrap_or_else(|| {
            self.0.write().entry(source.id).or_insert_with(|| Box::leak(Box::default()))
        });
        if let Some(compiled) = slot.compiled.get() {
            return Ok(compiled);
        }
        let _compiling = slot.compiling.lock();
        match slot.compiled.get() {
            Some(compiled) => Ok(compiled),
            None => {
                compile(source, driver, info).map(|compiled| slot.compiled.get_or_init(|| compiled))
            }
        }
    }
}

fn compile(source: &KernelSource, driver: &dyn Driver, info: &DeviceInfo) -> Result<Compiled> {
    let device = info.spec();
    let refused = |log: String| Error::Compile { kernel: source.name, device, log: log.into() };
    let kernel = lower((source.entry)(), info.subgroup_size())
        .map_err(|error| refused(error.to_string()))?;
    let needs = [
        (Capability::F64, kernel.uses_f64),
        (Capability::Atomic64, kernel.uses_wide_atomics),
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
    Limit::SharedMemory.check(device, shared_bytes as u128, info.shared_memory())?;
    Limit::LocalMemory.check(device, kernel.local_bytes() as u128, MAX_LOCAL_BYTES)?;
    Limit::Tables.check(device, kernel.table_bytes() as u128, MAX_TABLE_BYTES)?;
    Limit::Parameters.check(device, parameter_bytes(&kernel) as u128, MAX_PARAMETER_BYTES)?;
    source.dump_if_asked();
    let program = driver.compile(&kernel).map_err(|error| refused(error.to_string()))?;
    Ok(Compiled { kernel, program, shared_bytes })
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
