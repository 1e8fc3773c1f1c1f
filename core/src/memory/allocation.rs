//! Memory as handles and commands share it: whoever drops it last gives it back to the pool.

use std::ops::{Bound, Range, RangeBounds};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use smallvec::SmallVec;

use super::pool::{Lease, Pool};
use crate::backend::{ALIGNMENT, Address, Handle, MemoryKind};
use crate::error::{Error, LayoutProblem, Result};
use crate::order::{Footprint, Mode, Place, Tracker};

pub(crate) struct Allocation {
    pub(crate) pool: &'static Pool,
    /// Absent if the allocation is empty.
    pub(crate) lease: Option<Lease>,
    pub(crate) tracker: Mutex<Tracker>,
    /// On a device whose streams cannot share an allocation: each stream's last read and write.
    pub(crate) last_uses: Mutex<Vec<(Place, Mode)>>,
    /// The number of its [`Owner`]s.
    owners: AtomicUsize,
    /// The loss of another device, which was writing to it.
    stranded: OnceLock<Box<Error>>,
}

impl Allocation {
    /// Whether only commands still hold this.
    pub(crate) fn is_abandoned(&self) -> bool {
        self.owners.load(Relaxed) == 0
    }

    /// Fails if a lost device has made the memory unusable.
    #[inline]
    pub(crate) fn check(&self) -> Result<()> {
        self.pool.device.health.check()?;
        if let Some(loss) = self.stranded.get() { Err(Error::clone(loss)) } else { Ok(()) }
    }

    fn location(&self, offset: usize) -> Location {
        match self.pool.kind {
            MemoryKind::Device => Location::Device(self.address(offset)),
            MemoryKind::Pinned => Location::Host(self.host_address(offset)),
        }
    }

    /// A position in device memory.
    #[inline]
    fn address(&self, offset: usize) -> Address {
        Address {
            block: self.lease.as_ref().map_or(Handle::NULL, |lease| lease.block.handle),
            offset,
        }
    }

    /// A position in pinned memory. The start is aligned and not null, even if the allocation is empty.
    fn host_address(&self, offset: usize) -> Handle {
        let dangling = std::ptr::without_provenance_mut(ALIGNMENT);
        Handle(
            self.lease
                .as_ref()
                .map_or(dangling, |lease| lease.block.host.0)
                .wrapping_byte_add(offset),
        )
    }

    fn size(&self) -> usize {
        self.lease.as_ref().map_or(0, |lease| lease.block.size)
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        self.pool.abandoned.fetch_sub(self.size(), Relaxed);
    }
}

/// A share in an allocation that the program has: its handles together, or a graph.
pub(crate) struct Owner(Arc<Allocation>);

impl Owner {
    pub(crate) fn new(allocation: &Arc<Allocation>) -> Self {
        if allocation.owners.fetch_add(1, Relaxed) == 0 {
            allocation.pool.abandoned.fetch_sub(allocation.size(), Relaxed);
        }
        Self(Arc::clone(allocation))
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        if self.0.owners.fetch_sub(1, Relaxed) == 1 {
            self.0.pool.abandoned.fetch_add(self.0.size(), Relaxed);
        }
    }
}

/// Where some bytes start, in the terms of a backend.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Location {
    Device(Address),
    Host(Handle),
}

impl Location {
    /// The address, if it is on the host.
    pub(crate) fn on_host(self) -> Option<Handle> {
        match self {
            Self::Device(_) => None,
            Self::Host(start) => Some(start),
        }
    }

    pub(crate) fn add(self, bytes: usize) -> Self {
        match self {
            Self::Device(start) => Self::Device(Address { offset: start.offset + bytes, ..start }),
            Self::Host(start) => Self::Host(Handle(start.0.wrapping_byte_add(bytes))),
        }
    }
}

/// The bytes that a `Buffer` or a `Pinned` refers to.
#[derive(Clone)]
pub struct Region {
    owner: Arc<Owner>,
    pub(crate) bytes: Range<usize>,
}

