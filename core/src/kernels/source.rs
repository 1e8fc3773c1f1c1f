//! A kernel's source, and its text in the drivers' languages.

use std::any::TypeId;
use std::hash::BuildHasher;
use std::path::Path;

use anabranch_ir::syntax::{Entry, Specialisation};
use anabranch_ir::{Dialect, Kernel, LowerError, MatrixUnits, lower, translate};
use rustc_hash::FxBuildHasher;

use crate::env::dump_if_asked;
use crate::info::DeviceInfo;

/// One instantiation of a `#[kernel]` function, for one case of its optional buffers.
#[derive(Clone)]
pub(crate) struct KernelSource {
    pub(crate) name: &'static str,
    pub(crate) function: TypeId,
    pub(crate) entry: &'static (dyn Fn() -> Entry + Send + Sync),
    pub(crate) specialisation: Specialisation,
}

/// What tells one source from all others.
pub(crate) type SourceId = (TypeId, u64);

/// Makes the variant of a lowered kernel that is to be shown.
type Optimise<'a> = &'a dyn Fn(&Kernel) -> Option<Kernel>;

impl KernelSource {
    /// The type of `entry` identifies it.
    #[inline(always)]
    pub(crate) fn new<F: Fn() -> Entry + Send + Sync + 'static>(
        name: &'static str,
        entry: F,
    ) -> Self {
        // The closure captures nothing, so boxing it allocates nothing.
        let (entry, specialisation) = (Box::leak(Box::new(entry)), Specialisation::default());
        Self { name, function: TypeId::of::<F>(), entry, specialisation }
    }

    #[inline]
    pub(crate) fn id(&self) -> SourceId {
        (self.function, self.specialisation.presence)
    }

    /// For a device with `lanes` in a subgroup, unless the kernel asks for another number.
    pub(crate) fn lower(
        &self,
        lanes: usize,
        matrix_units: Option<MatrixUnits>,
        checks_unsafe_code: bool,
    ) -> Result<Kernel, LowerError> {
        let entry = (self.entry)();
        let lanes = entry.subgroup_size.unwrap_or(lanes);
        let mut kernel = lower(entry, &self.specialisation, lanes, matrix_units)?;
        if !checks_unsafe_code {
            kernel.remove_trusted_checks();
        }
        Ok(kernel)
    }

    pub(crate) fn text(
        &self,
        dialect: Dialect,
        lanes: usize,
        optimise: Optimise<'_>,
    ) -> Option<String> {
        let kernel = optimise(&self.lower(lanes, dialect.matrix_units(lanes), false).ok()?)?;
        translate(&kernel, dialect).map(|source| source.text)
    }

    pub(crate) fn dump_if_asked(&self, info: &DeviceInfo, optimise: Optimise<'_>) {
        dump_if_asked(|folder| self.dump(folder, info, optimise));
    }

    /// The hash keeps kernels of one name, and the instantiations and variants of one kernel, apart.
    fn dump(
        &self,
        folder: &Path,
        info: &DeviceInfo,
        optimise: Optimise<'_>,
    ) -> std::io::Result<()> {
        for (dialect, extension) in
            [(Dialect::Cuda, "cu"), (Dialect::Hip, "hip"), (Dialect::OpenCl, "cl")]
        {
            let is_own = dialect == Dialect::OpenCl && info.dialect() == Some(dialect);
            let lanes = if is_own { info.subgroup_size() } else { dialect.usual_subgroup_size() };
            if let Some(text) = self.text(dialect, lanes, optimise) {
                let hash = FxBuildHasher.hash_one(&text) as u32;
                let file =
                    |extension: &str| folder.join(format!("{}-{hash:08x}.{extension}", self.name));
                // Many AMD GPUs have 32 lanes, and not the usual 64.
                let narrow =
                    (dialect == Dialect::Hip).then(|| self.text(dialect, 32, optimise)).flatten();
                if let Some(narrow) = narrow.filter(|narrow| *narrow != text) {
                    std::fs::write(file("wave32.hip"), narrow)?;
                }
                std::fs::write(file(extension), text)?;
            }
        }
        Ok(())
    }
}
