//! Blocks of memory, and who keeps them alive.

mod allocation;
mod pool;

pub(crate) use allocation::{Access, Accesses, Allocation, Location, Owner, Region, check_layout};
pub(crate) use pool::{Lease, Pool, times_freed};
