//! Keeps the numbers in fills and copies small.
//!
//! NVIDIA's driver fills with 32-bit sizes and offsets. Beyond 2 GiB it hangs, stops short or loses the device.

use anabranch_core::backend::{Address, DriverResult, Op};

use crate::sub_buffer::SubBuffer;

/// The most bytes in one fill or copy.
const PIECE: usize = 1 << 30;

/// The first piece of an operation that has several, and the rest.
pub(crate) fn split(op: Op<'_>) -> Option<[Op<'_>; 2]> {
    let (Op::Fill { size, .. } | Op::Copy { size, .. }) = op else { return None };
    let part = |at: usize, size: usize| {
        let on = |start: Address| Address { offset: start.offset + at, ..start };
        match op {
            Op::Fill { to, pattern, .. } => Op::Fill { to: on(to), size, pattern },
            Op::Copy { from, to, .. } => Op::Copy { from: on(from), to: on(to), size },
            other => other,
        }
    };
    (size > PIECE).then(|| [part(0, PIECE), part(PIECE, size - PIECE)])
}

/// A multiple of any device's alignment for sub-buffers.
const ALIGNMENT: usize = 1 << 20;

/// The same position with a small offset, in a sub-buffer if need be, which must outlive the enqueueing.
///
/// # Safety
/// `size` bytes at `start` lie in a live buffer.
pub(crate) unsafe fn near(
    start: Address,
    size: usize,
) -> DriverResult<(Address, Option<SubBuffer>)> {
    if start.offset + size <= PIECE {
        return Ok((start, None));
    }
    let offset = start.offset % ALIGNMENT;
    // SAFETY: passed on to the caller.
    let part = unsafe {
        SubBuffer::new(Address { offset: start.offset - offset, ..start }, offset + size)
    }?;
    Ok((Address { block: part.0, offset }, Some(part)))
}
