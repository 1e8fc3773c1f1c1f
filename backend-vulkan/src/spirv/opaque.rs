//! Hides from NVIDIA's compiler the forms that it gets wrong, behind a zero that it cannot know. Seen in driver 580.

use anabranch_ir::BinaryOp;
use anabranch_ir::ScalarType::{self, U32};
use spirv::Op;

use super::body::Body;
use super::module::Id;

impl Body<'_, '_> {
    /// A zero that no driver can know: the top bit of a group's index.
    pub(super) fn opaque_zero(&mut self) -> Id {
        let first_group = self.pushed_word(0);
        self.with_constant(Op::ShiftRightLogical, U32, first_group, 31)
    }

    /// The same integer, on NVIDIA's driver as the result of `op` with that zero.
    fn hidden(&mut self, op: Op, value: Id, ty: ScalarType) -> Id {
        if !self.module.target.features.is_nvidias {
            return value;
        }
        let zero = self.opaque_zero();
        let zero = if ty.size() == 8 { self.cast(zero, U32, ty) } else { zero };
        self.op(op, ty, &[value, zero])
    }

    /// The mask or the shift that cuts a word to a narrow type. A negation that is known to be narrow does not wrap.
    pub(super) fn width_operand(&mut self, operand: u32) -> Id {
        let operand = self.module.word(operand);
        self.hidden(Op::BitwiseXor, operand, U32)
    }

    /// For what a minimum or a maximum gives, or a comparison takes. From those the compiler makes saturating sums and
    /// differences, of which it computes only 32 bits.
    pub(super) fn hide_saturation(&mut self, value: Id, ty: ScalarType) -> Id {
        if ty.size() == 8 { self.hidden(Op::BitwiseXor, value, ty) } else { value }
    }

    /// The second operand of a comparison of integers. A choice by both `a < b` and `a == b`, as in `cmp`, may not compile.
    pub(super) fn for_comparison(&mut self, op: BinaryOp, value: Id, ty: ScalarType) -> Id {
        match op {
            BinaryOp::Eq | BinaryOp::Ne => self.hidden(Op::ISub, value, ty),
            _ => self.hide_saturation(value, ty),
        }
    }
}
