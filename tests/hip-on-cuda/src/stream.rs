//! Streams, each of one device.

use std::ffi::{c_int, c_uint};
use std::ptr::null_mut;

use cudarc::driver::sys::{self, CUstream, CUstream_flags};
use hip_sys::hiprt::{hipStream_t, hipStreamNonBlocking};

use crate::device::{current, require_current};
use crate::status::{Failure, Outcome, cuda, require};

/// One of CUDA's objects, and the device that made it. It is never freed.
pub(crate) struct Object<T> {
    pub(crate) inner: T,
    pub(crate) device: c_int,
}

impl<T> Object<T> {
    pub(crate) fn create<Opaque>(inner: T) -> Outcome<*mut Opaque> {
        Ok(Box::into_raw(Box::new(Self { inner, device: current()? })).cast())
    }

    /// The object, which must be of the current device.
    ///
    /// # Safety
    /// The handle is null, or from [`Object::create`] for this type.
    pub(crate) unsafe fn get<'a, Opaque>(handle: *mut Opaque) -> Outcome<&'a T> {
        // SAFETY: passed on to the caller.
        let object = unsafe { handle.cast::<Self>().as_ref() };
        let object = object
            .ok_or(Failure::Refused("the handle is null, which for a stream synchronises"))?;
        require_current(object.device).map(|()| &object.inner)
    }
}

pub(crate) type Stream = Object<CUstream>;

export! {
    fn hipDeviceGetStreamPriorityRange(least: *mut c_int, greatest: *mut c_int) {
        least.write(1);
        greatest.write(-1);
        current().map(drop)
    }

    fn hipStreamCreateWithPriority(stream: *mut hipStream_t, flags: c_uint, priority: c_int) {
        current()?;
        require(flags == hipStreamNonBlocking, "the stream would synchronise with the null stream")?;
        require((-1..=1).contains(&priority), "the priority is out of range")?;
        let (mut new, flags) = (null_mut(), CUstream_flags::CU_STREAM_NON_BLOCKING as c_uint);
        cuda(sys::cuStreamCreateWithPriority(&raw mut new, flags, priority))?;
        Stream::create(new).map(|new| stream.write(new))
    }
}
