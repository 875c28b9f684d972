//! Refinement: matches large blocks first, then smaller blocks in what is still unmatched.
//!
//! Each round divides `block_len` by `shrink_factor`, and searches the unmatched `new_ranges` for
//! the unmatched `old_blocks`. Its `cost` is `block_cost` per old block. A round is skipped if
//! `cost` is at least the length of `new_ranges`. A large round is first run on a uniform sample of
//! both files, and is skipped unless the extrapolated saving exceeds `cost`.
//!
//! [`Refinement`] only plans, and reads no data. Its caller requests a [`Round`], performs the
//! search, and reports the matches.

use std::ops::Range;

use super::matches::{Match, coalesce_matches};
use super::ranges::{find_gaps, push_range, sample_ranges, subtract_ranges, sum_lengths};

/// A round with more blocks than this is sampled first.
const MAX_UNSAMPLED_BLOCKS: u64 = 1 << 12;
/// A sample contains at most one in this many old blocks.
const MIN_OLD_STRIDE: u64 = 16;
/// The length, in blocks, of each sampled chunk of the new file.
const SAMPLE_CHUNK_BLOCKS: u64 = 64;
/// A sample is sized to find about this many matches if the round's saving equals its cost.
const BREAK_EVEN_MATCHES: f64 = 4.0;
/// Scanning costs several times as much as signing, so `new_stride` grows to this value before
/// `old_stride` exceeds its minimum.
const PREFERRED_NEW_STRIDE: u64 = 4;

/// The block lengths that the caller can use, and the cost of its rounds.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RefinementParams {
    /// `block_len` falls from `first_block_len` to `last_block_len`, by `shrink_factor` per round.
    /// All three are powers of two.
    pub(crate) first_block_len: u64,
    pub(crate) last_block_len: u64,
    pub(crate) shrink_factor: u64,
    /// The maximum number of blocks in a round. `block_len` is increased to stay within it.
    pub(crate) max_blocks: u64,
    /// If the old file has at most this many blocks, a round includes the matched ones too, and so
    /// finds data that occurs more than once in the new file.
    pub(crate) max_whole_file_blocks: u64,
    /// The cost of one signed block, in unmatched bytes of the new file.
    pub(crate) block_cost: f64,
}

/// One search for `old_blocks` in `new_ranges`.
#[derive(Debug)]
pub(crate) struct Round {
    pub(crate) block_len: u64,
    /// Sorted block numbers. Block `n` starts at offset `n * block_len`.
    pub(crate) old_blocks: Vec<Range<u64>>,
    /// Sorted byte offsets.
    pub(crate) new_ranges: Vec<Range<u64>>,
    pub(crate) kind: RoundKind,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum RoundKind {
    /// Estimates whether the full round saves more than `full_cost`. It contains one in
    /// `old_stride` old blocks, and one in `new_stride` chunks of the new file.
    Sample {
        old_stride: u64,
        new_stride: u64,
        full_cost: f64,
    },
    Intermediate,
    /// No round follows, so the caller may use the matches without recording them.
    Final,
}

impl Round {
    pub(crate) fn block_count(&self) -> u64 {
        sum_lengths(&self.old_blocks)
    }

    /// Returns a uniform sample of both sides of the round, whose cost is `full_cost`.
    fn create_sample(&self, full_cost: f64) -> Self {
        let total_stride = (full_cost / self.block_len as f64 / BREAK_EVEN_MATCHES) as u64;
        let extra_stride = total_stride / MIN_OLD_STRIDE;
        let new_stride = extra_stride
            .isqrt()
            .max(extra_stride.clamp(1, PREFERRED_NEW_STRIDE));
        // An odd stride avoids aliasing with pages and fixed-size records.
        let old_stride = (total_stride / new_stride).max(MIN_OLD_STRIDE) | 1;
        let chunk_len = SAMPLE_CHUNK_BLOCKS * self.block_len;
        Self {
            block_len: self.block_len,
            old_blocks: sample_ranges(&self.old_blocks, 1, old_stride),
            new_ranges: sample_ranges(&self.new_ranges, chunk_len, new_stride),
            kind: RoundKind::Sample {
                old_stride,
                new_stride,
                full_cost,
            },
        }
    }
}

pub(crate) struct Refinement {
    params: RefinementParams,
    /// The byte ranges of the old file that may contain nonzero data.
    old_ranges: Vec<Range<u64>>,
    old_len: u64,
    new_len: u64,
    /// Sorted, and without overlaps.
    matches: Vec<Match>,
    /// The block length of the next round, or `None` if no round is left.
    block_len: Option<u64>,
    /// True if the next round runs without being sampled.
    is_round_approved: bool,
}

impl Refinement {
    /// `old_ranges` are the ranges of the old file that contain data. `known_matches` cover the
    /// ranges of the new file that need no search.
    pub(crate) fn new(
        params: RefinementParams,
        old_ranges: Vec<Range<u64>>,
        new_len: u64,
        known_matches: Vec<Match>,
    ) -> Self {
        let old_len = old_ranges.last().map_or(0, |range| range.end);
        let min_block_len = sum_lengths(&old_ranges)
            .div_ceil(params.max_blocks)
            .next_power_of_two();
        let block_len = params
            .first_block_len
            .max(params.last_block_len)
            .max(min_block_len);
        Self {
            params,
            old_ranges,
            old_len,
            new_len,
            matches: known_matches,
            block_len: Some(block_len),
            // A sample would miss a small amount of moved data in a large file.
            is_round_approved: true,
        }
    }

