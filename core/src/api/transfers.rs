//! Validates and enqueues the commands that allocate, copy, fill, write and read.

use std::sync::Arc;

use bytemuck::Pod;
use parking_lot::Mutex;
use smallvec::smallvec;

use super::buffer::sealed::{Sealed, Strides};
use super::buffer::{Buffer, HOST, Storage};
use super::enqueue::After;
use super::event::Event;
use super::future::Reading;
use super::request::Request;
use super::roaming::{Need, with_room};
use super::view::BufferView;
use crate::command::check_owner;
use crate::error::{CallSite, Error, Result};
use crate::host::HostJob;
use crate::memory::{Access, Axis, Location, Pairing, Side};
use crate::order::log::HostWait;
use crate::order::span::Kind;
use crate::order::{Command, Mode, Role};
use crate::schedule::{Node, Work, reclaim, wait};
use crate::submit::{End, Route};

/// The number of elements on one side of a copy, and where those of a view are.
type Elements<'a> = (usize, Option<Strides<'a>>);

impl After<'_> {
    /// Copies between two ranges of equal length or two views of equal shape, on any devices.
    #[track_caller]
    pub fn copy<T: Pod>(&self, from: &impl Storage<T>, to: &impl Storage<T>) -> Result<Event> {
        let site = CallSite::here("copy");
        // The host's side is best gone through in order.
        let leading = if from.region().allocation().is_pinned() { Side::From } else { Side::To };
        let pairing = pair::<T>(site, [elements(from), elements(to)], leading)?;
        let accesses =
            smallvec![from.access("source", Mode::Read), to.access("destination", Mode::Write)];
        let peer_copies = self.queue.peer_copies && self.recorder.is_none();
        self.request(site, Role::Plain, Request::Copy(accesses, pairing, peer_copies))
    }

    /// Sets every element of a buffer to `value`.
    #[track_caller]
    pub fn fill<T: Pod>(&self, buffer: &Buffer<T>, value: T) -> Result<Event> {
        self.fill_as(CallSite::here("fill"), Role::Plain, buffer, bytemuck::bytes_of(&value))
    }

    /// Sets every element of a view to `value`.
    #[track_caller]
    pub fn fill_view<T: Pod, const N: usize>(
        &self,
        view: &BufferView<T, N>,
        value: T,
    ) -> Result<Event> {
        self.fill_as(CallSite::here("fill"), Role::Plain, view, bytemuck::bytes_of(&value))
    }

    /// Copies a slice into a buffer of equal length.
    #[track_caller]
    pub fn write<T: Pod>(&self, buffer: &Buffer<T>, data: &[T]) -> Result<Event> {
        self.write_as(CallSite::here("write"), Role::Plain, buffer, data)
    }

    /// Copies a slice into a view with as many elements, the last axis fastest.
    #[track_caller]
    pub fn write_view<T: Pod, const N: usize>(
        &self,
        view: &BufferView<T, N>,
        data: &[T],
    ) -> Result<Event> {
        self.write_as(CallSite::here("write"), Role::Plain, view, data)
    }

    /// Gives up a buffer's contents, as a write that costs nothing.
    #[track_caller]
    pub fn discard<T: Pod>(&self, buffer: &Buffer<T>) -> Result<Event> {
        let accesses = smallvec![buffer.access("buffer", Mode::Write)];
        self.request(CallSite::here("discard"), Role::Plain, Request::Discard(accesses))
    }

    /// A new buffer with a copy of `data`.
    #[track_caller]
    pub fn upload<T: Pod>(&self, data: &[T]) -> Result<Buffer<T>> {
        let site = CallSite::here("upload");
        self.refuse_if_recording(site)?;
        let buffer = self.allocate(site, data.len())?;
        self.write_as(site, Role::FirstContents, &buffer, data).map(|_| buffer)
    }

    /// A new buffer of `len` zeroed elements.
    #[track_caller]
    pub fn zeros<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        let site = CallSite::here("zeros");
        self.refuse_if_recording(site).and_then(|()| self.zeros_as(site, len))
    }

    /// Like [`After::zeros`], and allowed while recording.
    #[track_caller]
    pub fn scratch<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        self.zeros_as(CallSite::here("scratch"), len)
    }

    /// A new buffer of `len` elements with any contents, which costs the device nothing.
    #[track_caller]
    pub fn uninit<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        let site = CallSite::here("uninit");
        let buffer = self.allocate(site, len)?;
        // A replay must not find the failure marks of the one before it.
        if self.recorder.is_some() {
            let accesses = smallvec![buffer.access("buffer", Mode::Write)];
            self.request(site, Role::FirstContents, Request::Discard(accesses))?;
        }
        Ok(buffer)
    }

    /// Blocks until a buffer's elements can be returned.
    #[track_caller]
    pub fn read<T: Pod>(&self, buffer: &Buffer<T>) -> Result<Vec<T>> {
        let mut elements = zeroed(buffer.len())?;
        self.read_into(buffer, &mut elements).map(|()| elements)
    }

    /// Blocks until what a buffer's memory holds can be returned, even if that or the wait list has failed.
    #[track_caller]
    pub fn read_ignoring_failure<T: Pod>(&self, buffer: &Buffer<T>) -> Result<Vec<T>> {
        let (site, mut elements) = (CallSite::here("read_ignoring_failure"), zeroed(buffer.len())?);
        self.read_as(site, Role::Inspection, buffer, &mut elements).map(|()| elements)
    }

    /// Blocks until a view's elements can be returned, the last axis fastest.
    #[track_caller]
    pub fn read_view<T: Pod, const N: usize>(&self, view: &BufferView<T, N>) -> Result<Vec<T>> {
        let mut elements = zeroed(view.len())?;
        self.read_as(CallSite::here("read"), Role::Plain, view, &mut elements).map(|()| elements)
    }

    /// Blocks until a buffer's elements have been copied into a slice of equal length.
    #[track_caller]
    pub fn read_into<T: Pod>(&self, buffer: &Buffer<T>, into: &mut [T]) -> Result<()> {
        self.read_as(CallSite::here("read"), Role::Plain, buffer, into)
    }

    /// Enqueues a read, and returns a future for the buffer's elements.
    #[track_caller]
    pub fn read_async<T: Pod + Send>(&self, buffer: &Buffer<T>) -> Result<Reading<T>> {
        let (elements, mut writers) = (Arc::new(Mutex::new(zeroed(buffer.len())?)), Vec::new());
        let (access, pairing) =
            (buffer.access("buffer", Mode::Read), Pairing::dense(buffer.region.bytes.len()));
        let work = |from: &Access| Ok(read_on_thread(from, pairing, Arc::clone(&elements)));
        // SAFETY: the work reads just the access, which has the size of the elements.
        let event = unsafe {
            self.transfer(CallSite::here("read"), Role::Plain, access, Some(&mut writers), work)
        }?;
        Ok(Reading::new(event, writers, elements))
    }

    fn allocate<T: Pod>(&self, site: CallSite, len: usize) -> Result<Buffer<T>> {
        let context = self.context();
        let allocate = || reclaim::allocate::<T>(context, &context.memory, len);
        let buffer = Buffer::new(with_room(context, site, allocate)?);
        if let Some(recorder) = self.recorder {
            recorder.note_scratch(site, buffer.access("", Mode::Write))?;
        }
        Ok(buffer)
    }

    fn zeros_as<T: Pod>(&self, site: CallSite, len: usize) -> Result<Buffer<T>> {
        let buffer = self.allocate(site, len)?;
        self.fill_as(site, Role::FirstContents, &buffer, &[0]).map(|_| buffer)
    }

    /// Enqueues a write or a read of memory that is of the queue's device, or roams.
    ///
    /// # Safety
    /// What `work` gives touches only the access that it is given, in the way which that declares.
    unsafe fn transfer<'work>(
        &self,
        site: CallSite,
        role: Role,
        access: Access,
        writers: Option<&mut Vec<Arc<Command>>>,
        work: impl FnOnce(&Access) -> Result<Work<'work>>,
    ) -> Result<Event> {
        let need = if access.mode.writes() { Need::DeviceOrHost } else { Need::Anywhere };
        self.enqueue_placed(site, role, smallvec![access], need, writers, |placed| {
            check_owner(self.context().device, site, &placed)?;
            let work = work(&placed[0])?;
            // SAFETY: passed on to the caller.
            unsafe { Node::new(site, placed, work) }
        })
    }

    /// `element` is one byte, or the bytes of a `T`.
    fn fill_as<T>(
        &self,
        site: CallSite,
        role: Role,
        to: &impl Sealed<T>,
        element: &[u8],
    ) -> Result<Event> {
        let accesses = smallvec![to.access("buffer", Mode::Write)];
        self.request(site, role, Request::Fill(accesses, element.into()))
    }

    fn write_as<T: Pod>(
        &self,
        site: CallSite,
        role: Role,
        to: &impl Sealed<T>,
        data: &[T],
    ) -> Result<Event> {
        let pairing = pair::<T>(site, [(data.len(), None), elements(to)], Side::From)?;
        let data: &[u8] = bytemuck::cast_slice(data);
        let work = |to: &Access| match to.location() {
            _ if data.is_empty() => Ok(Work::NOTHING),
            Location::Device(to) => Ok(Work::Write { to, pairing, data: data.into() }),
            Location::Host(_) => write_on_thread(to, pairing, data),
        };
        // SAFETY: the work writes exactly the access, whose bytes are paired with those of `data`.
        unsafe { self.transfer(site, role, to.access("buffer", Mode::Write), None, work) }
    }

    fn read_as<T: Pod>(
        &self,
        site: CallSite,
        role: Role,
        from: &impl Sealed<T>,
        into: &mut [T],
    ) -> Result<()> {
        let pairing = pair::<T>(site, [elements(from), (into.len(), None)], Side::To)?;
        let (into, mut on_host): (&mut [u8], _) = (bytemuck::cast_slice_mut(into), None);
        let (mut traced, mut writers) = (HostWait::begin(site), Vec::new());
        let (direct, via) = (&mut *into, &mut on_host);
        let work = move |from: &Access| match from.location() {
            Location::Device(from) => Ok(Work::Read { from, pairing, into: direct }),
            // A lost device ends the wait before the thread is done, so that cannot be lent the caller's slice.
            Location::Host(_) => {
                let bytes = via.insert(Arc::new(Mutex::new(zeroed::<u8>(direct.len())?)));
                Ok(read_on_thread(from, pairing, Arc::clone(bytes)))
            }
        };
        // SAFETY: the work reads exactly the access, whose bytes are paired with those of `into`.
        let event = unsafe {
            self.transfer(site, role, from.access("buffer", Mode::Read), Some(&mut writers), work)
        }
        .inspect_err(|_| traced.cancel())?;
        traced.add(&event.0);
        wait::block(&event.0)?;
        // As with a guard, the host has now seen what these did.
        writers.iter().for_each(|writer| writer.stamp.observe());
        event.settle(true)?;
        on_host.inspect(|bytes| into.copy_from_slice(&bytes.lock()));
        Ok(())
    }
}

