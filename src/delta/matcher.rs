//! The matcher: rsync's rolling search for the blocks of the old file, in linear time.
//!
//! A window of `block_len` bytes slides over `segment`, starting at index `position`. The scanner
//! yields each window whose weak sum passes the filter (a `hit`), and the [`Basis`] confirms it and
//! extends it over the following blocks. The search resumes at `match_end`, the end of that match.
//! `diagonal` is the diagonal of the last copy, and predicts the old offset of the next one.
//!
//! A failed confirmation reads a whole block, so failures are rate-limited. Each one advances
//! `budget_index` by `failure_cost` bytes. While `budget_index` is more than [`FAILURE_BURST`]
//! failures ahead of the window, the basis confirms only strong candidates; at twice that distance,
//! the scan skips ahead.

use std::ops::Range;

use super::matches::{Diagonal, InputSegment, Match};
use crate::hash::rolling::VectorSum;
use crate::hash::runs::{count_common_prefix, count_leading_zeros};
use crate::hash::scan::{Hit, Scanner, SumFilter};
use crate::hash::simd;

/// The number of failures above [`Basis::FAILURES_PER_BLOCK`] at which the budget counts as low.
const FAILURE_BURST: usize = 128;
/// The number of blocks in a stride. See [`ScanMode`].
const STRIDE_BLOCKS: usize = 4;

/// The result of [`Basis::confirm_hit`].
pub(crate) enum Confirmation {
    /// No block is a candidate. This does not count against the failure budget.
    NoCandidate,
    /// A block has the weak sum, but reading the window gave no match, or the check was deferred.
    Failed,
    Matched(Match),
}

/// Selects which windows are scanned. Testing one block costs far less than sliding over
/// `block_len` bytes.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ScanMode {
    /// Scans all unmatched bytes.
    Full,
    /// First probes the blocks of the next stride on the current diagonal, which succeeds after an
    /// in-place edit. If one matches, scans only the windows that fit into the gap before it.
    Probing,
    /// Like `Probing`, and more than one stride after the last match, scans only `block_len`
    /// windows per stride. This finds every run that is at least one stride long, and leaves
    /// shorter runs to a round with smaller blocks.
    Sparse,
}

/// The matcher's view of the old file: the weak sums of its blocks, and a way to confirm a block.
pub(crate) trait Basis<'a> {
    type Sum: VectorSum;

    /// The number of confirmations that may fail per `block_len` bytes that the window slides.
    const FAILURES_PER_BLOCK: usize = 8;

    fn block_len(&self) -> usize;

    fn sum_filter(&self) -> SumFilter<'a>;

    /// Returns true if `confirm_hit` reads more than the low 32 bits of `hit.sum`.
    fn needs_wide_sum(&self) -> bool;

    /// Returns true if runs of zeros count as matches. In that case the weak sum of zeros must be
    /// 0, and `sum_filter` must pass it.
    fn matches_zeros(&self) -> bool;

    fn scan_mode(&self) -> ScanMode {
        ScanMode::Full
    }

    /// Checks whether the window of `hit` equals a block. A match is extended as far as possible,
    /// and starts at index `min_start` or later. If `is_budget_low`, the window should be read only
    /// if there is more evidence for it than its weak sum.
    fn confirm_hit(
        &mut self,
        segment: InputSegment,
        hit: Hit,
        min_start: usize,
        diagonal: Diagonal,
        is_budget_low: bool,
    ) -> Confirmation;

    /// Returns a match on `diagonal` that starts within `starts`, without scanning.
    fn match_diagonal(
        &self,
        _segment: InputSegment,
        _starts: Range<usize>,
        _diagonal: Diagonal,
    ) -> Option<Match> {
        None
    }
}

