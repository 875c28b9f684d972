//! The public description of an input.

use std::borrow::Cow;
use std::fs::File;
use std::io::{Read, Seek};
use std::path::{Path, PathBuf};

use super::random_access::ReadSeek;
use super::source::Source;
use crate::error::{Error, ErrorKind, Result};

/// An input: a slice, a path, an open file or a reader. Each converts with `into`.
///
/// Slices and files are fastest, as they are read in parallel and holes are skipped. A file or
/// reader is read from its current position.
pub struct Input<'a> {
    name: Option<PathBuf>,
    kind: InputKind<'a>,
}

enum InputKind<'a> {
    Bytes(&'a [u8]),
    Path(PathBuf),
    File(File),
    Reader(Box<dyn Read + 'a>),
    Seekable(Box<dyn ReadSeek + 'a>),
}

impl<'a> Input<'a> {
    /// The file, device or FIFO at `path`.
    pub fn path(path: impl Into<PathBuf>) -> Self {
        let path = path.into();
        Self {
            name: Some(path.clone()),
            kind: InputKind::Path(path),
        }
    }

    /// A stream, read once from start to end.
    pub fn reader(reader: impl Read + 'a) -> Self {
        Self {
            name: None,
            kind: InputKind::Reader(Box::new(reader)),
        }
    }

    /// A reader that can seek, as the old file of a patch must.
    pub fn seekable(reader: impl Read + Seek + Send + 'a) -> Self {
        Self {
            name: None,
            kind: InputKind::Seekable(Box::new(reader)),
        }
    }

    /// Sets the name that error messages show for this input.
    pub fn named(self, name: impl Into<PathBuf>) -> Self {
        Self {
            name: Some(name.into()),
            ..self
        }
    }

    pub(crate) fn as_path(&self) -> Option<&Path> {
        match &self.kind {
            InputKind::Path(path) => Some(path),
            _ => None,
        }
    }

    /// Opens the input. Errors show `default_name` if the input has no name.
    pub(crate) fn open(self, default_name: &str) -> Result<Source<'a>> {
        let name = self.name.unwrap_or_else(|| default_name.into());
        match self.kind {
            InputKind::Bytes(bytes) => Ok(Source::from_bytes(&name, Cow::Borrowed(bytes))),
            InputKind::Reader(reader) => Ok(Source::from_reader(&name, reader)),
            InputKind::Seekable(reader) => {
                Source::from_seekable(&name, reader).map_err(ErrorKind::from)
            }
            InputKind::File(file) => Source::from_file(&name, file),
            InputKind::Path(path) => File::open(path)
                .map_err(ErrorKind::from)
                .and_then(|file| Source::from_file(&name, file)),
        }
        .map_err(|cause| Error::at(&name, cause))
    }
}

impl<'a> From<&'a [u8]> for Input<'a> {
    fn from(bytes: &'a [u8]) -> Self {
        Self {
            name: None,
            kind: InputKind::Bytes(bytes),
        }
    }
}

impl<'a, const N: usize> From<&'a [u8; N]> for Input<'a> {
    fn from(bytes: &'a [u8; N]) -> Self {
        bytes[..].into()
    }
}

impl<'a> From<&'a Vec<u8>> for Input<'a> {
    fn from(bytes: &'a Vec<u8>) -> Self {
        bytes[..].into()
    }
}

impl From<&Path> for Input<'_> {
    fn from(path: &Path) -> Self {
        Self::path(path)
    }
}

impl From<&PathBuf> for Input<'_> {
    fn from(path: &PathBuf) -> Self {
        Self::path(path)
    }
}

impl From<File> for Input<'_> {
    fn from(file: File) -> Self {
        Self {
            name: None,
            kind: InputKind::File(file),
        }
    }
}

impl<'a, R: Read + ?Sized> From<&'a mut R> for Input<'a> {
    fn from(reader: &'a mut R) -> Self {
        Self::reader(reader)
    }
}
