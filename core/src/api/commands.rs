//! Validates and enqueues the commands that run code, or only wait.

use std::sync::Arc;

use super::buffer::Buffer;
use super::closure::Outcome;
use super::enqueue::After;
use super::event::Event;
use super::graph::{Graph, Repeat};
use super::host_task::{self, PinnedRanges};
use super::launch::Launch;
use super::native;
use super::request::Request;
use super::timestamp::Timestamp;
use crate::command::{NativeClosure, check_owner};
use crate::error::{CallSite, Error, Result};
use crate::info::{Capability, DeviceInfo, DeviceSpec};
use crate::memory::Accesses;
use crate::order::span::Kind;
use crate::order::{Mode, Role};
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
        self.refuse_if_recording(CallSite::here(name))?;
        // SAFETY: the command is not recorded, so the closure is called only once; the caller vouches for the rest.
        unsafe { self.request_native(name, accesses, native::closure(enqueue)) }
    }

    /// The same for a closure that a graph may hold.
    ///
    /// # Safety
    /// As for `Queue::recordable_native`.
    #[track_caller]
    pub unsafe fn recordable_native<const N: usize>(
        &self,
        name: &'static str,
        accesses: [native::Access; N],
        enqueue: impl FnMut(native::Stream, [native::Memory; N]) -> Outcome + Send + 'static,
    ) -> Result<Event> {
        let mut closure = native::closure(enqueue);
        closure.outlives_work = true;
        // SAFETY: passed on to the caller.
        unsafe { self.request_native(name, accesses, closure) }
    }

    /// # Safety
    /// As for `Queue::native`, each time that the closure is called.
    #[track_caller]
    unsafe fn request_native(
        &self,
        name: &'static str,
        accesses: impl IntoIterator<Item = native::Access>,
        closure: NativeClosure,
    ) -> Result<Event> {
        Error::unless_supported(self.device_info(), Capability::NativeCode)?;
        let accesses = accesses.into_iter().map(|access| access.0).collect();
        self.request(CallSite::here(name), Role::Plain, Request::Native(accesses, closure))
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
        let site = CallSite::here("replay");
        self.check_graph(site, graph).and_then(|()| self.enqueue_replay(site, graph))
    }

    /// Runs a graph, and again while `flag` is not zero, at most `most` times in all.
    #[track_caller]
    pub fn replay_while(&self, graph: &Graph, flag: &Buffer<u32>, most: usize) -> Result<Event> {
        let site = CallSite::here("replay_while");
        self.check_graph(site, graph)?;
        if flag.len() != 1 {
            return Err(Error::shape(site.name, "flag", 1, flag.len()));
        }
        let flag = flag.region.access::<u32>("flag", Mode::Read);
        check_owner(self.context().device, site, std::slice::from_ref(&flag))?;
        match (self.recorder, Repeat { site, flag, most }) {
            _ if most == 0 => self.request(site, Role::Plain, Request::Nothing),
            (Some(recorder), repeat) => recorder.add_loop(&self.waits, graph, repeat),
            (None, repeat) => {
                self.check(site).and_then(|()| self.enqueue_replay(site, &graph.repeated(repeat)?))
            }
        }
    }

    fn check_graph(&self, command: CallSite, graph: &Graph) -> Result<()> {
        if graph.0.context.device == self.context().device {
            return Ok(());
        }
        let (owner, device) = (graph.device(), self.device());
        Err(Error::WrongDevice { command, argument: "graph", owner, device })
    }

    fn enqueue_replay(&self, site: CallSite, graph: &Graph) -> Result<Event> {
        self.check(site)?;
        let (batch, accesses, mut placement) = graph.0.place(site)?;
        // SAFETY: the batch is of this device, and these are the accesses of its nodes.
        let node = unsafe {
            let work = match batch.has_stages() && !graph.is_native() {
                true => Work::rounds(&self.queue.scheduler.streams, batch, Kind::Replay),
                false => Work::Replay(batch),
            };
            Node::new(site, accesses, work)
        }?;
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
