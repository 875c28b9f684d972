//! Turns rsync's file lists into the planner's batches.
//!
//! Without incremental recursion, one list has the whole tree. With it, each directory has its own
//! list, and they must arrive depth first, as every rsync sends them.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, TryRecvError};

use super::request_check::RequestedPatterns;
use super::state::ReceiverState;
use super::tree::{Children, Subdirectory};
use crate::fs::{Kind, Time, get_last_component, join_path};
use crate::printable::Printable;
use crate::sync::error::Error;
use crate::sync::file_list::{
    Batch, DirectoryHeader, Entry, FileListChunk, FileListPart, MAX_IN_FLIGHT_COST, Metadata, NO_ID,
};
use crate::sync::filter::{Filter, PathKind, Side};
use crate::sync::options::Delete;
use crate::sync::receiver::EmitFileList;
use crate::sync::transport::rsync::file_list::{DirectoryScope, ListEntry, ReceivedList};

/// The memory cost at which a batch ends, and at which a chunk is emitted.
const TARGET_COST: u64 = 512;
/// The lists themselves take memory too, so this is less than the native window. It is still more
/// than a stock sender lists ahead, and than the planner looks ahead for hard links.
const MAX_UNACKNOWLEDGED_COST: u64 = MAX_IN_FLIGHT_COST / 3;

/// A directory whose subdirectories are being visited.
struct Level {
    path: Vec<u8>,
    /// The list that has their entries.
    list: Arc<ReceivedList>,
    subdirectories: std::vec::IntoIter<Subdirectory>,
    is_complete: bool,
}

pub(super) struct Feeder<'s, 'a> {
    state: &'s ReceiverState<'a>,
    lists: Receiver<ReceivedList>,
    /// A list that has been received for a later directory.
    next_list: Option<ReceivedList>,
    patterns: Option<RequestedPatterns<'s>>,
    /// With `-m`, the rules that keep an empty directory.
    prune_protection: Option<Filter>,
    emit: EmitFileList<'s>,
    chunk: FileListChunk,
    chunk_cost: u64,
    emitted_cost: u64,
}

impl<'s, 'a> Feeder<'s, 'a> {
    pub(super) fn new(
        state: &'s ReceiverState<'a>,
        lists: Receiver<ReceivedList>,
        patterns: Option<RequestedPatterns<'s>>,
        emit: EmitFileList<'s>,
    ) -> Self {
        let options = state.context.options;
        Self {
            state,
            lists,
            next_list: None,
            patterns,
            prune_protection: (options.prune_empty_directories)
                .then(|| Filter::new(options, Side::Receiver)),
            emit,
            chunk: FileListChunk::default(),
            chunk_cost: 0,
            emitted_cost: 0,
        }
    }

    pub(super) fn run(mut self) -> Result<(), Error> {
        let first_list = self.receive_list()?.ok_or_else(Error::interrupted)?;
        let first_list = self.open_list(first_list, b"")?;
        let pass_count = 1 + u8::from(self.state.context.options.delete == Some(Delete::Before));
        for _ in 0..pass_count {
            self.feed_tree(&first_list)?;
            if let Some(list) = self.receive_list()? {
                return Err(Error::protocol(format_args!(
                    "the file list of directory {} is repeated, out of order or not announced",
                    list.directory_number.unwrap_or_default()
                )));
            }
            self.emit_chunk()?;
            (self.emit)(FileListPart::End)?;
        }
        Ok(())
    }

    /// Returns `None` after the last list.
    fn receive_list(&mut self) -> Result<Option<ReceivedList>, Error> {
        let list = match self
            .next_list
            .take()
            .map_or_else(|| self.lists.try_recv(), Ok)
        {
            Err(TryRecvError::Empty) => {
                self.emit_chunk()?;
                self.lists.recv().ok()
            }
            result => result.ok(),
        };
        self.state.context.check_cancelled()?;
        Ok(list)
    }

