//! The scan of one text for the patterns of one length class.

use std::ops::Range;

use super::automaton::Automaton;
use super::length_class::LengthClass;
use super::prefilter::Candidates;
use super::trie::Lookup;
use crate::search::patterns::{PatternId, Patterns};

/// The allowance of trie steps per byte of text. Typical text needs far fewer.
const STEPS_PER_BYTE: usize = 2;

/// Iterates over the prefilter's candidates, or over the automaton's matches if the trie is too
/// slow.
pub(super) struct ClassScanner<'a> {
    pub(super) class: &'a LengthClass,
    patterns: &'a Patterns,
    text: &'a [u8],
    end: usize,
    candidates: Candidates<'a>,
    /// The next offset at which a pattern may start, or `end`.
    pub(super) offset: usize,
    /// The trie steps taken, plus the allowance for the bytes before the first offset.
    steps: usize,
    automaton_scan: Option<AutomatonScan<'a>>,
}

/// The automaton's matches before the offset `end`, in descending order of offset.
struct AutomatonScan<'a> {
    automaton: &'a Automaton,
    matches: Vec<(usize, PatternId)>,
    end: usize,
}

impl<'a> ClassScanner<'a> {
    pub(super) fn new(
        class: &'a LengthClass,
        patterns: &'a Patterns,
        text: &'a [u8],
        starts: Range<usize>,
    ) -> Self {
        let mut scanner = Self {
            class,
            patterns,
            text,
            end: starts.end,
            candidates: class.prefilter.scan(text),
            offset: starts.start,
            steps: starts.start * STEPS_PER_BYTE,
            automaton_scan: None,
        };
        scanner.seek(starts.start);
        scanner
    }

    /// Advances to the first candidate at or after `min_offset`.
    #[inline(always)]
    pub(super) fn seek(&mut self, min_offset: usize) {
        if self.steps > min_offset * STEPS_PER_BYTE + self.text.len() / 4 {
            self.handle_excess_steps(min_offset);
        }
        let next = match &mut self.automaton_scan {
            None => {
                self.steps += self.class.prefilter_steps;
                self.candidates.find_first(min_offset..self.end)
            }
            Some(automaton_scan) => automaton_scan.find_first(self.text, min_offset..self.end),
        };
        self.offset = next.unwrap_or(self.end);
    }

    #[cold]
    fn handle_excess_steps(&mut self, min_offset: usize) {
        let excess = self.steps - min_offset * STEPS_PER_BYTE;
        self.steps -= excess;
        let automaton = self.class.charge_excess_steps(excess, self.patterns);
        self.automaton_scan = automaton.map(|automaton| AutomatonScan {
            automaton,
            matches: Vec::new(),
            end: min_offset,
        });
    }

    /// Returns a pattern that starts at the current candidate: the longest, unless `lookup` allows
    /// any.
    #[inline(always)]
    pub(super) fn find_pattern(&mut self, lookup: Lookup) -> Option<PatternId> {
        let trie = &self.class.trie;
        match (&self.automaton_scan, &self.candidates) {
            (Some(automaton_scan), _) => automaton_scan.matches.last().map(|&(_, id)| id),
            (None, Candidates::Memmem(..)) => Some(trie.first_pattern()),
            (None, _) => trie.find_pattern(
                self.patterns,
                &self.text[self.offset..],
                lookup,
                &mut self.steps,
            ),
        }
    }
}

impl AutomatonScan<'_> {
    fn find_first(&mut self, text: &[u8], starts: Range<usize>) -> Option<usize> {
        loop {
            match self.matches.last() {
                Some(&(offset, _)) if offset >= starts.start => return Some(offset),
                Some(_) => drop(self.matches.pop()),
                None if self.end.max(starts.start) >= starts.end => return None,
                None => {
                    let remaining = self.end.max(starts.start)..starts.end;
                    self.end = self
                        .automaton
                        .collect_matches(text, remaining, &mut self.matches);
                }
            }
        }
    }
}
