//! The functions, constants and layouts of CUDA 12 that the backend uses, under the driver's own names.
//!
//! Codes and enums are plain integers, since each release adds values.

#![expect(missing_docs, non_snake_case, reason = "CUDA documents its own names")]

use std::ffi::{c_char, c_int, c_uint, c_void};

use anabranch_core::{driver_constants, driver_table};

pub type Status = c_uint;

/// An address on the host, or a pointer to one of the driver's objects.
pub type Pointer = *mut c_void;

pub type DeviceAddress = u64;

driver_constants! {
    CUDA_SUCCESS = 0,
    CUDA_ERROR_NOT_READY = 600,
    CUDA_ERROR_OUT_OF_MEMORY = 2,
    CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED = 704,
    CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR = 75,
    CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR = 76,
    CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X = 2,
    CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y = 3,
    CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z = 4,
    CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK = 8,
    CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN = 97,
    CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK = 1,
    CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT = 16,
    CU_DEVICE_ATTRIBUTE_WARP_SIZE = 10,
    CU_EVENT_DEFAULT = 0,
    CU_EVENT_DISABLE_TIMING = 2,
    CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES = 3,
    CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES = 8,
    CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK = 0,
    CU_FUNC_ATTRIBUTE_NUM_REGS = 4,
    CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES = 1,
    CU_GRAPH_COND_TYPE_WHILE = 1,
    CU_GRAPH_NODE_TYPE_CONDITIONAL = 13,
    CU_MEMHOSTALLOC_DEVICEMAP = 2,
    CU_MEMHOSTALLOC_PORTABLE = 1,
    CU_MEMHOSTREGISTER_PORTABLE = 1,
    CU_MEMORYTYPE_DEVICE = 2,
    CU_MEMORYTYPE_HOST = 1,
    CU_POINTER_ATTRIBUTE_CONTEXT = 1,
    CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL = 9,
    CU_POINTER_ATTRIBUTE_MEMORY_TYPE = 2,
    CU_POINTER_ATTRIBUTE_RANGE_SIZE = 12,
    CU_POINTER_ATTRIBUTE_RANGE_START_ADDR = 11,
    CU_STREAM_CAPTURE_MODE_RELAXED = 2,
    CU_STREAM_CAPTURE_STATUS_ACTIVE = 1,
    CU_STREAM_NON_BLOCKING = 1,
}

#[repr(C)]
pub struct KernelNodeParams {
    pub func: Pointer,
    pub gridDimX: c_uint,
    pub gridDimY: c_uint,
    pub gridDimZ: c_uint,
    pub blockDimX: c_uint,
    pub blockDimY: c_uint,
    pub blockDimZ: c_uint,
    pub sharedMemBytes: c_uint,
    pub kernelParams: *mut Pointer,
    pub extra: *mut Pointer,
    pub kern: Pointer,
    pub ctx: Pointer,
}

#[repr(C)]
pub struct MemsetParams {
    pub dst: DeviceAddress,
    pub pitch: usize,
    pub value: c_uint,
    pub elementSize: c_uint,
    pub width: usize,
    pub height: usize,
}

#[repr(C)]
pub struct Memcpy3D {
    pub srcXInBytes: usize,
    pub srcY: usize,
    pub srcZ: usize,
    pub srcLOD: usize,
    pub srcMemoryType: c_uint,
    pub srcHost: *const c_void,
    pub srcDevice: DeviceAddress,
    pub srcArray: Pointer,
    pub reserved0: Pointer,
    pub srcPitch: usize,
    pub srcHeight: usize,
    pub dstXInBytes: usize,
    pub dstY: usize,
    pub dstZ: usize,
    pub dstLOD: usize,
    pub dstMemoryType: c_uint,
    pub dstHost: Pointer,
    pub dstDevice: DeviceAddress,
    pub dstArray: Pointer,
    pub reserved1: Pointer,
    pub dstPitch: usize,
    pub dstHeight: usize,
    pub WidthInBytes: usize,
    pub Height: usize,
    pub Depth: usize,
}

#[repr(C)]
pub struct ConditionalNodeParams {
    pub handle: u64,
    pub type_: c_uint,
    pub size: c_uint,
    pub phGraph_out: *mut Pointer,
    pub ctx: Pointer,
}

/// `CUgraphNodeParams`, with the one member of its union that is used.
#[repr(C)]
pub struct NodeParams {
    pub type_: c_uint,
    pub reserved0: [c_int; 3],
    pub conditional: ConditionalNodeParams,
    pub reserved1: [i64; 25],
    pub reserved2: i64,
}

