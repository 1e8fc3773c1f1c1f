//! Foresees how long an operation takes, from its code and its arguments alone.
//!
//! A measurement could not promise that the next launch of a kernel is as short as the last.

use crate::backend::Grid;
use crate::info::{DeviceInfo, DeviceKind};

/// The microseconds of one step of a GPU's thread, and of a CPU's core.
const GPU_STEP: f32 = 0.002;
const CPU_STEP: f32 = 0.001;

/// The threads of which a GPU's compute unit takes a step in that time.
const THREADS_PER_UNIT: f32 = 128.0;

/// The most microseconds of a short operation, and the most bytes of a short fill or copy.
const SHORT_TIME: f32 = 30.0;
const SHORT_BYTES: usize = 64 << 10;

/// Rough times, in microseconds.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Estimate {
    /// From its start to its end, on an idle device.
    pub(crate) duration: f32,
    /// What it would take if it could be spread over the whole device. Operations that overlap share that.
    pub(crate) load: f32,
}

impl Estimate {
    pub(crate) const NOTHING: Self = Self { duration: 0.0, load: 0.0 };
    pub(crate) const UNKNOWN: Self = Self { duration: f32::INFINITY, load: f32::INFINITY };

    /// `steps` bounds the instructions of one thread.
    #[inline]
    pub(super) fn of_launch(steps: u64, grid: &Grid, info: &DeviceInfo) -> Self {
        let along = |axis: usize| {
            (u64::from(grid.groups[axis]) * u64::from(grid.group_size[axis])).min(grid.items[axis])
        };
        let (steps, threads) = (steps as f32, (along(0) * along(1) * along(2)) as f32);
        let (step, width) = match info.kind() {
            DeviceKind::Gpu => (GPU_STEP, info.compute_units().max(1) as f32 * THREADS_PER_UNIT),
            DeviceKind::Cpu => (CPU_STEP, 1.0),
        };
        let load = step * steps * threads / width;
        Self { duration: load.max(step * steps), load }
    }

    pub(crate) fn of_transfer(bytes: usize) -> Self {
        let duration = if bytes <= SHORT_BYTES { 2.0 } else { f32::INFINITY };
        Self { duration, load: duration / 2.0 }
    }

    #[inline]
    pub(crate) fn is_short(self) -> bool {
        self.duration <= SHORT_TIME
    }
}
