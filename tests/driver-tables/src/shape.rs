//! A C type as the calling convention sees it, in which an enum is an integer and a struct has no name.

use std::ffi::c_void;

#[derive(Debug, PartialEq)]
pub(crate) enum Shape {
    Signed(usize),
    Unsigned(usize),
    Float(usize),
    Opaque,
    Pointer {
        mutable: bool,
        to: Box<Shape>,
    },
    /// The parameters, and then the result.
    Function(Vec<Shape>),
}

pub(crate) trait Shaped {
    fn shape() -> Shape;
}

/// The shape of what a closure would return. Calling it could need a symbol that is not linked.
pub(crate) fn shape_of<A: ?Sized, T: Shaped>(_: impl Fn(&A) -> T) -> Shape {
    T::shape()
}

macro_rules! shapes {
    ($shape:expr => $($ty:ty)*) => {$(
        impl Shaped for $ty {
            fn shape() -> Shape {
                $shape(size_of::<$ty>())
            }
        }
    )*};
}

shapes!(Shape::Signed => i8 i32);
shapes!(Shape::Unsigned => u8 u16 u32 u64 usize);
shapes!(Shape::Float => f32);
shapes!((|_| Shape::Opaque) => c_void);

pub(crate) use shapes;

impl<T: Shaped> Shaped for *mut T {
    fn shape() -> Shape {
        Shape::Pointer { mutable: true, to: Box::new(T::shape()) }
    }
}

impl<T: Shaped> Shaped for *const T {
    fn shape() -> Shape {
        Shape::Pointer { mutable: false, to: Box::new(T::shape()) }
    }
}

/// An optional function.
impl<T: Shaped> Shaped for Option<T> {
    fn shape() -> Shape {
        T::shape()
    }
}

/// For functions of up to this many parameters.
macro_rules! functions {
    ($($first:ident $($rest:ident)*)?) => {
        impl<R: Shaped, $($first: Shaped, $($rest: Shaped),*)?> Shaped for unsafe extern "C" fn($($first, $($rest),*)?) -> R {
            fn shape() -> Shape {
                Shape::Function(vec![$($first::shape(), $($rest::shape(),)*)? R::shape()])
            }
        }
        /// cudarc wraps each function in one of Rust's own.
        impl<R: Shaped, $($first: Shaped, $($rest: Shaped),*)?> Shaped for unsafe fn($($first, $($rest),*)?) -> R {
            fn shape() -> Shape {
                <unsafe extern "C" fn($($first, $($rest),*)?) -> R>::shape()
            }
        }
        $(functions!($($rest)*);)?
    };
}

functions!(A B C D E F G H I J K);
