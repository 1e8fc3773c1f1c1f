//! Validates and enqueues each kind of command.

use std::fmt;
use std::sync::Arc;

use bytemuck::Pod;
use smallvec::{SmallVec, smallvec};

use super::buffer::{Buffer, Storage};
use super::event::Event;
use super::launch::Launch;
use super::native;
use super::timestamp::Timestamp;
use crate::allocation::{Access, Accesses};
use crate::error::{CallSite, Error, Result};
use crate::exec::{Clock, Lanes, Work, dispatch, dispatch_read, wait};
use crate::info::{Capability, DeviceInfo};
use crate::order::{Command, Mode, Role, overlap};
use crate::sequencer::{Job, Request, Sequencer};

/// A queue with a wait list, from `Queue::after`.
///
/// Each method enqueues what the queue's method of that name does, to start after every event in
/// the list. If one of those fails, so does the command.
#[must_use = "a wait list applies only to a command that is enqueued through it"]
pub struct After<'a> {
    pub(super) sequencer: &'a Sequencer,
    pub(super) lanes: &'a Arc<Lanes>,
    pub(super) waits: SmallVec<[Arc<Command>; 2]>,
}

impl After<'_> {
    /// The queue's device.
    pub fn device(&self) -> &DeviceInfo {
        &self.lanes.context.info
    }

    /// The same queue, with `events` added to the wait list.
    pub fn and<'e>(&self, events: impl IntoIterator<Item = &'e Event>) -> Self {
        let more = events.into_iter().map(|event| Arc::clone(&event.0));
        Self { waits: self.waits.iter().cloned().chain(more).collect(), ..*self }
    }

    /// Runs a kernel.
    #[track_caller]
    pub fn launch(&self, mut launch: Launch) -> Result<Event> {
        let Launch { call, shape } = &mut launch;
        let (context, site) = (self.lanes.context, CallSite::here(call.source.name));
        let compiled = context.kernel(&call.source)?;
        call.bind(compiled, &context.info, site)?;
        let work = match shape.grid(compiled, &context.info, site)? {
            Some(grid) => Work::Launch { compiled, grid, args: call.args.as_slice().into() },
            None => Work::Nothing,
        };
        // SAFETY: `bind` has matched the arguments and accesses to the kernel, which checks every
        // index or has been vouched for by `unsafe` code, and `grid` has checked the limits.
        unsafe { self.enqueue(site, Role::Plain, &mut call.accesses, work) }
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
        enqueue: impl FnMut(native::Stream, [native::Memory; N]) -> native::Outcome + Send + 'static,
    ) -> Result<Event> {
        Error::unless_supported(self.device(), Capability::NativeCode)?;
        let (mut accesses, work) = native::prepare(accesses, enqueue);
        // SAFETY: the caller vouches for what the closure enqueues.
        unsafe { self.enqueue(CallSite::here(name), Role::Plain, &mut accesses, work) }
    }

    /// Copies between two ranges of equal length.
    #[track_caller]
    pub fn copy<T: Pod>(&self, from: &impl Storage<T>, to: &impl Storage<T>) -> Result<Event> {
        let (site, from, to) = (CallSite::here("copy"), from.region(), to.region());
        check_lengths(site, from.len::<T>(), to.len::<T>())?;
        let accesses = &mut smallvec![
            from.access::<T>("source", Mode::Read),
            to.access::<T>("destination", Mode::Write)
        ];
        let work = Work::Copy { from: from.location(), to: to.location(), size: to.bytes.len() };
        // SAFETY: the work reads one access and writes the other, and they have one size.
        unsafe { self.enqueue(site, Role::Plain, accesses, unless(to.bytes.is_empty(), work)) }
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
        let buffer = self.allocate(data.len())?;
        self.write_as(CallSite::here("upload"), Role::FirstContents, &buffer, data).map(|_| buffer)
    }

    /// A new buffer of `len` zeroed elements.
    #[track_caller]
    pub fn zeros<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        let buffer = self.allocate(len)?;
        self.fill_as(CallSite::here("zeros"), Role::FirstContents, &buffer, &[0]).map(|_| buffer)
    }

    /// Blocks until a buffer's elements can be returned.
    #[track_caller]
    pub fn read<T: Pod>(&self, buffer: &Buffer<T>) -> Result<Vec<T>> {
        let out_of_memory =
            |()| Error::OutOfMemory { device: buffer.device(), bytes: buffer.region.bytes.len() };
        let mut elements =
            bytemuck::allocation::try_zeroed_vec(buffer.len()).map_err(out_of_memory)?;
        self.read_into(buffer, &mut elements).map(|()| elements)
    }

    /// Blocks until a buffer's elements have been copied into a slice of equal length.
    #[track_caller]
    pub fn read_into<T: Pod>(&self, buffer: &Buffer<T>, into: &mut [T]) -> Result<()> {
        let site = CallSite::here("read");
        check_lengths(site, buffer.len(), into.len())?;
        let mut writers = Vec::new();
        let accesses = &mut smallvec![buffer.region.access::<T>("buffer", Mode::Read)];
        let mut job =
            self.accept(site, Role::Plain, accesses, |writer| writers.push(Arc::clone(writer)))?;
        let event = Event(Arc::clone(&job.command));
        // SAFETY: the access is the whole of `buffer`, which has the size of `into`.
        unsafe {
            dispatch_read(self.lanes, &mut job, buffer.address(), bytemuck::cast_slice_mut(into))
        };
        wait::block(&event.0)?;
        // As with a guard, the host has now seen what these did.
        writers.iter().for_each(|writer| writer.stamp.observe());
        event.wait()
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
        Ok(Timestamp { event, clock, device: self.lanes.context.info.spec() })
    }

    /// Makes all that is enqueued on the queue later wait for the wait list and for `events`.
    #[track_caller]
    pub fn wait_for<'e>(&self, events: impl IntoIterator<Item = &'e Event>) -> Result<Event> {
        self.and(events).empty(CallSite::here("wait_for"), Role::Gate)
    }

    fn empty(&self, site: CallSite, role: Role) -> Result<Event> {
        // SAFETY: the work touches no memory.
        unsafe { self.enqueue(site, role, &mut Accesses::new(), Work::Nothing) }
    }

    fn allocate<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        let context = self.lanes.context;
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
        let accesses = &mut smallvec![buffer.region.access::<T>("buffer", Mode::Write)];
        // SAFETY: passed on to the caller.
        unsafe { self.enqueue(site, role, accesses, unless(buffer.is_empty(), work)) }
    }

    /// # Safety
    /// As for [`dispatch`], given that `accesses` are on this device and do not alias.
    unsafe fn enqueue(
        &self,
        site: CallSite,
        role: Role,
        accesses: &mut Accesses,
        work: Work<'_>,
    ) -> Result<Event> {
        if matches!(work, Work::Nothing) {
            // Its arguments must be valid, but a command that touches nothing is not ordered by them.
            self.check_arguments(site, &std::mem::take(accesses))?;
        }
        let mut job = self.accept(site, role, accesses, |_| {})?;
        let event = Event(Arc::clone(&job.command));
        // SAFETY: `accept` has checked the accesses, and the caller vouches for the work.
        unsafe { dispatch(self.lanes, &mut job, work) };
        Ok(event)
    }

    #[inline]
    fn accept(
        &self,
        site: CallSite,
        role: Role,
        accesses: &mut Accesses,
        on_writer: impl FnMut(&Arc<Command>),
    ) -> Result<Job> {
        let health = self.lanes.context.health;
        health.check()?;
        self.check_arguments(site, accesses)?;
        if accesses.iter().any(|access| access.bytes.is_empty()) {
            accesses.retain(|access| !access.bytes.is_empty());
        }
        self.waits.iter().filter(|event| !event.device.is(health)).for_each(wait::watch);
        self.sequencer.accept(&Request { site, role, waits: &self.waits }, accesses, on_writer)
    }

    fn check_arguments(&self, command: CallSite, accesses: &[Access]) -> Result<()> {
        let context = self.lanes.context;
        for (i, access) in accesses.iter().enumerate() {
            let pool = access.allocation.pool;
            if !pool.health.is(context.health) {
                let device = context.info.spec();
                return Err(Error::WrongDevice {
                    command,
                    argument: access.name,
                    owner: pool.device,
                    device,
                });
            }
            let aliases = |other: &&Access| {
                Arc::ptr_eq(&other.allocation, &access.allocation)
                    && (other.mode.writes() || access.mode.writes())
                    && overlap(&other.bytes, &access.bytes).is_some()
            };
            if let Some(other) = accesses[..i].iter().find(aliases) {
                return Err(Error::Aliased { command, first: other.name, second: access.name });
            }
        }
        Ok(())
    }
}

impl fmt::Debug for After<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.waits.iter().map(|command| command.site)).finish()
    }
}

fn unless(empty: bool, work: Work<'_>) -> Work<'_> {
    if empty { Work::Nothing } else { work }
}

fn check_lengths(command: CallSite, from: usize, to: usize) -> Result<()> {
    if from == to { Ok(()) } else { Err(Error::LengthMismatch { command, from, to }) }
}
