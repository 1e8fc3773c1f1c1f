//! What an open device owns: its memory pools, streams and compiled kernels.

use parking_lot::Mutex;

use crate::backend::{Driver, MemoryKind, StreamOptions};
use crate::device::Device;
use crate::error::{Error, Result};
use crate::info::DeviceSpec;
use crate::kernels::{KernelSource, Kernels, Lowered};
use crate::memory::{Lease, Pool};
use crate::stream::{DeviceClock, Stream};

/// Up to this many streams of dropped queues may still be busy before a new queue shares one.
const MAX_BUSY_SPARES: usize = 32;

static CONTEXTS: boxcar::Vec<Context> = boxcar::Vec::new();

/// Lives until the process ends, so that no handle's drop has to tear down a driver.
pub(crate) struct Context {
    pub(crate) device: &'static Device,
    pub(crate) memory: Pool,
    pub(crate) pinned: Pool,
    /// Pinned scratch memory: for transfers in a queue's streams, and for those of the relay.
    pub(crate) staging: Pool,
    pub(crate) rings: Pool,
    /// Scratch memory on the device, into which strided bytes are packed.
    pub(crate) packing: Pool,
    /// Held across a submission on a device whose streams cannot share an allocation.
    pub(crate) exclusive: Mutex<()>,
    streams: Mutex<Vec<&'static Stream>>,
    /// The streams that no queue has, longest unused first.
    spare: Mutex<Vec<&'static Stream>>,
    kernels: Box<Kernels>,
    pub(crate) clock: DeviceClock,
}

impl Context {
    pub(crate) fn open(spec: DeviceSpec, driver: Box<dyn Driver>) -> &'static Self {
        let device = Device::open(spec, driver);
        let ([memory, packing], [pinned, staging, rings]) = (
            [(); 2].map(|()| Pool::new(device, MemoryKind::Device)),
            [(); 3].map(|()| Pool::new(device, MemoryKind::Pinned)),
        );
        let (exclusive, streams, spare, kernels, clock) = Default::default();
        &CONTEXTS[CONTEXTS.push(Self {
            device,
            memory,
            pinned,
            staging,
            rings,
            packing,
            exclusive,
            streams,
            spare,
            kernels,
            clock,
        })]
    }

    pub(crate) fn of(device: &Device) -> Option<&'static Self> {
        Self::all().find(|context| context.device == device)
    }

    pub(crate) fn all() -> impl Iterator<Item = &'static Self> {
        CONTEXTS.iter().map(|(_, context)| context)
    }

    #[inline]
    pub(crate) fn kernel(&'static self, source: &KernelSource) -> Result<&'static Lowered> {
        self.device.health.check()?;
        self.kernels.get(source, &self.device.info, self.device.driver)
    }

    pub(crate) fn streams(&self) -> Vec<&'static Stream> {
        self.streams.lock().clone()
    }

    pub(crate) fn pools(&self) -> [&Pool; 5] {
        [&self.memory, &self.pinned, &self.staging, &self.rings, &self.packing]
    }

    /// Retires all that has completed, which frees the memory that only it held.
    pub(crate) fn poll(&self) {
        self.streams().into_iter().for_each(Stream::poll);
    }

    /// Gives the driver back what is idle in any pool, and says whether there was any.
    pub(crate) fn free_idle_memory(&self) -> bool {
        if self.device.health.check_not_inherited().is_err() {
            return false;
        }
        self.poll();
        self.pools().into_iter().filter(|pool| pool.free_idle()).count() > 0
    }

    /// A block for a command that is under way, and so cannot wait for others.
    pub(crate) fn take(&self, pool: &'static Pool, size: usize) -> Result<Lease> {
        match pool.take(size) {
            Err(Error::OutOfMemory { .. }) if self.free_idle_memory() => pool.take(size),
            result => result,
        }
    }

    /// A stream for a queue's own use, until [`Context::return_streams`].
    pub(crate) fn take_stream(&self, options: StreamOptions) -> Result<&'static Stream> {
        self.device.health.check()?;
        let mut spare = self.spare.lock();
        let suitable = || (0..spare.len()).filter(|&i| spare[i].options == options);
        let crowded = suitable().count() >= MAX_BUSY_SPARES;
        if let Some(index) =
            suitable().find(|&i| spare[i].is_idle()).or(suitable().next().filter(|_| crowded))
        {
            return Ok(spare.remove(index));
        }
        drop(spare);
        Stream::create(self.device, options).inspect(|stream| self.streams.lock().push(stream))
    }

    pub(crate) fn return_streams(&self, streams: impl Iterator<Item = &'static Stream>) {
        self.spare.lock().extend(streams);
    }
}
