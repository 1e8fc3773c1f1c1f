//! Allocates memory, and where that is short waits for the commands that hold dropped memory.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::Instant;

use parking_lot::Mutex;

use super::{deadline, wait};
use crate::command::Job;
use crate::context::Context;
use crate::error::{Error, Limit, Result};
use crate::host::needs_no_help;
use crate::memory::{Allocation, Lease, Pool, Region, check_layout};
use crate::order::Command;

/// An allocation waits for the device rather than let dropped but busy memory grow beyond this,
/// or beyond twice its own size if that is more.
const ABANDONED_ALLOWANCE: usize = 256 << 20;

/// Asking what has completed costs more than a fill, so an allocation does that only once this much
/// dropped memory is busy, or 16 times its own size.
const POLL_AFTER: usize = 32 << 20;

/// At least this many of the latest uses are kept. All would be too many to search,
/// since any number may be waiting for the program.
const KEPT_USES: usize = 1024;

/// The commands that use a pool's memory but may be in no stream of the pool's device: held commands, and commands of other
/// devices. The key is the pool's address, and the oldest command comes first.
static USES: Mutex<BTreeMap<usize, Vec<Use>>> = Mutex::new(BTreeMap::new());

type Use = (Arc<Command>, Weak<Allocation>);

fn key(pool: &Pool) -> usize {
    std::ptr::from_ref(pool).addr()
}

/// Notes a command that is held, or that uses another device's memory.
pub(super) fn note(job: &Job) {
    for access in &job.accesses {
        let Some(pool) = access.allocation.pool else { continue };
        let mut uses = USES.lock();
        let latest = uses.entry(key(pool)).or_default();
        if latest.len() == 2 * KEPT_USES {
            latest.retain(|(command, _)| !command.is_done());
            latest.drain(..latest.len().saturating_sub(KEPT_USES));
        }
        latest.push((Arc::clone(&job.command), Arc::downgrade(&access.allocation)));
    }
}

/// Room for `len` elements in one of a device's pools, idle and with any contents.
pub(crate) fn allocate<T>(context: &Context, pool: &'static Pool, len: usize) -> Result<Region> {
    context.device.health.check()?;
    check_layout::<T>(&(0..0))?;
    let size = len as u128 * size_of::<T>() as u128;
    let lease = (size > 0).then(|| lease(context, pool, size)).transpose()?;
    Ok(Region::new(pool, lease, size as usize))
}

/// A block of at least `size` bytes, which is above zero.
pub(crate) fn lease(context: &Context, pool: &'static Pool, size: u128) -> Result<Lease> {
    Limit::Allocation.check(context.device.spec(), size, pool.max_block)?;
    let (size, abandoned, mut has_polled) = (size as usize, || pool.abandoned.load(Relaxed), false);
    loop {
        let idle = pool.reuse(size);
        // Checked afterwards: a lost device gives back blocks that it may not have let go of.
        context.device.health.check()?;
        if let Some(lease) = idle {
            return Ok(lease);
        }
        if abandoned() >= POLL_AFTER.min(size.saturating_mul(16))
            && !std::mem::replace(&mut has_polled, true)
        {
            context.poll();
        } else if abandoned() <= ABANDONED_ALLOWANCE.max(2 * size)
            || !wait_for_abandoned(context, pool)
        {
            // The pools may all draw on the host's memory.
            let make_room_in_others = || {
                context.free_idle_memory()
                    || context.pools().into_iter().any(|pool| wait_for_abandoned(context, pool))
            };
            match pool.grow(size) {
                Err(Error::OutOfMemory { .. })
                    if wait_for_abandoned(context, pool) || make_room_in_others() => {}
                result => return result,
            }
        }
    }
}

/// Waits for one command that holds dropped memory of `pool`, if any is sure to complete.
fn wait_for_abandoned(context: &Context, pool: &Pool) -> bool {
    deadline::flush(context.device);
    let holds = |job: &Job| {
        job.accesses
            .iter()
            .any(|access| access.allocation.is_from(pool) && access.allocation.is_abandoned())
    };
    if context
        .streams()
        .into_iter()
        .any(|stream| stream.find(holds).map(|seq| stream.wait(seq)).is_some())
    {
        return true;
    }
    wait_for_use(pool, None)
}

/// The same for a command that may be in no stream. See [`wait_for`].
pub(crate) fn wait_for_use(pool: &Pool, patience: Option<Instant>) -> bool {
    let will_free = |(command, allocation): &&Use| {
        !command.is_done()
            && allocation.upgrade().is_some_and(|it| it.is_abandoned())
            && (needs_no_help(command) || patience.is_some() && !command.waits_for_user_event())
    };
    let found = USES.lock().get(&key(pool)).and_then(|uses| uses.iter().find(will_free).cloned());
    found.is_some_and(|(command, _)| wait_for(&command, patience))
}

/// Waits for a command that is sure to complete, and says whether it has. A host task may be waiting for this thread, so
/// for a command behind one it waits only until `patience` ends.
pub(crate) fn wait_for(command: &Arc<Command>, patience: Option<Instant>) -> bool {
    match needs_no_help(command) {
        true => wait::block(command).is_ok(),
        false if patience.is_none() || command.waits_for_user_event() => false,
        false => wait::block_until(command, patience).unwrap_or(false),
    }
}
