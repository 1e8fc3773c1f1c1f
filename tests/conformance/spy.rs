//! A driver that wraps the CPU backend, counts what the core asks of it, and misbehaves on demand.

use std::ops::Range;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use anabranch::{Capability, Device, DeviceKind};
use anabranch_core::backend::{
    Block, Description, Driver, DriverError, DriverResult, Finding, MemoryKind, NativeEvent, Op,
    Program, Stream, StreamOptions,
};
use anabranch_ir::Kernel;

#[derive(Default)]
pub(crate) struct Probes {
    pub(crate) allocations: AtomicUsize,
    /// The bundled kernels that it has compiled.
    pub(crate) bundles: AtomicUsize,
    pub(crate) events: AtomicUsize,
    pub(crate) released_events: AtomicUsize,
    pub(crate) waits: AtomicUsize,
    pub(crate) queries: AtomicUsize,
    pub(crate) refuse_launches: AtomicBool,
    pub(crate) dead: AtomicBool,
    pub(crate) pinned_bytes: AtomicUsize,
    /// Whether it adopts other devices' memory, and how many such blocks it has.
    pub(crate) adopts: AtomicBool,
    pub(crate) adopted: AtomicUsize,
    pub(crate) refuse_transfers: AtomicBool,
    /// When each was submitted.
    pub(crate) uploads: Mutex<Vec<Instant>>,
    pub(crate) downloads: Mutex<Vec<Instant>>,
}

impl Probes {
    fn alive(&self) -> DriverResult<()> {
        if self.dead.load(SeqCst) { Err(DriverError::new("spy", 1, "unplugged")) } else { Ok(()) }
    }
}

struct Spy {
    cpu: Box<dyn Driver>,
    description: Description,
    probes: Arc<Probes>,
}

/// A new device, whose description `adjust` may change.
pub(crate) fn open(adjust: impl FnOnce(&mut Description)) -> (Device, Arc<Probes>) {
    let cpu = anabranch_cpu::with_subgroups_of(32);
    let (mut description, probes) = (cpu.describe(), Arc::<Probes>::default());
    adjust(&mut description);
    let spy = Spy { cpu, description, probes: Arc::clone(&probes) };
    (Device::from_driver("spy", Box::new(spy)), probes)
}

/// Stands in for an OpenCL platform that is not known to write one buffer from two queues. It has
/// HIP's limit on items too.
pub(crate) fn without_concurrent_slices() -> Device {
    let restrict = |description: &mut Description| {
        description.capabilities.retain(|&it| it != Capability::ConcurrentSlices);
        description.max_items = u32::MAX as usize;
    };
    open(restrict).0
}

/// Is given the kernels that a GPU would be.
pub(crate) fn like_a_gpu() -> (Device, Arc<Probes>) {
    open(|description| description.kind = DeviceKind::Gpu)
}

// SAFETY: every method passes its arguments on to the CPU backend, or fails. Tests have it adopt
// only the memory of other spies, which is all on the heap.
unsafe impl Driver for Spy {
    fn describe(&self) -> Description {
        self.description.clone()
    }

    fn allocate(&self, kind: MemoryKind, size: usize) -> DriverResult<Block> {
        self.probes.allocations.fetch_add(1, SeqCst);
        self.probes
            .pinned_bytes
            .fetch_add(if kind == MemoryKind::Pinned { size } else { 0 }, SeqCst);
        self.cpu.allocate(kind, size)
    }

    unsafe fn free(&self, kind: MemoryKind, block: Block) {
        // SAFETY: passed on to the caller.
        unsafe { self.cpu.free(kind, block) }
    }

    unsafe fn adopt(&self, _: &dyn Driver, _: MemoryKind, _: Block) -> bool {
        let adopts = self.probes.adopts.load(SeqCst);
        self.probes.adopted.fetch_add(adopts.into(), SeqCst);
        adopts
    }

    unsafe fn disown(&self, _: MemoryKind, _: Block) {
        self.probes.adopted.fetch_sub(1, SeqCst);
    }

    fn compile(&self, kernel: &Kernel) -> DriverResult<Program> {
        self.probes.bundles.fetch_add(kernel.bundle.is_some().into(), SeqCst);
        self.cpu.compile(kernel)
    }

    fn stream(&'static self, options: StreamOptions) -> DriverResult<Box<dyn Stream>> {
        Ok(Box::new(SpyStream(self.cpu.stream(options)?, &self.probes)))
    }

    unsafe fn query(&self, event: NativeEvent) -> DriverResult<bool> {
        self.probes.queries.fetch_add(1, SeqCst);
        // SAFETY: passed on to the caller.
        self.probes.alive().and_then(|()| unsafe { self.cpu.query(event) })
    }

    unsafe fn wait(&self, event: NativeEvent) -> DriverResult<()> {
        // SAFETY: passed on to the caller.
        self.probes.alive().and_then(|()| unsafe { self.cpu.wait(event) })
    }

    unsafe fn elapsed(&self, start: NativeEvent, end: NativeEvent) -> DriverResult<f64> {
        // SAFETY: passed on to the caller.
        unsafe { self.cpu.elapsed(start, end) }
    }

    unsafe fn release(&self, event: NativeEvent) {
        self.probes.released_events.fetch_add(1, SeqCst);
        // SAFETY: passed on to the caller.
        unsafe { self.cpu.release(event) }
    }
}

struct SpyStream(Box<dyn Stream>, &'static Probes);

impl Stream for SpyStream {
    unsafe fn submit(
        &mut self,
        op: Op<'_>,
        waits: &[NativeEvent],
        signal: bool,
    ) -> DriverResult<Option<NativeEvent>> {
        let Self(cpu, probes) = self;
        probes.alive()?;
        if matches!(op, Op::Launch { .. }) && probes.refuse_launches.load(SeqCst) {
            return Err(DriverError::new("spy", 2, "no launches today"));
        }
        match op {
            Op::Upload { .. } | Op::Download { .. } if probes.refuse_transfers.load(SeqCst) => {
                return Err(DriverError::new("spy", 3, "no transfers today"));
            }
            Op::Upload { .. } => probes.uploads.lock().unwrap().push(Instant::now()),
            Op::Download { .. } => probes.downloads.lock().unwrap().push(Instant::now()),
            _ => {}
        }
        probes.waits.fetch_add(waits.len(), SeqCst);
        probes.events.fetch_add(signal.into(), SeqCst);
        // SAFETY: passed on to the caller.
        unsafe { cpu.submit(op, waits, signal) }
    }

    fn take_faults(&mut self, slots: Range<usize>) -> DriverResult<Vec<(usize, Finding)>> {
        self.0.take_faults(slots)
    }
}
