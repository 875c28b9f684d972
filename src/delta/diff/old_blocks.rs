//! The bytes of the old file as a [`Basis`]: hits are confirmed by comparing bytes.
//!
//! The candidates for a hit are `expected_offset`, which continues the current diagonal, and the
//! nearest blocks with the same weak sum. Each is compared over up to `trial_len` bytes in both
//! directions. Its `score` is the number of equal bytes minus the cost of encoding the copy. The
//! best candidate is extended across isolated differences.

use std::cmp::Ordering;
use std::ops::Range;

use super::extend::ExtensionParams;
use super::input::DiffInput;
use crate::delta::index::BlockIndex;
use crate::delta::matcher::{Basis, Confirmation, find_matches};
use crate::delta::matches::{Diagonal, InputSegment, Match};
use crate::delta::refine::Round;
use crate::hash::runs::{count_common_prefix, count_common_suffix};
use crate::hash::scan::{Hit, SumFilter};
use crate::hash::{Adler, RollingSum};

/// The number of earlier matches that are searched for the initial diagonal of a gap.
pub(super) const DIAGONAL_LOOKBACK: usize = 4;
/// The number of candidate blocks on each side of `expected_offset`.
const CANDIDATES_PER_SIDE: usize = 4;
/// `trial_len` is two blocks plus this many bytes.
const BASE_TRIAL_LEN: usize = 256;
/// A copy costs this much, plus 1 per bit of its distance from `expected_offset`. That approximates
/// the number of literal bytes that compress to the size of the operation.
const BASE_COPY_COST: usize = 8;

/// The indexed blocks of one round.
pub(super) struct OldBlocks<'a> {
    input: DiffInput<'a>,
    block_len: usize,
    index: BlockIndex,
    extension: ExtensionParams,
}

impl<'a> OldBlocks<'a> {
    /// `keys` holds the result of [`compute_key`] for each block of `round`.
    pub(super) fn new(input: DiffInput<'a>, round: &Round, keys: &[u32]) -> Self {
        let numbers = round
            .old_blocks
            .iter()
            .flat_map(|range| range.start as u32..range.end as u32);
        let blocks = keys
            .iter()
            .copied()
            .zip(numbers)
            .filter(|&(key, _)| !input.is_zero_key(key));
        let index = BlockIndex::new(blocks.clone().count(), blocks, |_, _| Ordering::Equal);
        // Early rounds are strict, so that they do not cover bytes that match exactly elsewhere.
        let extension = match round.block_len {
            _ if !input.is_native => ExtensionParams {
                mismatch_penalty: 16,
                max_deficit: 256,
                scores_repeats: false,
            },
            512.. => ExtensionParams {
                mismatch_penalty: 8,
                max_deficit: 256,
                scores_repeats: false,
            },
            64.. => ExtensionParams {
                mismatch_penalty: 4,
                max_deficit: 64,
                scores_repeats: false,
            },
            _ => ExtensionParams {
                mismatch_penalty: 2,
                max_deficit: 16,
                scores_repeats: true,
            },
        };
        Self {
            input,
            block_len: round.block_len as usize,
            index,
            extension,
        }
    }

    /// Appends the matches in the range `gap` of the new file to `matches`.
    pub(super) fn search_gap(
        &self,
        gap: &Range<u64>,
        diagonal: Diagonal,
        matches: &mut Vec<Match>,
    ) {
        let segment = self.input.get_new_segment(gap);
        find_matches(&mut &*self, segment, diagonal, matches);
    }

    /// Returns the match that aligns `segment.bytes[index]` with `old_offset`, extended forward,
    /// and backward at most to `min_start`.
    fn extend_match(
        &self,
        segment: InputSegment,
        index: usize,
        old_offset: usize,
        min_start: usize,
    ) -> Match {
        let old = self.input.old;
        let backward_len = self
            .extension
            .extend_backward(&segment.bytes[min_start..index], &old[..old_offset]);
        let forward_len = self
            .extension
            .extend_forward(&segment.bytes[index..], &old[old_offset..]);
        segment.create_match(
            index - backward_len..index + forward_len,
            Some((old_offset - backward_len) as u64),
        )
    }
}

/// Returns the low 32 bits of the weak sum of `block`.
pub(super) fn compute_key(block: &[u8]) -> u32 {
    Adler::new(block).value() as u32
}

impl<'a> Basis<'a> for &'a OldBlocks<'_> {
    type Sum = Adler;

    fn block_len(&self) -> usize {
        self.block_len
    }

    fn sum_filter(&self) -> SumFilter<'a> {
        SumFilter::Filter(&self.index.filter)
    }

    fn needs_wide_sum(&self) -> bool {
        false
    }

    fn matches_zeros(&self) -> bool {
        self.input.is_native
    }

    fn confirm_hit(
        &mut self,
        segment: InputSegment,
        hit: Hit,
        min_start: usize,
        diagonal: Diagonal,
        is_budget_low: bool,
    ) -> Confirmation {
        let slots = self.index.get(hit.sum as u32);
        if slots.is_empty() || is_budget_low {
            return Confirmation::NoCandidate;
        }
        let old = self.input.old;
        let start = hit.start;
        let expected_offset = diagonal.to_old_offset(segment.offset + start as u64) as usize;
        // If a run has reached the end of the old file, the first blocks give the longest copy.
        let center = if expected_offset + self.block_len > old.len() {
            0
        } else {
            slots.partition_point(|slot| slot.block as usize * self.block_len < expected_offset)
        };
        let nearest_slots = &slots[center.saturating_sub(CANDIDATES_PER_SIDE)
            ..slots.len().min(center + CANDIDATES_PER_SIDE)];
        let offsets = nearest_slots
            .iter()
            .map(|slot| slot.block as usize * self.block_len);

        let trial_len = BASE_TRIAL_LEN + 2 * self.block_len;
        let following = &segment.bytes[start..segment.bytes.len().min(start + trial_len)];
        let preceding = &segment.bytes[min_start.max(start.saturating_sub(trial_len))..start];
        let mut max_forward_len = 0;
        let candidates = offsets.chain([expected_offset]).filter_map(|offset| {
            let forward_len = count_common_prefix(following, old.get(offset..)?);
            max_forward_len = max_forward_len.max(forward_len);
            if forward_len < self.block_len {
                return None;
            }
            let len = forward_len + count_common_suffix(preceding, &old[..offset]);
            let distance_bits = usize::BITS - offset.abs_diff(expected_offset).leading_zeros();
            let score = len.checked_sub(BASE_COPY_COST + distance_bits as usize)?;
            Some((score, offset))
        });
        match candidates.max_by_key(|&(score, _)| score) {
            Some((_, offset)) => {
                Confirmation::Matched(self.extend_match(segment, start, offset, min_start))
            }
            // Comparisons that ended early were too cheap to count against the failure budget.
            None if max_forward_len < BASE_TRIAL_LEN.min(self.block_len) => {
                Confirmation::NoCandidate
            }
            None => Confirmation::Failed,
        }
    }

    fn match_diagonal(
        &self,
        segment: InputSegment,
        starts: Range<usize>,
        diagonal: Diagonal,
    ) -> Option<Match> {
        let start = starts.start;
        let old_offset = usize::try_from(diagonal.to_old_offset(segment.offset + start as u64))
            .ok()
            .filter(|&offset| offset < self.input.old.len())?;
        let matched = self.extend_match(segment, start, old_offset, start);
        (matched.len >= self.block_len as u64).then_some(matched)
    }
}
