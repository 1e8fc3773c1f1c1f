//! What a physical device offers, and the part of that which is turned on.

use std::ffi::CStr;

use anabranch_core::backend::{Description, DriverResult, host_cores};
use anabranch_core::{Capability, DeviceKind};
use anabranch_ir::MAX_GROUP_SIZE;
use ash::{Device, Instance, amd, ext, khr, nv, vk};

use crate::library::{failed, has_extension};

/// Mesa's software driver ends a shader's loops after 65,535 rounds before this version.
const FIRST_SOUND_LAVAPIPE: u32 = 25;

/// What is taken for the number of a GPU's compute units, which Vulkan itself does not tell.
const USUAL_COMPUTE_UNITS: u32 = 32;

/// What a device can be asked to do with floats of one width.
#[derive(Clone, Copy)]
pub(crate) struct FloatControls {
    /// Negative zero, infinities and NaN.
    pub(crate) keeps_specials: bool,
    pub(crate) keeps_subnormals: bool,
    pub(crate) rounds_to_even: bool,
}

/// What kernels and commands depend on, beyond a device's description.
#[derive(Clone, Copy)]
pub(crate) struct Features {
    /// For `f32` and for `f64`.
    pub(crate) float_controls: [FloatControls; 2],
    /// Whether it has an atomic addition in buffers, likewise.
    pub(crate) adds_atomically: [bool; 2],
    pub(crate) has_memory_model: bool,
    /// Whether the driver is Mesa's software one, whose faults the translation works around.
    pub(crate) is_lavapipe: bool,
    /// Whether it promises that a subgroup's lanes come together again after a branch.
    pub(crate) reconverges: bool,
    /// If its subgroups come in several widths: the one to ask for, and the most items in a group of those.
    pub(crate) chosen_lanes: Option<(u32, usize)>,
    /// If it can use pages of the host that it has not allocated, what their address and size must be a multiple of.
    pub(crate) import_alignment: Option<usize>,
    pub(crate) limits: vk::PhysicalDeviceLimits,
}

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

/// The driver's own structures. Those of extensions that it lacks stay zero.
#[derive(Default)]
struct Offered {
    base: vk::PhysicalDeviceFeatures,
    in_1_1: vk::PhysicalDeviceVulkan11Features<'static>,
    in_1_2: vk::PhysicalDeviceVulkan12Features<'static>,
    float_atomics: vk::PhysicalDeviceShaderAtomicFloatFeaturesEXT<'static>,
    size_control: vk::PhysicalDeviceSubgroupSizeControlFeatures<'static>,
    reconvergence: vk::PhysicalDeviceShaderMaximalReconvergenceFeaturesKHR<'static>,
}

#[derive(Default)]
struct Properties {
    in_1_1: vk::PhysicalDeviceVulkan11Properties<'static>,
    in_1_2: vk::PhysicalDeviceVulkan12Properties<'static>,
    size_control: vk::PhysicalDeviceSubgroupSizeControlProperties<'static>,
    host_memory: vk::PhysicalDeviceExternalMemoryHostPropertiesEXT<'static>,
    of_nvidia: vk::PhysicalDeviceShaderSMBuiltinsPropertiesNV<'static>,
    of_amd: vk::PhysicalDeviceShaderCoreProperties2AMD<'static>,
}

/// Adds to a chain of structures those whose extensions a device has.
macro_rules! chain {
    ($start:expr, $extensions:expr, $($name:expr => $structure:expr),*) => {{
        let mut chain = $start;
        $(if has_extension($extensions, $name) {
            chain = chain.push_next($structure);
        })*
        chain
    }};
}

