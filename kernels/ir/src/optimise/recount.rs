//! Gives a loop the counter that it would have in C: an `int` that takes plain steps and cannot wrap.
//!
//! Compilers count the rounds of such a loop, and so unroll it. They cannot for `step_by` or `..=`, whose counters stop
//! at their limits lest they wrap, and NVIDIA's assembler does not for 64 bits.

use super::counters::{Counter, Counters, Limit};
use crate::expr::{Expr, ExprKind, VarId};
use crate::kernel::Kernel;
use crate::ops::BinaryOp::{self, Add, BitOr, Ge, Gt, Le, Lt, Sub};
use crate::ops::UnaryOp::Within;
use crate::scalar::ScalarType::{I32, U32, U64};
use crate::stmt::{Label, Repetition, Stmt};

/// How a loop counts, whose first statement tests only that.
pub(super) struct Recount {
    pub(super) var: VarId,
    /// `Add` or `Sub`.
    pub(super) op: BinaryOp,
    pub(super) stride: Expr,
    pub(super) limit: Limit,
    /// Whether the loop's own counter wraps if its step passes the end of its type.
    pub(super) may_wrap: bool,
    /// For `..=`, the variable that says that the last round has been run.
    exhausted: Option<Expr>,
}

impl Recount {
    pub(super) fn of(
        kernel: &Kernel,
        label: Label,
        round: &[Stmt],
        counters: &Counters,
    ) -> Option<Self> {
        let mut exit = round.first()?.as_exit(label)?.clone();
        exit.visit(&mut Expr::relax);
        let (exhausted, test) = match exit.as_binary()? {
            (BitOr, exhausted, test) => (Some(exhausted.clone()), test),
            _ => (None, &exit),
        };
        let (_, a, b) = test.as_binary()?;
        let is_tested = |it: &&Counter| {
            let (var, Some(limit)) = (kernel.read(it.var), &it.limit) else { return false };
            let ends = [[Le, Lt], [Ge, Gt]].map(|ops| ops[usize::from(limit.inclusive)]);
            [(a, b), (b, a)].contains(&(&var, &limit.value))
                && test
                    .as_binary()
                    .is_some_and(|(op, ..)| op == ends[usize::from(it.ascends == (*a == var))])
        };
        let counter = counters.stepped.iter().find(is_tested)?;
        let (var, op, limit) = (counter.var, counter.op(), counter.limit.clone()?);
        if !counter.is_clamped {
            let may_wrap = limit.inclusive || counter.step.as_integer() != Some(1);
            return exhausted.is_none().then(|| Self {
                var,
                op,
                stride: counter.step.clone(),
                limit,
                may_wrap,
                exhausted,
            });
        }

        // It has to stop at its limit exactly when a step would pass that.
        let [stops_or_steps, first, second] = counters.next.get(&var)?.parts() else { return None };
        let (comparison, distance, stride) = stops_or_steps.as_binary()?;
        let [own, end] = [kernel.read(var), limit.value.clone()].map(|it| it.cast(U64));
        let stepped = kernel.read(var).binary(op, stride.clone().cast(limit.value.ty));
        let is_sound = *distance
            == if counter.ascends { end.binary(Sub, own) } else { own.binary(Sub, end) }
            && match &exhausted {
                None => !limit.inclusive && comparison == Gt && *first == stepped,
                Some(flag) => {
                    let is_set_so = counters.next.get(&flag.as_var()?) == Some(stops_or_steps);
                    limit.inclusive && comparison == Lt && *second == stepped && is_set_so
                }
            };
        is_sound.then(|| Self {
            var,
            op,
            stride: stride.clone(),
            limit,
            may_wrap: false,
            exhausted,
        })
    }

    /// The condition, before the loop, under which the new counter will do for a loop that has a round.
    pub(super) fn fits(&self, kernel: &Kernel) -> Option<Expr> {
        let (start, most) = (kernel.read(self.var), i32::MAX as u64);
        let stride = u64::try_from(self.stride.as_integer()?).ok().filter(|it| *it < most)?;
        let at_most =
            |value: &Expr, most: u64| value.clone().binary(Le, Expr::constant(value.ty, most));
        (start.ty.size() >= 4 && !start.ty.is_signed()).then_some(())?;
        match self.op {
            Add => Some(at_most(&self.limit.value, most - stride)),
            _ => (!self.may_wrap).then(|| at_most(&start, most)),
        }
    }

    /// The loop with the new counter, from which each round sets the old one.
    pub(super) fn apply(
        &self,
        kernel: &mut Kernel,
        label: Label,
        repetition: Repetition,
        mut round: Vec<Stmt>,
    ) -> Stmt {
        let (old, new) = (kernel.read(self.var), kernel.new_var("count", I32, true));
        let ends = match (self.op, self.limit.inclusive) {
            (Add, false) => Ge,
            (Add, true) => Gt,
            (_, false) => Le,
            (_, true) => Lt,
        };
        let head = [
            Stmt::when(
                kernel.read(new).binary(ends, self.limit.value.clone().cast(I32)),
                Stmt::Break(label),
            ),
            Stmt::Assign(self.var, kernel.read(new).cast(old.ty)),
            Stmt::Assign(
                new,
                kernel.read(new).binary(self.op, self.stride.clone().cast(I32)).unary(Within(I32)),
            ),
        ];
        if old.ty == U32 {
            widen_as_signed(self.var, &mut round);
        }
        round.splice(..1, head);
        let runs = self.exhausted.clone().map_or(Expr::truth(true), Expr::not);
        Stmt::If(
            runs,
            vec![Stmt::Assign(new, old.cast(I32)), Stmt::Loop(label, repetition, round)],
            Vec::new(),
        )
    }
}

/// Has each `counter as usize` go by way of `i32`, so that a compiler can step an address along with the new counter.
fn widen_as_signed(counter: VarId, round: &mut [Stmt]) {
    let mut copies = vec![counter];
    for statement in round {
        let assigned = Stmt::assigned(std::slice::from_ref(statement));
        let copy = match statement {
            Stmt::Assign(var, value) => {
                value.as_var().filter(|it| copies.contains(it)).map(|_| *var)
            }
            _ => None,
        };
        copies.retain(|var| !assigned.contains(var));
        statement.visit_all(&mut |part| {
            if part.ty == U64 && matches!(&part.kind, ExprKind::Cast(a) if a.as_var().is_some_and(|it| copies.contains(&it))) {
                *part = part.clone().unary(Within(I32));
            }
        });
        copies.extend(copy);
    }
}
