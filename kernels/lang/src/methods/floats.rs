//! The methods of floats.

use anabranch_ir::syntax::{Callee, Intrinsic};
use anabranch_ir::{BinaryOp, Maths, Scalar, ScalarType, UnaryOp};
use anabranch_macros::builtin;

use super::{binary, unary};
use crate::number::{Bits, Float, Half};

macro_rules! intrinsics {
    ($($one:ident $maths:ident),*; $($two:ident $op:ident),*) => {
        $(#[builtin(unary(UnaryOp::Maths(Maths::$maths)))] pub fn $one<T: Float>(a: T) -> T;)*
        $(#[builtin(binary(BinaryOp::$op))] pub fn $two<T: Float>(a: T, b: T) -> T;)*
    };
}

intrinsics! {
    floor Floor, ceil Ceil, round Round, round_ties_even RoundTiesEven, trunc Trunc,
    sqrt Sqrt, cbrt Cbrt, exp Exp, exp2 Exp2, exp_m1 ExpM1, ln Ln, ln_1p Ln1p, log2 Log2, log10 Log10,
    sin Sin, cos Cos, tan Tan, asin Asin, acos Acos, atan Atan,
    sinh Sinh, cosh Cosh, tanh Tanh, asinh Asinh, acosh Acosh, atanh Atanh;
    powf Powf, atan2 Atan2, hypot Hypot, copysign Copysign
}

/// `1 / a.sqrt()`, by a device's fast instruction. It is good to 2 units in the last place.
#[builtin(unary(UnaryOp::Rsqrt))]
pub fn rsqrt<T: Float>(a: T) -> T {
    a.sqrt().recip()
}

#[builtin(Callee::Intrinsic(Intrinsic::MulAdd))]
pub fn mul_add<T: Float>(a: T, b: T, c: T) -> T;

#[builtin]
pub fn fract<T: Float>(a: T) -> T {
    a - a.trunc()
}

#[builtin]
pub fn recip<T: Float>(a: T) -> T {
    T::ONE / a
}

#[builtin]
pub fn powi<T: Float>(mut base: T, n: i32) -> T {
    let (mut power, mut rest) = (T::ONE, n.unsigned_abs());
    for _ in 0..32 - rest.leading_zeros() {
        if rest & 1 == 1 {
            power *= base;
        }
        base *= base;
        rest >>= 1;
    }
    if n < 0 { power.recip() } else { power }
}

#[builtin]
pub fn log<T: Float>(a: T, base: T) -> T {
    a.ln() / base.ln()
}

#[builtin]
pub fn sin_cos<T: Float>(a: T) -> (T, T) {
    (a.sin(), a.cos())
}

/// A constant in the precision of `T`, with no `f64` in a kernel that has none.
#[builtin]
fn either<T: Float, const SINGLE: u32, const DOUBLE: u64>() -> T {
    if size_of::<T>() == 4 { f32::from_bits(SINGLE).cast() } else { f64::from_bits(DOUBLE).cast() }
}

#[builtin]
pub fn to_degrees<T: Float>(a: T) -> T {
    a * either::<T, { 1f32.to_degrees().to_bits() }, { 1f64.to_degrees().to_bits() }>()
}

#[builtin]
pub fn to_radians<T: Float>(a: T) -> T {
    a * either::<T, { 1f32.to_radians().to_bits() }, { 1f64.to_radians().to_bits() }>()
}

#[builtin]
pub fn is_nan<T: Bits>(a: T) -> bool {
    a != a
}

#[builtin]
pub fn is_finite<T: Bits>(a: T) -> bool {
    T::LEAST < a && a < T::GREATEST
}

#[builtin]
pub fn is_infinite<T: Bits>(a: T) -> bool {
    a == T::LEAST || a == T::GREATEST
}

#[builtin]
pub fn is_sign_negative<T: Bits>(a: T) -> bool {
    a.to_bits().leading_zeros() == 0
}

#[builtin]
pub fn is_sign_positive<T: Bits>(a: T) -> bool {
    !a.is_sign_negative()
}

#[builtin(Callee::Intrinsic(Intrinsic::Bitcast(<T::Bits>::TYPE)))]
pub fn to_bits<T: Bits>(a: T) -> T::Bits;

#[builtin(Callee::Intrinsic(Intrinsic::Bitcast(T::TYPE)))]
pub fn from_bits<T: Bits>(bits: T::Bits) -> T;

#[builtin(Callee::Intrinsic(Intrinsic::Cast(T::TYPE)))]
pub fn from_f32<T: Half>(a: f32) -> T;

#[builtin(Callee::Intrinsic(Intrinsic::Cast(ScalarType::F32)))]
pub fn to_f32<T: Half>(a: T) -> f32;

#[builtin(Callee::Intrinsic(Intrinsic::Cast(ScalarType::F64)))]
pub fn to_f64<T: Half>(a: T) -> f64;
