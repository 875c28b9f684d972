//! The state that the writer's components share, and the primitives that all of them use.

use std::io;
use std::os::fd::AsFd;
use std::sync::{Arc, OnceLock};

use super::backup_root::BackupRoot;
use super::durability::Durability;
use super::lock::DelayUpdatesLock;
use super::metadata::{MetadataApplier, restore_directory_mtime};
use super::reclaim::SpaceReclaimer;
use super::temp_directory::TempDirectory;
use super::temp_path::TempPath;
use crate::fs::{
    DirectoryHandle, Kind, Node, Status, TempNameGenerator, is_storage_full, join_path,
};
use crate::sync::error::{Cause, Error, IoContext, IoError};
use crate::sync::options::Options;
use crate::sync::receiver::context::ReceiverContext;
use crate::sync::receiver::directory::DestinationDirectory;
use crate::sync::receiver::target::Target;

/// What [`WriterState::modify_directory`] does about the mtime that its changes give the directory.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum MtimeAction {
    /// The directory is finalized later, or deleted.
    Ignore,
    /// The directory may be finalized already, so its previous mtime is restored.
    Restore,
}

pub(super) struct WriterState<'a> {
    pub(super) context: ReceiverContext<'a>,
    pub(super) options: &'a Options,
    pub(super) is_dry_run: bool,
    pub(super) temp_names: TempNameGenerator,
    /// Set with `--temp-dir`, once the destination is resolved.
    pub(super) temp_directory: OnceLock<TempDirectory>,
    pub(super) delay_lock: DelayUpdatesLock,
    pub(super) backup_root: BackupRoot,
    pub(super) durability: Durability,
    reclaimer: SpaceReclaimer,
}

impl<'a> WriterState<'a> {
    pub(super) fn new(context: ReceiverContext<'a>) -> Result<Self, Error> {
        let options = context.options;
        Ok(Self {
            context,
            options,
            is_dry_run: options.dry_run,
            temp_names: TempNameGenerator::new()
                .map_err(|cause| Error::new(Cause::Launch, cause))?,
            temp_directory: OnceLock::new(),
            delay_lock: DelayUpdatesLock::default(),
            backup_root: BackupRoot::default(),
            durability: Durability::new(options),
            reclaimer: SpaceReclaimer::default(),
        })
    }

    pub(super) fn metadata_applier(&self) -> MetadataApplier<'_> {
        MetadataApplier::new(&self.context.metadata)
    }

    /// Reports an error with the entry `name` of `directory`. A full disk fails the run, as no
    /// later file would fit either.
    pub(super) fn report_error(
        &self,
        directory: &Arc<DestinationDirectory>,
        name: &[u8],
        error: IoError,
    ) {
        let session = self.context.session;
        if is_storage_full(&error.source) {
            // Partial files must not make the next run fail too.
            self.try_free_space(directory, &error.source);
            session.abort(Error::new(
                Cause::Storage,
                directory.to_problem(name, error),
            ));
        } else {
            session.report_problem(directory.to_problem(name, error));
        }
    }

    pub(super) fn report_target_error(&self, target: &Target, error: IoError) {
        self.report_error(&target.parent, &target.name, error);
    }

    /// Returns true if `cause` is a full disk and space has been freed, so that a retry may
    /// succeed.
    pub(super) fn try_free_space(
        &self,
        directory: &Arc<DestinationDirectory>,
        cause: &io::Error,
    ) -> bool {
        is_storage_full(cause)
            && self
                .reclaimer
                .free_space(&self.context, &self.temp_names, directory.root())
    }

    /// Runs `operation` in `directory`, and once more if it failed for lack of space that could be
    /// freed.
    pub(super) fn retry_on_full_disk<T>(
        &self,
        directory: &Arc<DestinationDirectory>,
        operation: impl Fn() -> io::Result<T>,
    ) -> io::Result<T> {
        match operation() {
            Err(cause) if self.try_free_space(directory, &cause) => operation(),
            result => result,
        }
    }

    /// Reserves the temporary name of `target`, and opens its directory. No file is created.
    pub(super) fn reserve_temp_path(
        &self,
        target: &Target,
    ) -> Result<(TempPath, DirectoryHandle), IoError> {
        if self.options.delay_updates {
            self.delay_lock
                .acquire(target.parent.root(), &self.temp_names);
        }
        TempPath::new(&target.parent, self.temp_names.generate_name(&target.name))
            .context("open the parent directory")
    }

    /// Returns the directory for the temporary file of `target`, and the seed of its name, if that
    /// is in `--temp-dir`. With `--delay-updates` it is not, as other runs must find the lock.
    pub(super) fn find_temp_directory(
        &self,
        target: &Target,
    ) -> Option<(&Arc<DestinationDirectory>, Vec<u8>)> {
        let temp_directory = self.temp_directory.get()?;
        (!self.options.delay_updates && temp_directory.can_serve(&target.parent)).then(|| {
            (
                &temp_directory.directory,
                join_path(&target.parent.path, &target.name),
            )
        })
    }

    /// Like [`reserve_temp_path`](Self::reserve_temp_path), for the content of a regular file.
    pub(super) fn reserve_file_path(
        &self,
        target: &Target,
    ) -> Result<(TempPath, DirectoryHandle), IoError> {
        let Some((directory, seed)) = self.find_temp_directory(target) else {
            return self.reserve_temp_path(target);
        };
        TempPath::new(directory, self.temp_names.generate_name(&seed))
            .context("open the --temp-dir directory")
    }

    /// Runs `modify` with the handle and status of `directory`, which is made writable for that
    /// time.
    pub(super) fn modify_directory<T>(
        &self,
        directory: &DestinationDirectory,
        mtime_action: MtimeAction,
        modify: impl FnOnce(&DirectoryHandle, &Status) -> Result<T, IoError>,
    ) -> Result<T, IoError> {
        let handle = directory.open().context("open the directory")?;
        let node = Node::Fd(handle.as_fd());
        let status = node.read_status().context("stat the directory")?;
        if self.is_dry_run {
            return modify(&handle, &status);
        }
        let is_mode_widened = !self.context.metadata.is_root()
            && status.mode & 0o700 != 0o700
            && node.set_mode(status.mode | 0o700).is_ok();
        let result = modify(&handle, &status);
        if is_mode_widened {
            node.set_mode(status.mode).context("set the permissions")?;
        }
        if mtime_action == MtimeAction::Restore
            && self.context.metadata.preserves_mtime(Kind::Directory)
            && node
                .read_status()
                .is_ok_and(|current| current.mtime != status.mtime)
        {
            restore_directory_mtime(node, status.mtime)?;
        }
        result
    }
}
