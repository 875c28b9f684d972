//! Codes the blocks of one segment, in both directions.

use std::ops::Range;

use super::block::{Block, BlockType, MAX_DISTANCE, MAX_MATCH_LEN, MAX_STORED_LEN, Token};
use super::extent_coder::{Extent, ExtentCoder};
use super::header_coder::HeaderCoder;
use super::matcher::Matcher;
use super::model::{Model, ModelFlags};
use super::predictor::Predictor;
use super::range_coder::{BitModel, Coder, Decoder, Encoder, NumberModel};
use super::reader::Segment;
use super::record::{Record, get_max_block_count, get_max_stream_len};
use super::token_coder::TokenCoder;
use super::writer::BlockWriter;
use crate::format::{DecodeError, check_range};

/// The number of bytes after a segment that a prediction can depend on.
const LOOKAHEAD_LEN: usize = 2 * MAX_MATCH_LEN + 8;

/// The matches that start in the last 32 KiB of a segment, with their positions in the plain text.
#[derive(Clone, Default)]
pub(super) struct History(Vec<(usize, Token)>);

impl History {
    /// Adds the matches of `block`, which starts at `position` in a segment that ends at `end`.
    pub(super) fn add_block(&mut self, block: &Block, position: usize, end: usize) {
        let mut position = position + block.plain_len;
        let first_index = self.0.len();
        for &token in block.tokens.iter().rev() {
            position -= token.len();
            if end - position > MAX_DISTANCE {
                break;
            }
            if token.is_match() {
                self.0.push((position, token));
            }
        }
        self.0[first_index..].reverse();
    }
}

/// Ends a trial of a model early.
#[derive(Clone, Copy)]
pub(super) struct Budget {
    pub(super) max_miss_count: usize,
    /// After this many bytes of the segment, the limit is `tolerated_miss_count` instead.
    pub(super) sample_len: usize,
    pub(super) tolerated_miss_count: usize,
}

impl Budget {
    pub(super) const UNLIMITED: Self = Self {
        max_miss_count: usize::MAX,
        sample_len: usize::MAX,
        tolerated_miss_count: usize::MAX,
    };

    fn is_exceeded(&self, miss_count: usize, offset: usize) -> bool {
        miss_count > self.tolerated_miss_count
            && (miss_count > self.max_miss_count || offset >= self.sample_len)
    }
}

pub(super) struct Trial {
    /// The number of mispredicted tokens, without one that exceeds the budget after the sample.
    pub(super) miss_count: usize,
    /// The number of bytes of the segment before the budget was exceeded.
    pub(super) plain_len: usize,
    /// The size of the code of those bytes.
    pub(super) code_len: usize,
    /// The code of the segment, unless the budget was exceeded.
    pub(super) code: Option<Vec<u8>>,
}

pub(super) fn encode_segment(
    plain: &[u8],
    segment: &Segment,
    history: &History,
    model: &Model,
    budget: Budget,
) -> Trial {
    let range = segment.plain_range.clone();
    let mut coder = SegmentCoder::new(Encoder::new(), plain, range, history, model);
    coder.budget = budget;
    let is_complete = (0..segment.blocks.len())
        .all(|index| coder.code_block(&segment.blocks[index..]).is_ok() && !coder.is_over_budget);
    let plain_len = coder.position - coder.range.start;
    let is_late_miss = coder.is_over_budget && plain_len >= budget.sample_len;
    let miss_count = coder.tokens.miss_count() - usize::from(is_late_miss);
    coder.tokens.recycle();
    let code = coder.coder.finish();
    Trial {
        miss_count,
        plain_len,
        code_len: code.len(),
        code: is_complete.then_some(code),
    }
}

pub(super) struct RebuiltSegment {
    /// `bit_len / 8 + 1` bytes, in which the bits of the neighbouring segments are 0.
    pub(super) bytes: Vec<u8>,
    /// The number of bits in `bytes` up to the end of the segment.
    pub(super) bit_len: u64,
    pub(super) history: History,
}

pub(super) fn rebuild_segment(
    plain: &[u8],
    record: &Record,
    history: &History,
) -> Result<RebuiltSegment, DecodeError> {
    let range = record.plain_range.clone();
    let decoder = Decoder::new(record.code);
    let mut coder = SegmentCoder::new(decoder, plain, range.clone(), history, &record.model);
    let mut writer = BlockWriter::new(record.bit_offset);
    let mut history = History::default();
    let mut position = range.start;
    while !coder.is_finished {
        let block = coder.code_block(&[])?;
        writer.write_block(&block, &plain[position..position + block.plain_len]);
        check_range(
            writer.get_bit_len().div_ceil(8),
            0..=get_max_stream_len(range.len()),
            "deflate segment has too many bytes",
        )?;
        if range.end < plain.len() {
            history.add_block(&block, position, range.end);
        }
        position += block.plain_len;
    }
    coder.tokens.recycle();
    Ok(RebuiltSegment {
        bit_len: writer.get_bit_len(),
        bytes: writer.finish(),
        history,
    })
}

#[derive(Default)]
struct Models {
    /// Indexed by the previous type.
    block_type: [NumberModel; 3],
    is_resumed: BitModel,
    has_next_block: BitModel,
    is_suspended: BitModel,
    is_final: BitModel,
    padding: NumberModel,
}

/// Positions are relative to `text`, which is the segment with the plain text around it.
struct SegmentCoder<'a, C> {
    coder: C,
    text: &'a [u8],
    range: Range<usize>,
    position: usize,
    block_count: usize,
    previous_type: BlockType,
    is_finished: bool,
    budget: Budget,
    is_over_budget: bool,
    models: Models,
    extents: ExtentCoder<'a>,
    tokens: TokenCoder<'a>,
    headers: HeaderCoder,
}

