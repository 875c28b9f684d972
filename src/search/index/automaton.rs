//! Aho–Corasick on the reversed patterns: the fallback for texts that nearly match at every offset.
//!
//! A right-to-left scan yields the longest pattern that starts at each offset, in amortised
//! constant time per byte. A left-to-right automaton would have to rescan bytes after each match.

use std::collections::VecDeque;
use std::ops::Range;

use crate::search::patterns::{PatternId, Patterns};

const ROOT: u32 = 0;
const NO_PATTERN: PatternId = PatternId::MAX;
/// The minimum number of start offsets that one call of `collect_matches` covers.
const MIN_BLOCK_LEN: usize = 16 << 10;

/// Each state is a suffix of a pattern. States are numbered breadth first, so siblings are
/// adjacent.
pub(super) struct Automaton {
    states: Vec<State>,
    /// The first byte of each state.
    bytes: Vec<u8>,
    max_pattern_len: usize,
}

struct State {
    /// The children are the states from this index up to the next state's `first_child`.
    first_child: u32,
    /// The longest state that is a proper prefix of this state.
    failure_link: u32,
    /// The longest pattern that is a prefix of this state, or `NO_PATTERN`.
    pattern: PatternId,
}

impl Automaton {
    pub(super) fn new(patterns: &Patterns, mut ids: Vec<PatternId>) -> Self {
        let reverse_bytes = |id: PatternId| patterns.by_id(id).iter().rev();
        // The sort is stable, so the duplicate with the lowest id stays first.
        ids.sort_by(|&left, &right| reverse_bytes(left).cmp(reverse_bytes(right)));
        let root = State {
            first_child: 0,
            failure_link: ROOT,
            pattern: NO_PATTERN,
        };
        let mut automaton = Self {
            states: vec![root],
            bytes: vec![0],
            max_pattern_len: 0,
        };
        let mut queue = VecDeque::from([(0, &ids[..])]);
        let mut state = 0;
        while let Some((len, ids)) = queue.pop_front() {
            automaton.max_pattern_len = len;
            automaton.states[state].first_child = automaton.states.len() as u32;
            let get_byte = |id: PatternId| reverse_bytes(id).nth(len).copied();
            for ids in ids.chunk_by(|&left, &right| get_byte(left) == get_byte(right)) {
                if let Some(byte) = get_byte(ids[0]) {
                    let complete_pattern =
                        Some(ids[0]).filter(|&id| patterns.by_id(id).len() == len + 1);
                    automaton.add_child(state, byte, complete_pattern);
                    queue.push_back((len + 1, ids));
                }
            }
            state += 1;
        }
        let first_child = automaton.states.len() as u32;
        automaton.states.push(State {
            first_child,
            failure_link: ROOT,
            pattern: NO_PATTERN,
        });
        automaton
    }

    fn add_child(&mut self, parent: usize, byte: u8, complete_pattern: Option<PatternId>) {
        let failure_link = match parent as u32 {
            ROOT => ROOT,
            _ => self.find_next_state(self.states[parent].failure_link, byte),
        };
        let pattern = complete_pattern.unwrap_or(self.states[failure_link as usize].pattern);
        self.states.push(State {
            first_child: 0,
            failure_link,
            pattern,
        });
        self.bytes.push(byte);
    }

    #[inline(always)]
    fn find_next_state(&self, mut state: u32, byte: u8) -> u32 {
        loop {
            let pair = &self.states[state as usize..][..2];
            let children = &self.bytes[pair[0].first_child as usize..pair[1].first_child as usize];
            if let Some(child) = children.iter().position(|&first| first == byte) {
                return pair[0].first_child + child as u32;
            }
            if state == ROOT {
                return ROOT;
            }
            state = pair[0].failure_link;
        }
    }

    /// Appends the longest pattern at each offset in a prefix of `starts` to `matches`, in
    /// descending order of offset. Returns the end of that prefix.
    pub(super) fn collect_matches(
        &self,
        text: &[u8],
        starts: Range<usize>,
        matches: &mut Vec<(usize, PatternId)>,
    ) -> usize {
        // The block is long enough to amortise the `max_pattern_len` bytes scanned beyond its end.
        let end = starts
            .end
            .min(starts.start + self.max_pattern_len.max(MIN_BLOCK_LEN));
        let mut state = ROOT;
        for offset in (starts.start..text.len().min(end + self.max_pattern_len)).rev() {
            state = self.find_next_state(state, text[offset]);
            let pattern = self.states[state as usize].pattern;
            if pattern != NO_PATTERN && offset < end {
                matches.push((offset, pattern));
            }
        }
        end
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn collects_the_longest_pattern_at_each_offset() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let mut generate_word =
                |max_len| -> Vec<u8> { (0..rng.usize(1..max_len)).map(|_| rng.u8(..3)).collect() };
            let mut patterns = Patterns::default();
            for _ in 0..12 {
                patterns.push(&generate_word(7)).unwrap();
            }
            let text = generate_word(200);
            let find_longest = |offset: usize| {
                let matches = patterns
                    .ids()
                    .rev()
                    .filter(|&id| text[offset..].starts_with(patterns.by_id(id)));
                matches
                    .max_by_key(|&id| patterns.by_id(id).len())
                    .map(|id| (offset, id))
            };
            let starts = text.len() / 4..text.len() / 2;
            let mut matches = Vec::new();
            Automaton::new(&patterns, patterns.ids().collect()).collect_matches(
                &text,
                starts.clone(),
                &mut matches,
            );
            assert_eq!(
                matches,
                starts.rev().filter_map(find_longest).collect::<Vec<_>>()
            );
        }
    }
}
