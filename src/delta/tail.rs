//! Finds the tail: the last block of the old file, if it is shorter than `block_len`.
//!
//! A window of `block_len` bytes cannot match the tail. A native signature gives its length `len`,
//! so the gaps between the other matches are scanned again with a window of `len` bytes. A librsync
//! signature does not, so each suffix of the new file is tested instead.

use std::marker::PhantomData;
use std::ops::Range;

use super::matcher::{Basis, Confirmation, find_matches};
use super::matches::{Diagonal, InputSegment, Match};
use super::signature::Signature;
use crate::hash::rolling::VectorSum;
use crate::hash::scan::{Hit, SumFilter};

/// A shorter tail matches only on the current diagonal or at the end of the new file. Elsewhere it
/// occurs by chance, and encoding the copy takes as many bytes as the literal.
const MIN_MOVED_TAIL_LEN: usize = 16;

/// Appends the occurrences of the tail in the gaps between `matches`, which must be sorted by
/// start.
pub(super) fn add_tail_matches<R: VectorSum>(
    signature: &Signature,
    segment: InputSegment,
    matches: &mut Vec<Match>,
) {
    let Some(entry) = signature.signed_blocks().checked_sub(1) else {
        return;
    };
    let block_len = signature.params.block_len;
    let is_at_file_end = segment.bytes.len() < segment.scan_len + block_len;
    let mut tail = TailBlock::<R> {
        signature,
        entry,
        len: 0,
        new_len: is_at_file_end.then_some(segment.offset + segment.bytes.len() as u64),
        sum_type: PhantomData,
    };
    match signature.old_len {
        Some(old_len) => {
            tail.len = (old_len % block_len as u64) as usize;
            if tail.len > 0 {
                tail.search_gaps(segment, matches);
            }
        }
        None if is_at_file_end => {
            let min_start = matches
                .last()
                .map_or(0, |last| segment.index_of(last.end()));
            matches.extend(tail.match_suffix(segment, min_start));
        }
        None => {}
    }
}

struct TailBlock<'a, R> {
    signature: &'a Signature,
    entry: usize,
    /// The length of the tail, or 0 if it is unknown.
    len: usize,
    /// The length of the new file, if it ends in this segment.
    new_len: Option<u64>,
    sum_type: PhantomData<R>,
}

impl<R: VectorSum> TailBlock<'_, R> {
    fn search_gaps(&mut self, segment: InputSegment, matches: &mut Vec<Match>) {
        let match_count = matches.len();
        let mut gap_start = 0;
        let mut diagonal = Diagonal::default();
        for index in 0..=match_count {
            let next = matches[..match_count].get(index).copied();
            let gap_end = next.map_or(segment.scan_len, |next| segment.index_of(next.start));
            if next.is_none() && self.new_len.is_some() {
                // At the end of the file, the tail may overlap a match that occurred by chance.
                gap_start = gap_start.min(segment.bytes.len().saturating_sub(self.len));
            }
            // Like any block, the tail may overlap the runs of zeros before and after the gap.
            let read_end = match next {
                Some(next) if !next.is_zeros() => gap_end,
                _ => segment.bytes.len().min(gap_end + self.len - 1),
            };
            if gap_start < gap_end && gap_start + self.len <= read_end {
                let gap = InputSegment {
                    bytes: &segment.bytes[gap_start..read_end],
                    offset: segment.offset + gap_start as u64,
                    scan_len: gap_end - gap_start,
                };
                find_matches(self, gap, diagonal, matches);
            }
            if let Some(next) = next {
                let overlap_len = if next.is_zeros() { self.len - 1 } else { 0 };
                gap_start = gap_start.max(segment.index_of(next.end()) - overlap_len);
                diagonal = next.diagonal().unwrap_or(diagonal);
            }
        }
    }

    /// Returns the shortest suffix of `segment` that equals the tail and starts at index
    /// `min_start` or later.
    fn match_suffix(&self, segment: InputSegment, min_start: usize) -> Option<Match> {
        // In a crafted file, many suffixes can have the tail's weak sum.
        const MAX_CANDIDATES: usize = 16;
        let end = segment.bytes.len();
        let min_start = min_start.max((end + 1).saturating_sub(self.signature.params.block_len));
        let mut sum = R::new(&[]);
        let candidates = (min_start..end).rev().filter(|&start| {
            sum.prepend(segment.bytes[start]);
            self.has_weak_sum(sum.value())
        });
        candidates
            .take(MAX_CANDIDATES)
            .find_map(|start| self.confirm_window(segment, start..end))
    }

    fn has_weak_sum(&self, sum: u64) -> bool {
        self.signature.params.truncate_weak_sum(sum) == self.signature.entry_weak_sum(self.entry)
    }

    /// Returns a match if `segment.bytes[indices]` has the strong sum of the tail.
    fn confirm_window(&self, segment: InputSegment, indices: Range<usize>) -> Option<Match> {
        let window = &segment.bytes[indices.clone()];
        let hash = self.signature.params.strong.hash_blocks(&[window])[0];
        let old_offset = self.signature.entry_offset(self.entry);
        hash.starts_with(self.signature.entry_strong_sum(self.entry))
            .then(|| segment.create_match(indices, Some(old_offset)))
    }
}

impl<R: VectorSum> Basis<'static> for TailBlock<'_, R> {
    type Sum = R;

    fn block_len(&self) -> usize {
        self.len
    }

    fn sum_filter(&self) -> SumFilter<'static> {
        SumFilter::Key(self.signature.entry_key(self.entry))
    }

    fn needs_wide_sum(&self) -> bool {
        self.signature.params.weak_len > 4
    }

    fn matches_zeros(&self) -> bool {
        false
    }

    fn confirm_hit(
        &mut self,
        segment: InputSegment,
        hit: Hit,
        _min_start: usize,
        diagonal: Diagonal,
        is_budget_low: bool,
    ) -> Confirmation {
        let new_offset = segment.offset + hit.start as u64;
        let is_eligible = self.len >= MIN_MOVED_TAIL_LEN && !is_budget_low
            || diagonal.to_old_offset(new_offset) == self.signature.entry_offset(self.entry)
            || Some(new_offset + self.len as u64) == self.new_len;
        if !is_eligible || !self.has_weak_sum(hit.sum) {
            return Confirmation::NoCandidate;
        }
        self.confirm_window(segment, hit.start..hit.start + self.len)
            .map_or(Confirmation::Failed, Confirmation::Matched)
    }
}
