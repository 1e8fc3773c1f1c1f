//! Counts how a kernel's body uses each variable and array.

use crate::expr::{Cell, Expr, ExprKind};
use crate::kernel::Kernel;
use crate::stmt::Stmt;

#[derive(Clone, Copy, Default)]
pub(crate) struct Uses {
    pub(crate) reads: usize,
    pub(crate) writes: usize,
    /// For a variable, whether it has a [`Stmt::Let`].
    pub(crate) declared: bool,
    /// For an array, whether any index into it is not a constant within it.
    pub(crate) dynamic: bool,
}

impl Uses {
    pub(crate) fn any(self) -> bool {
        self.reads + self.writes > 0
    }
}

pub(crate) struct Census {
    pub(crate) vars: Vec<Uses>,
    pub(crate) arrays: Vec<Uses>,
}

impl Census {
    pub(crate) fn of(kernel: &mut Kernel) -> Self {
        let mut body = std::mem::take(&mut kernel.body);
        let none = |len: usize| vec![Uses::default(); len];
        let mut census = Self { vars: none(kernel.vars.len()), arrays: none(kernel.arrays.len()) };
        Stmt::retain_all(&mut body, &mut |statement| {
            census.count(kernel, statement);
            true
        });
        kernel.body = body;
        census
    }

    fn count(&mut self, kernel: &Kernel, statement: &mut Stmt) {
        statement.visit_exprs(&mut |Expr { kind, .. }| match kind {
            ExprKind::Var(var) => self.vars[var.0].reads += 1,
            ExprKind::Load(cell) => self.array(kernel, cell).reads += 1,
            _ => {}
        });
        match statement {
            Stmt::Let(var, _) => {
                self.vars[var.0].writes += 1;
                self.vars[var.0].declared = true;
            }
            Stmt::Assign(var, _) => self.vars[var.0].writes += 1,
            Stmt::Together(_, present, body) => {
                // An item that has left a loop still runs this, and so sets these once more.
                let results = body.iter().filter_map(|step| {
                    if let Stmt::Assign(var, _) = step { Some(var) } else { None }
                });
                results.chain([&*present]).for_each(|var| self.vars[var.0].writes += 1);
            }
            Stmt::Store(cell, _) | Stmt::StoreVector(cell, _) => {
                self.array(kernel, cell).writes += 1
            }
            Stmt::LoadVector(vars, cell) => {
                vars.iter().for_each(|var| self.vars[var.0].writes += 1);
                self.array(kernel, cell).reads += 1;
            }
            Stmt::Atomic(var, _, cell, _) => {
                self.vars[var.0].writes += 1;
                self.array(kernel, cell).writes += 1;
            }
            _ => {}
        }
    }

    fn array(&mut self, kernel: &Kernel, cell: &Cell) -> &mut Uses {
        let (uses, len) = (&mut self.arrays[cell.array.0], kernel.arrays[cell.array.0].space.len());
        uses.dynamic |=
            cell.index.as_constant().zip(len).is_none_or(|(index, len)| index >= len as u64);
        uses
    }
}
