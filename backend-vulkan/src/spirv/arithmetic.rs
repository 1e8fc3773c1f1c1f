//! Operations on scalars, with Rust's meaning.
//!
//! A driver may rearrange float arithmetic as it likes, unless that is marked `NoContraction`. So all of it is, and the
//! one liberty that kernels allow, fusing a product into a sum, is taken here.

use anabranch_ir::ScalarType::{self, Bool, F32, U32, U64};
use anabranch_ir::{BinaryOp, Expr, ExprKind, Maths, UnaryOp};
use spirv::{Decoration, GlslStd450Op as Glsl, Op};

use super::body::{Body, Origin};
use super::module::Id;
use crate::routines::Routine;

impl Body<'_, '_> {
    pub(super) fn unary(&mut self, op: UnaryOp, operand: &Expr) -> Id {
        if let UnaryOp::Within(narrow) = op {
            return self.within(narrow, operand);
        }
        let (ty, a) = (operand.ty, self.value(operand));
        let result = match op {
            UnaryOp::Not if ty == Bool => return self.op(Op::LogicalNot, ty, &[a]),
            UnaryOp::Neg if ty.is_float() => self.float(Op::FNegate, ty, &[a]),
            UnaryOp::Abs if ty.is_float() => self.glsl(Glsl::FAbs, ty, &[a]),
            UnaryOp::Not => self.op(Op::Not, ty, &[a]),
            UnaryOp::Neg => self.op(Op::SNegate, ty, &[a]),
            UnaryOp::Abs if ty.is_signed() => self.glsl(Glsl::SAbs, ty, &[a]),
            UnaryOp::Abs | UnaryOp::Within(_) => a,
            UnaryOp::CountOnes | UnaryOp::LeadingZeros => self.count_bits(op, ty, a),
            UnaryOp::Rsqrt if ty == F32 || self.origin == Origin::Routine => {
                self.glsl(Glsl::InverseSqrt, ty, &[a])
            }
            UnaryOp::Rsqrt => self.routine(Routine::Rsqrt, ty, &[a]),
            UnaryOp::FastExp => self.glsl(Glsl::Exp, ty, &[a]),
            UnaryOp::FastLn => self.glsl(Glsl::Log, ty, &[a]),
            // Lavapipe rounds an `f64` wrongly, and Vulkan promises it only the precision of an `f32`.
            UnaryOp::Maths(function) if ty != F32 => {
                self.routine(Routine::Maths(function), ty, &[a])
            }
            UnaryOp::Maths(Maths::Floor) => self.glsl(Glsl::Floor, ty, &[a]),
            UnaryOp::Maths(Maths::Ceil) => self.glsl(Glsl::Ceil, ty, &[a]),
            UnaryOp::Maths(Maths::Trunc) => self.glsl(Glsl::Trunc, ty, &[a]),
            UnaryOp::Maths(Maths::RoundTiesEven) => self.glsl(Glsl::RoundEven, ty, &[a]),
            UnaryOp::Maths(function) => self.routine(Routine::Maths(function), ty, &[a]),
        };
        self.wrap(result, ty)
    }

    /// Vulkan counts bits only in 32 at a time.
    fn count_bits(&mut self, op: UnaryOp, ty: ScalarType, value: Id) -> Id {
        let bits = self.cast(value, ty, ty.unsigned());
        let count_in = |body: &mut Self, word: Id| match op {
            UnaryOp::CountOnes => body.op(Op::BitCount, U32, &[word]),
            _ => {
                let last = body.module.word(ty.width().min(32) - 1);
                let highest = body.glsl(Glsl::FindUMsb, U32, &[word]);
                body.op(Op::ISub, U32, &[last, highest])
            }
        };
        if ty.size() < 8 {
            return count_in(self, bits);
        }
        let [low, high] = self.halves(bits);
        let [in_low, in_high] = [low, high].map(|word| count_in(self, word));
        let mut count = self.op(Op::IAdd, U32, &[in_low, in_high]);
        if op == UnaryOp::LeadingZeros {
            let is_small = self.compare(Op::IEqual, U32, high, 0);
            count = self.op(Op::Select, U32, &[is_small, count, in_high]);
        }
        self.cast(count, U32, U64)
    }

