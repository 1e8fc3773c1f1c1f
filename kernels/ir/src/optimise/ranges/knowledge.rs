//! What is known about values at one place in a kernel, from the conditions that lead there.
//!
//! An interval is worked out when it is asked for, so that `let i = row * n` gains by a later `if row < rows`.

use rustc_hash::FxHashMap;

use super::interval::Interval;
use super::tape::{Node, Op, Recorder};
use super::values::{Origin, Value, Values};
use crate::ops::BinaryOp::{self, Add, BitAnd, BitOr, Eq, Ge, Gt, Le, Lt, Mul, Ne, Sub};
use crate::scalar::ScalarType;
use crate::trail::{Mark, Trail};

/// The most values that one question looks at.
const EFFORT: usize = 192;

#[derive(Clone, Copy, Default)]
enum Fact {
    #[default]
    None,
    /// A condition has this value.
    Truth(bool),
    /// An integer lies in an interval, which is a part of the one that its origin gave at the time.
    Within { interval: Node, origin: Node },
}

pub(super) struct Knowledge {
    pub(super) values: Values,
    pub(super) tape: Recorder,
    facts: Trail<Fact>,
    /// The intervals that the origins of values have given since the facts last changed.
    recent: FxHashMap<Value, Node>,
    effort: usize,
}

impl Knowledge {
    pub(super) fn new() -> Self {
        let (values, tape, recent) = Default::default();
        Self { values, tape, facts: Trail::new(), recent, effort: 0 }
    }

    pub(super) fn mark(&self) -> Mark {
        self.facts.mark()
    }

    /// Forgets what has been assumed since `mark`.
    pub(super) fn rewind(&mut self, mark: Mark) {
        self.facts.rewind(mark);
        self.recent.clear();
    }

    /// The interval of an integer.
    pub(super) fn interval(&mut self, value: Value) -> Node {
        self.ask(|it| it.range(value))
    }

    /// Takes a condition to have a value from here on.
    pub(super) fn assume(&mut self, condition: Value, truth: bool) {
        self.ask(|it| it.learn(condition, truth));
    }

    /// An interval that is empty if a condition cannot hold.
    pub(super) fn chance(&mut self, condition: Value) -> Node {
        self.ask(|it| it.possible(condition, true))
    }

    fn ask<T>(&mut self, question: impl FnOnce(&mut Self) -> T) -> T {
        self.effort = EFFORT;
        self.recent.clear();
        question(self)
    }

    fn is_exhausted(&mut self) -> bool {
        self.effort = self.effort.saturating_sub(1);
        self.effort == 0
    }

    fn supposing<T>(
        &mut self,
        condition: Value,
        truth: bool,
        then: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let mark = self.mark();
        self.learn(condition, truth);
        let result = then(self);
        self.rewind(mark);
        result
    }

    fn truth(&self, condition: Value) -> Option<bool> {
        match (self.values.origin(condition), self.facts.get(condition.0)) {
            (Origin::Constant(constant), _) => Some(constant != 0),
            (Origin::Not(negated), _) => self.truth(negated).map(|truth| !truth),
            (_, Fact::Truth(truth)) => Some(truth),
            _ => None,
        }
    }

    fn range(&mut self, value: Value) -> Node {
        let now = self.range_of_origin(value);
        match self.facts.get(value.0) {
            Fact::Within { interval, origin } if origin == now => interval,
            Fact::Within { interval, .. } => {
                self.tape.add(self.values.ty(value), Op::Meet, &[now, interval])
            }
            _ => now,
        }
    }

