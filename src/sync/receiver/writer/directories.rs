//! Creates directories, and sets their metadata before and after their entries are written.

use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;

use rustix::fs::{self as sys, AtFlags, FlockOperation, Mode};

use super::lock::is_held_by_other_run;
use super::metadata::restore_directory_mtime;
use super::state::WriterState;
use crate::concurrency::lock_mutex;
use crate::fs::{
    DirectoryHandle, DirectoryRef, Kind, Node, Status, Time, create_directory,
    create_directory_all, split_path, try_lock_file,
};
use crate::sync::error::{IoContext, IoError};
use crate::sync::event::Differences;
use crate::sync::file_list::Metadata;
use crate::sync::receiver::directory::{DestinationDirectory, StaleTempFiles};

/// The permissions that this process needs on a directory while it writes entries there.
const OWNER_ACCESS: u32 = 0o700;
const SET_GROUP_ID: u32 = 0o2000;

#[derive(Clone)]
pub(crate) struct OpenedDirectory {
    pub(crate) handle: DirectoryHandle,
    pub(crate) status: Status,
}

impl OpenedDirectory {
    pub(crate) fn open(location: &DirectoryRef) -> io::Result<Self> {
        let handle = location.open()?;
        let status = Status::from_fd(&handle)?;
        Ok(Self { handle, status })
    }
}

/// The destination directory that a source directory maps to.
pub(crate) struct ResolvedDirectory {
    pub(crate) location: Arc<DirectoryRef>,
    /// `None` if the directory does not exist, as in a dry run.
    pub(crate) opened: Option<OpenedDirectory>,
    /// Whether this run has created it.
    pub(crate) is_new: bool,
}

/// What is applied to a directory once all its entries are complete.
pub(crate) struct DirectoryFinalization {
    directory: Arc<DestinationDirectory>,
    mtime: Option<Time>,
    /// The final mode, if that would have denied access to the entries.
    mode: Option<u32>,
    /// Whether the file list covers all of the directory's entries.
    is_complete: bool,
}

pub(crate) struct DirectoryWriter<'a> {
    state: &'a WriterState<'a>,
}

impl<'a> DirectoryWriter<'a> {
    pub(super) fn new(state: &'a WriterState<'a>) -> Self {
        Self { state }
    }

    /// Creates the destination's root at `path`. Returns true if it exists afterwards.
    pub(crate) fn create_root(&self, path: &[u8]) -> io::Result<bool> {
        let base_directory = &self.state.context.session.destination_base;
        let creates_parents = self.state.options.make_path;
        if self.state.is_dry_run {
            if !creates_parents {
                let (parent_path, _) = split_path(path);
                base_directory.resolve_path(parent_path).open()?;
            }
            return Ok(false);
        }
        if creates_parents {
            create_directory_all(base_directory, path)?;
        } else {
            create_directory(base_directory, path)?;
        }
        Ok(true)
    }

    /// Creates and opens the subdirectory `name` of `parent`. Another run may have created it
    /// first. Without `metadata`, it has the default mode.
    pub(crate) fn create_subdirectory(
        &self,
        parent: &Arc<DestinationDirectory>,
        name: &[u8],
        metadata: Option<&Metadata>,
    ) -> Result<ResolvedDirectory, IoError> {
        let location = parent.location.resolve_child(name);
        if self.state.is_dry_run {
            return Ok(ResolvedDirectory {
                location,
                opened: None,
                is_new: true,
            });
        }
        parent.mark_modified();
        let mode = match metadata {
            None => 0o777,
            Some(_) if self.state.options.permissions => OWNER_ACCESS,
            Some(metadata) => metadata.mode & 0o777 | OWNER_ACCESS,
        };
        let result = self.state.retry_on_full_disk(parent, || {
            Ok(sys::mkdirat(
                parent.open()?,
                name,
                Mode::from_raw_mode(mode as _),
            )?)
        });
        let is_new = result.is_ok();
        if let Err(cause) = result {
            parent.check_new_name(name)?;
            if cause.kind() != io::ErrorKind::AlreadyExists {
                return Err(IoError::new("create the directory", cause));
            }
        }
        let opened = OpenedDirectory::open(&location).context("open the directory")?;
        Ok(ResolvedDirectory {
            location,
            opened: Some(opened),
            is_new,
        })
    }

