//! The methods that take integers as bits and bytes.

use anabranch_ir::UnaryOp;
use anabranch_macros::builtin;

use super::unary;
use crate::number::{Integer, Width};

#[builtin(unary(UnaryOp::CountOnes))]
fn ones<T: Integer>(a: T) -> T;

#[builtin(unary(UnaryOp::LeadingZeros))]
fn zeros_on_top<T: Integer>(a: T) -> T;

#[builtin]
pub fn count_ones<T: Integer>(a: T) -> u32 {
    ones(a).cast()
}

#[builtin]
pub fn count_zeros<T: Integer>(a: T) -> u32 {
    (!a).count_ones()
}

#[builtin]
pub fn leading_zeros<T: Integer>(a: T) -> u32 {
    zeros_on_top(a).cast()
}

#[builtin]
pub fn leading_ones<T: Integer>(a: T) -> u32 {
    (!a).leading_zeros()
}

#[builtin]
pub fn trailing_zeros<T: Integer>(a: T) -> u32 {
    (!a & (a - T::ONE)).count_ones()
}

#[builtin]
pub fn trailing_ones<T: Integer>(a: T) -> u32 {
    (!a).trailing_zeros()
}

/// A shift that brings in zeros, also for a signed type.
#[builtin]
fn logical_shr<T: Integer>(a: T, n: u32) -> T {
    if const { T::TYPE.is_signed() } {
        ((a.cast::<u64>() & const { u64::MAX >> (64 - T::BITS) }) >> (n % T::BITS)).cast()
    } else {
        a >> n
    }
}

#[builtin]
pub fn rotate_left<T: Integer>(a: T, n: u32) -> T {
    a << n | logical_shr(a, T::BITS - n)
}

#[builtin]
pub fn rotate_right<T: Integer>(a: T, n: u32) -> T {
    logical_shr(a, n) | a << (T::BITS - n)
}

/// Swaps each run of `WIDTH` bits with its neighbour, if the type has two.
#[builtin]
fn swap_runs<T: Integer, const WIDTH: u32>(a: T) -> T {
    let lower: T = const { u64::MAX / ((1 << WIDTH) + 1) }.cast();
    if WIDTH < T::BITS { (a & lower) << WIDTH | a >> WIDTH & lower } else { a }
}

#[builtin]
pub fn swap_bytes<T: Integer>(a: T) -> T {
    swap_runs::<T, 32>(swap_runs::<T, 16>(swap_runs::<T, 8>(a)))
}

#[builtin]
pub fn reverse_bits<T: Integer>(a: T) -> T {
    swap_runs::<T, 4>(swap_runs::<T, 2>(swap_runs::<T, 1>(a))).swap_bytes()
}

#[builtin]
pub fn to_le_bytes<T: Width<N>, const N: usize>(a: T) -> [u8; N] {
    let mut bytes = [0; N];
    for i in 0..N {
        *bytes.get_unchecked_mut(i) = (a >> (8 * i as u32)).cast();
    }
    bytes
}

#[builtin]
pub fn to_be_bytes<T: Width<N>, const N: usize>(a: T) -> [u8; N] {
    a.swap_bytes().to_le_bytes()
}

#[builtin]
pub fn from_le_bytes<T: Width<N>, const N: usize>(bytes: [u8; N]) -> T {
    let mut a = T::ZERO;
    for i in 0..N {
        a |= bytes.get_unchecked(i).cast::<T>() << (8 * i as u32);
    }
    a
}

#[builtin]
pub fn from_be_bytes<T: Width<N>, const N: usize>(bytes: [u8; N]) -> T {
    T::from_le_bytes(bytes).swap_bytes()
}
