//! `--backup`: keeps what is about to be replaced or deleted.

mod location;

use std::io;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use location::BackupLocator;
use rustix::fs::{self as sys, AtFlags};
use rustix::io::Errno;

use super::backup_pin::{create_pin, get_pin_name, remove_pin};
use super::delete::Deleter;
use super::metadata::copy_metadata;
use super::node::{SpecialFile, create_file};
use super::state::WriterState;
use super::temp_path::TempPath;
use crate::concurrency::lock_mutex;
use crate::fs::{
    DirectoryHandle, DirectoryRef, FlushBatch, FlushReason, Kind, Node, OutputFile, Status,
    VolumeKind, is_temp_name, join_path,
};
use crate::printable::Printable;
use crate::sync::error::{IoContext, IoError};
use crate::sync::event::Notice;
use crate::sync::filter::{Filter, Side};
use crate::sync::options::Options;
use crate::sync::receiver::directory::{BackupDirectory, DestinationDirectory};
use crate::sync::receiver::target::Target;
use crate::sync::receiver::transfer::MAX_ATTEMPTS;
use crate::sync::source_reader::{SourceReader, is_file_changed_error};
use crate::sync::symlinks::is_unsafe_symlink;

/// What is about to happen to an entry that is backed up.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum BackupCause {
    /// Its name goes to another inode, so the backup can be a hard link.
    Replacement,
    /// It is written in place, so the backup must be a copy.
    Overwrite,
}

pub(super) struct BackupWriter<'a> {
    state: &'a WriterState<'a>,
    locator: BackupLocator<'a>,
}

impl<'a> BackupWriter<'a> {
    pub(super) fn new(state: &'a WriterState<'a>) -> Self {
        let locator = BackupLocator {
            context: &state.context,
            root: &state.backup_root,
        };
        Self { state, locator }
    }

    /// Returns true if the entry with `status`, which has the target's name, needs a backup before
    /// `temp_path` replaces it. It needs none if an overlapping run has just written the same
    /// content there: that backup would replace the backup of the old content.
    pub(super) fn is_backup_needed(
        &self,
        target: &Target,
        temp_path: &TempPath,
        status: &Status,
    ) -> bool {
        let directory = &target.parent.location;
        let has_same_content = || -> io::Result<bool> {
            let new = temp_path.directory.read_status(&temp_path.name)?;
            if (new.kind, new.len, new.device_number)
                != (status.kind, status.len, status.device_number)
            {
                return Ok(false);
            }
            Ok(match new.kind {
                Kind::File => {
                    let existing_file = SourceReader::open(directory, &target.name, false)?;
                    let (new_file, _) = temp_path
                        .directory
                        .location
                        .open_file(&temp_path.name, false)?;
                    existing_file.has_same_content(&new_file, &self.state.context.buffers)?
                }
                Kind::Symlink => {
                    sys::readlinkat(directory.open()?, &*target.name, Vec::new())?.as_bytes()
                        == target.metadata.extras().symlink_target
                }
                _ => true,
            })
        };
        target.replaced_stamp == Some(status.to_content_stamp())
            || match has_same_content() {
                Ok(is_same) => !is_same,
                // If the other run has removed the temporary file, nothing will be replaced.
                Err(cause) => cause.kind() != io::ErrorKind::NotFound,
            }
    }

