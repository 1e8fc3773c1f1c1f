//! Makes a variable of each element of a local array whose indices are all constants, so that it is in registers.

use rustc_hash::FxHashMap;

use crate::census::Census;
use crate::expr::{ArrayId, Cell, ExprKind, VarId};
use crate::kernel::Kernel;
use crate::stmt::Stmt;

/// Says whether there was any such array.
pub(super) fn split(kernel: &mut Kernel) -> bool {
    let (census, mut elements) =
        (Census::of(kernel), FxHashMap::<(ArrayId, u64), VarId>::default());
    let mut variable = |kernel: &mut Kernel, cell: &Cell| {
        let (array, index) = (&kernel.arrays[cell.array.0], cell.index.as_constant()?);
        let splits = kernel.is_local(cell.array) && !census.arrays[cell.array.0].dynamic;
        let (name, ty) = splits.then(|| (format!("{}{index}", array.name), array.ty))?;
        Some(
            *elements.entry((cell.array, index)).or_insert_with(|| kernel.new_var(&name, ty, true)),
        )
    };
    let mut body = std::mem::take(&mut kernel.body);
    Stmt::retain_all(&mut body, &mut |statement| {
        statement.visit_exprs(&mut |expr| {
            if let ExprKind::Load(cell) = &expr.kind
                && let Some(var) = variable(kernel, cell)
            {
                *expr = kernel.read(var);
            }
        });
        if let Stmt::Store(cell, value) = statement
            && let Some(var) = variable(kernel, cell)
        {
            *statement = Stmt::Assign(var, value.clone());
        }
        true
    });
    kernel.body = body;
    !elements.is_empty()
}
