//! The two files of a diff.

use std::ops::Range;

use crate::delta::matches::InputSegment;

/// The unit of parallel work, and the alignment of the holes that are skipped.
pub(crate) const SEGMENT_LEN: u64 = 1 << 20;

pub(crate) const MIN_BLOCK_LEN: u64 = 16;
/// In machine code, shorter blocks save about 5% of the delta, and take up to twice as long.
pub(crate) const MIN_CODE_BLOCK_LEN: u64 = 8;

#[derive(Clone, Copy)]
pub(crate) struct DiffInput<'a> {
    pub(crate) old: &'a [u8],
    pub(crate) new: &'a [u8],
    /// The holes of each file: sorted ranges of whole segments.
    pub(crate) old_holes: &'a [Range<u64>],
    pub(crate) new_holes: &'a [Range<u64>],
    /// True if the delta can contain zeros and add operations, and has a digest.
    pub(crate) is_native: bool,
    /// The block length of the final round: [`MIN_BLOCK_LEN`] or [`MIN_CODE_BLOCK_LEN`].
    pub(crate) min_block_len: u64,
}

impl<'a> DiffInput<'a> {
    pub(super) fn get_new_bytes(&self, range: &Range<u64>) -> &'a [u8] {
        &self.new[range.start as usize..range.end as usize]
    }

    pub(super) fn get_new_segment(&self, range: &Range<u64>) -> InputSegment<'a> {
        let bytes = self.get_new_bytes(range);
        InputSegment {
            bytes,
            offset: range.start,
            scan_len: bytes.len(),
        }
    }

    /// Returns true if an old block with `key` need not be indexed: it almost certainly contains
    /// only zeros, which a native delta encodes without a copy.
    pub(super) fn is_zero_key(&self, key: u32) -> bool {
        self.is_native && key == 0
    }
}
