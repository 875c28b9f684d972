//! Reads the decoded text of a file or stream in blocks.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use rollsync::internal::{Blocking, enlarge_pipe_buffer, read_full};

use super::decode::{Decoding, read_header, strip_byte_order_mark};
use super::read_ahead::{BLOCK_LEN, ReadAhead, ReadStatus, SourceKind};

const DECODING: Decoding = Decoding {
    decompress: true,
    transcode: true,
};

/// A file or stream that is not open yet.
pub struct Input {
    /// `None` for standard input.
    path: Option<PathBuf>,
    /// `None` unless the input is a regular file.
    extent: Option<FileExtent>,
    /// `None` unless the input is a regular file.
    modification_time: Option<SystemTime>,
}

/// The part of a regular file that is read. Standard input may be positioned after the start.
#[derive(Clone, Copy)]
struct FileExtent {
    start: u64,
    len: u64,
}

impl Input {
    /// The `path` `-` is standard input.
    pub fn new(path: &Path) -> io::Result<Self> {
        let mut input = Self {
            path: (path != "-").then(|| path.into()),
            extent: None,
            modification_time: None,
        };
        let metadata = match &input.path {
            Some(path) => path.metadata()?,
            None => input.open_file()?.metadata()?,
        };
        if metadata.is_file() {
            let start = input.open_file()?.stream_position()?;
            let len = metadata.len().saturating_sub(start);
            input.extent = Some(FileExtent { start, len });
            input.modification_time = Some(metadata.modified()?);
        }
        Ok(input)
    }

    pub fn name(&self) -> &Path {
        self.path.as_deref().unwrap_or(Path::new("standard input"))
    }

    /// The length of a regular file, which can be read repeatedly. `None` for a stream.
    pub fn file_len(&self) -> Option<u64> {
        self.extent.map(|extent| extent.len)
    }

    pub(super) fn modification_time(&self) -> Option<SystemTime> {
        self.modification_time
    }

    fn open_file(&self) -> io::Result<File> {
        match &self.path {
            Some(path) => File::open(path),
            None => io::stdin().as_fd().try_clone_to_owned().map(File::from),
        }
    }

    pub(super) fn open_reader(&self) -> io::Result<BlockReader> {
        let mut file = self.open_file()?;
        let Some(FileExtent { start, .. }) = self.extent else {
            enlarge_pipe_buffer(&file);
            let text = decode_text(Blocking(file), self.name())?;
            return ReadAhead::spawn(text, SourceKind::Stream).map(BlockReader::Stream);
        };
        file.seek(SeekFrom::Start(start))?;
        let is_encoded = DECODING.applies_to(&read_header(&mut file)?, self.name());
        file.seek(SeekFrom::Start(start))?;
        let raw_file = file.try_clone()?;
        let text = decode_text(file, self.name())?;
        Ok(BlockReader::File {
            start,
            raw_file,
            text: if is_encoded {
                Box::new(ReadAhead::spawn(text, SourceKind::File)?)
            } else {
                Box::new(text)
            },
        })
    }
}

fn decode_text<R: Read + Send + 'static>(
    reader: R,
    path: &Path,
) -> io::Result<impl Read + Send + use<R>> {
    DECODING.decode(reader, path).map(strip_byte_order_mark)
}

/// An open [`Input`].
pub(super) enum BlockReader {
    File {
        text: Box<dyn Read>,
        /// Shares its file offset with the descriptor that `text` reads.
        raw_file: File,
        start: u64,
    },
    Stream(ReadAhead),
}

impl BlockReader {
    /// Appends about [`BLOCK_LEN`] bytes to `buffer`. `timeout` applies only to a stream.
    pub(super) fn read_block(
        &mut self,
        buffer: &mut Vec<u8>,
        timeout: Duration,
    ) -> io::Result<ReadStatus> {
        match self {
            Self::File { text, .. } => {
                let initial_len = buffer.len();
                buffer.resize(initial_len + BLOCK_LEN, 0);
                let len = read_full(text, &mut buffer[initial_len..])?;
                buffer.truncate(initial_len + len);
                Ok(if len < BLOCK_LEN {
                    ReadStatus::EndOfInput
                } else {
                    ReadStatus::Data
                })
            }
            Self::Stream(stream) => stream.append_available(buffer, timeout),
        }
    }

    pub(super) fn is_stream(&self) -> bool {
        matches!(self, Self::Stream(_))
    }

    /// The number of bytes read from a file, before decoding. 0 for a stream.
    pub(super) fn get_bytes_read(&mut self) -> u64 {
        match self {
            Self::File {
                raw_file, start, ..
            } => raw_file
                .stream_position()
                .map_or(0, |position| position.saturating_sub(*start)),
            Self::Stream(_) => 0,
        }
    }
}