    /// `path` is that of the list's directory.
    fn open_list(
        &mut self,
        mut list: ReceivedList,
        path: &[u8],
    ) -> Result<Arc<ReceivedList>, Error> {
        if self.state.link.parameters.is_incremental() {
            for entry in &list.entries {
                let entry_path = list.get_path(entry);
                let parent_len = entry_path.len() - get_last_component(entry_path).len();
                if entry_path[..parent_len].trim_suffix(b"/") != path {
                    return Err(Error::protocol(format_args!(
                        "the file list of \"{}\" has the path \"{}\"",
                        Printable(path),
                        Printable(entry_path)
                    )));
                }
            }
        }
        self.chunk.id_names.append(&mut list.id_names);
        let list = Arc::new(list);
        self.state.outbox.lists.open_list(&list, path);
        Ok(list)
    }

    fn feed_tree(&mut self, first_list: &Arc<ReceivedList>) -> Result<(), Error> {
        let root = Subdirectory::from_root(first_list);
        let mut levels = vec![self.feed_directory(first_list, &root, None)?];
        while let Some(level) = levels.last_mut() {
            match level.subdirectories.next() {
                Some(subdirectory) => {
                    let child = self.feed_directory(&level.list, &subdirectory, Some(level))?;
                    levels.push(child);
                }
                None => drop(levels.pop()),
            }
        }
        Ok(())
    }

    /// Emits the batches of `directory`, whose entries are in `list`.
    fn feed_directory(
        &mut self,
        list: &Arc<ReceivedList>,
        directory: &Subdirectory,
        parent: Option<&Level>,
    ) -> Result<Level, Error> {
        let state = self.state;
        let path = parent.map_or(Vec::new(), |parent| {
            join_path(&parent.path, &directory.name)
        });
        let entries = &list.entries[directory.entries.clone()];
        let scope = directory.find_scope(list);
        let is_parent_complete = parent.is_some_and(|parent| parent.is_complete);
        let options = state.context.options;
        let mut is_complete = match scope {
            DirectoryScope::Contents if state.link.version() < 30 => {
                is_parent_complete && options.recursive
            }
            scope => scope >= DirectoryScope::Contents,
        };
        let metadata = match entries.first() {
            Some(entry) => Some(self.complete_metadata(entry)?),
            None => parent.map(|_| create_implied_metadata()),
        };

        let mut contents = Arc::clone(list);
        let mut positions = directory.descendants.clone();
        if parent.is_some() && state.link.parameters.is_incremental() {
            let is_own_list = |list: &mut ReceivedList| {
                entries
                    .iter()
                    .any(|entry| Some(entry.directory_number) == list.directory_number)
            };
            self.next_list = self.receive_list()?;
            match self.next_list.take_if(is_own_list) {
                Some(own_list) => {
                    contents = self.open_list(own_list, &path)?;
                    positions = 0..contents.entries.len();
                }
                None => is_complete = false,
            }
        }
        if let Some(patterns) = &self.patterns {
            // rsync has flagged the parents of source paths as complete in some versions.
            is_complete &= patterns.selects_contents(&path);
        }
        let header = DirectoryHeader {
            is_complete,
            is_implied: parent.is_some()
                && (entries.is_empty()
                    || scope == DirectoryScope::Implied && options.no_implied_directories),
            metadata,
            source_identities: Vec::new(),
        };
        let prefix_len = path.len() + usize::from(!path.is_empty());
        let mut children = Children::new(&contents, positions, prefix_len);
        if let Some(filter) = &self.prune_protection {
            children.subdirectories.retain(|subdirectory| {
                let entries =
                    &contents.entries[subdirectory.entries.start..subdirectory.descendants.end];
                entries.iter().any(|entry| {
                    !entry.is_directory()
                        || filter.is_excluded(contents.get_path(entry), PathKind::Directory)
                })
            });
        }
        self.feed_children(&contents, header, &children, &path)?;
        Ok(Level {
            path,
            list: contents,
            subdirectories: children.subdirectories.into_iter(),
            is_complete,
        })
    }

