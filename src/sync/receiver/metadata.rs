//! Compares a destination entry's metadata with the source's, as far as the options preserve it.

use std::io;

use crate::fs::{Kind, Node, Status, Time, Volume, VolumeKind, Xattr};
use crate::sync::event::Differences;
use crate::sync::fake_super;
use crate::sync::file_list::{Metadata, NO_ID};
use crate::sync::filter::Side;
use crate::sync::options::Options;
use crate::sync::xattrs::{XattrFilter, apply_mode_to_acl, is_acl};

const EXECUTE_BITS: u32 = 0o111;
const NANOS_PER_SECOND: i128 = 1_000_000_000;
/// The timestamp resolutions of file systems in nanoseconds, coarsest first. Only FAT has the
/// first.
const TIME_RESOLUTIONS: [i128; 6] = [
    2 * NANOS_PER_SECOND,
    NANOS_PER_SECOND,
    10_000_000,
    1_000_000,
    1000,
    100,
];

pub(crate) struct MetadataComparator<'a> {
    pub(super) options: &'a Options,
    /// The effective user ID of this process.
    pub(super) user_id: u32,
    /// The effective group ID of this process.
    pub(super) group_id: u32,
    /// Whether owners, any group and devices are preserved, which only root may do.
    pub(super) is_super_user: bool,
    pub(super) xattr_filter: XattrFilter,
}

/// The updates that give an entry the expected extended attributes.
pub(super) struct XattrChanges {
    pub(super) to_remove: Vec<Xattr>,
    pub(super) to_set: Vec<Xattr>,
}

/// Returns `expected`, unless that ID is not preserved or equals `actual`.
pub(super) fn get_changed_id(expected: u32, actual: u32) -> Option<u32> {
    (expected != NO_ID && expected != actual).then_some(expected)
}

/// Returns true if `rounded` is `exact` after a conversion to microseconds or to a 64-bit float. A
/// whole second does not count, since a time that was set to one and then incremented looks the same.
fn is_rounded_time(rounded: Time, exact: Time) -> bool {
    let float_seconds = exact.seconds as f64 + f64::from(exact.nanos) * 1e-9;
    let float_nanos = (float_seconds.fract() * 1e9) as u32;
    rounded.seconds == exact.seconds
        && rounded.nanos != 0
        && [exact.nanos / 1000 * 1000, float_nanos].contains(&rounded.nanos)
}

impl<'a> MetadataComparator<'a> {
    pub(super) fn new(options: &'a Options) -> Self {
        Self {
            options,
            user_id: rustix::process::geteuid().as_raw(),
            group_id: rustix::process::getegid().as_raw(),
            is_super_user: options.acts_as_super_user(),
            xattr_filter: XattrFilter::new(options, Side::Receiver),
        }
    }

    pub(super) fn is_root(&self) -> bool {
        self.user_id == 0
    }

    /// Returns the real `status` of `node`, with what `--fake-super` has stored for it. A record
    /// that cannot be read is ignored, and so is replaced by the next update.
    pub(super) fn overlay_status(&self, node: Node, status: Status) -> Status {
        if self.options.fake_super {
            fake_super::overlay_status(node, status).unwrap_or(status)
        } else {
            status
        }
    }

    pub(super) fn preserves_mtime(&self, kind: Kind) -> bool {
        self.options.times
            && match kind {
                Kind::Directory => !self.options.omit_directory_times,
                Kind::Symlink => !self.options.omit_symlink_times,
                _ => true,
            }
    }

    /// Returns true if `actual` has the mtime `expected`, within `--modify-window` or else at the
    /// resolution of `volume`.
    pub(super) fn has_mtime(&self, actual: &Status, expected: Time, volume: &Volume) -> bool {
        if let Some(window) = self.options.modify_window {
            return actual.mtime.seconds.abs_diff(expected.seconds) <= window.into();
        }
        if actual.mtime == expected {
            return true;
        }
        // No file system rounds by more than FAT's two seconds. This spares 128-bit divisions.
        if actual.mtime.seconds.abs_diff(expected.seconds) > 2 {
            return false;
        }
        // Only the kernel sets the ctime, so it reveals the file system's resolution.
        let is_fat = volume.kind == VolumeKind::Fat;
        let is_resolution = |resolution: &i128| {
            actual.mtime.as_nanos() % resolution == 0
                && (is_fat || actual.ctime.as_nanos() % resolution == 0)
        };
        let truncated_nanos = expected.as_nanos() - actual.mtime.as_nanos();
        TIME_RESOLUTIONS
            .into_iter()
            .skip((!is_fat).into())
            .find(is_resolution)
            .is_some_and(|resolution| (0..resolution).contains(&truncated_nanos))
    }

    /// Returns true if one mtime is a rounding of the other, and the options accept that.
    pub(super) fn has_rounded_mtime(&self, actual: &Status, expected: Time) -> bool {
        self.options.rsync.accepts_rounded_times
            && !self.options.rsync.compare_nanoseconds
            && (is_rounded_time(actual.mtime, expected) || is_rounded_time(expected, actual.mtime))
    }

