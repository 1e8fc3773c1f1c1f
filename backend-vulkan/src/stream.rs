//! A stream is a timeline semaphore. Each submission waits for the last value and signals the next.
//!
//! A submission idles a GPU for longer than a barrier does: 10 µs against 2.4 on an H100. So while the device has enough
//! to do, commands that need no event are held back, and go into one command buffer.

use std::collections::VecDeque;
use std::ops::Range;

use anabranch_core::backend::{
    DriverError, DriverResult, FAULT_SLOTS, KernelFault, NativeEvent, Op, Signal, Stream,
    StreamOptions, exit,
};
use ash::vk;
use smallvec::SmallVec;

use crate::command::{Command, FaultSlots, record_all};
use crate::context::{CommandPool, Context};
use crate::graph::Graph;
use crate::queues::{Engine, Queue};
use crate::timeline::{Event, Point, Query};

/// A smaller copy to or from the host does not move its stream to a transfer queue: that would take longer than the copy.
const MIN_TRANSFER_BYTES: usize = 64 << 10;

/// The unfinished submissions that keep a device busy until the next.
const ENOUGH_SUBMISSIONS: u64 = 2;

/// A stream's command buffers for one family of queues.
struct Buffers {
    pool: CommandPool,
    /// Each with its commands, and the value at which those have completed. The oldest is first.
    used: VecDeque<(u64, vk::CommandBuffer, Vec<Command>)>,
}

pub(crate) struct VulkanStream {
    context: &'static Context,
    options: StreamOptions,
    /// The end of its latest submission.
    end: Point,
    /// A value that the timeline is known to have reached.
    reached: u64,
    queue: Option<&'static Queue>,
    /// The commands of the next submission. Between two operations, only some for a compute queue.
    held: Vec<Command>,
    /// By family of queues, once that has been used.
    buffers: [Option<Buffers>; 2],
    faults: FaultSlots,
}

impl VulkanStream {
    pub(crate) fn new(context: &'static Context, options: StreamOptions) -> DriverResult<Self> {
        let (faults, end) =
            (FaultSlots::new(context, FAULT_SLOTS)?, Point::start(&context.device)?);
        let (reached, queue, held, buffers) = Default::default();
        Ok(Self { context, options, end, reached, queue, held, buffers, faults })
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
        let stream = Box::leak(Box::new(Self::new(context, StreamOptions::default())?));
        stream.held.push(command);
        // SAFETY: passed on to the caller.
        unsafe { stream.flush() }?;
        stream.end.wait(&context.device)
    }

    /// Whether the timeline has reached a value.
    fn has_reached(&mut self, value: u64) -> DriverResult<bool> {
        if self.reached < value {
            self.reached = self.end.progress(&self.context.device)?;
        }
        Ok(self.reached >= value)
    }

