//! Finds the matches that the modelled compressor finds.
//!
//! [`Matcher::walk_own_chain`] defines the result of a search. [`Matcher::walk_sparse_chains`]
//! reaches the same result in fewer steps.

use super::block::{MAX_DISTANCE, MAX_MATCH_LEN, MIN_MATCH_LEN, Token};
use super::chains::{Chains, load_word};
use super::model::{HashFunction, MAX_DEPTH, Model, ModelFlags};
use crate::hash::runs::count_common_prefix;

/// The number of positions that are inserted ahead of a search if the model skips none.
const BATCH_LEN: usize = 2048;
const TRIPLE_HASH_BITS: usize = 15;
/// A shallower search gains nothing from sparser chains.
const MIN_SPARSE_DEPTH: usize = 32;

/// Finds matches in `text`, whose positions fit in 31 bits.
pub(super) struct Matcher<'a> {
    text: &'a [u8],
    model: Model,
    chains: Chains<'a>,
    triple_chains: Option<Chains<'a>>,
    /// No earlier position is a candidate.
    first_position: usize,
    /// The first position that is neither inserted nor skipped.
    cursor: usize,
}

impl<'a> Matcher<'a> {
    /// `text` starts with the plain text if `is_start`.
    pub(super) fn new(text: &'a [u8], model: &Model, is_start: bool) -> Self {
        let first_position = usize::from(is_start && model.flags.contains(ModelFlags::SKIP_FIRST));
        let has_ordinals = model.is_inserting_all() && model.depth >= MIN_SPARSE_DEPTH;
        Self {
            text,
            model: *model,
            chains: Chains::new(text, model.hash_function, model.hash_bits, has_ordinals),
            triple_chains: (model.flags.contains(ModelFlags::TRIPLE_TABLE))
                .then(|| Chains::new(text, HashFunction::MultiplyTriple, TRIPLE_HASH_BITS, false)),
            first_position,
            cursor: first_position,
        }
    }

    /// Keeps the tables for the next matcher of this thread.
    pub(super) fn recycle(self) {
        if let Some(chains) = self.triple_chains {
            chains.recycle();
        }
        self.chains.recycle();
    }

    /// Inserts the positions up to `position`. If the model skips none, that includes every
    /// position of a match there.
    #[inline]
    fn insert_through(&mut self, position: usize) {
        if !self.model.is_inserting_all() {
            self.insert_until(position + 1);
        } else if self.cursor < position + MAX_MATCH_LEN {
            self.insert_until(self.text.len().min(position + BATCH_LEN));
        }
    }

    #[inline]
    fn insert_until(&mut self, end: usize) {
        if end > self.cursor {
            self.chains.insert(self.cursor..end);
            if let Some(chains) = &mut self.triple_chains {
                chains.insert(self.cursor..end);
            }
            self.cursor = end;
        }
    }

    /// Skips the positions inside `token`, at `position`, that the model does not insert.
    #[inline]
    pub(super) fn skip_token(&mut self, position: usize, token: Token) {
        if token.len() > self.model.max_insert_len {
            self.insert_until(position + 1);
            let tail_len = usize::from(self.model.flags.contains(ModelFlags::INSERT_LAST));
            self.cursor = self.cursor.max(position + token.len() - tail_len);
        }
    }

    /// Returns the nearest of the longest matches at `position` among `depth` candidates, if it has
    /// `min_len` to `max_len` bytes, and a literal otherwise.
    #[inline]
    pub(super) fn find_match(
        &mut self,
        position: usize,
        min_len: usize,
        max_len: usize,
        depth: usize,
    ) -> Token {
        if max_len < min_len {
            return Token::LITERAL;
        }
        self.insert_through(position);
        let mut best = Token::LITERAL;
        if self.chains.get_link(position) <= self.model.max_distance {
            let search = Search {
                text: self.text,
                position,
                min_len,
                max_len,
                nice_len: self.model.nice_len.min(max_len),
                best,
            };
            best = (self.walk_sparse_chains(search, depth))
                .unwrap_or_else(|| self.walk_own_chain(search, depth));
        }
        if let Some(chains) = &self.triple_chains
            && min_len == MIN_MATCH_LEN
            && best.len() <= MIN_MATCH_LEN
            && let distance = chains.get_link(position)
            && distance < self.model.max_distance
            && self.text[position - distance..][..min_len] == self.text[position..][..min_len]
        {
            return Token::new(MIN_MATCH_LEN, distance);
        }
        best
    }

    #[inline]
    fn walk_own_chain(&self, mut search: Search, depth: usize) -> Token {
        let mut distance = self.chains.get_link(search.position);
        for _ in 0..depth {
            if let Some(token) = search.compare(distance)
                && search.accept(token)
            {
                break;
            }
            distance += self.chains.get_link(search.position - distance);
            if distance >= self.model.max_distance {
                break;
            }
        }
        search.best
    }

