//! Lowers operators and methods to the IR's few operations, with the checks that Rust makes.

use super::{Lowered, Lowering, Place, unsupported};
use crate::kernel::{BinaryOp, Expr, ExprKind, FaultKind, Stmt, UnaryOp};
use crate::scalar::ScalarType;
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
        let mut unary = |op: UnaryOp| self.operands(method, operands).map(|[a]| a.unary(op));
        let op = match (method, operands) {
            (Method::WrappingNeg, _) => return unary(UnaryOp::Neg),
            (Method::Sqrt, _) => return unary(UnaryOp::Sqrt),
            (Method::Floor, _) => return unary(UnaryOp::Floor),
            (Method::Ceil, _) => return unary(UnaryOp::Ceil),
            (Method::Len, [sequence]) => return Ok(self.sequence(sequence)?.len),
            (Method::IsEmpty, [sequence]) => {
                return Ok(self.sequence(sequence)?.len.binary(BinaryOp::Eq, Expr::index(0)));
            }
            (Method::FetchAdd, [atomic, value]) => return self.fetch_add(atomic, value),
            (Method::Len | Method::IsEmpty | Method::FetchAdd, _) => {
                return unsupported("this number of arguments");
            }
            (Method::Abs, _) => return self.operands(method, operands).map(|[a]| self.abs(a)),
            (Method::Clamp, _) => {
                return self.operands(method, operands).map(|all| self.clamp(all, line));
            }
            (Method::MulAdd, _) => {
                let all: [Expr; 3] = self.operands(method, operands)?;
                return Ok(Expr { ty: all[0].ty, kind: ExprKind::MulAdd(Box::new(all)) });
            }
            (Method::Min, _) => BinaryOp::Min,
            (Method::Max, _) => BinaryOp::Max,
            (Method::WrappingAdd | Method::SaturatingAdd, _) => BinaryOp::Add,
            (Method::WrappingSub | Method::SaturatingSub, _) => BinaryOp::Sub,
            (Method::WrappingMul, _) => BinaryOp::Mul,
            (Method::WrappingShl, _) => BinaryOp::Shl,
            (Method::WrappingShr, _) => BinaryOp::Shr,
        };
        let [a, b] = self.operands(method, operands)?;
        let saturates = matches!(method, Method::SaturatingAdd | Method::SaturatingSub);
        Ok(if saturates { self.saturating(op, [a, b]) } else { a.binary(op, b) })
    }

    /// The receiver and arguments of a method. A trait may give a number a method that Rust's own
    /// type of number lacks, under a name that kernels know, and that must not be taken for it.
    fn operands<const N: usize>(
        &mut self,
        method: Method,
        operands: &[syntax::Expr],
    ) -> Lowered<[Expr; N]> {
        let operands: [Expr; N] = self.scalars(operands)?;
        let is_rusts = operands.first().is_some_and(|Expr { ty, .. }| match method {
            Method::Min | Method::Max | Method::Clamp => true,
            Method::Abs => ty.is_float() || ty.is_signed(),
            Method::Sqrt | Method::Floor | Method::Ceil | Method::MulAdd => ty.is_float(),
            _ => !ty.is_float() && *ty != ScalarType::Bool,
        });
        if is_rusts { Ok(operands) } else { unsupported("methods that a trait adds to a number") }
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

    fn abs(&mut self, a: Expr) -> Expr {
        if a.ty.is_float() {
            return a.unary(UnaryOp::Abs);
        }
        let a = self.fixed(a);
        a.clone().binary(BinaryOp::Max, a.unary(UnaryOp::Neg))
    }

    /// Comparisons rather than `min` and `max`, since a NaN must stay one.
    fn clamp(&mut self, operands: [Expr; 3], line: u32) -> Expr {
        let [a, low, high] = operands.map(|operand| self.fixed(operand));
        let in_order = low.clone().binary(BinaryOp::Le, high.clone());
        self.fault_if(in_order.unary(UnaryOp::Not), FaultKind::Assertion, line);
        let capped = Expr::select(a.clone().binary(BinaryOp::Gt, high.clone()), high, a.clone());
        Expr::select(a.binary(BinaryOp::Lt, low.clone()), low, capped)
    }

    /// The wrapped result overflowed if it lies on the wrong side of the left operand.
    fn saturating(&mut self, op: BinaryOp, operands: [Expr; 2]) -> Expr {
        let [a, b] = operands.map(|operand| self.fixed(operand));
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
            return limited(adds);
        }
        let negative = b.binary(BinaryOp::Lt, Expr::constant(ty, 0));
        Expr::select(negative, limited(!adds), limited(adds))
    }
}
