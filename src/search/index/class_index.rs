//! Scans for all length classes at once, and merges their matches in order of offset.

use std::ops::Range;

use super::class_scanner::ClassScanner;
use super::length_class::LengthClass;
use super::trie::Lookup;
use crate::search::boundary::{BoundaryRules, find_next_line};
use crate::search::matches::{Match, MatchMode, ScanOptions};
use crate::search::options::Algorithm;
use crate::search::patterns::Patterns;

pub(super) struct ClassIndex {
    /// In descending order of length, so that the longest match at an offset is found first.
    classes: Vec<LengthClass>,
    boundary_rules: BoundaryRules,
}

impl ClassIndex {
    pub(super) fn new(
        patterns: &Patterns,
        boundary_rules: BoundaryRules,
        algorithm: Algorithm,
    ) -> Self {
        Self {
            classes: LengthClass::build_all(patterns, boundary_rules, algorithm),
            boundary_rules,
        }
    }

    /// Implements `PatternIndex::scan`.
    pub(super) fn scan(
        &self,
        patterns: &Patterns,
        text: &[u8],
        starts: Range<usize>,
        ScanOptions { mode, limit }: ScanOptions,
        matches: &mut Vec<Match>,
    ) -> usize {
        let boundary_rules = self.boundary_rules;
        let mut scanners: Vec<_> = self
            .classes
            .iter()
            .map(|class| ClassScanner::new(class, patterns, text, starts.clone()))
            .collect();
        let lookup = if mode == MatchMode::AnyPerLine && boundary_rules.allows_all_offsets() {
            Lookup::Any
        } else {
            Lookup::Longest
        };
        let mut next = starts.start;
        loop {
            let min_offset = scanners.iter().map(|scanner| scanner.offset).min();
            let Some(start) = min_offset.filter(|&start| start < starts.end) else {
                return next.max(starts.end);
            };
            next = start + 1;
            if boundary_rules.allows_start(text, start) {
                'candidate: for scanner in scanners
                    .iter_mut()
                    .filter(|scanner| scanner.offset == start)
                {
                    let mut next_id = scanner.find_pattern(lookup);
                    while let Some(id) = next_id {
                        let end = start + patterns.by_id(id).len();
                        if boundary_rules.allows_end(text, end) {
                            matches.push(Match {
                                pattern: id as usize,
                                start,
                                end,
                            });
                            next = match mode {
                                MatchMode::Overlapping => next,
                                MatchMode::NonOverlapping => end,
                                MatchMode::AnyPerLine => find_next_line(text, end),
                            };
                            if mode != MatchMode::Overlapping {
                                break 'candidate;
                            }
                        }
                        next_id = scanner.class.trie.find_prefix(id);
                    }
                }
                if matches.len() >= limit {
                    return next;
                }
            }
            for scanner in &mut scanners {
                if scanner.offset < next {
                    scanner.seek(next);
                }
            }
        }
    }
}
