//! A stream: an in-order queue, or a chain of events on the driver's out-of-order queue.

use std::ffi::c_void;
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::ptr::{from_ref, null, null_mut};

use anabranch_core::backend::{
    DriverError, DriverResult, Handle, KernelFault, NativeEvent, Op, Pattern, Rows, Signal, Stream,
    StreamOptions, exit,
};
use cl3::command_queue::CL_QUEUE_PROFILING_ENABLE;
use cl3::event::{CL_COMPLETE, create_user_event};
use cl3::types::{CL_NON_BLOCKING, cl_event};
use parking_lot::Mutex;
use smallvec::SmallVec;

use crate::arguments::{Arguments, KernelObject};
use crate::context::Context;
use crate::faults::Faults;
use crate::large;
use crate::library::{cl, failed};

/// After a timestamp, a stream stays on its profiling queue for this many operations. A traced one so never
/// leaves it, where each command would otherwise wait across queues four times.
const STAY: u32 = 4;

/// One reference to an event.
struct Event(Handle);

impl Clone for Event {
    fn clone(&self) -> Self {
        // SAFETY: `self` keeps the event alive.
        let _ = unsafe { cl!(clRetainEvent(self.0.0)) };
        Self(self.0)
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: the reference is ours.
        let _ = unsafe { cl!(clReleaseEvent(self.0.0)) };
    }
}

pub(crate) struct OpenClStream {
    context: &'static Context,
    queue: Handle,
    /// Whether `queue` is out-of-order, so that each operation must name the one before it.
    chained: bool,
    /// What the next operation has to wait for, if `queue` does not see to that.
    previous: Option<Event>,
    /// An in-order queue with profiling, for timestamps: profiling `queue` itself would triple the cost
    /// of a launch. It also takes native work if `queue` is out-of-order.
    side: Option<Handle>,
    /// For how many more operations the stream is on that queue.
    aside: u32,
    faults: Faults,
    /// The fault slots of the launches since the host's last event, and whether there has been any launch at all.
    unfetched: Range<usize>,
    has_launched: bool,
}

impl OpenClStream {
    pub(crate) fn new(
        context: &'static Context,
        options: StreamOptions,
        shares_memory: bool,
    ) -> DriverResult<Self> {
        let chained = options.native_out_of_order;
        let queue = if chained { context.out_of_order_queue() } else { context.queue(0) }?;
        let faults = Faults::new(context, shares_memory)?;
        let mut previous = None;
        if chained {
            // With an empty wait list, a marker would wait for the other streams of the queue.
            let start = create_user_event(context.handle.0).map_err(failed("clCreateUserEvent"))?;
            previous = Some(Event(Handle(start)));
            // SAFETY: the event is a new user event.
            unsafe { cl!(clSetUserEventStatus(start, CL_COMPLETE)) }?;
        }
        Ok(Self {
            context,
            queue,
            chained,
            previous,
            side: None,
            aside: 0,
            faults,
            unfetched: 0..0,
            has_launched: false,
        })
    }

    /// Puts `op` after all that the stream has so far.
    ///
    /// # Safety
    /// As for [`Stream::submit`].
    unsafe fn append(
        &mut self,
        op: Op<'_>,
        waits: &[NativeEvent],
        signal: Signal,
    ) -> DriverResult<Option<Event>> {
        let is_wanted = signal != Signal::Nobody;
        // On an out-of-order queue, PoCL's markers get slower with every pending command.
        if matches!(op, Op::Nothing) && waits.is_empty() && (self.chained || !is_wanted) {
            return Ok(self.previous.clone().filter(|_| is_wanted));
        }
        let mut list = SmallVec::<[cl_event; 8]>::new();
        waits.iter().for_each(|wait| list.push(wait.handle.0));
        self.previous.iter().for_each(|event| list.push(event.0.0));
        let queue = self.side.filter(|_| self.aside > 0).unwrap_or(self.queue);
        let signal = if self.chained { Signal::Host } else { signal };
        // SAFETY: passed on to the caller.
        let event = unsafe { self.enqueue(queue, op, &list, signal) }?;
        self.previous = event.as_ref().filter(|_| self.chained).cloned();
        Ok(event.filter(|_| is_wanted))
    }

