//! A few native graphs of one shape, each lent to one batch at a time.
//!
//! A native graph has its fault slots built in, so batches in flight cannot share one and still learn which
//! of them faulted. Lending also means that a graph is changed only while it is idle, and by one thread.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::{Batch, BatchNode, Links};
use crate::backend::{GraphOp, NativeGraph, Op};
use crate::command::{Job, Operation};
use crate::device::Device;
use crate::memory::times_freed;
use crate::order::{Command, Place};
use crate::stream::{Extra, Hook, Stream};
use crate::submit::Submission;

struct Instance {
    graph: Box<dyn NativeGraph>,
    /// What it would run now, and the batch that those came from.
    operations: Vec<Operation>,
    batch: Weak<Batch>,
    /// A driver looks up the memory of a fill or a copy when it is given that, so an equal address may not do later.
    times_freed: u64,
}

impl Instance {
    fn new(device: &'static Device, batch: &Arc<Batch>) -> Option<Self> {
        let is_possible = |node: &BatchNode| match node.operation {
            Operation::Rows { .. } => false,
            Operation::Native(_) | Operation::LoopStart => device.driver.has_dynamic_graphs(),
            _ => !node.operation.prints(),
        };
        batch.nodes.iter().all(is_possible).then_some(())?;
        let nodes = batch.nodes.iter().enumerate();
        let ops = Vec::from_iter(nodes.map(|(slot, node)| GraphOp {
            op: node.operation.op(slot, false),
            after: &node.after,
        }));
        let times_freed = times_freed();
        // SAFETY: an instance runs only for a batch that it holds, whose memory is alive until that has completed.
        let graph = unsafe { device.driver.instantiate(&ops) }?;
        let operations = batch.nodes.iter().map(|node| node.operation.clone()).collect();
        Some(Self { graph, operations, batch: Arc::downgrade(batch), times_freed })
    }

    fn holds(&self, batch: &Arc<Batch>) -> bool {
        self.batch.as_ptr() == Arc::as_ptr(batch)
    }

    /// Replaces the operations in which `batch` differs, unless the driver refuses.
    fn changed_to(mut self, batch: &Arc<Batch>) -> Option<Self> {
        if self.holds(batch) {
            return Some(self);
        }
        let times_freed = times_freed();
        for (slot, (known, BatchNode { operation, .. })) in
            self.operations.iter_mut().zip(&batch.nodes).enumerate()
        {
            // Only clones of a closure are equal, and their graphs have kept its memory alive.
            let is_looked_up =
                !matches!(operation, Operation::Launch { .. } | Operation::Native(_));
            if known != operation || times_freed != self.times_freed && is_looked_up {
                // SAFETY: the graph is idle, and batches of one shape have operations of the same kinds.
                unsafe { self.graph.replace(slot, operation.op(slot, false)) }.ok()?;
                known.clone_from(operation);
            }
        }
        Some(Self { batch: Arc::downgrade(batch), times_freed, ..self })
    }
}

#[derive(Default)]
struct Stock {
    idle: Vec<Instance>,
    /// The first command of each batch that has another, oldest first.
    borrowers: Vec<Arc<Command>>,
    loans: usize,
    /// Whether the driver takes the shape, once it has been asked.
    is_taken: Option<bool>,
}

pub(crate) struct NativeGraphs {
    device: &'static Device,
    /// The signature and the edges of each node.
    shape: Vec<(usize, Links)>,
    /// The most instances.
    limit: usize,
    stock: Mutex<Stock>,
}

impl NativeGraphs {
    /// For batches of the shape of `nodes`. Its instances have up to `max_nodes` in all, unless that leaves fewer than two.
    pub(crate) fn new(device: &'static Device, nodes: &[BatchNode], max_nodes: usize) -> Arc<Self> {
        let shape =
            nodes.iter().map(|node| (node.operation.signature(), node.after.clone())).collect();
        let limit = (max_nodes / nodes.len().max(1)).clamp(2, 32);
        Arc::new(Self { device, shape, limit, stock: Mutex::default() })
    }

