//! Reads from the peer and from files.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::LazyLock;

use crate::concurrency::{Buffer, BufferPool};
use crate::remote::ConnectionError;

/// A read of this length stays in the L2 cache while it is processed.
pub(super) const READ_LEN: u64 = 256 << 10;

/// Returns the error for a peer that violated the protocol. `text` names the offending value.
pub(super) fn violation_error(text: String) -> io::Error {
    io::Error::other(ConnectionError::ProtocolViolation(text))
}

pub(super) fn read_array<const N: usize>(reader: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    reader.read_exact(&mut bytes)?;
    Ok(bytes)
}

pub(super) fn read_i32(reader: &mut impl Read) -> io::Result<i32> {
    read_array(reader).map(i32::from_le_bytes)
}

/// Reads `range` of `file` into a pooled buffer, so that a small file causes no allocation.
pub(super) fn read_file_range(file: &File, range: Range<u64>) -> io::Result<Buffer> {
    static BUFFER_POOL: LazyLock<BufferPool> = LazyLock::new(BufferPool::default);
    let mut buffer = BUFFER_POOL.take((range.end - range.start) as usize);
    file.read_exact_at(&mut buffer, range.start)?;
    Ok(buffer)
}
