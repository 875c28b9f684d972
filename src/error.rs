//! The error type of the delta, file and search functions.

use std::fmt;
use std::io;
use std::path::{Path, PathBuf};

use crate::printable::Printable;

/// A `Result` whose error type defaults to [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// An error: its [`kind`](Self::kind), and the [`file`](Self::file) that it refers to.
#[derive(Debug)]
pub struct Error(Box<ErrorData>);

#[derive(Debug)]
struct ErrorData {
    file: Option<PathBuf>,
    kind: ErrorKind,
    /// Values for which `kind` has no field. They are displayed after it, in parentheses.
    detail: Option<String>,
}

/// The cause of an [`Error`].
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ErrorKind {
    /// Opening, reading or writing the file failed.
    #[error("{0}")]
    Io(#[from] io::Error),
    /// An option has an invalid value.
    #[error("{0}")]
    InvalidOption(String),
    /// The old file of a patch is a pipe or another stream.
    #[error("the old file must be seekable, so it cannot be a pipe; save it to a file first")]
    NotSeekable,
    /// The file was truncated or modified while it was being read.
    #[error("the file was truncated or changed while it was being read")]
    Changed,
    /// The output exists, and overwriting is not enabled.
    #[error("the file exists")]
    Exists,
    /// The output is also an input, which writing would destroy.
    #[error("the output is also an input")]
    OutputIsInput,
    /// The output of a patch is its old file, and the delta has the librsync format. See
    /// [`PatchOptions::allow_unverified_in_place`](crate::PatchOptions::allow_unverified_in_place).
    #[error("a librsync delta cannot be verified, so its result does not replace the old file")]
    UnverifiedInPlace,
    /// The output is a terminal.
    #[error("binary output is not written to a terminal; name a file or redirect it")]
    Terminal,
    /// The owner or an attribute of the replaced file cannot be copied to its replacement.
    #[error("cannot keep the file's {what}: {cause}")]
    CannotKeep {
        /// The metadata that cannot be copied: the owner, or the name of an attribute.
        what: String,
        /// The error of the system call.
        cause: io::Error,
    },
    /// The magic number of the file is not that of the expected kind.
    #[error("this is {found}, not {expected}")]
    WrongKind {
        /// The kind that the operation requires.
        expected: FileKind,
        /// The kind of the file.
        found: FileKind,
    },
    /// The file has an unsupported format version.
    #[error("unsupported format version {0}")]
    UnknownVersion(u8),
    /// The signature or delta is incomplete.
    #[error("truncated: it ends after {len} bytes")]
    Truncated {
        /// The length of the file in bytes.
        len: u64,
    },
    /// The signature or delta violates its format, or has a checksum mismatch. The message of the
    /// [`Error`] also gives the offending value.
    #[error("damaged near byte {offset}: {reason}")]
    Damaged {
        /// The offset of the invalid record, operation or field.
        offset: u64,
        /// A description of the violation.
        reason: &'static str,
    },
    /// The delta copies from past the end of the old file.
    #[error(
        "not the right old file: it has {old_len} bytes, and the delta copies {len} bytes from offset {offset}"
    )]
    OldFileTooShort {
        /// The length of the old file.
        old_len: u64,
        /// The offset of the copy in the old file.
        offset: u64,
        /// The length of the copy.
        len: u64,
    },
    /// The delta is intact, but the result of applying it does not have the new file's digest.
    #[error("not the right old file: the result does not match the delta's digest")]
    WrongOldFile,
    /// An entry of a tree is not the one that the tree delta was made from.
    #[error("it differs from the version that the delta was made from")]
    WrongOldEntry,
    /// A file that the tree delta needs does not exist.
    #[error("the delta needs this file, but it is missing")]
    MissingOldEntry,
    /// The new tree needs a path that has an entry which the tree delta does not know.
    #[error("the new tree needs this path, but it has content that the delta does not know")]
    TreeConflict,
    /// A tree has the staging file of a patch with another delta, which was interrupted.
    #[error("the tree has an unfinished patch; run that patch again to finish it")]
    UnfinishedPatch,
    /// Another process, such as a concurrent patch, has locked the directory.
    #[error("another process has locked the directory; retry when it has finished")]
    Locked,
    /// The output would exceed its size limit, or the size of its device.
    #[error("the output would be larger than {limit} bytes")]
    TooLarge {
        /// The maximum number of bytes.
        limit: u64,
    },
    /// A signature would exceed the maximum number of blocks.
    #[error("more than {limit} blocks; use a larger block size")]
    TooManyBlocks {
        /// The maximum number of blocks.
        limit: u64,
    },
}

/// The kind of a file, as determined by its magic number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FileKind {
    /// A signature, in any format.
    Signature,
    /// A delta, in any format.
    Delta,
    /// A delta of one file. It occurs only in contrast to a tree's delta.
    FileDelta,
    /// A delta of a directory tree.
    TreeDelta,
    /// A signature or a delta. It occurs only as an expected kind.
    SignatureOrDelta,
    /// An empty file.
    Empty,
    /// A file without a known magic number.
    Other,
}

impl fmt::Display for FileKind {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Signature => "a signature",
            Self::Delta => "a delta",
            Self::FileDelta => "a delta of a file",
            Self::TreeDelta => "a delta of a directory",
            Self::SignatureOrDelta => "a signature or delta",
            Self::Empty => "an empty file",
            Self::Other => "a plain file",
        })
    }
}

impl Error {
    /// Returns the cause of the error.
    pub fn kind(&self) -> &ErrorKind {
        &self.0.kind
    }

    /// Returns the path or the assigned name of the file. For an unnamed slice or stream, returns
    /// its role, such as `old file`.
    pub fn file(&self) -> Option<&Path> {
        self.0.file.as_deref()
    }

    /// Creates an error that refers to `file`.
    pub fn at(file: &Path, kind: impl Into<ErrorKind>) -> Self {
        Self::new(Some(file.to_owned()), kind.into())
    }

    fn new(file: Option<PathBuf>, kind: ErrorKind) -> Self {
        Self(Box::new(ErrorData {
            file,
            kind,
            detail: None,
        }))
    }

    pub(crate) fn with_detail(mut self, detail: String) -> Self {
        self.0.detail = Some(detail);
        self
    }

    pub(crate) fn into_kind(self) -> ErrorKind {
        self.0.kind
    }

    pub(crate) fn invalid_option(message: impl Into<String>) -> Self {
        ErrorKind::InvalidOption(message.into()).into()
    }
}

impl From<ErrorKind> for Error {
    fn from(kind: ErrorKind) -> Self {
        Self::new(None, kind)
    }
}

impl ErrorKind {
    /// Converts the error of a read within a file's known length. A short read means truncation.
    pub(crate) fn from_read_error(cause: io::Error) -> Self {
        match cause.kind() {
            io::ErrorKind::UnexpectedEof => Self::Changed,
            _ => Self::Io(cause),
        }
    }
}

impl From<rustix::io::Errno> for ErrorKind {
    fn from(errno: rustix::io::Errno) -> Self {
        Self::Io(errno.into())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        if let Some(file) = self.file() {
            write!(
                formatter,
                "{}: ",
                Printable(file.as_os_str().as_encoded_bytes())
            )?;
        }
        self.kind().fmt(formatter)?;
        if let Some(detail) = &self.0.detail {
            write!(formatter, " ({detail})")?;
        }
        Ok(())
    }
}

// There is no `source`: `Display` includes the underlying error, so a chain would print it twice.
// Callers get it from `kind`.
impl std::error::Error for Error {}
