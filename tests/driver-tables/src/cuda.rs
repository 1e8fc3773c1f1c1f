//! Checks the CUDA backend's signatures, constants and layouts against cudarc's bindings of CUDA 12.4.

use std::mem::offset_of;

use anabranch_cuda::sys::{self as ours, Table};
use cudarc::driver::sys as theirs;

use crate::shape::{Shape, Shaped, shape_of, shapes};

shapes!(Shape::Unsigned => theirs::CUresult theirs::CUdevice_attribute theirs::CUfunction_attribute);
shapes!(Shape::Unsigned => theirs::CUpointer_attribute theirs::CUstreamCaptureMode theirs::CUstreamCaptureStatus);
shapes!((|_| Shape::Opaque) => ours::NodeParams theirs::CUgraphNodeParams theirs::CUgraphEdgeData);
shapes!((|_| Shape::Opaque) => ours::KernelNodeParams ours::MemsetParams ours::Memcpy3D);
shapes!((|_| Shape::Opaque) => theirs::CUDA_KERNEL_NODE_PARAMS theirs::CUDA_MEMSET_NODE_PARAMS theirs::CUDA_MEMCPY3D);
shapes!((|_| Shape::Opaque) => theirs::CUctx_st theirs::CUevent_st theirs::CUfunc_st theirs::CUmod_st theirs::CUstream_st);
shapes!((|_| Shape::Opaque) => theirs::CUgraph_st theirs::CUgraphExec_st theirs::CUgraphNode_st);

/// Asserts that each function has one shape in our table and in the bindings. Gives the functions' names.
macro_rules! assert_signatures {
    ($($name:ident($($parameter:tt)*))*) => {[$({
        // Neither closure is called.
        let ours = shape_of(|table: &Table| table.$name);
        let theirs = shape_of(|_: &Table| theirs::$name as unsafe fn($($parameter),*) -> _);
        assert_eq!(ours, theirs, stringify!($name));
        stringify!($name)
    }),*]};
}

#[test]
fn every_function_has_the_signature_of_cudarc() {
    let checked = assert_signatures![
        cuCtxEnablePeerAccess(_ _)
        cuCtxGetStreamPriorityRange(_ _)
        cuCtxSetCurrent(_)
        cuDeviceCanAccessPeer(_ _ _)
        cuDeviceGet(_ _)
        cuDeviceGetAttribute(_ _ _)
        cuDeviceGetCount(_)
        cuDeviceGetName(_ _ _)
        cuDevicePrimaryCtxRetain(_ _)
        cuDeviceTotalMem_v2(_ _)
        cuDriverGetVersion(_)
        cuEventCreate(_ _)
        cuEventElapsedTime(_ _ _)
        cuEventQuery(_)
        cuEventRecord(_ _)
        cuEventSynchronize(_)
        cuFuncGetAttribute(_ _ _)
        cuFuncSetAttribute(_ _ _)
        cuGetErrorString(_ _)
        cuGraphAddEmptyNode(_ _ _ _)
        cuGraphAddKernelNode_v2(_ _ _ _ _)
        cuGraphAddMemcpyNode(_ _ _ _ _ _)
        cuGraphAddMemsetNode(_ _ _ _ _ _)
        cuGraphCreate(_ _)
        cuGraphDestroy(_)
        cuGraphExecDestroy(_)
        cuGraphExecKernelNodeSetParams_v2(_ _ _)
        cuGraphExecMemcpyNodeSetParams(_ _ _ _)
        cuGraphExecMemsetNodeSetParams(_ _ _ _)
        cuGraphInstantiateWithFlags(_ _ _)
        cuGraphLaunch(_ _)
        cuInit(_)
        cuLaunchKernel(_ _ _ _ _ _ _ _ _ _ _)
        cuMemAlloc_v2(_ _)
        cuMemFreeHost(_)
        cuMemFree_v2(_)
        cuMemGetInfo_v2(_ _)
        cuMemHostAlloc(_ _ _)
        cuMemHostRegister_v2(_ _ _)
        cuMemHostUnregister(_)
        cuMemcpy3DAsync_v2(_ _)
        cuMemcpyAsync(_ _ _ _)
        cuMemcpyDtoHAsync_v2(_ _ _ _)
        cuMemcpyHtoDAsync_v2(_ _ _ _)
        cuMemsetD16Async(_ _ _ _)
        cuMemsetD32Async(_ _ _ _)
        cuMemsetD8Async(_ _ _ _)
        cuModuleGetFunction(_ _ _)
        cuModuleLoadData(_ _)
        cuPointerGetAttributes(_ _ _ _)
        cuStreamCreateWithPriority(_ _ _)
        cuStreamEndCapture(_ _)
        cuStreamWaitEvent(_ _ _)
        cuStreamWriteValue32_v2(_ _ _ _)
        cuGraphAddNode(_ _ _ _ _)
        cuGraphConditionalHandleCreate(_ _ _ _ _)
        cuStreamBeginCaptureToGraph(_ _ _ _ _ _)
        cuStreamGetCaptureInfo_v2(_ _ _ _ _ _)
    ];
    assert_eq!(checked[..], [Table::REQUIRED, Table::OPTIONAL].concat());
}

