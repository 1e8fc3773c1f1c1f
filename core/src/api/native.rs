//! What `Queue::native` takes, and what it gives to native code.

use std::cell::RefCell;
use std::ffi::c_void;
use std::fmt;

use bytemuck::Pod;

use super::buffer::Buffer;
use super::closure::{Outcome, attempt};
use crate::backend::{Address, Handle};
use crate::memory::{self, Accesses};
use crate::order::Mode;
use crate::schedule::Work;

/// A buffer that native code uses, from [`reads`] or [`writes`].
#[must_use]
pub struct Access(memory::Access, Memory);

/// Declares that native code reads `buffer`.
pub fn reads<T: Pod>(buffer: &Buffer<T>) -> Access {
    Access(buffer.region.access::<T>("reads", Mode::Read), Memory(buffer.address()))
}

/// Declares that native code writes `buffer`, and may read it too.
pub fn writes<T: Pod>(buffer: &Buffer<T>) -> Access {
    Access(buffer.region.access::<T>("writes", Mode::ReadWrite), Memory(buffer.address()))
}

impl fmt::Debug for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}({:?})", self.0.name, self.0.footprint.span())
    }
}

/// An in-order stream of the driver's.
#[derive(Clone, Copy, Debug)]
pub struct Stream(Handle);

impl Stream {
    /// The `CUstream`, whose context is current; the `hipStream_t`, whose device is; or the `cl_command_queue`.
    pub fn handle(self) -> *mut c_void {
        self.0.0
    }
}

/// Where a buffer is. That of an empty one must not be used.
#[derive(Clone, Copy, Debug)]
pub struct Memory(Address);

impl Memory {
    /// On CUDA and HIP, the address of its first element on the device. On OpenCL it means nothing.
    pub fn pointer(self) -> *mut c_void {
        self.0.pointer().0
    }

    /// On OpenCL, the `cl_mem` that it is a part of.
    pub fn handle(self) -> *mut c_void {
        self.0.block.0
    }

    /// On OpenCL, where it starts in that `cl_mem`, in bytes.
    pub fn offset(self) -> usize {
        self.0.offset
    }
}

/// The accesses and the work of a native command.
///
/// The closure is called under a stream's lock. It is `FnMut` so that what it owns is not dropped there.
pub(super) fn prepare<const N: usize>(
    accesses: [Access; N],
    mut enqueue: impl FnMut(Stream, [Memory; N]) -> Outcome + Send + 'static,
) -> (Accesses, Work<'static>) {
    let memory = accesses.each_ref().map(|access| access.1);
    let work = move |stream: Handle| attempt(|| enqueue(Stream(stream), memory));
    let accesses = accesses.into_iter().map(|access| access.0).collect();
    (accesses, Work::Native(RefCell::new(Box::new(work))))
}
