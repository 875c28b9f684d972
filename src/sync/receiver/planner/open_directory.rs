//! The planner's state for one directory that the file list has entered and not yet left.

use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;

use super::collisions::CollisionDetector;
use super::fuzzy::FuzzyIndex;
use crate::concurrency::lock_mutex;
use crate::fs::{DirectoryHandle, DirectoryRef, NameList, Node, Status, is_temp_name};
use crate::sync::error::{IoContext, IoError};
use crate::sync::file_list::Batch;
use crate::sync::filter::Filter;
use crate::sync::options::Options;
use crate::sync::receiver::directory::{DestinationDirectory, RSYNC_STAGING_NAME};
use crate::sync::receiver::writer::{DestinationWriter, DirectoryFinalization};

/// The directory that corresponds to a destination directory in a reference tree: one of
/// `--link-dest`, `--compare-dest` or `--copy-dest`.
#[derive(Clone)]
pub(super) struct ReferenceDirectory {
    pub(super) location: Arc<DirectoryRef>,
    pub(super) handle: DirectoryHandle,
}

impl ReferenceDirectory {
    pub(super) fn open(location: Arc<DirectoryRef>) -> io::Result<Self> {
        let handle = location.open()?;
        Ok(Self { location, handle })
    }
}

pub(super) struct OpenDirectory {
    /// For a directory that the planner could not enter, this is the nearest ancestor that it did.
    pub(super) directory: Arc<DestinationDirectory>,
    /// The handle for lookups. `None` if the directory is new or does not exist, so that it has no
    /// entries.
    pub(super) handle: Option<DirectoryHandle>,
    /// Keeps a new directory open.
    pub(super) _new_directory_handle: Option<DirectoryHandle>,
    /// Whether the file list's batches for this directory are ignored.
    pub(super) is_skipped: bool,
    /// Whether the file list covers all of its entries, so that any other is extraneous.
    pub(super) is_complete: bool,
    pub(super) references: Vec<ReferenceDirectory>,
    /// The rules that protect from deletion. With `None`, nothing is deleted.
    pub(super) deletion_filter: Option<Filter>,
    pub(super) finalization: Option<DirectoryFinalization>,
    /// Present if the directory may fold names.
    pub(super) collisions: Option<CollisionDetector>,
    /// With `--fuzzy`, built when a new file first needs a basis.
    pub(super) fuzzy_index: Option<FuzzyIndex>,
    /// For deletion, the sorted names that the directory had when it was entered.
    existing_names: NameList,
    /// The index of the first of `existing_names` that the file list has not yet passed.
    next_existing_index: usize,
}

impl OpenDirectory {
    pub(super) fn new(directory: Arc<DestinationDirectory>) -> Self {
        Self {
            directory,
            handle: None,
            _new_directory_handle: None,
            is_skipped: false,
            is_complete: false,
            references: Vec::new(),
            deletion_filter: None,
            finalization: None,
            collisions: None,
            fuzzy_index: None,
            existing_names: NameList::default(),
            next_existing_index: 0,
        }
    }

    /// A directory in which nothing is looked up or deleted. It also serves to plan a deferred hard
    /// link, whose name is known to be absent.
    pub(super) fn skipped(directory: Arc<DestinationDirectory>) -> Self {
        Self {
            is_skipped: true,
            ..Self::new(directory)
        }
    }

    /// Opens a `directory` that the file list has left, to plan one more entry.
    pub(super) fn reopen(directory: Arc<DestinationDirectory>) -> Self {
        Self {
            handle: directory.open().ok(),
            ..Self::skipped(directory)
        }
    }

    /// Registers the names of `batch` before anything is deleted or written for it.
    pub(super) fn reserve_names(&mut self, writer: &DestinationWriter, batch: &Batch) {
        if self.is_skipped {
            return;
        }
        let options = writer.context().options;
        let directory = &self.directory;
        if let Some(backup) = &options.backup {
            writer.backup_root().add_batch(directory, batch);
            lock_mutex(&directory.backups.reserved_names).add_batch(
                batch,
                backup,
                directory.may_fold_names,
            );
        }
        if options.delay_updates && batch.contains_name(RSYNC_STAGING_NAME) {
            lock_mutex(&directory.stale_files).is_rsync_staging_listed = true;
        }
        if let Some(collisions) = &mut self.collisions {
            collisions.add_batch(&writer.prober(), directory, batch);
        }
    }

    /// Fails if the file system treats `name` as equal to another name of the source.
    pub(super) fn check_collision(&self, name: &[u8]) -> Result<(), IoError> {
        self.collisions
            .as_ref()
            .map_or(Ok(()), |collisions| collisions.check_name(name))
    }

    /// Returns the status of the entry `name`, or `None` if there is none.
    pub(super) fn find_entry(&self, name: &[u8]) -> Result<Option<Status>, IoError> {
        let Some(handle) = &self.handle else {
            return Ok(None);
        };
        match Node::Entry(handle.as_fd(), name).read_status() {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
            result => result.map(Some).context("stat the entry"),
        }
    }

    /// Returns the directories in which `--fuzzy` searches for this one's files.
    pub(super) fn list_fuzzy_directories(&self, options: &Options) -> Vec<Arc<DirectoryRef>> {
        let existing = self.handle.as_ref().map(|_| &self.directory.location);
        let references = self.references.iter().filter(|_| options.fuzzy > 1);
        let references = references.map(|reference| &reference.location);
        existing.into_iter().chain(references).cloned().collect()
    }

    /// Lists the directory once, for stale temporary files, name collisions and deletion.
    pub(super) fn scan_entries(&mut self, writer: &DestinationWriter) {
        let mut stale_files = lock_mutex(&self.directory.stale_files);
        let Some(handle) = self.handle.as_ref().filter(|_| !stale_files.is_scanned) else {
            return;
        };
        stale_files.is_scanned = true;
        let deletes = self.is_complete && writer.context().options.delete.is_some();
        match NameList::read_directory(handle) {
            Ok(mut names) => {
                stale_files.scan(&names);
                if let Some(collisions) = &mut self.collisions {
                    collisions.set_stored_names(&names);
                }
                if deletes {
                    names.sort_by(Ord::cmp);
                    self.existing_names = names;
                }
            }
            Err(cause) if deletes => {
                writer.report_error(
                    &self.directory,
                    b"",
                    IoError::new("read the directory", cause),
                );
            }
            Err(_) => {}
        }
    }

    /// Returns the existing names that sort within `batch` and are not in it. Call it for each
    /// batch in order.
    pub(super) fn take_extraneous_names(&mut self, batch: &Batch) -> NameList {
        let covered_names = (self.next_existing_index..self.existing_names.len())
            .map(|index| self.existing_names.get(index))
            .take_while(|name| batch.is_last || batch.last_name() >= Some(name));
        let covered_count = covered_names.clone().count();
        let extraneous_names = covered_names
            .filter(|name| !batch.contains_name(name) && !is_temp_name(name))
            .collect();
        self.next_existing_index += covered_count;
        if batch.is_last {
            self.existing_names = NameList::default();
        }
        extraneous_names
    }
}
