//! An operation as the parameters of a graph's node.

use std::ptr::null_mut;

use anabranch_core::backend::{Handle, Rows};
use anabranch_core::gpu::{Direction, RawOp};

use crate::sys;

pub(crate) fn on_device(address: Handle) -> sys::DeviceAddress {
    address.0.addr() as u64
}

pub(crate) enum Node {
    Kernel(sys::KernelNodeParams),
    Memset(sys::MemsetParams),
    Memcpy(sys::Memcpy3D),
}

impl From<RawOp<'_>> for Node {
    fn from(op: RawOp<'_>) -> Self {
        match op {
            RawOp::Launch { function, grid, shared, extra } => {
                Self::Kernel(sys::KernelNodeParams {
                    func: function.0,
                    gridDimX: grid.groups[0],
                    gridDimY: grid.groups[1],
                    gridDimZ: grid.groups[2],
                    blockDimX: grid.group_size[0],
                    blockDimY: grid.group_size[1],
                    blockDimZ: grid.group_size[2],
                    sharedMemBytes: shared,
                    kernelParams: null_mut(),
                    extra,
                    kern: null_mut(),
                    ctx: null_mut(),
                })
            }
            RawOp::Fill { to, pattern, count } => Self::Memset(sys::MemsetParams {
                dst: on_device(to),
                pitch: 0,
                value: pattern.value(),
                elementSize: pattern.size() as u32,
                width: count,
                height: 1,
            }),
            RawOp::Copy { direction, from, to, size } => Self::Memcpy(copy(
                direction,
                [from, to],
                Rows { width: size, count: 1, pitches: [0; 2] },
            )),
        }
    }
}

pub(crate) fn copy(direction: Direction, [from, to]: [Handle; 2], rows: Rows) -> sys::Memcpy3D {
    // Of a side's two addresses, the driver reads the one of this kind.
    let kind = |on_host: bool| {
        if on_host { sys::CU_MEMORYTYPE_HOST } else { sys::CU_MEMORYTYPE_DEVICE }
    };
    sys::Memcpy3D {
        srcXInBytes: 0,
        srcY: 0,
        srcZ: 0,
        srcLOD: 0,
        srcMemoryType: kind(direction == Direction::Upload),
        srcHost: from.0,
        srcDevice: on_device(from),
        srcArray: null_mut(),
        reserved0: null_mut(),
        srcPitch: rows.pitches[0],
        srcHeight: 0,
        dstXInBytes: 0,
        dstY: 0,
        dstZ: 0,
        dstLOD: 0,
        dstMemoryType: kind(direction == Direction::Download),
        dstHost: to.0,
        dstDevice: on_device(to),
        dstArray: null_mut(),
        reserved1: null_mut(),
        dstPitch: rows.pitches[1],
        dstHeight: 0,
        WidthInBytes: rows.width,
        Height: rows.count,
        Depth: 1,
    }
}
