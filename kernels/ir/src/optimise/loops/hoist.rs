//! Tests before a loop what its rounds would check.
//!
//! A comparison of two sides that each change by a fixed amount in every round, and do not wrap, fails in some round
//! only if it fails in the first or in the last.

use crate::expr::{Expr, ExprKind, VarId};
use crate::kernel::Kernel;
use crate::ops::BinaryOp::{Add, BitAnd, Div, Ge, Gt, Le, Lt, Mul, Sub};
use crate::optimise::counters::{Counter, Counters, Round};
use crate::scalar::ScalarType::U64;
use crate::stmt::{Label, Stmt};

/// By how much an expression grows from one round to the next, modulo the size of its type.
enum Slope {
    Constant(i128),
    /// A `u64` that is the same in all rounds.
    Invariant(Expr),
}

/// The rounds of a counted loop, and the conditions under which some things hold in them all.
pub(super) struct Rounds {
    /// Those whose values follow from the number of a round. The first ends the loop.
    counters: Vec<Counter>,
    start: Round,
    /// The variable that holds the number of rounds after the first.
    later: Expr,
    /// The condition that there is a round, and what then sets `later`.
    entry: (Expr, Stmt),
    conditions: Vec<Expr>,
}

impl Rounds {
    pub(super) fn of(kernel: &mut Kernel, label: Label, round: &[Stmt]) -> Option<Self> {
        let mut counters = Counters::of(label, round).stepped;
        counters.retain(Counter::is_regular);
        let ending = counters.iter().position(|it| {
            it.limit.is_some()
                && it
                    .step
                    .as_integer()
                    .is_none_or(|step| step > 0 && step == it.step.ty.nearest_zero(step as u64))
        })?;
        counters.swap(0, ending);
        let (Counter { var, step, ascends, is_clamped, .. }, limit) =
            (&counters[0], counters[0].limit.clone()?);
        let (first, ty) = (kernel.read(*var), step.ty);
        let [low, high] =
            if *ascends { [first, limit.value.clone()] } else { [limit.value.clone(), first] };
        let mut runs = low.clone().binary(if limit.inclusive { Le } else { Lt }, high.clone());
        if step.as_integer().is_none() {
            runs = runs.binary(BitAnd, step.clone().binary(Gt, Expr::constant(ty, 0)));
        }
        // The step after the last round must not wrap.
        if *is_clamped || limit.inclusive || step.as_integer() != Some(1) {
            let [least, greatest] =
                <[i128; 2]>::from(ty.bounds()).map(|it| Expr::constant(ty, it as u64));
            let fits = match ascends {
                true => limit.value.binary(Le, greatest.binary(Sub, step.clone())),
                false => limit.value.binary(Ge, least.binary(Add, step.clone())),
            };
            runs = runs.binary(BitAnd, fits);
        }
        let distance = high
            .cast(U64)
            .binary(Sub, low.cast(U64))
            .binary(Sub, Expr::index((!limit.inclusive).into()));
        let later = kernel.new_var("later_rounds", U64, false);
        let entry = (runs, Stmt::Assign(later, distance.binary(Div, step.clone().cast(U64))));
        Some(Self {
            counters,
            start: Round::start(round),
            later: kernel.read(later),
            entry,
            conditions: Vec::new(),
        })
    }

    pub(super) fn ending_counter(&self) -> VarId {
        self.counters[0].var
    }

    pub(super) fn require_at_most(&mut self, rounds: usize) {
        self.require(self.later.clone().binary(Lt, Expr::index(rounds)));
    }

    pub(super) fn is_counter(&self, var: VarId) -> bool {
        self.counters.iter().any(|counter| counter.var == var)
    }

    /// The round without those of its unconditional checks that can be tested in advance.
    pub(super) fn hoist_checks(&mut self, statements: &[Stmt]) -> Vec<Stmt> {
        let (mut round, mut kept, mut is_reached) = (Round::start(statements), Vec::new(), true);
        for statement in statements {
            let condition = statement
                .as_check()
                .filter(|_| is_reached)
                .and_then(|it| round.in_terms_of_start(it));
            if !condition.is_some_and(|it| self.rule_out(&it)) {
                kept.push(statement.clone());
            }
            // A check behind a `continue` may well fail in the rounds that skip it.
            is_reached &= !continues(statement);
            round.pass(statement);
        }
        kept
    }

    /// Adds the conditions under which a comparison, in terms of the start of a round, holds in no round. Says
    /// whether there are any such.
    pub(super) fn rule_out(&mut self, comparison: &Expr) -> bool {
        let mut conditions = Vec::new();
        if !self.start.is_invariant(comparison) {
            let Some((op @ (Lt | Le | Gt | Ge), a, b)) = comparison.as_binary() else {
                return false;
            };
            let slopes = [a, b].map(|side| self.steady(side, &mut conditions));
            let is_worst_in_last = match slopes {
                [None, _] | [_, None] => return false,
                [Some(Slope::Constant(1..)), Some(Slope::Constant(0))] => matches!(op, Gt | Ge),
                _ => false,
            };
            conditions.push(self.in_last_round(comparison).not());
            conditions.extend((!is_worst_in_last).then(|| comparison.clone().not()));
        } else {
            conditions.push(comparison.clone().not());
        }
        conditions.into_iter().for_each(|it| self.require(it));
        true
    }

