//! A driver that wraps another, counts what the core asks of it, and misbehaves on demand.

use std::ops::Range;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Instant;

use anabranch::{Capability, Device};
use anabranch_core::backend::{
    Block, Description, Driver, DriverError, DriverResult, Foreign, GraphOp, Handle, KernelFault,
    MemoryKind, NativeEvent, NativeGraph, Op, Program, Signal, Stream, StreamOptions,
};
use anabranch_ir::{Kernel, MatrixUnits};

#[derive(Default)]
pub(crate) struct Probes {
    pub(crate) allocations: AtomicUsize,
    /// The kernels that it has compiled.
    pub(crate) kernels: Mutex<Vec<Kernel>>,
    pub(crate) events: AtomicUsize,
    pub(crate) released_events: AtomicUsize,
    pub(crate) waits: AtomicUsize,
    pub(crate) queries: AtomicUsize,
    /// Of kernels by themselves, and of native graphs.
    pub(crate) launches: AtomicUsize,
    pub(crate) graph_launches: AtomicUsize,
    /// How often a stream has begun or ceased to hold operations back, so odd while one does.
    pub(crate) holding_changes: AtomicUsize,
    pub(crate) graph_nodes_built: AtomicUsize,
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
    /// The bytes that are allocated, and the most that may be if that is not zero.
    pub(crate) live_bytes: AtomicUsize,
    pub(crate) capacity: AtomicUsize,
    /// Whether it has native graphs of its own making.
    pub(crate) has_graphs: AtomicBool,
    pub(crate) plan: OnceLock<Arc<Plan>>,
    /// While this is set, no event is seen to complete.
    pub(crate) is_stalled: AtomicBool,
    /// Is called when the next stream is made.
    pub(crate) before_stream: Mutex<Option<Box<dyn FnOnce() + Send>>>,
    /// Is called when the next launch is submitted.
    pub(crate) before_launch: Mutex<Option<Box<dyn FnOnce() + Send>>>,
}

/// Which calls fail, of all that can.
pub(crate) struct Plan {
    pub(crate) calls: AtomicUsize,
    pub(crate) failing: Range<usize>,
    pub(crate) out_of_memory: bool,
    /// The names of those that have failed.
    pub(crate) failed: Mutex<Vec<&'static str>>,
}

impl Probes {
    fn alive(&self, call: &'static str) -> DriverResult<()> {
        if self.dead.load(SeqCst) {
            Err(DriverError::new("spy", 1, "unplugged"))
        } else {
            self.as_planned(call)
        }
    }

    fn as_planned(&self, call: &'static str) -> DriverResult<()> {
        let Some(plan) =
            self.plan.get().filter(|it| it.failing.contains(&it.calls.fetch_add(1, SeqCst)))
        else {
            return Ok(());
        };
        plan.failed.lock().unwrap().push(call);
        Err(DriverError::new(call, 4, "as planned").out_of_memory(plan.out_of_memory))
    }

    /// The events that the core has, and has not given back.
    pub(crate) fn live_events(&self) -> usize {
        let released = self.released_events.load(SeqCst);
        self.events.load(SeqCst) - released
    }
}

struct Spy {
    inner: Box<dyn Driver>,
    description: Description,
    probes: Arc<Probes>,
}

/// A new device, whose description `adjust` may change.
pub(crate) fn open(adjust: impl FnOnce(&mut Description)) -> (Device, Arc<Probes>) {
    wrap(anabranch_cpu::with_subgroups_of(32), adjust)
}

