//! Compares a scanned tree with the old and the new tree of a manifest.

use foldhash::HashSet;

use crate::error::{Error, ErrorKind, Result};
use crate::hash::digest::Fingerprint;
use crate::printable::Printable;
use crate::tree::digest::{ListDigest, compute_list_digest, compute_tag};
use crate::tree::manifest::{Entry, FileSource, Manifest, NewContent, OldEntry};
use crate::tree::root::TreeRoot;
use crate::tree::scan::{Scan, ScannedContent};

/// The verified fingerprints of one tree's regular files, by entry index.
pub(super) type Fingerprints = Vec<Option<Fingerprint>>;

#[derive(Clone, Copy)]
pub(super) struct Verifier<'a> {
    pub(super) manifest: &'a Manifest,
    pub(super) root: &'a TreeRoot<'a>,
    pub(super) scan: &'a Scan,
}

impl Verifier<'_> {
    /// Checks the old files that the delta reads, replaces or deletes, and returns them.
    pub(super) fn check_required_files(&self) -> Result<Fingerprints> {
        let required = self.manifest.required_old_files();
        let mismatches = required.clone().filter(|&index| !self.looks_old(index));
        self.report_mismatches(&Vec::from_iter(mismatches))?;
        self.check_list_digest(required.clone(), self.manifest.digests.old)?;
        let mut files = vec![None; self.manifest.entries.len()];
        for index in required {
            files[index] = self.scan.fingerprint(index);
        }
        Ok(files)
    }

    /// Returns the independent entries that are modified or missing, in order.
    pub(super) fn find_modified_entries(&self) -> Result<Vec<usize>> {
        let manifest = self.manifest;
        let modified: Vec<usize> = (0..manifest.entries.len())
            .filter(|&index| manifest.is_independent[index] && !self.looks_old(index))
            .collect();
        if (modified.iter()).all(|&index| manifest.entries[index].source().is_none()) {
            self.check_list_digest(manifest.independent_files(), manifest.digests.independent)?;
        }
        Ok(modified)
    }

    /// Returns true if nothing shows that this is the delta's tree: the delta requires no file, and
    /// all of its independent files are among the sorted entries `modified`.
    pub(super) fn is_unrelated(&self, modified: &[usize]) -> bool {
        self.manifest.required_old_files().next().is_none()
            && (self.manifest.independent_files())
                .all(|index| modified.binary_search(&index).is_ok())
    }

    /// Fails with an error that names the first of the entries `indexes`, if there is one.
    pub(super) fn report_mismatches(&self, indexes: &[usize]) -> Result<()> {
        let Some((&first, others)) = indexes.split_first() else {
            return Ok(());
        };
        let error = self.create_mismatch_error(first);
        Err(match others.len() {
            0 => error,
            count => {
                error.with_detail(format!("other entries that differ or are missing: {count}"))
            }
        })
    }

    /// Returns true if every path has the type and content of the new tree, not counting the
    /// independent entries.
    pub(super) fn has_new_content(&self) -> Result<bool> {
        let manifest = self.manifest;
        let mut deleted_directories = Vec::new();
        for (index, entry) in manifest.entries.iter().enumerate() {
            match (entry.new_content(), self.scan.content(index)) {
                _ if manifest.is_independent[index] => {}
                (None, None) | (Some(NewContent::File(_)), Some(ScannedContent::File(_))) => {}
                (None, Some(ScannedContent::Directory))
                    if entry.old == Some(OldEntry::Directory) =>
                {
                    deleted_directories.push(index);
                }
                (Some(_), Some(content)) if has_new_entry(entry, None, content) => {}
                _ => return Ok(false),
            }
        }
        for index in deleted_directories {
            // A deleted directory stays only for the unknown entries in it.
            if self.root.list_directory(index)?.is_empty() {
                return Ok(false);
            }
        }
        Ok(self.compute_digest(manifest.dependent_new_files()) == manifest.digests.new)
    }

    /// Returns true if every old entry that is not independent is present.
    pub(super) fn has_old_content(&self) -> bool {
        let manifest = self.manifest;
        let mut old_entries = manifest.find_entries(|entry| entry.old.is_some());
        old_entries.all(|index| manifest.is_independent[index] || self.looks_old(index))
            && self.compute_digest(manifest.required_old_files()) == manifest.digests.old
    }

    /// Fails if writing the new tree here would destroy anything that is in neither tree. The
    /// sorted entries `skipped` are not written.
    pub(super) fn check_conflicts(
        &self,
        old_files: &Fingerprints,
        new_files: &Fingerprints,
        skipped: &[usize],
    ) -> Result<()> {
        let paths = &self.manifest.paths;
        // The directories that have to be removed to make room for another type, and their entries.
        let mut replaced_directories = vec![false; paths.len()];
        let mut known_children = HashSet::default();
        for (index, entry) in self.manifest.entries.iter().enumerate() {
            let Some(content) = self.scan.content(index) else {
                continue;
            };
            let is_known = has_old_entry(entry, old_files[index], content)
                || has_new_entry(entry, new_files[index], content);
            if !is_known && skipped.binary_search(&index).is_err() {
                return Err(self.create_mismatch_error(index));
            }
            let is_in_replaced_directory = replaced_directories[paths.parent(index)];
            if is_in_replaced_directory {
                known_children.insert((paths.parent(index), paths.name(index)));
            }
            replaced_directories[index] = is_known
                && self.scan.is_directory(index)
                && (is_in_replaced_directory || entry.new.is_some() && !entry.is_new_directory());
        }
        for index in (0..paths.len()).filter(|&index| replaced_directories[index]) {
            let names = self.root.list_directory(index)?;
            let unknown_names =
                (names.iter()).filter(|name| !known_children.contains(&(index, name)));
            if let Some(name) = unknown_names.min() {
                let error = self.root.make_error(index, ErrorKind::TreeConflict);
                return Err(error.with_detail(format!("it contains \"{}\"", Printable(name))));
            }
        }
        Ok(())
    }

    /// Fails unless each of the files that an in-place patch keeps is still present.
    pub(super) fn check_kept_files(&self, skipped: &[usize]) -> Result<()> {
        let missing = (self.manifest)
            .find_entries(|entry| entry.source() == Some(FileSource::Kept))
            .filter(|index| {
                self.scan.get(*index).is_none() && skipped.binary_search(index).is_err()
            });
        self.report_mismatches(&Vec::from_iter(missing))
    }

    /// Compares the entry `index` with the old tree's. A regular file is compared only by its tag.
    fn looks_old(&self, index: usize) -> bool {
        let entry = &self.manifest.entries[index];
        match self.scan.content(index) {
            Some(ScannedContent::File(file)) => entry.old_tag() == Some(compute_tag(*file)),
            Some(content) => has_old_entry(entry, None, content),
            None => false,
        }
    }

    fn compute_digest(&self, indexes: impl Iterator<Item = usize>) -> ListDigest {
        compute_list_digest(indexes.filter_map(|index| self.scan.fingerprint(index)))
    }

    fn check_list_digest(
        &self,
        indexes: impl Iterator<Item = usize>,
        expected: ListDigest,
    ) -> Result<()> {
        if self.compute_digest(indexes) == expected {
            return Ok(());
        }
        let detail = "a file in it differs, but has the same 16-bit tag as the expected file";
        Err(Error::at(self.root.path, ErrorKind::WrongOldEntry).with_detail(detail.into()))
    }

    fn create_mismatch_error(&self, index: usize) -> Error {
        let kind = match (&self.manifest.entries[index].old, self.scan.get(index)) {
            (None, _) => ErrorKind::TreeConflict,
            (_, None) => ErrorKind::MissingOldEntry,
            _ => ErrorKind::WrongOldEntry,
        };
        self.root.make_error(index, kind)
    }
}

