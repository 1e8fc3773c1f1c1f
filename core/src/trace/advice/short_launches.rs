//! A thread that enqueues the same short commands over and over. The estimate is a fixed saving for each.

use std::ops::Range;
use std::time::Duration;

use super::{Advice, Problem, grouped, key};
use crate::trace::{Kind, Span};

/// The most commands and waits in one round.
const MAX_PERIOD: usize = 64;
const MIN_ROUNDS: usize = 10;
const MIN_COMMANDS: usize = 50;

/// Most of the commands are no longer than this.
const SHORT: Duration = Duration::from_micros(100);

/// About what a launch costs more than a node of a native graph.
const SAVING: Duration = Duration::from_nanos(2500);

pub(super) fn find(spans: &[Span]) -> Vec<Advice> {
    let steps = spans.iter().enumerate().filter(|(_, span)| span.kind != Kind::Empty);
    let mut runs = Vec::new();
    for mut rest in grouped(steps.map(|(index, span)| (span.thread, index))).into_values() {
        // The longest few loops of the thread.
        for _ in 0..16 {
            let Some((period, range)) = longest_loop(spans, &rest) else { break };
            runs.extend(judge(spans, &Vec::from_iter(rest.drain(range)), period));
        }
    }
    let merge = |runs: Vec<Run>| {
        let (span, commands) = (runs[0].span, runs.iter().map(|run| run.commands).sum::<usize>());
        let rounds: usize = runs.iter().map(|run| run.rounds).sum();
        let text = format!(
            "is among {commands} mostly short commands that repeat in {rounds} rounds; record them once, and replay the graph"
        );
        Advice {
            problem: Problem::ShortLaunches,
            site: spans[span].site,
            lost: SAVING * commands as u32,
            span,
            text,
        }
    };
    grouped(runs.into_iter().map(|run| (key(spans[run.span].site), run)))
        .into_values()
        .map(merge)
        .collect()
}

/// One pass through a loop of the program, and its first launch.
struct Run {
    span: usize,
    commands: usize,
    rounds: usize,
}

/// The shortest period with which the most steps repeat their call sites, and where they are.
fn longest_loop(spans: &[Span], steps: &[usize]) -> Option<(usize, Range<usize>)> {
    let mut best: Option<(usize, Range<usize>)> = None;
    for period in 1..=MAX_PERIOD.min(steps.len() / MIN_ROUNDS) {
        let mut start = 0;
        for at in period..=steps.len() {
            let repeats =
                steps.get(at).is_some_and(|&it| spans[it].site == spans[steps[at - period]].site);
            if !repeats {
                let is_best = best.as_ref().is_none_or(|(_, range)| at - start > range.len());
                if is_best && at - start >= MIN_COMMANDS.max(MIN_ROUNDS * period) {
                    best = Some((period, start..at));
                }
                start = at + 1 - period;
            }
        }
    }
    best
}

fn judge(spans: &[Span], steps: &[usize], period: usize) -> Option<Run> {
    let commands = Vec::from_iter(
        steps
            .iter()
            .copied()
            .filter(|&it| matches!(spans[it].kind, Kind::Launch | Kind::Fill | Kind::Copy)),
    );
    let short = commands.iter().filter(|&&it| spans[it].length() <= SHORT).count();
    let span = commands.iter().copied().find(|&it| spans[it].kind == Kind::Launch)?;
    // A graph ends at each wait, and gains nothing if it has just one node.
    let is_worth_it = 2 * short > commands.len()
        && commands.len() >= MIN_COMMANDS.max(2 * (steps.len() - commands.len()));
    is_worth_it.then_some(Run { span, commands: commands.len(), rounds: steps.len() / period })
}
