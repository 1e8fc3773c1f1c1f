//! Validates and enqueues the commands that run code, or only wait.

use std::sync::Arc;

use super::closure::Outcome;
use super::enqueue::After;
use super::event::Event;
use super::graph::Graph;
use super::host_task::{self, PinnedRanges};
use super::launch::Launch;
use super::native;
use super::request::Request;
use super::roaming::Need;
use super::timestamp::Timestamp;
use crate::command::check_owner;
use crate::error::{CallSite, Error, Result};
use crate::info::{Capability, DeviceInfo, DeviceSpec};
use crate::memory::Accesses;
use crate::order::Role;
use crate::order::span::Kind;
use crate::schedule::{Node, Work};
use crate::stream::Clock;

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
        let (site, accesses) =
            (CallSite::here(name), accesses.into_iter().map(|it| it.0).collect());
        self.enqueue_placed(site, Role::Plain, accesses, Need::Device, None, |accesses| {
            check_owner(self.context().device, site, &accesses)?;
            let work = native::work(&accesses, enqueue);
            // SAFETY: the caller vouches for what the closure enqueues.
            unsafe { Node::new(site, accesses, work) }
        })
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
        self.check(command)?;
        let (batch, accesses, mut placement) = graph.0.place(command)?;
        // SAFETY: the batch is of this device, and these are the accesses of its nodes.
        let node = unsafe { Node::new(command, accesses, Work::Replay(batch)) }?;
        self.accept(node, Role::Plain, None, placement.as_mut())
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
}
