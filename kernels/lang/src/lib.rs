//! The functions, methods and types that kernels are written with.
//!
//! Each is either an intrinsic of the IR, or is written in the language itself.
//!
//! Programs depend on `anabranch`, not on this crate, whose interface may change in any release.

#![deny(unsafe_code)]

// The macros' output starts its paths with this name.
extern crate self as anabranch;

mod advice;
mod atomic;
mod closure;
mod constant;
mod data;
mod fold;
mod foreign;
mod functions;
mod group;
mod iter;
mod memory;
mod message;
mod methods;
mod number;
pub mod ops;
mod packed;
mod position;
mod probe;
mod scalar;
mod subgroup;
mod tiles;
mod witness;
mod words;

pub use closure::DeviceFn;
pub use data::{Data, Element};
pub use number::{Float, Integer, Number};
pub use packed::Packed;
pub use scalar::Scalar;

/// What kernels are written with. Called on the host, these behave as in a launch of one item.
pub mod lang {
    pub use half::{bf16, f16};

    pub use crate::atomic::Atomic;
    pub use crate::group::{
        barrier, group_max, group_min, group_reduce, group_scan, group_scan_exclusive,
        group_scan_with, group_sum,
    };
    pub use crate::memory::{
        Shared, SharedSlice, copy_async, fence, load_vector, shared, store_vector, wait_for_copies,
    };
    pub use crate::methods::{erf, fast_exp, fast_ln, mul_high, rsqrt};
    pub use crate::position::public::*;
    pub use crate::subgroup::{
        subgroup_all, subgroup_any, subgroup_ballot, subgroup_barrier, subgroup_max, subgroup_min,
        subgroup_reduce, subgroup_scan_with, subgroup_shuffle, subgroup_shuffle_down,
        subgroup_shuffle_up, subgroup_shuffle_xor, subgroup_sum,
    };
}

/// What the macros' output refers to.
#[doc(hidden)]
pub mod __private {
    pub use anabranch_ir::syntax::*;
    pub use anabranch_ir::{
        BinaryOp, Channel, Dialect, Native, ScalarType, Scope, Type, UnaryOp, Variant,
    };
    pub use anabranch_macros::{closure, device, kernel};
    pub use bytemuck::Pod;

    pub use crate::__stringify_each as stringify_each;
    pub use crate::advice::*;
    pub use crate::closure::{ClosureSource, closure_parts, with_source};
    pub use crate::constant::NotAFunction;
    pub use crate::data::*;
    pub use crate::functions::discriminant;
    pub use crate::message::{Shown, printed};
    pub use crate::methods::{in_scope as methods, look_alikes, positions};
    pub use crate::ops::*;
    pub use crate::position::public as position;
    pub use crate::probe::{cast, constructor, errors, method_value};
    pub use crate::witness::*;
    pub use crate::words::{Pair, Union, Words};

    /// The traits that are in scope where a function's constants are listed.
    pub mod constants {
        pub use crate::constant::{
            ConstructorValue as _, HostConstant as _, OrFunction as _, OtherConstant as _,
        };
        pub use crate::message::{LeftOut as _, Reported as _};
    }

    pub mod tiles {
        //! What the core writes tiles with.
        pub use crate::tiles::*;
    }

    /// The structs that stand for the free functions of other crates.
    pub mod functions {
        pub use crate::functions::{from_fn, max, min, replace, swap, take, vec2, vec3, vec4};
    }
}
