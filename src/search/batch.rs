//! Collects the matches of each segment, and joins them into one sequence for the input.

use super::boundary::MAX_CHAR_LEN;
use super::finder::Finder;
use super::matches::{Match, MatchMode, ScanOptions};
use super::segments::Segment;

/// The matches in a segment. If they are so dense that their list would be much larger than the
/// segment, the batch has only the first of them.
pub(super) struct MatchBatch {
    matches: Vec<Match>,
    /// The index in the segment at which the next scan resumes.
    next: usize,
}

impl MatchBatch {
    /// Scans `segment` from the start of its body, and returns it with its first batch.
    pub(super) fn scan_segment<'a>(
        finder: &Finder,
        segment: Segment<'a>,
        mode: MatchMode,
    ) -> (Segment<'a>, Self) {
        let batch = Self::scan_from(finder, &segment, segment.body.start, mode);
        (segment, batch)
    }

    fn scan_from(finder: &Finder, segment: &Segment, start: usize, mode: MatchMode) -> Self {
        // Skip the bytes before `start`, so that they are not case-folded again.
        let base = if start == segment.body.start {
            0
        } else {
            start.saturating_sub(MAX_CHAR_LEN)
        };
        let mut matches = Vec::new();
        let starts = start - base..segment.body.end - base;
        let options = ScanOptions {
            mode,
            limit: segment.len() / 4 + 1,
        };
        let next = base + finder.scan(&segment[base..], starts, options, &mut matches);
        if base > 0 {
            for found in &mut matches {
                *found = found.map_offsets(|index| base + index);
            }
        }
        Self { matches, next }
    }
}

/// Joins the matches of independently scanned segments into one sequence.
pub(super) struct BatchJoiner<'a> {
    finder: &'a Finder,
    mode: MatchMode,
    /// The end offset of the last match. It stays 0 unless `mode` is `NonOverlapping`.
    last_match_end: u64,
}

impl<'a> BatchJoiner<'a> {
    pub(super) fn new(finder: &'a Finder, mode: MatchMode) -> Self {
        Self {
            finder,
            mode,
            last_match_end: 0,
        }
    }

    pub(super) fn join(
        &mut self,
        segment: &Segment,
        mut batch: MatchBatch,
    ) -> impl Iterator<Item = Match> {
        if batch
            .matches
            .first()
            .is_some_and(|first| segment.to_offset(first.start) < self.last_match_end)
        {
            // A match from the previous segment overlaps the first of this batch, which may shift
            // all the others, so rescan from its end.
            batch = MatchBatch {
                matches: Vec::new(),
                next: (self.last_match_end - segment.base) as usize,
            };
        }
        let mut matches = batch.matches.into_iter();
        let mut next = batch.next;
        std::iter::from_fn(move || {
            while matches.len() == 0 && next < segment.body.end {
                let batch = MatchBatch::scan_from(self.finder, segment, next, self.mode);
                matches = batch.matches.into_iter();
                next = batch.next;
            }
            let found = matches.next()?;
            if self.mode == MatchMode::NonOverlapping {
                self.last_match_end = segment.to_offset(found.end);
            }
            Some(found)
        })
    }
}
