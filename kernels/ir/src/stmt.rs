//! The IR's statements.
//!
//! Whatever can go wrong is an explicit [`Stmt::Fault`] before the operation, so neither a printer
//! nor the CPU backend knows Rust's rules for panics.

use std::sync::Arc;

use crate::expr::{ArrayId, Cell, Expr, ExprKind, VarId};
use crate::fault::{Line, SiteId};
use crate::kernel::Kernel;
use crate::ops::AtomicOp;
use crate::scalar::ScalarType;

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
    /// Whether it has so few rounds that a group may go through them all after a fault.
    pub is_short: bool,
}

impl Repetition {
    pub(crate) fn counted(unroll: Unroll) -> Self {
        Self { counted: true, unroll, is_short: false }
    }
}

/// What is known about the address of a wide access.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Alignment {
    /// Nothing, so it is tested there.
    Unknown,
    /// It is a multiple of the access's size.
    Aligned,
}

/// What a faulting item reports.
#[derive(Clone, Debug)]
pub struct Fault {
    /// Where it is in the source, and what it did.
    pub site: SiteId,
    /// Its global id along each axis.
    pub item: [Expr; 3],
    /// The values that the site has.
    pub values: Vec<Expr>,
}

/// A step of an item.
#[derive(Clone, Debug)]
pub enum Stmt {
    /// Declares a variable for the rest of the enclosing list. Only the last pass makes these.
    Let(VarId, Expr),
    /// Changes a variable.
    Assign(VarId, Expr),
    /// Writes a cell.
    Store(Cell, Expr),
    /// Reads the cells from this one on into variables: 2 to 16 bytes, a power of two.
    LoadVector(Vec<VarId>, Cell, Alignment),
    /// Writes the cells from this one on, likewise. The values read no memory that others share.
    StoreVector(Cell, Vec<Expr>, Alignment),
    /// Starts to copy 16 bytes of an input, from a load's cell on, to shared memory. The variables can carry them.
    CopyVector(Vec<VarId>, Cell, Expr, Alignment),
    /// Ends the item's set of such copies, and waits until at most this many of its latest sets are under way.
    AwaitCopies(Expr),
    /// NVIDIA's `ldmatrix`, transposing if the flag is set; see [`Kernel::tile_by_shuffles`]. Each lane names a run of
    /// eight scalars of shared memory. It stands in a [`Stmt::Together`].
    LoadTile(Vec<VarId>, Cell, bool, Alignment),
    /// Assigns a lane's sums plus a product of tiles of this type. The operands are the words of the left factor, those
    /// of the right, and the sums. It stands in a [`Stmt::Together`].
    MultiplyTiles(Vec<VarId>, ScalarType, Vec<Expr>),
    /// Applies an operation with its operands to a cell, and assigns what was there to a variable.
    Atomic(VarId, AtomicOp, Cell, Vec<Expr>),
    /// Assigns the results of a function for some arguments. It only computes, and cannot fault.
    Call(Vec<VarId>, Arc<Kernel>, Vec<Expr>),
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
    Fault(Box<Fault>),
    /// Waits for the rest of the group, and makes its writes visible.
    Barrier(Line),
    /// The same for a subgroup. It stands in a [`Stmt::Together`].
    SubgroupBarrier,
    /// The group zeroes this many scalars of shared memory. Optimising removes or expands each of these.
    Clear(ArrayId, Expr, Line),
    /// The whole group leaves a loop, unless a condition holds for one item. Only converging makes these.
    Vote(Label, Expr),
    /// Statements that all items of a scope run. The variable is false for an item that has gone another way. All items reach
    /// each barrier, ballot and shuffle here, and none faults.
    Together(Scope, VarId, Vec<Stmt>),
}

/// A statement's own expressions as two slices, which `$one` and `$borrow` make shared or mutable.
macro_rules! expressions {
    ($statement:expr, $one:ident, $($borrow:tt)*) => {
        match $statement {
            Self::Let(_, only)
            | Self::Assign(_, only)
            | Self::If(only, ..)
            | Self::AwaitCopies(only)
            | Self::Clear(_, only, _)
            | Self::Vote(_, only) => ($one(only), $($borrow)* []),
            Self::LoadVector(_, cell, _) | Self::LoadTile(_, cell, ..) => {
                ($one($($borrow)* cell.index), $($borrow)* [])
            }
            Self::Store(cell, value) | Self::CopyVector(_, cell, value, _) => {
                ($one($($borrow)* cell.index), $one(value))
            }
            Self::StoreVector(cell, values, _) | Self::Atomic(_, _, cell, values) => {
                ($one($($borrow)* cell.index), values)
            }
            Self::Call(.., arguments) | Self::MultiplyTiles(.., arguments) => {
                (arguments, $($borrow)* [])
            }
            Self::Fault(fault) => ($($borrow)* fault.item, $($borrow)* fault.values),
            _ => ($($borrow)* [], $($borrow)* []),
        }
    };
}

