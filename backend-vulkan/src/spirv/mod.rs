//! Translates a kernel's IR to SPIR-V 1.5.
//!
//! Buffers are device addresses among the [parameters](crate::parameters), so there are no descriptors. Every group is
//! one row of invocations, from whose index the items' positions are computed. A group that is not made of whole
//! subgroups relies on the driver to fill its subgroups in the order of that index.

mod arithmetic;
mod atomics;
mod body;
mod calls;
mod control;
mod conversions;
mod entry;
mod indices;
mod layout_probe;
mod matrices;
mod memory;
mod module;
mod opaque;
mod products;
mod shared;
mod subgroup;
mod variables;

use anabranch_ir::{Kernel, ScalarType};

use crate::features::Features;
pub(crate) use layout_probe::LayoutProbe;
use module::Module;

/// The name of every entry point.
pub(crate) const ENTRY: &std::ffi::CStr = c"main";

/// What a module depends on besides its kernel.
#[derive(Clone, Copy)]
pub(crate) struct Target<'a> {
    pub(crate) features: &'a Features,
    /// Whether the device's `Fma` rounds once for a type.
    pub(crate) fuses: &'a dyn Fn(ScalarType) -> bool,
    pub(crate) shape: &'a Shape,
}

/// What SPIR-V has to know about a launch in advance.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Shape {
    pub(crate) group_size: [u32; 3],
    /// The bytes for each slice of shared memory.
    pub(crate) shared_slices: smallvec::SmallVec<[usize; 2]>,
}

impl Shape {
    /// Whether the pipeline asks for whole subgroups, whose lanes are then the items in order by definition.
    fn fills_subgroups(&self, kernel: &Kernel, features: &Features) -> bool {
        let items = self.group_size.iter().product::<u32>() as usize;
        kernel.uses_subgroups
            && features.fills_subgroups
            && items.is_multiple_of(kernel.subgroup_size)
    }
}

/// A module, and what its pipeline has to ask for.
pub(crate) struct Shader {
    pub(crate) code: Vec<u32>,
    pub(crate) uses_subgroups: bool,
    pub(crate) fills_subgroups: bool,
}

/// The module of a kernel that has been converged if it is collective; or what it has that cannot be said.
pub(crate) fn translate(kernel: &Kernel, target: Target<'_>) -> Result<Shader, &'static str> {
    let mut module = Module::new(target);
    let entry = entry::define(&mut module, kernel);
    module.finish(entry, kernel)
}
