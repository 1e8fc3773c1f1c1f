//! Spreads a batch's nodes over a few streams, with as few events as will do.

use std::sync::Arc;

use smallvec::SmallVec;

use super::{Batch, BatchNode, Links, job_of};
use crate::backend::{Op, Signal};
use crate::command::{Job, Operation};
use crate::info::DeviceInfo;
use crate::order::Place;
use crate::stream::{BatchFaults, Extra, Fence, Hook, Part, Pushed, Step};
use crate::submit::{Appender, StreamSet, Submission};

const MAX_BRANCHES: usize = 8;

/// In microseconds: what the host spends on an operation, and on each wait for another stream, and how late such a
/// wait ends on the device. These are the times of NVIDIA's OpenCL.
const SUBMIT_TIME: f32 = 5.5;
const EVENT_TIME: f32 = 7.0;
const WAIT_TIME: f32 = 5.0;

/// What an operation that is not short is taken to last.
const LONG_TIME: f32 = 1000.0;

/// For each branch, the index of its latest node that something follows, plus one.
#[derive(Clone, Copy, Default)]
struct Follows([usize; MAX_BRANCHES]);

impl Follows {
    fn merged(self, other: Self) -> Self {
        Self(std::array::from_fn(|branch| self.0[branch].max(other.0[branch])))
    }
}

struct Placement {
    /// Branch 0 is the submission's own stream.
    branch: usize,
    /// The nodes of other branches whose events it waits for.
    waits: Links,
    signal: Signal,
    /// What it follows, with itself.
    follows: Follows,
    /// When it is expected to end.
    end: f32,
}

#[derive(Default)]
pub(super) struct Branches {
    placements: Vec<Placement>,
    /// The last node of each branch.
    lasts: Vec<usize>,
    /// When the host is expected to have submitted all, and when all is expected to have ended.
    submitted: f32,
    end: f32,
}

impl Branches {
    /// Takes the number of branches that is expected to end first. Each further one costs the host time for events.
    pub(super) fn plan(nodes: &[BatchNode], info: &DeviceInfo) -> Self {
        // With no driver, none of the costs is worth avoiding.
        let scale = if info.description.runs_ir { 1e-4 } else { 1.0 };
        // How long a long node takes is anyone's guess, so it gets all the overlap that it can.
        let has_long = nodes.iter().any(|node| is_long(&node.operation));
        let fewest = if has_long { MAX_BRANCHES } else { 1 };
        let mut best = Self::spread(nodes, fewest, scale);
        let (mut used, mut submitted) = (best.lasts.len(), best.submitted);
        for most in fewest + 1..=MAX_BRANCHES {
            if used + 1 < most || submitted + (EVENT_TIME + WAIT_TIME) * scale >= best.end {
                break;
            }
            let wider = Self::spread(nodes, most, scale);
            (used, submitted) = (wider.lasts.len(), wider.submitted);
            best = if wider.end < best.end { wider } else { best };
        }
        // Their faults are read once the batch has ended.
        best.lasts.iter().skip(1).for_each(|&last| best.placements[last].signal = Signal::Host);
        best
    }

    /// Puts each node where it is expected to start first, on up to `most` branches. The host submits one node after
    /// another, so a short one finds its stream free, and gains nothing from a fork.
    fn spread(nodes: &[BatchNode], most: usize, scale: f32) -> Self {
        let mut plan = Self { placements: Vec::with_capacity(nodes.len()), ..Self::default() };
        for BatchNode { operation, after, .. } in nodes {
            plan.submitted += SUBMIT_TIME * scale;
            let earlier = after.iter().map(|&earlier| &plan.placements[earlier]);
            let ready = earlier.clone().map(|it| it.end).fold(plan.submitted, f32::max);
            let ancestors = earlier.fold(Follows::default(), |all, it| all.merged(it.follows));
            let start_on = |branch: usize| {
                // An unrelated long node may well take longer than the others.
                let end_of = |last: usize| {
                    plan.placements[last].end
                        + if is_long(&nodes[last].operation) { LONG_TIME } else { 0.0 }
                };
                let last = plan.lasts.get(branch).copied();
                let free = last.filter(|&last| ancestors.0[branch] <= last).map_or(0.0, end_of);
                let waits = last.is_none() || !plan.waits_on(branch, after).0.is_empty();
                ready.max(free) + if waits { WAIT_TIME * scale } else { 0.0 }
            };
            let choices = (0..most.min(plan.lasts.len() + 1)).map(|it| (start_on(it), it));
            let (start, branch) = choices.min_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or_default();
            let duration =
                if is_long(operation) { LONG_TIME } else { operation.estimate().duration };
            let waits = plan.place(branch, after, start + duration);
            plan.submitted += waits as f32 * EVENT_TIME * scale;
            plan.end = plan.end.max(start + duration).max(plan.submitted);
        }
        plan
    }

