//! Follows the blocks of a file's previous version through the file, by their prefixes alone.
//!
//! Where two consecutive blocks start at about their old distance, the data between them is the
//! first block or an edited copy of it. That needs no search, which would read and hash it a second
//! time. The result only chooses boundaries and bases: a block is reused only after it is hashed.

use std::ops::Range;

use crate::delta::known_blocks::{SimilarBlock, WeakSum48, compute_weak_sum, find_weak_sum};
use crate::fs::RandomAccessInput;
use crate::mirror::format::block::{PREFIX_LEN, WeakSum};
use crate::mirror::store::block_set::BlockSet;

/// A prefix that is not at its expected offset is searched for within each of these distances.
const SEARCH_RADII: [u64; 2] = [2 << 10, 64 << 10];
/// Tracking ends after this many consecutive blocks were not found.
const MAX_MISS_COUNT: usize = 4;

/// A stored block in the previous version of a file.
#[derive(Clone, Copy)]
pub(super) struct OldBlock {
    pub(super) start: u64,
    pub(super) len: u32,
    pub(super) number: u32,
}

impl OldBlock {
    pub(super) fn end(self) -> u64 {
        self.start + u64::from(self.len)
    }
}

/// The parts of a span that correspond to old blocks. Each list is sorted by offset.
pub(super) struct Track {
    pub(super) ranges: Vec<Range<u64>>,
    /// The start of each of `ranges`, and its old block.
    pub(super) blocks: Vec<SimilarBlock>,
    /// The offset of the last prefix that was found, or the start of the span.
    pub(super) end: u64,
}

pub(super) struct Tracker<'a> {
    blocks: &'a BlockSet,
    /// The sorted prefix sums that several old blocks have, and that therefore locate none.
    ambiguous_sums: Vec<WeakSum48>,
}

impl<'a> Tracker<'a> {
    pub(super) fn new(blocks: &'a BlockSet, old_blocks: &[OldBlock]) -> Self {
        let get_sum = |block: &OldBlock| get_prefix_sum(blocks, block.number);
        let mut sums = Vec::from_iter(old_blocks.iter().filter_map(get_sum));
        sums.sort_unstable();
        let repeated_sums = sums.chunk_by(|a, b| a == b).filter(|group| group.len() > 1);
        Self {
            blocks,
            ambiguous_sums: repeated_sums.map(|group| group[0]).collect(),
        }
    }

    /// Follows `old_blocks` through `span` of `file`. The start of `span` corresponds to
    /// `old_offset`, and none of `old_blocks` starts before that.
    ///
    /// It stops at data that is not in the page cache, where the sequential reads of a search are
    /// faster than its own short ones.
    pub(super) fn track_blocks(
        &self,
        old_blocks: &[OldBlock],
        mut old_offset: u64,
        file: &RandomAccessInput,
        span: Range<u64>,
        holes: &[Range<u64>],
    ) -> crate::Result<Track> {
        let mut track = Track {
            ranges: Vec::new(),
            blocks: Vec::new(),
            end: span.start,
        };
        let mut buffer = Vec::new();
        let mut last_found: Option<OldBlock> = None;
        let mut miss_count = 0;
        for &block in old_blocks {
            let expected_offset = track.end.saturating_add(block.start - old_offset);
            if miss_count == MAX_MISS_COUNT
                || expected_offset >= span.end
                || !file.is_cached(expected_offset)
            {
                break;
            }
            let min_offset = track.end + u64::from(last_found.is_some());
            let bounds = min_offset..span.end;
            let Some(offset) =
                self.find_prefix(block, file, expected_offset, bounds, &mut buffer)?
            else {
                miss_count += 1;
                continue;
            };
            let range = track.end..offset;
            if let Some(previous) = last_found.filter(|previous| previous.end() == block.start)
                && !overlaps_hole(&range, holes)
            {
                track.blocks.push(SimilarBlock {
                    offset: range.start,
                    number: previous.number,
                });
                track.ranges.push(range);
            }
            track.end = offset;
            old_offset = block.start;
            last_found = Some(block);
            miss_count = 0;
        }
        Ok(track)
    }

    /// The offset within `bounds` that is nearest to `expected_offset`, at which `file` has the
    /// prefix of `block`.
    fn find_prefix(
        &self,
        block: OldBlock,
        file: &RandomAccessInput,
        expected_offset: u64,
        bounds: Range<u64>,
        buffer: &mut Vec<u8>,
    ) -> crate::Result<Option<u64>> {
        let is_unique = |sum: &WeakSum48| self.ambiguous_sums.binary_search(sum).is_err();
        let Some(sum) = get_prefix_sum(self.blocks, block.number).filter(is_unique) else {
            return Ok(None);
        };
        let get_window_end = |start: u64| file.len().min(start + PREFIX_LEN as u64);
        let window = file.read_range(expected_offset..get_window_end(expected_offset), buffer)?;
        if window.len() == PREFIX_LEN && compute_weak_sum(window) == sum {
            return Ok(Some(expected_offset));
        }
        for radius in SEARCH_RADII {
            let first = bounds.start.max(expected_offset.saturating_sub(radius));
            let last = (bounds.end - 1).min(expected_offset + radius);
            let bytes = file.read_range(first..get_window_end(last), buffer)?;
            let nearest = find_weak_sum(bytes, PREFIX_LEN, sum)
                .map(|index| first + index as u64)
                .min_by_key(|offset| offset.abs_diff(expected_offset));
            if nearest.is_some() {
                return Ok(nearest);
            }
        }
        Ok(None)
    }
}

