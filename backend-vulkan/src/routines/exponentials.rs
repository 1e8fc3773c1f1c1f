//! Exponentials, logarithms, and the functions that are made of those.
//!
//! Each reduces its argument to a small interval, and sums a power series there.

use anabranch_lang::Number;
use anabranch_macros::device;

use super::arithmetic::sqrt;
use super::real::{Real, is_regular, limited, number, power_of_two, ratio, scale, series, split};

/// From here on, `e^-x` is nothing beside 1.
const LARGE: f32 = 40.0;

/// `e^x - 1 - x`, for `x` within ln 2 / 2 of zero.
#[device]
fn exp_tail<T: Real>(x: T) -> T {
    x * x * series(x, T::TERMS - 2, |n| T::INVERSE_FACTORIALS[n + 2])
}

/// `e^(x + low)` as `(1 + fraction) * 2^exponent`, for a tiny `low`.
#[device]
fn split_exp<T: Real>(x: T, low: T) -> (T, i32) {
    let x = limited(x, T::BIAS.cast());
    let whole = (x * T::LOG2_E).round_ties_even();
    let (high, low) = (x - whole * T::LN_2[0], low - whole * T::LN_2[1]);
    let rest = high + low;
    (rest + (exp_tail(rest) + (high - rest + low)), whole.cast())
}

/// `e^x * 2^doublings`.
#[device]
fn scaled_exp<T: Real>(x: T, doublings: i32) -> T {
    let (fraction, exponent) = split_exp(x, T::ZERO);
    scale(T::ONE + fraction, exponent + doublings)
}

#[device]
pub(super) fn exp<T: Real>(x: T) -> T {
    scaled_exp(x, 0)
}

#[device]
pub(super) fn exp2<T: Real>(x: T) -> T {
    let x = limited(x, (T::BIAS * 3 / 2).cast());
    let whole = x.round_ties_even();
    let rest = (x - whole) * (T::LN_2[0] + T::LN_2[1]);
    scale(T::ONE + (rest + exp_tail(rest)), whole.cast())
}

#[device]
pub(super) fn exp_m1<T: Real>(x: T) -> T {
    let (fraction, exponent) = split_exp(x, T::ZERO);
    let power = scale(T::ONE, exponent);
    let near = (power * fraction + (power - T::ONE)).copysign(x);
    if x > number(LARGE) { scale(T::ONE + fraction, exponent) } else { near }
}

#[device]
pub(super) fn sinh<T: Real>(x: T) -> T {
    if x.abs() > number(LARGE) {
        return scaled_exp(x.abs(), -1).copysign(x);
    }
    let grown = exp_m1(x.abs());
    ((grown + ratio(grown, grown + T::ONE)) * number(0.5)).copysign(x)
}

#[device]
pub(super) fn cosh<T: Real>(x: T) -> T {
    let half = scaled_exp(x.abs(), -1);
    if x.abs() > number(LARGE) { half } else { half + ratio(number(0.25), half) }
}

#[device]
pub(super) fn tanh<T: Real>(x: T) -> T {
    let grown = exp_m1(limited(x.abs() * number(2.0), number(LARGE)));
    ratio(grown, grown + number(2.0)).copysign(x)
}

/// `ln(1 + excess) - excess`, where `1 + excess` is from √½ to √2. The logarithm is `2 atanh(excess / (2 + excess))`.
#[device]
fn ln_tail<T: Real>(excess: T) -> T {
    let quotient = excess / (excess + number(2.0));
    let (square, second_term) = (quotient * quotient, excess * excess * number(0.5));
    let odd_terms = square * series(square, T::TERMS * 3 / 4 - 1, |n| T::INVERSE_ODDS[n + 1]);
    quotient * (odd_terms * number(2.0) + second_term) - second_term
}

/// `ln(mantissa * 2^exponent) + low`, for a mantissa of `1 + excess`.
#[device]
fn join_ln<T: Real>(excess: T, exponent: i32, low: T) -> T {
    let exponent = exponent.cast::<T>();
    exponent * T::LN_2[0] + (excess + (ln_tail(excess) + (exponent * T::LN_2[1] + low)))
}

/// A logarithm of `x`, given what that is if `x` is positive and finite.
#[device]
fn logarithm<T: Real>(x: T, regular: T) -> T {
    let special = if x == T::ZERO { T::NEG_INFINITY } else { x };
    let result = if is_regular(x) { regular } else { special };
    if x < T::ZERO { T::NAN } else { result }
}

#[device]
pub(super) fn ln<T: Real>(x: T) -> T {
    let (mantissa, exponent) = split(x);
    logarithm(x, join_ln(mantissa - T::ONE, exponent, T::ZERO))
}

/// The logarithm to a base, given those of 2 and of e.
#[device]
fn rebased_ln<T: Real>(x: T, of_two: T, of_e: T) -> T {
    let (mantissa, exponent) = split(x);
    let excess = mantissa - T::ONE;
    logarithm(x, exponent.cast::<T>() * of_two + excess.mul_add(of_e, ln_tail(excess) * of_e))
}

#[device]
pub(super) fn log2<T: Real>(x: T) -> T {
    rebased_ln(x, T::ONE, T::LOG2_E)
}

#[device]
pub(super) fn log10<T: Real>(x: T) -> T {
    rebased_ln(x, T::LOG10_2, T::LOG10_E)
}

