//! An open device: its memory pools, streams and compiled kernels.

use std::sync::atomic::Ordering::Relaxed;

use parking_lot::{Mutex, RwLock};

use super::away;
use super::kernels::{Kernels, Lowered};
use super::stream::Stream;
use super::timer::DeviceClock;
use crate::allocation::{Allocation, Region, check_layout};
use crate::backend::{Driver, MemoryKind, StreamOptions};
use crate::error::{Error, Limit, Result};
use crate::info::{Capability, DeviceInfo, DeviceSpec};
use crate::order::Health;
use crate::pool::{DeviceId, Lease, Pool};
use crate::sequencer::Job;
use crate::source::KernelSource;

/// An allocation waits for the device rather than let dropped but busy memory grow beyond this,
/// or beyond twice its own size if that is more.
const ABANDONED_ALLOWANCE: usize = 256 << 20;

/// Asking what has completed costs more than a fill, so an allocation does that only once this much
/// dropped memory is busy, or 16 times its own size.
const POLL_AFTER: usize = 32 << 20;

/// Up to this many streams of dropped queues may still be busy before a new queue shares one.
const MAX_BUSY_SPARES: usize = 32;

/// Every open device, by its id.
static CONTEXTS: RwLock<Vec<&'static Context>> = RwLock::new(Vec::new());

/// Lives until the process ends, so that no handle's drop has to tear down a driver.
pub(crate) struct Context {
    pub(crate) driver: &'static dyn Driver,
    pub(crate) info: DeviceInfo,
    pub(crate) health: &'static Health,
    pub(crate) memory: Pool,
    pub(crate) pinned: Pool,
    /// Pinned scratch memory: for transfers in a queue's streams, and for those of the relay.
    pub(super) staging: Pool,
    pub(super) rings: Pool,
    /// Its [`Capability::ConcurrentSlices`], which every submission asks about.
    pub(super) has_concurrent_slices: bool,
    /// Held across a submission on a device whose streams cannot share an allocation.
    pub(super) exclusive: Mutex<()>,
    streams: Mutex<Vec<&'static Stream>>,
    /// The streams that no queue has, longest unused first.
    spare: Mutex<Vec<&'static Stream>>,
    kernels: Kernels,
    pub(super) clock: DeviceClock,
}