driver_table! {
    required {
        fn cuCtxEnablePeerAccess(Pointer, c_uint) -> Status;
        fn cuCtxGetStreamPriorityRange(*mut c_int, *mut c_int) -> Status;
        fn cuCtxSetCurrent(Pointer) -> Status;
        fn cuDeviceCanAccessPeer(*mut c_int, c_int, c_int) -> Status;
        fn cuDeviceGet(*mut c_int, c_int) -> Status;
        fn cuDeviceGetAttribute(*mut c_int, c_uint, c_int) -> Status;
        fn cuDeviceGetCount(*mut c_int) -> Status;
        fn cuDeviceGetName(*mut c_char, c_int, c_int) -> Status;
        fn cuDevicePrimaryCtxRetain(*mut Pointer, c_int) -> Status;
        fn cuDeviceTotalMem_v2(*mut usize, c_int) -> Status;
        fn cuDriverGetVersion(*mut c_int) -> Status;
        fn cuEventCreate(*mut Pointer, c_uint) -> Status;
        fn cuEventElapsedTime(*mut f32, Pointer, Pointer) -> Status;
        fn cuEventQuery(Pointer) -> Status;
        fn cuEventRecord(Pointer, Pointer) -> Status;
        fn cuEventSynchronize(Pointer) -> Status;
        fn cuFuncGetAttribute(*mut c_int, c_uint, Pointer) -> Status;
        fn cuFuncSetAttribute(Pointer, c_uint, c_int) -> Status;
        fn cuGetErrorString(Status, *mut *const c_char) -> Status;
        fn cuGraphAddEmptyNode(*mut Pointer, Pointer, *const Pointer, usize) -> Status;
        fn cuGraphAddKernelNode_v2(*mut Pointer, Pointer, *const Pointer, usize, *const KernelNodeParams) -> Status;
        fn cuGraphAddMemcpyNode(*mut Pointer, Pointer, *const Pointer, usize, *const Memcpy3D, Pointer) -> Status;
        fn cuGraphAddMemsetNode(*mut Pointer, Pointer, *const Pointer, usize, *const MemsetParams, Pointer) -> Status;
        fn cuGraphCreate(*mut Pointer, c_uint) -> Status;
        fn cuGraphDestroy(Pointer) -> Status;
        fn cuGraphExecDestroy(Pointer) -> Status;
        fn cuGraphExecKernelNodeSetParams_v2(Pointer, Pointer, *const KernelNodeParams) -> Status;
        fn cuGraphExecMemcpyNodeSetParams(Pointer, Pointer, *const Memcpy3D, Pointer) -> Status;
        fn cuGraphExecMemsetNodeSetParams(Pointer, Pointer, *const MemsetParams, Pointer) -> Status;
        fn cuGraphInstantiateWithFlags(*mut Pointer, Pointer, u64) -> Status;
        fn cuGraphLaunch(Pointer, Pointer) -> Status;
        fn cuInit(c_uint) -> Status;
        fn cuLaunchKernel(
            Pointer, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, Pointer, *mut Pointer, *mut Pointer
        ) -> Status;
        fn cuMemAlloc_v2(*mut DeviceAddress, usize) -> Status;
        fn cuMemFreeHost(Pointer) -> Status;
        fn cuMemFree_v2(DeviceAddress) -> Status;
        fn cuMemGetInfo_v2(*mut usize, *mut usize) -> Status;
        fn cuMemHostAlloc(*mut Pointer, usize, c_uint) -> Status;
        fn cuMemHostRegister_v2(Pointer, usize, c_uint) -> Status;
        fn cuMemHostUnregister(Pointer) -> Status;
        fn cuMemcpy3DAsync_v2(*const Memcpy3D, Pointer) -> Status;
        fn cuMemcpyAsync(DeviceAddress, DeviceAddress, usize, Pointer) -> Status;
        fn cuMemcpyDtoHAsync_v2(Pointer, DeviceAddress, usize, Pointer) -> Status;
        fn cuMemcpyHtoDAsync_v2(DeviceAddress, *const c_void, usize, Pointer) -> Status;
        fn cuMemsetD16Async(DeviceAddress, u16, usize, Pointer) -> Status;
        fn cuMemsetD32Async(DeviceAddress, c_uint, usize, Pointer) -> Status;
        fn cuMemsetD8Async(DeviceAddress, u8, usize, Pointer) -> Status;
        fn cuModuleGetFunction(*mut Pointer, Pointer, *const c_char) -> Status;
        fn cuModuleLoadData(*mut Pointer, *const c_void) -> Status;
        fn cuPointerGetAttributes(c_uint, *mut c_uint, *mut Pointer, DeviceAddress) -> Status;
        fn cuStreamCreateWithPriority(*mut Pointer, c_uint, c_int) -> Status;
        fn cuStreamEndCapture(Pointer, *mut Pointer) -> Status;
        fn cuStreamWaitEvent(Pointer, Pointer, c_uint) -> Status;
        fn cuStreamWriteValue32_v2(Pointer, DeviceAddress, u32, c_uint) -> Status;
    }
    // Without these, a thread runs a graph's loops, and native code is called at each replay.
    optional {
        fn cuGraphAddNode(*mut Pointer, Pointer, *const Pointer, usize, *mut NodeParams) -> Status;
        fn cuGraphConditionalHandleCreate(*mut u64, Pointer, Pointer, c_uint, c_uint) -> Status;
        fn cuStreamBeginCaptureToGraph(Pointer, Pointer, *const Pointer, *const c_void, usize, c_uint) -> Status;
        fn cuStreamGetCaptureInfo_v2(Pointer, *mut c_uint, *mut u64, *mut Pointer, *mut *const Pointer, *mut usize) -> Status;
    }
}
