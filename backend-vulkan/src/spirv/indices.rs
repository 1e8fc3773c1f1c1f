//! Gives each index the form that a GPU's loads take: a word that neighbouring accesses share, and a constant.
//!
//! A compiler for CUDA finds that form by itself, and those of Vulkan do not. So beside each sum and product of integers,
//! this keeps its low word in that form. The driver drops whichever of the two is not used.

use anabranch_ir::BinaryOp;
use anabranch_ir::ScalarType::{self, I32, U32, U64};
use spirv::Op;

use super::body::Body;
use super::module::Id;

/// The low word of an integer, as a wrapping sum.
#[derive(Clone, Copy)]
pub(super) struct LowWord {
    variable: Option<Id>,
    constant: u32,
}

impl Body<'_, '_> {
    /// That of a value which is known to have a constant part.
    fn known_low_word(&self, value: Id) -> Option<LowWord> {
        let constant =
            self.module.low_words.get(&value).map(|&constant| LowWord { variable: None, constant });
        constant.or_else(|| self.low_words.get(&value).copied())
    }

    fn low_word(&mut self, value: Id, ty: ScalarType) -> LowWord {
        self.known_low_word(value)
            .unwrap_or_else(|| LowWord { variable: Some(self.cast(value, ty, U32)), constant: 0 })
    }

    /// Notes that a conversion has kept the low word.
    pub(super) fn note_resized(&mut self, result: Id, operand: Id) {
        self.low_words.extend(self.known_low_word(operand).map(|word| (result, word)));
    }

    /// Notes the low word of an operation's result, if that has a constant part.
    pub(super) fn note_operation(
        &mut self,
        result: Id,
        op: BinaryOp,
        ty: ScalarType,
        operands: [Id; 2],
    ) {
        use BinaryOp::{Add, Mul, Sub};
        let known = operands.map(|it| self.known_low_word(it));
        let word = match (op, known) {
            _ if ty.size() < 4 => return,
            (Add | Sub, [Some(_), _] | [_, Some(_)]) => {
                let [a, b] = operands.map(|it| self.low_word(it, ty));
                let variable = match (a.variable, b.variable) {
                    (only, None) => only,
                    (None, only) if op == Add => only,
                    (None, Some(only)) => Some(self.op(Op::SNegate, U32, &[only])),
                    (Some(a), Some(b)) => {
                        Some(self.op(if op == Add { Op::IAdd } else { Op::ISub }, U32, &[a, b]))
                    }
                };
                let added = if op == Add { b.constant } else { b.constant.wrapping_neg() };
                LowWord { variable, constant: a.constant.wrapping_add(added) }
            }
            (
                Mul,
                [Some(word), Some(LowWord { variable: None, constant: factor })]
                | [Some(LowWord { variable: None, constant: factor }), Some(word)],
            ) => {
                let variable =
                    word.variable.map(|it| self.with_constant(Op::IMul, U32, it, factor.into()));
                LowWord { variable, constant: word.constant.wrapping_mul(factor) }
            }
            _ => return,
        };
        self.low_words.insert(result, word);
    }

    /// An index that is within its array, as one word.
    pub(super) fn index_in_variable(&mut self, index: Id, ty: ScalarType) -> Id {
        match self.low_word(index, ty) {
            LowWord { variable: None, constant } => self.module.word(constant),
            LowWord { variable: Some(variable), constant: 0 } => variable,
            LowWord { variable: Some(variable), constant } => {
                self.with_constant(Op::IAdd, U32, variable, constant.into())
            }
        }
    }

    /// The address of the scalar of `size` bytes at an index that is within its buffer.
    pub(super) fn address_in_buffer(
        &mut self,
        start: Id,
        size: u64,
        index: Id,
        ty: ScalarType,
    ) -> Id {
        let (most, word) =
            (self.module.target.features.max_allocation / size, self.low_word(index, ty));
        // What remains of an index without its constant has to fit an `i32`.
        let constant = i64::from(word.constant.cast_signed());
        let can_split = most.saturating_add_signed(-constant.min(0)) <= 1 << 31;
        let (index, constant) = match word.variable {
            Some(variable) if can_split => (self.cast(variable, I32, U64), constant),
            _ if most <= 1 << 32 => {
                let index = self.index_in_variable(index, ty);
                (self.cast(index, U32, U64), 0)
            }
            _ => (self.cast(index, ty, U64), 0),
        };
        let offset = self.with_constant(Op::IMul, U64, index, size);
        let address = self.op(Op::IAdd, U64, &[start, offset]);
        if constant == 0 {
            address
        } else {
            self.with_constant(Op::IAdd, U64, address, constant.cast_unsigned().wrapping_mul(size))
        }
    }
}