impl Region {
    pub(crate) fn new(pool: &'static Pool, lease: Option<Lease>, size: usize) -> Self {
        let (owners, (tracker, last_uses, stranded)) = (AtomicUsize::new(1), Default::default());
        let allocation = Arc::new(Allocation { pool, lease, tracker, last_uses, owners, stranded });
        Self { owner: Arc::new(Owner(allocation)), bytes: 0..size }
    }

    #[inline]
    pub(crate) fn allocation(&self) -> &Arc<Allocation> {
        &self.owner.0
    }

    #[inline]
    pub(crate) fn address(&self) -> Address {
        self.allocation().address(self.bytes.start)
    }

    pub(crate) fn host_address(&self) -> Handle {
        self.allocation().host_address(self.bytes.start)
    }

    /// The number of elements, for a type that [`check_layout`] has passed.
    pub(crate) fn len<T>(&self) -> usize {
        self.bytes.len() / size_of::<T>()
    }

    pub(crate) fn slice<T>(&self, range: impl RangeBounds<usize>) -> Result<Self> {
        let len = self.len::<T>();
        let start = match range.start_bound() {
            Bound::Included(start) => *start,
            Bound::Excluded(start) => start.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(end) => end.saturating_add(1),
            Bound::Excluded(end) => *end,
            Bound::Unbounded => len,
        };
        if start > end || end > len {
            return Err(Error::OutOfRange { start, end, len });
        }
        let at = |element: usize| self.bytes.start + element * size_of::<T>();
        Ok(Self { owner: Arc::clone(&self.owner), bytes: at(start)..at(end) })
    }

    #[inline]
    pub(crate) fn access<T>(&self, name: &'static str, mode: Mode) -> Access {
        let allocation = Arc::clone(&self.owner.0);
        Access {
            allocation,
            footprint: Footprint::contiguous(self.bytes.clone()),
            mode,
            name,
            element_size: size_of::<T>(),
        }
    }
}

/// Checks that these bytes of an allocation can be elements of type `T`.
pub(crate) fn check_layout<T>(bytes: &Range<usize>) -> Result<()> {
    let problem = if size_of::<T>() == 0 {
        LayoutProblem::ZeroSized
    } else if !bytes.len().is_multiple_of(size_of::<T>()) {
        LayoutProblem::Size
    } else if align_of::<T>() > ALIGNMENT {
        LayoutProblem::OverAligned
    } else if !bytes.start.is_multiple_of(align_of::<T>()) {
        LayoutProblem::Alignment
    } else {
        return Ok(());
    };
    Err(Error::Layout { element: std::any::type_name::<T>(), problem })
}

/// A command's use of some bytes. It keeps them alive.
#[derive(Clone)]
pub(crate) struct Access {
    pub(crate) allocation: Arc<Allocation>,
    pub(crate) footprint: Footprint,
    pub(crate) mode: Mode,
    /// The argument's name, for messages.
    pub(crate) name: &'static str,
    pub(crate) element_size: usize,
}

impl Access {
    /// Where its first byte is.
    pub(crate) fn location(&self) -> Location {
        self.allocation.location(self.footprint.span().start)
    }

    /// The same, for device memory.
    pub(crate) fn address(&self) -> Address {
        self.allocation.address(self.footprint.span().start)
    }

    /// Sorts accesses by their allocations, and within those by their first bytes.
    pub(crate) fn position(&self) -> (*const Allocation, usize) {
        (Arc::as_ptr(&self.allocation), self.footprint.span().start)
    }

    #[inline]
    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.allocation, &other.allocation)
            && self.footprint.overlaps(&other.footprint)
    }

    /// Whether both touch a byte that one of them writes.
    #[inline]
    pub(crate) fn conflicts(&self, other: &Self) -> bool {
        self.overlaps(other) && (self.mode.writes() || other.mode.writes())
    }

    /// Ends an access during which a device was lost. That device may not have let go, so if it is a
    /// guest there, the memory is never reused, and what it was writing is never used again.
    pub(crate) fn strand(self, loss: &Error) {
        if self.allocation.lease.as_ref().is_some_and(Lease::is_adopted) {
            if self.mode.writes() {
                self.allocation.stranded.get_or_init(|| Box::new(loss.clone()));
            }
            std::mem::forget(self);
        }
    }
}

pub(crate) type Accesses = SmallVec<[Access; 2]>;
