//! The bounds for kernels that are generic over their numbers.

use std::fmt::Debug;
use std::ops::{
    Add, AddAssign, BitAnd, BitAndAssign, BitOr, BitOrAssign, BitXor, BitXorAssign, Div, DivAssign,
    Mul, MulAssign, Neg, Not, Rem, RemAssign, Shl, ShlAssign, Shr, ShrAssign, Sub, SubAssign,
};

use anabranch_ir::Scalar;
use bytemuck::Pod;
use half::{bf16, f16};

/// Any number, without loss.
pub enum Wide {
    Integer(i128),
    Float(f64),
}

/// The part of [`Number`] that is never in scope, where its methods would clash with `Ord`'s.
pub trait Common: Scalar {
    const IS_FLOAT: bool;

    fn widen(self) -> Wide;
    fn narrow(wide: Wide) -> Self;
    fn min(self, other: Self) -> Self;
    fn max(self, other: Self) -> Self;
    fn clamp(self, low: Self, high: Self) -> Self;
}

/// An integer or a float, `f16` and `bf16` included.
///
/// A type with this bound has the arithmetic operators, `min`, `max` and `clamp`, and can be a
/// buffer's element.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a number that kernels know",
    note = "bound a generic type by `anabranch::Number`, `Integer` or `Float`"
)]
pub trait Number:
    Common
    + Pod
    + Debug
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Rem<Output = Self>
    + AddAssign
    + SubAssign
    + MulAssign
    + DivAssign
    + RemAssign
{
    /// 0.
    const ZERO: Self;
    /// 1.
    const ONE: Self;
    /// What no value is less than: `MIN` for an integer, and negative infinity for a float.
    const LEAST: Self;
    /// What no value is greater than: `MAX` for an integer, and infinity for a float.
    const GREATEST: Self;

    /// `self as U`. To `f16` and `bf16` it goes by way of `f32`.
    fn cast<U: Number>(self) -> U {
        U::narrow(self.widen())
    }
}

macro_rules! numbers {
    ($($ty:ident)*: $wide:ident, $constants:tt) => {$(
        numbers!($ty, $wide, $constants, |it| it as _, |it| it as $ty);
    )*};
    (
        $ty:ident, $wide:ident, [$zero:expr, $one:expr, $least:ident, $greatest:ident, $order:ty],
        |$a:ident| $widen:expr, |$b:ident| $narrow:expr
    ) => {
        impl Common for $ty {
            const IS_FLOAT: bool = matches!(Wide::$wide(0 as _), Wide::Float(_));

            fn widen(self) -> Wide {
                let $a = self;
                Wide::$wide($widen)
            }

            fn narrow(wide: Wide) -> Self {
                match wide {
                    Wide::Integer($b) => $narrow,
                    Wide::Float($b) => $narrow,
                }
            }

            fn min(self, other: Self) -> Self {
                <$order>::min(self, other)
            }

            fn max(self, other: Self) -> Self {
                <$order>::max(self, other)
            }

            fn clamp(self, low: Self, high: Self) -> Self {
                <$order>::clamp(self, low, high)
            }
        }

        #[diagnostic::do_not_recommend]
        impl Number for $ty {
            const ZERO: Self = $zero;
            const ONE: Self = $one;
            const LEAST: Self = Self::$least;
            const GREATEST: Self = Self::$greatest;
        }
    };
}

/// `Ord`'s methods under a name that [`Common`]'s do not compete for.
struct ByOrd;

impl ByOrd {
    fn min<T: Ord>(a: T, b: T) -> T {
        a.min(b)
    }

    fn max<T: Ord>(a: T, b: T) -> T {
        a.max(b)
    }

    fn clamp<T: Ord>(a: T, low: T, high: T) -> T {
        a.clamp(low, high)
    }
}

numbers!(u8 u16 u32 u64 usize i8 i16 i32 i64 isize: Integer, [0, 1, MIN, MAX, ByOrd]);
numbers!(f32 f64: Float, [0.0, 1.0, NEG_INFINITY, INFINITY, Self]);
numbers!(f16, Float, [f16::ZERO, f16::ONE, NEG_INFINITY, INFINITY, Self], |it| it.to_f64(), |it| {
    f16::from_f32(it as f32)
});
numbers!(
    bf16,
    Float,
    [bf16::ZERO, bf16::ONE, NEG_INFINITY, INFINITY, Self],
    |it| it.to_f64(),
    |it| bf16::from_f32(it as f32)
);

