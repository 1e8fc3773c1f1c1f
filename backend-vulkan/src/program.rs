//! A kernel's pipelines: one for each size of group and of shared memory.

use anabranch_core::backend::{self, Arg, DriverError, DriverResult, Handle};
use anabranch_ir::{
    Kernel, MAX_GROUP_SIZE, Param, ScalarType, converge, unroll_in_part, without_short_loops,
};
use ash::vk;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::context::Context;
use crate::memory::{Buffer, Reader};
use crate::pipeline;
use crate::spirv::{Shape, Target, translate};
use crate::storage::{SharedLayout, table_bytes};

/// Whether the device's `Fma` rounds once for a type.
pub(crate) type Fuses = &'static (dyn Fn(ScalarType) -> bool + Sync);

pub(crate) struct Program {
    context: &'static Context,
    pub(crate) kernel: Kernel,
    pub(crate) tables: Option<Buffer>,
    fuses: Fuses,
    pipelines: Mutex<FxHashMap<Shape, vk::Pipeline>>,
}

impl Program {
    /// Makes the pipeline at once, unless that depends on the launch.
    pub(crate) fn compile(
        context: &'static Context,
        kernel: &Kernel,
        fuses: Fuses,
    ) -> DriverResult<backend::Program> {
        let mut kernel = without_short_loops(kernel);
        if kernel.is_collective() {
            converge(&mut kernel, None);
        }
        unroll_in_part(&mut kernel);
        let chosen = context.features.chosen_lanes.filter(|_| kernel.uses_subgroups);
        let max_group_size = chosen.map_or(MAX_GROUP_SIZE, |(_, most_items)| most_items);
        let has_shared_slices = kernel.params.iter().any(|param| matches!(param, Param::Shared(_)));
        let fits = |size: &[u32; 3]| size.iter().product::<u32>() as usize <= max_group_size;
        let known_size = kernel.group_size.filter(|size| fits(size) && !has_shared_slices);
        let bytes = table_bytes(&kernel);
        let tables = (!bytes.is_empty())
            .then(|| context.memory.holding(&bytes, Reader::Device))
            .transpose()?;
        let program = Self { context, kernel, tables, fuses, pipelines: Mutex::default() };
        known_size.map(|size| program.pipeline(size, &[])).transpose()?;
        let handle = Handle(Box::into_raw(Box::new(program)).cast());
        Ok(backend::Program { handle, max_group_size, shared_bytes: 0, native: false })
    }

    /// # Safety
    /// It came from [`Program::compile`].
    pub(crate) unsafe fn of(program: &backend::Program) -> &'static Self {
        // SAFETY: the caller vouches for the type, and programs are never freed.
        unsafe { &*program.handle.0.cast() }
    }

    /// Slices of shared memory grow to a power of two where there is room, so that their lengths need few pipelines.
    pub(crate) fn pipeline(
        &self,
        group_size: [u32; 3],
        args: &[Arg],
    ) -> DriverResult<vk::Pipeline> {
        let (features, mut pipelines) = (&self.context.features, self.pipelines.lock());
        let sizes = args
            .iter()
            .filter_map(|arg| if let Arg::Shared { size, .. } = arg { Some(*size) } else { None });
        let roundings: [fn(usize) -> usize; 2] = [usize::next_power_of_two, std::convert::identity];
        let mut shapes = roundings
            .into_iter()
            .map(|round| Shape { group_size, shared_slices: sizes.clone().map(round).collect() });
        if let Some(known) = shapes.clone().find_map(|shape| pipelines.get(&shape)) {
            return Ok(*known);
        }
        let room = features.limits.max_compute_shared_memory_size as usize;
        let fits = |shape: &Shape| {
            SharedLayout::of(&self.kernel, features, &shape.shared_slices).size <= room
        };
        let shape = shapes.find(fits).ok_or_else(|| {
            let why = "the kernel's shared memory does not fit in the form that Vulkan needs; use less, or fields of one size";
            DriverError::new("vkCreateComputePipelines", 0, why)
        })?;
        let shader = translate(&self.kernel, Target { features, fuses: self.fuses, shape: &shape })
            .map_err(|what| {
                DriverError::new("translate", 0, &format!("Vulkan cannot be given {what}"))
            })?;
        let pipeline = pipeline::build(self.context, self.kernel.name, &shader)?;
        pipelines.insert(shape, pipeline);
        Ok(pipeline)
    }
}