    /// The download of the latest launches' fault slots. If none can fault, it is one that means nothing.
    ///
    /// Its event then stands for theirs, which matters on NVIDIA's driver: a wait for a kernel's own
    /// event lasts until kernels enqueued earlier on other queues have ended too. One for a copy's
    /// does not.
    fn fetch(&self) -> Option<Op<'static>> {
        self.faults
            .fetch(&self.unfetched)
            .or_else(|| self.faults.spare_download().filter(|_| self.has_launched))
    }

    /// Does that download in the stream itself.
    fn fetch_faults(&mut self, signal: Signal) -> DriverResult<Option<Event>> {
        let Some(fetch) =
            self.fetch().filter(|_| signal == Signal::Host || !self.unfetched.is_empty())
        else {
            return Ok(None);
        };
        // SAFETY: the slots are the stream's own, and the host reads them only after an event.
        unsafe { self.append(fetch, &[], signal) }
            .inspect(|_| (self.unfetched, self.has_launched) = (0..0, false))
    }

    /// Enqueues `op` on `queue` and sees that it starts. A flush also lets other queues wait for its event.
    ///
    /// # Safety
    /// As for [`Stream::submit`].
    unsafe fn enqueue(
        &self,
        queue: Handle,
        op: Op<'_>,
        waits: &[cl_event],
        signal: Signal,
    ) -> DriverResult<Option<Event>> {
        let (mut event, is_wanted) = (null_mut(), signal != Signal::Nobody);
        let (q, out) = (queue.0, if is_wanted { &raw mut event } else { null_mut() });
        let (n, list) =
            (waits.len() as u32, if waits.is_empty() { null() } else { waits.as_ptr() });
        // SAFETY: the caller vouches for the memory, the events and the arguments. A program is a
        // kernel object that `compile` leaked. Sizes and patterns are copied during the calls.
        unsafe {
            match op {
                Op::Nothing | Op::Timestamp => cl!(clEnqueueMarkerWithWaitList(q, n, list, out)),
                Op::Launch { program, grid, args, slot } => {
                    let mut kernel = (*program.handle.0.cast::<Mutex<KernelObject>>()).lock();
                    let k = kernel.handle.0;
                    let mut arguments = Arguments::new(&mut kernel, self.context.buffers_freed());
                    match program.native {
                        true => arguments.set_native(args),
                        false => arguments.set_generated(args, grid, &self.faults, slot),
                    }?;
                    let local = grid.group_size.map(|size| size as usize);
                    let global = [0, 1, 2].map(|axis| grid.groups[axis] as usize * local[axis]);
                    let (all, group) = (global.as_ptr(), local.as_ptr());
                    cl!(clEnqueueNDRangeKernel(q, k, 3, null(), all, group, n, list, out))
                }
                Op::Native(enqueue) => {
                    if n > 0 {
                        cl!(clEnqueueBarrierWithWaitList(q, n, list, null_mut()))?;
                    }
                    let _ = enqueue(queue);
                    cl!(clEnqueueMarkerWithWaitList(q, 0, null(), out))
                }
                Op::Graph(_) | Op::LoopStart | Op::LoopEnd { .. } => {
                    Err(DriverError::new("submit", 0, "there are no native graphs"))
                }
                Op::Fill { to, size, ref pattern } => {
                    let (value, width): (*const c_void, usize) = match pattern {
                        Pattern::U8(value) => (from_ref(value).cast(), 1),
                        Pattern::U16(value) => (from_ref(value).cast(), 2),
                        Pattern::U32(value) => (from_ref(value).cast(), 4),
                    };
                    let (to, _part) = large::near(to, size)?;
                    let (buffer, at) = (to.block.0, to.offset);
                    cl!(clEnqueueFillBuffer(q, buffer, value, width, at, size, n, list, out))
                }
                Op::Copy { from, to, size } => {
                    let (a, b) = (from.block.0, to.block.0);
                    cl!(clEnqueueCopyBuffer(q, a, b, from.offset, to.offset, size, n, list, out))
                }
                Op::Upload { from, to, size } => {
                    let (buffer, at, blocks) = (to.block.0, to.offset, CL_NON_BLOCKING);
                    cl!(clEnqueueWriteBuffer(q, buffer, blocks, at, size, from.0, n, list, out))
                }
                Op::Download { from, to, size } => {
                    let (buffer, at, blocks) = (from.block.0, from.offset, CL_NON_BLOCKING);
                    cl!(clEnqueueReadBuffer(q, buffer, blocks, at, size, to.0, n, list, out))
                }
                Op::UploadRows {
                    from,
                    to,
                    rows: Rows { width, count, pitches: [host_pitch, pitch] },
                } => {
                    let (to, _part) = large::near(to, (count - 1) * pitch + width)?;
                    let [at, host_at, size] = &rectangle(to.offset, pitch, width, count);
                    cl!(clEnqueueWriteBufferRect(
                        q,
                        to.block.0,
                        CL_NON_BLOCKING,
                        at.as_ptr(),
                        host_at.as_ptr(),
                        size.as_ptr(),
                        pitch,
                        0,
                        host_pitch,
                        0,
                        from.0,
                        n,
                        list,
                        out
                    ))
                }
                Op::DownloadRows {
                    from,
                    to,
                    rows: Rows { width, count, pitches: [pitch, host_pitch] },
                } => {
                    let (from, _part) = large::near(from, (count - 1) * pitch + width)?;
                    let [at, host_at, size] = &rectangle(from.offset, pitch, width, count);
                    cl!(clEnqueueReadBufferRect(
                        q,
                        from.block.0,
                        CL_NON_BLOCKING,
                        at.as_ptr(),
                        host_at.as_ptr(),
                        size.as_ptr(),
                        pitch,
                        0,
                        host_pitch,
                        0,
                        to.0,
                        n,
                        list,
                        out
                    ))
                }
            }?;
            // The operation is enqueued whatever this says. If the device is lost, a wait shows it.
            let has_started =
                self.context.starts_at_once && n == 0 && matches!(op, Op::Launch { .. });
            if signal == Signal::Host || !has_started {
                let _ = cl!(clFlush(q));
            }
        }
        Ok(is_wanted.then(|| Event(Handle(event))))
    }

    /// Moves the stream to the queue that `op` goes on.
    fn choose_queue(&mut self, op: Op<'_>) -> DriverResult<()> {
        let aside = match op {
            Op::Timestamp | Op::Native(_) if self.chained => 1,
            Op::Timestamp => STAY,
            _ => self.aside.saturating_sub(1),
        };
        if aside > 0 && self.side.is_none() {
            self.side = Some(self.context.queue(CL_QUEUE_PROFILING_ENABLE)?);
        }
        if (aside > 0) != (self.aside > 0) && !self.chained {
            self.previous = match self.fetch_faults(Signal::Host)? {
                // SAFETY: the operation touches nothing.
                None => unsafe { self.append(Op::Nothing, &[], Signal::Host) }?,
                fetched => fetched,
            };
        }
        self.aside = aside;
        Ok(())
    }
}

