//! One Vulkan device, as the core sees it.

use std::sync::OnceLock;
use std::time::Duration;

use anabranch_core::backend::{
    self, Block, Description, Driver, DriverError, DriverResult, GraphOp, MemoryKind, NativeEvent,
    NativeGraph, Stream, StreamOptions, exit,
};
use anabranch_ir::{Kernel, MatrixUnits, ScalarType};
use parking_lot::Mutex;

use crate::adapter::Adapter;
use crate::context::Context;
use crate::graph::Graph;
use crate::probes::{self, fuses};
use crate::program::{Fuses, Program};
use crate::stream::VulkanStream;
use crate::timeline::Event;

/// How long a wait polls before it sleeps. Waking from the driver's wait can take 100 µs, which is a twentieth of this.
const POLLING: Duration = Duration::from_millis(2);

pub(crate) struct VulkanDevice {
    adapter: Adapter,
    /// Made on first use, because that takes long and much memory.
    opened: OnceLock<(&'static Context, Fuses)>,
    opening: Mutex<()>,
    matrix_units: OnceLock<Option<MatrixUnits>>,
}

impl VulkanDevice {
    pub(crate) fn new(adapter: Adapter) -> Self {
        Self {
            adapter,
            opened: OnceLock::new(),
            opening: Mutex::new(()),
            matrix_units: OnceLock::new(),
        }
    }

    fn opened(&self) -> DriverResult<(&'static Context, Fuses)> {
        if let Some(opened) = self.opened.get() {
            return Ok(*opened);
        }
        let _opening = self.opening.lock();
        if let Some(opened) = self.opened.get() {
            return Ok(*opened);
        }
        let (context, [single, double]) =
            (Context::open(&self.adapter)?, [OnceLock::new(), OnceLock::new()]);
        let when_first_asked = move |ty: ScalarType| match ty {
            ScalarType::F32 => *single.get_or_init(|| fuses::<f32>(context)),
            _ => *double.get_or_init(|| fuses::<f64>(context)),
        };
        Ok(*self.opened.get_or_init(|| (context, Box::leak(Box::new(when_first_asked)))))
    }

    /// Calls the driver, which an exit then waits for.
    fn enter<T>(&self, call: impl FnOnce(&'static Context) -> DriverResult<T>) -> DriverResult<T> {
        let _call = exit::enter_driver();
        call(self.opened()?.0)
    }
}

// SAFETY: buffers are aligned as asked. A submission waits for the one before it in its stream, and a barrier shows the
// host what it reads. Queues and command pools, which Vulkan does not synchronise, are locked or borrowed uniquely.
unsafe impl Driver for VulkanDevice {
    fn describe(&self) -> Description {
        self.adapter.description.clone()
    }

    fn free_memory(&self) -> DriverResult<Option<usize>> {
        Ok(self.adapter.free_memory())
    }

    fn allocate(&self, kind: MemoryKind, size: usize) -> DriverResult<Block> {
        self.enter(|context| context.memory.allocate(kind, size))
    }

    unsafe fn free(&self, kind: MemoryKind, block: Block) {
        let _ = self.enter(|context| {
            // SAFETY: passed on to the caller.
            unsafe { context.memory.free(kind, block) };
            Ok(())
        });
    }

    unsafe fn adopt(&self, _: &dyn Driver, kind: MemoryKind, block: Block) -> bool {
        // SAFETY: the owner keeps the block until it has been disowned.
        let adopt = |context: &Context| Ok(unsafe { context.memory.adopt(block) });
        kind == MemoryKind::Pinned && self.enter(adopt).unwrap_or(false)
    }

    unsafe fn disown(&self, kind: MemoryKind, block: Block) {
        // SAFETY: an adopted block is freed as any other is, and its pages stay.
        unsafe { self.free(kind, block) };
    }

    fn find_matrix_units(&self) -> Option<MatrixUnits> {
        let lanes = self.adapter.description.subgroup_size;
        self.enter(|context| {
            Ok(*self.matrix_units.get_or_init(|| probes::matrix_units(context, lanes)))
        })
        .ok()?
    }

    fn compile(&self, kernel: &Kernel) -> DriverResult<backend::Program> {
        let _call = exit::enter_driver();
        let (context, fuses) = self.opened()?;
        Program::compile(context, kernel, fuses)
    }

    fn has_graphs(&self) -> bool {
        true
    }

    unsafe fn instantiate(&'static self, ops: &[GraphOp<'_>]) -> Option<Box<dyn NativeGraph>> {
        // SAFETY: passed on to the caller.
        Some(Box::new(self.enter(|context| unsafe { Graph::new(context, ops) }).ok()?))
    }

    fn stream(&'static self, options: StreamOptions) -> DriverResult<Box<dyn Stream>> {
        Ok(Box::new(self.enter(|context| VulkanStream::new(context, options))?))
    }

    unsafe fn query(&self, event: NativeEvent) -> DriverResult<bool> {
        // SAFETY: passed on to the caller.
        self.enter(|context| unsafe { Event::of(event) }.point.is_reached(&context.device))
    }

    unsafe fn wait(&self, event: NativeEvent) -> DriverResult<()> {
        // SAFETY: passed on to the caller.
        let point = unsafe { Event::of(event) }.point;
        // A software device needs the core itself.
        let patience = if self.adapter.description.is_emulated { Duration::ZERO } else { POLLING };
        self.enter(|Context { device, .. }| match point.is_reached_within(device, patience)? {
            true => Ok(()),
            false => point.wait(device),
        })
    }

    unsafe fn elapsed(&self, start: NativeEvent, end: NativeEvent) -> DriverResult<f64> {
        let (Context { queues, features, .. }, _) = self.opened()?;
        let ticks = |event: NativeEvent| {
            // SAFETY: passed on to the caller.
            let query = unsafe { Event::of(event) }.query;
            let query =
                query.ok_or_else(|| DriverError::new("elapsed", 0, "the event has no time"))?;
            self.enter(|context| query.ticks(&context.device))
        };
        // The clock wraps.
        let bits = queues
            .families
            .iter()
            .map(|family| family.timestamp_bits)
            .filter(|bits| *bits > 0)
            .min();
        let spare = 64 - bits.unwrap_or(64);
        let span = (ticks(end)?.wrapping_sub(ticks(start)?) << spare).cast_signed() >> spare;
        Ok(span as f64 * f64::from(features.limits.timestamp_period) * 1e-9)
    }

    unsafe fn release(&self, event: NativeEvent) {
        // SAFETY: passed on to the caller.
        let Event { query, .. } = unsafe { Event::release(event) };
        if let (Some(_), Some((context, _))) = (query, self.opened.get()) {
            context.queries.give_back(query);
        }
    }
}
