//! A kernel's entry point, and what a call of it decides before it is compiled.

use super::function::Callee;
use crate::dialect::Native;
use crate::types::Type;

/// A `#[kernel]` function.
pub struct Entry {
    /// Its name.
    pub name: &'static str,
    /// The name and type of each parameter.
    pub signature: Vec<(&'static str, ParamType)>,
    /// The number of lanes that it needs in a subgroup, if it needs any particular one.
    pub subgroup_size: Option<usize>,
    /// What it does.
    pub body: Body,
}

/// What a kernel is written in.
#[expect(missing_docs, reason = "the types say it all")]
pub enum Body {
    Rust(Callee),
    Native(Native),
}

/// The type of a kernel's parameter.
pub enum ParamType {
    /// `T`.
    Value(Type),
    /// `&[T]`.
    Input(Type),
    /// `&mut [T]` or `&[Atomic<T>]`.
    Output(Type),
    /// `SharedSlice<T>`.
    Shared(Type),
    /// An `Option` for whose two cases the kernel is compiled apart.
    Optional(Box<ParamType>),
    /// A struct that holds slices.
    Record(Vec<(&'static str, ParamType)>),
    /// The same, where each field goes by the parameter's own name.
    View(Vec<(&'static str, ParamType)>),
    /// `DeviceFn<F>`.
    Closure,
}

/// The source of a `device_fn!`.
#[derive(Clone, Copy)]
pub struct HostClosure {
    /// A function of the captured values, as one tuple, and then of the closure's own parameters.
    pub callee: Callee,
    /// The type of that tuple, which a launch passes as packed words.
    pub captures: fn() -> Type,
}

/// The part of a call's arguments for which the kernel is compiled.
#[derive(Clone)]
pub struct Specialisation {
    /// A set bit, and after it a bit for each [`ParamType::Optional`] that says whether it is `Some`.
    pub presence: u64,
    /// The source of each [`ParamType::Closure`]. The kernel's type decides these.
    pub closures: Vec<HostClosure>,
}

impl Default for Specialisation {
    #[inline]
    fn default() -> Self {
        Self { presence: 1, closures: Vec::new() }
    }
}
