//! Finds the position in a file's previous version where no block's prefix shows it.
//!
//! A database that is compacted has an edit in every page, and its pages may have moved too. The
//! aligner then reads one old block, and searches the file for short samples of it.

use std::ops::Range;

use memchr::memmem;

use super::tracker::OldBlock;
use crate::concurrency::Buffer;
use crate::fs::RandomAccessInput;
use crate::mirror::format::block::BLOCK_LEN;

/// A probe tries these of the upcoming old blocks in turn. It searches as far around each as that
/// lies ahead, so the last one limits the shift that is found to about 16 MiB.
const LOOK_AHEAD_COUNTS: [usize; 4] = [0, 4, 12, 32];
const SAMPLE_COUNT: usize = 8;
const SAMPLE_LEN: usize = 32;
/// This many samples must have shifts within [`MAX_SHIFT_SPREAD`] of each other.
const MIN_AGREEING_COUNT: usize = 3;
const MAX_SHIFT_SPREAD: i64 = 32 << 10;
/// After a smaller correction, probes become less frequent.
const MAX_SMALL_CORRECTION: u64 = 8 << 10;
/// The limit of the number of regions between two successful probes.
const MAX_INTERVAL: usize = 16;
/// The interval grows by this factor after a failure, so data that is all new costs few probes.
const BACKOFF_FACTOR: usize = 8;

/// The data that a probe reads.
pub(super) struct AlignerInput<'a> {
    pub(super) file: &'a RandomAccessInput<'a>,
    /// Returns about the content of an old block, or `None` if that is not worth reading.
    pub(super) read_block: &'a dyn Fn(OldBlock) -> Option<Buffer>,
}

#[derive(Default)]
pub(super) struct Aligner {
    /// The number of regions from the last probe to the next.
    interval: usize,
    /// The number of regions since the last probe.
    region_count: usize,
}

impl Aligner {
    /// Returns the offset in the previous version that corresponds to `position` in the file.
    /// `old_offset` is the current estimate, and `upcoming` are the old blocks from there on. It is
    /// called once for each region, and probes for only some.
    pub(super) fn correct_offset(
        &mut self,
        input: &AlignerInput,
        position: u64,
        old_offset: u64,
        upcoming: &[OldBlock],
    ) -> u64 {
        self.region_count += 1;
        if self.region_count < self.interval {
            return old_offset;
        }
        let estimated_shift = position.wrapping_sub(old_offset).cast_signed();
        let mut has_probed = false;
        for look_ahead in LOOK_AHEAD_COUNTS {
            let Some(&block) = upcoming.get(look_ahead) else {
                break;
            };
            let Some(content) = (input.read_block)(block) else {
                continue;
            };
            has_probed = true;
            let radius = ((look_ahead + 1) * BLOCK_LEN) as u64;
            let to_file_offset = |offset: u64| {
                let shifted = offset.saturating_add_signed(estimated_shift);
                shifted.min(input.file.len())
            };
            let range = to_file_offset(block.start).saturating_sub(radius)
                ..to_file_offset(block.end() + radius);
            if let Some(start) = locate_content(input.file, range, &content) {
                let distance = (position as i64).saturating_sub(start);
                let corrected = block.start.saturating_add_signed(distance);
                let interval = if corrected.abs_diff(old_offset) <= MAX_SMALL_CORRECTION {
                    self.interval.saturating_mul(2)
                } else {
                    self.interval / 2
                };
                self.restart_interval(interval.clamp(1 + look_ahead / 4, MAX_INTERVAL));
                return corrected;
            }
        }
        if has_probed {
            self.restart_interval(self.interval.max(1).saturating_mul(BACKOFF_FACTOR));
        }
        old_offset
    }

    fn restart_interval(&mut self, interval: usize) {
        self.interval = interval;
        self.region_count = 0;
    }
}

/// The offset at which `content` would start in `file`, according to its samples that occur exactly
/// once in `range`. A read error is left for the chunker to report.
fn locate_content(file: &RandomAccessInput, range: Range<u64>, content: &[u8]) -> Option<i64> {
    let mut buffer = Vec::new();
    let bytes = file.read_range(range.clone(), &mut buffer).ok()?;
    // An odd distance avoids the same field of each page.
    let distance = (content.len() / (SAMPLE_COUNT + 1)) | 1;
    let locate_sample = |sample_index: usize| {
        let index = (sample_index + 1) * distance;
        let mut hits = memmem::find_iter(bytes, content.get(index..index + SAMPLE_LEN)?);
        let offset = range.start + hits.next()? as u64;
        hits.next()
            .is_none()
            .then_some(offset as i64 - index as i64)
    };
    let mut starts = Vec::from_iter((0..SAMPLE_COUNT).filter_map(locate_sample));
    starts.sort_unstable();
    let get_spread = |group: &&[i64]| group[group.len() - 1] - group[0];
    let closest_group = starts.windows(MIN_AGREEING_COUNT).min_by_key(get_spread)?;
    (get_spread(&closest_group) <= MAX_SHIFT_SPREAD).then(|| closest_group[MIN_AGREEING_COUNT / 2])
}
