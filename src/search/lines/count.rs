//! Counts the selected lines from per-segment totals, without a second scan of the text.

use std::ops::ControlFlow;

use memchr::{memchr, memchr_iter, memrchr};

use super::query::{BinaryMode, Query};
use crate::error::Result;
use crate::fs::Input;
use crate::search::matches::{MatchMode, ScanOptions};
use crate::search::segments::{Event, Segment, Segmenter};

/// A file up to this length is scanned one segment per job, so that every thread has work.
const MAX_LEN_FOR_SMALL_JOBS: u64 = 64 << 20;
const SEGMENTS_PER_LARGE_JOB: usize = 8;

/// Returns the number of lines of `input` that `query` selects, up to `query.limit`.
pub fn count_lines(query: &Query, input: Input) -> Result<u64> {
    let mut source = input.open("text")?;
    let path = source.name.clone();
    let is_large = source.len().is_some_and(|len| len > MAX_LEN_FOR_SMALL_JOBS);
    let segmenter = Segmenter {
        finder: query.finder,
        content_kind: query.content_kind(),
        path: &path,
        segments_per_job: if is_large { SEGMENTS_PER_LARGE_JOB } else { 1 },
    };
    let mut totals = RunningTotals::default();
    let mut selected_count = 0;
    let scan = |segment| SegmentCounts::from_segment(query, &segment);
    segmenter.run(source.reader(), &scan, |event| {
        if let Event::Scanned(counts) = event {
            if counts.is_binary && query.binary_mode == BinaryMode::Skip {
                selected_count = 0;
                return Ok(ControlFlow::Break(()));
            }
            totals.add_segment(&counts);
            selected_count = if query.invert {
                totals.count_non_matching_lines()
            } else {
                totals.matching_line_count
            };
        }
        Ok(if selected_count < query.limit {
            ControlFlow::Continue(())
        } else {
            ControlFlow::Break(())
        })
    })?;
    Ok(selected_count.min(query.limit))
}

/// The line counts of the segments consumed so far.
#[derive(Default)]
struct RunningTotals {
    complete_line_count: u64,
    matching_line_count: u64,
    /// Whether the line that continues in the next segment has a match.
    partial_line_matches: bool,
}

impl RunningTotals {
    fn add_segment(&mut self, counts: &SegmentCounts) {
        let is_counted_twice = self.partial_line_matches && counts.first_line_matches;
        self.complete_line_count += counts.complete_line_count;
        self.matching_line_count += counts.matching_line_count - u64::from(is_counted_twice);
        self.partial_line_matches = counts
            .partial_line_matches
            .unwrap_or(self.partial_line_matches || counts.first_line_matches);
    }

    fn count_non_matching_lines(&self) -> u64 {
        self.complete_line_count + u64::from(self.partial_line_matches) - self.matching_line_count
    }
}

/// The line counts of one segment. Its first and last lines may extend into other segments.
struct SegmentCounts {
    /// The lines that end in this segment. Valid only for an inverted query.
    complete_line_count: u64,
    matching_line_count: u64,
    is_binary: bool,
    first_line_matches: bool,
    /// Whether the line that continues in the next segment has a match. `None` if it is also the
    /// first.
    partial_line_matches: Option<bool>,
}

impl SegmentCounts {
    fn from_segment(query: &Query, segment: &Segment) -> Self {
        let mut matches = Vec::new();
        let options = ScanOptions {
            mode: MatchMode::AnyPerLine,
            limit: usize::MAX,
        };
        query
            .finder
            .scan(segment, segment.body.clone(), options, &mut matches);
        if query.has_empty_pattern {
            matches.extend(query.find_empty_matches(segment));
            matches.sort_by_key(|found| found.start);
            matches.dedup_by(|next, previous| {
                memchr(b'\n', &segment[previous.start..next.start]).is_none()
            });
        }
        let body = &segment[segment.body.clone()];
        let start = segment.body.start;
        let first_line_matches = matches
            .first()
            .is_some_and(|first| memchr(b'\n', &segment[start..first.start]).is_none());
        let has_match_after = |index| {
            matches
                .last()
                .is_some_and(|last| last.start > start + index)
        };
        let line_feed_count = if query.invert {
            memchr_iter(b'\n', body).count()
        } else {
            0
        };
        Self {
            complete_line_count: line_feed_count as u64
                + u64::from(segment.ends_without_line_feed()),
            matching_line_count: matches.len() as u64,
            is_binary: segment.is_binary,
            first_line_matches,
            partial_line_matches: if segment.is_last {
                Some(false)
            } else {
                memrchr(b'\n', body).map(has_match_after)
            },
        }
    }
}
