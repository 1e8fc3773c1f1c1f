//! How generated code learns what rustc inferred.
//!
//! The macros emit a function's body a second time, in a closure that is never called, with each
//! literal, constant, cast and call passed through a [`Witness`]. Inference then gives the witness
//! that expression's type, and the code that builds the syntax tree reads it outside the closure.
//! The bounds here are also what refuses, at build time, a type that kernels cannot use.

use std::marker::PhantomData;

use crate::scalar::{Scalar, ScalarType};
use crate::syntax::{Callee, Expr, Type};

/// A type that kernels can hold in variables, arrays and buffers.
#[diagnostic::on_unimplemented(
    message = "kernels cannot hold a value of type `{Self}`",
    note = "use `bool`, `f32`, `f64`, an integer of up to 64 bits, or an array of these"
)]
pub trait Data: Copy + 'static {
    /// The type's description.
    fn ty() -> Type;
    /// Appends the value's encoded scalars.
    fn flatten(self, scalars: &mut Vec<u64>);
}

#[diagnostic::do_not_recommend]
impl<T: Scalar> Data for T {
    fn ty() -> Type {
        Type::Scalar(T::TYPE)
    }

    fn flatten(self, scalars: &mut Vec<u64>) {
        scalars.push(self.encode());
    }
}

#[diagnostic::do_not_recommend]
impl<T: Data, const N: usize> Data for [T; N] {
    fn ty() -> Type {
        Type::Array(Box::new(T::ty()), N)
    }

    fn flatten(self, scalars: &mut Vec<u64>) {
        self.into_iter().for_each(|element| element.flatten(scalars));
    }
}

/// A type whose value can be chosen at run time. Which memory a reference points to cannot.
#[diagnostic::on_unimplemented(
    message = "a kernel cannot assign, return or choose between values of type `{Self}`",
    note = "only scalars and arrays can be; for a reference, choose an index instead"
)]
pub trait Owned {}

#[diagnostic::do_not_recommend]
impl<T: Data> Owned for T {}

#[diagnostic::do_not_recommend]
impl Owned for () {}

/// A scalar, or a reference to one.
#[diagnostic::on_unimplemented(
    message = "kernels apply this operation to scalars, not to `{Self}`",
    note = "loop over the elements instead"
)]
pub trait Operand {}

#[diagnostic::do_not_recommend]
impl<T: Scalar> Operand for T {}

macro_rules! borrowed_operands {
    ($($ty:ty)*) => {$(
        #[diagnostic::do_not_recommend]
        impl Operand for &$ty {}
        #[diagnostic::do_not_recommend]
        impl Operand for &mut $ty {}
    )*};
}

borrowed_operands!(bool i8 i16 i32 i64 isize u8 u16 u32 u64 usize f32 f64);

/// Passes on a value that is [`Owned`].
pub fn owned<T: Owned>(value: T) -> T {
    value
}

/// Passes on a value that is an [`Operand`].
pub fn operand<T: Operand>(value: T) -> T {
    value
}

/// Implemented by the struct that shares its name with a function that kernels can call.
///
/// The struct also has an associated `__call`, which takes a `Witness<Self>` and then the
/// function's own parameters, so that inference finds the instantiation.
pub trait DeviceFn {
    /// What a call of the function refers to.
    fn callee() -> Callee;
}

/// Stands for the type of one expression.
pub struct Witness<T>(PhantomData<fn(T) -> T>);

impl<T> Witness<T> {
    /// A witness of a type that is yet to be inferred.
    pub const NEW: Self = Self(PhantomData);

    /// Passes on `value`, which ties `T` to its type.
    pub fn see(&self, value: T) -> T {
        value
    }
}

/// The tree for a literal or constant.
pub fn constant<T: Data>(_: &Witness<T>, value: T) -> Expr {
    let mut scalars = Vec::new();
    value.flatten(&mut scalars);
    Expr::Constant(T::ty(), scalars)
}

/// The scalar type that was witnessed.
pub fn scalar<T: Scalar>(_: &Witness<T>) -> ScalarType {
    T::TYPE
}

/// The function that was witnessed.
pub fn callee<F: DeviceFn>(_: &Witness<F>) -> Callee {
    F::callee()
}