    /// Backs up the entry `name` and leaves it where it is, if backups are enabled and `is_needed`
    /// accepts its status. Returns the content stamp of what was backed up. The caller must run
    /// `flush` before it destroys the original, so that the backup reaches the disk first.
    pub(super) fn back_up(
        &self,
        directory: &Arc<DestinationDirectory>,
        name: &[u8],
        cause: BackupCause,
        is_needed: impl Fn(&Status) -> bool,
        flush: &mut FlushBatch,
    ) -> Result<Option<u64>, IoError> {
        if self.state.options.backup.is_none() {
            return Ok(None);
        }
        let handle = directory.open().context("open the parent directory")?;
        let original = Node::Entry(handle.as_fd(), name);
        for _ in 0..MAX_ATTEMPTS {
            let status = match original.read_status() {
                Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(None),
                status => status.context("stat the entry")?,
            };
            if !is_needed(&status) || self.is_rejected_symlink(directory, name, &status) {
                return Ok(None);
            }
            let backup_directory = self.open_backup_directory(directory)?;
            let backup_handle = backup_directory
                .location
                .open()
                .context("open the backup directory")?;
            let temp_name = self
                .state
                .temp_names
                .generate_name(&[&directory.path, &b"/"[..], name, b"/"].concat());
            directory.mark_modified();
            let is_linked = cause == BackupCause::Replacement
                && sys::linkat(&handle, name, &backup_handle, &*temp_name, AtFlags::empty())
                    .is_ok();
            let mut result = if is_linked {
                Ok(())
            } else {
                self.copy_entry(directory, name, &status, &backup_handle, &temp_name)
            };
            // Another run may have replaced the entry meanwhile, and has then made the backup
            // itself.
            let is_same_entry = |current: Status| {
                // On other file systems, an inode number may change with each lookup.
                current.inode_id == status.inode_id
                    || !directory.volume.kind.is_native()
                        && (current.len, current.mtime) == (status.len, status.mtime)
            };
            let is_replaced = result.as_ref().is_err_and(is_file_changed_error)
                || !original.read_status().is_ok_and(is_same_entry);
            if !is_replaced && result.is_ok() {
                result = self
                    .rename_to_backup(
                        directory,
                        name,
                        &backup_handle,
                        &temp_name,
                        &backup_directory,
                    )
                    .and_then(|backup_name| match cause {
                        BackupCause::Replacement => Ok(()),
                        BackupCause::Overwrite => {
                            self.pin_backup(directory, name, &backup_directory, &backup_name)
                        }
                    });
            }
            // A rename between two links of one inode leaves both.
            let _ = sys::unlinkat(&backup_handle, &*temp_name, AtFlags::empty());
            if !is_replaced {
                result.context("create the backup")?;
                self.schedule_flush(&backup_directory, is_linked, flush);
                return Ok(Some(status.to_content_stamp()));
            }
        }
        let cause =
            format!("another process replaced the entry during each of {MAX_ATTEMPTS} attempts");
        Err(IoError::new("create the backup", io::Error::other(cause)))
    }

    /// Returns true if the entry `name` is a symlink that `--safe-links` does not allow to create.
    fn is_rejected_symlink(
        &self,
        directory: &DestinationDirectory,
        name: &[u8],
        status: &Status,
    ) -> bool {
        let is_unsafe = |handle| {
            sys::readlinkat(handle, name, Vec::new()).is_ok_and(|target| {
                is_unsafe_symlink(target.as_bytes(), directory.ancestors().count() - 1)
            })
        };
        self.state.options.safe_links
            && status.kind == Kind::Symlink
            && directory.open().is_ok_and(is_unsafe)
    }

    fn open_backup_directory(
        &self,
        directory: &DestinationDirectory,
    ) -> Result<Arc<BackupDirectory>, IoError> {
        self.locator.open_directory(directory).map_err(|cause| {
            let root_path = self
                .state
                .backup_root
                .path
                .get()
                .map_or(&[][..], Vec::as_slice);
            let path = join_path(root_path, &directory.path);
            IoError::new(
                format!("create the backup directory {}", Printable(&path)),
                cause,
            )
        })
    }

    /// Pins `backup_name`, the backup of the file `name` of `directory`.
    fn pin_backup(
        &self,
        directory: &DestinationDirectory,
        name: &[u8],
        backup_directory: &BackupDirectory,
        backup_name: &[u8],
    ) -> io::Result<()> {
        let pin_name = get_pin_name(
            self.state.options,
            backup_name,
            backup_directory.may_fold_names,
        );
        create_pin(&backup_directory.location.open()?, &pin_name, name)?;
        let mut reserved_names = lock_mutex(&directory.backups.reserved_names);
        reserved_names
            .pins
            .entry(name.into())
            .or_default()
            .push(pin_name);
        Ok(())
    }

