//! Buffers the part of the file list that has arrived and is not yet planned.

use std::collections::VecDeque;

use crate::sync::file_list::{Batch, FileListChunk};

pub(super) enum FileListItem {
    Batch(Batch),
    /// `total_cost` is the memory cost of the file list up to here.
    ChunkEnd {
        total_cost: u64,
    },
    /// The end of one pass over the source.
    End,
}

/// What the source consists of, as far as that decides whether the destination path is a directory.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum SourceShape {
    Empty,
    SingleFile,
    SingleEmptyDirectory,
    Other,
}

#[derive(Default)]
pub(super) struct FileListQueue {
    items: VecDeque<FileListItem>,
    total_cost: u64,
    /// The number of [`FileListItem::End`] in `items`.
    end_count: usize,
}

impl FileListQueue {
    pub(super) fn push_chunk(&mut self, chunk: FileListChunk) {
        self.total_cost += chunk.memory_cost();
        self.items
            .extend(chunk.batches.into_iter().map(FileListItem::Batch));
        self.items.push_back(FileListItem::ChunkEnd {
            total_cost: self.total_cost,
        });
    }

    pub(super) fn push_end(&mut self) {
        self.end_count += 1;
        self.items.push_back(FileListItem::End);
    }

    pub(super) fn pop(&mut self) -> Option<FileListItem> {
        let item = self.items.pop_front()?;
        if matches!(item, FileListItem::End) {
            self.end_count -= 1;
        }
        Some(item)
    }

    /// Returns true if the rest of the current pass has arrived.
    pub(super) fn has_end(&self) -> bool {
        self.end_count > 0
    }

    /// Returns `None` until enough of the file list has arrived. Call it before the first `pop`.
    pub(super) fn find_source_shape(&self) -> Option<SourceShape> {
        let mut items =
            (self.items.iter()).filter(|item| !matches!(item, FileListItem::ChunkEnd { .. }));
        let FileListItem::Batch(root) = items.next()? else {
            return Some(SourceShape::Empty);
        };
        // A root without metadata is only the parent of the source paths.
        let is_root_transferred = root
            .header
            .as_ref()
            .is_none_or(|header| header.metadata.is_some());
        if is_root_transferred || !root.is_last {
            return Some(SourceShape::Other);
        }
        let is_empty_directory = |item: &FileListItem| matches!(item, FileListItem::Batch(batch) if batch.is_last && batch.last_name().is_none());
        Some(match (root.entries.len(), root.subdirectories.len()) {
            (0, 0) => SourceShape::Empty,
            (1, 0) => SourceShape::SingleFile,
            (0, 1) if is_empty_directory(items.next()?) => SourceShape::SingleEmptyDirectory,
            _ => SourceShape::Other,
        })
    }
}
