//! Removes the copies that inlining and Rust's value semantics leave behind.
//!
//! A driver's compiler would do the same. This is for those who read the source, and for the interpreter.

use std::collections::HashMap;

use crate::census::Census;
use crate::expr::{ArrayId, Cell, Expr, ExprKind, VarId};
use crate::kernel::{Kernel, Space};
use crate::stmt::Stmt;

pub(super) fn tidy(kernel: &mut Kernel) {
    split_arrays(kernel);
    propagate_copies(kernel);
    while remove_unread(kernel) {}
}

/// Runs `edit` on every statement, which it drops by returning false.
fn edit(kernel: &mut Kernel, mut edit: impl FnMut(&mut Kernel, &mut Stmt) -> bool) {
    let mut body = std::mem::take(&mut kernel.body);
    Stmt::retain_all(&mut body, &mut |statement| edit(kernel, statement));
    kernel.body = body;
}

/// Makes a variable of each element of a local array whose indices are all constants, and looks
/// constant indices up in tables.
fn split_arrays(kernel: &mut Kernel) {
    let (census, mut elements) = (Census::of(kernel), HashMap::<(ArrayId, u64), VarId>::new());
    let mut variable = |kernel: &mut Kernel, cell: &Cell| {
        let (array, index) = (&kernel.arrays[cell.array.0], cell.index.as_constant()?);
        let splits = matches!(array.space, Space::Local(_)) && !census.arrays[cell.array.0].dynamic;
        let (name, ty) = splits.then(|| (format!("{}{index}", array.name), array.ty))?;
        Some(
            *elements.entry((cell.array, index)).or_insert_with(|| kernel.new_var(&name, ty, true)),
        )
    };
    edit(kernel, |kernel, statement| {
        statement.visit_exprs(&mut |expr| {
            let ExprKind::Load(cell) = &expr.kind else { return };
            if let Some(var) = variable(kernel, cell) {
                *expr = kernel.read(var);
            } else if let Space::Constant(table) = &kernel.arrays[cell.array.0].space
                && let Some(bits) = cell.index.as_constant().and_then(|at| table.get(at as usize))
            {
                *expr = Expr::constant(expr.ty, *bits);
            }
        });
        if let Stmt::Store(cell, value) = statement
            && let Some(var) = variable(kernel, cell)
        {
            *statement = Stmt::Assign(var, value.clone());
        }
        true
    });
}

/// Replaces a variable that is set once, to a constant or to another that is, with that.
///
/// Rust has checked that every path to a use passes the one assignment. So in a loop, the original
/// cannot be set again without the copy being set again before its next use.
fn propagate_copies(kernel: &mut Kernel) {
    let (Census { vars, .. }, mut copies) = (Census::of(kernel), HashMap::<VarId, Expr>::new());
    edit(kernel, |_, statement| {
        statement.visit_exprs(&mut |expr| {
            if let ExprKind::Var(var) = expr.kind
                && let Some(original) = copies.get(&var)
            {
                *expr = original.clone();
            }
        });
        if let Stmt::Let(var, value) | Stmt::Assign(var, value) = statement {
            let lasts = match value.kind {
                ExprKind::Constant(_) => true,
                // One that is declared may go out of scope before a copy that is not.
                ExprKind::Var(from) => {
                    vars[from.0].writes <= 1 && (vars[var.0].declared || !vars[from.0].declared)
                }
                _ => false,
            };
            if lasts && vars[var.0].writes == 1 {
                copies.insert(*var, value.clone());
            }
        }
        true
    });
}

/// Removes what sets a variable or a local array that nothing reads, and says whether there was any.
fn remove_unread(kernel: &mut Kernel) -> bool {
    let (Census { vars, arrays }, mut removed) = (Census::of(kernel), false);
    for (array, uses) in kernel.arrays.iter_mut().zip(&arrays) {
        match &mut array.space {
            Space::Local(len) if uses.reads == 0 => *len = 0,
            Space::Constant(table) if uses.reads == 0 => table.clear(),
            _ => {}
        }
    }
    edit(kernel, |kernel, statement| {
        let is_unread = match statement {
            Stmt::Let(var, _) | Stmt::Assign(var, _) => vars[var.0].reads == 0,
            Stmt::Store(Cell { array, .. }, _) => {
                arrays[array.0].reads == 0
                    && matches!(kernel.arrays[array.0].space, Space::Local(_))
            }
            Stmt::If(_, then, otherwise) => then.is_empty() && otherwise.is_empty(),
            _ => false,
        };
        removed |= is_unread;
        !is_unread
    });
    removed
}