    /// Returns how the entry `node`, which has the status `actual`, differs from `expected`.
    pub(super) fn find_differences(
        &self,
        node: Node,
        actual: &Status,
        expected: &Metadata,
        volume: &Volume,
    ) -> Differences {
        if expected.kind == Kind::Symlink && volume.follows_symlinks() {
            return Differences::default();
        }
        let size_differs = expected.kind == Kind::File && actual.len != expected.len;
        let time_differs = self.preserves_mtime(expected.kind)
            && !self.has_mtime(actual, expected.modified, volume);
        let mode_differs = expected.kind != Kind::Symlink
            && actual.mode != self.select_mode(actual.mode, expected);
        let owner_differs = get_changed_id(expected.owner, actual.owner).is_some();
        let group_differs = get_changed_id(expected.group, actual.group).is_some();
        // An access time is not worth a copy that separates the file from its other hard links.
        let atime_differs = expected.kind != Kind::Symlink
            && actual.link_count == 1
            && (expected.extras().accessed)
                .is_some_and(|time| time.seconds != actual.atime.seconds);
        let differences = Differences::default()
            .with(Differences::ACCESS_TIME, atime_differs)
            .with(Differences::SIZE, size_differs)
            .with(Differences::TIME, time_differs)
            .with(Differences::PERMISSIONS, mode_differs)
            .with(Differences::OWNER, owner_differs)
            .with(Differences::GROUP, group_differs);
        if self.xattr_filter.is_disabled() {
            return differences;
        }
        // A read error is reported when the attributes are applied.
        let Ok(changes) = self.find_xattr_changes(node, expected) else {
            return differences.with(Differences::XATTRS, true);
        };
        let changed = || changes.to_remove.iter().chain(&changes.to_set);
        differences
            .with(Differences::ACL, changed().any(|xattr| is_acl(&xattr.name)))
            .with(
                Differences::XATTRS,
                changed().any(|xattr| !is_acl(&xattr.name)),
            )
    }

    pub(super) fn find_xattr_changes(
        &self,
        node: Node,
        expected: &Metadata,
    ) -> io::Result<XattrChanges> {
        // An ACL is compared as it will read once the mode is set.
        let normalize = |xattrs: &[Xattr]| -> Vec<Xattr> {
            xattrs
                .iter()
                .map(|xattr| apply_mode_to_acl(xattr, expected.mode))
                .collect()
        };
        let existing = if self.options.fake_super {
            fake_super::read_real_xattrs(node, expected.mode, |name| {
                self.xattr_filter.includes(name)
            })?
        } else {
            self.xattr_filter.read_xattrs(node, expected.kind)?
        };
        let mut to_remove = normalize(&existing);
        let mut to_set = normalize(&expected.extras().attributes);
        let expected_names: Vec<_> = to_set.iter().map(|xattr| xattr.name.clone()).collect();
        to_set.retain(|xattr| to_remove.binary_search(xattr).is_err());
        to_remove.retain(|xattr| expected_names.binary_search(&xattr.name).is_err());
        Ok(XattrChanges { to_remove, to_set })
    }

    /// Returns the mode for an entry that has, or replaces one with, `old_mode`.
    pub(super) fn select_mode(&self, old_mode: u32, expected: &Metadata) -> u32 {
        let is_executable = |mode| mode & EXECUTE_BITS != 0;
        if self.options.permissions {
            expected.mode
        } else if !self.options.executability
            || expected.kind != Kind::File
            || is_executable(old_mode) == is_executable(expected.mode)
        {
            old_mode
        } else if is_executable(old_mode) {
            old_mode & !EXECUTE_BITS
        } else {
            // Whoever may read the file may execute it.
            old_mode | old_mode >> 2 & EXECUTE_BITS
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mtimes_are_compared_at_the_resolution_of_the_file_system() {
        use VolumeKind::{Fat, Journaled};
        let options = Options::default();
        let comparator = MetadataComparator::new(&options);
        let template = Status::from_fd(tempfile::tempfile().unwrap()).unwrap();
        let time = |seconds, nanos| Time { seconds, nanos };
        let nanosecond_ctime = time(99, 123_456_789);
        let microsecond_ctime = time(99, 123_456_000);
        let second_ctime = time(98, 0);
        let cases = [
            (
                Journaled,
                nanosecond_ctime,
                time(4, 400_000_000),
                time(4, 500_000_000),
                false,
            ),
            (Journaled, nanosecond_ctime, time(4, 0), time(4, 1), false),
            (
                Journaled,
                microsecond_ctime,
                time(4, 7000),
                time(4, 7999),
                true,
            ),
            (
                Journaled,
                microsecond_ctime,
                time(4, 7000),
                time(4, 8000),
                false,
            ),
            (
                Journaled,
                second_ctime,
                time(4, 0),
                time(4, 999_999_999),
                true,
            ),
            (Journaled, second_ctime, time(4, 0), time(5, 0), false),
            (Fat, nanosecond_ctime, time(4, 0), time(5, 500), true),
            (Fat, nanosecond_ctime, time(4, 0), time(6, 0), false),
        ];
        for (kind, changed, modified, source_mtime, is_match) in cases {
            let mut volume = Volume::default();
            volume.kind = kind;
            let actual = Status {
                mtime: modified,
                ctime: changed,
                ..template
            };
            assert_eq!(
                comparator.has_mtime(&actual, source_mtime, &volume),
                is_match,
                "mtime {modified:?} with ctime {changed:?} against {source_mtime:?}"
            );
        }
    }
}
