//! Asks a physical device what it offers.

use ash::{Instance, amd, ext, khr, nv, vk};

use crate::library::has_extension;
use crate::matrices::{BFLOAT16_NAME, Bfloat16Features, Matrices};

/// What a device can be asked to do with floats of one width.
#[derive(Clone, Copy)]
pub(crate) struct FloatControls {
    /// Negative zero, infinities and NaN.
    pub(crate) keeps_specials: bool,
    pub(crate) keeps_subnormals: bool,
    pub(crate) rounds_to_even: bool,
}

/// When a device promises that a subgroup's lanes come together again after a branch.
#[derive(Clone, Copy)]
pub(crate) enum Reconvergence {
    Maximal,
    /// If all of them came to the branch.
    WhereUniform,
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
    /// Whether it is NVIDIA's own, likewise.
    pub(crate) is_nvidias: bool,
    pub(crate) has_narrow_integers: bool,
    /// Whether the same bytes of shared memory can be seen as any type.
    pub(crate) lays_out_shared_memory: bool,
    pub(crate) matrices: Option<Matrices>,
    pub(crate) reconvergence: Option<Reconvergence>,
    /// Whether a pipeline can ask for whole subgroups.
    pub(crate) fills_subgroups: bool,
    /// If its subgroups come in several widths: the one to ask for, and the most items in a group of those.
    pub(crate) chosen_lanes: Option<(u32, usize)>,
    /// If it can use pages of the host that it has not allocated, what their address and size must be a multiple of.
    pub(crate) import_alignment: Option<usize>,
    /// The most bytes in a buffer.
    pub(crate) max_allocation: u64,
    pub(crate) limits: vk::PhysicalDeviceLimits,
}

impl Features {
    /// All but the matrices.
    pub(crate) fn of(
        used: &Offered,
        properties: &Properties,
        limits: vk::PhysicalDeviceLimits,
    ) -> Self {
        let (lanes, is_chosen) = properties.lanes(used);
        let most_items =
            lanes as usize * properties.size_control.max_compute_workgroup_subgroups as usize;
        let adds = [
            used.float_atomics.shader_buffer_float32_atomic_add,
            used.float_atomics.shader_buffer_float64_atomic_add,
        ];
        let promises = [
            (used.reconvergence.shader_maximal_reconvergence, Reconvergence::Maximal),
            (used.uniform_flow.shader_subgroup_uniform_control_flow, Reconvergence::WhereUniform),
        ];
        let has_narrow_integers = are_set([used.in_1_2.shader_int8, used.base.shader_int16]);
        let shared_layouts = [
            used.shared_layout.workgroup_memory_explicit_layout,
            used.shared_layout.workgroup_memory_explicit_layout8_bit_access,
            used.shared_layout.workgroup_memory_explicit_layout16_bit_access,
        ];
        let import_alignment = properties.host_memory.min_imported_host_pointer_alignment as usize;
        Self {
            float_controls: properties.float_controls(),
            adds_atomically: adds.map(is_set),
            has_memory_model: is_set(used.in_1_2.vulkan_memory_model),
            is_lavapipe: properties.in_1_2.driver_id == vk::DriverId::MESA_LLVMPIPE,
            is_nvidias: properties.in_1_2.driver_id == vk::DriverId::NVIDIA_PROPRIETARY,
            has_narrow_integers,
            lays_out_shared_memory: has_narrow_integers && are_set(shared_layouts),
            matrices: None,
            reconvergence: promises
                .into_iter()
                .find_map(|(flag, promise)| is_set(flag).then_some(promise)),
            fills_subgroups: is_set(used.size_control.compute_full_subgroups),
            chosen_lanes: is_chosen.then_some((lanes, most_items)),
            import_alignment: Some(import_alignment).filter(|it| *it > 0),
            max_allocation: properties.in_1_1.max_memory_allocation_size,
            limits,
        }
    }
}

/// The driver's own structures. Those of extensions that it lacks stay zero.
#[derive(Default)]
pub(crate) struct Offered {
    pub(crate) base: vk::PhysicalDeviceFeatures,
    pub(crate) in_1_1: vk::PhysicalDeviceVulkan11Features<'static>,
    pub(crate) in_1_2: vk::PhysicalDeviceVulkan12Features<'static>,
    pub(crate) float_atomics: vk::PhysicalDeviceShaderAtomicFloatFeaturesEXT<'static>,
    pub(crate) size_control: vk::PhysicalDeviceSubgroupSizeControlFeatures<'static>,
    pub(crate) uniform_flow: vk::PhysicalDeviceShaderSubgroupUniformControlFlowFeaturesKHR<'static>,
    pub(crate) reconvergence: vk::PhysicalDeviceShaderMaximalReconvergenceFeaturesKHR<'static>,
    pub(crate) shared_layout: vk::PhysicalDeviceWorkgroupMemoryExplicitLayoutFeaturesKHR<'static>,
    pub(crate) matrices: vk::PhysicalDeviceCooperativeMatrixFeaturesKHR<'static>,
    pub(crate) bfloat16: Bfloat16Features,
}

