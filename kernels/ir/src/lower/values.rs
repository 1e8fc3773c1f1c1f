//! Lowers expressions to values.

use super::Lowering;
use super::control::Destination;
use super::model::{Callable, Kind, Lowered, Place, Stop, Value, find};
use crate::expr::Expr;
use crate::fault::FaultKind;
use crate::syntax::{Callee, CalleeId, Expr as E, Intrinsic, Operation, Operator};

impl Lowering {
    pub(super) fn value(&mut self, expr: &'static E) -> Lowered<Value> {
        let value = match expr {
            E::At(line, inner) => return self.on_line(*line, |lowering| lowering.value(inner)),
            E::Constant(id) => self.constant(*id),
            E::Function(callee) => {
                Ok(Value::callable(Callable::Function(self.callee(*callee), None), Vec::new()))
            }
            E::Local(id) => self.place(expr, false).and_then(|place| self.use_local(*id, place)),
            E::Index(..) | E::Field(..) | E::Deref(_) => {
                self.place(expr, false).and_then(|place| self.read(place))
            }
            E::Coerced(ty, inner) => self.value(inner).and_then(|value| self.coerce(value, *ty)),
            E::Borrow(operand, mutable) => self.place(operand, *mutable).map(Value::reference),
            E::Operations(first, operations) => self.operations(first, operations),
            E::Array(elements) => self.values(*elements).and_then(|all| self.array(all)),
            E::Repeat(element, len) => {
                let element = self.value(element).map(|element| self.settle(element))?;
                let len = self.constant_bits(*len)? as usize;
                self.array_from(len, |_, _| Ok(element.clone()))
            }
            E::Record { path, fields, rest } => self.record(*path, fields, *rest),
            E::Closure(closure) => self.closure(closure),
            E::Call(callee, arguments) => {
                self.values(*arguments).and_then(|all| self.call(self.callee(*callee), all))
            }
            E::Method(callee, receiver, arguments) => self.method(*callee, receiver, arguments),
            E::CallValue(function, arguments) => self.call_expression(function, arguments),
            E::Let(pattern, value) => self.declare(pattern, *value),
            E::Matches(pattern, value) => self.condition(pattern, value).map(Value::Scalar),
            E::Assign(operands) => self.assign(operands),
            E::Update { operands, callee, primitive } => self.update(operands, *callee, *primitive),
            E::Try(operand, convert) => self.propagate(operand, *convert),
            E::Panic => {
                let fault = self.fault(FaultKind::Assertion, None, false);
                self.statements.push(fault);
                Err(Stop::Diverged)
            }
            E::PanicWith(format, arguments) => self.panic(*format, arguments),
            E::Print(channel, format, arguments) => self.print(*channel, *format, arguments),
            E::Block(statements, value) => self.block(statements, *value),
            E::Labelled(target, body) => {
                self.labelled(Destination::Past(*target), |lowering| lowering.value(body))
            }
            E::If(arms, otherwise) => self.choose(
                arms.len() + 1,
                |it, i| arms.get(i).map_or(Ok(Expr::truth(true)), |[test, _]| it.scalar(test)),
                |it, i| it.value(arms.get(i).map_or(otherwise, |[_, body]| body)),
            ),
            E::Match(subject, arms) => self.match_arms(subject, arms),
            E::Loop(repeat) => self.endless(repeat),
            E::Iteration(repeat, ends) => self.iteration(repeat, *ends),
            E::For { pattern, values, callee, round } => {
                self.for_loop(pattern, values, *callee, round)
            }
            E::Break(target, value) => {
                self.value(value).and_then(|value| self.leave(Destination::Past(*target), value))
            }
            E::Return(value) => {
                self.value(value).and_then(|value| self.leave(Destination::Return, value))
            }
            E::Continue(target) => self.next_round(*target),
        };
        value.map(|value| self.checked(value))
    }

    pub(super) fn is_used_once(&self, local: usize) -> bool {
        self.frame().instance.function.code.used_once.binary_search(&local).is_ok()
    }

    /// The value of a variable, which moves if this is its only use.
    pub(super) fn use_local(&mut self, local: usize, place: Place) -> Lowered<Value> {
        if self.is_used_once(local) { self.take(place) } else { self.read(place) }
    }

    /// Lowers arguments or elements, keeping each from seeing what later ones change.
    pub(super) fn values(
        &mut self,
        exprs: impl IntoIterator<Item = &'static E>,
    ) -> Lowered<Vec<Value>> {
        let exprs = Vec::from_iter(exprs);
        let last_writer = exprs.iter().skip(1).rposition(|expr| self.may_write(expr));
        let lower = |(i, expr): (usize, &&'static E)| {
            let value = self.value(expr)?;
            Ok(if last_writer.is_some_and(|last| i <= last) { self.settle(value) } else { value })
        };
        exprs.iter().enumerate().map(lower).collect()
    }

    fn record(
        &mut self,
        path: Option<(CalleeId, &'static str)>,
        fields: &'static [(&'static str, E)],
        rest: Option<&'static E>,
    ) -> Lowered<Value> {
        let mut values = self.values(fields.iter().map(|(_, expr)| expr).chain(rest))?;
        let (variants, name) = match path.map(|(callee, name)| (self.callee(callee), name)) {
            Some((Callee::Intrinsic(Intrinsic::Construct(variants)), name)) => (variants, name),
            Some((function, _)) => return self.call(function, values),
            None => (&[][..], ""),
        };
        let others = values.pop_if(|_| rest.is_some());
        let mut fields = Vec::from_iter(fields.iter().map(|(name, _)| *name).zip(values));
        if let Some(Value::Record(_, mut others)) = others {
            others.retain(|(name, _)| find(&fields, name).is_none());
            fields.append(&mut others);
        }
        match variants {
            [] => Ok(Value::Record(Kind::Struct, fields)),
            _ => Value::variant(variants, name, fields),
        }
    }

    /// Whether evaluating `expr` may change a variable or memory. It errs towards yes.
    pub(super) fn may_write(&self, expr: &E) -> bool {
        let writes = |callee: CalleeId| {
            self.callee(callee).intrinsic().is_none_or(|it| {
                !it.is_arithmetic()
                    && !matches!(it, Intrinsic::Geometry(_) | Intrinsic::Len | Intrinsic::Index)
            })
        };
        let any = |exprs: &[E]| exprs.iter().any(|expr| self.may_write(expr));
        match expr {
            E::Constant(_) | E::Function(_) | E::Local(_) | E::Closure(_) => false,
            E::At(_, a) | E::Coerced(_, a) | E::Field(a, _) | E::Borrow(a, _) | E::Deref(a) => {
                self.may_write(a)
            }
            E::Operations(first, operations) => {
                self.may_write(first)
                    || operations.iter().any(|Operation { operator, right, .. }| match operator {
                        Operator::Arithmetic(id) | Operator::Comparison(id) if writes(*id) => true,
                        _ => self.may_write(right),
                    })
            }
            E::Index(operands, callee, _) => writes(*callee) || any(*operands),
            E::Call(callee, arguments) => writes(*callee) || any(arguments),
            E::Method(callee, receiver, arguments) => {
                writes(*callee) || self.may_write(receiver) || any(arguments)
            }
            E::Record { path: None, fields, .. } => fields.iter().any(|it| self.may_write(&it.1)),
            _ => true,
        }
    }
}
