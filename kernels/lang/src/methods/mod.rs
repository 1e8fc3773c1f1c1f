//! What Rust's own methods mean in a kernel.
//!
//! The macros turn `a.name(b)` into a call of `name(a, b)` in one of these modules. Their bodies run
//! only on devices, where arithmetic wraps.

pub mod atomics;
mod bits;
mod common;
mod floats;
mod integers;
pub mod options;
pub mod slices;

pub use floats::rsqrt;

/// The methods of numbers.
pub mod numbers {
    pub use super::bits::*;
    pub use super::common::*;
    pub use super::floats::*;
    pub use super::integers::*;
}

use anabranch_ir::syntax::{Callee, Intrinsic};
use anabranch_ir::{BinaryOp, UnaryOp};

const fn unary(op: UnaryOp) -> Callee {
    Callee::Intrinsic(Intrinsic::Unary(op))
}

const fn binary(op: BinaryOp) -> Callee {
    Callee::Intrinsic(Intrinsic::Binary(op))
}
