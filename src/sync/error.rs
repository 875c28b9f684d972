//! [`Error`], which aborts a sync, and [`IoError`], the failure of one operation on a file.

use std::any::Any;
use std::borrow::Cow;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::{fmt, io};

use serde::{Deserialize, Serialize};

use crate::printable::Printable;
use crate::remote::{ConnectionError, StartupError, StartupErrorKind};

/// Shared so that [`Error`] is `Clone`, and wrapped so that it is `UnwindSafe`.
pub(super) type ErrorSource = Arc<AssertUnwindSafe<Box<dyn std::error::Error + Send + Sync>>>;

/// An error that aborted a sync.
///
/// [`source`](std::error::Error::source) returns the underlying error if it occurred in this
/// process. The source is not serialized, and `message` includes its text.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Error {
    /// The kind of failure.
    pub cause: Cause,
    /// A description of the failure, with the path or host that it concerns.
    pub message: String,
    #[serde(skip)]
    pub(super) source: Option<ErrorSource>,
}

/// The kinds of [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cause {
    /// The options or paths are invalid, or the server does not allow them.
    Usage,
    /// The peer is not rollsync, or does not support this protocol version.
    Incompatible,
    /// The destination has the wrong type, or cannot be opened or created.
    Destination,
    /// An I/O error that would affect every other file too, such as a full disk.
    Storage,
    /// The connection failed, or the peer violated the protocol.
    Connection,
    /// The remote shell or a thread could not be started, or a thread panicked.
    Launch,
    /// The remote shell exited with this status before the handshake, or a remote rsync failed with
    /// it.
    Shell(u8),
    /// No data arrived from the peer within the timeout.
    Timeout,
    /// The caller set the interrupt flag.
    Interrupted,
}

impl Error {
    pub(crate) fn new(cause: Cause, message: impl fmt::Display) -> Self {
        Self {
            cause,
            message: message.to_string(),
            source: None,
        }
    }

    /// Creates an error whose message is `path: message`.
    pub(crate) fn for_path(cause: Cause, path: &[u8], message: impl fmt::Display) -> Self {
        Self::new(cause, message).with_prefix(path)
    }

    /// Creates an error with the message of `source`.
    pub(crate) fn from_source(
        cause: Cause,
        source: impl std::error::Error + Send + Sync + 'static,
    ) -> Self {
        Self::new(cause, &source).with_source(source)
    }

    pub(crate) fn with_source(
        self,
        source: impl std::error::Error + Send + Sync + 'static,
    ) -> Self {
        Self {
            source: Some(Arc::new(AssertUnwindSafe(Box::new(source)))),
            ..self
        }
    }

    /// Prefixes the message with a path or a host name.
    pub(super) fn with_prefix(self, prefix: &[u8]) -> Self {
        Self {
            message: format_path_message(prefix, &self.message),
            ..self
        }
    }

    pub(super) fn interrupted() -> Self {
        Self::new(Cause::Interrupted, "interrupted")
    }

    pub(super) fn from_panic(payload: &(dyn Any + Send)) -> Self {
        let message = payload
            .downcast_ref::<&str>()
            .copied()
            .or(payload.downcast_ref::<String>().map(String::as_str))
            .unwrap_or("no message");
        Self::new(
            Cause::Launch,
            format!("internal error: a thread panicked: {message}"),
        )
    }

    /// The peer violated the protocol. `violation` names the rule and the offending value.
    pub(super) fn protocol(violation: impl fmt::Display) -> Self {
        Self::new(
            Cause::Connection,
            format_args!("protocol error: {violation}"),
        )
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}", Printable(self.message.as_bytes()))
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(&*self.source.as_ref()?.0)
    }
}

/// Formats `path: message`, with both escaped. An empty `path` is shown as `.`.
pub(super) fn format_path_message(path: &[u8], message: &str) -> String {
    let path = if path.is_empty() { b"." } else { path };
    format!("{}: {}", Printable(path), Printable(message.as_bytes()))
}

impl From<StartupError> for Error {
    fn from(error: StartupError) -> Self {
        let cause = match &error.kind {
            StartupErrorKind::ProgramNotFound { status, .. }
            | StartupErrorKind::ShellFailed { status } => Cause::Shell(*status),
            StartupErrorKind::ServerExited { .. } => Cause::Connection,
            StartupErrorKind::Connection(ConnectionError::Stopped) => {
                return Self::interrupted().with_prefix(error.host.as_encoded_bytes());
            }
            StartupErrorKind::Connection(source) => classify_connection_error(source),
        };
        Self::from_source(cause, error)
    }
}

impl From<ConnectionError> for Error {
    fn from(error: ConnectionError) -> Self {
        match error {
            ConnectionError::Stopped => Self::interrupted(),
            _ => Self::from_source(classify_connection_error(&error), error),
        }
    }
}

fn classify_connection_error(error: &ConnectionError) -> Cause {
    match error {
        ConnectionError::Stopped => Cause::Interrupted,
        ConnectionError::TimedOut(_) => Cause::Timeout,
        ConnectionError::MessageTooLong { .. } => Cause::Usage,
        ConnectionError::IncompatiblePeer(_) => Cause::Incompatible,
        ConnectionError::Closed
        | ConnectionError::ChecksumMismatch
        | ConnectionError::ProtocolViolation(_)
        | ConnectionError::Io(_) => Cause::Connection,
    }
}

/// An I/O error, and the operation that failed.
#[derive(Debug, thiserror::Error)]
#[error("cannot {operation}: {source}")]
pub(super) struct IoError {
    /// A verb phrase that completes "cannot …".
    pub(super) operation: Cow<'static, str>,
    pub(super) source: io::Error,
}

impl IoError {
    pub(super) fn new(
        operation: impl Into<Cow<'static, str>>,
        source: impl Into<io::Error>,
    ) -> Self {
        Self {
            operation: operation.into(),
            source: source.into(),
        }
    }

    /// Wraps the failure of an operation on extended attributes or ACLs. There, `ENOSPC` can mean
    /// that one value is too long, so the error number is hidden from checks for a full disk.
    pub(super) fn from_xattr_operation(operation: &'static str, source: io::Error) -> Self {
        Self::new(operation, io::Error::other(source))
    }
}

pub(super) trait IoContext<T> {
    /// Adds the `operation` that failed to an error.
    fn context(self, operation: &'static str) -> Result<T, IoError>;
}

impl<T, E: Into<io::Error>> IoContext<T> for Result<T, E> {
    fn context(self, operation: &'static str) -> Result<T, IoError> {
        self.map_err(|source| IoError::new(operation, source))
    }
}

#[cfg(test)]
mod tests {
    use std::error::Error as _;
    use std::panic::{RefUnwindSafe, UnwindSafe};

    use super::*;

    #[test]
    fn an_error_keeps_its_source_and_its_auto_traits() {
        fn clone_error<T: Clone + Send + Sync + UnwindSafe + RefUnwindSafe>(error: &T) -> T {
            error.clone()
        }
        let error = Error::from_source(Cause::Launch, io::Error::from_raw_os_error(2));
        let error = clone_error(&error.with_prefix(b"host"));
        let source = error.source().unwrap().downcast_ref::<io::Error>().unwrap();
        assert_eq!(source.raw_os_error(), Some(2));
    }
}
