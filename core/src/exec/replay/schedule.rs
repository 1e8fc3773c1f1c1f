//! Spreads a graph's parts over a few streams, the same way in every replay.

use std::sync::Arc;

use parking_lot::Mutex;

use super::Plan;
use crate::backend::{Finding, Op};
use crate::exec::run::Run;
use crate::exec::stream::{Extra, Hook, Step};
use crate::exec::stream_set::StreamSet;
use crate::order::{Command, Place};

const MAX_BRANCHES: usize = 8;

pub(super) struct Schedule {
    /// For each part, its branch, and whether another branch waits for it. Branch 0 is the command's own stream.
    turns: Vec<(usize, bool)>,
    /// The last part of each branch.
    ends: Vec<usize>,
}

impl Schedule {
    /// A part continues a branch that ends with a predecessor, else takes a new one, else the longest unused.
    pub(super) fn new(after: &[Vec<usize>]) -> Self {
        let (mut turns, mut ends) = (Vec::<(usize, bool)>::new(), Vec::<usize>::new());
        for (part, earlier) in after.iter().enumerate() {
            let continued = ends.iter().position(|end| earlier.contains(end));
            let unused = (ends.len() < MAX_BRANCHES).then_some(ends.len());
            let branch = continued
                .or(unused)
                .or((0..ends.len()).min_by_key(|&branch| ends[branch]))
                .unwrap_or(0);
            ends.resize(ends.len().max(branch + 1), 0);
            ends[branch] = part;
            earlier.iter().for_each(|&it| turns[it].1 |= turns[it].0 != branch);
            turns.push((branch, false));
        }
        ends.iter().skip(1).for_each(|&end| turns[end].1 = true);
        Self { turns, ends }
    }

    /// # Safety
    /// As for [`Plan::replay`], for a plan with this schedule.
    pub(super) unsafe fn replay(&self, plan: &Arc<Plan>, mut run: Run<'_>, streams: &StreamSet) {
        let team = streams.team(run.stream, self.ends.len().max(1));
        let stream = |branch: usize| team[branch % team.len()];
        let command = Arc::clone(&run.job.command);
        let replay = Arc::new(Replay {
            plan: Arc::clone(plan),
            command,
            first_fault: Mutex::new(usize::MAX),
        });
        // The other branches start behind the command's predecessors too.
        let fork = (team.len() > 1).then(|| {
            // SAFETY: the operation touches nothing.
            let seq = unsafe { run.step(Op::Nothing, None) };
            Place { stream: run.stream.id, seq }
        });
        let mut places: Vec<Place> = Vec::with_capacity(plan.parts.len());
        for (index, &(branch, signal)) in self.turns.iter().enumerate() {
            let (earlier, op) = (&plan.structure.after[index], plan.parts[index].op(0));
            let extra = match op {
                Op::Launch { .. } => {
                    Extra::Hook(Box::new(Launched { replay: Arc::clone(&replay), index }))
                }
                _ => Extra::None,
            };
            let waits =
                earlier.iter().map(|&it| places[it]).chain(fork.filter(|_| earlier.is_empty()));
            let (touches, step) =
                (&plan.parts[index].accesses, Step { op, extra, signal, is_last: false });
            // SAFETY: the part follows all that conflict with it, and the command ends only after it.
            let place = unsafe { run.step_on(stream(branch), waits, touches, step) };
            places.push(place);
        }
        let own = run.stream.id;
        let others = Vec::from_iter(
            self.ends.iter().map(|&end| places[end]).filter(|end| end.stream != own),
        );
        run.wait_for(others.iter().copied());
        // SAFETY: the operation touches nothing.
        unsafe { run.end(Op::Nothing, Extra::Hook(Box::new(Joined { others, _replay: replay }))) };
    }
}

struct Replay {
    plan: Arc<Plan>,
    command: Arc<Command>,
    /// The earliest part that has faulted. Its fault cannot follow from another's.
    first_fault: Mutex<usize>,
}

struct Launched {
    replay: Arc<Replay>,
    index: usize,
}

impl Hook for Launched {
    fn uses_slot(&self) -> bool {
        true
    }

    fn retire(&mut self, finding: Option<Finding>) {
        let Replay { plan, command, first_fault } = &*self.replay;
        if let Some(error) = finding.and_then(|finding| plan.parts[self.index].explain(finding)) {
            let mut first = first_fault.lock();
            if self.index < *first {
                *first = self.index;
                command.fail(error);
            }
        }
    }
}

struct Joined {
    others: Vec<Place>,
    _replay: Arc<Replay>,
}

impl Hook for Joined {
    fn follows(&self) -> &[Place] {
        &self.others
    }

    fn retire(&mut self, _: Option<Finding>) {}
}