impl Stmt {
    /// The widest scope that takes this step, or one inside it, together.
    pub(crate) fn scope(&self) -> Option<Scope> {
        match self {
            Self::Barrier(_) | Self::Clear(..) | Self::Vote(..) => Some(Scope::Group),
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

    /// Visits every statement in order, a parent before its children, and keeps the statements for which `keep` is true.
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

    /// Shows every statement to `look`, in the same order.
    pub fn for_each<'a>(statements: &'a [Self], look: &mut dyn FnMut(&'a Self)) {
        for statement in statements {
            look(statement);
            statement
                .children()
                .for_each(|child| Self::for_each(std::slice::from_ref(child), look));
        }
    }

    /// Whether `test` holds for this statement, or for one inside it.
    pub fn any(&self, test: &dyn Fn(&Self) -> bool) -> bool {
        test(self) || self.children().any(|child| child.any(test))
    }

    /// The number of these statements, with those inside them.
    pub(crate) fn count(statements: &[Self]) -> usize {
        let mut count = 0;
        Self::for_each(statements, &mut |_| count += 1);
        count
    }

    /// This statement's own expressions.
    pub fn exprs(&self) -> impl Iterator<Item = &Expr> {
        use std::slice::from_ref;
        let (first, rest): (&[Expr], &[Expr]) = expressions!(self, from_ref, &);
        first.iter().chain(rest)
    }

    /// Visits this statement's own expressions, and their parts.
    pub(crate) fn visit_exprs(&mut self, visit: &mut dyn FnMut(&mut Expr)) {
        use std::slice::from_mut;
        let (first, rest): (&mut [Expr], &mut [Expr]) = expressions!(self, from_mut, &mut);
        first.iter_mut().chain(rest).for_each(|expr| expr.visit(visit));
    }

    /// The same for this statement and all inside it.
    pub(crate) fn visit_all(&mut self, visit: &mut dyn FnMut(&mut Expr)) {
        self.visit_exprs(visit);
        let (first, second): (&mut [Self], &mut [Self]) = match self {
            Self::If(_, then, otherwise) => (then, otherwise),
            Self::Loop(.., body) | Self::Block(_, body) | Self::Together(.., body) => {
                (body, &mut [])
            }
            _ => return,
        };
        first.iter_mut().chain(second).for_each(|child| child.visit_all(visit));
    }

    /// The same for some statements.
    pub(crate) fn visit_all_exprs(statements: &mut [Self], visit: &mut dyn FnMut(&mut Expr)) {
        statements.iter_mut().for_each(|statement| statement.visit_all(visit));
    }

    /// The variables that this statement itself sets.
    pub(crate) fn targets(&self) -> &[VarId] {
        match self {
            Self::Let(var, _)
            | Self::Assign(var, _)
            | Self::Atomic(var, ..)
            | Self::Together(_, var, _) => std::slice::from_ref(var),
            Self::LoadVector(vars, ..)
            | Self::CopyVector(vars, ..)
            | Self::LoadTile(vars, ..)
            | Self::MultiplyTiles(vars, ..)
            | Self::Call(vars, ..) => vars,
            _ => &[],
        }
    }

    /// The variables that some statements may set, each as often as a statement names it.
    pub fn assigned(statements: &[Self]) -> Vec<VarId> {
        let mut vars = Vec::new();
        Self::for_each(statements, &mut |statement| vars.extend(statement.targets()));
        vars
    }

    /// The cell that this statement itself accesses, apart from the loads in its expressions.
    pub fn cell(&self) -> Option<&Cell> {
        match self {
            Self::Store(cell, _)
            | Self::LoadVector(_, cell, _)
            | Self::StoreVector(cell, ..)
            | Self::CopyVector(_, cell, ..)
            | Self::LoadTile(_, cell, ..)
            | Self::Atomic(_, _, cell, _) => Some(cell),
            _ => None,
        }
    }

    /// Shows `look` all the cells that this statement itself accesses.
    pub fn for_each_cell(&self, look: &mut dyn FnMut(&Cell)) {
        self.cell().map(&mut *look);
        for expr in self.exprs() {
            expr.for_each(&mut |part| {
                if let ExprKind::Load(cell) = &part.kind {
                    look(cell);
                }
            });
        }
    }

    /// The condition and the statement, if this is a [`Stmt::when`].
    pub(crate) fn as_when(&self) -> Option<(&Expr, &Self)> {
        let Self::If(condition, then, otherwise) = self else { return None };
        if let ([only], []) = (&**then, &**otherwise) { Some((condition, only)) } else { None }
    }

    /// The condition under which this faults, if it does nothing else.
    pub(crate) fn as_check(&self) -> Option<&Expr> {
        self.as_when().filter(|(_, then)| matches!(then, Self::Fault(_))).map(|it| it.0)
    }

    /// The condition under which this leaves `label`, if it does nothing else.
    pub(crate) fn as_exit(&self, label: Label) -> Option<&Expr> {
        self.as_when()
            .filter(|(_, then)| matches!(then, Self::Break(it) if *it == label))
            .map(|it| it.0)
    }

    /// Whether this statement, or one inside it, is a [`Stmt::Break`] out of `label`.
    pub(crate) fn leaves(&self, label: Label) -> bool {
        self.any(&|it| matches!(it, Self::Break(target) if *target == label))
    }

    pub(crate) fn when(condition: Expr, then: Self) -> Self {
        Self::If(condition, vec![then], Vec::new())
    }

    /// Several statements in the place of one, until the kernel is tidied.
    pub(crate) fn all(statements: Vec<Self>) -> Self {
        Self::If(Expr::truth(true), statements, Vec::new())
    }
}
