//! Decides where new blocks start and end, and which stored block each most likely replaces.
//!
//! A delta has one base, so a new block should cover the same data as the block that it replaces.
//! The planner therefore follows the blocks of the file's previous version. `old_offset` is the
//! position in that version which corresponds to the current position. It advances with the new
//! file, and is corrected by each block or prefix of a block that the matcher has found.

use std::cell::OnceCell;
use std::ops::Range;

use foldhash::HashMap;

use super::aligner::{Aligner, AlignerInput};
use super::tracker::{OldBlock, Track, Tracker};
use crate::delta::known_blocks::{FoundBlocks, SimilarBlock};
use crate::fs::RandomAccessInput;
use crate::mirror::format::block::{BLOCK_LEN, MIN_SEARCHABLE_LEN};
use crate::mirror::format::codec::BlockId;
use crate::mirror::store::block_list::ResolvedPiece;
use crate::mirror::store::block_set::BlockSet;

const FULL_LEN: u64 = BLOCK_LEN as u64;
/// A block that replaces another may grow to this length.
const MAX_LEN: u64 = FULL_LEN * 3 / 2;
/// The number of following blocks that a found block is compared with before the whole file is.
const LOOK_AHEAD_COUNT: usize = 4;
/// The aligner is used where at least this many bytes follow without a block or a prefix.
const MIN_UNLOCATED_LEN: u64 = 3 * FULL_LEN;

/// A classified range of a file.
#[derive(Clone)]
pub(super) struct Region {
    pub(super) range: Range<u64>,
    pub(super) kind: RegionKind,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum RegionKind {
    Hole,
    /// The region equals the block with this number.
    Stored(u32),
    /// The region is at most one block long, and may have any content.
    Unknown(Option<Predecessor>),
}

/// The stored block that a region most likely replaces.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Predecessor {
    pub(super) number: u32,
    /// Whether the region is known to start as the block does. If not, only its position suggests
    /// the block.
    pub(super) is_similar: bool,
}

pub(super) struct RegionPlanner<'a> {
    blocks: &'a BlockSet,
    old_blocks: Vec<OldBlock>,
    /// The first of `old_blocks` with each content.
    old_blocks_by_content: OnceCell<HashMap<&'a BlockId, OldBlock>>,
    tracker: OnceCell<Tracker<'a>>,
    aligner: Aligner,
    old_offset: u64,
    /// Whether a found block has confirmed `old_offset` at the current position.
    is_aligned: bool,
}

impl<'a> RegionPlanner<'a> {
    /// `old_pieces` are those of the file's previous version, if it has one.
    pub(super) fn new(
        blocks: &'a BlockSet,
        old_pieces: impl Iterator<Item = ResolvedPiece>,
    ) -> Self {
        let mut end = 0_u64;
        let old_blocks = old_pieces.filter_map(
            |ResolvedPiece {
                 piece,
                 block_number,
             }| {
                let start = end;
                end = end.saturating_add(piece.len()).min(i64::MAX as u64);
                Some(OldBlock {
                    start,
                    len: piece.len() as u32,
                    number: block_number?,
                })
            },
        );
        let old_blocks = Vec::from_iter(old_blocks);
        Self {
            blocks,
            is_aligned: !old_blocks.is_empty(),
            old_blocks,
            old_blocks_by_content: OnceCell::new(),
            tracker: OnceCell::new(),
            aligner: Aligner::default(),
            old_offset: 0,
        }
    }

    /// Follows the upcoming old blocks through the next `span` of `file`.
    pub(super) fn track_blocks(
        &self,
        file: &RandomAccessInput,
        span: Range<u64>,
        holes: &[Range<u64>],
    ) -> crate::Result<Track> {
        let create_tracker = || Tracker::new(self.blocks, &self.old_blocks);
        let passed_count = self
            .old_blocks
            .partition_point(|block| block.start < self.old_offset);
        let upcoming = &self.old_blocks[passed_count..];
        self.tracker.get_or_init(create_tracker).track_blocks(
            upcoming,
            self.old_offset,
            file,
            span,
            holes,
        )
    }