/// Appends the matches in `segment` to `matches`, in order. Only a run of zeros can overlap the
/// next match.
pub(crate) fn find_matches<'a, B: Basis<'a>>(
    basis: &mut B,
    segment: InputSegment,
    mut diagonal: Diagonal,
    matches: &mut Vec<Match>,
) {
    let block_len = basis.block_len();
    let mode = basis.scan_mode();
    let failure_cost = block_len.div_ceil(B::FAILURES_PER_BLOCK);
    let mut scanner = Scanner::<B::Sum>::new(
        simd::level(),
        segment.bytes,
        block_len,
        basis.sum_filter(),
        basis.needs_wide_sum(),
    );
    let mut position = 0;
    let mut match_end = 0;
    let mut budget_index = 0;
    let mut next_match = basis.match_diagonal(segment, 0..block_len, diagonal);
    // The current stride is scanned up to `scan_end`, and the next one starts at `next_stride`.
    let (mut scan_end, mut next_stride) = (0, 0);
    // The next match, unless the scan finds one before `scan_end`.
    let mut probed_match = None;
    loop {
        if let Some(mut matched) = next_match.take() {
            if mode != ScanMode::Full {
                matched = extend_backward(basis, segment, matched, match_end);
            }
            matches.push(matched);
            match_end = segment.index_of(matched.end());
            position = match_end;
            (scan_end, next_stride) = (0, 0);
            probed_match = None;
            match matched.diagonal() {
                Some(new_diagonal) => diagonal = new_diagonal,
                None => {
                    // The run of zeros may include the first bytes of a block.
                    position = match_end + 1 - block_len;
                    next_match = basis.match_diagonal(segment, position..match_end + 1, diagonal);
                }
            }
            continue;
        }
        if position >= scan_end {
            position = position.max(next_stride);
            if probed_match.is_some() {
                next_match = probed_match;
                continue;
            } else if position >= segment.scan_len {
                return;
            } else if mode != ScanMode::Full {
                probed_match = probe_stride(basis, segment, position, diagonal);
            }
            let stride_end = position + STRIDE_BLOCKS * block_len;
            (scan_end, next_stride) = match probed_match {
                Some(probed) => (
                    (segment.index_of(probed.start) + 1).saturating_sub(block_len),
                    0,
                ),
                None if mode != ScanMode::Sparse || stride_end > segment.scan_len => {
                    (segment.scan_len, 0)
                }
                None if position < match_end + STRIDE_BLOCKS * block_len => (stride_end, 0),
                None => (position + block_len, stride_end),
            };
            continue;
        }
        let Some(hit) = scanner.find(position..scan_end) else {
            position = scan_end;
            continue;
        };
        position = hit.start + 1;
        let mut has_read_window = false;
        if hit.sum == 0 && basis.matches_zeros() {
            let zero_count = count_leading_zeros(&segment.bytes[hit.start..]);
            if zero_count >= block_len {
                next_match = Some(segment.create_match(hit.start..hit.start + zero_count, None));
                continue;
            }
            has_read_window = true;
        }
        let is_budget_low = budget_index > hit.start + FAILURE_BURST * failure_cost;
        match basis.confirm_hit(
            segment,
            hit,
            match_end.min(hit.start),
            diagonal,
            is_budget_low,
        ) {
            Confirmation::Matched(matched) => next_match = Some(matched),
            Confirmation::NoCandidate if !has_read_window => {}
            Confirmation::NoCandidate | Confirmation::Failed => {
                budget_index = hit.start.max(budget_index) + failure_cost;
                // In a run of one byte value, the following windows equal the one that failed.
                let equal_windows =
                    count_common_prefix(&segment.bytes[hit.start..], &segment.bytes[position..])
                        .saturating_sub(block_len);
                position = (position + equal_windows)
                    .max(budget_index.saturating_sub(2 * FAILURE_BURST * failure_cost));
            }
        }
    }
}

/// Tests each block of the stride that starts at `stride_start`, and returns the first run of zeros
/// or match on `diagonal`.
fn probe_stride<'a>(
    basis: &impl Basis<'a>,
    segment: InputSegment,
    stride_start: usize,
    diagonal: Diagonal,
) -> Option<Match> {
    let block_len = basis.block_len();
    let mut starts = (stride_start..segment.scan_len)
        .step_by(block_len)
        .take(STRIDE_BLOCKS);
    starts.find_map(|start| {
        let zero_count = count_leading_zeros(&segment.bytes[start..]);
        if zero_count >= block_len && basis.matches_zeros() {
            Some(segment.create_match(start..start + zero_count, None))
        } else {
            basis.match_diagonal(segment, start..start + block_len, diagonal)
        }
    })
}

/// Extends `matched` backward, at most to index `min_start`. A scan that skips windows can enter a
/// run at any of its blocks.
fn extend_backward<'a>(
    basis: &impl Basis<'a>,
    segment: InputSegment,
    mut matched: Match,
    min_start: usize,
) -> Match {
    let start = segment.index_of(matched.start);
    let Some(diagonal) = matched.diagonal() else {
        let preceding = segment.bytes[min_start.min(start)..start].iter().rev();
        let zero_count = preceding.take_while(|&&byte| byte == 0).count();
        return Match::zeros(matched.start - zero_count as u64..matched.end());
    };
    let earlier_starts = (min_start..(start + 1).saturating_sub(basis.block_len())).rev();
    for block_start in earlier_starts.step_by(basis.block_len()) {
        // `scan_len` limits the result to the one block at `block_start`.
        let scan_len = block_start + 1;
        let prefix = InputSegment {
            scan_len,
            ..segment
        };
        let Some(block) = basis.match_diagonal(prefix, block_start..scan_len, diagonal) else {
            break;
        };
        matched = Match {
            len: block.len + matched.len,
            ..block
        };
    }
    matched
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::hash::{Adler, RollingSum};

    const BLOCK_LEN: usize = 512;

    /// A basis with one block, whose weak sum is `key` and which equals no window.
    struct CollidingBasis {
        key: u32,
        confirmation_count: usize,
    }

    impl Basis<'static> for CollidingBasis {
        type Sum = Adler;

        fn block_len(&self) -> usize {
            BLOCK_LEN
        }

        fn sum_filter(&self) -> SumFilter<'static> {
            SumFilter::Key(self.key)
        }

        fn needs_wide_sum(&self) -> bool {
            false
        }

        fn matches_zeros(&self) -> bool {
            false
        }

        fn confirm_hit(
            &mut self,
            _segment: InputSegment,
            _hit: Hit,
            _min_start: usize,
            _diagonal: Diagonal,
            _is_budget_low: bool,
        ) -> Confirmation {
            self.confirmation_count += 1;
            Confirmation::Failed
        }
    }

    #[test]
    fn failed_confirmations_stay_within_budget() {
        // Every second window of these 1,000 blocks is a hit.
        let bytes = [5, 6].repeat(500 * BLOCK_LEN);
        let mut basis = CollidingBasis {
            key: Adler::new(&bytes[..BLOCK_LEN]).value() as u32,
            confirmation_count: 0,
        };
        let segment = InputSegment {
            bytes: &bytes,
            offset: 0,
            scan_len: bytes.len(),
        };
        find_matches(&mut basis, segment, Diagonal::default(), &mut Vec::new());
        assert!(
            (8000..=8000 + 2 * FAILURE_BURST).contains(&basis.confirmation_count),
            "{} confirmations",
            basis.confirmation_count
        );
    }
}
