//! Reads the status and the digest of each path in a tree, in parallel.

use std::ops::Range;

use super::chunks::{Chunk, ChunkReader, is_unmodified};
use super::digest::FileDigester;
use super::root::{OpenParent, TreeRoot};
use crate::concurrency::{Queue, Workers};
use crate::error::{ErrorKind, Result};
use crate::fs::{Kind, Status};
use crate::hash::digest::Fingerprint;

const MAX_JOB_ENTRY_COUNT: usize = 128;
/// Small trees get small jobs, so that a few large files are hashed in parallel too.
const MIN_JOB_COUNT: usize = 64;

/// What exists at a path.
pub(super) struct ScannedEntry {
    pub(super) status: Status,
    pub(super) content: ScannedContent,
}

#[derive(PartialEq)]
pub(super) enum ScannedContent {
    Directory,
    File(Fingerprint),
    Symlink(Box<[u8]>),
    Fifo,
    /// A device or a socket.
    Unsupported,
}

/// The scanned entries of a tree, by index.
pub(super) struct Scan(Vec<Option<ScannedEntry>>);

impl Scan {
    /// Returns the scan of a tree that does not exist.
    pub(super) fn empty() -> Self {
        Self(Vec::new())
    }

    /// Returns `None` for an entry that does not exist or was not selected.
    pub(super) fn get(&self, index: usize) -> Option<&ScannedEntry> {
        self.0.get(index)?.as_ref()
    }

    pub(super) fn content(&self, index: usize) -> Option<&ScannedContent> {
        self.get(index).map(|entry| &entry.content)
    }

    /// Returns `None` unless the entry is a regular file.
    pub(super) fn fingerprint(&self, index: usize) -> Option<Fingerprint> {
        match self.content(index)? {
            ScannedContent::File(fingerprint) => Some(*fingerprint),
            _ => None,
        }
    }

    pub(super) fn is_directory(&self, index: usize) -> bool {
        self.content(index) == Some(&ScannedContent::Directory)
    }

    /// # Panics
    ///
    /// If the entry does not exist.
    pub(super) fn status(&self, index: usize) -> Status {
        self.get(index).expect("the entry was scanned").status
    }

    /// Fails if the path `index` of `root` has been created or modified since this scan.
    pub(super) fn check_unmodified(
        &self,
        root: &TreeRoot,
        index: usize,
        parent: &mut OpenParent,
    ) -> Result<()> {
        match (self.get(index), root.read_status(index, parent)?) {
            (_, None) => Ok(()),
            (Some(scanned), Some(current)) if is_unmodified(&scanned.status, &current) => Ok(()),
            _ => Err(root.make_error(index, ErrorKind::Changed)),
        }
    }
}

/// Scans the entries whose indexes satisfy `is_selected`.
pub(super) fn scan_tree(
    root: &TreeRoot,
    is_selected: impl Fn(usize) -> bool + Sync,
) -> Result<Scan> {
    scan_and_sample::<()>(root, is_selected, |_, _, _| {}).map(|(scan, _)| scan)
}

/// Like [`scan_tree`], and also returns, in order, what `sample_chunk` appends for each chunk of
/// data and the index of its file.
pub(super) fn scan_and_sample<S: Send>(
    root: &TreeRoot,
    is_selected: impl Fn(usize) -> bool + Sync,
    sample_chunk: impl Fn(usize, &[u8], &mut Vec<S>) + Sync,
) -> Result<(Scan, Vec<S>)> {
    let scan_range = |indexes: Range<usize>| -> Result<_> {
        let mut parent = OpenParent::default();
        let mut samples = Vec::new();
        let mut entries = Vec::with_capacity(indexes.len());
        for index in indexes {
            let on_bytes = |bytes: &[u8]| sample_chunk(index, bytes, &mut samples);
            entries.push(if is_selected(index) {
                scan_entry(root, index, &mut parent, on_bytes)?
            } else {
                None
            });
        }
        Ok((entries, samples))
    };
    let scan_range = &scan_range;
    let entry_count = root.paths.len();
    let job_len = (entry_count / MIN_JOB_COUNT).clamp(1, MAX_JOB_ENTRY_COUNT);
    let jobs = (0..entry_count)
        .step_by(job_len)
        .map(|start| move || scan_range(start..entry_count.min(start + job_len)));
    let mut all_entries = Vec::with_capacity(entry_count);
    let mut all_samples = Vec::new();
    Workers::scope(None, |workers| {
        Queue::new(workers, 1).run_jobs(jobs, |result| {
            result.map(|(entries, samples)| {
                all_entries.extend(entries);
                all_samples.extend(samples);
            })
        })
    })?;
    Ok((Scan(all_entries), all_samples))
}

fn scan_entry(
    root: &TreeRoot,
    index: usize,
    parent: &mut OpenParent,
    mut on_bytes: impl FnMut(&[u8]),
) -> Result<Option<ScannedEntry>> {
    let Some(mut status) = root.read_status(index, parent)? else {
        return Ok(None);
    };
    let content = match status.kind {
        Kind::Directory => ScannedContent::Directory,
        Kind::Fifo => ScannedContent::Fifo,
        Kind::Symlink => {
            let target = root.open_parent(index, parent).and_then(|handle| {
                Ok(rustix::fs::readlinkat(
                    handle,
                    root.paths.name(index),
                    Vec::new(),
                )?)
            });
            let target = target.map_err(|cause| root.make_error(index, cause))?;
            ScannedContent::Symlink(target.into_bytes().into())
        }
        Kind::File => {
            let file;
            (file, status) = root.open_file(index, parent)?;
            let mut digester = FileDigester::new();
            for chunk in ChunkReader::from_file(file, status, &root.buffers) {
                match chunk.map_err(|kind| root.make_error(index, kind))? {
                    Chunk::Zeros(len) => digester.add_zeros(len),
                    Chunk::Bytes(bytes) => {
                        digester.add_bytes(&bytes);
                        on_bytes(&bytes);
                    }
                }
            }
            ScannedContent::File(digester.finish())
        }
        Kind::BlockDevice | Kind::CharacterDevice | Kind::Socket => ScannedContent::Unsupported,
    };
    Ok(Some(ScannedEntry { status, content }))
}