    fn choose_queue(&self, engine: Engine) -> &'static Queue {
        self.context.queues.choose(&self.context.device, engine, self.queue, self.end)
    }

    /// The engine that an operation needs, or is best on.
    fn engine_for(&self, op: Op<'_>) -> Engine {
        let current = self
            .queue
            .filter(|_| self.held.is_empty())
            .map_or(Engine::Compute, |queue| queue.engine);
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

    /// Appends an operation. A timestamp is written to `query`.
    ///
    /// # Safety
    /// As for [`Stream::submit`].
    unsafe fn run(
        &mut self,
        op: Op<'_>,
        query: Option<Query>,
        waits: &[NativeEvent],
        signal: Signal,
    ) -> DriverResult<()> {
        let engine = self.engine_for(op);
        let joins = engine == Engine::Compute
            && waits.is_empty()
            && !matches!(op, Op::Nothing | Op::Graph(_) | Op::Timestamp);
        let is_held = joins
            && signal == Signal::Nobody
            && !self.options.submits_at_once
            && !self.has_reached((self.end.value + 1).saturating_sub(ENOUGH_SUBMISSIONS))?;
        // SAFETY: passed on to the caller. The queue is of the engine that the operation needs, and that is the compute
        // engine if any earlier command is still held.
        unsafe {
            if !joins {
                self.flush()?;
            }
            let command = match (op, query) {
                (Op::Nothing, _) if waits.is_empty() => return Ok(()),
                (Op::Nothing, _) => return self.send(self.choose_queue(engine), None, waits),
                (Op::Graph(graph), _) => {
                    return self.send(
                        self.choose_queue(engine),
                        Some(Graph::recorded(graph)?),
                        waits,
                    );
                }
                (_, Some(_)) if !self.context.queues.takes_times(engine) => {
                    return Err(DriverError::new(
                        "vkCmdWriteTimestamp",
                        0,
                        "this driver takes no times",
                    ));
                }
                (_, Some(query)) => Command::timestamp(query),
                _ => Command::new(self.context, op, &self.faults)?,
            };
            self.held.push(command);
            if is_held {
                return Ok(());
            }
            // The earlier commands have been accepted, and the next operation tries those again.
            self.send_held(self.choose_queue(engine), waits).inspect_err(|_| drop(self.held.pop()))
        }
    }

    /// # Safety
    /// The held commands' memory is live.
    unsafe fn flush(&mut self) -> DriverResult<()> {
        if self.held.is_empty() {
            return Ok(());
        }
        // SAFETY: passed on to the caller. Commands are held only for a compute queue.
        unsafe { self.send_held(self.choose_queue(Engine::Compute), &[]) }
    }

    /// Submits the held commands, each after the one before. They stay held if that fails.
    ///
    /// # Safety
    /// The queue can run them, their memory is live, and so are the events.
    unsafe fn send_held(
        &mut self,
        queue: &'static Queue,
        waits: &[NativeEvent],
    ) -> DriverResult<()> {
        let (context, family) = (self.context, queue.engine.family());
        let oldest =
            self.buffers[family].as_ref().and_then(|it| it.used.front()).map(|(end, ..)| *end);
        let is_oldest_idle = oldest.map_or(Ok(false), |end| self.has_reached(end))?;
        let Buffers { pool, used } = match &mut self.buffers[family] {
            Some(known) => known,
            unused => unused.insert(Buffers {
                pool: CommandPool::new(context, queue.engine)?,
                used: VecDeque::new(),
            }),
        };
        let idle = used.pop_front_if(|_| is_oldest_idle);
        let buffer = idle.map_or_else(|| pool.allocate(), |(_, buffer, _)| Ok(buffer))?;
        used.push_back((self.end.value + 1, buffer, Vec::new()));
        let indices = SmallVec::<[usize; 8]>::from_iter(0..self.held.len());
        let previous = |index: usize| &indices[index.saturating_sub(1)..index];
        // SAFETY: the buffer is the pool's and idle, and is kept with its commands until the next value. The caller
        // vouches for the rest.
        unsafe {
            pool.record(buffer, || record_all(context, buffer, &self.held, previous))?;
            self.send(queue, Some(buffer), waits)?;
        }
        if let Some((.., commands)) =
            self.buffers[family].as_mut().and_then(|it| it.used.back_mut())
        {
            *commands = std::mem::take(&mut self.held);
        }
        Ok(())
    }

    /// # Safety
    /// The buffer is executable on the queue, and stays so until the next value. The events are live.
    unsafe fn send(
        &mut self,
        queue: &'static Queue,
        buffer: Option<vk::CommandBuffer>,
        waits: &[NativeEvent],
    ) -> DriverResult<()> {
        let mut points = SmallVec::<[Point; 4]>::from_slice(&[self.end]);
        // SAFETY: passed on to the caller.
        for Event { point, .. } in waits.iter().map(|wait| unsafe { Event::of(*wait) }) {
            match points.iter_mut().find(|known| known.semaphore == point.semaphore) {
                Some(known) => known.value = known.value.max(point.value),
                None => points.push(*point),
            }
        }
        let end = Point { value: self.end.value + 1, ..self.end };
        // SAFETY: passed on to the caller. An event stands for what has been submitted.
        unsafe { queue.submit(&self.context.device, buffer.as_slice(), &points, end) }?;
        (self.end, self.queue) = (end, Some(queue));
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
        // SAFETY: passed on to the caller.
        unsafe { self.run(op, query, waits, signal) }.inspect_err(|_| queries.give_back(query))?;
        Ok((signal != Signal::Nobody).then(|| Event { point: self.end, query }.into_native()))
    }

    fn holds_back(&self) -> bool {
        !self.held.is_empty()
    }

    fn take_faults(&mut self, slots: Range<usize>) -> DriverResult<Vec<(usize, KernelFault)>> {
        let _call = exit::enter_driver();
        // SAFETY: the core asks only for slots that there are, and that are idle.
        Ok(unsafe { self.faults.take(slots) })
    }
}
