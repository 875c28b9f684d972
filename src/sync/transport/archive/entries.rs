//! Lists and writes a tree as a flat list of entries, for a caller that has its own encoding.

use super::content::{ContentSource, FileListSink};
use super::list::list_with_options;
use super::restore::restore_with_options;
use super::walker::FileListWalker;
use crate::fs::{Kind, Time, join_path};
use crate::sync::error::Error;
use crate::sync::event::{Event, Item};
use crate::sync::file_list::{
    Batch, DirectoryHeader, Entry, ExtraMetadata, FileListChunk, HardLinkGroup, Metadata, NO_ID,
    compare_visit_order,
};
use crate::sync::options::{Check, Options};
use crate::sync::receiver::{ExistingContent, ReceiverPolicy};

const MAX_BATCH_NAME_COUNT: usize = 256;
/// The memory cost at which a chunk is emitted.
const CHUNK_COST: u64 = 512;

/// Calls `on_item` for everything below the directory `path`, and for that directory as `.`.
pub(crate) fn list_items(
    path: &[u8],
    on_event: &(dyn Fn(Event) + Sync),
    mut on_item: impl FnMut(Item),
) -> Result<(), Error> {
    let options = Options {
        numeric_ids: true,
        ..Options::archive()
    };
    let mut walker = FileListWalker::new();
    let contents_path = join_path(path, b".");
    list_with_options(&contents_path, &options, None, on_event, |chunk, _| {
        walker.for_each_item(&chunk, &mut on_item)
    })
}

/// An entry for [`write_entries`]. `F` describes the content of a regular file.
pub(crate) struct FlatEntry<'a, F> {
    pub(crate) name: &'a [u8],
    pub(crate) content: FlatContent<'a, F>,
    pub(crate) mode: u32,
    /// The numeric owner and group. With `None`, the entry gets or keeps the default ones.
    pub(crate) ids: Option<(u32, u32)>,
    pub(crate) mtime: Time,
}

pub(crate) enum FlatContent<'a, F> {
    /// The indexes of the directory's entries, sorted by name.
    Directory(&'a [usize]),
    File {
        file: F,
        len: u64,
        /// The number and the name count of the hard link group.
        link_group: Option<(u64, u32)>,
    },
    Symlink(&'a [u8]),
    Fifo,
}

impl<F> FlatEntry<'_, F> {
    fn to_metadata(&self) -> Metadata {
        let mut extras = ExtraMetadata::default();
        let (kind, len) = match self.content {
            FlatContent::Directory(_) => (Kind::Directory, 0),
            FlatContent::File {
                len, link_group, ..
            } => {
                extras.hard_link_group =
                    link_group.map(|(id, link_count)| HardLinkGroup { id, link_count });
                (Kind::File, len)
            }
            FlatContent::Symlink(target) => {
                extras.symlink_target = target.to_vec();
                (Kind::Symlink, target.len() as u64)
            }
            FlatContent::Fifo => (Kind::Fifo, 0),
        };
        let (owner, group) = self.ids.unwrap_or((NO_ID, NO_ID));
        Metadata {
            len,
            kind,
            mode: self.mode,
            owner,
            group,
            modified: self.mtime,
            is_sparse: kind == Kind::File,
            extras: (extras != ExtraMetadata::default()).then(|| Box::new(extras)),
        }
    }
}

/// Writes a tree into the existing directory `destination`. `get_entry` returns the entry with an
/// index, and index 0 is the root. Other entries of `destination` stay, and so do the extended
/// attributes of the inodes that are not replaced.
pub(crate) fn write_entries<'a, C: ContentSource>(
    destination: &[u8],
    contents: &C,
    fsync: bool,
    omit_directory_times: bool,
    listener: &mut (dyn FnMut(Event) + Send),
    get_entry: impl Fn(usize) -> FlatEntry<'a, C::File> + Send,
) -> Result<(), Error> {
    let options = Options {
        directories: true,
        hard_links: true,
        numeric_ids: true,
        devices: false,
        check: Check::Content,
        no_fsync: !fsync,
        omit_directory_times,
        ..Options::archive()
    };
    let policy = ReceiverPolicy {
        rename_scope: None,
        existing_content: ExistingContent::Replace,
        has_force_option: false,
    };
    let source = move |sink: FileListSink<C::File>| emit_chunks(get_entry, sink);
    restore_with_options(
        destination,
        contents,
        &options,
        policy,
        &[],
        listener,
        source,
    )
    .map(drop)
}

fn emit_chunks<'a, F>(
    get_entry: impl Fn(usize) -> FlatEntry<'a, F>,
    sink: FileListSink<F>,
) -> Result<(), Error> {
    let mut chunk = FileListChunk::default();
    let mut chunk_cost = 0;
    let mut files = Vec::new();
    let root = get_entry(0);
    let FlatContent::Directory(root_children) = root.content else {
        return Err(Error::protocol("the root entry is not a directory"));
    };
    let mut pending = vec![(root.name, root.to_metadata(), root_children)];
    while let Some((_, metadata, mut children)) = pending.pop() {
        let first_subdirectory = pending.len();
        let mut header = Some(DirectoryHeader {
            metadata: Some(metadata),
            is_complete: true,
            ..DirectoryHeader::default()
        });
        while header.is_some() || !children.is_empty() {
            let (indexes, rest) = children.split_at(children.len().min(MAX_BATCH_NAME_COUNT));
            children = rest;
            let mut batch = Batch {
                header: header.take(),
                is_last: rest.is_empty(),
                ..Batch::default()
            };
            for entry in indexes.iter().map(|&index| get_entry(index)) {
                let metadata = entry.to_metadata();
                let name = entry.name.into();
                match entry.content {
                    FlatContent::Directory(children) => {
                        batch.subdirectories.push(name);
                        pending.push((entry.name, metadata, children));
                        continue;
                    }
                    FlatContent::File { file, .. } => files.push(file),
                    FlatContent::Symlink(_) | FlatContent::Fifo => {}
                }
                batch.entries.push(Entry { name, metadata });
            }
            chunk_cost += batch.memory_cost();
            chunk.batches.push(batch);
            if chunk_cost >= CHUNK_COST {
                sink(std::mem::take(&mut chunk), std::mem::take(&mut files))?;
                chunk_cost = 0;
            }
        }
        pending[first_subdirectory..]
            .sort_by(|first, second| compare_visit_order(second.0, first.0));
    }
    if chunk.batches.is_empty() {
        return Ok(());
    }
    sink(chunk, files)
}
