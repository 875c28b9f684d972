//! The sender's settings that depend on the transport.

use std::sync::Arc;

use crate::fs::{DirectoryRef, Status};
use crate::sync::file_list::MAX_IN_FLIGHT_COST;
use crate::sync::filter::Filter;

/// Called with each directory that the walk reads, its status and its filter.
pub(super) type DirectoryHook<'a> = &'a (dyn Fn(&Arc<DirectoryRef>, &Status, &Filter) + Sync);

/// The consumer of the file list.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::sync) enum Consumer {
    /// A receiver in this process.
    InProcess,
    /// A stored tree.
    Archive,
    /// A receiver at the other end of a connection.
    Remote,
    /// A receiver that uses rsync's protocol. The transport does its own flow control, needs one
    /// pass only, and needs `Batch::subdirectory_previews`.
    Rsync,
}

impl Consumer {
    /// The memory cost at which a chunk is emitted, once the chunks have stopped growing.
    pub(super) fn max_chunk_cost(self) -> u64 {
        match self {
            Self::Remote => 4096,
            Self::InProcess | Self::Archive | Self::Rsync => 512,
        }
    }

    /// The memory cost that may be listed and not yet acknowledged.
    pub(super) fn window_size(self) -> u64 {
        match self {
            Self::Rsync => u64::MAX / 4,
            Self::InProcess | Self::Archive | Self::Remote => MAX_IN_FLIGHT_COST,
        }
    }

    /// Returns true if the consumer may map user and group IDs by name.
    pub(super) fn needs_id_names(self) -> bool {
        self != Self::InProcess
    }
}

#[derive(Clone, Copy)]
pub(super) struct SenderConfig<'a> {
    pub(super) consumer: Consumer,
    pub(super) on_directory_read: Option<DirectoryHook<'a>>,
}
