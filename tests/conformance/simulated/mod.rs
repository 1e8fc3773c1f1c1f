//! A GPU that the CPU plays, so that the code which CUDA and HIP share runs on every machine.
//!
//! Each stream is a thread, and a graph runs its independent nodes in adverse orders. A call that a real
//! driver leaves undefined loses the device, since the core may swallow the error of a single call.

mod graph;
mod operation;
mod stream;

use std::cell::Cell;
use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, OnceLock};

use anabranch::{Capability, Device, DeviceKind, Priority};
use anabranch_core::backend::{
    Block, Description, Driver, DriverError, DriverResult, Handle, ImportProblem, MemoryKind,
    NativeCode, Program, Rows,
};
use anabranch_core::gpu::{self, Direction, DynamicGraphs, Gpu, Loop, RawOp};
use anabranch_ir::Kernel;
use parking_lot::Mutex;

use graph::{Executable, Part};
use operation::{Function, Operation};
use stream::{Event, Step, Stream};

/// What a faulty driver might do with graphs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Flaw {
    None,
    /// A node does not wait for the first of several predecessors.
    DropsAnEdge,
    /// Replacing a node succeeds, and changes nothing.
    IgnoresUpdates,
    /// Replacing a node fails, and changes nothing.
    RefusesUpdates,
}

/// A new device. `seed` picks the orders in which it runs nodes and groups.
pub(crate) fn open(seed: u64, flaw: Flaw) -> Device {
    Device::from_driver("simulated", driver(seed, flaw))
}

pub(crate) fn driver(seed: u64, flaw: Flaw) -> Box<dyn Driver> {
    let cpu = anabranch_cpu::with_subgroups_of(32);
    let mut description =
        Description { name: "a simulated GPU".to_owned(), kind: DeviceKind::Gpu, ..cpu.describe() };
    description.capabilities.retain(|&it| it != Capability::Checker);
    let (random, (blocks, misuse)) =
        (Mutex::new(fastrand::Rng::with_seed(seed)), Default::default());
    gpu::open(Simulated { cpu, flaw, random, blocks, misuse }, description)
}

struct Simulated {
    /// Only compiles. Each stream runs its kernels on a device of its own.
    cpu: Box<dyn Driver>,
    flaw: Flaw,
    random: Mutex<fastrand::Rng>,
    /// By their addresses.
    blocks: Mutex<HashMap<usize, Block>>,
    /// The first call that broke a rule.
    misuse: OnceLock<DriverError>,
}

thread_local! {
    static CURRENT: Cell<*const Simulated> = const { Cell::new(std::ptr::null()) };
}

/// A handle for an object that is never freed, unless by `Box::from_raw`.
fn handle_of<T>(object: T) -> Handle {
    Handle(Box::into_raw(Box::new(object)).cast())
}

impl Simulated {
    fn require(&self, holds: bool, otherwise: &str) -> DriverResult<()> {
        if holds {
            return Ok(());
        }
        Err(self.misuse.get_or_init(|| DriverError::new("the simulated GPU", 1, otherwise)).clone())
    }

    /// The object behind a handle, which only a thread that has entered this GPU may use.
    ///
    /// # Safety
    /// The handle is from [`handle_of`] for a `T` that is still live.
    unsafe fn get<'a, T>(&self, handle: Handle) -> DriverResult<&'a T> {
        self.require(std::ptr::eq(CURRENT.get(), self), "another GPU is current")?;
        // SAFETY: passed on to the caller.
        Ok(unsafe { &*handle.0.cast() })
    }

    /// # Safety
    /// The handle is an event's.
    unsafe fn recorded(&self, event: Handle) -> DriverResult<Arc<stream::Moment>> {
        // SAFETY: passed on to the caller.
        let moment = unsafe { self.get::<Event>(event) }?.latest.lock().clone();
        self.require(moment.is_some(), "the event has never been recorded")?;
        Ok(moment.unwrap_or_default())
    }

    /// # Safety
    /// The handle is a live executable's.
    unsafe fn idle<'a>(&self, executable: Handle) -> DriverResult<&'a Arc<Executable>> {
        // SAFETY: passed on to the caller.
        let executable = unsafe { self.get::<Arc<Executable>>(executable) }?;
        self.require(!executable.is_running(), "the graph is still running").map(|()| executable)
    }

    /// # Safety
    /// The handle is a stream's.
    unsafe fn push(&self, stream: Handle, step: Step) -> DriverResult<()> {
        // SAFETY: passed on to the caller.
        let is_sent = unsafe { self.get::<Stream>(stream) }?.push(step);
        self.require(is_sent, "the stream's thread has panicked")
    }

