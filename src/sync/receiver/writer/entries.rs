//! The updates that need no transfer: metadata, symlinks and special files.

use std::io;
use std::os::fd::AsFd;

use super::metadata::copy_metadata;
use super::node::SpecialFile;
use super::publish::{BackupPolicy, Publisher};
use super::state::WriterState;
use crate::fs::{DirectoryHandle, Kind, Node, Status};
use crate::sync::error::{IoContext, IoError};
use crate::sync::event::Differences;
use crate::sync::receiver::target::Target;

/// What a new symlink or special file replaces.
#[derive(Clone, Copy)]
pub(crate) enum Replaced<'s> {
    Nothing,
    /// An entry with another type, symlink target or device number.
    Different(&'s Status),
    /// An equal entry, whose other hard links must not get the new metadata.
    Equal(&'s Status),
}

impl<'s> Replaced<'s> {
    /// Treats an `existing` entry as different.
    pub(crate) fn from_existing(existing: Option<&'s Status>) -> Self {
        existing.map_or(Self::Nothing, Self::Different)
    }
}

pub(crate) struct EntryWriter<'a> {
    state: &'a WriterState<'a>,
}

impl<'a> EntryWriter<'a> {
    pub(super) fn new(state: &'a WriterState<'a>) -> Self {
        Self { state }
    }

    /// Removes the `differences` between `target` and the entry with the status `actual` in
    /// `parent_handle`. Returns the differences to report.
    pub(crate) fn update_metadata(
        &self,
        parent_handle: &DirectoryHandle,
        target: &Target,
        actual: &Status,
        differences: Differences,
    ) -> Result<Differences, IoError> {
        if differences.is_empty() || self.state.is_dry_run {
            return Ok(differences);
        }
        let node = Node::Entry(parent_handle.as_fd(), &target.name);
        let mode = self
            .state
            .context
            .metadata
            .select_mode(actual.mode, &target.metadata);
        self.state.metadata_applier().apply(
            node,
            actual,
            &target.metadata,
            mode,
            &target.parent.volume,
        )?;
        // rsync does not itemize the permission bits that a new ACL has set.
        let is_mode_set_by_acl =
            differences.has(Differences::ACL) && actual.mode >> 9 == target.metadata.mode >> 9;
        Ok(if is_mode_set_by_acl {
            differences.without(Differences::PERMISSIONS)
        } else {
            differences
        })
    }

    /// Creates `target`, which is a symlink, device, FIFO or socket.
    pub(crate) fn create_special_file(
        &self,
        target: &Target,
        replaced: Replaced,
    ) -> Result<(), IoError> {
        if self.state.is_dry_run {
            return Ok(());
        }
        match self.try_create_special_file(target, replaced) {
            // Another run has removed the temporary name.
            Err(error) if error.source.kind() == io::ErrorKind::NotFound => {
                self.try_create_special_file(target, replaced)
            }
            result => result,
        }
    }

    fn try_create_special_file(&self, target: &Target, replaced: Replaced) -> Result<(), IoError> {
        let state = self.state;
        let metadata = &target.metadata;
        let volume = &target.parent.volume;
        let (temp_path, handle) = state.reserve_temp_path(target)?;
        let initial_mode = if state.options.permissions {
            0o600
        } else {
            metadata.mode & 0o777
        };
        let special_file = SpecialFile {
            kind: metadata.kind,
            symlink_target: &metadata.extras().symlink_target,
            device: metadata.extras().device,
        };
        state
            .retry_on_full_disk(&target.parent, || {
                if state.options.fake_super {
                    let requires_flush = state.durability.requires_file_flush(&target.parent);
                    special_file.create_placeholder(
                        &handle,
                        &temp_path.name,
                        initial_mode,
                        requires_flush,
                    )
                } else {
                    special_file.create(&handle, &temp_path.name, initial_mode)
                }
            })
            .context("create the entry")?;
        let node = Node::Entry(handle.as_fd(), &temp_path.name);
        if let Replaced::Equal(old) = replaced
            && !(metadata.kind == Kind::Symlink && volume.follows_symlinks())
        {
            copy_metadata(Node::Entry(handle.as_fd(), &target.name), old, node)
                .context("copy the metadata")?;
        }
        let status = node.read_status().context("stat the temporary entry")?;
        let old_mode = match replaced {
            Replaced::Different(old) | Replaced::Equal(old) if old.kind != Kind::Symlink => {
                old.mode
            }
            _ => status.mode,
        };
        let mode = state.context.metadata.select_mode(old_mode, metadata);
        let metadata_result = state
            .metadata_applier()
            .apply_with_exact_mtime(node, &status, metadata, mode, volume);
        // Without its record, a placeholder would pass for a regular file.
        if state.options.fake_super
            && let Err(error) = metadata_result
        {
            return Err(error.into());
        }
        let backup_policy = match replaced {
            Replaced::Equal(_) => BackupPolicy::Skip,
            Replaced::Nothing | Replaced::Different(_) => BackupPolicy::Create,
        };
        Publisher::new(state).publish_entry(temp_path, target, backup_policy)?;
        Ok(metadata_result?)
    }
}
