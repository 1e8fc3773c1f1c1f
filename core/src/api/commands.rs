//! Validates and enqueues each kind of command.

use std::sync::Arc;

use bytemuck::Pod;
use parking_lot::Mutex;
use smallvec::smallvec;

use super::buffer::{Buffer, Storage};
use super::closure::Outcome;
use super::enqueue::After;
use super::event::Event;
use super::future::Reading;
use super::graph::Graph;
use super::host_task::{self, PinnedRanges};
use super::launch::Launch;
use super::native;
use super::request::Request;
use super::timestamp::Timestamp;
use crate::command::check_owner;
use crate::error::{CallSite, Error, Result};
use crate::host::HostJob;
use crate::info::{Capability, DeviceInfo, DeviceSpec};
use crate::memory::Accesses;
use crate::order::log::HostWait;
use crate::order::span::Kind;
use crate::order::{Mode, Role};
use crate::schedule::{Node, Work, reclaim, wait};
use crate::stream::Clock;
use crate::submit::{End, Route};

impl After<'_> {
    /// The queue's device.
    pub fn device(&self) -> DeviceSpec {
        self.device_info().spec()
    }

    /// That device's name and limits.
    pub fn device_info(&self) -> &DeviceInfo {
        &self.context().device.info
    }

    /// The same queue, with `events` added to the wait list.
    pub fn and<'e>(&self, events: impl IntoIterator<Item = &'e Event>) -> Self {
        let more = events.into_iter().map(|event| Arc::clone(&event.0));
        Self { waits: self.waits.iter().cloned().chain(more).collect(), ..*self }
    }

    /// Runs a kernel.
    #[track_caller]
    #[inline]
    pub fn launch(&self, launch: Launch) -> Result<Event> {
        self.request(CallSite::here(launch.call.source.name), Role::Plain, Request::Launch(launch))
    }

    /// Lets native code enqueue work on the driver's stream.
    ///
    /// # Safety
    /// As for `Queue::native`.
    #[track_caller]
    pub unsafe fn native<const N: usize>(
        &self,
        name: &'static str,
        accesses: [native::Access; N],
        enqueue: impl FnMut(native::Stream, [native::Memory; N]) -> Outcome + Send + 'static,
    ) -> Result<Event> {
        Error::unless_supported(self.device_info(), Capability::NativeCode)?;
        let (site, (accesses, work)) = (CallSite::here(name), native::prepare(accesses, enqueue));
        check_owner(self.context().device, site, &accesses)?;
        // SAFETY: the caller vouches for what the closure enqueues.
        self.enqueue(unsafe { Node::new(site, accesses, work) }?, Role::Plain, None)
    }

    /// Runs a closure on a thread of the library, with the pinned memory that it reads and writes.
    #[track_caller]
    pub fn host_task<R: PinnedRanges, W: PinnedRanges>(
        &self,
        reads: R,
        writes: W,
        task: impl for<'s> FnOnce(R::Slices<'s>, W::SlicesMut<'s>) -> Outcome + Send + 'static,
    ) -> Result<Event> {
        let (accesses, job) = host_task::prepare(&reads, &writes, task);
        // SAFETY: the task is lent just those accesses.
        let node = unsafe {
            Node::new(CallSite::here("host task"), accesses, Work::Host(job, Kind::HostTask))
        }?;
        self.enqueue(node, Role::HostTask, None)
    }

    /// Copies between two ranges of equal length, on any devices.
    #[track_caller]
    pub fn copy<T: Pod>(&self, from: &impl Storage<T>, to: &impl Storage<T>) -> Result<Event> {
        let (site, from, to) = (CallSite::here("copy"), from.region(), to.region());
        check_lengths(site, from.len::<T>(), to.len::<T>())?;
        let accesses = smallvec![
            from.access::<T>("source", Mode::Read),
            to.access::<T>("destination", Mode::Write)
        ];
        self.request(
            site,
            Role::Plain,
            Request::Copy(accesses, self.queue.peer_copies && self.recorder.is_none()),
        )
    }

    /// Sets every element of a buffer to `value`.
    #[track_caller]
    pub fn fill<T: Pod>(&self, buffer: &Buffer<T>, value: T) -> Result<Event> {
        self.fill_as(CallSite::here("fill"), Role::Plain, buffer, bytemuck::bytes_of(&value))
    }

    /// Copies a slice into a buffer of equal length.
    #[track_caller]
    pub fn write<T: Pod>(&self, buffer: &Buffer<T>, data: &[T]) -> Result<Event> {
        self.write_as(CallSite::here("write"), Role::Plain, buffer, data)
    }

    /// A new buffer with a copy of `data`.
    #[track_caller]
    pub fn upload<T: Pod>(&self, data: &[T]) -> Result<Buffer<T>> {
        self.refuse_if_recording(CallSite::here("upload"))?;
        let buffer = self.allocate(data.len())?;
        self.write_as(CallSite::here("upload"), Role::FirstContents, &buffer, data).map(|_| buffer)
    }

    /// A new buffer of `len` zeroed elements.
    #[track_caller]
    pub fn zeros<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        self.refuse_if_recording(CallSite::here("zeros"))?;
        self.scratch(len)
    }

    /// Blocks until a buffer's elements can be returned.
    #[track_caller]
    pub fn read<T: Pod>(&self, buffer: &Buffer<T>) -> Result<Vec<T>> {
        let mut elements = room_for(buffer)?;
        self.read_into(buffer, &mut elements).map(|()| elements)
    }

    /// Enqueues a read, and returns a future for the buffer's elements.
    #[track_caller]
    pub fn read_async<T: Pod + Send>(&self, buffer: &Buffer<T>) -> Result<Reading<T>> {
        let (site, elements) = (CallSite::here("read"), Arc::new(Mutex::new(room_for(buffer)?)));
        let accesses = self.own_access(site, buffer, Mode::Read)?;
        let (from, into, mut writers) = (End::new(&accesses[0]), Arc::clone(&elements), Vec::new());
        let copy = HostJob::copy(buffer.region.bytes.len(), move |job| {
            let mut into = into.lock();
            let bytes: &mut [u8] = bytemuck::cast_slice_mut(&mut into);
            let route =
                Route { from, size: bytes.len(), to: End::ordinary(bytes), peer_copies: false };
            // SAFETY: the job reads the whole buffer, which has the size of what is locked here.
            unsafe { route.relay(job) }
        });
        // SAFETY: the copy reads just that access.
        let node = unsafe { Node::new(site, accesses, Work::Host(copy, Kind::Pageable)) }?;
        Ok(Reading::new(self.enqueue(node, Role::Plain, Some(&mut writers))?, writers, elements))
    }

    /// Blocks until a buffer's elements have been copied into a slice of equal length.
    #[track_caller]
    pub fn read_into<T: Pod>(&self, buffer: &Buffer<T>, into: &mut [T]) -> Result<()> {
        let site = CallSite::here("read");
        check_lengths(site, buffer.len(), into.len())?;
        let work = Work::Read { from: buffer.address(), into: bytemuck::cast_slice_mut(into) };
        // SAFETY: the access is the whole of `buffer`, which has the size of `into`.
        let node = unsafe { Node::new(site, self.own_access(site, buffer, Mode::Read)?, work) }?;
        let (mut traced, mut writers) = (HostWait::begin(site), Vec::new());
        let event =
            self.enqueue(node, Role::Plain, Some(&mut writers)).inspect_err(|_| traced.cancel())?;
        traced.add(&event.0);
        wait::block(&event.0)?;
        // As with a guard, the host has now seen what these did.
        writers.iter().for_each(|writer| writer.stamp.observe());
        event.settle(true).map(drop)
    }

    /// Runs a graph as one command.
    #[track_caller]
    pub fn replay(&self, graph: &Graph) -> Result<Event> {
        let (command, device) = (CallSite::here("replay"), self.context().device);
        if graph.0.context.device != device {
            return Err(Error::WrongDevice {
                command,
                argument: "graph",
                owner: graph.device(),
                device: device.spec(),
            });
        }
        // SAFETY: the batch is of this device, and these are the accesses of its nodes.
        let node = unsafe {
            Node::new(command, graph.0.accesses.clone(), Work::Replay(Arc::clone(&graph.0.batch)))
        }?;
        self.enqueue(node, Role::Plain, None)
    }

    /// Like [`After::zeros`], for the kernel library. In a recording, the graph zeroes it in each replay.
    #[doc(hidden)]
    #[track_caller]
    pub fn scratch<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        let buffer = self.allocate(len)?;
        self.recorder.inspect(|it| it.note_scratch(buffer.region.access::<T>("", Mode::Write)));
        self.fill_as(CallSite::here("zeros"), Role::FirstContents, &buffer, &[0]).map(|_| buffer)
    }

    /// An event for all that was enqueued on the queue before.
    #[track_caller]
    pub fn marker(&self) -> Result<Event> {
        self.request(CallSite::here("marker"), Role::Marker, Request::Nothing)
    }

    /// Notes the device's time once all that was enqueued on the queue before has completed.
    #[track_caller]
    pub fn timestamp(&self) -> Result<Timestamp> {
        let (site, clock) = (CallSite::here("timestamp"), Clock::default());
        // SAFETY: the work touches no memory.
        let node =
            unsafe { Node::new(site, Accesses::new(), Work::Timestamp(Arc::clone(&clock))) }?;
        Ok(Timestamp {
            event: self.enqueue(node, Role::Timestamp, None)?,
            clock,
            device: self.context().device,
        })
    }

    /// Makes all that is enqueued on the queue later wait for the wait list and for `events`.
    #[track_caller]
    pub fn wait_for<'e>(&self, events: impl IntoIterator<Item = &'e Event>) -> Result<Event> {
        self.and(events).request(CallSite::here("wait_for"), Role::WaitFor, Request::Nothing)
    }

    /// The one access of a command to a buffer, which must be of the queue's device.
    fn own_access<T: Pod>(
        &self,
        site: CallSite,
        buffer: &Buffer<T>,
        mode: Mode,
    ) -> Result<Accesses> {
        let accesses: Accesses = smallvec![buffer.region.access::<T>("buffer", mode)];
        check_owner(self.context().device, site, &accesses).map(|()| accesses)
    }

    fn allocate<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        let context = self.context();
        reclaim::allocate::<T>(context, &context.memory, len).map(Buffer::new)
    }

    /// `element` is one byte, or the bytes of a `T`.
    fn fill_as<T: Pod>(
        &self,
        site: CallSite,
        role: Role,
        buffer: &Buffer<T>,
        element: &[u8],
    ) -> Result<Event> {
        let accesses = smallvec![buffer.region.access::<T>("buffer", Mode::Write)];
        self.request(site, role, Request::Fill(accesses, element.into()))
    }

    fn write_as<T: Pod>(
        &self,
        site: CallSite,
        role: Role,
        buffer: &Buffer<T>,
        data: &[T],
    ) -> Result<Event> {
        check_lengths(site, data.len(), buffer.len())?;
        let work = match data {
            [] => Work::NOTHING,
            _ => Work::Write { to: buffer.address(), data: bytemuck::cast_slice(data).into() },
        };
        // SAFETY: the work writes exactly the buffer, which has the size of `data`.
        self.enqueue(
            unsafe { Node::new(site, self.own_access(site, buffer, Mode::Write)?, work) }?,
            role,
            None,
        )
    }
}

fn room_for<T: Pod>(buffer: &Buffer<T>) -> Result<Vec<T>> {
    bytemuck::allocation::try_zeroed_vec(buffer.len()).map_err(|()| Error::OutOfMemory {
        device: buffer.device(),
        bytes: buffer.region.bytes.len(),
    })
}

fn check_lengths(command: CallSite, from: usize, to: usize) -> Result<()> {
    if from == to { Ok(()) } else { Err(Error::LengthMismatch { command, from, to }) }
}
