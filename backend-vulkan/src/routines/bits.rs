//! Exact arithmetic on floats of any size, done with integers.

use anabranch_lang::Number;
use anabranch_macros::device;

use super::real::{Real, is_regular};

/// The upper half of a product.
#[device]
pub(super) fn unsigned_mul_high(a: u64, b: u64) -> u64 {
    let (a_high, a_low, b_high, b_low) = (a >> 32, a & 0xffff_ffff, b >> 32, b & 0xffff_ffff);
    let first = a_high * b_low + ((a_low * b_low) >> 32);
    let second = a_low * b_high + (first & 0xffff_ffff);
    a_high * b_high + (first >> 32) + (second >> 32)
}

#[device]
pub(super) fn signed_mul_high(a: i64, b: i64) -> i64 {
    let high = unsigned_mul_high(a as u64, b as u64) as i64;
    high.wrapping_sub(a >> 63 & b).wrapping_sub(b >> 63 & a)
}

/// The magnitude of a regular `x` as `mantissa * 2^exponent`. The mantissa's highest bit is bit 62.
#[device]
pub(super) fn unpack<T: Real>(x: T) -> (u64, i32) {
    let word = x.abs().word().cast::<u64>();
    let field = ((word >> T::FRACTION_BITS) as i32).max(1);
    let mantissa = word - (((field - 1) as u64) << T::FRACTION_BITS);
    let lift = mantissa.leading_zeros() - 1;
    (mantissa << lift, field - T::BIAS - (T::FRACTION_BITS + lift) as i32)
}

/// The float that is nearest to `mantissa * 2^exponent`. A mantissa that has been cut short must be odd.
#[device]
pub(super) fn pack<T: Real>(mantissa: u64, exponent: i32) -> T {
    let lift = mantissa.leading_zeros();
    let wanted = exponent + 63 - lift as i32 + T::BIAS;
    let field = wanted.max(1);
    let dropped = 63 - T::FRACTION_BITS + (field - wanted) as u32;
    if (mantissa == 0) | (dropped > 64) {
        return T::ZERO;
    }
    let (kept, rest) = (mantissa << lift >> 1 >> (dropped - 1), mantissa << lift << (64 - dropped));
    let rounded = kept + u64::from(rest | kept & 1 > 1 << 63);
    let word = (((field - 1) as u64) << T::FRACTION_BITS) + rounded;
    if field > 2 * T::BIAS { T::INFINITY } else { T::of_word(word.cast()) }
}

/// The magnitude of `a / b`, for regular numbers.
#[device]
pub(super) fn long_division<T: Real>(a: T, b: T) -> T {
    let ((mut rest, above), (divisor, below)) = (unpack(a), unpack(b));
    let (mut quotient, mut digits) = (0u64, 0);
    // Drivers would unroll a fixed number of rounds, at every division.
    while quotient >> (T::FRACTION_BITS + 3) == 0 {
        digits += 1;
        let fits = rest >= divisor;
        rest = (if fits { rest - divisor } else { rest }) << 1;
        quotient = quotient << 1 | u64::from(fits);
    }
    pack(quotient | u64::from(rest != 0), above - below - digits + 1)
}

#[device]
pub(super) fn remainder<T: Real>(a: T, b: T) -> T {
    if !(a.is_finite() & (b.abs() > T::ZERO)) {
        return T::NAN;
    }
    if a.abs() < b.abs() {
        return a;
    }
    let ((mut rest, above), (divisor, below)) = (unpack(a), unpack(b));
    for _ in below..above + 1 {
        rest = (if rest >= divisor { rest - divisor } else { rest }) << 1;
    }
    pack::<T>(rest, below - 1).copysign(a)
}

/// An integer of 128 bits.
#[device]
#[derive(Clone, Copy)]
struct Wide {
    high: u64,
    low: u64,
}

#[device]
impl Wide {
    /// Shifts it right, and makes it odd if that loses anything.
    fn lowered(self, by: i32) -> Self {
        let (by, Self { high, low }) = (by.min(127) as u32, self);
        let (high, low, lost) = if by >= 64 { (0, high, low) } else { (high, low, 0) };
        let (by, back) = (by & 63, 63 - (by & 63));
        let is_inexact = lost | low << 1 << back != 0;
        Self { high: high >> by, low: high << 1 << back | low >> by | u64::from(is_inexact) }
    }

    fn plus(self, other: Self) -> Self {
        let (low, carries) = self.low.overflowing_add(other.low);
        Self { high: self.high.wrapping_add(other.high).wrapping_add(u64::from(carries)), low }
    }

    fn negated_if(self, holds: bool) -> Self {
        let high = (!self.high).wrapping_add(u64::from(self.low == 0));
        if holds { Self { high, low: self.low.wrapping_neg() } } else { self }
    }
}

#[device]
pub(super) fn fused_mul_add<T: Real>(a: T, b: T, c: T) -> T {
    if !(is_regular(a) & is_regular(b)) {
        return a * b + c;
    }
    if !is_regular(c) {
        return if c == T::ZERO { a * b } else { c };
    }
    let ((x, x_exponent), (y, y_exponent), (z, z_exponent)) = (unpack(a), unpack(b), unpack(c));
    let product = Wide { high: unsigned_mul_high(x, y), low: x.wrapping_mul(y) };
    let (addend, exponents) =
        (Wide { high: z >> 2, low: 0 }, [x_exponent + y_exponent, z_exponent - 62]);
    let exponent = exponents[0].max(exponents[1]);
    let product =
        product.lowered(exponent - exponents[0]).negated_if((a < T::ZERO) != (b < T::ZERO));
    let sum = product.plus(addend.lowered(exponent - exponents[1]).negated_if(c < T::ZERO));
    let is_negative = (sum.high as i64) < 0;
    let magnitude = sum.negated_if(is_negative);
    let excess = 64 - magnitude.high.leading_zeros() as i32;
    let result = pack::<T>(magnitude.lowered(excess).low, exponent + excess);
    if is_negative { -result } else { result }
}
