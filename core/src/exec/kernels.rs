//! Compiles each kernel once for a device.

use std::any::TypeId;
use std::sync::OnceLock;

use anabranch_ir::syntax::Entry;
use anabranch_ir::{Kernel, lower};
use parking_lot::{Mutex, RwLock};
use rustc_hash::FxHashMap;

use crate::backend::{Driver, Program};
use crate::error::{Error, Limit, Result};
use crate::info::{Capability, DeviceInfo};

/// The most bytes of local arrays that an item may have. Beyond it, stacks overflow on CPUs.
const MAX_LOCAL_BYTES: usize = 16 << 10;

/// One instantiation of a `#[kernel]` function.
#[derive(Clone, Copy)]
pub(crate) struct KernelSource {
    pub(crate) name: &'static str,
    pub(crate) id: TypeId,
    pub(crate) entry: &'static (dyn Fn() -> Entry + Send + Sync),
}

pub(crate) struct Compiled {
    pub(crate) kernel: Kernel,
    pub(crate) program: Program,
    pub(crate) uses_groups: bool,
    pub(crate) param_names: Vec<&'static str>,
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
    let entry = (source.entry)();
    let kernel = lower(&entry).map_err(|error| refused(error.to_string()))?;
    if kernel.uses_f64 && !info.supports(Capability::F64) {
        return Err(Error::Unsupported { device, capability: Capability::F64 });
    }
    Limit::SharedMemory.check(device, kernel.shared_bytes() as u128, info.shared_memory())?;
    Limit::LocalMemory.check(device, kernel.local_bytes() as u128, MAX_LOCAL_BYTES)?;
    let program = driver.compile(&kernel).map_err(|error| refused(error.to_string()))?;
    let param_names = entry.function.params.iter().map(|param| param.name).collect();
    Ok(Compiled { uses_groups: kernel.uses_groups(), kernel, program, param_names })
}
