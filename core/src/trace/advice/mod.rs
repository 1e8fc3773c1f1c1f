//! What may have cost time. Each kind of problem has a module, with its thresholds and its estimate.

mod host_waits;
mod needless_wait;
mod pageable;
mod serial_queues;
#[cfg(test)]
mod tests;

use std::fmt;
use std::hash::Hash;
use std::panic::Location;
use std::time::Duration;

use rustc_hash::{FxHashMap, FxHashSet};

use super::Span;
use crate::error::CallSite;

/// Less is lost in the error of the clocks.
const LEAST_LOSS: Duration = Duration::from_micros(20);

/// A kind of advice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Problem {
    /// A wait list or queue order that no data needs, and that lengthens the critical path.
    NeedlessWait,
    /// A host wait after nearly every launch.
    HostWaits,
    /// Large transfers of ordinary memory, again and again.
    PageableTransfers,
    /// Several queues of a device that never ran at the same time.
    SerialQueues,
    /// Never reported, since a queue batches a repeated run of short commands by itself.
    ShortLaunches,
}

/// One thing that may have cost time.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Advice {
    /// What kind of thing.
    pub problem: Problem,
    /// The call to look at.
    pub site: CallSite,
    /// An estimate of the time lost over the whole trace.
    pub lost: Duration,
    /// The index of a span that shows it.
    pub span: usize,
    /// The indices of all the spans that it is about, in order.
    pub spans: Vec<usize>,
    /// What the call does, and what to do instead.
    pub(super) text: String,
}

impl fmt::Display for Advice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} (about {:.2?} lost)", self.site, self.text, self.lost)
    }
}

pub(super) fn of(spans: &[Span]) -> Vec<Advice> {
    let kinds = [needless_wait::find, host_waits::find, pageable::find, serial_queues::find];
    let mut advice = Vec::from_iter(kinds.into_iter().flat_map(|find| find(spans)));
    advice.retain(|it| it.lost >= LEAST_LOSS);
    for it in &mut advice {
        it.spans.sort_unstable();
        it.spans.dedup();
    }
    // Queues that take turns are a symptom. A wait that holds up most of their work is the cause.
    let waits =
        advice.iter().filter(|it| matches!(it.problem, Problem::NeedlessWait | Problem::HostWaits));
    let held_up = FxHashSet::from_iter(waits.flat_map(|it| it.spans.iter().copied()));
    let is_explained = |advice: &Advice| {
        let (held, free): (Vec<usize>, _) =
            advice.spans.iter().partition(|it| held_up.contains(it));
        let [held, free] =
            [held, free].map(|all| all.into_iter().map(|it| spans[it].length()).sum::<Duration>());
        held > free
    };
    advice.retain(|it| it.problem != Problem::SerialQueues || !is_explained(it));
    advice.sort_by_key(|it| (std::cmp::Reverse(it.lost), it.span));
    advice
}

/// What tells one call site from another.
type SiteKey = (&'static str, &'static Location<'static>);

fn key(site: CallSite) -> SiteKey {
    (site.name, site.location)
}

/// The items with each key, in their order.
fn grouped<K: Hash + Eq, T>(items: impl IntoIterator<Item = (K, T)>) -> FxHashMap<K, Vec<T>> {
    let mut groups = FxHashMap::<K, Vec<T>>::default();
    items.into_iter().for_each(|(key, item)| groups.entry(key).or_default().push(item));
    groups
}
