//! Instructions as they are while a function is being compiled.

use anabranch_ir::{ArrayId, AtomicOp, BinaryOp, MatrixUnits, ScalarType, UnaryOp};

use super::access::{self, Place};
use super::group::Routine;
use super::isa::Isa;
use super::registers::Register;
use super::{arithmetic, atomics, subgroups};

/// What a draft's register stands for.
#[derive(Clone, Copy)]
pub(super) enum Virtual {
    /// One of the program's, such as a parameter.
    Fixed(Register),
    /// Any for scalars of this size.
    Free(u8),
}

impl Virtual {
    /// The size of its scalars, if it is free.
    pub(super) fn size(self) -> Option<u8> {
        if let Self::Free(size) = self { Some(size) } else { None }
    }
}

/// The operands that it lacks are the first register.
#[derive(Clone, Copy)]
pub(super) struct Draft {
    pub(super) operation: Operation,
    pub(super) ty: ScalarType,
    pub(super) inputs: [Register; 3],
    pub(super) output: Register,
    /// Whether all lanes run it, also those that have gone another way.
    pub(super) is_collective: bool,
    /// For each input, whether no later step reads this value of it.
    pub(super) is_last_use: [bool; 3],
    /// Whether lanes that are not active may still need what they have in the output.
    pub(super) merges: bool,
}

/// What an instruction does, for operands of a type.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Operation {
    Copy,
    Unary(UnaryOp),
    Binary(BinaryOp),
    MulAdd {
        negates_product: bool,
        negates_addend: bool,
    },
    RotateLeft,
    Select,
    CastTo(ScalarType),
    Load(Place),
    Store(Place),
    Atomic(Place, AtomicOp),
    Fence,
    /// Each for subgroups of so many lanes.
    Ballot(usize),
    Shuffle(usize),
    MultiplyTiles(ArrayId, MatrixUnits),
}

impl Operation {
    pub(super) fn routine(self, ty: ScalarType, isa: Isa) -> Routine {
        match self {
            Self::Copy => arithmetic::copy(ty, isa),
            Self::Unary(op) => arithmetic::unary(op, ty, isa),
            Self::Binary(op) => arithmetic::binary(op, ty, isa),
            Self::MulAdd { negates_product, negates_addend } => {
                arithmetic::mul_add(ty, negates_product, negates_addend, isa)
            }
            Self::RotateLeft => arithmetic::rotate(ty, isa),
            Self::Select => arithmetic::select(ty, isa),
            Self::CastTo(to) => arithmetic::cast(ty, to, isa),
            Self::Load(place) => access::load(place, ty, isa),
            Self::Store(place) => access::store(place, ty, isa),
            Self::Atomic(place, op) => atomics::atomic(place, op, ty),
            Self::Fence => {
                Box::new(|_, _| std::sync::atomic::fence(std::sync::atomic::Ordering::SeqCst))
            }
            Self::Ballot(width) => subgroups::ballot(width),
            Self::Shuffle(width) => subgroups::shuffle(width, ty, isa),
            Self::MultiplyTiles(words, units) => subgroups::multiply_tiles(words, ty, units),
        }
    }
}