/// Declares a trait whose constants and methods are the inherent ones of some types.
macro_rules! inherent {
    ($(#[$attr:meta])* trait $name:ident [$($bounds:tt)*] for [$($ty:ident)*] $constants:tt $methods:tt) => {
        $(#[$attr])*
        pub trait $name: $($bounds)* {
            inherent!(@declare $constants $methods);
        }

        $(
            #[diagnostic::do_not_recommend]
            impl $name for $ty {
                inherent!(@forward $constants $methods);
            }
        )*
    };
    (@declare [$($constant:ident: $of:ty),*] { $($($method:ident)* : $params:tt -> $result:ty;)* }) => {
        $(#[doc = "Rust's constant of this name."] const $constant: $of;)*
        $($(inherent!(@one $method $params $result;);)*)*
    };
    (@forward [$($constant:ident: $of:ty),*] { $($($method:ident)* : $params:tt -> $result:ty;)* }) => {
        $(const $constant: $of = Self::$constant;)*
        $($(inherent!(@one $method $params $result, forwarded);)*)*
    };
    (@one $method:ident ($($param:ident: $ty:ty),*) $result:ty;) => {
        #[doc = "Rust's method of this name."]
        fn $method(self, $($param: $ty),*) -> $result;
    };
    (@one $method:ident ($($param:ident: $ty:ty),*) $result:ty, forwarded) => {
        #[inline]
        fn $method(self, $($param: $ty),*) -> $result {
            Self::$method(self, $($param),*)
        }
    };
}

inherent! {
    /// An integer of up to 64 bits.
    #[diagnostic::on_unimplemented(
        message = "kernels know this method for integers, and `{Self}` is not one",
        note = "bound a generic type by `anabranch::Integer`; for a trait's method, write a `#[device]` function"
    )]
    trait Integer [
        Number + Eq + Not<Output = Self> + BitAnd<Output = Self> + BitOr<Output = Self>
            + BitXor<Output = Self> + Shl<u32, Output = Self> + Shr<u32, Output = Self>
            + BitAndAssign + BitOrAssign + BitXorAssign + ShlAssign<u32> + ShrAssign<u32>
    ] for [u8 u16 u32 u64 usize i8 i16 i32 i64 isize]
    [MIN: Self, MAX: Self, BITS: u32]
    {
        wrapping_neg reverse_bits swap_bytes isqrt: () -> Self;
        count_ones count_zeros leading_zeros leading_ones trailing_zeros trailing_ones ilog2: () -> u32;
        wrapping_add wrapping_sub wrapping_mul wrapping_div wrapping_rem: (other: Self) -> Self;
        saturating_add saturating_sub saturating_mul rem_euclid div_euclid: (other: Self) -> Self;
        checked_add checked_sub checked_mul checked_div checked_rem: (other: Self) -> Option<Self>;
        overflowing_add overflowing_sub overflowing_mul: (other: Self) -> (Self, bool);
        wrapping_shl wrapping_shr rotate_left rotate_right pow wrapping_pow: (n: u32) -> Self;
    }
}

inherent! {
    /// `f32` or `f64`.
    #[diagnostic::on_unimplemented(
        message = "kernels know this method for `f32` and `f64`, not for `{Self}`",
        note = "convert it first, or bound a generic type by `anabranch::Float`; for a trait's method, write a `#[device]` function"
    )]
    trait Float [Number + Neg<Output = Self> + Bits + Signed] for [f32 f64]
    [MIN: Self, MAX: Self, EPSILON: Self, INFINITY: Self, NEG_INFINITY: Self, NAN: Self]
    {
        abs signum floor ceil round round_ties_even trunc fract recip sqrt cbrt: () -> Self;
        exp exp2 exp_m1 ln ln_1p log2 log10 to_degrees to_radians: () -> Self;
        sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh: () -> Self;
        is_nan is_finite is_infinite is_sign_negative is_sign_positive: () -> bool;
        copysign hypot powf log atan2 rem_euclid div_euclid: (other: Self) -> Self;
        sin_cos: () -> (Self, Self);
        powi: (n: i32) -> Self;
        mul_add: (factor: Self, addend: Self) -> Self;
    }
}

/// A float of any width.
#[diagnostic::on_unimplemented(
    message = "kernels know this method for floats, and `{Self}` is not one"
)]
pub trait Bits: Number {
    type Bits: Integer;
}

/// `f16` or `bf16`.
#[diagnostic::on_unimplemented(
    message = "kernels know this method for `f16` and `bf16`, not for `{Self}`; use `as`"
)]
pub trait Half: Bits {}

/// A signed integer, `f32` or `f64`.
#[diagnostic::on_unimplemented(
    message = "kernels know this method for signed numbers, and `{Self}` is not one"
)]
pub trait Signed: Number {}

/// An unsigned integer.
#[diagnostic::on_unimplemented(
    message = "kernels know this method for unsigned integers, and `{Self}` is not one"
)]
pub trait Unsigned: Integer {}

/// An integer of `N` bytes, with its kin of that size.
#[diagnostic::on_unimplemented(
    message = "kernels know this method for integers, and `{Self}` is not one"
)]
pub trait Width<const N: usize>: Integer {
    type Signed: Integer;
    type Unsigned: Integer;
}

macro_rules! kinds {
    (integers: $($unsigned:ident $signed:ident),*; floats: $($float:ident $bits:ident $kind:ident),*) => {
        $(
            impl Unsigned for $unsigned {}
            impl Signed for $signed {}
            kinds!($unsigned, $signed, $unsigned);
            kinds!($signed, $signed, $unsigned);
        )*
        $(
            impl $kind for $float {}
            impl Bits for $float {
                type Bits = $bits;
            }
        )*
    };
    ($ty:ident, $signed:ident, $unsigned:ident) => {
        impl Width<{ size_of::<$ty>() }> for $ty {
            type Signed = $signed;
            type Unsigned = $unsigned;
        }
    };
}

kinds! {
    integers: u8 i8, u16 i16, u32 i32, u64 i64, usize isize;
    floats: f16 u16 Half, bf16 u16 Half, f32 u32 Signed, f64 u64 Signed
}
