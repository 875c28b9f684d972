//! A frame: a batch of operations, split into five streams that are compressed separately.
//!
//! Each operation is one token byte: `action` (2 bits), `offset_mode` (2 bits) and `len` (4 bits).
//! A `len` above [`MAX_TOKEN_LEN`] is stored as 0, followed by a varint in the lengths stream.
//! Offset modes 0 to 2 select an old offset that the [`Cursor`] predicts. Mode [`EXPLICIT_OFFSET`]
//! stores the distance from `old_end` as a zigzag varint in the offsets stream.

use std::ops::Range;

use zstd::zstd_safe::{self, CCtx, DCtx};

use super::fields::{
    decode_zigzag, encode_zigzag, expect_empty, read_bytes, read_varint, write_varint,
};
use super::record::MAX_PAYLOAD_LEN;
use crate::concurrency::{Buffer, BufferPool};
use crate::delta::Op;
use crate::format::compression_buffer::CompressionBuffer;
use crate::format::decode_error::{DecodeError, check_op_bounds, check_range};
use crate::format::incompressible::is_incompressible;

// The indices of the streams.
const TOKENS: usize = 0;
const LENGTHS: usize = 1;
const OFFSETS: usize = 2;
const DIFFERENCES: usize = 3;
const LITERALS: usize = 4;
const STREAM_COUNT: usize = 5;

// The values of `action`.
const LITERAL: u8 = 0;
const ZEROS: u8 = 1;
const COPY: u8 = 2;
const ADD: u8 = 3;

const EXPLICIT_OFFSET: u8 = 3;
const MAX_TOKEN_LEN: u64 = 15;

/// From this level up, zstd uses a longer match window, and size matters more than time.
pub(super) const HIGH_COMPRESS_LEVEL: u8 = 10;

/// Predicts the old offset of the next copy or add. The encoder and the decoder update it
/// identically.
#[derive(Default)]
pub(crate) struct Cursor {
    pub(super) new_len: u64,
    /// The last two distinct values of old offset minus new offset, most recent first.
    diagonals: [u64; 2],
    /// The end of the last range that was read from the old file.
    old_end: u64,
}

impl Cursor {
    /// Returns the old offsets of offset modes 0, 1 and 2.
    #[inline]
    fn predict_offsets(&self) -> [u64; 3] {
        [
            self.new_len.wrapping_add(self.diagonals[0]),
            self.old_end,
            self.new_len.wrapping_add(self.diagonals[1]),
        ]
    }

    #[inline]
    fn advance(&mut self, op: Op) {
        if let Some(offset) = op.old_offset() {
            let diagonal = offset.wrapping_sub(self.new_len);
            if diagonal != self.diagonals[0] {
                self.diagonals = [diagonal, self.diagonals[0]];
            }
            self.old_end = offset + op.output_len();
        }
        self.new_len += op.output_len();
    }
}

/// A frame that is being encoded. `clear` keeps its buffers for reuse.
#[derive(Default)]
pub(crate) struct Frame {
    streams: [Vec<u8>; STREAM_COUNT],
    compressed_streams: [CompressionBuffer; STREAM_COUNT],
    /// The length and the compressed length of each stream, as varints.
    length_table: Vec<u8>,
}

impl Frame {
    /// Returns the total length of the uncompressed streams.
    pub(crate) fn len(&self) -> usize {
        self.streams.iter().map(Vec::len).sum()
    }

    pub(crate) fn clear(&mut self) {
        for (stream, compressed) in self.streams.iter_mut().zip(&mut self.compressed_streams) {
            stream.clear();
            compressed.clear();
        }
        self.length_table.clear();
    }