#[device]
pub(super) fn ln_1p<T: Real>(x: T) -> T {
    let sum = T::ONE + x;
    let (mantissa, exponent) = split(sum);
    let lost = if x > number(1e18) { T::ZERO } else { (x - (sum - T::ONE)) / sum };
    let (excess, low) = if exponent == 0 { (x, T::ZERO) } else { (mantissa - T::ONE, lost) };
    logarithm(sum, join_ln(excess, exponent, low).copysign(x))
}

/// `ln(2x)` is the result of `asinh` and `acosh` from here on.
const HUGE: f32 = 1e9;

#[device]
pub(super) fn asinh<T: Real>(x: T) -> T {
    let (a, square) = (x.abs(), x * x);
    if a > number(HUGE) {
        return (ln(a) + (T::LN_2[0] + T::LN_2[1])).copysign(x);
    }
    ln_1p(a + ratio(square, T::ONE + sqrt(T::ONE + square))).copysign(x)
}

#[device]
pub(super) fn acosh<T: Real>(x: T) -> T {
    if x > number(HUGE) {
        return ln(x) + (T::LN_2[0] + T::LN_2[1]);
    }
    let excess = x - T::ONE;
    if x < T::ONE { T::NAN } else { ln_1p(excess + sqrt(excess * excess + (excess + excess))) }
}

#[device]
pub(super) fn atanh<T: Real>(x: T) -> T {
    let a = x.abs();
    let beyond = if a == T::ONE { T::INFINITY } else { T::NAN };
    (if a < T::ONE { ln_1p(ratio(a + a, T::ONE - a)) * number(0.5) } else { beyond }).copysign(x)
}

/// A number with twice the digits, as a sum. `low` is within the last digit of `high`.
#[device]
#[derive(Clone, Copy)]
struct Double<T> {
    high: T,
    low: T,
}

#[device]
impl<T: Real> Double<T> {
    fn sum(a: T, b: T) -> Self {
        let high = a + b;
        let from_b = high - a;
        Self { high, low: (a - (high - from_b)) + (b - from_b) }
    }

    fn plus(self, other: Self) -> Self {
        let Self { high, low } = Self::sum(self.high, other.high);
        Self::sum(high, low + (self.low + other.low))
    }

    fn times(self, other: Self) -> Self {
        let high = self.high * other.high;
        let lost = self.high.mul_add(other.high, -high);
        Self { high, low: lost + (self.high * other.low + self.low * other.high) }
    }
}

/// The logarithm of a positive, finite `x`, with digits to spare for a product of several hundred.
#[device]
fn double_ln<T: Real>(x: T) -> Double<T> {
    let ((mantissa, exponent), two, three) = (split(x), number::<T>(2.0), number::<T>(3.0));
    let (excess, exponent) = (mantissa - T::ONE, exponent.cast::<T>());
    let high = ratio(excess, excess + two);
    let quotient =
        Double { high, low: high.mul_add(-excess, excess - high * two) / (excess + two) };
    let (square, third) = (quotient.times(quotient), T::INVERSE_ODDS[1]);
    let later = square.high * series(square.high, T::TERMS * 3 / 4, |n| T::INVERSE_ODDS[n + 2]);
    let factor = Double::sum(third, later + third.mul_add(-three, T::ONE) * third);
    let half = quotient.plus(quotient.times(square).times(factor));
    let whole = Double::sum(exponent * T::LN_2[0], exponent * T::LN_2[1]);
    whole.plus(Double { high: half.high * two, low: half.low * two })
}

#[device]
pub(super) fn powf<T: Real>(x: T, y: T) -> T {
    let a = x.abs();
    let magnitude = if (y == T::ZERO) | (x == T::ONE) | (a == T::ONE) & !y.is_nan() {
        T::ONE
    } else if is_regular(a) & y.is_finite() {
        let power = Double { high: limited(y, power_of_two(T::BIAS / 2)), low: T::ZERO };
        let Double { high, low } = double_ln(a).times(power);
        let (fraction, exponent) = split_exp(high, limited(low, number(0.01)));
        scale(T::ONE + fraction, exponent)
    } else if x.is_nan() | y.is_nan() {
        T::NAN
    } else if (a > T::ONE) == (y > T::ZERO) {
        T::INFINITY
    } else {
        T::ZERO
    };
    let is_whole = y.trunc() == y;
    let is_odd = is_whole & ((y * number(0.5)).trunc() * number(2.0) != y);
    let signed = if is_odd { magnitude.copysign(x) } else { magnitude };
    if (x < T::ZERO) & x.is_finite() & !is_whole { T::NAN } else { signed }
}

/// Near zero it is a power series. Further out, its distance from 1 is a continued fraction.
#[device]
pub(super) fn erf<T: Real>(x: T) -> T {
    let a = limited(x.abs(), number(6.0));
    let square = a * a;
    if a < number(1.5) {
        let coefficient = |n: usize| T::INVERSE_FACTORIALS[n] * T::INVERSE_ODDS[n];
        return x * (T::FRAC_2_SQRT_PI * series(-square, 2 * T::TERMS - 2, coefficient));
    }
    let (mut above, mut below) = (T::ONE, a);
    for n in (1..(T::TERMS * T::TERMS * 3 / 8) as u32).rev() {
        (above, below) = (below, a * below + n.cast::<T>() * number(0.5) * above);
    }
    (T::ONE - scaled_exp(-square, -1) * T::FRAC_2_SQRT_PI * ratio(above, below)).copysign(x)
}
