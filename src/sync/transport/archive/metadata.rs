//! Adjusts the metadata in a file list chunk: to what was read when archiving, and to what a
//! restore may set.

use std::io;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::metadata_reader::FileMetadata;
use crate::fs::{ACCESS_ACL_XATTR, DirectoryRef, Kind, Node, Status, Time, Xattr};
use crate::sync::file_list::{
    Batch, DirectoryHeader, Entry, FileListChunk, HardLinkGroup, IdName, Metadata, NO_ID,
};
use crate::sync::xattrs::{is_acl, map_acl_ids};

/// The tag of the entry for the owning group in an ACL.
const OWNING_GROUP_TAG: u8 = 0x04;

/// The result of archiving a listed regular file.
pub(crate) enum FileOutcome {
    Read(FileMetadata),
    /// The content is reused from the previous version.
    Unchanged,
    Failed,
}

/// The mode and ACLs of an existing directory.
pub(crate) struct Permissions {
    mode: u32,
    acls: Vec<Xattr>,
}

impl Permissions {
    pub(crate) fn read(path: &Path) -> io::Result<Self> {
        let handle = DirectoryRef::base(None)
            .resolve_path(path.as_os_str().as_bytes())
            .open()?;
        Ok(Self {
            mode: Status::from_fd(&handle)?.mode,
            acls: Node::Entry(handle.as_fd(), b".").read_xattrs(is_acl)?,
        })
    }
}

impl FileListChunk {
    fn regular_files(&self) -> impl Iterator<Item = &Metadata> {
        let entries = self.batches.iter().flat_map(|batch| &batch.entries);
        entries
            .map(|entry| &entry.metadata)
            .filter(|metadata| metadata.kind == Kind::File)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.batches.is_empty()
    }

    /// The length of each regular file, in order.
    pub(crate) fn file_lens(&self) -> impl Iterator<Item = u64> {
        self.regular_files().map(|file| file.len)
    }

    /// The hard link group of each regular file, in order.
    pub(crate) fn hard_link_groups(&self) -> impl Iterator<Item = Option<HardLinkGroup>> {
        self.regular_files()
            .map(|file| file.extras().hard_link_group)
    }

    /// The whole file list for content that comes from no file. It is restored as a private file of
    /// the restoring user.
    pub(crate) fn from_single_file(name: &[u8], len: u64) -> Self {
        let metadata = Metadata {
            len,
            kind: Kind::File,
            mode: 0o600,
            owner: NO_ID,
            group: NO_ID,
            modified: Time::now(),
            is_sparse: true,
            extras: None,
        };
        let batch = Batch {
            header: Some(DirectoryHeader::default()),
            entries: vec![Entry {
                name: name.into(),
                metadata,
            }],
            is_last: true,
            ..Batch::default()
        };
        Self {
            batches: vec![batch],
            ..Self::default()
        }
    }

    /// Applies one of `outcomes` to each regular file, in order. A failed file is removed.
    pub(crate) fn apply_outcomes(&mut self, mut outcomes: impl Iterator<Item = FileOutcome>) {
        for batch in &mut self.batches {
            batch.entries.retain_mut(|entry| {
                if entry.metadata.kind != Kind::File {
                    return true;
                }
                match outcomes.next() {
                    Some(FileOutcome::Read(metadata)) => metadata.apply_to(&mut entry.metadata),
                    Some(FileOutcome::Unchanged) => {}
                    Some(FileOutcome::Failed) | None => return false,
                }
                true
            });
        }
    }

    /// Makes the root directory keep its owner at the destination, and its existing `permissions`.
    pub(crate) fn keep_root_permissions(&mut self, mut permissions: Permissions) {
        let first_batch = self.batches.first_mut();
        let Some(root) = first_batch.and_then(|batch| batch.header.as_mut()?.metadata.as_mut())
        else {
            return;
        };
        // The receiver maps source IDs by name, so each local ID gets an alias that is not a source
        // ID.
        let mut alias = NO_ID;
        for acl in &mut permissions.acls {
            map_acl_ids(acl, |is_group, id| {
                let name = if is_group {
                    uzers::get_group_by_gid(id).map(|group| group.name().to_owned())
                } else {
                    uzers::get_user_by_uid(id).map(|user| user.name().to_owned())
                };
                let Some(name) = name else { return id };
                alias -= 1;
                self.id_names.push(IdName {
                    is_group,
                    id: alias,
                    name: name.as_bytes().into(),
                });
                alias
            });
        }
        root.mode = permissions.mode;
        root.owner = NO_ID;
        root.group = NO_ID;
        let attributes = &mut root.extras.get_or_insert_default().attributes;
        attributes.retain(|attribute| !is_acl(&attribute.name));
        attributes.append(&mut permissions.acls);
        attributes.sort();
    }

    /// Returns true if any entry or directory has an ACL.
    pub(crate) fn has_acls(&self) -> bool {
        let mut all_metadata = self.batches.iter().flat_map(|batch| {
            let directory = batch.header.iter().flat_map(|header| &header.metadata);
            directory.chain(batch.entries.iter().map(|entry| &entry.metadata))
        });
        all_metadata.any(|metadata| {
            let mut attributes = metadata.extras().attributes.iter();
            attributes.any(|attribute| is_acl(&attribute.name))
        })
    }

    /// Restricts each mode to what its ACL grants, for a system without POSIX ACLs.
    pub(super) fn restrict_modes_to_acls(&mut self) {
        for batch in &mut self.batches {
            let directory = batch
                .header
                .iter_mut()
                .flat_map(|header| &mut header.metadata);
            let entries = batch.entries.iter_mut().map(|entry| &mut entry.metadata);
            for metadata in directory.chain(entries) {
                metadata.mode = restrict_mode(metadata.mode, &metadata.extras().attributes);
            }
        }
    }
}

/// Limits the group bits of `mode` to the owning group's ACL entry. With an ACL, these bits are its
/// mask, all of which the owning group would get once the ACL is dropped.
fn restrict_mode(mode: u32, attributes: &[Xattr]) -> u32 {
    let Some(acl) = attributes.iter().find(|acl| acl.name == ACCESS_ACL_XATTR) else {
        return mode;
    };
    let (entries, _) = acl.value.get(4..).unwrap_or_default().as_chunks::<8>();
    let group_entry = entries.iter().find(|entry| entry[0] == OWNING_GROUP_TAG);
    let group_bits = group_entry.map_or(0, |entry| u32::from(entry[2] & 7) << 3);
    mode & (!0o070 | group_bits)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn group_bits_are_limited_to_the_acl_group_entry() {
        let encode_entry = |tag, permissions| [tag, 0, permissions, 0, 0, 0, 0, 0];
        // user::rw-, user:0:rw-, group::r--, mask::rw-, other::---
        let entries = [(1, 6), (2, 6), (4, 4), (16, 6), (32, 0)];
        let entries = entries.map(|(tag, permissions)| encode_entry(tag, permissions));
        let acl = Xattr {
            name: ACCESS_ACL_XATTR.into(),
            value: [&[2, 0, 0, 0], entries.as_flattened()].concat(),
        };
        assert_eq!(restrict_mode(0o2660, &[acl]), 0o2640);
        assert_eq!(restrict_mode(0o660, &[]), 0o660);
    }
}