    /// An operation whose operands and result fit the type `narrow`, done in that.
    fn within(&mut self, narrow: ScalarType, operation: &Expr) -> Id {
        use BinaryOp::{MulHigh, Shl, Shr};
        match &operation.kind {
            ExprKind::Binary(op, operands) if !matches!(op, MulHigh | Shl | Shr) => {
                let operands = operands.each_ref().map(|it| self.value_as(it, narrow));
                let result = self.on_integers(*op, narrow, operands);
                if op.is_comparison() { result } else { self.cast(result, narrow, operation.ty) }
            }
            ExprKind::Cast(operand) => {
                let value = self.value_as(operand, narrow);
                self.cast(value, narrow, operation.ty)
            }
            _ => self.value(operation),
        }
    }

    pub(super) fn binary(&mut self, op: BinaryOp, operands @ [a, b]: &[Expr; 2]) -> Id {
        let ty = a.ty;
        if ty.is_float() {
            return self.on_floats(op, operands);
        }
        let a = self.value(a);
        match op {
            BinaryOp::Shl | BinaryOp::Shr => {
                let amount = self.value_as(b, U32);
                let amount =
                    self.with_constant(Op::BitwiseAnd, U32, amount, (ty.width() - 1).into());
                self.on_integers(op, ty, [a, amount])
            }
            _ if ty == Bool => {
                let b = self.value(b);
                self.on_truths(op, [a, b])
            }
            _ => {
                let b = self.value(b);
                self.on_integers(op, ty, [a, b])
            }
        }
    }

    fn on_truths(&mut self, op: BinaryOp, operands: [Id; 2]) -> Id {
        let instruction = match op {
            BinaryOp::BitAnd | BinaryOp::Min => Op::LogicalAnd,
            BinaryOp::BitOr | BinaryOp::Max => Op::LogicalOr,
            BinaryOp::BitXor | BinaryOp::Ne => Op::LogicalNotEqual,
            BinaryOp::Eq => Op::LogicalEqual,
            _ => {
                let operands = operands.map(|it| self.cast(it, Bool, U32));
                return self.on_integers(op, U32, operands);
            }
        };
        self.op(instruction, Bool, &operands)
    }