    /// # Safety
    /// The handle is a live graph's.
    unsafe fn add_node(
        &self,
        graph: Handle,
        after: &[Handle],
        op: Operation,
    ) -> DriverResult<Handle> {
        let dropped = usize::from(self.flaw == Flaw::DropsAnEdge && after.len() > 1);
        // SAFETY: passed on to the caller.
        let Part { whole, number } = unsafe { self.get(graph) }?;
        Ok(whole.lock().add(*number, &after[dropped..], op))
    }
}

// SAFETY: all memory is on the host's heap, in whole pages. A stream's thread does one thing after another,
// and a moment publishes what came before it through a `OnceLock`.
unsafe impl Gpu for Simulated {
    const END_OF_OPTIONS: usize = operation::END_OF_OPTIONS;

    /// As on HIP.
    const MAX_REPLACEMENTS: usize = 4096;

    fn dynamic_graphs(&self) -> Option<&dyn DynamicGraphs> {
        Some(self)
    }

    fn enter(&self) -> DriverResult<()> {
        CURRENT.set(self);
        self.misuse.get().cloned().map_or(Ok(()), Err)
    }

    unsafe fn free_memory(&self) -> DriverResult<usize> {
        Ok(anabranch_core::backend::host_free_memory().unwrap_or(1))
    }

    unsafe fn allocate(&self, _: MemoryKind, size: usize) -> DriverResult<Handle> {
        let block = Block::on_heap(size.next_multiple_of(4096))?;
        // A GPU's memory does not start as zeros.
        // SAFETY: the block is new, and at least this large.
        unsafe { block.host.0.cast::<u8>().write_bytes(0xa5, size.min(1 << 20)) };
        self.blocks.lock().insert(block.handle.0.addr(), block);
        Ok(block.handle)
    }

    unsafe fn free(&self, _: MemoryKind, address: Handle) -> DriverResult<()> {
        let block = self.blocks.lock().remove(&address.0.addr());
        // SAFETY: the block came from `allocate`, and is idle.
        block.inspect(|block| unsafe { block.free_on_heap() });
        self.require(block.is_some(), "this GPU has no memory at that address")
    }

    unsafe fn check_import(&self, _: Handle, _: usize) -> Result<(), ImportProblem> {
        Ok(())
    }

    unsafe fn register(&self, _: Block) -> DriverResult<()> {
        Ok(())
    }

    unsafe fn unregister(&self, _: Block) -> DriverResult<()> {
        Ok(())
    }

    unsafe fn connect(&self, _: &Self) -> DriverResult<bool> {
        Ok(true)
    }

    unsafe fn compile(&self, kernel: &Kernel, _: &Description) -> DriverResult<Program> {
        let program = self.cpu.compile(kernel)?;
        Ok(Program { handle: handle_of(Function { program, kernel: kernel.clone() }), ..program })
    }

    unsafe fn stream(&self, _: Priority) -> DriverResult<Handle> {
        Stream::start(self.random.lock().fork()).map(handle_of)
    }

    unsafe fn event(&self, timed: bool) -> DriverResult<Handle> {
        Ok(handle_of(Event { timed, latest: Mutex::default() }))
    }

    unsafe fn record(&self, event: Handle, stream: Handle) -> DriverResult<()> {
        let moment = Arc::<stream::Moment>::default();
        // SAFETY: passed on to the caller.
        unsafe {
            let earlier = self.get::<Event>(event)?.latest.lock().replace(Arc::clone(&moment));
            self.require(
                earlier.is_none_or(|it| it.get().is_some()),
                "the event is still pending",
            )?;
            self.push(stream, Step::Reach(moment))
        }
    }

    unsafe fn announce(&self, word: Handle, value: u32, stream: Handle) -> bool {
        // SAFETY: passed on to the caller.
        unsafe { self.push(stream, Step::Announce(AtomicU32::from_ptr(word.0.cast()), value)) }
            .is_ok()
    }

    unsafe fn follow(&self, event: Handle, stream: Handle) -> DriverResult<()> {
        // SAFETY: passed on to the caller.
        unsafe { self.push(stream, Step::Await(self.recorded(event)?)) }
    }

    unsafe fn query(&self, event: Handle) -> DriverResult<bool> {
        // SAFETY: passed on to the caller.
        Ok(unsafe { self.recorded(event) }?.get().is_some())
    }

    unsafe fn wait(&self, event: Handle) -> DriverResult<()> {
        // SAFETY: passed on to the caller.
        unsafe { self.recorded(event) }?.wait();
        Ok(())
    }

