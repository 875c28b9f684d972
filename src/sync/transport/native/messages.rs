//! The messages of the native protocol. The order of variants and fields is the wire format, which
//! `docs/protocol.md` specifies.

use std::ffi::OsString;

use serde::{Deserialize, Serialize};

use super::wire::codec;
use crate::delta::ranges::EncodedRanges;
use crate::delta::remote_matcher::{Architecture, BasisInfo, ChecksumRequest};
use crate::fs::Time;
use crate::hash::strong::Key;
use crate::sync::digest::Digest;
use crate::sync::error::Error;
use crate::sync::event::{Event, Summary};
use crate::sync::file_list::{FileListChunk, FileListPart, ProtectedSources};
use crate::sync::options::Options;
use crate::sync::removal::RemovalRequest;

/// A copy from this offset on reads the basis with its addresses masked. No basis is this long.
pub(super) const MASKED_BASIS_OFFSET: u64 = 1 << 47;
/// The limit for one such copy, which the receiver holds in memory.
pub(super) const MAX_MASKED_COPY_LEN: u64 = 1 << 20;

#[derive(Serialize, Deserialize)]
pub(in crate::sync) enum Message {
    // From either side.
    Abort(#[serde(with = "codec")] Error),
    /// Part of a list of paths. An empty part ends the list.
    Paths(Vec<Vec<u8>>),

    // From the client.
    Begin(Box<SessionRequest>),

    // From the server.
    Report(#[serde(with = "codec")] Vec<Event>),

    // From the sender.
    FileListChunk(#[serde(with = "codec")] FileListChunk),
    FileListEnd,
    Compared {
        job: u32,
        results: Vec<CompareResult>,
    },
    RequestChecksums {
        job: u32,
        request: ChecksumRequest,
    },
    /// Ends a job whose large file equals its basis. `modified` is set if the file differs from its
    /// file list entry.
    Identical {
        job: u32,
        #[serde(with = "codec")]
        modified: Option<Time>,
    },
    /// Starts the operations of `job`. No other job starts until its `End`.
    Start {
        job: u32,
        lens: Vec<u64>,
    },
    /// The attachment is a frame of delta operations.
    Operations,
    End {
        job: u32,
        results: Vec<FileResult>,
    },
    Close,

    // From the receiver.
    /// The attachment is one digest for each of `files`.
    Compare {
        job: u32,
        files: EncodedRanges,
    },
    Fetch {
        job: u32,
        files: EncodedRanges,
        is_large: bool,
        basis_info: BasisInfo,
        /// For `--append` to a large file: the job covers only the bytes from this offset on.
        start_offset: u64,
    },
    /// The attachment is the checksums of the requested blocks that are not in `zero_blocks`.
    Checksums {
        job: u32,
        zero_blocks: EncodedRanges,
        digest: Option<Digest>,
    },
    Remove(#[serde(with = "codec")] Vec<RemovalRequest>),
    /// The total memory cost of the file list chunks that the receiver has finished with.
    Acknowledge(u64),
    Done(#[serde(with = "codec")] Box<Summary>),

    // From the sender.
    /// Precedes the file list.
    Sources(#[serde(with = "codec")] ProtectedSources),
    /// The response to `Remove` (always false) and to `FindMarker`.
    Reply(bool),

    // From the receiver.
    /// Asks whether the marker with this number is in a source directory that the user named.
    FindMarker(u64),

    // From the sender.
    /// Makes the next `Operations` masked. The attachment is a frame with at most one literal: the
    /// addresses that replace its placeholders.
    Addresses(Architecture),
}

impl Message {
    /// Returns the protocol error for receiving this message in the current state.
    pub(in crate::sync) fn to_unexpected_error(&self) -> Error {
        Error::protocol(format_args!("unexpected {} message", self.name()))
    }

    pub(super) fn name(&self) -> &'static str {
        match self {
            Self::Abort { .. } => "Abort",
            Self::Paths { .. } => "Paths",
            Self::Begin { .. } => "Begin",
            Self::Report { .. } => "Report",
            Self::FileListChunk { .. } => "FileListChunk",
            Self::FileListEnd { .. } => "FileListEnd",
            Self::Compared { .. } => "Compared",
            Self::RequestChecksums { .. } => "RequestChecksums",
            Self::Identical { .. } => "Identical",
            Self::Start { .. } => "Start",
            Self::Operations { .. } => "Operations",
            Self::End { .. } => "End",
            Self::Close { .. } => "Close",
            Self::Compare { .. } => "Compare",
            Self::Fetch { .. } => "Fetch",
            Self::Checksums { .. } => "Checksums",
            Self::Remove { .. } => "Remove",
            Self::Acknowledge { .. } => "Acknowledge",
            Self::Done { .. } => "Done",
            Self::Sources { .. } => "Sources",
            Self::Reply { .. } => "Reply",
            Self::FindMarker { .. } => "FindMarker",
            Self::Addresses { .. } => "Addresses",
        }
    }
}

impl From<FileListPart> for Message {
    fn from(part: FileListPart) -> Self {
        match part {
            FileListPart::Sources(sources) => Self::Sources(sources),
            FileListPart::Chunk(group) => Self::FileListChunk(group),
            FileListPart::End => Self::FileListEnd,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub(in crate::sync) struct SessionRequest {
    #[serde(with = "codec")]
    pub(super) options: Options,
    pub(super) key: Key,
    pub(super) role: ServerRole,
}

#[derive(Serialize, Deserialize)]
pub(super) enum ServerRole {
    /// A path list of source patterns follows, and then one of `--files-from` if `has_files_from`.
    Send {
        has_files_from: bool,
    },
    Receive {
        destination: OsString,
    },
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(in crate::sync) enum CompareResult {
    Same,
    Different,
    /// The sender has reported the error.
    Unreadable,
}

/// The result of sending one file of a job.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(in crate::sync) enum FileResult {
    /// The file's digest, and its modification time if it differs from its file list entry.
    Complete(Digest, #[serde(with = "codec")] Option<Time>),
    /// The file changed while it was read. The value is its current length.
    Changed(u64),
    /// The sender has reported the error.
    Unreadable,
}
