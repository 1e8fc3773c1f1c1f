//! Lowers patterns: first a test of the value, and then its bindings.

use super::model::{Lowered, Place, Value, field, unsupported};
use super::{Binding, Lowering};
use crate::expr::Expr;
use crate::ops::BinaryOp;
use crate::scalar::ScalarType;
use crate::syntax::{self, Pattern};

impl Lowering {
    pub(super) fn declare(
        &mut self,
        pattern: &Pattern,
        value: Option<&syntax::Expr>,
    ) -> Lowered<Value> {
        match (value, pattern) {
            (Some(value), _) => self.value(value).and_then(|value| self.bind(pattern, value))?,
            (None, Pattern::Bind(local, _)) => {
                self.frame.locals.insert(local.id, Binding::Pending(local.name));
            }
            (None, _) => return unsupported("a pattern without a value"),
        }
        Ok(Value::UNIT)
    }

    /// Whether `value` matches. If it does, the pattern's variables are bound.
    pub(super) fn matches(&mut self, pattern: &Pattern, value: &syntax::Expr) -> Lowered<Expr> {
        let value = self.value(value).and_then(|value| self.settle(value))?;
        let holds = self.test(pattern, &value)?;
        if holds.as_constant() == Some(0) {
            // Code that never runs may still name the variables.
            return self.nested(|lowering| lowering.bind(pattern, value)).map(|_| holds);
        }
        self.short_circuit(holds, true, |lowering| {
            lowering.bind(pattern, value).map(|()| Expr::truth(true))
        })
    }

    pub(super) fn bind(&mut self, pattern: &Pattern, value: Value) -> Lowered<()> {
        match pattern {
            Pattern::Wild | Pattern::Range(..) | Pattern::Or(_) => {}
            Pattern::Bind(local, inner) => {
                let place = self.hold(local.name, value, local.mutable)?;
                if !matches!(**inner, Pattern::Wild) {
                    self.read(place.clone()).and_then(|copy| self.bind(inner, copy))?;
                }
                self.frame.locals.insert(local.id, Binding::Bound(place));
            }
            _ => {
                for (i, inner) in parts(pattern).into_iter().enumerate() {
                    self.part(pattern, i, &value).and_then(|part| self.bind(inner, part))?;
                }
            }
        }
        Ok(())
    }

    fn test(&mut self, pattern: &Pattern, value: &Value) -> Lowered<Expr> {
        match pattern {
            Pattern::Wild => Ok(Expr::truth(true)),
            Pattern::Bind(_, inner) => self.test(inner, value),
            Pattern::Range(low, high) => {
                let scalar = self.operand(value.clone())?;
                Ok(within(self.fixed(scalar), *low, *high))
            }
            Pattern::Or(choices) => choices.iter().try_fold(Expr::truth(false), |any, choice| {
                self.short_circuit(any, false, |lowering| lowering.test(choice, value))
            }),
            _ => {
                let has_len = |len: &Expr, elements: &[Pattern]| {
                    len.clone().binary(BinaryOp::Eq, Expr::index(elements.len()))
                };
                let mut all = match (pattern, value) {
                    (Pattern::Elements(all), Value::Ref(to)) => {
                        has_len(&to.clone().sequence()?.len, all)
                    }
                    (Pattern::Elements(all), Value::Array(array)) => has_len(&array.len, all),
                    _ => Expr::truth(true),
                };
                for (i, inner) in parts(pattern).into_iter().enumerate() {
                    all = self.short_circuit(all, true, |lowering| {
                        lowering
                            .part(pattern, i, value)
                            .and_then(|part| lowering.test(inner, &part))
                    })?;
                }
                Ok(all)
            }
        }
    }

    /// What the `i`th of a pattern's parts is matched against. A part of something borrowed is
    /// borrowed too.
    fn part(&mut self, pattern: &Pattern, i: usize, value: &Value) -> Lowered<Value> {
        let index = Expr::index(i);
        match (pattern, value.clone()) {
            (Pattern::Fields(names), Value::Record(fields)) => field(&fields, names[i].0),
            (Pattern::Elements(_), Value::Array(array)) => self.read(array.at(&index)),
            (Pattern::Elements(_), Value::Ref(to)) => Ok(Value::Ref(to.sequence()?.at(&index))),
            (Pattern::Deref(_), Value::Ref(to)) => self.read(to),
            (Pattern::Coerced(_), Value::Ref(to)) => Ok(Value::Ref(to.target())),
            (Pattern::Fields(names), Value::Ref(to)) => match to.target() {
                Place::Record(fields) => field(&fields, names[i].0).map(Value::Ref),
                _ => unsupported("this pattern"),
            },
            _ => unsupported("this pattern"),
        }
    }
}

fn parts(pattern: &Pattern) -> Vec<&Pattern> {
    match pattern {
        Pattern::Fields(fields) => fields.iter().map(|(_, inner)| inner).collect(),
        Pattern::Elements(elements) => elements.iter().collect(),
        Pattern::Deref(inner) | Pattern::Coerced(inner) => vec![inner],
        Pattern::Wild | Pattern::Bind(..) | Pattern::Range(..) | Pattern::Or(_) => Vec::new(),
    }
}

fn within(scalar: Expr, low: i128, high: i128) -> Expr {
    let (least, greatest) = scalar.ty.bounds();
    let compare = |op: BinaryOp, limit: i128| {
        scalar.clone().binary(op, Expr::constant(scalar.ty, limit as u64))
    };
    match (low, high) {
        (1, 1) if scalar.ty == ScalarType::Bool => scalar,
        (0, 0) if scalar.ty == ScalarType::Bool => scalar.not(),
        _ if low == high => compare(BinaryOp::Eq, low),
        _ if low <= least => compare(BinaryOp::Le, high.min(greatest)),
        _ if high >= greatest => compare(BinaryOp::Ge, low),
        _ => compare(BinaryOp::Ge, low).binary(BinaryOp::BitAnd, compare(BinaryOp::Le, high)),
    }
}
