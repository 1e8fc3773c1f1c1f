//! Finds out from the ranges of integers which checks cannot fail, in any launch or in a given one.

mod effort;
mod interval;
mod knowledge;
mod loops;
mod narrow;
mod tape;
mod values;
mod walk;

pub(super) use effort::Effort;
use interval::Interval;
use tape::Node;
pub(super) use tape::Tape;
pub use tape::{Argument, Launch};
pub(super) use walk::claims;

use super::recount::Recount;
use crate::expr::VarId;
use crate::stmt::Label;

/// Something that a launch may or may not ensure, such as that a check cannot fail.
pub(super) struct Claim {
    pub(super) doubt: Doubt,
    pub(super) effect: Effect,
}

/// What stands against a claim.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Doubt {
    /// It holds in every launch.
    None,
    /// It holds if this interval is empty.
    Unless(Node),
    /// It would cost too much to decide.
    Always,
}

/// What a claim changes in a kernel.
pub(super) enum Effect {
    /// A variable says whether the claim holds.
    Sets(VarId),
    /// The global ids of all threads fit an `i32`.
    NarrowsIds,
    /// A loop is short.
    Shortens(Label),
    /// A loop gets a new counter.
    Recounts(Label, Recount),
}

impl Claim {
    /// Whether it holds in the launch that has these intervals, and not in all.
    #[inline]
    pub(super) fn holds(&self, intervals: &[Interval]) -> bool {
        matches!(self.doubt, Doubt::Unless(node) if intervals[node.0].is_empty())
    }
}
