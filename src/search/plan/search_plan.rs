//! Selects and runs the kind of search that the report mode needs for each input.

use super::pattern_set::PatternSet;
use super::results::{InputResult, OccurrenceCounter, Totals};
use crate::error::Result;
use crate::fs::Input;
use crate::search::boundary::Boundary;
use crate::search::files::EntryKind;
use crate::search::finder::Finder;
use crate::search::lines::{
    BinaryMode, OutputOptions, Query, SearchSummary, Sink, count_lines, report_matches,
    select_lines,
};
use crate::search::options::FinderOptions;

/// What a search reports.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ReportMode {
    /// The selected lines, the matches in them, or the offsets of needles.
    Matches,
    /// The number of selected lines or needle matches in each input.
    Count,
    /// The number of occurrences of each pattern in all inputs.
    CountByPattern,
    FilesWithMatches,
    FilesWithoutMatch,
    /// Only whether anything is selected.
    Quiet,
}

pub struct PlanOptions {
    pub finder: FinderOptions,
    pub mode: ReportMode,
    /// Whether the lines without a match are selected.
    pub invert: bool,
    pub binary_mode: BinaryMode,
    /// The maximum number of lines or needle matches to select in each input.
    pub max_count: Option<u64>,
    pub output: OutputOptions,
}

/// The indexed patterns and resolved options, shared by the searches of all inputs.
pub struct SearchPlan {
    finder: Finder,
    has_empty_pattern: bool,
    needle_names: Vec<Vec<u8>>,
    invert: bool,
    binary_mode: BinaryMode,
    /// The maximum number of lines or needle matches to select in each input.
    pub limit: u64,
    pub mode: ReportMode,
    pub output: OutputOptions,
}

impl SearchPlan {
    pub fn new(pattern_set: PatternSet, options: PlanOptions) -> Result<Self> {
        let max_count = options.max_count.unwrap_or(u64::MAX);
        let limit = match options.mode {
            ReportMode::Quiet | ReportMode::FilesWithMatches | ReportMode::FilesWithoutMatch => {
                max_count.min(1)
            }
            ReportMode::Matches | ReportMode::Count | ReportMode::CountByPattern => max_count,
        };
        Ok(Self {
            finder: Finder::with_patterns(pattern_set.patterns, &options.finder)?,
            has_empty_pattern: pattern_set.has_empty_pattern,
            needle_names: pattern_set.needle_names,
            invert: options.invert,
            binary_mode: options.binary_mode,
            limit,
            mode: options.mode,
            output: options.output,
        })
    }

    /// Returns the number of patterns, not counting the empty pattern.
    pub fn pattern_count(&self) -> usize {
        self.finder.patterns().len()
    }

    /// Whether matches are reported by offset, regardless of line boundaries.
    #[inline]
    pub fn has_needles(&self) -> bool {
        !self.needle_names.is_empty()
    }

    /// Returns the name of the needle with the index `pattern`, or else the pattern's bytes.
    #[inline]
    pub fn get_pattern_name(&self, pattern: usize) -> &[u8] {
        let needle_name = self.needle_names.get(pattern).map(Vec::as_slice);
        needle_name
            .or(self.finder.patterns().get(pattern))
            .unwrap_or_default()
    }

    /// Whether `pattern` equals an earlier pattern, under whose index its matches are reported.
    pub fn is_duplicate_pattern(&self, pattern: usize) -> bool {
        let text = self.finder.patterns().get(pattern).unwrap_or_default();
        self.finder
            .find(text)
            .is_some_and(|found| found.pattern != pattern)
    }

    /// Whether no input can produce a selection or any output. In that case grep opens no file.
    pub fn can_skip_inputs(&self) -> bool {
        let selects_nothing = self.finder.patterns().is_empty()
            && if self.has_empty_pattern {
                self.invert && self.finder.boundary_rules.boundary == Boundary::None
            } else {
                !self.invert
            };
        (self.limit == 0 || selects_nothing) && self.mode != ReportMode::FilesWithoutMatch
    }

    /// Returns zeroed totals for the results of this plan.
    pub fn create_totals(&self) -> Totals {
        let mut totals = Totals::default();
        if self.mode == ReportMode::CountByPattern {
            totals.pattern_counts = vec![0; self.pattern_count()];
        }
        totals
    }

    /// Searches `input`, which is of the given `kind`. `sink` is used only for
    /// `ReportMode::Matches`.
    pub fn search_input(
        &self,
        input: Input,
        kind: EntryKind,
        sink: &mut impl Sink,
    ) -> Result<InputResult> {
        let mut result = InputResult::default();
        if self.limit == 0 {
            return Ok(result);
        }
        if self.mode == ReportMode::CountByPattern {
            let mut counter = OccurrenceCounter {
                overlapping: self.output.overlapping,
                occurrences: &mut result.occurrences,
            };
            // Patterns are counted independently, so the match of one must not hide that of
            // another.
            let overlapping = true;
            result.summary.selected_count =
                report_matches(&self.finder, overlapping, self.limit, input, &mut counter)?;
        } else if self.has_needles() {
            result.summary.selected_count = self.search_needles(input, sink)?;
        } else {
            result.summary = self.search_lines(input, kind, sink)?;
        }
        Ok(result)
    }

    fn search_needles(&self, input: Input, sink: &mut impl Sink) -> Result<u64> {
        let overlapping = self.output.overlapping;
        if self.mode == ReportMode::Matches {
            report_matches(&self.finder, overlapping, self.limit, input, sink)
        } else {
            report_matches(&self.finder, overlapping, self.limit, input, &mut ())
        }
    }

    fn search_lines(
        &self,
        input: Input,
        kind: EntryKind,
        sink: &mut impl Sink,
    ) -> Result<SearchSummary> {
        let mut query = Query {
            finder: &self.finder,
            has_empty_pattern: self.has_empty_pattern,
            invert: self.invert,
            limit: self.limit,
            binary_mode: self.binary_mode,
        };
        match self.mode {
            ReportMode::Matches => select_lines(&query, &self.output, input, sink),
            // Standard input must be positioned after the last counted line, and only
            // `select_lines` returns that offset.
            ReportMode::Count if kind == EntryKind::StandardInput && self.limit < u64::MAX => {
                if query.binary_mode == BinaryMode::Suppress {
                    query.binary_mode = BinaryMode::Split;
                }
                select_lines(&query, &OutputOptions::default(), input, &mut ())
            }
            _ => Ok(SearchSummary {
                selected_count: count_lines(&query, input)?,
                ..SearchSummary::default()
            }),
        }
    }
}
