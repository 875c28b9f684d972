//! [`Finder`]: the indexed patterns, and the scan on which every search method is built.

use std::fmt;
use std::ops::Range;

use memchr::memchr;

use super::boundary::{Boundary, BoundaryRules, MAX_CHAR_LEN};
use super::case::{CaseFolding, MAX_SHRINK_FACTOR};
use super::index::PatternIndex;
use super::matches::{Match, ScanOptions};
use super::options::FinderOptions;
use super::patterns::Patterns;
use crate::concurrency::BufferPool;
use crate::error::{Error, Result};

/// A set of patterns, prepared for searching.
///
/// Search time is linear in the text length and the number of matches, in the worst case too. Every
/// match is verified by comparing bytes.
pub struct Finder {
    patterns: Patterns,
    folding: Option<CaseFolding>,
    pub(super) boundary_rules: BoundaryRules,
    index: PatternIndex,
    /// The number of bytes from an offset on that determine which patterns match there.
    pub(super) lookahead_len: usize,
    /// Whether any pattern contains a line feed.
    pub(super) has_multiline_pattern: bool,
    pub(super) buffers: BufferPool,
}

impl Finder {
    /// Indexes `patterns`, which are numbered from 0. If there are none, nothing matches.
    ///
    /// # Errors
    ///
    /// If a pattern is empty, if their total length exceeds [`Patterns::MAX_BYTES`], or if a
    /// pattern contains a line feed and the boundary is [`Boundary::Line`].
    pub fn new(
        patterns: impl IntoIterator<Item: AsRef<[u8]>>,
        options: &FinderOptions,
    ) -> Result<Self> {
        let mut pattern_list = Patterns::default();
        for pattern in patterns {
            pattern_list.push(pattern.as_ref())?;
        }
        Self::with_patterns(pattern_list, options)
    }

    /// Like [`new`](Self::new), but takes a [`Patterns`] list without copying it.
    pub fn with_patterns(patterns: Patterns, options: &FinderOptions) -> Result<Self> {
        let has_multiline_pattern = memchr(b'\n', patterns.bytes()).is_some();
        if has_multiline_pattern && options.boundary == Boundary::Line {
            return Err(Error::invalid_option(
                "a pattern cannot contain a line feed when matching whole lines",
            ));
        }
        let folding = options
            .ignore_case
            .then(|| CaseFolding::new(&patterns, options.algorithm))
            .transpose()?;
        let indexed = select_indexed_patterns(folding.as_ref(), &patterns);
        let is_valid_utf8 = || {
            indexed
                .ids()
                .all(|id| str::from_utf8(indexed.by_id(id)).is_ok())
        };
        let boundary_rules = BoundaryRules {
            boundary: options.boundary,
            whole_characters: options.ignore_case
                && !indexed.bytes().is_ascii()
                && !is_valid_utf8(),
        };
        let index = PatternIndex::new(indexed, boundary_rules, options.algorithm);
        // The boundary check reads the character after a match.
        let mut lookahead_len = indexed.lengths().max().unwrap_or(0) + MAX_CHAR_LEN;
        if options.ignore_case {
            lookahead_len = lookahead_len.saturating_mul(MAX_SHRINK_FACTOR);
        }
        Ok(Self {
            lookahead_len,
            patterns,
            folding,
            boundary_rules,
            index,
            has_multiline_pattern,
            buffers: BufferPool::default(),
        })
    }

    /// Returns the original patterns, without case folding.
    pub fn patterns(&self) -> &Patterns {
        &self.patterns
    }

    /// Appends the matches that start within `starts` to `matches`, until `options.limit` is
    /// reached. Returns the offset at which the next scan resumes.
    ///
    /// `text` must include [`MAX_CHAR_LEN`] bytes before `starts` and `lookahead_len` bytes after
    /// it, except at the start and end of the input.
    pub(super) fn scan(
        &self,
        text: &[u8],
        starts: Range<usize>,
        options: ScanOptions,
        matches: &mut Vec<Match>,
    ) -> usize {
        let patterns = select_indexed_patterns(self.folding.as_ref(), &self.patterns);
        let scan_index = |text: &[u8], starts, matches: &mut Vec<Match>| {
            self.index.scan(patterns, text, starts, options, matches)
        };
        match &self.folding {
            Some(folding) => folding.scan(
                text,
                starts,
                options,
                self.lookahead_len,
                matches,
                scan_index,
            ),
            None => scan_index(text, starts, matches),
        }
    }
}

/// Returns the patterns that the text is compared with: the case-folded ones, or else `original`.
fn select_indexed_patterns<'a>(
    folding: Option<&'a CaseFolding>,
    original: &'a Patterns,
) -> &'a Patterns {
    folding
        .and_then(CaseFolding::folded_patterns)
        .unwrap_or(original)
}

impl fmt::Debug for Finder {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter
            .debug_struct("Finder")
            .field("patterns", &self.patterns.len())
            .finish_non_exhaustive()
    }
}
