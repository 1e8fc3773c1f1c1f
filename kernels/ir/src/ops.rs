//! The operations on scalars.

use crate::scalar::ScalarType;

/// An operation on one operand, whose type the result has. Integer results wrap.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "each variant is Rust's operation of that name")]
pub enum UnaryOp {
    Neg,
    Not,
    Abs,
    CountOnes,
    LeadingZeros,
    /// A fast `1 / sqrt(a)`.
    Rsqrt,
    /// A fast `exp`, for `f32`.
    FastExp,
    /// A fast `ln`, for `f32`.
    FastLn,
    Maths(Maths),
    /// The operand itself, which is an operation on integers. That operation's operands and its exact result all fit
    /// this type of 32 bits, in which it may therefore be done.
    Within(ScalarType),
}

impl UnaryOp {
    /// The result for an integer, before it is cut to its type.
    pub(crate) fn on_integer(self, ty: ScalarType, a: i128) -> Option<i128> {
        let bits = ty.unsigned().wrap(a as u64);
        Some(match self {
            Self::Not if ty == ScalarType::Bool => (a == 0).into(),
            Self::Not => !a,
            Self::Neg => -a,
            Self::Abs => a.abs(),
            Self::CountOnes => bits.count_ones().into(),
            Self::LeadingZeros => (bits.leading_zeros() - (64 - ty.width())).into(),
            Self::Within(_) => a,
            Self::Rsqrt | Self::FastExp | Self::FastLn | Self::Maths(_) => return None,
        })
    }
}

macro_rules! maths {
    ($($variant:ident: $rust:ident $c:ident,)*) => {
        /// A function of one float.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[expect(missing_docs, reason = "each variant is Rust's method of that name")]
        pub enum Maths {
            $($variant,)*
            Erf,
        }

        impl Maths {
            /// Rust's function, for `f32` and for `f64`.
            pub fn on_host(self) -> (fn(f32) -> f32, fn(f64) -> f64) {
                match self {
                    $(Self::$variant => (f32::$rust, f64::$rust),)*
                    Self::Erf => (libm::erff, libm::erf),
                }
            }

            pub(crate) fn name_in_c(self) -> &'static str {
                match self {
                    $(Self::$variant => stringify!($c),)*
                    Self::Erf => "erf",
                }
            }
        }
    };
}

maths! {
    Floor: floor floor,
    Ceil: ceil ceil,
    Round: round round,
    RoundTiesEven: round_ties_even rint,
    Trunc: trunc trunc,
    Sqrt: sqrt sqrt,
    Cbrt: cbrt cbrt,
    Exp: exp exp,
    Exp2: exp2 exp2,
    ExpM1: exp_m1 expm1,
    Ln: ln log,
    Ln1p: ln_1p log1p,
    Log2: log2 log2,
    Log10: log10 log10,
    Sin: sin sin,
    Cos: cos cos,
    Tan: tan tan,
    Asin: asin asin,
    Acos: acos acos,
    Atan: atan atan,
    Sinh: sinh sinh,
    Cosh: cosh cosh,
    Tanh: tanh tanh,
    Asinh: asinh asinh,
    Acosh: acosh acosh,
    Atanh: atanh atanh,
}

/// An operation on two operands. Integer arithmetic wraps, and so does the amount of a shift.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "each variant is Rust's operation of that name")]
pub enum BinaryOp {
    Add,
    Sub,
    Mul,
    /// The upper half of the product, for integers of 32 or 64 bits.
    MulHigh,
    Div,
    Rem,
    BitAnd,
    BitOr,
    BitXor,
    Shl,
    Shr,
    Min,
    Max,
    Powf,
    Atan2,
    Hypot,
    Copysign,
    Eq,
    Ne,
    Lt,
    Le,
    Gt,
    Ge,
}

impl BinaryOp {
    /// Whether the result is a `bool`, whatever the operands are.
    pub fn is_comparison(self) -> bool {
        matches!(self, Self::Eq | Self::Ne | Self::Lt | Self::Le | Self::Gt | Self::Ge)
    }

    /// The result for two integers, before it is cut to their type. A division by zero has none.
    pub fn on_integers(self, ty: ScalarType, a: i128, b: i128) -> Option<i128> {
        let amount = b as u32 & (ty.width() - 1);
        Some(match self {
            Self::Add => a + b,
            Self::Sub => a - b,
            Self::Mul => a.wrapping_mul(b),
            Self::MulHigh => a.wrapping_mul(b) >> ty.width(),
            Self::Div => a.checked_div(b)?,
            Self::Rem => a.checked_rem(b)?,
            Self::BitAnd => a & b,
            Self::BitOr => a | b,
            Self::BitXor => a ^ b,
            Self::Shl => a << amount,
            Self::Shr => a >> amount,
            Self::Min => a.min(b),
            Self::Max => a.max(b),
            Self::Eq => (a == b).into(),
            Self::Ne => (a != b).into(),
            Self::Lt => (a < b).into(),
            Self::Le => (a <= b).into(),
            Self::Gt => (a > b).into(),
            Self::Ge => (a >= b).into(),
            Self::Powf | Self::Atan2 | Self::Hypot | Self::Copysign => return None,
        })
    }
}

/// An indivisible access to a scalar in memory. Each gives what was there before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum AtomicOp {
    /// Changes nothing.
    Load,
    /// Stores its operand.
    Swap,
    /// Stores its second operand if the integer there equals its first.
    CompareExchange,
    /// Stores the result of `Add`, `Min`, `Max` or a bitwise operation with its operand.
    Update(BinaryOp),
}
