//! Access to the bytes before the current segment, for lines and context that start there.

use std::collections::VecDeque;
use std::io;
use std::ops::Range;

use super::sink::Sink;
use crate::error::Result;
use crate::fs::{RandomAccessInput, SequentialReader};
use crate::search::segments::Segment;

/// The maximum length of one reread, and of one chunk of earlier text passed to the sink.
const MAX_CHUNK_LEN: u64 = 256 << 10;
const MIN_READ_LEN: usize = 16 << 10;
/// The maximum number of bytes of a stream that are buffered for output.
const MAX_BUFFERED_LEN: u64 = 4 << 30;

pub(super) enum History<'a> {
    /// A random-access input is reread on demand, so memory use does not depend on line length.
    RandomAccess {
        input: &'a RandomAccessInput<'a>,
        /// The result of the last reread.
        cache: Vec<u8>,
        cache_offset: u64,
    },
    /// The buffered bytes of a stream, which end at the start of the current segment's body.
    Stream(VecDeque<u8>),
}

impl<'a> History<'a> {
    pub(super) fn new(input: &SequentialReader<'a>) -> Self {
        match *input {
            SequentialReader::RandomAccess { input: stored, .. } => Self::RandomAccess {
                input: stored,
                cache: Vec::new(),
                cache_offset: 0,
            },
            SequentialReader::Stream(_) => Self::Stream(VecDeque::new()),
        }
    }

    /// Writes the input bytes in `range` to `sink`. `range` must end within `segment` or before it.
    #[inline(always)]
    pub(super) fn emit_range(
        &mut self,
        segment: &Segment,
        range: Range<u64>,
        sink: &mut impl Sink,
    ) -> Result<()> {
        let body_start = segment.to_offset(segment.body.start);
        if range.start < body_start {
            self.emit_earlier_range(range.start..range.end.min(body_start), body_start, sink)?;
        }
        let start = range.start.max(body_start);
        if start < range.end {
            sink.write_text(
                &segment[(start - segment.base) as usize..(range.end - segment.base) as usize],
            );
        }
        Ok(())
    }

    fn emit_earlier_range(
        &mut self,
        mut range: Range<u64>,
        body_start: u64,
        sink: &mut impl Sink,
    ) -> Result<()> {
        while !range.is_empty() && !sink.is_closed() {
            let len = MAX_CHUNK_LEN.min(range.end - range.start) as usize;
            let distance = (body_start - range.start) as usize;
            let available = match self {
                Self::RandomAccess {
                    input,
                    cache,
                    cache_offset,
                } => {
                    // Context lines are consecutive, so one read serves many of them.
                    if !(*cache_offset..*cache_offset + cache.len() as u64).contains(&range.start) {
                        cache.resize(len.max(MIN_READ_LEN).min(distance), 0);
                        *cache_offset = range.start;
                        input.read_at(*cache_offset, cache)?;
                    }
                    &cache[(range.start - *cache_offset) as usize..]
                }
                Self::Stream(buffer) => {
                    let index = buffer.len() - distance;
                    let (front, back) = buffer.as_slices();
                    if index < front.len() {
                        &front[index..]
                    } else {
                        &back[index - front.len()..]
                    }
                }
            };
            let chunk = &available[..len.min(available.len())];
            sink.write_text(chunk);
            range.start += chunk.len() as u64;
        }
        Ok(())
    }

    /// Advances past `segment`. The bytes before the input offset `retain_from` are discarded.
    pub(super) fn advance_past(&mut self, segment: &Segment, retain_from: u64) -> io::Result<()> {
        if let Self::Stream(buffer) = self {
            let body = &segment[segment.body.clone()];
            let len = segment
                .to_offset(segment.body.end)
                .saturating_sub(retain_from) as usize;
            buffer.drain(..buffer.len() - len.saturating_sub(body.len()));
            if len as u64 > MAX_BUFFERED_LEN {
                return Err(io::Error::other(
                    "a line and its leading context exceed the limit of 4 GiB for a stream; search a file instead, or use -c or -o",
                ));
            }
            buffer.try_reserve(len - buffer.len())?;
            buffer.extend(&body[body.len().saturating_sub(len)..]);
        }
        Ok(())
    }
}
