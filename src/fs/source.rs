//! An opened input, which is either random-access or a stream.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Cursor, IsTerminal, Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use super::permissions::AccessInfo;
use super::random_access::{ChangeStamp, RandomAccessInput, ReadSeek, Storage};
use super::stat::Status;
use super::stream::{Blocking, enlarge_pipe_buffer};
use crate::error::{Error, ErrorKind, Result};

/// A file of up to this length is read into memory when it is opened. That is fastest, and is
/// correct for the files of `/proc` and `/sys`, whose reported size differs from their length.
const MAX_SMALL_FILE_LEN: u64 = 64 << 10;
const SPOOL_BUFFER_LEN: usize = 1 << 20;

/// An opened [`Input`](super::Input).
pub(crate) struct Source<'a> {
    /// The name for error messages.
    pub(crate) name: PathBuf,
    /// `None` for a slice or a reader.
    pub(crate) access_info: Option<AccessInfo>,
    pub(super) content: Content<'a>,
}

pub(super) enum Content<'a> {
    RandomAccess(RandomAccessInput<'a>),
    Stream(Box<dyn Read + 'a>),
}

impl<'a> Source<'a> {
    pub(super) fn from_bytes(name: &Path, bytes: Cow<'a, [u8]>) -> Self {
        Self::from_storage(name, 0..bytes.len() as u64, Storage::Memory(bytes))
    }

    pub(super) fn from_reader(name: &Path, reader: Box<dyn Read + 'a>) -> Self {
        Self {
            name: name.into(),
            access_info: None,
            content: Content::Stream(reader),
        }
    }

    pub(super) fn from_seekable(
        name: &Path,
        mut reader: Box<dyn ReadSeek + 'a>,
    ) -> io::Result<Self> {
        let range = find_remaining_range(&mut reader)?;
        let storage = Storage::Reader(Box::new(Mutex::new(reader)));
        Ok(Self::from_storage(name, range, storage))
    }

    pub(super) fn from_file(name: &Path, mut file: File) -> Result<Self, ErrorKind> {
        // This refreshes the length that a network mount has cached.
        Status::read_uncached(&file)?;
        let metadata = file.metadata()?;
        let origin = Some(AccessInfo::from_file(&file, &metadata));
        let stamp = ChangeStamp::from(&metadata);
        let file_type = metadata.file_type();
        let is_large_file = file_type.is_file() && metadata.len() > MAX_SMALL_FILE_LEN;
        let source = if is_large_file || file_type.is_block_device() {
            let range = find_remaining_range(&mut file)?;
            Self::from_storage(name, range, Storage::File(file, stamp))
        } else if file_type.is_fifo() || file_type.is_socket() || file.is_terminal() {
            enlarge_pipe_buffer(&file);
            Self::from_reader(name, Box::new(Blocking(file)))
        } else {
            let file = Arc::new(file);
            let reader = Box::new(Blocking(Arc::clone(&file)));
            let source = Self::from_reader(name, reader).load_if_short(MAX_SMALL_FILE_LEN)?;
            if file_type.is_file() && ChangeStamp::from(&file.metadata()?) != stamp {
                return Err(ErrorKind::Changed);
            }
            source
        };
        Ok(Self {
            access_info: origin,
            ..source
        })
    }

    fn from_storage(name: &Path, range: Range<u64>, storage: Storage<'a>) -> Self {
        Self {
            name: name.into(),
            access_info: None,
            content: Content::RandomAccess(RandomAccessInput::from_range(name, range, storage)),
        }
    }

    /// Turns a stream of up to `max_len` bytes into an in-memory input. A longer one stays a
    /// stream.
    fn load_if_short(self, max_len: u64) -> io::Result<Self> {
        let Content::Stream(mut reader) = self.content else {
            return Ok(self);
        };
        let mut prefix = Vec::with_capacity(max_len as usize + 1);
        reader.by_ref().take(max_len + 1).read_to_end(&mut prefix)?;
        let source = if prefix.len() as u64 <= max_len {
            Self::from_bytes(&self.name, Cow::Owned(prefix))
        } else {
            Self::from_reader(&self.name, Box::new(Cursor::new(prefix).chain(reader)))
        };
        Ok(Self {
            access_info: self.access_info,
            ..source
        })
    }

    /// Reads ahead in a stream, so that one of up to `max_len` bytes has a known length.
    pub(crate) fn buffer_prefix(self, max_len: u64) -> Result<Self> {
        let name = self.name.clone();
        self.load_if_short(max_len)
            .map_err(|cause| Error::at(&name, cause))
    }

    /// Copies the content to an unnamed temporary file, unless it is in memory or in a file
    /// already.
    pub(crate) fn into_spooled(self) -> Result<Self> {
        let mut source = self.buffer_prefix(MAX_SMALL_FILE_LEN)?;
        if let Content::RandomAccess(input) = &source.content
            && !matches!(input.storage, Storage::Reader(_))
        {
            return Ok(source);
        }
        log::debug!("spooling {:?} to a temporary file", source.name);
        let spool_file = source.copy_to_temp_file().map_err(|cause| {
            let message = format!(
                "cannot copy the input to a temporary file in {}: {cause}",
                std::env::temp_dir().display()
            );
            Error::at(&source.name, io::Error::new(cause.kind(), message))
        })?;
        let spooled_source = Self::from_file(&source.name, spool_file)
            .map_err(|kind| Error::at(&source.name, kind))?;
        Ok(Self {
            access_info: source.access_info,
            ..spooled_source
        })
    }

    fn copy_to_temp_file(&mut self) -> io::Result<File> {
        let mut file = tempfile::tempfile()?;
        let mut reader = io::BufReader::with_capacity(SPOOL_BUFFER_LEN, self.reader());
        io::copy(&mut reader, &mut file)?;
        file.rewind()?;
        Ok(file)
    }

    /// Returns `None` for a stream.
    pub(crate) fn len(&self) -> Option<u64> {
        self.as_random_access().ok().map(RandomAccessInput::len)
    }

    /// Fails with [`ErrorKind::NotSeekable`] for a stream.
    pub(crate) fn as_random_access(&self) -> Result<&RandomAccessInput<'a>> {
        match &self.content {
            Content::RandomAccess(input) => Ok(input),
            Content::Stream(_) => Err(Error::at(&self.name, ErrorKind::NotSeekable)),
        }
    }

    /// Returns a reader that starts at offset 0 of a random-access input, or at the current
    /// position of a stream.
    pub(crate) fn reader(&mut self) -> SequentialReader<'_> {
        match &mut self.content {
            Content::RandomAccess(input) => SequentialReader::RandomAccess { input, offset: 0 },
            Content::Stream(reader) => SequentialReader::Stream(reader),
        }
    }
}

