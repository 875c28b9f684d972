//! Splits a stream into segments as its bytes arrive.

use std::io::{self, Read};

use memchr::memrchr;
use rayon::iter::Either;

use super::layout::{LOOK_BEHIND_LEN, compute_capacity, take_buffer};
use super::segment::{ContentKind, Segment};
use crate::concurrency::Buffer;
use crate::search::finder::Finder;

/// The lookahead is scanned twice. After a short read, it may exceed the body by at most this
/// length.
const MAX_EXCESS_LOOKAHEAD: usize = 1024;

pub(super) struct StreamReader<'a> {
    finder: &'a Finder,
    content_kind: ContentKind,
    reader: &'a mut dyn Read,
    /// The next segment, of which `filled_len` bytes have been read.
    buffer: Buffer,
    filled_len: usize,
    /// The input offset of `buffer[0]`.
    base: u64,
    body_start: usize,
    was_read_full: bool,
    has_ended: bool,
}

impl<'a> StreamReader<'a> {
    pub(super) fn new(
        finder: &'a Finder,
        content_kind: ContentKind,
        reader: &'a mut dyn Read,
    ) -> Self {
        Self {
            finder,
            content_kind,
            reader,
            buffer: take_buffer(finder, compute_capacity(finder)),
            filled_len: 0,
            base: 0,
            body_start: 0,
            was_read_full: false,
            has_ended: false,
        }
    }

    /// Whether the last read filled the buffer, so that the next read is unlikely to block.
    #[inline]
    pub(super) fn was_read_full(&self) -> bool {
        self.was_read_full
    }

    #[inline]
    pub(super) fn has_ended(&self) -> bool {
        self.has_ended
    }

    /// Performs one read. Returns a segment if enough bytes are buffered for one.
    pub(super) fn read_segment(&mut self) -> io::Result<Option<Segment<'a>>> {
        self.was_read_full = false;
        let previous_len = self.filled_len;
        let read_len = match self.reader.read(&mut self.buffer[previous_len..]) {
            Err(cause) if cause.kind() == io::ErrorKind::Interrupted => return Ok(None),
            result => result?,
        };
        self.filled_len += read_len;
        self.was_read_full = self.filled_len == self.buffer.len();
        self.has_ended = read_len == 0;
        let body = self.body_start..self.find_body_end(previous_len);
        if body.is_empty() {
            return Ok(None);
        }
        let base = self.base;
        let carry_start = body.end.saturating_sub(LOOK_BEHIND_LEN);
        let next_buffer = take_buffer(self.finder, compute_capacity(self.finder));
        let mut buffer = std::mem::replace(&mut self.buffer, next_buffer);
        buffer.truncate(self.filled_len);
        self.filled_len -= carry_start;
        self.buffer[..self.filled_len].copy_from_slice(&buffer[carry_start..]);
        self.base += carry_start as u64;
        self.body_start = body.end - carry_start;
        Ok(Some(Segment {
            base,
            body,
            is_last: self.has_ended,
            is_binary: false,
            bytes: Either::Right(buffer),
        }))
    }

    /// Returns the index up to which the buffered bytes determine the matches, or 0 to read more
    /// first. `previous_len` is the value of `filled_len` before the last read.
    fn find_body_end(&self, previous_len: usize) -> usize {
        let filled_len = self.filled_len;
        let lookahead_len = self.finder.lookahead_len;
        let last_line_feed = memrchr(b'\n', &self.buffer[previous_len..filled_len])
            .filter(|_| !self.finder.has_multiline_pattern)
            .map(|index| previous_len + index);
        let lookahead_start = filled_len.saturating_sub(lookahead_len);
        let is_long_enough =
            lookahead_start + MAX_EXCESS_LOOKAHEAD >= self.body_start + lookahead_len;
        match last_line_feed {
            _ if self.has_ended => filled_len,
            // More than half of a full buffer must be consumed, to free space for the next read.
            Some(index) if !self.was_read_full || index > filled_len / 2 => index + 1,
            _ if self.was_read_full
                || is_long_enough && self.content_kind == ContentKind::Bytes =>
            {
                lookahead_start
            }
            _ => 0,
        }
    }
}
