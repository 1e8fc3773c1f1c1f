//! The bounds for kernels that are generic over their numbers.

use std::cmp::Ordering;
use std::fmt::Debug;
use std::iter::{Product, Sum};
use std::ops::{
    Add, AddAssign, BitAnd, BitAndAssign, BitOr, BitOrAssign, BitXor, BitXorAssign, Div, DivAssign,
    Mul, MulAssign, Neg, Not, Rem, RemAssign, Shl, ShlAssign, Shr, ShrAssign, Sub, SubAssign,
};

use bytemuck::Pod;
use half::{bf16, f16};

use crate::scalar::Scalar;

/// Any number, without loss.
pub enum Wide {
    Integer(i128),
    Float(f64),
}

/// The part of [`Number`] that is never in scope, where its methods would clash with `Ord`'s.
pub trait Common: Scalar {
    fn widen(self) -> Wide;
    fn narrow(wide: Wide) -> Self;
    fn min(self, other: Self) -> Self;
    fn max(self, other: Self) -> Self;
    fn clamp(self, low: Self, high: Self) -> Self;
}

/// An integer or a float, `f16` and `bf16` included.
///
/// A type with this bound has the arithmetic operators, `min`, `max` and `clamp`, can be summed, and can be a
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
    + Sum
    + Product
    + for<'a> Sum<&'a Self>
    + for<'a> Product<&'a Self>
{
    /// What sums of it are kept in: `f32` for a float of 16 bits, and otherwise the type itself.
    type Accumulator: Number;

    /// Whether it is a float.
    const IS_FLOAT: bool;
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
        numbers!($ty as $ty, $wide, $constants, |it| it as _, |it| it as $ty);
    )*};
    (
        $ty:ident as $accumulator:ident, $wide:ident, [$zero:expr, $one:expr, $least:ident, $greatest:ident, $order:ty],
        |$a:ident| $widen:expr, |$b:ident| $narrow:expr
    ) => {
        impl Common for $ty {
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
            type Accumulator = $accumulator;

            const IS_FLOAT: bool = matches!(Wide::$wide(0 as _), Wide::Float(_));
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
numbers!(
    f16 as f32,
    Float,
    [f16::ZERO, f16::ONE, NEG_INFINITY, INFINITY, Self],
    |it| it.to_f64(),
    |it| { f16::from_f32(it as f32) }
);
numbers!(
    bf16 as f32,
    Float,
    [bf16::ZERO, bf16::ONE, NEG_INFINITY, INFINITY, Self],
    |it| it.to_f64(),
    |it| bf16::from_f32(it as f32)
);

/// Declares a trait whose constants and methods are the inherent ones of some types. Those after a `;` lack
/// the methods, and get them by way of `f32`.
macro_rules! inherent {
    (
        $(#[$attr:meta])* trait $name:ident [$($bounds:tt)*] for [$($ty:ident)* $(; $($half:ident)*)?]
        $constants:tt $methods:tt
    ) => {
        $(#[$attr])*
        pub trait $name: $($bounds)* {
            inherent!(@all declared $constants $methods);
        }

        $(
            #[diagnostic::do_not_recommend]
            impl $name for $ty {
                inherent!(@all forwarded $constants $methods);
            }
        )*
        $($(
            #[diagnostic::do_not_recommend]
            impl $name for $half {
                inherent!(@all widened $constants $methods);
            }
        )*)?
    };
    (@all $how:ident [$($constant:ident: $of:ty),*] { $($($method:ident)* : $params:tt -> $result:ty;)* }) => {
        $(inherent!(@constant $how $constant $of);)*
        $($(inherent!(@$how $method $params $result);)*)*
    };
    (@constant declared $constant:ident $of:ty) => {
        #[doc = "Rust's constant of this name."]
        const $constant: $of;
    };
    (@constant $how:ident $constant:ident $of:ty) => {
        const $constant: $of = Self::$constant;
    };
    (@declared total_cmp $params:tt $result:ty) => {
        #[doc = "Rust's method of this name."]
        fn total_cmp(&self, other: &Self) -> $result;
    };
    (@$how:ident total_cmp $params:tt $result:ty) => {
        #[inline]
        fn total_cmp(&self, other: &Self) -> $result {
            Self::total_cmp(self, other)
        }
    };
    (@declared $method:ident ($($param:ident: $ty:ty),*) $result:ty) => {
        #[doc = "Rust's method of this name."]
        fn $method(self, $($param: $ty),*) -> $result;
    };
    (@forwarded $method:ident ($($param:ident: $ty:ty),*) $result:ty) => {
        #[inline]
        fn $method(self, $($param: $ty),*) -> $result {
            Self::$method(self, $($param),*)
        }
    };
    (@widened $method:ident ($($param:ident: $ty:ty),*) $result:ty) => {
        #[inline]
        fn $method(self, $($param: $ty),*) -> $result {
            FromSingle::from_single(f32::$method(self.into(), $($param.into()),*))
        }
    };
}

/// The result of a 16-bit float's method, from that of `f32`'s.
trait FromSingle<T> {
    fn from_single(result: T) -> Self;
}

impl FromSingle<bool> for bool {
    fn from_single(result: bool) -> Self {
        result
    }
}

impl<H: Half> FromSingle<f32> for H {
    fn from_single(result: f32) -> Self {
        result.cast()
    }
}

impl<H: Half> FromSingle<(f32, f32)> for (H, H) {
    fn from_single((a, b): (f32, f32)) -> Self {
        (a.cast(), b.cast())
    }
}

inherent! {
    /// An integer of up to 64 bits.
    #[diagnostic::on_unimplemented(
        message = "`{Self}` is not an integer that kernels know",
        note = "bound a generic type by `anabranch::Integer`"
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
    /// `f32`, `f64`, `f16` or `bf16`. The last two compute in `f32`, and round each method's result.
    #[diagnostic::on_unimplemented(
        message = "`{Self}` is not a float",
        note = "convert it first, or bound a generic type by `anabranch::Float`"
    )]
    trait Float [Number + Neg<Output = Self> + Bits + Signed] for [f32 f64; f16 bf16]
    [MIN: Self, MAX: Self, EPSILON: Self, INFINITY: Self, NEG_INFINITY: Self, NAN: Self]
    {
        abs signum floor ceil round round_ties_even trunc fract recip sqrt cbrt: () -> Self;
        exp exp2 exp_m1 ln ln_1p log2 log10 to_degrees to_radians: () -> Self;
        sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh: () -> Self;
        is_nan is_finite is_infinite is_sign_negative is_sign_positive: () -> bool;
        copysign hypot powf log atan2 rem_euclid div_euclid: (other: Self) -> Self;
        sin_cos: () -> (Self, Self);
        total_cmp: (other: &Self) -> Ordering;
        powi: (n: i32) -> Self;
        mul_add: (factor: Self, addend: Self) -> Self;
    }
}

/// The part of [`Float`] that is never in scope.
pub trait Bits: Number {
    type Bits: Integer;
    /// What its methods compute in.
    type Computed: Float;
}

/// `f16` or `bf16`.
pub trait Half: Bits {}

impl Half for f16 {}
impl Half for bf16 {}

/// A signed integer or a float.
pub trait Signed: Number {}

/// An unsigned integer.
pub trait Unsigned: Integer {}

/// An integer of `N` bytes, with its kin of that size.
pub trait Width<const N: usize>: Integer {
    type Signed: Integer;
    type Unsigned: Integer;
}

macro_rules! kinds {
    (integers: $($unsigned:ident $signed:ident),*; floats: $($float:ident $bits:ident $computed:ident),*) => {
        $(
            impl Unsigned for $unsigned {}
            impl Signed for $signed {}
            kinds!($unsigned, $signed, $unsigned);
            kinds!($signed, $signed, $unsigned);
        )*
        $(
            impl Signed for $float {}
            impl Bits for $float {
                type Bits = $bits;
                type Computed = $computed;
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
    floats: f16 u16 f32, bf16 u16 f32, f32 u32 f32, f64 u64 f64
}
