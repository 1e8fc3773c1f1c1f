//! Anabranch's kernel language, from syntax tree to C source.
//!
//! `#[kernel]` turns a Rust function into a [`syntax`] tree, with the types that rustc inferred
//! read through a [`witness`]. [`lower()`] inlines its calls and makes every check explicit, which
//! gives a [`Kernel`]. A backend interprets that, or has [`print()`] write it as C.
//!
//! Programs depend on `anabranch`, not on this crate, whose interface may change in any release.

#![forbid(unsafe_code)]

mod converge;
mod kernel;
pub mod lang;
mod lower;
mod print;
mod scalar;
pub mod syntax;
pub mod witness;

pub use kernel::{
    Array, ArrayId, Axis, BinaryOp, Expr, ExprKind, FaultKind, FaultSite, Geometry, Kernel, Label,
    Param, SiteId, Space, Stmt, UnaryOp, Var, VarId,
};
pub use lower::{LowerError, lower};
pub use print::{Dialect, Source, print};
pub use scalar::{Scalar, ScalarType};
