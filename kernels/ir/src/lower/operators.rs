//! Lowers operators and methods to the IR's few operations, with the checks that Rust makes.

use super::{Lowered, Lowering, Place, unsupported};
use crate::kernel::{BinaryOp, Expr, ExprKind, FaultKind, Stmt, UnaryOp};
use crate::syntax::{self, Method};

impl Lowering {
    pub(super) fn binary(
        &mut self,
        op: BinaryOp,
        mut left: Expr,
        mut right: Expr,
        line: u32,
    ) -> Expr {
        let ty = left.ty;
        if matches!(op, BinaryOp::Div | BinaryOp::Rem) && !ty.is_float() {
            right = self.fixed(right);
            let may_be = |bits: u64| right.as_constant().is_none_or(|known| known == bits);
            let equals =
                |a: &Expr, bits: u64| a.clone().binary(BinaryOp::Eq, Expr::constant(ty, bits));
            if may_be(0) {
                self.fault_if(equals(&right, 0), FaultKind::DivisionByZero, line);
            }
            if ty.is_signed() && may_be(u64::MAX) {
                left = self.fixed(left);
                let least = equals(&left, ty.bounds().0 as u64);
                let overflows = least.binary(BinaryOp::BitAnd, equals(&right, u64::MAX));
                self.fault_if(overflows, FaultKind::DivisionOverflow, line);
            }
        }
        left.binary(op, right)
    }

    pub(super) fn method(
        &mut self,
        method: Method,
        operands: &[syntax::Expr],
        line: u32,
    ) -> Lowered<Expr> {
        match (method, operands) {
            (Method::Len, [sequence]) => Ok(self.sequence(sequence)?.len),
            (Method::IsEmpty, [sequence]) => {
                Ok(self.sequence(sequence)?.len.binary(BinaryOp::Eq, Expr::index(0)))
            }
            (Method::FetchAdd, [atomic, value]) => self.fetch_add(atomic, value),
            (Method::Len | Method::IsEmpty | Method::FetchAdd, _) => {
                unsupported("this number of arguments")
            }
            (Method::Min, _) => self.binary_method(BinaryOp::Min, operands),
            (Method::Max, _) => self.binary_method(BinaryOp::Max, operands),
            (Method::WrappingAdd, _) => self.binary_method(BinaryOp::Add, operands),
            (Method::WrappingSub, _) => self.binary_method(BinaryOp::Sub, operands),
            (Method::WrappingMul, _) => self.binary_method(BinaryOp::Mul, operands),
            (Method::WrappingShl, _) => self.binary_method(BinaryOp::Shl, operands),
            (Method::WrappingShr, _) => self.binary_method(BinaryOp::Shr, operands),
            (Method::WrappingNeg, _) => self.unary_method(UnaryOp::Neg, operands),
            (Method::Sqrt, _) => self.unary_method(UnaryOp::Sqrt, operands),
            (Method::Floor, _) => self.unary_method(UnaryOp::Floor, operands),
            (Method::Ceil, _) => self.unary_method(UnaryOp::Ceil, operands),
            (Method::SaturatingAdd, _) => self.saturating(BinaryOp::Add, operands),
            (Method::SaturatingSub, _) => self.saturating(BinaryOp::Sub, operands),
            (Method::Abs, _) => self.abs(operands),
            (Method::Clamp, _) => self.clamp(operands, line),
            (Method::MulAdd, _) => {
                let operands: [Expr; 3] = self.scalars(operands)?;
                Ok(Expr { ty: operands[0].ty, kind: ExprKind::MulAdd(Box::new(operands)) })
            }
        }
    }

    fn unary_method(&mut self, op: UnaryOp, operands: &[syntax::Expr]) -> Lowered<Expr> {
        self.scalars(operands).map(|[a]| a.unary(op))
    }

    fn binary_method(&mut self, op: BinaryOp, operands: &[syntax::Expr]) -> Lowered<Expr> {
        self.scalars(operands).map(|[a, b]| a.binary(op, b))
    }

    fn fetch_add(&mut self, atomic: &syntax::Expr, value: &syntax::Expr) -> Lowered<Expr> {
        let Place::Element(array, index) = self.place(atomic)? else {
            return unsupported("atomics outside buffers");
        };
        self.check_writable(array)?;
        let value = self.scalar(value)?;
        let previous = self.kernel.new_var("previous", value.ty, true);
        self.statements.push(Stmt::FetchAdd(previous, array, index, value));
        Ok(self.kernel.read(previous))
    }

    fn abs(&mut self, operands: &[syntax::Expr]) -> Lowered<Expr> {
        let [a] = self.scalars(operands)?;
        if a.ty.is_float() {
            return Ok(a.unary(UnaryOp::Abs));
        }
        let a = self.fixed(a);
        Ok(a.clone().binary(BinaryOp::Max, a.unary(UnaryOp::Neg)))
    }

    /// Comparisons rather than `min` and `max`, since a NaN must stay one.
    fn clamp(&mut self, operands: &[syntax::Expr], line: u32) -> Lowered<Expr> {
        let [a, low, high] = self.scalars(operands)?.map(|operand| self.fixed(operand));
        let in_order = low.clone().binary(BinaryOp::Le, high.clone());
        self.fault_if(in_order.unary(UnaryOp::Not), FaultKind::Assertion, line);
        let capped = Expr::select(a.clone().binary(BinaryOp::Gt, high.clone()), high, a.clone());
        Ok(Expr::select(a.binary(BinaryOp::Lt, low.clone()), low, capped))
    }

    /// The wrapped result overflowed if it lies on the wrong side of the left operand.
    fn saturating(&mut self, op: BinaryOp, operands: &[syntax::Expr]) -> Lowered<Expr> {
        let [a, b] = self.scalars(operands)?.map(|operand| self.fixed(operand));
        let ty = a.ty;
        let (least, greatest) = ty.bounds();
        let wrapped = self.fixed(a.clone().binary(op, b.clone()));
        let limited = |upwards: bool| {
            let (wrong, limit) =
                if upwards { (BinaryOp::Lt, greatest) } else { (BinaryOp::Gt, least) };
            let overflowed = wrapped.clone().binary(wrong, a.clone());
            Expr::select(overflowed, Expr::constant(ty, limit as u64), wrapped.clone())
        };
        let adds = op == BinaryOp::Add;
        if !ty.is_signed() {
            return Ok(limited(adds));
        }
        let negative = b.binary(BinaryOp::Lt, Expr::constant(ty, 0));
        Ok(Expr::select(negative, limited(!adds), limited(adds)))
    }
}
