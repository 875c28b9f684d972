//! `pull --delete`: restores a tree in passes, so that nothing is deleted unless every file can be
//! restored.
//!
//! 1. Restore without deleting. A file whose name is taken by a directory with entries is *blocked*.
//! 2. If only blocked files have failed, and all of them can be read, replace those directories.
//! 3. Delete the extraneous entries.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::pass::{PassOptions, Removal};
use super::protection::to_inode_id;
use super::source::{AttemptStatus, Blocks, Selection};
use super::tree::{RestoreOutcome, TreeRestorer};
use crate::fs::{InodeId, Kind};
use crate::mirror::error::Result;
use crate::mirror::store::block_list::BlockList;
use crate::sync::archive::{
    ContentChunk, ContentSource, ExclusionFilter, FileListWalker, ListElement, list_elements,
};
use crate::sync::{Event, Problem, Rules};

pub(super) fn roll_back(
    restorer: &mut TreeRestorer,
    mut options: PassOptions,
    listener: &mut (dyn FnMut(Event) + Send),
) -> Result<RestoreOutcome> {
    if options.dry_run {
        restorer.keeps_root_permissions = false;
        options.removal = Removal::Extraneous;
        return restorer.restore(options, listener);
    }
    let mut outcome = restorer.restore(options, listener)?;
    // The later passes would only repeat the first one's notices.
    let ignore_event = &mut drop;
    options.is_content_verified = true;
    if outcome.result.is_ok()
        && !outcome.problems.is_empty()
        && are_only_blocked_files(restorer, &outcome.problems, options.rules)?
    {
        options.removal = Removal::ConflictingDirectories;
        // The dry run finds a protected entry before any of its siblings is deleted.
        let dry_options = PassOptions {
            dry_run: true,
            ..options
        };
        outcome = restorer.restore(dry_options, ignore_event)?;
        if !outcome.is_success() {
            outcome.deleted_count = 0;
            return Ok(outcome);
        }
        outcome = restorer.restore(options, ignore_event)?;
    }
    if !outcome.is_success() {
        return Ok(outcome);
    }
    restorer.keeps_root_permissions = false;
    options.removal = Removal::Extraneous;
    let mut last_outcome = restorer.restore(options, ignore_event)?;
    last_outcome.deleted_count += outcome.deleted_count;
    Ok(last_outcome)
}

/// Returns true if each of `problems` is about a directory that has the name of a readable entry of
/// another type, and that `rules` do not protect.
fn are_only_blocked_files(
    restorer: &mut TreeRestorer,
    problems: &[Problem],
    rules: &Rules,
) -> Result<bool> {
    let directories: Option<HashSet<InodeId>> = problems
        .iter()
        .map(|problem| find_directory(Path::new(OsStr::from_bytes(&problem.path))))
        .collect();
    let Some(directories) = directories else {
        return Ok(false);
    };
    let filter = ExclusionFilter::new(rules);
    let selection = Selection::from_subtree(restorer.subtree);
    restorer.fetcher.run_with_retries(|blocks| {
        let mut unexplained_directories = directories.clone();
        let mut walker = FileListWalker::new();
        let result = restorer
            .source
            .for_each_chunk(blocks, selection, |chunk, files| {
                let elements = list_elements(&mut walker, chunk, files)?.into_iter();
                for entry in elements.filter_map(ListElement::into_entry) {
                    let path = entry.to_path();
                    if entry.kind() != Kind::Directory
                        && let Some(inode) =
                            find_directory(&restorer.destination.join(OsStr::from_bytes(&path)))
                        && directories.contains(&inode)
                        && !filter.excludes_directory(&path)
                        && entry.file.is_none_or(|file| is_readable(blocks, &file))
                    {
                        unexplained_directories.remove(&inode);
                    }
                }
                Ok(())
            });
        match result {
            Ok(()) if !unexplained_directories.is_empty() => (Ok(false), AttemptStatus::Failed),
            result => (result.map(|()| true), AttemptStatus::Final),
        }
    })?
}

/// Returns `None` unless `path` is a directory, and not a symlink to one.
fn find_directory(path: &Path) -> Option<InodeId> {
    let metadata = path.symlink_metadata().ok()?;
    metadata.is_dir().then(|| to_inode_id(&metadata))
}

fn is_readable(blocks: &Blocks, file: &BlockList) -> bool {
    let mut is_readable = false;
    blocks.content().read_files(&[(file, None)], &mut |chunks| {
        let mut chunks = chunks
            .skip_while(|chunk| matches!(chunk, ContentChunk::Bytes(_) | ContentChunk::Zeros(_)));
        is_readable = matches!(chunks.next(), Some(ContentChunk::End));
    });
    is_readable
}
