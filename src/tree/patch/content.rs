//! Produces the verified content of the new files: from the delta, or from a staging file.

use std::fs::File;

use super::basis::open_basis;
use super::layout::{Layout, compute_new_len};
use super::splitter::FileSplitter;
use super::staging::{format_staging_path, hash_content};
use super::verify::{Fingerprints, Verifier};
use crate::api::{PatchLimits, apply_file_delta};
use crate::error::{Error, ErrorKind, Result};
use crate::format::{Decoder, MAX_FILE_LEN};
use crate::fs::OutputFile;
use crate::tree::manifest::StoredManifest;
use crate::tree::root::{OpenParent, TreeRoot};

/// The verified files of the old tree, and what follows from them.
pub(super) struct OldContent {
    pub(super) files: Fingerprints,
    pub(super) layout: Layout,
    pub(super) new_len: u64,
}

impl OldContent {
    /// Adds the independent files of `old`, except for the sorted entries `skipped`, to the
    /// `required_files`. Fails if the new tree would exceed `max_size`.
    pub(super) fn new(
        old: Verifier,
        required_files: Fingerprints,
        skipped: &[usize],
        is_in_place: bool,
        max_size: Option<u64>,
    ) -> Result<Self, ErrorKind> {
        let mut files = required_files;
        for index in old.manifest.independent_files() {
            if skipped.binary_search(&index).is_err() {
                files[index] = old.scan.fingerprint(index);
            }
        }
        let new_len = compute_new_len(old.manifest, &files);
        let limit = max_size.map_or(MAX_FILE_LEN, |size| size.min(MAX_FILE_LEN));
        if new_len > limit {
            return Err(ErrorKind::TooLarge { limit });
        }
        Ok(Self {
            layout: Layout::new(old.manifest, &files, is_in_place),
            files,
            new_len,
        })
    }

    /// Computes the staged content, and appends it to `output`. Returns the new tree's files.
    pub(super) fn build_new_files(
        &self,
        old: Verifier,
        stored: &StoredManifest,
        decoder: Decoder,
        output: Option<(&TreeRoot, &mut OutputFile)>,
    ) -> Result<Fingerprints> {
        let manifest = old.manifest;
        let name = format_staging_path(output.as_ref().map_or(old.root, |(root, _)| root));
        let output_file = output.map(|(_, file)| file);
        let mut splitter = FileSplitter::new(&self.layout.staged_files, output_file, &name);
        let basis = open_basis(manifest, old.root, old.scan);
        let limits = PatchLimits::from_len(manifest.payload_len());
        let stats = apply_file_delta(&basis, decoder, &mut splitter, limits)
            .map_err(|error| explain_error(error, old, stored))?;
        stored.check_payload_len(stats.tally.new_len())?;
        let mut parent = OpenParent::default();
        for &index in &self.layout.old_copies {
            for chunk in old
                .root
                .read_file(index, old.scan.status(index), &mut parent)?
            {
                splitter.write_chunk(chunk.map_err(|kind| old.root.make_error(index, kind))?)?;
            }
        }
        let new_files = (self.layout).resolve_new_files(manifest, &self.files, &splitter.finish());
        new_files.ok_or_else(|| stored.create_content_error(format_args!("their digest differs")))
    }

    /// Returns the new tree's files, or `None` if the content of `staging` is corrupt.
    pub(super) fn read_new_files(
        &self,
        old: Verifier,
        staging: &File,
    ) -> Result<Option<Fingerprints>> {
        let staged = hash_content(staging, old.root, old.manifest, &self.layout)?;
        Ok((self.layout).resolve_new_files(old.manifest, &self.files, &staged))
    }
}

/// The old files are verified, so if the file delta does not fit them, then either one has changed
/// since or the delta contradicts its manifest.
fn explain_error(error: Error, old: Verifier, stored: &StoredManifest) -> Error {
    if !matches!(
        error.kind(),
        ErrorKind::WrongOldFile | ErrorKind::OldFileTooShort { .. } | ErrorKind::TooLarge { .. }
    ) {
        return error;
    }
    let mut parent = OpenParent::default();
    let mut required_files = old.manifest.required_old_files();
    match required_files
        .try_for_each(|index| old.scan.check_unmodified(old.root, index, &mut parent))
    {
        Ok(()) => stored.create_content_error(format_args!("{}", error.kind())),
        Err(changed_error) => changed_error,
    }
}
