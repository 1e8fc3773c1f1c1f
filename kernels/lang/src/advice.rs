//! Makes rustc refuse, and with advice, what would otherwise fail obscurely or change its meaning.

use std::ops::Deref;

use anabranch_ir::syntax::Callee;

use crate::witness::{Callable, Found, Returned, Witness};

/// What a function's witness turns out to hold if no call has tied it.
pub struct Unresolved;

/// This spares the reader a further error.
impl Callable for Unresolved {
    const CALLEE: Callee = Callee::Missing;
}

/// No type has this trait.
#[diagnostic::on_unimplemented(
    message = "kernels cannot call this function or method",
    label = "it has no source for devices",
    note = "if it is yours, put `#[device]` on the function, or on its `impl` and its trait",
    note = "if it is another crate's, write it out in a `#[device]` function, or call it on the host and pass its result",
    note = "if it is an operator's, write the operator, or a path such as `Add::add(a, b)`"
)]
pub trait HasSource {}

impl Witness<Unresolved> {
    /// Method resolution finds this only where a call could not be resolved.
    pub fn check(self)
    where
        for<'lazy> Unresolved: HasSource,
    {
    }
}

/// Stands in for [`Witness::check`] where all is well.
pub trait Resolved: Sized {
    /// Does nothing.
    fn check(self) {}
}

impl<F> Resolved for Witness<Found<F>> {}

/// What an `impl` of a `#[device]` trait gives if it has the attribute too.
pub struct Marked;

impl Callable for Marked {
    const CALLEE: Callee = Callee::Missing;
}

/// What the `impl` for `T` gives if it has not. A kernel that calls one of its methods does not build:
///
/// ```compile_fail,E0080
/// # use anabranch::prelude::*;
/// #[device]
/// trait Shape {
///     fn sides(&self) -> u32 {
///         4
///     }
/// }
///
/// impl Shape for u8 {}
///
/// #[kernel]
/// fn count(shape: u8) {
///     assert!(shape.sides() == 4);
/// }
/// # let _ = count(0);
/// ```
pub struct ImplWithoutTheDeviceAttribute<T: ?Sized>(Witness<T>);

impl<T: ?Sized> Callable for ImplWithoutTheDeviceAttribute<T> {
    const CALLEE: Callee =
        panic!("a kernel calls a trait's method on this type; put `#[device]` on the `impl`");
}

/// The result of a sibling in such an `impl`.
pub fn unmarked<T: ?Sized, R>() -> Returned<R, ImplWithoutTheDeviceAttribute<T>> {
    Returned::NEW
}

/// Implemented for each `#[device]` type. With `Deref`, whose effect the syntax does not show, that
/// is a conflict, and rustc prints this name.
pub trait ADeviceTypeHasNoDerefSoNameItsField {}

impl<T: Deref> ADeviceTypeHasNoDerefSoNameItsField for T {}

/// Likewise for `Drop`.
pub trait ADeviceTypeHasNoDropSoCallAMethod {}

#[expect(drop_bounds, reason = "it is about a written `impl`")]
impl<T: Drop> ADeviceTypeHasNoDropSoCallAMethod for T {}

/// The macros that kernels know by name. Importing these makes a user's macro of the same name ambiguous.
pub mod std_macros {
    pub use std::{
        assert, assert_eq, assert_ne, dbg, debug_assert, debug_assert_eq, debug_assert_ne, eprint,
        eprintln, matches, panic, print, println, todo, unimplemented, unreachable,
    };
}
