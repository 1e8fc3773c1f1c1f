//! Finds the variables that a loop steps in every round, and the limits at which it ends.

use rustc_hash::FxHashMap;

use crate::expr::{Expr, ExprKind, VarId};
use crate::ops::BinaryOp::{self, Add, BitOr, Div, Eq, Ge, Gt, Le, Lt, Mul, Shl, Shr, Sub};
use crate::stmt::{Label, Stmt};

/// The most parts of an expression that is followed through a round.
const MAX_PARTS: usize = 48;

/// Follows the statements of a round, without going into branches or inner loops.
pub(super) struct Round {
    /// How many statements of the loop set each variable.
    writes: FxHashMap<VarId, usize>,
    /// The variables that have been set so far, with their values if those are known.
    values: FxHashMap<VarId, Option<Expr>>,
}

impl Round {
    pub(super) fn start(statements: &[Stmt]) -> Self {
        let mut writes = FxHashMap::default();
        Stmt::assigned(statements).into_iter().for_each(|var| *writes.entry(var).or_default() += 1);
        Self { writes, values: FxHashMap::default() }
    }

    pub(super) fn pass(&mut self, statement: &Stmt) {
        if let Stmt::Assign(var, value) = statement {
            self.values.insert(*var, self.in_terms_of_start(value));
        } else {
            let assigned = Stmt::assigned(std::slice::from_ref(statement));
            self.values.extend(assigned.into_iter().map(|var| (var, None)));
        }
    }

    /// An expression at this point, in terms of what the variables held when the round started.
    pub(super) fn in_terms_of_start(&self, expr: &Expr) -> Option<Expr> {
        let (mut expr, mut is_known, mut parts) = (expr.clone(), true, 0);
        expr.visit(&mut Expr::relax);
        expr.visit(&mut |part| match part.as_var().and_then(|var| self.values.get(&var)) {
            Some(Some(value)) => *part = value.clone(),
            Some(None) => is_known = false,
            None => {
                is_known &= part.ty.is_whole()
                    && !matches!(
                        part.kind,
                        ExprKind::Load(_) | ExprKind::Ballot(_) | ExprKind::Shuffle(_)
                    );
            }
        });
        expr.for_each(&mut |_| parts += 1);
        (is_known && parts <= MAX_PARTS).then_some(expr)
    }

    /// For an expression in terms of the start: whether it is the same in all rounds, and safe before the loop.
    pub(super) fn is_invariant(&self, expr: &Expr) -> bool {
        !expr.may_divide_badly()
            && !expr.any(&|part| part.as_var().is_some_and(|var| self.writes.contains_key(&var)))
    }
}

/// The value at which a counter ends its loop, in a test that comes before all but assignments.
#[derive(Clone)]
pub(super) struct Limit {
    pub(super) value: Expr,
    /// Whether a round is run for the limit itself.
    pub(super) inclusive: bool,
}

/// A variable that changes by the same amount in every round.
pub(super) struct Counter {
    pub(super) var: VarId,
    pub(super) step: Expr,
    pub(super) ascends: bool,
    pub(super) limit: Option<Limit>,
    /// Whether it may go to its limit instead of taking a step.
    pub(super) is_clamped: bool,
}

impl Counter {
    /// Whether it has taken as many steps as there have been rounds, in each round that is run.
    pub(super) fn is_regular(&self) -> bool {
        !self.is_clamped || self.limit.as_ref().is_some_and(|limit| !limit.inclusive)
    }

    pub(super) fn op(&self) -> BinaryOp {
        if self.ascends { Add } else { Sub }
    }
}

#[derive(Default)]
pub(super) struct Counters {
    pub(super) stepped: Vec<Counter>,
    /// The unsigned variables that each round divides, and whether the loop ends before each stays at zero.
    pub(super) halved: Vec<(VarId, bool)>,
    /// The variables that each round multiplies by a constant above one, with that and their limits.
    pub(super) doubled: Vec<(VarId, Expr, Limit)>,
    /// The number of statements up to the last test of a limit.
    pub(super) head: usize,
    /// What each variable that is set once holds for the next round, in terms of the start of this one.
    pub(super) next: FxHashMap<VarId, Expr>,
}

