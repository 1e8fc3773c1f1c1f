//! Gathers a queue's short commands in its open batch.

use std::sync::Arc;

use super::delay;
use super::hold::needed_of;
use super::pace::Pace;
use super::patience::Patience;
use super::predictor::{MAX_BATCH, Predictor, Verdict};
use crate::batch::{BatchNode, Links};
use crate::command::{Job, Jobs, Operation};
use crate::order::{Command, Delay, Edge, Place};

/// Which commands a queue gathers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Batching {
    Off,
    /// Those that are expected to gain from it.
    Predicted,
    /// Those that would be, if the program took no time between its commands. For tests.
    Untimed,
    /// All that the rules allow, for tests.
    Eager,
}

/// Commands that have been accepted, and that are submitted when this is closed.
#[derive(Default)]
pub(super) struct OpenBatch {
    pub(super) jobs: Jobs,
    pub(super) nodes: Vec<BatchNode>,
    /// For each command, a bit for itself and for each that it follows.
    ancestors: Vec<u128>,
    /// The long operation that all of them wait for.
    behind: Option<Place>,
}

/// How a command fits into the open batch.
pub(super) struct Fit {
    /// A bit for each of its predecessors there.
    predecessors: u128,
    behind: Option<Place>,
}

impl OpenBatch {
    #[inline]
    fn index_of(&self, command: &Arc<Command>) -> Option<usize> {
        let index = command.stamp.seq.wrapping_sub(self.jobs.first()?.command.stamp.seq) as usize;
        Arc::ptr_eq(&self.jobs.get(index)?.command, command).then_some(index)
    }

    pub(super) fn starts_with(&self, command: &Arc<Command>) -> bool {
        self.index_of(command) == Some(0)
    }

    /// The id of the first span among its commands.
    pub(super) fn first_traced(&self) -> Option<u64> {
        self.jobs.iter().find_map(|job| job.command.span.get()).map(|span| span.id)
    }

    #[inline]
    pub(super) fn is_full(&self) -> bool {
        self.jobs.len() == MAX_BATCH
    }

    /// `None` if the job would be held, has failed already, or would delay the others or be delayed by them.
    #[inline]
    pub(super) fn fit(&self, job: &Job) -> Option<Fit> {
        let (mut predecessors, mut delay) = (0, None);
        let shared = self.behind.and_then(delay::unless_finished);
        for Edge { from, reason } in &job.edges {
            let cause = if let Some(index) = self.index_of(from) {
                predecessors |= 1 << index;
                shared
            } else {
                let is_ready = from.has_reached(needed_of(from, job.command.device));
                (is_ready && !(reason.carries_failure() && from.has_failed())).then_some(())?;
                delay::cause(from)
            };
            delay = delay::with(delay, cause);
        }
        let behind = match delay {
            None => None,
            Some(Delay::Behind(place)) => Some(place),
            Some(Delay::Own) => return None,
        };
        let is_next =
            |last: &Job| last.command.stamp.seq + 1 == job.command.stamp.seq && behind == shared;
        self.jobs.last().is_none_or(is_next).then_some(Fit { predecessors, behind })
    }

    /// Adds a command that fits, of `expected` that are still to come.
    #[inline]
    pub(super) fn push(
        &mut self,
        job: Job,
        operation: Operation,
        Fit { mut predecessors, behind }: Fit,
        expected: usize,
    ) {
        if self.jobs.is_empty() {
            self.jobs.reserve_exact(expected);
            self.nodes.reserve_exact(expected);
            self.ancestors.reserve_exact(expected);
        }
        let (mut after, mut ancestors) = (Links::new(), 1 << self.jobs.len());
        while let Some(latest) = predecessors.checked_ilog2() {
            after.push(latest as usize);
            ancestors |= self.ancestors[latest as usize];
            predecessors &= !ancestors;
        }
        after.reverse();
        behind.inspect(|place| _ = job.command.delay.set(Delay::Behind(*place)));
        job.command.mark_batched();
        self.behind = behind;
        self.ancestors.push(ancestors);
        self.nodes.push(BatchNode { site: job.command.site, operation, after, memory: None });
        self.jobs.push(job);
    }
}

#[derive(Default)]
pub(super) struct Batcher {
    pub(super) open: OpenBatch,
    predictor: Predictor,
    /// Whether a command has come since the deadline's thread last looked.
    pub(super) is_active: bool,
    pub(super) patience: Patience,
}

impl Batcher {
    #[inline]
    pub(super) fn judge(
        &mut self,
        batching: Batching,
        job: &Job,
        operation: &Operation,
        pace: Pace,
    ) -> Verdict {
        self.is_active = true;
        match batching {
            Batching::Eager => {
                Verdict { starts_run: false, expected: MAX_BATCH - self.open.jobs.len() }
            }
            _ => self.predictor.observe(job, operation, pace),
        }
    }

    /// Takes the open batch, if it has any command.
    #[inline]
    pub(super) fn close(&mut self) -> Option<OpenBatch> {
        (!self.open.jobs.is_empty()).then(|| std::mem::take(&mut self.open))
    }

    /// The same, where the commands that follow are no part of the same burst.
    #[inline]
    pub(super) fn interrupt(&mut self) -> Option<OpenBatch> {
        self.predictor.end_burst();
        self.close()
    }
}
