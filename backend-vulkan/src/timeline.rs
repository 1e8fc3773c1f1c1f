//! Points in a stream, each a value of the stream's timeline semaphore, and the times at which they are reached.

use std::time::{Duration, Instant};

use anabranch_core::backend::{DriverResult, Handle, NativeEvent};
use ash::{Device, vk};
use parking_lot::Mutex;

use crate::library::failed;

/// The number of timestamps that are made at once.
const POOL_SIZE: u32 = 256;

/// Semaphores are never destroyed, so a point stays valid.
#[derive(Clone, Copy)]
pub(crate) struct Point {
    pub(crate) semaphore: vk::Semaphore,
    pub(crate) value: u64,
}

impl Point {
    /// The start of a new timeline.
    pub(crate) fn start(device: &Device) -> DriverResult<Self> {
        let mut kind =
            vk::SemaphoreTypeCreateInfo::default().semaphore_type(vk::SemaphoreType::TIMELINE);
        // SAFETY: the device has timeline semaphores.
        let semaphore = unsafe {
            device.create_semaphore(&vk::SemaphoreCreateInfo::default().push_next(&mut kind), None)
        };
        Ok(Self { semaphore: semaphore.map_err(failed("vkCreateSemaphore"))?, value: 0 })
    }

    /// How far its timeline has got.
    pub(crate) fn progress(self, device: &Device) -> DriverResult<u64> {
        // SAFETY: the semaphore is live.
        unsafe { device.get_semaphore_counter_value(self.semaphore) }
            .map_err(failed("vkGetSemaphoreCounterValue"))
    }

    pub(crate) fn is_reached(self, device: &Device) -> DriverResult<bool> {
        Ok(self.progress(device)? >= self.value)
    }

    /// Looks again and again until it is reached or `patience` is over, and says which.
    pub(crate) fn is_reached_within(
        self,
        device: &Device,
        patience: Duration,
    ) -> DriverResult<bool> {
        let start = Instant::now();
        while start.elapsed() < patience {
            if self.is_reached(device)? {
                return Ok(true);
            }
            std::thread::yield_now();
        }
        Ok(false)
    }

    pub(crate) fn wait(self, device: &Device) -> DriverResult<()> {
        let (semaphores, values) = ([self.semaphore], [self.value]);
        let info = vk::SemaphoreWaitInfo::default().semaphores(&semaphores).values(&values);
        // SAFETY: the semaphore is live, and its signal has been submitted.
        unsafe { device.wait_semaphores(&info, u64::MAX) }.map_err(failed("vkWaitSemaphores"))
    }
}

/// Where a timestamp is written.
#[derive(Clone, Copy)]
pub(crate) struct Query {
    pub(crate) pool: vk::QueryPool,
    pub(crate) index: u32,
}

impl Query {
    /// The device's ticks, once the timestamp has completed.
    pub(crate) fn ticks(self, device: &Device) -> DriverResult<u64> {
        let (mut ticks, flags) = ([0], vk::QueryResultFlags::TYPE_64 | vk::QueryResultFlags::WAIT);
        // SAFETY: the query is in the pool, and a command has written it.
        let read =
            unsafe { device.get_query_pool_results(self.pool, self.index, &mut ticks, flags) };
        read.map(|()| ticks[0]).map_err(failed("vkGetQueryPoolResults"))
    }
}

/// The queries that no event has.
#[derive(Default)]
pub(crate) struct Queries(Mutex<Vec<Query>>);

impl Queries {
    pub(crate) fn take(&self, device: &Device) -> DriverResult<Query> {
        let mut idle = self.0.lock();
        let query = match idle.pop() {
            Some(query) => query,
            None => {
                let info = vk::QueryPoolCreateInfo::default()
                    .query_type(vk::QueryType::TIMESTAMP)
                    .query_count(POOL_SIZE);
                // SAFETY: the description is valid.
                let pool = unsafe { device.create_query_pool(&info, None) }
                    .map_err(failed("vkCreateQueryPool"))?;
                idle.extend((1..POOL_SIZE).map(|index| Query { pool, index }));
                Query { pool, index: 0 }
            }
        };
        // SAFETY: no command uses the query.
        unsafe { device.reset_query_pool(query.pool, query.index, 1) };
        Ok(query)
    }

    pub(crate) fn give_back(&self, query: Option<Query>) {
        self.0.lock().extend(query);
    }
}

/// What the handle of a [`NativeEvent`] points to.
pub(crate) struct Event {
    pub(crate) point: Point,
    pub(crate) query: Option<Query>,
}

impl Event {
    pub(crate) fn into_native(self) -> NativeEvent {
        NativeEvent {
            timed: self.query.is_some(),
            handle: Handle(Box::into_raw(Box::new(self)).cast()),
        }
    }

    /// # Safety
    /// It came from [`Event::into_native`], and is not released while the result is in use.
    pub(crate) unsafe fn of<'a>(native: NativeEvent) -> &'a Self {
        // SAFETY: passed on to the caller.
        unsafe { &*native.handle.0.cast() }
    }

    /// # Safety
    /// It came from [`Event::into_native`], and nothing uses it again.
    pub(crate) unsafe fn release(native: NativeEvent) -> Self {
        // SAFETY: passed on to the caller.
        *unsafe { Box::from_raw(native.handle.0.cast()) }
    }
}