    pub(super) fn require(&mut self, condition: Expr) {
        if !self.conditions.contains(&condition) {
            self.conditions.push(condition);
        }
    }

    /// Runs `statements` if there is a round, and all conditions hold.
    pub(super) fn guard(self, statements: Vec<Stmt>) -> Stmt {
        // In groups, since compilers limit the depth of an expression.
        let all = |some: &[Expr]| {
            some.iter().cloned().fold(Expr::truth(true), |a, b| a.binary(BitAnd, b))
        };
        let groups = Vec::from_iter(self.conditions.chunks(16).map(all));
        Stmt::If(
            self.entry.0,
            vec![self.entry.1, Stmt::If(all(&groups), statements, Vec::new())],
            Vec::new(),
        )
    }

    fn in_last_round(&self, expr: &Expr) -> Expr {
        let mut last = expr.clone();
        last.visit(&mut |part| {
            if let Some(counter) = self.counters.iter().find(|it| Some(it.var) == part.as_var()) {
                let distance = self.later.clone().cast(part.ty).binary(Mul, counter.step.clone());
                *part = match (&counter.limit, counter.step.as_integer()) {
                    (Some(limit), Some(1))
                        if counter.var == self.ending_counter() && counter.ascends =>
                    {
                        limit
                            .value
                            .clone()
                            .binary(Sub, Expr::constant(part.ty, (!limit.inclusive).into()))
                    }
                    _ => part.clone().binary(counter.op(), distance),
                };
            }
        });
        last
    }

    /// The slope of an expression, with the `conditions` under which it does not wrap in any round.
    fn steady(&self, expr: &Expr, conditions: &mut Vec<Expr>) -> Option<Slope> {
        let (slope, later) = (self.slope(expr, conditions)?, self.later.clone());
        let widest = expr.ty.unsigned().bounds().1;
        let order = match &slope {
            Slope::Constant(0) => return Some(slope),
            _ if self.is_first_counter(expr) => return Some(slope),
            Slope::Constant(slope) => {
                conditions.push(later.binary(Le, Expr::index((widest / slope.abs()) as usize)));
                if *slope > 0 { Le } else { Ge }
            }
            Slope::Invariant(slope) => {
                conditions.extend(
                    [later, slope.clone()].map(|it| it.binary(Le, Expr::index(u32::MAX as usize))),
                );
                Le
            }
        };
        // It covers less than the whole type, so its ends are in order only if it does not wrap.
        conditions.push(expr.clone().binary(order, self.in_last_round(expr)));
        Some(slope)
    }

    /// Whether an expression is the counter that ends the loop, or that as a wider number.
    fn is_first_counter(&self, expr: &Expr) -> bool {
        match (&expr.kind, expr.parts()) {
            (ExprKind::Cast(_), [a]) => {
                a.ty.size() < expr.ty.size() && !a.ty.is_signed() && self.is_first_counter(a)
            }
            _ => expr.as_var() == Some(self.ending_counter()),
        }
    }

    fn slope(&self, expr: &Expr, conditions: &mut Vec<Expr>) -> Option<Slope> {
        if self.start.is_invariant(expr) {
            return Some(Slope::Constant(0));
        }
        let as_slope = |amount: Expr| match amount.as_constant() {
            Some(bits) => Some(Slope::Constant(amount.ty.nearest_zero(bits))),
            None => (amount.ty == U64).then_some(Slope::Invariant(amount)),
        };
        let as_expr = |slope: Slope| match slope {
            Slope::Constant(slope) => Some(Expr::constant(expr.ty, slope as u64)),
            Slope::Invariant(slope) => (expr.ty == U64).then_some(slope),
        };
        match (&expr.kind, expr.parts()) {
            (ExprKind::Var(var), _) => {
                let counter = self.counters.iter().find(|it| it.var == *var)?;
                as_slope(Expr::constant(expr.ty, 0).binary(counter.op(), counter.step.clone()))
            }
            (ExprKind::Cast(_), [a]) if a.ty.size() < expr.ty.size() => {
                as_slope(as_expr(self.steady(a, conditions)?)?)
            }
            (ExprKind::Cast(_), [a]) => as_slope(as_expr(self.slope(a, conditions)?)?),
            (ExprKind::Binary(op @ (Add | Sub), _), [a, b]) => {
                let [a, b] = [a, b].map(|it| self.slope(it, conditions).and_then(as_expr));
                as_slope(a?.binary(*op, b?))
            }
            (ExprKind::Binary(Mul, _), [a, b]) => {
                let (varying, factor) = if self.start.is_invariant(b) { (a, b) } else { (b, a) };
                self.start.is_invariant(factor).then_some(())?;
                as_slope(as_expr(self.slope(varying, conditions)?)?.binary(Mul, factor.clone()))
            }
            _ => None,
        }
    }
}

pub(super) fn continues(statement: &Stmt) -> bool {
    statement.any(&|it| matches!(it, Stmt::Continue(_)))
}
