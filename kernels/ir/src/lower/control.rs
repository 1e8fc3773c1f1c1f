//! Lowers branches and jumps, and joins the values that they carry.

use super::model::{Lowered, Place, Stop, Value, each_field, unsupported};
use super::{Join, Lowering, UNNAMED};
use crate::expr::Expr;
use crate::ops::BinaryOp;
use crate::stmt::{Label, Repetition, Stmt};
use crate::syntax::{self, Target};

impl Lowering {
    pub(super) fn branch(
        &mut self,
        [condition, then, otherwise]: &[syntax::Expr; 3],
    ) -> Lowered<Value> {
        let condition = self.scalar(condition)?;
        if let Some(holds) = condition.as_constant() {
            return self.value(if holds != 0 { then } else { otherwise });
        }
        let then = self.nested(|lowering| lowering.value(then))?;
        let otherwise = self.nested(|lowering| lowering.value(otherwise))?;
        if let (Some(a), Some(b)) = (pure(&then), pure(&otherwise)) {
            return Ok(Value::Scalar(Expr::select(condition, a, b)));
        }
        let mut join = Join::default();
        let (then, otherwise) = (self.finish(then, &mut join)?, self.finish(otherwise, &mut join)?);
        self.statements.push(if then.is_empty() {
            Stmt::If(condition.not(), otherwise, then)
        } else {
            Stmt::If(condition, then, otherwise)
        });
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
            return Ok(a.binary(if go_on_if { BinaryOp::BitAnd } else { BinaryOp::BitOr }, b));
        }
        let var = self.define("holds", a, true);
        let steps = steps.into_iter().map(Stmt::hoisted).chain(b.map(|b| Stmt::Assign(var, b)));
        let result = self.kernel.read(var);
        let go_on = if go_on_if { result.clone() } else { result.clone().not() };
        self.statements.push(Stmt::If(go_on, steps.collect(), Vec::new()));
        Ok(result)
    }

    /// A block that `break`, or with no target `return`, can leave.
    pub(super) fn labelled(
        &mut self,
        target: Option<Target>,
        body: &syntax::Expr,
    ) -> Lowered<Value> {
        let (label, mut steps, value, mut join) = self.enclose(target, |l, _| l.value(body))?;
        if join.result.is_none() {
            self.statements.append(&mut steps);
            return value.ok_or(Stop::Diverged);
        }
        let steps = self.finish((steps, value), &mut join)?;
        self.statements.push(Stmt::Block(label, steps));
        self.after(join)
    }

    pub(super) fn repeat_until_left(
        &mut self,
        target: Target,
        repetition: Repetition,
        round: impl FnOnce(&mut Self, Label) -> Lowered<Value>,
    ) -> Lowered<Value> {
        self.loops += 1;
        let (label, steps, _, join) = self.enclose(Some(target), round)?;
        self.loops -= 1;
        self.statements.push(Stmt::Loop(label, repetition, steps));
        if repetition.counted { Ok(Value::UNIT) } else { self.after(join) }
    }

    pub(super) fn leave(&mut self, target: Option<Target>, value: &syntax::Expr) -> Lowered<Value> {
        let value = self.value(value)?;
        let mut join = std::mem::take(self.exit(target)?.1);
        self.arrive(&mut join, value)?;
        let (label, slot) = self.exit(target)?;
        *slot = join;
        self.statements.push(Stmt::Break(label));
        Err(Stop::Diverged)
    }

    pub(super) fn next_round(&mut self, target: Target) -> Lowered<Value> {
        let (label, _) = self.exit(Some(target))?;
        self.statements.push(Stmt::Continue(label));
        Err(Stop::Diverged)
    }

    /// Lowers `body` as something that can be left by naming `target`.
    fn enclose(
        &mut self,
        target: Option<Target>,
        body: impl FnOnce(&mut Self, Label) -> Lowered<Value>,
    ) -> Lowered<(Label, Vec<Stmt>, Option<Value>, Join)> {
        let label = self.kernel.new_label();
        self.frame.exits.push((target, label, Join::default()));
        let (steps, value) = self.nested(|lowering| body(lowering, label))?;
        let join = self.frame.exits.pop().map(|(_, _, join)| join).unwrap_or_default();
        Ok((label, steps, value, join))
    }

    fn exit(&mut self, target: Option<Target>) -> Lowered<(Label, &mut Join)> {
        match self.frame.exits.iter_mut().rfind(|(known, ..)| *known == target) {
            Some((_, label, join)) => Ok((*label, join)),
            None => unsupported("leaving a loop from outside it"),
        }
    }

    /// Ends a list of statements by bringing its value, if control gets that far, to `join`.
    pub(super) fn finish(
        &mut self,
        (mut steps, value): (Vec<Stmt>, Option<Value>),
        join: &mut Join,
    ) -> Lowered<Vec<Stmt>> {
        if let Some(value) = value {
            steps.append(&mut self.nested(|lowering| lowering.arrive(join, value))?.0);
        }
        Ok(steps)
    }

    fn arrive(&mut self, join: &mut Join, value: Value) -> Lowered<()> {
        // The macros let a reference get here only if it is discarded.
        let value = if value.ty().is_ok() { value } else { Value::UNIT };
        let place = match join.result.take() {
            Some(place) => place,
            None => self.variable(UNNAMED, &value.ty()?),
        };
        self.write(join.result.insert(place).clone(), value)
    }

    pub(super) fn after(&mut self, join: Join) -> Lowered<Value> {
        join.result.map_or(Err(Stop::Diverged), |place| self.take(place))
    }

    /// The value of a place that nothing else refers to, so that its arrays need no copy.
    fn take(&mut self, place: Place) -> Lowered<Value> {
        match place {
            Place::Sequence(array) => Ok(Value::Array(array)),
            Place::Record(fields) => {
                each_field(fields, |_, part| self.take(part)).map(Value::Record)
            }
            scalar => self.read(scalar),
        }
    }
}

/// The scalar that an arm gives, if it can be computed whether or not the arm is taken.
fn pure((steps, value): &(Vec<Stmt>, Option<Value>)) -> Option<Expr> {
    match value {
        Some(Value::Scalar(scalar)) if steps.is_empty() && !scalar.loads() => Some(scalar.clone()),
        _ => None,
    }
}