    /// Unpins the backups of `target`, which is complete. A pin that cannot be removed only keeps
    /// its backup from being replaced, so errors are ignored.
    pub(super) fn unpin_backups(&self, target: &Target) {
        if self.state.options.backup.is_none() {
            return;
        }
        let pin_names = lock_mutex(&target.parent.backups.reserved_names)
            .pins
            .remove(&target.name);
        if let Some(pin_names) = pin_names
            && let Ok(backup_directory) = self.locator.open_directory(&target.parent)
        {
            for pin_name in pin_names {
                let _ = remove_pin(&backup_directory, &pin_name, &target.name);
            }
            let BackupDirectory {
                volume, location, ..
            } = &*backup_directory;
            self.state
                .durability
                .add_directory(volume, location, FlushReason::Required);
        }
    }

    /// A journal orders a new hard link before the later rename, so that backup can wait for the
    /// run's final flush. Any other goes into `flush`.
    fn schedule_flush(
        &self,
        backup_directory: &BackupDirectory,
        is_linked: bool,
        flush: &mut FlushBatch,
    ) {
        let durability = &self.state.durability;
        if !durability.is_enabled {
            return;
        }
        let is_ordered = is_linked && backup_directory.volume.kind == VolumeKind::Journaled;
        for ancestor in backup_directory.ancestors() {
            if is_ordered {
                durability.add_directory(
                    &ancestor.volume,
                    &ancestor.location,
                    FlushReason::Required,
                );
            } else {
                flush.add_directory(&ancestor.volume, &ancestor.location, FlushReason::Required);
            }
        }
    }

    /// Like [`back_up`](Self::back_up), but blocks until the backup is durable.
    pub(super) fn back_up_durably(
        &self,
        directory: &Arc<DestinationDirectory>,
        name: &[u8],
        cause: BackupCause,
        is_needed: impl Fn(&Status) -> bool,
    ) -> Result<Option<u64>, IoError> {
        let mut flush = FlushBatch::default();
        let stamp = self.back_up(directory, name, cause, is_needed, &mut flush)?;
        flush
            .flush_all()
            .map_err(|error| error.cause)
            .context("flush the backup to the disk")?;
        Ok(stamp)
    }

    /// Backs up the entry `name`, which is about to be deleted. Returns true if that has removed
    /// the name. Directories, temporary files and earlier backups get no backup.
    pub(super) fn back_up_before_deletion(
        &self,
        directory: &Arc<DestinationDirectory>,
        name: &[u8],
        status: &Status,
    ) -> Result<bool, IoError> {
        let Some(backup) = &self.state.options.backup else {
            return Ok(false);
        };
        let may_be_backup = backup.directory.is_none() && name.ends_with(backup.suffix.as_bytes());
        if status.kind == Kind::Directory
            || may_be_backup
            || is_temp_name(name)
            || self.is_rejected_symlink(directory, name, status)
        {
            return Ok(false);
        }
        let handle = directory.open().context("open the parent directory")?;
        let original = Node::Entry(handle.as_fd(), name);
        let backup_directory = self.open_backup_directory(directory)?;
        if backup_directory.volume.device == status.inode_id.device {
            match self.rename_to_backup(directory, name, &handle, name, &backup_directory) {
                Err(cause) if cause.kind() == io::ErrorKind::CrossesDevices => {}
                Err(cause)
                    if cause.kind() == io::ErrorKind::NotFound
                        && original.read_status().is_err() =>
                {
                    return Ok(true);
                }
                result => {
                    result.context("create the backup")?;
                    let durability = &self.state.durability;
                    for ancestor in backup_directory.ancestors() {
                        durability.add_directory(
                            &ancestor.volume,
                            &ancestor.location,
                            FlushReason::Required,
                        );
                    }
                    // A rename between two links of one inode leaves both.
                    return Ok(!original
                        .read_status()
                        .is_ok_and(|current| current.inode_id == status.inode_id));
                }
            }
        }
        self.back_up_durably(directory, name, BackupCause::Replacement, |_| true)?;
        Ok(false)
    }

