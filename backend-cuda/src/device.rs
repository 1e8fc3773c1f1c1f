//! What a GPU is and what it can do.

use std::ffi::{CStr, c_int, c_uint};

use anabranch_core::backend::{Description, DriverResult, Opened};
use anabranch_core::{Capability, DeviceKind, gpu};
use anabranch_ir::{Dialect, MatrixUnits};

use crate::calls::Cuda;
use crate::library::cuda;
use crate::nvrtc;
use crate::sys::{self, Table};

/// Opens a GPU of a driver for CUDA `version`.
pub(crate) fn open(table: &'static Table, ordinal: i32, version: i32) -> Opened {
    let (device, architecture, description) =
        describe(table, ordinal, version).map_err(|error| error.to_string())?;
    let compiler = nvrtc::compiler(version / 1000, architecture)
        .map_err(|problem| format!("{}: {problem}", description.name))?;
    Ok(gpu::open(Cuda::new(table, device, version, compiler), description))
}

/// The GPU, its compute capability in tenths, and its description.
fn describe(table: &Table, ordinal: i32, version: i32) -> DriverResult<(c_int, i32, Description)> {
    let (mut device, mut memory, mut name) = (0, 0, [0u8; 256]);
    // SAFETY: the pointers are to locals, and the name's last byte is left as its terminator.
    unsafe {
        cuda!(table, cuDeviceGet(&raw mut device, ordinal))?;
        cuda!(table, cuDeviceTotalMem_v2(&raw mut memory, device))?;
        cuda!(table, cuDeviceGetName(name.as_mut_ptr().cast(), name.len() as i32 - 1, device))?;
    }
    let attribute = |attribute: c_uint| {
        let mut value = 0;
        // SAFETY: the device is valid, and the pointer is to a local.
        unsafe { cuda!(table, cuDeviceGetAttribute(&raw mut value, attribute, device)) }
            .map(|()| value as usize)
    };
    let major = attribute(sys::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
    let minor = attribute(sys::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
    let description = Description {
        name: CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned(),
        driver: format!(
            "CUDA {}.{}, compute capability {major}.{minor}",
            version / 1000,
            version % 1000 / 10
        ),
        kind: DeviceKind::Gpu,
        is_emulated: false,
        compute_units: attribute(sys::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
        memory,
        max_allocation: memory,
        max_group_size: attribute(sys::CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK)?,
        max_group_extent: [
            attribute(sys::CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X)?,
            attribute(sys::CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y)?,
            attribute(sys::CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z)?,
        ],
        max_items: usize::MAX,
        shared_memory: attribute(sys::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK)?
            .max(attribute(sys::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?),
        subgroup_size: attribute(sys::CU_DEVICE_ATTRIBUTE_WARP_SIZE)?,
        matrix_units: (major >= 8).then_some(MatrixUnits::Mma),
        dialect: Some(Dialect::Cuda),
        runs_ir: false,
        native_alignment: 1,
        capabilities: [
            Capability::F64,
            Capability::DeviceFence,
            Capability::ConcurrentSlices,
            Capability::NativeCode,
            Capability::ForeignMemory,
            Capability::NarrowBuffers,
            Capability::Subnormals,
        ]
        .into_iter()
        // Older GPUs cannot add to an `f64` atomically.
        .chain((major >= 6).then_some(Capability::Atomic64))
        .collect(),
    };
    Ok((device, (10 * major + minor) as i32, description))
}
