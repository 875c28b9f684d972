//! Aligns two executables with the diff's matcher.

use std::ops::Range;

use crate::concurrency::Workers;
use crate::delta::diff::{DiffInput, MIN_BLOCK_LEN, compare_files};

/// A range of the old executable that approximately equals a range of the new one.
pub(super) struct AlignedRange {
    pub(super) old: Range<usize>,
    pub(super) new_start: usize,
}

impl AlignedRange {
    /// Maps `old_offset`, which must be within the range, to the new executable.
    pub(super) fn get_new_offset(&self, old_offset: usize) -> usize {
        old_offset - self.old.start + self.new_start
    }
}

/// Returns aligned ranges that are sorted and disjoint in `new`.
pub(super) fn align_bytes(old: &[u8], new: &[u8]) -> Vec<AlignedRange> {
    let input = DiffInput {
        old,
        new,
        old_holes: &[],
        new_holes: &[],
        is_native: true,
        min_block_len: MIN_BLOCK_LEN,
    };
    let matches = Workers::scope(Some(old.len().max(new.len()) as u64), |workers| {
        compare_files(input, workers, &mut |_| {}).collect_matches(workers)
    });
    let ranges = matches.into_iter().filter_map(|matched| {
        let old_start = matched.old_offset? as usize;
        Some(AlignedRange {
            old: old_start..old_start + matched.len as usize,
            new_start: matched.start as usize,
        })
    });
    ranges.collect()
}