    fn range_of_origin(&mut self, value: Value) -> Node {
        if let Some(known) = self.recent.get(&value) {
            return *known;
        }
        let ty = self.values.ty(value);
        let node = match self.values.origin(value) {
            Origin::Constant(constant) => self.tape.known(ty, Interval::exactly(constant)),
            Origin::Opaque(Some(node)) => node,
            Origin::Not(_) | Origin::Binary(Lt | Eq, ..) => {
                self.tape.known(ty, Interval::between(0, 1))
            }
            _ if ty == ScalarType::Bool || self.is_exhausted() => {
                self.tape.known(ty, Interval::ANY)
            }
            Origin::Opaque(None) => self.tape.known(ty, Interval::ANY),
            Origin::Cast(a) => {
                let a = self.range(a);
                self.tape.add(ty, Op::Cast, &[a])
            }
            Origin::Binary(op, a, b) => {
                let operands = [a, b].map(|it| self.range(it));
                let direct = self.tape.add(ty, Op::Binary(op), &operands);
                match op == Sub && self.values.cancels(value, [a, b]) {
                    true => {
                        let by_terms = self.range_of_terms(value);
                        self.tape.add(ty, Op::Meet, &[direct, by_terms])
                    }
                    false => direct,
                }
            }
            Origin::Terms => self.range_of_terms(value),
            Origin::Select(condition, a, b) => match self.truth(condition) {
                Some(truth) => self.range(if truth { a } else { b }),
                None => {
                    let arms = [(true, a), (false, b)]
                        .map(|(truth, arm)| self.supposing(condition, truth, |it| it.range(arm)));
                    self.tape.add(ty, Op::Join, &arms)
                }
            },
        };
        self.recent.insert(value, node);
        node
    }

    fn range_of_terms(&mut self, value: Value) -> Node {
        let ty = self.values.ty(value);
        let mut sum = self.tape.known(ty, Interval::exactly(0));
        for (factors, coefficient) in self.values.polynomial(value) {
            let mut term = self.tape.known(ty, Interval::exactly(ty.nearest_zero(coefficient)));
            for factor in factors {
                let factor = self.range(factor);
                term = self.tape.add(ty, Op::Binary(Mul), &[term, factor]);
            }
            sum = self.tape.add(ty, Op::Binary(Add), &[sum, term]);
        }
        sum
    }

    fn note(&mut self, value: Value, fact: Fact) {
        self.facts.set(value.0, fact);
        self.recent.clear();
    }

    fn learn(&mut self, condition: Value, truth: bool) {
        if self.is_exhausted() || self.truth(condition).is_some() {
            return;
        }
        self.note(condition, Fact::Truth(truth));
        match (self.values.origin(condition), truth) {
            (Origin::Not(negated), _) => self.learn(negated, !truth),
            (Origin::Binary(BitAnd, a, b), true) | (Origin::Binary(BitOr, a, b), false) => {
                [a, b].into_iter().for_each(|it| self.learn(it, truth));
            }
            (Origin::Binary(_, a, _), _) if self.values.ty(a) == ScalarType::Bool => {}
            (Origin::Binary(Lt, a, b), true) => {
                for op in [Gt, Eq] {
                    let excluded = self.values.binary(op, a, b);
                    self.note(excluded, Fact::Truth(false));
                }
                self.compare(a, [Lt, Gt], b);
            }
            (Origin::Binary(Lt, a, b), false) => self.compare(b, [Le, Ge], a),
            (Origin::Binary(Eq, a, b), _) => self.compare(a, [if truth { Eq } else { Ne }; 2], b),
            _ => {}
        }
    }

    /// Learns that `a op b` holds, and so `b reversed a`.
    fn compare(&mut self, a: Value, [op, reversed]: [BinaryOp; 2], b: Value) {
        let (ty, [left, right]) = (self.values.ty(a), [a, b].map(|it| self.range(it)));
        for (value, own, op, other) in [(a, left, op, right), (b, right, reversed, left)] {
            if self.tape.is_single(own) {
                continue;
            }
            let interval = self.tape.add(ty, Op::SuchThat(op), &[own, other]);
            self.confine(value, interval);
            // What bounds `i + 1` bounds `i`, and what bounds `(i + 1) + 4` bounds both `i + 1` and `i`.
            let in_all = self.values.polynomial(value).get(&Vec::new()).copied();
            let in_all = in_all.map(|constant| self.values.constant(ty, constant));
            let added_last = match self.values.origin(value) {
                Origin::Binary(Add, _, last) if Some(last) != in_all => Some(last),
                _ => None,
            };
            let added_last =
                added_last.filter(|it| matches!(self.values.origin(*it), Origin::Constant(_)));
            for constant in added_last.into_iter().chain(in_all) {
                let (rest, constant) =
                    (self.values.binary(Sub, value, constant), self.range(constant));
                let interval = self.tape.add(ty, Op::Binary(Sub), &[interval, constant]);
                self.narrow(rest, interval);
            }
        }
        if matches!(op, Lt | Le) && !self.tape.is_single(left) && !self.tape.is_single(right) {
            let (gap, interval) = (
                self.values.binary(Sub, b, a),
                self.tape.add(ty, Op::Gap((op == Lt).into()), &[left, right]),
            );
            self.narrow(gap, interval);
        }
    }

