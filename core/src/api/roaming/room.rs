//! Makes replicas, and evicts others when their device is full.

use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::Need;
use super::mover::Moves;
use crate::backend::ALIGNMENT;
use crate::batch::Batch;
use crate::context::Context;
use crate::error::{CallSite, Error, Limit, Result};
use crate::memory::{Access, Allocation, Replica};
use crate::schedule::reclaim;

/// The roaming buffers that have had a replica on any device, and the batches that graphs keep.
static BUFFERS: Registry<Allocation> = Registry(Mutex::new(Vec::new()));
static KEPT_BATCHES: Registry<KeptBatch> = Registry(Mutex::new(Vec::new()));

struct Registry<T>(Mutex<Vec<Weak<T>>>);

impl<T> Registry<T> {
    fn add(&self, new: &Arc<T>) {
        let mut all = self.0.lock();
        if all.len() == all.capacity() {
            all.retain(|it| it.strong_count() > 0);
            let len = all.len();
            all.reserve(len);
        }
        all.push(Arc::downgrade(new));
    }

    fn live(&self) -> Vec<Arc<T>> {
        self.0.lock().iter().filter_map(Weak::upgrade).collect()
    }
}

/// The batch that a graph has for the latest replicas of its roaming buffers. It is dropped when their memory is needed.
pub(in crate::api) struct KeptBatch {
    context: &'static Context,
    latest: Mutex<Option<(Vec<Access>, Arc<Batch>)>>,
}

impl KeptBatch {
    pub(in crate::api) fn new(context: &'static Context) -> Arc<Self> {
        let new = Arc::new(Self { context, latest: Mutex::default() });
        KEPT_BATCHES.add(&new);
        new
    }

    /// The batch, if it is for the replicas of these accesses.
    pub(in crate::api) fn get(&self, placed: &[Access]) -> Option<Arc<Batch>> {
        let is_same = |(a, b): (&Access, &Access)| Arc::ptr_eq(&a.allocation, &b.allocation);
        let latest = self.latest.lock();
        let (known, batch) = latest.as_ref()?;
        known.iter().zip(placed).all(is_same).then(|| Arc::clone(batch))
    }

    pub(in crate::api) fn set(&self, placed: Vec<Access>, batch: Arc<Batch>) {
        let _earlier = self.latest.lock().replace((placed, batch));
    }
}

/// A span of a roaming buffer that has to lie in one replica.
type Wanted<'a> = (&'a Arc<Allocation>, Range<usize>);

/// How long a launch waits for room that host tasks hold up.
const PATIENCE: Duration = Duration::from_secs(10);

/// How often a thread tries again while others are making or evicting replicas, and how long it pauses at first.
const RETRIES: u32 = 30;
const PAUSE: Duration = Duration::from_micros(100);

/// The number of threads that are in [`provide`].
static PROVIDERS: AtomicUsize = AtomicUsize::new(0);

/// A call that needs memory of a device.
#[derive(Clone, Copy)]
struct Room {
    context: &'static Context,
    site: CallSite,
    /// Until when it waits for commands that are behind host tasks, if it does.
    patience: Option<Instant>,
}

/// Calls `allocate`, and again after evicting for as long as the device is out of memory and has replicas.
pub(in crate::api) fn with_room<T>(
    context: &'static Context,
    site: CallSite,
    allocate: impl Fn() -> Result<T>,
) -> Result<T> {
    let room = Room { context, site, patience: None };
    loop {
        match allocate() {
            Err(Error::OutOfMemory { bytes, .. }) if room.evict(bytes, |_, _| true)? => {}
            result => return result,
        }
    }
}

/// Makes a replica for each of these accesses that has none. Another thread may evict it again.
pub(super) fn provide<'a>(
    context: &'static Context,
    site: CallSite,
    accesses: impl Iterator<Item = &'a Access>,
    need: Need,
) -> Result<()> {
    let mut wanted = Vec::from_iter(accesses.map(|it| (&it.allocation, it.footprint.span())));
    wanted.sort_by_key(|(buffer, span)| (Arc::as_ptr(buffer), span.start));
    wanted.dedup_by(|(buffer, span), (earlier, both)| {
        let overlaps = Arc::ptr_eq(buffer, earlier) && span.start < both.end;
        both.end = if overlaps { both.end.max(span.end) } else { both.end };
        overlaps
    });
    let patience = (need == Need::Device).then(|| Instant::now() + PATIENCE);
    PROVIDERS.fetch_add(1, Relaxed);
    let result = Room { context, site, patience }.make_replicas(&wanted);
    PROVIDERS.fetch_sub(1, Relaxed);
    result
}

