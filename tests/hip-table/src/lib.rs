//! Checks the HIP backend's signatures, constants and layouts against `hip-sys`, which bindgen made from
//! the headers of ROCm 5.4.
//!
//! # What changed after 5.4
//!
//! | Release | Change | What the backend does |
//! |---|---|---|
//! | 6.0 | `hipGetDevicePropertiesR0600` fills a new, larger `hipDeviceProp_t` | Uses it only if the old function is gone. That layout is not checked here |
//! | 6.0 | `hipMemoryType` has other values | Does not use it |
//! | 6 and 7 | There are more error codes | Keeps them as integers |
//! | 7.0 | hiprtc is only in `libhiprtc`, and predefines no `int32_t` and the like | Loads that library, and prints its own typedefs |
//! | 7.0 | `hipMemsetParams` has another order of fields | Chooses by the runtime's version. The new order is not checked here |
//! | 7.0 | An error stays until `hipGetLastError` is called | Calls it after each of its own failures |
//!
//! `hip-sys` also lacks hiprtc and the macro `HIP_LAUNCH_PARAM_END`. The real hiprtc is tested instead.

#![cfg(test)]

mod shape;

use std::mem::offset_of;

use anabranch_hip::sys::{self as ours, Table};
use hip_sys::hiprt as theirs;

use shape::{Shape, Shaped, shape_of};

/// The functions that `hip-sys` is too old for.
const ADDED_LATER: [&str; 1] = ["hipGetDevicePropertiesR0600"];

/// The name of each function, with its shape in our table and in theirs. Neither closure is called.
macro_rules! signatures {
    ($($name:ident($($parameter:tt)*))*) => {[$((
        stringify!($name),
        shape_of(|table: &Table| table.$name),
        shape_of(|_: &Table| theirs::$name as unsafe extern "C" fn($($parameter),*) -> _),
    )),*]};
}

#[test]
fn every_function_has_the_signature_that_hip_sys_gives_it() {
    let all = signatures![
        hipInit(_)
        hipRuntimeGetVersion(_)
        hipGetErrorString(_)
        hipGetLastError()
        hipGetDeviceCount(_)
        hipSetDevice(_)
        hipDeviceGetName(_ _ _)
        hipDeviceTotalMem(_ _)
        hipDeviceGetAttribute(_ _ _)
        hipMalloc(_ _)
        hipFree(_)
        hipHostMalloc(_ _ _)
        hipHostFree(_)
        hipMemcpyAsync(_ _ _ _ _)
        hipMemsetD8Async(_ _ _ _)
        hipMemsetD16Async(_ _ _ _)
        hipMemsetD32Async(_ _ _ _)
        hipModuleLoadData(_ _)
        hipModuleGetFunction(_ _ _)
        hipFuncGetAttribute(_ _ _)
        hipModuleLaunchKernel(_ _ _ _ _ _ _ _ _ _ _)
        hipStreamCreateWithPriority(_ _ _)
        hipStreamWaitEvent(_ _ _)
        hipEventCreateWithFlags(_ _)
        hipEventRecord(_ _)
        hipEventQuery(_)
        hipEventSynchronize(_)
        hipEventElapsedTime(_ _ _)
        hipGetDeviceProperties(_ _)
        hipDeviceGetStreamPriorityRange(_ _)
        hipHostRegister(_ _ _)
        hipHostUnregister(_)
        hipDeviceCanAccessPeer(_ _ _)
        hipDeviceEnablePeerAccess(_ _)
        hipGraphCreate(_ _)
        hipGraphAddKernelNode(_ _ _ _ _)
        hipGraphAddMemsetNode(_ _ _ _ _)
        hipGraphAddMemcpyNode1D(_ _ _ _ _ _ _ _)
        hipGraphAddEmptyNode(_ _ _ _)
        hipGraphInstantiateWithFlags(_ _ _)
        hipGraphExecKernelNodeSetParams(_ _ _)
        hipGraphExecMemsetNodeSetParams(_ _ _)
        hipGraphExecMemcpyNodeSetParams1D(_ _ _ _ _ _)
        hipGraphLaunch(_ _)
        hipGraphExecDestroy(_)
        hipGraphDestroy(_)
    ];
    for (name, ours, theirs) in &all {
        assert_eq!(ours, theirs, "in {name}");
    }
    let mut expected = [Table::REQUIRED, Table::OPTIONAL].concat();
    expected.retain(|name| !ADDED_LATER.contains(name));
    assert_eq!(Vec::from_iter(all.iter().map(|(name, ..)| *name)), expected);
}

