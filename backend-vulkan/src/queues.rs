//! A device's few queues, which all its streams share.
//!
//! A wait holds up all that follows it in its queue, so a stream leaves a queue that another has used for an idle one.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use anabranch_core::backend::DriverResult;
use ash::{Device, vk};
use parking_lot::Mutex;
use smallvec::SmallVec;

use crate::adapter::Adapter;
use crate::library::failed;
use crate::timeline::Point;

/// The most queues that are made in a family.
const MAX_QUEUES: usize = 8;

/// What a queue is for. Uploads and downloads are kept apart, since a download often waits for a kernel.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Engine {
    Compute,
    Upload,
    Download,
}

impl Engine {
    /// The position of its family in [`Queues::families`].
    pub(crate) fn family(self) -> usize {
        usize::from(self != Self::Compute)
    }
}

pub(crate) struct Family {
    pub(crate) index: u32,
    count: usize,
    pub(crate) timestamp_bits: u32,
}

impl Family {
    /// The family for kernels, and then that just for copies if there is one. One that does not draw has queues of its own in the hardware.
    pub(crate) fn all_of(adapter: &Adapter) -> Vec<Self> {
        use vk::QueueFlags as Can;
        // SAFETY: the device is the instance's.
        let all =
            unsafe { adapter.instance.get_physical_device_queue_family_properties(adapter.handle) };
        let first = |wanted: Can, unwanted: Can| {
            let suits = |(_, it): &(u32, &vk::QueueFamilyProperties)| {
                it.queue_flags.contains(wanted) && !it.queue_flags.intersects(unwanted)
            };
            let (index, family) = (0..).zip(&all).find(suits)?;
            Some(Self {
                index,
                count: MAX_QUEUES.min(family.queue_count as usize),
                timestamp_bits: family.timestamp_valid_bits,
            })
        };
        let compute =
            first(Can::COMPUTE, Can::GRAPHICS).or_else(|| first(Can::COMPUTE, Can::empty()));
        let transfer =
            first(Can::TRANSFER, !(Can::TRANSFER | Can::SPARSE_BINDING | Can::PROTECTED));
        [compute, transfer].into_iter().map_while(|it| it).collect()
    }

    pub(crate) fn request(&self) -> vk::DeviceQueueCreateInfo<'static> {
        vk::DeviceQueueCreateInfo::default()
            .queue_family_index(self.index)
            .queue_priorities(&[0.5; MAX_QUEUES][..self.count])
    }
}

pub(crate) struct Queue {
    pub(crate) engine: Engine,
    handle: vk::Queue,
    /// The end of its latest submission. The lock is also the one that Vulkan wants around the handle.
    latest: Mutex<Option<Point>>,
}

impl Queue {
    fn is_idle(&self, device: &Device) -> bool {
        let latest = *self.latest.lock();
        latest.is_none_or(|point| point.is_reached(device).unwrap_or(true))
    }

    /// Runs `buffers` after `waits`, and then signals `end`.
    ///
    /// # Safety
    /// The buffers are executable, of this queue's family, and stay so until `end`. That is the next value of its
    /// timeline, and all of `waits` have been submitted.
    pub(crate) unsafe fn submit(
        &self,
        device: &Device,
        buffers: &[vk::CommandBuffer],
        waits: &[Point],
        end: Point,
    ) -> DriverResult<()> {
        type List<T> = SmallVec<[T; 4]>;
        let (semaphores, values): (List<_>, List<_>) =
            waits.iter().map(|it| (it.semaphore, it.value)).unzip();
        let stages = List::from_elem(vk::PipelineStageFlags::ALL_COMMANDS, waits.len());
        let (signalled, signal) = ([end.semaphore], [end.value]);
        let mut timeline = vk::TimelineSemaphoreSubmitInfo::default()
            .wait_semaphore_values(&values)
            .signal_semaphore_values(&signal);
        let info = vk::SubmitInfo::default()
            .wait_semaphores(&semaphores)
            .wait_dst_stage_mask(&stages)
            .command_buffers(buffers)
            .signal_semaphores(&signalled)
            .push_next(&mut timeline);
        let mut latest = self.latest.lock();
        // SAFETY: the queue is locked; the caller vouches for the rest.
        unsafe { device.queue_submit(self.handle, &[info], vk::Fence::null()) }
            .map_err(failed("vkQueueSubmit"))?;
        *latest = Some(end);
        Ok(())
    }
}

pub(crate) struct Queues {
    /// That for kernels, and that just for copies if there is one.
    pub(crate) families: Vec<Family>,
    /// By engine. Only the first is sure to have any.
    all: [Vec<Queue>; 3],
    /// Where the search for an idle queue starts.
    turn: AtomicUsize,
}

impl Queues {
    /// # Safety
    /// The device was made with each family's [`Family::request`].
    pub(crate) unsafe fn new(device: &Device, families: Vec<Family>) -> Self {
        let mut all = <[Vec<Queue>; 3]>::default();
        for (family, engines) in
            families.iter().zip([[Engine::Compute; 2], [Engine::Upload, Engine::Download]])
        {
            for (index, engine) in (0..family.count as u32).zip(engines.into_iter().cycle()) {
                // SAFETY: passed on to the caller.
                let handle = unsafe { device.get_device_queue(family.index, index) };
                all[engine as usize].push(Queue { engine, handle, latest: Mutex::new(None) });
            }
        }
        Self { families, all, turn: AtomicUsize::new(0) }
    }

    pub(crate) fn takes_times(&self, engine: Engine) -> bool {
        self.families.get(engine.family()).is_some_and(|family| family.timestamp_bits > 0)
    }

    /// The queue for the next operation of a stream, which has got to `end` and last used `previous`. That stays unless
    /// the operation wants another engine, or would wait for another stream there.
    pub(crate) fn choose<'a>(
        &'a self,
        device: &Device,
        wanted: Engine,
        previous: Option<&'a Queue>,
        end: Point,
    ) -> &'a Queue {
        let engine = if self.all[wanted as usize].is_empty() { Engine::Compute } else { wanted };
        let is_own = |queue: &&Queue| {
            queue.engine == engine
                && queue.latest.lock().is_some_and(|it| it.semaphore == end.semaphore)
        };
        previous.filter(is_own).unwrap_or_else(|| {
            let (queues, turn) = (&self.all[engine as usize], self.turn.fetch_add(1, Relaxed));
            let in_turn = |step: usize| &queues[(turn + step) % queues.len()];
            let idle = (0..queues.len())
                .map(in_turn)
                .find(|queue| queues.len() > 1 && queue.is_idle(device));
            idle.unwrap_or(in_turn(0))
        })
    }

    /// Blocks until all that has been submitted has completed.
    pub(crate) fn finish(&self, device: &Device) {
        for queue in self.all.iter().flatten() {
            let _locked = queue.latest.lock();
            // SAFETY: the queue is locked.
            let _ = unsafe { device.queue_wait_idle(queue.handle) };
        }
    }
}
