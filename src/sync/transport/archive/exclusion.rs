//! Removes the entries that filter rules exclude from a stored file list.

use super::walker::FileListWalker;
use crate::fs::join_path;
use crate::sync::error::Error;
use crate::sync::file_list::FileListChunk;
use crate::sync::filter::{Filter, PathKind, Side};
use crate::sync::options::Options;
use crate::sync::rules::Rules;

/// Each chunk of a file list must be passed to [`remove_excluded`](Self::remove_excluded), in order.
pub(crate) struct ExclusionFilter {
    filter: Filter,
    walker: FileListWalker,
    /// The path of the last excluded directory, with a final slash.
    excluded_prefix: Option<Vec<u8>>,
}

impl ExclusionFilter {
    pub(crate) fn new(rules: &Rules) -> Self {
        let options = Options {
            rules: rules.clone(),
            ..Options::default()
        };
        Self {
            filter: Filter::new(&options, Side::Sender),
            walker: FileListWalker::new(),
            excluded_prefix: None,
        }
    }

    /// Returns true if the rules exclude a directory at `path`, which is relative to the root.
    pub(crate) fn excludes_directory(&self, path: &[u8]) -> bool {
        self.filter.is_excluded(path, PathKind::Directory)
    }

    /// `files` has one element for each regular file in `chunk`, and the result has those that
    /// remain.
    pub(super) fn remove_excluded<F>(
        &mut self,
        chunk: &mut FileListChunk,
        files: Vec<F>,
    ) -> Result<Vec<F>, Error> {
        let mut files = files.into_iter();
        let mut included_files = Vec::new();
        for mut batch in std::mem::take(&mut chunk.batches) {
            let directory = self.walker.enter_batch(&batch)?;
            let is_in_excluded_tree = self.enter_directory(&directory);
            // The root of a single entry has no metadata. That entry was requested by name.
            let is_single_entry = directory.is_empty()
                && (batch.header.as_ref()).is_some_and(|header| header.metadata.is_none());
            let is_included = |name: &[u8], kind| {
                is_single_entry
                    || !(is_in_excluded_tree
                        || self.filter.is_excluded(&join_path(&directory, name), kind))
            };
            batch.entries.retain(|entry| {
                let file = entry.take_file(&mut files);
                let is_kept = is_included(&entry.name, PathKind::File);
                included_files.extend(file.filter(|_| is_kept));
                is_kept
            });
            (batch.subdirectories).retain(|name| is_included(name, PathKind::Directory));
            if !is_in_excluded_tree {
                chunk.batches.push(batch);
            }
        }
        Ok(included_files)
    }

    /// Returns true if the directory `path`, or one of its ancestors, is excluded.
    fn enter_directory(&mut self, path: &[u8]) -> bool {
        if (self.excluded_prefix.as_ref()).is_some_and(|prefix| path.starts_with(prefix)) {
            return true;
        }
        let is_excluded = !path.is_empty() && self.excludes_directory(path);
        self.excluded_prefix = is_excluded.then(|| [path, b"/"].concat());
        is_excluded
    }
}
