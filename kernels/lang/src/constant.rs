//! Describes the values that the host computes for a kernel: literals, constants and named functions.

use std::any::type_name;

use anabranch_ir::syntax::{Callee, Constant, Intrinsic};
use anabranch_ir::{Type, Variant};

use crate::data::{Flatten, Record};
use crate::probe::Takes;
use crate::scalar::Scalar;
use crate::witness::{Callable, Found, Returned, Witness, named};

/// No larger constant is copied, since that could exhaust the host's memory. A smaller one may still be too
/// large for a device, unless the kernel uses only a few of its elements.
const MAX_CONSTANT_BYTES: usize = 16 << 20;

/// The constant of type `ty` that consists of `values`.
fn consisting_of<T: Flatten>(ty: Type, values: &[T]) -> Constant {
    if ty.size() > MAX_CONSTANT_BYTES {
        return Constant::Huge(ty.size());
    }
    let mut scalars = Vec::new();
    values.iter().for_each(|value| value.__flatten(&mut |_, bits| scalars.push(bits)));
    Constant::Value(ty, scalars)
}

impl<T> Witness<T> {
    /// Describes a number or a `bool`.
    // A function may have thousands of literals, and LLVM would take seconds over their inlined copies.
    #[inline(never)]
    pub fn scalar(self, value: T) -> Constant
    where
        T: Scalar,
    {
        Constant::Value(Type::Scalar(T::TYPE), vec![value.encode()])
    }
}

impl<T: Flatten> Witness<T> {
    /// Describes a value that holds no reference.
    pub fn constant(self, value: &T) -> Constant {
        consisting_of(T::ty(), std::slice::from_ref(value))
    }

    /// The same in a panic's message, where a constant may be one that only the host has.
    pub fn constant_if_any(self, value: &T) -> Constant {
        self.constant(value)
    }
}

/// Stands in for [`Witness::constant_if_any`] for all other types.
pub trait HostConstant<T>: Sized {
    /// Says that kernels cannot use the value.
    fn constant_if_any(&self, _: &T) -> Constant {
        Constant::Unsupported
    }
}

impl<T> HostConstant<T> for Witness<T> {}

/// Stands in for [`Witness::constant`] for a tuple struct or a variant that is passed as a function.
pub trait ConstructorValue<F: Takes<Arguments>, Arguments>: Sized {
    /// Describes it. Only its name tells it from another function.
    fn constant(self, _: &F) -> Constant
    where
        F::Output: Record,
    {
        let name = type_name::<F>().trim_end_matches("::{{constructor}}");
        let (result, variants) = (type_name::<F::Output>(), F::Output::VARIANTS);
        let is_named = |variant: &Variant| name == format!("{result}::{}", variant.name);
        Constant::Function(Callee::Intrinsic(match variants.iter().position(is_named) {
            Some(position) => Intrinsic::Variant(variants, position),
            None if name == result => Intrinsic::Construct(variants),
            None => return Constant::Unsupported,
        }))
    }
}

impl<F: Takes<Arguments>, Arguments> ConstructorValue<F, Arguments> for Witness<F> {}

/// Likewise for all other values.
pub trait OtherConstant<T>: Sized {
    /// Describes the value.
    fn constant(&self, value: &T) -> Constant
    where
        T: Described,
    {
        value.describe()
    }
}

impl<T> OtherConstant<T> for Witness<T> {}

/// A constant that is not [`Flatten`].
#[diagnostic::on_unimplemented(
    message = "kernels cannot use a constant of type `{Self}`",
    note = "use `bool`, floats, integers of up to 64 bits, and arrays, tuples, `Option`s and `#[device]` types of these",
    note = "bound a generic type by `anabranch::Data`; pass a function that has no `#[device]` of its own inside a closure"
)]
pub trait Described {
    /// Its description.
    fn describe(&self) -> Constant;
}

#[diagnostic::do_not_recommend]
impl<T: Record> Described for T {
    fn describe(&self) -> Constant {
        self.position_if_empty()
            .map_or(Constant::Unsupported, |at| Constant::Variant(T::VARIANTS, at))
    }
}

#[diagnostic::do_not_recommend]
impl<T: Flatten> Described for &[T] {
    fn describe(&self) -> Constant {
        Constant::Reference(Box::new(consisting_of(
            Type::Array(Box::new(T::ty()), self.len()),
            self,
        )))
    }
}

#[diagnostic::do_not_recommend]
impl<T: Flatten, const N: usize> Described for &[T; N] {
    fn describe(&self) -> Constant {
        self.as_slice().describe()
    }
}

/// Kernels can only pass it on, to a print or a panic.
#[diagnostic::do_not_recommend]
impl Described for &str {
    fn describe(&self) -> Constant {
        Constant::Text((*self).to_owned())
    }
}

/// Takes the place of a function's struct for a name in lower case that has none.
pub struct NotAFunction;

impl NotAFunction {
    /// Says as much.
    pub fn __call<T>(_: T) -> Returned<(), Self> {
        Returned::NEW
    }
}

impl Witness<Found<NotAFunction>> {
    /// Goes on with the name as a constant's.
    pub fn or_value<T>(self, value: Witness<T>) -> Witness<T> {
        value
    }
}

/// Stands in for [`Witness::or_value`] for a function.
pub trait OrFunction<F>: Sized {
    /// Goes on with the function.
    fn or_value<T>(self, item: Witness<T>) -> FunctionValue<F, T> {
        FunctionValue(Witness::NEW, item)
    }
}

impl<F: Callable> OrFunction<F> for Witness<Found<F>> {}

/// A function that is used as a value.
pub struct FunctionValue<F, T>(Witness<Found<F>>, Witness<T>);

impl<F: Callable, T> FunctionValue<F, T> {
    /// Describes it.
    pub fn constant(self, _: &T) -> Constant {
        Constant::Function(named(self.0, self.1))
    }
}
