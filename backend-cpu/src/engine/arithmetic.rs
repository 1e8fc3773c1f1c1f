//! The routines of the IR's operations on scalars.

use anabranch_ir::{BinaryOp, Encode, ScalarType, UnaryOp};
use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};

use super::group::{Group, Operands, Routine};
use super::isa::Isa;
use super::lanewise::{by_blocks, guarded, lane_by_lane, map1, map2, map3, with_shortcut};
use super::mask::{BLOCK, map};
use super::maths;
use super::patterns::{Comparison, OffsetRange};
use super::registers::{Lane, Value};
use crate::memory::with_word;

/// Evaluates `$body` with `$name` as whichever of some Rust types is the scalar type `$ty`, or else as the last.
macro_rules! with_type {
    ($ty:expr, $name:ident in [$only:ty] => $body:expr) => {{
        type $name = $only;
        $body
    }};
    ($ty:expr, $name:ident in [$first:ty, $($rest:ty),*] => $body:expr) => {
        if $ty == <$first>::TYPE {
            type $name = $first;
            $body
        } else {
            with_type!($ty, $name in [$($rest),*] => $body)
        }
    };
}

macro_rules! with_float {
    ($ty:expr, $name:ident => $body:expr) => { with_type!($ty, $name in [f32, f64] => $body) };
}

macro_rules! with_integer {
    ($ty:expr, $name:ident => $body:expr) => {
        with_type!($ty, $name in [u64, i64, u32, i32, u16, i16, i8, u8] => $body)
    };
}

macro_rules! with_number {
    ($ty:expr, $name:ident => $body:expr) => {
        if $ty.is_float() { with_float!($ty, $name => $body) } else { with_integer!($ty, $name => $body) }
    };
}

pub(super) fn unary(op: UnaryOp, ty: ScalarType, isa: Isa) -> Routine {
    match op {
        UnaryOp::Not if ty == ScalarType::Bool => map1(isa, |a: u8| a ^ 1),
        UnaryOp::Not => with_word!(ty, W => map1(isa, |a: W| !a)),
        UnaryOp::Neg if ty.is_float() => with_float!(ty, F => map1(isa, |a: F| -a)),
        UnaryOp::Neg => with_word!(ty, W => map1(isa, W::wrapping_neg)),
        UnaryOp::Abs if ty.is_float() => with_float!(ty, F => map1(isa, F::abs)),
        UnaryOp::Abs => with_type!(ty, T in [i8, i16, i32, i64] => map1(isa, T::wrapping_abs)),
        UnaryOp::CountOnes => with_word!(ty, W => map1(isa, |a: W| a.count_ones() as W)),
        UnaryOp::LeadingZeros => with_word!(ty, W => map1(isa, |a: W| a.leading_zeros() as W)),
        UnaryOp::Within(_) => copy(ty, isa),
        UnaryOp::Rsqrt => with_float!(ty, F => map1(isa, |a: F| a.sqrt().recip())),
        UnaryOp::FastExp => maths::unary(anabranch_ir::Maths::Exp, ty, isa),
        UnaryOp::FastLn => maths::unary(anabranch_ir::Maths::Ln, ty, isa),
        UnaryOp::Maths(function) => maths::unary(function, ty, isa),
    }
}

