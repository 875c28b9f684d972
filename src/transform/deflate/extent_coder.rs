//! Codes where each block ends.

use std::ops::Range;

use super::block::{Block, BlockType};
use super::range_coder::{BitModel, Coder, NumberModel};
use crate::format::{DecodeError, check_range};

/// The window of `gzip --rsyncable`, which is also the modulus of its sum.
const SUM_WINDOW_LEN: usize = 4096;
/// The number of tokens in a full block of zlib.
const INITIAL_TOKEN_COUNT: usize = 16383;

/// The rule that ends a block.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Rule {
    #[default]
    SegmentEnd,
    /// A number of tokens, or of bytes in a stored block.
    Count,
    Empty,
    /// A position that no search has read past.
    Flush,
    /// The first token that covers a position where the rolling sum is 0.
    RollingSum,
}

const RULES: [Rule; 5] = [
    Rule::SegmentEnd,
    Rule::Count,
    Rule::Empty,
    Rule::Flush,
    Rule::RollingSum,
];

/// A block ends as soon as it has `token_count` tokens or has reached the position `end`.
pub(super) struct Extent {
    pub(super) token_count: usize,
    pub(super) end: usize,
    /// No search reads at or after this position.
    pub(super) search_limit: usize,
}

pub(super) struct ExtentCoder<'a> {
    text: &'a [u8],
    segment_end: usize,
    previous_rule: Rule,
    previous_token_count: usize,
    previous_stored_len: usize,
    flush_position: usize,
    flush_interval: usize,
    models: Models,
}

#[derive(Default)]
struct Models {
    /// Indexed by the previous rule.
    rule: [NumberModel; RULES.len()],
    is_new_count: BitModel,
    count_high: NumberModel,
    count_low: NumberModel,
    stored_len: NumberModel,
    flush_interval: NumberModel,
}

impl<'a> ExtentCoder<'a> {
    pub(super) fn new(text: &'a [u8], segment: Range<usize>) -> Self {
        Self {
            text,
            segment_end: segment.end,
            previous_rule: Rule::default(),
            previous_token_count: INITIAL_TOKEN_COUNT,
            previous_stored_len: INITIAL_TOKEN_COUNT,
            flush_position: segment.start,
            flush_interval: 0,
            models: Models::default(),
        }
    }

    /// Codes the extent of the block at `start`. For the encoder, `actual` holds that block and the
    /// rest of the segment. For the decoder it is empty.
    pub(super) fn code_extent(
        &mut self,
        coder: &mut impl Coder,
        start: usize,
        block_type: BlockType,
        actual: &[Block],
    ) -> Result<Extent, DecodeError> {
        let rule = self.choose_rule(start, actual);
        let model = &mut self.models.rule[self.previous_rule as usize];
        let index = coder.code_number(model, rule as usize) as u64;
        let max_index = RULES.len() as u64 - 1;
        self.previous_rule =
            RULES[check_range(index, 0..=max_index, "unknown deflate block end rule")? as usize];
        let (actual_len, actual_count) = actual
            .first()
            .map_or((0, 0), |block| (block.plain_len, block.tokens.len()));
        let mut extent = Extent {
            token_count: usize::MAX,
            end: self.segment_end,
            search_limit: self.text.len(),
        };
        match self.previous_rule {
            Rule::SegmentEnd => {}
            Rule::Count if block_type == BlockType::Stored => {
                let model = &mut self.models.stored_len;
                self.previous_stored_len =
                    coder.code_difference(model, actual_len, self.previous_stored_len);
                extent.end = start.saturating_add(self.previous_stored_len);
            }
            Rule::Count => extent.token_count = self.code_token_count(coder, actual_count),
            Rule::Empty => extent.end = start,
            Rule::Flush => {
                let interval = start + actual_len - self.flush_position;
                let model = &mut self.models.flush_interval;
                self.flush_interval = coder.code_difference(model, interval, self.flush_interval);
                self.flush_position = self.flush_position.saturating_add(self.flush_interval);
                extent.end = self.flush_position;
                extent.search_limit = extent.end;
            }
            Rule::RollingSum => extent.end = self.find_zero_sum(start..self.segment_end) + 1,
        }
        check_range(
            extent.end as u64,
            start as u64..=self.segment_end as u64,
            "deflate block ends outside its segment",
        )?;
        Ok(extent)
    }

    /// GNU gzip ends blocks at multiples of 4096 tokens, so the low bits have their own model.
    fn code_token_count(&mut self, coder: &mut impl Coder, actual: usize) -> usize {
        let models = &mut self.models;
        if coder.code_bit(
            &mut models.is_new_count,
            actual != self.previous_token_count,
        ) {
            let high = coder.code_number(&mut models.count_high, actual / 4096);
            let low = coder.code_number(&mut models.count_low, actual % 4096);
            self.previous_token_count = high.saturating_mul(4096).saturating_add(low);
        }
        self.previous_token_count
    }

    fn choose_rule(&self, start: usize, actual: &[Block]) -> Rule {
        let [block, later_blocks @ ..] = actual else {
            return Rule::default();
        };
        let end = start + block.plain_len;
        let last_token_len = block.tokens.last().map_or(1, |token| token.len());
        if end == self.text.len() {
            Rule::SegmentEnd
        } else if block.plain_len == 0 {
            Rule::Empty
        } else if (end - last_token_len..end).contains(&self.find_zero_sum(start..end)) {
            Rule::RollingSum
        } else if later_blocks.first().is_some_and(|next| next.plain_len == 0)
            || (end - self.flush_position == self.flush_interval && !block.is_suspended)
        {
            Rule::Flush
        } else if end == self.segment_end {
            Rule::SegmentEnd
        } else {
            Rule::Count
        }
    }

    /// Returns the first position of `range`, from 4096, that ends a window whose sum is a multiple
    /// of 4096, or the end of `range`.
    fn find_zero_sum(&self, range: Range<usize>) -> usize {
        let start = range.start.max(SUM_WINDOW_LEN);
        if start >= range.end {
            return range.end;
        }
        let window = &self.text[start - SUM_WINDOW_LEN..start];
        let mut sum: u32 = window.iter().map(|&byte| u32::from(byte)).sum();
        (start..range.end)
            .find(|&position| {
                sum += u32::from(self.text[position]);
                sum -= u32::from(self.text[position - SUM_WINDOW_LEN]);
                sum.is_multiple_of(SUM_WINDOW_LEN as u32)
            })
            .unwrap_or(range.end)
    }
}
