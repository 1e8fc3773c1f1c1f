//! What Rust's values and places stand for while they are lowered.
//!
//! The IR has only scalars and flat arrays, so aggregates are trees of those here. A reference is
//! the place that it points to, and a closure is its code. Neither exists in the IR.

use std::rc::Rc;

use super::frame::Instance;
use crate::expr::Expr;
use crate::fault::Line;
use crate::syntax::{self, Callee, Pattern};
use crate::types::{POSITIONS, TAG, Variant, tag_type};

/// Why a syntax tree has no IR.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LowerError {
    /// The source does something that the macros cannot see.
    #[error("{}kernels do not support {what}", at.map(|line| format!("{line}: ")).unwrap_or_default())]
    #[expect(missing_docs, reason = "the message describes them")]
    Unsupported { what: &'static str, at: Option<Line> },
    /// A plain function of this name is called in the place of one that kernels know.
    #[error("the kernel calls `{0}`; add `#[device]` to that function")]
    Unmarked(&'static str),
    /// A constant has this many bytes.
    #[error("a constant of {0} bytes is too large for a kernel")]
    HugeConstant(usize),
}

/// Why an expression has no value.
pub(super) enum Stop {
    /// Control has left it or never gets to it, so what follows in the same list is unreachable.
    Diverged,
    Invalid(LowerError),
}

pub(super) type Lowered<T> = Result<T, Stop>;

pub(super) fn unsupported<T>(what: &'static str) -> Lowered<T> {
    Err(Stop::Invalid(LowerError::Unsupported { what, at: None }))
}

/// The parts of a record, by name.
pub(super) type Fields<T> = Vec<(&'static str, T)>;

pub(super) fn find<'a, T>(fields: &'a Fields<T>, name: &str) -> Option<&'a T> {
    fields.iter().find(|(known, _)| *known == name).map(|(_, part)| part)
}

