//! The methods of floats, and the functions that Rust has no method for.

use std::cmp::Ordering;

use anabranch_ir::{BinaryOp, Encode, Maths, ScalarType, UnaryOp};
use anabranch_macros::builtin;

use super::numbers::{euclidean, least_residue};
use super::on_references;
use crate::number::{Float, Half, Integer, Number};

/// `1 / a.sqrt()`, by a device's fast instruction. It is good to 2 units in the last place.
#[builtin]
#[intrinsic(Unary(UnaryOp::Rsqrt))]
pub fn rsqrt<T: Float>(a: T) -> T {
    a.cast::<T::Computed>().sqrt().recip().cast()
}

/// The error function.
#[builtin]
#[intrinsic(Unary(UnaryOp::Maths(Maths::Erf)))]
pub fn erf<T: Float>(a: T) -> T {
    let (single, double) = Maths::Erf.on_host();
    if T::TYPE == ScalarType::F64 { double(a.cast()).cast() } else { single(a.cast()).cast() }
}

/// `a.exp()`, by a device's fast instruction. Its error grows with `a`, and a subnormal result may be zero.
#[builtin]
#[intrinsic(Unary(UnaryOp::FastExp))]
pub fn fast_exp(a: f32) -> f32 {
    a.exp()
}

/// `a.ln()`, by a device's fast instruction. Near 1, its error is absolute rather than relative.
#[builtin]
#[intrinsic(Unary(UnaryOp::FastLn))]
pub fn fast_ln(a: f32) -> f32 {
    a.ln()
}

/// A constant in the precision of `T`, with no `f64` in a kernel that has none.
#[builtin]
fn either<T: Float, const SINGLE: u32, const DOUBLE: u64>() -> T {
    if size_of::<T>() == 4 { f32::from_bits(SINGLE).cast() } else { f64::from_bits(DOUBLE).cast() }
}

/// A float in the type that it is computed in, so that a method of several steps rounds once.
#[builtin]
fn wide<T: Float>(a: T) -> T::Computed {
    a.cast()
}

/// Bits whose order as an unsigned integer is that of `total_cmp`.
#[builtin]
fn ordered_bits<T: Float>(a: T) -> T::Bits {
    if a.is_sign_negative() { !a.to_bits() } else { a.to_bits() | !(<T::Bits>::MAX >> 1) }
}

macro_rules! float_methods {
    ($($one:ident $maths:ident),*; $($two:ident $op:ident),*; $($others:tt)*) => {
        #[builtin(FloatMethods, FloatLookAlikes)]
        impl<T: Float> T {
            $(#[intrinsic(Unary(UnaryOp::Maths(Maths::$maths)))] fn $one(self) -> T;)*
            $(#[intrinsic(Binary(BinaryOp::$op))] fn $two(self, other: T) -> T;)*
            $($others)*
        }
    };
}

float_methods! {
    floor Floor, ceil Ceil, round Round, round_ties_even RoundTiesEven, trunc Trunc,
    sqrt Sqrt, cbrt Cbrt, exp Exp, exp2 Exp2, exp_m1 ExpM1, ln Ln, ln_1p Ln1p, log2 Log2, log10 Log10,
    sin Sin, cos Cos, tan Tan, asin Asin, acos Acos, atan Atan,
    sinh Sinh, cosh Cosh, tanh Tanh, asinh Asinh, acosh Acosh, atanh Atanh;
    powf Powf, atan2 Atan2, hypot Hypot, copysign Copysign;

    #[intrinsic(MulAdd)]
    fn mul_add(self, factor: T, addend: T) -> T;

    #[intrinsic(Bitcast(<T::Bits>::TYPE))]
    fn to_bits(self) -> T::Bits;

    #[intrinsic(Bitcast(T::TYPE))]
    fn from_bits(bits: T::Bits) -> T;

    fn fract(self) -> T {
        self - self.trunc()
    }

    fn recip(self) -> T {
        T::ONE / self
    }

    fn rem_euclid(self, other: T) -> T {
        least_residue(self, other)
    }

    fn div_euclid(self, other: T) -> T {
        let (a, b) = (wide(self), wide(other));
        euclidean((a / b).trunc(), a, b).cast()
    }

    fn powi(self, n: i32) -> T {
        let (mut base, mut power, bits) = (wide(self), wide(T::ONE), n.unsigned_abs());
        for bit in 0..32 - bits.leading_zeros() {
            if bit > 0 {
                base *= base;
            }
            if bits >> bit & 1 == 1 {
                power *= base;
            }
        }
        if n < 0 { power.recip().cast() } else { power.cast() }
    }

    fn log(self, base: T) -> T {
        (wide(self).ln() / wide(base).ln()).cast()
    }

    fn sin_cos(self) -> (T, T) {
        (self.sin(), self.cos())
    }

    fn to_degrees(self) -> T {
        let factor = either::<T::Computed, { 1f32.to_degrees().to_bits() }, { 1f64.to_degrees().to_bits() }>();
        (wide(self) * factor).cast()
    }

    fn to_radians(self) -> T {
        let factor = either::<T::Computed, { 1f32.to_radians().to_bits() }, { 1f64.to_radians().to_bits() }>();
        (wide(self) * factor).cast()
    }

    fn is_nan(self) -> bool {
        self != self
    }

    fn is_finite(self) -> bool {
        T::LEAST < self && self < T::GREATEST
    }

    fn is_infinite(self) -> bool {
        self == T::LEAST || self == T::GREATEST
    }

    fn is_sign_negative(self) -> bool {
        self.to_bits().leading_zeros() == 0
    }

    fn is_sign_positive(self) -> bool {
        !self.is_sign_negative()
    }

    fn total_cmp(&self, other: &T) -> Ordering {
        ordered_bits(*self).cmp(&ordered_bits(*other))
    }
}

on_references!(FloatLookAlikes[Float] T);

#[builtin(HalfMethods)]
impl<T: Half> T {
    #[intrinsic(Cast(T::TYPE))]
    fn from_f32(value: f32) -> T;

    #[intrinsic(Cast(ScalarType::F32))]
    fn to_f32(self) -> f32;

    #[intrinsic(Cast(ScalarType::F64))]
    fn to_f64(self) -> f64;
}
