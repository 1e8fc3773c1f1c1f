//! Has operations done in 32 bits where their numbers fit, which GPUs do in half the time or less.

use super::Effect;
use super::tape::{Node, Op};
use super::walk::Walk;
use crate::expr::{Axis, Expr, ExprKind, Geometry};
use crate::ops::BinaryOp::{Add, BitAnd, BitOr, Div, Mul, Rem, Sub};
use crate::ops::UnaryOp::Within;
use crate::scalar::ScalarType::{Bool, I32, I64, U32, U64};

impl Walk<'_> {
    /// Only the first axis can have so many items that their ids do not fit.
    pub(super) fn narrow_ids(&mut self) {
        let [count, size] =
            [Geometry::GroupCount, Geometry::GroupSize].map(|what| Expr::geometry(what(Axis::X)));
        let size = self.kernel.group_size.map_or(size, |size| Expr::index(size[0] as usize));
        let operands = [&count, &size].map(|it| self.interval(it));
        let doubt = self.known.tape.add(U64, Op::Exceeds(I32, Some(Mul)), &operands);
        self.unless(doubt, Effect::NarrowsIds);
    }

    /// Narrows the comparisons and divisions of an expression. If it `is_address`, its arithmetic of 32 bits is marked
    /// as not wrapping too, so that a compiler can move constants out of it.
    pub(super) fn narrow(&mut self, expr: &mut Expr, is_address: bool) {
        if !self.narrows {
            return;
        }
        let (mut narrowed, mut doubts) = (expr.clone(), Vec::new());
        self.mark_parts(&mut narrowed, expr, is_address, &mut doubts);
        if !doubts.is_empty() {
            let doubt = self.known.tape.any_of(&doubts);
            *expr = Expr::select(self.claim(doubt), narrowed, expr.clone());
        }
    }

    /// Marks the parts of a copy of `original`, and lists what stands against each mark.
    fn mark_parts(
        &mut self,
        copy: &mut Expr,
        original: &Expr,
        is_address: bool,
        doubts: &mut Vec<Node>,
    ) {
        let facts = self.known.mark();
        for (part, unmarked) in copy.parts_mut().iter_mut().zip(original.parts()) {
            self.mark_parts(part, unmarked, is_address, doubts);
            // The right side matters only if the left has not decided the result.
            if let Some((op @ (BitAnd | BitOr), ..)) =
                original.as_binary().filter(|_| original.ty == Bool)
            {
                let left = self.value(unmarked);
                self.known.assume(left, op == BitAnd);
            }
        }
        self.known.rewind(facts);
        let (narrow, exact, operands) = match (&original.kind, original.parts()) {
            (ExprKind::Binary(op, _), [a, b])
                if op.is_comparison() && matches!(a.ty, U64 | I64) =>
            {
                (if a.ty == U64 { U32 } else { I32 }, None, [a, b])
            }
            (ExprKind::Binary(Div | Rem, _), [a, b])
                if a.ty == U64 && !b.as_constant().is_some_and(u64::is_power_of_two) =>
            {
                (U32, None, [a, b])
            }
            (ExprKind::Binary(op @ (Add | Sub | Mul), _), [a, b])
                if is_address && matches!(a.ty, U32 | I32) =>
            {
                (I32, Some(*op), [a, b])
            }
            (ExprKind::Cast(_), [a])
                if is_address && a.ty == U32 && original.ty == U64 && !a.loads() =>
            {
                (I32, None, [a, a])
            }
            _ => return,
        };
        let operands = operands.map(|it| self.interval(it));
        let doubt = self.known.tape.add(original.ty, Op::Exceeds(narrow, exact), &operands);
        if self.known.tape.varies(doubt) || self.known.tape.is_always_empty(doubt) {
            doubts.push(doubt);
            *copy = copy.clone().unary(Within(narrow));
        }
    }
}
