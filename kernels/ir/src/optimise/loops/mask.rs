//! Has the checks of a loop that only reads memory clear a flag, rather than leave.
//!
//! After a failed check, the rest of its round loads zeros in place of memory. The values are then wrong. They can
//! reach no later round's addresses, and the loop is run again as it was written.

use rustc_hash::FxHashSet;

use super::hoist::{Rounds, continues};
use crate::expr::{Expr, ExprKind, VarId};
use crate::flow::{Flow, Holder, inputs};
use crate::kernel::Kernel;
use crate::ops::BinaryOp::{BitAnd, Ge};
use crate::ops::UnaryOp::Within;
use crate::optimise::counters::Round;
use crate::scalar::ScalarType::{Bool, I32};
use crate::stmt::{Label, Stmt};

/// The most variables that are saved for a second run. Each may take a register.
const MAX_SAVED: usize = 12;

/// The most rounds of a masked loop, which runs on to its end after a check has failed.
const MAX_ROUNDS: usize = 1 << 20;

/// What stands around a loop with masked checks.
pub(super) struct Masked {
    pub(super) before: Vec<Stmt>,
    /// After the loop, whether all checks have passed.
    pub(super) has_passed: Expr,
    /// Puts the variables back as they were before the loop.
    pub(super) undo: Vec<Stmt>,
}

/// Masks all checks in a round, or none.
pub(super) fn mask_checks(
    kernel: &mut Kernel,
    label: Label,
    round: &mut Vec<Stmt>,
    rounds: &mut Rounds,
) -> Option<Masked> {
    let first_check = round.iter().position(|it| it.any(&|it| it.as_check().is_some()))?;
    let mut carried = Vec::new();
    find_carried(round, &Stmt::assigned(round), &mut FxHashSet::default(), &mut carried);
    let (unchecked, checked) = round.split_at(first_check);
    let is_maskable = carried.len() <= MAX_SAVED
        && unchecked
            .iter()
            .all(|it| it.as_exit(label).is_some() || only_reads(it, label, &[], false))
        && checked.iter().all(|it| only_reads(it, label, &[], true))
        && steers_by_counters(kernel, round, &carried, rounds);
    is_maskable.then_some(())?;

    rounds.require_at_most(MAX_ROUNDS);
    let [all_pass, passes] = ["all_pass", "passes"].map(|name| kernel.new_var(name, Bool, true));
    let (mut position, mut checked) = (Round::start(round), round.split_off(first_check));
    round.iter().for_each(|statement| position.pass(statement));
    round.push(Stmt::Assign(passes, Expr::truth(true)));
    let mut is_reached = !round.iter().any(continues);
    for statement in &mut checked {
        let original = statement.clone();
        // A load that only some rounds make may well be out of bounds in the others.
        let is_straight =
            is_reached && (original.children().next().is_none() || original.as_check().is_some());
        is_reached &= !continues(&original);
        let masked = rewrite(vec![original.clone()], &mut |it| {
            if let Some(fails) = it.as_check() {
                *it = Stmt::Assign(passes, kernel.read(passes).binary(BitAnd, fails.clone().not()));
            }
            let mut loads = Vec::new();
            it.visit_exprs(&mut |part| match &part.kind {
                // A signed operation that wraps is undefined.
                ExprKind::Unary(Within(I32), _) => part.relax(),
                ExprKind::Load(cell) => {
                    let index = position.in_terms_of_start(&cell.index).filter(|_| is_straight);
                    if !index.is_some_and(|index| {
                        rounds.rule_out(&index.binary(Ge, kernel.scalars_in(cell.array)))
                    }) {
                        kernel.has_masked_loads = true;
                        let loaded = kernel.new_var("loaded", part.ty, true);
                        let load =
                            Stmt::Assign(loaded, std::mem::replace(part, kernel.read(loaded)));
                        loads.extend([
                            Stmt::Assign(loaded, Expr::constant(part.ty, 0)),
                            Stmt::when(kernel.read(passes), load),
                        ]);
                    }
                }
                _ => {}
            });
            loads
        });
        *statement = Stmt::all(masked);
        position.pass(&original);
    }
    // The flag is brought up to date at a `continue` too.
    let rest = kernel.new_label();
    Stmt::retain_all(&mut checked, &mut |statement| {
        if matches!(statement, Stmt::Continue(_)) {
            *statement = Stmt::Break(rest);
        }
        true
    });
    round.extend([
        Stmt::Block(rest, checked),
        Stmt::Assign(all_pass, kernel.read(all_pass).binary(BitAnd, kernel.read(passes))),
    ]);

    let (mut before, mut undo) = (vec![Stmt::Assign(all_pass, Expr::truth(true))], Vec::new());
    for var in carried {
        let saved = kernel.new_var("saved", kernel.vars[var.0].ty, false);
        before.push(Stmt::Assign(saved, kernel.read(var)));
        undo.push(Stmt::Assign(var, kernel.read(saved)));
    }
    Some(Masked { before, has_passed: kernel.read(all_pass), undo })
}

