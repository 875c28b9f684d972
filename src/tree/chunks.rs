//! Reads a range of a file in chunks, without reading its holes.

use std::borrow::Borrow;
use std::fs::File;
use std::iter::Peekable;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use crate::concurrency::{Buffer, BufferPool};
use crate::error::ErrorKind;
use crate::fs::{Status, find_holes};

/// Every chunk but the last starts and ends at a multiple of this length within the range.
pub(super) const CHUNK_LEN: u64 = 256 << 10;

pub(super) enum Chunk {
    Bytes(Buffer),
    Zeros(u64),
}

/// Returns true if `current` describes the inode and the content that `earlier` does. The ctime of
/// a file with hard links is ignored, as replacing another of its names changes it.
pub(super) fn is_unmodified(earlier: &Status, current: &Status) -> bool {
    earlier.to_content_stamp() == current.to_content_stamp()
        && (earlier.ctime == current.ctime || earlier.link_count.max(current.link_count) > 1)
}

/// An iterator that ends after its first error.
pub(super) struct ChunkReader<F> {
    file: F,
    range: Range<u64>,
    /// Relative to the start of `range`, as are `holes`.
    position: u64,
    holes: Peekable<std::vec::IntoIter<Range<u64>>>,
    /// The status that the file must still have after the last chunk.
    expected_status: Option<Status>,
    buffers: BufferPool,
}

impl<F: Borrow<File>> ChunkReader<F> {
    pub(super) fn from_range(file: F, range: Range<u64>, buffers: &BufferPool) -> Self {
        let holes = if range.end - range.start > CHUNK_LEN {
            find_holes(file.borrow(), range.clone(), CHUNK_LEN)
        } else {
            Vec::new()
        };
        Self {
            file,
            range,
            position: 0,
            holes: holes.into_iter().peekable(),
            expected_status: None,
            buffers: buffers.clone(),
        }
    }

    /// Reads all of `file`, and fails with [`ErrorKind::Changed`] if it was modified since it had
    /// `status`.
    pub(super) fn from_file(file: F, status: Status, buffers: &BufferPool) -> Self {
        Self {
            expected_status: Some(status),
            ..Self::from_range(file, 0..status.len, buffers)
        }
    }

    fn read_chunk(&mut self) -> Result<Option<Chunk>, ErrorKind> {
        let file = self.file.borrow();
        let offset = self.range.start + self.position;
        if offset == self.range.end {
            return match self.expected_status.take() {
                Some(status) if !is_unmodified(&status, &Status::read_uncached(file)?) => {
                    Err(ErrorKind::Changed)
                }
                _ => Ok(None),
            };
        }
        if let Some(hole) = self.holes.next_if(|hole| hole.start == self.position) {
            self.position = hole.end;
            return Ok(Some(Chunk::Zeros(hole.end - hole.start)));
        }
        let mut buffer = self.buffers.take(CHUNK_LEN as usize);
        buffer.truncate((self.range.end - offset).min(CHUNK_LEN) as usize);
        file.read_exact_at(&mut buffer, offset)
            .map_err(ErrorKind::from_read_error)?;
        self.position += buffer.len() as u64;
        Ok(Some(Chunk::Bytes(buffer)))
    }
}

impl<F: Borrow<File>> Iterator for ChunkReader<F> {
    type Item = Result<Chunk, ErrorKind>;

    fn next(&mut self) -> Option<Self::Item> {
        let result = self.read_chunk();
        if result.is_err() {
            self.position = self.range.end - self.range.start;
            self.expected_status = None;
        }
        result.transpose()
    }
}