    /// Emits `children` in batches, in the order of their names.
    fn feed_children(
        &mut self,
        list: &ReceivedList,
        header: DirectoryHeader,
        children: &Children,
        path: &[u8],
    ) -> Result<(), Error> {
        let get_file = |position: u32| {
            let entry = &list.entries[position as usize];
            (entry, get_last_component(list.get_path(entry)))
        };
        let mut names: Vec<&[u8]> = children
            .subdirectories
            .iter()
            .map(|child| &*child.name)
            .collect();
        names.sort_unstable();
        if let Some(patterns) = &self.patterns {
            patterns.check_header(path, &header)?;
            for (entry, _) in children.files.iter().map(|&position| get_file(position)) {
                patterns.check_path(list.get_path(entry), PathKind::File)?;
                if entry.metadata.extras().is_missing {
                    patterns.check_missing_path(list.get_path(entry))?;
                }
            }
            for name in &names {
                patterns.check_path(&join_path(path, name), PathKind::Directory)?;
            }
        }
        self.state
            .outbox
            .lists
            .add_entries(children.files.iter().copied());
        let mut names = names.into_iter().peekable();
        let mut files = children
            .files
            .iter()
            .map(|&position| get_file(position))
            .peekable();
        let mut header = Some(header);
        loop {
            let mut batch = Batch {
                has_errors: list.has_errors,
                header: header.take(),
                ..Batch::default()
            };
            let mut cost = 0;
            while cost < TARGET_COST {
                let precedes_directory =
                    |file: &(_, &[u8])| names.peek().is_none_or(|&name| file.1 < name);
                if let Some((entry, name)) = files.next_if(precedes_directory) {
                    let metadata = self.complete_metadata(entry)?;
                    cost += metadata.memory_cost(name);
                    let name = name.into();
                    batch.entries.push(Entry { name, metadata });
                } else if let Some(name) = names.next() {
                    cost += 1;
                    batch.subdirectories.push(name.into());
                } else {
                    break;
                }
            }
            let is_last = files.peek().is_none() && names.peek().is_none();
            batch.is_last = is_last;
            self.chunk_cost += batch.memory_cost();
            self.chunk.batches.push(batch);
            if self.chunk_cost >= TARGET_COST {
                self.emit_chunk()?;
            }
            if is_last {
                return Ok(());
            }
        }
    }

    /// Returns the metadata of `entry` with its extended attributes, once their values are known.
    fn complete_metadata(&mut self, entry: &ListEntry) -> Result<Metadata, Error> {
        let state = self.state;
        let mut metadata = entry.metadata.clone();
        if state.context.options.xattrs {
            if !state.xattrs.is_complete(entry.xattr_set) {
                self.emit_chunk()?;
                state.wait_until(|_| state.xattrs.is_complete(entry.xattr_set))?;
            }
            let mut xattrs = metadata.extras().attributes.clone();
            state.xattrs.add_xattrs(entry.xattr_set, &mut xattrs);
            if !xattrs.is_empty() {
                metadata.extras.get_or_insert_default().attributes = xattrs;
            }
        }
        Ok(metadata)
    }

    /// Passes the batches so far to the planner, once it has room for them.
    fn emit_chunk(&mut self) -> Result<(), Error> {
        if self.chunk.batches.is_empty() {
            return Ok(());
        }
        let lists = &self.state.outbox.lists;
        let emitted_cost = self.emitted_cost;
        self.state
            .wait_until(|_| emitted_cost - lists.acknowledged_cost() < MAX_UNACKNOWLEDGED_COST)?;
        let chunk = std::mem::take(&mut self.chunk);
        self.chunk_cost = 0;
        self.emitted_cost += chunk.memory_cost();
        lists.mark_lists_planned(self.emitted_cost);
        (self.emit)(FileListPart::Chunk(chunk))
    }
}

/// The metadata of a parent directory that the sender has not listed.
fn create_implied_metadata() -> Metadata {
    Metadata {
        len: 0,
        kind: Kind::Directory,
        mode: 0o777,
        owner: NO_ID,
        group: NO_ID,
        modified: Time::now(),
        is_sparse: false,
        extras: None,
    }
}
