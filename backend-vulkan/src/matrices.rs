//! The cooperative matrices that a device offers for the products of tiles.

use std::ffi::{CStr, c_void};

use anabranch_ir::TILE_SIDE;
use ash::{Entry, Instance, khr, vk};

/// `VK_KHR_shader_bfloat16` is newer than ash. Its structure and its type have the same number.
pub(crate) const BFLOAT16_NAME: &CStr = c"VK_KHR_shader_bfloat16";
const BFLOAT16: i32 = 1_000_141_000;

/// `VkPhysicalDeviceShaderBfloat16FeaturesKHR`.
#[repr(C)]
pub(crate) struct Bfloat16Features {
    s_type: vk::StructureType,
    p_next: *mut c_void,
    pub(crate) has_type: vk::Bool32,
    has_dot_product: vk::Bool32,
    pub(crate) has_matrices: vk::Bool32,
}

impl Default for Bfloat16Features {
    fn default() -> Self {
        let [has_type, has_dot_product, has_matrices] = [vk::FALSE; 3];
        let s_type = vk::StructureType::from_raw(BFLOAT16);
        Self { s_type, p_next: std::ptr::null_mut(), has_type, has_dot_product, has_matrices }
    }
}

// SAFETY: it starts as every structure of a chain does, and the extension puts it in this chain.
unsafe impl vk::ExtendsPhysicalDeviceFeatures2 for Bfloat16Features {}

/// Products of 16-bit floats into `f32`, by a subgroup. A product of tiles may take several.
#[derive(Clone, Copy)]
pub(crate) struct Matrices {
    pub(crate) rows: u32,
    pub(crate) columns: u32,
    pub(crate) depth: u32,
    pub(crate) takes_bf16: bool,
}

impl Matrices {
    /// The largest that divide a tile. No side exceeds the `lanes`, which plain arithmetic on the same sums relies on.
    ///
    /// # Safety
    /// The device is the instance's, and has `VK_KHR_cooperative_matrix`.
    pub(crate) unsafe fn best_of(
        (entry, instance): (&Entry, &Instance),
        handle: vk::PhysicalDevice,
        lanes: u32,
        has_bf16: bool,
    ) -> Option<Self> {
        use vk::ComponentTypeKHR as Type;
        let calls = khr::cooperative_matrix::Instance::new(entry, instance);
        // SAFETY: passed on to the caller.
        let offered =
            unsafe { calls.get_physical_device_cooperative_matrix_properties(handle) }.ok()?;
        let shapes = |factor: Type| {
            let suits = move |it: &&vk::CooperativeMatrixPropertiesKHR<'_>| {
                [it.a_type, it.b_type, it.c_type, it.result_type]
                    == [factor, factor, Type::FLOAT32, Type::FLOAT32]
                    && it.scope == vk::ScopeKHR::SUBGROUP
            };
            offered.iter().filter(suits).map(|it| [it.m_size, it.n_size, it.k_size])
        };
        let fits = |side: &u32| (TILE_SIDE as u32).is_multiple_of(*side) && *side <= lanes;
        let best @ [rows, columns, depth] = shapes(Type::FLOAT16)
            .filter(|sides| sides.iter().all(fits))
            .max_by_key(|sides| sides.iter().product::<u32>())?;
        let takes_bf16 = has_bf16 && shapes(Type::from_raw(BFLOAT16)).any(|shape| shape == best);
        Some(Self { rows, columns, depth, takes_bf16 })
    }
}
