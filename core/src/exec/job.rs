//! An accepted command with the work that it has yet to submit.

use std::borrow::Cow;
use std::sync::Arc;

use smallvec::SmallVec;

use super::fence::Clock;
use super::kernels::Compiled;
use super::lanes::{Engine, Lanes};
use super::run::Run;
use super::stream::Entry;
use super::transfer;
use crate::allocation::{Accesses, Location};
use crate::backend::{Address, Arg, Grid, Op};
use crate::order::{Command, Edges};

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
}

/// A command as its queue's sequencer accepted it.
pub(crate) struct Job {
    pub(crate) command: Arc<Command>,
    pub(crate) edges: Edges,
    pub(crate) accesses: Accesses,
}

impl Job {
    #[inline]
    pub(super) fn begin(self, lanes: &Lanes, engine: Engine) -> Run {
        Run::begin(lanes, engine, self.command, self.edges, self.accesses)
    }

    /// Submits the job, whose predecessors have all got far enough.
    ///
    /// # Safety
    /// `work` touches only the job's accesses, in the ways that they declare. A launch's arguments
    /// match its kernel, and its grid is within the limits.
    #[inline]
    pub(super) unsafe fn submit(self, lanes: &Lanes, work: &Work<'_>) {
        let run = self.begin(lanes, work.engine());
        // SAFETY: passed on to the caller.
        unsafe {
            match work {
                _ if !run.is_sound() => run.end(Op::Nothing, Entry::default()),
                Work::Nothing => run.end(Op::Nothing, Entry::default()),
                Work::Timestamp(clock) => run.end(
                    Op::Timestamp,
                    Entry { clock: Some(Arc::clone(clock)), ..Entry::default() },
                ),
                Work::Launch { compiled, grid, args } => {
                    let op =
                        Op::Launch { program: compiled.program.handle, grid: *grid, args, slot: 0 };
                    let kernel = Some(&compiled.kernel).filter(|kernel| !kernel.sites.is_empty());
                    run.end(op, Entry { kernel, ..Entry::default() });
                }
                Work::Fill { to, size, element } => transfer::fill(run, *to, *size, element),
                Work::Copy { from, to, size } => transfer::copy(run, *from, *to, *size),
                Work::Write { to, data } => transfer::write(run, *to, data),
            }
        }
    }
}
