//! Finds the blocks of a content-addressed store at any offset of a file.
//!
//! A block's weak sum covers a window at its start. The matcher looks up each window of the file by
//! its weak sum, and confirms a hit by hashing the block's whole length. A hit that fails this most
//! likely marks the start of an edited copy of the block. Unlike a copy from an old file, a stored
//! block cannot be trimmed, so a block that overlaps the previous one is dropped.
//!
//! In a [`Match`], `old_offset` is the block number.

use std::iter::successors;
use std::ops::Range;

use super::index::{BlockIndex, find_equal_range};
use super::matcher::{Basis, Confirmation, find_matches};
use super::matches::{Diagonal, InputSegment, Match};
use super::range_reader::RangeReader;
use super::ranges::find_gaps;
use crate::error::Result;
use crate::fs::RandomAccessInput;
use crate::hash::scan::{Hit, Scanner, SumFilter};
use crate::hash::{Adler, RollingSum, simd};

const SEGMENT_LEN: u64 = 4 << 20;
/// Of the blocks with one weak sum, the first so many are candidates.
const MAX_CANDIDATE_COUNT: usize = 8;
/// Failed confirmations may hash this many bytes for each byte of a segment, plus one segment.
const FAILED_BYTES_PER_BYTE: usize = 2;

/// The low 48 bits of a window's weak sum, little-endian.
pub(crate) type WeakSum48 = [u8; 6];

pub(crate) fn compute_weak_sum(window: &[u8]) -> WeakSum48 {
    truncate_sum(Adler::new(window).value())
}

/// The indices in `bytes` of the windows of `window_len` bytes that have the weak sum `sum`.
pub(crate) fn find_weak_sum(
    bytes: &[u8],
    window_len: usize,
    sum: WeakSum48,
) -> impl Iterator<Item = usize> {
    let filter = SumFilter::Key(to_index_key(sum));
    let mut scanner = Scanner::<Adler>::new(simd::level(), bytes, window_len, filter, true);
    let first_hit = scanner.find(0..bytes.len());
    let hits = successors(first_hit, move |hit| {
        scanner.find(hit.start + 1..bytes.len())
    });
    hits.filter(move |hit| truncate_sum(hit.sum) == sum)
        .map(|hit| hit.start)
}

fn truncate_sum(sum: u64) -> WeakSum48 {
    *sum.to_le_bytes().first_chunk().expect("a u64 has 8 bytes")
}

fn to_index_key(sum: WeakSum48) -> u32 {
    u32::from_le_bytes(*sum.first_chunk().expect("a weak sum has 6 bytes"))
}

/// A set of numbered blocks.
pub(crate) trait BlockLookup: Sync {
    /// Returns the weak sum of the block `number`, which has been indexed.
    fn weak_sum(&self, number: u32) -> WeakSum48;

    fn content_len(&self, number: u32) -> usize;

    /// Returns the number of a block that equals `content`.
    fn find_block(&self, content: &[u8]) -> Option<u32>;
}

pub(crate) struct KnownBlocks<B> {
    blocks: B,
    indexes: Vec<WindowIndex>,
}

/// The blocks whose weak sums cover `window_len` bytes.
struct WindowIndex {
    window_len: usize,
    max_content_len: usize,
    index: BlockIndex,
}

/// A position at which a file has the first bytes of the block `number`, but maybe not all of them.
#[derive(Clone, Copy)]
pub(crate) struct SimilarBlock {
    pub(crate) offset: u64,
    pub(crate) number: u32,
}

/// The result of a search. Each list is sorted by offset.
#[derive(Default)]
pub(crate) struct FoundBlocks {
    /// Blocks and holes, without overlaps.
    pub(crate) matches: Vec<Match>,
    pub(crate) similar_blocks: Vec<SimilarBlock>,
}

impl FoundBlocks {
    pub(crate) fn add_similar_blocks(&mut self, blocks: Vec<SimilarBlock>) {
        self.similar_blocks.extend(blocks);
        self.similar_blocks.sort_by_key(|similar| similar.offset);
    }
}

impl<B: BlockLookup> KnownBlocks<B> {
    pub(crate) fn new(blocks: B) -> Self {
        Self {
            blocks,
            indexes: Vec::new(),
        }
    }

    /// Indexes the blocks `numbers`, whose weak sums cover their first `window_len` bytes. Of the
    /// blocks with one weak sum, the earlier ones are preferred.
    pub(crate) fn add_blocks(
        &mut self,
        window_len: usize,
        numbers: impl Iterator<Item = u32> + Clone + Sync,
    ) {
        let blocks = &self.blocks;
        let content_lens = numbers.clone().map(|number| blocks.content_len(number));
        let Some(max_content_len) = content_lens.max() else {
            return;
        };
        let index = BlockIndex::new(
            numbers.clone().count(),
            numbers.map(|number| (to_index_key(blocks.weak_sum(number)), number)),
            |a, b| blocks.weak_sum(a as u32).cmp(&blocks.weak_sum(b as u32)),
        );
        self.indexes.push(WindowIndex {
            window_len,
            max_content_len,
            index,
        });
    }

