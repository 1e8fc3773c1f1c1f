//! Queues, and the commands that they take.

mod builder;
mod native;

use std::fmt;
use std::sync::Arc;

use bytemuck::Pod;
use smallvec::SmallVec;

pub use builder::QueueBuilder;

use super::buffer::{Buffer, Storage};
use super::closure::Outcome;
use super::enqueue::{After, QueueState};
use super::event::Event;
use super::future::Reading;
use super::graph::{Graph, Recorder};
use super::host_task::PinnedRanges;
use super::launch::Launch;
use super::timestamp::Timestamp;
use super::view::BufferView;
use crate::context::Context;
use crate::error::{CallSite, Error, Result};
use crate::host::refuse_wait_for_own_task;
use crate::info::{DeviceInfo, DeviceSpec, Order};
use crate::schedule::wait;

/// Takes commands for one device.
///
/// Whatever its [`Order`], two commands that touch the same bytes, one of them writing, run in the
/// order in which they were enqueued, also across queues. Clones are the same queue, and dropping
/// it neither waits for its commands nor cancels them.
///
/// An error from enqueueing means that the command was refused and changed nothing. What goes wrong
/// later is reported by its event, by [`Queue::finish`], and by whatever reads its results.
///
/// ```
/// # use anabranch::prelude::*;
/// let queue = Device::best()?.queue(Order::OutOfOrder)?;
/// let (a, b) = (queue.upload(&[1, 2, 3])?, queue.zeros(3)?);
/// queue.copy(&a, &b)?;
/// queue.fill(&a, 9)?; // It waits for the copy, which reads `a`.
/// assert_eq!(queue.read(&b)?, [1, 2, 3]);
/// # Ok::<(), anabranch::Error>(())
/// ```
#[derive(Clone)]
pub struct Queue {
    state: Arc<QueueState>,
    /// Present if it is the queue of a recording.
    recorder: Option<Arc<Recorder>>,
}

impl Queue {
    /// Records the commands that `commands` puts on an out-of-order queue.
    #[track_caller]
    pub(super) fn record<E: From<Error>>(
        context: &'static Context,
        commands: impl FnOnce(&Self) -> Result<(), E>,
    ) -> Result<Graph, E> {
        let queue = QueueBuilder::new(context, Order::OutOfOrder).build()?;
        Graph::record(context, |recorder| {
            commands(&Self { recorder: Some(Arc::clone(recorder)), ..queue })
        })
    }

    /// The queue's device, which `Device::of` gives as a `Device`.
    pub fn device(&self) -> DeviceSpec {
        self.device_info().spec()
    }

    /// That device's name and limits.
    pub fn device_info(&self) -> &DeviceInfo {
        &self.now().context().device.info
    }

    /// Whether its commands wait for those before them.
    pub fn order(&self) -> Order {
        self.state.sequencer.order
    }

    /// What it has done so far.
    pub fn statistics(&self) -> QueueStatistics {
        QueueStatistics {
            batched: self.state.scheduler.batched(),
            commands: self.state.sequencer.accepted(),
        }
    }