/// Returns the range from the current position of `reader` to its end, and seeks to the end.
fn find_remaining_range(reader: &mut impl Seek) -> io::Result<Range<u64>> {
    let start = reader.stream_position()?;
    let end = reader.seek(SeekFrom::End(0))?;
    Ok(start..end.max(start))
}

/// Reads a [`Source`] from start to end.
pub(crate) enum SequentialReader<'s> {
    RandomAccess {
        input: &'s RandomAccessInput<'s>,
        offset: u64,
    },
    Stream(&'s mut dyn Read),
}

impl<'s> SequentialReader<'s> {
    /// Skips `len` bytes, and returns the input from which they can be read later. Returns `None`,
    /// without skipping, for a stream or if fewer bytes remain.
    pub(crate) fn skip_bytes(&mut self, len: usize) -> Option<&'s RandomAccessInput<'s>> {
        let Self::RandomAccess { input, offset } = self else {
            return None;
        };
        let end = *offset + len as u64;
        if end > input.len() {
            return None;
        }
        *offset = end;
        Some(input)
    }
}

impl Read for SequentialReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self {
            Self::Stream(reader) => reader.read(buffer),
            Self::RandomAccess { input, offset } => {
                let len = (input.len() - *offset).min(buffer.len() as u64) as usize;
                input.read_exact_at(*offset, &mut buffer[..len])?;
                *offset += len as u64;
                Ok(len)
            }
        }
    }
}
