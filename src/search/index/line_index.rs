//! The index for whole-line patterns: one hash lookup per line, regardless of the number of
//! patterns.

use std::hash::BuildHasher;
use std::ops::{Range, RangeInclusive};

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use memchr::memchr;

use super::prefilter::{MAX_WINDOW_LEN, Prefilter};
use crate::search::boundary::{BYTE_ORDER_MARK, find_next_line, is_line_start};
use crate::search::matches::{Match, MatchMode, ScanOptions};
use crate::search::options::Algorithm;
use crate::search::patterns::{PatternId, Patterns};

pub(super) struct LineIndex {
    table: HashTable<PatternId>,
    hasher: RandomState,
    lengths: RangeInclusive<usize>,
    /// If `None`, every line is looked up.
    prefilter: Option<Prefilter>,
}

impl LineIndex {
    pub(super) fn new(patterns: &Patterns, algorithm: Algorithm) -> Self {
        let hasher = RandomState::default();
        let ids = Vec::from_iter(patterns.ids());
        let hash_pattern = |id: &PatternId| hasher.hash_one(patterns.by_id(*id));
        let mut table = HashTable::with_capacity(ids.len());
        for id in &ids {
            let is_duplicate = |other: &PatternId| patterns.by_id(*other) == patterns.by_id(*id);
            table
                .entry(hash_pattern(id), is_duplicate, hash_pattern)
                .or_insert(*id);
        }
        let min_len = patterns.lengths().min().unwrap_or(1);
        let prefilter = match algorithm {
            Algorithm::Auto => Prefilter::for_small_set(patterns, &ids, algorithm),
            Algorithm::RabinKarp => Some(Prefilter::with_rolling_hash(
                patterns,
                &ids,
                min_len.min(MAX_WINDOW_LEN),
            )),
        };
        let lengths = min_len..=patterns.lengths().max().unwrap_or(0);
        Self {
            table,
            hasher,
            lengths,
            prefilter,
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
        let mut candidates = self
            .prefilter
            .as_ref()
            .map(|prefilter| prefilter.scan(text));
        let mut next = starts.start;
        while matches.len() < limit {
            let start = match &mut candidates {
                Some(candidates) => candidates.find_first(next..starts.end),
                None => (next..starts.end).find(|&offset| text[offset] != b'\n'),
            };
            let Some(start) = start else {
                return next.max(starts.end);
            };
            if !is_line_start(text, start) {
                // If `start` is inside a byte-order mark, a match may still start after the mark.
                next = if BYTE_ORDER_MARK[1..].contains(&text[start]) {
                    start + 1
                } else {
                    find_next_line(text, start)
                };
                continue;
            }
            let end = memchr(b'\n', &text[start..]).map_or(text.len(), |len| start + len);
            let line = &text[start..end];
            let previous_count = matches.len();
            // Whether another match in this line may start at `offset`.
            let may_start_at = |offset: usize, matches: &[Match]| {
                matches[previous_count..]
                    .last()
                    .is_none_or(|last| match mode {
                        MatchMode::Overlapping => true,
                        MatchMode::NonOverlapping => last.end <= offset,
                        MatchMode::AnyPerLine => false,
                    })
            };
            self.push_if_pattern(patterns, line, start, matches);
            if let Some(line) = line.strip_suffix(b"\r")
                && may_start_at(start, matches)
            {
                self.push_if_pattern(patterns, line, start, matches);
            }
            let text_start = start + BYTE_ORDER_MARK.len();
            next = if line.starts_with(BYTE_ORDER_MARK) && may_start_at(text_start, matches) {
                text_start
            } else {
                text.len().min(end + 1)
            };
        }
        next
    }

    /// Appends a match to `matches` if `line`, which is at the offset `start`, equals a pattern.
    #[inline(always)]
    fn push_if_pattern(
        &self,
        patterns: &Patterns,
        line: &[u8],
        start: usize,
        matches: &mut Vec<Match>,
    ) {
        if self.lengths.contains(&line.len()) {
            let id = self
                .table
                .find(self.hasher.hash_one(line), |&id| patterns.by_id(id) == line);
            matches.extend(id.map(|&id| Match {
                pattern: id as usize,
                start,
                end: start + line.len(),
            }));
        }
    }
}
