//! Matches, and the options that select which of them a scan reports.

use std::ops::Range;

/// An occurrence of a pattern. Offsets are in bytes: `usize` in a slice, and `u64` in an input.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Match<Offset = usize> {
    /// The index of the pattern. Duplicate patterns are reported with the index of the first.
    pub pattern: usize,
    /// The offset of the first byte.
    pub start: Offset,
    /// The offset after the last byte.
    pub end: Offset,
}

impl<Offset: Copy> Match<Offset> {
    /// Returns `start..end`.
    pub fn range(&self) -> Range<Offset> {
        self.start..self.end
    }

    pub(super) fn map_offsets<NewOffset>(
        self,
        convert: impl Fn(Offset) -> NewOffset,
    ) -> Match<NewOffset> {
        Match {
            pattern: self.pattern,
            start: convert(self.start),
            end: convert(self.end),
        }
    }
}

/// Which matches a scan reports.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum MatchMode {
    /// Leftmost-longest matches. The scan continues from the end of each.
    NonOverlapping,
    /// Every occurrence of every pattern.
    Overlapping,
    /// One arbitrary match for each line that contains a match.
    AnyPerLine,
}

impl MatchMode {
    pub(super) fn from_overlapping(overlapping: bool) -> Self {
        if overlapping {
            Self::Overlapping
        } else {
            Self::NonOverlapping
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct ScanOptions {
    pub(super) mode: MatchMode,
    /// The scan stops once its output has this many matches or more.
    pub(super) limit: usize,
}
