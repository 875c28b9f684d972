//! The decoded manifest: each path of either tree, with what it was and what it becomes.

use crate::fs::Time;
use crate::tree::digest::ListDigest;
use crate::tree::paths::Paths;

pub(in crate::tree) struct Manifest {
    pub(in crate::tree) paths: Paths,
    /// One for each of `paths`.
    pub(in crate::tree) entries: Vec<Entry>,
    /// For each entry, whether the delta neither changes its content nor reads it.
    pub(in crate::tree) is_independent: Vec<bool>,
    pub(in crate::tree) digests: Digests,
}

/// The digests of three lists of regular files, each in the order of the entries.
#[derive(Default)]
pub(in crate::tree) struct Digests {
    /// The old files that are not independent.
    pub(in crate::tree) old: ListDigest,
    /// The new files that are not independent.
    pub(in crate::tree) new: ListDigest,
    pub(in crate::tree) independent: ListDigest,
}

/// At least one side is present.
pub(in crate::tree) struct Entry {
    pub(in crate::tree) old: Option<OldEntry>,
    pub(in crate::tree) new: Option<NewEntry>,
}

#[derive(PartialEq)]
pub(in crate::tree) enum OldEntry {
    Directory,
    File {
        tag: [u8; 2],
        /// Whether the file is part of the file delta's old data.
        is_basis: bool,
    },
    Symlink(Box<[u8]>),
    Fifo,
}

pub(in crate::tree) struct NewEntry {
    pub(in crate::tree) content: NewContent,
    pub(in crate::tree) attributes: Attributes,
}

#[derive(PartialEq)]
pub(in crate::tree) enum NewContent {
    Directory,
    File(FileSource),
    Symlink(Box<[u8]>),
    Fifo,
}

/// Where the content of a new regular file comes from.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::tree) enum FileSource {
    /// The old file at the same path.
    Kept,
    /// The next `len` bytes of the file delta's new data.
    Payload { len: u64 },
    /// The old file of the entry with this index.
    OldCopy(usize),
    /// The `Payload` file of the earlier entry with this index.
    NewCopy(usize),
    /// Another name of the new file of the earlier entry with this index.
    HardLink(usize),
}

#[derive(Clone, Copy, Default)]
pub(in crate::tree) struct Attributes {
    pub(in crate::tree) mode: u32,
    pub(in crate::tree) owner: u32,
    pub(in crate::tree) group: u32,
    pub(in crate::tree) mtime: Time,
}

/// What a delta does to the type or content at a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    /// Only the new tree has the path.
    Added,
    /// The type, the content or the symlink target differs.
    Changed,
    /// Only the old tree has the path.
    Deleted,
    /// At most the metadata differs.
    Unchanged,
}

/// The number of paths below the root with each [`Change`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ChangeCounts {
    /// See [`Change::Added`].
    pub added: u64,
    /// See [`Change::Changed`].
    pub changed: u64,
    /// See [`Change::Deleted`].
    pub deleted: u64,
    /// See [`Change::Unchanged`].
    pub unchanged: u64,
}

impl FileSource {
    pub(in crate::tree) fn payload_len(self) -> Option<u64> {
        match self {
            Self::Payload { len } => Some(len),
            _ => None,
        }
    }

    pub(in crate::tree) fn referenced_entry(self) -> Option<usize> {
        match self {
            Self::OldCopy(index) | Self::NewCopy(index) | Self::HardLink(index) => Some(index),
            Self::Kept | Self::Payload { .. } => None,
        }
    }
}

impl Entry {
    pub(in crate::tree) fn new_content(&self) -> Option<&NewContent> {
        self.new.as_ref().map(|new| &new.content)
    }

    /// Returns `None` unless the new entry is a regular file.
    pub(in crate::tree) fn source(&self) -> Option<FileSource> {
        match self.new_content()? {
            NewContent::File(source) => Some(*source),
            _ => None,
        }
    }

    /// Returns `None` unless the old entry is a regular file.
    pub(in crate::tree) fn old_tag(&self) -> Option<[u8; 2]> {
        match self.old {
            Some(OldEntry::File { tag, .. }) => Some(tag),
            _ => None,
        }
    }

    pub(in crate::tree) fn is_basis(&self) -> bool {
        matches!(self.old, Some(OldEntry::File { is_basis: true, .. }))
    }

