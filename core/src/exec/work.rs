//! What each kind of command does.

use std::borrow::Cow;
use std::cell::RefCell;
use std::sync::Arc;

use smallvec::SmallVec;

use super::fence::Clock;
use super::replay::Plan;
use super::run::Run;
use super::stream::Extra;
use super::stream_set::{Engine, StreamSet};
use super::transfer;
use super::variants::Compiled;
use crate::allocation::Location;
use crate::backend::{Address, Arg, Grid, Handle, Op};
use crate::error::Error;
use crate::order::span::Kind;
use crate::sequencer::Job;

/// Enqueues on the stream that it is given, or says why it could not. It does not panic.
pub(crate) type NativeWork = RefCell<Box<dyn FnMut(Handle) -> Result<(), Arc<str>> + Send>>;

/// What a command does. Sizes are in bytes, and above zero.
pub(crate) enum Work<'a> {
    Nothing,
    Timestamp(Clock),
    Launch { compiled: &'static Compiled, grid: Cow<'a, Grid>, args: Cow<'a, [Arg]> },
    Fill { to: Address, size: usize, element: SmallVec<[u8; 16]> },
    Copy { from: Location, to: Location, size: usize },
    Write { to: Address, data: Cow<'a, [u8]> },
    Native(NativeWork),
    Replay(Arc<Plan>),
}

impl Work<'_> {
    /// The same work, with copies of what it borrows.
    pub(super) fn into_owned(self) -> Work<'static> {
        match self {
            Self::Nothing => Work::Nothing,
            Self::Timestamp(clock) => Work::Timestamp(clock),
            Self::Launch { compiled, grid, args } => {
                Work::Launch { compiled, grid: Cow::Owned(*grid), args: args.into_owned().into() }
            }
            Self::Fill { to, size, element } => Work::Fill { to, size, element },
            Self::Copy { from, to, size } => Work::Copy { from, to, size },
            Self::Write { to, data } => Work::Write { to, data: data.into_owned().into() },
            Self::Native(work) => Work::Native(work),
            Self::Replay(plan) => Work::Replay(plan),
        }
    }

    /// Whether submitting it may wait for the device, even if its stream has room.
    pub(super) fn may_wait(&self) -> bool {
        match self {
            Self::Write { .. } | Self::Replay(_) => true,
            Self::Fill { to, element, .. } => {
                transfer::native_pattern(element, to.offset).is_none()
            }
            _ => false,
        }
    }

    #[inline]
    pub(crate) fn kind(&self) -> Kind {
        match self {
            Self::Nothing | Self::Timestamp(_) => Kind::Empty,
            Self::Launch { .. } | Self::Native(_) => Kind::Launch,
            Self::Fill { .. } => Kind::Fill,
            Self::Copy { .. } => Kind::Copy,
            Self::Write { .. } => Kind::Pageable,
            Self::Replay(_) => Kind::Replay,
        }
    }

    #[inline]
    fn engine(&self) -> Engine {
        match self {
            Self::Write { .. } | Self::Copy { from: Location::Host(_), .. } => Engine::Upload,
            Self::Copy { to: Location::Host(_), .. } => Engine::Download,
            _ => Engine::Compute,
        }
    }

    /// [`Work::submit`], in one piece of straight code if this is a launch.
    ///
    /// # Safety
    /// As for [`Work::submit`].
    #[inline(always)]
    pub(super) unsafe fn submit_inline(&self, streams: &StreamSet, job: &mut Job) {
        let Self::Launch { compiled, grid, args } = self else {
            // SAFETY: passed on to the caller.
            return unsafe { self.submit(streams, job) };
        };
        let run = Run::begin(streams, Engine::Compute, job);
        let (op, extra) = launch(&run, compiled, grid, args);
        // SAFETY: passed on to the caller.
        unsafe {
            if run.is_sound() {
                run.end_launch(op, extra)
            } else {
                run.end(Op::Nothing, Extra::None)
            }
        }
    }

    /// Submits this as the work of `job`, whose predecessors have all got far enough.
    ///
    /// # Safety
    /// It touches only the job's accesses, in the ways that they declare. A launch's arguments
    /// match its kernel, and its grid is within the limits.
    #[inline(never)]
    pub(super) unsafe fn submit(&self, streams: &StreamSet, job: &mut Job) {
        let run = Run::begin(streams, self.engine(), job);
        // SAFETY: passed on to the caller.
        unsafe {
            match self {
                _ if !run.is_sound() => run.end(Op::Nothing, Extra::None),
                Self::Nothing => run.end(Op::Nothing, Extra::None),
                Self::Timestamp(clock) => run.end(Op::Timestamp, Extra::Clock(Arc::clone(clock))),
                Self::Launch { compiled, grid, args } => {
                    let (op, extra) = launch(&run, compiled, grid, args);
                    run.end(op, extra);
                }
                Self::Native(work) => {
                    let command = Arc::clone(&run.job.command);
                    let enqueue = |stream: Handle| {
                        if let Err(reason) = work.borrow_mut()(stream) {
                            command.fail(Error::NativeFailed { command: command.site, reason });
                        }
                    };
                    run.end(Op::Native(&enqueue), Extra::None);
                }
                Self::Replay(plan) => plan.replay(run, streams),
                Self::Fill { to, size, element } => transfer::fill(run, *to, *size, element),
                Self::Copy { from, to, size } => transfer::copy(run, *from, *to, *size),
                Self::Write { to, data } => transfer::write(run, *to, data),
            }
        }
    }
}

#[inline(always)]
fn launch<'a>(
    run: &Run<'_>,
    compiled: &'static Compiled,
    grid: &'a Grid,
    args: &'a [Arg],
) -> (Op<'a>, Extra) {
    let Compiled { kernel, program } = compiled;
    let can_fail = !kernel.sites.is_empty() || run.stream.options.checked;
    (
        Op::Launch { program, grid, args, slot: 0 },
        if can_fail { Extra::Faults(kernel) } else { Extra::None },
    )
}
