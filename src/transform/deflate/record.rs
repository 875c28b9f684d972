//! The framing of a recipe: one record for each segment of the plain text.

use std::ops::Range;

use super::model::Model;
use crate::format::fields::{read_bytes, read_varint, write_varint};
use crate::format::{DecodeError, check_range};

pub(super) const MAX_SEGMENT_LEN: usize = 4 << 20;

/// Returns the maximum number of blocks in a segment with `plain_len` bytes of plain text.
pub(super) fn get_max_block_count(plain_len: usize) -> usize {
    256 + plain_len / 16
}

/// Returns the maximum number of stream bytes in a segment with `plain_len` bytes of plain text.
pub(super) fn get_max_stream_len(plain_len: usize) -> u64 {
    65536 + 4 * plain_len as u64
}

pub(super) struct Record<'a> {
    pub(super) plain_range: Range<usize>,
    /// The position of the segment's first bit in its byte of the stream.
    pub(super) bit_offset: u32,
    pub(super) model: Model,
    /// The output of the range coder.
    pub(super) code: &'a [u8],
}

impl<'a> Record<'a> {
    /// `plain_len` is the length of the whole plain text.
    pub(super) fn write(&self, plain_len: usize, output: &mut Vec<u8>) {
        let is_last = self.plain_range.end == plain_len;
        let len = if is_last { 0 } else { self.plain_range.len() };
        write_varint(output, (len as u64) << 3 | u64::from(self.bit_offset));
        self.model.write(output);
        if !is_last {
            write_varint(output, self.code.len() as u64);
        }
        output.extend_from_slice(self.code);
    }

    /// Reads the record of the segment that begins the `remaining` range of the plain text.
    pub(super) fn read(input: &mut &'a [u8], remaining: Range<usize>) -> Result<Self, DecodeError> {
        const REASON: &str = "invalid deflate segment length";
        let head = read_varint(input)?;
        let model = Model::read(input)?;
        let (len, code_len) = match head >> 3 {
            0 => (remaining.len() as u64, input.len() as u64),
            len => (
                check_range(len, 1..=remaining.len().saturating_sub(1) as u64, REASON)?,
                read_varint(input)?,
            ),
        };
        check_range(len, 0..=MAX_SEGMENT_LEN as u64, REASON)?;
        Ok(Self {
            plain_range: remaining.start..remaining.start + len as usize,
            bit_offset: (head & 7) as u32,
            model,
            code: read_bytes(input, code_len)?,
        })
    }
}
