//! The tree that the macros build from a function's source: names resolved, leaves typed.

use crate::kernel::{Axis, BinaryOp, Geometry, UnaryOp};
use crate::scalar::ScalarType;

/// A Rust type that kernels can use.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Type {
    /// A number or `bool`, or an `Atomic` of one.
    Scalar(ScalarType),
    /// `[T; N]`.
    Array(Box<Type>, usize),
}

impl Type {
    /// The type of the scalars in a value.
    pub fn scalar(&self) -> ScalarType {
        match self {
            Self::Scalar(ty) => *ty,
            Self::Array(element, _) => element.scalar(),
        }
    }

    /// The number of scalars in a value.
    pub fn scalars(&self) -> usize {
        match self {
            Self::Scalar(_) => 1,
            Self::Array(element, len) => element.scalars().saturating_mul(*len),
        }
    }
}

/// A variable that a parameter, `let` or `for` introduces.
#[derive(Clone, Copy, Debug)]
pub struct Local {
    /// Unique in its function.
    pub id: usize,
    /// The name in the source.
    pub name: &'static str,
    /// Whether it was declared `mut`.
    pub mutable: bool,
}

/// Identifies a loop or labelled block in its function.
pub type Target = usize;

/// The source of a `#[kernel]` or `#[device]` function.
#[derive(Clone, Debug)]
pub struct Function {
    /// Its name.
    pub name: &'static str,
    /// The file that holds it.
    pub file: &'static str,
    /// Its parameters.
    pub params: Vec<Local>,
    /// Its body.
    pub body: Expr,
}

/// A `#[kernel]` function.
#[derive(Clone, Debug)]
pub struct Entry {
    /// Its source.
    pub function: Function,
    /// The type of each parameter.
    pub signature: Vec<ParamType>,
}

/// The type of a kernel's parameter.
#[derive(Clone, Debug)]
pub enum ParamType {
    /// A scalar.
    Scalar(ScalarType),
    /// `&[T]`.
    Input(Type),
    /// `&mut [T]` or `&[Atomic<T>]`.
    Output(Type),
}

/// What a call refers to.
#[derive(Clone, Debug)]
pub enum Callee {
    /// A `#[device]` function. Its tree is built on demand, so that recursion can be refused.
    Function(fn() -> Function),
    /// `global_id` and its kin.
    Geometry(Geometry, Axis),
    /// `barrier`.
    Barrier,
    /// `shared`, with its element type and length.
    Shared(Type, usize),
}

/// A method that kernels can call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "each variant is Rust's method of that name")]
pub enum Method {
    Len,
    IsEmpty,
    FetchAdd,
    Min,
    Max,
    Clamp,
    Abs,
    WrappingAdd,
    WrappingSub,
    WrappingMul,
    WrappingNeg,
    WrappingShl,
    WrappingShr,
    SaturatingAdd,
    SaturatingSub,
    Sqrt,
    Floor,
    Ceil,
    MulAdd,
}

/// An expression or statement. A `u32` is the line at which it can fault.
#[derive(Clone, Debug)]
pub enum Expr {
    /// A literal or constant, as its type and its encoded scalars.
    Constant(Type, Vec<u64>),
    /// The [`Local`] with this id.
    Local(usize),
    /// `-a` or `!a`.
    Unary(UnaryOp, Box<Expr>),
    /// `a + b` and the like.
    Binary(BinaryOp, Box<[Expr; 2]>, u32),
    /// `a && b`.
    And(Box<[Expr; 2]>),
    /// `a || b`.
    Or(Box<[Expr; 2]>),
    /// `a as T`.
    Cast(Box<Expr>, ScalarType),
    /// `a[b]`.
    Index(Box<[Expr; 2]>, u32),
    /// `&a` or `&mut a`.
    Borrow(Box<Expr>),
    /// `*a`.
    Deref(Box<Expr>),
    /// `[a, b, c]`.
    Array(Vec<Expr>),
    /// `[a; n]`.
    Repeat(Box<Expr>, usize),
    /// `a.method(b, c)`, with the receiver first.
    Method(Method, Vec<Expr>, u32),
    /// `f(a, b)`.
    Call(Callee, Vec<Expr>),
    /// `let a = b`, or `let a`.
    Let(Local, Option<Box<Expr>>),
    /// `a = b`, or with an operation `a += b` and the like.
    Assign(Option<BinaryOp>, Box<[Expr; 2]>, u32),
    /// `assert!(a)`.
    Assert(Box<Expr>, u32),
    /// `{ a; b; c }`: the statements, and the value if there is one.
    Block(Vec<Expr>, Option<Box<Expr>>),
    /// `'label: { .. }`.
    Labelled(Target, Box<Expr>),
    /// `if a { b } else { c }`.
    If(Box<[Expr; 3]>),
    /// `loop { .. }`, which `while` also becomes.
    Loop(Target, Box<Expr>),
    /// `for local in start..end { body }`.
    For {
        /// What `break` and `continue` name.
        target: Target,
        /// The loop variable.
        local: Local,
        /// Whether the range is `start..=end`.
        inclusive: bool,
        /// The start, the end and the body.
        parts: Box<[Expr; 3]>,
    },
    /// `break` with a value, which may be an empty block.
    Break(Target, Box<Expr>),
    /// `continue`.
    Continue(Target),
    /// `return` with a value, which may be an empty block.
    Return(Box<Expr>),
}

impl Expr {
    /// Whether evaluating this may change a variable or memory. It errs towards yes.
    pub(crate) fn may_write(&self) -> bool {
        match self {
            Self::Constant(..) | Self::Local(_) | Self::Call(Callee::Geometry(..), _) => false,
            Self::Unary(_, a) | Self::Cast(a, _) | Self::Borrow(a) | Self::Deref(a) => {
                a.may_write()
            }
            Self::Binary(_, pair, _) | Self::And(pair) | Self::Or(pair) | Self::Index(pair, _) => {
                pair.iter().any(Self::may_write)
            }
            Self::Method(method, operands, _) => {
                *method == Method::FetchAdd || operands.iter().any(Self::may_write)
            }
            _ => true,
        }
    }
}
