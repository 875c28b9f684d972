//! The messages between a mirror client and its server, which `docs/store.md` specifies.
//!
//! The order of the variants and of their fields is the wire format.

use std::io;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::mirror::backend::object::{Folder, Object, Span};

/// The maximum number of object bytes that are attached to one message.
pub(super) const MAX_ATTACHMENT_LEN: u64 = 16 << 20;
/// The maximum number of object names in one message.
pub(super) const MAX_NAMES: usize = 8192;
/// A server that sends nothing for this long is considered down. A busy server sends keepalives.
pub(super) const IDLE_TIMEOUT: Duration = Duration::from_secs(60);
/// The zstd level of both ends of the connection.
pub(super) const COMPRESSION_LEVEL: u8 = 1;

pub(super) const READ_ONLY_MESSAGE: &str = "the server is read-only";

#[derive(Serialize, Deserialize)]
pub(super) enum Request {
    /// Selects the store's directory. It is the first request of a session.
    Open {
        path: Vec<u8>,
    },
    Create,
    List {
        folder: Folder,
    },
    /// Requests the next page of the last listing.
    ListMore,
    Read {
        folder: Folder,
        spans: Vec<Span>,
    },
    /// Its attachment is the next part of the object for the following `Write`. It has no reply.
    Append,
    Write {
        folder: Folder,
        name: String,
        /// The CRC-32 of the appended parts.
        checksum: u32,
    },
    Delete {
        folder: Folder,
        names: Vec<String>,
    },
    Checksums {
        folder: Folder,
        objects: Vec<Object>,
    },
    Flush,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Reply {
    Failed {
        message: String,
        is_storage_full: bool,
    },
    Done,
    /// One page of a listing.
    Objects {
        objects: Vec<Object>,
        has_more: bool,
    },
    /// Its attachment is the concatenation of the spans that were read.
    Read {
        /// One element for each requested span.
        is_span_read: Vec<bool>,
    },
    Checksums {
        checksums: Vec<Option<u32>>,
    },
    /// The reply of a read-only server to `Open`, so that the client does not upload an object that
    /// would be refused.
    ReadOnly,
    /// A failure with [`io::ErrorKind::PermissionDenied`].
    Denied {
        message: String,
    },
}

pub(super) fn make_denied_error(message: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::PermissionDenied, message.into())
}

impl Reply {
    /// The variant's name, for error messages.
    pub(super) fn name(&self) -> &'static str {
        match self {
            Self::Failed { .. } => "Failed",
            Self::Done => "Done",
            Self::Objects { .. } => "Objects",
            Self::Read { .. } => "Read",
            Self::Checksums { .. } => "Checksums",
            Self::ReadOnly => "ReadOnly",
            Self::Denied { .. } => "Denied",
        }
    }
}