impl Offered {
    fn chained(
        &mut self,
        extensions: &[vk::ExtensionProperties],
    ) -> vk::PhysicalDeviceFeatures2<'_> {
        let all = vk::PhysicalDeviceFeatures2::default().features(self.base);
        chain!(
            all.push_next(&mut self.in_1_1).push_next(&mut self.in_1_2), extensions,
            ext::shader_atomic_float::NAME => &mut self.float_atomics,
            ext::subgroup_size_control::NAME => &mut self.size_control,
            khr::shader_maximal_reconvergence::NAME => &mut self.reconvergence
        )
    }

    /// Only what kernels use, since other features can cost time. No structure points to another.
    fn used_by(
        instance: &Instance,
        handle: vk::PhysicalDevice,
        extensions: &[vk::ExtensionProperties],
    ) -> Self {
        let (mut all, mut used) = <(Self, Self)>::default();
        let mut chain = all.chained(extensions);
        // SAFETY: the device has Vulkan 1.2, and the extensions of the chain.
        unsafe { instance.get_physical_device_features2(handle, &mut chain) };
        all.base = chain.features;
        macro_rules! keep {
            ($($part:ident: $($feature:ident)*;)*) => { $($(used.$part.$feature = all.$part.$feature;)*)* };
        }
        keep! {
            base: shader_int64 shader_int16 shader_float64;
            in_1_1: storage_buffer16_bit_access;
            in_1_2: buffer_device_address timeline_semaphore host_query_reset vulkan_memory_model shader_int8
                storage_buffer8_bit_access shader_buffer_int64_atomics shader_shared_int64_atomics;
            float_atomics: shader_buffer_float32_atomic_add shader_buffer_float64_atomic_add;
            size_control: subgroup_size_control;
            reconvergence: shader_maximal_reconvergence;
        }
        used
    }
}

impl Properties {
    fn of(
        instance: &Instance,
        handle: vk::PhysicalDevice,
        extensions: &[vk::ExtensionProperties],
    ) -> Self {
        let mut all = Self::default();
        let mut chain = chain!(
            vk::PhysicalDeviceProperties2::default().push_next(&mut all.in_1_1).push_next(&mut all.in_1_2), extensions,
            ext::subgroup_size_control::NAME => &mut all.size_control,
            ext::external_memory_host::NAME => &mut all.host_memory,
            nv::shader_sm_builtins::NAME => &mut all.of_nvidia,
            amd::shader_core_properties2::NAME => &mut all.of_amd
        );
        // SAFETY: the device has Vulkan 1.2, and the extensions of the chain.
        unsafe { instance.get_physical_device_properties2(handle, &mut chain) };
        all
    }

    /// The width of subgroups that kernels can be sure of, and whether a pipeline has to ask for it.
    fn lanes(&self, has_control: bool) -> (u32, bool) {
        use vk::SubgroupFeatureFlags as Can;
        let (control, compute) = (&self.size_control, vk::ShaderStageFlags::COMPUTE);
        let exchanges = self
            .in_1_1
            .subgroup_supported_operations
            .contains(Can::BASIC | Can::BALLOT | Can::SHUFFLE)
            && self.in_1_1.subgroup_supported_stages.contains(compute);
        let nearest = 32.min(control.max_subgroup_size).max(control.min_subgroup_size);
        let varies = control.min_subgroup_size != control.max_subgroup_size;
        let can_choose = has_control && control.required_subgroup_size_stages.contains(compute);
        if exchanges && (1..=64).contains(&nearest) && (can_choose || !varies) {
            (nearest, varies)
        } else {
            (1, false)
        }
    }

    fn float_controls(&self) -> [FloatControls; 2] {
        let it = &self.in_1_2;
        let offered = [
            [
                it.shader_signed_zero_inf_nan_preserve_float32,
                it.shader_denorm_preserve_float32,
                it.shader_rounding_mode_rte_float32,
            ],
            [
                it.shader_signed_zero_inf_nan_preserve_float64,
                it.shader_denorm_preserve_float64,
                it.shader_rounding_mode_rte_float64,
            ],
        ];
        offered.map(|flags| flags.map(is_set)).map(
            |[keeps_specials, keeps_subnormals, rounds_to_even]| FloatControls {
                keeps_specials,
                keeps_subnormals,
                rounds_to_even,
            },
        )
    }
}

fn is_set(flag: vk::Bool32) -> bool {
    flag != vk::FALSE
}

fn text<E>(name: Result<&CStr, E>) -> String {
    name.unwrap_or_default().to_string_lossy().into_owned()
}

