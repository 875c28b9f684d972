//! Splits a source into segments of a fixed length, and processes them in parallel.

use std::io::{self, Read};
use std::ops::{Deref, Range};

use super::random_access::RandomAccessInput;
use super::source::{Content, Source};
use super::stream::read_full;
use crate::concurrency::{Buffer, BufferPool, Queue, Workers};
use crate::error::{Error, Result};

/// A range of a source, followed by a lookahead into the next segment.
pub(crate) struct Segment<'s> {
    pub(crate) offset: u64,
    /// The length without the lookahead.
    pub(crate) len: usize,
    bytes: SegmentBytes<'s>,
}

enum SegmentBytes<'s> {
    Borrowed(&'s [u8]),
    Buffered(Buffer),
}

impl Deref for Segment<'_> {
    type Target = [u8];

    /// Returns the segment and its lookahead, which is short only at the end of the source.
    fn deref(&self) -> &[u8] {
        match &self.bytes {
            SegmentBytes::Borrowed(bytes) => bytes,
            SegmentBytes::Buffered(buffer) => buffer,
        }
    }
}

impl Segment<'_> {
    pub(crate) fn without_lookahead(&self) -> &[u8] {
        &self[..self.len]
    }
}

pub(crate) enum SegmentResult<T> {
    /// The result of processing one segment.
    Data(T),
    /// Whole segments that lie in a hole, together with their lookahead.
    Hole(Range<u64>),
}

/// The parameters of the split. Segment boundaries depend on nothing else, so results do not depend
/// on the thread count.
#[derive(Clone, Copy)]
pub(crate) struct SourceSegmenter {
    pub(crate) segment_len: usize,
    pub(crate) lookahead_len: usize,
    pub(crate) skip_holes: bool,
}

impl SourceSegmenter {
    /// Runs `process_segment` for each segment on `workers`, and `on_result` for each result, in
    /// order and on the calling thread. Returns the length of `source`.
    pub(crate) fn process_source<'env, T: Send + 'env>(
        self,
        source: &'env mut Source,
        workers: &Workers<'_, 'env>,
        process_segment: impl Fn(Segment<'env>) -> T + Clone + Send + 'env,
        mut on_result: impl FnMut(SegmentResult<T>) -> Result<()>,
    ) -> Result<u64> {
        let mut queue = Queue::new(workers, self.segment_len + self.lookahead_len);
        let buffer_pool = BufferPool::default();
        let mut offset = 0;
        let random_access_input = match &mut source.content {
            Content::RandomAccess(input) => {
                let input = &*input;
                while offset < input.len() {
                    let start = offset;
                    let hole_len = self.find_skippable_len(input, offset);
                    if hole_len > 0 {
                        queue.push(move || Ok(SegmentResult::Hole(start..start + hole_len)));
                        offset += hole_len;
                    } else {
                        let buffer_pool = buffer_pool.clone();
                        let process_segment = process_segment.clone();
                        queue.push(move || {
                            self.load_segment(input, start, &buffer_pool)
                                .map(|segment| SegmentResult::Data(process_segment(segment)))
                        });
                        offset = input.len().min(offset + self.segment_len as u64);
                    }
                    while let Some(result) = queue.pop_if_full() {
                        on_result(result?)?;
                    }
                }
                Some(input)
            }
            Content::Stream(reader) => {
                let mut stream = SegmentReader {
                    reader,
                    segmenter: self,
                    lookahead: Vec::new(),
                    is_at_end: false,
                };
                while let Some(segment) = stream
                    .read_segment(offset, &buffer_pool)
                    .map_err(|cause| Error::at(&source.name, cause))?
                {
                    offset += segment.len as u64;
                    let process_segment = process_segment.clone();
                    queue.push(move || Ok(SegmentResult::Data(process_segment(segment))));
                    while let Some(result) = queue.pop_if_full() {
                        on_result(result?)?;
                    }
                }
                None
            }
        };
        while let Some(result) = queue.pop() {
            on_result(result?)?;
        }
        if let Some(input) = random_access_input {
            input.check_unchanged()?;
        }
        Ok(offset)
    }

    /// Returns the total length of the segments from `offset` on that lie in a hole, together with
    /// their lookahead.
    fn find_skippable_len(self, input: &RandomAccessInput, offset: u64) -> u64 {
        if !self.skip_holes {
            return 0;
        }
        let hole_len = input.find_hole_end(offset) - offset;
        let usable_len = hole_len.saturating_sub(self.lookahead_len as u64);
        usable_len - usable_len % self.segment_len as u64
    }

    fn load_segment<'s>(
        self,
        input: &'s RandomAccessInput,
        offset: u64,
        buffer_pool: &BufferPool,
    ) -> Result<Segment<'s>> {
        let total_len =
            (input.len() - offset).min((self.segment_len + self.lookahead_len) as u64) as usize;
        let bytes = if let Some(content) = input.as_slice() {
            SegmentBytes::Borrowed(&content[offset as usize..][..total_len])
        } else {
            let mut buffer = buffer_pool.take(total_len);
            input.read_at(offset, &mut buffer)?;
            SegmentBytes::Buffered(buffer)
        };
        Ok(Segment {
            offset,
            len: total_len.min(self.segment_len),
            bytes,
        })
    }
}

/// Reads the segments of a stream.
struct SegmentReader<'s> {
    reader: &'s mut dyn Read,
    segmenter: SourceSegmenter,
    /// The previous segment's lookahead, with which the next segment starts.
    lookahead: Vec<u8>,
    is_at_end: bool,
}

impl SegmentReader<'_> {
    /// Reads the next segment, which starts at `offset`. Returns `None` at the end of the stream.
    fn read_segment(
        &mut self,
        offset: u64,
        buffer_pool: &BufferPool,
    ) -> io::Result<Option<Segment<'static>>> {
        let mut buffer =
            buffer_pool.take(self.segmenter.segment_len + self.segmenter.lookahead_len);
        let mut filled_len = self.lookahead.len();
        buffer[..filled_len].copy_from_slice(&self.lookahead);
        if !self.is_at_end {
            filled_len += read_full(self.reader, &mut buffer[filled_len..])?;
            self.is_at_end = filled_len < buffer.len();
        }
        buffer.truncate(filled_len);
        let len = filled_len.min(self.segmenter.segment_len);
        buffer[len..].clone_into(&mut self.lookahead);
        Ok((len > 0).then_some(Segment {
            offset,
            len,
            bytes: SegmentBytes::Buffered(buffer),
        }))
    }
}
