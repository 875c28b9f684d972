//! The data structures that find patterns in a text. Case folding is applied by the caller.

mod automaton;
mod class_index;
mod class_scanner;
mod dense_filter;
mod gram_filter;
mod gram_scanner;
mod length_class;
mod line_index;
mod nibble_buckets;
mod nibble_filter;
mod prefilter;
mod prefix_set;
mod trie;

use std::ops::Range;

use class_index::ClassIndex;
use line_index::LineIndex;
pub(super) use prefilter::MAX_PACKED_PATTERNS;

use super::boundary::{Boundary, BoundaryRules};
use super::matches::{Match, ScanOptions};
use super::options::Algorithm;
use super::patterns::Patterns;

/// An index of a pattern list. It stores ids only, so each call takes the list as a parameter.
pub(super) struct PatternIndex(IndexKind);

enum IndexKind {
    Classes(ClassIndex),
    Lines(LineIndex),
}

impl PatternIndex {
    pub(super) fn new(
        patterns: &Patterns,
        boundary_rules: BoundaryRules,
        algorithm: Algorithm,
    ) -> Self {
        Self(match boundary_rules.boundary {
            Boundary::Line => IndexKind::Lines(LineIndex::new(patterns, algorithm)),
            _ => IndexKind::Classes(ClassIndex::new(patterns, boundary_rules, algorithm)),
        })
    }

    /// Appends the matches that start within `starts` to `matches`, until `options.limit` is
    /// reached. Returns the offset at which the next scan resumes.
    #[inline]
    pub(super) fn scan(
        &self,
        patterns: &Patterns,
        text: &[u8],
        starts: Range<usize>,
        options: ScanOptions,
        matches: &mut Vec<Match>,
    ) -> usize {
        match &self.0 {
            IndexKind::Classes(index) => index.scan(patterns, text, starts, options, matches),
            IndexKind::Lines(index) => index.scan(patterns, text, starts, options, matches),
        }
    }
}
