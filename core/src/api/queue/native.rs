//! What a queue does with native code, and with the memory and the streams of other code.

use bytemuck::Pod;

use super::Queue;
use crate::api::buffer::Buffer;
use crate::api::closure::Outcome;
use crate::api::event::Event;
use crate::api::native::{Access, ForeignMemory, Memory, Stream};
use crate::error::Result;

impl Queue {
    /// Lets native code, such as a vendor's library, enqueue work on the driver's stream.
    ///
    /// That work is one command called `name`, which is ordered by its `accesses` like any other.
    /// `enqueue` gets the stream and the memory of each access. It is called once, as soon as the
    /// command can be submitted, which may be later and on another thread; behind a failure it may
    /// not be called. An error or a panic in it fails the command.
    ///
    /// The device must support [`Capability::NativeCode`](crate::Capability::NativeCode).
    ///
    /// # Safety
    /// The work goes on that stream, and touches none of Anabranch's memory but the accesses, in the
    /// ways that they declare. It does not make the stream wait for the host. The closure keeps
    /// neither the stream nor the addresses, and neither calls Anabranch nor drops its handles.
    #[track_caller]
    pub unsafe fn native<const N: usize>(
        &self,
        name: &'static str,
        accesses: [Access; N],
        enqueue: impl FnMut(Stream, [Memory; N]) -> Outcome + Send + 'static,
    ) -> Result<Event> {
        // SAFETY: passed on to the caller.
        unsafe { self.now().native(name, accesses, enqueue) }
    }

    /// Like [`Queue::native`], and allowed while recording, so that a graph can hold a vendor's library.
    ///
    /// On CUDA 12.4 and later, `enqueue` is called with a stream that captures its work into the native graph, once for
    /// each copy of that graph. Elsewhere, or if the capture fails, it is called at each replay. It gets the memory of
    /// the graph that it runs in, also after `Change::buffer`, and lives as long as the graphs and their replays do.
    /// Outside a recording, it lives until its work has completed.
    ///
    /// # Safety
    /// As for [`Queue::native`], for any number of calls. Each enqueues the same work, which may then run any number
    /// of times. So what the work uses besides its accesses stays valid for as long as the closure lives.
    #[track_caller]
    pub unsafe fn recordable_native<const N: usize>(
        &self,
        name: &'static str,
        accesses: [Access; N],
        enqueue: impl FnMut(Stream, [Memory; N]) -> Outcome + Send + 'static,
    ) -> Result<Event> {
        // SAFETY: passed on to the caller.
        unsafe { self.now().recordable_native(name, accesses, enqueue) }
    }

    /// A buffer of this queue's device whose `len` elements are memory of other code. Nothing is copied or enqueued.
    ///
    /// `owner` keeps the memory alive. It is dropped once the buffer, its clones and slices and all commands that use them
    /// are gone: at once if the memory is idle, and else within about 50 ms of that, on any thread. It is also dropped
    /// if the call fails, and never if the device is lost.
    ///
    /// Memory may be imported again as soon as its buffers are dropped. Commands on the new buffer follow those on the old.
    ///
    /// ```
    /// # use anabranch::prelude::*;
    /// use anabranch::native::ForeignMemory;
    ///
    /// let queue = Device::open("cpu")?.queue(Order::InOrder)?;
    /// let mut values = vec![1u32, 2, 3];
    /// let (memory, len) = (ForeignMemory::pointer(values.as_mut_ptr().cast()), values.len());
    /// // SAFETY: the vector has these elements, and is given away.
    /// let buffer = unsafe { queue.import::<u32>(memory, len, values) }?;
    /// assert_eq!(queue.read(&buffer)?, [1, 2, 3]);
    /// # Ok::<(), anabranch::Error>(())
    /// ```
    ///
    /// # Safety
    /// The memory is of the kind that the device's backend takes, has `len` initialised elements, and stays valid until
    /// `owner` is dropped. It may be written, unless it is [read-only](ForeignMemory::read_only).
    ///
    /// Every other use of it that conflicts with a command ends before that command starts, or starts after it has
    /// completed. [`Queue::acquire`] and [`Queue::release`] see to that, as do the host's waits. That includes commands on a
    /// buffer whose exported memory this is, and any that are made later from a `Call` with an earlier import.
    ///
    /// # Errors
    /// [`Error::WrongDevice`](crate::Error::WrongDevice) or [`Error::InvalidArgument`](crate::Error::InvalidArgument) where
    /// the driver can tell that the memory is not the device's, or is too short. [`Error::Layout`](crate::Error::Layout) if
    /// it is not aligned for `T`. [`Error::ImportedTwice`](crate::Error::ImportedTwice) if it overlaps an import that the
    /// program still has. [`Error::Unsupported`](crate::Error::Unsupported) on Vulkan.
    #[track_caller]
    pub unsafe fn import<T: Pod>(
        &self,
        memory: ForeignMemory,
        len: usize,
        owner: impl Send + 'static,
    ) -> Result<Buffer<T>> {
        // SAFETY: passed on to the caller.
        unsafe { self.now().import(memory, len, Box::new(owner)) }
    }

    /// A command that stands for all that other code has enqueued on `stream` so far, and has `accesses`.
    ///
    /// So later commands that conflict with those accesses follow that work, as does all that follows the command by queue
    /// order or by its event. The device does the waiting, and the host does not.
    ///
    /// # Safety
    /// The stream is a live one of this queue's device, and is not being captured. Its work so far does not wait for
    /// the host.
    #[track_caller]
    pub unsafe fn acquire(
        &self,
        stream: Stream,
        accesses: impl IntoIterator<Item = Access>,
    ) -> Result<Event> {
        // SAFETY: passed on to the caller.
        unsafe { self.now().acquire(stream, accesses) }
    }

    /// A command with `accesses`, for which all that other code enqueues on `stream` from now on waits.
    ///
    /// So that work follows the commands that conflict with those accesses, and on an in-order queue all so far. It
    /// runs even if one of those fails, which the event and [`Queue::finish`] report.
    ///
    /// The device does the waiting. The call itself waits only for what the driver cannot see: a host task, a command of
    /// another device, or a copy or a loop that a thread of the library runs.
    ///
    /// # Safety
    /// The stream is a live one of this queue's device, and is not being captured.
    ///
    /// # Errors
    /// [`Error::Held`](crate::Error::Held) if it would follow a user event that is not complete.
    #[track_caller]
    pub unsafe fn release(
        &self,
        stream: Stream,
        accesses: impl IntoIterator<Item = Access>,
    ) -> Result<Event> {
        // SAFETY: passed on to the caller.
        unsafe { self.now().release(stream, accesses) }
    }

    /// Like [`Queue::release`], for code that has no stream: it blocks until a command with `accesses` has completed, and
    /// returns that command's failure. Every device takes it.
    #[track_caller]
    pub fn release_to_host(&self, accesses: impl IntoIterator<Item = Access>) -> Result<()> {
        self.now().release_to_host(accesses)
    }

    /// On CUDA and HIP, a stream of the queue's own, for a producer that orders its work by making the consumer's stream
    /// wait. [`Queue::acquire`] of that stream then follows the producer. It lives until the process ends.
    pub fn native_stream(&self) -> Option<Stream> {
        self.state.scheduler.streams.first.handle().map(Stream)
    }
}
