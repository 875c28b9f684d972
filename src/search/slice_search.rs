//! The methods of [`Finder`] that search a slice on the calling thread.

use std::iter::FusedIterator;

use super::boundary::MAX_CHAR_LEN;
use super::finder::Finder;
use super::matches::{Match, MatchMode, ScanOptions};

/// A slice is scanned in blocks of increasing length, so that an early match is found quickly.
const MIN_BLOCK_LEN: usize = 1 << 10;
const MAX_BLOCK_LEN: usize = 64 << 10;

impl Finder {
    /// Returns the leftmost match. If several start at that offset, returns the longest.
    pub fn find(&self, text: &(impl AsRef<[u8]> + ?Sized)) -> Option<Match> {
        let mut matches = self.find_all(text);
        matches.options.limit = 1;
        matches.next()
    }

    /// Returns the non-overlapping leftmost-longest matches, in order.
    pub fn find_all<'a>(&'a self, text: &'a (impl AsRef<[u8]> + ?Sized)) -> Matches<'a> {
        Matches {
            finder: self,
            text: text.as_ref(),
            options: ScanOptions {
                mode: MatchMode::NonOverlapping,
                limit: MAX_BLOCK_LEN.max(self.lookahead_len),
            },
            next: 0,
            pending: Vec::new(),
        }
    }

    /// Returns every occurrence of every pattern, sorted by start offset and then by descending
    /// length.
    pub fn find_overlapping<'a>(&'a self, text: &'a (impl AsRef<[u8]> + ?Sized)) -> Matches<'a> {
        let mut matches = self.find_all(text);
        matches.options.mode = MatchMode::Overlapping;
        matches
    }
}

/// The matches in a slice, from [`Finder::find_all`] or [`Finder::find_overlapping`].
#[must_use]
pub struct Matches<'a> {
    finder: &'a Finder,
    text: &'a [u8],
    options: ScanOptions,
    /// The offset at which the next scan resumes.
    next: usize,
    /// The matches not yet returned, in reverse order.
    pending: Vec<Match>,
}

impl Matches<'_> {
    fn scan_block(&mut self) {
        let len = self.text.len();
        let lookahead_len = self.finder.lookahead_len;
        let end = len.min(
            self.next
                + self
                    .next
                    .clamp(MIN_BLOCK_LEN, MAX_BLOCK_LEN)
                    .max(lookahead_len),
        );
        let base = self.next.saturating_sub(MAX_CHAR_LEN);
        let block = &self.text[base..len.min(end + lookahead_len)];
        let starts = self.next - base..end - base;
        self.next = base
            + self
                .finder
                .scan(block, starts, self.options, &mut self.pending);
        self.pending.reverse();
        for found in &mut self.pending {
            *found = found.map_offsets(|offset| base + offset);
        }
    }
}

impl Iterator for Matches<'_> {
    type Item = Match;

    fn next(&mut self) -> Option<Match> {
        while self.pending.is_empty() && self.next < self.text.len() {
            self.scan_block();
        }
        self.pending.pop()
    }
}

impl FusedIterator for Matches<'_> {}
