//! The commands that use a device's memory but may be in none of its streams: held ones, and those of
//! other devices. An allocation that needs dropped memory back waits for one.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::{gates, wait};
use crate::allocation::Allocation;
use crate::order::Command;
use crate::pool::Pool;
use crate::sequencer::Job;

/// At least this many of the latest are kept. All would be too many to search,
/// since any number may be waiting for the program.
const KEPT: usize = 1024;

/// By the address of a pool, oldest first.
static USES: Mutex<BTreeMap<usize, Vec<Use>>> = Mutex::new(BTreeMap::new());

type Use = (Arc<Command>, Weak<Allocation>);

fn key(pool: &Pool) -> usize {
    std::ptr::from_ref(pool).addr()
}

pub(super) fn note(job: &Job) {
    for access in &job.accesses {
        let mut uses = USES.lock();
        let latest = uses.entry(key(access.allocation.pool)).or_default();
        if latest.len() == 2 * KEPT {
            latest.retain(|(command, _)| !command.is_done());
            latest.drain(..latest.len().saturating_sub(KEPT));
        }
        latest.push((Arc::clone(&job.command), Arc::downgrade(&access.allocation)));
    }
}

/// Waits for one command that holds dropped memory of `pool`, if any is sure to complete.
pub(super) fn wait_for_abandoned(pool: &Pool) -> bool {
    let will_free = |(command, allocation): &&Use| {
        !command.is_done()
            && gates::needs_no_help(command)
            && allocation.upgrade().is_some_and(|it| it.is_abandoned())
    };
    let found = USES.lock().get(&key(pool)).and_then(|uses| uses.iter().find(will_free).cloned());
    found.is_some_and(|(command, _)| wait::block(&command).is_ok())
}
