//! An input of known length that any thread can read at any offset.

use std::borrow::Cow;
use std::fs::{File, Metadata};
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::SystemTime;

use super::holes::{find_holes, find_next_data};
use super::system::is_cached;
use crate::concurrency::{align_read_buffer, lock_mutex};
use crate::error::{Error, ErrorKind, Result};

pub(super) trait ReadSeek: Read + Seek + Send {}
impl<T: Read + Seek + Send> ReadSeek for T {}

pub(crate) trait ReadAt: Send + Sync {
    /// Fills all of `buffer` with the bytes at `offset`.
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()>;
}

impl<R: ReadSeek> ReadAt for Mutex<R> {
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        let mut reader = lock_mutex(self);
        reader.seek(SeekFrom::Start(offset))?;
        reader.read_exact(buffer)
    }
}

/// The metadata by which a write to a file is detected.
#[derive(PartialEq)]
pub(super) struct ChangeStamp {
    len: u64,
    mtime: Option<SystemTime>,
}

impl From<&Metadata> for ChangeStamp {
    fn from(metadata: &Metadata) -> Self {
        Self {
            len: metadata.len(),
            mtime: metadata.modified().ok(),
        }
    }
}

pub(super) enum Storage<'a> {
    Memory(Cow<'a, [u8]>),
    /// A file, and its stamp at the time that it was opened.
    File(File, ChangeStamp),
    Reader(Box<dyn ReadAt + 'a>),
}

/// Bytes of known length that any thread can read at any offset.
pub(crate) struct RandomAccessInput<'a> {
    /// The name for error messages.
    name: PathBuf,
    /// The position in `storage` of the input's first byte.
    pub(super) start: u64,
    len: u64,
    pub(super) storage: Storage<'a>,
}

impl<'a> RandomAccessInput<'a> {
    pub(super) fn new(name: &Path, len: u64, storage: Storage<'a>) -> Self {
        Self::from_range(name, 0..len, storage)
    }

    /// Creates an input that consists of `range` of `storage`.
    pub(super) fn from_range(name: &Path, range: Range<u64>, storage: Storage<'a>) -> Self {
        Self {
            name: name.into(),
            start: range.start,
            len: range.end - range.start,
            storage,
        }
    }

    pub(crate) fn from_bytes(bytes: &'a [u8]) -> Self {
        let storage = Storage::Memory(bytes.into());
        Self::new(Path::new(""), bytes.len() as u64, storage)
    }

    /// Returns an input of `bytes` that were derived from this input, and so have its name.
    pub(crate) fn derive_input<'b>(&self, bytes: &'b [u8]) -> RandomAccessInput<'b> {
        RandomAccessInput::new(
            &self.name,
            bytes.len() as u64,
            Storage::Memory(bytes.into()),
        )
    }

    /// Creates an input of `len` bytes that `reader` provides. Errors show `name`.
    pub(crate) fn from_reader(name: &Path, len: u64, reader: impl ReadAt + 'a) -> Self {
        Self::new(name, len, Storage::Reader(Box::new(reader)))
    }

    /// Creates an input that consists of the first `len` bytes of `file`.
    pub(crate) fn from_file(file: File, len: u64) -> io::Result<Self> {
        Self::from_file_range(file, 0..len)
    }

    /// Creates an input that consists of `range` of `file`.
    pub(crate) fn from_file_range(file: File, range: Range<u64>) -> io::Result<Self> {
        let stamp = ChangeStamp::from(&file.metadata()?);
        let storage = Storage::File(file, stamp);
        Ok(Self::from_range(Path::new(""), range, storage))
    }

    pub(crate) fn len(&self) -> u64 {
        self.len
    }

    /// Returns an error of `kind` that names this input.
    pub(crate) fn make_error(&self, kind: impl Into<ErrorKind>) -> Error {
        Error::at(&self.name, kind)
    }

    /// Returns the whole content if it is in memory.
    pub(crate) fn as_slice(&self) -> Option<&[u8]> {
        match &self.storage {
            Storage::Memory(bytes) => Some(bytes),
            _ => None,
        }
    }

    /// Returns the bytes of `range`, which are read into `buffer` unless they are in memory.
    pub(crate) fn read_range<'b>(
        &'b self,
        range: Range<u64>,
        buffer: &'b mut Vec<u8>,
    ) -> Result<&'b [u8]> {
        if let Some(bytes) = self.as_slice() {
            return Ok(&bytes[range.start as usize..range.end as usize]);
        }
        let len = (range.end - range.start) as usize;
        let bytes = align_read_buffer(buffer, self.start + range.start, len);
        self.read_at(range.start, bytes)?;
        Ok(bytes)
    }

    /// Fills `buffer` with the bytes at `offset`, which must all lie within the input's length. A
    /// short read therefore means that the file was truncated, and is reported as
    /// [`ErrorKind::Changed`].
    pub(crate) fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        self.read_exact_at(offset, buffer)
            .map_err(|cause| self.make_error(ErrorKind::from_read_error(cause)))
    }

    /// Like [`read_at`](Self::read_at), but returns the I/O error unchanged.
    pub(super) fn read_exact_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        match &self.storage {
            Storage::Memory(bytes) => (&bytes[offset as usize..]).read_exact(buffer),
            Storage::File(file, _) => file.read_exact_at(buffer, self.start + offset),
            Storage::Reader(reader) => reader.read_at(self.start + offset, buffer),
        }
    }

    /// Returns true if a short read at `offset` is known not to wait for a disk or a network.
    pub(crate) fn is_cached(&self, offset: u64) -> bool {
        match &self.storage {
            Storage::Memory(_) => true,
            Storage::File(file, _) => is_cached(file, self.start + offset),
            Storage::Reader(_) => false,
        }
    }

    /// Returns the end of the hole at `offset`, or `offset` itself if no hole is known there.
    pub(crate) fn find_hole_end(&self, offset: u64) -> u64 {
        let Storage::File(file, _) = &self.storage else {
            return offset;
        };
        // If the file has shrunk, `check_unchanged` reports it.
        (find_next_data(file, self.start + offset) - self.start).min(self.len)
    }

    /// Returns the holes, each shrunk to start and end at multiples of `alignment`.
    pub(crate) fn find_holes(&self, alignment: u64) -> Vec<Range<u64>> {
        match &self.storage {
            Storage::File(file, _) => {
                find_holes(file, self.start..self.start + self.len, alignment)
            }
            _ => Vec::new(),
        }
    }

    /// Fails if the file was modified after it was opened, in which case the bytes that were read
    /// may mix two versions.
    pub(crate) fn check_unchanged(&self) -> Result<()> {
        let Storage::File(file, initial_stamp) = &self.storage else {
            return Ok(());
        };
        let metadata = file.metadata().map_err(|cause| self.make_error(cause))?;
        if ChangeStamp::from(&metadata) == *initial_stamp {
            Ok(())
        } else {
            Err(self.make_error(ErrorKind::Changed))
        }
    }
}