/// Has a thread copy the paired bytes of an access into `elements`, which have just room for them.
fn read_on_thread<T: Pod + Send>(
    from: &Access,
    pairing: Pairing,
    elements: Arc<Mutex<Vec<T>>>,
) -> Work<'static> {
    let from = End::new(from);
    let copy = HostJob::copy(pairing.size(), move |job| {
        let mut elements = elements.lock();
        let to = End::ordinary(bytemuck::cast_slice_mut(&mut elements));
        // SAFETY: the job has the access, and the elements are locked.
        unsafe { Route { from, to, pairing, peer_copies: false }.relay(job) }
    });
    Work::Host(copy, Kind::Pageable)
}

/// Has a thread copy `data`, as it is now, to the paired bytes of an access.
fn write_on_thread(to: &Access, pairing: Pairing, data: &[u8]) -> Result<Work<'static>> {
    let (to, mut kept) = (End::new(to), zeroed(data.len())?);
    kept.copy_from_slice(data);
    let copy = HostJob::copy(data.len(), move |job| {
        // SAFETY: the job has the access, and owns the source.
        unsafe {
            Route { from: End::ordinary(&mut kept), to, pairing, peer_copies: false }.relay(job)
        }
    });
    Ok(Work::Host(copy, Kind::Pageable))
}

