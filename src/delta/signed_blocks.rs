//! The full-length blocks of a signature as a [`Basis`]: hits are confirmed by strong sum.
//!
//! Hashing one block costs about as much as hashing a SIMD batch, so confirmations are batched.
//! After a hit on block `entry`, the cheap weak sums predict how many of the following windows
//! equal the following blocks, and those are hashed in batches of `batch_len`, which doubles while
//! the run continues. An isolated hit is nearly always false; it is deferred to one batch at the
//! end of the segment.

use std::marker::PhantomData;
use std::ops::Range;

use super::index::{BlockIndex, Slot, find_equal_range};
use super::matcher::{Basis, Confirmation, ScanMode, find_matches};
use super::matches::{Diagonal, InputSegment, Match};
use super::signature::Signature;
use super::tail::add_tail_matches;
use crate::hash::rolling::{VectorSum, WindowSumCache};
use crate::hash::scan::{Hit, SumFilter};

/// `batch_len` stops doubling once a batch has this many bytes.
const MAX_BATCH_BYTES: usize = 64 << 10;
/// A hit is deferred only if it is at least this many blocks after the last match.
const MIN_DEFERRAL_BLOCKS: usize = 4;

pub(super) struct SignedBlocks<'a, R> {
    signature: &'a Signature,
    index: BlockIndex,
    sum_type: PhantomData<R>,
}

impl<'a, R: VectorSum> SignedBlocks<'a, R> {
    pub(super) fn new(signature: &'a Signature) -> Self {
        let get_sums = |entry| {
            (
                signature.entry_weak_sum(entry),
                signature.entry_strong_sum(entry),
            )
        };
        let blocks = (0..signature.full_block_count())
            .map(|entry| (signature.entry_key(entry), entry as u32));
        let index = BlockIndex::new(blocks.len(), blocks, |a, b| get_sums(a).cmp(&get_sums(b)));
        Self {
            signature,
            index,
            sum_type: PhantomData,
        }
    }

    /// Returns the matches in `segment`, sorted by start. Consecutive matches may overlap.
    pub(super) fn find_matches(
        &self,
        segment: InputSegment,
        diagonal: Diagonal,
        mode: ScanMode,
    ) -> Vec<Match> {
        let signature = self.signature;
        let block_len = signature.params.block_len;
        let mut matches = Vec::new();
        let mut search = SegmentSearch {
            blocks: self,
            mode,
            deferred_hits: Vec::new(),
            last_hit_start: 0,
            next_window: WindowSumCache::new(),
        };
        find_matches(&mut search, segment, diagonal, &mut matches);

        let windows: Vec<&[u8]> = search
            .deferred_hits
            .iter()
            .map(|hit| &segment.bytes[hit.start..][..block_len])
            .collect();
        let hashes = signature.params.strong.hash_blocks(&windows);
        for (hash, DeferredHit { start, entry }) in hashes.into_iter().zip(search.deferred_hits) {
            if hash.starts_with(signature.entry_strong_sum(entry)) {
                let old_offset = signature.entry_offset(entry);
                matches.push(segment.create_match(start..start + block_len, Some(old_offset)));
            }
        }
        matches.sort_by_key(|matched| matched.start);
        add_tail_matches::<R>(signature, segment, &mut matches);
        matches.sort_by_key(|matched| matched.start);
        matches
    }

    /// See [`Basis::match_diagonal`].
    pub(super) fn match_diagonal(
        &self,
        segment: InputSegment,
        starts: Range<usize>,
        diagonal: Diagonal,
    ) -> Option<Match> {
        let min_old_offset = diagonal.to_old_offset(segment.offset + starts.start as u64);
        let entry = self.signature.find_entry_from(min_old_offset);
        if entry >= self.signature.full_block_count() {
            return None;
        }
        let distance = self.signature.entry_offset(entry) - min_old_offset;
        if distance >= starts.len() as u64 {
            return None;
        }
        self.match_run(segment, starts.start + distance as usize, entry)
    }

    /// Yields consecutive windows from index `start` on, while their weak sums equal those of the
    /// consecutive blocks from `first_entry` on.
    fn predict_run<'n>(
        &self,
        segment: InputSegment<'n>,
        start: usize,
        first_entry: usize,
    ) -> impl Iterator<Item = &'n [u8]> {
        let signature = self.signature;
        let params = &signature.params;
        let windows = segment
            .bytes
            .get(start..)
            .unwrap_or_default()
            .chunks_exact(params.block_len);
        let max_windows = segment
            .scan_len
            .saturating_sub(start)
            .div_ceil(params.block_len);
        windows
            .take(max_windows)
            .zip(signature.find_contiguous_entries(first_entry))
            .take_while(|&(window, entry)| {
                params.truncate_weak_sum(R::new(window).value()) == signature.entry_weak_sum(entry)
            })
            .map(|(window, _)| window)
    }

    /// Returns the longest run of blocks that starts with `first_entry` at index `start`.
    fn match_run(&self, segment: InputSegment, start: usize, first_entry: usize) -> Option<Match> {
        let signature = self.signature;
        let params = &signature.params;
        let mut windows = self.predict_run(segment, start, first_entry);
        let mut block_count = 0;
        let mut batch_len = params.strong.get_batch_len(params.block_len);
        let mut batch = Vec::new();
        loop {
            batch.clear();
            batch.extend(windows.by_ref().take(batch_len));
            let hashes = params
                .strong
                .hash_blocks(&batch)
                .into_iter()
                .zip(first_entry + block_count..);
            let equal_count = hashes
                .take_while(|(hash, entry)| hash.starts_with(signature.entry_strong_sum(*entry)))
                .count();
            block_count += equal_count;
            if equal_count < batch_len {
                let indices = start..start + block_count * params.block_len;
                return (block_count > 0).then(|| {
                    segment.create_match(indices, Some(signature.entry_offset(first_entry)))
                });
            }
            if batch_len * params.block_len < MAX_BATCH_BYTES {
                batch_len *= 2;
            }
        }
    }

    /// Returns the entry among `slots`, which share a weak sum, whose block equals `window`. Among
    /// equal blocks it prefers the first at or after `expected_offset`, the end of the last copy,
    /// which keeps runs long and encoded offsets short.
    fn select_entry(&self, slots: &[Slot], window: &[u8], expected_offset: u64) -> Option<usize> {
        let signature = self.signature;
        let params = &signature.params;
        let hash = params.strong.hash_blocks(&[window])[0];
        let equal_slots = find_equal_range(slots, |slot| {
            signature
                .entry_strong_sum(slot.block as usize)
                .cmp(&hash[..params.strong_len])
        });
        let expected_entry = signature.find_entry_from(expected_offset);
        let index = equal_slots.partition_point(|slot| (slot.block as usize) < expected_entry);
        let slot = equal_slots.get(index).or(equal_slots.first())?;
        Some(slot.block as usize)
    }
}

