//! The result of searching one input, and the totals over all inputs.

use foldhash::HashMap;

use crate::search::lines::{SearchSummary, Sink};
use crate::search::matches::Match;

#[derive(Default)]
pub struct InputResult {
    pub summary: SearchSummary,
    /// By pattern index. Empty unless the mode is `ReportMode::CountByPattern`.
    pub(super) occurrences: HashMap<usize, Occurrences>,
}

impl InputResult {
    /// Estimates the heap memory of this result, in bytes.
    #[inline]
    pub fn estimate_heap_size(&self) -> usize {
        self.occurrences.len() * size_of::<(usize, Occurrences)>()
    }
}

#[derive(Default)]
pub(super) struct Occurrences {
    count: u64,
    /// The end offset of the last counted occurrence.
    last_end: u64,
}

/// A sink that counts the occurrences of each pattern.
pub(super) struct OccurrenceCounter<'a> {
    /// Whether overlapping occurrences of one pattern are all counted.
    pub(super) overlapping: bool,
    pub(super) occurrences: &'a mut HashMap<usize, Occurrences>,
}

impl Sink for OccurrenceCounter<'_> {
    #[inline]
    fn begin_match(&mut self, found: Match<u64>) {
        let occurrences = self.occurrences.entry(found.pattern).or_default();
        if self.overlapping || found.start >= occurrences.last_end {
            occurrences.count += 1;
            occurrences.last_end = found.end;
        }
    }
}

#[derive(Default)]
pub struct Totals {
    pub file_count: u64,
    /// The number of files with a selected line or match.
    pub selected_file_count: u64,
    pub selected_count: u64,
    /// The occurrences of each pattern. Empty unless the mode is `ReportMode::CountByPattern`.
    pub pattern_counts: Vec<u64>,
}

impl Totals {
    #[inline]
    pub fn add_result(&mut self, result: &InputResult) {
        self.file_count += 1;
        self.selected_file_count += u64::from(result.summary.selected_count > 0);
        self.selected_count += result.summary.selected_count;
        for (&pattern, occurrences) in &result.occurrences {
            self.pattern_counts[pattern] += occurrences.count;
        }
    }
}
