//! The single operations that a graph's commands become.

use std::mem::discriminant;
use std::sync::Arc;

use crate::allocation::{Accesses, Location};
use crate::backend::{Address, Arg, Finding, Grid, Op, Pattern};
use crate::error::{CallSite, Error, Result};
use crate::exec::context::Context;
use crate::exec::finding::explain;
use crate::exec::transfer::{native_copy, native_pattern, seed_and_double};
use crate::exec::variants::Compiled;
use crate::pool::Lease;

enum Action {
    Join,
    Launch { compiled: &'static Compiled, grid: Grid, args: Vec<Arg> },
    Fill { to: Address, size: usize, pattern: Pattern },
    Copy { from: Location, to: Location, size: usize },
}

/// One operation. Its memory lives as long as it does.
pub(crate) struct Part {
    site: CallSite,
    action: Action,
    pub(super) accesses: Accesses,
    _scratch: Option<Arc<Lease>>,
}

/// The parts of one command, each of which follows the one before it.
type Parts = Vec<Arc<Part>>;

impl Part {
    fn all(
        site: CallSite,
        accesses: &Accesses,
        scratch: Option<Lease>,
        actions: impl IntoIterator<Item = Action>,
    ) -> Parts {
        let scratch = scratch.map(Arc::new);
        actions
            .into_iter()
            .map(|action| {
                Arc::new(Self {
                    site,
                    action,
                    accesses: accesses.clone(),
                    _scratch: scratch.clone(),
                })
            })
            .collect()
    }

    /// It only waits.
    pub(crate) fn join(site: CallSite) -> Arc<Self> {
        Arc::new(Self { site, action: Action::Join, accesses: Accesses::new(), _scratch: None })
    }

    pub(crate) fn launch(
        site: CallSite,
        accesses: &Accesses,
        compiled: &'static Compiled,
        grid: Grid,
        args: &[Arg],
    ) -> Parts {
        Self::all(site, accesses, None, [Action::Launch { compiled, grid, args: args.to_vec() }])
    }

    /// Fills the only access.
    pub(crate) fn fill(
        context: &'static Context,
        site: CallSite,
        accesses: &Accesses,
        element: &[u8],
    ) -> Result<Parts> {
        let (to, size) =
            (accesses[0].allocation.address(accesses[0].bytes.start), accesses[0].bytes.len());
        if let Some(pattern) = native_pattern(element, to.offset) {
            return Ok(Self::all(site, accesses, None, [Action::Fill { to, size, pattern }]));
        }
        let (start, (seed, doublings)) = (Location::Device(to), seed_and_double(element, size));
        let block = context.take(&context.pinned, seed.len())?;
        // SAFETY: the block is idle, ours alone and large enough.
        unsafe {
            block.block.host.0.cast::<u8>().copy_from_nonoverlapping(seed.as_ptr(), seed.len())
        };
        let upload =
            Action::Copy { from: Location::Host(block.block.host), to: start, size: seed.len() };
        let copies = doublings.map(|(filled, size)| Action::Copy {
            from: start,
            to: start.add(filled),
            size,
        });
        Ok(Self::all(site, accesses, Some(block), [upload].into_iter().chain(copies)))
    }

    /// Copies the first access to the second. The device can reach both.
    pub(crate) fn copy(
        context: &'static Context,
        site: CallSite,
        accesses: &Accesses,
    ) -> Result<Parts> {
        let [from, to] = [0, 1].map(|i| accesses[i].allocation.location(accesses[i].bytes.start));
        let size = accesses[0].bytes.len();
        if from.on_host().and(to.on_host()).is_none() {
            return Ok(Self::all(site, accesses, None, [Action::Copy { from, to, size }]));
        }
        // Drivers copy from host to host only by blocking the caller, so go by way of the device.
        let block = context.lease_device_memory(size)?;
        let via = Location::Device(Address { block: block.block.handle, offset: 0 });
        Ok(Self::all(
            site,
            accesses,
            Some(block),
            [Action::Copy { from, to: via, size }, Action::Copy { from: via, to, size }],
        ))
    }

    /// A launch's items report faults to `slot`.
    pub(super) fn op(&self, slot: usize) -> Op<'_> {
        match self.action {
            Action::Join => Op::Nothing,
            Action::Launch { compiled, ref grid, ref args } => {
                Op::Launch { program: &compiled.program, grid, args, slot: slot as u32 }
            }
            Action::Fill { to, size, pattern } => Op::Fill { to, size, pattern },
            Action::Copy { from, to, size } => native_copy(from, to, size),
        }
    }

    /// Whether one can take the other's place in a native graph.
    pub(super) fn is_like(&self, other: &Self) -> bool {
        discriminant(&self.op(0)) == discriminant(&other.op(0))
    }

    /// The error that the launch would have had outside a graph.
    pub(super) fn explain(&self, finding: Finding) -> Option<Error> {
        let Action::Launch { compiled, .. } = self.action else { return None };
        explain(finding, &compiled.kernel, self.site)
    }
}
