//! The options of one run of the receiver. A rollback has several.

use crate::fs::{HAS_XATTR_NAMESPACES, InodeId};
use crate::sync::archive::create_sync_options;
use crate::sync::{Check, Delete, Options, Report, Rules};

#[derive(Clone, Copy)]
pub(super) struct PassOptions<'a> {
    /// Whether existing files with other content are replaced.
    pub(super) overwrite: bool,
    /// If false, the destination keeps its ACLs.
    pub(super) restore_acls: bool,
    /// The paths that are neither restored nor deleted.
    pub(super) rules: &'a Rules,
    /// The files and trees in the destination that are neither overwritten nor deleted.
    pub(super) protected_inodes: &'a [InodeId],
    pub(super) removal: Removal,
    /// Whether an earlier pass has verified each existing file that has the right length.
    pub(super) is_content_verified: bool,
    /// Whether the changes are reported instead of made.
    pub(super) dry_run: bool,
}

/// What a pass deletes.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Removal {
    Nothing,
    /// Each directory that has the name of a stored entry of another type, with its contents.
    ConflictingDirectories,
    /// Those directories, and each entry that the stored tree lacks.
    Extraneous,
}

impl PassOptions<'_> {
    pub(super) fn to_sync_options(self) -> Options {
        Options {
            progress: true,
            acls: self.restore_acls && HAS_XATTR_NAMESPACES,
            rules: self.rules.clone(),
            force: self.removal != Removal::Nothing,
            delete: (self.removal == Removal::Extraneous).then_some(Delete::During),
            // An extraneous mount point cannot be deleted, so it is not emptied either.
            one_file_system: 1,
            check: if self.is_content_verified {
                Check::Size
            } else {
                Check::Content
            },
            dry_run: self.dry_run,
            report: if self.dry_run {
                Report::Changes
            } else {
                Report::Nothing
            },
            ..create_sync_options()
        }
    }
}
