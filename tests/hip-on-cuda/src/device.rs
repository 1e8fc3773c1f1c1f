//! Two devices, which are both the first NVIDIA GPU.

use std::cell::Cell;
use std::ffi::{c_char, c_int, c_uint};
use std::ptr::null_mut;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use cudarc::driver::sys::{self, CUdevice_attribute as Cuda};
use hip_sys::hiprt::{hipDevice_t, hipDeviceAttribute_t, hipDeviceProp_t, hipError_t};

use crate::status::{Failure, Outcome, cuda, require};

/// One with 32 lanes, as the GPU underneath has.
pub(crate) const ARCHITECTURE: &str = "gfx1030";

const DEVICES: c_int = 2;

/// The address of the primary context.
static CONTEXT: OnceLock<usize> = OnceLock::new();

/// For each device, whether it has been given access to the other.
static PEER_ACCESS: [AtomicBool; 2] = [const { AtomicBool::new(false) }; 2];

thread_local! {
    static CURRENT: Cell<Option<c_int>> = const { Cell::new(None) };
}

/// The major and minor version of the ROCm that this plays: 6.3, or what `HIP_ON_CUDA_RELEASE` says.
pub(crate) fn release() -> Outcome<[c_int; 2]> {
    let text = std::env::var("HIP_ON_CUDA_RELEASE").unwrap_or("6.3".to_owned());
    let parse = |(major, minor): (&str, &str)| Some([major.parse().ok()?, minor.parse().ok()?]);
    text.split_once('.')
        .and_then(parse)
        .ok_or(Failure::Refused("HIP_ON_CUDA_RELEASE should be like 6.2"))
}

/// The thread's device. Real HIP starts each thread on the first, which is right only by chance.
pub(crate) fn current() -> Outcome<c_int> {
    let device = CURRENT.get().ok_or(Failure::Refused("this thread has set no device"))?;
    let context = CONTEXT.get().ok_or(Failure::Code(hipError_t::hipErrorNotInitialized))?;
    // SAFETY: the context is retained, and never released.
    cuda(unsafe { sys::cuCtxSetCurrent(std::ptr::with_exposed_provenance_mut(*context)) })
        .map(|()| device)
}

pub(crate) fn require_current(device: c_int) -> Outcome {
    require(current()? == device, "the object is not of the current device")
}

pub(crate) fn has_peer_access(device: c_int) -> bool {
    PEER_ACCESS[device as usize].load(SeqCst)
}

fn exists(device: c_int) -> Outcome {
    if (0..DEVICES).contains(&device) {
        Ok(())
    } else {
        Err(Failure::Code(hipError_t::hipErrorInvalidDevice))
    }
}

pub(crate) fn cuda_attribute(attribute: Cuda) -> Outcome<c_int> {
    let mut value = 0;
    // SAFETY: the pointer is to a local.
    cuda(unsafe { sys::cuDeviceGetAttribute(&raw mut value, attribute, 0) }).map(|()| value)
}

export! {
    fn hipInit(flags: c_uint) {
        require(flags == 0, "the flags must be zero")?;
        if !sys::is_culib_present() {
            return Err(Failure::Code(hipError_t::hipErrorNoDevice));
        }
        let mut context = null_mut();
        cuda(sys::cuInit(0)).and_then(|()| cuda(sys::cuDevicePrimaryCtxRetain(&raw mut context, 0)))?;
        CONTEXT.get_or_init(|| context.expose_provenance());
        Ok(())
    }

    fn hipRuntimeGetVersion(version: *mut c_int) {
        release().map(|[major, minor]| version.write(major * 10_000_000 + minor * 100_000))
    }

    fn hipGetDeviceCount(count: *mut c_int) {
        count.write(DEVICES);
        Ok(())
    }

    fn hipSetDevice(device: c_int) {
        exists(device).map(|()| CURRENT.set(Some(device)))
    }

    fn hipDeviceGetName(name: *mut c_char, len: c_int, device: hipDevice_t) {
        exists(device).and_then(|()| cuda(sys::cuDeviceGetName(name, len, 0)))
    }

    fn hipDeviceTotalMem(bytes: *mut usize, device: hipDevice_t) {
        exists(device).and_then(|()| cuda(sys::cuDeviceTotalMem_v2(bytes, 0)))
    }

    fn hipMemGetInfo(free: *mut usize, total: *mut usize) {
        current().and_then(|_| cuda(sys::cuMemGetInfo_v2(free, total)))
    }

    fn hipDeviceGetAttribute(value: *mut c_int, attribute: hipDeviceAttribute_t, device: c_int) {
        use hipDeviceAttribute_t::*;
        exists(device)?;
        value.write(cuda_attribute(match attribute {
            hipDeviceAttributeMaxBlockDimX => Cuda::CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X,
            hipDeviceAttributeMaxBlockDimY => Cuda::CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y,
            hipDeviceAttributeMaxBlockDimZ => Cuda::CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z,
            hipDeviceAttributeMaxThreadsPerBlock => Cuda::CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK,
            hipDeviceAttributeMaxSharedMemoryPerBlock => Cuda::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK,
            hipDeviceAttributeMultiprocessorCount => Cuda::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT,
            hipDeviceAttributeWarpSize => Cuda::CU_DEVICE_ATTRIBUTE_WARP_SIZE,
            _ => return Err(Failure::Refused("this attribute is not forwarded")),
        })?);
        Ok(())
    }

    fn hipGetDeviceProperties(properties: *mut hipDeviceProp_t, device: c_int) {
        exists(device)?;
        properties.write_bytes(0, 1);
        let name = (&raw mut (*properties).gcnArchName).cast::<u8>();
        name.copy_from(ARCHITECTURE.as_ptr(), ARCHITECTURE.len());
        Ok(())
    }

    fn hipDeviceCanAccessPeer(possible: *mut c_int, device: c_int, peer: c_int) {
        exists(device).and(exists(peer)).map(|()| possible.write((device != peer).into()))
    }

    fn hipDeviceEnablePeerAccess(peer: c_int, flags: c_uint) {
        let device = exists(peer).and(current())?;
        require(flags == 0 && peer != device, "the flags must be zero, and the peer another device")?;
        match PEER_ACCESS[device as usize].swap(true, SeqCst) {
            true => Err(Failure::Code(hipError_t::hipErrorPeerAccessAlreadyEnabled)),
            false => Ok(()),
        }
    }
}
