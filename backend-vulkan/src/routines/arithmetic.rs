//! Division, roots and rounding.

use anabranch_lang::lang::rsqrt;
use anabranch_lang::{Integer, Number};
use anabranch_macros::device;

use super::bits::long_division;
use super::real::{Real, is_regular, neighbour, number, power_of_two, ratio, scale, split};

/// `x` as two parts with half its digits each, so that products of parts are exact.
#[device]
fn in_halves<T: Real>(x: T) -> (T, T) {
    let low_bits = T::FRACTION_BITS / 2 + 1;
    let rounded = x.word().wrapping_add(<T::Word>::ONE << (low_bits - 1));
    let high = T::of_word(rounded >> low_bits << low_bits);
    (high, x - high)
}

/// Adds the rounded product, and then what that rounding lost, which Dekker's method finds.
#[device]
pub(super) fn split_mul_add<T: Real>(a: T, b: T, c: T) -> T {
    let (product, (a_high, a_low), (b_high, b_low)) = (a * b, in_halves(a), in_halves(b));
    let lost = a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low;
    product + c + lost
}

/// Whether the products and quotients of such numbers, and their rounding errors, are all normal.
#[device]
fn is_moderate<T: Real>(x: T) -> bool {
    (x.abs() > power_of_two(-T::BIAS / 3)) & (x.abs() < power_of_two(T::BIAS / 3))
}

/// Of the two floats around the quotient, the nearer leaves the smaller remainder.
#[device]
pub(super) fn divide<T: Real>(a: T, b: T) -> T {
    if is_moderate(a) & is_moderate(b) {
        let near = ratio(a, b);
        let rest = near.mul_add(-b, a);
        let other = neighbour(near, if (rest < T::ZERO) == (a < T::ZERO) { 1 } else { -1 });
        return if other.mul_add(-b, a).abs() < rest.abs() { other } else { near };
    }
    let sign = T::ONE.copysign(a) * T::ONE.copysign(b);
    if is_regular(a) & is_regular(b) {
        long_division(a, b) * sign
    } else if a.abs() < b.abs() {
        T::ZERO.copysign(sign)
    } else if a.abs() > b.abs() {
        T::INFINITY.copysign(sign)
    } else {
        T::NAN
    }
}

/// A root is rounded correctly if `x` lies between its products with its two neighbours.
#[device]
pub(super) fn sqrt<T: Real>(x: T) -> T {
    let lift = if x < T::ONE { T::BIAS / 3 } else { -T::BIAS / 3 };
    let lift = if is_moderate(x) { 0 } else { lift };
    let square = x * power_of_two::<T>(2 * lift);
    let inverse = rsqrt(square);
    let (mut root, slope) = (square * inverse, inverse * number(0.5));
    #[unroll]
    for _ in 0..T::CORRECTIONS {
        root = root.mul_add(-root, square) * slope + root;
    }
    let is_low = neighbour(root, 1).mul_add(-root, square) > T::ZERO;
    let is_high = neighbour(root, -1).mul_add(-root, square) <= T::ZERO;
    let root = neighbour(root, i32::from(is_low) - i32::from(is_high)) * power_of_two::<T>(-lift);
    let regular = if is_regular(square) { root } else { square };
    if x < T::ZERO { T::NAN } else { regular }
}

#[device]
pub(super) fn inverse_sqrt<T: Real>(x: T) -> T {
    divide(T::ONE, sqrt(x))
}

/// Newton's method, from a straight line through the roots of the mantissas.
#[device]
pub(super) fn cbrt<T: Real>(x: T) -> T {
    let (mantissa, exponent) = split(x.abs());
    let third = (exponent + 3 * T::BIAS) / 3 - T::BIAS;
    let cube = mantissa * power_of_two::<T>(exponent - 3 * third);
    let mut root = cube * number(0.18) + number(0.84);
    #[unroll]
    for _ in 0..3 + T::CORRECTIONS {
        let square = root * root;
        root -= square.mul_add(root, -cube) / (square * number(3.0));
    }
    if is_regular(x) { (root * power_of_two::<T>(third)).copysign(x) } else { x }
}

#[device]
pub(super) fn hypot<T: Real>(a: T, b: T) -> T {
    let exponent = split(a.abs().max(b.abs())).1.max(-T::BIAS);
    let (x, y) = (scale(a, -exponent), scale(b, -exponent));
    let length = scale(sqrt(x * x + y * y), exponent);
    if a.is_infinite() | b.is_infinite() { T::INFINITY } else { length }
}

#[device]
pub(super) fn trunc<T: Real>(x: T) -> T {
    let exponent = (x.abs().word() >> T::FRACTION_BITS).cast::<i32>() - T::BIAS;
    let dropped = (T::FRACTION_BITS as i32 - exponent).max(0) as u32;
    if exponent < 0 { T::ZERO.copysign(x) } else { T::of_word(x.word() >> dropped << dropped) }
}

#[device]
pub(super) fn floor<T: Real>(x: T) -> T {
    let whole = x.trunc();
    if whole > x { whole - T::ONE } else { whole }
}

#[device]
pub(super) fn ceil<T: Real>(x: T) -> T {
    -floor(-x)
}

/// A sum with the least float that has no fraction has none either.
#[device]
pub(super) fn round_ties_even<T: Real>(x: T) -> T {
    let anchor = power_of_two::<T>(T::FRACTION_BITS as i32);
    if x.abs() < anchor { (x.abs() + anchor - anchor).copysign(x) } else { x }
}

/// Halves go away from zero.
#[device]
pub(super) fn round<T: Real>(x: T) -> T {
    (x + neighbour(number::<T>(0.5), -1).copysign(x)).trunc()
}
