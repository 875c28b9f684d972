//! Collects what a run has changed or relied on, so that all of it is durable when the run
//! succeeds.

use std::sync::{Arc, Mutex};

use crate::concurrency::lock_mutex;
use crate::fs::{DirectoryRef, FlushBatch, FlushError, FlushReason, Status, Volume, VolumeKind};
use crate::sync::error::{Cause, Error, IoError};
use crate::sync::options::Options;
use crate::sync::receiver::directory::DestinationDirectory;
use crate::sync::receiver::target::{Change, Target};

pub(crate) struct Durability {
    pub(super) is_enabled: bool,
    removes_sources: bool,
    pending: Mutex<FlushBatch>,
}

impl Durability {
    pub(super) fn new(options: &Options) -> Self {
        Self {
            // A source is removed only once its copy is durable, even with `--no-fsync`.
            is_enabled: !options.dry_run && (!options.no_fsync || options.remove_source_files),
            removes_sources: options.remove_source_files,
            pending: Mutex::default(),
        }
    }

    /// Returns true if a file that is written in `directory` must be flushed before its rename.
    pub(super) fn requires_file_flush(&self, directory: &DestinationDirectory) -> bool {
        self.is_enabled && directory.volume.kind != VolumeKind::Memory
    }

    /// Adds `directory`. Call this after the change that is to be durable.
    pub(crate) fn add_directory(
        &self,
        volume: &Volume,
        directory: &Arc<DirectoryRef>,
        reason: FlushReason,
    ) {
        if self.is_enabled {
            lock_mutex(&self.pending).add_directory(volume, directory, reason);
        }
    }

    pub(super) fn add_changed_directory(&self, directory: &DestinationDirectory) {
        self.add_directory(
            &directory.volume,
            &directory.location,
            FlushReason::Required,
        );
    }

    /// Adds the parent of `root`, which has `status`. Whoever has just created the destination may
    /// not have flushed its name.
    pub(crate) fn add_parent_of_root(&self, root: &DestinationDirectory, status: &Status) {
        if !self.is_enabled {
            return;
        }
        let parent = root.location.resolve_path(b"..");
        if let Ok(parent_status) = parent.open().and_then(Status::from_fd)
            && parent_status.inode_id.device == status.inode_id.device
        {
            self.add_directory(&root.volume, &parent, FlushReason::Required);
        }
    }

    /// Adds a target that is complete, and was not flushed when it was created.
    pub(crate) fn add_entry(&self, target: &Target, reason: FlushReason) {
        if self.is_enabled {
            let DestinationDirectory {
                volume, location, ..
            } = &*target.parent;
            lock_mutex(&self.pending).add_entry(
                volume,
                location,
                &target.name,
                target.metadata.kind,
                reason,
            );
        }
    }

    /// Adds a target whose content this run did not write. `previous` is its status at planning
    /// time, if it existed.
    pub(crate) fn add_unwritten_entry(
        &self,
        target: &Target,
        change: Change,
        previous: Option<&Status>,
    ) {
        let reason = match previous {
            Some(status) if !change.is_modification() && !self.removes_sources => {
                FlushReason::Found(status)
            }
            _ => FlushReason::Required,
        };
        self.add_entry(target, reason);
    }

    /// Blocks until everything that was added is durable. Only the event loop's thread may call
    /// this.
    pub(crate) fn flush(&self) -> Result<(), Error> {
        let pending = std::mem::take(&mut *lock_mutex(&self.pending));
        Ok(pending.flush_all()?)
    }

    pub(crate) fn flush_if_full(&self) -> Result<(), Error> {
        let is_full = lock_mutex(&self.pending).is_full();
        if is_full { self.flush() } else { Ok(()) }
    }
}

impl From<FlushError> for Error {
    fn from(FlushError { path, cause }: FlushError) -> Self {
        Self::for_path(
            Cause::Storage,
            &path,
            IoError::new("flush it to the disk", cause),
        )
    }
}
