//! The syntax tree of a function, with its names resolved.

use super::function::{CalleeId, ConstantId, TypeId};
use crate::message::Channel;

/// The source of a function.
pub struct Code {
    /// The file that holds it, or `None` if its faults are reported at its caller.
    pub file: Option<&'static str>,
    /// Its name, if it has `#[inline(never)]` and reports its own faults.
    pub name_if_never_inlined: Option<&'static str>,
    /// Its parameters. A receiver is always [`Pattern::Typed`].
    pub params: &'static [Pattern],
    /// Its body.
    pub body: Expr,
    /// The variables that are used once at most each time that they are bound, in ascending order.
    pub used_once: &'static [usize],
    /// The variables that are assigned, whole or a field, after a closure has captured them.
    pub reassigned: &'static [usize],
}

/// A variable that a pattern introduces.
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

/// A value in a pattern, or an end of a range of them.
#[derive(Clone, Copy)]
pub enum Limit {
    /// An integer or `bool` literal.
    Integer(i128),
    /// A float literal, as each type rounds it.
    Float(f32, f64),
    /// A constant, or a variant without fields.
    Constant(ConstantId),
}

/// What a value is matched against.
pub enum Pattern {
    /// `_`.
    Wild,
    /// `name @ pattern`.
    Bind(Local, &'static Pattern),
    /// `ref name @ pattern`, or `ref mut` if the flag is set.
    Borrow(Local, bool, &'static Pattern),
    /// A literal or a constant.
    Equals(Limit),
    /// `start..end`, or `start..=end` if it is inclusive.
    #[expect(missing_docs, reason = "described above")]
    Range { start: Option<Limit>, end: Option<Limit>, inclusive: bool },
    /// `a | b`.
    Or(&'static [Pattern]),
    /// Some fields of a tuple, a struct or a variant.
    Record {
        /// The last name in its path, which matters only for a variant.
        name: &'static str,
        /// Its fields by name or position.
        fields: &'static [(&'static str, Pattern)],
        /// The positional fields after a `..`.
        last: &'static [Pattern],
    },
    /// `[first.., rest @ .., last..]`.
    #[expect(missing_docs, reason = "described above")]
    Elements { first: &'static [Pattern], rest: Option<&'static Pattern>, last: &'static [Pattern] },
    /// `&a`.
    Deref(&'static Pattern),
    /// `a: T`, which coerces a reference to a reference.
    Typed(TypeId, &'static Pattern),
}

/// An arm of a `match`.
pub struct Arm {
    /// Its pattern.
    pub pattern: Pattern,
    /// Its guard.
    pub guard: Option<Expr>,
    /// Its value.
    pub body: Expr,
}

/// A closure.
pub struct Closure {
    /// The variables around it that it uses, under names that differ.
    pub captures: &'static [Local],
    /// Whether it is `move`.
    pub moves: bool,
    /// Its parameters.
    pub params: &'static [Pattern],
    /// Its body.
    pub body: Expr,
}

/// What all kinds of loop have.
pub struct Loop {
    /// What its `break` and `continue` name.
    pub target: Target,
    /// `#[unroll]`, or `#[unroll(n)]` with its count.
    pub unroll: Option<Option<ConstantId>>,
    /// One round.
    pub body: Expr,
}

/// A binary operator with its right operand.
pub struct Operation {
    /// The operator's line.
    pub line: u32,
    /// The operator.
    pub operator: Operator,
    /// The right operand.
    pub right: Expr,
}

/// A binary operator.
#[derive(Clone, Copy)]
pub enum Operator {
    /// `+` and the like, which take their operands.
    Arithmetic(CalleeId),
    /// `==` and the like, which borrow them.
    Comparison(CalleeId),
    /// `&&`.
    And,
    /// `||`.
    Or,
}

/// An expression or statement.
pub enum Expr {
    /// An expression whose faults and accesses are on this line, unless a part of it says otherwise.
    At(u32, &'static Expr),
    /// A literal or constant.
    Constant(ConstantId),
    /// A method that is passed as a value.
    Function(CalleeId),
    /// The [`Local`] with this id.
    Local(usize),
    /// An expression in a position that coerces it to a type.
    Coerced(TypeId, &'static Expr),
    /// `a + b - c`. A list, so that a long sum needs no deep recursion.
    Operations(&'static Expr, &'static [Operation]),
    /// `a[b]`, with its `index` and its `index_mut`.
    Index(&'static [Expr; 2], CalleeId, CalleeId),
    /// `a.name`.
    Field(&'static Expr, &'static str),
    /// `&a`, or `&mut a` if the flag is set.
    Borrow(&'static Expr, bool),
    /// `*a`.
    Deref(&'static Expr),
    /// `[a, b, c]`.
    Array(&'static [Expr]),
    /// `[a; n]`.
    Repeat(&'static Expr, ConstantId),
    /// A tuple, a range, a struct or a variant.
    Record {
        /// For a path, its type's constructor and its last name. A capitalised function is called instead.
        path: Option<(CalleeId, &'static str)>,
        /// The fields that are given.
        fields: &'static [(&'static str, Expr)],
        /// The struct that supplies the others.
        rest: Option<&'static Expr>,
    },
    /// A closure.
    Closure(&'static Closure),
    /// `f(a, b)`, which unary operators and casts also become.
    Call(CalleeId, &'static [Expr]),
    /// `a.f(b)`. The receiver is borrowed or dereferenced as the method needs.
    Method(CalleeId, &'static Expr, &'static [Expr]),
    /// A call of a closure or of another value.
    CallValue(&'static Expr, &'static [Expr]),
    /// `let a = b`, or `let a`.
    Let(&'static Pattern, Option<&'static Expr>),
    /// The condition `let a = b`.
    Matches(&'static Pattern, &'static Expr),
    /// `a = b`.
    Assign(&'static [Expr; 2]),
    /// `a += b` and the like.
    Update {
        /// `a` and `b`.
        operands: &'static [Expr; 2],
        /// The operator.
        callee: CalleeId,
        /// Missing unless both types are known to be primitive, in which case Rust evaluates `b` first.
        primitive: CalleeId,
    },
    /// `a?`, with the conversion of its error.
    Try(&'static Expr, CalleeId),
    /// `panic!()`.
    Panic,
    /// A panic with a format, and the arguments that the kernel computes.
    PanicWith(ConstantId, &'static [Expr]),
    /// `print!` and its kin, likewise.
    Print(Channel, ConstantId, &'static [Expr]),
    /// `{ a; b; c }`: the statements, and the value if there is one.
    Block(&'static [Expr], Option<&'static Expr>),
    /// `'label: { .. }`.
    Labelled(Target, &'static Expr),
    /// `if a { b } else if c { d } else { e }`.
    If(&'static [[Expr; 2]], &'static Expr),
    /// `match a { .. }`, which `if let` also becomes.
    Match(&'static Expr, &'static [Arm]),
    /// `loop { .. }`, which `while` also becomes.
    Loop(&'static Loop),
    /// The loop over an iterator's items, which takes the hint of a `for`. The constant says whether it ends.
    Iteration(&'static Loop, ConstantId),
    /// `for pattern in values { .. }`.
    For {
        /// What each item is matched against.
        pattern: &'static Pattern,
        /// What the loop runs over.
        values: &'static Expr,
        /// A function of those values and of a closure, which it calls with each item.
        callee: CalleeId,
        /// The rest of the loop.
        round: &'static Loop,
    },
    /// `break` with a value, which may be `()`.
    Break(Target, &'static Expr),
    /// `continue`.
    Continue(Target),
    /// `return` with a value, which may be `()`.
    Return(&'static Expr),
}

impl Expr {
    /// Whether it names a place.
    pub(crate) fn is_place(&self) -> bool {
        match self {
            Self::At(_, inner) => inner.is_place(),
            other => {
                matches!(other, Self::Local(_) | Self::Index(..) | Self::Field(..) | Self::Deref(_))
            }
        }
    }
}

impl Pattern {
    /// The patterns directly inside this one, in order.
    pub(crate) fn parts(&'static self) -> Vec<&'static Self> {
        match self {
            Self::Wild | Self::Equals(_) | Self::Range { .. } => Vec::new(),
            Self::Bind(_, inner)
            | Self::Borrow(.., inner)
            | Self::Deref(inner)
            | Self::Typed(_, inner) => vec![inner],
            Self::Or(choices) => choices.iter().collect(),
            Self::Record { fields, last, .. } => {
                fields.iter().map(|(_, inner)| inner).chain(*last).collect()
            }
            Self::Elements { first, rest, last } => {
                first.iter().chain(*rest).chain(*last).collect()
            }
        }
    }

    /// Whether `test` holds for this pattern or for any inside it.
    pub(crate) fn contains(&'static self, test: fn(&Self) -> bool) -> bool {
        test(self) || self.parts().into_iter().any(|part| part.contains(test))
    }
}