impl<'a, C: Coder> SegmentCoder<'a, C> {
    fn new(
        coder: C,
        plain: &'a [u8],
        range: Range<usize>,
        history: &History,
        model: &Model,
    ) -> Self {
        let origin = range.start.saturating_sub(MAX_DISTANCE);
        let text = &plain[origin..plain.len().min(range.end + LOOKAHEAD_LEN)];
        let range = range.start - origin..range.end - origin;
        let mut matcher = Matcher::new(text, model, origin == 0);
        if model.flags.contains(ModelFlags::REPLAY) {
            for &(position, token) in &history.0 {
                matcher.skip_token(position - origin, token);
            }
        }
        Self {
            coder,
            text,
            position: range.start,
            block_count: 0,
            previous_type: BlockType::default(),
            is_finished: false,
            budget: Budget::UNLIMITED,
            is_over_budget: false,
            models: Models::default(),
            extents: ExtentCoder::new(text, range.clone()),
            tokens: TokenCoder::new(Predictor::new(text, model, matcher)),
            headers: HeaderCoder::default(),
            range,
        }
    }

    /// Codes the next block. For the encoder, `actual_blocks` holds that block and the rest of the
    /// segment. For the decoder it is empty.
    fn code_block(&mut self, actual_blocks: &[Block]) -> Result<Block, DecodeError> {
        let placeholder = Block::default();
        let actual = actual_blocks.first().unwrap_or(&placeholder);
        self.block_count += 1;
        check_range(
            self.block_count as u64,
            1..=get_max_block_count(self.range.len()) as u64,
            "deflate segment has too many blocks",
        )?;
        let start = self.position;
        let mut block = Block {
            block_type: self.code_block_type(actual.block_type)?,
            ..Block::default()
        };
        let is_stored = block.block_type == BlockType::Stored;
        if self.block_count == 1 && start > 0 && !is_stored {
            block.is_resumed =
                (self.coder).code_bit(&mut self.models.is_resumed, actual.is_resumed);
        }
        let extent =
            (self.extents).code_extent(&mut self.coder, start, block.block_type, actual_blocks)?;
        if is_stored {
            let len = (extent.end - start) as u64;
            check_range(
                len,
                0..=MAX_STORED_LEN as u64,
                "stored deflate block is too long",
            )?;
            self.position = extent.end;
            if len > 0 {
                self.tokens.discard_lookahead();
            }
        } else {
            block.tokens = self.code_tokens(&extent, &actual.tokens)?;
        }
        if self.is_over_budget {
            return Ok(block);
        }
        block.plain_len = self.position - start;
        if block.block_type == BlockType::Dynamic {
            let plain = &self.text[start..self.position];
            block.header =
                (self.headers).code_header(&mut self.coder, &block, plain, &actual.header)?;
        }
        if self.position == self.range.end {
            self.code_segment_end(&mut block, actual, actual_blocks.len() > 1);
        }
        if is_stored || (block.is_final && !block.is_suspended) {
            let padding = (self.coder).code_number(&mut self.models.padding, actual.padding.into());
            block.padding = check_range(padding as u64, 0..=127, "invalid deflate padding")? as u8;
        }
        Ok(block)
    }

    fn code_block_type(&mut self, actual: BlockType) -> Result<BlockType, DecodeError> {
        const TYPES: [BlockType; 3] = [BlockType::Dynamic, BlockType::Fixed, BlockType::Stored];
        let model = &mut self.models.block_type[self.previous_type as usize];
        let index = self.coder.code_number(model, 2 - actual as usize) as u64;
        self.previous_type =
            TYPES[check_range(index, 0..=2, "unknown deflate block type")? as usize];
        Ok(self.previous_type)
    }

    fn code_tokens(
        &mut self,
        extent: &Extent,
        actual: &[Token],
    ) -> Result<Vec<Token>, DecodeError> {
        let mut tokens = Vec::with_capacity((extent.end - self.position).min(1 << 15));
        let mut position = self.position;
        let mut miss_count = self.tokens.miss_count();
        while tokens.len() < extent.token_count && position < extent.end {
            let actual = actual.get(tokens.len()).copied().unwrap_or(Token::LITERAL);
            let limit = extent.search_limit;
            let token = (self.tokens).code_token(&mut self.coder, position, limit, actual)?;
            if C::IS_ENCODER && self.tokens.miss_count() > miss_count {
                miss_count += 1;
                self.is_over_budget = self
                    .budget
                    .is_exceeded(miss_count, position - self.range.start);
                if self.is_over_budget {
                    break;
                }
            }
            tokens.push(token);
            position += token.len();
        }
        check_range(
            position as u64,
            0..=self.range.end as u64,
            "deflate token ends outside its segment",
        )?;
        self.position = position;
        Ok(tokens)
    }

    /// Codes whether `block`, which reaches the end of the segment, is its last block, and how it
    /// ends.
    fn code_segment_end(&mut self, block: &mut Block, actual: &Block, has_next_block: bool) {
        let (coder, models) = (&mut self.coder, &mut self.models);
        self.is_finished = !coder.code_bit(&mut models.has_next_block, has_next_block);
        if !self.is_finished {
            return;
        }
        if self.range.end == self.text.len() {
            block.is_final = true;
        } else if block.block_type != BlockType::Stored {
            block.is_suspended = coder.code_bit(&mut models.is_suspended, actual.is_suspended);
            block.is_final =
                block.is_suspended && coder.code_bit(&mut models.is_final, actual.is_final);
        }
    }
}
