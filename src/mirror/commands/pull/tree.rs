//! Restores a file or tree to a path, by running sync's receiver with a manifest as its file list.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::pass::PassOptions;
use super::source::{AttemptStatus, Blocks, Fetcher, Selection, VersionSource};
use crate::mirror::error::{Error, ErrorKind, Result};
use crate::mirror::store::block_list::BlockList;
use crate::sync::archive::{FileListSink, Permissions, RestoreOptions, restore_tree};
use crate::sync::{Event, Problem, Summary};

pub(super) struct TreeRestorer<'a> {
    pub(super) source: &'a VersionSource,
    pub(super) fetcher: Fetcher<'a>,
    /// Empty for the whole version.
    pub(super) subtree: &'a Path,
    pub(super) destination: &'a Path,
    pub(super) keeps_root_permissions: bool,
}

/// The result of one run of the receiver.
pub(super) struct RestoreOutcome {
    pub(super) result: Result<Summary>,
    /// They are withheld from the listener until it is known that no other run follows.
    pub(super) problems: Vec<Problem>,
    pub(super) deleted_count: u64,
}

impl RestoreOutcome {
    pub(super) fn is_success(&self) -> bool {
        self.result.is_ok() && self.problems.is_empty()
    }

    /// Passes the problems to `listener`, and returns the result.
    pub(super) fn report(self, listener: &mut dyn FnMut(Event)) -> Result<Summary> {
        for problem in self.problems {
            listener(Event::Problem(problem));
        }
        self.result
    }
}

impl TreeRestorer<'_> {
    /// Passes every event but the problems to `listener`.
    pub(super) fn restore(
        &mut self,
        options: PassOptions,
        listener: &mut (dyn FnMut(Event) + Send),
    ) -> Result<RestoreOutcome> {
        let destination = self.destination;
        let restore_options = RestoreOptions {
            sync: &options.to_sync_options(),
            overwrite: options.overwrite,
            protected_inodes: options.protected_inodes,
        };
        let selection = Selection::from_subtree(self.subtree);
        let send_chunks = |blocks: &Blocks, sink: FileListSink<BlockList>| {
            let mut root_permissions = (self.keeps_root_permissions)
                .then(|| Permissions::read(destination))
                .transpose()
                .map_err(|error| Error::from_io(destination.display(), error))?;
            self.source
                .for_each_chunk(blocks, selection, |mut chunk, files| {
                    if let Some(permissions) = root_permissions.take_if(|_| !chunk.is_empty()) {
                        chunk.keep_root_permissions(permissions);
                    }
                    Ok(sink(chunk, files)?)
                })
        };
        self.fetcher.run_with_retries(|blocks| {
            let mut problems = Vec::new();
            let mut not_found_error = None;
            let result = restore_tree(
                destination.as_os_str().as_bytes(),
                blocks.content(),
                restore_options,
                &mut |event| match event {
                    Event::Problem(problem) => problems.push(problem),
                    _ => listener(event),
                },
                |sink| {
                    let result = send_chunks(blocks, sink);
                    // The conversion to sync's error type loses the kind.
                    not_found_error = result
                        .clone()
                        .err()
                        .filter(|error| error.kind() == ErrorKind::NotFound);
                    Ok(result?)
                },
            );
            // A dry run reads no blocks, and a retry would report its changes twice.
            let status = if problems.is_empty() || options.dry_run {
                AttemptStatus::Final
            } else {
                AttemptStatus::Failed
            };
            let result = result.map_err(|error| not_found_error.unwrap_or_else(|| error.into()));
            let deleted_count = result.as_ref().map_or(0, |summary| summary.deleted.total());
            (
                RestoreOutcome {
                    result,
                    problems,
                    deleted_count,
                },
                status,
            )
        })
    }
}