impl Adapter {
    /// The device, or why it cannot be used.
    pub(crate) fn new(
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
        let is_lavapipe = properties.in_1_2.driver_id == vk::DriverId::MESA_LLVMPIPE;
        if is_lavapipe && base.driver_version >> 22 < FIRST_SOUND_LAVAPIPE {
            return Err(format!(
                "{driver} ends long loops early, with wrong results; install Mesa {FIRST_SOUND_LAVAPIPE} or later"
            ));
        }

        let (lanes, is_chosen) = properties.lanes(is_set(used.size_control.subgroup_size_control));
        let most_items =
            lanes as usize * properties.size_control.max_compute_workgroup_subgroups as usize;
        let adds = [
            used.float_atomics.shader_buffer_float32_atomic_add,
            used.float_atomics.shader_buffer_float64_atomic_add,
        ];
        let features = Features {
            float_controls: properties.float_controls(),
            adds_atomically: adds.map(is_set),
            has_memory_model: is_set(used.in_1_2.vulkan_memory_model),
            is_lavapipe,
            reconverges: is_set(used.reconvergence.shader_maximal_reconvergence),
            chosen_lanes: is_chosen.then_some((lanes, most_items)),
            import_alignment: Some(
                properties.host_memory.min_imported_host_pointer_alignment as usize,
            )
            .filter(|it| *it > 0),
            limits: base.limits,
        };
        let is_software = base.device_type == vk::PhysicalDeviceType::CPU;
        let units =
            properties.of_nvidia.shader_sm_count + properties.of_amd.active_compute_unit_count;
        let units = if units == 0 { USUAL_COMPUTE_UNITS } else { units };
        let (_, memory) = largest_heap(instance, handle);
        let most = base
            .limits
            .max_compute_work_group_invocations
            .min(base.limits.max_compute_work_group_size[0]);
        let max_group_size = MAX_GROUP_SIZE.min(most as usize);
        let identity = format!("{name} {driver} {:x?}", base.pipeline_cache_uuid);
        let description = Description {
            name,
            driver,
            kind: if is_software { DeviceKind::Cpu } else { DeviceKind::Gpu },
            compute_units: if is_software { host_cores() } else { units as usize },
            memory,
            max_allocation: memory.min(properties.in_1_1.max_memory_allocation_size as usize),
            max_group_size,
            max_group_extent: [max_group_size; 3],
            max_items: usize::MAX,
            shared_memory: base.limits.max_compute_shared_memory_size as usize,
            subgroup_size: lanes as usize,
            matrix_units: None,
            dialect: None,
            runs_ir: false,
            native_alignment: 1,
            capabilities: capabilities(&used, &features),
        };
        let rank = u8::from(base.device_type != vk::PhysicalDeviceType::DISCRETE_GPU)
            + u8::from(is_software);
        Ok(Self { instance, handle, description, features, identity, rank, extensions })
    }

    /// Makes a logical device with these queues.
    pub(crate) fn open(&self, queues: &[vk::DeviceQueueCreateInfo<'_>]) -> DriverResult<Device> {
        let wanted = [
            ext::external_memory_host::NAME,
            ext::shader_atomic_float::NAME,
            ext::subgroup_size_control::NAME,
            khr::shader_maximal_reconvergence::NAME,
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

fn capabilities(
    Offered { base, in_1_1, in_1_2, .. }: &Offered,
    features: &Features,
) -> Vec<Capability> {
    let all_of = |flags: &[vk::Bool32]| flags.iter().copied().all(is_set);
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
            all_of(&[in_1_2.shader_buffer_int64_atomics, in_1_2.shader_shared_int64_atomics]),
        ),
        (Capability::DeviceFence, features.has_memory_model),
        (Capability::NarrowMemory, all_of(&narrow)),
        (Capability::Subnormals, floats.iter().all(|it| it.keeps_subnormals)),
        (Capability::ConcurrentSlices, true),
    ];
    all.into_iter().filter_map(|(capability, has)| has.then_some(capability)).collect()
}
