//! A native graph, built node by node.

use super::Gpu;
use super::faults::FaultSlots;
use super::raw_op::with_raw_op;
use crate::backend::{
    DriverError, DriverResult, GraphOp, Handle, KernelFault, NativeGraph, Op, take_host_faults,
};
use crate::fork;

pub(super) struct Graph<G: Gpu> {
    gpu: &'static G,
    /// Kept, since its nodes are how those of the executable are named.
    graph: Handle,
    nodes: Vec<Handle>,
    executable: Option<Handle>,
    replacements: usize,
    faults: Faults,
}

/// A slot for each node.
struct Faults {
    owner: &'static FaultSlots,
    first: Handle,
    count: usize,
}

impl Drop for Faults {
    fn drop(&mut self) {
        self.owner.give_back(self.first, self.count);
    }
}

impl<G: Gpu> Graph<G> {
    /// # Safety
    /// As for [`crate::backend::Driver::instantiate`].
    pub(super) unsafe fn new(
        gpu: &'static G,
        slots: &'static FaultSlots,
        ops: &[GraphOp<'_>],
    ) -> DriverResult<Self> {
        gpu.enter()?;
        // SAFETY: the GPU is current, and the nodes are the graph's; the caller vouches for the rest.
        unsafe {
            let faults =
                Faults { owner: slots, first: slots.take(gpu, ops.len())?, count: ops.len() };
            let mut new = Self {
                gpu,
                graph: gpu.graph()?,
                nodes: Vec::new(),
                executable: None,
                replacements: 0,
                faults,
            };
            for GraphOp { op, after } in ops {
                let after = Vec::from_iter(after.iter().map(|&earlier| new.nodes[earlier]));
                let node = match op {
                    Op::Nothing => gpu.join(new.graph, &after),
                    _ => with_raw_op::<G, _>(*op, new.faults.first, |op| {
                        gpu.add(new.graph, &after, op)
                    }),
                };
                new.nodes.push(node?);
            }
            new.executable = Some(gpu.instantiate(new.graph)?);
            Ok(new)
        }
    }
}

impl<G: Gpu> NativeGraph for Graph<G> {
    fn handle(&self) -> Handle {
        self.executable.unwrap_or(Handle::NULL)
    }

    unsafe fn replace(&mut self, index: usize, op: Op<'_>) -> DriverResult<()> {
        if matches!(op, Op::Nothing) {
            return Ok(());
        }
        self.replacements += 1;
        if self.replacements > G::MAX_REPLACEMENTS.max(self.nodes.len()) {
            return Err(DriverError::new("replace", 0, "the graph has been changed too often"));
        }
        self.gpu.enter()?;
        // SAFETY: the GPU is current, and the executable is idle; the caller vouches for the operation.
        with_raw_op::<G, _>(op, self.faults.first, |op| unsafe {
            self.gpu.replace(self.handle(), self.nodes[index], op)
        })
    }

    fn take_faults(&mut self) -> Vec<(usize, KernelFault)> {
        // SAFETY: the slots are this graph's, which is idle.
        unsafe { take_host_faults(self.faults.first.0.cast(), 0..self.faults.count) }
    }
}

impl<G: Gpu> Drop for Graph<G> {
    fn drop(&mut self) {
        if fork::has_lost_threads() {
            return;
        }
        // SAFETY: the GPU is current, and both objects are ours and idle.
        let _ = self
            .gpu
            .enter()
            .and_then(|()| unsafe { self.gpu.destroy(self.graph, self.executable) });
    }
}
