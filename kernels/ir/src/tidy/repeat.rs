//! Unrolls loops in part, for a driver that does not. The loads of several rounds can then be under way together.

use super::declare::{declare, undeclare};
use crate::expr::{Expr, ExprKind};
use crate::kernel::Kernel;
use crate::ops::BinaryOp::{Add, BitOr, Ge, Gt, Le, Lt, Sub};
use crate::stmt::{Label, Repetition, Stmt, Unroll};

/// The rounds that go into one if the source does not say, for a round of at most so many statements.
const USUAL_ROUNDS: u32 = 4;
const MAX_USUAL_ROUND: usize = 48;

/// The most statements that a loop grows to if the source says.
const MAX_ASKED_STATEMENTS: usize = 1 << 15;

/// Puts a loop with several rounds in one before each loop that is worth it. The loop itself runs the rounds that remain.
///
/// A collective kernel has to have been converged. A loop with collective steps then tests a counter only if that is uniform,
/// so the items still meet in the same rounds.
pub fn unroll_in_part(finished: &mut Kernel) {
    let mut body = std::mem::take(&mut finished.body);
    undeclare(&mut body);
    finished.body = list(finished, body);
    declare(finished);
}

fn list(kernel: &mut Kernel, statements: Vec<Stmt>) -> Vec<Stmt> {
    let mut out = Vec::new();
    for statement in statements {
        let statement = match statement {
            Stmt::If(condition, then, otherwise) => {
                Stmt::If(condition, list(kernel, then), list(kernel, otherwise))
            }
            Stmt::Block(label, body) => Stmt::Block(label, list(kernel, body)),
            Stmt::Loop(label, repetition, round) => {
                let round = list(kernel, round);
                let ahead = unrolled(kernel, label, repetition, &round);
                let unroll = if ahead.is_some() { Unroll::By(1) } else { repetition.unroll };
                out.extend(ahead);
                Stmt::Loop(label, Repetition { unroll, ..repetition }, round)
            }
            other => other,
        };
        out.push(statement);
    }
    out
}

fn unrolled(
    kernel: &mut Kernel,
    label: Label,
    repetition: Repetition,
    round: &[Stmt],
) -> Option<Stmt> {
    let (exit, steps) = (round.first()?.as_exit(label)?, &round[1..]);
    let has = |test: &dyn Fn(&Stmt) -> bool| steps.iter().any(|it| it.any(test));
    (!has(&|it| matches!(it, Stmt::Break(to) | Stmt::Continue(to) | Stmt::Vote(to, _) if *to == label)))
        .then_some(())?;
    // Loads cannot move past any of these.
    let stops_loads = |it: &Stmt| matches!(it, Stmt::Loop(..) | Stmt::Fault(_));
    let rounds = match repetition.unroll {
        Unroll::By(rounds @ 2..)
            if rounds as usize * Stmt::count(steps) <= MAX_ASKED_STATEMENTS =>
        {
            rounds
        }
        Unroll::Freely if Stmt::count(steps) <= MAX_USUAL_ROUND && !has(&stops_loads) => {
            USUAL_ROUNDS
        }
        _ => return None,
    };
    let (too_few, own) = (has_fewer_rounds(exit, steps, rounds)?, kernel.new_label());
    let copies = (0..rounds).flat_map(|_| {
        let mut copy = steps.to_vec();
        kernel.relabel(&mut copy);
        copy
    });
    let round = [Stmt::when(too_few, Stmt::Break(own))].into_iter().chain(copies).collect();
    Some(Stmt::Loop(own, Repetition { unroll: Unroll::By(1), ..repetition }, round))
}

/// Whether fewer than so many `rounds` remain, of a loop whose `steps` add a constant to a counter until that reaches a
/// fixed limit.
fn has_fewer_rounds(exit: &Expr, steps: &[Stmt], rounds: u32) -> Option<Expr> {
    let relaxed = |expr: &Expr| {
        let mut expr = expr.clone();
        expr.visit(&mut Expr::relax);
        expr
    };
    let (test, assigned) = (relaxed(exit), Stmt::assigned(steps));
    let (op @ (Ge | Gt), counter, limit) = test.as_binary()? else { return None };
    let var = counter.as_var().filter(|_| counter.ty.is_whole())?;
    let varies = |part: &Expr| {
        part.as_var().is_some_and(|it| assigned.contains(&it))
            || matches!(part.kind, ExprKind::Load(_) | ExprKind::Ballot(_) | ExprKind::Shuffle(_))
    };
    (!limit.any(&varies) && assigned.iter().filter(|it| **it == var).count() == 1).then_some(())?;
    let stepped = steps.iter().find_map(|it| match it {
        Stmt::Assign(target, value) if *target == var => Some(relaxed(value)),
        _ => None,
    })?;
    let (_, _, stride) =
        stepped.as_binary().filter(|(op, from, _)| *op == Add && *from == counter)?;
    let span = stride.as_integer().filter(|it| *it > 0)? * i128::from(rounds - 1);
    let unsigned = counter.ty.unsigned();
    (span <= counter.ty.bounds().1).then_some(())?;
    // The distance does not wrap unless the exit holds.
    let distance = limit.clone().binary(Sub, counter.clone()).bitcast(unsigned);
    let is_near =
        distance.binary(if op == Ge { Le } else { Lt }, Expr::constant(unsigned, span as u64));
    Some(exit.clone().binary(BitOr, is_near))
}
