//! A recorded command, and the nodes of a batch that it becomes.

use std::sync::Arc;

use crate::api::request::Request;
use crate::backend::{Address, MemoryKind};
use crate::batch::{BatchNode, Links, NodeMemory};
use crate::command::{Operation, check_owner};
use crate::context::Context;
use crate::error::{CallSite, Result};
use crate::memory::{Access, Lease, Location};
use crate::order::Role;
use crate::schedule::{Node, Work, reclaim};

#[derive(Clone)]
pub(super) struct Entry {
    pub(super) site: CallSite,
    pub(super) role: Role,
    /// The earlier entries in its wait list.
    pub(super) waits: Vec<usize>,
    pub(super) request: Request,
    /// Each follows the one before it. A command that does nothing has none.
    pub(super) nodes: Vec<BatchNode>,
}

impl Entry {
    /// Checks its request as a queue would, and makes its nodes.
    pub(super) fn lower(&mut self, context: &'static Context) -> Result<()> {
        context.device.health.check()?;
        let Node { site, accesses, work } = self.request.clone().take_node(context, self.site)?;
        let (operations, scratch) = match work {
            Work::Operation(Operation::Nothing) => (Vec::new(), None),
            Work::Operation(operation) => (vec![operation], None),
            Work::Fill(fill) => {
                let block = context.take(&context.pinned, fill.seed_size())?;
                // SAFETY: the block is new, pinned and large enough.
                (unsafe { fill.operations(&block) }.collect(), Some(block))
            }
            _ => indirect_copy(context, site, &accesses)?,
        };
        let memory = Arc::new(NodeMemory { accesses: accesses.into_vec(), _scratch: scratch });
        let node = |operation: Operation| BatchNode {
            site,
            operation,
            after: Links::new(),
            memory: Some(Arc::clone(&memory)),
        };
        self.nodes = operations.into_iter().map(node).collect();
        Ok(())
    }

    /// What it touches, which is nothing if it does nothing.
    pub(super) fn accesses(&self) -> &[Access] {
        self.nodes
            .first()
            .and_then(|node| node.memory.as_ref())
            .map_or(&[], |memory| &memory.accesses)
    }
}

/// Copies the first access to the second, which a queue would leave to a thread.
fn indirect_copy(
    context: &'static Context,
    site: CallSite,
    ends: &[Access],
) -> Result<(Vec<Operation>, Option<Lease>)> {
    // Another device's pinned memory will do if this one can reach it.
    let is_reached = |end: &&Access| {
        let allocation = &end.allocation;
        allocation.pool.kind == MemoryKind::Pinned
            && allocation.lease.iter().all(|lease| lease.offer_to(context.device))
    };
    let mut unreached = ends.iter().filter(|end| !is_reached(end));
    unreached.try_for_each(|end| check_owner(context.device, site, std::slice::from_ref(end)))?;
    let (from, to, size) = (ends[0].location(), ends[1].location(), ends[0].footprint.len());
    if from.on_host().and(to.on_host()).is_none() {
        return Ok((vec![Operation::Copy { from, to, size }], None));
    }
    // Drivers copy from host to host only by blocking the caller, so go by way of the device.
    let block = reclaim::lease(context, &context.memory, size as u128)?;
    let via = Location::Device(Address { block: block.block.handle, offset: 0 });
    Ok((
        vec![Operation::Copy { from, to: via, size }, Operation::Copy { from: via, to, size }],
        Some(block),
    ))
}