/// Asserts that each constant has our value in the bindings. Gives the constants' names.
macro_rules! assert_constants {
    ($($($enum:ident ::)? [$name:ident],)*) => {[$({
        assert_eq!(theirs::$($enum::)?$name as u32, ours::$name, stringify!($name));
        stringify!($name)
    }),*]};
}

#[test]
fn every_constant_has_the_value_of_cudarc() {
    let checked = assert_constants![
        CUresult::[CUDA_SUCCESS],
        CUresult::[CUDA_ERROR_NOT_READY],
        CUresult::[CUDA_ERROR_OUT_OF_MEMORY],
        CUresult::[CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED],
        CUdevice_attribute::[CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR],
        CUdevice_attribute::[CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR],
        CUdevice_attribute::[CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X],
        CUdevice_attribute::[CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y],
        CUdevice_attribute::[CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z],
        CUdevice_attribute::[CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK],
        CUdevice_attribute::[CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN],
        CUdevice_attribute::[CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK],
        CUdevice_attribute::[CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT],
        CUdevice_attribute::[CU_DEVICE_ATTRIBUTE_WARP_SIZE],
        CUevent_flags::[CU_EVENT_DEFAULT],
        CUevent_flags::[CU_EVENT_DISABLE_TIMING],
        CUfunction_attribute::[CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES],
        CUfunction_attribute::[CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES],
        CUfunction_attribute::[CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK],
        CUfunction_attribute::[CU_FUNC_ATTRIBUTE_NUM_REGS],
        CUfunction_attribute::[CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES],
        CUgraphConditionalNodeType::[CU_GRAPH_COND_TYPE_WHILE],
        CUgraphNodeType::[CU_GRAPH_NODE_TYPE_CONDITIONAL],
        [CU_MEMHOSTALLOC_DEVICEMAP],
        [CU_MEMHOSTALLOC_PORTABLE],
        [CU_MEMHOSTREGISTER_PORTABLE],
        CUmemorytype::[CU_MEMORYTYPE_DEVICE],
        CUmemorytype::[CU_MEMORYTYPE_HOST],
        CUpointer_attribute::[CU_POINTER_ATTRIBUTE_CONTEXT],
        CUpointer_attribute::[CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL],
        CUpointer_attribute::[CU_POINTER_ATTRIBUTE_MEMORY_TYPE],
        CUpointer_attribute::[CU_POINTER_ATTRIBUTE_RANGE_SIZE],
        CUpointer_attribute::[CU_POINTER_ATTRIBUTE_RANGE_START_ADDR],
        CUstreamCaptureMode::[CU_STREAM_CAPTURE_MODE_RELAXED],
        CUstreamCaptureStatus::[CU_STREAM_CAPTURE_STATUS_ACTIVE],
        CUstream_flags::[CU_STREAM_NON_BLOCKING],
    ];
    assert_eq!(checked, ours::CONSTANTS);
}

/// Asserts that our struct and that of the bindings have one size, and these fields at the same offsets.
macro_rules! assert_layout {
    ($ours:ident, $theirs:ident: $($field:ident)*) => {
        let ours = [size_of::<ours::$ours>(), $(offset_of!(ours::$ours, $field)),*];
        assert_eq!(ours, [size_of::<theirs::$theirs>(), $(offset_of!(theirs::$theirs, $field)),*]);
    };
}

#[test]
fn the_nodes_have_the_layouts_of_cudarc() {
    assert_layout!(KernelNodeParams, CUDA_KERNEL_NODE_PARAMS:
        func gridDimX gridDimY gridDimZ blockDimX blockDimY blockDimZ sharedMemBytes kernelParams extra kern ctx);
    assert_layout!(MemsetParams, CUDA_MEMSET_NODE_PARAMS:
        dst pitch value elementSize width height);
    assert_layout!(ConditionalNodeParams, CUDA_CONDITIONAL_NODE_PARAMS: handle type_ size phGraph_out ctx);
    assert_layout!(NodeParams, CUgraphNodeParams: type_ reserved0 reserved2);
    assert_eq!(
        offset_of!(ours::NodeParams, conditional),
        offset_of!(theirs::CUgraphNodeParams, __bindgen_anon_1)
    );
    assert_layout!(Memcpy3D, CUDA_MEMCPY3D:
        srcXInBytes srcY srcZ srcLOD srcMemoryType srcHost srcDevice srcArray reserved0 srcPitch srcHeight dstXInBytes
        dstY dstZ dstLOD dstMemoryType dstHost dstDevice dstArray reserved1 dstPitch dstHeight WidthInBytes Height Depth);
}
