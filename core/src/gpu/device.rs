//! One GPU: its memory, kernels and events.

use std::any::{Any, TypeId};
use std::collections::BTreeSet;
use std::sync::atomic::AtomicU32;

use anabranch_ir::Kernel;
use parking_lot::Mutex;

use super::Gpu;
use super::events::Events;
use super::faults::FaultSlots;
use super::graph::Graph;
use super::stream::Stream;
use crate::backend::{
    self, Address, Beacon, Block, Description, Driver, DriverResult, FAULT_SLOTS, Foreign, GraphOp,
    Handle, ImportProblem, Imported, MemoryKind, NativeEvent, NativeGraph, Program, StreamOptions,
};

/// The blocks that are registered with each API. That holds for all its GPUs, and cannot be done twice.
static REGISTERED: Mutex<BTreeSet<(TypeId, usize)>> = Mutex::new(BTreeSet::new());

/// The driver for `gpu`.
pub fn open(gpu: impl Gpu, description: Description) -> Box<dyn Driver> {
    let fault_slots = FaultSlots::new(MemoryKind::Pinned);
    let loop_slots = FaultSlots::new(MemoryKind::Device);
    Box::new(Device { gpu, description, events: Events::default(), fault_slots, loop_slots })
}

struct Device<G> {
    gpu: G,
    description: Description,
    events: Events,
    fault_slots: FaultSlots,
    loop_slots: FaultSlots,
}

impl<G: Gpu> Device<G> {
    /// Makes the GPU current, and returns it.
    #[inline]
    fn enter(&self) -> DriverResult<&G> {
        self.gpu.enter().map(|()| &self.gpu)
    }

    fn registration(block: Block) -> (TypeId, usize) {
        (TypeId::of::<G>(), block.host.0.addr())
    }
}

// SAFETY: `Gpu` promises the alignment, and that a stream's work and its events are ordered, once the
// GPU is current, which every method sees to.
unsafe impl<G: Gpu> Driver for Device<G> {
    fn describe(&self) -> Description {
        self.description.clone()
    }

    fn free_memory(&self) -> DriverResult<Option<usize>> {
        // SAFETY: the GPU is current.
        unsafe { self.enter()?.free_memory() }.map(Some)
    }

    fn allocate(&self, kind: MemoryKind, size: usize) -> DriverResult<Block> {
        // SAFETY: the GPU is current.
        let handle = unsafe { self.enter()?.allocate(kind, size) }?;
        Ok(Block {
            handle,
            host: if kind == MemoryKind::Pinned { handle } else { Handle::NULL },
            size,
        })
    }

    unsafe fn free(&self, kind: MemoryKind, block: Block) {
        // SAFETY: the GPU is current, and the block is idle and of this kind.
        let _ = self.enter().and_then(|gpu| unsafe { gpu.free(kind, block.handle) });
    }

    unsafe fn adopt(&self, owner: &dyn Driver, kind: MemoryKind, block: Block) -> bool {
        let register = |gpu: &G| {
            let mut registered = REGISTERED.lock();
            if !registered.contains(&Self::registration(block)) {
                // SAFETY: the GPU is current, and the block is disowned before it is freed.
                unsafe { gpu.register(block) }?;
                registered.insert(Self::registration(block));
            }
            Ok(true)
        };
        let adopted = match (kind, (owner as &dyn Any).downcast_ref::<Self>()) {
            (MemoryKind::Pinned, Some(_)) => Ok(true),
            (MemoryKind::Pinned, None) => self.enter().and_then(register),
            (MemoryKind::Device, Some(peer)) => {
                // SAFETY: the GPU is current.
                self.enter().and_then(|gpu| unsafe { gpu.connect(&peer.gpu) })
            }
            (MemoryKind::Device, None) => Ok(false),
        };
        adopted.unwrap_or(false)
    }

    unsafe fn disown(&self, kind: MemoryKind, block: Block) {
        if kind == MemoryKind::Pinned && REGISTERED.lock().remove(&Self::registration(block)) {
            // SAFETY: the GPU is current, and the block is registered and idle.
            let _ = self.enter().and_then(|gpu| unsafe { gpu.unregister(block) });
        }
    }

    fn foreign(&self) -> Option<&dyn Foreign> {
        Some(self)
    }

    fn compile(&self, kernel: &Kernel) -> DriverResult<Program> {
        // SAFETY: the GPU is current.
        unsafe { self.enter()?.compile(kernel, &self.description) }
    }

    fn has_graphs(&self) -> bool {
        true
    }

    fn has_dynamic_graphs(&self) -> bool {
        self.gpu.dynamic_graphs().is_some()
    }

    unsafe fn instantiate(&'static self, ops: &[GraphOp<'_>]) -> Option<Box<dyn NativeGraph>> {
        self.gpu.takes_graph(ops).then_some(())?;
        let slots = [&self.fault_slots, &self.loop_slots];
        // SAFETY: passed on to the caller.
        Some(Box::new(unsafe { Graph::new(&self.gpu, &self.description, slots, ops) }.ok()?))
    }

    fn stream(&'static self, options: StreamOptions) -> DriverResult<Box<dyn backend::Stream>> {
        let gpu = self.enter()?;
        // SAFETY: the GPU is current.
        let (faults, handle) =
            unsafe { (self.fault_slots.take(gpu, FAULT_SLOTS)?, gpu.stream(options.priority)?) };
        // SAFETY: the GPU is current. The slot is zeroed, aligned, never freed and only used as this word.
        let word = unsafe { AtomicU32::from_ptr(self.fault_slots.take(gpu, 1)?.0.cast()) };
        let beacon = Beacon { word, count: 0 };
        Ok(Box::new(Stream {
            gpu,
            events: &self.events,
            handle,
            faults,
            beacon,
            spare_events: Vec::new(),
        }))
    }

    unsafe fn query(&self, event: NativeEvent) -> DriverResult<bool> {
        // SAFETY: the GPU is current, and the event is live.
        unsafe { self.enter()?.query(event.handle) }
    }

    unsafe fn wait(&self, event: NativeEvent) -> DriverResult<()> {
        // SAFETY: the GPU is current, and the event is live.
        unsafe { self.enter()?.wait(event.handle) }
    }

    unsafe fn elapsed(&self, start: NativeEvent, end: NativeEvent) -> DriverResult<f64> {
        // SAFETY: the GPU is current, and the caller vouches for the events.
        unsafe { self.enter()?.elapsed(start.handle, end.handle) }
            .map(|milliseconds| f64::from(milliseconds) / 1e3)
    }

    unsafe fn release(&self, event: NativeEvent) {
        self.events.keep(event);
    }
}

// SAFETY: all memory of the GPU has addresses, and its events work with every stream of it.
unsafe impl<G: Gpu> Foreign for Device<G> {
    fn context(&self) -> DriverResult<Option<Handle>> {
        self.gpu.context()
    }

    unsafe fn import(&self, start: Address, size: usize) -> Result<Imported, ImportProblem> {
        // SAFETY: the GPU is current.
        unsafe { self.enter()?.check_import(start.pointer(), size) }?;
        Ok(Imported::at(start.pointer()))
    }

    unsafe fn record_on(&self, stream: Handle) -> DriverResult<NativeEvent> {
        // SAFETY: the GPU is current, and the caller vouches for the stream.
        unsafe { self.events.record(self.enter()?, None, false, stream) }
    }

    unsafe fn make_wait(&self, stream: Handle, event: NativeEvent) -> DriverResult<()> {
        // SAFETY: the GPU is current, and the caller vouches for the rest.
        unsafe { self.enter()?.follow(event.handle, stream) }
    }
}
