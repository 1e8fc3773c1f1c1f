//! Blocks of memory, and who keeps them alive.

mod allocation;
mod import;
mod pairing;
mod pool;
mod replicas;

pub(crate) use allocation::{
    Access, Accesses, Allocation, Location, Owner, Region, bounds_within, check_layout,
};
pub(crate) use import::{
    ForeignOwner, NewImport, await_dropped_owners, drop_idle_owners, has_abandoned_imports,
};
pub(crate) use pairing::{Axis, Pairing, Side};
pub(crate) use pool::{Lease, Pool, times_freed};
pub(crate) use replicas::{Move, Replica, Replicas, Whereabouts};