    pub(super) fn on_integers(
        &mut self,
        op: BinaryOp,
        ty: ScalarType,
        operands @ [a, b]: [Id; 2],
    ) -> Id {
        let instruction = match op {
            BinaryOp::Add => Op::IAdd,
            BinaryOp::Sub => Op::ISub,
            BinaryOp::Mul => Op::IMul,
            BinaryOp::Div => by_sign(ty, [Op::SDiv, Op::UDiv]),
            // Vulkan leaves the remainder of a negative number undefined.
            BinaryOp::Rem if ty.is_signed() => {
                let quotient = self.op(Op::SDiv, ty, &operands);
                let multiple = self.op(Op::IMul, ty, &[quotient, b]);
                return self.op(Op::ISub, ty, &[a, multiple]);
            }
            BinaryOp::Rem => Op::UMod,
            BinaryOp::BitAnd => Op::BitwiseAnd,
            BinaryOp::BitOr => Op::BitwiseOr,
            BinaryOp::BitXor => Op::BitwiseXor,
            BinaryOp::Shl => Op::ShiftLeftLogical,
            BinaryOp::Shr => by_sign(ty, [Op::ShiftRightArithmetic, Op::ShiftRightLogical]),
            BinaryOp::Eq => Op::IEqual,
            BinaryOp::Ne => Op::INotEqual,
            BinaryOp::Lt => by_sign(ty, [Op::SLessThan, Op::ULessThan]),
            BinaryOp::Le => by_sign(ty, [Op::SLessThanEqual, Op::ULessThanEqual]),
            BinaryOp::Gt => by_sign(ty, [Op::SGreaterThan, Op::UGreaterThan]),
            BinaryOp::Ge => by_sign(ty, [Op::SGreaterThanEqual, Op::UGreaterThanEqual]),
            BinaryOp::Min | BinaryOp::Max => {
                let functions = if op == BinaryOp::Min {
                    [Glsl::SMin, Glsl::UMin]
                } else {
                    [Glsl::SMax, Glsl::UMax]
                };
                let chosen = self.glsl(by_sign(ty, functions), ty, &operands);
                return self.hide_saturation(chosen, ty);
            }
            BinaryOp::MulHigh if ty.size() == 8 => {
                return self.routine(Routine::MulHigh, ty, &operands);
            }
            BinaryOp::MulHigh => {
                let word = self.module.value_type(ty);
                let pair = self.module.declare_type(Op::TypeStruct, &[word, word]);
                let both =
                    self.typed(by_sign(ty, [Op::SMulExtended, Op::UMulExtended]), pair, &operands);
                return self.op(Op::CompositeExtract, ty, &[both, 1]);
            }
            BinaryOp::Powf | BinaryOp::Atan2 | BinaryOp::Hypot | BinaryOp::Copysign => {
                return self.module.refuse("a function of floats on integers");
            }
        };
        if op.is_comparison() {
            let b = self.for_comparison(op, b, ty);
            return self.op(instruction, Bool, &[a, b]);
        }
        let result = self.op(instruction, ty, &operands);
        self.note_operation(result, op, ty, operands);
        self.wrap(result, ty)
    }

    pub(super) fn float(&mut self, op: Op, ty: ScalarType, operands: &[Id]) -> Id {
        let result = self.op(op, ty, operands);
        self.module.decorate(result, Decoration::NoContraction, &[]);
        result
    }

    /// The device's own, which may round the product.
    fn fma(&mut self, ty: ScalarType, operands: [Id; 3]) -> Id {
        let result = self.glsl(Glsl::Fma, ty, &operands);
        self.module.decorate(result, Decoration::NoContraction, &[]);
        result
    }

    /// A sum or a difference, fused if an operand is a product.
    fn fused(&mut self, op: BinaryOp, ty: ScalarType, operands: [Id; 2]) -> Option<Id> {
        matches!(op, BinaryOp::Add | BinaryOp::Sub).then_some(())?;
        let (side, [x, y]) =
            (0..2).find_map(|side| Some((side, self.products.factors(operands[side])?)))?;
        let mut terms = [x, y, operands[1 - side]];
        if op == BinaryOp::Sub {
            let subtracted = if side == 0 { 2 } else { 0 };
            terms[subtracted] = self.float(Op::FNegate, ty, &[terms[subtracted]]);
        }
        Some(self.fma(ty, terms))
    }

    fn product(&mut self, ty: ScalarType, factors @ [a, b]: [Id; 2]) -> Id {
        // `powi` starts from one.
        let one = if ty == F32 { 1f32.to_bits().into() } else { 1f64.to_bits() };
        if self.origin == Origin::Kernel && a == self.module.constant(ty, one) {
            return b;
        }
        let product = self.float(Op::FMul, ty, &factors);
        self.products.note(product, factors);
        product
    }

    fn on_floats(&mut self, op: BinaryOp, operands @ [first, second]: &[Expr; 2]) -> Id {
        let ty = first.ty;
        if let (BinaryOp::Div, Some(inverse)) = (op, exact_inverse(second)) {
            let factors = [self.value(first), self.module.constant(ty, inverse)];
            return self.float(Op::FMul, ty, &factors);
        }
        let operands = operands.each_ref().map(|it| self.value(it));
        self.fused(op, ty, operands).unwrap_or_else(|| self.on_float_values(op, ty, operands))
    }

