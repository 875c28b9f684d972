//! The options and the result of a tree patch.

use std::path::PathBuf;

use crate::tree::manifest::ChangeCounts;

/// Options for [`patch`](super::patch) and [`check`](super::check).
#[derive(Clone, Debug)]
pub struct PatchOptions {
    pub(super) max_size: Option<u64>,
    pub(super) overwrite: bool,
    pub(super) sets_owners: bool,
    pub(super) fsync: bool,
}

impl Default for PatchOptions {
    fn default() -> Self {
        Self {
            max_size: None,
            overwrite: false,
            sets_owners: false,
            fsync: true,
        }
    }
}

impl PatchOptions {
    /// Fails, before any change, if the regular files of the new tree would exceed `bytes` in
    /// total. A small delta can describe a tree of any size, so set this for untrusted deltas.
    pub fn max_size(self, bytes: u64) -> Self {
        Self {
            max_size: Some(bytes),
            ..self
        }
    }

    /// Sets whether the output may be the old tree, or another directory that is not empty. Off by
    /// default. Even then, only entries that are identical to the old tree's are replaced.
    pub fn overwrite(self, overwrite: bool) -> Self {
        Self { overwrite, ..self }
    }

    /// Sets whether the numeric owners and groups in the delta are applied, as far as this process
    /// may, and its set-user-ID and set-group-ID bits. Off by default; leave it off for untrusted
    /// deltas.
    pub fn set_owners(self, sets_owners: bool) -> Self {
        Self {
            sets_owners,
            ..self
        }
    }

    /// Sets whether changes are flushed to disk, so that a patch can also be finished after a power
    /// failure. On by default.
    pub fn fsync(self, fsync: bool) -> Self {
        Self { fsync, ..self }
    }
}

/// The state of the output directory before a patch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TreeState {
    /// The patch had not started.
    Unpatched,
    /// An earlier run had started the patch, and was interrupted.
    Interrupted,
    /// The directory already was the new tree.
    Patched,
}

/// The result of [`patch`](super::patch) or [`check`](super::check).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PatchSummary {
    /// The state in which the output was found.
    pub initial_state: TreeState,
    /// The number of paths with each kind of change in the delta.
    pub changes: ChangeCounts,
    /// The total length of the new tree's regular files, counting hard links once.
    pub new_len: u64,
    /// The entries that differ from both trees and were left as they are. That is possible only in
    /// place, for entries that the delta neither changes nor reads.
    pub modified_paths: Vec<PathBuf>,
    /// The number of entries whose set-ID bits were not set. See [`PatchOptions::set_owners`].
    pub withheld_set_id_count: u64,
}
