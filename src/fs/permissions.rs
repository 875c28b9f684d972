//! Derives the permissions that an output may have from those of its inputs.

use std::fs::{File, FileType, Metadata};
use std::os::unix::fs::{FileTypeExt, MetadataExt};

use super::xattr::ACCESS_ACL_XATTR;

const GROUP_BITS: u32 = 0o070;
const OTHER_BITS: u32 = 0o007;
const GROUP_READ: u32 = 0o040;
const OTHER_READ: u32 = 0o004;

/// The identity and permissions of an open file.
#[derive(Clone, Copy, Debug)]
pub(crate) struct AccessInfo {
    storage_id: Option<StorageId>,
    pub(crate) file_type: FileType,
    pub(super) mode: u32,
    gid: u32,
    /// If true, `mode` does not determine who may read the file.
    has_acl: bool,
}

/// Identifies the storage behind a regular file or a block device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum StorageId {
    File { device: u64, inode: u64 },
    BlockDevice(u64),
}

impl StorageId {
    /// Returns `None` for other file types, as writing to them overwrites no data.
    fn from_metadata(metadata: &Metadata) -> Option<Self> {
        if metadata.is_file() {
            Some(Self::File {
                device: metadata.dev(),
                inode: metadata.ino(),
            })
        } else if metadata.file_type().is_block_device() {
            Some(Self::BlockDevice(metadata.rdev()))
        } else {
            None
        }
    }
}

impl AccessInfo {
    pub(crate) fn from_file(file: &File, metadata: &Metadata) -> Self {
        Self {
            storage_id: StorageId::from_metadata(metadata),
            file_type: metadata.file_type(),
            mode: metadata.mode(),
            gid: metadata.gid(),
            has_acl: rustix::fs::fgetxattr(file, ACCESS_ACL_XATTR, &mut [0_u8; 0]).is_ok(),
        }
    }

    /// Returns true if writing to the file that `other` describes would change this file.
    pub(crate) fn is_same_file(&self, other: &Metadata) -> bool {
        self.storage_id.is_some() && self.storage_id == StorageId::from_metadata(other)
    }

    /// Returns the mode bits that `output` must not have if it is derived from this file. If
    /// `output` is `None`, it is assumed to have this file's group and no ACL, which forbids the
    /// fewest bits.
    pub(super) fn get_forbidden_mode(&self, output: Option<&AccessInfo>) -> u32 {
        let is_group_readable = !self.has_acl && self.mode & GROUP_READ != 0;
        let is_same_group = output.is_none_or(|output| output.gid == self.gid && !output.has_acl);
        if is_group_readable && self.mode & OTHER_READ != 0 {
            0
        } else if is_group_readable && is_same_group {
            OTHER_BITS
        } else {
            GROUP_BITS | OTHER_BITS
        }
    }
}