    pub(crate) fn matches(&self) -> &[Match] {
        &self.matches
    }

    pub(crate) fn into_matches(self) -> Vec<Match> {
        self.matches
    }

    /// Returns the next round, or `None` if no smaller block length would save more than it costs.
    pub(crate) fn next_round(&mut self) -> Option<Round> {
        loop {
            let round = self.plan_full_round(self.block_len?);
            let block_count = round.block_count();
            let cost = block_count as f64 * self.params.block_cost;
            let max_saving = sum_lengths(&round.new_ranges) as f64;
            if max_saving <= cost || block_count == 0 && !self.is_round_approved {
                self.reduce_block_len();
            } else if self.is_round_approved || block_count <= MAX_UNSAMPLED_BLOCKS {
                log::trace!(
                    "refinement round: {block_count} blocks of {} bytes, {max_saving} bytes to search",
                    round.block_len
                );
                return Some(round);
            } else {
                return Some(round.create_sample(cost));
            }
        }
    }

    pub(crate) fn set_block_cost(&mut self, block_cost: f64) {
        self.params.block_cost = block_cost;
    }

    /// Makes `block_len`, a power of two, the minimum for all later rounds.
    pub(crate) fn raise_last_block_len(&mut self, block_len: u64) {
        self.params.last_block_len = self.params.last_block_len.max(block_len);
        self.block_len = self.block_len.map(|len| len.max(block_len));
    }

    /// Excludes `zero_ranges`, sorted ranges of the old file that contain only zeros, from later
    /// rounds.
    pub(crate) fn exclude_old_ranges(&mut self, zero_ranges: impl IntoIterator<Item = Range<u64>>) {
        self.old_ranges = subtract_ranges(&self.old_ranges, zero_ranges);
    }

    /// Records the `matches` that `round` found. The matches of a sample only decide whether the
    /// full round runs.
    pub(crate) fn record_matches(&mut self, round: &Round, matches: Vec<Match>) {
        if let RoundKind::Sample {
            old_stride,
            new_stride,
            full_cost,
        } = round.kind
        {
            // Each match also represents the blocks that the sample omitted.
            let sample_saving: u64 = matches
                .iter()
                .filter(|matched| !matched.is_zeros())
                .map(|matched| matched.len.max(round.block_len * old_stride))
                .sum();
            let saving = sample_saving as f64 * new_stride as f64;
            log::trace!(
                "refinement sample: blocks of {} bytes would save {saving} bytes and cost {full_cost:.0}",
                round.block_len
            );
            self.is_round_approved = saving > full_cost;
            if self.is_round_approved {
                return;
            }
        } else {
            self.matches.extend(matches);
            coalesce_matches(&mut self.matches);
        }
        self.reduce_block_len();
    }

    /// Divides `block_len` by `shrink_factor`, or by less if the round would exceed `max_blocks`.
    fn reduce_block_len(&mut self) {
        let unmatched = self.find_unmatched_old_ranges();
        let params = self.params;
        self.is_round_approved = false;
        self.block_len = self.block_len.and_then(|previous_len| {
            let min_len = (previous_len / params.shrink_factor).max(params.last_block_len);
            std::iter::successors(Some(min_len), |len| Some(2 * len))
                .take_while(|&len| len < previous_len)
                .find(|&len| {
                    sum_lengths(&self.find_covering_blocks(&unmatched, len)) <= params.max_blocks
                })
        });
    }

    fn plan_full_round(&self, block_len: u64) -> Round {
        let mut new_ranges = find_gaps(0..self.new_len, self.matches.iter().map(Match::range));
        new_ranges.retain(|gap| gap.end - gap.start >= block_len);
        let kind = if block_len <= self.params.last_block_len {
            RoundKind::Final
        } else {
            RoundKind::Intermediate
        };
        let old_block_count = sum_lengths(&self.old_ranges) / block_len;
        let old_ranges = if old_block_count <= self.params.max_whole_file_blocks {
            self.old_ranges.clone()
        } else {
            self.find_unmatched_old_ranges()
        };
        Round {
            block_len,
            old_blocks: self.find_covering_blocks(&old_ranges, block_len),
            new_ranges,
            kind,
        }
    }

