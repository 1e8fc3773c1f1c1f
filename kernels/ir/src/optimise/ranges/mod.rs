//! Finds out from the ranges of integers which checks cannot fail, in any launch or in a given one.

mod interval;
mod knowledge;
mod tape;
mod values;
mod walk;

use interval::Interval;
use tape::Node;
pub(super) use tape::Tape;
pub use tape::{Argument, Launch};
pub(super) use walk::claims;

use crate::expr::VarId;
use crate::stmt::Label;

/// Something that a launch may or may not ensure, such as that a check cannot fail.
pub(super) struct Claim {
    /// An interval that is empty if the claim holds. A claim that would cost too much to decide has none.
    doubt: Option<Node>,
    pub(super) effect: Effect,
}

/// What a claim changes in a kernel.
#[derive(Clone, Copy)]
pub(super) enum Effect {
    /// A variable says whether the claim holds.
    Sets(VarId),
    /// A loop is short.
    Shortens(Label),
}

impl Claim {
    #[inline]
    pub(super) fn holds(&self, intervals: &[Interval]) -> bool {
        self.doubt.is_some_and(|node| intervals[node.0].is_empty())
    }
}
