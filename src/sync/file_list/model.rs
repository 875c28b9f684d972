//! The in-memory model of the file list, in which the sender describes the sources.
//!
//! The list contains single names, never paths. Directories are in depth-first order: a directory's
//! batches, and then the batches of each subdirectory that they name.
//!
//! These types are not an encoding. The native protocol and the mirror's manifest each define their
//! own.

use std::cmp::Ordering;

use crate::fs::{InodeId, Kind, Time, Xattr};
use crate::sync::event::{Action, Differences, Item};
use crate::sync::line_reader::MAX_PATH_LEN;

/// The limit on the memory cost of the chunks that the receiver has not acknowledged. It bounds the
/// memory of both sides, and may be exceeded only by one [`FileListChunk`].
pub(in crate::sync) const MAX_IN_FLIGHT_COST: u64 = 80 << 10;
/// The approximate size of an entry without extras, which is the unit of memory cost.
const BYTES_PER_COST_UNIT: usize = 192;
/// The bytes that [`ExtraMetadata`] counts as, in addition to its variable-length fields.
const EXTRAS_OVERHEAD_BYTES: usize = 112;
/// The bytes that an extended attribute counts as, in addition to its name and value.
const XATTR_OVERHEAD_BYTES: usize = 64;
/// The maximum number of entries in all the [`ProtectedSources`]s of a session.
pub(in crate::sync) const MAX_SOURCE_COUNT: usize = 1 << 24;
/// The ID of an owner or group that is not preserved.
pub(in crate::sync) const NO_ID: u32 = u32::MAX;

/// The parts of a file list, in the order in which a sender emits them.
pub(in crate::sync) enum FileListPart {
    Sources(ProtectedSources),
    Chunk(FileListChunk),
    /// The end of one pass over the sources.
    End,
}

/// The sources that the receiver must not delete or overwrite.
#[derive(Default)]
pub(in crate::sync) struct ProtectedSources {
    /// If both sides are on the same machine: the named sources, and the targets of followed
    /// symlinks.
    pub(in crate::sync) identities: Vec<InodeId>,
    /// If the sync may delete: the named directories, and the bases of the named paths.
    pub(in crate::sync) directories: Vec<SourceDirectory>,
}

/// Returns the pseudo-identity, for [`ProtectedSources::identities`], of one hard link of a file:
/// the entry `name` in the directory `parent`.
pub(in crate::sync) fn compute_entry_identity(parent: InodeId, name: &[u8]) -> InodeId {
    let hash = blake3::hash(&[&parent.inode.to_le_bytes(), name].concat());
    let hash = hash
        .as_bytes()
        .first_chunk()
        .expect("a BLAKE3 hash has 32 bytes");
    InodeId {
        device: !parent.device,
        inode: u64::from_le_bytes(*hash),
    }
}

/// The properties of a source directory that are the same through any mount.
#[derive(Clone, Copy)]
pub(in crate::sync) struct SourceDirectory {
    pub(in crate::sync) modified_seconds: i64,
    /// Whether both sides are on the same machine, and the directory is on a local file system.
    pub(in crate::sync) is_local: bool,
}

/// Batches that are sent and acknowledged together.
#[derive(Default)]
pub(crate) struct FileListChunk {
    /// The names of the user and group IDs that first occur in this chunk.
    pub(in crate::sync) id_names: Vec<IdName>,
    pub(in crate::sync) batches: Vec<Batch>,
}

pub(in crate::sync) struct IdName {
    pub(in crate::sync) is_group: bool,
    pub(in crate::sync) id: u32,
    pub(in crate::sync) name: Vec<u8>,
}

/// A part of one directory's entries.
#[derive(Default)]
pub(in crate::sync) struct Batch {
    /// Present in a directory's first batch.
    pub(in crate::sync) header: Option<DirectoryHeader>,
    /// The entries that are not directories, sorted by name. They are numbered consecutively
    /// through the whole file list.
    pub(in crate::sync) entries: Vec<Entry>,
    /// Sorted. All names in a batch sort after those in the directory's previous batch.
    pub(in crate::sync) subdirectories: Vec<Box<[u8]>>,
    /// One for each of `subdirectories` if the consumer is rsync's protocol, which describes a
    /// directory in its parent's list. Otherwise empty.
    pub(in crate::sync) subdirectory_previews: Vec<DirectoryPreview>,
    /// Whether an entry could not be listed since the previous batch.
    pub(in crate::sync) has_errors: bool,
    pub(in crate::sync) is_last: bool,
}

