//! Sets owners, extended attributes, times and modes.

use std::io;

use super::fake_metadata::store_metadata;
use crate::fs::{ACCESS_ACL_XATTR, Kind, Node, Status, Time, Volume};
use crate::printable::Printable;
use crate::sync::error::{IoContext, IoError};
use crate::sync::file_list::Metadata;
use crate::sync::receiver::metadata::{MetadataComparator, XattrChanges, get_changed_id};
use crate::sync::xattrs::is_acl;

const SET_USER_ID: u32 = 0o4000;
const SET_GROUP_ID: u32 = 0o2000;
const GROUP_PERMISSIONS: u32 = 0o070;
const OWNER_WRITE: u32 = 0o200;

pub(super) enum MetadataError {
    /// An extended attribute or ACL could not be set, so that only the source has it.
    Xattrs(io::Error),
    /// The owner, group, mtime or mode could not be set.
    Status(IoError),
}

impl From<MetadataError> for IoError {
    fn from(error: MetadataError) -> Self {
        match error {
            MetadataError::Status(error) => error,
            MetadataError::Xattrs(cause) => {
                Self::from_xattr_operation("set the extended attributes", cause)
            }
        }
    }
}

#[derive(Default)]
struct XattrResult {
    has_changed: bool,
    lacks_acl: bool,
    first_error: Option<io::Error>,
}

impl XattrResult {
    fn record_result(&mut self, xattr_name: &[u8], result: io::Result<()>) {
        if let Err(cause) = result {
            self.first_error.get_or_insert_with(|| {
                io::Error::other(format!("{}: {cause}", Printable(xattr_name)))
            });
        }
    }
}

/// Returns `mode` without the set-group-ID bit, and with no more permissions for the group than for
/// others.
fn restrict_group_access(mode: u32) -> u32 {
    mode & !(SET_GROUP_ID | GROUP_PERMISSIONS) | mode & (mode << 3) & GROUP_PERMISSIONS
}

pub(super) struct MetadataApplier<'a> {
    comparator: &'a MetadataComparator<'a>,
}

impl<'a> MetadataApplier<'a> {
    pub(super) fn new(comparator: &'a MetadataComparator<'a>) -> Self {
        Self { comparator }
    }

    /// Gives `node`, which has the status `actual`, the preserved parts of `expected` and `mode`.
    /// If one part fails, the others are still set.
    pub(super) fn apply(
        &self,
        node: Node,
        actual: &Status,
        expected: &Metadata,
        mut mode: u32,
        volume: &Volume,
    ) -> Result<(), MetadataError> {
        if expected.kind == Kind::Symlink && volume.follows_symlinks() {
            return Ok(());
        }
        if self.comparator.options.fake_super {
            let store_result = store_metadata(self.comparator, node, expected, mode);
            let times_result = self.apply_times(node, actual, expected, volume);
            store_result.map_err(MetadataError::Xattrs)?;
            return times_result.map_err(MetadataError::Status);
        }
        let owner = get_changed_id(expected.owner, actual.owner);
        let group = get_changed_id(expected.group, actual.group);
        let changes_ids = owner.or(group).is_some();
        let ids_result = if changes_ids {
            node.set_owner(owner, group)
        } else {
            Ok(())
        };
        // Permissions that were meant for one owner or group must not go to another.
        if ids_result.is_err() && owner.is_some() {
            mode &= !SET_USER_ID;
        }
        if ids_result.is_err() && group.is_some() {
            mode = restrict_group_access(mode);
        }
        let xattrs = self.apply_xattrs(node, actual, expected);
        // The group bits are the ACL's mask. Without the ACL they would apply to the owning group.
        if xattrs.lacks_acl {
            mode &= !GROUP_PERMISSIONS;
        }
        let times_result = self.apply_times(node, actual, expected, volume);
        // `chown` clears the set-ID bits, and setting an ACL changes the permission bits.
        let is_mode_unknown =
            changes_ids && actual.mode & (SET_USER_ID | SET_GROUP_ID) != 0 || xattrs.has_changed;
        let mode_result =
            if expected.kind == Kind::Symlink || mode == actual.mode && !is_mode_unknown {
                Ok(())
            } else if self.comparator.options.permissions || self.comparator.options.executability {
                node.set_mode(mode)
            } else {
                node.set_mode_if_supported(mode)
            };
        if let Some(cause) = xattrs.first_error {
            return Err(MetadataError::Xattrs(cause));
        }
        ids_result
            .context("set the owner or group")
            .and(times_result)
            .and(mode_result.context("set the permissions"))
            .map_err(MetadataError::Status)
    }

