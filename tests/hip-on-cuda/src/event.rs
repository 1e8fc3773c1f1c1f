//! Events, which here must be recorded before they are used, and not again while they are pending.

use std::ffi::c_uint;
use std::ptr::null_mut;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use cudarc::driver::sys::{self, CUevent, CUevent_flags, CUresult};
use hip_sys::hiprt::{hipEvent_t, hipEventDefault, hipEventDisableTiming, hipStream_t};

use crate::device::current;
use crate::status::{Outcome, cuda, require};
use crate::stream::{Object, Stream};

type Event = Object<(CUevent, AtomicBool)>;

/// # Safety
/// As for [`Object::get`].
unsafe fn recorded(event: hipEvent_t) -> Outcome<CUevent> {
    // SAFETY: passed on to the caller.
    let (event, is_recorded) = unsafe { Event::get(event) }?;
    require(is_recorded.load(SeqCst), "the event has never been recorded").map(|()| *event)
}

export! {
    fn hipEventCreateWithFlags(event: *mut hipEvent_t, flags: c_uint) {
        current()?;
        require([hipEventDefault, hipEventDisableTiming].contains(&flags), "these flags are not forwarded")?;
        let timed = flags == hipEventDefault;
        let flags = if timed { CUevent_flags::CU_EVENT_DEFAULT } else { CUevent_flags::CU_EVENT_DISABLE_TIMING };
        let mut new = null_mut();
        cuda(sys::cuEventCreate(&raw mut new, flags as c_uint))?;
        Event::create((new, AtomicBool::new(false))).map(|new| event.write(new))
    }

    fn hipEventRecord(event: hipEvent_t, stream: hipStream_t) {
        let ((event, is_recorded), stream) = (Event::get(event)?, *Stream::get(stream)?);
        require(sys::cuEventQuery(*event) != CUresult::CUDA_ERROR_NOT_READY, "the event is still pending")?;
        cuda(sys::cuEventRecord(*event, stream)).map(|()| is_recorded.store(true, SeqCst))
    }

    fn hipStreamWaitEvent(stream: hipStream_t, event: hipEvent_t, flags: c_uint) {
        require(flags == 0, "the flags must be zero")?;
        cuda(sys::cuStreamWaitEvent(*Stream::get(stream)?, recorded(event)?, 0))
    }

    fn hipEventQuery(event: hipEvent_t) {
        cuda(sys::cuEventQuery(recorded(event)?))
    }

    fn hipEventSynchronize(event: hipEvent_t) {
        cuda(sys::cuEventSynchronize(recorded(event)?))
    }

    fn hipEventElapsedTime(milliseconds: *mut f32, start: hipEvent_t, end: hipEvent_t) {
        cuda(sys::cuEventElapsedTime(milliseconds, recorded(start)?, recorded(end)?))
    }
}
