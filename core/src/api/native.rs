//! What `Queue::native` takes, and what it gives to native code.

use std::cell::RefCell;
use std::ffi::c_void;
use std::fmt;

use bytemuck::Pod;

use super::buffer::Buffer;
use super::closure::{Outcome, attempt};
use crate::backend::{Address, Handle};
use crate::memory;
use crate::order::Mode;
use crate::schedule::Work;

/// A buffer that native code uses, from [`reads`] or [`writes`].
#[must_use]
pub struct Access(pub(super) memory::Access);

/// Declares that native code reads `buffer`.
pub fn reads<T: Pod>(buffer: &Buffer<T>) -> Access {
    Access(buffer.region.access::<T>("reads", Mode::Read))
}

/// Declares that native code writes `buffer`, and may read it too.
pub fn writes<T: Pod>(buffer: &Buffer<T>) -> Access {
    Access(buffer.region.access::<T>("writes", Mode::ReadWrite))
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

/// The work of a native command, which has `N` accesses.
///
/// The closure is called under a stream's lock. It is `FnMut` so that what it owns is not dropped there.
pub(super) fn work<const N: usize>(
    accesses: &[memory::Access],
    mut enqueue: impl FnMut(Stream, [Memory; N]) -> Outcome + Send + 'static,
) -> Work<'static> {
    let memory = std::array::from_fn(|index| Memory(accesses[index].address()));
    let work = move |stream: Handle| attempt(|| enqueue(Stream(stream), memory));
    Work::Native(RefCell::new(Box::new(work)))
}