impl Room {
    fn make_replicas(self, wanted: &[Wanted<'_>]) -> Result<()> {
        let mut retries = 0;
        loop {
            let result = wanted.iter().try_for_each(|one| self.make_replica(one, wanted));
            // Memory may be on its way between another thread's replicas and the pool.
            let is_contended =
                PROVIDERS.load(Relaxed) > 1 || self.context.memory.abandoned.load(Relaxed) > 0;
            if !matches!(result, Err(Error::OutOfMemory { .. }))
                || self.patience.is_none()
                || retries > if is_contended { RETRIES } else { 1 }
            {
                return result;
            }
            // A replica that is far larger than the part which is wanted of it may be in the way.
            self.evict(usize::MAX, |_, _| true)?;
            std::thread::sleep(PAUSE * retries);
            retries += 1;
        }
    }

    /// To make room, it spares the replicas that cover the command's other spans, which are in `all`.
    fn make_replica(self, (buffer, wanted): &Wanted<'_>, all: &[Wanted<'_>]) -> Result<()> {
        let Self { context, site, patience } = self;
        let (device, pool) = (context.device, &context.memory);
        let Some(replicas) = buffer.replicas() else { return Ok(()) };
        let is_spare = |owner: &Arc<Allocation>, replica: &Replica| {
            let lies_in = |span: &Range<usize>| {
                replica.span.start <= span.start && span.end <= replica.span.end
            };
            !all.iter().any(|(buffer, span)| Arc::ptr_eq(buffer, owner) && lies_in(span))
        };
        // So that an offset in the replica is as well aligned as the same in an ordinary buffer.
        let alignment = device.info.description.native_alignment.max(ALIGNMENT);
        let base_of = |span: &Range<usize>| span.start / alignment * alignment;
        let least = wanted.end - base_of(wanted);
        Limit::Allocation.check(device.spec(), least as u128, pool.max_block)?;
        loop {
            let mut locked = replicas.lock();
            if locked.covering(device, wanted).is_some() {
                return Ok(());
            }
            let span = locked.span_for(device, wanted);
            drop(locked);
            let size = span.end - base_of(&span);
            let is_merged = |owner: &Arc<Allocation>, replica: &Replica| {
                Arc::ptr_eq(owner, buffer)
                    && replica.span.start < span.end
                    && span.start < replica.span.end
            };
            if size > pool.max_block {
                self.evict(usize::MAX, is_merged)?;
                continue;
            }
            let lease = match reclaim::lease(context, pool, size as u128) {
                Err(Error::OutOfMemory { .. })
                    if reclaim::wait_for_use(pool, patience) || self.evict(size, is_spare)? =>
                {
                    continue;
                }
                lease => lease?,
            };
            let (new, mut moves) =
                (buffer.new_replica(pool, lease, base_of(&span)), Moves::new(context, site));
            let mut locked = replicas.lock();
            if locked.span_for(device, wanted) == span && locked.covering(device, wanted).is_none()
            {
                if locked.has_stayed_home() {
                    BUFFERS.add(buffer);
                }
                // If a move is refused, the old replicas stay. The earlier moves then only repeat what those replicas hold.
                for planned in locked.moves_from(device, span.clone(), false)? {
                    moves.accept(&mut locked, new.allocation(), planned)?;
                }
                locked.add(device, span, new);
                return Ok(());
            }
        }
    }

    /// Evicts replicas that `may_go` until that frees `bytes`: the idle ones first, and of those the least recently
    /// used. Says whether there were any.
    fn evict(
        self,
        bytes: usize,
        may_go: impl Fn(&Arc<Allocation>, &Replica) -> bool,
    ) -> Result<bool> {
        let of_device = |kept: &&Arc<KeptBatch>| std::ptr::eq(kept.context, self.context);
        let dropped = Vec::from_iter(
            KEPT_BATCHES.live().iter().filter(of_device).filter_map(|it| it.latest.lock().take()),
        );
        let had_batches = !dropped.is_empty();
        drop(dropped);
        let (device, buffers, mut candidates) = (self.context.device, BUFFERS.live(), Vec::new());
        for (buffer, replicas) in buffers.iter().filter_map(|it| Some((it, it.replicas()?))) {
            let locked = replicas.lock();
            for replica in locked.overlapping(device, 0..usize::MAX).filter(|it| may_go(buffer, it))
            {
                let is_busy = Arc::strong_count(replica.allocation()) > 1;
                candidates.push(((is_busy, replica.last_used), buffer, replica.span.clone()));
            }
        }
        candidates.sort_by_key(|(rank, ..)| *rank);
        let mut freed = 0;
        for (_, buffer, span) in candidates {
            if freed < bytes {
                self.save_and_drop(buffer, &span)?;
                freed += span.len();
            }
        }
        Ok(had_batches || freed > 0)
    }

    /// Evicts one replica. It stays if what it alone holds cannot be saved, as far as this thread can wait to learn that.
    fn save_and_drop(self, buffer: &Arc<Allocation>, span: &Range<usize>) -> Result<()> {
        let (device, Some(replicas)) = (self.context.device, buffer.replicas()) else {
            return Ok(());
        };
        for has_waited in [false, true] {
            let (mut moves, mut own) = (Moves::new(self.context, self.site), Vec::new());
            let mut locked = replicas.lock();
            // Another thread may have replaced it since.
            if locked.overlapping(device, span.clone()).any(|replica| replica.span != *span) {
                break;
            }
            for planned in locked.moves_from(device, span.clone(), true)? {
                own.push(moves.accept(&mut locked, buffer.tracked(), planned)?);
            }
            let saves = locked.saves(device, span.clone());
            if saves.is_empty() || has_waited {
                locked.remove(device, span.clone());
                break;
            }
            drop(locked);
            moves.dispatch();
            saves.iter().for_each(|save| _ = reclaim::wait_for(save, self.patience));
            own.iter().filter(|save| save.is_done()).try_for_each(|save| save.outcome())?;
        }
        Ok(())
    }
}
