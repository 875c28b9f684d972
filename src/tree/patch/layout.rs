//! Where the content of each new file is read from while the tree is written.

use foldhash::HashMap;

use super::verify::Fingerprints;
use crate::hash::digest::Fingerprint;
use crate::tree::digest::compute_list_digest;
use crate::tree::manifest::{FileSource, Manifest};

#[derive(Clone, Copy)]
pub(super) enum Location {
    /// The staged file with this index in [`Layout::staged_files`].
    Staged(usize),
    /// The old file of the entry with this index.
    OldFile(usize),
}

pub(super) struct Layout {
    /// By entry index, for each new regular file.
    pub(super) locations: Vec<Option<Location>>,
    /// The files of the file delta's new data, and then those of `old_copies`.
    pub(super) staged_files: Vec<StagedRange>,
    /// The entries whose old files are staged, because an in-place patch may replace them before
    /// their copies are written.
    pub(super) old_copies: Vec<usize>,
}

/// A range of the staged content.
#[derive(Clone, Copy)]
pub(super) struct StagedRange {
    pub(super) offset: u64,
    pub(super) len: u64,
}

impl Layout {
    /// The result of [`compute_new_len`] must be a valid file length.
    pub(super) fn new(manifest: &Manifest, old_files: &Fingerprints, is_in_place: bool) -> Self {
        let mut layout = Self {
            locations: vec![None; manifest.entries.len()],
            staged_files: Vec::new(),
            old_copies: Vec::new(),
        };
        for (index, len) in manifest.payload_files() {
            layout.locations[index] = Some(layout.add_staged_file(len));
        }
        let mut staged_copies = HashMap::default();
        for (index, entry) in manifest.entries.iter().enumerate() {
            layout.locations[index] = match entry.source() {
                None | Some(FileSource::Payload { .. }) => continue,
                Some(FileSource::Kept) => Some(Location::OldFile(index)),
                Some(FileSource::HardLink(other)) => layout.locations[other],
                Some(FileSource::NewCopy(other)) => layout.locations[other],
                Some(FileSource::OldCopy(other)) if is_in_place => {
                    Some(*staged_copies.entry(other).or_insert_with(|| {
                        layout.old_copies.push(other);
                        layout.add_staged_file(old_files[other].map_or(0, |file| file.len))
                    }))
                }
                Some(FileSource::OldCopy(other)) => Some(Location::OldFile(other)),
            };
        }
        layout
    }

    /// Returns the layout of a tree that already has its new content.
    pub(super) fn from_finished_tree(manifest: &Manifest) -> Self {
        let indexes = 0..manifest.entries.len();
        Self {
            locations: indexes
                .map(|index| Some(Location::OldFile(index)))
                .collect(),
            staged_files: Vec::new(),
            old_copies: Vec::new(),
        }
    }

    fn add_staged_file(&mut self, len: u64) -> Location {
        let offset = self.staged_len();
        self.staged_files.push(StagedRange { offset, len });
        Location::Staged(self.staged_files.len() - 1)
    }

    pub(super) fn staged_len(&self) -> u64 {
        (self.staged_files.last()).map_or(0, |last| last.offset + last.len)
    }

    /// Returns the fingerprints of the new tree, given those of the staged files. Returns `None` if
    /// they do not match the manifest's digest.
    pub(super) fn resolve_new_files(
        &self,
        manifest: &Manifest,
        old_files: &Fingerprints,
        staged: &[Fingerprint],
    ) -> Option<Fingerprints> {
        let resolve_location = |location: &Option<Location>| match (*location)? {
            Location::Staged(index) => staged.get(index).copied(),
            Location::OldFile(index) => old_files[index],
        };
        let new_files: Fingerprints = self.locations.iter().map(resolve_location).collect();
        let dependent_files = (manifest.dependent_new_files()).filter_map(|index| new_files[index]);
        (compute_list_digest(dependent_files) == manifest.digests.new).then_some(new_files)
    }
}

/// Returns the total length of the new tree's files, counting hard links once, or `u64::MAX`.
pub(super) fn compute_new_len(manifest: &Manifest, old_files: &Fingerprints) -> u64 {
    let get_old_len = |index: usize| old_files[index].map_or(0, |file| file.len);
    let get_len = |index: usize| match manifest.entries[index].source() {
        None | Some(FileSource::HardLink(_)) => 0,
        Some(FileSource::Kept) => get_old_len(index),
        Some(FileSource::OldCopy(other)) => get_old_len(other),
        Some(FileSource::Payload { len }) => len,
        Some(FileSource::NewCopy(other)) => {
            let source = manifest.entries[other].source();
            source.and_then(FileSource::payload_len).unwrap_or(0)
        }
    };
    (0..manifest.entries.len())
        .map(get_len)
        .fold(0, u64::saturating_add)
}
