//! What Anabranch shares with native code: the driver's streams, and where memory is.

use std::ffi::c_void;
use std::fmt;

use bytemuck::Pod;

use super::buffer::Buffer;
use super::buffer::sealed::Sealed;
use super::closure::{Outcome, attempt};
use super::view::BufferView;
use crate::backend::{Address, Handle};
use crate::command::NativeClosure;
use crate::info::DeviceSpec;
use crate::memory::{self, Region};
use crate::order::Mode;

/// A buffer that native code uses, from [`reads`] or [`writes`]; or a view, from [`reads_view`] or [`writes_view`].
#[must_use]
pub struct Access(pub(super) memory::Access);

/// Declares that native code reads `buffer`.
pub fn reads<T: Pod>(buffer: &Buffer<T>) -> Access {
    Access(buffer.access("reads", Mode::Read))
}

/// Declares that native code writes `buffer`, and may read it too.
pub fn writes<T: Pod>(buffer: &Buffer<T>) -> Access {
    Access(buffer.access("writes", Mode::ReadWrite))
}

/// Like [`reads`], for the elements of a view.
pub fn reads_view<T: Pod, const N: usize>(view: &BufferView<T, N>) -> Access {
    Access(view.access("reads", Mode::Read))
}

/// Like [`writes`], for the elements of a view.
pub fn writes_view<T: Pod, const N: usize>(view: &BufferView<T, N>) -> Access {
    Access(view.access("writes", Mode::ReadWrite))
}

impl fmt::Debug for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}({:?})", self.0.name, self.0.footprint.span())
    }
}

/// A stream of the driver's.
#[derive(Clone, Copy, Debug)]
pub struct Stream(pub(super) Handle);

impl Stream {
    /// A `CUstream`, a `hipStream_t` or a `cl_command_queue` of other code. On CUDA and HIP, null is the default stream.
    pub fn from_handle(handle: *mut c_void) -> Self {
        Self(Handle(handle))
    }

    /// The `CUstream`, the `hipStream_t` or the `cl_command_queue`. That of `Queue::native` is in-order, and its device
    /// is current.
    pub fn handle(self) -> *mut c_void {
        self.0.0
    }
}

/// Where a buffer or a view starts. That of an empty one must not be used.
#[derive(Clone, Copy, Debug)]
pub struct Memory(Address);

impl Memory {
    /// On CUDA, HIP and `cpu`, the address of its first element. On OpenCL it means nothing.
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

/// Where memory of other code starts, for `Queue::import`.
#[derive(Clone, Copy, Debug)]
pub struct ForeignMemory {
    pub(super) start: Address,
    pub(super) is_read_only: bool,
}

impl ForeignMemory {
    /// An address: of device memory for CUDA and HIP, and of ordinary memory for `cpu`.
    pub fn pointer(first: *mut c_void) -> Self {
        Self::cl_mem(first, 0)
    }

    /// So many bytes into a `cl_mem`, for OpenCL.
    pub fn cl_mem(buffer: *mut c_void, offset: usize) -> Self {
        Self { start: Address { block: Handle(buffer), offset }, is_read_only: false }
    }

    /// The same memory, for a buffer that refuses every command which would write it.
    #[must_use]
    pub fn read_only(self) -> Self {
        Self { is_read_only: true, ..self }
    }
}

/// Keeps the memory of a buffer or a view alive for other code, from [`Buffer::export`] or [`BufferView::export`].
#[derive(Clone)]
pub struct Export(pub(super) Region, pub(super) DeviceSpec);

impl Export {
    /// Where the first element is.
    pub fn memory(&self) -> Memory {
        Memory(self.0.address())
    }

    /// The device that has the memory.
    pub fn device(&self) -> DeviceSpec {
        self.1
    }

    /// Whether the memory was imported as read-only.
    pub fn is_read_only(&self) -> bool {
        self.0.allocation().is_read_only()
    }
}

impl fmt::Debug for Export {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Export({} bytes at {:?})", self.0.bytes.len(), self.memory())
    }
}

/// The user's closure, for a command with `N` accesses.
pub(super) fn closure<const N: usize>(
    mut enqueue: impl FnMut(Stream, [Memory; N]) -> Outcome + Send + 'static,
) -> NativeClosure {
    NativeClosure::new(move |stream: Handle, starts: &[Address]| {
        attempt(|| enqueue(Stream(stream), std::array::from_fn(|index| Memory(starts[index]))))
    })
}
