//! Predicts the next token by imitating the decisions of a compressor.

use super::block::{MAX_MATCH_LEN, MIN_MATCH_LEN, Token};
use super::matcher::Matcher;
use super::model::{Lookahead, Model, ModelFlags};

/// libdeflate's minimum match length is at most this.
const MAX_ADAPTIVE_MIN_LEN: usize = 9;
/// zlib-ng extends a match backwards up to this length.
const MAX_EXTENDED_LEN: usize = 256;

/// Bounds the work for one token.
const MAX_LOOKAHEAD_COUNT: usize = 4;

/// What the model does with the match at a position.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Decision {
    /// There is no match, or it is too short or too distant.
    Reject,
    /// A later match is better.
    Defer,
    Accept,
}

#[derive(Clone, Copy)]
pub(super) struct Prediction {
    pub(super) decision: Decision,
    /// The match at the position, or a literal if none is known.
    pub(super) candidate: Token,
    /// How far the following match extends backwards over the candidate, or 0 if that is unknown.
    pub(super) overlap_len: usize,
}

impl Prediction {
    pub(super) fn get_token(self) -> Token {
        match self.decision {
            Decision::Accept => self.candidate,
            Decision::Reject | Decision::Defer => Token::LITERAL,
        }
    }
}

pub(super) struct Predictor<'a> {
    text: &'a [u8],
    model: Model,
    pub(super) matcher: Matcher<'a>,
    min_len: usize,
    /// A later position, and the result of the lookahead's search there.
    pending: Option<(usize, Token)>,
    /// The overlap that the current prediction has found.
    overlap_len: usize,
}

impl<'a> Predictor<'a> {
    pub(super) fn new(text: &'a [u8], model: &Model, matcher: Matcher<'a>) -> Self {
        Self {
            text,
            model: *model,
            matcher,
            min_len: model.min_len,
            pending: None,
            overlap_len: 0,
        }
    }

    /// Predicts the token at `position`. No search reads at or after `limit`.
    #[inline]
    pub(super) fn predict_token(&mut self, position: usize, limit: usize) -> Prediction {
        self.overlap_len = 0;
        let (decision, candidate) = self.decide_match(position, limit);
        Prediction {
            decision,
            candidate,
            overlap_len: self.overlap_len,
        }
    }

    #[inline]
    fn decide_match(&mut self, position: usize, limit: usize) -> (Decision, Token) {
        let mut candidate = match self.pending {
            Some((start, _)) if start > position => return (Decision::Defer, Token::LITERAL),
            Some((_, token)) => token,
            None => self.find_match(position, limit, MIN_MATCH_LEN, self.model.depth),
        };
        self.pending = None;
        if !self.is_acceptable(candidate) {
            return (Decision::Reject, candidate);
        }
        for _ in 0..MAX_LOOKAHEAD_COUNT {
            if candidate.len() >= self.model.lazy_len {
                break;
            }
            self.pending = self.look_ahead(position, limit, candidate);
            match self.pending {
                Some((start, token)) if start == position => {
                    candidate = token;
                    self.pending = None;
                }
                Some((start, _)) if start < position + candidate.len() => {
                    return (Decision::Defer, candidate);
                }
                _ => break,
            }
        }
        (Decision::Accept, candidate)
    }

    pub(super) fn discard_lookahead(&mut self) {
        self.pending = None;
    }

    /// Records that `prediction` was wrong, and that the token is `actual`.
    pub(super) fn correct(&mut self, prediction: Prediction, actual: Token) {
        self.pending = None;
        if !self.model.flags.contains(ModelFlags::ADAPTIVE_MIN_LEN) {
            return;
        }
        let predicted = prediction.get_token();
        if actual.is_match() {
            self.min_len = self.min_len.min(actual.len());
        } else if predicted.len() < MAX_ADAPTIVE_MIN_LEN {
            self.min_len = predicted.len() + 1;
        }
    }

    #[inline]
    fn is_acceptable(&self, token: Token) -> bool {
        token.len() >= self.min_len
            && (token.len() > self.model.min_len
                || token.distance() <= self.model.max_short_distance)
    }

    #[inline]
    fn find_match(&mut self, position: usize, limit: usize, min_len: usize, depth: usize) -> Token {
        let max_len = MAX_MATCH_LEN.min(limit.saturating_sub(position));
        self.matcher.find_match(position, min_len, max_len, depth)
    }

    /// Returns the position and the token of the match that replaces `current`, or that follows it.
    #[inline]
    fn look_ahead(
        &mut self,
        position: usize,
        limit: usize,
        current: Token,
    ) -> Option<(usize, Token)> {
        let Model {
            depth, lookahead, ..
        } = self.model;
        let mut find_by_score = |step: usize, min_gain: usize| {
            let next = self.find_match(position + step, limit, current.len(), depth >> step);
            (next.is_match() && get_score(next) >= get_score(current) + min_gain)
                .then_some((position + step, next))
        };
        match lookahead {
            Lookahead::Scored => find_by_score(1, 3),
            Lookahead::ScoredTwice => find_by_score(1, 3).or_else(|| find_by_score(2, 7)),
            Lookahead::Longer => {
                let is_good = current.len() >= self.model.good_len;
                let depth = if is_good { depth / 4 } else { depth };
                let next = self.find_match(position + 1, limit, current.len() + 1, depth);
                next.is_match().then_some((position + 1, next))
            }
            Lookahead::Backward => Some(self.look_past_end(position, limit, current)),
            Lookahead::Combined => {
                find_by_score(1, 3).or_else(|| Some(self.look_past_end(position, limit, current)))
            }
        }
    }

    /// Returns the match that follows `current`, extended backwards if that leaves at most one byte
    /// of `current`.
    fn look_past_end(&mut self, position: usize, limit: usize, current: Token) -> (usize, Token) {
        let end = position + current.len();
        let next = self.find_match(end, limit, MIN_MATCH_LEN, self.model.depth);
        let len = self.count_extension(end, next, current.len());
        self.overlap_len = len;
        if len + 1 < current.len() {
            return (end, next);
        }
        (end - len, Token::new(next.len() + len, next.distance()))
    }

    /// Returns by how many bytes, up to `max_len`, `token` at `position` extends backwards.
    fn count_extension(&self, position: usize, token: Token, max_len: usize) -> usize {
        if token.len() < self.min_len {
            return 0;
        }
        let source = &self.text[..position - token.distance()];
        (source.iter().rev())
            .zip(self.text[..position].iter().rev())
            .take(max_len.min(MAX_EXTENDED_LEN.saturating_sub(token.len())))
            .take_while(|(left, right)| left == right)
            .count()
    }
}

/// Estimates the bits that a match saves, plus a constant.
fn get_score(token: Token) -> usize {
    4 * token.len() + token.distance().leading_zeros() as usize
}
