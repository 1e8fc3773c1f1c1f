//! Anabranch's kernels, from syntax tree to C source.
//!
//! `#[kernel]` turns a Rust function into a [`syntax`] tree. [`lower()`] inlines its calls and makes
//! every check explicit, which gives a [`Kernel`]. A [`Plan`] optimises that for a kind of launch. A backend
//! runs the result by its own means, or has [`translate()`] converge it and print it as C.
//!
//! Programs depend on `anabranch`, not on this crate, whose interface may change in any release.

#![forbid(unsafe_code)]

mod bundle;
mod census;
pub mod console;
mod converge;
mod dialect;
mod expr;
mod fault;
mod flow;
mod kernel;
mod lower;
mod matrix;
mod message;
mod ops;
mod optimise;
mod print;
mod scalar;
mod spread;
mod stmt;
pub mod syntax;
mod tidy;
mod trail;
mod types;

pub use bundle::bundle;
pub use converge::converge;
pub use dialect::{Dialect, Native};
pub use expr::{ArrayId, Axis, Cell, Expr, ExprKind, Geometry, VarId};
pub use fault::{FAULT_VALUES, FaultKind, FaultReport, FaultSite, Line, SiteId};
pub use kernel::{Array, Bundle, Kernel, Param, Slice, Space, Var};
pub use lower::{LowerError, lower, lower_function};
pub use matrix::MatrixUnits;
pub use message::{Channel, Encoding, MessageId, Messages, NOT_SHOWN, Received};
pub use ops::{AtomicOp, BinaryOp, Maths, UnaryOp};
pub use optimise::{Argument, Assessment, Facts, Launch, Plan, unoptimised};
pub use print::Source;
pub use scalar::{Encode, ScalarType};
pub use spread::{Spread, TILE_SIDE, TileLayout};
pub use stmt::{Alignment, Fault, Label, Repetition, Scope, Stmt, Unroll};
pub use tidy::{unroll_in_part, without_short_loops};
pub use types::{Field, OPTION, POSITIONS, RESULT, Type, Variant, tag_type};

/// The most items in a group, on any device.
pub const MAX_GROUP_SIZE: usize = 1024;

/// A kernel in `dialect`. A native kernel has only the sources that it came with.
pub fn translate(kernel: &Kernel, dialect: Dialect) -> Option<Source> {
    if let Some(native) = &kernel.native {
        let (_, text) = native.sources.iter().find(|(known, _)| *known == dialect)?;
        return Some(Source { entry: native.entry.clone(), text: text.clone(), shared_bytes: 0 });
    }
    if !kernel.is_collective() {
        return Some(print::print(kernel, dialect));
    }
    let mut converged = kernel.clone();
    converge(&mut converged, Some(dialect));
    Some(print::print(&converged, dialect))
}
