//! The errors of a connection.

use std::io;
use std::time::Duration;

#[derive(Debug, thiserror::Error)]
pub(crate) enum ConnectionError {
    #[error("the connection was closed unexpectedly")]
    Closed,
    #[error("timed out: no data from the peer for {} s", .0.as_secs_f64())]
    TimedOut(Duration),
    #[error(
        "checksum mismatch: the data was corrupted in transit, or another program writes to the connection"
    )]
    ChecksumMismatch,
    /// A message to be sent exceeds the limits of a frame.
    #[error(
        "the options, rules or names are too long to send: the message has {message_len} bytes and the attachment \
         {attachment_len}, and a message cannot be over 4 MiB, nor an attachment over 24 MiB"
    )]
    MessageTooLong {
        message_len: usize,
        attachment_len: usize,
    },
    /// The stream's deadline has passed, or its interrupt flag is set.
    #[error("the connection was cancelled")]
    Stopped,
    /// The peer violated the framing or a service's protocol. The text gives the offending value.
    #[error("protocol error: {0}")]
    ProtocolViolation(String),
    /// The peer is not rollsync, or does not support this protocol version.
    #[error("{0}")]
    IncompatiblePeer(String),
    #[error("the connection failed: {0}")]
    Io(#[source] io::Error),
}

impl From<io::Error> for ConnectionError {
    fn from(error: io::Error) -> Self {
        use io::ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
        match error.kind() {
            BrokenPipe | ConnectionReset | UnexpectedEof => Self::Closed,
            // The stream's `Read` implementation wraps its own errors in `io::Error`.
            _ => error.downcast().unwrap_or_else(Self::Io),
        }
    }
}
