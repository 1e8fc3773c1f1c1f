//! What Rust's own methods mean in a kernel.
//!
//! Each type gets the siblings of its methods from a trait. Their bodies run only on devices, where arithmetic
//! wraps, and rustc does not check their borrows.

mod atomics;
mod bits;
mod floats;
mod integers;
mod numbers;
mod options;
mod slices;

pub use floats::{erf, fast_exp, fast_ln, rsqrt};
pub use integers::mul_high;
pub(crate) use slices::element;
pub use slices::positions;

/// The traits that are in scope in the copy of a body. The operators' are not, as `Add` is not in Rust's prelude.
pub mod in_scope {
    pub use super::bits::{BitMethods as _, ByteMethods as _};
    pub use super::floats::{FloatMethods as _, HalfMethods as _};
    pub use super::integers::{
        IntegerMethods as _, MixedMethods as _, SignedIntegerMethods as _, UnsignedMethods as _,
    };
    pub use super::numbers::{NumberMethods as _, SignedMethods as _};
    pub use super::options::{
        BoolMethods as _, NestedOptionMethods as _, OptionMethods as _, OrderingMethods as _,
        PrintableResultMethods as _, ReferenceOptionMethods as _, ResultMethods as _,
    };
    pub use super::slices::{ArrayMethods as _, SliceMethods as _};
    pub use crate::advice::Resolved as _;
    #[cfg(feature = "num-complex")]
    pub use crate::foreign::complex::{ComplexMethods as _, FloatComplexMethods as _};
    #[cfg(feature = "glam-0.34")]
    pub use crate::foreign::glam::in_scope::*;
    pub use crate::iter::{InclusiveRangeMethods as _, RangeMethods as _};
    pub use crate::ops::{
        DeviceClone as _, DeviceFrom as _, DeviceInto as _, DeviceIntoIterator as _,
        DeviceIterator as _, DeviceOrd as _, DevicePartialEq as _, DevicePartialOrd as _,
    };
    pub use crate::probe::{
        Constructed as _, ConstructedInLowerCase as _, Converted as _, Indexed as _, Otherwise as _,
    };
}

/// Traits with the real names of those methods, for the types that reach them only by dereferencing.
///
/// A user's trait could take such a call away from the language's method. Beside these, that call is ambiguous.
pub mod look_alikes {
    pub use super::bits::BitLookAlikes as _;
    pub use super::floats::FloatLookAlikes as _;
    pub use super::integers::{
        IntegerLookAlikes as _, SignedIntegerLookAlikes as _, UnsignedLookAlikes as _,
    };
    pub use super::numbers::{OrderLookAlikes as _, SignedLookAlikes as _};
    pub use super::options::OptionLookAlikes as _;
    pub use super::slices::SliceLookAlikes as _;
    pub use crate::number::{Float as _, Integer as _, Number as _};
}

/// Implements a trait of look-alikes for references to the types that have the methods.
macro_rules! on_references {
    ($look_alikes:ident [$($bounds:tt)*] $ty:ty) => {
        impl<T: $($bounds)*> $look_alikes<T> for &$ty {}
        impl<T: $($bounds)*> $look_alikes<T> for &mut $ty {}
    };
}

use on_references;
