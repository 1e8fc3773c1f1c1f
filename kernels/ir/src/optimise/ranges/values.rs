//! Numbers the integers and conditions of a kernel, so that equal ones have one number.
//!
//! Sums and products are compared as polynomials. That makes `(row + 1) * n - row * n` the same as `n`.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::tape::Node;
use crate::ops::BinaryOp::{self, Add, BitAnd, BitOr, Eq, Ge, Gt, Le, Lt, Mul, Ne, Sub};
use crate::scalar::ScalarType;

/// The most terms in a polynomial, and the most factors in a term.
const MAX_TERMS: usize = 8;
const MAX_FACTORS: usize = 3;

/// What an item computes at one place in one round of the loops around it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Value(pub(super) usize);

/// How a value was first computed.
///
/// An origin names only values without which this one cannot be computed. The interval of a counter holds only within
/// its loop, and is empty if that has no round; it must not tell on `(i + n + 1) - i`, which `n + 1` equals elsewhere.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Origin {
    Constant(i128),
    /// Nothing is known but its interval, if that.
    Opaque(Option<Node>),
    Cast(Value),
    /// The negation of a condition.
    Not(Value),
    /// The only comparisons are `Lt` and `Eq`.
    Binary(BinaryOp, Value, Value),
    Select(Value, Value, Value),
    /// As the sum of its polynomial's terms.
    Terms,
}

/// A coefficient for each product of values. All wrap as their type does.
pub(super) type Polynomial = BTreeMap<Vec<Value>, u64>;

struct Definition {
    ty: ScalarType,
    origin: Origin,
    /// It has none if it is no sum or product.
    polynomial: Option<Polynomial>,
}

#[derive(Default)]
pub(super) struct Values {
    definitions: Vec<Definition>,
    by_origin: FxHashMap<(ScalarType, Origin), Value>,
    by_polynomial: FxHashMap<(ScalarType, Polynomial), Value>,
}

impl Values {
    pub(super) fn ty(&self, value: Value) -> ScalarType {
        self.definitions[value.0].ty
    }

    pub(super) fn origin(&self, value: Value) -> Origin {
        self.definitions[value.0].origin
    }

    pub(super) fn polynomial(&self, value: Value) -> Polynomial {
        match &self.definitions[value.0] {
            Definition { polynomial: Some(polynomial), .. } => polynomial.clone(),
            Definition { origin: Origin::Constant(0), .. } => Polynomial::new(),
            Definition { origin: Origin::Constant(constant), .. } => {
                [(Vec::new(), *constant as u64)].into()
            }
            _ => [(vec![value], 1)].into(),
        }
    }

    /// Whether some terms of `a` and `b` cancel in the `difference` of the two.
    pub(super) fn cancels(&self, difference: Value, [a, b]: [Value; 2]) -> bool {
        let variable_terms =
            |value: Value| self.polynomial(value).keys().filter(|it| !it.is_empty()).count();
        variable_terms(difference) < variable_terms(a) + variable_terms(b)
    }

    fn define(&mut self, ty: ScalarType, origin: Origin, polynomial: Option<Polynomial>) -> Value {
        self.definitions.push(Definition { ty, origin, polynomial });
        Value(self.definitions.len() - 1)
    }

    /// A value that equals no other.
    pub(super) fn opaque(&mut self, ty: ScalarType, interval: Option<Node>) -> Value {
        self.define(ty, Origin::Opaque(interval), None)
    }

    fn numbered(&mut self, ty: ScalarType, origin: Origin) -> Value {
        self.by_origin.get(&(ty, origin)).copied().unwrap_or_else(|| {
            let value = self.define(ty, origin, None);
            self.by_origin.insert((ty, origin), value);
            value
        })
    }

    pub(super) fn constant(&mut self, ty: ScalarType, bits: u64) -> Value {
        self.numbered(ty, Origin::Constant(ty.integer(bits)))
    }

    pub(super) fn cast(&mut self, value: Value, ty: ScalarType) -> Value {
        if self.ty(value) == ty { value } else { self.numbered(ty, Origin::Cast(value)) }
    }

    pub(super) fn not(&mut self, condition: Value) -> Value {
        match self.origin(condition) {
            Origin::Not(negated) => negated,
            _ => self.numbered(ScalarType::Bool, Origin::Not(condition)),
        }
    }

    pub(super) fn select(&mut self, condition: Value, a: Value, b: Value) -> Value {
        if a == b {
            return a;
        }
        if self.ty(a) == ScalarType::Bool {
            let otherwise = self.not(condition);
            for (taken, chosen, other) in [(condition, a, b), (otherwise, b, a)] {
                let skipped = self.not(taken);
                if other == taken || self.origin(other) == Origin::Constant(0) {
                    return self.binary(BitAnd, taken, chosen);
                }
                if other == skipped || self.origin(other) == Origin::Constant(1) {
                    return self.binary(BitOr, skipped, chosen);
                }
            }
        }
        self.numbered(self.ty(a), Origin::Select(condition, a, b))
    }

    pub(super) fn binary(&mut self, op: BinaryOp, a: Value, b: Value) -> Value {
        let (opposite, a, b) = match op {
            Lt => return self.numbered(ScalarType::Bool, Origin::Binary(Lt, a, b)),
            Eq => return self.numbered(ScalarType::Bool, Origin::Binary(Eq, a.min(b), a.max(b))),
            Gt => return self.binary(Lt, b, a),
            Ge => (Lt, a, b),
            Le => (Lt, b, a),
            Ne => (Eq, a, b),
            Add | Sub | Mul => return self.arithmetic(op, a, b),
            _ => return self.numbered(self.ty(a), Origin::Binary(op, a, b)),
        };
        let opposite = self.binary(opposite, a, b);
        self.not(opposite)
    }

    fn arithmetic(&mut self, op: BinaryOp, a: Value, b: Value) -> Value {
        let (ty, origin) = (self.ty(a), Origin::Binary(op, a, b));
        let (left, right) = (self.polynomial(a), self.polynomial(b));
        let all_factors = Vec::from_iter(left.keys().chain(right.keys()).flatten().copied());
        let mut result = if op == Mul { Polynomial::new() } else { left.clone() };
        let mut add = |factors: Vec<Value>, coefficient: u64| {
            let sum = result.entry(factors).or_default();
            *sum = ty.wrap(sum.wrapping_add(coefficient));
        };
        for (factors, coefficient) in right {
            match op {
                Add => add(factors, coefficient),
                Sub => add(factors, coefficient.wrapping_neg()),
                _ => left.iter().for_each(|(others, scale)| {
                    let mut all = [&**others, &factors].concat();
                    all.sort_unstable();
                    add(all, scale.wrapping_mul(coefficient));
                }),
            }
        }
        result.retain(|_, coefficient| *coefficient != 0);
        if result.len() > MAX_TERMS || result.keys().any(|factors| factors.len() > MAX_FACTORS) {
            return self.numbered(ty, origin);
        }
        match result
            .first_key_value()
            .map(|(factors, coefficient)| (&**factors, *coefficient, result.len()))
        {
            None => self.constant(ty, 0),
            Some(([], constant, 1)) => self.constant(ty, constant),
            Some(([only], 1, 1)) => *only,
            _ => self.by_polynomial.get(&(ty, result.clone())).copied().unwrap_or_else(|| {
                let is_kept =
                    |factor: &Value| result.keys().any(|factors| factors.contains(factor));
                let origin = if all_factors.iter().all(is_kept) { origin } else { Origin::Terms };
                let value = self.define(ty, origin, Some(result.clone()));
                self.by_polynomial.insert((ty, result), value);
                value
            }),
        }
    }
}
