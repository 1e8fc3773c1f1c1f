//! The operations that Vulkan lacks or promises too little for, written in the kernel language.
//!
//! Inside a routine three operations mean less than in a kernel. `/` and `rsqrt` are the device's own, and a few units in
//! the last place off. `mul_add` does not round its product, but may round its sum twice.

mod angles;
mod arithmetic;
mod bits;
mod exponentials;
mod halves;
mod real;

use anabranch_ir::syntax::HostClosure;
use anabranch_ir::{Maths, ScalarType};
use anabranch_lang::__private::closure_parts;
use anabranch_lang::device_fn;

use angles::*;
use arithmetic::*;
use bits::{fused_mul_add, remainder, signed_mul_high, unsigned_mul_high};
use exponentials::*;
use halves::*;
use real::Real;

/// An operation for which a kernel calls a routine. All operands of one have the same type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Routine {
    Maths(Maths),
    Rsqrt,
    Divide,
    Remainder,
    Powf,
    Atan2,
    Hypot,
    /// A kernel's `mul_add`, on a device that does not fuse.
    FusedMulAdd,
    /// A routine's `mul_add`, on such a device.
    SplitMulAdd,
    /// For integers of 64 bits.
    MulHigh,
    /// From a 16-bit float to `f32`.
    Widen,
    /// From `f32` to this 16-bit float.
    Narrow(ScalarType),
}

macro_rules! source {
    ($function:ident($($param:ident: $ty:ty),*)) => {
        closure_parts(&device_fn!(|$($param: $ty),*| $function($($param),*))).0
    };
}

impl Routine {
    /// Its source for operands of type `ty`. The 16-bit floats are passed as `u32`.
    pub(crate) fn source(self, ty: ScalarType) -> Option<HostClosure> {
        Some(match (self, ty) {
            (Self::MulHigh, ScalarType::U64) => source!(unsigned_mul_high(a: u64, b: u64)),
            (Self::MulHigh, ScalarType::I64) => source!(signed_mul_high(a: i64, b: i64)),
            (Self::Widen, ScalarType::F16) => source!(widen_f16(a: u32)),
            (Self::Widen, ScalarType::BF16) => source!(widen_bf16(a: u32)),
            (Self::Narrow(ScalarType::F16), _) => source!(narrow_to_f16(a: f32)),
            (Self::Narrow(ScalarType::BF16), _) => source!(narrow_to_bf16(a: f32)),
            (_, ScalarType::F32) => self.of_floats::<f32>()?,
            (_, ScalarType::F64) => self.of_floats::<f64>()?,
            _ => return None,
        })
    }

    fn of_floats<T: Real>(self) -> Option<HostClosure> {
        Some(match self {
            Self::Maths(function) => match function {
                Maths::Floor => source!(floor(a: T)),
                Maths::Ceil => source!(ceil(a: T)),
                Maths::Trunc => source!(trunc(a: T)),
                Maths::RoundTiesEven => source!(round_ties_even(a: T)),
                Maths::Round => source!(round(a: T)),
                Maths::Sqrt => source!(sqrt(a: T)),
                Maths::Cbrt => source!(cbrt(a: T)),
                Maths::Exp => source!(exp(a: T)),
                Maths::Exp2 => source!(exp2(a: T)),
                Maths::ExpM1 => source!(exp_m1(a: T)),
                Maths::Ln => source!(ln(a: T)),
                Maths::Ln1p => source!(ln_1p(a: T)),
                Maths::Log2 => source!(log2(a: T)),
                Maths::Log10 => source!(log10(a: T)),
                Maths::Sin => source!(sin(a: T)),
                Maths::Cos => source!(cos(a: T)),
                Maths::Tan => source!(tan(a: T)),
                Maths::Asin => source!(asin(a: T)),
                Maths::Acos => source!(acos(a: T)),
                Maths::Atan => source!(atan(a: T)),
                Maths::Sinh => source!(sinh(a: T)),
                Maths::Cosh => source!(cosh(a: T)),
                Maths::Tanh => source!(tanh(a: T)),
                Maths::Asinh => source!(asinh(a: T)),
                Maths::Acosh => source!(acosh(a: T)),
                Maths::Atanh => source!(atanh(a: T)),
                Maths::Erf => source!(erf(a: T)),
            },
            Self::Rsqrt => source!(inverse_sqrt(a: T)),
            Self::Divide => source!(divide(a: T, b: T)),
            Self::Remainder => source!(remainder(a: T, b: T)),
            Self::Powf => source!(powf(a: T, b: T)),
            Self::Atan2 => source!(atan2(a: T, b: T)),
            Self::Hypot => source!(hypot(a: T, b: T)),
            Self::FusedMulAdd => source!(fused_mul_add(a: T, b: T, c: T)),
            Self::SplitMulAdd => source!(split_mul_add(a: T, b: T, c: T)),
            Self::MulHigh | Self::Widen | Self::Narrow(_) => return None,
        })
    }
}
