//! The ways to fold numbers, as constants that generic functions take.

use anabranch_macros::device;

use crate::number::Number;

pub(crate) const SUM: usize = 0;
pub(crate) const MIN: usize = 1;
pub(crate) const MAX: usize = 2;

/// What folding no values gives.
#[device]
pub(crate) fn neutral<T: Number, const HOW: usize>() -> T {
    match HOW {
        SUM => T::ZERO,
        MIN => T::GREATEST,
        _ => T::LEAST,
    }
}

#[device]
pub(crate) fn combine<T: Number, const HOW: usize>(a: T, b: T) -> T {
    match HOW {
        SUM => a + b,
        MIN => a.min(b),
        _ => a.max(b),
    }
}
