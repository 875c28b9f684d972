//! Input handling that `signature` and `delta` share.

use crate::error::Result;
use crate::fs::Source;

const MAX_BUFFERED_STREAM_LEN: u64 = 1 << 20;

/// Reads ahead in a stream, so that a short one has a known length and is processed like a file.
pub(super) fn buffer_short_stream(source: Source) -> Result<Source> {
    source.buffer_prefix(MAX_BUFFERED_STREAM_LEN)
}
