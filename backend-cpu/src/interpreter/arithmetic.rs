//! The IR's operations on encoded values, for many items at once and in place.

use anabranch_ir::{AtomicOp, BinaryOp, Encode, ScalarType, UnaryOp};
use half::{bf16, f16};

/// A value for each of some items, or a single one that they all have.
pub(crate) type Values = Vec<u64>;

/// Evaluates `$body` with `$get` as the function that decodes a value of the float type `$ty`.
macro_rules! with_float {
    ($ty:expr, $get:ident => $body:expr) => {
        if $ty == ScalarType::F32 {
            let $get = |bits: u64| f32::from_bits(bits as u32);
            $body
        } else {
            let $get = f64::from_bits;
            $body
        }
    };
}

/// The same for integers and `bool`, as the 64-bit type of their signedness.
macro_rules! with_integer {
    ($ty:expr, $get:ident => $body:expr) => {
        if $ty.is_signed() {
            let $get = u64::cast_signed;
            $body
        } else {
            let $get = |bits: u64| bits;
            $body
        }
    };
}

fn map<R: Encode>(a: &mut [u64], f: impl Fn(u64) -> R) {
    a.iter_mut().for_each(|a| *a = f(*a).encode());
}

fn zip<R: Encode>(a: &mut Values, b: &[u64], f: impl Fn(u64, u64) -> R) {
    if let [b] = *b {
        return map(a, |a| f(a, b));
    }
    a.resize(b.len(), a[0]);
    a.iter_mut().zip(b).for_each(|(a, b)| *a = f(*a, *b).encode());
}

fn zip3<R: Encode>(a: &mut Values, b: &[u64], c: &[u64], f: impl Fn(u64, u64, u64) -> R) {
    a.resize(a.len().max(b.len()).max(c.len()), a[0]);
    for ((a, b), c) in a.iter_mut().zip(b.iter().cycle()).zip(c.iter().cycle()) {
        *a = f(*a, *b, *c).encode();
    }
}

fn wrap(ty: ScalarType, a: &mut [u64]) {
    if ty.size() < 8 {
        map(a, |bits| ty.wrap(bits));
    }
}

pub(crate) fn unary(op: UnaryOp, ty: ScalarType, a: &mut [u64]) {
    match op {
        UnaryOp::Not if ty == ScalarType::Bool => map(a, |a| a == 0),
        UnaryOp::Not => map(a, |a| ty.wrap(!a)),
        UnaryOp::Neg if !ty.is_float() => map(a, |a| ty.wrap(a.wrapping_neg())),
        UnaryOp::Neg => with_float!(ty, get => map(a, |a| -get(a))),
        UnaryOp::Abs if !ty.is_float() => map(a, |a| ty.wrap(a.cast_signed().unsigned_abs())),
        UnaryOp::Abs => with_float!(ty, get => map(a, |a| get(a).abs())),
        UnaryOp::CountOnes => map(a, |a| ty.unsigned().wrap(a).count_ones()),
        UnaryOp::LeadingZeros => {
            map(a, |a| ty.unsigned().wrap(a).leading_zeros() - (64 - ty.width()))
        }
        UnaryOp::Within(_) => {}
        UnaryOp::Rsqrt => with_float!(ty, get => map(a, |a| get(a).sqrt().recip())),
        UnaryOp::FastExp => with_float!(ty, get => map(a, |a| get(a).exp())),
        UnaryOp::FastLn => with_float!(ty, get => map(a, |a| get(a).ln())),
        UnaryOp::Maths(function) => match (ty, function.on_host()) {
            (ScalarType::F32, (single, _)) => map(a, |a| single(f32::from_bits(a as u32))),
            (_, (_, double)) => map(a, |a| double(f64::from_bits(a))),
        },
    }
}

