//! The staging file, which holds all that is needed to finish a patch once old files are replaced.
//!
//! It consists of [`MAGIC`], the ID of the delta, the fingerprint of each required old file, and
//! the content that a [`Layout`] describes. It gets its name only when it is complete, and is
//! verified against the manifest's digests before it is used again.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use rustix::fs::{AtFlags, unlinkat};

use super::access::WriteAccess;
use super::layout::Layout;
use super::splitter::FileSplitter;
use super::verify::Fingerprints;
use crate::error::{Error, ErrorKind, Result};
use crate::fs::{OutputFile, StagedFile};
use crate::hash::digest::Fingerprint;
use crate::tree::chunks::ChunkReader;
use crate::tree::digest::{
    ENCODED_FINGERPRINT_LEN, compute_list_digest, decode_fingerprint, encode_fingerprint,
};
use crate::tree::manifest::{Manifest, StoredManifest};
use crate::tree::paths::{ROOT, STAGING_NAME};
use crate::tree::root::TreeRoot;

const MAGIC: &[u8; 8] = b"\x89RSTAGE1";
const HEADER_LEN: usize = MAGIC.len() + 32;

pub(super) fn format_staging_path(root: &TreeRoot) -> PathBuf {
    root.path.join(OsStr::from_bytes(STAGING_NAME))
}

fn wrap_error(root: &TreeRoot, kind: impl Into<ErrorKind>) -> Error {
    Error::at(&format_staging_path(root), kind)
}

/// A staging file that has no name yet. Dropping it leaves the tree as it was.
pub(super) struct PendingStaging {
    staged: StagedFile,
    _write_access: WriteAccess,
}

impl PendingStaging {
    /// Creates the file, and writes everything before the content.
    pub(super) fn create(
        root: &TreeRoot,
        stored: &StoredManifest,
        old_files: &Fingerprints,
    ) -> Result<Self> {
        let mut header = [&MAGIC[..], &stored.id].concat();
        let required_files = stored.manifest.required_old_files();
        header.extend(
            required_files
                .filter_map(|index| old_files[index])
                .flat_map(encode_fingerprint),
        );
        let write_access = WriteAccess::acquire(&root.handle);
        let create_file = || -> io::Result<StagedFile> {
            let directory = root.handle.as_fd().try_clone_to_owned()?;
            let name = OsStr::from_bytes(STAGING_NAME).to_owned();
            let mut staged = StagedFile::create_in(directory, name, 0o600)?;
            staged.file.set_sparse(true);
            staged.file.write_bytes(&header)?;
            Ok(staged)
        };
        Ok(Self {
            staged: create_file().map_err(|cause| wrap_error(root, cause))?,
            _write_access: write_access,
        })
    }

    pub(super) fn as_output(&mut self) -> &mut OutputFile {
        &mut self.staged.file
    }

    /// Gives the file its name, and opens it for reading.
    pub(super) fn publish(mut self, root: &TreeRoot, replace: bool, fsync: bool) -> Result<File> {
        (self.staged.file.finish()).map_err(|cause| wrap_error(root, cause))?;
        (self.staged.publish(replace, fsync)).map_err(|kind| wrap_error(root, kind))?;
        open_file(root).map_err(|cause| wrap_error(root, cause))
    }
}

fn open_file(root: &TreeRoot) -> io::Result<File> {
    Ok(root.directory(ROOT).open_file(STAGING_NAME, false)?.0)
}

/// Opens the staging file of an interrupted patch, after its header. Fails if the patch had another
/// delta.
pub(super) fn find_staging(root: &TreeRoot, stored: &StoredManifest) -> Result<Option<File>> {
    let file = match open_file(root) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(None),
        result => result.map_err(|cause| wrap_error(root, cause))?,
    };
    let mut header = Vec::new();
    ((&file).take(HEADER_LEN as u64).read_to_end(&mut header))
        .map_err(|cause| wrap_error(root, cause))?;
    if header.strip_prefix(MAGIC) != Some(&stored.id) {
        return Err(wrap_error(root, ErrorKind::UnfinishedPatch));
    }
    Ok(Some(file))
}

/// Reads the required old files from the result of [`find_staging`]. Returns `None` if they are
/// corrupt.
pub(super) fn read_old_files(file: &File, manifest: &Manifest) -> Option<Fingerprints> {
    let mut reader = BufReader::new(file);
    let mut old_files = vec![None; manifest.entries.len()];
    for index in manifest.required_old_files() {
        let mut bytes = [0; ENCODED_FINGERPRINT_LEN];
        reader.read_exact(&mut bytes).ok()?;
        old_files[index] = Some(decode_fingerprint(bytes));
    }
    let digest = compute_list_digest(old_files.iter().flatten().copied());
    (digest == manifest.digests.old).then_some(old_files)
}

/// The offset of the content in the staging file.
pub(super) fn compute_content_offset(manifest: &Manifest) -> u64 {
    (HEADER_LEN + manifest.required_old_files().count() * ENCODED_FINGERPRINT_LEN) as u64
}

/// Returns the fingerprints of the files in the staging file `file`, or none if it has the wrong
/// length.
pub(super) fn hash_content(
    file: &File,
    root: &TreeRoot,
    manifest: &Manifest,
    layout: &Layout,
) -> Result<Vec<Fingerprint>> {
    let start = compute_content_offset(manifest);
    let end = start + layout.staged_len();
    let metadata = file.metadata().map_err(|cause| wrap_error(root, cause))?;
    if metadata.len() != end {
        return Ok(Vec::new());
    }
    let mut splitter = FileSplitter::new(&layout.staged_files, None, root.path);
    for chunk in ChunkReader::from_range(file, start..end, &root.buffers) {
        splitter.write_chunk(chunk.map_err(|kind| wrap_error(root, kind))?)?;
    }
    Ok(splitter.finish())
}

pub(super) fn remove_staging(root: &TreeRoot) -> Result<()> {
    let _write_access = WriteAccess::acquire(&root.handle);
    unlinkat(&root.handle, STAGING_NAME, AtFlags::empty()).map_err(|cause| wrap_error(root, cause))
}