    /// Returns the finalization of an existing `directory`, or `None` if it needs none.
    pub(crate) fn begin_directory(
        &self,
        directory: &Arc<DestinationDirectory>,
        is_complete: bool,
    ) -> Option<DirectoryFinalization> {
        (!self.state.is_dry_run).then(|| DirectoryFinalization {
            directory: Arc::clone(directory),
            mtime: None,
            mode: None,
            is_complete,
        })
    }

    /// Applies `metadata` to a directory that has been entered, and adds to its `finalization` what
    /// must wait for the entries. An error is reported.
    pub(crate) fn apply_metadata(
        &self,
        finalization: &mut DirectoryFinalization,
        opened: &OpenedDirectory,
        is_new: bool,
        metadata: &Metadata,
        differences: Differences,
    ) {
        let comparator = &self.state.context.metadata;
        let directory = &finalization.directory;
        let node = Node::Fd(opened.handle.as_fd());
        let status = &comparator.overlay_status(node, opened.status);
        let default_mode = if is_new {
            status.mode & (metadata.mode & 0o777 | SET_GROUP_ID)
        } else {
            status.mode
        };
        let final_mode = comparator.select_mode(default_mode, metadata);
        let keeps_access = comparator.is_root() || comparator.options.fake_super;
        let working_mode = if keeps_access || status.owner != comparator.user_id {
            final_mode
        } else {
            final_mode | OWNER_ACCESS
        };
        if is_new || !differences.is_empty() || working_mode != status.mode {
            let applier = self.state.metadata_applier();
            if let Err(error) =
                applier.apply(node, status, metadata, working_mode, &directory.volume)
            {
                self.state.report_error(directory, b"", error.into());
            }
            directory.mark_modified();
        }
        finalization.mtime = comparator
            .preserves_mtime(Kind::Directory)
            .then_some(metadata.modified);
        finalization.mode = (working_mode != final_mode).then_some(final_mode);
    }

    /// Removes stale temporary files, and sets the final mtime and mode. An error is reported. If
    /// the directory is opened, its handle is left in `last_handle`.
    pub(crate) fn finalize_directory(
        &self,
        finalization: &DirectoryFinalization,
        last_handle: &mut Option<DirectoryHandle>,
    ) {
        if let Err(error) = self.try_finalize_directory(finalization, last_handle) {
            self.state.report_error(&finalization.directory, b"", error);
        }
    }

    fn try_finalize_directory(
        &self,
        finalization: &DirectoryFinalization,
        last_handle: &mut Option<DirectoryHandle>,
    ) -> Result<(), IoError> {
        let directory = &finalization.directory;
        if directory.is_root() {
            self.state.delay_lock.release();
            if let Some(temp_directory) = self.state.temp_directory.get() {
                temp_directory.remove();
                directory.mark_modified();
            }
        }
        let mut stale_files = lock_mutex(&directory.stale_files);
        if stale_files.is_empty() && finalization.mode.is_none() && !directory.is_modified() {
            return Ok(());
        }
        let handle = directory.open().context("open the directory")?;
        *last_handle = Some(Arc::clone(&handle));
        if !stale_files.is_empty() {
            self.remove_stale_files(finalization, &handle, &mut stale_files);
        }
        self.state.durability.add_changed_directory(directory);
        let node = Node::Fd(handle.as_fd());
        let mtime_result = match finalization.mtime {
            Some(mtime) if directory.is_modified() => restore_directory_mtime(node, mtime),
            _ => Ok(()),
        };
        if let Some(mode) = finalization.mode {
            node.set_mode(mode).context("set the permissions")?;
        }
        mtime_result
    }

    /// Removes the obsolete temporary files. If the file list covers the whole directory and no
    /// other run is writing there, it removes the others too. Those that `--delay-updates` holds
    /// always stay.
    fn remove_stale_files(
        &self,
        finalization: &DirectoryFinalization,
        handle: &DirectoryHandle,
        stale_files: &mut StaleTempFiles,
    ) {
        let directory = &finalization.directory;
        let removes_all = finalization.is_complete && try_lock_file(handle);
        for name in stale_files.take_names(removes_all) {
            if !is_held_by_other_run(directory, &name, &self.state.temp_names) {
                let _ = sys::unlinkat(handle, &*name, AtFlags::empty());
                directory.mark_modified();
            }
        }
        let _ = sys::flock(handle, FlockOperation::NonBlockingUnlock);
    }
}
