//! Lowers choices between several arms, and the conditions that make them.

use super::Lowering;
use super::control::Join;
use super::model::{Kind, Lowered, Place, Stop, Value, find};
use crate::expr::Expr;
use crate::ops::BinaryOp;
use crate::scalar::ScalarType;
use crate::stmt::Stmt;
use crate::types::TAG;

/// The most arms that are nested in one another. Compilers limit the depth of blocks and expressions.
const MAX_NESTED_ARMS: usize = 12;

/// Statements, and the value that they give if control reaches their end.
pub(super) type Body = (Vec<Stmt>, Option<Value>);

/// An arm that is taken under a condition.
struct Arm {
    /// What runs before the condition is tested, if no earlier arm was taken.
    setup: Vec<Stmt>,
    condition: Expr,
    body: Body,
}

/// Whether an enum with this tag is its variant at `index`.
pub(super) fn is_variant(tag: Expr, index: usize) -> Expr {
    match (tag.ty, index) {
        (ScalarType::Bool, 0) => tag.not(),
        (ScalarType::Bool, _) => tag,
        (ty, _) => tag.binary(BinaryOp::Eq, Expr::constant(ty, index as u64)),
    }
}

impl Lowering {
    pub(super) fn tag(&mut self, enumeration: &Place) -> Lowered<Expr> {
        let tag = self.field(enumeration, TAG)?;
        self.operand(Value::reference(tag))
    }

    /// The value of `body` for the first of `count` arms whose `test` holds, as one of them does.
    pub(super) fn choose(
        &mut self,
        count: usize,
        mut test: impl FnMut(&mut Self, usize) -> Lowered<Expr>,
        mut body: impl FnMut(&mut Self, usize) -> Lowered<Value>,
    ) -> Lowered<Value> {
        let (mut arms, mut last): (_, Body) = (Vec::new(), (Vec::new(), None));
        for i in 0..count {
            let (mut setup, condition) = self.nested(|lowering| test(lowering, i))?;
            if arms.is_empty() { &mut self.statements } else { &mut last.0 }.append(&mut setup);
            let Some(condition) = condition else { break };
            match condition.as_constant() {
                Some(0) => {}
                Some(_) if arms.is_empty() => return body(self, i),
                Some(_) => {
                    let (mut steps, value) = self.nested(|lowering| body(lowering, i))?;
                    last.0.append(&mut steps);
                    last.1 = value;
                    break;
                }
                None => {
                    let body = self.nested(|lowering| body(lowering, i))?;
                    arms.push(Arm { setup: std::mem::take(&mut last.0), condition, body });
                }
            }
        }
        if arms.iter().map(|arm| &arm.body).chain([&last]).filter(|it| it.1.is_some()).count() <= 1
        {
            return self.guard_clauses(arms, last);
        }
        match self.selection(&arms, &last) {
            Some(value) => Ok(value),
            None => self.join_arms(arms, last),
        }
    }

    /// All arms but one leave, so that one needs no block, and its value no variable.
    fn guard_clauses(&mut self, arms: Vec<Arm>, last: Body) -> Lowered<Value> {
        let mut arms = arms.into_iter();
        while let Some(Arm { mut setup, condition, body: (mut steps, value) }) = arms.next() {
            self.statements.append(&mut setup);
            let Some(value) = value else {
                self.statements.push(Stmt::If(condition, steps, Vec::new()));
                continue;
            };
            let (others, _) = self.nested(|it| it.guard_clauses(arms.collect(), last))?;
            self.statements.push(Stmt::If(condition.not(), others, Vec::new()));
            self.statements.append(&mut steps);
            return Ok(value);
        }
        self.statements.extend(last.0);
        last.1.ok_or(Stop::Diverged)
    }

