//! Checks the HIP backend's signatures, constants and layouts against bindings that bindgen made from ROCm's
//! headers: `hip-sys` for 5.4, and `cubecl-hip-sys` for the release of 6 or 7 that
//! `CUBECL_HIP_SYS_HIP_VERSION_OVERRIDE` picks.
//!
//! # What changed after 5.4
//!
//! | Release | Change | What the backend does |
//! |---|---|---|
//! | 6.0 | `hipGetDevicePropertiesR0600` fills a new, larger `hipDeviceProp_t` | Uses it only if the old function is gone |
//! | 6.0 | `hipMemoryType` has other values | Does not use it |
//! | 6 and 7 | There are more error codes | Keeps them as integers |
//! | 7.0 | hiprtc is only in `libhiprtc`, and predefines no `int32_t` and the like | Loads that library, and prints its own typedefs |
//! | 7.0 | An error stays until `hipGetLastError` is called | Calls it after each of its own failures |
//!
//! The bindings lack the macro `HIP_LAUNCH_PARAM_END`. The real hiprtc is tested in `tests/compilers`.

use std::mem::offset_of;

use anabranch_hip::sys::{self as ours, Table};
use cubecl_hip_sys as current;
use hip_sys::hiprt as old;

use crate::shape::{Shape, Shaped, shape_of, shapes};

shapes!(Shape::Unsigned => old::hipError_t old::hipMemcpyKind old::hipDeviceAttribute_t old::hipFunction_attribute old::hipPointer_attribute);
shapes!((|_| Shape::Opaque) => ours::KernelNodeParams ours::MemsetParams old::hipDeviceProp_t current::hipDeviceProp_tR0600);

/// For the structs that both bindings declare.
macro_rules! opaque {
    ($($name:ident)*) => {
        shapes!((|_| Shape::Opaque) => $(old::$name current::$name)*);
    };
}

opaque!(ihipStream_t ihipEvent_t ihipModule_t ihipModuleSymbol_t);
opaque!(ihipGraph hipGraphNode hipGraphExec hipKernelNodeParams hipMemsetParams);

/// Asserts that each function has one shape in our table and in the bindings. Gives the functions' names.
macro_rules! assert_signatures {
    ($bindings:ident: $($name:ident($($parameter:tt)*))*) => {[$({
        // Neither closure is called.
        let ours = shape_of(|table: &Table| table.$name);
        let theirs = shape_of(|_: &Table| $bindings::$name as unsafe extern "C" fn($($parameter),*) -> _);
        assert_eq!(ours, theirs, "in {}::{}", stringify!($bindings), stringify!($name));
        stringify!($name)
    }),*]};
}

macro_rules! assert_signatures_in_both {
    ($($functions:tt)*) => {{
        assert_signatures!(old: $($functions)*);
        assert_signatures!(current: $($functions)*)
    }};
}

