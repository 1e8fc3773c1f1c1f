//! A logical device, and what its streams and graphs share. None of it is ever destroyed.

use anabranch_core::backend::{DriverError, DriverResult, exit};
use ash::{Device, vk};

use crate::adapter::Adapter;
use crate::features::Features;
use crate::library::failed;
use crate::memory::{Buffer, Memory, Reader};
use crate::parameters;
use crate::queues::{Engine, Family, Queues};
use crate::timeline::Queries;

pub(crate) struct Context {
    pub(crate) device: Device,
    pub(crate) features: Features,
    pub(crate) identity: String,
    pub(crate) queues: Queues,
    pub(crate) memory: &'static Memory,
    pub(crate) queries: Queries,
    /// That of every pipeline.
    pub(crate) layout: vk::PipelineLayout,
    /// Each byte has its offset as its value. The ends of a fill that are not whole words are copied from here.
    pub(crate) all_bytes: Buffer,
}

impl Context {
    pub(crate) fn open(adapter: &Adapter) -> DriverResult<&'static Self> {
        let families = Family::all_of(adapter);
        if families.is_empty() {
            return Err(DriverError::new(
                "vkCreateDevice",
                0,
                "the device has no queue for kernels",
            ));
        }
        let device = adapter.open(&Vec::from_iter(families.iter().map(Family::request)))?;
        let memory = Memory::new(adapter, &device, families.iter().map(|it| it.index).collect())?;
        let memory: &Memory = Box::leak(Box::new(memory));
        let pushed = [vk::PushConstantRange::default()
            .stage_flags(vk::ShaderStageFlags::COMPUTE)
            .size(parameters::pushed_bytes(&adapter.features))];
        // SAFETY: the range is within the device's limit.
        let layout = unsafe {
            device.create_pipeline_layout(
                &vk::PipelineLayoutCreateInfo::default().push_constant_ranges(&pushed),
                None,
            )
        };
        let context: &Self = Box::leak(Box::new(Self {
            features: adapter.features,
            identity: adapter.identity.clone(),
            // SAFETY: the device was made with those requests.
            queues: unsafe { Queues::new(&device, families) },
            memory,
            queries: Queries::default(),
            layout: layout.map_err(failed("vkCreatePipelineLayout"))?,
            all_bytes: memory.holding(&Vec::from_iter(0..=u8::MAX), Reader::Device)?,
            device,
        }));
        adapter.guard_against_children();
        exit::finish_at_exit(|| context.queues.finish(&context.device));
        Ok(context)
    }
}

/// Command buffers for one engine's family, of which one thread at a time records any. They must be idle when it is dropped.
pub(crate) struct CommandPool {
    device: &'static Device,
    handle: vk::CommandPool,
}

impl CommandPool {
    pub(crate) fn new(
        Context { device, queues, .. }: &'static Context,
        engine: Engine,
    ) -> DriverResult<Self> {
        let info = vk::CommandPoolCreateInfo::default()
            .flags(vk::CommandPoolCreateFlags::RESET_COMMAND_BUFFER)
            .queue_family_index(queues.families[engine.family()].index);
        // SAFETY: the family is one of the device's.
        let handle = unsafe { device.create_command_pool(&info, None) }
            .map_err(failed("vkCreateCommandPool"))?;
        Ok(Self { device, handle })
    }

    pub(crate) fn allocate(&mut self) -> DriverResult<vk::CommandBuffer> {
        let info = vk::CommandBufferAllocateInfo::default()
            .command_pool(self.handle)
            .command_buffer_count(1);
        // SAFETY: nothing else uses the pool.
        let buffers = unsafe { self.device.allocate_command_buffers(&info) };
        Ok(buffers.map_err(failed("vkAllocateCommandBuffers"))?[0])
    }

    /// Replaces what a buffer holds by what `commands` records.
    ///
    /// # Safety
    /// The buffer is this pool's, and idle.
    pub(crate) unsafe fn record(
        &mut self,
        buffer: vk::CommandBuffer,
        commands: impl FnOnce(),
    ) -> DriverResult<()> {
        // SAFETY: nothing else uses the pool; the caller vouches for the buffer.
        unsafe {
            let begun =
                self.device.begin_command_buffer(buffer, &vk::CommandBufferBeginInfo::default());
            begun.map_err(failed("vkBeginCommandBuffer"))?;
            commands();
            self.device.end_command_buffer(buffer).map_err(failed("vkEndCommandBuffer"))
        }
    }
}

impl Drop for CommandPool {
    fn drop(&mut self) {
        // SAFETY: the pool is ours, and its buffers are idle.
        unsafe { self.device.destroy_command_pool(self.handle, None) };
    }
}
