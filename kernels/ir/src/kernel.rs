//! The typed IR: one function of structured statements over scalars and flat arrays.
//!
//! Expressions are pure and total. Whatever can go wrong is an explicit [`Stmt::Fault`] before the
//! operation, so neither a printer nor an interpreter knows Rust's rules for panics.

use std::fmt;

use crate::scalar::ScalarType;

/// An index into [`Kernel::vars`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct VarId(pub usize);

/// An index into [`Kernel::arrays`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ArrayId(pub usize);

/// Names a loop or block. Unique in its kernel, and less than [`Kernel::labels`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Label(pub u32);

/// What a faulting item reports: one more than an index into [`Kernel::sites`], so never zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SiteId(pub u32);

/// A kernel with its calls inlined and its checks spelt out.
#[derive(Clone, Debug, Default)]
pub struct Kernel {
    /// The Rust function's name.
    pub name: &'static str,
    /// The parameters, in order.
    pub params: Vec<Param>,
    /// Every scalar variable.
    pub vars: Vec<Var>,
    /// Every array.
    pub arrays: Vec<Array>,
    /// Every place at which an item can fault.
    pub sites: Vec<FaultSite>,
    /// How many labels there are.
    pub labels: u32,
    /// Whether any value is an `f64`.
    pub uses_f64: bool,
    /// What each item runs.
    pub body: Vec<Stmt>,
}

impl Kernel {
    /// Whether the items of a group work together, so that only whole groups can run.
    pub fn uses_groups(&self) -> bool {
        self.body.iter().any(Stmt::is_collective)
    }

    /// The bytes of shared memory that a group declares.
    pub fn shared_bytes(&self) -> usize {
        self.bytes_in(|space| if let Space::Shared(len) = space { *len } else { 0 })
    }

    /// The bytes of local arrays that an item declares.
    pub fn local_bytes(&self) -> usize {
        self.bytes_in(|space| if let Space::Local(len) = space { *len } else { 0 })
    }

    fn bytes_in(&self, len: impl Fn(&Space) -> usize) -> usize {
        let bytes = |array: &Array| len(&array.space).saturating_mul(array.ty.size());
        self.arrays.iter().map(bytes).fold(0, usize::saturating_add)
    }

    /// The site that a faulting item reported.
    pub fn site(&self, id: SiteId) -> Option<&FaultSite> {
        self.sites.get((id.0 as usize).checked_sub(1)?)
    }

    pub(crate) fn new_var(&mut self, name: &'static str, ty: ScalarType, mutable: bool) -> VarId {
        self.vars.push(Var { name, ty, mutable });
        VarId(self.vars.len() - 1)
    }

    pub(crate) fn new_array(
        &mut self,
        name: &'static str,
        ty: ScalarType,
        space: Space,
    ) -> ArrayId {
        self.arrays.push(Array { name, ty, space });
        ArrayId(self.arrays.len() - 1)
    }

    pub(crate) fn new_label(&mut self) -> Label {
        self.labels += 1;
        Label(self.labels - 1)
    }

    pub(crate) fn read(&self, var: VarId) -> Expr {
        Expr { ty: self.vars[var.0].ty, kind: ExprKind::Var(var) }
    }
}

/// A kernel's parameter.
#[derive(Clone, Copy, Debug)]
pub enum Param {
    /// A scalar passed by value.
    Scalar(VarId),
    /// A slice of a buffer.
    Buffer {
        /// Its scalars.
        array: ArrayId,
        /// Its length in elements.
        len: VarId,
        /// The size of an element in bytes: a scalar, or an array of them.
        element_size: usize,
    },
}

/// A scalar variable. One that has no [`Stmt::Let`] is in scope everywhere.
#[derive(Clone, Copy, Debug)]
pub struct Var {
    /// The name in the source, or a description.
    pub name: &'static str,
    /// Its type.
    pub ty: ScalarType,
    /// Whether it is the target of a [`Stmt::Assign`].
    pub mutable: bool,
}

/// A run of scalars in memory.
#[derive(Clone, Debug)]
pub struct Array {
    /// The name in the source, or a description.
    pub name: &'static str,
    /// The type of its scalars.
    pub ty: ScalarType,
    /// Where it lives.
    pub space: Space,
}

/// Where an array lives.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Space {
    /// In a buffer that the kernel only reads.
    Input,
    /// In a buffer that the kernel reads and writes.
    Output,
    /// This many scalars for each group.
    Shared(usize),
    /// This many scalars for each item.
    Local(usize),
    /// A table of encoded values.
    Constant(Vec<u64>),
}

/// A place at which an item can fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FaultSite {
    /// What goes wrong.
    pub kind: FaultKind,
    /// The source file.
    pub file: &'static str,
    /// The line in that file.
    pub line: u32,
}

/// What stopped a kernel's item: something for which Rust would panic.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FaultKind {
    /// An index was not less than the length.
    OutOfBounds,
    /// An integer division or remainder by zero.
    DivisionByZero,
    /// The least value of a signed type was divided by -1.
    DivisionOverflow,
    /// An `assert!` failed, or the bounds given to `clamp` were not in order.
    Assertion,
}

impl fmt::Display for FaultKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::OutOfBounds => "index out of bounds",
            Self::DivisionByZero => "division by zero",
            Self::DivisionOverflow => "division overflow",
            Self::Assertion => "assertion failed",
        })
    }
}

