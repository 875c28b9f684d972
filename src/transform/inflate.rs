//! Decompresses raw deflate streams, with a limit on their output.

use std::ops::Range;

use flate2::{Decompress, FlushDecompress, Status};

use crate::error::Result;
use crate::fs::RandomAccessInput;

const CHUNK_LEN: usize = 128 << 10;

/// The lengths of a valid stream.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct StreamLengths {
    pub(super) compressed_len: u64,
    pub(super) plain_len: u64,
}

pub(super) struct Inflater {
    state: Decompress,
    input_buffer: Vec<u8>,
    output_buffer: Vec<u8>,
}

impl Inflater {
    pub(super) fn new() -> Self {
        Self {
            state: Decompress::new(false),
            input_buffer: Vec::new(),
            output_buffer: vec![0; CHUNK_LEN],
        }
    }

    /// Calls `emit` with the plain text of the stream at the start of `range`. Returns `None` if
    /// the stream is invalid, does not end within `range`, or exceeds `max_plain_len`.
    pub(super) fn inflate(
        &mut self,
        input: &RandomAccessInput,
        range: Range<u64>,
        max_plain_len: u64,
        mut emit: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<Option<StreamLengths>> {
        let state = &mut self.state;
        state.reset(false);
        for start in range.clone().step_by(CHUNK_LEN) {
            let end = range.end.min(start + CHUNK_LEN as u64);
            let chunk = input.read_range(start..end, &mut self.input_buffer)?;
            loop {
                let (read_len, written_len) = (state.total_in(), state.total_out());
                let unread = &chunk[(range.start + read_len - start) as usize..];
                let status =
                    state.decompress(unread, &mut self.output_buffer, FlushDecompress::None);
                let plain_len = state.total_out();
                let output_len = (plain_len - written_len) as usize;
                let Some(status) = status.ok().filter(|_| plain_len <= max_plain_len) else {
                    return Ok(None);
                };
                emit(&self.output_buffer[..output_len])?;
                if status == Status::StreamEnd {
                    let compressed_len = state.total_in();
                    return Ok(Some(StreamLengths {
                        compressed_len,
                        plain_len,
                    }));
                }
                if output_len == 0 && state.total_in() == read_len {
                    break;
                }
            }
            if range.start + state.total_in() < end {
                break;
            }
        }
        Ok(None)
    }

    /// Returns the number of bytes that the latest stream has produced, even if it was invalid.
    pub(super) fn output_len(&self) -> u64 {
        self.state.total_out()
    }
}