    /// Splits the next `span` of the file into regions. Unless it is the last, they may end before
    /// it does, by at most 768 KiB, and the next span must then start there.
    pub(super) fn plan_span(
        &mut self,
        span: Range<u64>,
        found: &FoundBlocks,
        input: &AlignerInput,
    ) -> Vec<Region> {
        let mut regions = Vec::new();
        let mut position = span.start;
        for matched in &found.matches {
            self.plan_gap(
                position..matched.start,
                0,
                &found.similar_blocks,
                input,
                &mut regions,
            );
            let number = matched.old_offset.map(|number| number as u32);
            let old_block = number.and_then(|number| self.find_equal_block(number));
            self.is_aligned = old_block.is_some();
            self.old_offset =
                old_block.map_or(self.old_offset.saturating_add(matched.len), OldBlock::end);
            regions.push(Region {
                range: matched.range(),
                kind: old_block
                    .map(|block| block.number)
                    .or(number)
                    .map_or(RegionKind::Hole, RegionKind::Stored),
            });
            position = matched.end();
        }
        let deferred_len = if span.end == input.file.len() {
            0
        } else {
            MAX_LEN
        };
        self.plan_gap(
            position..span.end,
            deferred_len,
            &found.similar_blocks,
            input,
            &mut regions,
        );
        regions
    }

    /// Appends regions for `gap`, until at most `deferred_len` bytes of it remain.
    fn plan_gap(
        &mut self,
        mut gap: Range<u64>,
        deferred_len: u64,
        similar_blocks: &[SimilarBlock],
        input: &AlignerInput,
        regions: &mut Vec<Region>,
    ) {
        while gap.start + deferred_len < gap.end {
            let count_before =
                |offset| similar_blocks.partition_point(|similar| similar.offset < offset);
            let unlocated_end = gap.start + MIN_UNLOCATED_LEN;
            if unlocated_end <= gap.end && count_before(gap.start) == count_before(unlocated_end) {
                let upcoming = &self.old_blocks[self.count_passed_blocks()..];
                self.old_offset =
                    (self.aligner).correct_offset(input, gap.start, self.old_offset, upcoming);
            }
            let nearby = &similar_blocks
                [count_before(gap.start)..count_before(gap.end.min(gap.start + MAX_LEN + 1))];
            let region = self.plan_region(&gap, nearby);
            gap.start = region.range.end;
            regions.push(region);
        }
    }