    /// A match of `min_len` bytes has its distance in the chain of every position that it covers
    /// with a whole hash. This walks the chain whose first link is longest, which is probably the
    /// sparsest, and checks the depth only of a better match. Gives up after `depth` steps.
    #[inline]
    fn walk_sparse_chains(&self, mut search: Search, depth: usize) -> Option<Token> {
        if !self.chains.has_ordinals() {
            return None;
        }
        let position = search.position;
        let max_distance = self.model.max_distance.min(position - self.first_position);
        let hashed_len = self.model.hash_function.get_input_len();
        // The longest first link in the high half, and the offset of its position in the low half.
        let mut anchor_key = self.chains.get_link(position) << 16;
        let mut anchor = position;
        let mut next_offset = 1;
        let mut distance = anchor_key >> 16;
        let mut step_count = 0;
        loop {
            while next_offset + hashed_len <= search.min_len {
                let link = self.chains.get_link(position + next_offset);
                anchor_key = anchor_key.max(link << 16 | next_offset);
                next_offset += 1;
            }
            if anchor != position + anchor_key % (1 << 16) {
                anchor = position + anchor_key % (1 << 16);
                distance = anchor_key >> 16;
            }
            let token = loop {
                if distance > max_distance {
                    return Some(search.best);
                }
                if step_count == depth {
                    return None;
                }
                step_count += 1;
                let token = search.compare(distance);
                distance += self.chains.get_link(anchor - distance);
                if let Some(token) = token {
                    break token;
                }
            };
            let link_count = self
                .chains
                .count_links(position, position - token.distance());
            let is_too_far = token.distance() == self.model.max_distance && link_count > 1;
            if link_count > depth || is_too_far || search.accept(token) {
                return Some(search.best);
            }
        }
    }

    /// Returns the distances, ascending, of the matches of `len` bytes or more at `position` among
    /// [`MAX_DEPTH`] candidates.
    pub(super) fn list_distances(
        &mut self,
        position: usize,
        len: usize,
    ) -> impl Iterator<Item = usize> {
        self.insert_through(position);
        let chains = match &self.triple_chains {
            Some(chains) if len == MIN_MATCH_LEN => chains,
            _ => &self.chains,
        };
        let search = Search {
            text: self.text,
            position,
            min_len: len,
            max_len: len,
            nice_len: len,
            best: Token::LITERAL,
        };
        (0..MAX_DEPTH)
            .scan(0, move |distance, _| {
                *distance += chains.get_link(position - *distance);
                (*distance <= MAX_DISTANCE).then_some(*distance)
            })
            .filter(move |&distance| search.compare(distance).is_some())
    }
}

/// The state of the search for a match at `position`.
#[derive(Clone, Copy)]
struct Search<'a> {
    text: &'a [u8],
    position: usize,
    /// The length that a match needs to replace `best`.
    min_len: usize,
    max_len: usize,
    nice_len: usize,
    best: Token,
}

impl Search<'_> {
    /// Returns the match at `distance` if it has `min_len` bytes or more.
    #[inline(always)]
    fn compare(&self, distance: usize) -> Option<Token> {
        // Most candidates already differ in the last bytes that are required.
        let probe = self.position + self.min_len.saturating_sub(4);
        let mask = if self.min_len < 4 { 0xff_ffff } else { !0 };
        if (load_word(self.text, probe - distance) ^ load_word(self.text, probe)) & mask != 0 {
            return None;
        }
        let target = &self.text[self.position..][..self.max_len];
        let len = count_common_prefix(&self.text[self.position - distance..], target);
        (len >= self.min_len).then(|| Token::new(len, distance))
    }

    /// Makes `token` the best match, and returns whether that ends the search.
    #[inline]
    fn accept(&mut self, token: Token) -> bool {
        self.best = token;
        self.min_len = token.len() + 1;
        token.len() >= self.nice_len
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::transform::deflate::test_data::generate_text;

    #[test]
    fn sparse_chains_give_the_result_of_the_own_chain() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..24 {
            let letter_count = rng.u8(1..20);
            let text = generate_text(&mut rng, 80_000, letter_count);
            let model = Model {
                hash_function: [HashFunction::Shift, HashFunction::Chromium][rng.usize(..2)],
                hash_bits: rng.usize(8..=17),
                max_distance: [40, 1000, MAX_DISTANCE][rng.usize(..3)],
                nice_len: rng.usize(..=MAX_MATCH_LEN),
                ..Model::from_zlib_level(6)
            };
            let mut sparse = Matcher::new(&text, &model, true);
            let mut reference = Matcher::new(&text, &Model { depth: 0, ..model }, true);
            assert!(sparse.chains.has_ordinals() && !reference.chains.has_ordinals());
            for position in (0..text.len()).step_by(7) {
                let min_len = rng.usize(MIN_MATCH_LEN..12);
                let max_len = MAX_MATCH_LEN.min(text.len() - position);
                let depth = rng.usize(..100);
                assert_eq!(
                    sparse.find_match(position, min_len, max_len, depth),
                    reference.find_match(position, min_len, max_len, depth),
                    "position {position}, min_len {min_len}, depth {depth}, {model:?}"
                );
            }
            sparse.recycle();
            reference.recycle();
        }
    }
}
