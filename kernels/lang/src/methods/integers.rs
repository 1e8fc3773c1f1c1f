//! The arithmetic methods of integers.

use anabranch_ir::{BinaryOp, UnaryOp};
use anabranch_macros::builtin;

use super::{binary, unary};
use crate::number::{Integer, Signed, Unsigned, Width};

macro_rules! intrinsics {
    ($($name:ident($other:ty) $op:ident),*) => {
        $(#[builtin(binary(BinaryOp::$op))] pub fn $name<T: Integer>(a: T, b: $other) -> T;)*
    };
}

intrinsics!(wrapping_add(T) Add, wrapping_sub(T) Sub, wrapping_mul(T) Mul, wrapping_shl(u32) Shl, wrapping_shr(u32) Shr);

#[builtin(unary(UnaryOp::Neg))]
pub fn wrapping_neg<T: Integer>(a: T) -> T;

#[builtin(unary(UnaryOp::Abs))]
pub fn wrapping_abs<T: Integer + Signed>(a: T) -> T;

#[builtin]
fn is_signed<T: Integer>() -> bool {
    const { T::TYPE.is_signed() }
}

#[builtin]
fn is_minus_one<T: Integer>(a: T) -> bool {
    is_signed::<T>() && a == !T::ZERO
}

#[builtin]
pub fn wrapping_div<T: Integer>(a: T, b: T) -> T {
    if is_minus_one(b) { a.wrapping_neg() } else { a / b }
}

#[builtin]
pub fn wrapping_rem<T: Integer>(a: T, b: T) -> T {
    if is_minus_one(b) { T::ZERO } else { a % b }
}

// The wrapped result has overflowed if it lies on the wrong side of the left operand.
#[builtin]
pub fn overflowing_add<T: Integer>(a: T, b: T) -> (T, bool) {
    let sum = a + b;
    (sum, if is_signed::<T>() { (sum < a) != (b < T::ZERO) } else { sum < a })
}

#[builtin]
pub fn overflowing_sub<T: Integer>(a: T, b: T) -> (T, bool) {
    let difference = a - b;
    (difference, if is_signed::<T>() { (difference > a) != (b < T::ZERO) } else { a < b })
}

#[builtin]
pub fn overflowing_mul<T: Integer>(a: T, b: T) -> (T, bool) {
    let product = a * b;
    let overflowed = if T::BITS < 64 {
        a.cast::<i64>() * b.cast::<i64>() != product.cast::<i64>()
    } else if is_minus_one(a) {
        b == T::MIN
    } else {
        a != T::ZERO && product / a != b
    };
    (product, overflowed)
}

#[builtin]
fn unless<T: Integer>((value, overflowed): (T, bool)) -> Option<T> {
    if overflowed { None } else { Some(value) }
}

#[builtin]
pub fn checked_add<T: Integer>(a: T, b: T) -> Option<T> {
    unless(a.overflowing_add(b))
}

#[builtin]
pub fn checked_sub<T: Integer>(a: T, b: T) -> Option<T> {
    unless(a.overflowing_sub(b))
}

#[builtin]
pub fn checked_mul<T: Integer>(a: T, b: T) -> Option<T> {
    unless(a.overflowing_mul(b))
}

#[builtin]
fn divides<T: Integer>(a: T, b: T) -> bool {
    b != T::ZERO && !(is_minus_one(b) && a == T::MIN)
}

#[builtin]
pub fn checked_div<T: Integer>(a: T, b: T) -> Option<T> {
    if divides(a, b) { Some(a / b) } else { None }
}

#[builtin]
pub fn checked_rem<T: Integer>(a: T, b: T) -> Option<T> {
    if divides(a, b) { Some(a % b) } else { None }
}

#[builtin]
fn saturate<T: Integer>((value, overflowed): (T, bool), downwards: bool) -> T {
    if !overflowed {
        value
    } else if downwards {
        T::MIN
    } else {
        T::MAX
    }
}

#[builtin]
pub fn saturating_add<T: Integer>(a: T, b: T) -> T {
    saturate(a.overflowing_add(b), is_signed::<T>() && b < T::ZERO)
}

#[builtin]
pub fn saturating_sub<T: Integer>(a: T, b: T) -> T {
    saturate(a.overflowing_sub(b), !is_signed::<T>() || b > T::ZERO)
}

#[builtin]
pub fn saturating_mul<T: Integer>(a: T, b: T) -> T {
    saturate(a.overflowing_mul(b), is_signed::<T>() && (a < T::ZERO) != (b < T::ZERO))
}

#[builtin]
pub fn saturating_neg<T: Integer + Signed>(a: T) -> T {
    T::ZERO.saturating_sub(a)
}

#[builtin]
pub fn saturating_abs<T: Integer + Signed>(a: T) -> T {
    a.max(a.saturating_neg())
}

#[builtin]
pub fn wrapping_add_signed<T: Unsigned + Width<N>, const N: usize>(a: T, b: T::Signed) -> T {
    a + b.cast::<T>()
}

#[builtin]
fn overflowing_add_signed<T: Unsigned, S: Integer>(a: T, b: S) -> (T, bool) {
    let (sum, carried) = a.overflowing_add(b.cast());
    (sum, carried != (b < S::ZERO))
}

#[builtin]
pub fn checked_add_signed<T: Unsigned + Width<N>, const N: usize>(a: T, b: T::Signed) -> Option<T> {
    unless(overflowing_add_signed(a, b))
}

#[builtin]
pub fn saturating_add_signed<T: Unsigned + Width<N>, const N: usize>(a: T, b: T::Signed) -> T {
    saturate(overflowing_add_signed(a, b), b.cast::<i64>() < 0)
}

#[builtin]
pub fn wrapping_pow<T: Integer>(mut base: T, n: u32) -> T {
    let mut power = T::ONE;
    for bit in 0..32 - n.leading_zeros() {
        if n >> bit & 1 == 1 {
            power *= base;
        }
        base *= base;
    }
    power
}

pub use wrapping_pow as pow;

#[builtin]
pub fn isqrt<T: Integer>(a: T) -> T {
    assert!(a >= T::ZERO);
    let mut root = 0u64;
    for bit in (0..T::BITS / 2).rev() {
        let candidate = root | 1 << bit;
        if candidate * candidate <= a.cast::<u64>() {
            root = candidate;
        }
    }
    root.cast()
}

#[builtin]
pub fn ilog2<T: Integer>(a: T) -> u32 {
    assert!(a > T::ZERO);
    T::BITS - 1 - a.leading_zeros()
}

#[builtin]
pub fn abs_diff<T: Width<N>, const N: usize>(a: T, b: T) -> T::Unsigned {
    (a.max(b) - a.min(b)).cast()
}

#[builtin]
pub fn unsigned_abs<T: Signed + Width<N>, const N: usize>(a: T) -> T::Unsigned {
    a.abs().cast()
}

#[builtin]
pub fn is_negative<T: Integer + Signed>(a: T) -> bool {
    a < T::ZERO
}

#[builtin]
pub fn is_positive<T: Integer + Signed>(a: T) -> bool {
    a > T::ZERO
}

#[builtin]
pub fn div_ceil<T: Unsigned>(a: T, b: T) -> T {
    a / b + if a % b > T::ZERO { T::ONE } else { T::ZERO }
}

#[builtin]
pub fn is_multiple_of<T: Unsigned>(a: T, b: T) -> bool {
    if b == T::ZERO { a == T::ZERO } else { a % b == T::ZERO }
}

#[builtin]
pub fn next_multiple_of<T: Unsigned>(a: T, b: T) -> T {
    a.div_ceil(b) * b
}

#[builtin]
pub fn is_power_of_two<T: Unsigned>(a: T) -> bool {
    a.count_ones() == 1
}

#[builtin]
pub fn next_power_of_two<T: Unsigned>(a: T) -> T {
    if a <= T::ONE { T::ONE } else { (T::MAX >> (a - T::ONE).leading_zeros()) + T::ONE }
}
