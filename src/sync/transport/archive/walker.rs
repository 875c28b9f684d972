//! Validates a stored file list, and reconstructs the paths of its entries.

use crate::fs::{Kind, join_path};
use crate::sync::error::Error;
use crate::sync::event::{Action, Differences, Item};
use crate::sync::file_list::{
    Batch, DirectoryHeader, Entry, FileListChunk, FileListCursor, Metadata,
};

impl Entry {
    /// Takes the next of `files` if this is a regular file.
    pub(super) fn take_file<F>(&self, files: &mut impl Iterator<Item = F>) -> Option<F> {
        (self.metadata.kind == Kind::File).then(|| files.next())?
    }
}

/// Each chunk of a file list must be passed to exactly one method, in order.
pub(crate) struct FileListWalker {
    cursor: FileListCursor,
    /// The path of each directory that is entered and not complete.
    directory_paths: Vec<Vec<u8>>,
    has_found_subtree: bool,
}

impl FileListWalker {
    pub(crate) fn new() -> Self {
        Self {
            cursor: FileListCursor::new(),
            directory_paths: Vec::new(),
            has_found_subtree: false,
        }
    }

    /// Returns true if the chunks so far form a complete file list.
    pub(crate) fn is_finished(&self) -> bool {
        self.cursor.is_finished()
    }

    /// Returns true if [`select_subtree`](Self::select_subtree) has selected anything.
    pub(crate) fn has_found_subtree(&self) -> bool {
        self.has_found_subtree
    }

    /// Validates `batch`, and returns the path of its directory.
    pub(super) fn enter_batch(&mut self, batch: &Batch) -> Result<Vec<u8>, Error> {
        let step = self.cursor.advance(batch)?;
        let paths = &mut self.directory_paths;
        if let Some(name) = step.entered_directory {
            paths.push(join_path(paths.last().map_or(&[], Vec::as_slice), &name));
        }
        let path = paths.last().cloned().unwrap_or_default();
        paths.truncate(paths.len() - step.completed_count);
        Ok(path)
    }

    /// Calls `on_item` for each directory and entry in `chunk`. The root has the path `.`.
    pub(crate) fn for_each_item(
        &mut self,
        chunk: &FileListChunk,
        mut on_item: impl FnMut(Item),
    ) -> Result<(), Error> {
        let mut emit_item = |path: Vec<u8>, metadata: &Metadata| {
            let path = if path.is_empty() { b".".into() } else { path };
            on_item(metadata.to_item(path, Action::Kept, Differences::default()));
        };
        for batch in &chunk.batches {
            let directory_path = self.enter_batch(batch)?;
            if let Some(header) = &batch.header
                && let Some(metadata) = &header.metadata
            {
                emit_item(directory_path.clone(), metadata);
            }
            for entry in &batch.entries {
                emit_item(join_path(&directory_path, &entry.name), &entry.metadata);
            }
        }
        Ok(())
    }

    /// Removes everything outside `subtree_path` from `chunk`. `files` has one element for each
    /// regular file in `chunk`, and the result has those that remain.
    pub(crate) fn select_subtree<F>(
        &mut self,
        chunk: &mut FileListChunk,
        files: Vec<F>,
        subtree_path: &[u8],
    ) -> Result<Vec<F>, Error> {
        let mut files = files.into_iter();
        let mut selected_files = Vec::new();
        for batch in std::mem::take(&mut chunk.batches) {
            let directory_path = self.enter_batch(&batch)?;
            let is_in_subtree = subtree_path.is_empty()
                || directory_path
                    .strip_prefix(subtree_path)
                    .is_some_and(|suffix| matches!(suffix, [] | [b'/', ..]));
            for entry in &batch.entries {
                let file = entry.take_file(&mut files);
                if is_in_subtree {
                    selected_files.extend(file);
                } else if join_path(&directory_path, &entry.name) == subtree_path {
                    // A single entry is listed as the only entry of a root without metadata.
                    chunk.batches.push(Batch {
                        header: Some(DirectoryHeader::default()),
                        entries: vec![entry.clone()],
                        is_last: true,
                        ..Batch::default()
                    });
                    selected_files.extend(file);
                }
            }
            if is_in_subtree {
                chunk.batches.push(batch);
            }
        }
        self.has_found_subtree |= !chunk.batches.is_empty();
        Ok(selected_files)
    }
}
