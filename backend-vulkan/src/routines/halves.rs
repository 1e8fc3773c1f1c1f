//! Converts between `f32` and the bits of a 16-bit float. Vulkan's own conversions may truncate, and drop subnormals.

use anabranch_macros::device;

/// What the exponent's bias is greater by in `f32` than in `f16`, in place.
const REBIAS: u32 = (127 - 15) << 23;

/// The least positive `f16`.
const LEAST: f32 = 1.0 / 16_777_216.0;

#[device]
pub(super) fn widen_f16(half: u32) -> f32 {
    let magnitude = half & 0x7fff;
    let normal = (magnitude << 13) + if magnitude < 0x7c00 { REBIAS } else { 2 * REBIAS };
    let bits = if magnitude < 0x400 { (magnitude as f32 * LEAST).to_bits() } else { normal };
    f32::from_bits(bits | (half & 0x8000) << 16)
}

#[device]
pub(super) fn narrow_to_f16(x: f32) -> u32 {
    let bits = x.abs().to_bits();
    let normal = (without_low_bits(bits.wrapping_sub(REBIAS), 13)).min(0x7c00);
    // A sum with a half keeps just the digits that a subnormal `f16` has.
    let subnormal = (x.abs() + 0.5).to_bits().wrapping_sub(0.5f32.to_bits());
    let magnitude = if bits < REBIAS + (1 << 23) { subnormal } else { normal };
    (if x.is_nan() { 0x7e00 } else { magnitude }) | x.to_bits() >> 16 & 0x8000
}

#[device]
pub(super) fn widen_bf16(half: u32) -> f32 {
    f32::from_bits(half << 16)
}

#[device]
pub(super) fn narrow_to_bf16(x: f32) -> u32 {
    if x.is_nan() { x.to_bits() >> 16 | 0x40 } else { without_low_bits(x.to_bits(), 16) }
}

/// Rounds to nearest, and a tie to even.
#[device]
fn without_low_bits(bits: u32, count: u32) -> u32 {
    bits.wrapping_add((1 << (count - 1)) - 1 + (bits >> count & 1)) >> count
}
