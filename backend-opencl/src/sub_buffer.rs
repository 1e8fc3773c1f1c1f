//! A part of a buffer, as a buffer of its own.

use std::ptr::from_ref;

use anabranch_core::backend::{Address, DriverResult, Handle};
use cl3::memory::{CL_BUFFER_CREATE_TYPE_REGION, cl_buffer_region, create_sub_buffer};

use crate::library::{cl, failed};

/// One reference to it. A command that has been enqueued keeps its own.
pub(crate) struct SubBuffer(pub(crate) Handle);

impl SubBuffer {
    /// # Safety
    /// The buffer is live.
    pub(crate) unsafe fn new(
        Address { block, offset }: Address,
        size: usize,
    ) -> DriverResult<Self> {
        let region = cl_buffer_region { origin: offset, size };
        // SAFETY: the region is what this type of creation reads; the caller vouches for the buffer.
        let part = unsafe {
            create_sub_buffer(block.0, 0, CL_BUFFER_CREATE_TYPE_REGION, from_ref(&region).cast())
        };
        part.map(|part| Self(Handle(part))).map_err(failed("clCreateSubBuffer"))
    }
}

impl Drop for SubBuffer {
    fn drop(&mut self) {
        // SAFETY: the reference is ours.
        let _ = unsafe { cl!(clReleaseMemObject(self.0.0)) };
    }
}
