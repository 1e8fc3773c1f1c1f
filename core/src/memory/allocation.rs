//! Memory as handles and commands share it: whoever drops it last gives it back to the pool.

use std::ops::{Bound, Range, RangeBounds};
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicU8, AtomicUsize, fence};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use smallvec::SmallVec;

use super::import::{Import, NewImport};
use super::pool::{Lease, Pool};
use super::replicas::Replicas;
use crate::backend::{ALIGNMENT, Address, Handle, MemoryKind};
use crate::device::Device;
use crate::error::{CallSite, Error, LayoutProblem, Result};
use crate::order::{Command, Footprint, Mode, Place, Tracker};

pub(crate) struct Allocation {
    /// Absent for a roaming buffer, and for its home.
    pub(crate) pool: Option<&'static Pool>,
    /// Absent also if the allocation is empty, or imported.
    pub(crate) lease: Option<Lease>,
    purpose: Purpose,
    /// Only that of [`Allocation::tracked`] is used.
    pub(crate) tracker: Mutex<Tracker>,
    /// On a device whose streams cannot share an allocation: each stream's last read and write.
    pub(crate) last_uses: Mutex<Vec<(Place, Mode)>>,
    /// The number of its [`Owner`]s.
    owners: AtomicUsize,
    /// The loss of another device, which was writing to it.
    stranded: OnceLock<Box<Error>>,
}

enum Purpose {
    Plain,
    /// What the handles of a roaming buffer refer to. It has no memory, and each command is given a replica instead.
    Roaming {
        home: Arc<Allocation>,
        replicas: Box<Mutex<Replicas>>,
    },
    /// The replica of a roaming buffer in ordinary memory, whose tracker all others use too.
    Home(Box<[AtomicU8]>),
    /// A replica on a device. Offsets count from the start of the whole buffer, and its block begins at `base`.
    Replica {
        home: Arc<Allocation>,
        base: usize,
    },
    /// Memory of other code, on the device of its pool.
    Import(Box<Import>),
}

impl Allocation {
    fn owned(pool: Option<&'static Pool>, lease: Option<Lease>, purpose: Purpose) -> Owner {
        let (owners, (tracker, last_uses, stranded)) = (AtomicUsize::new(1), Default::default());
        Owner(Arc::new(Self { pool, lease, purpose, tracker, last_uses, owners, stranded }))
    }

    /// A replica of this roaming buffer, from byte `base` on.
    pub(crate) fn new_replica(
        self: &Arc<Self>,
        pool: &'static Pool,
        lease: Lease,
        base: usize,
    ) -> Owner {
        let home = Arc::clone(self.tracked());
        Self::owned(Some(pool), Some(lease), Purpose::Replica { home, base })
    }

    /// The allocation whose tracker orders the commands that use this one.
    #[inline]
    pub(crate) fn tracked(self: &Arc<Self>) -> &Arc<Self> {
        match &self.purpose {
            Purpose::Roaming { home, .. } | Purpose::Replica { home, .. } => home,
            Purpose::Plain | Purpose::Home(_) | Purpose::Import(_) => self,
        }
    }

    /// Present if it is a roaming buffer.
    #[inline]
    pub(crate) fn replicas(&self) -> Option<&Mutex<Replicas>> {
        if let Purpose::Roaming { replicas, .. } = &self.purpose { Some(replicas) } else { None }
    }

    #[inline]
    pub(crate) fn import(&self) -> Option<&Import> {
        if let Purpose::Import(import) = &self.purpose { Some(import) } else { None }
    }

    #[inline]
    pub(crate) fn is_read_only(&self) -> bool {
        self.import().is_some_and(|import| import.is_read_only)
    }

    /// The commands of earlier imports of the same memory, which every command on this one follows.
    #[inline]
    pub(crate) fn earlier_commands(&self) -> &[Arc<Command>] {
        self.import().map_or(&[], |import| &import.earlier)
    }

    /// The offset of what users know as its first byte.
    pub(crate) fn origin(&self) -> usize {
        self.import().map_or(0, |import| import.origin)
    }