    /// Gives one command a wait list: `queue.after([&a, &b]).launch(..)`.
    ///
    /// The events may be of any queue and any device.
    ///
    /// ```
    /// # use anabranch::prelude::*;
    /// # let device = Device::best()?;
    /// # let queue = device.queue(Order::OutOfOrder)?;
    /// let (a, b) = (queue.zeros(4)?, queue.zeros(4)?);
    /// let first = queue.fill(&a, 1)?;
    /// queue.after([&first]).fill(&b, 2)?.wait()?;
    /// assert!(first.is_complete()?);
    /// # Ok::<(), anabranch::Error>(())
    /// ```
    #[inline]
    pub fn after<'e>(&self, events: impl IntoIterator<Item = &'e Event>) -> After<'_> {
        let waits = events.into_iter().map(|event| Arc::clone(&event.0)).collect();
        After { waits, ..self.now() }
    }

    #[inline]
    fn now(&self) -> After<'_> {
        After { queue: &self.state, recorder: self.recorder.as_deref(), waits: SmallVec::new() }
    }

    /// Runs a kernel: `queue.launch(saxpy(2.0, &x, &y).over(n))`.
    ///
    /// The first launch of a kernel on a device compiles it, on this thread.
    ///
    /// ```
    /// # use anabranch::prelude::*;
    /// # let device = Device::best()?;
    /// # let queue = device.queue(Order::OutOfOrder)?;
    /// #[kernel]
    /// fn add(amount: u32, values: &mut [u32]) {
    ///     values[global_id()] += amount;
    /// }
    ///
    /// let values = queue.upload(&[1, 2, 3])?;
    /// queue.launch(add(10, &values).over(2))?;
    /// assert_eq!(queue.read(&values)?, [11, 12, 3]);
    /// # Ok::<(), anabranch::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::Aliased`], [`Error::WrongDevice`], [`Error::NeedsGroups`] or [`Error::LimitExceeded`] for its
    /// arguments and size; [`Error::Unsupported`] or [`Error::Compile`] for its kernel. A fault comes later.
    #[track_caller]
    #[inline]
    pub fn launch(&self, launch: Launch) -> Result<Event> {
        self.now().launch(launch)
    }

    /// Runs a closure as a command, with the pinned memory that it reads and writes as slices.
    ///
    /// `queue.host_task(&input, &output, |input, output| { ..; Ok(()) })`. Pass `()` for no memory;
    /// [`PinnedRanges`] lists the ways to pass more. The task is ordered by these like any command,
    /// and as in a kernel, what it writes counts as read too.
    ///
    /// It runs on a thread of the library, where it may block and may call Anabranch. Up to 512 run at
    /// once, and more wait for a thread. It must not wait for what follows it.
    ///
    /// An error or a panic fails its event, and behind a failure it does not run.
    ///
    /// ```
    /// # use anabranch::prelude::*;
    /// # let device = Device::best()?;
    /// # let queue = device.queue(Order::OutOfOrder)?;
    /// let (values, pinned) = (queue.upload(&[3, 1, 2])?, device.pinned::<i32>(3)?);
    /// queue.copy(&values, &pinned)?;
    /// queue.host_task((), &pinned, |(), values| {
    ///     values.sort();
    ///     Ok(())
    /// })?;
    /// queue.copy(&pinned, &values)?;
    /// assert_eq!(queue.read(&values)?, [1, 2, 3]);
    /// # Ok::<(), anabranch::Error>(())
    /// ```
    #[track_caller]
    pub fn host_task<R: PinnedRanges, W: PinnedRanges>(
        &self,
        reads: R,
        writes: W,
        task: impl for<'s> FnOnce(R::Slices<'s>, W::SlicesMut<'s>) -> Outcome + Send + 'static,
    ) -> Result<Event> {
        self.now().host_task(reads, writes, task)
    }

    /// Copies between any two of [`Buffer`] and `Pinned`, of equal length, or views of those, of equal shape.
    ///
    /// Each may belong to any device, and neither need belong to the queue's. Beside a view, plain memory has the
    /// elements in the view's order. Only a view's own bytes cross the bus.
    ///
    /// ```
    /// # use anabranch::prelude::*;
    /// # let device = Device::best()?;
    /// # let queue = device.queue(Order::OutOfOrder)?;
    /// let other = Device::open("cpu:1")?.queue(Order::InOrder)?;
    /// let (here, there) = (queue.upload(&[1, 2])?, other.zeros(2)?);
    /// queue.copy(&here, &there)?;
    /// assert_eq!(other.read(&there)?, [1, 2]);
    /// # Ok::<(), anabranch::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::LengthMismatch`], [`Error::ShapeMismatch`], [`Error::Aliased`], or [`Error::Guarded`] if a guard has the memory.
    #[track_caller]
    pub fn copy<T: Pod>(&self, from: &impl Storage<T>, to: &impl Storage<T>) -> Result<Event> {
        self.now().copy(from, to)
    }

    /// Sets every element of a buffer to `value`.
    #[track_caller]
    pub fn fill<T: Pod>(&self, buffer: &Buffer<T>, value: T) -> Result<Event> {
        self.now().fill(buffer, value)
    }

    /// Sets every element of a view to `value`.
    #[track_caller]
    pub fn fill_view<T: Pod, const N: usize>(
        &self,
        view: &BufferView<T, N>,
        value: T,
    ) -> Result<Event> {
        self.now().fill_view(view, value)
    }

    /// Gives up a buffer's contents: they become unspecified, and no longer count as failed.
    ///
    /// It is ordered as a write, and costs the device nothing. Bytes of a roaming buffer are then not moved until they
    /// are written again, which spares a kernel's `&mut [T]` the fetching of what it only overwrites.
    #[track_caller]
    pub fn discard<T: Pod>(&self, buffer: &Buffer<T>) -> Result<Event> {
        self.now().discard(buffer)
    }

    /// Copies a slice into a buffer of equal length, and is done with the slice on return.
    ///
    /// It may wait for the device, but never for a user event or a host task: when held, it copies
    /// to the heap.
    ///
    /// # Errors
    /// [`Error::LengthMismatch`], or [`Error::WrongDevice`].
    #[track_caller]
    pub fn write<T: Pod>(&self, buffer: &Buffer<T>, data: &[T]) -> Result<Event> {
        self.now().write(buffer, data)
    }

    /// Like [`Queue::write`], into a view. The slice has its elements in order, the last axis fastest.
    #[track_caller]
    pub fn write_view<T: Pod, const N: usize>(
        &self,
        view: &BufferView<T, N>,
        data: &[T],
    ) -> Result<Event> {
        self.now().write_view(view, data)
    }

    /// A new buffer with a copy of `data`, made as [`Queue::write`] makes it.
    #[track_caller]
    pub fn upload<T: Pod>(&self, data: &[T]) -> Result<Buffer<T>> {
        self.now().upload(data)
    }

    /// A new buffer of `len` zeroed elements.
    ///
    /// # Errors
    /// [`Error::OutOfMemory`], [`Error::LimitExceeded`], or [`Error::Layout`] for a type that no buffer can hold.
    #[track_caller]
    pub fn zeros<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        self.now().zeros(len)
    }

    /// Like [`Queue::zeros`], and allowed while recording. A graph then zeroes it in each replay.
    #[track_caller]
    pub fn scratch<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        self.now().scratch(len)
    }

    /// Like [`Queue::scratch`], with unspecified contents, at no cost. They may be those of a dropped buffer.
    #[track_caller]
    pub fn uninit<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        self.now().uninit(len)
    }

    /// Blocks until a buffer's elements can be returned. Fails if what wrote them failed.
    #[track_caller]
    pub fn read<T: Pod>(&self, buffer: &Buffer<T>) -> Result<Vec<T>> {
        self.now().read(buffer)
    }

    /// Like [`Queue::read`], even if what wrote the elements failed: to see how far a kernel got before its fault.
    ///
    /// Other items may or may not have run, and the buffer still counts as failed.
    ///
    /// ```
    /// # use anabranch::prelude::*;
    /// # let queue = Device::best()?.queue(Order::OutOfOrder)?;
    /// #[kernel]
    /// fn count(steps: &mut [u32]) {
    ///     for step in 0..5 {
    ///         steps[step] = 1;
    ///     }
    /// }
    ///
    /// let steps = queue.zeros(3)?;
    /// queue.launch(count(&steps).over(1))?;
    /// assert!(queue.read(&steps).is_err());
    /// assert_eq!(queue.read_ignoring_failure(&steps)?, [1, 1, 1]);
    /// # Ok::<(), anabranch::Error>(())
    /// ```
    #[track_caller]
    pub fn read_ignoring_failure<T: Pod>(&self, buffer: &Buffer<T>) -> Result<Vec<T>> {
        self.now().read_ignoring_failure(buffer)
    }

    /// Like [`Queue::read`], for the elements of a view in order, the last axis fastest.
    #[track_caller]
    pub fn read_view<T: Pod, const N: usize>(&self, view: &BufferView<T, N>) -> Result<Vec<T>> {
        self.now().read_view(view)
    }

    /// Like [`Queue::read`], into a slice of equal length. On failure that may be partly written.
    #[track_caller]
    pub fn read_into<T: Pod>(&self, buffer: &Buffer<T>, into: &mut [T]) -> Result<()> {
        self.now().read_into(buffer, into)
    }

    /// Enqueues a read now, and returns a future for the elements: `queue.read_async(&y)?.await?`.
    ///
    /// ```
    /// # use anabranch::prelude::*;
    /// # let device = Device::best()?;
    /// # let queue = device.queue(Order::OutOfOrder)?;
    /// async fn total(queue: &Queue, values: &Buffer<u32>) -> anabranch::Result<u32> {
    ///     Ok(queue.read_async(values)?.await?.iter().sum())
    /// }
    /// # let values = queue.upload(&[1, 2])?;
    /// # let mut total = std::pin::pin!(total(&queue, &values));
    /// # let context = &mut std::task::Context::from_waker(std::task::Waker::noop());
    /// # let total = loop { if let std::task::Poll::Ready(it) = total.as_mut().poll(context) { break it? } };
    /// # assert_eq!(total, 3);
    /// # Ok::<(), anabranch::Error>(())
    /// ```
    #[track_caller]
    pub fn read_async<T: Pod + Send>(&self, buffer: &Buffer<T>) -> Result<Reading<T>> {
        self.now().read_async(buffer)
    }

    /// Runs a graph as one command, which has all the accesses of its nodes.
    ///
    /// A fault in one of its launches fails it, with the error that the launch would have had by itself.
    #[track_caller]
    pub fn replay(&self, graph: &Graph) -> Result<Event> {
        self.now().replay(graph)
    }

    /// Runs a graph, and again while the one element of `flag` is not zero, at most `most` times in all.
    ///
    /// That is one command, which has the accesses of the graph and reads the flag after each round. A fault ends the loop,
    /// and fails the command. On CUDA the device decides by itself; elsewhere a thread of the library does.
    ///
    /// ```
    /// # use anabranch::prelude::*;
    /// # let device = Device::best()?;
    /// # let queue = device.queue(Order::OutOfOrder)?;
    /// #[kernel]
    /// fn triple(value: &mut [u32], is_small: &mut [u32]) {
    ///     value[0] *= 3;
    ///     is_small[0] = u32::from(value[0] < 100);
    /// }
    ///
    /// let (value, is_small) = (queue.upload(&[1])?, queue.zeros(1)?);
    /// let round = device.record(|queue| queue.launch(triple(&value, &is_small).over(1)).map(drop))?;
    /// queue.replay_while(&round, &is_small, 1000)?;
    /// assert_eq!(queue.read(&value)?, [243]);
    /// # Ok::<(), anabranch::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::Shape`] unless the flag has one element, or [`Error::WrongDevice`].
    #[track_caller]
    pub fn replay_while(&self, graph: &Graph, flag: &Buffer<u32>, most: usize) -> Result<Event> {
        self.now().replay_while(graph, flag, most)
    }

    /// An event for all that was enqueued here before. It carries what `finish` would return.
    #[track_caller]
    pub fn marker(&self) -> Result<Event> {
        self.now().marker()
    }

    /// Makes all that is enqueued here later wait for `events`.
    ///
    /// That is queue order, which carries no failure. If one of `events` fails, the returned event
    /// and [`Queue::finish`] report it, and later commands still run.
    #[track_caller]
    pub fn wait_for<'e>(&self, events: impl IntoIterator<Item = &'e Event>) -> Result<Event> {
        self.now().wait_for(events)
    }

    /// Notes the device's time once all that was enqueued here before has completed.
    ///
    /// On an out-of-order queue, later commands do not wait for it.
    ///
    /// ```
    /// # use anabranch::prelude::*;
    /// # let device = Device::best()?;
    /// # let queue = device.queue(Order::OutOfOrder)?;
    /// let start = queue.timestamp()?;
    /// queue.zeros::<u8>(1 << 20)?;
    /// println!("that took {:?}", queue.timestamp()?.since(&start)?);
    /// # Ok::<(), anabranch::Error>(())
    /// ```
    #[track_caller]
    pub fn timestamp(&self) -> Result<Timestamp> {
        self.now().timestamp()
    }

    /// Fails if the device is lost. There is nothing else to do, since commands start by themselves.
    #[track_caller]
    pub fn flush(&self) -> Result<()> {
        self.now().refuse_if_recording(CallSite::here("flush"))?;
        self.now().context().device.health.check()
    }

    /// Blocks until all that was enqueued here has completed.
    ///
    /// Returns the failure of the earliest command that failed since the last `finish`.
    #[track_caller]
    pub fn finish(&self) -> Result<()> {
        self.now().refuse_if_recording(CallSite::here("finish"))?;
        let admit = |last: &[_]| refuse_wait_for_own_task(last);
        self.state.sequencer.finish(CallSite::here("finish"), admit, wait::block)
    }
}

/// Counts of a queue's commands, from [`Queue::statistics`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct QueueStatistics {
    /// All that it has accepted.
    pub commands: u64,
    /// Those that it has submitted in batches.
    pub batched: u64,
}

/// The queue with an empty wait list, for functions that take either.
impl<'a> From<&'a Queue> for After<'a> {
    fn from(queue: &'a Queue) -> Self {
        queue.now()
    }
}

impl fmt::Debug for Queue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Queue({:?} on {})", self.order(), self.device())
    }
}