    /// The value as an expression, if every arm's can be computed whether or not it is taken.
    fn selection(&mut self, arms: &[Arm], last: &Body) -> Option<Value> {
        let pure = |(steps, value): &Body| {
            value.clone().filter(|it| steps.is_empty() && !any_scalar(it, Expr::loads))
        };
        (arms.len() <= MAX_NESTED_ARMS && arms.iter().all(|arm| arm.setup.is_empty()))
            .then_some(())?;
        match (arms, pure(last)?) {
            (_, last @ Value::Scalar(_)) => arms
                .iter()
                .rev()
                .try_fold(last, |rest, arm| select(&arm.condition, pure(&arm.body)?, rest)),
            // The fields of a variant would be computed whether or not it is chosen.
            ([only], last) if !any_scalar(&last, Expr::is_slow) => {
                let first = pure(&only.body).filter(|it| !any_scalar(it, Expr::is_slow))?;
                select(&only.condition, first.clone(), last.clone())?;
                select(&self.fixed(only.condition.clone()), first, last)
            }
            _ => None,
        }
    }

    fn join_arms(&mut self, arms: Vec<Arm>, last: Body) -> Lowered<Value> {
        let (mut join, mut finished) = (Join::default(), Vec::new());
        for Arm { setup, condition, body } in arms {
            finished.push((setup, condition, self.finish(body, &mut join)?));
        }
        let mut rest = self.finish(last, &mut join)?;
        self.before(&join);
        if finished.len() <= MAX_NESTED_ARMS {
            for (mut setup, condition, steps) in finished.into_iter().rev() {
                setup.push(match steps.is_empty() {
                    true => Stmt::If(condition.not(), rest, steps),
                    false => Stmt::If(condition, steps, rest),
                });
                rest = setup;
            }
            self.statements.append(&mut rest);
        } else {
            let (label, mut block) = (self.kernel.new_label(), Vec::new());
            for (setup, condition, mut steps) in finished {
                steps.push(Stmt::Break(label));
                block.extend(setup.into_iter().chain([Stmt::If(condition, steps, Vec::new())]));
            }
            block.append(&mut rest);
            self.statements.push(Stmt::Block(label, block));
        }
        self.after(join)
    }

    /// `a && b` if `go_on_if` is true, and `a || b` if it is false. What `b` binds stays in scope.
    pub(super) fn short_circuit(
        &mut self,
        a: Expr,
        go_on_if: bool,
        b: impl FnOnce(&mut Self) -> Lowered<Expr>,
    ) -> Lowered<Expr> {
        if let Some(holds) = a.as_constant() {
            return if (holds != 0) == go_on_if { b(self) } else { Ok(a) };
        }
        let (steps, b) = self.nested(b)?;
        if let Some(b) = b.clone().filter(|b| steps.is_empty() && !b.loads()) {
            let both = a.binary(if go_on_if { BinaryOp::BitAnd } else { BinaryOp::BitOr }, b);
            return Ok(self.shallow(both));
        }
        let var = self.define("holds", a, true);
        let steps = steps.into_iter().chain(b.map(|b| Stmt::Assign(var, b)));
        let result = self.kernel.read(var);
        let go_on = if go_on_if { result.clone() } else { result.clone().not() };
        self.statements.push(Stmt::If(go_on, steps.collect(), Vec::new()));
        Ok(result)
    }
}

fn any_scalar(value: &Value, test: fn(&Expr) -> bool) -> bool {
    match value {
        Value::Scalar(scalar) => test(scalar),
        Value::Record(_, fields) => fields.iter().any(|(_, part)| any_scalar(part, test)),
        Value::Array { .. } | Value::Ref(_) => false,
    }
}

/// `then` or `otherwise` without a branch, if they differ only in their scalars and their variants.
fn select(condition: &Expr, then: Value, otherwise: Value) -> Option<Value> {
    match (then, otherwise) {
        (Value::Scalar(a), Value::Scalar(b)) => {
            Some(Value::Scalar(Expr::select(condition.clone(), a, b)))
        }
        (Value::Record(kind @ (Kind::Struct | Kind::Enum(_)), a), Value::Record(_, b)) => {
            let only_in_b = b.iter().filter(|(name, _)| find(&a, name).is_none()).cloned();
            let only_in_b = Vec::from_iter(only_in_b);
            let either = |(name, part): (&'static str, Value)| match find(&b, name) {
                Some(other) => Some((name, select(condition, part, other.clone())?)),
                None => Some((name, part)),
            };
            let fields = a.into_iter().map(either).chain(only_in_b.into_iter().map(Some));
            Some(Value::Record(kind, fields.collect::<Option<_>>()?))
        }
        _ => None,
    }
}