#[derive(Default)]
pub(crate) struct Properties {
    pub(crate) in_1_1: vk::PhysicalDeviceVulkan11Properties<'static>,
    pub(crate) in_1_2: vk::PhysicalDeviceVulkan12Properties<'static>,
    pub(crate) size_control: vk::PhysicalDeviceSubgroupSizeControlProperties<'static>,
    pub(crate) host_memory: vk::PhysicalDeviceExternalMemoryHostPropertiesEXT<'static>,
    pub(crate) matrices: vk::PhysicalDeviceCooperativeMatrixPropertiesKHR<'static>,
    pub(crate) of_nvidia: vk::PhysicalDeviceShaderSMBuiltinsPropertiesNV<'static>,
    pub(crate) of_amd: vk::PhysicalDeviceShaderCoreProperties2AMD<'static>,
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
    pub(crate) fn chained(
        &mut self,
        extensions: &[vk::ExtensionProperties],
    ) -> vk::PhysicalDeviceFeatures2<'_> {
        let all = vk::PhysicalDeviceFeatures2::default().features(self.base);
        chain!(
            all.push_next(&mut self.in_1_1).push_next(&mut self.in_1_2), extensions,
            ext::shader_atomic_float::NAME => &mut self.float_atomics,
            ext::subgroup_size_control::NAME => &mut self.size_control,
            khr::shader_subgroup_uniform_control_flow::NAME => &mut self.uniform_flow,
            khr::shader_maximal_reconvergence::NAME => &mut self.reconvergence,
            khr::workgroup_memory_explicit_layout::NAME => &mut self.shared_layout,
            khr::cooperative_matrix::NAME => &mut self.matrices,
            BFLOAT16_NAME => &mut self.bfloat16
        )
    }

    /// Only what kernels use, since other features can cost time. No structure points to another.
    pub(crate) fn used_by(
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
            in_1_2: buffer_device_address timeline_semaphore host_query_reset vulkan_memory_model shader_int8 shader_float16
                storage_buffer8_bit_access shader_buffer_int64_atomics shader_shared_int64_atomics;
            float_atomics: shader_buffer_float32_atomic_add shader_buffer_float64_atomic_add;
            size_control: subgroup_size_control compute_full_subgroups;
            uniform_flow: shader_subgroup_uniform_control_flow;
            reconvergence: shader_maximal_reconvergence;
            shared_layout: workgroup_memory_explicit_layout workgroup_memory_explicit_layout8_bit_access
                workgroup_memory_explicit_layout16_bit_access;
            matrices: cooperative_matrix;
            bfloat16: has_type has_matrices;
        }
        used
    }
}

impl Properties {
    pub(crate) fn of(
        instance: &Instance,
        handle: vk::PhysicalDevice,
        extensions: &[vk::ExtensionProperties],
    ) -> Self {
        let mut all = Self::default();
        let mut chain = chain!(
            vk::PhysicalDeviceProperties2::default().push_next(&mut all.in_1_1).push_next(&mut all.in_1_2), extensions,
            ext::subgroup_size_control::NAME => &mut all.size_control,
            ext::external_memory_host::NAME => &mut all.host_memory,
            khr::cooperative_matrix::NAME => &mut all.matrices,
            nv::shader_sm_builtins::NAME => &mut all.of_nvidia,
            amd::shader_core_properties2::NAME => &mut all.of_amd
        );
        // SAFETY: the device has Vulkan 1.2, and the extensions of the chain.
        unsafe { instance.get_physical_device_properties2(handle, &mut chain) };
        all
    }

    /// The width of subgroups that kernels can be sure of, and whether a pipeline has to ask for it.
    pub(crate) fn lanes(&self, used: &Offered) -> (u32, bool) {
        use vk::SubgroupFeatureFlags as Can;
        let (control, compute) = (&self.size_control, vk::ShaderStageFlags::COMPUTE);
        let exchanges = self
            .in_1_1
            .subgroup_supported_operations
            .contains(Can::BASIC | Can::BALLOT | Can::SHUFFLE)
            && self.in_1_1.subgroup_supported_stages.contains(compute);
        let nearest = 32.min(control.max_subgroup_size).max(control.min_subgroup_size);
        let varies = control.min_subgroup_size != control.max_subgroup_size;
        let can_choose = is_set(used.size_control.subgroup_size_control)
            && control.required_subgroup_size_stages.contains(compute);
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

pub(crate) fn are_set<const N: usize>(flags: [vk::Bool32; N]) -> bool {
    flags.into_iter().all(is_set)
}

pub(crate) fn is_set(flag: vk::Bool32) -> bool {
    flag != vk::FALSE
}