#[test]
fn every_function_has_the_signature_in_the_headers() {
    let in_both = assert_signatures_in_both![
        hipInit(_)
        hipRuntimeGetVersion(_)
        hipGetErrorString(_)
        hipGetLastError()
        hipGetDeviceCount(_)
        hipSetDevice(_)
        hipDeviceGetName(_ _ _)
        hipDeviceTotalMem(_ _)
        hipDeviceGetAttribute(_ _ _)
        hipMemGetInfo(_ _)
        hipMalloc(_ _)
        hipFree(_)
        hipHostMalloc(_ _ _)
        hipHostFree(_)
        hipMemcpyAsync(_ _ _ _ _)
        hipMemcpy2DAsync(_ _ _ _ _ _ _ _)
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
        hipDeviceGetStreamPriorityRange(_ _)
        hipPointerGetAttribute(_ _ _)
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
    let only_old = assert_signatures!(old: hipGetDeviceProperties(_ _));
    let only_current = assert_signatures!(current: hipGetDevicePropertiesR0600(_ _));
    let (mut checked, mut all) = (
        [&in_both[..], &only_old, &only_current].concat(),
        [Table::REQUIRED, Table::OPTIONAL].concat(),
    );
    checked.sort_unstable();
    all.sort_unstable();
    assert_eq!(checked, all);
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

/// Asserts that each constant has our value in both bindings. Gives the constants' names.
macro_rules! assert_constants {
    ($($($enum:ident ::)? [$name:ident] $current:ident,)*) => {[$({
        assert_eq!([old::$($enum::)?$name as u32, current::$current], [ours::$name; 2], stringify!($name));
        stringify!($name)
    }),*]};
}

#[test]
fn every_constant_has_the_value_in_the_headers() {
    let checked = assert_constants![
        hipError_t::[hipSuccess] hipError_t_hipSuccess,
        hipError_t::[hipErrorOutOfMemory] hipError_t_hipErrorOutOfMemory,
        hipError_t::[hipErrorNotReady] hipError_t_hipErrorNotReady,
        hipError_t::[hipErrorPeerAccessAlreadyEnabled] hipError_t_hipErrorPeerAccessAlreadyEnabled,
        hipMemcpyKind::[hipMemcpyHostToDevice] hipMemcpyKind_hipMemcpyHostToDevice,
        hipMemcpyKind::[hipMemcpyDeviceToHost] hipMemcpyKind_hipMemcpyDeviceToHost,
        hipMemcpyKind::[hipMemcpyDeviceToDevice] hipMemcpyKind_hipMemcpyDeviceToDevice,
        hipDeviceAttribute_t::[hipDeviceAttributeMaxBlockDimX] hipDeviceAttribute_t_hipDeviceAttributeMaxBlockDimX,
        hipDeviceAttribute_t::[hipDeviceAttributeMaxBlockDimY] hipDeviceAttribute_t_hipDeviceAttributeMaxBlockDimY,
        hipDeviceAttribute_t::[hipDeviceAttributeMaxBlockDimZ] hipDeviceAttribute_t_hipDeviceAttributeMaxBlockDimZ,
        hipDeviceAttribute_t::[hipDeviceAttributeMaxThreadsPerBlock] hipDeviceAttribute_t_hipDeviceAttributeMaxThreadsPerBlock,
        hipDeviceAttribute_t::[hipDeviceAttributeMultiprocessorCount] hipDeviceAttribute_t_hipDeviceAttributeMultiprocessorCount,
        hipDeviceAttribute_t::[hipDeviceAttributeMaxSharedMemoryPerBlock] hipDeviceAttribute_t_hipDeviceAttributeMaxSharedMemoryPerBlock,
        hipDeviceAttribute_t::[hipDeviceAttributeWarpSize] hipDeviceAttribute_t_hipDeviceAttributeWarpSize,
        hipFunction_attribute::[HIP_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK] hipFunction_attribute_HIP_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK,
        hipPointer_attribute::[HIP_POINTER_ATTRIBUTE_DEVICE_ORDINAL] hipPointer_attribute_HIP_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
        [hipStreamNonBlocking] hipStreamNonBlocking,
        [hipEventDefault] hipEventDefault,
        [hipEventDisableTiming] hipEventDisableTiming,
        [hipHostMallocPortable] hipHostMallocPortable,
        [hipHostMallocMapped] hipHostMallocMapped,
        [hipHostMallocCoherent] hipHostMallocCoherent,
        [hipHostRegisterPortable] hipHostRegisterPortable,
    ];
    assert_eq!(checked, ours::CONSTANTS);
}

#[test]
fn the_properties_have_the_layouts_in_the_headers() {
    macro_rules! assert_properties {
        ($ours:expr, $theirs:ty) => {
            assert_eq!(
                [$ours.size, $ours.gcnArchName, align_of::<u64>()],
                [size_of::<$theirs>(), offset_of!($theirs, gcnArchName), align_of::<$theirs>()]
            );
        };
    }
    assert_properties!(ours::PROPERTIES, old::hipDeviceProp_t);
    assert_properties!(ours::PROPERTIES_R0600, current::hipDeviceProp_tR0600);
    // The list of changes above covers these releases.
    assert_eq!((old::HIP_VERSION_MAJOR, old::HIP_VERSION_MINOR), (5, 4));
    assert!([6, 7].contains(&current::HIP_VERSION_MAJOR));
}

/// Asserts that our struct and those of both bindings have one size, and these fields at the same offsets.
macro_rules! assert_layout {
    ($ours:ident, $theirs:ident: $($field:ident)*) => {
        let ours = [size_of::<ours::$ours>(), $(offset_of!(ours::$ours, $field)),*];
        assert_eq!(ours, [size_of::<old::$theirs>(), $(offset_of!(old::$theirs, $field)),*]);
        assert_eq!(ours, [size_of::<current::$theirs>(), $(offset_of!(current::$theirs, $field)),*]);
    };
}

#[test]
fn the_nodes_have_the_layouts_in_the_headers() {
    assert_layout!(KernelNodeParams, hipKernelNodeParams: blockDim extra func gridDim kernelParams sharedMemBytes);
    assert_layout!(MemsetParams, hipMemsetParams: dst elementSize height pitch value width);
}