/// `op` is neither `Gt` nor `Ge`, and the amount of a shift has the type `ty` too.
pub(super) fn binary(op: BinaryOp, ty: ScalarType, isa: Isa) -> Routine {
    use BinaryOp::*;
    match op {
        Eq => with_number!(ty, T => compare(isa, op, |a: T, b: T| a == b)),
        Ne => with_number!(ty, T => compare(isa, op, |a: T, b: T| a != b)),
        Lt | Gt => with_number!(ty, T => compare(isa, op, |a: T, b: T| a < b)),
        Le | Ge => with_number!(ty, T => compare(isa, op, |a: T, b: T| a <= b)),
        Add if ty.is_float() => with_float!(ty, F => map2(isa, |a: F, b: F| a + b)),
        Sub if ty.is_float() => with_float!(ty, F => map2(isa, |a: F, b: F| a - b)),
        Mul if ty.is_float() => with_float!(ty, F => map2(isa, |a: F, b: F| a * b)),
        Div if ty.is_float() => with_float!(ty, F => map2(isa, |a: F, b: F| a / b)),
        Rem if ty.is_float() => with_float!(ty, F => lane_by_lane(|[a, b]: [F; 2]| a % b)),
        Min if ty.is_float() => with_float!(ty, F => map2(isa, F::min)),
        Max if ty.is_float() => with_float!(ty, F => map2(isa, F::max)),
        Copysign => with_float!(ty, F => map2(isa, F::copysign)),
        Powf if ty == ScalarType::F32 && isa.has_fma() => maths::powf(),
        Powf => with_float!(ty, F => lane_by_lane(|[a, b]: [F; 2]| a.powf(b))),
        Atan2 => with_float!(ty, F => lane_by_lane(|[a, b]: [F; 2]| a.atan2(b))),
        Hypot => with_float!(ty, F => lane_by_lane(|[a, b]: [F; 2]| a.hypot(b))),
        Add => with_word!(ty, W => on_integers(isa, op, W::wrapping_add)),
        Sub => with_word!(ty, W => on_integers(isa, op, W::wrapping_sub)),
        Mul => with_word!(ty, W => on_integers(isa, op, W::wrapping_mul)),
        BitAnd => with_word!(ty, W => on_integers(isa, op, |a: W, b: W| a & b)),
        BitOr => with_word!(ty, W => on_integers(isa, op, |a: W, b: W| a | b)),
        BitXor => with_word!(ty, W => on_integers(isa, op, |a: W, b: W| a ^ b)),
        Shl => {
            with_word!(ty, W => on_integers(isa, op, |a: W, b: W| a.wrapping_shl(b.encode() as u32)))
        }
        Shr => {
            with_integer!(ty, T => on_integers(isa, op, |a: T, b: T| a.wrapping_shr(b.encode() as u32)))
        }
        Min => with_integer!(ty, T => on_integers(isa, op, T::min)),
        Max => with_integer!(ty, T => on_integers(isa, op, T::max)),
        MulHigh => with_type!(ty, T in [u32, i32, u64, i64] => {
            map2(isa, |a: T, b: T| (i128::from(a).wrapping_mul(b.into()) >> T::BITS) as T)
        }),
        // Both sides of a selection are evaluated, so a divisor may be one that was checked for.
        Div => {
            with_integer!(ty, T => divide(op, |a: T, b: T| a.checked_div(b).unwrap_or(0), |_, _, quotient| quotient))
        }
        Rem => with_integer!(ty, T => {
            divide(op, |a: T, b: T| a.checked_rem(b).unwrap_or(0), |a, b, quotient| a.wrapping_sub(quotient.wrapping_mul(b)))
        }),
    }
}

/// `a * b + c`, with the product or `c` negated, rounded once.
pub(super) fn mul_add(
    ty: ScalarType,
    negates_product: bool,
    negates_addend: bool,
    isa: Isa,
) -> Routine {
    with_float!(ty, F => match (negates_product, negates_addend) {
        (true, _) => map3(isa, |a: F, b: F, c: F| (-a).mul_add(b, c)),
        (_, true) => map3(isa, |a: F, b: F, c: F| a.mul_add(b, -c)),
        _ => map3(isa, F::mul_add),
    })
}

/// Rotates the first input to the left by the second.
pub(super) fn rotate(ty: ScalarType, isa: Isa) -> Routine {
    with_word!(ty, W => map2(isa, |a: W, b: W| a.rotate_left(b.encode() as u32)))
}

pub(super) fn copy(ty: ScalarType, isa: Isa) -> Routine {
    with_word!(ty, W => with_shortcut(
        |group, operands| Some(group.input(operands, 0)).filter(|it| !it.is_varying()),
        map1(isa, |a: W| a),
    ))
}

pub(super) fn select(ty: ScalarType, isa: Isa) -> Routine {
    let copy = copy(ty, isa);
    let blend = with_word!(ty, W => map3(isa, |holds: u8, a: W, b: W| {
        let chosen = W::from(holds & 1).wrapping_neg();
        a & chosen | b & !chosen
    }));
    Box::new(move |group, operands| match group.input(operands, 0) {
        condition if condition.is_uniform() => {
            let chosen = operands.inputs[2 - (condition.bits & 1) as usize];
            copy(group, &Operands { inputs: [chosen; 3], ..*operands });
        }
        _ => blend(group, operands),
    })
}

/// The types differ in size, unless one is a float.
pub(super) fn cast(from: ScalarType, to: ScalarType, isa: Isa) -> Routine {
    use ScalarType::{BF16, F16, F32, F64};
    macro_rules! convert {
        ($from:ty => $to:ty, |$block:ident, $results:ident| $conversion:expr) => {
            by_blocks(|$block: [$from; BLOCK]| {
                let mut $results = [<$to>::default(); BLOCK];
                $conversion;
                $results
            })
        };
    }
    match (from, to) {
        (F16, _) => convert!(f16 => f32, |halves, floats| halves.convert_to_f32_slice(&mut floats)),
        (_, F16) => convert!(f32 => f16, |floats, halves| halves.convert_from_f32_slice(&floats)),
        (BF16, _) => map1(isa, bf16::to_f32),
        (_, BF16) => map1(isa, bf16::from_f32),
        (F32, F64) => map1(isa, |a: f32| f64::from(a)),
        (F64, F32) => map1(isa, |a: f64| a as f32),
        (F32 | F64, _) => with_float!(from, F => with_integer!(to, T => {
            let (least, greatest) = ((T::MIN as f64).max(-EXACT), (T::MAX as f64).min(EXACT));
            let by_anchor = move |wide: f64| (from_whole(wide.trunc()), (least..=greatest).contains(&wide));
            guarded(move |[a]: [F; 1]| by_anchor(widened(a)), |[a]| a as T)
        })),
        (_, F32 | F64) if from.size() == 8 => {
            with_type!(from, T in [u64, i64] => with_float!(to, F => {
                guarded(|[a]: [T; 1]| (to_double(a) as F, is_small(a)), |[a]| a as F)
            }))
        }
        (_, F32 | F64) => {
            with_type!(from, T in [u32, i32, u16, i16, i8, u8] => with_float!(to, F => map1(isa, |a: T| a as F)))
        }
        _ => with_integer!(from, T => with_word!(to, W => with_shortcut(
            |group, operands| match group.input(operands, 0) {
                value if value.is_uniform() => Some(Value::uniform(T::decode(value.bits).encode())),
                value if value.is_varying() || size_of::<W>() < 4 => None,
                value if size_of::<W>() <= size_of::<T>() => Some(value),
                value => group.patterns.range(value, T::TYPE).map(|[least, _]| Value { bits: least as u64, ..value }),
            },
            map1(isa, |a: T| a as W),
        ))),
    }
}

