//! Separates an item's checks from its work, where nothing that it reads from memory decides them.

use rustc_hash::FxHashSet;

use crate::expr::{Expr, ExprKind};
use crate::flow::{Flow, Holder};
use crate::kernel::Kernel;
use crate::stmt::{Label, Stmt};

/// Splits an item with no loops in two: statements that only fault where the item would, and the item without those checks.
/// An item whose path is not known in advance keeps its checks.
pub(super) fn hoist(kernel: &Kernel, item: &[Stmt]) -> (Option<Vec<Stmt>>, Vec<Stmt>) {
    let (mut checks, mut work) = (item.to_vec(), item.to_vec());
    let (unknown, mut is_foreseeable) = (unknown_variables(item), true);
    let is_real = |statement: &Stmt| matches!(statement, Stmt::Fault(fault) if kernel.site(fault.site).is_none_or(|site| !site.trusted));
    Stmt::retain_all(&mut checks, &mut |statement| match statement {
        Stmt::Assign(var, _) => !unknown.contains(&Holder::Var(*var)),
        Stmt::If(condition, ..) => {
            is_foreseeable &= !is_unknown(condition, &unknown);
            true
        }
        Stmt::Block(..) | Stmt::Break(_) => true,
        other => is_real(other),
    });
    if !is_foreseeable {
        return (None, work);
    }
    Stmt::retain_all(&mut work, &mut |statement| !is_real(statement));
    Stmt::retain_all(
        &mut work,
        &mut |it| !matches!(it, Stmt::If(_, a, b) if a.is_empty() && b.is_empty()),
    );
    (Some(checks), work)
}

/// Has checks leave `block` rather than fault.
pub(super) fn jump_on_fault(checks: &mut Vec<Stmt>, block: Label) {
    Stmt::retain_all(checks, &mut |statement| {
        if matches!(statement, Stmt::Fault(_)) {
            *statement = Stmt::Break(block);
        }
        true
    });
}

/// Floats count as unknown: a compiler may round two copies of one expression differently.
fn is_unknown(expr: &Expr, unknown: &FxHashSet<Holder>) -> bool {
    expr.any(&|part| match part.kind {
        ExprKind::Load(_) => true,
        ExprKind::Var(var) if unknown.contains(&Holder::Var(var)) => true,
        _ => part.ty.is_float(),
    })
}

/// Those that are ever given an unknown value.
fn unknown_variables(item: &[Stmt]) -> FxHashSet<Holder> {
    let mut seeds = Vec::new();
    Stmt::for_each(item, &mut |statement| {
        if !matches!(statement, Stmt::Assign(_, value) if !is_unknown(value, &FxHashSet::default()))
        {
            seeds.extend(statement.targets().iter().map(|var| Holder::Var(*var)));
        }
    });
    Flow::of(item).dependents(seeds)
}
