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

impl Kernel {
    /// For each variable, whether anything sets it apart from its [`Stmt::Let`].
    pub fn reassigned(&self) -> Vec<bool> {
        Census::of(self).vars.iter().map(|uses| uses.writes > usize::from(uses.declared)).collect()
    }
}

impl Census {
    pub(crate) fn of(kernel: &Kernel) -> Self {
        let none = |len: usize| vec![Uses::default(); len];
        let mut census = Self { vars: none(kernel.vars.len()), arrays: none(kernel.arrays.len()) };
        Stmt::for_each(&kernel.body, &mut |statement| census.count(kernel, statement));
        kernel.results.iter().for_each(|var| census.vars[var.0].reads += 1);
        census
    }

    fn count(&mut self, kernel: &Kernel, statement: &Stmt) {
        for expr in statement.exprs() {
            expr.for_each(&mut |Expr { kind, .. }| match kind {
                ExprKind::Var(var) => self.vars[var.0].reads += 1,
                ExprKind::Load(cell) => self.array(kernel, cell).reads += 1,
                _ => {}
            });
        }
        statement.targets().iter().for_each(|var| self.vars[var.0].writes += 1);
        match (statement, statement.cell()) {
            (Stmt::Let(var, _), _) => self.vars[var.0].declared = true,
            (Stmt::LoadVector(..) | Stmt::LoadTile(..), Some(cell)) => {
                self.array(kernel, cell).reads += 1
            }
            (_, Some(cell)) => self.array(kernel, cell).writes += 1,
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
