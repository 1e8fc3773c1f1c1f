//! Random numbers by seed and counter, for kernels and for the host. Their bits are the same on every device.
//!
//! ```
//! use anabranch::library::random::Philox;
//! use anabranch::prelude::*;
//!
//! #[kernel]
//! fn jitter(seed: u64, positions: &mut [f32]) {
//!     let mut random = Philox::new(seed, global_id() as u64);
//!     positions[global_id()] = random.normal();
//! }
//!
//! let queue = Device::best()?.queue(Order::InOrder)?;
//! let positions = queue.zeros(100)?;
//! queue.launch(jitter(7, &positions).over(100))?;
//! assert_eq!(queue.read(&positions)?[42], Philox::new(7, 42).normal());
//! # Ok::<(), anabranch::Error>(())
//! ```
//!
//! The generator is Philox4x32-10, from Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as 1, 2, 3"
//! (2011). It is not for cryptography.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_PI_2, LN_2};

use anabranch::prelude::*;
use anabranch::{After, Result};

use crate::steps::Steps;

const MULTIPLIERS: [u32; 2] = [0xd251_1f53, 0xcd9e_8d57];
const KEY_STEPS: [u32; 2] = [0x9e37_79b9, 0xbb67_ae85];

/// Philox4x32-10 itself: 128 random bits for each counter and key.
#[device]
pub fn philox(mut counter: [u32; 4], mut key: [u32; 2]) -> [u32; 4] {
    #[unroll]
    for _ in 0..10 {
        counter = [
            mul_high(MULTIPLIERS[1], counter[2]) ^ counter[1] ^ key[0],
            MULTIPLIERS[1].wrapping_mul(counter[2]),
            mul_high(MULTIPLIERS[0], counter[0]) ^ counter[3] ^ key[1],
            MULTIPLIERS[0].wrapping_mul(counter[0]),
        ];
        key = [key[0].wrapping_add(KEY_STEPS[0]), key[1].wrapping_add(KEY_STEPS[1])];
    }
    counter
}

/// A stream of random numbers. Making one costs nothing, so each item can have its own.
#[device]
#[derive(Clone, Copy, Debug)]
pub struct Philox {
    seed: u64,
    counter: u64,
    /// The number of words so far.
    taken: u64,
    /// What is left of the latest four, the next first.
    words: [u32; 4],
}

#[device]
impl Philox {
    /// One of 2⁶⁴ independent streams for each seed. Its words are those of [`philox()`] for the key `seed` and the
    /// counters `counter << 64` and up, with the low word of each number first.
    pub fn new(seed: u64, counter: u64) -> Self {
        Self { seed, counter, taken: 0, words: [0; 4] }
    }

    /// The next word.
    pub fn next_u32(&mut self) -> u32 {
        if self.taken.is_multiple_of(4) {
            let halves = |number: u64| [number as u32, (number >> 32) as u32];
            let ([a, b], [c, d]) = (halves(self.taken / 4), halves(self.counter));
            self.words = philox([a, b, c, d], halves(self.seed));
        }
        let [word, b, c, d] = self.words;
        (self.words, self.taken) = ([b, c, d, 0], self.taken.wrapping_add(1));
        word
    }

    /// The next two words, the first as the low half.
    pub fn next_u64(&mut self) -> u64 {
        let low = self.next_u32();
        low as u64 | (self.next_u32() as u64) << 32
    }

    /// A multiple of 2⁻²⁴ from 0 up to but without 1. It takes one word.
    pub fn uniform(&mut self) -> f32 {
        (self.next_u32() >> 8) as f32 * const { 1.0 / (1u32 << 24) as f32 }
    }

    /// The same for multiples of 2⁻⁵³. It takes two words.
    pub fn uniform_f64(&mut self) -> f64 {
        (self.next_u64() >> 11) as f64 * const { 1.0 / (1u64 << 53) as f64 }
    }

    /// A value of the standard normal distribution, by Box and Muller's method. It takes two words, and is within ±6.8.
    pub fn normal(&mut self) -> f32 {
        const STEP: f32 = 1.0 / (1u64 << 32) as f32;
        let above_zero = (self.next_u32() as f32).mul_add(STEP, STEP / 2.0);
        // The sine over half a turn has the same distribution as over a whole one.
        let angle = self.next_u32() as i32 as f32 * const { 2.0 * STEP * FRAC_PI_2 };
        sqrt(2.0 * ln(above_zero).abs()) * sin(angle)
    }
}

/// Sets `values[i]` to `Philox::new(seed, i).uniform()`.
#[track_caller]
pub fn fill_uniform<'q>(
    queue: impl Into<After<'q>>,
    seed: u64,
    values: &Buffer<f32>,
) -> Result<Event> {
    Steps::new("fill_uniform", queue).launch_items(fill::<false>(seed, values), values.len())
}

/// Sets `values[i]` to `Philox::new(seed, i).normal()`.
#[track_caller]
pub fn fill_normal<'q>(
    queue: impl Into<After<'q>>,
    seed: u64,
    values: &Buffer<f32>,
) -> Result<Event> {
    Steps::new("fill_normal", queue).launch_items(fill::<true>(seed, values), values.len())
}

#[kernel]
fn fill<const IS_NORMAL: bool>(seed: u64, values: &mut [f32]) {
    let mut random = Philox::new(seed, global_id() as u64);
    if let Some(value) = values.get_mut(global_id()) {
        *value = if IS_NORMAL { random.normal() } else { random.uniform() };
    }
}

// Devices differ in their maths functions, and in whether they fuse a product and a sum. So the functions below use only
// operations that all round alike, and never add to a product but by `mul_add`.

/// The coefficients of `ln(1 + x) / x`, and of `sin(x) / x` in the square of `x`.
const LN_SERIES: [f32; 18] = {
    let (mut series, mut power) = ([0.0; 18], 0);
    while power < series.len() {
        series[power] = if power % 2 == 0 { 1.0 } else { -1.0 } / (power + 1) as f32;
        power += 1;
    }
    series
};
const SIN_SERIES: [f32; 7] = {
    let (mut series, mut power) = ([1.0; 7], 1);
    while power < series.len() {
        series[power] = -series[power - 1] / (2 * power * (2 * power + 1)) as f32;
        power += 1;
    }
    series
};

#[device]
fn polynomial<const TERMS: usize>(coefficients: [f32; TERMS], x: f32) -> f32 {
    let mut sum = 0f32;
    #[unroll]
    for power in (0..TERMS).rev() {
        sum = sum.mul_add(x, coefficients[power]);
    }
    sum
}

/// For a positive normal number.
#[device]
fn ln(x: f32) -> f32 {
    let exponent = x.to_bits().wrapping_sub(FRAC_1_SQRT_2.to_bits()) as i32 >> 23;
    let near_zero = f32::from_bits(x.to_bits().wrapping_sub((exponent << 23) as u32)) - 1.0;
    (exponent as f32).mul_add(LN_2, near_zero * polynomial(LN_SERIES, near_zero))
}

/// For zero or a positive normal number, by Newton's method for the reciprocal.
#[device]
fn sqrt(x: f32) -> f32 {
    let mut reciprocal = f32::from_bits(0x5f37_59df - (x.to_bits() >> 1));
    #[unroll]
    for _ in 0..3 {
        reciprocal *= (-0.5 * x * reciprocal).mul_add(reciprocal, 1.5);
    }
    x * reciprocal
}

/// Within a quarter turn of zero.
#[device]
fn sin(x: f32) -> f32 {
    x * polynomial(SIN_SERIES, x * x)
}