    #[inline]
    pub(crate) fn push(&mut self, op: Op, cursor: &mut Cursor) {
        let action = match op {
            Op::Literal(bytes) => {
                self.streams[LITERALS].extend_from_slice(bytes);
                LITERAL
            }
            Op::Add { differences, .. } => {
                self.streams[DIFFERENCES].extend_from_slice(differences);
                ADD
            }
            Op::Zeros(_) => ZEROS,
            Op::Copy { .. } => COPY,
        };
        let offset_mode = op.old_offset().map_or(0, |offset| {
            let predictions = cursor.predict_offsets();
            let mode = predictions
                .iter()
                .position(|&predicted| predicted == offset);
            mode.map(|mode| mode as u8).unwrap_or_else(|| {
                let distance = offset.wrapping_sub(cursor.old_end) as i64;
                write_varint(&mut self.streams[OFFSETS], encode_zigzag(distance));
                EXPLICIT_OFFSET
            })
        });
        let mut len = op.output_len();
        if len > MAX_TOKEN_LEN {
            write_varint(&mut self.streams[LENGTHS], std::mem::take(&mut len));
        }
        self.streams[TOKENS].push(action << 6 | offset_mode << 4 | len as u8);
        cursor.advance(op);
    }

    /// Compresses each stream that zstd makes smaller, and builds the length table. `level` 0
    /// disables compression. Below [`HIGH_COMPRESS_LEVEL`], a stream that looks random is stored.
    pub(crate) fn compress(&mut self, context: &mut Option<CCtx>, level: u8) {
        /// zstd's framing overhead exceeds any saving on a shorter stream.
        const MIN_COMPRESSIBLE_LEN: usize = 20;
        for (stream, compressed) in self.streams.iter().zip(&mut self.compressed_streams) {
            if level > 0
                && stream.len() >= MIN_COMPRESSIBLE_LEN
                && (level >= HIGH_COMPRESS_LEVEL || !is_incompressible(stream))
            {
                let context = context.get_or_insert_with(CCtx::create);
                compressed.fill(stream, |output| {
                    context.compress(output, stream, level.into())
                });
            }
            write_varint(&mut self.length_table, stream.len() as u64);
            write_varint(&mut self.length_table, compressed.as_slice().len() as u64);
        }
    }

    /// Returns the length table and the streams, whose concatenation is the payload of the record.
    /// The frame must have been compressed.
    pub(crate) fn payload_parts(&self) -> [&[u8]; STREAM_COUNT + 1] {
        std::array::from_fn(|part| match part.checked_sub(1) {
            None => &self.length_table[..],
            Some(stream) => match self.compressed_streams[stream].as_slice() {
                [] => &self.streams[stream],
                compressed => compressed,
            },
        })
    }
}

/// An entry of the length table.
#[derive(Clone, Copy, Default)]
struct StreamLengths {
    len: u64,
    /// 0 if the stream is stored uncompressed.
    compressed_len: u64,
}

#[derive(Clone, Default)]
struct StreamLocation {
    /// Selects the buffer that `range` refers to: `decompressed` if true, else `payload`.
    is_compressed: bool,
    range: Range<usize>,
}

/// A frame whose streams have been decompressed.
pub(crate) struct DecompressedFrame {
    payload: Buffer,
    decompressed: Buffer,
    streams: [StreamLocation; STREAM_COUNT],
}

impl DecompressedFrame {
    /// Parses the length table of `payload`, and decompresses its streams.
    pub(crate) fn decompress(
        payload: Buffer,
        context: &mut Option<DCtx>,
        buffers: &BufferPool,
    ) -> Result<Self, DecodeError> {
        let mut remaining = &payload[..];
        let mut table = [StreamLengths::default(); STREAM_COUNT];
        let mut total_len = 0_u64;
        for entry in &mut table {
            entry.len = read_varint(&mut remaining)?;
            entry.compressed_len = read_varint(&mut remaining)?;
            total_len = total_len.saturating_add(entry.len);
        }
        check_range(
            total_len,
            0..=MAX_PAYLOAD_LEN,
            "decompressed frame exceeds 8 MiB",
        )?;
        let compressed_entries = table.iter().filter(|entry| entry.compressed_len > 0);
        let mut decompressed =
            buffers.take(compressed_entries.map(|entry| entry.len as usize).sum());
        let mut decompressed_len = 0;
        let mut streams: [StreamLocation; STREAM_COUNT] = Default::default();
        for (stream, entry) in streams.iter_mut().zip(table) {
            let len = entry.len as usize;
            stream.is_compressed = entry.compressed_len > 0;
            if stream.is_compressed {
                let compressed = read_bytes(&mut remaining, entry.compressed_len)?;
                stream.range = decompressed_len..decompressed_len + len;
                decompressed_len += len;
                let context = context.get_or_insert_with(DCtx::create);
                decompress_stream(context, compressed, &mut decompressed[stream.range.clone()])?;
            } else {
                let start = payload.len() - remaining.len();
                read_bytes(&mut remaining, entry.len)?;
                stream.range = start..start + len;
            }
        }
        expect_empty(remaining)?;
        Ok(Self {
            payload,
            decompressed,
            streams,
        })
    }

