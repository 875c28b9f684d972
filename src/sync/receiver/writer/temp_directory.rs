//! `--temp-dir`: holds temporary files outside the directories of their targets.
//!
//! The files are in a private subdirectory, as a shared directory such as `/tmp` would expose
//! them. Its name identifies the destination, so that the next run can resume them.

use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;

use rustix::fs::{self as sys, AtFlags, FlockOperation, Mode};
use rustix::io::Errno;

use crate::concurrency::lock_mutex;
use crate::fs::{
    DEFAULT_ACL_XATTR, DirectoryHandle, DirectoryRef, InodeId, NameList, Node, Status,
    TempNameGenerator, compute_name_tag, parse_name_tag, try_lock_file,
};
use crate::sync::receiver::directory::DestinationDirectory;
use crate::sync::receiver::metadata::MetadataComparator;

pub(super) struct TempDirectory {
    parent_handle: DirectoryHandle,
    /// The identity of the directory that the user named.
    pub(super) parent_identity: InodeId,
    name: Box<[u8]>,
    pub(super) directory: Arc<DestinationDirectory>,
    /// Holds a shared lock, which keeps other runs from taking the directory over.
    handle: DirectoryHandle,
}

impl TempDirectory {
    /// Creates the private subdirectory of `parent` for the destination `root_identity`, or takes
    /// over that of an earlier run.
    pub(super) fn open(
        parent: &Arc<DirectoryRef>,
        root_identity: InodeId,
        temp_names: &TempNameGenerator,
        process: &MetadataComparator,
    ) -> io::Result<Self> {
        let parent_handle = parent.open()?;
        let seed = format!("/{}/{}", root_identity.device, root_identity.inode);
        let name = temp_names.generate_name(seed.as_bytes());
        let tag = compute_name_tag(seed.as_bytes());
        let take_over = |old_name: &[u8]| -> io::Result<bool> {
            let handle = parent.resolve_child(old_name).open()?;
            let status = Status::from_fd(&handle)?;
            Ok(status.owner == process.user_id
                && status.mode & 0o077 == 0
                && try_lock_file(&handle)
                && sys::renameat(&parent_handle, old_name, &parent_handle, &*name).is_ok())
        };
        let is_taken_over = (NameList::read_directory(&parent_handle)
            .unwrap_or_default()
            .iter())
        .any(|name| parse_name_tag(name) == Some(tag) && take_over(name).unwrap_or(false));
        if !is_taken_over {
            sys::mkdirat(&parent_handle, &*name, Mode::RWXU)?;
        }
        let mut directory = DestinationDirectory::new_root(parent.resolve_child(&name), None);
        let handle = directory.open()?;
        let _ = sys::flock(&handle, FlockOperation::NonBlockingLockShared);
        let _ = Node::Fd(handle.as_fd()).remove_xattr(DEFAULT_ACL_XATTR);
        directory.set_status(&handle, &Status::from_fd(&handle)?, process.group_id);
        lock_mutex(&directory.stale_files).scan(&directory.read_names()?);
        Ok(Self {
            parent_identity: Status::from_fd(&parent_handle)?.inode_id,
            parent_handle,
            name,
            directory: Arc::new(directory),
            handle,
        })
    }

    /// Returns true if a file can be renamed from here into `destination`, and then has the group
    /// and ACL of one that was created there. A copy instead of the rename would need a temporary
    /// file in `destination` anyway, to be atomic.
    pub(super) fn can_serve(&self, destination: &DestinationDirectory) -> bool {
        let Ok(handle) = destination.open() else {
            return false;
        };
        // Linux compares the mounts before it looks up the name, which does not exist.
        let is_same_mount =
            || sys::renameat(&self.handle, &*self.name, &handle, &*self.name) != Err(Errno::XDEV);
        destination.volume.device == self.directory.volume.device
            && destination.default_group == self.directory.default_group
            && is_same_mount()
            && sys::fgetxattr(&handle, DEFAULT_ACL_XATTR, &mut [0_u8; 0]).is_err()
    }

    /// Removes the directory and the partial files in it, once all transfers have ended.
    pub(super) fn remove(&self) {
        for name in lock_mutex(&self.directory.stale_files).take_names(true) {
            let _ = sys::unlinkat(&self.handle, &*name, AtFlags::empty());
        }
        self.remove_if_empty();
    }

    fn remove_if_empty(&self) {
        let _ = sys::unlinkat(&self.parent_handle, &*self.name, AtFlags::REMOVEDIR);
    }
}

impl Drop for TempDirectory {
    fn drop(&mut self) {
        self.remove_if_empty();
    }
}
