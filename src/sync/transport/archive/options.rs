//! The options with which a tree is archived and restored.

use crate::fs::{HAS_XATTR_NAMESPACES, InodeId};
use crate::sync::options::{Check, Options};

#[derive(Clone, Copy)]
pub(crate) struct RestoreOptions<'a> {
    /// The receiver's options, based on [`create_sync_options`]. The entries that its rules exclude
    /// are not restored.
    pub(crate) sync: &'a Options,
    /// Whether existing files with other content are replaced.
    pub(crate) overwrite: bool,
    /// The files and trees in the destination that are neither overwritten nor deleted.
    pub(crate) protected_inodes: &'a [InodeId],
}

/// The equivalent of `-aHAXX --checksum --mkpath`.
pub(crate) fn create_sync_options() -> Options {
    Options {
        directories: true,
        hard_links: true,
        xattrs: true,
        fake_super_xattrs: true,
        acls: HAS_XATTR_NAMESPACES,
        check: Check::Content,
        make_path: true,
        ..Options::archive()
    }
}
