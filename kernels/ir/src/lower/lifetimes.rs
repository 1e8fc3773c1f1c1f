//! Tells a driver's compiler where the fields of a variant stop mattering.
//!
//! A write of an enum sets the fields of one variant. In a loop the other fields would seem to keep their values
//! from an earlier round, and so take up registers throughout.

use super::Lowering;
use super::model::NodeId;
use super::storage::Node;
use crate::expr::Expr;
use crate::stmt::Stmt;

impl Lowering {
    /// Marks where some storage has no value yet. Its shape may grow later, so the mark is only a placeholder.
    pub(super) fn begin_life(&mut self, id: NodeId) {
        if self.loops > 0 {
            let mark = self.define("", Expr::truth(false), false);
            self.births.insert(mark, id);
        }
    }

    /// Replaces each mark with statements that set those fields to zero.
    pub(super) fn expand_births(&mut self) {
        let mut statements = std::mem::take(&mut self.statements);
        Stmt::retain_all(&mut statements, &mut |statement| {
            let Stmt::Assign(mark, _) = statement else { return true };
            let Some(id) = self.births.get(mark) else { return true };
            let mut zeroes = Vec::new();
            self.for_each_leaf(*id, &mut |leaf| {
                if let Node::Var(var) = leaf
                    && self.sometimes_set.contains(var)
                {
                    zeroes.push(Stmt::Assign(*var, Expr::constant(self.kernel.vars[var.0].ty, 0)));
                }
            });
            let is_needed = !zeroes.is_empty();
            *statement = Stmt::all(zeroes);
            is_needed
        });
        self.statements = statements;
    }
}
