//! Takes in memory that other code owns, and orders commands with other code's streams.

use std::sync::Arc;

use bytemuck::Pod;

use super::buffer::Buffer;
use super::enqueue::After;
use super::event::Event;
use super::native::{Access, ForeignMemory, Stream};
use super::roaming::Need;
use crate::backend::{Foreign, ImportProblem};
use crate::command::check_owner;
use crate::error::{CallSite, Error, Limit, Result};
use crate::info::{Capability, DeviceSpec};
use crate::memory::{ForeignOwner, NewImport, Region, check_layout};
use crate::order::Role;
use crate::schedule::{Node, Work, reaper, wait};
use crate::stream::Fence;

impl After<'_> {
    /// The driver's side of a capability.
    fn foreign(&self, capability: Capability) -> Result<&'static dyn Foreign> {
        Error::unless_supported(self.device_info(), capability)?;
        let unsupported = || Error::Unsupported { device: self.device(), capability };
        self.context().device.driver.foreign().ok_or_else(unsupported)
    }

    /// # Safety
    /// As for `Queue::import`.
    #[track_caller]
    pub(super) unsafe fn import<T: Pod>(
        &self,
        memory: ForeignMemory,
        len: usize,
        owner: Box<dyn Send>,
    ) -> Result<Buffer<T>> {
        let (site, context) = (CallSite::here("import"), self.context());
        let (driver, device) = (self.foreign(Capability::ForeignMemory)?, context.device);
        device.health.check()?;
        reaper::help();
        check_layout::<T>(&(0..0))?;
        if len == 0 {
            return Ok(Buffer::new(Region::new(&context.memory, None, 0)));
        }
        let (start, size) = (memory.start, len as u128 * size_of::<T>() as u128);
        let first = start.block.0.addr() as u128 + start.offset as u128;
        let room = (usize::MAX as u128).saturating_sub(first).min(isize::MAX as u128);
        Limit::Allocation.check(device.spec(), size, room as usize)?;
        let (size, refusal) = (size as usize, |problem| self.explain(problem, site));
        if start.block.0.is_null() {
            return Err(refusal(ImportProblem::MustBe("other than null")));
        }
        // SAFETY: the caller vouches for the block.
        let imported = unsafe { driver.import(start, size) }.map_err(refusal)?;
        // SAFETY: the block has just been imported, and the allocation that commands hold keeps its owner.
        let owner = unsafe { ForeignOwner::new(device, imported.start.block, owner) };
        check_layout::<T>(&(imported.start.offset..imported.start.offset + size))?;
        let import = NewImport {
            site,
            memory: imported,
            size,
            is_read_only: memory.is_read_only,
            owner,
            on_abandoned: reaper::watch,
        };
        let overlap = |earlier: CallSite| Error::ImportedTwice { command: site, earlier };
        Region::imported(&context.memory, import).map(Buffer::new).map_err(overlap)
    }

    fn explain(&self, problem: ImportProblem, command: CallSite) -> Error {
        let (device, argument) = (self.device(), "memory");
        match problem {
            ImportProblem::OtherDevice(index) => Error::WrongDevice {
                command,
                argument,
                owner: DeviceSpec { index, ..device },
                device,
            },
            ImportProblem::MustBe(expected) => {
                Error::InvalidArgument { command, argument, expected: expected.into() }
            }
            ImportProblem::Driver(cause) => self.context().device.error(cause),
        }
    }

    /// A command for all that other code has enqueued on its stream so far.
    ///
    /// # Safety
    /// As for `Queue::acquire`.
    #[track_caller]
    pub unsafe fn acquire(
        &self,
        stream: Stream,
        accesses: impl IntoIterator<Item = Access>,
    ) -> Result<Event> {
        let (site, device) = (CallSite::here("acquire"), self.context().device);
        let driver = self.foreign(Capability::NativeCode)?;
        self.check(site)?;
        // SAFETY: the caller vouches for the stream, and the event is new.
        let fence = unsafe {
            Fence::new(device.driver, driver.record_on(stream.0).map_err(|it| device.error(it))?)
        };
        // A driver's events are used again, which is undefined on HIP for one that is still pending.
        self.hand_over(site, accesses, Work::Acquire(Arc::clone(&fence)))
            .inspect_err(|_| std::mem::forget(fence))
    }

    /// A command that all later work on a stream of other code waits for.
    ///
    /// # Safety
    /// As for `Queue::release`.
    #[track_caller]
    pub unsafe fn release(
        &self,
        stream: Stream,
        accesses: impl IntoIterator<Item = Access>,
    ) -> Result<Event> {
        let (site, device) = (CallSite::here("release"), self.context().device);
        let driver = self.foreign(Capability::NativeCode)?;
        let event = self.hand_over(site, accesses, Work::Release { to_stream: true })?;
        if let Some(fence) = wait::fence(&event.0)? {
            // SAFETY: the caller vouches for the stream, and the fence keeps the event alive.
            unsafe { driver.make_wait(stream.0, fence.event) }.map_err(|it| device.error(it))?;
        }
        Ok(event)
    }

    /// Blocks until the host's own code can make these accesses.
    #[track_caller]
    pub fn release_to_host(&self, accesses: impl IntoIterator<Item = Access>) -> Result<()> {
        let site = CallSite::here("release_to_host");
        self.hand_over(site, accesses, Work::Release { to_stream: false })?.wait()
    }

    /// Enqueues work that only waits, and stands for other code's use of some memory.
    fn hand_over(
        &self,
        site: CallSite,
        accesses: impl IntoIterator<Item = Access>,
        work: Work<'_>,
    ) -> Result<Event> {
        let accesses = accesses.into_iter().map(|access| access.0).collect();
        self.enqueue_placed(site, Role::Plain, accesses, Need::Device, None, |accesses| {
            check_owner(self.context().device, site, &accesses)?;
            // SAFETY: the work touches nothing.
            unsafe { Node::new(site, accesses, work) }
        })
    }
}
