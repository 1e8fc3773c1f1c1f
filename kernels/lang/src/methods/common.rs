//! The methods that integers and floats share, and conversions.

use anabranch_ir::syntax::{Callee, Intrinsic};
use anabranch_ir::{BinaryOp, Maths, Scalar, UnaryOp};
use anabranch_macros::builtin;

use super::{binary, unary};
use crate::number::{Number, Signed};

#[builtin(binary(BinaryOp::Min))]
pub fn min<T: Scalar>(a: T, b: T) -> T;

#[builtin(binary(BinaryOp::Max))]
pub fn max<T: Scalar>(a: T, b: T) -> T;

/// Comparisons rather than `min` and `max`, since a NaN must stay one.
#[builtin]
pub fn clamp<T: Scalar>(a: T, low: T, high: T) -> T {
    assert!(low <= high);
    if a < low {
        low
    } else if a > high {
        high
    } else {
        a
    }
}

#[builtin(unary(UnaryOp::Abs))]
pub fn abs<T: Signed>(a: T) -> T;

#[builtin]
pub fn signum<T: Signed>(a: T) -> T {
    if !T::IS_FLOAT {
        a.clamp(T::ZERO - T::ONE, T::ONE)
    } else if a == a {
        1f32.copysign(a.cast()).cast()
    } else {
        a
    }
}

#[builtin]
pub fn rem_euclid<T: Number>(a: T, b: T) -> T {
    let rest = a % b;
    if rest >= T::ZERO {
        rest
    } else if b < T::ZERO {
        rest - b
    } else {
        rest + b
    }
}

#[builtin(unary(UnaryOp::Maths(Maths::Trunc)))]
fn whole_part<T: Number>(a: T) -> T;

#[builtin]
pub fn div_euclid<T: Number>(a: T, b: T) -> T {
    let quotient = if T::IS_FLOAT { whole_part(a / b) } else { a / b };
    if a % b < T::ZERO {
        if b > T::ZERO { quotient - T::ONE } else { quotient + T::ONE }
    } else {
        quotient
    }
}

#[builtin(Callee::Intrinsic(Intrinsic::Cast(U::TYPE)))]
pub fn cast<T: Number, U: Number>(a: T) -> U;

#[builtin(Callee::Intrinsic(Intrinsic::Cast(T::TYPE)))]
pub fn from<T: Scalar + From<U>, U: Scalar>(a: U) -> T;

#[builtin(Callee::Intrinsic(Intrinsic::Cast(U::TYPE)))]
pub fn into<T: Scalar + Into<U>, U: Scalar>(a: T) -> U;