    /// The first region of `gap`. `nearby` are the similar blocks that could start or end it.
    fn plan_region(&mut self, gap: &Range<u64>, mut nearby: &[SimilarBlock]) -> Region {
        let mut similar_number = None;
        if let Some((first, others)) = nearby.split_first()
            && first.offset == gap.start
        {
            nearby = others;
            let old_block = self.find_similar_block(first.number);
            self.old_offset = old_block.map_or(self.old_offset, |block| block.start);
            self.is_aligned = true;
            similar_number = Some(old_block.map_or(first.number, |block| block.number));
        }

        let upcoming = self.get_upcoming_blocks();
        let (number, expected_len, successors) = match (similar_number, upcoming.split_first()) {
            (Some(number), next) => {
                let successors = next.filter(|(block, _)| block.number == number);
                let len = self.blocks.get_content_len(number).into();
                (
                    Some(number),
                    len,
                    successors.map_or(upcoming, |(_, others)| others),
                )
            }
            (None, Some((block, others))) if block.end() - self.old_offset <= MAX_LEN => {
                (Some(block.number), block.end() - self.old_offset, others)
            }
            (None, Some((block, _))) => {
                let zeros_len = block.start.saturating_sub(self.old_offset);
                (None, zeros_len.min(FULL_LEN), upcoming)
            }
            (None, None) => (None, FULL_LEN, upcoming),
        };

        let gap_len = gap.end - gap.start;
        let old_gap_end = self.old_offset.saturating_add(gap_len);
        let fills_old_blocks = successors.iter().any(|block| block.end() == old_gap_end);
        let successor = self.find_successor(successors, gap.start, nearby);
        let len = if let Some((len, _)) = successor {
            len
        } else if let Some(similar) = nearby.first().filter(|_| !self.is_aligned) {
            similar.offset - gap.start
        } else if let [last] = successors
            && last.end() == old_gap_end
            && (MIN_SEARCHABLE_LEN as u64..gap_len).contains(&expected_len)
        {
            // The file's last block may be too short to be searched for, and yet be unchanged.
            expected_len
        } else if number.is_some()
            && gap_len <= MAX_LEN
            && !(fills_old_blocks && expected_len >= FULL_LEN / 2)
        {
            gap_len
        } else if (FULL_LEN / 2..=MAX_LEN).contains(&expected_len) {
            expected_len.min(gap_len)
        } else {
            // Short blocks compress badly, so their boundaries are kept only on evidence.
            FULL_LEN.min(gap_len)
        };
        self.is_aligned = successor.is_some();
        self.old_offset = successor.map_or(self.old_offset.saturating_add(len), |(_, block)| {
            block.start
        });
        let predecessor = number.map(|number| Predecessor {
            number,
            is_similar: similar_number.is_some(),
        });
        Region {
            range: gap.start..gap.start + len,
            kind: RegionKind::Unknown(predecessor),
        }
    }

    /// The number of old blocks of which more than half lies before `old_offset`.
    fn count_passed_blocks(&self) -> usize {
        let is_passed = |block: &OldBlock| block.start + u64::from(block.len / 2) < self.old_offset;
        self.old_blocks.partition_point(is_passed)
    }

    fn get_upcoming_blocks(&self) -> &[OldBlock] {
        let upcoming = &self.old_blocks[self.count_passed_blocks()..];
        &upcoming[..upcoming.len().min(LOOK_AHEAD_COUNT)]
    }

    fn have_equal_prefixes(&self, first_number: u32, second_number: u32) -> bool {
        self.blocks[first_number].weak_sum == self.blocks[second_number].weak_sum
    }

    /// The first of `successors` whose prefix is among `nearby`, and its distance from `position`.
    fn find_successor(
        &self,
        successors: &[OldBlock],
        position: u64,
        nearby: &[SimilarBlock],
    ) -> Option<(u64, OldBlock)> {
        successors.iter().find_map(|&block| {
            let expected_distance = block.start.saturating_sub(self.old_offset);
            nearby
                .iter()
                .filter(|similar| self.have_equal_prefixes(similar.number, block.number))
                .map(|similar| similar.offset - position)
                .min_by_key(|distance| distance.abs_diff(expected_distance))
                .map(|distance| (distance, block))
        })
    }

    /// An old block with the prefix of the block `number`, preferably an upcoming one.
    fn find_similar_block(&self, number: u32) -> Option<OldBlock> {
        let mut upcoming = self.get_upcoming_blocks().iter().copied();
        upcoming
            .find(|block| self.have_equal_prefixes(block.number, number))
            .or_else(|| self.find_equal_block(number))
    }

    /// An old block with the content of the block `number`, preferably an upcoming one.
    fn find_equal_block(&self, number: u32) -> Option<OldBlock> {
        let blocks = self.blocks;
        let get_id = |block: &OldBlock| blocks.get_content_id(block.number);
        let id = blocks.get_content_id(number);
        let mut upcoming = self.get_upcoming_blocks().iter();
        let found = upcoming.find(|block| get_id(block) == id).or_else(|| {
            let build_map = || {
                self.old_blocks
                    .iter()
                    .rev()
                    .map(|block| (get_id(block), *block))
                    .collect()
            };
            self.old_blocks_by_content.get_or_init(build_map).get(id)
        });
        found.copied()
    }
}
