//! The parameters and the result of a line search.

use memchr::memchr;

use crate::search::boundary::BoundaryRules;
use crate::search::finder::Finder;
use crate::search::matches::Match;
use crate::search::segments::{ContentKind, Segment};

/// The value of `Match::pattern` for a match of the empty pattern.
pub(super) const EMPTY_PATTERN: usize = usize::MAX;

/// Defines which lines are selected.
#[derive(Clone, Copy)]
pub struct Query<'a> {
    /// Its patterns must not contain a line feed.
    pub finder: &'a Finder,
    /// Whether the patterns include the empty string, which `Finder` does not accept.
    pub has_empty_pattern: bool,
    /// Whether the lines without a match are selected.
    pub invert: bool,
    /// The maximum number of lines to select.
    pub limit: u64,
    pub binary_mode: BinaryMode,
}

/// How NUL bytes in the input are handled.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum BinaryMode {
    /// A NUL terminates a line.
    Split,
    /// A NUL terminates a line, and output is suppressed from its segment on.
    Suppress,
    /// An input with a NUL has no selected lines.
    Skip,
    /// A NUL is an ordinary byte.
    Text,
}

/// Defines what the sink receives for the selected lines.
#[derive(Clone, Copy, Default)]
pub struct OutputOptions {
    /// Whether whole lines are emitted, including the text between matches.
    pub whole_lines: bool,
    /// Whether each match is delimited by `Sink::begin_match` and `Sink::end_match`.
    pub marks_matches: bool,
    /// Whether overlapping matches are reported.
    pub overlapping: bool,
    /// Whether `Line::number` is computed.
    pub line_numbers: bool,
    /// The number of context lines before each selected line.
    pub before_context: u64,
    /// The number of context lines after each selected line.
    pub after_context: u64,
}

/// The result of searching one input.
#[derive(Clone, Copy, Default)]
pub struct SearchSummary {
    pub selected_count: u64,
    /// Whether a selected line was suppressed because the input is binary.
    pub is_suppressed: bool,
    /// The offset after the last selected line, if the search stopped at `Query::limit`.
    pub stop_offset: Option<u64>,
}

impl Query<'_> {
    pub(super) fn content_kind(&self) -> ContentKind {
        if self.binary_mode == BinaryMode::Text {
            ContentKind::Lines
        } else {
            ContentKind::LinesOrBinary
        }
    }

    /// Returns the first match of the empty pattern in each line of `segment`.
    pub(super) fn find_empty_matches(&self, segment: &Segment) -> impl Iterator<Item = Match> {
        let rules = BoundaryRules {
            whole_characters: true,
            ..self.finder.boundary_rules
        };
        let end = segment.body.end + usize::from(segment.ends_without_line_feed());
        let mut next = if self.has_empty_pattern {
            segment.body.start
        } else {
            end
        };
        std::iter::from_fn(move || {
            let index = (next..end).find(|&index| {
                rules.allows_start(segment, index) && rules.allows_end(segment, index)
            })?;
            next = memchr(b'\n', &segment[index..]).map_or(end, |len| index + len + 1);
            Some(Match {
                pattern: EMPTY_PATTERN,
                start: index,
                end: index,
            })
        })
    }
}
