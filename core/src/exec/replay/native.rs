//! A few native graphs of one structure, each lent to one replay at a time.
//!
//! A native graph has its fault slots built in, so replays in flight cannot share one and still learn which
//! of them faulted. Lending also means that a graph is changed only while it is idle, and by one thread.

use std::sync::{Arc, OnceLock, Weak};

use anabranch_ir::FaultReport;
use parking_lot::Mutex;

use super::{Part, Plan};
use crate::backend::{Finding, GraphOp, Handle, NativeGraph, Op, take_host_faults};
use crate::exec::context::Context;
use crate::exec::run::Run;
use crate::exec::stream::{Extra, Hook, Stream};
use crate::order::{Command, Place};
use crate::pool::Lease;

/// The most replays of one structure in flight, unless it is large.
const MAX_INSTANCES: usize = 32;

/// Its instances have up to this many parts in all, unless that would leave fewer than two.
const MAX_PARTS: usize = 4096;

/// An instance is built again after this many changes of a part, each of which leaks memory in ROCm.
const MAX_CHANGES: usize = 4096;

struct Instance {
    graph: Box<dyn NativeGraph>,
    /// What it would run now.
    plan: Weak<Plan>,
    parts: Vec<Weak<Part>>,
    changes: usize,
}

impl Instance {
    fn new(context: &'static Context, plan: &Arc<Plan>, faults: Handle) -> Option<Self> {
        let op = |(slot, after): (usize, _)| GraphOp { op: plan.parts[slot].op(slot), after };
        let ops =
            Vec::from_iter(plan.structure.after.iter().map(Vec::as_slice).enumerate().map(op));
        // SAFETY: the slots are freed after every instance. One runs only for a replay of a plan, which
        // keeps the memory of its parts alive.
        let graph = unsafe { context.driver.instantiate(&ops, faults) }?;
        Some(Self {
            graph,
            plan: Arc::downgrade(plan),
            parts: plan.parts.iter().map(Arc::downgrade).collect(),
            changes: 0,
        })
    }

    fn holds(&self, plan: &Arc<Plan>) -> bool {
        self.plan.as_ptr() == Arc::as_ptr(plan)
    }

    /// Replaces the parts in which `plan` differs, unless the driver refuses or it is worn out.
    fn changed_to(mut self, plan: &Arc<Plan>) -> Option<Self> {
        if self.holds(plan) {
            return Some(self);
        }
        (self.changes < MAX_CHANGES).then_some(())?;
        for (slot, (known, part)) in self.parts.iter_mut().zip(&plan.parts).enumerate() {
            if known.as_ptr() != Arc::as_ptr(part) {
                // SAFETY: the graph is idle, and plans of one structure have parts of the same kinds.
                unsafe { self.graph.replace(slot, part.op(slot)) }.ok()?;
                (*known, self.changes) = (Arc::downgrade(part), self.changes + 1);
            }
        }
        Some(Self { plan: Arc::downgrade(plan), ..self })
    }
}

/// A fault slot for each part, and the instance that has those built in, if there is one.
struct Berth {
    faults: Handle,
    instance: Option<Instance>,
}

#[derive(Default)]
struct Stock {
    idle: Vec<Berth>,
    /// The replays that have the others, oldest first.
    borrowers: Vec<Arc<Command>>,
    loans: usize,
}

impl Stock {
    /// The berth that is the least work to make hold `plan`. An instance that another plan still wants is
    /// changed only as a last resort, and a new one is built only if `may_build`.
    fn take(&mut self, plan: &Arc<Plan>, may_build: bool) -> Option<Berth> {
        let cost = |berth: &Berth| match &berth.instance {
            Some(instance) if instance.holds(plan) => 0,
            Some(instance) if instance.plan.strong_count() == 0 => 1,
            None => 2,
            Some(_) => 3,
        };
        let (cost, index) = self.idle.iter().map(cost).zip(0..).min()?;
        (cost != 2 || may_build).then(|| self.idle.swap_remove(index))
    }
}

pub(super) struct Instances {
    context: &'static Context,
    limit: usize,
    stock: Mutex<Stock>,
    /// The memory of all berths' slots, if the driver takes the graph. It is dropped after the stock.
    faults: OnceLock<Lease>,
}

impl Instances {
    pub(super) fn new(context: &'static Context, parts: usize) -> Self {
        let limit = (MAX_PARTS / parts.max(1)).clamp(2, MAX_INSTANCES);
        Self { context, limit, stock: Mutex::default(), faults: OnceLock::new() }
    }

    /// Builds the first, and so finds out whether the driver takes the graph.
    pub(super) fn prepare(&self, plan: &Arc<Plan>) {
        let size = plan.parts.len() * size_of::<FaultReport>();
        let Some(lease) =
            (size > 0).then(|| self.context.pinned.take(self.limit * size).ok()).flatten()
        else {
            return;
        };
        // SAFETY: the block is idle, ours alone and large enough.
        unsafe { lease.block.host.0.cast::<u8>().write_bytes(0, self.limit * size) };
        let berth = |i: usize| Berth {
            faults: Handle(lease.block.host.0.wrapping_byte_add(i * size)),
            instance: None,
        };
        let mut berths = Vec::from_iter((0..self.limit).map(berth));
        berths[0].instance = Instance::new(self.context, plan, berths[0].faults);
        if berths[0].instance.is_some() {
            self.stock.lock().idle = berths;
            self.faults.get_or_init(|| lease);
        }
    }

    pub(super) fn are_offered(&self) -> bool {
        self.faults.get().is_some()
    }

    /// An instance that holds `plan`, unless the driver gives none. If all are in use, it waits for one.
    pub(super) fn borrow(&self, plan: &Arc<Plan>, run: &Run<'_>) -> Option<Loan> {
        let mut polled = false;
        while self.are_offered() && run.is_sound() {
            let mut stock = self.stock.lock();
            let may_build = polled || stock.borrowers.is_empty();
            if let Some(Berth { faults, instance }) = stock.take(plan, may_build) {
                let command = Arc::clone(&run.job.command);
                stock.borrowers.push(Arc::clone(&command));
                stock.loans += 1;
                // Often enough that waiting for the oldest does not mean waiting for all.
                let wants_fence = stock.loans.is_multiple_of(self.limit.div_ceil(4));
                drop(stock);
                let instance = instance
                    .and_then(|it| it.changed_to(plan))
                    .or_else(|| Instance::new(self.context, plan, faults));
                let loan = Loan { plan: Arc::clone(plan), faults, instance, command, wants_fence };
                return loan.instance.is_some().then_some(loan);
            }
            let mut places = stock.borrowers.iter().filter_map(|command| command.place());
            let oldest = places
                .clone()
                .find(|place| place.stream == run.stream.id)
                .or_else(|| places.next());
            let is_exhausted = stock.idle.is_empty();
            drop(stock);
            match oldest {
                Some(Place { stream, seq }) if is_exhausted => Stream::get(stream).wait(seq),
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
    faults: Handle,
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
        // SAFETY: there is a slot for each part, and the replay has completed.
        let findings = unsafe { take_host_faults(self.faults.0.cast(), 0..self.plan.parts.len()) };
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
        stock.idle.push(Berth { faults: self.faults, instance: self.instance.take() });
    }
}