/// What is known about a directory when its parent is listed.
pub(in crate::sync) struct DirectoryPreview {
    pub(in crate::sync) metadata: Metadata,
    /// Whether all of its entries are to be listed.
    pub(in crate::sync) is_scanned: bool,
    /// Whether it is only a parent of a source path, with or without `--no-implied-dirs`.
    pub(in crate::sync) is_implied: bool,
}

#[derive(Default)]
pub(in crate::sync) struct DirectoryHeader {
    /// `None` if the root is only the parent of the source paths and is not itself transferred, or
    /// if the directory vanished.
    pub(in crate::sync) metadata: Option<Metadata>,
    /// Whether the batches list all of the directory's entries, so that any other may be deleted.
    pub(in crate::sync) is_complete: bool,
    /// If both sides are on the same machine: the source directories that it is read from.
    pub(in crate::sync) source_identities: Vec<InodeId>,
    /// Whether the directory is only a parent of a source path, under `--no-implied-dirs`. Its
    /// `metadata` is then neither applied nor reported.
    pub(in crate::sync) is_implied: bool,
}

#[derive(Clone)]
pub(in crate::sync) struct Entry {
    pub(in crate::sync) name: Box<[u8]>,
    pub(in crate::sync) metadata: Metadata,
}

#[derive(Clone)]
pub(in crate::sync) struct Metadata {
    pub(in crate::sync) len: u64,
    pub(in crate::sync) kind: Kind,
    pub(in crate::sync) mode: u32,
    pub(in crate::sync) owner: u32,
    pub(in crate::sync) group: u32,
    pub(in crate::sync) modified: Time,
    pub(in crate::sync) is_sparse: bool,
    pub(in crate::sync) extras: Option<Box<ExtraMetadata>>,
}

/// The names of one file with several hard links.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct HardLinkGroup {
    /// Equal for all names of the file, and unique in the file list.
    pub(crate) id: u64,
    pub(crate) link_count: u32,
}

/// The metadata that few entries have.
#[derive(Clone, Default, PartialEq)]
pub(in crate::sync) struct ExtraMetadata {
    pub(in crate::sync) symlink_target: Vec<u8>,
    pub(in crate::sync) device: (u32, u32),
    pub(in crate::sync) hard_link_group: Option<HardLinkGroup>,
    /// The extended attributes, including ACLs, sorted by name.
    pub(in crate::sync) attributes: Vec<Xattr>,
    /// The parent directory, with `--remove-source-files` if both sides are on the same machine.
    pub(in crate::sync) parent: Option<InodeId>,
    /// The access time, with `-U`.
    pub(in crate::sync) accessed: Option<Time>,
    /// With `--delete-missing-args`: the named source does not exist, and the entry, which is an
    /// empty regular file, only requests the deletion of its name.
    pub(in crate::sync) is_missing: bool,
}

impl Metadata {
    /// Returns the metadata that requests the deletion of a missing source's name.
    pub(in crate::sync) fn missing() -> Self {
        Self {
            len: 0,
            kind: Kind::File,
            mode: 0,
            owner: 0,
            group: 0,
            modified: Time::default(),
            is_sparse: false,
            extras: Some(Box::new(ExtraMetadata {
                is_missing: true,
                ..ExtraMetadata::default()
            })),
        }
    }

    pub(in crate::sync) fn extras(&self) -> &ExtraMetadata {
        static EMPTY: ExtraMetadata = ExtraMetadata {
            symlink_target: Vec::new(),
            device: (0, 0),
            hard_link_group: None,
            attributes: Vec::new(),
            parent: None,
            accessed: None,
            is_missing: false,
        };
        self.extras.as_deref().unwrap_or(&EMPTY)
    }

