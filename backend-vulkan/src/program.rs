//! A kernel's pipelines: one for each size of group and of shared memory, from the disk cache or else from SPIR-V.

use std::hash::BuildHasher;

use anabranch_core::backend::{self, Arg, DriverError, DriverResult, Handle, exit};
use anabranch_core::cache::CacheEntry;
use anabranch_core::env::dump_if_asked;
use anabranch_ir::{Kernel, MAX_GROUP_SIZE, Param, ScalarType, converge};
use ash::vk;
use parking_lot::Mutex;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::context::Context;
use crate::library::failed;
use crate::memory::{Buffer, Reader};
use crate::spirv::{ENTRY, Shape, Target, translate};
use crate::storage::{Tables, shared_bytes};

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
        let mut kernel = kernel.clone();
        if kernel.is_collective() {
            converge(&mut kernel, None);
        }
        let chosen = context.features.chosen_lanes.filter(|_| kernel.uses_subgroups);
        let max_group_size = chosen.map_or(MAX_GROUP_SIZE, |(_, most_items)| most_items);
        let has_shared_slices = kernel.params.iter().any(|param| matches!(param, Param::Shared(_)));
        let fits = |size: &[u32; 3]| size.iter().product::<u32>() as usize <= max_group_size;
        let known_size = kernel.group_size.filter(|size| fits(size) && !has_shared_slices);
        let Tables { bytes, .. } = Tables::of(&kernel, &context.features);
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

    pub(crate) fn pipeline(
        &self,
        group_size: [u32; 3],
        args: &[Arg],
    ) -> DriverResult<vk::Pipeline> {
        let mut pipelines = self.pipelines.lock();
        let shape = self.shape(group_size, args, &pipelines)?;
        if let Some(known) = pipelines.get(&shape) {
            return Ok(*known);
        }
        let pipeline = self.build(&shape)?;
        pipelines.insert(shape, pipeline);
        Ok(pipeline)
    }

    /// Slices of shared memory grow to a power of two where there is room, so that their lengths need few pipelines.
    fn shape(
        &self,
        group_size: [u32; 3],
        args: &[Arg],
        known: &FxHashMap<Shape, vk::Pipeline>,
    ) -> DriverResult<Shape> {
        let features = &self.context.features;
        let sizes = args
            .iter()
            .filter_map(|arg| if let Arg::Shared { size, .. } = arg { Some(*size) } else { None });
        let roundings: [fn(usize) -> usize; 2] = [usize::next_power_of_two, std::convert::identity];
        let mut shapes = roundings
            .into_iter()
            .map(|round| Shape { group_size, shared_slices: sizes.clone().map(round).collect() });
        let room = features.limits.max_compute_shared_memory_size as usize;
        // Nothing is counted on the way to a pipeline that there is.
        let suits = |shape: &Shape| {
            known.contains_key(shape)
                || shared_bytes(&self.kernel, features, &shape.shared_slices) <= room
        };
        shapes.find(suits).ok_or_else(|| {
            let why = "the kernel's shared memory does not fit in the form that Vulkan needs; use less, or fields of one size";
            DriverError::new("vkCreateComputePipelines", 0, why)
        })
    }

    fn build(&self, shape: &Shape) -> DriverResult<vk::Pipeline> {
        let Context { features, identity, .. } = self.context;
        let code = translate(&self.kernel, Target { features, fuses: self.fuses, shape }).map_err(
            |what| DriverError::new("translate", 0, &format!("Vulkan cannot be given {what}")),
        )?;
        let bytes: &[u8] = bytemuck::cast_slice(&code);
        dump_if_asked(|folder| {
            let hash = FxBuildHasher.hash_one(bytes) as u32;
            std::fs::write(folder.join(format!("{}-{hash:08x}.spv", self.kernel.name)), bytes)
        });
        let pipeline = CacheEntry::for_code(bytes, &[identity]).load_or_build(
            |kept| self.create(&code, shape, &kept).ok().map(|(pipeline, _)| pipeline),
            || self.create(&code, shape, &[]),
        );
        exit::renew();
        pipeline
    }

    /// Makes a pipeline with the help of what the driver has kept of it, and gives what the driver wants kept.
    fn create(
        &self,
        code: &[u32],
        shape: &Shape,
        kept: &[u8],
    ) -> DriverResult<(vk::Pipeline, Option<Vec<u8>>)> {
        let Context { device, features, layout, .. } = self.context;
        let mut stage = vk::PipelineShaderStageCreateInfo::default()
            .stage(vk::ShaderStageFlags::COMPUTE)
            .name(ENTRY);
        if shape.fills_subgroups(&self.kernel, features) {
            stage = stage.flags(vk::PipelineShaderStageCreateFlags::REQUIRE_FULL_SUBGROUPS);
        }
        let mut width = vk::PipelineShaderStageRequiredSubgroupSizeCreateInfo::default();
        if let Some((lanes, _)) = features.chosen_lanes.filter(|_| self.kernel.uses_subgroups) {
            width.required_subgroup_size = lanes;
            stage = stage.push_next(&mut width);
        }
        // SAFETY: the code is valid for the device's features, and the disk cache has checked that `kept` is whole. The
        // module and the cache are needed only while the pipeline is made.
        unsafe {
            let module = device
                .create_shader_module(&vk::ShaderModuleCreateInfo::default().code(code), None);
            let module = module.map_err(failed("vkCreateShaderModule"))?;
            let cache = device
                .create_pipeline_cache(
                    &vk::PipelineCacheCreateInfo::default().initial_data(kept),
                    None,
                )
                .ok();
            let info = vk::ComputePipelineCreateInfo::default()
                .stage(stage.module(module))
                .layout(*layout);
            let made = device.create_compute_pipelines(cache.unwrap_or_default(), &[info], None);
            let binary = cache
                .filter(|_| kept.is_empty())
                .and_then(|it| device.get_pipeline_cache_data(it).ok());
            device.destroy_pipeline_cache(cache.unwrap_or_default(), None);
            device.destroy_shader_module(module, None);
            Ok((made.map_err(|(_, code)| failed("vkCreateComputePipelines")(code))?[0], binary))
        }
    }
}
