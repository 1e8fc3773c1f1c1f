//! One instantiation of a function, and the things that its code refers to.

use std::sync::Arc;

use super::code::Code;
use crate::expr::Geometry;
use crate::message::{Encoding, Format, Received};
use crate::ops::{AtomicOp, BinaryOp, UnaryOp};
use crate::scalar::ScalarType;
use crate::stmt::Scope;
use crate::types::{Type, Variant};

/// An index into a function's callees.
pub type CalleeId = usize;

/// An index into a function's constants.
pub type ConstantId = usize;

/// An index into a function's types.
pub type TypeId = usize;

/// `type_name` of some type. Stable Rust has no other way to ask whether a generic type is a reference.
pub type TypeName = fn() -> &'static str;

/// A function that kernels can call, with its generic parameters filled in.
pub struct Function {
    /// Its source.
    pub code: &'static Code,
    /// What its calls, operators and casts refer to.
    pub callees: &'static [Callee],
    /// The types to which its values are coerced.
    pub types: &'static [TypeName],
    /// Lists its literals and constants, if it has any.
    pub constants: Option<&'static ListConstants>,
}

type ListConstants = dyn Fn(&mut Vec<Constant>) + Sync;

/// A value that the host has computed.
pub enum Constant {
    /// A value without references, as its type and its encoded scalars.
    Value(Type, Vec<u64>),
    /// A value of this many bytes, which is too large to look at.
    Huge(usize),
    /// A reference to a table.
    Reference(Box<Constant>),
    /// The variant at this position, which has no fields.
    Variant(&'static [Variant], usize),
    /// A function that is passed as a value.
    Function(Callee),
    /// A `&str`.
    Text(String),
    /// The format of a print or a panic.
    Format(Arc<Format>),
    /// A function pointer, or a value that holds references or functions among other things.
    Unsupported,
}

impl Constant {
    /// A format. An argument with no encoding is never sent, and `write` gets one element for each.
    pub fn format(
        arguments: Vec<Option<Encoding>>,
        write: impl Fn(&[Received<'_>]) -> Option<String> + Send + Sync + 'static,
    ) -> Self {
        Self::Format(Arc::new(Format { arguments, write: Box::new(write) }))
    }

    /// Adds it to a function's list.
    #[inline(never)]
    pub fn add_to(self, constants: &mut Vec<Self>) {
        constants.push(self);
    }
}

/// What a call refers to.
#[derive(Clone, Copy)]
pub enum Callee {
    /// A function that is written in the language.
    Function(&'static Function),
    /// One that all items of a scope run, with a first argument that says whether they called it.
    Together(Scope, &'static Callee),
    /// Something that the language cannot say in its own terms.
    Intrinsic(Intrinsic),
    /// A free function. Its source was found by name, so a plain `fn` may have hidden the function itself.
    Named {
        /// The function that rustc calls.
        called: TypeName,
        /// The function whose source was found.
        found: TypeName,
        /// That source.
        callee: &'static Callee,
    },
    /// The type has no such method for kernels.
    Missing,
}

impl Callee {
    /// The intrinsic that this is, if it is one.
    pub(crate) fn intrinsic(self) -> Option<Intrinsic> {
        match self {
            Self::Intrinsic(intrinsic) => Some(intrinsic),
            Self::Named { callee, .. } => callee.intrinsic(),
            _ => None,
        }
    }
}

/// The operations on which the language's functions and methods are built.
#[derive(Clone, Copy)]
pub enum Intrinsic {
    /// An operation on one scalar.
    Unary(UnaryOp),
    /// An operation on two.
    Binary(BinaryOp),
    /// `a += b` and the like, on scalars.
    Update(BinaryOp),
    /// `a.mul_add(b, c)`.
    MulAdd,
    /// `a as T`.
    Cast(ScalarType),
    /// `to_bits` or `from_bits`.
    Bitcast(ScalarType),
    /// Gives its argument, under another type.
    Identity,
    /// Makes a value of an enum with these variants, or with none, of a struct.
    Construct(&'static [Variant]),
    /// Makes the variant at this position.
    Variant(&'static [Variant], usize),
    /// `Packed::new`.
    Pack(fn() -> Type),
    /// `Packed::get`.
    Unpack(fn() -> Type),
    /// `array::from_fn`, with its length.
    FromFn(usize),
    /// `global_id` and its kin.
    Geometry(Geometry),
    /// `subgroup_size`.
    SubgroupSize,
    /// `barrier`.
    Barrier,
    /// `subgroup_barrier`.
    SubgroupBarrier,
    /// `fence`.
    Fence,
    /// `shared`, with its element type and length.
    Shared(fn() -> Type, usize),
    /// Shared memory with a value for each subgroup, which is not zeroed and which calls share.
    Scratch(fn() -> Type),
    /// `slice.len()`.
    Len,
    /// `&slice[index]`, for a number or a range.
    Index,
    /// `slice.get_unchecked(index)`.
    GetUnchecked,
    /// The same where the language itself knows the index to be in bounds.
    Element,
    /// The part of a slice with a start and a length that are known to be in bounds.
    Part,
    /// `load_vector`, with its length.
    LoadVector(usize),
    /// `store_vector`.
    StoreVector,
    /// `copy_async`, with its length.
    CopyAsync(usize),
    /// `wait_for_copies`.
    AwaitCopies,
    /// Whether the device has matrix units for factors of this type.
    HasMatrixUnits(ScalarType),
    /// Like `FromFn`, for a lane's share of a tile of this type: the words of a factor, or the sums.
    PerLane(ScalarType),
    /// The row and the column of a lane's element in such a tile.
    InTile(ScalarType),
    /// Whether `LoadTile` can read a slice.
    SuitsTileLoads,
    /// A lane's words of a factor, transposed or not, from the run of a slice that each lane names.
    LoadTile(bool),
    /// Adds a product of tiles of this type to some sums, with the matrix units.
    MultiplyTiles(ScalarType),
    /// A method of an atomic, which gives the value that it found.
    Atomic(AtomicOp),
    /// The lanes for which a condition holds.
    Ballot,
    /// Another lane's value.
    Shuffle,
}

impl Intrinsic {
    /// Whether it only computes, from arguments that it takes by value.
    pub(crate) fn is_arithmetic(self) -> bool {
        use Intrinsic::{Binary, Bitcast, Cast, MulAdd, Unary};
        matches!(self, Unary(_) | Binary(_) | MulAdd | Cast(_) | Bitcast(_))
    }
}