impl Counters {
    pub(super) fn of(label: Label, statements: &[Stmt]) -> Self {
        let (mut round, mut exits, mut at_head) = (Round::start(statements), Vec::new(), true);
        let continues = |it: &Stmt| matches!(it, Stmt::Continue(target) if *target == label);
        let mut counters = Self::default();
        for (i, statement) in statements.iter().take_while(|it| !it.any(&continues)).enumerate() {
            match statement.as_exit(label) {
                Some(exit) if at_head => {
                    alternatives(exit, &round, &mut exits);
                    counters.head = i + 1;
                }
                _ => at_head &= matches!(statement, Stmt::Assign(..)),
            }
            round.pass(statement);
        }
        let mut next =
            Vec::from_iter(round.values.iter().filter(|(var, _)| round.writes[var] == 1));
        next.sort_unstable_by_key(|(var, _)| **var);
        for (&var, next) in next.into_iter().filter_map(|(var, next)| Some((var, next.as_ref()?))) {
            counters.next.insert(var, next.clone());
            if halves(var, next) {
                let limit = limit(var, false, &exits, &round);
                let ends = limit.is_some_and(|it| {
                    !it.inclusive || it.value.as_constant().is_some_and(|end| end > 0)
                });
                counters.halved.push((var, ends));
            } else if let Some(factor) = factor(var, next) {
                counters
                    .doubled
                    .extend(limit(var, true, &exits, &round).map(|limit| (var, factor, limit)));
            } else {
                counters.stepped.extend(counter(var, next, &exits, &round));
            }
        }
        counters
    }
}

/// Splits `a || b` into the conditions that each suffice.
fn alternatives(condition: &Expr, round: &Round, out: &mut Vec<Expr>) {
    match condition.as_binary() {
        Some((BitOr, a, b)) => [a, b].into_iter().for_each(|it| alternatives(it, round, out)),
        _ => out.extend(round.in_terms_of_start(condition)),
    }
}

fn halves(var: VarId, next: &Expr) -> bool {
    let Some((op, a, b)) = next.as_binary().filter(|_| !next.ty.is_signed()) else { return false };
    a.as_var() == Some(var)
        && match (op, b.as_integer()) {
            (Div, Some(divisor)) => divisor > 1,
            (Shr, Some(amount)) => (1..next.ty.width().into()).contains(&amount),
            _ => false,
        }
}

fn factor(var: VarId, next: &Expr) -> Option<Expr> {
    let factor = match next.as_binary()? {
        (Mul, a, b) if a.as_var() == Some(var) => b.clone(),
        (Mul, a, b) if b.as_var() == Some(var) => a.clone(),
        (Shl, a, b) if a.as_var() == Some(var) => Expr::constant(next.ty, 1).binary(Shl, b.clone()),
        _ => return None,
    };
    (factor.as_integer()? > 1).then_some(factor)
}

fn counter(var: VarId, next: &Expr, exits: &[Expr], round: &Round) -> Option<Counter> {
    let stepping = |next: &Expr| {
        let (step, ascends) = match next.as_binary()? {
            (op @ (Add | Sub), a, step) if a.as_var() == Some(var) => (step, op == Add),
            (Add, step, b) if b.as_var() == Some(var) => (step, true),
            _ => return None,
        };
        let limit = limit(var, ascends, exits, round);
        round.is_invariant(step).then(|| Counter {
            var,
            step: step.clone(),
            ascends,
            limit,
            is_clamped: false,
        })
    };
    let ExprKind::Select(arms) = &next.kind else { return stepping(next) };
    let [_, a, b] = &**arms;
    let (counter, other) = stepping(a).map(|it| (it, b)).or_else(|| Some((stepping(b)?, a)))?;
    (counter.limit.as_ref()?.value == *other).then_some(Counter { is_clamped: true, ..counter })
}

fn limit(var: VarId, ascends: bool, exits: &[Expr], round: &Round) -> Option<Limit> {
    exits.iter().find_map(|exit| {
        let (op, a, b) = exit.as_binary()?;
        let (value, is_on_left) = if a.as_var() == Some(var) { (b, true) } else { (a, false) };
        (is_on_left || b.as_var() == Some(var)).then_some(())?;
        let inclusive = match (op, ascends == is_on_left) {
            (Ge, true) | (Le, false) => false,
            (Gt, true) | (Lt, false) => true,
            (Eq, _) if !ascends && !value.ty.is_signed() && value.as_constant() == Some(0) => false,
            _ => return None,
        };
        round.is_invariant(value).then(|| Limit { value: value.clone(), inclusive })
    })
}