    /// Finds the blocks that start in `span` of `file`, outside of `holes` and `skipped_ranges`,
    /// which must each be sorted. The last match may end after `span`.
    pub(crate) fn search_span(
        &self,
        file: &RandomAccessInput,
        span: Range<u64>,
        holes: &[Range<u64>],
        skipped_ranges: &[Range<u64>],
    ) -> Result<FoundBlocks> {
        let first_hole = holes.partition_point(|hole| hole.end <= span.start);
        let span_holes = holes[first_hole..]
            .iter()
            .take_while(|hole| hole.start < span.end)
            .map(|hole| Match::zeros(hole.start.max(span.start)..hole.end));
        let mut found = FoundBlocks {
            matches: span_holes.collect(),
            similar_blocks: Vec::new(),
        };
        for window_index in &self.indexes {
            let reader = RangeReader {
                file,
                segment_len: SEGMENT_LEN,
                look_ahead: window_index.max_content_len as u64 - 1,
                computes_fingerprint: false,
            };
            let search_segment = |segment: InputSegment| {
                let mut search = SegmentSearch {
                    blocks: &self.blocks,
                    window_index,
                    failed_len: 0,
                    similar_blocks: Vec::new(),
                };
                let mut matches = Vec::new();
                find_matches(&mut search, segment, Diagonal::default(), &mut matches);
                (matches, search.similar_blocks)
            };
            let mut excluded = Vec::from_iter(found.matches.iter().map(Match::range));
            excluded.extend_from_slice(skipped_ranges);
            excluded.sort_by_key(|range| range.start);
            let mut unmatched = find_gaps(span.clone(), excluded);
            unmatched.retain(|gap| gap.start + window_index.window_len as u64 <= file.len());
            reader.process_ranges(&unmatched, &search_segment, |(matches, similar_blocks)| {
                // The scan skips short runs of zeros, but they belong to the blocks around them.
                found
                    .matches
                    .extend(matches.into_iter().filter(|matched| !matched.is_zeros()));
                found.similar_blocks.extend(similar_blocks);
            })?;
            found.matches = remove_overlaps(found.matches);
        }
        found.similar_blocks.sort_by_key(|similar| similar.offset);
        Ok(found)
    }
}

/// Sorts `matches`, and resolves overlaps by trimming runs of zeros and dropping blocks.
fn remove_overlaps(mut matches: Vec<Match>) -> Vec<Match> {
    matches.sort_by_key(|matched| matched.start);
    let mut disjoint: Vec<Match> = Vec::with_capacity(matches.len());
    for mut next in matches {
        if let Some(last) = disjoint.last_mut() {
            let (last_end, next_end) = (last.end(), next.end());
            match (last.old_offset, next.old_offset) {
                (None, None) if next.start <= last_end => {
                    last.len = last_end.max(next_end) - last.start;
                    continue;
                }
                _ if next.start >= last_end => {}
                (None, _) if last.start <= next.start && next_end >= last_end => {
                    last.len = next.start - last.start
                }
                (_, None) if next_end > last_end => next = Match::zeros(last_end..next_end),
                _ => continue,
            }
        }
        disjoint.push(next);
    }
    disjoint.retain(|matched| matched.len > 0);
    disjoint
}

/// The state of the search in one segment.
struct SegmentSearch<'a, B> {
    blocks: &'a B,
    window_index: &'a WindowIndex,
    /// The number of bytes that failed confirmations have hashed.
    failed_len: usize,
    similar_blocks: Vec<SimilarBlock>,
}

impl<'a, B: BlockLookup> Basis<'a> for SegmentSearch<'a, B> {
    type Sum = Adler;

    const FAILURES_PER_BLOCK: usize = 2;

    fn block_len(&self) -> usize {
        self.window_index.window_len
    }

    fn sum_filter(&self) -> SumFilter<'a> {
        SumFilter::Filter(&self.window_index.index.filter)
    }

    fn needs_wide_sum(&self) -> bool {
        true
    }

    fn matches_zeros(&self) -> bool {
        true
    }

    fn confirm_hit(
        &mut self,
        segment: InputSegment,
        hit: Hit,
        _min_start: usize,
        _diagonal: Diagonal,
        _is_budget_low: bool,
    ) -> Confirmation {
        let sum = truncate_sum(hit.sum);
        let slots = self.window_index.index.get(hit.sum as u32);
        let candidates = find_equal_range(slots, |slot| self.blocks.weak_sum(slot.block).cmp(&sum));
        let Some(preferred) = candidates.first() else {
            return Confirmation::NoCandidate;
        };
        let mut tried_lens = [0; MAX_CANDIDATE_COUNT];
        for (candidate_index, slot) in candidates.iter().take(MAX_CANDIDATE_COUNT).enumerate() {
            if self.failed_len > SEGMENT_LEN as usize + FAILED_BYTES_PER_BYTE * hit.start {
                break;
            }
            let len = self.blocks.content_len(slot.block);
            let range = hit.start..hit.start + len;
            if !tried_lens.contains(&len)
                && let Some(content) = segment.bytes.get(range.clone())
            {
                if let Some(number) = self.blocks.find_block(content) {
                    return Confirmation::Matched(segment.create_match(range, Some(number.into())));
                }
                tried_lens[candidate_index] = len;
                self.failed_len += len;
            }
        }
        self.similar_blocks.push(SimilarBlock {
            offset: segment.offset + hit.start as u64,
            number: preferred.block,
        });
        Confirmation::Failed
    }
}
