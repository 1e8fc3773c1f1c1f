//! The work that a driver takes in one call, alone or as a node of a graph.

use smallvec::SmallVec;

use super::native_code::NativeCall;
use crate::backend::{Address, Arg, Grid, Op, Pattern, Rows};
use crate::kernels::{Compiled, Estimate};
use crate::memory::Location;

pub(crate) type Args = SmallVec<[Arg; 4]>;

/// Kinds of work that get separate streams, since a GPU does them with separate engines.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Engine {
    Compute,
    Upload,
    Download,
    /// The tracker's joins, which other queues may follow, and which so must wait for nothing else.
    Join,
    /// Those joins that follow a long command.
    DelayedJoin,
}

/// It owns its arguments, but not its memory. Sizes are in bytes, and above zero.
#[derive(Clone, PartialEq)]
pub(crate) enum Operation {
    /// It only waits.
    Nothing,
    Launch {
        compiled: &'static Compiled,
        grid: Grid,
        args: Args,
        estimate: Estimate,
    },
    Fill {
        to: Address,
        size: usize,
        pattern: Pattern,
    },
    /// At least one side is on a device.
    Copy {
        from: Location,
        to: Location,
        size: usize,
    },
    /// Just one side is on a device. No native graph has these.
    Rows {
        from: Location,
        to: Location,
        rows: Rows,
    },
    Native(NativeCall),
    /// Only a user's graph has these two; see [`Op::LoopStart`].
    LoopStart,
    LoopEnd {
        flag: Address,
        most: usize,
    },
}

impl Operation {
    /// The same in a backend's terms. A launch gets fault slot `slot` if it can fault, or is checked for races.
    #[inline]
    pub(crate) fn op(&self, slot: usize, is_checked: bool) -> Op<'_> {
        match *self {
            Self::Nothing => Op::Nothing,
            Self::Launch { compiled, ref grid, ref args, .. } => {
                let slot = (compiled.can_fault || is_checked).then_some(slot as u32);
                Op::Launch { program: &compiled.program, grid, args, slot }
            }
            Self::Fill { to, size, pattern } => Op::Fill { to, size, pattern },
            Self::Copy { from, to, size } => match (from, to) {
                (Location::Device(from), Location::Device(to)) => Op::Copy { from, to, size },
                (Location::Host(from), Location::Device(to)) => Op::Upload { from, to, size },
                (Location::Device(from), Location::Host(to)) => Op::Download { from, to, size },
                (Location::Host(_), Location::Host(_)) => Op::Nothing,
            },
            Self::Rows { from, to, rows } => match (from, to) {
                (Location::Host(from), Location::Device(to)) => Op::UploadRows { from, to, rows },
                (Location::Device(from), Location::Host(to)) => Op::DownloadRows { from, to, rows },
                _ => Op::Nothing,
            },
            Self::Native(ref call) => Op::Native(call.code()),
            Self::LoopStart => Op::LoopStart,
            Self::LoopEnd { flag, most } => Op::LoopEnd { flag, most },
        }
    }

    /// Whether it is a launch that prints. Such a launch needs a console, which only a thread of the library gives.
    #[inline]
    pub(crate) fn prints(&self) -> bool {
        self.compiled().is_some_and(|compiled| compiled.prints)
    }

    /// Whether it is the start or the end of a loop.
    pub(crate) fn bounds_loop(&self) -> bool {
        matches!(self, Self::LoopStart | Self::LoopEnd { .. })
    }

    #[inline]
    pub(crate) fn compiled(&self) -> Option<&'static Compiled> {
        if let Self::Launch { compiled, .. } = self { Some(compiled) } else { None }
    }

    #[inline]
    pub(crate) fn engine(&self) -> Engine {
        match self {
            Self::Copy { from: Location::Host(_), .. }
            | Self::Rows { from: Location::Host(_), .. } => Engine::Upload,
            Self::Copy { to: Location::Host(_), .. } | Self::Rows { .. } => Engine::Download,
            _ => Engine::Compute,
        }
    }

    #[inline]
    pub(crate) fn estimate(&self) -> Estimate {
        match *self {
            Self::Nothing => Estimate::NOTHING,
            Self::Launch { estimate, .. } => estimate,
            Self::Fill { size, .. } | Self::Copy { size, .. } => Estimate::of_transfer(size),
            // A driver may take as long for a narrow row as for a wide one.
            Self::Rows { rows, .. } => Estimate::of_transfer(rows.count * rows.width.max(512)),
            Self::Native(_) | Self::LoopStart | Self::LoopEnd { .. } => Estimate::UNKNOWN,
        }
    }

    /// Is the same for operations that differ only in their operands, and can replace each other in a native graph.
    #[inline]
    pub(crate) fn signature(&self) -> usize {
        match self {
            Self::Nothing => 0,
            // All variants of a kernel share their name.
            Self::Launch { compiled, .. } => compiled.kernel.name.as_ptr().addr(),
            Self::Fill { .. } => 1,
            Self::Copy { .. } => 2 + self.engine() as usize,
            Self::Rows { .. } => 8,
            Self::Native(_) => 9,
            Self::LoopStart => 10,
            Self::LoopEnd { .. } => 11,
        }
    }
}
