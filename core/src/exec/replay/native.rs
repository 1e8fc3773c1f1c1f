//! A few native graphs of one structure, each lent to one replay at a time.
//!
//! A native graph has its fault slots built in, so replays in flight cannot share one and still learn which
//! of them faulted. Lending also means that a graph is changed only while it is idle, and by one thread.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::{Part, Plan};
use crate::backend::{Finding, GraphOp, NativeGraph, Op, take_host_faults};
use crate::exec::context::Context;
use crate::exec::run::Run;
use crate::exec::stream::{Extra, Hook, Stream};
use crate::order::{Command, Place};
use crate::pool::Lease;

/// The most replays of one structure in flight, unless it is large.
const MAX_INSTANCES: usize = 32;

/// Its instances have up to this many parts in all, unless that would leave fewer than two.
const MAX_PARTS: usize = 4096;

struct Instance {
    graph: Box<dyn NativeGraph>,
    /// One fault slot for each part.
    faults: Lease,
    /// What it would run now.
    plan: Weak<Plan>,
    parts: Vec<Weak<Part>>,
}

impl Instance {
    fn new(context: &'static Context, plan: &Arc<Plan>) -> Option<Self> {
        let size = plan.parts.len() * size_of::<u32>();
        let faults = context.pinned.take(size).ok()?;
        let op = |(slot, after): (usize, _)| GraphOp { op: plan.parts[slot].op(slot), after };
        let ops =
            Vec::from_iter(plan.structure.after.iter().map(Vec::as_slice).enumerate().map(op));
        // SAFETY: the block is idle and large enough, and is dropped after the graph. That runs only
        // for a replay of a plan, which keeps the memory of its parts alive.
        let graph = unsafe {
            faults.block.host.0.cast::<u8>().write_bytes(0, size);
            context.driver.instantiate(&ops, faults.block.host)?
        };
        Some(Self {
            graph,
            faults,
            plan: Arc::downgrade(plan),
            parts: plan.parts.iter().map(Arc::downgrade).collect(),
        })
    }

    fn holds(&self, plan: &Arc<Plan>) -> bool {
        self.plan.as_ptr() == Arc::as_ptr(plan)
    }

    /// Replaces the parts in which `plan` differs, unless the driver refuses.
    fn changed_to(mut self, plan: &Arc<Plan>) -> Option<Self> {
        if !self.holds(plan) {
            for (slot, (known, part)) in self.parts.iter_mut().zip(&plan.parts).enumerate() {
                if known.as_ptr() != Arc::as_ptr(part) {
                    // SAFETY: the graph is idle, and plans of one structure have parts of the same kinds.
                    unsafe { self.graph.replace(slot, part.op(slot)) }.ok()?;
                    *known = Arc::downgrade(part);
                }
            }
            self.plan = Arc::downgrade(plan);
        }
        Some(self)
    }
}

#[derive(Default)]
struct Stock {
    idle: Vec<Instance>,
    /// The replays that have one, oldest first.
    borrowers: Vec<Arc<Command>>,
    loans: usize,
}

pub(super) struct Instances {
    context: &'static Context,
    limit: usize,
    offered: AtomicBool,
    stock: Mutex<Stock>,
}

impl Instances {
    pub(super) fn new(context: &'static Context, parts: usize) -> Self {
        let limit = (MAX_PARTS / parts.max(1)).clamp(2, MAX_INSTANCES);
        Self { context, limit, offered: AtomicBool::new(false), stock: Mutex::default() }
    }

    /// Builds the first, and so finds out whether the driver takes the graph.
    pub(super) fn prepare(&self, plan: &Arc<Plan>) {
        let first = (!plan.parts.is_empty()).then(|| Instance::new(self.context, plan)).flatten();
        self.offered.store(first.is_some(), Relaxed);
        self.stock.lock().idle.extend(first);
    }

    pub(super) fn are_offered(&self) -> bool {
        self.offered.load(Relaxed)
    }

    /// An instance that holds `plan`, unless the driver gives none. If all are in use, it waits for one.
    pub(super) fn borrow(&self, plan: &Arc<Plan>, run: &Run<'_>) -> Option<Loan> {
        let mut polled = false;
        while self.are_offered() && run.is_sound() {
            let mut stock = self.stock.lock();
            let is_full = stock.idle.len() + stock.borrowers.len() >= self.limit;
            // One that another plan still wants is changed only if there is no room for more.
            let found = (stock.idle.iter().rposition(|idle| idle.holds(plan))).or_else(|| {
                stock.idle.iter().rposition(|idle| is_full || idle.plan.strong_count() == 0)
            });
            if found.is_some() || !is_full && (polled || stock.borrowers.is_empty()) {
                let (idle, command) = (
                    found.map(|index| stock.idle.swap_remove(index)),
                    Arc::clone(&run.job.command),
                );
                stock.borrowers.push(Arc::clone(&command));
                stock.loans += 1;
                // Often enough that waiting for the oldest does not mean waiting for all.
                let wants_fence = stock.loans.is_multiple_of(self.limit.div_ceil(4));
                drop(stock);
                let instance = idle
                    .and_then(|idle| idle.changed_to(plan))
                    .or_else(|| Instance::new(self.context, plan));
                let loan = Loan { plan: Arc::clone(plan), instance, command, wants_fence };
                return loan.instance.is_some().then_some(loan);
            }
            let mut places = stock.borrowers.iter().filter_map(|command| command.place());
            let oldest = places
                .clone()
                .find(|place| place.stream == run.stream.id)
                .or_else(|| places.next());
            drop(stock);
            match oldest {
                Some(Place { stream, seq }) if is_full => Stream::get(stream).wait(seq),
                Some(Place { stream, .. }) => Stream::get(stream).poll(),
                // Other threads are still submitting them all.
                None => std::thread::yield_now(),
            }
            polled = true;
        }
        None
    }
}

/// Gives its instance back when the replay is retired.
pub(super) struct Loan {
    plan: Arc<Plan>,
    instance: Option<Instance>,
    command: Arc<Command>,
    wants_fence: bool,
}

impl Loan {
    /// # Safety
    /// As for [`Plan::replay`].
    pub(super) unsafe fn replay(self, mut run: Run<'_>) {
        run.wants_fence = self.wants_fence;
        let op = self.instance.as_ref().map_or(Op::Nothing, |it| Op::Graph(it.graph.handle()));
        // SAFETY: the instance holds the plan, and is ours until the operation is retired.
        unsafe { run.end(op, Extra::Hook(Box::new(self))) };
    }
}

impl Hook for Loan {
    fn retire(&mut self, _: Option<Finding>) {
        let Some(Instance { faults, parts, .. }) = &self.instance else { return };
        // SAFETY: there is a slot for each part, and the replay has completed.
        let findings = unsafe { take_host_faults(faults.block.host.0.cast(), 0..parts.len()) };
        // The earliest, whose fault cannot follow from another's.
        let first =
            findings.into_iter().find_map(|(slot, finding)| self.plan.parts[slot].explain(finding));
        first.into_iter().for_each(|error| self.command.fail(error));
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        let mut stock = self.plan.structure.instances.stock.lock();
        stock.borrowers.retain(|command| !Arc::ptr_eq(command, &self.command));
        stock.idle.extend(self.instance.take());
    }
}
