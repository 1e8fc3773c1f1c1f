//! The sizes that a launch takes.

pub(super) mod sealed {
    pub trait Sealed {
        fn axes(self) -> [usize; 3];
    }
}

/// A size along one, two or three axes: a `usize`, `[usize; 2]` or `[usize; 3]`, with x first.
///
/// A reference to a view stands for an item for each of its elements, with x along its last axis.
pub trait Extent: sealed::Sealed {}

impl Extent for usize {}
impl Extent for [usize; 2] {}
impl Extent for [usize; 3] {}

impl sealed::Sealed for usize {
    fn axes(self) -> [usize; 3] {
        [self, 1, 1]
    }
}

impl sealed::Sealed for [usize; 2] {
    fn axes(self) -> [usize; 3] {
        [self[0], self[1], 1]
    }
}

impl sealed::Sealed for [usize; 3] {
    fn axes(self) -> [usize; 3] {
        self
    }
}
