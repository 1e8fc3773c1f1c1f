//! Which variables and arrays are computed from which, whatever the order of the statements.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::expr::{ArrayId, Expr, ExprKind, VarId};
use crate::stmt::Stmt;

/// Something that values flow into or out of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Holder {
    Var(VarId),
    Array(ArrayId),
    /// The condition of a branch, by a number that a pass gives it.
    Branch(usize),
    /// All that is not the item's own: its position, other items, and the launch's result.
    World,
}

/// Tells `found` what an expression reads.
pub(crate) fn inputs(expr: &Expr, found: &mut dyn FnMut(Holder)) {
    expr.for_each(&mut |part| match &part.kind {
        ExprKind::Var(var) => found(Holder::Var(*var)),
        ExprKind::Load(cell) => found(Holder::Array(cell.array)),
        ExprKind::Geometry(_) | ExprKind::Ballot(_) | ExprKind::Shuffle(_) => found(Holder::World),
        _ => {}
    });
}

/// Pairs of a source and what is computed from it.
#[derive(Default)]
pub(crate) struct Flow(Vec<(Holder, Holder)>);

impl Flow {
    /// The flow of values through assignments and stores, without that through branches.
    pub(crate) fn of(statements: &[Stmt]) -> Self {
        let mut flow = Self::default();
        Stmt::for_each(statements, &mut |statement| {
            if let Stmt::Store(cell, _) = statement {
                flow.add_inputs(statement, Holder::Array(cell.array));
            }
            for &var in statement.targets() {
                flow.add_inputs(statement, Holder::Var(var));
                if !matches!(statement, Stmt::Assign(..)) {
                    flow.add(Holder::World, Holder::Var(var));
                }
            }
        });
        flow
    }

    pub(crate) fn add(&mut self, from: Holder, to: Holder) {
        self.0.push((from, to));
    }

    /// Has all that a statement's own expressions read flow into `to`.
    pub(crate) fn add_inputs(&mut self, statement: &Stmt, to: Holder) {
        statement.exprs().for_each(|expr| inputs(expr, &mut |from| self.add(from, to)));
    }

    pub(crate) fn retain(&mut self, keep: impl Fn(Holder, Holder) -> bool) {
        self.0.retain(|&(from, to)| keep(from, to));
    }

    /// The `seeds`, and all that they are computed from.
    pub(crate) fn sources(&self, seeds: Vec<Holder>) -> FxHashSet<Holder> {
        reach(&mut self.0.iter().map(|&(from, to)| (to, from)), seeds)
    }

    /// The `seeds`, and all that is computed from them.
    pub(crate) fn dependents(&self, seeds: Vec<Holder>) -> FxHashSet<Holder> {
        reach(&mut self.0.iter().copied(), seeds)
    }
}

fn reach(
    edges: &mut dyn Iterator<Item = (Holder, Holder)>,
    mut pending: Vec<Holder>,
) -> FxHashSet<Holder> {
    let (mut next, mut reached) =
        (FxHashMap::<Holder, Vec<Holder>>::default(), FxHashSet::default());
    edges.for_each(|(from, to)| next.entry(from).or_default().push(to));
    while let Some(holder) = pending.pop() {
        reached.insert(holder);
        pending.extend(next.remove(&holder).unwrap_or_default());
    }
    reached
}