/// `old_file` is the fingerprint of the old side of `entry`, if that is a regular file.
fn has_old_entry(entry: &Entry, old_file: Option<Fingerprint>, content: &ScannedContent) -> bool {
    match (&entry.old, content) {
        (Some(OldEntry::File { .. }), ScannedContent::File(file)) => old_file == Some(*file),
        (Some(OldEntry::Symlink(expected)), ScannedContent::Symlink(target)) => expected == target,
        (Some(OldEntry::Directory), ScannedContent::Directory)
        | (Some(OldEntry::Fifo), ScannedContent::Fifo) => true,
        _ => false,
    }
}

/// `new_file` is the fingerprint of the new side of `entry`, if that is a regular file.
pub(super) fn has_new_entry(
    entry: &Entry,
    new_file: Option<Fingerprint>,
    content: &ScannedContent,
) -> bool {
    match (entry.new_content(), content) {
        (Some(NewContent::File(_)), ScannedContent::File(file)) => new_file == Some(*file),
        (Some(NewContent::Symlink(expected)), ScannedContent::Symlink(target)) => {
            expected == target
        }
        (Some(NewContent::Directory), ScannedContent::Directory)
        | (Some(NewContent::Fifo), ScannedContent::Fifo) => true,
        _ => false,
    }
}
