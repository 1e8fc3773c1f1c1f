//! A host wait after nearly every launch. The estimate is the time from each launch's end until the host
//! went on, and from when each was ready until its start.

use super::{Advice, Problem, grouped, key};
use crate::trace::{Kind, Span};

const MIN_WAITS: usize = 10;

pub(super) fn find(spans: &[Span]) -> Vec<Advice> {
    // Each wait that has launches before it, with the launch if there is just one and it waits for that.
    let mut waits = Vec::new();
    for of_thread in
        grouped(spans.iter().enumerate().map(|(index, span)| (span.thread, index))).into_values()
    {
        let mut launches = Vec::new();
        for index in of_thread {
            match spans[index].kind {
                Kind::Launch | Kind::Replay => launches.push(index),
                Kind::HostWait if !launches.is_empty() => {
                    // A wait for an older launch keeps the device busy.
                    let is_awaited = |&launch: &usize| {
                        spans[launch].end <= spans[index].end
                            || spans[index].edges.iter().any(|(from, _)| *from == launch)
                    };
                    let single = (launches.len() == 1).then(|| launches[0]).filter(is_awaited);
                    waits.push((key(spans[index].site), (index, single)));
                    launches.clear();
                }
                _ => {}
            }
        }
    }
    let judge = |all: Vec<(usize, Option<usize>)>| {
        let single = Vec::from_iter(
            all.iter().filter_map(|&(wait, launch)| Some((&spans[wait], &spans[launch?]))),
        );
        let idle = |(wait, launch): &(&Span, &Span)| {
            let ready = launch
                .edges
                .iter()
                .map(|(from, _)| spans[*from].end)
                .fold(launch.enqueued, Ord::max);
            wait.end.saturating_sub(launch.end) + launch.start.saturating_sub(ready)
        };
        let text = format!(
            "waits after a single launch {} times, so the device idles between them; enqueue more before waiting",
            single.len()
        );
        let (span, lost) = (all[0].0, single.iter().map(idle).sum());
        let about =
            all.iter().filter_map(|&(wait, launch)| Some([launch?, wait])).flatten().collect();
        let advice = Advice {
            problem: Problem::HostWaits,
            site: spans[span].site,
            lost,
            span,
            spans: about,
            text,
        };
        (single.len() >= MIN_WAITS && 10 * single.len() >= 9 * all.len()).then_some(advice)
    };
    grouped(waits).into_values().filter_map(judge).collect()
}