    fn find_unmatched_old_ranges(&self) -> Vec<Range<u64>> {
        let mut copied_ranges: Vec<_> = self
            .matches
            .iter()
            .filter_map(|matched| matched.old_offset.map(|start| start..start + matched.len))
            .collect();
        copied_ranges.sort_unstable_by_key(|range| range.start);
        subtract_ranges(&self.old_ranges, copied_ranges)
    }

    /// Returns the numbers of the full-length blocks of the old file that overlap `ranges`.
    fn find_covering_blocks(&self, ranges: &[Range<u64>], block_len: u64) -> Vec<Range<u64>> {
        let mut blocks = Vec::new();
        for range in ranges {
            let end = range.end.div_ceil(block_len).min(self.old_len / block_len);
            push_range(&mut blocks, range.start / block_len..end);
        }
        blocks
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: u64 = 1 << 20;
    const FILE_LEN: u64 = 64 * MIB;
    const PAGE_LEN: u64 = 512;
    /// Parameters like those of a remote transfer, where each block costs its checksums.
    const PARAMS: RefinementParams = RefinementParams {
        first_block_len: 32 << 10,
        last_block_len: PAGE_LEN,
        shrink_factor: 8,
        max_blocks: 1 << 20,
        max_whole_file_blocks: 0,
        block_cost: 24.0,
    };

    #[derive(Debug, PartialEq)]
    struct RoundSummary {
        block_len: u64,
        is_sample: bool,
        block_count: u64,
    }

    impl RoundSummary {
        fn full(block_len: u64, block_count: u64) -> Self {
            Self {
                block_len,
                is_sample: false,
                block_count,
            }
        }
    }

    /// Refines two simulated files that differ only in the pages that `is_page_changed` selects.
    /// Returns the rounds and the number of matched bytes.
    fn simulate_refinement(is_page_changed: impl Fn(u64) -> bool) -> (Vec<RoundSummary>, u64) {
        let mut refinement =
            Refinement::new(PARAMS, find_gaps(0..FILE_LEN, []), FILE_LEN, Vec::new());
        let mut rounds = Vec::new();
        while let Some(round) = refinement.next_round() {
            let len = round.block_len;
            let is_match = |start: u64| {
                let ranges = &round.new_ranges;
                let range = ranges.get(ranges.partition_point(|range| range.end < start + len));
                range.is_some_and(|range| range.start <= start)
                    && !(start / PAGE_LEN..(start + len) / PAGE_LEN).any(&is_page_changed)
            };
            let blocks = round.old_blocks.iter().cloned().flatten();
            let matches = blocks
                .map(|block| block * len)
                .filter(|&start| is_match(start))
                .map(|start| Match {
                    start,
                    len,
                    old_offset: Some(start),
                })
                .collect();
            rounds.push(RoundSummary {
                block_len: len,
                is_sample: matches!(round.kind, RoundKind::Sample { .. }),
                block_count: round.block_count(),
            });
            refinement.record_matches(&round, matches);
        }
        let matched_len = refinement.matches().iter().map(|matched| matched.len).sum();
        (rounds, matched_len)
    }

    #[test]
    fn later_rounds_cover_only_unmatched_ranges() {
        let (rounds, matched_len) = simulate_refinement(|page| page % 2048 == 7);
        let expected = [
            RoundSummary::full(32 << 10, 2048),
            RoundSummary::full(4096, 64 * 8),
            RoundSummary::full(512, 64 * 8),
        ];
        assert_eq!(rounds, expected);
        assert_eq!(matched_len, FILE_LEN - 64 * PAGE_LEN);
    }

    #[test]
    fn identical_files_need_one_round() {
        let (rounds, matched_len) = simulate_refinement(|_| false);
        assert_eq!(rounds, [RoundSummary::full(32 << 10, 2048)]);
        assert_eq!(matched_len, FILE_LEN);
    }

    #[test]
    fn unrelated_files_cost_only_small_samples() {
        let (rounds, _) = simulate_refinement(|_| true);
        assert_eq!(rounds.len(), 3);
        for round in &rounds[1..] {
            assert!(round.is_sample);
            assert!(round.block_count <= FILE_LEN / round.block_len / 16);
        }
    }

    #[test]
    fn round_without_saving_is_skipped_and_next_round_runs() {
        let (rounds, matched_len) = simulate_refinement(|page| page % 4 == 0);
        let kinds: Vec<_> = rounds
            .iter()
            .map(|round| (round.block_len, round.is_sample))
            .collect();
        assert_eq!(
            kinds,
            [(32 << 10, false), (4096, true), (512, true), (512, false)]
        );
        assert_eq!(matched_len, 48 * MIB);
    }
}
