//! What one destination directory caches about its backups.

use std::os::unix::ffi::OsStrExt;
use std::sync::{Arc, Mutex, OnceLock};

use foldhash::{HashMap, HashSet};

use crate::fs::{
    DirectoryHandle, DirectoryRef, FoldedNames, InodeId, NameList, Volume, fold_name,
    is_canonically_equivalent, reopen_directory,
};
use crate::sync::file_list::Batch;
use crate::sync::options::Backup;

#[derive(Default)]
pub(crate) struct BackupState {
    /// Opened at the first backup.
    pub(crate) directory: Mutex<Option<Arc<BackupDirectory>>>,
    /// Locked while a backup is renamed, so that the planner never relies on a file that is being
    /// replaced.
    pub(crate) reserved_names: Mutex<ReservedNames>,
}

/// The names that a backup must not take, as keys of [`to_name_key`].
#[derive(Default)]
pub(crate) struct ReservedNames {
    /// The source's names that end with the backup suffix.
    pub(crate) listed: HashSet<Vec<u8>>,
    /// The backups of this run whose names could also be chosen for another file's backup.
    pub(crate) written: HashSet<Vec<u8>>,
    /// By file name, the pins that its backup has met or created. They are removed once the file is
    /// complete.
    pub(crate) pins: HashMap<Box<[u8]>, Vec<Vec<u8>>>,
}

/// Returns a key that is equal for two names that the directory may treat as one.
pub(crate) fn to_name_key(name: &[u8], may_fold_names: bool) -> Vec<u8> {
    if may_fold_names {
        fold_name(name)
    } else {
        name.to_vec()
    }
}

impl ReservedNames {
    /// Reserves the names in `batch` that end with the suffix of `backup`.
    pub(crate) fn add_batch(&mut self, batch: &Batch, backup: &Backup, may_fold_names: bool) {
        if backup.suffix.is_empty() {
            return;
        }
        let suffix = to_name_key(backup.suffix.as_bytes(), may_fold_names);
        let keys = batch.names().map(|name| to_name_key(name, may_fold_names));
        self.listed
            .extend(keys.filter(|key| key.ends_with(&suffix)));
    }
}

/// The directory that receives the backups of one destination directory.
pub(crate) struct BackupDirectory {
    pub(crate) location: Arc<DirectoryRef>,
    pub(crate) volume: Volume,
    /// The parent, if that is within `--backup-dir`.
    pub(crate) parent: Option<Arc<Self>>,
    pub(crate) identity: Option<InodeId>,
    pub(crate) may_fold_names: bool,
    /// With `may_fold_names`, the listing as of the first time that a backup's name was taken.
    pub(crate) stored_names: OnceLock<FoldedNames>,
    /// Whether the directory is inside a source, so that no entry may be replaced.
    pub(crate) is_in_source: bool,
}

impl BackupDirectory {
    /// This directory and those above it within `--backup-dir`. A backup is durable once all of
    /// them are.
    pub(crate) fn ancestors(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |directory| directory.parent.as_deref())
    }

    /// Returns true if `name` resolves to the backup of a file whose name differs in case. `handle`
    /// is this directory's.
    pub(crate) fn has_other_spelling(&self, handle: &DirectoryHandle, name: &[u8]) -> bool {
        if !self.may_fold_names {
            return false;
        }
        let stored_names = self.stored_names.get_or_init(|| {
            let names = reopen_directory(handle).and_then(NameList::read_directory);
            FoldedNames::from(&names.unwrap_or_default())
        });
        let mut similar = stored_names.find_similar(name).peekable();
        similar.peek().is_some() && !similar.any(|other| is_canonically_equivalent(other, name))
    }
}