    unsafe fn elapsed(&self, start: Handle, end: Handle) -> DriverResult<f32> {
        // SAFETY: passed on to the caller.
        let time = |event: Handle| unsafe {
            let moment = self.recorded(event)?;
            let is_known = self.get::<Event>(event)?.timed && moment.get().is_some();
            self.require(is_known, "the event has no time").map(|()| *moment.wait())
        };
        let (start, end) = (time(start)?, time(end)?);
        Ok(1e3 * ((end - start).as_secs_f32() - (start - end).as_secs_f32()))
    }

    unsafe fn enqueue(&self, op: RawOp<'_>, stream: Handle) -> DriverResult<()> {
        // SAFETY: passed on to the caller.
        unsafe { self.push(stream, Step::Run(Operation::new(op))) }
    }

    unsafe fn copy_rows(
        &self,
        _: Direction,
        ends: [Handle; 2],
        rows: Rows,
        stream: Handle,
    ) -> DriverResult<()> {
        assert!(rows.pitches.iter().all(|pitch| (rows.width..=1 << 30).contains(pitch)));
        // SAFETY: passed on to the caller.
        unsafe { self.push(stream, Step::Run(Operation::Rows(ends, rows))) }
    }

    unsafe fn graph(&self) -> DriverResult<Handle> {
        Ok(handle_of(Part::default()))
    }

    unsafe fn add(&self, graph: Handle, after: &[Handle], op: RawOp<'_>) -> DriverResult<Handle> {
        // SAFETY: passed on to the caller.
        unsafe { self.add_node(graph, after, Operation::new(op)) }
    }

    unsafe fn join(&self, graph: Handle, after: &[Handle]) -> DriverResult<Handle> {
        // SAFETY: passed on to the caller.
        unsafe { self.add_node(graph, after, Operation::Nothing) }
    }

    unsafe fn instantiate(&self, graph: Handle) -> DriverResult<Handle> {
        // SAFETY: passed on to the caller.
        let graph = unsafe { self.get::<Part>(graph) }?.whole.lock().clone();
        Ok(handle_of(Arc::new(Executable::new(graph))))
    }

    unsafe fn replace(&self, executable: Handle, node: Handle, op: RawOp<'_>) -> DriverResult<()> {
        // SAFETY: passed on to the caller.
        let (executable, op) = unsafe { (self.idle(executable)?, Operation::new(op)) };
        match self.flaw {
            Flaw::IgnoresUpdates => Ok(()),
            Flaw::RefusesUpdates => Err(DriverError::new("replace", 2, "it takes no updates")),
            _ => self.require(executable.replace(node, op), "the node is of another kind"),
        }
    }

    unsafe fn replay(&self, executable: Handle, stream: Handle) -> DriverResult<()> {
        // SAFETY: passed on to the caller.
        unsafe { self.push(stream, Step::Replay(self.idle(executable)?.start())) }
    }

    unsafe fn destroy(&self, graph: Handle, executable: Option<Handle>) -> DriverResult<()> {
        // SAFETY: both handles are from `handle_of`, and this is their last use.
        unsafe {
            if let Some(executable) = executable {
                self.idle(executable)?;
                drop(Box::from_raw(executable.0.cast::<Arc<Executable>>()));
            }
            drop(Box::from_raw(graph.0.cast::<Part>()));
        }
        Ok(())
    }
}

// SAFETY: a loop runs its body as a graph runs, and its condition is never freed.
unsafe impl DynamicGraphs for Simulated {
    unsafe fn capture(
        &self,
        _: Handle,
        _: &[Handle],
        _: NativeCode<'_>,
    ) -> DriverResult<DriverResult<Vec<Handle>>> {
        self.require(false, "it has no native code").map(|()| Ok(Vec::new()))
    }

    unsafe fn condition(&self, _: Handle) -> DriverResult<u64> {
        Ok(handle_of(AtomicBool::new(false)).0.expose_provenance() as u64)
    }

    unsafe fn add_loop(
        &self,
        graph: Handle,
        after: &[Handle],
        condition: u64,
    ) -> DriverResult<Loop> {
        // SAFETY: the caller vouches for the graph and the condition.
        unsafe {
            let whole = Arc::clone(&self.get::<Part>(graph)?.whole);
            let number = whole.lock().len();
            let condition = &*std::ptr::with_exposed_provenance(condition as usize);
            let node = self.add_node(graph, after, Operation::Loop(number, condition))?;
            Ok(Loop { node, body: handle_of(Part { whole, number }) })
        }
    }

    unsafe fn loop_control(&self, _: &Description) -> DriverResult<Program> {
        Ok(Program { handle: Handle::NULL, max_group_size: 32, shared_bytes: 0, native: true })
    }
}