    pub(super) fn on_float_values(
        &mut self,
        op: BinaryOp,
        ty: ScalarType,
        operands: [Id; 2],
    ) -> Id {
        match op {
            BinaryOp::Add => self.float(Op::FAdd, ty, &operands),
            BinaryOp::Sub => self.float(Op::FSub, ty, &operands),
            BinaryOp::Mul => self.product(ty, operands),
            BinaryOp::Div if self.origin == Origin::Routine => self.float(Op::FDiv, ty, &operands),
            BinaryOp::Div => self.routine(Routine::Divide, ty, &operands),
            BinaryOp::Rem => self.routine(Routine::Remainder, ty, &operands),
            BinaryOp::Powf => self.routine(Routine::Powf, ty, &operands),
            BinaryOp::Atan2 => self.routine(Routine::Atan2, ty, &operands),
            BinaryOp::Hypot => self.routine(Routine::Hypot, ty, &operands),
            BinaryOp::Min => self.glsl(Glsl::NMin, ty, &operands),
            BinaryOp::Max => self.glsl(Glsl::NMax, ty, &operands),
            BinaryOp::Copysign => self.copysign(ty, operands),
            BinaryOp::Eq => self.op(Op::FOrdEqual, Bool, &operands),
            BinaryOp::Ne => self.op(Op::FUnordNotEqual, Bool, &operands),
            BinaryOp::Lt => self.op(Op::FOrdLessThan, Bool, &operands),
            BinaryOp::Le => self.op(Op::FOrdLessThanEqual, Bool, &operands),
            BinaryOp::Gt => self.op(Op::FOrdGreaterThan, Bool, &operands),
            BinaryOp::Ge => self.op(Op::FOrdGreaterThanEqual, Bool, &operands),
            _ => self.module.refuse("an operation of integers on floats"),
        }
    }

    fn copysign(&mut self, ty: ScalarType, operands: [Id; 2]) -> Id {
        let (word, sign) = (ty.unsigned(), 1 << (ty.width() - 1));
        let [a, b] = operands.map(|it| self.bitcast(it, ty, word));
        let parts = [(a, sign - 1), (b, sign)];
        let parts = parts.map(|(bits, mask)| self.with_constant(Op::BitwiseAnd, word, bits, mask));
        let joined = self.op(Op::BitwiseOr, word, &parts);
        self.bitcast(joined, word, ty)
    }

    pub(super) fn mul_add(&mut self, operands: &[Expr; 3]) -> Id {
        let (ty, operands) = (operands[0].ty, operands.each_ref().map(|it| self.value(it)));
        match self.origin {
            _ if (self.module.target.fuses)(ty) => self.fma(ty, operands),
            Origin::Kernel => self.routine(Routine::FusedMulAdd, ty, &operands),
            Origin::Routine => self.routine(Routine::SplitMulAdd, ty, &operands),
        }
    }
}

/// The first for a signed type, and the second for any other.
pub(super) fn by_sign<T>(ty: ScalarType, [signed, unsigned]: [T; 2]) -> T {
    if ty.is_signed() { signed } else { unsigned }
}

/// The bits of `1 / divisor`, if that is a constant, normal power of two whose inverse is normal too.
fn exact_inverse(divisor: &Expr) -> Option<u64> {
    let bits = divisor.as_constant()?;
    let (is_exact, inverse) = if divisor.ty == F32 {
        let value = f32::from_bits(bits as u32);
        (
            value.is_normal() && value.recip().is_normal() && bits << 41 == 0,
            value.recip().to_bits().into(),
        )
    } else {
        let value = f64::from_bits(bits);
        (value.is_normal() && value.recip().is_normal() && bits << 12 == 0, value.recip().to_bits())
    };
    is_exact.then_some(inverse)
}