    /// The device whose pool it is from.
    #[inline]
    pub(crate) fn device(&self) -> Option<&'static Device> {
        self.pool.map(|pool| pool.device)
    }

    #[inline]
    pub(crate) fn is_from(&self, pool: &Pool) -> bool {
        self.pool.is_some_and(|own| std::ptr::eq(own, pool))
    }

    pub(crate) fn is_pinned(&self) -> bool {
        self.pool.is_some_and(|pool| pool.kind == MemoryKind::Pinned)
    }

    /// Whether only commands still hold this.
    pub(crate) fn is_abandoned(&self) -> bool {
        self.owners.load(Relaxed) == 0
    }

    /// Fails if a lost device has made the memory unusable.
    #[inline]
    pub(crate) fn check(&self) -> Result<()> {
        self.device().map_or(Ok(()), |device| device.health.check())?;
        if let Some(loss) = self.stranded.get() { Err(Error::clone(loss)) } else { Ok(()) }
    }

    fn location(&self, offset: usize) -> Location {
        match &self.purpose {
            Purpose::Home(bytes) => {
                Location::Host(Handle(bytes.as_ptr().cast_mut().cast())).add(offset)
            }
            _ if self.is_pinned() => Location::Host(self.host_address(offset)),
            _ => Location::Device(self.address(offset)),
        }
    }

    /// A position in device memory.
    #[inline]
    fn address(&self, offset: usize) -> Address {
        let base = match &self.purpose {
            Purpose::Import(import) => return Address { block: import.block, offset },
            Purpose::Replica { base, .. } => *base,
            _ => 0,
        };
        Address {
            block: self.lease.as_ref().map_or(Handle::NULL, |lease| lease.block.handle),
            offset: offset - base,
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

    /// Counts its block among those that only commands hold, or no longer.
    fn count_as_abandoned(&self, is_abandoned: bool) {
        if let Some((pool, lease)) = self.pool.zip(self.lease.as_ref()) {
            match is_abandoned {
                true => pool.abandoned.fetch_add(lease.block.size, Relaxed),
                false => pool.abandoned.fetch_sub(lease.block.size, Relaxed),
            };
        }
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        self.count_as_abandoned(false);
    }
}

/// A share in an allocation that the program has: its handles together, a graph, or a roaming buffer.
pub(crate) struct Owner(Arc<Allocation>);

impl Owner {
    pub(crate) fn new(allocation: &Arc<Allocation>) -> Self {
        if allocation.owners.fetch_add(1, Relaxed) == 0 {
            allocation.count_as_abandoned(false);
            allocation.import().inspect(|import| import.revive());
        }
        Self(Arc::clone(allocation))
    }

    #[inline]
    pub(crate) fn allocation(&self) -> &Arc<Allocation> {
        &self.0
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        if self.0.owners.fetch_sub(1, Relaxed) == 1 {
            self.0.count_as_abandoned(true);
            if let Some(import) = self.0.import() {
                let is_idle = Arc::strong_count(&self.0) == 1;
                // As when an `Arc` is dropped, so that all that its other holders did comes first.
                fence(Acquire);
                import.abandon(is_idle);
            }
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
            Self::Device(start) => Self::Device(start.add(bytes)),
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
        let owner = Allocation::owned(Some(pool), lease, Purpose::Plain);
        Self { owner: Arc::new(owner), bytes: 0..size }
    }

    /// Memory of other code on the device of `pool`; or where the import was made that it overlaps.
    pub(crate) fn imported(pool: &'static Pool, new: NewImport) -> Result<Self, CallSite> {
        let bytes = new.memory.start.offset..new.memory.start.offset + new.size;
        let owner = new.register(|import| {
            let owner = Allocation::owned(Some(pool), None, Purpose::Import(Box::new(import)));
            let allocation = Arc::downgrade(&owner.0);
            (owner, allocation)
        })?;
        Ok(Self { owner: Arc::new(owner), bytes })
    }

    /// A roaming buffer with these contents.
    pub(crate) fn roaming(contents: Box<[u8]>, is_zero: bool) -> Self {
        let size = contents.len();
        // SAFETY: both types have one layout, and any byte is a value of either.
        let contents = unsafe { Box::from_raw(Box::into_raw(contents) as *mut [AtomicU8]) };
        let home = Arc::clone(&Allocation::owned(None, None, Purpose::Home(contents)).0);
        let replicas = Box::new(Mutex::new(Replicas::new(Arc::clone(&home), size, is_zero)));
        let owner = Allocation::owned(None, None, Purpose::Roaming { home, replicas });
        Self { owner: Arc::new(owner), bytes: 0..size }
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

    pub(crate) fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(self.allocation(), other.allocation()) && self.bytes == other.bytes
    }

    pub(crate) fn slice<T>(&self, range: impl RangeBounds<usize>) -> Result<Self> {
        let Range { start, end } = bounds_within(range, self.len::<T>())?;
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

/// The positions in a range, which must lie within `len`.
pub(crate) fn bounds_within(range: impl RangeBounds<usize>, len: usize) -> Result<Range<usize>> {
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
        Err(Error::OutOfRange { start, end, len })
    } else {
        Ok(start..end)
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
        (Arc::as_ptr(self.allocation.tracked()), self.footprint.span().start)
    }

    #[inline]
    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        Arc::ptr_eq(self.allocation.tracked(), other.allocation.tracked())
            && self.footprint.overlaps(&other.footprint)
    }

    /// Whether both touch a byte that one of them writes.
    #[inline]
    pub(crate) fn conflicts(&self, other: &Self) -> bool {
        self.overlaps(other) && (self.mode.writes() || other.mode.writes())
    }

    /// The same bytes of another replica.
    #[inline]
    pub(crate) fn in_allocation(&self, allocation: &Arc<Allocation>) -> Self {
        Self { allocation: Arc::clone(allocation), footprint: self.footprint.clone(), ..*self }
    }

    /// Makes it cover its whole span, and carry the old values of the bytes that it does not write.
    pub(crate) fn widen(&mut self) {
        self.footprint = Footprint::contiguous(self.footprint.span());
        self.mode = if self.mode.writes() { Mode::ReadWrite } else { Mode::Read };
    }

    #[inline]
    pub(crate) fn is_roaming(&self) -> bool {
        self.allocation.replicas().is_some()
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