    /// The nodes of `after` that a branch does not follow yet, and all that the branch follows once it has waited for them.
    fn waits_on(&self, branch: usize, after: &[usize]) -> (Links, Follows) {
        let mut follows = self
            .lasts
            .get(branch)
            .map_or_else(Follows::default, |&last| self.placements[last].follows);
        let mut waits = Links::new();
        for &earlier in after.iter().rev() {
            let placement = &self.placements[earlier];
            if follows.0[placement.branch] <= earlier {
                waits.push(earlier);
                follows = follows.merged(placement.follows);
            }
        }
        (waits, follows)
    }

    /// Adds the next node to a branch, and returns the number of events that it waits for.
    fn place(&mut self, branch: usize, after: &[usize], end: f32) -> usize {
        let (index, (waits, mut follows)) = (self.placements.len(), self.waits_on(branch, after));
        follows.0[branch] = index + 1;
        waits.iter().for_each(|&earlier| self.placements[earlier].signal = Signal::Streams);
        self.lasts.resize(self.lasts.len().max(branch + 1), index);
        self.lasts[branch] = index;
        self.placements.push(Placement { branch, waits, signal: Signal::Nobody, follows, end });
        self.placements[index].waits.len()
    }

    /// # Safety
    /// As for [`Batch::submit`], for the batch that this was planned for.
    pub(super) unsafe fn submit(
        &self,
        batch: &Arc<Batch>,
        mut submission: Submission,
        streams: &StreamSet,
    ) {
        let own = submission.appender.stream;
        let team = streams.with_helpers(own, self.lasts.len().max(1));
        // The other branches start behind the batch's predecessors too.
        // SAFETY: the operation touches nothing.
        let start = (team.len() > 1).then(|| unsafe { submission.step(&Operation::Nothing, None) });
        let (faults, mut pushed) =
            (BatchFaults::default(), Vec::<Pushed>::with_capacity(batch.nodes.len()));
        for (index, (node, Placement { branch, waits, signal, follows, .. })) in
            batch.nodes.iter().zip(&self.placements).enumerate()
        {
            let stream = team[branch % team.len()];
            let mut helper = Appender::new(streams.context, stream);
            let appender = if stream.id == own.id { &mut submission.appender } else { &mut helper };
            let mut events = SmallVec::<[&Fence; MAX_BRANCHES]>::new();
            for Pushed { place, event } in waits.iter().map(|&earlier| &pushed[earlier]) {
                event
                    .as_deref()
                    .map_or_else(|| appender.wait_for(*place), |event| events.push(event));
            }
            start
                .filter(|_| waits.is_empty() && follows.0[0] == 0)
                .into_iter()
                .for_each(|start| appender.wait_for(start));
            let op = node.operation.op(0, own.options.checked);
            let can_fault = matches!(op, Op::Launch { slot: Some(_), .. });
            let extra = if can_fault {
                Extra::BatchFaults(Arc::clone(&faults), index)
            } else {
                Extra::None
            };
            let part = Part::Inner(&job_of(&submission.jobs, index).command);
            let touches = node.memory.as_ref().map_or(&[][..], |memory| &memory.accesses);
            // SAFETY: the node follows all that conflict with it, and its command ends only after it.
            let step = unsafe {
                appender.push(Step { op, extra, signal: *signal, events: &events, part }, touches)
            };
            drop(events);
            pushed.push(step);
        }
        let (unjoined, _) = self.waits_on(0, &sorted(&self.lasts));
        unjoined.iter().for_each(|&last| submission.appender.wait_for(pushed[last].place));
        let others = self
            .lasts
            .iter()
            .map(|&last| pushed[last].place)
            .filter(|last| last.stream != own.id)
            .collect();
        let end = End { batch: Arc::clone(batch), faults, others, _events: pushed };
        // SAFETY: the operation touches nothing.
        unsafe { submission.end(Op::Nothing, Extra::Hook(Box::new(end))) };
    }
}

fn is_long(operation: &Operation) -> bool {
    !operation.estimate().is_short()
}

fn sorted(nodes: &[usize]) -> Links {
    let mut nodes = Links::from_slice(nodes);
    nodes.sort_unstable();
    nodes
}

/// Belongs to the step that follows all branches.
struct End {
    batch: Arc<Batch>,
    faults: BatchFaults,
    /// The ends of the other branches.
    others: Vec<Place>,
    _events: Vec<Pushed>,
}

impl Hook for End {
    fn follows(&self) -> &[Place] {
        &self.others
    }

    fn retire(&mut self, jobs: &[Job]) {
        self.batch.report(std::mem::take(&mut self.faults.lock()), jobs);
    }
}