    /// Learns that a value lies in `interval` too.
    fn narrow(&mut self, value: Value, interval: Node) {
        let own = self.range(value);
        let both = self.tape.add(self.values.ty(value), Op::Meet, &[own, interval]);
        self.confine(value, both);
    }

    /// The same for an `interval` within the value's present one.
    fn confine(&mut self, value: Value, interval: Node) {
        let origin = self.range_of_origin(value);
        self.note(value, Fact::Within { interval, origin });
    }

    /// An interval that is empty if a condition cannot have the value `truth`.
    fn possible(&mut self, condition: Value, truth: bool) -> Node {
        let decided = |it: &mut Self, possible: bool| {
            it.tape.known(ScalarType::U64, Interval::only_if(possible))
        };
        if let Some(known) = self.truth(condition) {
            return decided(self, known == truth);
        }
        match (self.values.origin(condition), truth) {
            _ if self.is_exhausted() => decided(self, true),
            (Origin::Not(negated), _) => self.possible(negated, !truth),
            (Origin::Binary(op @ (BitAnd | BitOr), a, b), _) => {
                let needs_both = (op == BitAnd) == truth;
                let first = self.possible(a, truth);
                let second = self.supposing(a, op == BitAnd, |it| it.possible(b, truth));
                self.tape.add(
                    ScalarType::U64,
                    if needs_both { Op::Both } else { Op::Join },
                    &[first, second],
                )
            }
            (Origin::Binary(_, a, _), _) if self.values.ty(a) == ScalarType::Bool => {
                decided(self, true)
            }
            (Origin::Binary(Lt, a, b), true) => self.may_exceed(b, Gt, a),
            (Origin::Binary(Lt, a, b), false) => self.may_exceed(a, Ge, b),
            (Origin::Binary(Eq, a, b), _) => {
                let operands = [a, b].map(|it| self.range(it));
                self.tape.add(
                    self.values.ty(a),
                    Op::SuchThat(if truth { Eq } else { Ne }),
                    &operands,
                )
            }
            _ => decided(self, true),
        }
    }

    /// An interval that is empty if `a > b`, or `a >= b`, cannot hold.
    fn may_exceed(&mut self, a: Value, op: BinaryOp, b: Value) -> Node {
        let (ty, [left, right]) = (self.values.ty(a), [a, b].map(|it| self.range(it)));
        let directly = self.tape.add(ty, Op::SuchThat(op), &[left, right]);
        let gap = self.values.binary(Sub, b, a);
        if self.tape.is_single(right) || !self.values.cancels(gap, [a, b]) {
            return directly;
        }
        // `b` is `a + gap`, which is greater than `a` unless the sum wraps or the gap is zero.
        let gap = self.range(gap);
        let mut by_gap = self.tape.add(ty, Op::Overflow, &[left, gap]);
        if op == Ge {
            let zero = self.tape.known(ty, Interval::exactly(0));
            let is_zero = self.tape.add(ty, Op::SuchThat(Eq), &[gap, zero]);
            by_gap = self.tape.add(ty, Op::Join, &[by_gap, is_zero]);
        }
        self.tape.add(ty, Op::Both, &[directly, by_gap])
    }
}