fn zeroed<T: Pod>(len: usize) -> Result<Vec<T>> {
    let bytes = len * size_of::<T>();
    bytemuck::allocation::try_zeroed_vec(len)
        .map_err(|()| Error::OutOfMemory { device: HOST, bytes })
}

fn elements<T>(memory: &impl Sealed<T>) -> Elements<'_> {
    let view = memory.strides();
    (
        view.as_ref().map_or(memory.region().bytes.len(), |it| it.footprint.len()) / size_of::<T>(),
        view,
    )
}

/// Pairs the elements of a source and a destination. One that is no view has them in the other's order.
fn pair<T>(command: CallSite, sides: [Elements<'_>; 2], leading: Side) -> Result<Pairing> {
    let shape = match &sides {
        [(_, Some(from)), (_, Some(to))] if from.shape != to.shape => {
            return Err(Error::ShapeMismatch {
                command,
                from: from.shape.into(),
                to: to.shape.into(),
            });
        }
        [(from, _), (to, _)] if from != to => {
            return Err(Error::LengthMismatch { command, from: *from, to: *to });
        }
        [(len @ 0, _), _] | [(len, None), (_, None)] => {
            return Ok(Pairing::dense(len * size_of::<T>()));
        }
        [(_, Some(view)), _] | [_, (_, Some(view))] => view.shape,
    };
    let axis = |(index, &len): (usize, &usize)| {
        let dense = || shape[index + 1..].iter().product();
        let stride =
            |(_, view): &Elements<'_>| view.as_ref().map_or_else(dense, |it| it.strides[index]);
        Axis { len, strides: sides.each_ref().map(|side| stride(side) * size_of::<T>()) }
    };
    Ok(Pairing::new(size_of::<T>(), shape.iter().enumerate().map(axis), leading))
}
