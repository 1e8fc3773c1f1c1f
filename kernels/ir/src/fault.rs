//! Where and how an item can fault.

use std::fmt;

use crate::message::MessageId;

/// The most values that a fault reports.
pub const FAULT_VALUES: usize = 8;

/// A line of a kernel's source.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Line {
    /// The source file.
    pub file: &'static str,
    /// The line in that file, counted from 1.
    pub line: u32,
}

impl fmt::Display for Line {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

/// What a faulting item reports: one more than an index into the kernel's sites, so never zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SiteId(pub u32);

/// What the first item to fault leaves in its launch's slot. The slot is clear while the site is zero.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct FaultReport {
    /// The number in a [`SiteId`].
    pub site: u32,
    /// The item's global id along each axis.
    pub item: [u64; 3],
    /// As many as the site has: an index and the length that it is out of, or two words of a message in each.
    pub values: [u64; FAULT_VALUES],
}

impl FaultReport {
    /// From the item's three ids, which the site's values follow.
    pub fn new(site: SiteId, numbers: impl IntoIterator<Item = u64>) -> Self {
        let mut report = Self { site: site.0, ..Self::default() };
        let slots = report.item.iter_mut().chain(&mut report.values);
        slots.zip(numbers).for_each(|(slot, number)| *slot = number);
        report
    }
}

/// A place at which an item can fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FaultSite {
    /// What goes wrong.
    pub kind: FaultKind,
    /// Where.
    pub at: Line,
    /// Whether `unsafe` code has promised that it cannot. Only the CPU backend checks that.
    pub trusted: bool,
    /// The number of values in its report. Those of an index that is out of bounds are that and the length.
    pub values: usize,
    /// What a panic says.
    pub message: Option<MessageId>,
}

/// What stopped a kernel's item: something for which Rust would panic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum FaultKind {
    /// An index or a range did not lie within its slice.
    OutOfBounds,
    /// An integer division or remainder by zero.
    DivisionByZero,
    /// The least value of a signed type was divided by -1.
    DivisionOverflow,
    /// An `assert!` failed, `panic!` was reached, or a method's argument was one that it refuses.
    Assertion,
}

impl fmt::Display for FaultKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::OutOfBounds => "index out of bounds",
            Self::DivisionByZero => "division by zero",
            Self::DivisionOverflow => "division overflow",
            Self::Assertion => "assertion failed",
        })
    }
}
