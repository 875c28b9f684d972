//! Chooses the model that predicts a segment best, by trials on a sample of it.

use std::cmp::Reverse;
use std::sync::LazyLock;

use super::block::{Block, BlockType, MAX_MATCH_LEN, Token};
use super::compressors::{Family, create_exhaustive_model, create_literal_model, list_families};
use super::header_coder::detect_tie_break;
use super::huffman::TieBreak;
use super::model::Model;
use super::reader::Segment;
use super::segment_coder::{Budget, History, Trial, encode_segment};

/// The sample has a sixteenth of the segment's matches, within these bounds.
const MIN_SAMPLE_MATCH_COUNT: usize = 256;
const MAX_SAMPLE_MATCH_COUNT: usize = 4096;
const MIN_LARGE_MATCH_COUNT: usize = 16384;
/// A model that codes the segment with this many misses ends the search.
const TOLERATED_MISS_COUNT: usize = 4;
const EXACT_BUDGET: Budget = Budget {
    max_miss_count: 0,
    sample_len: 0,
    tolerated_miss_count: 0,
};
/// The most common first.
const ZLIB_LEVELS: [usize; 9] = [6, 9, 1, 5, 7, 8, 4, 2, 3];
/// zlib's matches stay this far below its window size.
const ZLIB_WINDOW_MARGIN: usize = 262;

static FAMILIES: LazyLock<Vec<Family>> = LazyLock::new(list_families);

/// Returns the matches of `segment` with their offsets in it.
pub(super) fn list_matches(segment: &Segment) -> impl Iterator<Item = (usize, Token)> {
    list_block_offsets(segment).flat_map(|(block_offset, block)| {
        let tokens = block.tokens.iter().scan(block_offset, |end, &token| {
            *end += token.len();
            Some((*end - token.len(), token))
        });
        tokens.filter(|(_, token)| token.is_match())
    })
}

pub(super) fn list_block_offsets(segment: &Segment) -> impl Iterator<Item = (usize, &Block)> {
    segment.blocks.iter().scan(0, |end, block| {
        *end += block.plain_len;
        Some((*end - block.plain_len, block))
    })
}

/// Returns the best model for `segment`, and the code of the segment if a trial has completed it.
pub(super) fn select_model(
    plain: &[u8],
    segment: &Segment,
    history: &History,
) -> (Model, Option<Vec<u8>>) {
    let try_exact_preset = |level| {
        let model = Model::from_zlib_level(level);
        let code = encode_segment(plain, segment, history, &model, EXACT_BUDGET).code?;
        Some((model, Some(code)))
    };
    // Most streams are of this kind, and need no analysis.
    if let Some(selection) = try_exact_preset(ZLIB_LEVELS[0]) {
        return selection;
    }
    let mut search = Search::new(plain, segment, history);
    if search.match_count == 0 {
        return (create_literal_model(), None);
    }
    if search.may_have(TieBreak::Height)
        && let Some(selection) = ZLIB_LEVELS[1..].iter().copied().find_map(try_exact_preset)
    {
        return selection;
    }
    search.try_families();
    if search.may_have(TieBreak::Height) {
        search.try_zlib_settings();
    }
    if search.is_poor() {
        search.try_exhaustive_model();
    }
    let (model, trial) = search.best.expect("the exhaustive model is the fallback");
    (model, trial.code)
}

struct Search<'a> {
    plain: &'a [u8],
    segment: &'a Segment,
    history: &'a History,
    match_count: usize,
    min_match_len: usize,
    max_match_distance: usize,
    /// `None` if the segment has no dynamic block.
    tie_break: Option<TieBreak>,
    sample_match_count: usize,
    sample_len: usize,
    best: Option<(Model, Trial)>,
}

impl<'a> Search<'a> {
    fn new(plain: &'a [u8], segment: &'a Segment, history: &'a History) -> Self {
        let mut match_count = 0;
        let mut min_match_len = MAX_MATCH_LEN;
        let mut max_match_distance = 0;
        for (_, token) in list_matches(segment) {
            match_count += 1;
            min_match_len = min_match_len.min(token.len());
            max_match_distance = max_match_distance.max(token.distance());
        }
        let sample_match_count = (match_count / 16)
            .clamp(MIN_SAMPLE_MATCH_COUNT, MAX_SAMPLE_MATCH_COUNT)
            .min(match_count);
        let sample_end = list_matches(segment).nth(sample_match_count);
        let segment_plain = &plain[segment.plain_range.clone()];
        Self {
            plain,
            segment,
            history,
            match_count,
            min_match_len,
            max_match_distance,
            tie_break: list_block_offsets(segment)
                .find(|(_, block)| block.block_type == BlockType::Dynamic)
                .map(|(offset, block)| detect_tie_break(block, &segment_plain[offset..])),
            sample_match_count,
            sample_len: sample_end.map_or(usize::MAX, |(offset, _)| offset),
            best: None,
        }
    }

