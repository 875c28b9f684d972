//! Turns the regions of files into pieces: stored blocks where they exist, and new ones otherwise.

use std::ops::Range;

use super::aligner::AlignerInput;
use super::batch::{DeltaCandidate, PieceBatch};
use super::pack_checker::PackChecker;
use super::refiner::Refiner;
use super::regions::{Predecessor, Region, RegionKind, RegionPlanner};
use crate::concurrency::{BufferPool, MAX_QUEUE_BYTES, ObjectPool, Queue, Workers};
use crate::delta::known_blocks::FoundBlocks;
use crate::delta::ranges::sum_lengths;
use crate::fs::RandomAccessInput;
use crate::hash::runs::count_leading_zeros;
use crate::mirror::format::block::{BLOCK_LEN, BlockDescription, MIN_SEARCHABLE_LEN};
use crate::mirror::format::codec::{Codec, ContentKind};
use crate::mirror::format::piece::Piece;
use crate::mirror::store::block_list::ResolvedPiece;
use crate::mirror::store::block_reader::BlockReader;
use crate::mirror::store::block_set::BlockMatcher;
use crate::mirror::store::index::BlockIndex;
use crate::mirror::store::placement::BlockPlacement;

/// A longer run of zeros at the start of a block becomes a piece of its own. The matcher skips
/// zeros, so it could not find the block.
const MAX_LEADING_ZEROS: usize = 15;
/// Where the tracker loses the previous version, at least this much is searched before it resumes.
const MIN_SEARCH_LEN: u64 = 2 << 20;
/// The length of the regions in one job.
pub(super) const JOB_LEN: u64 = 2 * BLOCK_LEN as u64;
/// The estimated memory of one chunking job.
const JOB_MEMORY: usize = 2 * JOB_LEN as usize;
/// Jobs that read the bases of deltas from remote hosts mostly wait. Only some jobs need a base, so
/// it takes a long queue to keep this many threads waiting at once.
pub(super) const REMOTE_THREAD_COUNT: usize = 16;
const REMOTE_QUEUE_BYTES: usize = 80 << 20;

/// Chunks one kind of content. Any number of threads can share it.
pub(super) struct Chunker<'a> {
    kind: ContentKind,
    pub(super) codec: &'a Codec,
    pub(super) index: &'a BlockIndex,
    pub(super) placement: &'a BlockPlacement,
    pub(super) pack_checker: &'a PackChecker<'a>,
    matcher: BlockMatcher<'a>,
    refiner: Refiner<'a>,
    has_remote_bases: bool,
    read_buffers: ObjectPool<Vec<u8>>,
    batch_pool: ObjectPool<PieceBatch>,
    stored_buffers: BufferPool,
}

impl<'a> Chunker<'a> {
    /// `parent_numbers` are the blocks of the previous version, which are the best candidates.
    pub(super) fn new(
        kind: ContentKind,
        reader: &'a BlockReader<'a>,
        placement: &'a BlockPlacement,
        pack_checker: &'a PackChecker<'a>,
        parent_numbers: impl Iterator<Item = u32>,
        has_remote_bases: bool,
    ) -> Self {
        let blocks = &reader.index.blocks;
        let mut is_in_parent = vec![false; blocks.len()];
        for number in parent_numbers {
            is_in_parent[number as usize] = true;
        }
        let is_in_parent = &is_in_parent;
        let numbers = [true, false].into_iter().flat_map(|expected| {
            (0..blocks.len() as u32)
                .filter(move |&number| is_in_parent[number as usize] == expected)
        });
        Self {
            kind,
            codec: reader.codec(),
            index: reader.index,
            placement,
            pack_checker,
            matcher: blocks.build_matcher(reader.codec(), kind, numbers),
            refiner: Refiner::new(reader),
            has_remote_bases,
            read_buffers: ObjectPool::default(),
            batch_pool: ObjectPool::default(),
            stored_buffers: BufferPool::default(),
        }
    }

