//! Prefilters, which find the offsets at which a pattern may start. The caller verifies them.

use std::ops::Range;

use aho_corasick::packed;
use fearless_simd::dispatch;
use memchr::memmem;

use super::dense_filter::{DENSE_MIN_LENS, DenseFilter};
use super::gram_filter::{GramFilter, MIN_LONG_WINDOW_LEN};
use super::gram_scanner::{self, GramScanner};
use super::nibble_filter::NibbleFilter;
use crate::hash::RollingSum;
use crate::hash::filter::Filter;
use crate::hash::polynomial::{Base, Polynomial, RandomBase, Weights};
use crate::hash::scan::{self, Scanner};
use crate::hash::simd;
use crate::search::options::Algorithm;
use crate::search::patterns::{PatternId, Patterns};

/// The maximum length of the hashed pattern prefix. A longer one rejects very few more offsets.
pub(super) const MAX_WINDOW_LEN: usize = gram_scanner::MAX_WINDOW_LEN;
/// Above this many patterns, the packed searcher is the slowest prefilter.
pub(in crate::search) const MAX_PACKED_PATTERNS: usize = 48;
/// Above this many long patterns, sampling their grams is faster than the packed searcher.
const MAX_LONG_PACKED_PATTERNS: usize = 16;
/// Above this many short patterns, looking up their nibbles is faster than the packed searcher.
const MAX_SHORT_PACKED_PATTERNS: usize = 32;
/// Up to this text length, a scalar scan takes less time than initialising the SIMD scanner.
const MAX_SCALAR_TEXT_LEN: usize = 128;

pub(super) enum Prefilter {
    /// A single pattern. Every candidate is a match.
    Memmem(Box<memmem::Finder<'static>>),
    /// The prefixes of up to `MAX_PACKED_PATTERNS` patterns.
    Packed(packed::Searcher),
    /// The set of the patterns' first bytes, for a class that has a one-byte pattern.
    FirstBytes(Box<[bool; 256]>),
    /// The nibbles of a moderate number of short patterns, which are looked up at every offset.
    Nibbles(NibbleFilter),
    /// The grams of short patterns, which are looked up at every offset.
    Dense(DenseFilter),
    /// Samples of the first `window_len` bytes of each pattern.
    Grams(GramFilter),
    /// The hashes of the first `window_len` bytes of each pattern.
    Rolling { filter: Filter, window_len: usize },
}

impl Prefilter {
    /// Chooses the fastest prefilter for the patterns `ids`, which have at least `window_len` bytes.
    pub(super) fn for_class(
        patterns: &Patterns,
        ids: &[PatternId],
        window_len: usize,
        algorithm: Algorithm,
    ) -> Self {
        let build_fallback = || Self::with_rolling_hash(patterns, ids, window_len);
        if algorithm == Algorithm::RabinKarp {
            return build_fallback();
        }
        let members = ids.iter().map(|&id| patterns.by_id(id));
        if ids.len() > MAX_SHORT_PACKED_PATTERNS
            && DENSE_MIN_LENS.contains(&window_len)
            && let Some(filter) = NibbleFilter::new(simd::level(), members.clone())
        {
            return Self::Nibbles(filter);
        }
        if (ids.len() <= MAX_LONG_PACKED_PATTERNS || window_len < MIN_LONG_WINDOW_LEN)
            && let Some(prefilter) = Self::for_small_set(patterns, ids, algorithm)
        {
            return prefilter;
        }
        if window_len == 1 {
            return Self::from_first_bytes(patterns, ids);
        }
        DenseFilter::new(simd::level(), members.clone(), window_len)
            .map(Self::Dense)
            .or_else(|| GramFilter::new(members, window_len).map(Self::Grams))
            .unwrap_or_else(build_fallback)
    }

    /// Returns a prefilter that is faster than the rolling hash, if `ids` is short enough for one.
    pub(super) fn for_small_set(
        patterns: &Patterns,
        ids: &[PatternId],
        algorithm: Algorithm,
    ) -> Option<Self> {
        match ids {
            _ if algorithm == Algorithm::RabinKarp || ids.len() > MAX_PACKED_PATTERNS => None,
            [id] => Some(Self::Memmem(Box::new(
                memmem::Finder::new(patterns.by_id(*id)).into_owned(),
            ))),
            _ => {
                let prefixes = ids
                    .iter()
                    .map(|&id| patterns.by_id(id))
                    .map(|pattern| &pattern[..pattern.len().min(MAX_WINDOW_LEN)]);
                packed::Config::new()
                    .builder()
                    .extend(prefixes)
                    .build()
                    .map(Self::Packed)
            }
        }
    }

    fn from_first_bytes(patterns: &Patterns, ids: &[PatternId]) -> Self {
        let mut first_bytes = Box::new([false; 256]);
        for &id in ids {
            first_bytes[usize::from(patterns.by_id(id)[0])] = true;
        }
        Self::FirstBytes(first_bytes)
    }

