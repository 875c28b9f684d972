//! Temporary names, and what becomes of a file that is never renamed.

use std::io;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use rustix::fs::{self as sys, AtFlags, FlockOperation, Mode};
use rustix::io::Errno;

use crate::concurrency::lock_mutex;
use crate::fs::{DirectoryHandle, DirectoryRef, Node, join_path};
use crate::printable::Printable;
use crate::sync::context::SessionContext;
use crate::sync::error::IoError;
use crate::sync::receiver::directory::DestinationDirectory;

/// A temporary name in a destination directory or in `--temp-dir`. Unless it is renamed,
/// `drop_action` applies.
pub(super) struct TempPath {
    pub(super) directory: Arc<DestinationDirectory>,
    pub(super) name: Box<[u8]>,
    /// Holds a shared lock on the directory, which tells other runs that it is in use.
    directory_lock: Option<DirectoryHandle>,
    pub(super) drop_action: DropAction,
}

/// An empty file is removed whatever the action, except for `Nothing`.
pub(super) enum DropAction {
    Remove,
    KeepForResume,
    MoveToPartialDirectory {
        directory: PartialDirectory,
        name: Box<[u8]>,
    },
    /// No file has the temporary name.
    Nothing,
}

impl TempPath {
    /// Reserves `name` and opens `directory`. No file is created.
    pub(super) fn new(
        directory: &Arc<DestinationDirectory>,
        name: Box<[u8]>,
    ) -> io::Result<(Self, DirectoryHandle)> {
        let handle = directory.open()?;
        let _ = sys::flock(&handle, FlockOperation::NonBlockingLockShared);
        directory.mark_modified();
        let temp_path = Self {
            directory: Arc::clone(directory),
            name,
            directory_lock: Some(Arc::clone(&handle)),
            drop_action: DropAction::Remove,
        };
        Ok((temp_path, handle))
    }

    /// Lets the directory's descriptor close while the file waits for its rename.
    pub(super) fn release_directory(&mut self) {
        self.directory_lock = None;
    }

    pub(super) fn rename_to(
        mut self,
        directory: &DestinationDirectory,
        name: &[u8],
    ) -> Result<(), IoError> {
        directory.mark_modified();
        self.try_rename(directory, name).map_err(|cause| {
            let action = format!("rename {} to {}", Printable(&self.name), Printable(name));
            IoError::new(action, cause)
        })?;
        self.drop_action = DropAction::Nothing;
        Ok(())
    }

    fn try_rename(&self, directory: &DestinationDirectory, name: &[u8]) -> io::Result<()> {
        let handle = self.directory.open()?;
        match sys::renameat(&handle, &*self.name, directory.open()?, name) {
            // exFAT returns `ENOENT` for a new name with a character such as `:`.
            Err(Errno::NOENT) if self.directory.read_status(&self.name).is_ok() => {
                Err(io::Error::new(
                    io::ErrorKind::InvalidFilename,
                    "the file system does not allow this name",
                ))
            }
            result => Ok(result?),
        }
    }
}

impl Drop for TempPath {
    fn drop(&mut self) {
        if matches!(self.drop_action, DropAction::Nothing) {
            return;
        }
        let Ok(handle) = self.directory.open() else {
            return;
        };
        let has_data = || {
            let status = Node::Entry(handle.as_fd(), &self.name).read_status();
            status.is_ok_and(|status| status.len > 0)
        };
        match &self.drop_action {
            DropAction::MoveToPartialDirectory { directory, name }
                if has_data() && directory.store_file(&handle, &self.name, name).is_ok() => {}
            DropAction::KeepForResume | DropAction::MoveToPartialDirectory { .. } if has_data() => {
                lock_mutex(&self.directory.stale_files).add_obsolete(&self.name);
            }
            _ => {
                let _ = sys::unlinkat(&handle, &*self.name, AtFlags::empty());
            }
        }
    }
}

/// The directory of `--partial-dir` for one destination directory.
pub(super) struct PartialDirectory {
    parent: Arc<DirectoryRef>,
    name: Box<[u8]>,
    pub(super) location: Arc<DirectoryRef>,
    is_relative: bool,
}

impl PartialDirectory {
    /// Returns `None` without `--partial-dir`.
    pub(super) fn resolve(
        session: &SessionContext,
        directory: &DestinationDirectory,
    ) -> Option<Self> {
        let path = session.options.partial_directory.as_ref()?.as_bytes();
        let is_relative = !path.starts_with(b"/");
        let mut components = path
            .split(|&byte| byte == b'/')
            .filter(|component| !matches!(*component, b"" | b"."));
        let name = components.next_back()?;
        // A sender can create a symlink along a relative path, so none is followed there.
        let descend = |parent: &Arc<DirectoryRef>, component: &[u8]| {
            if component == b".." {
                parent.resolve_path(component)
            } else {
                parent.resolve_child(component)
            }
        };
        let (location, parent) = if is_relative {
            let start = Arc::clone(&directory.location);
            let parent = components.fold(start, |parent, component| descend(&parent, component));
            (descend(&parent, name), parent)
        } else {
            let base = &session.destination_base;
            let parent_path = components.fold(b"/".to_vec(), |path, name| join_path(&path, name));
            (base.resolve_path(path), base.resolve_path(&parent_path))
        };
        Some(Self {
            location,
            parent,
            name: name.into(),
            is_relative,
        })
    }

    /// Moves `temp_name` from `source_directory` into this directory as `name`.
    fn store_file(
        &self,
        source_directory: &DirectoryHandle,
        temp_name: &[u8],
        name: &[u8],
    ) -> io::Result<()> {
        let _ = sys::mkdirat(self.parent.open()?, &*self.name, Mode::RWXU);
        sys::renameat(source_directory, temp_name, self.location.open()?, name)
            .inspect_err(|_| self.remove_if_empty())?;
        Ok(())
    }

    /// An absolute `--partial-dir` is never removed.
    pub(super) fn remove_if_empty(&self) {
        let parent = self.parent.open();
        if self.is_relative
            && let Ok(parent) = parent
        {
            let _ = sys::unlinkat(parent, &*self.name, AtFlags::REMOVEDIR);
        }
    }
}
