//! The arithmetic that the Vulkan backend does by routines of its own, over far more inputs than the corpus has.

use anabranch::prelude::*;
use anabranch::{Capability, Float, Result};
use fastrand::Rng;

use crate::differential::{distance, is_subnormal};
use crate::rig::{Rig, setting};

cases![
    singles_keep_their_tolerances,
    doubles_keep_their_tolerances if |rig| rig.has(Capability::F64),
];

/// Lists expressions in three floats, each with the most units in the last place that it may be off by.
macro_rules! functions {
    (|$x:ident, $y:ident, $z:ident| $($tolerance:literal: $value:expr,)*) => {
        const COUNT: usize = [$($tolerance),*].len();
        const FUNCTIONS: [(&str, u64); COUNT] = [$((stringify!($value), $tolerance)),*];

        #[device]
        fn functions<F: Float>([$x, $y, $z]: [F; 3]) -> [F; COUNT] {
            [$($value),*]
        }
    };
}

functions! { |x, y, z|
    0: x / y, 0: x % y, 0: x.sqrt(), 0: x.mul_add(y, z), 0: x.floor(), 0: x.ceil(), 0: x.round(), 0: x.trunc(),
    0: x.round_ties_even(), 2: x.cbrt(), 2: x.ln_1p(), 2: rsqrt(x), 3: x.exp(), 3: x.exp2(), 3: x.exp_m1(), 3: x.ln(),
    3: x.log2(), 3: x.log10(), 4: x.sin(), 4: x.cos(), 4: x.asin(), 4: x.acos(), 4: x.sinh(), 4: x.cosh(),
    4: x.min(1e30f32.cast()).max((-1e30f32).cast()).asinh(), 4: x.min(1e30f32.cast()).max(1.25f32.cast()).acosh(),
    4: x.hypot(y), 5: x.tan(), 5: x.atan(), 5: x.tanh(), 5: x.abs().atanh(), 6: x.atan2(y), 16: x.powf(y), 16: erf(x),
}

#[kernel]
fn apply<F: Float>(inputs: &[[F; 3]], results: &mut [[F; COUNT]]) {
    results[global_id()] = functions(inputs[global_id()]);
}

fn input(random: &mut Rng) -> f64 {
    match random.u8(..8) {
        0 => f64::from_bits(random.u64(..)),
        1 => f32::from_bits(random.u32(..)).into(),
        2 => (random.f64() - 0.5) * 2f64.powi(random.i32(-8..20)),
        3 => f64::from(random.i32(-90_000..90_000)) * std::f64::consts::FRAC_PI_2,
        4 => 1.0 + (random.f64() - 0.5) * 2f64.powi(random.i32(-20..2)),
        5 => f64::from(random.i32(-40..40)) / 4.0,
        _ => (random.f64() - 0.5) * [2.0, 6.0, 300.0, 2300.0][random.usize(..4)],
    }
}

/// An `f32` is compared with the rounded function of `f64`. An `f64` has only Rust's own, which may be off too.
fn check<F: Float>(rig: &Rig) -> Result<()> {
    let (mut random, flushes) = (
        Rng::with_seed(setting("ANABRANCH_TEST_SEED", 1)),
        rig.has(Capability::Subnormals).is_err(),
    );
    let mut triple = || {
        let [x, y, z] = [(); 3].map(|()| input(&mut random).cast::<F>());
        // Half of the sums cancel all but the error of their product.
        [x, y, if random.bool() { -(x * y) } else { z }]
            .map(|it| if flushes && is_subnormal(it) { F::ZERO } else { it })
    };
    let inputs = Vec::from_iter((0..setting("ANABRANCH_TEST_INPUTS", 50_000)).map(|_| triple()));
    let queue = rig.queue(Order::InOrder)?;
    let results = queue.zeros(inputs.len())?;
    queue.launch(apply(&queue.upload(&inputs)?, &results).over(inputs.len()))?;
    let mut worst = [(0, [F::ZERO; 3]); COUNT];
    for (operands, actual) in inputs.into_iter().zip(queue.read(&results)?) {
        let (exact, wide) = (functions(operands), functions(operands.map(F::cast::<f64>)));
        for (i, (_, tolerance)) in FUNCTIONS.into_iter().enumerate() {
            let expected = if tolerance == 0 { exact[i] } else { wide[i].cast() };
            let is_flushed = flushes && is_subnormal(expected) && actual[i] == F::ZERO;
            if !is_flushed && distance(actual[i], expected) > worst[i].0 {
                worst[i] = (distance(actual[i], expected), operands);
            }
        }
    }
    let all = FUNCTIONS.into_iter().zip(worst);
    let wrong = Vec::from_iter(all.filter(|((_, tolerance), (error, _))| error > tolerance));
    assert!(wrong.is_empty(), "each with its error and its operands: {wrong:?}");
    Ok(())
}

fn singles_keep_their_tolerances(rig: &Rig) -> Result<()> {
    check::<f32>(rig)
}

fn doubles_keep_their_tolerances(rig: &Rig) -> Result<()> {
    check::<f64>(rig)
}