#[test]
fn shapes_tell_apart_what_the_calling_convention_does() {
    let shapes: [Shape; 5] = [
        <unsafe extern "C" fn(*mut i32) -> u32>::shape(),
        <unsafe extern "C" fn(*mut usize) -> u32>::shape(),
        <unsafe extern "C" fn(*const i32) -> u32>::shape(),
        <unsafe extern "C" fn(*mut i32, u8) -> u32>::shape(),
        <unsafe extern "C" fn(*mut i32) -> f32>::shape(),
    ];
    assert!((1..shapes.len()).all(|i| !shapes[..i].contains(&shapes[i])));
}

macro_rules! constants {
    ($($($enum:ident)?: $($name:ident)*;)*) => {
        [$({
            use theirs$(::$enum)?::*;
            &[$((stringify!($name), ours::$name, $name as u32)),*][..]
        }),*].concat()
    };
}

#[test]
fn every_constant_has_the_value_that_hip_sys_gives_it() {
    let all = constants![
        hipError_t: hipSuccess hipErrorOutOfMemory hipErrorNotReady hipErrorPeerAccessAlreadyEnabled;
        hipMemcpyKind: hipMemcpyHostToDevice hipMemcpyDeviceToHost hipMemcpyDeviceToDevice;
        hipDeviceAttribute_t: hipDeviceAttributeMaxBlockDimX hipDeviceAttributeMaxBlockDimY
            hipDeviceAttributeMaxBlockDimZ hipDeviceAttributeMaxThreadsPerBlock
            hipDeviceAttributeMaxSharedMemoryPerBlock hipDeviceAttributeWarpSize;
        hipFunction_attribute: HIP_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK;
        : hipStreamNonBlocking hipEventDefault hipEventDisableTiming hipHostMallocPortable
            hipHostMallocMapped hipHostMallocCoherent hipHostRegisterPortable;
    ];
    for (name, ours, theirs) in &all {
        assert_eq!(ours, theirs, "for {name}");
    }
    assert_eq!(Vec::from_iter(all.iter().map(|(name, ..)| *name)), ours::CONSTANTS);
}

#[test]
fn the_properties_have_the_layout_that_hip_sys_gives_them() {
    assert_eq!(ours::PROPERTIES.size, size_of::<theirs::hipDeviceProp_t>());
    assert_eq!(ours::PROPERTIES.gcnArchName, offset_of!(theirs::hipDeviceProp_t, gcnArchName));
    assert_eq!(align_of::<u64>(), align_of::<theirs::hipDeviceProp_t>());
    // The list of changes above starts here.
    assert_eq!((theirs::HIP_VERSION_MAJOR, theirs::HIP_VERSION_MINOR), (5, 4));
}

/// Asserts that two structs have one size, and these fields at the same offsets.
macro_rules! assert_layout {
    ($ours:ty, $theirs:ty: $($field:ident)*) => {
        assert_eq!([size_of::<$ours>(), $(offset_of!($ours, $field)),*], [size_of::<$theirs>(), $(offset_of!($theirs, $field)),*]);
    };
}

#[test]
fn the_nodes_have_the_layouts_that_hip_sys_gives_them() {
    assert_layout!(ours::KernelNodeParams, theirs::hipKernelNodeParams: blockDim extra func gridDim kernelParams sharedMemBytes);
    assert_layout!(ours::MemsetParams6, theirs::hipMemsetParams: dst elementSize height pitch value width);
}
