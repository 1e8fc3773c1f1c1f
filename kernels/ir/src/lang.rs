//! The functions and types that kernels are written with.
//!
//! Called on the host, they behave as in a launch of one item.

#![expect(non_camel_case_types, reason = "a function's struct has the function's name")]

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::{Mutex, PoisonError};

use crate::kernel::{Axis, Geometry};
use crate::scalar::Scalar;
use crate::syntax::Callee;
use crate::witness::{Data, DeviceFn, Witness};

macro_rules! builtin {
    ($(#[$doc:meta])* fn $name:ident() $(-> $output:ty)? $body:block = $callee:expr) => {
        $(#[$doc])*
        pub fn $name() $(-> $output)? $body

        #[doc(hidden)]
        pub struct $name {}

        impl $name {
            #[doc(hidden)]
            pub fn __call(_: &Witness<Self>) $(-> $output)? {
                $name()
            }
        }

        impl DeviceFn for $name {
            fn callee() -> Callee {
                $callee
            }
        }
    };
}

macro_rules! geometry {
    ($($what:ident: $x:ident $y:ident $z:ident = $host:literal, $doc:literal;)*) => {$(
        geometry!($what X $x $host, $doc, "x");
        geometry!($what Y $y $host, $doc, "y");
        geometry!($what Z $z $host, $doc, "z");
    )*};
    ($what:ident $axis:ident $name:ident $host:literal, $doc:literal, $along:literal) => {
        builtin! {
            #[doc = concat!($doc, ", along ", $along, ".")]
            fn $name() -> usize { $host } = Callee::Geometry(Geometry::$what, Axis::$axis)
        }
    };
}

geometry! {
    GlobalId: global_id global_id_y global_id_z = 0, "This item's index in the launch";
    GlobalSize: global_size global_size_y global_size_z = 1, "The number of items in the launch";
    LocalId: local_id local_id_y local_id_z = 0, "This item's index in its group";
    GroupId: group_id group_id_y group_id_z = 0, "The index of this item's group";
    GroupSize: group_size group_size_y group_size_z = 1, "The number of items in a group";
    GroupCount: group_count group_count_y group_count_z = 1, "The number of groups";
}

builtin! {
    /// Waits for the other items of the group, after which each sees what the others wrote.
    fn barrier() {} = Callee::Barrier
}

/// An array that the items of a group share; see [`shared()`].
#[derive(Debug)]
pub struct Shared<T, const N: usize>([T; N]);

impl<T, const N: usize> Deref for Shared<T, N> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<T, const N: usize> DerefMut for Shared<T, N> {
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.0
    }
}

/// `N` zeroed elements that the items of a group share. Like a barrier, all of them call it.
pub fn shared<T: Scalar + Default, const N: usize>() -> Shared<T, N> {
    Shared([T::default(); N])
}

#[doc(hidden)]
pub struct shared<T, const N: usize> {
    element: PhantomData<T>,
}

impl<T: Scalar + Default, const N: usize> shared<T, N> {
    #[doc(hidden)]
    pub fn __call(_: &Witness<Self>) -> Shared<T, N> {
        shared()
    }
}

impl<T: Scalar, const N: usize> DeviceFn for shared<T, N> {
    fn callee() -> Callee {
        Callee::Shared(T::ty(), N)
    }
}

/// An element that many items may update at once.
///
/// A kernel's parameter of type `&[Atomic<u32>]` takes a `Buffer<u32>`, and counts as a write.
#[derive(Debug, Default)]
pub struct Atomic<T>(Mutex<T>);

macro_rules! atomics {
    ($($ty:ty)*) => {$(
        impl Atomic<$ty> {
            /// Adds `value`, wrapping on overflow, and returns what was there before.
            pub fn fetch_add(&self, value: $ty) -> $ty {
                let mut current = self.0.lock().unwrap_or_else(PoisonError::into_inner);
                let sum = current.wrapping_add(value);
                std::mem::replace(&mut current, sum)
            }
        }
    )*};
}

atomics!(u32 i32);
