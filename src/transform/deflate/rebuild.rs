//! Rebuilds the segments of a recipe, and joins them.

use rayon::prelude::*;

use super::model::ModelFlags;
use super::record::Record;
use super::segment_coder::{History, RebuiltSegment, rebuild_segment};
use crate::concurrency::get_thread_count;
use crate::format::{DecodeError, check_range};

/// Several segments for each thread even out their different costs.
const SEGMENTS_PER_THREAD: usize = 8;
/// Bounds the memory of a batch.
const MAX_BATCH_LEN: usize = 64;

/// Passes the stream that `recipe` makes of `plain` to `emit`, in pieces of at most `max_len` bytes
/// in total. The outer error is that of `emit`.
///
/// Both inputs are untrusted. A wrong pair gives an error or a wrong stream, which the caller
/// detects by its checksum.
pub(crate) fn rebuild_stream(
    plain: &[u8],
    recipe: &[u8],
    max_len: u64,
    emit: &mut dyn FnMut(&[u8]) -> crate::Result<()>,
) -> crate::Result<Result<(), DecodeError>> {
    let mut rebuilder = Rebuilder {
        plain,
        recipe,
        max_len,
        position: Some(0),
        history: History::default(),
        emitted_len: 0,
        partial_byte: 0,
        bit_offset: 0,
    };
    while rebuilder.position.is_some() {
        match rebuilder.rebuild_batch() {
            Ok(pieces) => pieces.iter().try_for_each(|piece| emit(piece))?,
            Err(error) => return Ok(Err(error)),
        }
    }
    Ok(Ok(()))
}

struct Rebuilder<'a> {
    plain: &'a [u8],
    /// The records that are not read yet.
    recipe: &'a [u8],
    max_len: u64,
    /// The start of the next segment in `plain`, or `None` after the last one.
    position: Option<usize>,
    history: History,
    emitted_len: u64,
    /// The first `bit_offset` bits of the next byte of the stream.
    partial_byte: u8,
    bit_offset: u32,
}

impl<'a> Rebuilder<'a> {
    /// Returns the next whole bytes of the stream.
    fn rebuild_batch(&mut self) -> Result<Vec<Vec<u8>>, DecodeError> {
        let records = self.read_batch()?;
        let rebuild = |record| rebuild_segment(self.plain, record, &self.history);
        let segments: Vec<_> = if records.len() > 1 {
            records.par_iter().map(rebuild).collect()
        } else {
            records.iter().map(rebuild).collect()
        };
        (records.iter().zip(segments))
            .map(|(record, segment)| self.join_segment(record, segment?))
            .collect()
    }

    /// Reads records that can be rebuilt at once: only the first may depend on its predecessor.
    fn read_batch(&mut self) -> Result<Vec<Record<'a>>, DecodeError> {
        let mut records = Vec::new();
        while let Some(position) = self.position {
            let mut input = self.recipe;
            let record = Record::read(&mut input, position..self.plain.len())?;
            if !records.is_empty()
                && (record.model.flags.contains(ModelFlags::REPLAY)
                    || get_thread_count() == 1
                    || records.len() == MAX_BATCH_LEN.min(SEGMENTS_PER_THREAD * get_thread_count()))
            {
                break;
            }
            self.recipe = input;
            self.position = Some(record.plain_range.end).filter(|&end| end < self.plain.len());
            records.push(record);
        }
        Ok(records)
    }

    fn join_segment(
        &mut self,
        record: &Record,
        segment: RebuiltSegment,
    ) -> Result<Vec<u8>, DecodeError> {
        let expected_offset = u64::from(self.bit_offset);
        check_range(
            record.bit_offset.into(),
            expected_offset..=expected_offset,
            "deflate segment starts at the wrong bit",
        )?;
        self.history = segment.history;
        let mut bytes = segment.bytes;
        bytes[0] |= self.partial_byte;
        let whole_len = segment.bit_len / 8;
        self.partial_byte = bytes[whole_len as usize];
        self.bit_offset = (segment.bit_len % 8) as u32;
        bytes.truncate(whole_len as usize);
        self.emitted_len += whole_len;
        check_range(
            self.emitted_len,
            0..=self.max_len,
            "rebuilt deflate stream is too long",
        )?;
        Ok(bytes)
    }
}
