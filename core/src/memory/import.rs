//! Memory that other code owns: what keeps it alive, and which addresses are imported.

use std::collections::BTreeMap;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::{Mutex, RwLock};
use smallvec::SmallVec;

use super::allocation::Allocation;
use super::pool::note_freed;
use crate::backend::{Handle, Imported};
use crate::device::Device;
use crate::error::CallSite;
use crate::fork;
use crate::order::{Command, Footprint, Mode};

/// The owners of imports that have become idle under one of the library's locks, where no code of the user's may run.
static IDLE: Mutex<Vec<ForeignOwner>> = Mutex::new(Vec::new());

/// Read by each thread that is dropping some of those owners.
static DROPPING: RwLock<()> = RwLock::new(());

static RANGES: Mutex<Ranges> = Mutex::new(Ranges { by_start: BTreeMap::new(), sweep_at: 0 });

/// Is told that the program has dropped an import which commands still use. The caller holds no lock.
pub(crate) type OnAbandoned = fn();

/// The number of owners whose imports the program has dropped, and that have not been dropped themselves.
static ABANDONED: AtomicUsize = AtomicUsize::new(0);

/// Whether any owner is waiting for its memory to become idle, or to be dropped.
pub(crate) fn has_abandoned_imports() -> bool {
    ABANDONED.load(SeqCst) > 0
}

/// Drops the owners of imports that have become idle. The caller holds no lock.
pub(crate) fn drop_idle_owners() {
    let _dropping = DROPPING.read_recursive();
    let idle = std::mem::take(&mut *IDLE.lock());
    drop(idle);
}

/// Waits for the owners that other threads are dropping. It gives up after a while, since an owner may need a lock that the
/// caller holds.
pub(crate) fn await_dropped_owners() {
    drop(DROPPING.try_write_for(Duration::from_secs(1)));
}

/// What keeps imported memory alive. Dropping it ends the import.
pub(crate) struct ForeignOwner {
    device: &'static Device,
    block: Handle,
    value: Option<Box<dyn Send>>,
    is_abandoned: bool,
}

impl ForeignOwner {
    /// # Safety
    /// The device's driver has imported the block, and the result is dropped only once no command uses it.
    pub(crate) unsafe fn new(device: &'static Device, block: Handle, value: Box<dyn Send>) -> Self {
        Self { device, block, value: Some(value), is_abandoned: false }
    }
}

impl Drop for ForeignOwner {
    fn drop(&mut self) {
        ABANDONED.fetch_sub(self.is_abandoned.into(), SeqCst);
        let value = self.value.take();
        // A lost device may not have let go of the memory, and a forked child must not call the driver.
        if self.device.is_lost() || fork::has_lost_threads() {
            return std::mem::forget(value);
        }
        note_freed();
        // SAFETY: `new`'s caller vouches for both.
        self.device.driver.foreign().inspect(|driver| unsafe { driver.end_import(self.block) });
        // The panic has been reported, and this may be a thread of the library.
        catch_unwind(AssertUnwindSafe(|| drop(value))).unwrap_or_else(std::mem::forget);
    }
}

/// The commands of earlier imports of the same bytes that were not done when those were imported again.
type Earlier = SmallVec<[Arc<Command>; 2]>;

/// What makes an allocation an import.
pub(crate) struct Import {
    pub(super) block: Handle,
    /// Where the imported bytes start in the block.
    pub(super) origin: usize,
    pub(super) is_read_only: bool,
    /// Every command on this import follows these.
    pub(super) earlier: Earlier,
    owner: Mutex<Option<ForeignOwner>>,
    on_abandoned: OnAbandoned,
}

impl Import {
    /// Called when a graph takes a share in it, after the program has dropped its last.
    pub(super) fn revive(&self) {
        let was_abandoned = |owner: &mut ForeignOwner| std::mem::take(&mut owner.is_abandoned);
        ABANDONED.fetch_sub(self.owner.lock().as_mut().is_some_and(was_abandoned).into(), SeqCst);
    }

    /// Called when the program drops its last share. The owner goes at once if the memory `is_idle`.
    pub(super) fn abandon(&self, is_idle: bool) {
        if fork::has_lost_threads() {
            return;
        }
        let mut owner = self.owner.lock();
        if is_idle {
            let idle = owner.take();
            drop(owner);
            return drop(idle);
        }
        if let Some(owner) = owner.as_mut().filter(|owner| !owner.is_abandoned) {
            owner.is_abandoned = true;
            ABANDONED.fetch_add(1, SeqCst);
        }
        drop(owner);
        (self.on_abandoned)();
    }
}