impl Context {
    pub(crate) fn open(spec: DeviceSpec, driver: Box<dyn Driver>) -> &'static Self {
        let driver = Box::leak(driver);
        let info = DeviceInfo { spec, description: driver.describe() };
        let health: &Health = Box::leak(Box::new(Health::new(driver.survives_fork())));
        let mut contexts = CONTEXTS.write();
        let [memory, pinned, staging, rings] =
            [MemoryKind::Device, MemoryKind::Pinned, MemoryKind::Pinned, MemoryKind::Pinned]
                .map(|kind| Pool::new(driver, DeviceId(contexts.len()), &info, health, kind));
        let (exclusive, streams, spare, kernels) = Default::default();
        let context = Box::leak(Box::new(Self {
            driver,
            has_concurrent_slices: info.supports(Capability::ConcurrentSlices),
            info,
            health,
            memory,
            pinned,
            staging,
            rings,
            exclusive,
            streams,
            spare,
            kernels,
            clock: DeviceClock::default(),
        }));
        contexts.push(context);
        context
    }

    pub(super) fn get(id: DeviceId) -> &'static Self {
        CONTEXTS.read()[id.0]
    }

    #[inline]
    pub(crate) fn kernel(&'static self, source: &KernelSource) -> Result<&'static Lowered> {
        self.health.check()?;
        self.kernels.get(source, &self.info)
    }

    pub(crate) fn free_memory(&self) -> Result<Option<usize>> {
        self.health.check()?;
        self.driver.free_memory().map_err(|cause| Error::Driver { device: self.info.spec(), cause })
    }

    /// Room for `len` elements in one of this device's pools, idle and with any contents.
    pub(crate) fn allocate<T>(&self, pool: &'static Pool, len: usize) -> Result<Region> {
        self.health.check()?;
        check_layout::<T>(&(0..0))?;
        Limit::Allocation.check(
            self.info.spec(),
            len as u128 * size_of::<T>() as u128,
            pool.max_block,
        )?;
        let size = len * size_of::<T>();
        let lease = (size > 0).then(|| self.lease(pool, size)).transpose()?;
        Ok(Region::new(pool, lease, size))
    }

    /// Whether the device can copy to and from an allocation. Finding out can take long.
    pub(crate) fn reaches(&self, allocation: &Allocation) -> bool {
        allocation.lease.as_ref().is_none_or(|lease| lease.offer_to(self.driver))
    }

    /// Device memory for a command's own use.
    pub(super) fn lease_device_memory(&'static self, size: usize) -> Result<Lease> {
        Limit::Allocation.check(self.info.spec(), size as u128, self.memory.max_block)?;
        self.lease(&self.memory, size)
    }

    fn lease(&self, pool: &'static Pool, size: usize) -> Result<Lease> {
        let abandoned = || pool.abandoned.load(Relaxed);
        let mut polled = false;
        loop {
            let idle = pool.reuse(size);
            // Checked afterwards: a lost device gives back blocks that it may not have let go of.
            self.health.check()?;
            if let Some(lease) = idle {
                return Ok(lease);
            }
            if abandoned() >= POLL_AFTER.min(size.saturating_mul(16))
                && !std::mem::replace(&mut polled, true)
            {
                self.poll();
            } else if abandoned() <= ABANDONED_ALLOWANCE.max(2 * size)
                || !self.wait_for_abandoned(pool)
            {
                match pool.grow(size) {
                    Err(Error::OutOfMemory { .. })
                        if self.wait_for_abandoned(pool) || self.reclaim() => {}
                    result => return result,
                }
            }
        }
    }

    /// Retires all that has completed, which frees the memory that only it held.
    fn poll(&self) {
        let streams = self.streams.lock().clone();
        streams.into_iter().for_each(Stream::poll);
    }

    /// Waits for one command that holds dropped memory of `pool`, if any is sure to complete.
    fn wait_for_abandoned(&self, pool: &Pool) -> bool {
        let holds = |job: &Job| {
            job.accesses.iter().any(|access| {
                std::ptr::eq(access.allocation.pool, pool) && access.allocation.is_abandoned()
            })
        };
        let streams = self.streams.lock().clone();
        streams.into_iter().any(|stream| stream.find(holds).map(|seq| stream.wait(seq)).is_some())
            || away::wait_for_abandoned(pool)
    }

    /// Gives the driver back what is idle in any pool, and says whether there was any.
    pub(crate) fn free_idle_memory(&self) -> bool {
        if self.health.check_not_inherited().is_err() {
            return false;
        }
        self.poll();
        self.pools().into_iter().filter(|pool| pool.free_idle()).count() > 0
    }

    /// Makes room for one pool in the others, since they may all draw on the host's memory.
    fn reclaim(&self) -> bool {
        self.free_idle_memory()
            || self.pools().into_iter().any(|pool| self.wait_for_abandoned(pool))
    }

    fn pools(&self) -> [&Pool; 4] {
        [&self.memory, &self.pinned, &self.staging, &self.rings]
    }

    /// A block for a command that is under way, and so cannot wait for others.
    pub(super) fn take(&self, pool: &'static Pool, size: usize) -> Result<Lease> {
        match pool.take(size) {
            Err(Error::OutOfMemory { .. }) if self.free_idle_memory() => pool.take(size),
            result => result,
        }
    }

    /// A stream for a queue's own use, until [`Context::return_streams`].
    pub(super) fn take_stream(&self, options: StreamOptions) -> Result<&'static Stream> {
        self.health.check()?;
        let mut spare = self.spare.lock();
        let suitable = || (0..spare.len()).filter(|&i| spare[i].options == options);
        let crowded = suitable().count() >= MAX_BUSY_SPARES;
        if let Some(index) =
            suitable().find(|&i| spare[i].is_idle()).or(suitable().next().filter(|_| crowded))
        {
            return Ok(spare.remove(index));
        }
        drop(spare);
        let device = self.info.spec();
        let stream = Stream::create(self.driver, device, self.health, options)
            .map_err(|cause| Error::Driver { device, cause })?;
        self.streams.lock().push(stream);
        Ok(stream)
    }

    pub(super) fn return_streams(&self, streams: impl Iterator<Item = &'static Stream>) {
        self.spare.lock().extend(streams);
    }
}
