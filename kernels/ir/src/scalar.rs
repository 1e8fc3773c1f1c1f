//! The scalar types, and the one encoding of their values as 64 bits.

/// The type of a number or truth value in a kernel. `usize` is `U64` and `isize` is `I64`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "each variant is Rust's type of that name")]
pub enum ScalarType {
    Bool,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    F32,
    F64,
}

impl ScalarType {
    /// Rust's name for the type.
    pub fn name(self) -> &'static str {
        match self {
            Self::Bool => "bool",
            Self::I8 => "i8",
            Self::I16 => "i16",
            Self::I32 => "i32",
            Self::I64 => "i64",
            Self::U8 => "u8",
            Self::U16 => "u16",
            Self::U32 => "u32",
            Self::U64 => "u64",
            Self::F32 => "f32",
            Self::F64 => "f64",
        }
    }

    /// The size in bytes, which is also the alignment.
    pub fn size(self) -> usize {
        match self {
            Self::Bool | Self::I8 | Self::U8 => 1,
            Self::I16 | Self::U16 => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::U64 | Self::F64 => 8,
        }
    }

    /// The size in bits.
    pub fn width(self) -> u32 {
        8 * self.size() as u32
    }

    /// Whether this is a floating-point type.
    pub fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64)
    }

    /// Whether this is a signed integer type.
    pub fn is_signed(self) -> bool {
        matches!(self, Self::I8 | Self::I16 | Self::I32 | Self::I64)
    }

    /// The least and greatest value of an integer type.
    pub fn bounds(self) -> (i128, i128) {
        let span = 1i128 << self.width();
        if self.is_signed() { (-span / 2, span / 2 - 1) } else { (0, span - 1) }
    }

    /// Encodes the low bits of `bits`: signed integers are sign-extended, all else zero-extended.
    #[inline]
    pub fn wrap(self, bits: u64) -> u64 {
        let spare = 64 - self.width();
        if self.is_signed() {
            ((bits << spare).cast_signed() >> spare).cast_unsigned()
        } else {
            (bits << spare) >> spare
        }
    }
}

mod sealed {
    pub trait Sealed {}
}

/// A number or `bool` that kernels compute with; the bound for a generic kernel's types.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a scalar that kernels can compute with",
    note = "use `bool`, `f32`, `f64` or an integer of up to 64 bits"
)]
pub trait Scalar: Copy + PartialOrd + Send + Sync + sealed::Sealed + 'static {
    #[doc(hidden)]
    const TYPE: ScalarType;
    /// The type that rustc gives `1` in `1 as Self`.
    #[doc(hidden)]
    type IntegerLiteral: Scalar;
    /// The type that rustc gives `1.0` in `1.0 as Self`.
    #[doc(hidden)]
    type FloatLiteral: Scalar;

    /// The value, encoded as [`ScalarType::wrap`] does.
    #[doc(hidden)]
    fn encode(self) -> u64;
}

macro_rules! scalars {
    ($($rust:ty: $ty:ident, $integer:ty, $float:ty, $encode:expr;)*) => {$(
        impl sealed::Sealed for $rust {}

        impl Scalar for $rust {
            const TYPE: ScalarType = ScalarType::$ty;
            type IntegerLiteral = $integer;
            type FloatLiteral = $float;

            #[inline]
            fn encode(self) -> u64 {
                let encode: fn(Self) -> u64 = $encode;
                encode(self)
            }
        }
    )*};
}

scalars! {
    bool: Bool, i32, f64, u64::from;
    i8: I8, i8, f64, |x| x as u64;
    i16: I16, i16, f64, |x| x as u64;
    i32: I32, i32, f64, |x| x as u64;
    i64: I64, i64, f64, |x| x as u64;
    isize: I64, isize, f64, |x| x as u64;
    u8: U8, u8, f64, u64::from;
    u16: U16, u16, f64, u64::from;
    u32: U32, u32, f64, u64::from;
    u64: U64, u64, f64, |x| x;
    usize: U64, usize, f64, |x| x as u64;
    f32: F32, i32, f32, |x| x.to_bits().into();
    f64: F64, i32, f64, f64::to_bits;
}

#[cfg(not(all(target_pointer_width = "64", target_endian = "little")))]
compile_error!("Anabranch needs a 64-bit little-endian host: devices share its data layout");
