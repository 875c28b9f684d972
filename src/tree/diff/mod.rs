//! Computes the delta between two trees.

mod concatenation;
mod listing;
mod pairing;
mod shared_data;

use std::path::{Path, PathBuf};

use self::concatenation::Concatenation;
use self::listing::{Listing, NEW_SIDE, OLD_SIDE};
use self::shared_data::Sampler;
use super::manifest::{ChangeCounts, Entry, encode_manifest};
use super::root::TreeRoot;
use super::scan::{scan_and_sample, scan_tree};
use crate::api::{DeltaStats, DiffOptions, write_file_delta};
use crate::error::{Error, Result};
use crate::format::{Format, SectionKind, write_section};
use crate::fs::Output;

/// The result of [`diff`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DiffSummary {
    /// The number of paths with each kind of change.
    pub changes: ChangeCounts,
    /// The length of the whole delta, and how it describes the content that the old tree lacks.
    pub stats: DeltaStats,
    /// The part of the delta's length that describes names and metadata.
    pub manifest_len: u64,
    /// The devices and sockets in either tree, which a delta does not carry.
    pub skipped_paths: Vec<PathBuf>,
}

/// Writes to `out` a delta that transforms the directory `old` into the directory `new`.
///
/// The delta carries directories, regular files, symlinks and named pipes, with their modes, owners
/// and modification times, and the hard links between regular files. It finds data across files and
/// renames. A tree that changes meanwhile is an error. `out` may be inside either tree, and is then
/// not part of it.
pub fn diff<'a>(
    old: impl AsRef<Path>,
    new: impl AsRef<Path>,
    out: impl Into<Output<'a>>,
    options: &DiffOptions,
) -> Result<DiffSummary> {
    diff_trees(old.as_ref(), new.as_ref(), out.into(), options)
}

fn diff_trees(old: &Path, new: &Path, out: Output, options: &DiffOptions) -> Result<DiffSummary> {
    if options.format != Format::Native {
        return Err(Error::invalid_option(
            "the librsync format cannot describe a directory",
        ));
    }
    let listing = Listing::from_trees([old, new], out.read_metadata().as_ref())?;
    let old_root = TreeRoot::open(old, &listing.paths)?;
    let new_root = TreeRoot::open(new, &listing.paths)?;
    let mut access_infos = listing.read_access_infos(OLD_SIDE, &old_root)?;
    access_infos.extend(listing.read_access_infos(NEW_SIDE, &new_root)?);
    let mut sink = out.open("delta", None, &access_infos)?;

    let sampler = Sampler::new(listing.old_len);
    let (old_scan, samples) = scan_and_sample(
        &old_root,
        |index| listing.has_entry(OLD_SIDE, index),
        |index, bytes, samples| sampler.sample_chunk(index, bytes, samples),
    )?;
    listing.check_scan(OLD_SIDE, &old_root, &old_scan)?;
    let new_scan = scan_tree(&new_root, |index| listing.has_entry(NEW_SIDE, index))?;
    listing.check_scan(NEW_SIDE, &new_root, &new_scan)?;

    let mut entries = pairing::pair_entries(listing.paths.len(), &old_scan, &new_scan);
    let payload = Concatenation::read(&new_root, &new_scan, &entries, Entry::is_payload)?;
    if !payload.as_diff_data().bytes.is_empty() {
        pairing::select_replaced_files(&mut entries, &old_scan, &new_scan);
        sampler.select_files(samples, payload.as_diff_data(), &mut entries, &old_scan);
    }
    let basis = Concatenation::read(&old_root, &old_scan, &entries, Entry::is_basis)?;
    log::debug!(
        "comparing {} bytes of old files with {} bytes of new files",
        basis.as_diff_data().bytes.len(),
        payload.as_diff_data().bytes.len()
    );

    let manifest = pairing::build_manifest(listing.paths, entries, &old_scan, &new_scan);
    let manifest_bytes = encode_manifest(&manifest);
    let level = options.compress_level;
    write_section(&mut sink, SectionKind::Tree, &manifest_bytes, level)?;
    let manifest_len = sink.written_len();
    let (old_data, new_data) = (basis.as_diff_data(), payload.as_diff_data());
    let stats = write_file_delta(old_data, new_data, options, &mut sink)?;
    sink.finish()?;
    Ok(DiffSummary {
        changes: manifest.count_changes(),
        stats,
        manifest_len,
        skipped_paths: listing.skipped_paths,
    })
}