    /// Like [`apply`](Self::apply), but sets the mtime unless it is exactly equal. This is for an
    /// entry whose content was just written or verified.
    pub(super) fn apply_with_exact_mtime(
        &self,
        node: Node,
        actual: &Status,
        expected: &Metadata,
        mode: u32,
        volume: &Volume,
    ) -> Result<(), MetadataError> {
        let mut actual = *actual;
        if actual.mtime != expected.modified {
            // This is outside every `--modify-window` and timestamp resolution.
            actual.mtime = Time {
                seconds: expected.modified.seconds ^ 1 << 62,
                nanos: 0,
            };
        }
        self.apply(node, &actual, expected, mode, volume)
    }

    fn apply_times(
        &self,
        node: Node,
        actual: &Status,
        expected: &Metadata,
        volume: &Volume,
    ) -> Result<(), IoError> {
        let mtime_differs = self.comparator.preserves_mtime(expected.kind)
            && !self.comparator.has_mtime(actual, expected.modified, volume);
        let atime = expected.extras().accessed;
        if mtime_differs {
            (node.set_times(Some(expected.modified), atime)).context("set the modification time")
        } else if atime.is_some_and(|atime| atime != actual.atime) {
            node.set_times(None, atime).context("set the access time")
        } else {
            Ok(())
        }
    }

    fn apply_xattrs(&self, node: Node, actual: &Status, expected: &Metadata) -> XattrResult {
        let mut result = XattrResult::default();
        if self.comparator.xattr_filter.is_disabled() {
            return result;
        }
        let XattrChanges {
            to_remove,
            mut to_set,
        } = match self.comparator.find_xattr_changes(node, expected) {
            Ok(changes) => changes,
            Err(cause) => {
                result.lacks_acl = (expected.extras().attributes.iter())
                    .any(|xattr| xattr.name == ACCESS_ACL_XATTR);
                result.first_error = Some(cause);
                return result;
            }
        };
        result.has_changed = !to_remove.is_empty() || !to_set.is_empty();
        // Setting an attribute needs write permission, which the mode or a new ACL may deny.
        let grant_owner_write = || {
            if !self.comparator.is_root() {
                let mode = node
                    .read_status()
                    .map_or(actual.mode, |current| current.mode);
                let _ = node.set_mode(mode | OWNER_WRITE);
            }
        };
        if result.has_changed {
            grant_owner_write();
        }
        for xattr in &to_remove {
            result.record_result(&xattr.name, node.remove_xattr(&xattr.name));
        }
        // ACLs go first and the longest values last, so that a value that does not fit displaces no
        // other.
        to_set.sort_by_key(|xattr| (!is_acl(&xattr.name), xattr.value.len()));
        for xattr in &to_set {
            let set_result = node.set_xattr(xattr);
            if xattr.name == ACCESS_ACL_XATTR {
                result.lacks_acl = set_result.is_err();
                grant_owner_write();
            }
            result.record_result(&xattr.name, set_result);
        }
        result
    }
}

/// Sets the mtime of `directory` after its entries have changed. As in rsync, it is no error if
/// another user's directory refuses.
pub(super) fn restore_directory_mtime(directory: Node, mtime: Time) -> Result<(), IoError> {
    match directory.set_mtime(mtime) {
        Err(cause) if cause.kind() == io::ErrorKind::PermissionDenied => Ok(()),
        result => result.context("set the modification time"),
    }
}

/// Gives `copy` the metadata of `original`, which has `status`. If the owner, group or ACL cannot
/// be set, the mode bits that depend on it are cleared.
pub(super) fn copy_metadata(original: Node, status: &Status, copy: Node) -> io::Result<()> {
    let mut mode = status.mode;
    if copy.set_owner(Some(status.owner), None).is_err() {
        mode &= !SET_USER_ID;
    }
    if copy.set_owner(None, Some(status.group)).is_err() {
        mode &= !(SET_GROUP_ID | GROUP_PERMISSIONS);
    }
    // The copy may have inherited an ACL that the original does not have.
    let _ = copy.remove_xattr(ACCESS_ACL_XATTR);
    let mut xattrs = original.read_xattrs(|_| true).unwrap_or_default();
    xattrs.sort_by_key(|xattr| xattr.name == ACCESS_ACL_XATTR);
    for xattr in &xattrs {
        if copy.set_xattr(xattr).is_err() && xattr.name == ACCESS_ACL_XATTR {
            mode &= !GROUP_PERMISSIONS;
        }
    }
    copy.set_mtime(status.mtime)?;
    if status.kind == Kind::Symlink {
        Ok(())
    } else {
        copy.set_mode_if_supported(mode)
    }
}
