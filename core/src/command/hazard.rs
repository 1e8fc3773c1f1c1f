//! A strict queue's verdict.

use std::cell::LazyCell;
use std::ops::Range;
use std::sync::Arc;

use crate::error::{CallSite, Error, Result};
use crate::memory::Access;
use crate::order::{Command, Conflict, Reach, Reason, Role, Stamp, Tracker};

/// Refuses an access that only the data would order after an earlier one.
pub(super) fn check_hazards(
    tracker: &Tracker,
    access: &Access,
    site: CallSite,
    waits: &[Arc<Command>],
    stamp: &Stamp,
) -> Result<()> {
    let reach = LazyCell::new(|| Reach::of(stamp.history.as_ref()));
    let is_ordered = |earlier: &Arc<Command>| {
        earlier.role == Role::FirstContents
            || stamp.follows_in_queue(&earlier.stamp)
            || waits.iter().take(8).any(|wait| Arc::ptr_eq(wait, earlier))
            || earlier.stamp.is_observed()
            || reach.contains(&earlier.stamp)
            // Another thread may have waited for it since, and so left it out of `reach`.
            || earlier.stamp.is_observed()
    };
    let mut hazard: Option<Conflict<'_>> = None;
    tracker.conflicts(&access.footprint, access.mode, |found| match &mut hazard {
        Some(first) => {
            let adjoins = found.bytes.end == first.bytes.start && found.reason == first.reason;
            if adjoins && Arc::ptr_eq(found.command, first.command) {
                first.bytes.start = found.bytes.start;
            }
        }
        None => hazard = Some(found).filter(|found| found.remembered && !is_ordered(found.command)),
    });
    hazard.map_or(Ok(()), |hazard| Err(describe(hazard, access, site, stamp)))
}

fn describe(hazard: Conflict<'_>, access: &Access, command: CallSite, stamp: &Stamp) -> Error {
    let Conflict { command: earlier, reason, bytes, .. } = hazard;
    let origin = access.allocation.origin();
    let bytes = bytes.start - origin..bytes.end - origin;
    let verb = |writes: bool| if writes { "writes" } else { "reads" };
    let queue = match earlier.stamp.queue_name() {
        _ if earlier.stamp.queue() == stamp.queue() => "the same out-of-order queue".to_owned(),
        Some(name) => format!("another queue, {name:?}"),
        None => "another queue".to_owned(),
    };
    let elements: Range<usize> =
        bytes.start / access.element_size..bytes.end.div_ceil(access.element_size);
    let conflict = format!(
        "{} {}[{elements:?}], which {} {} on {queue}",
        verb(access.mode.writes()),
        access.name,
        earlier.site,
        verb(reason != Reason::WriteAfterRead),
    );
    Error::Hazard { command, earlier: earlier.site, bytes, conflict: conflict.into() }
}