/// An operation that indices may take part in.
fn on_integers<T: Lane>(
    isa: Isa,
    op: BinaryOp,
    function: impl Fn(T, T) -> T + Copy + Send + Sync + 'static,
) -> Routine {
    on_indices(op, function, map2(isa, function))
}

fn on_indices<T: Lane>(
    op: BinaryOp,
    function: impl Fn(T, T) -> T + Send + Sync + 'static,
    otherwise: Routine,
) -> Routine {
    with_shortcut(
        move |group, operands| match [group.input(operands, 0), group.input(operands, 1)] {
            [a, b] if a.is_uniform() && b.is_uniform() => {
                Some(Value::uniform(function(T::decode(a.bits), T::decode(b.bits)).encode()))
            }
            [a, b] if size_of::<T>() < 4 || a.is_varying() || b.is_varying() => None,
            both => group.patterns.binary(operands.instruction as usize, op, T::TYPE, both),
        },
        otherwise,
    )
}

/// Vectors divide only floats. `finish` gets the operands and their quotient.
fn divide<T: Lane>(
    op: BinaryOp,
    exact: impl Fn(T, T) -> T + Copy + Send + Sync + 'static,
    finish: impl Fn(T, T, T) -> T + Send + Sync + 'static,
) -> Routine {
    let by_floats = guarded(
        #[inline(always)]
        move |[a, b]: [T; 2]| {
            let quotient = from_whole((to_double(a) / to_double(b)).trunc());
            (finish(a, b, quotient), is_small(a) & is_small(b))
        },
        move |[a, b]| exact(a, b),
    );
    on_indices(op, exact, by_floats)
}

fn compare<T: Lane>(
    isa: Isa,
    op: BinaryOp,
    function: impl Fn(T, T) -> bool + Copy + Send + Sync + 'static,
) -> Routine {
    let otherwise = map2(isa, move |a: T, b: T| u8::from(function(a, b)));
    with_shortcut(
        move |group, operands| match [group.input(operands, 0), group.input(operands, 1)] {
            [a, b] if a.is_uniform() && b.is_uniform() => {
                Some(Value::uniform(function(T::decode(a.bits), T::decode(b.bits)).into()))
            }
            [a, b]
                if T::TYPE.is_float() || size_of::<T>() < 4 || a.is_varying() || b.is_varying() =>
            {
                None
            }
            both => Some(match group.patterns.compare(op, T::TYPE, both)? {
                Comparison::Always(holds) => Value::uniform(holds.into()),
                Comparison::ByOffset(range) => test_offsets(group, operands, range),
            }),
        },
        otherwise,
    )
}

fn test_offsets(
    group: &Group,
    operands: &Operands,
    OffsetRange { pattern, first, more, inside }: OffsetRange,
) -> Value {
    group.isa.run(
        #[inline(always)]
        move || {
            let (offsets, results) =
                (&group.patterns.get(pattern).offsets, group.registers.storage(operands.output));
            for block in group.active.blocks() {
                results[block].set(map(offsets[block], |it| {
                    u8::from((it.wrapping_sub(first) <= more) == inside)
                }));
            }
        },
    );
    Value::VARYING
}

/// AVX2 cannot convert 64-bit integers. A whole `f64` of at most [`EXACT`] in size, added to this, is in the sum's low bits.
const ANCHOR: f64 = (3u64 << 51) as f64;
const EXACT: f64 = (1u64 << 50) as f64;

#[inline(always)]
fn widened(float: impl Into<f64>) -> f64 {
    float.into()
}

#[inline(always)]
fn is_small<T: Lane>(a: T) -> bool {
    let shift = if T::TYPE.is_signed() { EXACT as u64 } else { 0 };
    a.encode().wrapping_add(shift) <= EXACT as u64 + shift
}

#[inline(always)]
fn to_double<T: Lane>(small: T) -> f64 {
    f64::from_bits(ANCHOR.to_bits().wrapping_add(small.encode())) - ANCHOR
}

#[inline(always)]
fn from_whole<T: Lane>(small: f64) -> T {
    T::decode((small + ANCHOR).to_bits().wrapping_sub(ANCHOR.to_bits()))
}