    pub(in crate::sync) fn to_item(
        &self,
        path: Vec<u8>,
        action: Action,
        differences: Differences,
    ) -> Item {
        let to_optional_id = |id| (id != NO_ID).then_some(id);
        let target = &self.extras().symlink_target;
        let target = (!target.is_empty()).then(|| target.clone());
        let Self {
            kind,
            len,
            mode,
            modified,
            ..
        } = *self;
        Item {
            path,
            kind,
            action,
            differences,
            target,
            len,
            literal: 0,
            mode,
            owner: to_optional_id(self.owner),
            group: to_optional_id(self.group),
            modified,
            checksum: None,
        }
    }

    pub(in crate::sync) fn memory_cost(&self, name: &[u8]) -> u64 {
        let extras_bytes = self.extras.as_ref().map_or(0, |extras| {
            let xattr_sizes = extras
                .attributes
                .iter()
                .map(|xattr| XATTR_OVERHEAD_BYTES + xattr.name.len() + xattr.value.len());
            EXTRAS_OVERHEAD_BYTES + extras.symlink_target.len() + xattr_sizes.sum::<usize>()
        });
        compute_item_cost(name.len() + extras_bytes)
    }

    pub(in crate::sync) fn is_valid(&self) -> bool {
        let target = &self.extras().symlink_target;
        self.len <= i64::MAX as u64
            && self.mode <= 0o7777
            && self.modified.nanos < 1_000_000_000
            && target.len() <= MAX_PATH_LEN
            && self
                .extras()
                .attributes
                .is_sorted_by(|first, second| first.name < second.name)
    }
}

impl Batch {
    pub(in crate::sync) fn memory_cost(&self) -> u64 {
        let header_cost = self.header.as_ref().map_or(0, |header| {
            let identity_bytes = header.source_identities.len() * size_of::<InodeId>();
            let metadata_cost = header
                .metadata
                .as_ref()
                .map_or(0, |metadata| metadata.memory_cost(b""));
            metadata_cost + (identity_bytes / BYTES_PER_COST_UNIT) as u64
        });
        let entry_costs = self
            .entries
            .iter()
            .map(|entry| entry.metadata.memory_cost(&entry.name));
        let subdirectory_costs = self
            .subdirectories
            .iter()
            .map(|name| compute_item_cost(name.len()));
        let preview_costs = self
            .subdirectory_previews
            .iter()
            .map(|preview| preview.metadata.memory_cost(b"") - 1);
        1 + header_cost
            + entry_costs
                .chain(subdirectory_costs)
                .chain(preview_costs)
                .sum::<u64>()
    }

    /// Returns true if an entry or a subdirectory is called `name`.
    pub(in crate::sync) fn contains_name(&self, name: &[u8]) -> bool {
        self.entries
            .binary_search_by(|entry| (*entry.name).cmp(name))
            .is_ok()
            || self
                .subdirectories
                .binary_search_by(|other| (**other).cmp(name))
                .is_ok()
    }

    /// Returns the names of the entries, and then those of the subdirectories.
    pub(in crate::sync) fn names(&self) -> impl Iterator<Item = &[u8]> + Clone {
        let entry_names = self.entries.iter().map(|entry| &*entry.name);
        entry_names.chain(self.subdirectories.iter().map(|name| &**name))
    }

    pub(in crate::sync) fn last_name(&self) -> Option<&[u8]> {
        self.entries
            .last()
            .map(|entry| &*entry.name)
            .max(self.subdirectories.last().map(|name| &**name))
    }
}

impl FileListChunk {
    pub(in crate::sync) fn memory_cost(&self) -> u64 {
        let id_name_costs = self
            .id_names
            .iter()
            .map(|id_name| compute_item_cost(id_name.name.len()));
        self.batches
            .iter()
            .map(Batch::memory_cost)
            .chain(id_name_costs)
            .sum()
    }
}

/// Returns the memory cost of an item with `variable_bytes` of names and other variable-length
/// data.
fn compute_item_cost(variable_bytes: usize) -> u64 {
    1 + (variable_bytes / BYTES_PER_COST_UNIT) as u64
}

/// Compares two subdirectory names in visit order. As in rsync, that is the order of their paths.
pub(in crate::sync) fn compare_visit_order(first: &[u8], second: &[u8]) -> Ordering {
    first.iter().chain(b"/").cmp(second.iter().chain(b"/"))
}