fn get_prefix_sum(blocks: &BlockSet, number: u32) -> Option<WeakSum48> {
    match blocks[number].weak_sum {
        WeakSum::Prefix(sum) => Some(sum),
        WeakSum::None | WeakSum::Whole(_) => None,
    }
}

fn overlaps_hole(range: &Range<u64>, holes: &[Range<u64>]) -> bool {
    let passed_count = holes.partition_point(|hole| hole.end <= range.start);
    holes
        .get(passed_count)
        .is_some_and(|hole| hole.start < range.end)
}

#[cfg(test)]
mod tests {
    use std::io::Cursor;
    use std::path::Path;
    use std::sync::Mutex;

    use super::*;
    use crate::mirror::format::block::BlockDescription;
    use crate::mirror::format::codec::ContentKind;

    const LEN: usize = 200_000;
    const BLOCK_COUNT: usize = 8;

    fn generate_bytes(len: usize) -> Vec<u8> {
        let mut bytes = vec![0; len];
        fastrand::Rng::with_seed(len as u64).fill(&mut bytes);
        bytes
    }

    /// The number and the range of each block of `old` that is tracked in `new`.
    fn track_file(
        old: &[u8],
        new: &RandomAccessInput,
        holes: &[Range<u64>],
    ) -> Vec<(u32, Range<u64>)> {
        let mut blocks = BlockSet::default();
        let starts = (0..).step_by(LEN);
        let old_blocks = Vec::from_iter(old.chunks(LEN).zip(starts).map(|(content, start)| {
            let id = blake3::hash(content).into();
            let description = BlockDescription::from_content(id, ContentKind::File, content);
            OldBlock {
                start,
                len: content.len() as u32,
                number: blocks.find_or_insert(description),
            }
        }));
        let track = Tracker::new(&blocks, &old_blocks)
            .track_blocks(&old_blocks, 0, new, 0..new.len(), holes)
            .unwrap();
        let numbers = track.blocks.iter().map(|block| block.number);
        numbers.zip(track.ranges).collect()
    }

    fn track_numbers(old: &[u8], new: &[u8], holes: &[Range<u64>]) -> Vec<u32> {
        let tracked = track_file(old, &RandomAccessInput::from_bytes(new), holes);
        tracked.into_iter().map(|(number, _)| number).collect()
    }

    #[test]
    fn ranges_follow_insertions_and_deletions() {
        let old = generate_bytes(4 * LEN);
        let mut new = old.clone();
        new.drain(500_000..560_000);
        new.insert(100_000, 1);
        assert_eq!(
            track_file(&old, &RandomAccessInput::from_bytes(&new), &[]),
            [
                (0, 0..200_001),
                (1, 200_001..400_001),
                (2, 400_001..540_001)
            ]
        );
    }

    #[test]
    fn edited_prefix_leaves_both_of_its_blocks_to_the_search() {
        let old = generate_bytes(BLOCK_COUNT * LEN);
        let mut new = old.clone();
        new[3 * LEN + 10] ^= 1;
        assert_eq!(track_numbers(&old, &new, &[]), [0, 1, 4, 5, 6]);
    }

    #[test]
    fn long_insertion_ends_the_track() {
        let old = generate_bytes(BLOCK_COUNT * LEN);
        let new = [&old[..500_000], &generate_bytes(70_000), &old[500_000..]].concat();
        assert_eq!(track_numbers(&old, &new, &[]), [0, 1]);
    }

    #[test]
    fn repeated_prefix_locates_no_block() {
        let mut old = generate_bytes(BLOCK_COUNT * LEN);
        old.copy_within(LEN..LEN + PREFIX_LEN, 5 * LEN);
        assert_eq!(track_numbers(&old, &old, &[]), [2, 3, 6]);
    }

    #[test]
    fn block_with_a_hole_is_left_to_the_search() {
        let old = generate_bytes(BLOCK_COUNT * LEN);
        let holes = [250_000..300_000, 790_000..800_000];
        assert_eq!(track_numbers(&old, &old, &holes), [0, 2, 4, 5, 6]);
    }

    #[test]
    fn input_that_may_be_slow_is_not_read() {
        let old = generate_bytes(BLOCK_COUNT * LEN);
        let reader = Mutex::new(Cursor::new(&old));
        let input = RandomAccessInput::from_reader(Path::new("new"), old.len() as u64, reader);
        assert_eq!(track_file(&old, &input, &[]), []);
    }

    #[test]
    fn truncated_files_are_tracked_up_to_their_last_prefix() {
        let old = generate_bytes(BLOCK_COUNT * LEN);
        assert_eq!(
            track_numbers(&old, &old[..2 * LEN + PREFIX_LEN], &[]),
            [0, 1]
        );
        for extra_len in [0, 1, PREFIX_LEN - 1] {
            assert_eq!(track_numbers(&old, &old[..2 * LEN + extra_len], &[]), [0]);
        }
    }
}
