//! A stream is a timeline semaphore. Each operation is a submission that waits for the last value and signals the next.

use std::collections::VecDeque;
use std::ops::Range;

use anabranch_core::backend::{
    DriverError, DriverResult, FAULT_SLOTS, KernelFault, NativeEvent, Op, Signal, Stream, exit,
};
use ash::vk;
use smallvec::SmallVec;

use crate::barriers::Barrier;
use crate::command::{Command, FaultSlots};
use crate::context::{CommandPool, Context};
use crate::graph::Graph;
use crate::queues::{Engine, Queue};
use crate::timeline::{Event, Point, Query};

/// A smaller copy to or from the host does not move its stream to a transfer queue: that would take longer than the copy.
const MIN_TRANSFER_BYTES: usize = 64 << 10;

/// A stream's command buffers for one family of queues.
struct Buffers {
    pool: CommandPool,
    /// Each with its command, and the value at which that has completed. The oldest is first.
    used: VecDeque<(u64, vk::CommandBuffer, Command)>,
}

pub(crate) struct VulkanStream {
    context: &'static Context,
    /// The end of its latest operation.
    end: Point,
    /// A value that the timeline is known to have reached.
    reached: u64,
    queue: Option<&'static Queue>,
    /// By family of queues, once that has been used.
    buffers: [Option<Buffers>; 2],
    faults: FaultSlots,
}

impl VulkanStream {
    pub(crate) fn new(context: &'static Context) -> DriverResult<Self> {
        let (faults, end) =
            (FaultSlots::new(context, FAULT_SLOTS)?, Point::start(&context.device)?);
        Ok(Self { context, end, reached: 0, queue: None, buffers: Default::default(), faults })
    }

    /// Runs a launch of the backend's own, and blocks until it has completed.
    ///
    /// # Safety
    /// The command's memory is live, also after an error.
    pub(crate) unsafe fn run_alone(
        context: &'static Context,
        command: Command,
    ) -> DriverResult<()> {
        // The device may still be using a stream for which a call has failed.
        let (stream, Context { device, queues, .. }) =
            (Box::leak(Box::new(Self::new(context)?)), context);
        let (queue, end) = (
            queues.choose(device, Engine::Compute, None, stream.end),
            Point { value: 1, ..stream.end },
        );
        // SAFETY: passed on to the caller. The buffer is never used again.
        unsafe { queue.submit(device, &[stream.record(Engine::Compute, command)?], &[], end) }?;
        end.wait(device)
    }

    /// A buffer with `command` in it, which is not used again before the next operation has completed.
    ///
    /// # Safety
    /// The engine can run the command, whose memory is live.
    unsafe fn record(
        &mut self,
        engine: Engine,
        command: Command,
    ) -> DriverResult<vk::CommandBuffer> {
        let context = self.context;
        let Buffers { pool, used } = match &mut self.buffers[engine.family()] {
            Some(known) => known,
            unused => unused.insert(Buffers {
                pool: CommandPool::new(context, engine)?,
                used: VecDeque::new(),
            }),
        };
        if used.front().is_some_and(|(end, ..)| *end > self.reached) {
            self.reached = self.end.progress(&context.device)?;
        }
        let idle = used.pop_front_if(|(end, ..)| *end <= self.reached);
        let buffer = idle.map_or_else(|| pool.allocate(), |(_, buffer, _)| Ok(buffer))?;
        // SAFETY: the buffer is the pool's and idle; the caller vouches for the command.
        let recorded = unsafe {
            pool.record(buffer, || {
                command.record(context, buffer);
                Barrier::for_host([&command]).into_iter().for_each(|it| it.record(context, buffer));
            })
        };
        used.push_back((self.end.value + 1, buffer, command));
        recorded.map(|()| buffer)
    }

    /// The engine that an operation needs, or is best on.
    fn engine_for(&self, op: Op<'_>) -> Engine {
        let current = self.queue.map_or(Engine::Compute, |queue| queue.engine);
        let (engine, bytes) = match op {
            Op::Timestamp if self.context.queues.takes_times(current) => return current,
            Op::Upload { size, .. } => (Engine::Upload, size),
            Op::Download { size, .. } => (Engine::Download, size),
            Op::UploadRows { rows, .. } => (Engine::Upload, rows.width * rows.count),
            Op::DownloadRows { rows, .. } => (Engine::Download, rows.width * rows.count),
            _ => return Engine::Compute,
        };
        if bytes >= MIN_TRANSFER_BYTES || current == engine { engine } else { Engine::Compute }
    }

    /// Submits an operation. A timestamp is written to `query`.
    ///
    /// # Safety
    /// As for [`Stream::submit`].
    unsafe fn run(
        &mut self,
        op: Op<'_>,
        query: Option<Query>,
        waits: &[NativeEvent],
    ) -> DriverResult<()> {
        let Context { device, queues, .. } = self.context;
        let queue = queues.choose(device, self.engine_for(op), self.queue, self.end);
        // SAFETY: passed on to the caller. The queue is of the engine that the operation needs, and its buffer is kept
        // until the next value.
        unsafe {
            let buffer = match (op, query) {
                (Op::Nothing, _) => None,
                (Op::Graph(graph), _) => Some(Graph::recorded(graph)?),
                (_, Some(_)) if !queues.takes_times(queue.engine) => {
                    return Err(DriverError::new(
                        "vkCmdWriteTimestamp",
                        0,
                        "this driver takes no times",
                    ));
                }
                (_, Some(query)) => Some(self.record(queue.engine, Command::timestamp(query))?),
                _ => {
                    Some(self.record(queue.engine, Command::new(self.context, op, &self.faults)?)?)
                }
            };
            let mut points = SmallVec::<[Point; 4]>::from_slice(&[self.end]);
            for Event { point, .. } in waits.iter().map(|wait| Event::of(*wait)) {
                match points.iter_mut().find(|known| known.semaphore == point.semaphore) {
                    Some(known) => known.value = known.value.max(point.value),
                    None => points.push(*point),
                }
            }
            let end = Point { value: self.end.value + 1, ..self.end };
            queue.submit(device, buffer.as_slice(), &points, end)?;
            (self.end, self.queue) = (end, Some(queue));
        }
        Ok(())
    }
}

impl Stream for VulkanStream {
    unsafe fn submit(
        &mut self,
        op: Op<'_>,
        waits: &[NativeEvent],
        signal: Signal,
    ) -> DriverResult<Option<NativeEvent>> {
        let _call = exit::enter_driver();
        let Context { device, queries, .. } = self.context;
        let query = matches!(op, Op::Timestamp).then(|| queries.take(device)).transpose()?;
        if !matches!((op, waits), (Op::Nothing, [])) {
            // SAFETY: passed on to the caller.
            unsafe { self.run(op, query, waits) }.inspect_err(|_| queries.give_back(query))?;
        }
        Ok((signal != Signal::Nobody).then(|| Event { point: self.end, query }.into_native()))
    }

    fn take_faults(&mut self, slots: Range<usize>) -> DriverResult<Vec<(usize, KernelFault)>> {
        let _call = exit::enter_driver();
        // SAFETY: the core asks only for slots that there are, and that are idle.
        Ok(unsafe { self.faults.take(slots) })
    }
}
