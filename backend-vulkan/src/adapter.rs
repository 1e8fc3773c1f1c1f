//! A physical device: whether it can be used, its description, and how it is opened.

use std::ffi::CStr;

use anabranch_core::backend::{Description, DriverResult, exit, host_cores};
use anabranch_core::{Capability, DeviceKind};
use anabranch_ir::MAX_GROUP_SIZE;
use ash::{Device, Entry, Instance, ext, khr, vk};

use crate::features::{Features, Offered, Properties, are_set, is_set};
use crate::library::{failed, has_extension};
use crate::matrices::{BFLOAT16_NAME, Matrices};

/// Mesa's software driver ends a shader's loops after 65,535 rounds before this version.
const FIRST_SOUND_LAVAPIPE: u32 = 25;

/// What is taken for the number of a GPU's compute units, which Vulkan itself does not tell.
const USUAL_COMPUTE_UNITS: u32 = 32;

/// A physical device that can be used.
pub(crate) struct Adapter {
    pub(crate) instance: &'static Instance,
    pub(crate) handle: vk::PhysicalDevice,
    pub(crate) description: Description,
    pub(crate) features: Features,
    /// All that its pipelines depend on besides their code.
    pub(crate) identity: String,
    /// Its place among the devices: the lowest is preferred.
    pub(crate) rank: u8,
    extensions: Vec<vk::ExtensionProperties>,
}

fn text<E>(name: Result<&CStr, E>) -> String {
    name.unwrap_or_default().to_string_lossy().into_owned()
}

impl Adapter {
    /// The device, or why it cannot be used.
    pub(crate) fn new(
        entry: &Entry,
        instance: &'static Instance,
        handle: vk::PhysicalDevice,
    ) -> Result<Self, String> {
        // SAFETY: the device is the instance's.
        let (base, extensions) = unsafe {
            let extensions = instance.enumerate_device_extension_properties(handle);
            (instance.get_physical_device_properties(handle), extensions.unwrap_or_default())
        };
        let name = text(base.device_name_as_c_str());
        if base.api_version < vk::API_VERSION_1_2 {
            return Err(format!("{name} has no Vulkan 1.2; update its driver"));
        }
        let (used, properties) = (
            Offered::used_by(instance, handle, &extensions),
            Properties::of(instance, handle, &extensions),
        );
        let driver =
            [properties.in_1_2.driver_name_as_c_str(), properties.in_1_2.driver_info_as_c_str()]
                .map(text)
                .join(" ");
        let needs = [
            (used.in_1_2.buffer_device_address, "device addresses"),
            (used.in_1_2.timeline_semaphore, "timeline semaphores"),
            (used.base.shader_int64, "64-bit integers"),
        ];
        if let Some((_, missing)) = needs.iter().find(|(flag, _)| !is_set(*flag)) {
            return Err(format!("{name} has no {missing}"));
        }
        let mut features = Features::of(&used, &properties, base.limits);
        if features.is_lavapipe && base.driver_version >> 22 < FIRST_SOUND_LAVAPIPE {
            return Err(format!(
                "{driver} ends long loops early, with wrong results; install Mesa {FIRST_SOUND_LAVAPIPE} or later"
            ));
        }
        if are_set([used.matrices.cooperative_matrix, used.in_1_2.shader_float16])
            && features.has_memory_model
            && features.fills_subgroups
            && properties
                .matrices
                .cooperative_matrix_supported_stages
                .contains(vk::ShaderStageFlags::COMPUTE)
        {
            let (lanes, _) = properties.lanes(&used);
            let has_bf16 = are_set([used.bfloat16.has_type, used.bfloat16.has_matrices]);
            // SAFETY: the device has the extension, since it has the feature.
            features.matrices =
                unsafe { Matrices::best_of((entry, instance), handle, lanes, has_bf16) };
        }
        let identity = format!("{name} {driver} {:x?}", base.pipeline_cache_uuid);
        let (_, memory) = largest_heap(instance, handle);
        let description = describe([name, driver], memory, &base, &properties, &used, &features);
        let rank = u8::from(base.device_type != vk::PhysicalDeviceType::DISCRETE_GPU)
            + u8::from(description.is_emulated);
        Ok(Self { instance, handle, description, features, identity, rank, extensions })
    }

    /// At the exit of a forked child, NVIDIA's driver frees the objects of the parent. Call this whenever the driver may
    /// have registered its handlers.
    pub(crate) fn guard_against_children(&self) {
        if self.features.is_nvidias {
            exit::skip_handlers_in_children();
        }
    }

