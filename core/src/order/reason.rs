//! The kinds of edges between commands.

use std::fmt;

/// Why one command follows another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Reason {
    /// The order of their queue, a marker or `wait_for`.
    QueueOrder,
    /// The earlier one's event is in its wait list.
    WaitList,
    /// It reads what the earlier one writes.
    ReadAfterWrite,
    /// It overwrites what the earlier one reads.
    WriteAfterRead,
    /// It overwrites what the earlier one writes.
    WriteAfterWrite,
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::QueueOrder => "queue order",
            Self::WaitList => "wait list",
            Self::ReadAfterWrite => "read after write",
            Self::WriteAfterRead => "write after read",
            Self::WriteAfterWrite => "write after write",
        })
    }
}

impl Reason {
    #[inline]
    pub(crate) fn carries_failure(self) -> bool {
        matches!(self, Self::WaitList | Self::ReadAfterWrite)
    }
}
