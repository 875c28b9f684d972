//! The root of `--backup-dir`, which is created at the first backup.

use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use crate::fs::{InodeId, fold_name, get_last_component, join_path};
use crate::sync::file_list::Batch;
use crate::sync::receiver::directory::DestinationDirectory;

pub(crate) const EMPTY_SUFFIX_ERROR: &str =
    "--suffix cannot be empty when --backup-dir is the destination itself";

#[derive(Default)]
pub(crate) struct BackupRoot {
    /// Unset without `--backup-dir`.
    pub(crate) path: OnceLock<Vec<u8>>,
    /// Set once the directory exists.
    pub(crate) identity: OnceLock<InodeId>,
    /// The path relative to the destination's root, if the directory is below that.
    pub(crate) path_in_destination: OnceLock<Vec<u8>>,
    is_in_file_list: AtomicBool,
}

impl BackupRoot {
    /// Records whether `batch`, which lists entries of `directory`, contains the backup root.
    pub(crate) fn add_batch(&self, directory: &DestinationDirectory, batch: &Batch) {
        if let Some(path) = self.path_in_destination.get()
            && let name = get_last_component(path)
            && batch.contains_name(name)
            && *path == join_path(&directory.path, name)
        {
            self.is_in_file_list.store(true, Relaxed);
        }
    }

    /// Returns true if an entry of the source is copied to the backup root's path.
    pub(super) fn is_in_file_list(&self) -> bool {
        self.is_in_file_list.load(Relaxed)
    }

    /// Returns true if `name` in `directory` may be the backup root under another spelling, which
    /// can have another inode number.
    pub(super) fn may_be_alias(&self, directory: &DestinationDirectory, name: &[u8]) -> bool {
        directory.may_fold_names
            && (self.path_in_destination.get())
                .is_some_and(|path| fold_name(path) == fold_name(&join_path(&directory.path, name)))
    }

    /// Returns true if `directory` is the backup root, and is below the destination's root.
    pub(super) fn is_same_directory(&self, directory: &DestinationDirectory) -> bool {
        !directory.is_root()
            && directory.identity.is_some()
            && directory.identity.as_ref() == self.identity.get()
    }
}
