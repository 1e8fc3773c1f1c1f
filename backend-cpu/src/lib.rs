//! Anabranch's CPU backend, which needs nothing installed. Each stream is a thread, and a pool helps with long launches.
//!
//! The *engine* runs kernels with vector instructions. The *interpreter* walks their IR: it looks for races, plays adverse
//! orders, and is the engine's reference in tests.
//!
//! Programs depend on `anabranch`, not on this crate, whose interface may change in any release.

mod engine;
mod grid;
mod interpreter;
mod launch;
mod memory;
mod pool;
mod shuffle;
mod step;
mod stream;
mod tiles;

use std::any::Any;
use std::sync::Arc;

use anabranch_core::backend::{
    Address, Block, Description, Discovery, Driver, DriverResult, Foreign, Handle, ImportProblem,
    Imported, MemoryKind, NativeEvent, Program, Stream, StreamOptions, host_cores,
    host_free_memory, host_memory,
};
use anabranch_core::{Capability, DeviceKind, env};
use anabranch_ir::{Dialect, Kernel, MAX_GROUP_SIZE};

use engine::Isa;
use shuffle::Shuffler;
use step::Signal;
use stream::CpuStream;

/// The seed with which the devices shuffle their work.
const SHUFFLE: &str = "ANABRANCH_SHUFFLE";

/// Two devices, so that code for several runs anywhere.
pub fn discover() -> Discovery {
    let seed = env::number(SHUFFLE).map_err(|problem| format!("{SHUFFLE} {problem}"))?;
    pool::threads()?;
    let device = |index: u64| {
        seed.map_or_else(|| with_subgroups_of(32), |seed| shuffled(seed ^ index << 63))
    };
    Ok(vec![Ok(device(0)), Ok(device(1))])
}

/// A device whose subgroups have `lanes` lanes: 1, 32 or 64.
pub fn with_subgroups_of(lanes: usize) -> Box<dyn Driver> {
    Box::new(Cpu::new(lanes, Some(Isa::best())))
}

/// The same, with only the vector instructions that every host of the target has.
pub fn with_baseline_instructions(lanes: usize) -> Box<dyn Driver> {
    Box::new(Cpu::new(lanes, Some(Isa::BASELINE)))
}

/// A device that runs its work in an adverse but legal order, which `seed` picks.
pub fn shuffled(seed: u64) -> Box<dyn Driver> {
    Box::new(Cpu { shuffler: Some(Shuffler::new(seed)), ..Cpu::new(32, None) })
}

struct Cpu {
    lanes: usize,
    /// What the engine uses, unless all launches are interpreted.
    isa: Option<Isa>,
    threads: usize,
    shuffler: Option<Shuffler>,
}

impl Cpu {
    fn new(lanes: usize, isa: Option<Isa>) -> Self {
        Self {
            lanes,
            isa,
            threads: pool::threads().unwrap_or_else(|_| host_cores()),
            shuffler: None,
        }
    }
}

/// # Safety
/// `event` is a live event of this backend.
unsafe fn signal<'a>(event: NativeEvent) -> &'a Signal {
    // SAFETY: a live event is a pointer from `Arc::into_raw`.
    unsafe { &*event.handle.0.cast() }
}

// SAFETY: blocks come from the heap with the right alignment, a stream does one thing
// after another, and a signal publishes its effects through a lock.
unsafe impl Driver for Cpu {
    fn describe(&self) -> Description {
        Description {
            name: "Anabranch's CPU device".to_owned(),
            driver: format!(
                "built in, version {}, {}",
                env!("CARGO_PKG_VERSION"),
                self.isa.map_or("interpreting", Isa::name)
            ),
            kind: DeviceKind::Cpu,
            is_emulated: false,
            compute_units: self.threads,
            memory: host_memory(),
            max_allocation: host_memory(),
            max_group_size: MAX_GROUP_SIZE,
            max_group_extent: [MAX_GROUP_SIZE, MAX_GROUP_SIZE, 64],
            max_items: usize::MAX,
            // As much as the largest GPUs have, so that their kernels can be checked here.
            shared_memory: 256 << 10,
            subgroup_size: self.lanes,
            // The same as the GPUs with such subgroups have, so that their kernels can be checked here.
            matrix_units: Dialect::Cuda
                .matrix_units(self.lanes)
                .or(Dialect::Hip.matrix_units(self.lanes)),
            dialect: None,
            runs_ir: true,
            native_alignment: 1,
            capabilities: vec![
                Capability::F64,
                Capability::Atomic64,
                Capability::DeviceFence,
                Capability::ConcurrentSlices,
                Capability::Checker,
                Capability::ForeignMemory,
                Capability::NarrowBuffers,
                Capability::Subnormals,
            ],
        }
    }

    fn survives_fork(&self) -> bool {
        true
    }

    fn free_memory(&self) -> DriverResult<Option<usize>> {
        Ok(host_free_memory())
    }

    fn allocate(&self, _: MemoryKind, size: usize) -> DriverResult<Block> {
        Block::on_heap(size)
    }

    unsafe fn free(&self, _: MemoryKind, block: Block) {
        // SAFETY: the block came from `allocate`, and is idle.
        unsafe { block.free_on_heap() };
    }

    unsafe fn adopt(&self, owner: &dyn Driver, kind: MemoryKind, _: Block) -> bool {
        kind == MemoryKind::Pinned || (owner as &dyn Any).is::<Self>()
    }

    fn foreign(&self) -> Option<&dyn Foreign> {
        Some(self)
    }

    fn compile(&self, kernel: &Kernel) -> DriverResult<Program> {
        let program = launch::Program::new(kernel, self.isa, self.threads);
        let handle = Handle(Box::into_raw(Box::new(program)).cast());
        Ok(Program { handle, max_group_size: MAX_GROUP_SIZE, shared_bytes: 0, native: false })
    }

    fn stream(&'static self, options: StreamOptions) -> DriverResult<Box<dyn Stream>> {
        Ok(Box::new(CpuStream::start(options.checked, self.shuffler.as_ref())?))
    }

    unsafe fn query(&self, event: NativeEvent) -> DriverResult<bool> {
        // SAFETY: the event is live.
        let signal = unsafe { signal(event) };
        self.shuffler.iter().for_each(|it| it.poll(signal));
        signal.query()
    }

    unsafe fn wait(&self, event: NativeEvent) -> DriverResult<()> {
        // SAFETY: the event is live.
        let signal = unsafe { signal(event) };
        self.shuffler.iter().for_each(|it| it.run_until(signal));
        signal.wait().map(drop)
    }

    unsafe fn elapsed(&self, start: NativeEvent, end: NativeEvent) -> DriverResult<f64> {
        // SAFETY: the events are live.
        let (start, end) = unsafe { (signal(start).wait()?, signal(end).wait()?) };
        Ok((end - start).as_secs_f64() - (start - end).as_secs_f64())
    }

    unsafe fn release(&self, event: NativeEvent) {
        // SAFETY: a live event is a pointer from `Arc::into_raw`, and this is its last use.
        drop(unsafe { Arc::<Signal>::from_raw(event.handle.0.cast()) });
    }
}

// SAFETY: the device's memory is the host's.
unsafe impl Foreign for Cpu {
    unsafe fn import(&self, start: Address, _: usize) -> Result<Imported, ImportProblem> {
        Ok(Imported::at(start.pointer()))
    }
}
