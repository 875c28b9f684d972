//! Matches between the new and the old file, and the segments of the new file that are searched.

use std::ops::Range;

use super::op::Op;

/// A range of the new file that is a copy from the old file or a run of zeros.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Match {
    /// The offset in the new file.
    pub(crate) start: u64,
    pub(crate) len: u64,
    /// The offset in the old file, or `None` for a run of zeros.
    pub(crate) old_offset: Option<u64>,
}

impl Match {
    pub(super) fn zeros(range: Range<u64>) -> Self {
        Self {
            start: range.start,
            len: range.end - range.start,
            old_offset: None,
        }
    }

    pub(crate) fn end(&self) -> u64 {
        self.start + self.len
    }

    pub(crate) fn range(&self) -> Range<u64> {
        self.start..self.end()
    }

    pub(super) fn is_zeros(&self) -> bool {
        self.old_offset.is_none()
    }

    /// Returns the part of the match that lies in `range` of the new file. It may be empty.
    pub(crate) fn clip_to(&self, range: Range<u64>) -> Self {
        let start = range.start.clamp(self.start, self.end());
        let len = range.end.clamp(start, self.end()) - start;
        Self {
            start,
            len,
            old_offset: self.old_offset.map(|offset| offset + (start - self.start)),
        }
    }

    /// Returns `None` for a run of zeros.
    pub(crate) fn diagonal(&self) -> Option<Diagonal> {
        self.old_offset
            .map(|offset| Diagonal(offset.wrapping_sub(self.start)))
    }

    pub(crate) fn to_op(self) -> Op<'static> {
        let len = self.len;
        self.old_offset
            .map_or(Op::Zeros(len), |offset| Op::Copy { offset, len })
    }
}

/// Sorts `matches`, trims their overlaps, and merges adjacent matches on the same diagonal.
pub(super) fn coalesce_matches(matches: &mut Vec<Match>) {
    matches.sort_by_key(|matched| matched.start);
    matches.dedup_by(|next, previous| {
        *next = next.clip_to(previous.end()..u64::MAX);
        let is_continuation =
            next.start == previous.end() && next.diagonal() == previous.diagonal();
        if is_continuation {
            previous.len += next.len;
        }
        is_continuation || next.len == 0
    });
}

/// Returns the diagonal of the last copy among the `max_lookback` last `matches` that start before
/// `offset`, or diagonal 0 if there is no such copy. `matches` must be sorted by `start`.
pub(super) fn find_diagonal_before(
    matches: &[Match],
    offset: u64,
    max_lookback: usize,
) -> Diagonal {
    let earlier = &matches[..matches.partition_point(|matched| matched.start < offset)];
    earlier
        .iter()
        .rev()
        .take(max_lookback)
        .find_map(Match::diagonal)
        .unwrap_or_default()
}

/// The old offset minus the new offset of a match, modulo 2^64. A match usually lies on the same
/// diagonal as the previous one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Diagonal(u64);

impl Diagonal {
    /// Maps `new_offset` to the old file. `new_offset` must not precede the match that the diagonal
    /// was taken from.
    pub(crate) fn to_old_offset(self, new_offset: u64) -> u64 {
        new_offset.wrapping_add(self.0)
    }
}

/// A part of an input file, in memory.
#[derive(Clone, Copy)]
pub(crate) struct InputSegment<'a> {
    pub(crate) bytes: &'a [u8],
    /// The file offset of `bytes[0]`.
    pub(crate) offset: u64,
    /// Blocks start at indices below `scan_len`. The remaining bytes are look-ahead.
    pub(crate) scan_len: usize,
}

impl InputSegment<'_> {
    /// Creates the match that covers `bytes[indices]`.
    pub(crate) fn create_match(&self, indices: Range<usize>, old_offset: Option<u64>) -> Match {
        Match {
            start: self.offset + indices.start as u64,
            len: indices.len() as u64,
            old_offset,
        }
    }

    /// Converts the file offset `offset` to an index into `bytes`.
    pub(crate) fn index_of(&self, offset: u64) -> usize {
        (offset - self.offset) as usize
    }
}