/// Has `edit` change each statement, and puts what it returns before that.
fn rewrite(statements: Vec<Stmt>, edit: &mut dyn FnMut(&mut Stmt) -> Vec<Stmt>) -> Vec<Stmt> {
    let mut out = Vec::new();
    for mut statement in statements {
        out.extend(edit(&mut statement));
        out.push(match statement {
            Stmt::If(condition, then, otherwise) => {
                Stmt::If(condition, rewrite(then, edit), rewrite(otherwise, edit))
            }
            Stmt::Block(label, body) => Stmt::Block(label, rewrite(body, edit)),
            other => other,
        });
    }
    out
}

/// Whether a statement changes only variables and stays in its `own` loop, `inside` some blocks. If it
/// comes `after_check`, it must also be harmless for any values.
fn only_reads(statement: &Stmt, own: Label, inside: &[Label], after_check: bool) -> bool {
    let all =
        |inside: &[Label]| statement.children().all(|it| only_reads(it, own, inside, after_check));
    !(after_check && statement.exprs().any(Expr::may_divide_badly))
        && match statement {
            Stmt::Assign(..) => true,
            Stmt::LoadVector(..) => !after_check,
            Stmt::If(..) => statement.as_check().is_some() || all(inside),
            Stmt::Block(label, _) => all(&[inside, &[*label]].concat()),
            Stmt::Break(label) => inside.contains(label),
            Stmt::Continue(label) => *label == own,
            _ => false,
        }
}

/// Finds the `assigned` variables that may be read before they are surely `set`.
fn find_carried(
    statements: &[Stmt],
    assigned: &[VarId],
    set: &mut FxHashSet<VarId>,
    carried: &mut Vec<VarId>,
) {
    for statement in statements {
        for expr in statement.exprs() {
            expr.for_each(&mut |part| {
                let var = part.as_var().filter(|var| assigned.contains(var) && !set.contains(var));
                carried.extend(var.filter(|var| !carried.contains(var)));
            });
        }
        set.extend(statement.targets());
        match statement {
            Stmt::If(_, then, otherwise) => {
                let mut other = set.clone();
                find_carried(then, assigned, set, carried);
                find_carried(otherwise, assigned, &mut other, carried);
                set.retain(|var| other.contains(var));
            }
            Stmt::Block(_, body) => find_carried(body, assigned, &mut set.clone(), carried),
            _ => {}
        }
    }
}

/// Whether the counters are the only integers that pass from one round to the addresses and conditions of the next.
/// Any other might be a slice's bound, which nothing checks again. No such promise passes through a float.
fn steers_by_counters(kernel: &Kernel, round: &[Stmt], carried: &[VarId], rounds: &Rounds) -> bool {
    let (mut flow, mut steering) = (Flow::of(round), Vec::new());
    flow.retain(|_, to| matches!(to, Holder::Var(var) if kernel.vars[var.0].ty.is_whole()));
    Stmt::for_each(round, &mut |statement| {
        for expr in statement.exprs() {
            expr.for_each(&mut |part| {
                if matches!(part.kind, ExprKind::Load(_)) || !matches!(statement, Stmt::Assign(..))
                {
                    inputs(part, &mut |it| steering.push(it));
                }
            });
        }
    });
    let steering = flow.sources(steering);
    carried.iter().all(|&var| {
        rounds.is_counter(var)
            || !kernel.vars[var.0].ty.is_whole()
            || !steering.contains(&Holder::Var(var))
    })
}
