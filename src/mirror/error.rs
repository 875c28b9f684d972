//! The error type of mirror commands.

use std::fmt::{self, Display};
use std::io;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use crate::fs::is_storage_full;
use crate::printable::Printable;

pub(super) type Result<T, E = Error> = std::result::Result<T, E>;

/// The failure of a mirror command. The store stays consistent, and the command can be run again.
///
/// The message is complete: it includes that of the [source](std::error::Error::source).
#[derive(Clone, Debug)]
pub struct Error {
    kind: ErrorKind,
    message: String,
    host: Option<String>,
    source: Option<Arc<AssertUnwindSafe<io::Error>>>,
}

/// The kinds of [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A name, a replica count or a set of hosts is invalid.
    Invalid,
    /// The version does not exist, or does not contain the requested path.
    NotFound,
    /// A required host is unreachable, has failed, or holds other data.
    Host,
    /// A push stored a version, but without some files, which were unreadable, kept changing, or
    /// were in a directory that was renamed or removed.
    Incomplete,
    /// The passphrase of an encrypted store is missing or wrong, or a new store needs one.
    Passphrase,
    /// Any other error, such as an unreadable file.
    Other,
}

impl Error {
    /// The kind of the error.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The name of the host that failed, if the error concerns a single host.
    pub fn host(&self) -> Option<&str> {
        self.host.as_deref()
    }

    pub(super) fn new(kind: ErrorKind, message: impl Display) -> Self {
        Self {
            kind,
            message: message.to_string(),
            host: None,
            source: None,
        }
    }

    pub(super) fn invalid(message: impl Display) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    pub(super) fn other(message: impl Display) -> Self {
        Self::new(ErrorKind::Other, message)
    }

    /// An error with the message `{context}: {source}`.
    pub(super) fn from_io(context: impl Display, source: io::Error) -> Self {
        Self::other(format!("{context}: {source}")).with_source(source)
    }

    /// The message, without escaping.
    pub(super) fn message(&self) -> &str {
        &self.message
    }

    pub(super) fn is_disk_full(&self) -> bool {
        self.source
            .as_ref()
            .is_some_and(|source| is_storage_full(source))
    }

    pub(super) fn with_kind(self, kind: ErrorKind) -> Self {
        Self { kind, ..self }
    }

    pub(super) fn with_host(mut self, name: &str) -> Self {
        self.host = Some(name.into());
        self
    }

    pub(super) fn with_source(mut self, source: io::Error) -> Self {
        self.source = Some(Arc::new(AssertUnwindSafe(source)));
        self
    }

    /// Puts `prefix` before the message.
    pub(super) fn with_prefix(mut self, prefix: impl Display) -> Self {
        self.message = format!("{prefix}{}", self.message);
        self
    }

    /// Appends `suffix` to the message.
    pub(super) fn with_suffix(mut self, suffix: impl Display) -> Self {
        self.message = format!("{}{suffix}", self.message);
        self
    }
}

impl Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}", Printable(self.message.as_bytes()))
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(&self.source.as_ref()?.0)
    }
}

impl From<crate::sync::Error> for Error {
    fn from(error: crate::sync::Error) -> Self {
        Self::other(error.message)
    }
}

impl From<Error> for crate::sync::Error {
    fn from(error: Error) -> Self {
        Self::new(crate::sync::Cause::Storage, error.message)
    }
}

impl From<crate::placement::Error> for Error {
    fn from(error: crate::placement::Error) -> Self {
        Self::invalid(error)
    }
}
