//! The results of a diff.

use serde::Serialize;

use crate::mirror::format::version::Version;
use crate::sync::{Differences, Item};

/// A path whose entry differs between two versions.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Change {
    /// The kind of the change.
    pub kind: ChangeKind,
    /// The entry in the old version, unless it was added.
    pub old: Option<Item>,
    /// The entry in the new version, unless it was removed.
    pub new: Option<Item>,
    /// The properties that differ. It is empty unless both entries have the same type.
    pub differences: Differences,
}

/// The kinds of [`Change`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ChangeKind {
    /// Only the new version has the path.
    Added,
    /// Only the old version has the path.
    Removed,
    /// A file's content, a symlink's target or a device's number differs.
    Modified,
    /// The entries have different types.
    TypeChanged,
    /// Only the time, mode, owner, group, ACLs or extended attributes differ.
    MetadataChanged,
}

impl Change {
    pub(super) fn new([old, new]: [Option<Item>; 2], differences: Differences) -> Self {
        let (kind, differences) = match (&old, &new) {
            (None, _) => (ChangeKind::Added, Differences::default()),
            (_, None) => (ChangeKind::Removed, Differences::default()),
            _ if differences.has(Differences::NEW) => {
                (ChangeKind::TypeChanged, Differences::default())
            }
            _ if differences.has(Differences::CONTENT) => (ChangeKind::Modified, differences),
            _ => (ChangeKind::MetadataChanged, differences),
        };
        Self {
            kind,
            old,
            new,
            differences,
        }
    }

    /// The path relative to the root of the versions. The root itself is `.`.
    pub fn path(&self) -> &[u8] {
        let item = self.new.as_ref().or(self.old.as_ref());
        item.map_or(&[], |item| &item.path)
    }
}

/// The result of a diff: the two versions, and the number of changes of each [`ChangeKind`].
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Comparison {
    /// The old version.
    pub old: Version,
    /// The new version.
    pub new: Version,
    /// The number of added entries.
    pub added: u64,
    /// The number of removed entries.
    pub removed: u64,
    /// The number of modified entries.
    pub modified: u64,
    /// The number of entries whose type has changed.
    pub type_changed: u64,
    /// The number of entries of which only the metadata has changed.
    pub metadata_changed: u64,
}

impl Comparison {
    pub(super) fn new([old, new]: [Version; 2]) -> Self {
        Self {
            old,
            new,
            added: 0,
            removed: 0,
            modified: 0,
            type_changed: 0,
            metadata_changed: 0,
        }
    }

    pub(super) fn count_change(&mut self, kind: ChangeKind) {
        *match kind {
            ChangeKind::Added => &mut self.added,
            ChangeKind::Removed => &mut self.removed,
            ChangeKind::Modified => &mut self.modified,
            ChangeKind::TypeChanged => &mut self.type_changed,
            ChangeKind::MetadataChanged => &mut self.metadata_changed,
        } += 1;
    }
}
