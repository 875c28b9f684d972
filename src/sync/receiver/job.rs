//! Batches of transfers, the unit of work of a transport.

use super::transfer::Transfer;

pub(crate) struct Job {
    pub(crate) kind: JobKind,
    pub(crate) transfers: Vec<Transfer>,
    /// The sum of the files' lengths. For [`JobKind::Delta`], a longer basis counts instead.
    pub(super) byte_count: u64,
    /// The part of `byte_count` that has no basis and no holes, and so is sent in full.
    pub(super) literal_byte_count: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum JobKind {
    /// Needs no request to the sender.
    Local,
    /// Asks the sender whether each basis already has the source's content.
    Compare,
    /// Small files, as a delta against their bases.
    Delta,
    /// Small files, without bases.
    Whole,
    /// One large file.
    Large,
}

/// A job is full once it reaches either limit.
#[derive(Clone, Copy)]
pub(crate) struct JobCapacity {
    pub(crate) file_count: usize,
    pub(crate) byte_count: u64,
}

impl JobCapacity {
    /// The capacity of a [`JobKind::Local`] job.
    pub(crate) const LOCAL: Self = Self {
        file_count: 128,
        byte_count: 4 << 20,
    };
}