pub(crate) fn binary(op: BinaryOp, ty: ScalarType, a: &mut Values, b: &[u64]) {
    macro_rules! on_floats {
        (|$x:ident, $y:ident| $result:expr) => {
            with_float!(ty, get => zip(a, b, |x, y| { let ($x, $y) = (get(x), get(y)); $result }))
        };
    }
    macro_rules! on_integers {
        (|$x:ident, $y:ident| $result:expr) => {
            with_integer!(ty, get => zip(a, b, |x, y| { let ($x, $y) = (get(x), get(y)); $result }))
        };
    }
    macro_rules! on_either {
        ($($operation:tt)*) => {
            if ty.is_float() { on_floats!($($operation)*) } else { on_integers!($($operation)*) }
        };
    }
    let amount = |bits: u64| bits as u32 & (ty.width() - 1);
    match op {
        BinaryOp::Add if ty.is_float() => on_floats!(|x, y| x + y),
        BinaryOp::Sub if ty.is_float() => on_floats!(|x, y| x - y),
        BinaryOp::Mul if ty.is_float() => on_floats!(|x, y| x * y),
        BinaryOp::Div if ty.is_float() => on_floats!(|x, y| x / y),
        BinaryOp::Rem if ty.is_float() => on_floats!(|x, y| x % y),
        BinaryOp::Add => zip(a, b, u64::wrapping_add),
        BinaryOp::Sub => zip(a, b, u64::wrapping_sub),
        BinaryOp::Mul => zip(a, b, u64::wrapping_mul),
        BinaryOp::MulHigh => {
            on_integers!(|x, y| (i128::from(x).wrapping_mul(y.into()) >> ty.width()) as u64)
        }
        // Both sides of a selection are evaluated, so a divisor may be one that was checked for.
        BinaryOp::Div => on_integers!(|x, y| x.checked_div(y).unwrap_or(0)),
        BinaryOp::Rem => on_integers!(|x, y| x.checked_rem(y).unwrap_or(0)),
        BinaryOp::BitAnd => zip(a, b, |x, y| x & y),
        BinaryOp::BitOr => zip(a, b, |x, y| x | y),
        BinaryOp::BitXor => zip(a, b, |x, y| x ^ y),
        BinaryOp::Shl => zip(a, b, |x, y| x << amount(y)),
        BinaryOp::Shr => with_integer!(ty, get => zip(a, b, |x, y| get(x) >> amount(y))),
        BinaryOp::Min => on_either!(|x, y| x.min(y)),
        BinaryOp::Max => on_either!(|x, y| x.max(y)),
        BinaryOp::Powf => on_floats!(|x, y| x.powf(y)),
        BinaryOp::Atan2 => on_floats!(|x, y| x.atan2(y)),
        BinaryOp::Hypot => on_floats!(|x, y| x.hypot(y)),
        BinaryOp::Copysign => on_floats!(|x, y| x.copysign(y)),
        BinaryOp::Eq => on_either!(|x, y| x == y),
        BinaryOp::Ne => on_either!(|x, y| x != y),
        BinaryOp::Lt => on_either!(|x, y| x < y),
        BinaryOp::Le => on_either!(|x, y| x <= y),
        BinaryOp::Gt => on_either!(|x, y| x > y),
        BinaryOp::Ge => on_either!(|x, y| x >= y),
    }
    if matches!(op, BinaryOp::Add | BinaryOp::Sub | BinaryOp::Mul | BinaryOp::Shl) && !ty.is_float()
    {
        wrap(ty, a);
    }
}

pub(crate) fn cast(from: ScalarType, to: ScalarType, a: &mut [u64]) {
    match to {
        _ if from == to => {}
        ScalarType::F16 => map(a, |a| f16::from_f32(f32::from_bits(a as u32))),
        ScalarType::BF16 => map(a, |a| bf16::from_f32(f32::from_bits(a as u32))),
        _ if from == ScalarType::F16 => map(a, |a| f16::from_bits(a as u16).to_f32()),
        _ if from == ScalarType::BF16 => map(a, |a| bf16::from_bits(a as u16).to_f32()),
        ScalarType::F32 if from.is_float() => map(a, |a| f64::from_bits(a) as f32),
        ScalarType::F64 if from.is_float() => map(a, |a| f64::from(f32::from_bits(a as u32))),
        ScalarType::F32 => with_integer!(from, get => map(a, |a| get(a) as f32)),
        ScalarType::F64 => with_integer!(from, get => map(a, |a| get(a) as f64)),
        _ if from.is_float() => {
            let (least, greatest) = to.bounds();
            with_float!(from, get => map(a, |a| (get(a) as i128).clamp(least, greatest) as u64));
        }
        _ => wrap(to, a),
    }
}

pub(crate) fn select(condition: &mut Values, then: &[u64], otherwise: &[u64]) {
    zip3(
        condition,
        then,
        otherwise,
        |condition, then, otherwise| if condition != 0 { then } else { otherwise },
    );
}

pub(crate) fn mul_add(ty: ScalarType, a: &mut Values, b: &[u64], c: &[u64]) {
    with_float!(ty, get => zip3(a, b, c, |a, b, c| get(a).mul_add(get(b), get(c))));
}

/// What an atomic operation leaves in memory.
pub(crate) fn atomic(op: AtomicOp, ty: ScalarType, old: u64, [a, b]: [u64; 2]) -> u64 {
    match op {
        AtomicOp::Swap => a,
        AtomicOp::CompareExchange if old == a => b,
        AtomicOp::CompareExchange | AtomicOp::Load => old,
        AtomicOp::Update(op) => {
            let mut new = vec![old];
            binary(op, ty, &mut new, &[a]);
            new[0]
        }
    }
}
