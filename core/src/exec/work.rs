//! What each kind of command does.

use std::borrow::Cow;
use std::sync::Arc;

use smallvec::SmallVec;

use super::fence::Clock;
use super::kernels::Compiled;
use super::lanes::{Engine, Lanes};
use super::run::Run;
use super::stream::Extra;
use super::transfer;
use crate::allocation::Location;
use crate::backend::{Address, Arg, Grid, Op};
use crate::sequencer::Job;

/// What a command does. Sizes are in bytes, and above zero.
pub(crate) enum Work<'a> {
    Nothing,
    Timestamp(Clock),
    Launch { compiled: &'static Compiled, grid: Grid, args: Cow<'a, [Arg]> },
    Fill { to: Address, size: usize, element: SmallVec<[u8; 16]> },
    Copy { from: Location, to: Location, size: usize },
    Write { to: Address, data: Cow<'a, [u8]> },
}

impl Work<'_> {
    /// The same work, with copies of what it borrows.
    pub(super) fn into_owned(self) -> Work<'static> {
        match self {
            Self::Nothing => Work::Nothing,
            Self::Timestamp(clock) => Work::Timestamp(clock),
            Self::Launch { compiled, grid, args } => {
                Work::Launch { compiled, grid, args: args.into_owned().into() }
            }
            Self::Fill { to, size, element } => Work::Fill { to, size, element },
            Self::Copy { from, to, size } => Work::Copy { from, to, size },
            Self::Write { to, data } => Work::Write { to, data: data.into_owned().into() },
        }
    }

    fn engine(&self) -> Engine {
        match self {
            Self::Write { .. } | Self::Copy { from: Location::Host(_), .. } => Engine::Upload,
            Self::Copy { to: Location::Host(_), .. } => Engine::Download,
            _ => Engine::Compute,
        }
    }

    /// Submits this as the work of `job`, whose predecessors have all got far enough.
    ///
    /// # Safety
    /// It touches only the job's accesses, in the ways that they declare. A launch's arguments
    /// match its kernel, and its grid is within the limits.
    pub(super) unsafe fn submit(&self, lanes: &Lanes, job: &mut Job) {
        let run = Run::begin(lanes, self.engine(), job);
        // SAFETY: passed on to the caller.
        unsafe {
            match self {
                _ if !run.is_sound() => run.end(Op::Nothing, Extra::None),
                Self::Nothing => run.end(Op::Nothing, Extra::None),
                Self::Timestamp(clock) => run.end(Op::Timestamp, Extra::Clock(Arc::clone(clock))),
                Self::Launch { compiled, grid, args } => {
                    let Compiled { kernel, program, .. } = compiled;
                    let extra =
                        if kernel.sites.is_empty() { Extra::None } else { Extra::Faults(kernel) };
                    run.end(
                        Op::Launch { program: program.handle, grid: *grid, args, slot: 0 },
                        extra,
                    );
                }
                Self::Fill { to, size, element } => transfer::fill(run, *to, *size, element),
                Self::Copy { from, to, size } => transfer::copy(run, *from, *to, *size),
                Self::Write { to, data } => transfer::write(run, *to, data),
            }
        }
    }
}
