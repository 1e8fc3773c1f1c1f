//! Validates and enqueues each kind of command.

use std::borrow::Cow;
use std::sync::Arc;

use bytemuck::Pod;
use parking_lot::Mutex;
use smallvec::smallvec;

use super::buffer::{Buffer, Storage};
use super::checks::check_owner;
use super::closure::Outcome;
use super::enqueue::After;
use super::event::Event;
use super::future::Reading;
use super::graph::{Graph, Recorded};
use super::host_task::{self, PinnedRanges};
use super::launch::Launch;
use super::native;
use super::timestamp::Timestamp;
use crate::allocation::Accesses;
use crate::error::{CallSite, Error, Result};
use crate::exec::{Clock, End, Errand, Route, Work, dispatch_read, refuse_wait_for_own_task, wait};
use crate::info::{Capability, DeviceInfo, DeviceSpec};
use crate::order::log::HostWait;
use crate::order::span::Kind;
use crate::order::{Command, Edge, Mode, Role};
use crate::sequencer::{Hooks, Job};

impl After<'_> {
    /// The queue's device.
    pub fn device(&self) -> DeviceSpec {
        self.device_info().spec()
    }

    /// That device's name and limits.
    pub fn device_info(&self) -> &DeviceInfo {
        &self.streams.context.info
    }

    /// The same queue, with `events` added to the wait list.
    pub fn and<'e>(&self, events: impl IntoIterator<Item = &'e Event>) -> Self {
        let more = events.into_iter().map(|event| Arc::clone(&event.0));
        Self { waits: self.waits.iter().cloned().chain(more).collect(), ..*self }
    }

    /// Runs a kernel.
    #[track_caller]
    #[inline]
    pub fn launch(&self, mut launch: Launch) -> Result<Event> {
        self.launch_in_place(&mut launch)
    }

    /// A launch is large enough that moving it shows in its cost.
    #[track_caller]
    pub(super) fn launch_in_place(&self, launch: &mut Launch) -> Result<Event> {
        let site = CallSite::here(launch.call.source.name);
        if let Some(recorder) = self.recorder {
            return recorder.add(site, Role::Plain, &self.waits, Recorded::Launch(launch.clone()));
        }
        let (prepared, call) = (&launch.prepare(self.streams.context, site)?, &mut launch.call);
        let Some((compiled, grid)) = prepared else {
            // SAFETY: the work touches no memory.
            return unsafe { self.enqueue(site, Role::Plain, &mut call.accesses, Work::Nothing) };
        };
        let work =
            Work::Launch { compiled, grid: Cow::Borrowed(grid), args: Cow::Borrowed(&call.args) };
        // SAFETY: `prepare` has checked the limits, and matched the arguments and accesses to the
        // kernel. Its variant checks every index that these arguments could put out of bounds, unless
        // `unsafe` code has vouched for it.
        unsafe { self.enqueue_launch(site, &mut call.accesses, work) }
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
        let (mut accesses, work) = native::prepare(accesses, enqueue);
        let site = CallSite::here(name);
        check_owner(self.streams.context, site, &accesses)?;
        // SAFETY: the caller vouches for what the closure enqueues.
        unsafe { self.enqueue(site, Role::Plain, &mut accesses, work) }
    }

    /// Runs a closure on a thread of the library, with the pinned memory that it reads and writes.
    #[track_caller]
    pub fn host_task<R: PinnedRanges, W: PinnedRanges>(
        &self,
        reads: R,
        writes: W,
        task: impl for<'s> FnOnce(R::Slices<'s>, W::SlicesMut<'s>) -> Outcome + Send + 'static,
    ) -> Result<Event> {
        let (mut accesses, errand) = host_task::prepare(&reads, &writes, task);
        let job = self.accept(
            CallSite::here("host task"),
            Role::HostTask,
            Kind::HostTask,
            &mut accesses,
            Hooks::default(),
        )?;
        Ok(self.send(job, errand))
    }

    /// Copies between two ranges of equal length, on any devices.
    #[track_caller]
    pub fn copy<T: Pod>(&self, from: &impl Storage<T>, to: &impl Storage<T>) -> Result<Event> {
        let (site, from, to) = (CallSite::here("copy"), from.region(), to.region());
        check_lengths(site, from.len::<T>(), to.len::<T>())?;
        let accesses = &mut smallvec![
            from.access::<T>("source", Mode::Read),
            to.access::<T>("destination", Mode::Write)
        ];
        if let Some(recorder) = self.recorder {
            return recorder.add(
                site,
                Role::Plain,
                &self.waits,
                Recorded::Copy(std::mem::take(accesses)),
            );
        }
        let size = to.bytes.len();
        let route = Route { from: End::new(from), to: End::new(to), size };
        if size == 0 || route.is_direct(self.streams) {
            let work = Work::Copy { from: from.location(), to: to.location(), size };
            // SAFETY: the work reads one access and writes the other, they have one size, and the
            // device reaches both.
            return unsafe { self.enqueue(site, Role::Plain, accesses, unless(size == 0, work)) };
        }
        let job = self.accept(site, Role::Plain, Kind::Copy, accesses, Hooks::default())?;
        // SAFETY: the ends of the route are the job's accesses.
        Ok(self.send(job, unsafe { route.into_errand(self.streams) }))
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
        let elements = Arc::new(Mutex::new(room_for(buffer)?));
        let (from, into) = (End::new(&buffer.region), Arc::clone(&elements));
        let errand = Errand::copy(buffer.region.bytes.len(), move |job| {
            let mut into = into.lock();
            let bytes: &mut [u8] = bytemuck::cast_slice_mut(&mut into);
            let route = Route { from, size: bytes.len(), to: End::ordinary(bytes) };
            // SAFETY: the job reads the whole buffer, which has the size of what is locked here.
            unsafe { route.relay(job, false) }
        });
        let (job, writers) = self.accept_read(CallSite::here("read"), buffer, |_| Ok(()))?;
        Ok(Reading::new(self.send(job, errand), writers, elements))
    }

    /// Blocks until a buffer's elements have been copied into a slice of equal length.
    #[track_caller]
    pub fn read_into<T: Pod>(&self, buffer: &Buffer<T>, into: &mut [T]) -> Result<()> {
        let site = CallSite::here("read");
        check_lengths(site, buffer.len(), into.len())?;
        let admit = |edges: &[Edge]| refuse_wait_for_own_task(edges.iter().map(|edge| &edge.from));
        let (mut job, writers) = self.accept_read(site, buffer, admit)?;
        let event = Event(Arc::clone(&job.command));
        let _traced = HostWait::begin(site).of(&event.0);
        // SAFETY: the access is the whole of `buffer`, which has the size of `into`.
        unsafe {
            dispatch_read(self.streams, &mut job, buffer.address(), bytemuck::cast_slice_mut(into))
        };
        wait::block(&event.0)?;
        // As with a guard, the host has now seen what these did.
        writers.iter().for_each(|writer| writer.stamp.observe());
        event.settle(true).map(drop)
    }

    /// Runs a graph as one command.
    #[track_caller]
    pub fn replay(&self, graph: &Graph) -> Result<Event> {
        let (command, context) = (CallSite::here("replay"), self.streams.context);
        if !std::ptr::eq(graph.0.context, context) {
            return Err(Error::WrongDevice {
                command,
                argument: "graph",
                owner: graph.device(),
                device: context.info.spec(),
            });
        }
        let work = Work::Replay(Arc::clone(&graph.0.plan));
        // SAFETY: the plan is of this device, and these are the accesses of its parts.
        unsafe { self.enqueue(command, Role::Plain, &mut graph.0.accesses.clone(), work) }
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
        self.empty(CallSite::here("marker"), Role::Marker)
    }

    /// Notes the device's time once all that was enqueued on the queue before has completed.
    #[track_caller]
    pub fn timestamp(&self) -> Result<Timestamp> {
        let (site, clock) = (CallSite::here("timestamp"), Clock::default());
        // SAFETY: the work touches no memory.
        let event = unsafe {
            self.enqueue(
                site,
                Role::Timestamp,
                &mut Accesses::new(),
                Work::Timestamp(Arc::clone(&clock)),
            )
        }?;
        Ok(Timestamp { event, clock, device: self.streams.context.info.spec() })
    }

    /// Makes all that is enqueued on the queue later wait for the wait list and for `events`.
    #[track_caller]
    pub fn wait_for<'e>(&self, events: impl IntoIterator<Item = &'e Event>) -> Result<Event> {
        self.and(events).empty(CallSite::here("wait_for"), Role::WaitFor)
    }

    /// Accepts a read of the whole buffer, and gives the commands whose results it reads.
    fn accept_read<T: Pod>(
        &self,
        site: CallSite,
        buffer: &Buffer<T>,
        mut admit: impl FnMut(&[Edge]) -> Result<()>,
    ) -> Result<(Job, Vec<Arc<Command>>)> {
        let accesses: &mut Accesses =
            &mut smallvec![buffer.region.access::<T>("buffer", Mode::Read)];
        check_owner(self.streams.context, site, accesses)?;
        let mut writers = Vec::new();
        let mut on_writer = |writer: &Arc<Command>| writers.push(Arc::clone(writer));
        let hooks = Hooks { on_writer: Some(&mut on_writer), admit: Some(&mut admit) };
        let job = self.accept(site, Role::Plain, Kind::Pageable, accesses, hooks)?;
        Ok((job, writers))
    }

    fn empty(&self, site: CallSite, role: Role) -> Result<Event> {
        if let Some(recorder) = self.recorder {
            return recorder.add(site, role, &self.waits, Recorded::Nothing);
        }
        // SAFETY: the work touches no memory.
        unsafe { self.enqueue(site, role, &mut Accesses::new(), Work::Nothing) }
    }

    fn allocate<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        let context = self.streams.context;
        context.allocate::<T>(&context.memory, len).map(Buffer::new)
    }

    /// `element` is one byte, or the bytes of a `T`.
    fn fill_as<T: Pod>(
        &self,
        site: CallSite,
        role: Role,
        buffer: &Buffer<T>,
        element: &[u8],
    ) -> Result<Event> {
        if let Some(recorder) = self.recorder {
            let accesses = smallvec![buffer.region.access::<T>("buffer", Mode::Write)];
            return recorder.add(site, role, &self.waits, Recorded::Fill(accesses, element.into()));
        }
        let work = Work::Fill {
            to: buffer.address(),
            size: buffer.region.bytes.len(),
            element: element.into(),
        };
        // SAFETY: the work writes exactly the buffer, whose size is a multiple of the element's.
        unsafe { self.overwrite(site, role, buffer, work) }
    }

    fn write_as<T: Pod>(
        &self,
        site: CallSite,
        role: Role,
        buffer: &Buffer<T>,
        data: &[T],
    ) -> Result<Event> {
        check_lengths(site, data.len(), buffer.len())?;
        let work = Work::Write { to: buffer.address(), data: bytemuck::cast_slice(data).into() };
        // SAFETY: the work writes exactly the buffer, which has the size of `data`.
        unsafe { self.overwrite(site, role, buffer, work) }
    }

    /// # Safety
    /// `work` writes `buffer`, and touches nothing else.
    unsafe fn overwrite<T: Pod>(
        &self,
        site: CallSite,
        role: Role,
        buffer: &Buffer<T>,
        work: Work<'_>,
    ) -> Result<Event> {
        let accesses: &mut Accesses =
            &mut smallvec![buffer.region.access::<T>("buffer", Mode::Write)];
        check_owner(self.streams.context, site, accesses)?;
        // SAFETY: passed on to the caller.
        unsafe { self.enqueue(site, role, accesses, unless(buffer.is_empty(), work)) }
    }
}

fn room_for<T: Pod>(buffer: &Buffer<T>) -> Result<Vec<T>> {
    bytemuck::allocation::try_zeroed_vec(buffer.len()).map_err(|()| Error::OutOfMemory {
        device: buffer.device(),
        bytes: buffer.region.bytes.len(),
    })
}

fn unless(empty: bool, work: Work<'_>) -> Work<'_> {
    if empty { Work::Nothing } else { work }
}

fn check_lengths(command: CallSite, from: usize, to: usize) -> Result<()> {
    if from == to { Ok(()) } else { Err(Error::LengthMismatch { command, from, to }) }
}