    fn may_have(&self, tie_break: TieBreak) -> bool {
        self.tie_break.is_none_or(|detected| detected == tie_break)
    }

    /// Returns whether no model so far resembles the compressor.
    fn is_poor(&self) -> bool {
        (self.best.as_ref())
            .is_none_or(|(_, trial)| trial.miss_count > self.sample_match_count / 16)
    }

    /// Tries one level of each family, and then the other levels of the best one.
    fn try_families(&mut self) {
        // A large segment is worth more trials, and its trials are short in comparison.
        let is_large = self.match_count > MIN_LARGE_MATCH_COUNT;
        let mut families: Vec<_> = FAMILIES
            .iter()
            .filter(|family| family.min_len <= self.min_match_len)
            .filter(|family| is_large || self.may_have(family.tie_break))
            .collect();
        families.sort_by_key(|family| !self.may_have(family.tie_break));
        let mut best_index = 0;
        for (index, family) in families.iter().enumerate() {
            if self.try_model(family.levels[0]) {
                best_index = index;
            }
        }
        // A wrong level can make the right family lose.
        for (index, family) in families.iter().enumerate() {
            if index == best_index || (is_large && self.may_have(family.tie_break)) {
                for &model in &family.levels[1..] {
                    self.try_model(model);
                }
            }
        }
    }

    /// Returns whether `model` is the best so far.
    fn try_model(&mut self, model: Model) -> bool {
        let best = self.best.as_ref().map(|(_, trial)| trial);
        if best.is_some_and(|best| best.code.is_some() && best.miss_count <= TOLERATED_MISS_COUNT) {
            return false;
        }
        let trial = self.run_trial(&model, best.map_or(usize::MAX, |best| best.miss_count));
        let get_cost = |trial: &Trial| {
            let miss_count = trial.miss_count.max(TOLERATED_MISS_COUNT);
            (miss_count, Reverse(trial.plain_len))
        };
        let is_better = best.is_none_or(|best| get_cost(&trial) < get_cost(best));
        if is_better {
            self.best = Some((model, trial));
        }
        is_better
    }

    /// The misses of this model are cheaper than those of the others, so sizes are compared.
    fn try_exhaustive_model(&mut self) {
        let model = create_exhaustive_model();
        let trial = self.run_trial(&model, usize::MAX);
        (self.best).take_if(|(_, best)| trial.code_len < best.code_len);
        self.best.get_or_insert((model, trial));
    }

    fn run_trial(&self, model: &Model, max_miss_count: usize) -> Trial {
        let budget = Budget {
            max_miss_count,
            sample_len: self.sample_len,
            tolerated_miss_count: TOLERATED_MISS_COUNT,
        };
        encode_segment(self.plain, self.segment, self.history, model, budget)
    }

    /// Tries zlib with the `windowBits` and `memLevel` that the segment suggests.
    fn try_zlib_settings(&mut self) {
        let default_model = Model::from_zlib_level(6);
        let window_len = (self.max_match_distance + ZLIB_WINDOW_MARGIN).next_power_of_two();
        let mut max_distance = default_model.max_distance;
        // In a short text the distances are small with any window.
        if window_len < self.segment.plain_range.end / 2 {
            max_distance = max_distance.min(window_len - ZLIB_WINDOW_MARGIN);
        }
        // A full block has `2^(memLevel + 6) - 1` tokens, and the hash has `memLevel + 7` bits.
        let token_counts = self.segment.blocks.iter().map(|block| block.tokens.len());
        let block_len = token_counts.max().unwrap_or(0) + 1;
        let hash_bits = match block_len {
            128..=32768 if block_len.is_power_of_two() => block_len.ilog2() as usize + 1,
            _ if max_distance == default_model.max_distance => 16,
            _ => default_model.hash_bits,
        };
        if (max_distance, hash_bits) == (default_model.max_distance, default_model.hash_bits) {
            return;
        }
        for level in ZLIB_LEVELS {
            self.try_model(Model {
                max_distance,
                hash_bits,
                ..Model::from_zlib_level(level)
            });
        }
    }
}
