//! One level of compression: the deflate streams of some data, each of which is replaced by its
//! plain text in the expanded form of that data.

use std::ops::Range;

use super::inflate::{Inflater, StreamLengths};
use crate::error::{ErrorKind, Result};
use crate::format::fields::{read_varint, write_varint};
use crate::format::{DecodeError, check_range};
use crate::fs::{RandomAccessInput, Spool, SpooledBytes};

/// The number of compressed archives that may enclose each other.
pub(super) const MAX_LAYER_COUNT: usize = 3;
/// The number of streams in one layer.
pub(super) const MAX_STREAM_COUNT: u64 = 1 << 21;
/// The plain text of a layer is limited to a fixed length plus a multiple of the original file's.
const BASE_PLAIN_LEN: u64 = 256 << 20;
const MAX_EXPANSION_RATIO: u64 = 64;

/// Returns the maximum total length of the plain text in one layer of a file of `file_len` bytes.
pub(super) fn get_plain_len_limit(file_len: u64) -> u64 {
    BASE_PLAIN_LEN + MAX_EXPANSION_RATIO * file_len
}

#[derive(Clone)]
pub(super) struct Stream {
    pub(super) compressed: Range<u64>,
    /// The range in the expanded data.
    pub(super) plain: Range<u64>,
}

impl Stream {
    pub(super) fn lengths(&self) -> StreamLengths {
        StreamLengths {
            compressed_len: self.compressed.end - self.compressed.start,
            plain_len: self.plain.end - self.plain.start,
        }
    }
}

pub(super) struct Layer {
    /// Sorted and disjoint.
    pub(super) streams: Vec<Stream>,
    /// The length of the data before expansion.
    pub(super) len: u64,
}

impl Layer {
    pub(super) fn new(len: u64) -> Self {
        let streams = Vec::new();
        Self { streams, len }
    }

    /// Adds a stream at `offset`, which is after all others.
    pub(super) fn push_stream(&mut self, offset: u64, lengths: StreamLengths) {
        let plain_offset = self.to_expanded_offset(offset);
        self.streams.push(Stream {
            compressed: offset..offset + lengths.compressed_len,
            plain: plain_offset..plain_offset + lengths.plain_len,
        });
    }

    pub(super) fn expanded_len(&self) -> u64 {
        self.to_expanded_offset(self.len)
    }

    /// Converts an `offset` that is not inside a stream.
    pub(super) fn to_expanded_offset(&self, offset: u64) -> u64 {
        let streams = &self.streams;
        let count = streams.partition_point(|stream| stream.compressed.end <= offset);
        streams[..count].last().map_or(offset, |previous| {
            previous.plain.end + (offset - previous.compressed.end)
        })
    }

    /// Converts an `offset` in the expanded data. Within a stream, the result is interpolated.
    pub(super) fn to_compressed_offset(&self, offset: u64) -> u64 {
        let streams = &self.streams;
        let count = streams.partition_point(|stream| stream.plain.start <= offset);
        let Some(stream) = streams[..count].last() else {
            return offset;
        };
        if offset >= stream.plain.end {
            return stream.compressed.end + (offset - stream.plain.end);
        }
        let lengths = stream.lengths();
        let product = u128::from(offset - stream.plain.start) * u128::from(lengths.compressed_len);
        stream.compressed.start + (product / u128::from(lengths.plain_len)) as u64
    }

    /// Returns the expanded form of `input`, which has at least `self.len` bytes.
    pub(super) fn expand(&self, input: &RandomAccessInput) -> Result<SpooledBytes> {
        let mut spool = Spool::new(self.expanded_len())?;
        let mut inflater = Inflater::new();
        let mut position = 0;
        for stream in &self.streams {
            spool.append_range(input, position..stream.compressed.start)?;
            let expected = stream.lengths();
            let range = stream.compressed.clone();
            let emit = |bytes: &[u8]| spool.append(bytes);
            if inflater.inflate(input, range, expected.plain_len, emit)? != Some(expected) {
                return Err(input.make_error(ErrorKind::WrongOldFile));
            }
            position = stream.compressed.end;
        }
        spool.append_range(input, position..self.len)?;
        spool.finish()
    }

    pub(super) fn encode(&self, output: &mut Vec<u8>) {
        write_varint(output, self.streams.len() as u64);
        let mut position = 0;
        for stream in &self.streams {
            let lengths = stream.lengths();
            write_varint(output, stream.compressed.start - position);
            write_varint(output, lengths.compressed_len);
            write_varint(output, lengths.plain_len);
            position = stream.compressed.end;
        }
    }

    /// Reads a layer of `len` bytes, whose streams have at most `max_plain_len` bytes in all.
    pub(super) fn decode(
        input: &mut &[u8],
        len: u64,
        mut max_plain_len: u64,
    ) -> Result<Self, DecodeError> {
        const OUTSIDE: &str = "deflate stream is empty or outside its file";
        let mut layer = Self::new(len);
        let mut position = 0;
        let stream_count = read_varint(input)?;
        for _ in 0..check_range(
            stream_count,
            0..=MAX_STREAM_COUNT,
            "too many deflate streams",
        )? {
            position += check_range(read_varint(input)?, 0..=len - position, OUTSIDE)?;
            let lengths = StreamLengths {
                compressed_len: check_range(read_varint(input)?, 1..=len - position, OUTSIDE)?,
                plain_len: check_range(
                    read_varint(input)?,
                    0..=max_plain_len,
                    "deflate streams exceed the limit on decompressed data",
                )?,
            };
            layer.push_stream(position, lengths);
            position += lengths.compressed_len;
            max_plain_len -= lengths.plain_len;
        }
        Ok(layer)
    }
}