/// Converts each part of a record.
pub(super) fn each_field<T, U>(
    fields: Fields<T>,
    mut convert: impl FnMut(&'static str, T) -> Lowered<U>,
) -> Lowered<Fields<U>> {
    fields.into_iter().map(|(name, part)| Ok((name, convert(name, part)?))).collect()
}

#[derive(Clone)]
pub(super) enum Value {
    /// An expression that is computed at each use, and so has to be fixed before its operands change.
    Scalar(Expr),
    Record(Kind, Fields<Value>),
    /// An array that nothing else can change. It is `unique` if nothing else can read it either.
    Array {
        elements: Sequence,
        unique: bool,
    },
    Ref(Box<Place>),
}

/// What a record's fields belong to.
#[derive(Clone)]
pub(super) enum Kind {
    /// A struct or a tuple.
    Struct,
    /// The fields are the tag, and a struct for each variant with fields that the value may have.
    Enum(&'static [Variant]),
    /// `Shared` or `SharedSlice`, whose one field is a reference to the elements.
    Shared,
    /// The fields are what a `move` closure has captured.
    Callable(Rc<Callable>),
}

impl Kind {
    pub(super) fn of(variants: &'static [Variant]) -> Self {
        if variants.is_empty() { Self::Struct } else { Self::Enum(variants) }
    }

    /// Whether values of both kinds, which have one type in Rust, differ only in their fields.
    pub(super) fn agrees_with(&self, other: &Self) -> bool {
        let (Self::Callable(a), Self::Callable(b)) = (self, other) else { return true };
        Rc::ptr_eq(a, b) || a.identity().is_some_and(|own| b.identity() == Some(own))
    }
}

/// A value that can be called.
pub(super) enum Callable {
    /// A closure, with the places of the variables that it borrows.
    Closure {
        instance: Rc<Instance>,
        code: &'static syntax::Closure,
        borrowed: Vec<(usize, Place)>,
    },
    /// A function, with what it takes before the caller's arguments.
    Function(Callee, Option<Value>),
    /// The body of a `for` loop, which runs in the frame of that loop.
    Round { frame: usize, pattern: &'static Pattern, round: &'static syntax::Loop },
}

impl Callable {
    /// What tells a closure that borrows nothing from all others.
    fn identity(&self) -> Option<(*const Instance, *const syntax::Closure)> {
        match self {
            Self::Closure { instance, code, borrowed } if borrowed.is_empty() => {
                Some((Rc::as_ptr(instance), *code))
            }
            _ => None,
        }
    }
}

impl Value {
    pub(super) const UNIT: Self = Self::Record(Kind::Struct, Vec::new());

    pub(super) fn tuple(parts: impl IntoIterator<Item = Self>) -> Self {
        Self::Record(Kind::Struct, POSITIONS.into_iter().zip(parts).collect())
    }

    pub(super) fn reference(place: Place) -> Self {
        Self::Ref(Box::new(place))
    }

    pub(super) fn shared(elements: Sequence) -> Self {
        Self::Record(Kind::Shared, vec![("", Self::reference(Place::Sequence(elements)))])
    }

    pub(super) fn callable(callable: Callable, captured: Fields<Self>) -> Self {
        Self::Record(Kind::Callable(Rc::new(callable)), captured)
    }

    /// The variant of this name.
    pub(super) fn variant(
        variants: &'static [Variant],
        name: &'static str,
        fields: Fields<Self>,
    ) -> Lowered<Self> {
        let tag = Expr::constant(tag_type(variants), variant_index(variants, name)? as u64);
        let payload = (!fields.is_empty()).then_some((name, Self::Record(Kind::Struct, fields)));
        let fields = std::iter::once((TAG, Self::Scalar(tag))).chain(payload);
        Ok(Self::Record(Kind::Enum(variants), fields.collect()))
    }

    /// The same value for a second reader.
    pub(super) fn aliased(self) -> Self {
        match self {
            Self::Record(kind, fields) => {
                Self::Record(kind, fields.into_iter().map(|it| (it.0, it.1.aliased())).collect())
            }
            Self::Array { elements, .. } => Self::Array { elements, unique: false },
            other => other,
        }
    }
}

pub(super) fn variant_index(variants: &[Variant], name: &str) -> Lowered<usize> {
    let index = variants.iter().position(|variant| variant.name == name);
    index.map_or(unsupported("a variant that is imported under another name"), Ok)
}

/// An index into the storage of a lowering. Older storage has lower ones.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct NodeId(pub(super) usize);

/// Something that can be read, written or borrowed. Its expressions never change their value.
#[derive(Clone)]
pub(super) enum Place {
    /// A value that is never written.
    Fixed(Value),
    /// Storage, with an index for each array around it, outermost first.
    Stored(NodeId, Vec<Expr>),
    Sequence(Sequence),
    /// One of several places, chosen at run time by its position.
    Choice(Expr, Vec<Place>),
}

/// An array or slice.
#[derive(Clone)]
pub(super) struct Sequence {
    /// The storage of the elements.
    pub(super) element: NodeId,
    /// An index for each array around the one that has the elements.
    pub(super) position: Vec<Expr>,
    /// The index of the first element in that array.
    pub(super) start: Expr,
    pub(super) len: Expr,
}

impl Sequence {
    pub(super) fn whole(element: NodeId, position: Vec<Expr>, len: Expr) -> Self {
        Self { element, position, start: Expr::index(0), len }
    }

    /// The element at `index`, which is in bounds.
    pub(super) fn at(&self, index: &Expr) -> Place {
        let index = self.start.clone().binary(crate::ops::BinaryOp::Add, index.clone());
        Place::Stored(self.element, self.position.iter().cloned().chain([index]).collect())
    }

    pub(super) fn fixed_len(&self) -> Lowered<usize> {
        self.len.as_constant().map_or(unsupported("copying a slice"), |len| Ok(len as usize))
    }
}
