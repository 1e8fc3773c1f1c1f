//! Order on the critical path that no data needs. The estimate is how much shorter the path is without it.

use std::time::Duration;

use rustc_hash::FxHashSet;

use super::{Advice, Problem, SiteKey, grouped, key};
use crate::order::Reason;
use crate::trace::path::{self, Path, is_data};
use crate::trace::{Kind, Span};

/// Only this many causes are tried, those that hold up the most first.
const MAX_CAUSES: usize = 16;

/// A wait is reported if it lengthens the path by at least one part in this many.
const PARTS: u32 = 50;

/// A command on the path that follows another for no reason but the edge into `blamed`.
struct Suspect {
    later: usize,
    earlier: usize,
    blamed: usize,
    reason: Reason,
}

/// What one change to the program would remove.
#[derive(PartialEq, Eq, Hash)]
enum Cause {
    WaitList(SiteKey),
    /// The order of the queue with this number.
    Queue(Option<usize>),
}

impl Cause {
    fn of(span: &Span, reason: Reason) -> Self {
        match reason {
            Reason::WaitList => Self::WaitList(key(span.site)),
            _ => Self::Queue(span.queue.as_ref().map(|queue| queue.number)),
        }
    }
}

/// Follows the path back from `later` through commands that only wait.
fn suspect(spans: &[Span], path: &Path, later: usize) -> Option<Suspect> {
    let (mut at, mut blame) = (later, (later, Reason::QueueOrder));
    while at == later || !spans[at].is_work() {
        let (from, reason) = path.causes[at]?;
        // The wait list that is nearest to the earlier command is where its event went astray.
        if reason.filter(|&reason| !is_data(reason))? == Reason::WaitList {
            blame = (at, Reason::WaitList);
        }
        at = from;
    }
    // A task that declares no memory is ordered for effects that the library cannot see.
    let is_opaque = |index: usize| spans[index].kind == Kind::HostTask && spans[index].bytes == 0;
    (!is_opaque(later) && !is_opaque(at)).then_some(Suspect {
        later,
        earlier: at,
        blamed: blame.0,
        reason: blame.1,
    })
}

pub(super) fn find(spans: &[Span]) -> Vec<Advice> {
    let path = path::longest(spans, |_, _| true);
    let suspects = path
        .spans
        .iter()
        .rev()
        .filter(|&&it| spans[it].is_work())
        .filter_map(|&it| suspect(spans, &path, it));
    let by_cause = grouped(suspects.map(|it| (Cause::of(&spans[it.blamed], it.reason), it)));
    let mut by_cause = Vec::from_iter(by_cause.into_values());
    by_cause.sort_by_cached_key(|all| {
        std::cmp::Reverse(all.iter().map(|it| spans[it.earlier].length()).sum::<Duration>())
    });
    let judge = |all: Vec<Suspect>| {
        // The first are often part of setting up.
        let Suspect { later, earlier, blamed, reason } =
            *all.get(all.len().saturating_sub(1) / 2)?;
        let site = spans[blamed].site;
        let sites = FxHashSet::from_iter(all.iter().map(|it| key(spans[it.blamed].site)));
        let holds = |span: &Span, why: Option<Reason>| {
            why.is_none_or(is_data) || !sites.contains(&key(span.site))
        };
        let lost = path.length - path::longest(spans, holds).length;
        let (later, earlier, times) = (spans[later].site, spans[earlier].site, all.len());
        let text = match reason {
            Reason::WaitList => format!(
                "has a wait list that puts {later} behind {earlier}, whose data it does not need ({times}x); move or remove the wait"
            ),
            _ => format!(
                "follows {earlier} only by the order of its queue ({times}x on that queue); use an out-of-order queue"
            ),
        };
        let about = all.iter().flat_map(|it| [it.earlier, it.blamed, it.later]).collect();
        let advice =
            Advice { problem: Problem::NeedlessWait, site, lost, span: blamed, spans: about, text };
        (!lost.is_zero() && lost >= path.length / PARTS).then_some(advice)
    };
    by_cause.into_iter().take(MAX_CAUSES).filter_map(judge).collect()
}
