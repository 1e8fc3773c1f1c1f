//! The drivers' own calls, for the baselines. Nothing here is checked or tracked.

mod cuda;
mod opencl;

use anabranch::Pod;

pub(crate) use cuda::Cuda;
pub(crate) use opencl::OpenCl;

use crate::Result;

/// The baselines' kernels, in what CUDA C and OpenCL C share once a few words are defined.
pub(crate) const KERNELS: &str = include_str!("kernels.h");

/// An argument of a kernel.
pub(crate) enum Value<'a, M> {
    Memory(&'a M),
    Int(usize),
    Float(f32),
}

/// The number of groups, and of items in a group, along x and y.
pub(crate) type Shape = [[usize; 2]; 2];

/// One device of a driver. Memory is freed when dropped, and all else when the process ends.
///
/// Each `unsafe` method requires that what it touches is in bounds, lives until the stream has been
/// waited for, and is ordered after all that conflicts with it.
pub(crate) trait Raw: Sync {
    type Stream: Copy + Send;
    type Event;
    type Memory: Send;
    type Program: Copy + Sync;
    /// A kernel with its arguments and its shape, which are so set only once.
    type Launch: Send;

    /// Lets this thread use the device.
    fn enter(&self) -> Result {
        Ok(())
    }

    fn stream(&self) -> Result<Self::Stream>;

    fn event(&self) -> Result<Self::Event>;

    /// Memory that exists by the time that this returns.
    fn allocate(&self, bytes: usize) -> Result<Self::Memory>;

    /// Zeroed page-locked memory.
    fn pinned(&self, len: usize) -> Result<&'static mut [u32]>;

    fn compile(&self, text: &str) -> Result<Self::Program>;

    fn bind(
        &self,
        program: Self::Program,
        entry: &str,
        arguments: &[Value<'_, Self::Memory>],
        shape: Shape,
    ) -> Result<Self::Launch>;

    unsafe fn launch(
        &self,
        stream: Self::Stream,
        launch: &Self::Launch,
        waits: &[Self::Event],
        signal: Option<&mut Self::Event>,
    ) -> Result;

    /// Starts a copy to byte `at` of `to`.
    unsafe fn write(
        &self,
        stream: Self::Stream,
        from: &[u8],
        to: &Self::Memory,
        at: usize,
    ) -> Result;

    /// Starts a copy from byte `at` of `from`.
    unsafe fn read(
        &self,
        stream: Self::Stream,
        from: &Self::Memory,
        at: usize,
        to: &mut [u8],
    ) -> Result;

    /// Sees to it that what a stream has starts.
    fn flush(&self, _: Self::Stream) -> Result {
        Ok(())
    }

    fn finish(&self, stream: Self::Stream) -> Result;

    /// New memory with a copy of `data`.
    fn upload<T: Pod>(&self, stream: Self::Stream, data: &[T]) -> Result<Self::Memory> {
        let memory = self.allocate(size_of_val(data))?;
        // SAFETY: the memory is new and of this size, and the copy is waited for.
        unsafe { self.write(stream, bytemuck::cast_slice(data), &memory, 0) }?;
        self.finish(stream).map(|()| memory)
    }

    /// The first `len` elements of `memory`, once all that `stream` has is done.
    unsafe fn download<T: Pod>(
        &self,
        stream: Self::Stream,
        memory: &Self::Memory,
        len: usize,
    ) -> Result<Vec<T>> {
        let mut elements = vec![T::zeroed(); len];
        // SAFETY: the copy is waited for; the caller vouches for the memory.
        unsafe { self.read(stream, memory, 0, bytemuck::cast_slice_mut(&mut elements)) }?;
        self.finish(stream).map(|()| elements)
    }
}