    /// Every pattern must have at least `window_len` bytes.
    pub(super) fn with_rolling_hash(
        patterns: &Patterns,
        ids: &[PatternId],
        window_len: usize,
    ) -> Self {
        let weights = Weights::new(RandomBase::instance(), window_len);
        let mut filter = Filter::with_capacity(ids.len());
        dispatch!(simd::level(), _simd => {
            for &id in ids {
                filter.insert(weights.compute_sum(patterns.by_id(id)));
            }
        });
        Self::Rolling { filter, window_len }
    }

    /// Returns the name of the algorithm, for logging.
    pub(super) fn name(&self) -> &'static str {
        match self {
            Self::Memmem(_) => "memmem",
            Self::Packed(_) => "packed SIMD",
            Self::FirstBytes(_) => "first-byte",
            Self::Nibbles(_) => "nibble",
            Self::Dense(_) => "dense gram",
            Self::Grams(_) => "sampled gram",
            Self::Rolling { .. } => "rolling hash",
        }
    }

    pub(super) fn scan<'a>(&'a self, text: &'a [u8]) -> Candidates<'a> {
        match self {
            Self::Memmem(finder) => Candidates::Memmem(finder, text),
            Self::Packed(searcher) => Candidates::Packed(searcher, text),
            Self::FirstBytes(first_bytes) => Candidates::FirstBytes(first_bytes, text),
            Self::Nibbles(filter) => Candidates::Nibbles(GramScanner::new(filter, text)),
            Self::Dense(filter) => Candidates::Dense(GramScanner::new(filter, text)),
            Self::Grams(filter) => Candidates::Grams(GramScanner::new(filter, text)),
            Self::Rolling { filter, window_len } if text.len() <= MAX_SCALAR_TEXT_LEN => {
                let sum = text.get(..*window_len).map(Polynomial::new);
                Candidates::Scalar(ScalarScanner {
                    filter,
                    text,
                    window_len: *window_len,
                    offset: 0,
                    sum,
                })
            }
            Self::Rolling { filter, window_len } => {
                let prefilter = scan::SumFilter::Filter(filter);
                Candidates::Rolling(Scanner::new(
                    simd::level(),
                    text,
                    *window_len,
                    prefilter,
                    false,
                ))
            }
        }
    }
}

/// The state of a prefilter's scan of one text.
pub(super) enum Candidates<'a> {
    Memmem(&'a memmem::Finder<'static>, &'a [u8]),
    Packed(&'a packed::Searcher, &'a [u8]),
    FirstBytes(&'a [bool; 256], &'a [u8]),
    Nibbles(GramScanner<'a, NibbleFilter>),
    Dense(GramScanner<'a, DenseFilter>),
    Grams(GramScanner<'a, GramFilter>),
    Scalar(ScalarScanner<'a>),
    Rolling(Scanner<'a, Polynomial<RandomBase>>),
}

impl Candidates<'_> {
    /// Returns the first candidate within `starts`. Between calls, `starts.start` must not decrease
    /// and `starts.end` must not change.
    #[inline(always)]
    pub(super) fn find_first(&mut self, starts: Range<usize>) -> Option<usize> {
        let compute_span =
            |text: &[u8], len: usize| starts.start..text.len().min(starts.end + len - 1);
        match self {
            _ if starts.is_empty() => None,
            Self::Memmem(finder, text) => {
                let found = finder.find(&text[compute_span(text, finder.needle().len())]);
                found.map(|offset| starts.start + offset)
            }
            Self::Packed(searcher, text) => {
                let found = searcher.find_in(*text, compute_span(text, MAX_WINDOW_LEN).into());
                found
                    .map(|prefix| prefix.start())
                    .filter(|&offset| offset < starts.end)
            }
            Self::FirstBytes(first_bytes, text) => {
                let found = text[starts.clone()]
                    .iter()
                    .position(|&byte| first_bytes[usize::from(byte)]);
                found.map(|offset| starts.start + offset)
            }
            Self::Nibbles(scanner) => scanner.find_first(starts),
            Self::Dense(scanner) => scanner.find_first(starts),
            Self::Grams(scanner) => scanner.find_first(starts),
            Self::Scalar(scanner) => scanner.find_first(starts),
            Self::Rolling(scanner) => scanner.find(starts).map(|hit| hit.start),
        }
    }
}

/// Rolls the hash one byte at a time.
pub(super) struct ScalarScanner<'a> {
    filter: &'a Filter,
    text: &'a [u8],
    window_len: usize,
    offset: usize,
    /// The hash of the window at `offset`, or `None` if that window extends past the end of the
    /// text.
    sum: Option<Polynomial<RandomBase>>,
}

impl ScalarScanner<'_> {
    fn find_first(&mut self, starts: Range<usize>) -> Option<usize> {
        let mut sum = self.sum.take()?;
        for offset in self.offset..starts.end {
            if offset >= starts.start && self.filter.contains(sum.value() as u32) {
                self.offset = offset;
                self.sum = Some(sum);
                return Some(offset);
            }
            sum.roll(self.text[offset], *self.text.get(offset + self.window_len)?);
        }
        None
    }
}
