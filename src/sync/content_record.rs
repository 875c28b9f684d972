//! Proves that a prefix of a growing file was once its whole content.
//!
//! A longer file need not have been appended to: a writer may also have replaced bytes that had not
//! been read yet. So the file is hashed up to a read that meets its end. If the same bytes are found
//! again later, they were the whole file at the instant of that read. Only a change that is undone
//! between two reads escapes this, since appends leave the timestamps uninformative.

use std::fs::File;
use std::os::unix::fs::FileExt;

use crate::delta::remote_matcher::compute_fingerprint;
use crate::fs::RandomAccessInput;
use crate::hash::digest::Fingerprint;

const CHUNK_LEN: u64 = 256 << 10;
/// A file that outruns the reader by this many bytes has no record.
const MAX_TAIL_LEN: u64 = 4 << 30;

#[derive(PartialEq)]
pub(super) struct ContentRecord {
    /// Of the bytes that the file was known to have. They are hashed in parallel, without holes.
    head: Fingerprint,
    tail: blake3::Hash,
    pub(super) len: u64,
}

impl ContentRecord {
    /// Reads `file`, which had `known_len` bytes, to its end. Returns `None` if that fails.
    pub(super) fn read_to_end(file: &File, known_len: u64) -> Option<Self> {
        let max_len = known_len + MAX_TAIL_LEN;
        Self::read_prefix(file, known_len, max_len).filter(|record| record.len < max_len)
    }

    pub(super) fn is_prefix_of(&self, file: &File) -> bool {
        Self::read_prefix(file, self.head.len, self.len).is_some_and(|record| record == *self)
    }

    fn read_prefix(file: &File, head_len: u64, max_len: u64) -> Option<Self> {
        let head_input = RandomAccessInput::from_file(file.try_clone().ok()?, head_len).ok()?;
        let head = compute_fingerprint(&head_input).ok()?;
        let mut hasher = blake3::Hasher::new();
        let mut buffer = vec![0; CHUNK_LEN as usize];
        let mut len = head_len;
        while len < max_len {
            let chunk = &mut buffer[..CHUNK_LEN.min(max_len - len) as usize];
            let read_len = file.read_at(chunk, len).ok()?;
            hasher.update(&chunk[..read_len]);
            len += read_len as u64;
            // A busy writer might never allow an empty read.
            if read_len < chunk.len() {
                break;
            }
        }
        Some(Self {
            head,
            tail: hasher.finalize(),
            len,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn record_survives_an_append_but_no_other_write() {
        for (write_offset, expected) in [(600_000, true), (599_999, false), (999, false)] {
            let file = tempfile::tempfile().unwrap();
            file.write_all_at(&vec![1; 600_000], 0).unwrap();
            let record = ContentRecord::read_to_end(&file, 1000).unwrap();
            assert_eq!(record.len, 600_000);
            file.write_all_at(&[2; 10], write_offset).unwrap();
            assert_eq!(record.is_prefix_of(&file), expected, "{write_offset}");
        }
    }
}
