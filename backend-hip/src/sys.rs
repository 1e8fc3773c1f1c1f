//! The functions, constants and layouts of HIP that the backend uses, under HIP's own names.
//!
//! Codes and enums are plain integers, since each release adds values.

#![expect(
    missing_docs,
    non_snake_case,
    non_upper_case_globals,
    reason = "HIP documents its own names"
)]

use std::ffi::{c_char, c_int, c_uint, c_void};

use anabranch_core::{driver_constants, driver_table};

pub type Status = c_uint;

/// An address, or a pointer to one of the runtime's objects.
pub type Pointer = *mut c_void;

driver_constants! {
    hipSuccess = 0,
    hipErrorOutOfMemory = 2,
    hipErrorNotReady = 600,
    hipErrorPeerAccessAlreadyEnabled = 704,
    hipMemcpyHostToDevice = 1,
    hipMemcpyDeviceToHost = 2,
    hipMemcpyDeviceToDevice = 3,
    hipDeviceAttributeMaxBlockDimX = 26,
    hipDeviceAttributeMaxBlockDimY = 27,
    hipDeviceAttributeMaxBlockDimZ = 28,
    hipDeviceAttributeMaxThreadsPerBlock = 56,
    hipDeviceAttributeMultiprocessorCount = 63,
    hipDeviceAttributeMaxSharedMemoryPerBlock = 74,
    hipDeviceAttributeWarpSize = 87,
    HIP_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK = 0,
    HIP_POINTER_ATTRIBUTE_DEVICE_ORDINAL = 9,
    hipStreamNonBlocking = 1,
    hipEventDefault = 0,
    hipEventDisableTiming = 2,
    hipHostMallocPortable = 1,
    hipHostMallocMapped = 2,
    hipHostMallocCoherent = 0x4000_0000,
    hipHostRegisterPortable = 1,
}

/// Unlike CUDA's, it is not null.
pub const HIP_LAUNCH_PARAM_END: usize = 3;

/// A version of `hipDeviceProp_t`, of which only the architecture's name is read.
pub struct Properties {
    pub size: usize,
    pub gcnArchName: usize,
}

/// What `hipGetDeviceProperties` fills, in every release.
pub const PROPERTIES: Properties = Properties { size: 792, gcnArchName: 396 };

/// What `hipGetDevicePropertiesR0600` fills.
pub const PROPERTIES_R0600: Properties = Properties { size: 1472, gcnArchName: 1160 };

#[repr(C)]
pub struct KernelNodeParams {
    pub blockDim: [c_uint; 3],
    pub extra: *mut Pointer,
    pub func: Pointer,
    pub gridDim: [c_uint; 3],
    pub kernelParams: *mut Pointer,
    pub sharedMemBytes: c_uint,
}

/// The same in every release, although the notes for ROCm 7.0 announce another order.
#[repr(C)]
pub struct MemsetParams {
    pub dst: Pointer,
    pub elementSize: c_uint,
    pub height: usize,
    pub pitch: usize,
    pub value: c_uint,
    pub width: usize,
}

driver_table! {
    required {
        fn hipInit(c_uint) -> Status;
        fn hipRuntimeGetVersion(*mut c_int) -> Status;
        fn hipGetErrorString(Status) -> *const c_char;
        fn hipGetLastError() -> Status;
        fn hipGetDeviceCount(*mut c_int) -> Status;
        fn hipSetDevice(c_int) -> Status;
        fn hipDeviceGetName(*mut c_char, c_int, c_int) -> Status;
        fn hipDeviceTotalMem(*mut usize, c_int) -> Status;
        fn hipDeviceGetAttribute(*mut c_int, c_uint, c_int) -> Status;
        fn hipMemGetInfo(*mut usize, *mut usize) -> Status;
        fn hipMalloc(*mut Pointer, usize) -> Status;
        fn hipFree(Pointer) -> Status;
        fn hipHostMalloc(*mut Pointer, usize, c_uint) -> Status;
        fn hipHostFree(Pointer) -> Status;
        fn hipMemcpy2DAsync(Pointer, usize, *const c_void, usize, usize, usize, c_uint, Pointer) -> Status;
        fn hipMemcpyAsync(Pointer, *const c_void, usize, c_uint, Pointer) -> Status;
        fn hipMemsetD8Async(Pointer, u8, usize, Pointer) -> Status;
        fn hipMemsetD16Async(Pointer, u16, usize, Pointer) -> Status;
        fn hipMemsetD32Async(Pointer, c_int, usize, Pointer) -> Status;
        fn hipModuleLoadData(*mut Pointer, *const c_void) -> Status;
        fn hipModuleGetFunction(*mut Pointer, Pointer, *const c_char) -> Status;
        fn hipFuncGetAttribute(*mut c_int, c_uint, Pointer) -> Status;
        fn hipModuleLaunchKernel(
            Pointer, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, Pointer, *mut Pointer, *mut Pointer
        ) -> Status;
        fn hipStreamCreateWithPriority(*mut Pointer, c_uint, c_int) -> Status;
        fn hipStreamWaitEvent(Pointer, Pointer, c_uint) -> Status;
        fn hipEventCreateWithFlags(*mut Pointer, c_uint) -> Status;
        fn hipEventRecord(Pointer, Pointer) -> Status;
        fn hipEventQuery(Pointer) -> Status;
        fn hipEventSynchronize(Pointer) -> Status;
        fn hipEventElapsedTime(*mut f32, Pointer, Pointer) -> Status;
    }
    // One of the first two is needed. Without the others, priorities are ignored, copies are staged, no memory is imported, and
    // graphs are replayed from a schedule.
    optional {
        fn hipGetDeviceProperties(Pointer, c_int) -> Status;
        fn hipGetDevicePropertiesR0600(Pointer, c_int) -> Status;
        fn hipDeviceGetStreamPriorityRange(*mut c_int, *mut c_int) -> Status;
        fn hipPointerGetAttribute(Pointer, c_uint, Pointer) -> Status;
        fn hipHostRegister(Pointer, usize, c_uint) -> Status;
        fn hipHostUnregister(Pointer) -> Status;
        fn hipDeviceCanAccessPeer(*mut c_int, c_int, c_int) -> Status;
        fn hipDeviceEnablePeerAccess(c_int, c_uint) -> Status;
        fn hipGraphCreate(*mut Pointer, c_uint) -> Status;
        fn hipGraphAddKernelNode(*mut Pointer, Pointer, *const Pointer, usize, *const KernelNodeParams) -> Status;
        fn hipGraphAddMemsetNode(*mut Pointer, Pointer, *const Pointer, usize, *const MemsetParams) -> Status;
        fn hipGraphAddMemcpyNode1D(*mut Pointer, Pointer, *const Pointer, usize, Pointer, *const c_void, usize, c_uint) -> Status;
        fn hipGraphAddEmptyNode(*mut Pointer, Pointer, *const Pointer, usize) -> Status;
        fn hipGraphInstantiateWithFlags(*mut Pointer, Pointer, u64) -> Status;
        fn hipGraphExecKernelNodeSetParams(Pointer, Pointer, *const KernelNodeParams) -> Status;
        fn hipGraphExecMemsetNodeSetParams(Pointer, Pointer, *const MemsetParams) -> Status;
        fn hipGraphExecMemcpyNodeSetParams1D(Pointer, Pointer, Pointer, *const c_void, usize, c_uint) -> Status;
        fn hipGraphLaunch(Pointer, Pointer) -> Status;
        fn hipGraphExecDestroy(Pointer) -> Status;
        fn hipGraphDestroy(Pointer) -> Status;
    }
}
