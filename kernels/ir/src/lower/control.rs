//! Lowers blocks, branches, loops and calls.

use super::{Frame, Join, LowerError, Lowered, Lowering, Place, Stop, Value, unsupported};
use crate::kernel::{BinaryOp, Expr, ExprKind, FaultKind, Label, Stmt, UnaryOp};
use crate::scalar::ScalarType;
use crate::syntax::{self, Callee, Function, Local, Target};

/// Calls nested deeper than this are taken to be recursion.
const MAX_CALL_DEPTH: usize = 32;

impl Lowering {
    pub(super) fn block(
        &mut self,
        statements: &[syntax::Expr],
        value: Option<&syntax::Expr>,
    ) -> Lowered<Value> {
        for statement in statements {
            self.value(statement)?;
        }
        value.map_or(Ok(Value::Unit), |value| self.value(value))
    }

    pub(super) fn assert(&mut self, condition: &syntax::Expr, line: u32) -> Lowered<Value> {
        let failed = self.scalar(condition)?.unary(UnaryOp::Not);
        self.fault_if(failed, FaultKind::Assertion, line);
        Ok(Value::Unit)
    }

    pub(super) fn branch(
        &mut self,
        [condition, then, otherwise]: &[syntax::Expr; 3],
    ) -> Lowered<Value> {
        let condition = self.scalar(condition)?;
        let mut join = Join::default();
        let mut arm = |body: &syntax::Expr| {
            self.nested(|lowering| {
                let value = lowering.value(body)?;
                lowering.arrive(&mut join, value)
            })
        };
        let ((then, _), (otherwise, _)) = (arm(then)?, arm(otherwise)?);
        self.statements.push(Stmt::If(condition, then, otherwise));
        self.after(join)
    }

    /// `a && b` if `go_on_if` is true, and `a || b` if it is false.
    pub(super) fn short_circuit(
        &mut self,
        [a, b]: &[syntax::Expr; 2],
        go_on_if: bool,
    ) -> Lowered<Expr> {
        let a = self.scalar(a)?;
        let (mut steps, b) = self.nested(|lowering| lowering.scalar(b))?;
        if let (true, Some(b)) = (steps.is_empty(), &b) {
            let op = if go_on_if { BinaryOp::BitAnd } else { BinaryOp::BitOr };
            return Ok(a.binary(op, b.clone()));
        }
        let var = self.define("holds", a, true);
        steps.extend(b.map(|b| Stmt::Assign(var, b)));
        let result = self.kernel.read(var);
        let go_on = if go_on_if { result.clone() } else { result.clone().unary(UnaryOp::Not) };
        self.statements.push(Stmt::If(go_on, steps, Vec::new()));
        Ok(result)
    }

    /// A block that `break`, or with no target `return`, can leave.
    pub(super) fn labelled(
        &mut self,
        target: Option<Target>,
        body: &syntax::Expr,
    ) -> Lowered<Value> {
        let (label, mut steps, value, mut join) = self.enclose(target, |l, _| l.value(body))?;
        if !join.reached {
            self.statements.append(&mut steps);
            return value.ok_or(Stop::Diverged);
        }
        if let Some(value) = value {
            steps.append(&mut self.nested(|lowering| lowering.arrive(&mut join, value))?.0);
        }
        self.statements.push(Stmt::Block(label, steps));
        self.after(join)
    }

    pub(super) fn repeat_until_left(
        &mut self,
        target: Target,
        round: impl FnOnce(&mut Self, Label) -> Lowered<Value>,
    ) -> Lowered<Value> {
        let (label, steps, _, join) = self.enclose(Some(target), round)?;
        self.statements.push(Stmt::Loop(label, steps));
        self.after(join)
    }

    /// A `for` over a range. The counter advances before the body, where `continue` cannot skip it.
    pub(super) fn count(
        &mut self,
        target: Target,
        local: Local,
        inclusive: bool,
        [start, end, body]: &[syntax::Expr; 3],
    ) -> Lowered<Value> {
        let start = self.scalar(start)?;
        let counter = self.define("next", start, true);
        let next = self.kernel.read(counter);
        let end = self.scalar(end)?;
        let end = self.fixed(end);
        let compare = |op: BinaryOp| next.clone().binary(op, end.clone());
        // An inclusive range may end at its type's greatest value, past which the counter wraps.
        let done = inclusive.then(|| self.define("done", compare(BinaryOp::Gt), true));
        self.repeat_until_left(target, |lowering, label| {
            let finished = done.map_or(compare(BinaryOp::Ge), |done| lowering.kernel.read(done));
            lowering.statements.push(Stmt::when(finished, Stmt::Break(label)));
            lowering.exit(Some(target))?.1.reached = true;
            lowering.bind(local, Value::Scalar(next.clone()))?;
            lowering.statements.extend(done.map(|done| Stmt::Assign(done, compare(BinaryOp::Ge))));
            let following = next.clone().binary(BinaryOp::Add, Expr::constant(next.ty, 1));
            lowering.statements.push(Stmt::Assign(counter, following));
            lowering.value(body)
        })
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

    pub(super) fn call(&mut self, callee: &Callee, arguments: &[syntax::Expr]) -> Lowered<Value> {
        let arguments = self.values(arguments)?;
        match callee {
            Callee::Function(source) => self.inline(&source(), arguments),
            Callee::Geometry(what, axis) => Ok(Value::Scalar(Expr {
                ty: ScalarType::U64,
                kind: ExprKind::Geometry(*what, *axis),
            })),
            Callee::Barrier => {
                self.statements.push(Stmt::Barrier);
                Ok(Value::Unit)
            }
            Callee::Shared(element, len) => Ok(self.shared(element, *len)),
        }
    }

    pub(super) fn inline(&mut self, function: &Function, arguments: Vec<Value>) -> Lowered<Value> {
        if self.depth == MAX_CALL_DEPTH {
            return Err(Stop::Invalid(LowerError::Recursion(self.frame.name)));
        }
        let frame = Frame { name: function.name, file: function.file, ..Frame::default() };
        let caller = std::mem::replace(&mut self.frame, frame);
        self.depth += 1;
        let mut params = function.params.iter().zip(arguments);
        let result = params
            .try_for_each(|(local, value)| self.bind(*local, value))
            .and_then(|()| self.labelled(None, &function.body));
        self.depth -= 1;
        self.frame = caller;
        result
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

    /// Brings `value` to where the ways out of a construct meet.
    fn arrive(&mut self, join: &mut Join, value: Value) -> Lowered<()> {
        join.reached = true;
        if matches!(value, Value::Unit) {
            return Ok(());
        }
        let place = match join.result.take() {
            Some(place) => place,
            None => self.place_for("result", &value)?,
        };
        self.write(join.result.insert(place), value)
    }

    fn after(&mut self, join: Join) -> Lowered<Value> {
        match join.result {
            Some(Place::Sequence(sequence)) => Ok(Value::Array(sequence)),
            Some(place) => self.read(place),
            None if join.reached => Ok(Value::Unit),
            None => Err(Stop::Diverged),
        }
    }
}
