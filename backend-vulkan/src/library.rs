//! Loads Vulkan, and turns its codes into errors.

use std::sync::LazyLock;

use anabranch_core::backend::DriverError;
use ash::{Entry, Instance, khr, vk};

/// The entry keeps the loader in memory.
static LOADED: LazyLock<Result<(Entry, Instance), String>> = LazyLock::new(load);

/// The loader and the process's one instance, which is never destroyed; or why there is none, and what to install.
pub(crate) fn instance() -> Result<&'static (Entry, Instance), String> {
    LOADED.as_ref().map_err(String::clone)
}

pub(crate) fn no_driver() -> String {
    "the Vulkan loader found no device; install your GPU's Vulkan driver".to_owned()
}

fn load() -> Result<(Entry, Instance), String> {
    // SAFETY: the library of that name is taken to be the Vulkan loader.
    let entry = unsafe { Entry::load() }.map_err(|_| {
        "the Vulkan loader (libvulkan) was not found; install it (Debian: libvulkan1) and your GPU's Vulkan driver"
    })?;
    // SAFETY: no layer is named.
    let offered =
        unsafe { entry.enumerate_instance_extension_properties(None) }.unwrap_or_default();
    let application =
        vk::ApplicationInfo::default().engine_name(c"Anabranch").api_version(vk::API_VERSION_1_2);
    let mut info = vk::InstanceCreateInfo::default().application_info(&application);
    // Drivers that translate to another API, such as MoltenVK, are listed only on request.
    let portability = [khr::portability_enumeration::NAME.as_ptr()];
    if has_extension(&offered, khr::portability_enumeration::NAME) {
        info = info
            .flags(vk::InstanceCreateFlags::ENUMERATE_PORTABILITY_KHR)
            .enabled_extension_names(&portability);
    }
    // SAFETY: the description is valid, and names only what is offered.
    match unsafe { entry.create_instance(&info, None) } {
        Ok(instance) => Ok((entry, instance)),
        Err(vk::Result::ERROR_INCOMPATIBLE_DRIVER) => Err(no_driver()),
        Err(code) => Err(failed("vkCreateInstance")(code).to_string()),
    }
}

pub(crate) fn has_extension(offered: &[vk::ExtensionProperties], name: &std::ffi::CStr) -> bool {
    offered.iter().any(|extension| extension.extension_name_as_c_str() == Ok(name))
}

/// Describes a code from `call`.
pub(crate) fn failed(call: &'static str) -> impl Fn(vk::Result) -> DriverError {
    move |code| {
        let is_full = matches!(
            code,
            vk::Result::ERROR_OUT_OF_DEVICE_MEMORY | vk::Result::ERROR_OUT_OF_HOST_MEMORY
        );
        DriverError::new(call, code.as_raw(), &code.to_string()).out_of_memory(is_full)
    }
}
