//! The functions, methods and types that kernels are written with.
//!
//! Each is either an intrinsic of the IR, or is written in the language itself.
//!
//! Programs depend on `anabranch`, not on this crate, whose interface may change in any release.

#![forbid(unsafe_code)]

// The macros' output starts its paths with this name.
extern crate self as anabranch;

mod atomic;
#[doc(hidden)]
pub mod fold;
mod group;
mod memory;
mod methods;
mod number;
mod position;
mod subgroup;
mod witness;

pub use number::{Float, Integer, Number};

/// What kernels are written with. Called on the host, these behave as in a launch of one item.
pub mod lang {
    pub use half::{bf16, f16};

    pub use crate::atomic::Atomic;
    pub use crate::group::{
        barrier, group_max, group_min, group_scan, group_scan_exclusive, group_sum,
    };
    pub use crate::memory::{Shared, SharedSlice, fence, load_vector, shared, store_vector};
    pub use crate::methods::rsqrt;
    pub use crate::position::public::*;
    pub use crate::subgroup::{
        subgroup_all, subgroup_any, subgroup_ballot, subgroup_max, subgroup_min, subgroup_shuffle,
        subgroup_shuffle_down, subgroup_shuffle_up, subgroup_shuffle_xor, subgroup_sum,
    };
}

/// What the macros' output refers to.
#[doc(hidden)]
pub mod __private {
    pub use anabranch_ir::syntax::*;
    pub use anabranch_ir::{
        BinaryOp, Data, Dialect, Element, Field, Native, ScalarType, Type, UnaryOp, Unroll,
    };
    pub use anabranch_macros::add_the_device_attribute_to_this_function;

    pub use crate::methods::{atomics, numbers, options, slices};
    pub use crate::witness::*;
}
