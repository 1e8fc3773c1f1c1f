//! The IR's statements.
//!
//! Whatever can go wrong is an explicit [`Stmt::Fault`] before the operation, so neither a printer
//! nor an interpreter knows Rust's rules for panics.

use crate::expr::{Cell, Expr, VarId};
use crate::fault::{Line, SiteId};
use crate::ops::AtomicOp;

/// The most bytes that GPUs move in one access.
pub(crate) const WIDEST_ACCESS: usize = 16;

/// Names a loop or block. Unique in its kernel, and less than its count of labels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Label(pub u32);

/// The items that take a step together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[expect(missing_docs, reason = "the names say it all")]
pub enum Scope {
    Subgroup,
    Group,
}

/// How often a compiler is asked to unroll a loop.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Unroll {
    /// As it sees fit.
    #[default]
    Freely,
    /// Into straight code.
    Fully,
    /// This many times.
    By(u32),
}

/// What a compiler may be told about a loop.
#[derive(Clone, Copy, Debug, Default)]
pub struct Repetition {
    /// Whether it is sure to end.
    pub counted: bool,
    /// The source's hint.
    pub unroll: Unroll,
}

/// A step of an item.
#[derive(Clone, Debug)]
pub enum Stmt {
    /// Declares a variable for the rest of the enclosing list.
    Let(VarId, Expr),
    /// Changes a variable.
    Assign(VarId, Expr),
    /// Writes a cell.
    Store(Cell, Expr),
    /// Reads the cells from this one on into variables: 2 to 16 bytes, a power of two.
    LoadVector(Vec<VarId>, Cell),
    /// Writes the cells from this one on, likewise. The values read no memory that others share.
    StoreVector(Cell, Vec<Expr>),
    /// Applies an operation with its operands to a cell, and assigns what was there to a variable.
    Atomic(VarId, AtomicOp, Cell, Vec<Expr>),
    /// Every other item sees this one's earlier writes before its later ones.
    Fence,
    /// A condition, what runs if it holds, and what runs if not.
    If(Expr, Vec<Stmt>, Vec<Stmt>),
    /// Repeats until left.
    Loop(Label, Repetition, Vec<Stmt>),
    /// Runs once, unless left early.
    Block(Label, Vec<Stmt>),
    /// Leaves an enclosing loop or block.
    Break(Label),
    /// Starts the next round of an enclosing loop.
    Continue(Label),
    /// Reports a fault and ends the item.
    Fault(SiteId),
    /// Waits for the rest of the group, and makes its writes visible.
    Barrier(Line),
    /// Is run by all items of a scope, also by those that have gone another way, for which the
    /// variable is false. They all reach each barrier, ballot and shuffle in it, and none faults.
    Together(Scope, VarId, Vec<Stmt>),
}

impl Stmt {
    /// The widest scope that takes this step, or one inside it, together.
    pub(crate) fn scope(&self) -> Option<Scope> {
        match self {
            Self::Barrier(_) => Some(Scope::Group),
            Self::Together(scope, ..) => Some(*scope),
            _ => self.children().filter_map(Self::scope).max(),
        }
    }

    /// The statements directly inside this one.
    pub(crate) fn children(&self) -> impl Iterator<Item = &Self> {
        let (first, second): (&[Self], &[Self]) = match self {
            Self::If(_, then, otherwise) => (then, otherwise),
            Self::Loop(.., body) | Self::Block(_, body) | Self::Together(.., body) => (body, &[]),
            _ => (&[], &[]),
        };
        first.iter().chain(second)
    }

    /// Visits every statement in order, each before those inside it, and keeps it if `keep` says so.
    pub(crate) fn retain_all(statements: &mut Vec<Self>, keep: &mut dyn FnMut(&mut Self) -> bool) {
        statements.retain_mut(|statement| {
            let kept = keep(statement);
            match statement {
                Self::If(_, then, otherwise) => {
                    [then, otherwise].into_iter().for_each(|arm| Self::retain_all(arm, keep))
                }
                Self::Loop(.., body) | Self::Block(_, body) | Self::Together(.., body) => {
                    Self::retain_all(body, keep)
                }
                _ => {}
            }
            kept
        });
    }

    /// Visits this statement's own expressions, and their parts.
    pub(crate) fn visit_exprs(&mut self, visit: &mut dyn FnMut(&mut Expr)) {
        let (first, rest): (&mut Expr, &mut [Expr]) = match self {
            Self::Let(_, only) | Self::Assign(_, only) | Self::If(only, ..) => (only, &mut []),
            Self::LoadVector(_, cell) => (&mut cell.index, &mut []),
            Self::Store(cell, value) => (&mut cell.index, std::slice::from_mut(value)),
            Self::StoreVector(cell, values) | Self::Atomic(_, _, cell, values) => {
                (&mut cell.index, values)
            }
            _ => return,
        };
        std::iter::once(first).chain(rest).for_each(|expr| expr.visit(visit));
    }

    /// The same step, with a variable that it declares left in scope everywhere.
    pub(crate) fn hoisted(self) -> Self {
        if let Self::Let(var, value) = self { Self::Assign(var, value) } else { self }
    }

    pub(crate) fn when(condition: Expr, then: Self) -> Self {
        Self::If(condition, vec![then], Vec::new())
    }
}
