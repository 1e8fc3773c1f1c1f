//! Gives a command the replicas of its roaming buffers, and has their stale bytes moved there.
//!
//! The replicas stay locked from their choice until the command has its place in the order. Nothing under those locks
//! waits for a command or runs a waker, so room is made before and moves are dispatched after.

mod mover;
mod room;

use std::sync::Arc;

use parking_lot::MutexGuard;
use smallvec::SmallVec;

pub(super) use room::{KeptBatch, with_room};

use crate::context::Context;
use crate::error::{CallSite, Error, Result};
use crate::memory::{Access, Accesses, Allocation, Replicas, Whereabouts};
use crate::order::{Command, Footprint};
use mover::Moves;

/// Where a command can use the bytes of a roaming buffer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Need {
    Device,
    /// A copy or a write. What would take over half of the device, or finds no room there, stays on the host.
    DeviceOrHost,
    /// A read. It uses the host's copy unless the device has a replica.
    Anywhere,
    /// A discard.
    Nowhere,
}

impl Need {
    /// Whether an access is worth a new replica on the device.
    fn calls_for_replica(self, context: &Context, access: &Access) -> bool {
        let size = access.footprint.span().len();
        let most = context.memory.max_block.min(context.device.info.memory()) / 2;
        access.is_roaming()
            && size > 0
            && (self == Self::Device || self == Self::DeviceOrHost && size <= most)
    }
}

#[inline]
pub(super) fn any_roaming(accesses: &[Access]) -> bool {
    accesses.iter().any(Access::is_roaming)
}

/// The roaming buffers of one command, locked.
pub(super) struct Placement<'a> {
    /// By the addresses of their homes. They are unlocked before the moves are dispatched.
    locked: SmallVec<[(*const Allocation, MutexGuard<'a, Replicas>); 4]>,
    moves: Moves,
    need: Need,
    /// The moves that the command follows.
    pub(super) arrivals: Vec<Arc<Command>>,
    /// What it writes, of which of `locked`, and where.
    writes: SmallVec<[(usize, Whereabouts, Footprint); 2]>,
}

impl<'a> Placement<'a> {
    /// Sees to it that there is a replica for each of the accesses, and returns the same accesses in those.
    #[inline]
    pub(super) fn new(
        context: &'static Context,
        site: CallSite,
        accesses: &'a [Access],
        mut need: Need,
    ) -> Result<(Self, Accesses)> {
        let mut buffers = SmallVec::<[_; 4]>::new();
        for Access { allocation, .. } in accesses {
            buffers.extend(allocation.replicas().map(|it| (Arc::as_ptr(allocation.tracked()), it)));
        }
        buffers.sort_unstable_by_key(|(home, _)| *home);
        buffers.dedup_by_key(|(home, _)| *home);
        loop {
            let (moves, (locked, arrivals, writes)) =
                (Moves::new(context, site), Default::default());
            let mut placement = Self { locked, moves, need, arrivals, writes };
            buffers.iter().for_each(|(home, it)| placement.locked.push((*home, it.lock())));
            if let Some(placed) = placement.placed(accesses) {
                return Ok((placement, placed));
            }
            drop(placement);
            let wanted = accesses.iter().filter(|access| need.calls_for_replica(context, access));
            match room::provide(context, site, wanted, need) {
                Err(Error::OutOfMemory { .. } | Error::LimitExceeded { .. })
                    if need == Need::DeviceOrHost =>
                {
                    need = Need::Anywhere
                }
                result => result?,
            }
        }
    }

    #[inline]
    fn index_of(&self, access: &Access) -> Option<usize> {
        let home = Arc::as_ptr(access.allocation.tracked());
        self.locked.iter().position(|(known, _)| *known == home)
    }

    /// The accesses, with each roaming buffer replaced by a replica, unless one of those is missing.
    #[inline]
    pub(super) fn placed(&mut self, accesses: &[Access]) -> Option<Accesses> {
        let (context, mut placed) = (self.moves.context, Accesses::new());
        for access in accesses {
            let allocation = match self.index_of(access) {
                None => &access.allocation,
                Some(index) => {
                    let found =
                        self.locked[index].1.covering(context.device, &access.footprint.span());
                    let at_home = || {
                        (!self.need.calls_for_replica(context, access))
                            .then(|| access.allocation.tracked())
                    };
                    found.or_else(at_home)?
                }
            };
            placed.push(access.in_allocation(allocation));
        }
        Some(placed)
    }

    /// Accepts the moves for a command with these placed accesses. If it is then refused, they do no harm.
    #[inline]
    pub(super) fn fetch(&mut self, accesses: &mut [Access], peer_copies: bool) -> Result<()> {
        self.moves.peer_copies = peer_copies;
        for access in accesses {
            let Some(index) = self.index_of(access) else { continue };
            let (replicas, at) = (&mut *self.locked[index].1, access.allocation.device());
            if !access.footprint.is_contiguous() && !replicas.admits(&access.footprint) {
                access.widen();
            }
            if access.mode.reads() {
                for planned in replicas.moves_to(at, &access.footprint, &mut self.arrivals)? {
                    self.arrivals.push(self.moves.accept(replicas, &access.allocation, planned)?);
                }
            }
            if access.mode.writes() {
                self.writes.push((index, at, access.footprint.clone()));
            }
        }
        Ok(())
    }

    /// Notes what the accepted command writes, unlocks the buffers and dispatches the moves.
    #[inline]
    pub(super) fn commit(&mut self, command: &Arc<Command>) {
        for (index, at, bytes) in &self.writes {
            match self.need {
                Need::Nowhere => self.locked[*index].1.discard(bytes),
                _ => self.locked[*index].1.write(*at, bytes, command),
            }
        }
        self.locked.clear();
        self.moves.dispatch();
    }
}