    /// Renames `old_name` in `old_handle` to the backup name of the entry `name` of `directory`,
    /// and returns that name.
    fn rename_to_backup(
        &self,
        directory: &Arc<DestinationDirectory>,
        name: &[u8],
        old_handle: &DirectoryHandle,
        old_name: &[u8],
        backup_directory: &BackupDirectory,
    ) -> io::Result<Vec<u8>> {
        let mut reserved_names = lock_mutex(&directory.backups.reserved_names);
        let backup_name =
            self.locator
                .choose_name(directory, name, backup_directory, &mut reserved_names)?;
        let backup_handle = backup_directory.location.open()?;
        let rename = || sys::renameat(old_handle, old_name, &backup_handle, &backup_name[..]);
        match rename() {
            Err(Errno::ISDIR)
                if self.remove_conflicting_directory(
                    directory,
                    &backup_directory.location,
                    &backup_name,
                )? =>
            {
                rename()?
            }
            result => result?,
        }
        (self.state.context).report_detail(Notice::BackedUp, directory, name);
        Ok(backup_name)
    }

    /// Deletes the directory `backup_name` from `backup_location`, which receives the backups of
    /// `directory`. Returns true if it is gone.
    fn remove_conflicting_directory(
        &self,
        directory: &Arc<DestinationDirectory>,
        backup_location: &Arc<DirectoryRef>,
        backup_name: &[u8],
    ) -> io::Result<bool> {
        let options = self.state.options;
        let status = Node::Entry(backup_location.open()?.as_fd(), backup_name).read_status()?;
        if directory
            .location
            .ancestors()
            .any(|(_, ancestor)| ancestor == status.inode_id)
        {
            return Ok(false);
        }
        let backup_root_path = options
            .backup
            .as_ref()
            .and_then(|backup| backup.directory.as_ref());
        let parent = match backup_root_path {
            None => Arc::clone(directory),
            Some(root_path) => {
                let mut parent = DestinationDirectory::new_root(Arc::clone(backup_location), None);
                parent.path = join_path(root_path.as_bytes(), &directory.path);
                Arc::new(parent)
            }
        };
        // Beside its file, the directory may hold the only copies of sources that are removed by
        // now.
        let deletes_contents = backup_root_path.is_some() || !options.remove_source_files;
        let empty_filter =
            deletes_contents.then(|| Filter::new(&Options::default(), Side::Receiver));
        Ok(Deleter::new(self.state).remove_conflicting_entry(
            &parent,
            backup_name,
            &status,
            empty_filter.as_ref(),
        ))
    }

    /// Copies the entry `name` of `directory`, which has `status`, to `temp_name` in
    /// `backup_handle`.
    fn copy_entry(
        &self,
        directory: &DestinationDirectory,
        name: &[u8],
        status: &Status,
        backup_handle: &DirectoryHandle,
        temp_name: &[u8],
    ) -> io::Result<()> {
        let handle = directory.open()?;
        let original = Node::Entry(handle.as_fd(), name);
        if status.kind == Kind::File {
            let reader = SourceReader::open(&directory.location, name, false)?;
            let mut copy = OutputFile::new(create_file(backup_handle, temp_name, 0o600)?, 0);
            copy.set_sparse(status.is_sparse && !self.state.options.no_holes);
            copy.copy_from(&reader.file, reader.status.len, false, |_| Ok(()))?;
            copy.finish()?;
            copy_metadata(original, status, Node::Fd(copy.as_fd()))?;
            return if self.state.durability.is_enabled {
                copy.flush_and_close()
            } else {
                copy.close()
            };
        }
        let is_symlink = status.kind == Kind::Symlink;
        let symlink_target = if is_symlink {
            sys::readlinkat(&handle, name, Vec::new())?.into_bytes()
        } else {
            Vec::new()
        };
        let special_file = SpecialFile {
            kind: status.kind,
            symlink_target: &symlink_target,
            device: status.device_number,
        };
        special_file.create(backup_handle, temp_name, 0o600)?;
        // Over SFTP, setting a symlink's metadata would change the file that it points to.
        if is_symlink && VolumeKind::from_directory(backup_handle) == VolumeKind::Fuse {
            return Ok(());
        }
        copy_metadata(
            original,
            status,
            Node::Entry(backup_handle.as_fd(), temp_name),
        )
    }
}
