//! Large writes and reads in a loop. Each copies its bytes twice, so the estimate is half their time.

use std::time::Duration;

use super::{Advice, Problem, grouped, key};
use crate::trace::{Kind, Span};

const LARGE: usize = 1 << 20;
const MIN_TRANSFERS: usize = 4;

pub(super) fn find(spans: &[Span]) -> Vec<Advice> {
    let large = spans
        .iter()
        .enumerate()
        .filter(|(_, span)| span.kind == Kind::Pageable && span.bytes >= LARGE);
    let judge = |all: Vec<usize>| {
        let lost = all.iter().map(|&it| spans[it].length()).sum::<Duration>() / 2;
        let mib = all.iter().map(|&it| spans[it].bytes).sum::<usize>() >> 20;
        let text = format!(
            "moves {mib} MiB of ordinary memory in {} calls; keep the data in a `Pinned`, and `copy` it",
            all.len()
        );
        Advice {
            problem: Problem::PageableTransfers,
            site: spans[all[0]].site,
            lost,
            span: all[0],
            spans: all,
            text,
        }
    };
    let by_site = grouped(large.map(|(index, span)| (key(span.site), index)));
    by_site.into_values().filter(|all| all.len() >= MIN_TRANSFERS).map(judge).collect()
}
