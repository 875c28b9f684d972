//! Guards for a directory that is being patched: its lock, and temporary write permission.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;

use rustix::fs::{FlockOperation, flock};

use crate::error::{Error, ErrorKind, Result};
use crate::fs::{
    DirectoryHandle, Node, Status, Time, flush_directory, reopen_directory, try_lock_file,
};
use crate::tree::root::TreeRoot;

/// The permissions that the owner needs to change a directory's entries.
const OWNER_ACCESS: u32 = 0o700;

/// Returns true if only another user may change the mode and times of the entry with `status`.
pub(super) fn is_foreign(status: &Status) -> bool {
    let user_id = rustix::process::geteuid();
    !user_id.is_root() && status.owner != user_id.as_raw()
}

/// Makes a read-only directory of this user writable until it is dropped.
pub(super) struct WriteAccess(Option<(DirectoryHandle, u32)>);

impl WriteAccess {
    /// An error is ignored, as the operation that needs the permission reports it.
    pub(super) fn acquire(handle: &DirectoryHandle) -> Self {
        let user_id = rustix::process::geteuid();
        let original_mode = Status::from_fd(handle)
            .ok()
            .filter(|status| !user_id.is_root() && status.owner == user_id.as_raw())
            .map(|status| status.mode)
            .filter(|mode| {
                mode & OWNER_ACCESS != OWNER_ACCESS
                    && Node::Fd(handle.as_fd())
                        .set_mode(mode | OWNER_ACCESS)
                        .is_ok()
            });
        Self(original_mode.map(|mode| (Arc::clone(handle), mode)))
    }
}

impl Drop for WriteAccess {
    fn drop(&mut self) {
        if let Some((handle, mode)) = &self.0 {
            let _ = Node::Fd(handle.as_fd()).set_mode(*mode);
        }
    }
}

/// Undoes what changes to its entries, and a killed [`WriteAccess`], have done to a directory.
pub(super) fn restore_directory_metadata(
    handle: &DirectoryHandle,
    mode: u32,
    mtime: Time,
    fsync: bool,
) -> io::Result<()> {
    let node = Node::Fd(handle.as_fd());
    let status = Status::from_fd(handle)?;
    if status.mode != mode && status.mode == mode | OWNER_ACCESS {
        node.set_mode_if_supported(mode)?;
    }
    if status.mtime != mtime {
        match node.set_mtime(mtime) {
            // The directory belongs to another user.
            Err(cause) if cause.kind() == io::ErrorKind::PermissionDenied => {}
            result => result?,
        }
    }
    if fsync {
        flush_directory(handle)?;
    }
    Ok(())
}

/// An exclusive `flock` on the root of a tree.
pub(super) struct TreeLock(OwnedFd);

impl TreeLock {
    pub(super) fn acquire(root: &TreeRoot) -> Result<Self> {
        let directory =
            reopen_directory(&root.handle).map_err(|cause| Error::at(root.path, cause))?;
        if !try_lock_file(&directory) {
            return Err(Error::at(root.path, ErrorKind::Locked));
        }
        Ok(Self(directory))
    }
}

impl Drop for TreeLock {
    fn drop(&mut self) {
        // Closing is not enough while a child process has a duplicate of the descriptor.
        let _ = flock(&self.0, FlockOperation::Unlock);
    }
}
