//! A recorded command, and the nodes of a batch that it becomes.

use std::sync::Arc;

use crate::api::request::Request;
use crate::api::roaming::{Need, Placement, any_roaming, with_room};
use crate::backend::Address;
use crate::batch::{BatchNode, Links, NodeMemory};
use crate::command::{Operation, check_owner};
use crate::context::Context;
use crate::error::{CallSite, Limit, Result};
use crate::memory::{Access, Accesses, Lease, Location, Side};
use crate::order::Role;
use crate::schedule::{Node, Work, reclaim};
use crate::submit::{Route, strided};

/// The most nodes for one copy of rows.
const MAX_ROW_COPIES: usize = 1 << 15;

#[derive(Clone, Default)]
pub(super) struct Recording {
    pub(super) entries: Vec<Entry>,
    /// The buffers that were made while recording.
    pub(super) scratch: Vec<Access>,
}

#[derive(Clone)]
pub(super) struct Entry {
    pub(super) site: CallSite,
    pub(super) role: Role,
    /// The earlier entries in its wait list.
    pub(super) waits: Vec<usize>,
    pub(super) request: Request,
    /// What it touches, which is nothing if it has no items or bytes. A roaming buffer stands there itself, and not a replica.
    pub(super) accesses: Vec<Access>,
    pub(super) does_something: bool,
    /// Each follows the one before it. They are absent if they depend on where roaming buffers have their replicas.
    nodes: Option<Vec<BatchNode>>,
}

impl Entry {
    pub(super) fn new(site: CallSite, role: Role, waits: Vec<usize>, request: Request) -> Self {
        Self {
            site,
            role,
            waits,
            request,
            accesses: Vec::new(),
            does_something: false,
            nodes: None,
        }
    }

    /// Checks its request as a queue would, and makes its nodes.
    pub(super) fn lower(&mut self, context: &'static Context) -> Result<()> {
        context.device.health.check()?;
        let asked = self.request.accesses().cloned().unwrap_or_default();
        let (placement, placed) = Placement::new(context, self.site, &asked, Need::Device)?;
        drop(placement);
        let mut nodes = self.nodes_in(context, placed)?;
        let memory = nodes.first().and_then(|node| node.memory.as_ref());
        let touched = memory.map_or(&[][..], |memory| &memory.accesses);
        self.accesses = touched.iter().map(|access| in_same_buffer(access, &asked)).collect();
        if matches!(self.request, Request::Discard(_)) {
            nodes.clear();
        }
        self.does_something = !nodes.is_empty();
        self.nodes = (!self.does_something || !any_roaming(&asked)).then_some(nodes);
        Ok(())
    }

    /// Its nodes, given an access to a replica of each roaming buffer.
    pub(super) fn nodes(
        &self,
        context: &'static Context,
        replicas: &[Access],
    ) -> Result<Vec<BatchNode>> {
        let asked = self.request.accesses().into_iter().flatten();
        let place = |access: &Access| match access.footprint.is_empty() {
            true => access.in_allocation(access.allocation.tracked()),
            false => in_same_buffer(access, replicas),
        };
        self.nodes.clone().map_or_else(|| self.nodes_in(context, asked.map(place).collect()), Ok)
    }

    fn nodes_in(&self, context: &'static Context, placed: Accesses) -> Result<Vec<BatchNode>> {
        let mut request = self.request.clone();
        request.set_accesses(placed);
        let Node { site, accesses, work } = request.take_node(context, self.site)?;
        let (operations, scratch) = match work {
            Work::Operation(Operation::Nothing) => (Vec::new(), None),
            Work::Operation(operation) => (vec![operation], None),
            Work::Steps(operations) => (operations, None),
            Work::Fill(fill) => {
                let block = context.take(&context.pinned, fill.seed_size())?;
                // SAFETY: the block is new, pinned and large enough.
                (unsafe { fill.operations(&block) }.collect(), Some(block))
            }
            Work::Packed(route) | Work::Relay(route) => {
                copy_in_steps(context, site, &accesses, &route)?
            }
            _ => (vec![Operation::Nothing], None),
        };
        let memory = Arc::new(NodeMemory { accesses: accesses.into_vec(), _scratch: scratch });
        let node = |operation: Operation| BatchNode {
            site,
            operation,
            after: Links::new(),
            memory: Some(Arc::clone(&memory)),
        };
        Ok(operations.into_iter().map(node).collect())
    }
}

/// An access in the allocation that one of `others` has for its buffer, if any has.
fn in_same_buffer(access: &Access, others: &[Access]) -> Access {
    let same = others.iter().find(|other| other.position().0 == access.position().0);
    access.in_allocation(&same.unwrap_or(access).allocation)
}

/// Copies the first access to the second, which a queue would leave to a thread or find scratch memory for.
fn copy_in_steps(
    context: &'static Context,
    site: CallSite,
    ends: &[Access],
    route: &Route,
) -> Result<(Vec<Operation>, Option<Lease>)> {
    // Another device's pinned memory will do if this one can reach it.
    let is_reached = |end: &&Access| {
        let allocation = &end.allocation;
        allocation.is_pinned()
            && allocation.lease.iter().all(|lease| lease.offer_to(context.device))
    };
    let mut unreached = ends.iter().filter(|end| !is_reached(end));
    unreached.try_for_each(|end| check_owner(context.device, site, std::slice::from_ref(end)))?;
    let (from, to, pairing) = (ends[0].location(), ends[1].location(), &route.pairing);
    for (side, _) in
        [(Side::To, from), (Side::From, to)].iter().filter(|(_, end)| end.on_host().is_some())
    {
        let copies = strided::row_copies(&pairing.packed(*side));
        Limit::GraphSize.check(context.device.spec(), copies as u128, MAX_ROW_COPIES)?;
    }
    let lease = |size: usize| {
        with_room(context, site, || reclaim::lease(context, &context.memory, size as u128))
    };
    if from.on_host().and(to.on_host()).is_none() {
        let scratch = route.scratch_size(context).map(lease).transpose()?;
        return Ok((route.operations(context, site, scratch.as_ref())?, scratch));
    }
    // Drivers copy from host to host only by blocking the caller, so go by way of the device.
    let block = lease(pairing.size())?;
    let via = Location::Device(Address { block: block.block.handle, offset: 0 });
    let legs = [([from, via], Side::To), ([via, to], Side::From)];
    Ok((
        legs.map(|(ends, side)| strided::by_rows(ends, &pairing.packed(side))).concat(),
        Some(block),
    ))
}
