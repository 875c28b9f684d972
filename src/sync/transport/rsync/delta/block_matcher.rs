//! A receiver's block sums as a [`Basis`] for the matcher. Every match consists of whole blocks.

use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::block_sums::{BlockSums, compute_weak_sum};
use super::checksum::Checksums;
use super::sum_header::SumHeader;
use crate::delta::index::{BlockIndex, Slot, find_equal_range};
use crate::delta::matcher::{Basis, Confirmation, find_matches};
use crate::delta::matches::{Diagonal, InputSegment, Match};
use crate::hash::RsyncSum;
use crate::hash::rolling::WindowSumCache;
use crate::hash::scan::{Hit, SumFilter};

/// The work of the searches of a session.
#[derive(Default)]
pub(super) struct SearchCounters {
    /// The windows whose strong sum was computed because their weak sum was in the index.
    pub(super) hit_count: AtomicU64,
    /// Those of them whose strong sum matched no usable block.
    pub(super) false_hit_count: AtomicU64,
}

pub(super) struct BlockMatcher<'a> {
    sums: &'a BlockSums,
    pub(super) header: SumHeader,
    checksums: Checksums,
    /// The number of bytes of each strong sum that are not padding.
    strong_len: usize,
    /// Whether the receiver overwrites the basis, so that only blocks at or after the current
    /// offset are intact.
    pub(super) is_in_place: bool,
    /// The full blocks. Those with equal weak sums are sorted by strong sum, then by number.
    index: BlockIndex,
}

impl<'a> BlockMatcher<'a> {
    /// `sums` must not be empty.
    pub(super) fn new(sums: &'a BlockSums, checksums: Checksums, is_in_place: bool) -> Self {
        let header = sums.header();
        let strong_len = checksums.kind.digest_len().min(header.strong_len as usize);
        let get_strong_sum = |block: usize| &sums.get_strong_sum(block as u32)[..strong_len];
        let blocks = (0..header.full_block_count()).map(|block| (sums.get_weak_sum(block), block));
        let index = BlockIndex::new(blocks.len(), blocks, |a, b| {
            get_strong_sum(a).cmp(get_strong_sum(b))
        });
        Self {
            sums,
            header,
            checksums,
            strong_len,
            is_in_place,
            index,
        }
    }

    pub(super) fn block_len(&self) -> usize {
        self.header.block_len() as usize
    }

    /// Returns the runs of full blocks in `segment`, in order and without overlaps.
    pub(super) fn find_matches(
        &self,
        segment: InputSegment,
        counters: &SearchCounters,
    ) -> Vec<Match> {
        let mut matches = Vec::new();
        let mut search = SegmentSearch {
            matcher: self,
            next_window: WindowSumCache::new(),
            hit_count: 0,
            false_hit_count: 0,
        };
        find_matches(&mut search, segment, Diagonal::default(), &mut matches);
        counters.hit_count.fetch_add(search.hit_count, Relaxed);
        counters
            .false_hit_count
            .fetch_add(search.false_hit_count, Relaxed);
        matches
    }

    /// Returns the longest run of full blocks that starts with `first_block` at index `start`.
    pub(super) fn match_run(
        &self,
        segment: InputSegment,
        start: usize,
        first_block: u32,
    ) -> Option<Match> {
        if first_block < self.get_min_block(segment, start) {
            return None;
        }
        let block_count = self.count_equal_blocks(segment, start, first_block);
        (block_count > 0).then(|| self.create_match(segment, start, first_block, block_count))
    }

    /// Returns the match of the tail block at index `start`, if it ends at `max_end` or earlier.
    pub(super) fn match_tail(
        &self,
        segment: InputSegment,
        start: usize,
        max_end: usize,
    ) -> Option<Match> {
        let block = self.header.full_block_count();
        let indices = start..start + self.header.tail_len as usize;
        let window = segment.bytes[..max_end].get(indices.clone())?;
        let is_match = !window.is_empty()
            && block >= self.get_min_block(segment, start)
            && self.is_block_equal(block, window);
        is_match.then(|| segment.create_match(indices, Some(self.header.get_block_offset(block))))
    }

    /// Returns the first block that the receiver can still read when it writes index `start`.
    fn get_min_block(&self, segment: InputSegment, start: usize) -> u32 {
        if self.is_in_place {
            self.find_block_from(segment.offset + start as u64)
        } else {
            0
        }
    }

    /// Returns the first block that starts at `old_offset` or later. It may not exist.
    pub(super) fn find_block_from(&self, old_offset: u64) -> u32 {
        let block = old_offset.div_ceil(self.header.block_len().into());
        block.try_into().unwrap_or(u32::MAX)
    }

    fn count_equal_blocks(&self, segment: InputSegment, start: usize, first_block: u32) -> usize {
        let block_len = self.block_len();
        (start..segment.scan_len)
            .step_by(block_len)
            .map_while(|start| segment.bytes.get(start..start + block_len))
            .zip(first_block..self.header.full_block_count())
            .take_while(|&(window, block)| self.is_block_equal(block, window))
            .count()
    }

