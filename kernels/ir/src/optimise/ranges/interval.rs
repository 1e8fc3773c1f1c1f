//! Arithmetic on sets of integers.

use crate::ops::BinaryOp;
use crate::scalar::ScalarType;

/// The integers from `low` to `high` that are multiples of `2^zeros`.
///
/// An empty one means that no item gets to the place where it was asked for, so that anything may be claimed there.
///
/// Sums and products are not cut to their type at once, so that `i - 1 + 1` loses nothing. An interval
/// therefore stands for its numbers modulo the size of the type, until it is [`Interval::wrapped`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Interval {
    pub(super) low: i128,
    pub(super) high: i128,
    pub(super) zeros: u32,
}

/// No bound is further from zero, so that sums cannot overflow.
const HUGE: i128 = 1 << 100;

impl Interval {
    pub(super) const EMPTY: Self = Self { low: 1, high: 0, zeros: 64 };
    pub(super) const ANY: Self = Self::between(-HUGE, HUGE);

    pub(super) const fn between(low: i128, high: i128) -> Self {
        Self { low, high, zeros: 0 }
    }

    #[inline]
    pub(super) fn exactly(value: i128) -> Self {
        Self { low: value, high: value, zeros: (value as u64).trailing_zeros() }
    }

    /// Any non-empty interval if something is `possible`.
    pub(super) fn only_if(possible: bool) -> Self {
        if possible { Self::exactly(0) } else { Self::EMPTY }
    }

    #[inline]
    pub(super) fn is_empty(self) -> bool {
        self.low > self.high
    }

    pub(super) fn single(self) -> Option<i128> {
        (self.low == self.high).then_some(self.low)
    }

    /// Rounds the bounds inwards to multiples of `2^zeros`.
    #[inline]
    fn new(low: i128, high: i128, zeros: u32) -> Self {
        let (zeros, mask) = (zeros.min(64), (1i128 << zeros.min(64)) - 1);
        match low < -HUGE || high > HUGE {
            true => Self { zeros, ..Self::ANY },
            false if low == high && low & mask == 0 => Self::exactly(low),
            false => Self { low: (low + mask) & !mask, high: high & !mask, zeros },
        }
    }

    #[inline]
    pub(super) fn fits(self, ty: ScalarType) -> bool {
        let (least, greatest) = ty.bounds();
        least <= self.low && self.high <= greatest
    }

    /// The same numbers as a value of `ty` has them.
    #[inline]
    pub(super) fn wrapped(self, ty: ScalarType) -> Self {
        let (least, greatest) = ty.bounds();
        if self.is_empty() || self.fits(ty) {
            return self;
        }
        let (shift, zeros) =
            ((self.low - least) >> ty.width() << ty.width(), self.zeros.min(ty.width()));
        match self.high - shift <= greatest {
            true => Self { low: self.low - shift, high: self.high - shift, zeros },
            false => Self::new(least, greatest, zeros),
        }
    }

    #[inline]
    pub(super) fn meet(self, other: Self) -> Self {
        Self::new(self.low.max(other.low), self.high.min(other.high), self.zeros.max(other.zeros))
    }

    pub(super) fn join(self, other: Self) -> Self {
        match (self.is_empty(), other.is_empty()) {
            (true, _) => other,
            (_, true) => self,
            _ => Self::new(
                self.low.min(other.low),
                self.high.max(other.high),
                self.zeros.min(other.zeros),
            ),
        }
    }

    /// The numbers for which the comparison `op` with one of `other` can hold. Both are wrapped and not empty.
    #[inline]
    pub(super) fn such_that(self, op: BinaryOp, other: Self) -> Self {
        let Self { low, high, zeros } = self;
        match op {
            BinaryOp::Lt => Self::new(low, high.min(other.high - 1), zeros),
            BinaryOp::Le => Self::new(low, high.min(other.high), zeros),
            BinaryOp::Gt => Self::new(low.max(other.low + 1), high, zeros),
            BinaryOp::Ge => Self::new(low.max(other.low), high, zeros),
            BinaryOp::Eq => self.meet(other),
            _ if other.single() == Some(low) => Self::new(low + 1, high, zeros),
            _ if other.single() == Some(high) => Self::new(low, high - 1, zeros),
            _ => self,
        }
    }