/// The state of the search in one segment of the new file.
struct SegmentSearch<'a, 'b, R> {
    blocks: &'a SignedBlocks<'b, R>,
    mode: ScanMode,
    /// Hits that are far from any other hit and from any match.
    deferred_hits: Vec<DeferredHit>,
    last_hit_start: usize,
    /// The sums of the windows that `is_next_block_candidate` tests.
    next_window: WindowSumCache<R>,
}

struct DeferredHit {
    /// The index of the window in the segment.
    start: usize,
    entry: usize,
}

impl<R: VectorSum> SegmentSearch<'_, '_, R> {
    /// Returns true if the window that follows the one at `hit_start` has the weak sum of the block
    /// that follows one of `slots`. In data that is mostly zeros, single weak sums collide at most
    /// offsets, but pairs rarely do.
    fn is_next_block_candidate(
        &mut self,
        segment: InputSegment,
        hit_start: usize,
        slots: &[Slot],
    ) -> bool {
        const MAX_SLOTS: usize = 32;
        let signature = self.blocks.signature;
        let block_len = signature.params.block_len;
        let start = hit_start + block_len;
        let Some(sum) = self
            .next_window
            .compute_sum(segment.bytes, start, block_len)
        else {
            return false;
        };
        let next_entries = slots
            .iter()
            .take(MAX_SLOTS)
            .map(|slot| slot.block as usize + 1);
        next_entries
            .filter(|&entry| entry < signature.signed_blocks())
            .any(|entry| signature.entry_key(entry) == sum as u32)
    }
}

impl<'a, R: VectorSum> Basis<'a> for SegmentSearch<'a, '_, R> {
    type Sum = R;

    fn block_len(&self) -> usize {
        self.blocks.signature.params.block_len
    }

    fn sum_filter(&self) -> SumFilter<'a> {
        SumFilter::Filter(&self.blocks.index.filter)
    }

    fn needs_wide_sum(&self) -> bool {
        self.blocks.signature.params.weak_len > 4
    }

    fn matches_zeros(&self) -> bool {
        self.blocks.signature.params.is_native()
    }

    fn scan_mode(&self) -> ScanMode {
        self.mode
    }

    fn confirm_hit(
        &mut self,
        segment: InputSegment,
        hit: Hit,
        min_start: usize,
        diagonal: Diagonal,
        is_budget_low: bool,
    ) -> Confirmation {
        let blocks = self.blocks;
        let block_len = self.block_len();
        let start = hit.start;
        let weak_sum = blocks.signature.params.truncate_weak_sum(hit.sum);
        let slots = find_equal_range(blocks.index.get(hit.sum as u32), |slot| {
            let slot_sum = blocks.signature.entry_weak_sum(slot.block as usize);
            slot_sum.cmp(&weak_sum)
        });
        if slots.is_empty() || is_budget_low && !self.is_next_block_candidate(segment, start, slots)
        {
            return Confirmation::NoCandidate;
        }
        let last_hit_start = std::mem::replace(&mut self.last_hit_start, start);
        let entry = if let [slot] = slots {
            let entry = slot.block as usize;
            let can_defer = self.mode == ScanMode::Full
                && start >= last_hit_start + block_len
                && start >= min_start + MIN_DEFERRAL_BLOCKS * block_len;
            if can_defer && blocks.predict_run(segment, start, entry).nth(1).is_none() {
                self.deferred_hits.push(DeferredHit { start, entry });
                return Confirmation::Failed;
            }
            Some(entry)
        } else {
            blocks.select_entry(
                slots,
                &segment.bytes[start..][..block_len],
                diagonal.to_old_offset(segment.offset + min_start as u64),
            )
        };
        entry
            .and_then(|entry| blocks.match_run(segment, start, entry))
            .map_or(Confirmation::Failed, Confirmation::Matched)
    }

    fn match_diagonal(
        &self,
        segment: InputSegment,
        starts: Range<usize>,
        diagonal: Diagonal,
    ) -> Option<Match> {
        self.blocks.match_diagonal(segment, starts, diagonal)
    }
}
