//! The trigonometric functions and their inverses.

use anabranch_lang::Number;
use anabranch_macros::device;

use super::arithmetic::sqrt;
use super::bits::{pack, unpack, unsigned_mul_high};
use super::real::{Real, is_regular, number, ratio, scale, series, split};

/// The greatest angle from which quarter turns are taken with floats.
const MAX_NEAR_ANGLE: f32 = 1e5;

/// The binary digits of 2 / π, from 64 places before the point.
#[rustfmt::skip]
const FRAC_2_PI_DIGITS: [u64; 20] = [
    0, 0xa2f9_836e_4e44_1529, 0xfc27_57d1_f534_ddc0, 0xdb62_9599_3c43_9041, 0xfe51_63ab_debb_c561,
    0xb724_6e3a_424d_d2e0, 0x0649_2eea_09d1_921c, 0xfe1d_eb1c_b129_a73e, 0xe882_35f5_2ebb_4484,
    0xe99c_7026_b45f_7e41, 0x3991_d639_8353_39f4, 0x9c84_5f8b_bdf9_283b, 0x1ff8_97ff_de05_980f,
    0xef2f_118b_5a0a_6d1f, 0x6d36_7ecf_27cb_09b7, 0x4f46_3f66_9e5f_ea2d, 0x7527_bac7_ebe5_f17b,
    0x3d07_39f7_8a52_92ea, 0x6bfb_5fb1_1f8d_5d08, 0x5603_3046_fc7b_6bab,
];

/// The first 64 of π / 2.
const FRAC_PI_2_DIGITS: u64 = 0xc90f_daa2_2168_c234;

/// The 64 digits of 2 / π from a place on.
#[device]
fn digits_from(place: u32) -> u64 {
    let word = |index: u32| FRAC_2_PI_DIGITS.get(index as usize).copied().unwrap_or(0);
    word(place / 64) << (place % 64) | word(place / 64 + 1) >> 1 >> (63 - place % 64)
}

/// [`reduce`] for a large, finite `x`, by Payne and Hanek's method: the digits of 2 / π that give only whole turns are
/// left out of the product.
#[device]
fn reduce_large<T: Real>(x: T) -> (T, u32) {
    let (mantissa, exponent) = unpack(x);
    let place = (exponent + 62) as u32;
    let digits = [digits_from(place), digits_from(place + 64), digits_from(place + 128)];
    let (low, carries) =
        mantissa.wrapping_mul(digits[1]).overflowing_add(unsigned_mul_high(mantissa, digits[2]));
    let high =
        mantissa.wrapping_mul(digits[0]).wrapping_add(unsigned_mul_high(mantissa, digits[1]));
    let high = high.wrapping_add(u64::from(carries));
    // Two bits of quarter turns lead. From half a quarter on, the rest counts back from the next.
    let (fraction, further) = (high << 2 | low >> 62, low << 2);
    let back = (fraction as i64 >> 63) as u64;
    let lift = (fraction ^ back).leading_zeros();
    let leading = (fraction ^ back) << lift | (further ^ back) >> 1 >> (63 - lift);
    let rest = pack::<T>(unsigned_mul_high(leading, FRAC_PI_2_DIGITS), -63 - lift as i32);
    (if back == 0 { rest } else { -rest }, (high >> 62).wrapping_sub(back) as u32)
}

/// What is left of the magnitude of `x` after the nearest number of quarter turns, and that number's low bits.
#[device]
fn reduce<T: Real>(x: T) -> (T, u32) {
    if (x.abs() > number(MAX_NEAR_ANGLE)) & x.is_finite() {
        return reduce_large(x);
    }
    let quarters = (x.abs() * T::FRAC_2_PI).round_ties_even();
    let first = quarters.mul_add(-T::FRAC_PI_2[0], x.abs());
    (quarters.mul_add(-T::FRAC_PI_2[1], first) - quarters * T::FRAC_PI_2[2], quarters.cast())
}

/// The sine and the cosine of the magnitude of `x`.
#[device]
fn sin_and_cos<T: Real>(x: T) -> (T, T) {
    let (rest, quarters) = reduce(x);
    let (square, terms) = (-(rest * rest), T::TERMS / 2 + 1);
    let sin = rest * square * series(square, terms, |n| T::INVERSE_FACTORIALS[2 * n + 3]) + rest;
    let cos = square * series(square, terms, |n| T::INVERSE_FACTORIALS[2 * n + 2]) + T::ONE;
    let (sin, cos) = if quarters & 1 == 0 { (sin, cos) } else { (cos, -sin) };
    if quarters & 2 == 0 { (sin, cos) } else { (-sin, -cos) }
}

#[device]
pub(super) fn sin<T: Real>(x: T) -> T {
    sin_and_cos(x).0 * T::ONE.copysign(x)
}

#[device]
pub(super) fn cos<T: Real>(x: T) -> T {
    sin_and_cos(x).1
}

#[device]
pub(super) fn tan<T: Real>(x: T) -> T {
    let (sin, cos) = sin_and_cos(x);
    ratio(sin, cos) * T::ONE.copysign(x)
}

/// The angle is a number of eighth turns, and a rest whose tangent is at most that of a sixteenth.
#[device]
pub(super) fn atan2<T: Real>(y: T, x: T) -> T {
    // The larger becomes more than 1, so that the smaller is normal if their quotient is.
    let exponent = split(x.abs().max(y.abs())).1.max(-T::BIAS) - 1;
    let (across, up) = (scale(x.abs(), -exponent), scale(y.abs(), -exponent));
    let (mut small, mut large) = (across.min(up), across.max(up));
    if !is_regular(large) {
        (small, large) = (if small == T::INFINITY { T::ONE } else { T::ZERO }, T::ONE);
    }
    let is_far = small > large * number(0.4143);
    let (above, below) = if is_far { (small - large, small + large) } else { (small, large) };
    let tangent = ratio(above, below);
    let square = -(tangent * tangent);
    let later = series(square, T::TERMS * 3 / 2 - 1, |n| T::INVERSE_ODDS[n + 1]);
    let (mut eighths, mut rest) = (i32::from(is_far), tangent * square * later + tangent);
    if y.abs() > x.abs() {
        (eighths, rest) = (2 - eighths, -rest);
    }
    if T::ONE.copysign(x) < T::ZERO {
        (eighths, rest) = (4 - eighths, -rest);
    }
    let quarters = eighths.cast::<T>() * number(0.5);
    let angle = quarters * T::FRAC_PI_2[0] + (quarters * T::FRAC_PI_2[1] + rest);
    if x.is_nan() | y.is_nan() { T::NAN } else { angle.copysign(y) }
}

#[device]
pub(super) fn atan<T: Real>(x: T) -> T {
    atan2(x, T::ONE)
}

#[device]
pub(super) fn asin<T: Real>(x: T) -> T {
    atan2(x, sqrt(x.mul_add(-x, T::ONE)))
}

#[device]
pub(super) fn acos<T: Real>(x: T) -> T {
    atan2(sqrt(x.mul_add(-x, T::ONE)), x)
}
