//! Finds the functions behind the syntax that is no call: casts, literals, indexing, `+=` and `?`.
//!
//! Where a type may or may not have a trait, an inherent method with that bound competes with a trait's method
//! without it. rustc takes the inherent one if it can.

use std::any::type_name;

use anabranch_ir::syntax::{Callee, Intrinsic, TypeName};

use crate::data::Record;
use crate::ops::{DeviceFrom, DeviceIndex, DeviceIndexMut};
use crate::scalar::{Primitive, Scalar};
use crate::witness::{Callable, Found, Returned, Witness, any};

/// A cast to the type that was witnessed.
pub const fn cast<T: Scalar>(_: Witness<T>) -> Callee {
    Callee::Intrinsic(Intrinsic::Cast(T::TYPE))
}

/// What makes a value of the struct or enum that was witnessed.
pub const fn constructor<T: Record>(_: Witness<T>) -> Callee {
    Callee::Intrinsic(Intrinsic::Construct(T::VARIANTS))
}

/// The constructor of `T`, whose own type is `F`.
pub struct Constructor<T, F>(T, F);

impl<T: Record, F> Callable for Constructor<T, F> {
    const CALLEE: Callee = constructor(Witness::<T>::NEW);
    const NAME: TypeName = type_name::<F>;
}

/// Lets a tuple struct or a variant be called as the struct of a function is.
pub trait Constructed: Sized {
    /// For a name with a capital.
    fn __called<F>(self, _: F, _: Witness<Self>) -> Returned<(), Constructor<Self, F>>
    where
        Self: Record,
    {
        Returned::NEW
    }
}

impl<T> Constructed for T {}

/// The same for a tuple struct whose name has no capital.
pub trait ConstructedInLowerCase: Record {
    /// Finds its constructor.
    fn __call<F>(_: F) -> Returned<(), Constructor<Self, F>> {
        Returned::NEW
    }
}

impl<T: Record> ConstructedInLowerCase for T {}

/// A function that a type does not have.
pub struct Missing;

impl Callable for Missing {
    const CALLEE: Callee = Callee::Missing;
}

/// The function that gives its argument.
pub struct Identity;

impl Callable for Identity {
    const CALLEE: Callee = Callee::Intrinsic(Intrinsic::Identity);
}

/// The types of two operands.
pub struct Operands<A: ?Sized, B>(Witness<A>, Witness<B>);

impl<A: ?Sized> Witness<A> {
    /// Pairs it with the witness of a right operand.
    pub fn and<B>(self, right: Witness<B>) -> Operands<A, B> {
        Operands(self, right)
    }
}

impl<A: Primitive, B: Primitive> Operands<A, B> {
    /// Says that rustc knows both types to be primitive.
    pub fn if_primitive(self) -> Returned<(), Identity> {
        Returned::NEW
    }
}

/// Gives the type that is indexed, after the usual dereferencing.
pub trait Indexed {
    /// Pairs that type with the index's.
    fn __indexed<I>(&self, _: Witness<I>) -> Witness<Operands<Self, I>> {
        Witness::NEW
    }
}

impl<T: Record> Indexed for T {}
impl<T> Indexed for [T] {}
impl<T, const N: usize> Indexed for [T; N] {}

impl<W: ?Sized, I> Witness<Operands<W, I>> {
    /// Finds `index`.
    pub fn index<'a>(self) -> Returned<(), impl Callable>
    where
        W: DeviceIndex<I, Output: 'a> + 'a,
    {
        W::__device_index(any::<&'a W>(), any()).without_result()
    }
}

impl<W: ?Sized + DeviceIndex<I>, I> Witness<Operands<W, I>> {
    /// Finds `index`, where it may be missing.
    pub fn index_if_any<'a>(self) -> Returned<(), impl Callable>
    where
        W: 'a,
        W::Output: 'a,
    {
        self.index()
    }
}

impl<W: ?Sized + DeviceIndexMut<I>, I> Witness<Operands<W, I>> {
    /// Finds `index_mut`.
    pub fn index_mut<'a>(self) -> Returned<(), impl Callable>
    where
        W: 'a,
        W::Output: 'a,
    {
        W::__device_index_mut(any::<&'a mut W>(), any()).without_result()
    }
}

/// Has the methods that answer for a type without the trait in question.
pub trait Otherwise: Sized {
    /// Says that a type is generic, a reference, a 16-bit float or a user's.
    fn if_primitive(self) -> Returned<(), Missing> {
        Returned::NEW
    }

    /// Says that only the host can index a type.
    fn index_if_any(self) -> Returned<(), Missing> {
        Returned::NEW
    }

    /// Says that a type can only be read by index.
    fn index_mut(self) -> Returned<(), Missing> {
        Returned::NEW
    }
}

impl<A: ?Sized, B> Otherwise for Operands<A, B> {}
impl<W: ?Sized, I> Otherwise for Witness<Operands<W, I>> {}

/// What `?` can be applied to.
#[diagnostic::on_unimplemented(
    message = "kernels apply `?` to an `Option` or a `Result`, not to `{Self}`"
)]
pub trait Fallible {
    /// What it holds when it has failed.
    type Error;
}

impl<T> Fallible for Option<T> {
    type Error = ();
}

impl<T, E> Fallible for Result<T, E> {
    type Error = E;
}

/// The error types of a `?`'s operand and of its function's result.
pub fn errors<A: Fallible, B: Fallible>(
    _: Witness<A>,
    _: Witness<B>,
) -> Operands<A::Error, B::Error> {
    Witness::NEW.and(Witness::NEW)
}

impl<E> Operands<E, E> {
    /// Says that the error stays as it is.
    pub fn conversion(self) -> Returned<(), Identity> {
        Returned::NEW
    }
}

/// Stands in for `Operands::conversion` where the types differ.
pub trait Converted<A, B>: Sized {
    /// Finds `from`.
    fn conversion(self) -> Returned<(), impl Callable>
    where
        B: DeviceFrom<A>,
    {
        B::__device_from(any()).without_result()
    }
}

impl<A, B> Converted<A, B> for Operands<A, B> {}

/// A function that takes these arguments.
pub trait Takes<Arguments> {
    /// Its result.
    type Output;
}

macro_rules! arities {
    ($(($($argument:ident)*))*) => {$(
        impl<Function: FnOnce($($argument),*) -> R, R, $($argument),*> Takes<($($argument,)*)> for Function {
            type Output = R;
        }
    )*};
}

arities!(() (A) (A B) (A B C) (A B C D));

/// Passes on a method that is used as a value, and ties a witness through its sibling.
pub fn method_value<M, S, Arguments, F>(method: M, _sibling: S, _: Witness<Found<F>>) -> M
where
    M: Takes<Arguments>,
    S: Takes<Arguments, Output = Returned<M::Output, F>>,
{
    method
}
