//! Makes a pipeline of a module, with the disk cache.

use std::hash::BuildHasher;

use anabranch_core::backend::{DriverResult, exit};
use anabranch_core::cache::CacheEntry;
use anabranch_core::env::dump_if_asked;
use ash::vk;
use rustc_hash::FxBuildHasher;

use crate::context::Context;
use crate::library::failed;
use crate::spirv::{ENTRY, Shader};

/// The `name` is for a dump of the module.
pub(crate) fn build(context: &Context, name: &str, shader: &Shader) -> DriverResult<vk::Pipeline> {
    let bytes: &[u8] = bytemuck::cast_slice(&shader.code);
    dump_if_asked(|folder| {
        let hash = FxBuildHasher.hash_one(bytes) as u32;
        std::fs::write(folder.join(format!("{name}-{hash:08x}.spv")), bytes)
    });
    let pipeline = CacheEntry::for_code(bytes, &[&context.identity]).load_or_build(
        |kept| create(context, shader, &kept).ok().map(|(pipeline, _)| pipeline),
        || create(context, shader, &[]),
    );
    exit::renew();
    pipeline
}

/// Makes a pipeline with the help of what the driver has kept of it, and gives what the driver wants kept.
fn create(
    Context { device, features, layout, .. }: &Context,
    Shader { code, uses_subgroups, fills_subgroups }: &Shader,
    kept: &[u8],
) -> DriverResult<(vk::Pipeline, Option<Vec<u8>>)> {
    let mut stage = vk::PipelineShaderStageCreateInfo::default()
        .stage(vk::ShaderStageFlags::COMPUTE)
        .name(ENTRY);
    if *fills_subgroups {
        stage = stage.flags(vk::PipelineShaderStageCreateFlags::REQUIRE_FULL_SUBGROUPS);
    }
    let mut width = vk::PipelineShaderStageRequiredSubgroupSizeCreateInfo::default();
    if let Some((lanes, _)) = features.chosen_lanes.filter(|_| *uses_subgroups) {
        width.required_subgroup_size = lanes;
        stage = stage.push_next(&mut width);
    }
    // SAFETY: the code is valid for the device's features, and the disk cache has checked that `kept` is whole. The
    // module and the cache are needed only while the pipeline is made.
    unsafe {
        let module =
            device.create_shader_module(&vk::ShaderModuleCreateInfo::default().code(code), None);
        let module = module.map_err(failed("vkCreateShaderModule"))?;
        let cache = device
            .create_pipeline_cache(&vk::PipelineCacheCreateInfo::default().initial_data(kept), None)
            .ok();
        let info =
            vk::ComputePipelineCreateInfo::default().stage(stage.module(module)).layout(*layout);
        let made = device.create_compute_pipelines(cache.unwrap_or_default(), &[info], None);
        let binary = cache
            .filter(|_| kept.is_empty())
            .and_then(|it| device.get_pipeline_cache_data(it).ok());
        device.destroy_pipeline_cache(cache.unwrap_or_default(), None);
        device.destroy_shader_module(module, None);
        Ok((made.map_err(|(_, code)| failed("vkCreateComputePipelines")(code))?[0], binary))
    }
}
