//! Keeps idle blocks of one kind of memory for reuse, since drivers allocate slowly.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};

use parking_lot::Mutex;

use crate::backend::{Block, MemoryKind, PAGE, host_memory};
use crate::device::Device;
use crate::error::{Error, Result};

/// A pool may keep this many idle bytes, or as many as it has ever had in use if that is more.
const IDLE_ALLOWANCE: usize = 256 << 20;

static TIMES_FREED: AtomicU64 = AtomicU64::new(0);

/// How often memory has been given back to a driver or to its foreign owner. While that is unchanged, an address names the same block.
pub(crate) fn times_freed() -> u64 {
    TIMES_FREED.load(Acquire)
}

pub(super) fn note_freed() {
    TIMES_FREED.fetch_add(1, Release);
}

/// The other devices that a block has been offered to, and whether each adopted it.
type Offers = Vec<(&'static Device, bool)>;

#[derive(Default)]
struct Stock {
    idle: BTreeMap<usize, Vec<(Block, Offers)>>,
    idle_bytes: usize,
    leased_bytes: usize,
    peak_leased_bytes: usize,
}

pub(crate) struct Pool {
    pub(crate) device: &'static Device,
    pub(crate) kind: MemoryKind,
    /// Enforced here, since some drivers hand out memory that does not exist.
    capacity: usize,
    pub(crate) max_block: usize,
    stock: Mutex<Stock>,
    /// The bytes that users have dropped, and that only commands still hold.
    pub(crate) abandoned: AtomicUsize,
}

impl Pool {
    pub(crate) fn new(device: &'static Device, kind: MemoryKind) -> Self {
        let capacity =
            if kind == MemoryKind::Device { device.info.memory() } else { host_memory() };
        let (max_block, (stock, abandoned)) =
            (device.info.max_allocation().min(capacity), Default::default());
        Self { device, kind, capacity, max_block, stock, abandoned }
    }

    /// The size of the block that serves `bytes`: at most an eighth more, so that sizes recur.
    fn block_size(&self, bytes: usize) -> usize {
        let least = if self.kind == MemoryKind::Device { 256 } else { PAGE };
        bytes.next_multiple_of((bytes.next_power_of_two() / 16).max(least)).min(self.max_block)
    }

    pub(crate) fn leased_bytes(&self) -> usize {
        self.stock.lock().leased_bytes
    }

    /// An idle block of at least `bytes`, which is at most `max_block`.
    pub(crate) fn reuse(&'static self, bytes: usize) -> Option<Lease> {
        let mut stock = self.stock.lock();
        let (block, offers) = stock.idle.get_mut(&self.block_size(bytes))?.pop()?;
        stock.idle_bytes -= block.size;
        stock.leased_bytes += block.size;
        Some(Lease { pool: self, block, offers: Mutex::new(offers) })
    }

    /// An idle block of at least `bytes`, or else a new one.
    pub(crate) fn take(&'static self, bytes: usize) -> Result<Lease> {
        self.reuse(bytes).map_or_else(|| self.grow(bytes), Ok)
    }

    /// A new block of at least `bytes`, which is at most `max_block`.
    pub(crate) fn grow(&'static self, bytes: usize) -> Result<Lease> {
        let size = self.block_size(bytes);
        let out_of_memory = Error::OutOfMemory { device: self.device.spec(), bytes };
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
        let block = self.device.driver.allocate(self.kind, size).or_else(|cause| {
            if cause.out_of_memory && self.free_idle() {
                self.device.driver.allocate(self.kind, size)
            } else {
                Err(cause)
            }
        });
        block.map(|block| Lease { pool: self, block, offers: Mutex::default() }).map_err(|cause| {
            self.stock.lock().leased_bytes -= size;
            if cause.out_of_memory { out_of_memory } else { self.device.error(cause) }
        })
    }

    /// Gives every idle block back to the driver, and says whether there were any.
    pub(crate) fn free_idle(&self) -> bool {
        // A lost device may not have let go of what its failed commands used.
        if self.device.is_lost() {
            return false;
        }
        let mut stock = self.stock.lock();
        let (idle, bytes) =
            (std::mem::take(&mut stock.idle), std::mem::take(&mut stock.idle_bytes));
        drop(stock);
        (bytes > 0).then(note_freed);
        for (block, offers) in idle.into_values().flatten() {
            for (guest, _) in offers.into_iter().filter(|(_, adopted)| *adopted) {
                // SAFETY: that driver adopted the block, and an idle block has no users.
                unsafe { guest.driver.disown(self.kind, block) };
            }
            // SAFETY: the block came from this driver, and an idle block has no users.
            unsafe { self.device.driver.free(self.kind, block) };
        }
        bytes > 0
    }
}

/// A block that goes back to its pool when dropped. That calls no driver, so it cannot fail.
pub(crate) struct Lease {
    pool: &'static Pool,
    pub(crate) block: Block,
    offers: Mutex<Offers>,
}

impl Lease {
    /// Whether `device` can copy to and from the block, if that is known.
    pub(crate) fn is_open_to(&self, device: &Device) -> Option<bool> {
        if device == self.pool.device {
            return Some(true);
        }
        self.offers.lock().iter().find(|(guest, _)| *guest == device).map(|offer| offer.1)
    }

    /// The same, for which the driver is asked if need be. That can take long.
    pub(crate) fn offer_to(&self, device: &'static Device) -> bool {
        self.is_open_to(device).unwrap_or_else(|| {
            // SAFETY: the block is the pool's, which has it disowned before it is freed.
            let adopted =
                unsafe { device.driver.adopt(self.pool.device.driver, self.pool.kind, self.block) };
            let mut offers = self.offers.lock();
            // Another thread may have asked meanwhile.
            match offers.iter_mut().find(|(guest, _)| *guest == device) {
                Some((_, known)) => *known |= adopted,
                None => offers.push((device, adopted)),
            }
            adopted
        })
    }

    pub(crate) fn is_adopted(&self) -> bool {
        self.offers.lock().iter().any(|(_, adopted)| *adopted)
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let size = self.block.size;
        let mut stock = self.pool.stock.lock();
        stock.peak_leased_bytes = stock.peak_leased_bytes.max(stock.leased_bytes);
        stock.leased_bytes -= size;
        stock.idle_bytes += size;
        stock
            .idle
            .entry(size)
            .or_default()
            .push((self.block, std::mem::take(self.offers.get_mut())));
    }
}
