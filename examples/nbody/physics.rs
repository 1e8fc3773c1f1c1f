//! Gravity between all pairs of bodies: a tiled kernel, and the same in plain Rust.

use std::array::from_fn;

use anabranch::prelude::*;
use anabranch::{Pod, Zeroable};

/// The number of bodies that a group moves, and that it holds in shared memory at once.
pub(crate) const TILE: usize = 128;

/// Added to each squared distance, so that a close pair does not fly apart.
const SOFTENING: f32 = 0.01;

/// Its alignment lets a GPU load a whole one at once.
#[device]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C, align(16))]
pub(crate) struct Body {
    pub(crate) position: [f32; 3],
    pub(crate) mass: f32,
}

#[device]
impl Body {
    /// `acceleration`, with the pull of `other` added.
    pub(crate) fn pulled(&self, other: &Self, acceleration: [f32; 3]) -> [f32; 3] {
        let [dx, dy, dz] = from_fn(|axis| other.position[axis] - self.position[axis]);
        let inverse = rsqrt(dx * dx + dy * dy + dz * dz + SOFTENING);
        let scale = other.mass * inverse * inverse * inverse;
        [acceleration[0] + dx * scale, acceleration[1] + dy * scale, acceleration[2] + dz * scale]
    }

    pub(crate) fn advanced(
        mut self,
        velocity: &mut [f32; 3],
        acceleration: [f32; 3],
        dt: f32,
    ) -> Self {
        for axis in 0..3 {
            velocity[axis] += acceleration[axis] * dt;
            self.position[axis] += velocity[axis] * dt;
        }
        self
    }
}

/// Moves every body on by `dt`. It is launched in groups of [`TILE`].
#[kernel]
pub(crate) fn step(dt: f32, bodies: &[Body], velocities: &mut [[f32; 3]], next: &mut [Body]) {
    let mut tile = shared::<Body, TILE>();
    let i = global_id();
    // Items beyond the last body still help to load tiles, and pad them with massless bodies.
    let body = bodies.get(i).copied().unwrap_or_default();
    let mut acceleration = [0.0; 3];
    for start in (0..bodies.len()).step_by(TILE) {
        tile[local_id()] = bodies.get(start + local_id()).copied().unwrap_or_default();
        barrier();
        #[unroll(16)]
        for other in tile.iter() {
            acceleration = body.pulled(other, acceleration);
        }
        barrier();
    }
    if i < bodies.len() {
        next[i] = body.advanced(&mut velocities[i], acceleration, dt);
    }
}

/// Bodies at rest, scattered through a cube, with a mass of about 1 in all.
pub(crate) fn cloud(count: usize) -> Vec<Body> {
    let mut random = fastrand::Rng::with_seed(7);
    let body = |_: usize| Body {
        position: [(); 3].map(|()| random.f32() * 2.0 - 1.0),
        mass: (0.5 + random.f32()) / count as f32,
    };
    (0..count).map(body).collect()
}

/// The largest error in the `velocities` that one step gave to `bodies` at rest, as a share of the
/// greatest speed. Plain Rust recomputes up to 256 of them, evenly spread.
pub(crate) fn error(dt: f32, bodies: &[Body], velocities: &[[f32; 3]]) -> f32 {
    let (mut worst, mut fastest) = (0f32, f32::MIN_POSITIVE);
    for (body, actual) in bodies.iter().zip(velocities).step_by(bodies.len().div_ceil(256).max(1)) {
        let acceleration = bodies.iter().fold([0.0; 3], |sum, other| body.pulled(other, sum));
        for (actual, expected) in actual.iter().zip(acceleration.map(|part| part * dt)) {
            let off = (actual - expected).abs();
            worst = worst.max(if off.is_nan() { f32::INFINITY } else { off });
            fastest = fastest.max(expected.abs());
        }
    }
    worst / fastest
}
