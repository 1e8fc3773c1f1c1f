//! What the routines need to know about `f32` and `f64`, and the steps that many of them share.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI, FRAC_2_SQRT_PI, FRAC_PI_2};
use std::f64::consts::{LN_2, LOG2_E, LOG10_2, LOG10_E};

use anabranch_lang::{Float, Integer, Number};
use anabranch_macros::device;

/// What the nearest `f64` leaves of ln 2, and what it and then the next leave of π / 2.
const LN_2_REST: f64 = 2.319_046_813_846_299_6e-17;
const FRAC_PI_2_REST: [f64; 2] = [6.123_233_995_736_766e-17, -1.497_384_904_859_169_8e-33];

/// The length of the tables of coefficients.
const COEFFICIENTS: usize = 26;

#[device]
pub(super) trait Real: Float {
    /// The unsigned integer of its size.
    type Word: Integer;

    const FRACTION_BITS: u32;
    const BIAS: i32;
    const MIN_POSITIVE: Self;
    /// How many terms the series of `exp` takes. The other series are measured by it.
    const TERMS: usize;
    /// How often a result that is as good as an `f32` has to be corrected.
    const CORRECTIONS: usize;
    /// `1 / n!`, and `1 / (2n + 1)`.
    const INVERSE_FACTORIALS: [Self; COEFFICIENTS];
    const INVERSE_ODDS: [Self; COEFFICIENTS];
    /// In parts, of which the first has so few digits that its product with an exponent is exact.
    const LN_2: [Self; 2];
    /// In parts.
    const FRAC_PI_2: [Self; 3];
    const FRAC_1_SQRT_2: Self;
    const FRAC_2_PI: Self;
    const FRAC_2_SQRT_PI: Self;
    const LOG2_E: Self;
    const LOG10_2: Self;
    const LOG10_E: Self;

    fn word(self) -> Self::Word;
    fn of_word(word: Self::Word) -> Self;
}

macro_rules! real {
    ($float:ident, $word:ident, $terms:literal, $corrections:literal) => {
        #[device]
        impl Real for $float {
            type Word = $word;

            const FRACTION_BITS: u32 = $float::MANTISSA_DIGITS - 1;
            const BIAS: i32 = $float::MAX_EXP - 1;
            const MIN_POSITIVE: Self = $float::MIN_POSITIVE;
            const TERMS: usize = $terms;
            const CORRECTIONS: usize = $corrections;
            const INVERSE_FACTORIALS: [Self; COEFFICIENTS] = {
                let (mut table, mut factorial, mut n) = ([1.0; COEFFICIENTS], 1f64, 1);
                while n < COEFFICIENTS {
                    factorial *= n as f64;
                    table[n] = (1.0 / factorial) as $float;
                    n += 1;
                }
                table
            };
            const INVERSE_ODDS: [Self; COEFFICIENTS] = {
                let (mut table, mut n) = ([0.0; COEFFICIENTS], 0);
                while n < COEFFICIENTS {
                    table[n] = 1.0 / (2 * n + 1) as $float;
                    n += 1;
                }
                table
            };
            const LN_2: [Self; 2] = {
                let first = $float::from_bits((LN_2 as $float).to_bits() & !0xfff);
                [first, (LN_2 - first as f64 + LN_2_REST) as $float]
            };
            const FRAC_PI_2: [Self; 3] = {
                let left = FRAC_PI_2 - FRAC_PI_2 as $float as f64;
                let second = (left + FRAC_PI_2_REST[0]) as $float;
                let third = left - second as f64 + FRAC_PI_2_REST[0] + FRAC_PI_2_REST[1];
                [FRAC_PI_2 as $float, second, third as $float]
            };
            const FRAC_1_SQRT_2: Self = FRAC_1_SQRT_2 as $float;
            const FRAC_2_PI: Self = FRAC_2_PI as $float;
            const FRAC_2_SQRT_PI: Self = FRAC_2_SQRT_PI as $float;
            const LOG2_E: Self = LOG2_E as $float;
            const LOG10_2: Self = LOG10_2 as $float;
            const LOG10_E: Self = LOG10_E as $float;

            fn word(self) -> $word {
                self.to_bits()
            }

            fn of_word(word: $word) -> Self {
                $float::from_bits(word)
            }
        }
    };
}

real!(f32, u32, 8, 1);
real!(f64, u64, 14, 2);

#[device]
pub(super) fn number<T: Real>(value: f32) -> T {
    value.cast()
}

/// Whether `x` is finite and not zero.
#[device]
pub(super) fn is_regular<T: Real>(x: T) -> bool {
    (x != T::ZERO) & (x.abs() < T::INFINITY)
}

/// The nearest to `x` that is within `limit` of zero. NaN stays NaN.
#[device]
pub(super) fn limited<T: Real>(x: T, limit: T) -> T {
    if x.abs() > limit { limit.copysign(x) } else { x }
}

/// The float that lies `steps` further from zero.
#[device]
pub(super) fn neighbour<T: Real>(x: T, steps: i32) -> T {
    T::of_word(x.word().wrapping_add(steps.cast()))
}

/// For a normal result.
#[device]
pub(super) fn power_of_two<T: Real>(exponent: i32) -> T {
    T::of_word((exponent + T::BIAS).cast::<T::Word>() << T::FRACTION_BITS)
}

/// `x * 2^exponent`, for an exponent up to twice that of a normal number.
#[device]
pub(super) fn scale<T: Real>(x: T, exponent: i32) -> T {
    x * power_of_two::<T>(exponent >> 1) * power_of_two::<T>(exponent - (exponent >> 1))
}

/// A positive, finite `x` as a mantissa from √½ to √2, and an exponent.
#[device]
pub(super) fn split<T: Real>(x: T) -> (T, i32) {
    // The bits of a subnormal number count the least ones.
    let counted = (x.word().cast::<T>().word(), T::BIAS - 1 + T::FRACTION_BITS as i32);
    let (word, lift) = if x < T::MIN_POSITIVE { counted } else { (x.word(), 0) };
    let field = (word + (T::ONE.word() - T::FRAC_1_SQRT_2.word())) >> T::FRACTION_BITS;
    let exponent = field.cast::<i32>() - T::BIAS;
    (T::of_word(word.wrapping_sub(exponent.cast::<T::Word>() << T::FRACTION_BITS)), exponent - lift)
}

/// The sum of `coefficient(n) * x^n` over the first terms.
#[device]
pub(super) fn series<T: Real>(x: T, terms: usize, coefficient: impl Fn(usize) -> T) -> T {
    let mut sum = coefficient(terms - 1);
    #[unroll]
    for n in 1..terms {
        // A call between the product and the sum would keep the two from fusing.
        let next = coefficient(terms - 1 - n);
        sum = sum * x + next;
    }
    sum
}

/// `a / b`, to little more than half a unit, for finite numbers of moderate size.
#[device]
pub(super) fn ratio<T: Real>(a: T, b: T) -> T {
    let inverse = T::ONE / b;
    let mut quotient = a * inverse;
    #[unroll]
    for _ in 0..T::CORRECTIONS {
        quotient = quotient.mul_add(-b, a) * inverse + quotient;
    }
    quotient
}