    pub(crate) fn fits(&self, nodes: &[BatchNode]) -> bool {
        let is_like = |((signature, after), node): (&(usize, Links), &BatchNode)| {
            *signature == node.operation.signature() && *after == node.after
        };
        self.shape.len() == nodes.len() && self.shape.iter().zip(nodes).all(is_like)
    }

    /// Builds the first instance unless that has been tried, and says whether the driver takes the shape.
    pub(crate) fn prepare(&self, batch: &Arc<Batch>) -> bool {
        let stock = &mut *self.stock.lock();
        *stock.is_taken.get_or_insert_with(|| {
            stock.idle.extend(Instance::new(self.device, batch));
            !stock.idle.is_empty()
        })
    }

    /// An instance that holds `batch`, for which `command` stands, if one can be had. `may_build` is asked before
    /// one is built, and `may_wait` before the one that a command has is waited for.
    pub(crate) fn borrow(
        self: &Arc<Self>,
        batch: &Arc<Batch>,
        command: &Arc<Command>,
        may_build: impl Fn() -> bool,
        may_wait: impl Fn(&Command) -> bool,
    ) -> Option<Loan> {
        let mut has_polled = false;
        while !self.device.is_lost() {
            let mut stock = self.stock.lock();
            (stock.is_taken != Some(false)).then_some(())?;
            let has_room = stock.idle.len() + stock.borrowers.len() < self.limit;
            // An instance whose batch is still wanted is changed only as a last resort.
            let effort = |it: &Instance| (!it.holds(batch), it.batch.strong_count() > 0);
            let best = stock
                .idle
                .iter()
                .map(effort)
                .zip(0..)
                .min()
                .filter(|(effort, _)| !has_room || *effort != (true, true));
            let oldest =
                stock.borrowers.iter().find_map(|oldest| Some((oldest.place()?, may_wait(oldest))));
            let instance = match (best, oldest) {
                (Some((_, index)), _) => Some(stock.idle.swap_remove(index)),
                (None, Some((Place { stream, .. }, may_wait)))
                    if !has_polled && (has_room || !may_wait) =>
                {
                    drop(stock);
                    Stream::get(stream).poll();
                    has_polled = true;
                    continue;
                }
                _ if has_room && may_build() => None,
                (None, Some((Place { stream, seq }, true))) => {
                    drop(stock);
                    Stream::get(stream).wait(seq);
                    continue;
                }
                _ => return None,
            };
            stock.borrowers.push(Arc::clone(command));
            stock.loans += 1;
            // Often enough that waiting for the oldest does not mean waiting for all.
            let wants_fence = stock.loans.is_multiple_of(self.limit.div_ceil(4));
            drop(stock);
            let build = || Instance::new(self.device, batch);
            let instance = match instance {
                Some(old) => old.changed_to(batch).or_else(|| may_build().then(build)?),
                None => build(),
            };
            self.stock.lock().is_taken.get_or_insert(instance.is_some());
            let loan = Loan {
                owner: Arc::clone(self),
                batch: Arc::clone(batch),
                instance,
                command: Arc::clone(command),
                wants_fence,
            };
            return loan.instance.is_some().then_some(loan);
        }
        None
    }
}

/// Gives its instance back when the batch is retired.
pub(crate) struct Loan {
    owner: Arc<NativeGraphs>,
    batch: Arc<Batch>,
    instance: Option<Instance>,
    command: Arc<Command>,
    wants_fence: bool,
}

impl Loan {
    /// # Safety
    /// As for [`Batch::submit`].
    pub(super) unsafe fn submit(self, mut submission: Submission) {
        submission.wants_fence |= self.wants_fence;
        let op = self.instance.as_ref().map_or(Op::Nothing, |it| Op::Graph(it.graph.handle()));
        // SAFETY: the instance holds the batch, and is ours until the operation is retired.
        unsafe { submission.end(op, Extra::Hook(Box::new(self))) };
    }
}

impl Hook for Loan {
    fn retire(&mut self, jobs: &[Job]) {
        self.instance
            .iter_mut()
            .for_each(|instance| self.batch.report(instance.graph.take_faults(), jobs));
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        let mut stock = self.owner.stock.lock();
        stock.borrowers.retain(|command| !Arc::ptr_eq(command, &self.command));
        stock.idle.extend(self.instance.take());
    }
}