impl Drop for Import {
    fn drop(&mut self) {
        if let Some(owner) = self.owner.get_mut().take().filter(|_| !fork::has_lost_threads()) {
            IDLE.lock().push(owner);
        }
    }
}

/// A byte: the driver's object that it is in, or zero if it has an address; and its offset or that address.
type Position = (usize, usize);

/// Bytes that were last imported together.
#[derive(Clone)]
struct Segment {
    end: usize,
    site: CallSite,
    allocation: Weak<Allocation>,
    earlier: Earlier,
}

struct Ranges {
    /// No two overlap.
    by_start: BTreeMap<Position, Segment>,
    /// The length at which the segments that no longer matter are removed.
    sweep_at: usize,
}

impl Ranges {
    fn overlapping(
        &self,
        object: usize,
        bytes: &Range<usize>,
    ) -> impl Iterator<Item = (&Position, &Segment)> {
        let before_end = self.by_start.range((object, 0)..(object, bytes.end)).rev();
        before_end.take_while(|(_, segment)| segment.end > bytes.start)
    }

    /// Puts a segment in the place of all that it overlaps.
    fn insert(&mut self, object: usize, start: usize, new: Segment) {
        let covered = self.overlapping(object, &(start..new.end)).map(|(at, _)| *at).collect();
        for at in SmallVec::<[Position; 2]>::into_iter(covered) {
            let Some(old) = self.by_start.remove(&at) else { continue };
            if old.end > new.end {
                self.by_start.insert((object, new.end), old.clone());
            }
            if at.1 < start {
                self.by_start.insert(at, Segment { end: start, ..old });
            }
        }
        self.by_start.insert((object, start), new);
        if self.by_start.len() >= self.sweep_at {
            self.by_start.retain(|_, segment| {
                segment.allocation.strong_count() > 0
                    || segment.earlier.iter().any(|command| !command.is_done())
            });
            self.sweep_at = (2 * self.by_start.len()).max(64);
        }
    }
}

/// Memory that is about to be imported.
pub(crate) struct NewImport {
    pub(crate) site: CallSite,
    pub(crate) memory: Imported,
    /// Above zero, and within the range of addresses.
    pub(crate) size: usize,
    pub(crate) is_read_only: bool,
    pub(crate) owner: ForeignOwner,
    pub(crate) on_abandoned: OnAbandoned,
}

impl NewImport {
    /// Has `allocate` make its allocation, unless it overlaps an import that the program still has. Then the error is
    /// where that was made.
    pub(super) fn register<T>(
        self,
        allocate: impl FnOnce(Import) -> (T, Weak<Allocation>),
    ) -> Result<T, CallSite> {
        let Imported { start, is_address } = self.memory;
        let (object, first) = match is_address {
            true => (0, start.pointer().0.addr()),
            false => (start.block.0.addr(), start.offset),
        };
        let (bytes, mut earlier) = (first..first + self.size, Earlier::new());
        let mut ranges = RANGES.lock();
        for (_, segment) in ranges.overlapping(object, &bytes) {
            let allocation = segment.allocation.upgrade();
            if allocation.as_ref().is_some_and(|it| !it.is_abandoned()) {
                return Err(segment.site);
            }
            // Each of its own commands follows its earlier ones.
            let own = allocation.as_deref().map(unfinished).filter(|own| !own.is_empty());
            let inherited = || segment.earlier.iter().filter(|it| !it.is_done()).cloned().collect();
            earlier.extend(own.unwrap_or_else(inherited));
        }
        earlier.sort_unstable_by_key(Arc::as_ptr);
        earlier.dedup_by_key(|command| Arc::as_ptr(command));
        let (result, allocation) = allocate(Import {
            block: start.block,
            origin: start.offset,
            is_read_only: self.is_read_only,
            earlier: earlier.clone(),
            owner: Mutex::new(Some(self.owner)),
            on_abandoned: self.on_abandoned,
        });
        ranges.insert(
            object,
            first,
            Segment { end: bytes.end, site: self.site, allocation, earlier },
        );
        Ok(result)
    }
}

/// Enough commands that an allocation is idle once they are done.
fn unfinished(allocation: &Allocation) -> Earlier {
    let (mut commands, whole) = (Earlier::new(), Footprint::contiguous(0..usize::MAX));
    allocation.tracker.lock().predecessors(&whole, Mode::Write, None, |command, _| {
        commands.extend((!command.is_done()).then(|| Arc::clone(command)));
    });
    commands
}
