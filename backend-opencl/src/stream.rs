//! A stream: an in-order queue, or a chain of events on the driver's out-of-order queue.

use std::ffi::c_void;
use std::ops::Range;
use std::ptr::{null, null_mut};

use anabranch_core::backend::{
    DriverResult, Handle, NativeEvent, Op, Pattern, Stream, StreamOptions,
};
use anabranch_ir::SiteId;
use cl3::command_queue::CL_QUEUE_PROFILING_ENABLE;
use cl3::event::{CL_COMPLETE, create_user_event};
use cl3::types::{CL_NON_BLOCKING, cl_event};
use smallvec::SmallVec;

use crate::context::Context;
use crate::exit;
use crate::faults::Faults;
use crate::library::{cl, failed};
use crate::program::{KernelObject, set_arguments};

pub(crate) struct OpenClStream {
    context: &'static Context,
    queue: Handle,
    /// Whether `queue` is out-of-order, so that each operation must name the one before it.
    chained: bool,
    /// An event of ours that the next operation has to wait for, which `queue` does not see to.
    previous: Option<Handle>,
    /// Takes the timestamps. Profiling `queue` itself would triple the cost of a launch.
    profiled: Option<Handle>,
    faults: Faults,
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
            cl!(clSetUserEventStatus(start, CL_COMPLETE))?;
            previous = Some(Handle(start));
        }
        Ok(Self { context, queue, chained, previous, profiled: None, faults })
    }

    /// Enqueues `op` on `queue` and flushes it, which also lets other queues wait for its event.
    ///
    /// # Safety
    /// As for [`Stream::submit`]. `event` is null, or receives the operation's event.
    unsafe fn enqueue(
        &self,
        queue: Handle,
        op: Op<'_>,
        waits: &[cl_event],
        event: *mut cl_event,
    ) -> DriverResult<()> {
        let (queue, count, waits) =
            (queue.0, waits.len() as u32, if waits.is_empty() { null() } else { waits.as_ptr() });
        match op {
            Op::Nothing | Op::Timestamp => {
                cl!(clEnqueueMarkerWithWaitList(queue, count, waits, event))
            }
            Op::Launch { program, grid, args, slot } => {
                // SAFETY: a program is a kernel object that `compile` leaked.
                let kernel = unsafe { &*program.0.cast::<KernelObject>() }.lock();
                set_arguments(*kernel, args, grid, &self.faults, slot)?;
                let local = grid.group_size.map(|n| n as usize);
                let global = [0, 1, 2].map(|axis| grid.groups[axis] as usize * local[axis]);
                cl!(clEnqueueNDRangeKernel(
                    queue,
                    kernel.0,
                    3,
                    null(),
                    global.as_ptr(),
                    local.as_ptr(),
                    count,
                    waits,
                    event
                ))
            }
            Op::Fill { to, size, ref pattern } => {
                let (value, width): (*const c_void, usize) = match pattern {
                    Pattern::U8(value) => (std::ptr::from_ref(value).cast(), 1),
                    Pattern::U16(value) => (std::ptr::from_ref(value).cast(), 2),
                    Pattern::U32(value) => (std::ptr::from_ref(value).cast(), 4),
                };
                cl!(clEnqueueFillBuffer(
                    queue, to.block.0, value, width, to.offset, size, count, waits, event
                ))
            }
            Op::Copy { from, to, size } => {
                cl!(clEnqueueCopyBuffer(
                    queue,
                    from.block.0,
                    to.block.0,
                    from.offset,
                    to.offset,
                    size,
                    count,
                    waits,
                    event
                ))
            }
            Op::Upload { from, to, size } => {
                cl!(clEnqueueWriteBuffer(
                    queue,
                    to.block.0,
                    CL_NON_BLOCKING,
                    to.offset,
                    size,
                    from.0,
                    count,
                    waits,
                    event
                ))
            }
            Op::Download { from, to, size } => {
                cl!(clEnqueueReadBuffer(
                    queue,
                    from.block.0,
                    CL_NON_BLOCKING,
                    from.offset,
                    size,
                    to.0,
                    count,
                    waits,
                    event
                ))
            }
        }?;
        // The operation is enqueued whatever this says. If the device is lost, waiting shows it.
        let _ = cl!(clFlush(queue));
        Ok(())
    }

    /// An event with profiling times that follows `reached`.
    fn timed(&mut self, reached: cl_event) -> DriverResult<cl_event> {
        let queue = match self.profiled {
            Some(queue) => queue,
            None => *self.profiled.insert(self.context.queue(CL_QUEUE_PROFILING_ENABLE)?),
        };
        let mut event = null_mut();
        // SAFETY: the operation touches no memory, and the pointer is to a local.
        unsafe { self.enqueue(queue, Op::Timestamp, &[reached], &raw mut event) }.map(|()| event)
    }

    /// Makes the next operation wait for `event`, or for nothing more than its queue does.
    fn follow(&mut self, event: Option<cl_event>) {
        if let Some(event) = event {
            let _ = cl!(clRetainEvent(event));
        }
        if let Some(previous) = std::mem::replace(&mut self.previous, event.map(Handle)) {
            let _ = cl!(clReleaseEvent(previous.0));
        }
    }
}

impl Stream for OpenClStream {
    unsafe fn submit(
        &mut self,
        op: Op<'_>,
        waits: &[NativeEvent],
        signal: bool,
    ) -> DriverResult<Option<NativeEvent>> {
        exit::stop_if_exiting();
        let waits: SmallVec<[cl_event; 8]> = waits
            .iter()
            .map(|wait| wait.handle)
            .chain(self.previous)
            .map(|event| event.0)
            .collect();
        let timed = matches!(op, Op::Timestamp);
        let mut event = null_mut();
        let wanted = if signal || self.chained { &raw mut event } else { null_mut() };
        // SAFETY: the caller vouches for the operation, and the pointer is to a local.
        unsafe { self.enqueue(self.queue, op, &waits, wanted) }?;
        if timed {
            let reached = event;
            let later = self.timed(reached);
            let _ = cl!(clReleaseEvent(reached));
            event = later?;
        }
        self.follow((self.chained || timed).then_some(event));
        if self.chained && !signal {
            let _ = cl!(clReleaseEvent(event));
        }
        Ok(signal.then_some(NativeEvent { handle: Handle(event), timed }))
    }

    fn take_faults(&mut self, slots: Range<usize>) -> DriverResult<Vec<(usize, SiteId)>> {
        self.faults.take(self.context, slots)
    }
}
