//! Memory, with a record of who may reach which bytes.

use std::collections::BTreeMap;
use std::ffi::{c_int, c_uchar, c_uint, c_ushort, c_void};
use std::ptr::without_provenance_mut;

use cudarc::driver::sys::{self, CUdeviceptr};
use hip_sys::hiprt::{
    hipDeviceptr_t, hipHostMallocCoherent, hipHostMallocMapped, hipHostMallocPortable,
    hipHostRegisterPortable, hipMemcpyKind, hipPointer_attribute, hipStream_t,
};
use parking_lot::Mutex;

use crate::device::{current, has_peer_access};
use crate::status::{Failure, Outcome, cuda, require};
use crate::stream::Stream;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Device(c_int),
    Pinned,
    Registered,
}

/// The size and kind of each block, by its address.
static BLOCKS: Mutex<BTreeMap<usize, (usize, Kind)>> = Mutex::new(BTreeMap::new());

fn add(address: *mut c_void, size: usize, kind: Kind) {
    BLOCKS.lock().insert(address.addr(), (size, kind));
}

fn remove(address: *mut c_void, kind: Kind) -> Outcome {
    current()?;
    require(
        BLOCKS.lock().remove(&address.addr()).is_some_and(|(_, known)| known == kind),
        "it is no block of this kind",
    )
}

/// Checks that the current device may use `size` bytes, on the host or on a device as said.
pub(crate) fn reach(address: *const c_void, size: usize, on_device: bool) -> Outcome<CUdeviceptr> {
    let (device, blocks) = (current()?, BLOCKS.lock());
    let block = blocks.range(..=address.addr()).next_back();
    let (_, (_, kind)) = block
        .filter(|(start, (len, _))| address.addr() + size <= *start + len)
        .ok_or(Failure::Refused(
            "the range is pageable, so the call would block, or it is out of bounds",
        ))?;
    require(
        matches!(kind, Kind::Device(_)) == on_device,
        "the memory is not of the kind that was given",
    )?;
    let is_foreign = matches!(kind, Kind::Device(owner) if *owner != device);
    require(!is_foreign || has_peer_access(device), "peer access has not been enabled")?;
    Ok(address.addr() as CUdeviceptr)
}

/// Checks a copy, and gives its destination and its source.
pub(crate) fn check_copy(
    to: *mut c_void,
    from: *const c_void,
    size: usize,
    kind: hipMemcpyKind,
) -> Outcome<[CUdeviceptr; 2]> {
    let [from_device, to_device] = match kind {
        hipMemcpyKind::hipMemcpyHostToDevice => [false, true],
        hipMemcpyKind::hipMemcpyDeviceToHost => [true, false],
        hipMemcpyKind::hipMemcpyDeviceToDevice => [true, true],
        _ => return Err(Failure::Refused("this kind of copy may block")),
    };
    let (to, from) = (reach(to, size, to_device)?, reach(from, size, from_device)?);
    require(to.abs_diff(from) >= size as u64, "the ranges overlap").map(|()| [to, from])
}