    pub(crate) fn create_op_reader<'a>(&'a self, cursor: &'a mut Cursor) -> OpReader<'a> {
        let streams = self.streams.clone().map(|stream| {
            if stream.is_compressed {
                &self.decompressed[stream.range]
            } else {
                &self.payload[stream.range]
            }
        });
        OpReader { streams, cursor }
    }
}

/// Decompresses `compressed`, and fails unless the result fills `output` exactly.
pub(super) fn decompress_stream(
    context: &mut DCtx,
    compressed: &[u8],
    output: &mut [u8],
) -> Result<(), DecodeError> {
    const REASON: &str = "stream does not decompress to its declared length";
    let expected = output.len();
    match context.decompress(output, compressed) {
        Ok(len) if len == expected => Ok(()),
        Ok(len) => Err(DecodeError::new(
            REASON,
            format_args!("found {len}, expected {expected}"),
        )),
        Err(code) => Err(DecodeError::new(
            REASON,
            format_args!(
                "expected {expected}; zstd: {}",
                zstd_safe::get_error_name(code)
            ),
        )),
    }
}

/// Decodes the operations of a frame.
pub(crate) struct OpReader<'a> {
    streams: [&'a [u8]; STREAM_COUNT],
    cursor: &'a mut Cursor,
}

impl<'a> OpReader<'a> {
    /// Returns the next operation, or `None` at the end of the frame, where all streams must be
    /// empty.
    #[inline]
    pub(crate) fn read_op(&mut self) -> Result<Option<Op<'a>>, DecodeError> {
        let Some(&token) = self.streams[TOKENS].split_off_first() else {
            return self
                .streams
                .into_iter()
                .try_for_each(expect_empty)
                .map(|()| None);
        };
        let (action, offset_mode) = (token >> 6, token >> 4 & 3);
        let len = match u64::from(token) & MAX_TOKEN_LEN {
            0 => read_varint(&mut self.streams[LENGTHS])?,
            len => len,
        };
        let offset = match (action, offset_mode) {
            (LITERAL | ZEROS, 0) => 0,
            (LITERAL | ZEROS, _) => return Err(create_token_error(token)),
            (_, EXPLICIT_OFFSET) => {
                let zigzag = read_varint(&mut self.streams[OFFSETS])?;
                self.cursor
                    .old_end
                    .wrapping_add_signed(decode_zigzag(zigzag))
            }
            _ => self.cursor.predict_offsets()[usize::from(offset_mode)],
        };
        check_op_bounds(offset, self.cursor.new_len, len)?;
        let op = match action {
            LITERAL => Op::Literal(read_bytes(&mut self.streams[LITERALS], len)?),
            ZEROS => Op::Zeros(len),
            COPY => Op::Copy { offset, len },
            _ => Op::Add {
                offset,
                differences: read_bytes(&mut self.streams[DIFFERENCES], len)?,
            },
        };
        self.cursor.advance(op);
        Ok(Some(op))
    }
}

#[cold]
fn create_token_error(token: u8) -> DecodeError {
    DecodeError::new(
        "literal or zeros operation has a nonzero offset mode",
        format_args!("token {token:#04x}"),
    )
}
