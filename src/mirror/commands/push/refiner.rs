//! Stores an edited block as a delta against the block that it replaces, where that pays.
//!
//! A base is never a delta, so reading any block takes at most two stored blocks, however long its
//! history is.

use std::mem;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::batch::{DeltaCandidate, NewBlock, PieceBatch};
use super::regions::Predecessor;
use crate::concurrency::Buffer;
use crate::mirror::format::block_delta::{MAX_DELTA_OVERHEAD_PERCENT, create_block_delta};
use crate::mirror::format::piece::Piece;
use crate::mirror::store::block_reader::{BlockReader, ReadMode};

/// The bytes that a delta adds to a pack header, its cached copy and a manifest.
const DELTA_DESCRIPTION_LEN: usize = 200;
/// After this many successive failures, only a sample of the blocks is refined on the evidence of
/// their position. Data that is rewritten as a whole then costs few reads.
const MAX_FAILURE_STREAK: u32 = 16;
const SAMPLING_INTERVAL: u32 = 8;

pub(super) struct Refiner<'a> {
    reader: &'a BlockReader<'a>,
    failure_streak: AtomicU32,
    skipped_count: AtomicU32,
}

impl<'a> Refiner<'a> {
    pub(super) fn new(reader: &'a BlockReader<'a>) -> Self {
        Self {
            reader,
            failure_streak: AtomicU32::new(0),
            skipped_count: AtomicU32::new(0),
        }
    }

    fn get_stored_len(&self, number: u32) -> usize {
        self.reader.index.get_replicas(number)[0].stored_len() as usize
    }

    /// The number of the base and the generation for a delta of `content_len` bytes that replaces
    /// `predecessor`. Returns `None` if the base is not worth reading.
    pub(super) fn choose_base(
        &self,
        predecessor: Predecessor,
        content_len: usize,
    ) -> Option<(u32, u32)> {
        let blocks = &self.reader.index.blocks;
        let (number, generation) = match blocks.get_delta(predecessor.number) {
            Some(delta) => (
                blocks.find_number(&delta.base_id)?,
                delta.generation.saturating_add(1),
            ),
            None => (predecessor.number, 1),
        };
        let base_len = blocks[number].len as usize;
        let is_promising = blocks.get_delta(number).is_none()
            && (content_len / 4..=content_len * 2).contains(&base_len)
            && self.get_stored_len(number) > 2 * DELTA_DESCRIPTION_LEN
            && (predecessor.is_similar
                || self.failure_streak.load(Relaxed) < MAX_FAILURE_STREAK
                || self
                    .skipped_count
                    .fetch_add(1, Relaxed)
                    .is_multiple_of(SAMPLING_INTERVAL));
        is_promising.then_some((number, generation))
    }

    /// Reads the base that a delta would have if it replaced the block `number` on the evidence of
    /// its position.
    pub(super) fn read_likely_base(&self, number: u32, content_len: usize) -> Option<Buffer> {
        let predecessor = Predecessor {
            number,
            is_similar: false,
        };
        let (base_number, _) = self.choose_base(predecessor, content_len)?;
        let base = self
            .reader
            .read_blocks(&[base_number], ReadMode::Content)
            .pop()??;
        Some(base.bytes)
    }

    /// Reads the bases of the candidates in `batch`, and encodes each candidate in its best form.
    pub(super) fn encode_candidates(&self, batch: &mut PieceBatch) {
        let candidates = mem::take(&mut batch.candidates);
        let candidate_bytes = mem::take(&mut batch.candidate_bytes);
        let base_numbers = Vec::from_iter(candidates.iter().map(|candidate| candidate.base_number));
        let bases = self.reader.read_blocks(&base_numbers, ReadMode::Content);
        for (candidate, base) in candidates.iter().zip(bases) {
            let content = &candidate_bytes[candidate.content_range.clone()];
            let block = match base {
                Some(base) => self.encode_candidate(candidate, &base.bytes, content, batch),
                None => batch.encode_block(self.reader.codec(), candidate.description, content),
            };
            if block.description.delta.is_some() {
                batch.pieces[candidate.piece_index] = Piece::from_block(&block.description);
                batch.reused_blocks.push(candidate.base_number);
                self.failure_streak.store(0, Relaxed);
            } else {
                self.failure_streak.fetch_add(1, Relaxed);
            }
            batch.new_blocks.push(block);
        }
        batch.candidate_bytes = candidate_bytes;
    }

    fn encode_candidate(
        &self,
        candidate: &DeltaCandidate,
        base: &[u8],
        content: &[u8],
        batch: &mut PieceBatch,
    ) -> NewBlock {
        let codec = self.reader.codec();
        let delta = create_block_delta(base, content);
        if delta.unused_base_len > base.len() * 3 / 4 || delta.operations.len() >= content.len() {
            return batch.encode_block(codec, candidate.description, content);
        }
        let base_id = self.reader.index.blocks[candidate.base_number].id;
        let description =
            candidate
                .description
                .to_delta(codec, base_id, &delta.operations, candidate.generation);
        let delta_block = batch.encode_block(codec, description, &delta.operations);
        let sizes = DeltaSizes {
            base_len: self.get_stored_len(candidate.base_number),
            delta_len: delta_block.stored_form.len() + DELTA_DESCRIPTION_LEN,
            generation: candidate.generation,
        };
        // A byte that the delta does not use adds at most about one byte to the stored base. That
        // gives a lower bound, which usually saves compressing the content.
        if sizes.is_better_than(sizes.base_len.saturating_sub(delta.unused_base_len)) {
            return delta_block;
        }
        let whole_block = batch.encode_block(codec, candidate.description, content);
        if sizes.is_better_than(whole_block.stored_form.len()) {
            delta_block
        } else {
            whole_block
        }
    }
}

/// The stored lengths of a delta and its base.
struct DeltaSizes {
    base_len: usize,
    delta_len: usize,
    generation: u32,
}

impl DeltaSizes {
    /// Returns true if the delta is preferable to a block of `whole_len` stored bytes.
    fn is_better_than(&self, whole_len: usize) -> bool {
        // Each delta repeats the edits of its predecessors. Once the deltas against one base may add
        // up to a whole block, a new base costs less in the long run.
        let total_delta_len = self.delta_len.saturating_mul(self.generation as usize);
        total_delta_len <= whole_len
            && self.delta_len <= whole_len * 3 / 4
            && (self.base_len + self.delta_len) * 100
                <= whole_len * (100 + MAX_DELTA_OVERHEAD_PERCENT)
    }
}
