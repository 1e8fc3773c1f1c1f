//! The variables in shared memory: one for each type that an extent is seen as.

use anabranch_ir::Kernel;
use rustc_hash::FxHashMap;
use spirv::{Capability, Decoration, StorageClass};

use super::Target;
use super::body::Body;
use super::memory::Pointer;
use super::module::Id;
use crate::storage::{Extent, SharedLayout};

#[derive(Default)]
pub(super) struct SharedMemory {
    pub(super) layout: SharedLayout,
    variables: FxHashMap<(Extent, Id), Id>,
}

impl SharedMemory {
    pub(super) fn of(kernel: &Kernel, Target { features, shape, .. }: Target<'_>) -> Self {
        Self {
            layout: SharedLayout::of(kernel, features, &shape.shared_slices),
            variables: FxHashMap::default(),
        }
    }
}

impl Body<'_, '_> {
    /// A pointer into an extent that is seen as an array of the module's type `ty`, of `size` bytes.
    pub(super) fn in_shared(&mut self, extent: Extent, ty: Id, size: usize, index: Id) -> Pointer {
        let known = self.shared.variables.get(&(extent, ty)).copied();
        let variable = known.unwrap_or_else(|| self.shared_variable(extent, ty, size));
        self.shared.variables.insert((extent, ty), variable);
        let path = [self.module.word(0), index];
        self.in_variable(
            StorageClass::Workgroup,
            variable,
            ty,
            &path[usize::from(!self.shared.layout.is_explicit)..],
        )
    }

    fn shared_variable(&mut self, extent: Extent, ty: Id, size: usize) -> Id {
        let (module, len) = (&mut *self.module, extent.size / size);
        if !self.shared.layout.is_explicit {
            let array = module.array_type(ty, len);
            return module.global(StorageClass::Workgroup, array, None);
        }
        module.require_extension("SPV_KHR_workgroup_memory_explicit_layout");
        module.require(Capability::WorkgroupMemoryExplicitLayoutKHR);
        match size {
            1 => module.require(Capability::WorkgroupMemoryExplicitLayout8BitAccessKHR),
            2 => module.require(Capability::WorkgroupMemoryExplicitLayout16BitAccessKHR),
            _ => {}
        }
        // All blocks start at the same byte.
        let block = module.array_block_type(ty, [extent.offset, size, len].map(|it| it as u32));
        let variable = module.global(StorageClass::Workgroup, block, None);
        module.decorate(variable, Decoration::Aliased, &[]);
        variable
    }
}
