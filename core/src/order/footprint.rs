//! The bytes of an allocation that an access touches, and how it touches them.

use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    Read,
    /// Replaces every byte.
    Write,
    ReadWrite,
}

impl Mode {
    #[inline]
    pub(crate) fn writes(self) -> bool {
        self != Self::Read
    }
}

/// A set of bytes. All that orders commands goes by [`Footprint::runs`] and [`Footprint::overlaps`], and so does not
/// rely on there being only one run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Footprint(Range<usize>);

impl Footprint {
    #[inline]
    pub(crate) fn contiguous(bytes: Range<usize>) -> Self {
        Self(bytes)
    }

    /// From its first byte to its last.
    #[inline]
    pub(crate) fn span(&self) -> Range<usize> {
        self.0.clone()
    }

    /// The number of its bytes.
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Its ranges of adjoining bytes, of which none is empty.
    #[inline]
    pub(crate) fn runs(&self) -> impl Iterator<Item = Range<usize>> + use<> {
        Some(self.span()).filter(|run| !run.is_empty()).into_iter()
    }

    #[inline]
    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        overlap(&self.0, &other.0).is_some()
    }

    /// The same shape, with another first byte.
    pub(crate) fn moved_to(&self, start: usize) -> Self {
        Self(start..start + self.len())
    }
}

/// The bytes that two ranges share, if any.
#[inline]
pub(super) fn overlap(a: &Range<usize>, b: &Range<usize>) -> Option<Range<usize>> {
    Some(a.start.max(b.start)..a.end.min(b.end)).filter(|shared| !shared.is_empty())
}