pub(crate) fn wrap(
    inner: Box<dyn Driver>,
    adjust: impl FnOnce(&mut Description),
) -> (Device, Arc<Probes>) {
    let (mut description, probes) = (inner.describe(), Arc::<Probes>::default());
    adjust(&mut description);
    let spy = Spy { inner, description, probes: Arc::clone(&probes) };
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

// SAFETY: every method passes its arguments on, or fails. Tests have it adopt
// only the memory of other spies, which is all on the heap.
unsafe impl Driver for Spy {
    fn describe(&self) -> Description {
        self.description.clone()
    }

    fn find_matrix_units(&self) -> Option<MatrixUnits> {
        self.inner.find_matrix_units()
    }

    fn allocate(&self, kind: MemoryKind, size: usize) -> DriverResult<Block> {
        self.probes.allocations.fetch_add(1, SeqCst);
        self.probes
            .pinned_bytes
            .fetch_add(if kind == MemoryKind::Pinned { size } else { 0 }, SeqCst);
        self.probes.as_planned("allocate")?;
        let capacity = self.probes.capacity.load(SeqCst);
        if capacity > 0 && self.probes.live_bytes.load(SeqCst) + size > capacity {
            return Err(DriverError::new("spy", 5, "full").out_of_memory(true));
        }
        self.inner
            .allocate(kind, size)
            .inspect(|_| _ = self.probes.live_bytes.fetch_add(size, SeqCst))
    }

    unsafe fn free(&self, kind: MemoryKind, block: Block) {
        self.probes.live_bytes.fetch_sub(block.size, SeqCst);
        // SAFETY: passed on to the caller.
        unsafe { self.inner.free(kind, block) }
    }

    unsafe fn adopt(&self, _: &dyn Driver, _: MemoryKind, _: Block) -> bool {
        let adopts = self.probes.adopts.load(SeqCst) && self.probes.as_planned("adopt").is_ok();
        self.probes.adopted.fetch_add(adopts.into(), SeqCst);
        adopts
    }

    unsafe fn disown(&self, _: MemoryKind, _: Block) {
        self.probes.adopted.fetch_sub(1, SeqCst);
    }

    fn foreign(&self) -> Option<&dyn Foreign> {
        self.inner.foreign()
    }

    fn compile(&self, kernel: &Kernel) -> DriverResult<Program> {
        self.probes.kernels.lock().unwrap().push(kernel.clone());
        self.probes.as_planned("compile").and_then(|()| self.inner.compile(kernel))
    }

    fn has_graphs(&self) -> bool {
        self.probes.has_graphs.load(SeqCst) || self.inner.has_graphs()
    }

    unsafe fn instantiate(&'static self, ops: &[GraphOp<'_>]) -> Option<Box<dyn NativeGraph>> {
        self.probes.graph_nodes_built.fetch_add(ops.len(), SeqCst);
        if !self.probes.has_graphs.load(SeqCst) {
            // SAFETY: passed on to the caller.
            return unsafe { self.inner.instantiate(ops) };
        }
        self.probes.as_planned("instantiate").ok()?;
        Some(Box::new(SpyGraph(ops.iter().map(|it| kept(it.op)).collect(), &self.probes)))
    }

    fn stream(&'static self, options: StreamOptions) -> DriverResult<Box<dyn Stream>> {
        self.probes.as_planned("stream")?;
        let call = self.probes.before_stream.lock().unwrap().take();
        call.into_iter().for_each(|call| call());
        Ok(Box::new(SpyStream(self.inner.stream(options)?, &self.probes)))
    }

    unsafe fn query(&self, event: NativeEvent) -> DriverResult<bool> {
        self.probes.queries.fetch_add(1, SeqCst);
        if self.probes.is_stalled.load(SeqCst) {
            return Ok(false);
        }
        // SAFETY: passed on to the caller.
        self.probes.alive("query").and_then(|()| unsafe { self.inner.query(event) })
    }

    unsafe fn wait(&self, event: NativeEvent) -> DriverResult<()> {
        while self.probes.is_stalled.load(SeqCst) {
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
        // SAFETY: passed on to the caller.
        self.probes.alive("wait").and_then(|()| unsafe { self.inner.wait(event) })
    }

    unsafe fn elapsed(&self, start: NativeEvent, end: NativeEvent) -> DriverResult<f64> {
        self.probes.as_planned("elapsed")?;
        // SAFETY: passed on to the caller.
        unsafe { self.inner.elapsed(start, end) }
    }

    unsafe fn release(&self, event: NativeEvent) {
        self.probes.released_events.fetch_add(1, SeqCst);
        // SAFETY: passed on to the caller.
        unsafe { self.inner.release(event) }
    }
}

struct SpyStream(Box<dyn Stream>, &'static Probes);

impl Stream for SpyStream {
    unsafe fn submit(
        &mut self,
        op: Op<'_>,
        waits: &[NativeEvent],
        signal: Signal,
    ) -> DriverResult<Option<NativeEvent>> {
        let Self(inner, probes) = self;
        probes.alive("submit")?;
        if matches!(op, Op::Launch { .. }) && probes.refuse_launches.load(SeqCst) {
            return Err(DriverError::new("spy", 2, "no launches today"));
        }
        match op {
            Op::Upload { .. } | Op::Download { .. } if probes.refuse_transfers.load(SeqCst) => {
                return Err(DriverError::new("spy", 3, "no transfers today"));
            }
            Op::Launch { .. } => {
                let hook = probes.before_launch.lock().unwrap().take();
                hook.into_iter().for_each(|hook| hook());
            }
            Op::Upload { .. } => probes.uploads.lock().unwrap().push(Instant::now()),
            Op::Download { .. } => probes.downloads.lock().unwrap().push(Instant::now()),
            _ => {}
        }
        probes.waits.fetch_add(waits.len(), SeqCst);
        probes.events.fetch_add((signal != Signal::Nobody).into(), SeqCst);
        probes.launches.fetch_add(matches!(op, Op::Launch { .. }).into(), SeqCst);
        probes.graph_launches.fetch_add(matches!(op, Op::Graph(_)).into(), SeqCst);
        // SAFETY: passed on to the caller.
        unsafe {
            let (Op::Graph(graph), true) = (op, probes.has_graphs.load(SeqCst)) else {
                let (held, event) = (inner.holds_back(), inner.submit(op, waits, signal));
                probes.holding_changes.fetch_add((held != inner.holds_back()).into(), SeqCst);
                return event;
            };
            for &op in &(*graph.0.cast::<SpyGraph>()).0 {
                inner.submit(op, waits, Signal::Nobody)?;
            }
            inner.submit(Op::Nothing, waits, signal)
        }
    }

    fn holds_back(&self) -> bool {
        self.0.holds_back()
    }

    unsafe fn recycle(&mut self, event: NativeEvent) -> bool {
        // SAFETY: passed on to the caller.
        let is_taken = unsafe { self.0.recycle(event) };
        self.1.released_events.fetch_add(is_taken.into(), SeqCst);
        is_taken
    }

    fn take_faults(&mut self, slots: Range<usize>) -> DriverResult<Vec<(usize, KernelFault)>> {
        self.1.as_planned("take_faults").and_then(|()| self.0.take_faults(slots))
    }
}

/// Runs its operations in order. None of them may fault.
struct SpyGraph(Vec<Op<'static>>, &'static Probes);

// SAFETY: its operations are plain data.
unsafe impl Send for SpyGraph {}

impl NativeGraph for SpyGraph {
    fn handle(&self) -> Handle {
        Handle(std::ptr::from_ref(self).cast_mut().cast())
    }

    unsafe fn replace(&mut self, index: usize, op: Op<'_>) -> DriverResult<()> {
        self.1.as_planned("replace").map(|()| self.0[index] = kept(op))
    }

    fn take_faults(&mut self) -> Vec<(usize, KernelFault)> {
        Vec::new()
    }
}

fn kept(op: Op<'_>) -> Op<'static> {
    match op {
        Op::Launch { program, grid, args, slot } => {
            let (program, grid) = Box::leak(Box::new((*program, *grid)));
            Op::Launch { program, grid, args: args.to_vec().leak(), slot }
        }
        Op::Fill { to, size, pattern } => Op::Fill { to, size, pattern },
        Op::Copy { from, to, size } => Op::Copy { from, to, size },
        Op::Upload { from, to, size } => Op::Upload { from, to, size },
        Op::Download { from, to, size } => Op::Download { from, to, size },
        _ => Op::Nothing,
    }
}