    /// Makes a logical device with these queues.
    pub(crate) fn open(&self, queues: &[vk::DeviceQueueCreateInfo<'_>]) -> DriverResult<Device> {
        let wanted = [
            // These two make the timestamps of all submissions comparable.
            ext::calibrated_timestamps::NAME,
            khr::calibrated_timestamps::NAME,
            ext::external_memory_host::NAME,
            ext::shader_atomic_float::NAME,
            ext::subgroup_size_control::NAME,
            khr::shader_maximal_reconvergence::NAME,
            khr::shader_subgroup_uniform_control_flow::NAME,
            khr::workgroup_memory_explicit_layout::NAME,
            khr::cooperative_matrix::NAME,
            BFLOAT16_NAME,
            khr::portability_subset::NAME,
        ];
        let names = wanted.into_iter().filter(|name| has_extension(&self.extensions, name));
        let names = Vec::from_iter(names.map(CStr::as_ptr));
        let mut used = Offered::used_by(self.instance, self.handle, &self.extensions);
        let mut features = used.chained(&self.extensions);
        let info = vk::DeviceCreateInfo::default()
            .queue_create_infos(queues)
            .enabled_extension_names(&names);
        // SAFETY: the device offers all that is asked for.
        unsafe { self.instance.create_device(self.handle, &info.push_next(&mut features), None) }
            .map_err(failed("vkCreateDevice"))
    }

    /// The bytes that this process can still allocate, if the driver tells.
    pub(crate) fn free_memory(&self) -> Option<usize> {
        has_extension(&self.extensions, ext::memory_budget::NAME).then_some(())?;
        let mut budget = vk::PhysicalDeviceMemoryBudgetPropertiesEXT::default();
        let mut chain = vk::PhysicalDeviceMemoryProperties2::default().push_next(&mut budget);
        // SAFETY: the device has the extension.
        unsafe { self.instance.get_physical_device_memory_properties2(self.handle, &mut chain) };
        let (heap, _) = largest_heap(self.instance, self.handle);
        Some(budget.heap_budget[heap].saturating_sub(budget.heap_usage[heap]) as usize)
    }
}

/// The index and the size of the largest heap on the device itself.
fn largest_heap(instance: &Instance, handle: vk::PhysicalDevice) -> (usize, usize) {
    // SAFETY: the device is the instance's.
    let memory = unsafe { instance.get_physical_device_memory_properties(handle) };
    let heaps = memory.memory_heaps_as_slice().iter().enumerate();
    let local = heaps.filter(|(_, heap)| heap.flags.contains(vk::MemoryHeapFlags::DEVICE_LOCAL));
    local
        .map(|(index, heap)| (index, heap.size as usize))
        .max_by_key(|(_, size)| *size)
        .unwrap_or_default()
}

fn describe(
    [name, driver]: [String; 2],
    memory: usize,
    vk::PhysicalDeviceProperties { device_type, limits, .. }: &vk::PhysicalDeviceProperties,
    properties: &Properties,
    used: &Offered,
    features: &Features,
) -> Description {
    let is_emulated = *device_type == vk::PhysicalDeviceType::CPU;
    let units = properties.of_nvidia.shader_sm_count + properties.of_amd.active_compute_unit_count;
    let units = if units == 0 { USUAL_COMPUTE_UNITS } else { units };
    let most = limits.max_compute_work_group_invocations.min(limits.max_compute_work_group_size[0]);
    let max_group_size = MAX_GROUP_SIZE.min(most as usize);
    Description {
        name,
        driver,
        kind: if is_emulated { DeviceKind::Cpu } else { DeviceKind::Gpu },
        is_emulated,
        compute_units: if is_emulated { host_cores() } else { units as usize },
        memory,
        max_allocation: memory.min(features.max_allocation as usize),
        max_group_size,
        max_group_extent: [max_group_size; 3],
        max_items: usize::MAX,
        shared_memory: limits.max_compute_shared_memory_size as usize,
        subgroup_size: properties.lanes(used).0 as usize,
        matrix_units: None,
        dialect: None,
        runs_ir: false,
        native_alignment: 1,
        capabilities: capabilities(used, features),
    }
}

fn capabilities(
    Offered { base, in_1_1, in_1_2, .. }: &Offered,
    features: &Features,
) -> Vec<Capability> {
    let narrow = [
        base.shader_int16,
        in_1_1.storage_buffer16_bit_access,
        in_1_2.shader_int8,
        in_1_2.storage_buffer8_bit_access,
    ];
    let floats = &features.float_controls[..1 + usize::from(is_set(base.shader_float64))];
    let all = [
        (Capability::F64, is_set(base.shader_float64)),
        (
            Capability::Atomic64,
            are_set([in_1_2.shader_buffer_int64_atomics, in_1_2.shader_shared_int64_atomics]),
        ),
        (Capability::DeviceFence, features.has_memory_model),
        (Capability::NarrowBuffers, are_set(narrow)),
        (Capability::MatrixUnits, features.matrices.is_some()),
        (Capability::Bf16MatrixUnits, features.matrices.is_some_and(|it| it.takes_bf16)),
        (Capability::Subnormals, floats.iter().all(|it| it.keeps_subnormals)),
        (Capability::ConcurrentSlices, true),
    ];
    all.into_iter().filter_map(|(capability, has)| has.then_some(capability)).collect()
}
