//! The maths functions. The common ones are polynomials without branches, which vectorise.
//!
//! Each reduces its argument to a small interval and sums a power series there. It also says whether the argument is one
//! that it is right for. Rust's own function serves all others, such as NaN and those with subnormal results.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI, FRAC_PI_2, LN_2, LOG2_E, LOG10_E};

use anabranch_ir::{Maths, ScalarType};

use super::group::Routine;
use super::isa::Isa;
use super::lanewise::{guarded, lane_by_lane, map1};

/// What the nearest `f64` leaves of ln 2, and what it and then the next leave of π / 2.
const LN_2_REST: f64 = 2.319_046_813_846_299_6e-17;
const FRAC_PI_2_REST: [f64; 2] = [6.123_233_995_736_766e-17, -1.497_384_904_859_169_8e-33];

/// The greatest angle that is reduced here.
const MAX_ANGLE: f64 = 1e5;

/// The same functions for both types of float. `$terms` is how many terms the series of `exp` takes.
macro_rules! functions {
    ($module:ident, $float:ident, $bits:ident, $signed:ident, $terms:literal) => {
        mod $module {
            use super::*;

            type Checked = ($float, bool);

            const FRACTION_BITS: u32 = $float::MANTISSA_DIGITS - 1;

            /// Adding this rounds to a whole number, which is then in the low bits.
            const ANCHOR: $float = (3u64 << (FRACTION_BITS - 1)) as $float;

            pub(super) fn routine(
                function: Maths,
                exact: fn($float) -> $float,
                isa: Isa,
            ) -> Routine {
                macro_rules! fast {
                    ($fast:expr) => {
                        guarded(
                            #[inline(always)]
                            |[x]: [$float; 1]| $fast(x),
                            move |[x]| exact(x),
                        )
                    };
                }
                match function {
                    Maths::Sqrt => map1(isa, $float::sqrt),
                    Maths::Floor => map1(isa, $float::floor),
                    Maths::Ceil => map1(isa, $float::ceil),
                    Maths::Trunc => map1(isa, $float::trunc),
                    Maths::Round => map1(isa, $float::round),
                    Maths::RoundTiesEven => map1(isa, $float::round_ties_even),
                    Maths::Exp if isa.has_fma() => fast!(exp),
                    Maths::Exp2 if isa.has_fma() => fast!(exp2),
                    Maths::ExpM1 if isa.has_fma() => fast!(exp_m1),
                    Maths::Tanh if isa.has_fma() => fast!(tanh),
                    Maths::Ln if isa.has_fma() => fast!(ln),
                    Maths::Log2 if isa.has_fma() => fast!(log2),
                    Maths::Log10 if isa.has_fma() => fast!(log10),
                    Maths::Sin if isa.has_fma() => fast!(sin),
                    Maths::Cos if isa.has_fma() => fast!(cos),
                    Maths::Tan if isa.has_fma() => fast!(tan),
                    _ => lane_by_lane(move |[x]| exact(x)),
                }
            }

            /// The coefficients `1 / n!`, for `n` from `first` on in steps of `step`.
            const fn inverse_factorials<const N: usize>(first: usize, step: usize) -> [$float; N] {
                let (mut coefficients, mut factorial, mut n) = ([0.0; N], 1f64, 1);
                while n < first + N * step {
                    factorial *= n as f64;
                    if n >= first && (n - first).is_multiple_of(step) {
                        coefficients[(n - first) / step] = (1.0 / factorial) as $float;
                    }
                    n += 1;
                }
                coefficients
            }

            #[inline(always)]
            fn series<const N: usize>(x: $float, coefficients: [$float; N]) -> $float {
                let mut sum = coefficients[N - 1];
                for i in (0..N - 1).rev() {
                    sum = sum.mul_add(x, coefficients[i]);
                }
                sum
            }

            /// `e^x - 1`, for `x` within ln 2 / 2 of zero.
            #[inline(always)]
            fn small_exp_m1(x: $float) -> $float {
                (x * x).mul_add(series(x, const { inverse_factorials::<{ $terms - 2 }>(2, 1) }), x)
            }

            /// 2 to the power of the whole number that was added to [`ANCHOR`].
            #[inline(always)]
            fn power_of_two(anchored: $float) -> $float {
                $float::from_bits(
                    (anchored.to_bits() << FRACTION_BITS).wrapping_add($float::to_bits(1.0)),
                )
            }

            /// `e^x` as `scale * (1 + fraction)`, and whether that is normal.
            #[inline(always)]
            fn split_exp(x: $float) -> ([$float; 2], bool) {
                const LOW: $float = (LN_2 - LN_2 as $float as f64 + LN_2_REST) as $float;
                let anchored = x.mul_add(LOG2_E as $float, ANCHOR);
                let whole = anchored - ANCHOR;
                let rest = whole.mul_add(-LOW, whole.mul_add(-LN_2 as $float, x));
                (
                    [power_of_two(anchored), small_exp_m1(rest)],
                    whole.abs() < ($float::MAX_EXP - 3) as $float,
                )
            }

            #[inline(always)]
            pub(super) fn exp(x: $float) -> Checked {
                let ([scale, fraction], is_normal) = split_exp(x);
                // A softmax has many arguments whose results are zero.
                let vanishes = x
                    < ($float::MIN_EXP - $float::MANTISSA_DIGITS as i32 - 2) as $float
                        * LN_2 as $float;
                let scale = if is_normal { scale } else { 1.0 };
                (if vanishes { 0.0 } else { scale * (1.0 + fraction) }, is_normal | vanishes)
            }

            #[inline(always)]
            fn exp2(x: $float) -> Checked {
                let anchored = x + ANCHOR;
                let fraction = small_exp_m1((x - (anchored - ANCHOR)) * LN_2 as $float);
                (
                    power_of_two(anchored) * (1.0 + fraction),
                    x.abs() < ($float::MAX_EXP - 4) as $float,
                )
            }

            #[inline(always)]
            fn exp_m1(x: $float) -> Checked {
                let ([scale, fraction], is_normal) = split_exp(x);
                (scale.mul_add(fraction, scale - 1.0).copysign(x), is_normal)
            }

            #[inline(always)]
            fn tanh(x: $float) -> Checked {
                // From 20 on it is 1.
                let (grown, _) = exp_m1(2.0 * if x.abs() < 20.0 { x.abs() } else { 20.0 });
                ((grown / (grown + 2.0)).copysign(x), !x.is_nan())
            }

            /// `x` as `2^exponent * e^rest`, with a rest within ln 2 / 2 of zero, and whether `x` is positive and normal.
            #[inline(always)]
            fn split_ln(x: $float) -> ([$float; 2], bool) {
                const COEFFICIENTS: [$float; $terms * 3 / 4 - 1] = {
                    let (mut coefficients, mut i) = ([0.0; _], 0);
                    while i < coefficients.len() {
                        coefficients[i] = (2.0 / (2 * i + 3) as f64) as $float;
                        i += 1;
                    }
                    coefficients
                };
                let above = x.to_bits().wrapping_sub($float::to_bits(FRAC_1_SQRT_2 as $float));
                let exponent = ((above as $signed) >> FRACTION_BITS) as $bits;
                let excess =
                    $float::from_bits(x.to_bits().wrapping_sub(exponent << FRACTION_BITS)) - 1.0;
                // The logarithm is 2 atanh(ratio), and the first term of that is `excess - ratio * excess`.
                let ratio = excess / (2.0 + excess);
                let square = ratio * ratio;
                let rest =
                    ratio.mul_add(square.mul_add(series(square, COEFFICIENTS), -excess), excess);
                let exponent = $float::from_bits(ANCHOR.to_bits().wrapping_add(exponent)) - ANCHOR;
                ([exponent, rest], ($float::MIN_POSITIVE..=$float::MAX).contains(&x))
            }

            #[inline(always)]
            pub(super) fn ln(x: $float) -> Checked {
                let ([exponent, rest], is_normal) = split_ln(x);
                (exponent.mul_add(LN_2 as $float, rest), is_normal)
            }

            #[inline(always)]
            fn log2(x: $float) -> Checked {
                let ([exponent, rest], is_normal) = split_ln(x);
                (rest.mul_add(LOG2_E as $float, exponent), is_normal)
            }

            #[inline(always)]
            fn log10(x: $float) -> Checked {
                let ([exponent, rest], is_normal) = split_ln(x);
                (
                    exponent.mul_add(std::f64::consts::LOG10_2 as $float, rest * LOG10_E as $float),
                    is_normal,
                )
            }

            /// The sine and the cosine of what is left of `x` after a number of quarter turns, and that number's low bits.
            #[inline(always)]
            fn split_angle(x: $float) -> ([$float; 2], $bits) {
                const FIRST: $float = FRAC_PI_2 as $float;
                const SECOND: $float = (FRAC_PI_2 - FIRST as f64 + FRAC_PI_2_REST[0]) as $float;
                const THIRD: $float = (FRAC_PI_2 - FIRST as f64 - SECOND as f64
                    + FRAC_PI_2_REST[0]
                    + FRAC_PI_2_REST[1]) as $float;
                let anchored = x.mul_add(FRAC_2_PI as $float, ANCHOR);
                let turns = ANCHOR - anchored;
                let rest = turns.mul_add(THIRD, turns.mul_add(SECOND, turns.mul_add(FIRST, x)));
                let square = -(rest * rest);
                let sin = (rest * square).mul_add(
                    series(square, const { inverse_factorials::<{ $terms / 2 + 1 }>(3, 2) }),
                    rest,
                );
                let cos = square.mul_add(
                    series(square, const { inverse_factorials::<{ $terms / 2 + 1 }>(2, 2) }),
                    1.0,
                );
                ([sin, cos], anchored.to_bits())
            }

            /// The sine of `x` plus some quarter turns.
            #[inline(always)]
            fn turned_sin(x: $float, quarters: $bits) -> $float {
                let ([sin, cos], own) = split_angle(x);
                let quarters = own.wrapping_add(quarters);
                let magnitude = if quarters & 1 == 0 { sin } else { cos };
                $float::from_bits(magnitude.to_bits() ^ (quarters & 2) << ($bits::BITS - 2))
            }

            #[inline(always)]
            fn sin(x: $float) -> Checked {
                (if x == 0.0 { x } else { turned_sin(x, 0) }, x.abs() <= MAX_ANGLE as $float)
            }

            #[inline(always)]
            fn cos(x: $float) -> Checked {
                (turned_sin(x, 1), x.abs() <= MAX_ANGLE as $float)
            }

            #[inline(always)]
            fn tan(x: $float) -> Checked {
                let ([sin, cos], quarters) = split_angle(x);
                let (above, below) = if quarters & 1 == 0 { (sin, cos) } else { (-cos, sin) };
                (if x == 0.0 { x } else { above / below }, x.abs() <= MAX_ANGLE as $float)
            }
        }
    };
}

functions!(single, f32, u32, i32, 8);
functions!(double, f64, u64, i64, 14);

pub(super) fn unary(function: Maths, ty: ScalarType, isa: Isa) -> Routine {
    match (ty, function.on_host()) {
        (ScalarType::F32, (exact, _)) => single::routine(function, exact, isa),
        (_, (_, exact)) => double::routine(function, exact, isa),
    }
}

/// For `f32`, on a host with fused operations.
pub(super) fn powf() -> Routine {
    guarded(
        #[inline(always)]
        |[base, exponent]: [f32; 2]| {
            let (ln, is_positive) = double::ln(base.into());
            let (power, is_normal) = double::exp(ln * f64::from(exponent));
            (power as f32, is_positive & is_normal)
        },
        |[base, exponent]| base.powf(exponent),
    )
}
