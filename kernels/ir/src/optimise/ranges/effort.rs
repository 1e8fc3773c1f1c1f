//! Bounds the work of an item before a launch, so that the host can tell short launches from long ones.
//!
//! The unit is a *step*: about one arithmetic instruction. Both arms of a branch count, as on a GPU.

use rustc_hash::FxHashMap;

use super::interval::Interval;
use super::tape::Node;
use crate::expr::{Cell, Expr, ExprKind};
use crate::kernel::{Kernel, Space};
use crate::ops::{BinaryOp, UnaryOp};
use crate::stmt::{Label, Stmt};

/// The steps of an access to a buffer, a division, a maths function or a barrier.
const SLOW_STEPS: u64 = 16;

/// Atomics on one address take turns.
const ATOMIC_STEPS: u64 = 256;

/// For each loop, intervals of which each bounds its rounds.
pub(super) type Rounds = FxHashMap<Label, Vec<Node>>;

/// The steps of some statements.
#[derive(Clone, Default)]
pub(in crate::optimise) struct Effort {
    /// Those outside loops.
    straight: u64,
    /// The bounds on each loop's rounds, and the effort of one round. With no bound, a loop may go on for ever.
    loops: Vec<(Vec<Node>, Self)>,
}

impl Effort {
    pub(super) fn of(kernel: &Kernel, rounds: &Rounds) -> Self {
        let mut functions = FxHashMap::default();
        for function in &kernel.functions {
            let counter =
                Counter { kernel: function, rounds: &Rounds::default(), functions: &functions };
            let steps = counter.list(&function.body).steps(&[]);
            functions.insert(std::ptr::from_ref(&**function), steps);
        }
        Counter { kernel, rounds, functions: &functions }.list(&kernel.body)
    }

    /// The most steps in the launch that has these intervals, which is `u64::MAX` if there is no bound.
    #[inline]
    pub(in crate::optimise) fn steps(&self, intervals: &[Interval]) -> u64 {
        self.loops.iter().fold(self.straight, |steps, (bounds, round)| {
            let most = |bound: &Node| match intervals[bound.0] {
                unreached if unreached.is_empty() => 0,
                rounds if rounds.low < 0 => u64::MAX,
                rounds => u64::try_from(rounds.high + 1).unwrap_or(u64::MAX),
            };
            let rounds = bounds.iter().map(most).min().unwrap_or(u64::MAX);
            steps.saturating_add(rounds.saturating_mul(round.steps(intervals)))
        })
    }
}

struct Counter<'a> {
    kernel: &'a Kernel,
    rounds: &'a Rounds,
    /// The steps of a call of each.
    functions: &'a FxHashMap<*const Kernel, u64>,
}

impl Counter<'_> {
    fn list(&self, statements: &[Stmt]) -> Effort {
        let mut effort = Effort { straight: 1, loops: Vec::new() };
        statements.iter().for_each(|statement| self.add(statement, &mut effort));
        effort
    }

    fn add(&self, statement: &Stmt, effort: &mut Effort) {
        let mut steps = match statement {
            Stmt::Fault(_) => return,
            Stmt::Loop(label, _, round) => {
                let bounds = self.rounds.get(label).cloned().unwrap_or_default();
                return effort.loops.push((bounds, self.list(round)));
            }
            Stmt::Store(cell, _) => self.access(cell),
            Stmt::LoadVector(vars, cell, _) => self.access(cell) * vars.len().min(4) as u64,
            Stmt::StoreVector(cell, values, _) => self.access(cell) * values.len().min(4) as u64,
            Stmt::Atomic(..) | Stmt::Fence => ATOMIC_STEPS,
            Stmt::Barrier(_) | Stmt::AwaitCopies(_) | Stmt::LoadTile(..) => SLOW_STEPS,
            Stmt::MultiplyTiles(..) => 2 * SLOW_STEPS,
            Stmt::Call(_, function, _) => {
                self.functions.get(&std::ptr::from_ref(&**function)).copied().unwrap_or(u64::MAX)
            }
            _ => 0,
        };
        for expr in statement.exprs() {
            expr.for_each(&mut |part| steps = steps.saturating_add(self.operation(part)));
        }
        effort.straight = effort.straight.saturating_add(steps);
        statement.children().for_each(|inner| self.add(inner, effort));
    }

    fn operation(&self, part: &Expr) -> u64 {
        use BinaryOp::{Atan2, Div, Hypot, Powf, Rem};
        match &part.kind {
            ExprKind::Load(cell) => self.access(cell),
            ExprKind::Unary(UnaryOp::Maths(_), _)
            | ExprKind::Binary(Div | Rem | Powf | Atan2 | Hypot, _) => SLOW_STEPS,
            ExprKind::Unary(UnaryOp::Within(_), _) | ExprKind::Cast(_) | ExprKind::Bitcast(_) => 0,
            _ => u64::from(!part.parts().is_empty()),
        }
    }

    fn access(&self, cell: &Cell) -> u64 {
        let is_buffer =
            matches!(self.kernel.arrays[cell.array.0].space, Space::Input | Space::Output);
        if is_buffer { SLOW_STEPS } else { 1 }
    }
}
