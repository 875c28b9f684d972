//! A buffer for intermediate data of any length, which moves to a temporary file when it is large.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::ops::{Deref, DerefMut, Range};

use memmap2::MmapMut;

use super::mapped::map_unnamed_file;
use super::random_access::RandomAccessInput;
use super::sink::PatchSink;
use super::system::advise_huge_pages;
use crate::error::{Error, ErrorKind, Result};

const MAX_MEMORY_LEN: usize = 128 << 20;
const CHUNK_LEN: usize = 256 << 10;

/// Collects bytes in memory, or beyond [`MAX_MEMORY_LEN`] in an unnamed file in `$TMPDIR`.
#[derive(Default)]
pub(crate) struct Spool {
    /// Empty once there is a `file`.
    memory: Vec<u8>,
    file: Option<BufWriter<File>>,
    len: u64,
}

impl Spool {
    /// Creates a spool that will receive about `expected_len` bytes.
    pub(crate) fn new(expected_len: u64) -> Result<Self> {
        let mut spool = Self::default();
        if expected_len > MAX_MEMORY_LEN as u64 {
            spool.move_to_file().map_err(create_spool_error)?;
        } else {
            spool.memory.reserve_exact(expected_len as usize);
            advise_huge_pages(spool.memory.spare_capacity_mut());
        }
        Ok(spool)
    }

    pub(crate) fn len(&self) -> u64 {
        self.len
    }

    pub(crate) fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.write_all(bytes).map_err(create_spool_error)
    }

    /// Appends `len` zeros, which take no space in a file. They must not be overwritten later.
    pub(crate) fn append_hole(&mut self, len: u64) -> Result<()> {
        let Some(file) = &mut self.file else {
            return self.write_zeros(len);
        };
        self.len = self.len.saturating_add(len);
        io::Seek::seek(file, io::SeekFrom::Start(self.len))
            .and_then(|_| file.get_ref().set_len(self.len))
            .map_err(create_spool_error)
    }

    pub(crate) fn append_range(
        &mut self,
        input: &RandomAccessInput,
        range: Range<u64>,
    ) -> Result<()> {
        let mut buffer = Vec::new();
        for start in range.clone().step_by(CHUNK_LEN) {
            let end = range.end.min(start + CHUNK_LEN as u64);
            self.append(input.read_range(start..end, &mut buffer)?)?;
        }
        Ok(())
    }

    pub(crate) fn finish(self) -> Result<SpooledBytes> {
        let Some(file) = self.file.filter(|_| self.len > 0) else {
            return Ok(SpooledBytes::Memory(self.memory));
        };
        file.into_inner()
            .map_err(io::IntoInnerError::into_error)
            .and_then(map_unnamed_file)
            .map(SpooledBytes::File)
            .map_err(create_spool_error)
    }

    fn move_to_file(&mut self) -> io::Result<()> {
        log::debug!("spooling intermediate data to a temporary file");
        let file = BufWriter::with_capacity(CHUNK_LEN, tempfile::tempfile()?);
        let memory = std::mem::take(&mut self.memory);
        self.file.insert(file).write_all(&memory)
    }
}

impl Write for Spool {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.file.is_none() && self.memory.len() + bytes.len() > MAX_MEMORY_LEN {
            self.move_to_file()?;
        }
        match &mut self.file {
            Some(file) => file.write_all(bytes)?,
            None => self.memory.extend_from_slice(bytes),
        }
        self.len += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl PatchSink for Spool {
    fn write_sparse(&mut self, bytes: &[u8]) -> Result<()> {
        self.append(bytes)
    }

    fn write_zeros(&mut self, len: u64) -> Result<()> {
        io::copy(&mut io::Read::take(io::repeat(0), len), self)
            .map(drop)
            .map_err(create_spool_error)
    }

    fn update_progress(&mut self, _written_len: u64, _total_len: Option<u64>) {}

    fn wrap_error(&self, kind: ErrorKind) -> Error {
        kind.into()
    }
}

fn create_spool_error(cause: io::Error) -> Error {
    let message = format!("cannot write a temporary file in this directory ($TMPDIR): {cause}");
    Error::at(&std::env::temp_dir(), io::Error::new(cause.kind(), message))
}

/// The content of a finished [`Spool`].
pub(crate) enum SpooledBytes {
    Memory(Vec<u8>),
    File(MmapMut),
}

impl Deref for SpooledBytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Memory(bytes) => bytes,
            Self::File(map) => map,
        }
    }
}

impl DerefMut for SpooledBytes {
    fn deref_mut(&mut self) -> &mut [u8] {
        match self {
            Self::Memory(bytes) => bytes,
            Self::File(map) => map,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn content_is_the_same_in_memory_and_in_a_file() {
        for zero_count in [5, MAX_MEMORY_LEN] {
            let mut spool = Spool::default();
            spool.append(b"head").unwrap();
            spool.write_zeros(zero_count as u64).unwrap();
            let input = RandomAccessInput::from_bytes(b"-tail-");
            spool.append_range(&input, 1..5).unwrap();
            let mut bytes = spool.finish().unwrap();
            assert_eq!(matches!(bytes, SpooledBytes::File(_)), zero_count > 5);
            bytes[0] = b'H';
            assert_eq!(bytes.len(), zero_count + 8);
            assert!(bytes.starts_with(b"Head\0") && bytes.ends_with(b"\0tail"));
        }
    }
}