/// The origins of some rows in a buffer and on the host, and their region.
fn rectangle(offset: usize, pitch: usize, width: usize, count: usize) -> [[usize; 3]; 3] {
    [[offset % pitch, offset / pitch, 0], [0; 3], [width, count, 1]]
}

impl Stream for OpenClStream {
    unsafe fn submit(
        &mut self,
        op: Op<'_>,
        waits: &[NativeEvent],
        signal: Signal,
    ) -> DriverResult<Option<NativeEvent>> {
        if let Some([first, rest]) = large::split(op) {
            // SAFETY: together they touch what `op` does.
            return unsafe {
                self.submit(first, waits, Signal::Nobody)
                    .and_then(|_| self.submit(rest, &[], signal))
            };
        }
        exit::stop_if_exiting();
        self.choose_queue(op)?;
        if let Op::Launch { slot: Some(slot), .. } = op {
            let slot = slot as usize;
            if self.unfetched.is_empty() || slot < self.unfetched.end {
                self.fetch_faults(Signal::Nobody)?;
                self.unfetched.start = slot;
            }
            self.unfetched.end = slot + 1;
        }
        let timed = matches!(op, Op::Timestamp);
        if timed {
            self.fetch_faults(Signal::Nobody)?;
        }
        self.has_launched = !timed && (self.has_launched || matches!(op, Op::Launch { .. }));
        // NVIDIA's driver gives a marker no times, so a GPU does a small download.
        let op =
            self.faults.spare_download().filter(|_| timed && !self.context.is_host).unwrap_or(op);
        let fetches = signal == Signal::Host && self.fetch().is_some();
        // SAFETY: that download touches only the stream's own memory; the caller vouches for the rest.
        let mut event =
            unsafe { self.append(op, waits, if fetches { Signal::Nobody } else { signal }) }?;
        if fetches {
            event = self.fetch_faults(Signal::Host)?;
        }
        Ok(event.map(|event| NativeEvent { handle: ManuallyDrop::new(event).0, timed }))
    }

    fn take_faults(&mut self, slots: Range<usize>) -> DriverResult<Vec<(usize, KernelFault)>> {
        let found = self.faults.take(slots.clone());
        if let Some(clear) = self.faults.clear(&slots).filter(|_| !found.is_empty()) {
            // SAFETY: the slots are the stream's own, and are never freed.
            unsafe { self.append(clear, &[], Signal::Nobody) }?;
        }
        Ok(found)
    }
}