    /// Creates a queue for jobs that each fill one batch.
    pub(super) fn create_queue<'w, 'env, T: Send + 'env>(
        &self,
        workers: &'w Workers<'w, 'env>,
    ) -> Queue<'w, 'env, T> {
        let max_bytes = if self.has_remote_bases {
            REMOTE_QUEUE_BYTES
        } else {
            MAX_QUEUE_BYTES
        };
        Queue::with_memory_limit(workers, JOB_MEMORY, max_bytes)
    }

    pub(super) fn take_empty_batch(&self) -> PieceBatch {
        let create_batch = || PieceBatch::new(self.stored_buffers.clone());
        self.batch_pool.take().unwrap_or_else(create_batch)
    }

    /// Must follow the last call of [`chunk_regions`](Self::chunk_regions) for `batch`.
    pub(super) fn finish_batch(&self, batch: &mut PieceBatch) {
        self.refiner.encode_candidates(batch);
    }

    pub(super) fn recycle_batch(&self, mut batch: PieceBatch) {
        batch.clear();
        self.batch_pool.put(batch);
    }

    /// Searches `span` of `file` for stored blocks, and splits it as
    /// [`RegionPlanner::plan_span`] does. `holes` are those of the whole file.
    pub(super) fn find_regions(
        &self,
        file: &RandomAccessInput,
        span: Range<u64>,
        holes: &[Range<u64>],
        planner: &mut RegionPlanner,
    ) -> crate::Result<Vec<Region>> {
        let input = &AlignerInput {
            file,
            read_block: &|block| {
                self.refiner
                    .read_likely_base(block.number, block.len as usize)
            },
        };
        if file.len() < MIN_SEARCHABLE_LEN as u64 {
            return Ok(planner.plan_span(span, &FoundBlocks::default(), input));
        }
        let mut regions = Vec::new();
        let mut start = span.start;
        let mut search_len = MIN_SEARCH_LEN;
        loop {
            let track = planner.track_blocks(file, start..span.end, holes)?;
            // The search is less efficient in short parts, so they grow while tracking fails.
            search_len = if sum_lengths(&track.ranges) >= MIN_SEARCH_LEN {
                MIN_SEARCH_LEN
            } else {
                2 * search_len
            };
            let end = span.end.min(track.end + search_len);
            let mut found = self
                .matcher
                .search_span(file, start..end, holes, &track.ranges)?;
            found.add_similar_blocks(track.blocks);
            regions.extend(planner.plan_span(start..end, &found, input));
            start = regions.last().map_or(start, |region| region.range.end);
            if end == span.end || start >= span.end {
                return Ok(regions);
            }
        }
    }

    /// Appends the pieces for `regions` of `file` to `batch`.
    pub(super) fn chunk_regions(
        &self,
        file: &RandomAccessInput,
        regions: &[Region],
        batch: &mut PieceBatch,
    ) -> crate::Result<()> {
        self.read_buffers.with_object(|buffer| {
            for Region { range, kind } in regions {
                let predecessor = match *kind {
                    RegionKind::Hole => {
                        batch.pieces.push(Piece::zeros(range.end - range.start));
                        continue;
                    }
                    RegionKind::Stored(number) if self.try_reuse_content(number, batch) => continue,
                    RegionKind::Stored(number) => Some(Predecessor {
                        number,
                        is_similar: true,
                    }),
                    RegionKind::Unknown(predecessor) => predecessor,
                };
                let content = file.read_range(range.clone(), buffer.get_or_insert_default())?;
                self.add_content(content, predecessor, batch);
            }
            Ok(())
        })
    }

    /// Appends the pieces for `content`, which is at most one block long, to `batch`.
    fn add_content(
        &self,
        mut content: &[u8],
        predecessor: Option<Predecessor>,
        batch: &mut PieceBatch,
    ) {
        let zero_count = count_leading_zeros(content);
        let hides_prefix = zero_count > MAX_LEADING_ZEROS && content.len() >= MIN_SEARCHABLE_LEN;
        if self.kind == ContentKind::File && (hides_prefix || zero_count == content.len()) {
            batch.pieces.push(Piece::zeros(zero_count as u64));
            content = &content[zero_count..];
            if content.is_empty() {
                return;
            }
        }
        let blocks = &self.index.blocks;
        let id = self.codec.compute_id(self.kind, content);
        let predecessor_number = predecessor.map(|predecessor| predecessor.number);
        let number = predecessor_number
            .into_iter()
            .chain(blocks.find_content(&id))
            .find(|&number| {
                *blocks.get_content_id(number) == id
                    && blocks.get_content_len(number) as usize == content.len()
            });
        if number.is_some_and(|number| self.try_reuse_content(number, batch)) {
            return;
        }
        let description = BlockDescription::from_content(id, self.kind, content);
        let base = predecessor
            .and_then(|predecessor| self.refiner.choose_base(predecessor, content.len()));
        match base.filter(|&(base_number, _)| self.is_replicated(base_number)) {
            Some((base_number, generation)) => {
                let start = batch.candidate_bytes.len();
                batch.candidate_bytes.extend_from_slice(content);
                batch.candidates.push(DeltaCandidate {
                    piece_index: batch.pieces.len(),
                    description,
                    content_range: start..start + content.len(),
                    base_number,
                    generation,
                });
            }
            None => {
                let block = batch.encode_block(self.codec, description, content);
                batch.new_blocks.push(block);
            }
        }
        batch.pieces.push(Piece::from_block(&description));
    }

    /// Appends a piece with the content of the block `number` to `batch`, if any stored form of that
    /// content is fully replicated. Returns true if it did.
    fn try_reuse_content(&self, number: u32, batch: &mut PieceBatch) -> bool {
        let blocks = &self.index.blocks;
        let len = u64::from(blocks.get_content_len(number));
        // The block itself is first, so that the manifest of an unchanged file stays the same.
        std::iter::once(number)
            .chain(blocks.find_content(blocks.get_content_id(number)))
            .map(|number| Piece::from_block(&blocks.get_description(number)))
            .any(|piece| piece.len() == len && self.try_reuse_piece(piece, batch))
    }

    /// Appends all `pieces` to `batch`, if their blocks are fully replicated. Returns true if it did.
    pub(super) fn try_reuse_pieces(
        &self,
        mut pieces: impl Iterator<Item = ResolvedPiece>,
        batch: &mut PieceBatch,
    ) -> bool {
        let piece_count = batch.pieces.len();
        let reused_count = batch.reused_blocks.len();
        let is_reusable = pieces.all(|resolved| self.try_reuse_piece(resolved.piece, batch));
        if !is_reusable {
            batch.pieces.truncate(piece_count);
            batch.reused_blocks.truncate(reused_count);
        }
        is_reusable
    }

    fn try_reuse_piece(&self, piece: Piece, batch: &mut PieceBatch) -> bool {
        let reused_count = batch.reused_blocks.len();
        for id in piece.required_ids() {
            let number = self.index.blocks.find_number(id);
            let Some(number) = number.filter(|&number| self.is_replicated(number)) else {
                batch.reused_blocks.truncate(reused_count);
                return false;
            };
            batch.reused_blocks.push(number);
        }
        batch.pieces.push(piece);
        true
    }

    /// Returns true if every assigned host has a reliable replica of the block `number`.
    fn is_replicated(&self, number: u32) -> bool {
        let block = &self.index.blocks[number];
        let mut host_indices = self.placement.rank_hosts(block);
        block.kind == self.kind
            && host_indices.all(|host_index| self.pack_checker.has_replica(number, host_index))
    }
}