export! {
    fn hipMalloc(address: *mut *mut c_void, size: usize) {
        let (device, mut new) = (current()?, 0);
        cuda(sys::cuMemAlloc_v2(&raw mut new, size))?;
        address.write(without_provenance_mut(new as usize));
        add(*address, size, Kind::Device(device));
        Ok(())
    }

    fn hipFree(address: *mut c_void) {
        remove(address, Kind::Device(current()?))?;
        // As HIP's does.
        cuda(sys::cuCtxSynchronize()).and(cuda(sys::cuMemFree_v2(address.addr() as CUdeviceptr)))
    }

    fn hipPointerGetAttribute(value: *mut c_void, attribute: hipPointer_attribute, address: hipDeviceptr_t) {
        require(attribute == hipPointer_attribute::HIP_POINTER_ATTRIBUTE_DEVICE_ORDINAL, "this attribute is not forwarded")?;
        match BLOCKS.lock().range(..=address.addr()).next_back() {
            Some((start, &(len, Kind::Device(owner)))) if address.addr() < start + len => {
                value.cast::<c_int>().write(owner);
                Ok(())
            }
            _ => cuda(sys::CUresult::CUDA_ERROR_INVALID_VALUE),
        }
    }

    fn hipHostMalloc(address: *mut *mut c_void, size: usize, flags: c_uint) {
        current()?;
        let wanted = hipHostMallocPortable | hipHostMallocMapped | hipHostMallocCoherent;
        require(flags == wanted, "only with these flags do all GPUs and the host surely see the same bytes")?;
        let flags = sys::CU_MEMHOSTALLOC_PORTABLE | sys::CU_MEMHOSTALLOC_DEVICEMAP;
        cuda(sys::cuMemHostAlloc(address, size, flags)).map(|()| add(*address, size, Kind::Pinned))
    }

    fn hipHostFree(address: *mut c_void) {
        remove(address, Kind::Pinned).and_then(|()| cuda(sys::cuMemFreeHost(address)))
    }

    fn hipHostRegister(address: *mut c_void, size: usize, flags: c_uint) {
        current()?;
        require(flags == hipHostRegisterPortable, "the memory would be pinned for one device only")?;
        require(!BLOCKS.lock().contains_key(&address.addr()), "the memory is pinned already")?;
        cuda(sys::cuMemHostRegister_v2(address, size, sys::CU_MEMHOSTREGISTER_PORTABLE))
            .map(|()| add(address, size, Kind::Registered))
    }

    fn hipHostUnregister(address: *mut c_void) {
        remove(address, Kind::Registered).and_then(|()| cuda(sys::cuMemHostUnregister(address)))
    }

    fn hipMemcpyAsync(to: *mut c_void, from: *const c_void, size: usize, kind: hipMemcpyKind, stream: hipStream_t) {
        let [to, from] = check_copy(to, from, size, kind)?;
        cuda(sys::cuMemcpyAsync(to, from, size, *Stream::get(stream)?))
    }

    fn hipMemcpy2DAsync(to: *mut c_void, to_pitch: usize, from: *const c_void, from_pitch: usize, width: usize, height: usize, kind: hipMemcpyKind, stream: hipStream_t) {
        require(height > 0 && (1..=to_pitch.min(from_pitch)).contains(&width), "the rows are empty or overlap")?;
        let (last, stream) = (height - 1, Stream::get(stream)?);
        check_copy(to.wrapping_byte_add(last * to_pitch), from.wrapping_byte_add(last * from_pitch), width, kind)?;
        let ([to, from], unified) = (check_copy(to, from, width, kind)?, sys::CUmemorytype::CU_MEMORYTYPE_UNIFIED);
        let rows = sys::CUDA_MEMCPY2D {
            srcXInBytes: 0, srcY: 0, srcMemoryType: unified, srcHost: std::ptr::null(), srcDevice: from, srcArray: std::ptr::null_mut(), srcPitch: from_pitch,
            dstXInBytes: 0, dstY: 0, dstMemoryType: unified, dstHost: std::ptr::null_mut(), dstDevice: to, dstArray: std::ptr::null_mut(), dstPitch: to_pitch,
            WidthInBytes: width, Height: height,
        };
        cuda(sys::cuMemcpy2DAsync_v2(&raw const rows, *stream))
    }

    fn hipMemsetD8Async(to: hipDeviceptr_t, value: c_uchar, count: usize, stream: hipStream_t) {
        cuda(sys::cuMemsetD8Async(reach(to, count, true)?, value, count, *Stream::get(stream)?))
    }

    fn hipMemsetD16Async(to: hipDeviceptr_t, value: c_ushort, count: usize, stream: hipStream_t) {
        cuda(sys::cuMemsetD16Async(reach(to, 2 * count, true)?, value, count, *Stream::get(stream)?))
    }

    fn hipMemsetD32Async(to: hipDeviceptr_t, value: c_int, count: usize, stream: hipStream_t) {
        let to = reach(to, 4 * count, true)?;
        cuda(sys::cuMemsetD32Async(to, value.cast_unsigned(), count, *Stream::get(stream)?))
    }
}
