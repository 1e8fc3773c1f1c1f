//! Makes replicas, and evicts others when their device is full.

use std::ops::Range;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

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

/// Calls `allocate`, and again after evicting for as long as the device is out of memory and has replicas.
pub(in crate::api) fn with_room<T>(
    context: &'static Context,
    site: CallSite,
    allocate: impl Fn() -> Result<T>,
) -> Result<T> {
    loop {
        match allocate() {
            Err(Error::OutOfMemory { bytes, .. }) if evict(context, site, bytes, |_, _| true)? => {}
            result => return result,
        }
    }
}

/// Makes a replica for each of these accesses that has none. Another thread may evict it again.
pub(super) fn provide<'a>(
    context: &'static Context,
    site: CallSite,
    accesses: impl Iterator<Item = &'a Access>,
) -> Result<()> {
    let mut wanted = Vec::from_iter(accesses.map(|it| (&it.allocation, it.footprint.span())));
    wanted.sort_by_key(|(buffer, span)| (Arc::as_ptr(buffer), span.start));
    wanted.dedup_by(|(buffer, span), (earlier, both)| {
        let overlaps = Arc::ptr_eq(buffer, earlier) && span.start < both.end;
        both.end = if overlaps { both.end.max(span.end) } else { both.end };
        overlaps
    });
    let attempt = || wanted.iter().try_for_each(|one| make_replica(context, site, one, &wanted));
    match attempt() {
        // A replica that is far larger than the part which is wanted of it may be in the way.
        Err(Error::OutOfMemory { .. }) if evict(context, site, usize::MAX, |_, _| true)? => {
            attempt()
        }
        result => result,
    }
}

/// It evicts none that has one of `all`.
fn make_replica(
    context: &'static Context,
    site: CallSite,
    (buffer, wanted): &Wanted<'_>,
    all: &[Wanted<'_>],
) -> Result<()> {
    let (device, pool) = (context.device, &context.memory);
    let Some(replicas) = buffer.replicas() else { return Ok(()) };
    let is_spare = |owner: &Arc<Allocation>, replica: &Replica| {
        let lies_in =
            |span: &Range<usize>| replica.span.start <= span.start && span.end <= replica.span.end;
        !all.iter().any(|(buffer, span)| Arc::ptr_eq(buffer, owner) && lies_in(span))
    };
    // So that an offset in the replica is as well aligned as the same in an ordinary buffer.
    let alignment = device.info.description.native_alignment.max(ALIGNMENT);
    let base_of = |span: &Range<usize>| span.start / alignment * alignment;
    Limit::Allocation.check(
        device.spec(),
        (wanted.end - base_of(wanted)) as u128,
        pool.max_block,
    )?;
    loop {
        let mut locked = replicas.lock();
        if locked.covering(device, wanted).is_some() {
            return Ok(());
        }
        let span = locked.span_for(device, wanted);
        drop(locked);
        let size = span.end - base_of(&span);
        if size > pool.max_block {
            evict(context, site, usize::MAX, |owner, replica| {
                Arc::ptr_eq(owner, buffer)
                    && replica.span.start < span.end
                    && span.start < replica.span.end
            })?;
            continue;
        }
        let lease = match reclaim::lease(context, pool, size as u128) {
            Err(Error::OutOfMemory { .. }) if evict(context, site, size, is_spare)? => continue,
            lease => lease?,
        };
        let (new, mut moves) =
            (buffer.new_replica(pool, lease, base_of(&span)), Moves::new(context, site));
        let mut locked = replicas.lock();
        if locked.span_for(device, wanted) == span && locked.covering(device, wanted).is_none() {
            if locked.has_stayed_home() {
                BUFFERS.add(buffer);
            }
            // If a move is refused, the old replicas stay, and those before it only repeat what these hold.
            for planned in locked.moves_from(device, span.clone(), false)? {
                moves.accept(&mut locked, new.allocation(), planned)?;
            }
            locked.add(device, span, new);
            return Ok(());
        }
    }
}

/// Evicts replicas that `may_go` until that frees `bytes`: the idle ones first, and of those the least recently used.
/// Says whether there were any.
fn evict(
    context: &'static Context,
    site: CallSite,
    bytes: usize,
    may_go: impl Fn(&Arc<Allocation>, &Replica) -> bool,
) -> Result<bool> {
    let of_device = |kept: &&Arc<KeptBatch>| std::ptr::eq(kept.context, context);
    let dropped = Vec::from_iter(
        KEPT_BATCHES.live().iter().filter(of_device).filter_map(|it| it.latest.lock().take()),
    );
    let had_batches = !dropped.is_empty();
    drop(dropped);
    let (device, buffers, mut candidates) = (context.device, BUFFERS.live(), Vec::new());
    for (buffer, replicas) in buffers.iter().filter_map(|it| Some((it, it.replicas()?))) {
        for replica in
            replicas.lock().overlapping(device, 0..usize::MAX).filter(|it| may_go(buffer, it))
        {
            let is_busy = Arc::strong_count(replica.allocation()) > 1;
            candidates.push(((is_busy, replica.last_used), buffer, replicas, replica.span.clone()));
        }
    }
    candidates.sort_by_key(|(rank, ..)| *rank);
    let mut freed = 0;
    for (_, buffer, replicas, span) in &candidates {
        let mut moves = Moves::new(context, site);
        let mut locked = replicas.lock();
        // Another thread may have replaced it since.
        if freed < bytes && locked.overlapping(device, span.clone()).all(|it| it.span == *span) {
            for planned in locked.moves_from(device, span.clone(), true)? {
                moves.accept(&mut locked, buffer.tracked(), planned)?;
            }
            locked.remove(device, span.clone());
            freed += span.len();
        }
    }
    Ok(had_batches || !candidates.is_empty())
}