/// A step of an item.
#[derive(Clone, Debug)]
pub enum Stmt {
    /// Declares a variable for the rest of the enclosing list.
    Let(VarId, Expr),
    /// Changes a variable.
    Assign(VarId, Expr),
    /// `array[index] = value`.
    Store(ArrayId, Expr, Expr),
    /// `var = array[index].fetch_add(value)`.
    FetchAdd(VarId, ArrayId, Expr, Expr),
    /// A condition, what runs if it holds, and what runs if not.
    If(Expr, Vec<Stmt>, Vec<Stmt>),
    /// Repeats until left.
    Loop(Label, Vec<Stmt>),
    /// Runs once, unless left early.
    Block(Label, Vec<Stmt>),
    /// Leaves an enclosing loop or block.
    Break(Label),
    /// Starts the next round of an enclosing loop.
    Continue(Label),
    /// Reports a fault and ends the item.
    Fault(SiteId),
    /// Waits for the rest of the group, and makes its writes visible.
    Barrier,
    /// The whole group zeroes a shared array, between two barriers.
    Zero(ArrayId),
}

impl Stmt {
    /// Whether this is, or contains, a step that a group takes together.
    pub fn is_collective(&self) -> bool {
        match self {
            Self::Barrier | Self::Zero(_) => true,
            Self::If(_, then, otherwise) => then.iter().chain(otherwise).any(Self::is_collective),
            Self::Loop(_, body) | Self::Block(_, body) => body.iter().any(Self::is_collective),
            _ => false,
        }
    }

    pub(crate) fn when(condition: Expr, then: Self) -> Self {
        Self::If(condition, vec![then], Vec::new())
    }
}

/// A pure computation of one scalar.
#[derive(Clone, Debug)]
pub struct Expr {
    /// The result's type.
    pub ty: ScalarType,
    /// How it is computed.
    pub kind: ExprKind,
}

/// How a scalar is computed.
#[derive(Clone, Debug)]
pub enum ExprKind {
    /// An encoded value.
    Constant(u64),
    /// A variable's value.
    Var(VarId),
    /// Where the item is in its launch.
    Geometry(Geometry, Axis),
    /// `array[index]`, for an index that has been checked.
    Load(ArrayId, Box<Expr>),
    /// An operation on one operand.
    Unary(UnaryOp, Box<Expr>),
    /// An operation on two operands, which have one type except in a shift.
    Binary(BinaryOp, Box<[Expr; 2]>),
    /// Rust's `as`.
    Cast(Box<Expr>),
    /// A condition, the value if it holds, and the value if not.
    Select(Box<[Expr; 3]>),
    /// `a * b + c`, rounded once.
    MulAdd(Box<[Expr; 3]>),
}

impl Expr {
    pub(crate) fn constant(ty: ScalarType, bits: u64) -> Self {
        Self { ty, kind: ExprKind::Constant(ty.wrap(bits)) }
    }

    pub(crate) fn index(value: usize) -> Self {
        Self::constant(ScalarType::U64, value as u64)
    }

    pub(crate) fn select(condition: Self, then: Self, otherwise: Self) -> Self {
        Self { ty: then.ty, kind: ExprKind::Select(Box::new([condition, then, otherwise])) }
    }

    pub(crate) fn as_constant(&self) -> Option<u64> {
        if let ExprKind::Constant(bits) = self.kind { Some(bits) } else { None }
    }

    pub(crate) fn unary(self, op: UnaryOp) -> Self {
        Self { ty: self.ty, kind: ExprKind::Unary(op, Box::new(self)) }
    }

    pub(crate) fn binary(self, op: BinaryOp, right: Self) -> Self {
        let ty = if op.is_comparison() { ScalarType::Bool } else { self.ty };
        Self { ty, kind: ExprKind::Binary(op, Box::new([self, right])) }
    }

    pub(crate) fn cast(self, ty: ScalarType) -> Self {
        if self.ty == ty { self } else { Self { ty, kind: ExprKind::Cast(Box::new(self)) } }
    }
}

/// An operation on one operand. Integer negation wraps; those after `Not` are for floats.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "each variant is Rust's operation of that name")]
pub enum UnaryOp {
    Neg,
    Not,
    Abs,
    Sqrt,
    Floor,
    Ceil,
}

/// An operation on two operands. Integer arithmetic wraps, and so does the amount of a shift.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "each variant is Rust's operation of that name")]
pub enum BinaryOp {
    Add,
    Sub,
    Mul,
    Div,
    Rem,
    BitAnd,
    BitOr,
    BitXor,
    Shl,
    Shr,
    Min,
    Max,
    Eq,
    Ne,
    Lt,
    Le,
    Gt,
    Ge,
}

impl BinaryOp {
    /// Whether the result is a `bool`, whatever the operands are.
    pub fn is_comparison(self) -> bool {
        matches!(self, Self::Eq | Self::Ne | Self::Lt | Self::Le | Self::Gt | Self::Ge)
    }
}

/// A coordinate or extent of a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "each variant is the function of that name in `lang`")]
pub enum Geometry {
    GlobalId,
    GlobalSize,
    LocalId,
    GroupId,
    GroupSize,
    GroupCount,
}

/// An axis of a launch; `as usize` gives its index.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names say it all")]
pub enum Axis {
    X,
    Y,
    Z,
}
