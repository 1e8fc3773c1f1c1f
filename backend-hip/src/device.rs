//! What a GPU is and what it can do.

use std::ffi::{CStr, c_int, c_uint};

use anabranch_core::backend::{Description, DriverError, DriverResult, Opened};
use anabranch_core::{Capability, DeviceKind, gpu};
use anabranch_ir::{Dialect, MatrixUnits};

use crate::calls::{Hip, check, hip};
use crate::hiprtc::Hiprtc;
use crate::sys::{self, Table};

pub(crate) fn open(table: &'static Table, ordinal: c_int, hiprtc: &Hiprtc) -> Opened {
    let mut version = 0;
    // SAFETY: the pointer is to a local.
    unsafe { hip!(table, hipRuntimeGetVersion(&raw mut version)) }
        .map_err(|error| error.to_string())?;
    let version = [version / 10_000_000, version / 100_000 % 100, version % 100_000];
    let architecture = architecture(table, ordinal).map_err(|error| error.to_string())?;
    let description =
        describe(table, ordinal, version, &architecture).map_err(|error| error.to_string())?;
    if ![32, 64].contains(&description.subgroup_size) {
        return Err(format!(
            "{architecture} has wavefronts of {}, not 32 or 64",
            description.subgroup_size
        ));
    }
    let compiler = hiprtc.compiler(&architecture)?;
    Ok(gpu::open(Hip { table, ordinal, version: [version[0], version[1]], compiler }, description))
}

fn text(bytes: &[u8]) -> String {
    CStr::from_bytes_until_nul(bytes).unwrap_or_default().to_string_lossy().into_owned()
}

/// No attribute gives this. The old function comes first, since its layout has never changed.
fn architecture(table: &Table, ordinal: c_int) -> DriverResult<String> {
    const CALL: &str = "hipGetDeviceProperties";
    let old = table.hipGetDeviceProperties.zip(Some(sys::PROPERTIES));
    let (get, layout) = old
        .or(table.hipGetDevicePropertiesR0600.zip(Some(sys::PROPERTIES_R0600)))
        .ok_or_else(|| DriverError::new(CALL, 0, "HIP's runtime lacks it; install ROCm 6 or 7"))?;
    // Twice the size, in case a release gives the old name the new layout.
    let mut words = vec![0u64; 2 * layout.size.div_ceil(size_of::<u64>())];
    // SAFETY: the memory is aligned, and large enough for this function's layout.
    check(table, CALL, unsafe { get(words.as_mut_ptr().cast(), ordinal) })?;
    Ok(text(
        &Vec::from_iter(words.iter().flat_map(|word| word.to_ne_bytes()))[layout.gcnArchName..],
    ))
}

fn matrix_units(architecture: &str) -> Option<MatrixUnits> {
    let is_among = |families: &[&str]| families.iter().any(|it| architecture.starts_with(it));
    match is_among(&["gfx90a", "gfx94", "gfx95"]) {
        true => Some(MatrixUnits::Mfma),
        false => is_among(&["gfx110", "gfx115", "gfx120"]).then_some(MatrixUnits::Wmma),
    }
}

fn describe(
    table: &Table,
    ordinal: c_int,
    [major, minor, patch]: [c_int; 3],
    architecture: &str,
) -> DriverResult<Description> {
    let (mut memory, mut name) = (0, [0u8; 256]);
    // SAFETY: the pointers are to locals, and the name's last byte is left as its terminator.
    unsafe {
        hip!(table, hipDeviceTotalMem(&raw mut memory, ordinal))?;
        hip!(table, hipDeviceGetName(name.as_mut_ptr().cast(), name.len() as c_int - 1, ordinal))?;
    }
    let attribute = |attribute: c_uint| {
        let mut value = 0;
        // SAFETY: the pointer is to a local.
        unsafe { hip!(table, hipDeviceGetAttribute(&raw mut value, attribute, ordinal)) }
            .map(|()| value as usize)
    };
    Ok(Description {
        name: text(&name),
        driver: format!("HIP {major}.{minor}.{patch}, {architecture}"),
        kind: DeviceKind::Gpu,
        is_emulated: false,
        compute_units: attribute(sys::hipDeviceAttributeMultiprocessorCount)?,
        memory,
        max_allocation: memory,
        max_group_size: attribute(sys::hipDeviceAttributeMaxThreadsPerBlock)?,
        max_group_extent: [
            attribute(sys::hipDeviceAttributeMaxBlockDimX)?,
            attribute(sys::hipDeviceAttributeMaxBlockDimY)?,
            attribute(sys::hipDeviceAttributeMaxBlockDimZ)?,
        ],
        // A dispatch counts items, in 32 bits. The limits on groups keep y and z below that.
        max_items: u32::MAX as usize,
        shared_memory: attribute(sys::hipDeviceAttributeMaxSharedMemoryPerBlock)?,
        subgroup_size: attribute(sys::hipDeviceAttributeWarpSize)?,
        matrix_units: matrix_units(architecture),
        dialect: Some(Dialect::Hip),
        runs_ir: false,
        native_alignment: 1,
        capabilities: vec![
            Capability::F64,
            Capability::Atomic64,
            Capability::DeviceFence,
            Capability::ConcurrentSlices,
            Capability::NativeCode,
            Capability::ForeignMemory,
            Capability::NarrowBuffers,
            Capability::Subnormals,
        ],
    })
}