    pub(in crate::tree) fn add_to_basis(&mut self) {
        if let Some(OldEntry::File { is_basis, .. }) = &mut self.old {
            *is_basis = true;
        }
    }

    pub(in crate::tree) fn is_payload(&self) -> bool {
        matches!(self.source(), Some(FileSource::Payload { .. }))
    }

    pub(in crate::tree) fn is_new_directory(&self) -> bool {
        self.new_content() == Some(&NewContent::Directory)
    }

    /// Returns true if both sides have the same type and content, not counting hard links.
    fn is_kept(&self) -> bool {
        match (&self.old, self.new_content()) {
            (Some(OldEntry::Symlink(old)), Some(NewContent::Symlink(new))) => old == new,
            (Some(OldEntry::Directory), Some(NewContent::Directory))
            | (Some(OldEntry::Fifo), Some(NewContent::Fifo))
            | (_, Some(NewContent::File(FileSource::Kept))) => true,
            _ => false,
        }
    }
}

impl Manifest {
    /// The indexes in `entries` must be valid. The digests are left empty.
    pub(in crate::tree) fn new(paths: Paths, entries: Vec<Entry>) -> Self {
        let mut is_independent: Vec<bool> = entries
            .iter()
            .map(|entry| entry.is_kept() && !entry.is_basis() && !entry.is_new_directory())
            .collect();
        for index in entries
            .iter()
            .filter_map(|entry| entry.source()?.referenced_entry())
        {
            is_independent[index] = false;
        }
        Self {
            paths,
            entries,
            is_independent,
            digests: Digests::default(),
        }
    }

    /// Iterates over the indexes of the entries for which `predicate` holds.
    pub(in crate::tree) fn find_entries(
        &self,
        predicate: impl Fn(&Entry) -> bool + Clone,
    ) -> impl Iterator<Item = usize> + Clone {
        (0..self.entries.len()).filter(move |&index| predicate(&self.entries[index]))
    }

    /// Iterates over the files of [`Digests::old`].
    pub(in crate::tree) fn required_old_files(&self) -> impl Iterator<Item = usize> + Clone {
        self.find_entries(|entry| entry.old_tag().is_some())
            .filter(|&index| !self.is_independent[index])
    }

    /// Iterates over the files of [`Digests::new`].
    pub(in crate::tree) fn dependent_new_files(&self) -> impl Iterator<Item = usize> {
        self.find_entries(|entry| entry.source().is_some())
            .filter(|&index| !self.is_independent[index])
    }

    /// Iterates over the files of [`Digests::independent`].
    pub(in crate::tree) fn independent_files(&self) -> impl Iterator<Item = usize> {
        self.find_entries(|entry| entry.source().is_some())
            .filter(|&index| self.is_independent[index])
    }

    /// Iterates over the index and length of each file in the file delta's new data.
    pub(in crate::tree) fn payload_files(&self) -> impl Iterator<Item = (usize, u64)> {
        let sources = self.entries.iter().map(Entry::source).enumerate();
        sources.filter_map(|(index, source)| Some((index, source?.payload_len()?)))
    }

    /// The length of the file delta's new data.
    pub(in crate::tree) fn payload_len(&self) -> u64 {
        self.payload_files().map(|(_, len)| len).sum()
    }

    /// The index of the first name of the new inode of the entry `index`.
    pub(in crate::tree) fn link_leader(&self, index: usize) -> usize {
        match self.entries[index].source() {
            Some(FileSource::HardLink(leader)) => leader,
            _ => index,
        }
    }

    pub(in crate::tree) fn classify_change(&self, index: usize) -> Change {
        let entry = &self.entries[index];
        let leader = &self.entries[self.link_leader(index)];
        match (&entry.old, &entry.new) {
            (None, _) => Change::Added,
            (_, None) => Change::Deleted,
            _ if leader.is_kept() && leader.old_tag() == entry.old_tag() => Change::Unchanged,
            _ => Change::Changed,
        }
    }

    pub(in crate::tree) fn count_changes(&self) -> ChangeCounts {
        let mut counts = ChangeCounts::default();
        for index in 1..self.entries.len() {
            *match self.classify_change(index) {
                Change::Added => &mut counts.added,
                Change::Changed => &mut counts.changed,
                Change::Deleted => &mut counts.deleted,
                Change::Unchanged => &mut counts.unchanged,
            } += 1;
        }
        counts
    }
}
