//! Codes each token as a confirmation or a correction of its prediction.

use super::block::{MAX_DISTANCE, MAX_MATCH_LEN, MIN_MATCH_LEN, Token};
use super::predictor::{Decision, Prediction, Predictor};
use super::range_coder::{BitModel, Coder, NumberModel};
use crate::format::{DecodeError, check_range};

/// After this many correct predictions all tokens share one context, which has little to learn.
const MIN_LONG_STREAK: usize = 512;
const DECISION_COUNT: usize = 3;
const LEN_CLASS_COUNT: usize = 9;
const MAX_OVERLAP_CLASS: usize = 3;
const MAX_FINE_OVERLAP_CLASS: usize = 7;

/// The models for one decision about a candidate of one length class.
#[derive(Default)]
struct Context {
    /// Indexed by the classes of the overlap, the streak and the distance.
    is_miss: [[[BitModel; 4]; 3]; MAX_OVERLAP_CLASS + 1],
    is_literal: [BitModel; MAX_OVERLAP_CLASS + 1],
    is_longer: BitModel,
}

#[derive(Default)]
struct Models {
    contexts: [[Context; LEN_CLASS_COUNT]; DECISION_COUNT],
    /// Indexed by whether the candidate is a match.
    excess: [NumberModel; 2],
    /// Indexed by the overlap of an accepted candidate, and by a coarser length class.
    deficit: [[NumberModel; 4]; MAX_FINE_OVERLAP_CLASS + 2],
    /// Indexed by whether the corrected token has the length of the predicted one.
    rank: [NumberModel; 2],
    distance: NumberModel,
}

pub(super) struct TokenCoder<'a> {
    predictor: Predictor<'a>,
    /// The number of correct predictions since the last miss.
    streak: usize,
    miss_count: usize,
    is_streak_miss: BitModel,
    /// Most segments of zlib have no miss, and never need these.
    models: Option<Box<Models>>,
}

impl<'a> TokenCoder<'a> {
    pub(super) fn new(predictor: Predictor<'a>) -> Self {
        Self {
            predictor,
            streak: 0,
            miss_count: 0,
            is_streak_miss: BitModel::RARE,
            models: None,
        }
    }

    pub(super) fn miss_count(&self) -> usize {
        self.miss_count
    }

    pub(super) fn recycle(self) {
        self.predictor.matcher.recycle();
    }

    /// Forgets the lookahead, which a stored block passes over.
    pub(super) fn discard_lookahead(&mut self) {
        self.predictor.discard_lookahead();
    }

    /// Codes the token at `position`. No search reads at or after `limit`.
    #[inline]
    pub(super) fn code_token(
        &mut self,
        coder: &mut impl Coder,
        position: usize,
        limit: usize,
        actual: Token,
    ) -> Result<Token, DecodeError> {
        let prediction = self.predictor.predict_token(position, limit);
        let mut token = prediction.get_token();
        let model = match &mut self.models {
            Some(models) if self.streak < MIN_LONG_STREAK => {
                let streak_class = count_bounds_below(self.streak, [0, 15]);
                let distance_class =
                    count_bounds_below(prediction.candidate.distance(), [64, 1024, 8192]);
                let overlap_class = prediction.overlap_len.min(MAX_OVERLAP_CLASS);
                &mut models.get_context(prediction).is_miss[overlap_class][streak_class]
                    [distance_class]
            }
            _ => &mut self.is_streak_miss,
        };
        self.streak += 1;
        if coder.code_bit(model, actual != token) {
            token = self.code_correction(coder, position, limit, prediction, actual)?;
            self.predictor.correct(prediction, token);
            self.streak = 0;
            self.miss_count += 1;
        }
        self.predictor.matcher.skip_token(position, token);
        Ok(token)
    }

    fn code_correction<C: Coder>(
        &mut self,
        coder: &mut C,
        position: usize,
        limit: usize,
        prediction: Prediction,
        actual: Token,
    ) -> Result<Token, DecodeError> {
        let models = self.models.get_or_insert_default();
        let Some(len) = models.code_len(coder, prediction, actual) else {
            return Ok(Token::LITERAL);
        };
        check_range(
            len as u64,
            MIN_MATCH_LEN as u64..=MAX_MATCH_LEN.min(limit - position) as u64,
            "invalid match length in a deflate recipe",
        )?;
        // A distance is coded by its rank, from 1, among the matches of `len` bytes, or as rank 0
        // and its value.
        let mut distances = self.predictor.matcher.list_distances(position, len);
        let mut rank = 0;
        if C::IS_ENCODER {
            rank = (distances.by_ref())
                .take_while(|&distance| distance <= actual.distance())
                .position(|distance| distance == actual.distance())
                .map_or(0, |index| index + 1);
        }
        let model = &mut models.rank[usize::from(len == prediction.get_token().len())];
        let distance = match coder.code_number(model, rank) {
            0 => coder.code_number(&mut models.distance, actual.distance()),
            _ if C::IS_ENCODER => actual.distance(),
            rank => distances.nth(rank - 1).unwrap_or(0),
        };
        check_range(
            distance as u64,
            1..=MAX_DISTANCE.min(position) as u64,
            "invalid match distance in a deflate recipe",
        )?;
        Ok(Token::new(len, distance))
    }
}

impl Models {
    fn get_context(&mut self, prediction: Prediction) -> &mut Context {
        &mut self.contexts[prediction.decision as usize][get_len_class(prediction.candidate)]
    }

    /// Codes the length of a mispredicted match, or `None` for a literal.
    fn code_len(
        &mut self,
        coder: &mut impl Coder,
        prediction: Prediction,
        actual: Token,
    ) -> Option<usize> {
        let Prediction {
            candidate,
            overlap_len,
            decision,
        } = prediction;
        let context = self.get_context(prediction);
        let model = &mut context.is_literal[overlap_len.min(MAX_OVERLAP_CLASS)];
        if decision == Decision::Accept && coder.code_bit(model, !actual.is_match()) {
            return None;
        }
        let difference = actual.len().abs_diff(candidate.len());
        if !candidate.is_match()
            || coder.code_bit(&mut context.is_longer, actual.len() > candidate.len())
        {
            let model = &mut self.excess[usize::from(candidate.is_match())];
            let excess = 1 + coder.code_number(model, difference.saturating_sub(1));
            return Some(candidate.len() + excess);
        }
        let overlap_class = match decision {
            Decision::Accept => 1 + overlap_len.min(MAX_FINE_OVERLAP_CLASS),
            Decision::Reject | Decision::Defer => 0,
        };
        let model = &mut self.deficit[overlap_class][(get_len_class(candidate) - 1) / 2];
        let deficit = coder.code_number(model, difference);
        Some(candidate.len().saturating_sub(deficit))
    }
}

fn get_len_class(token: Token) -> usize {
    count_bounds_below(token.len(), [2, 3, 4, 5, 6, 9, 17, 257])
}

fn count_bounds_below<const N: usize>(value: usize, bounds: [usize; N]) -> usize {
    bounds.into_iter().filter(|&bound| bound < value).count()
}