    fn is_block_equal(&self, block: u32, window: &[u8]) -> bool {
        compute_weak_sum(window) == self.sums.get_weak_sum(block)
            && (self.checksums.hash_block(window).as_bytes())
                .starts_with(self.get_strong_sum(block))
    }

    fn get_strong_sum(&self, block: u32) -> &[u8] {
        &self.sums.get_strong_sum(block)[..self.strong_len]
    }

    fn create_match(
        &self,
        segment: InputSegment,
        start: usize,
        first_block: u32,
        block_count: usize,
    ) -> Match {
        let old_offset = self.header.get_block_offset(first_block);
        segment.create_match(
            start..start + block_count * self.block_len(),
            Some(old_offset),
        )
    }

    /// Returns the block among `slots`, which share a weak sum, that equals the window at index
    /// `start`. Among equal blocks it prefers the first from `expected_offset` on, which keeps runs
    /// long. In place it takes the first intact one: at the same offset, that needs no write.
    fn select_block(
        &self,
        slots: &[Slot],
        segment: InputSegment,
        start: usize,
        expected_offset: u64,
    ) -> Option<u32> {
        let digest = (self.checksums).hash_block(&segment.bytes[start..][..self.block_len()]);
        let strong_sum = &digest.as_bytes()[..self.strong_len];
        let slots = find_equal_range(slots, |slot| {
            self.get_strong_sum(slot.block).cmp(strong_sum)
        });
        let find_slot_from =
            |block| slots.get(slots.partition_point(|slot: &Slot| slot.block < block));
        let slot = if self.is_in_place {
            find_slot_from(self.get_min_block(segment, start))
        } else {
            find_slot_from(self.find_block_from(expected_offset)).or(slots.first())
        };
        slot.map(|slot| slot.block)
    }
}

/// The state of the search in one segment.
struct SegmentSearch<'a> {
    matcher: &'a BlockMatcher<'a>,
    next_window: WindowSumCache<RsyncSum>,
    hit_count: u64,
    false_hit_count: u64,
}

impl SegmentSearch<'_> {
    /// Returns true if the window after the one at `start` has the weak sum of the successor of one
    /// of the first `slots`.
    fn has_matching_successor(
        &mut self,
        segment: InputSegment,
        start: usize,
        slots: &[Slot],
    ) -> bool {
        const MAX_SLOTS: usize = 32;
        let BlockMatcher { sums, header, .. } = self.matcher;
        let block_len = self.matcher.block_len();
        let next_sum = (self.next_window).compute_sum(segment.bytes, start + block_len, block_len);
        slots.iter().take(MAX_SLOTS).any(|slot| {
            let successor = slot.block + 1;
            successor < header.block_count && next_sum == Some(sums.get_weak_sum(successor).into())
        })
    }
}

impl<'a> Basis<'a> for SegmentSearch<'a> {
    type Sum = RsyncSum;

    /// On text, rsync's weak sum has only about 26 bits of entropy, so false hits are common.
    const FAILURES_PER_BLOCK: usize = 64;

    fn block_len(&self) -> usize {
        self.matcher.block_len()
    }

    fn sum_filter(&self) -> SumFilter<'a> {
        SumFilter::Filter(&self.matcher.index.filter)
    }

    fn needs_wide_sum(&self) -> bool {
        false
    }

    fn matches_zeros(&self) -> bool {
        false
    }

    fn confirm_hit(
        &mut self,
        segment: InputSegment,
        hit: Hit,
        min_start: usize,
        diagonal: Diagonal,
        is_budget_low: bool,
    ) -> Confirmation {
        let matcher = self.matcher;
        let slots = matcher.index.get(hit.sum as u32);
        if slots.is_empty() {
            // The filter always passes the sum of zeros. A failure skips the rest of their run.
            return if hit.sum == 0 {
                Confirmation::Failed
            } else {
                Confirmation::NoCandidate
            };
        }
        if is_budget_low && !self.has_matching_successor(segment, hit.start, slots) {
            return Confirmation::NoCandidate;
        }
        let expected_offset = diagonal.to_old_offset(segment.offset + min_start as u64);
        self.hit_count += 1;
        let Some(block) = matcher.select_block(slots, segment, hit.start, expected_offset) else {
            self.false_hit_count += 1;
            return Confirmation::Failed;
        };
        let next_start = hit.start + matcher.block_len();
        let block_count = 1 + matcher.count_equal_blocks(segment, next_start, block + 1);
        Confirmation::Matched(matcher.create_match(segment, hit.start, block, block_count))
    }

    fn match_diagonal(
        &self,
        segment: InputSegment,
        starts: Range<usize>,
        diagonal: Diagonal,
    ) -> Option<Match> {
        let matcher = self.matcher;
        let min_old_offset = diagonal.to_old_offset(segment.offset + starts.start as u64);
        let block = matcher.find_block_from(min_old_offset);
        let distance = (matcher.header.get_block_offset(block)).checked_sub(min_old_offset)?;
        let start = starts.clone().nth(distance as usize)?;
        matcher.match_run(segment, start, block)
    }
}
