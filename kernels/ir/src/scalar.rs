//! The scalar types, and the one encoding of their values as 64 bits.

use half::{bf16, f16};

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
    F16,
    BF16,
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
            Self::F16 => "f16",
            Self::BF16 => "bf16",
            Self::F32 => "f32",
            Self::F64 => "f64",
        }
    }

    /// The size in bytes, which is also the alignment.
    #[inline]
    pub const fn size(self) -> usize {
        match self {
            Self::Bool | Self::I8 | Self::U8 => 1,
            Self::I16 | Self::U16 | Self::F16 | Self::BF16 => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::U64 | Self::F64 => 8,
        }
    }

    /// The size in bits.
    #[inline]
    pub fn width(self) -> u32 {
        8 * self.size() as u32
    }

    /// The unsigned integer type of the same size.
    #[inline]
    pub fn unsigned(self) -> Self {
        match self.size() {
            1 => Self::U8,
            2 => Self::U16,
            4 => Self::U32,
            _ => Self::U64,
        }
    }

    /// Whether this is a 16-bit float. The IR only stores those, and casts them to and from `F32`.
    pub fn is_half(self) -> bool {
        matches!(self, Self::F16 | Self::BF16)
    }

    /// Whether this is a floating-point type that the IR computes with.
    #[inline]
    pub fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64)
    }

    /// Whether this is an integer type or `bool`.
    pub fn is_whole(self) -> bool {
        !self.is_float() && !self.is_half()
    }

    /// The integer that some bits of this type stand for.
    #[inline]
    pub fn integer(self, bits: u64) -> i128 {
        if self.is_signed() { self.wrap(bits).cast_signed().into() } else { self.wrap(bits).into() }
    }

    /// Of the integers that wrap to these bits, the one with the least magnitude.
    pub fn nearest_zero(self, bits: u64) -> i128 {
        let spare = 64 - self.width();
        ((bits << spare).cast_signed() >> spare).into()
    }

    /// Whether this is a signed integer type.
    #[inline]
    pub const fn is_signed(self) -> bool {
        matches!(self, Self::I8 | Self::I16 | Self::I32 | Self::I64)
    }

    /// The least and greatest value of an integer type.
    #[inline]
    pub fn bounds(self) -> (i128, i128) {
        let spare = 64 - self.width();
        match self.is_signed() {
            true => ((i64::MIN >> spare).into(), (i64::MAX >> spare).into()),
            false => (0, (u64::MAX >> spare).into()),
        }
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

/// Rust's type for a [`ScalarType`].
pub trait Encode: Copy + sealed::Sealed + 'static {
    #[doc(hidden)]
    const TYPE: ScalarType;
    /// The value, encoded as [`ScalarType::wrap`] does.
    #[doc(hidden)]
    fn encode(self) -> u64;
    /// The value in the low bits. A `bool` is true if any bit is set.
    #[doc(hidden)]
    fn decode(bits: u64) -> Self;
}

macro_rules! scalars {
    ($($rust:ty: $ty:ident, $encode:expr, $decode:expr;)*) => {$(
        impl sealed::Sealed for $rust {}

        impl Encode for $rust {
            const TYPE: ScalarType = ScalarType::$ty;

            #[inline]
            fn encode(self) -> u64 {
                let encode: fn(Self) -> u64 = $encode;
                encode(self)
            }

            #[inline]
            fn decode(bits: u64) -> Self {
                let decode: fn(u64) -> Self = $decode;
                decode(bits)
            }
        }
    )*};
}

scalars! {
    bool: Bool, u64::from, |x| x != 0;
    i8: I8, |x| x as u64, |x| x as i8;
    i16: I16, |x| x as u64, |x| x as i16;
    i32: I32, |x| x as u64, |x| x as i32;
    i64: I64, |x| x as u64, |x| x as i64;
    isize: I64, |x| x as u64, |x| x as isize;
    u8: U8, u64::from, |x| x as u8;
    u16: U16, u64::from, |x| x as u16;
    u32: U32, u64::from, |x| x as u32;
    u64: U64, |x| x, |x| x;
    usize: U64, |x| x as u64, |x| x as usize;
    f16: F16, |x| x.to_bits().into(), |x| f16::from_bits(x as u16);
    bf16: BF16, |x| x.to_bits().into(), |x| bf16::from_bits(x as u16);
    f32: F32, |x| x.to_bits().into(), |x| f32::from_bits(x as u32);
    f64: F64, f64::to_bits, f64::from_bits;
}

#[cfg(not(all(target_pointer_width = "64", target_endian = "little")))]
compile_error!("Anabranch needs a 64-bit little-endian host: devices share its data layout");
