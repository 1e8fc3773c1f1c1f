//! Separates an item's checks from its work, where nothing that it reads from memory decides them.

use std::collections::HashSet;

use crate::expr::{Expr, ExprKind, VarId};
use crate::kernel::Kernel;
use crate::stmt::{Label, Stmt};

/// For an item with no loops: statements that do nothing but fault where it would, and the item as it
/// may run once those have passed. If its way depends on what is unknown in advance, it keeps its checks.
pub(super) fn hoist(kernel: &Kernel, item: &[Stmt]) -> (Option<Vec<Stmt>>, Vec<Stmt>) {
    let (mut checks, mut work) = (item.to_vec(), item.to_vec());
    let (unknown, mut is_foreseeable) = (unknown_variables(&mut work), true);
    let is_real = |statement: &Stmt| matches!(statement, Stmt::Fault(id) if kernel.site(*id).is_none_or(|site| !site.trusted));
    Stmt::retain_all(&mut checks, &mut |statement| match statement {
        Stmt::Let(var, _) | Stmt::Assign(var, _) => !unknown.contains(var),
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
fn is_unknown(expr: &mut Expr, unknown: &HashSet<VarId>) -> bool {
    let mut found = false;
    expr.visit(&mut |part| {
        found |= match part.kind {
            ExprKind::Load(_) => true,
            ExprKind::Var(var) if unknown.contains(&var) => true,
            _ => part.ty.is_float(),
        };
    });
    found
}

/// Those that are ever given an unknown value.
fn unknown_variables(item: &mut Vec<Stmt>) -> HashSet<VarId> {
    let mut unknown = HashSet::new();
    loop {
        let before = unknown.len();
        Stmt::retain_all(item, &mut |statement| {
            match statement {
                Stmt::Let(var, value) | Stmt::Assign(var, value) => {
                    unknown.extend(is_unknown(value, &unknown).then_some(*var));
                }
                Stmt::LoadVector(vars, _) => unknown.extend(&*vars),
                Stmt::Atomic(var, ..) => unknown.extend([*var]),
                _ => {}
            }
            true
        });
        if unknown.len() == before {
            return unknown;
        }
    }
}
