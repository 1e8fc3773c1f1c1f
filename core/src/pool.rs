//! Keeps idle blocks of one kind of memory for reuse, since drivers allocate slowly.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicUsize;

use parking_lot::Mutex;

use crate::backend::{Block, Driver, MemoryKind, host_memory};
use crate::error::{Error, Result};
use crate::info::{DeviceInfo, DeviceSpec};
use crate::order::Health;

/// A pool may keep this many idle bytes, or as many as it has ever had in use if that is more.
const IDLE_ALLOWANCE: usize = 256 << 20;

#[derive(Default)]
struct Stock {
    idle: BTreeMap<usize, Vec<Block>>,
    idle_bytes: usize,
    leased_bytes: usize,
    peak_leased_bytes: usize,
}

pub(crate) struct Pool {
    driver: &'static dyn Driver,
    pub(crate) device: DeviceSpec,
    pub(crate) health: &'static Health,
    pub(crate) kind: MemoryKind,
    /// Enforced here, since some drivers hand out memory that does not exist.
    capacity: usize,
    pub(crate) max_block: usize,
    stock: Mutex<Stock>,
    /// The bytes that users have dropped, and that only commands still hold.
    pub(crate) abandoned: AtomicUsize,
}

impl Pool {
    pub(crate) fn new(
        driver: &'static dyn Driver,
        info: &DeviceInfo,
        health: &'static Health,
        kind: MemoryKind,
    ) -> Self {
        let capacity = if kind == MemoryKind::Device { info.memory() } else { host_memory() };
        let max_block = info.max_allocation().min(capacity);
        let (stock, abandoned) = Default::default();
        Self { driver, device: info.spec(), health, kind, capacity, max_block, stock, abandoned }
    }

    /// The size of the block that serves `bytes`: at most an eighth more, so that sizes recur.
    fn block_size(&self, bytes: usize) -> usize {
        let least = if self.kind == MemoryKind::Device { 256 } else { 4096 };
        bytes.next_multiple_of((bytes.next_power_of_two() / 16).max(least)).min(self.max_block)
    }

    pub(crate) fn leased_bytes(&self) -> usize {
        self.stock.lock().leased_bytes
    }

    /// An idle block of at least `bytes`, which is at most `max_block`.
    pub(crate) fn reuse(&'static self, bytes: usize) -> Option<Lease> {
        let mut stock = self.stock.lock();
        let block = stock.idle.get_mut(&self.block_size(bytes))?.pop()?;
        stock.idle_bytes -= block.size;
        stock.leased_bytes += block.size;
        Some(Lease { pool: self, block })
    }

    /// A new block of at least `bytes`, which is at most `max_block`.
    pub(crate) fn grow(&'static self, bytes: usize) -> Result<Lease> {
        let size = self.block_size(bytes);
        let out_of_memory = Error::OutOfMemory { device: self.device, bytes };
        let mut stock = self.stock.lock();
        let Some(room) = self.capacity.checked_sub(stock.leased_bytes + size) else {
            return Err(out_of_memory);
        };
        let overstocked = stock.idle_bytes > room.min(stock.peak_leased_bytes.max(IDLE_ALLOWANCE));
        stock.leased_bytes += size;
        drop(stock);
        if overstocked {
            self.free_idle();
        }
        let block = self.driver.allocate(self.kind, size).or_else(|cause| {
            if cause.out_of_memory && self.free_idle() {
                self.driver.allocate(self.kind, size)
            } else {
                Err(cause)
            }
        });
        block.map(|block| Lease { pool: self, block }).map_err(|cause| {
            self.stock.lock().leased_bytes -= size;
            if cause.out_of_memory {
                out_of_memory
            } else {
                Error::Driver { device: self.device, cause }
            }
        })
    }

    /// Gives every idle block back to the driver, and says whether there were any.
    pub(crate) fn free_idle(&self) -> bool {
        // A lost device may not have let go of what its failed commands used.
        if self.health.loss().is_some() {
            return false;
        }
        let mut stock = self.stock.lock();
        let (idle, bytes) =
            (std::mem::take(&mut stock.idle), std::mem::take(&mut stock.idle_bytes));
        drop(stock);
        for block in idle.into_values().flatten() {
            // SAFETY: the block came from this driver, and an idle block has no users.
            unsafe { self.driver.free(self.kind, block) };
        }
        bytes > 0
    }
}

/// A block that goes back to its pool when dropped. That calls no driver, so it cannot fail.
pub(crate) struct Lease {
    pool: &'static Pool,
    pub(crate) block: Block,
}

impl Drop for Lease {
    fn drop(&mut self) {
        let size = self.block.size;
        let mut stock = self.pool.stock.lock();
        stock.peak_leased_bytes = stock.peak_leased_bytes.max(stock.leased_bytes);
        stock.leased_bytes -= size;
        stock.idle_bytes += size;
        stock.idle.entry(size).or_default().push(self.block);
    }
}