    /// The results of an operation on a `ty`. Neither operand is empty, and the amount of a shift is wrapped.
    #[inline]
    pub(super) fn apply(self, op: BinaryOp, other: Self, ty: ScalarType) -> Self {
        let zeros = self.zeros.min(other.zeros);
        match op {
            BinaryOp::Add => Self::new(self.low + other.low, self.high + other.high, zeros),
            BinaryOp::Sub => Self::new(self.low - other.high, self.high - other.low, zeros),
            BinaryOp::Mul => self.times(other),
            BinaryOp::Shl | BinaryOp::Shr => self.wrapped(ty).shifted(op, other, ty),
            _ => self.wrapped(ty).combined(op, other.wrapped(ty), ty),
        }
    }

    fn times(self, other: Self) -> Self {
        let (mut low, mut high, zeros) = (HUGE + 1, -HUGE - 1, self.zeros + other.zeros);
        if [self, other].iter().all(|it| it.low >= 0 && it.high < 1 << 62) {
            return Self::new(self.low * other.low, self.high * other.high, zeros);
        }
        for a in [self.low, self.high] {
            for product in [other.low, other.high].map(|b| a.saturating_mul(b)) {
                (low, high) = (low.min(product), high.max(product));
            }
        }
        Self::new(low, high, zeros)
    }

    fn shifted(self, op: BinaryOp, amount: Self, ty: ScalarType) -> Self {
        let widest = i128::from(ty.width()) - 1;
        let (least, most) = match amount.low >= 0 && amount.high <= widest {
            true => (amount.low as u32, amount.high as u32),
            false => (0, widest as u32),
        };
        if op == BinaryOp::Shl {
            return self.times(Self { low: 1 << least, high: 1 << most, zeros: least });
        }
        let (low, high) = (
            (self.low >> least).min(self.low >> most),
            (self.high >> least).max(self.high >> most),
        );
        Self::new(low, high, self.zeros.saturating_sub(most))
    }

    fn combined(self, op: BinaryOp, other: Self, ty: ScalarType) -> Self {
        if let Some((a, b)) = self.single().zip(other.single()) {
            return op.on_integers(ty, a, b).map_or(Self::ANY, Self::exactly);
        }
        let (zeros, are_natural) = (self.zeros.min(other.zeros), self.low >= 0 && other.low >= 0);
        match op {
            BinaryOp::Min if self.high <= other.low => self,
            BinaryOp::Min => Self::new(self.low.min(other.low), self.high.min(other.high), zeros),
            BinaryOp::Max => Self::new(self.low.max(other.low), self.high.max(other.high), zeros),
            // A division by zero has been checked for, or its result is not used.
            BinaryOp::Div if are_natural && other.high > 0 => {
                let quotient = |a: i128, b: i128| i128::from(a as u64 / b.max(1) as u64);
                Self::new(quotient(self.low, other.high), quotient(self.high, other.low), 0)
            }
            BinaryOp::Rem if are_natural && self.high < other.low => self,
            BinaryOp::Rem if other.low >= 0 && other.high > 0 => Self::new(
                self.low.clamp(1 - other.high, 0),
                self.high.clamp(0, other.high - 1),
                zeros,
            ),
            BinaryOp::BitAnd if self.low >= 0 || other.low >= 0 => {
                let [a, b] = [self, other].map(|it| if it.low >= 0 { it.high } else { HUGE });
                Self::new(0, a.min(b), self.zeros.max(other.zeros))
            }
            BinaryOp::BitOr | BinaryOp::BitXor if are_natural => {
                let all_ones = (1 << (128 - self.high.max(other.high).leading_zeros())) - 1;
                Self::new(0, (self.high + other.high).min(all_ones), zeros)
            }
            _ => Self::ANY,
        }
    }

    /// The values with which a counter runs rounds, from these on up to and with `last`. All are wrapped and not
    /// empty. It `strays` if it may take the value of its limit in a round.
    pub(super) fn counting_up(
        self,
        step: Self,
        last: i128,
        strays: bool,
        (least, greatest): (i128, i128),
    ) -> Self {
        let zeros = if strays { 0 } else { self.zeros.min(step.zeros) };
        if self.low > last {
            return Self::EMPTY;
        }
        if step.low < 0 || last + step.high > greatest {
            return Self::new(least, last, zeros.min((greatest - least).ilog2()));
        }
        match self.single().zip(step.single()) {
            Some((first, step @ 2..)) if !strays => {
                Self::new(first, last - i128::from((last - first) as u64 % step as u64), zeros)
            }
            _ => Self::new(self.low, last, zeros),
        }
    }

    pub(super) fn negated(self) -> Self {
        Self { low: -self.high, high: -self.low, ..self }
    }
}
