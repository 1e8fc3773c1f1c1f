//! An operation of a stream, with what it waits for and what it signals.

use std::sync::{Arc, OnceLock};
use std::time::Instant;

use anabranch_core::backend::{DriverError, DriverResult, Handle, KernelFault, Pattern, Rows};
use parking_lot::Mutex;

use crate::launch::{Launch, Panicked};

/// An event: when its stream reached it, or why that has stopped working.
#[derive(Default)]
pub(crate) struct Signal(OnceLock<DriverResult<Instant>>);

impl Signal {
    pub(crate) fn is_set(&self) -> bool {
        self.0.get().is_some()
    }

    pub(crate) fn query(&self) -> DriverResult<bool> {
        self.0.get().cloned().transpose().map(|time| time.is_some())
    }

    pub(crate) fn wait(&self) -> DriverResult<Instant> {
        self.0.wait().clone()
    }
}

pub(crate) enum OwnedOp {
    Nothing,
    Launch(Launch, u32),
    Fill(Handle, usize, Pattern),
    Copy { from: Handle, to: Handle, size: usize },
    CopyRows { from: Handle, to: Handle, rows: Rows },
}

pub(crate) struct Step {
    pub(crate) waits: Vec<Arc<Signal>>,
    pub(crate) op: OwnedOp,
    pub(crate) signal: Option<Arc<Signal>>,
}

/// The fault slots that are set.
pub(crate) type Faults = Mutex<Vec<(usize, KernelFault)>>;

impl Step {
    /// Waits, works and signals, unless its stream's `health` says that it has stopped working.
    ///
    /// A launch that panics would be a bug here. It loses the device, so that callers see it.
    ///
    /// # Safety
    /// The operation meets the requirements of a stream's `submit`, and the steps before it have run.
    pub(crate) unsafe fn run(self, faults: &Faults, health: &mut DriverResult<()>) {
        let Self { waits, op, signal } = self;
        *health = health.clone().and_then(|()| {
            waits.iter().try_for_each(|event| event.wait().map(drop))?;
            // SAFETY: passed on to the caller.
            unsafe { perform(op, faults) }
                .map_err(|Panicked| DriverError::new("launch", 0, "the CPU backend panicked"))
        });
        signal.inspect(|signal| drop(signal.0.set(health.clone().map(|()| Instant::now()))));
    }
}

/// # Safety
/// The operation meets the requirements of a stream's `submit`.
unsafe fn perform(op: OwnedOp, faults: &Faults) -> Result<(), Panicked> {
    // SAFETY: the memory is in bounds, aligned for the pattern, and no other thread is using it.
    unsafe {
        match op {
            OwnedOp::Nothing => {}
            OwnedOp::Launch(launch, slot) => {
                if let Some(finding) = launch.run()? {
                    faults.lock().push((slot as usize, finding));
                }
            }
            OwnedOp::Fill(to, size, Pattern::U8(value)) => {
                std::slice::from_raw_parts_mut(to.0.cast(), size).fill(value)
            }
            OwnedOp::Fill(to, size, Pattern::U16(value)) => {
                std::slice::from_raw_parts_mut(to.0.cast(), size / 2).fill(value)
            }
            OwnedOp::Fill(to, size, Pattern::U32(value)) => {
                std::slice::from_raw_parts_mut(to.0.cast(), size / 4).fill(value)
            }
            OwnedOp::Copy { from, to, size } => {
                to.0.cast::<u8>().copy_from_nonoverlapping(from.0.cast(), size)
            }
            OwnedOp::CopyRows { from, to, rows: Rows { width, count, pitches } } => {
                for row in 0..count {
                    let [from, to] =
                        [from.0.byte_add(row * pitches[0]), to.0.byte_add(row * pitches[1])];
                    to.cast::<u8>().copy_from_nonoverlapping(from.cast(), width);
                }
            }
        }
    }
    Ok(())
}
