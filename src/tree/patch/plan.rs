//! Decides which inodes of the output stay, and what metadata each new entry gets.

use foldhash::HashMap;

use super::access::is_foreign;
use super::verify::{Fingerprints, has_new_entry};
use crate::fs::{Kind, Time};
use crate::tree::manifest::{Manifest, NewContent, NewEntry};
use crate::tree::paths::ROOT;
use crate::tree::scan::{Scan, ScannedEntry};

const SET_ID_BITS: u32 = 0o6000;

#[derive(Clone, Copy)]
pub(super) struct PlannedEntry {
    /// Whether the output already has the entry's type and content, in an inode that may stay.
    pub(super) is_current: bool,
    pub(super) mode: u32,
    /// The owner and the group, unless they are left to the system.
    pub(super) ids: Option<(u32, u32)>,
    pub(super) mtime: Time,
    /// The number of names of the inode. It is valid only for the first one.
    pub(super) name_count: u32,
}

pub(super) struct Plan {
    /// By entry index. `None` for an entry that is not written.
    pub(super) entries: Vec<Option<PlannedEntry>>,
    pub(super) withheld_set_id_count: u64,
}

impl Plan {
    /// `scan` describes the output. The sorted entries `skipped` are not written.
    pub(super) fn new(
        manifest: &Manifest,
        scan: &Scan,
        new_files: &Fingerprints,
        skipped: &[usize],
        sets_owners: bool,
    ) -> Self {
        let mut entries: Vec<Option<PlannedEntry>> = vec![None; manifest.entries.len()];
        // Names that share an inode now, but not in the new tree, cannot all keep it.
        let mut inode_leaders = HashMap::default();
        for (index, entry) in manifest.entries.iter().enumerate() {
            let Some(new) = &entry.new else { continue };
            if skipped.binary_search(&index).is_ok() {
                continue;
            }
            let leader = manifest.link_leader(index);
            let existing = scan.get(index);
            let is_current = existing.is_some_and(|ScannedEntry { status, content }| {
                // The mode of another user's file can be changed only by replacing the file.
                let needs_copy = status.kind == Kind::File
                    && is_foreign(status)
                    && status.mode != new.attributes.mode;
                has_new_entry(entry, new_files[index], content)
                    && !needs_copy
                    && (status.kind != Kind::File
                        || status.link_count == 1
                        || *inode_leaders.entry(status.inode_id).or_insert(leader) == leader)
            });
            entries[index] = Some(plan_entry(new, existing, is_current, sets_owners));
            if let Some(planned) = entries[leader].as_mut().filter(|_| leader != index) {
                planned.name_count += 1;
                // A new name must not spread a set-ID bit.
                if !sets_owners && !has_same_inode(scan, index, leader) {
                    planned.mode &= !SET_ID_BITS;
                }
            }
        }
        let is_withheld = |&index: &usize| {
            let planned = entries[index].and(entries[manifest.link_leader(index)]);
            let new = manifest.entries[index].new.as_ref();
            (planned.zip(new)).is_some_and(|(planned, new)| {
                new.attributes.mode & SET_ID_BITS & !planned.mode != 0
            })
        };
        Self {
            withheld_set_id_count: (0..entries.len()).filter(is_withheld).count() as u64,
            entries,
        }
    }

    /// Returns true if the output needs no change, except perhaps to its root's mtime.
    pub(super) fn is_satisfied(&self, manifest: &Manifest, scan: &Scan) -> bool {
        let is_root_user = rustix::process::geteuid().is_root();
        self.entries.iter().enumerate().all(|(index, planned)| {
            let Some(planned) = planned else { return true };
            planned.is_current && has_same_inode(scan, index, manifest.link_leader(index)) && {
                let status = scan.status(index);
                (status.mode == planned.mode || status.kind == Kind::Symlink)
                    && (status.mtime == planned.mtime || index == ROOT)
                    && (planned.ids == Some((status.owner, status.group)) || !is_root_user)
            }
        })
    }
}

fn has_same_inode(scan: &Scan, first: usize, second: usize) -> bool {
    let get_identity = |index| scan.get(index).map(|entry| entry.status.inode_id);
    get_identity(first) == get_identity(second)
}

fn plan_entry(
    new: &NewEntry,
    existing: Option<&ScannedEntry>,
    is_current: bool,
    sets_owners: bool,
) -> PlannedEntry {
    let attributes = new.attributes;
    let mut planned = PlannedEntry {
        is_current,
        mode: attributes.mode,
        ids: Some((attributes.owner, attributes.group)),
        mtime: attributes.mtime,
        name_count: 1,
    };
    if sets_owners {
        return planned;
    }
    let kind = match new.content {
        NewContent::Directory => Kind::Directory,
        NewContent::File(_) => Kind::File,
        NewContent::Symlink(_) => Kind::Symlink,
        NewContent::Fifo => Kind::Fifo,
    };
    let status = (existing.map(|entry| entry.status)).filter(|status| status.kind == kind);
    planned.ids = status.map(|status| (status.owner, status.group));
    // Set-ID bits stay where they are already, provided that a copy would keep the owner too.
    let user_id = rustix::process::geteuid();
    let keeps_mode = status.is_some_and(|status| {
        is_current
            && status.mode == attributes.mode
            && (user_id.is_root()
                || status.owner == user_id.as_raw()
                || status.link_count == 1
                || kind == Kind::Directory)
    });
    if !keeps_mode {
        planned.mode &= !SET_ID_BITS;
    }
    if let Some(status) = status.filter(|status| kind == Kind::Directory && is_foreign(status)) {
        planned.mode = status.mode;
    }
    planned
}
