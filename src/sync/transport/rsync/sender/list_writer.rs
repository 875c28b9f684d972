//! Turns the sender's batches into rsync's file lists.
//!
//! Entries are written in the order in which the receiver sorts them, so indexes are consecutive.
//! With incremental recursion, each directory is a list, in which its subdirectories follow its
//! other entries. Otherwise there is one list, in which each directory precedes its contents.

use std::sync::MutexGuard;

use super::open_lists::{ListTotals, SentList};
use super::sent_entry::SentEntry;
use super::state::SenderState;
use crate::concurrency::lock_mutex;
use crate::fs::{Kind, join_path};
use crate::sync::error::Error;
use crate::sync::file_list::selection::Selection;
use crate::sync::file_list::{
    Batch, DirectoryHeader, DirectoryPreview, FileListChunk, FileListCursor, FileListPart,
    Metadata, compare_visit_order,
};
use crate::sync::options::Check;
use crate::sync::transport::rsync::file_list::{DirectoryScope, ListEncoder, OutgoingEntry};
use crate::sync::transport::rsync::wire::{ErrorFlags, Marker, MessageTag, Output};

const MAX_BUFFERED_LEN: usize = 256 << 10;

/// An open directory of the walk.
struct Level {
    path: Vec<u8>,
    is_complete: bool,
    /// The subdirectories that have been seen and not yet written.
    previews: Vec<(Box<[u8]>, DirectoryPreview)>,
    /// The number and the entry of each subdirectory that has not been entered, the next one last.
    unvisited: Vec<(u32, SentEntry)>,
}

/// A list, or a part of one. Only the first part has the number.
#[derive(Default)]
struct EncodedList {
    directory_number: Option<u32>,
    bytes: Vec<u8>,
}

pub(super) struct ListWriter<'s, 'a> {
    state: &'s SenderState<'a>,
    is_incremental: bool,
    encoder: ListEncoder<'a>,
    cursor: FileListCursor,
    levels: Vec<Level>,
    /// The list that is being built.
    list: SentList,
    encoded: EncodedList,
    unsent_lists: Vec<EncodedList>,
    /// Whether a part of the list that is being built has been passed on.
    is_inside_list: bool,
    /// The output, which stays locked while `is_inside_list`.
    held_output: Option<MutexGuard<'s, Output<'a>>>,
    next_directory_number: u32,
    next_file_number: u32,
    /// The cost of the chunks before the current one.
    chunk_cost: u64,
    totals: ListTotals,
    errors: ErrorFlags,
}

impl<'s, 'a> ListWriter<'s, 'a> {
    pub(super) fn new(state: &'s SenderState<'a>) -> Self {
        let parameters = state.link.parameters;
        Self {
            state,
            is_incremental: parameters.is_incremental(),
            encoder: ListEncoder::new(state.context.options, parameters),
            cursor: FileListCursor::new(),
            levels: Vec::new(),
            list: SentList {
                start_index: parameters.is_incremental().into(),
                ..SentList::default()
            },
            encoded: EncodedList::default(),
            is_inside_list: false,
            held_output: None,
            unsent_lists: Vec::new(),
            next_directory_number: 0,
            next_file_number: 0,
            chunk_cost: 0,
            totals: ListTotals::default(),
            errors: ErrorFlags::empty(),
        }
    }

    pub(super) fn write_lists(mut self, selection: Selection) -> Result<(), Error> {
        let state = self.state;
        state.sender.build_file_list(selection, |part| match part {
            FileListPart::Chunk(chunk) => self.write_chunk(chunk),
            FileListPart::Sources(_) | FileListPart::End => Ok(()),
        })?;
        if !self.is_incremental {
            self.end_list()?;
        }
        state.lists.mark_complete();
        self.send_lists(self.is_incremental.then_some(Marker::ListsEnd))
    }

    fn write_chunk(&mut self, chunk: FileListChunk) -> Result<(), Error> {
        let cost = chunk.memory_cost();
        self.encoder.add_id_names(chunk.id_names);
        for batch in chunk.batches {
            self.write_batch(batch)?;
        }
        self.chunk_cost += cost;
        // A long list is sent in parts, between which no reply may come.
        if self.encoded.bytes.len() >= MAX_BUFFERED_LEN {
            self.unsent_lists.push(std::mem::take(&mut self.encoded));
            self.is_inside_list = true;
        }
        self.send_lists(None)?;
        if self.is_inside_list {
            return Ok(());
        }
        self.state.lists.wait_for_room()
    }

    fn send_lists(&mut self, final_marker: Option<Marker>) -> Result<(), Error> {
        let mut output =
            (self.held_output.take()).unwrap_or_else(|| lock_mutex(&self.state.output));
        for list in self.unsent_lists.drain(..) {
            if let Some(number) = list.directory_number {
                output.put_marker(Marker::List(number));
            }
            output.write_data(&list.bytes)?;
        }
        if let Some(marker) = final_marker {
            output.put_marker(marker);
        }
        output.send_buffer()?;
        self.held_output = self.is_inside_list.then_some(output);
        self.state.lists.notify_sent();
        Ok(())
    }

    fn write_batch(&mut self, mut batch: Batch) -> Result<(), Error> {
        let step = self.cursor.advance(&batch)?;
        if batch.has_errors && !self.state.context.options.ignore_errors {
            self.errors |= ErrorFlags::GENERAL;
        }
        if let (Some(name), Some(header)) = (step.entered_directory, batch.header.take()) {
            self.enter_directory(&name, &header);
        }
        let mut level = self
            .levels
            .pop()
            .expect("the cursor has checked that a directory is open");
        for entry in &batch.entries {
            let checksum = self.compute_checksum(&entry.metadata)?;
            self.add_entry(
                &join_path(&level.path, &entry.name),
                &entry.metadata,
                None,
                &checksum,
            );
            self.next_file_number += 1;
        }
        if self.is_incremental {
            let names = batch.subdirectories.into_iter();
            level
                .previews
                .extend(names.zip(batch.subdirectory_previews));
            if batch.is_last {
                self.add_subdirectories(&mut level);
                self.end_list()?;
            }
        }
        self.levels.push(level);
        self.levels
            .truncate(self.levels.len() - step.completed_count);
        Ok(())
    }

    fn enter_directory(&mut self, name: &[u8], header: &DirectoryHeader) {
        let parent = self.levels.last_mut();
        let path = parent
            .as_ref()
            .map_or(Vec::new(), |parent| join_path(&parent.path, name));
        let is_parent_complete = parent.as_ref().is_some_and(|parent| parent.is_complete);
        let is_implied = header.is_implied || path.is_empty();
        if let Some((number, entry)) = parent.and_then(|parent| parent.unvisited.pop()) {
            self.encoded.directory_number = Some(number);
            self.list.directory = Some(entry);
            self.list.preceding_cost = self.chunk_cost;
        } else if let Some(metadata) = &header.metadata
            // Protocol 29 cannot mark a directory as implied.
            && !(header.is_implied && self.state.link.version() < 30)
        {
            let scope = select_scope(header.is_complete, is_parent_complete, is_implied);
            let listed_path = if path.is_empty() { b"." } else { &path[..] };
            let entry = self
                .add_entry(listed_path, metadata, Some(scope), &[])
                .clone();
            if self.is_incremental {
                self.list.directory = Some(entry);
                self.next_directory_number += 1;
            }
        }
        self.levels.push(Level {
            path,
            is_complete: header.is_complete,
            previews: Vec::new(),
            unvisited: Vec::new(),
        });
    }

    fn add_subdirectories(&mut self, level: &mut Level) {
        let mut previews = std::mem::take(&mut level.previews);
        previews.sort_unstable_by(|first, second| compare_visit_order(&first.0, &second.0));
        for (name, preview) in previews {
            let scope = select_scope(preview.is_scanned, level.is_complete, preview.is_implied);
            let path = join_path(&level.path, &name);
            let entry = self
                .add_entry(&path, &preview.metadata, Some(scope), &[])
                .clone();
            level.unvisited.push((self.next_directory_number, entry));
            self.next_directory_number += 1;
        }
        level.unvisited.reverse();
    }

    /// Returns the checksum that `-c` lists for the next file, or nothing.
    fn compute_checksum(&self, metadata: &Metadata) -> Result<Vec<u8>, Error> {
        let state = self.state;
        if state.context.options.check != Check::Content
            || metadata.kind != Kind::File
            || metadata.extras().is_missing
        {
            return Ok(Vec::new());
        }
        state.context.check_cancelled()?;
        let checksums = state.link.parameters.list_checksums;
        let sources = state
            .sender
            .find_sources(std::iter::once(self.next_file_number.into()))?;
        let digest =
            (sources[0].open()).and_then(|reader| checksums.hash_file(&reader.file, metadata.len));
        // Zeros match no file, so the receiver requests this one, and the failure is reported then.
        Ok(digest.map_or_else(
            |_| vec![0; checksums.kind.digest_len()],
            |digest| digest.as_bytes().to_vec(),
        ))
    }

    fn add_entry(
        &mut self,
        path: &[u8],
        metadata: &Metadata,
        scope: Option<DirectoryScope>,
        checksum: &[u8],
    ) -> &SentEntry {
        let list = &mut self.list;
        let entry = OutgoingEntry {
            index: list.start_index + list.entries.len() as u32,
            path,
            metadata,
            scope,
            checksum,
        };
        self.encoder
            .encode_entry(&entry, list.start_index, &mut self.encoded.bytes);
        self.totals.counts.increment(metadata.kind);
        if matches!(metadata.kind, Kind::File | Kind::Symlink) {
            self.totals.byte_count = self.totals.byte_count.saturating_add(metadata.len);
        }
        let options = self.state.context.options;
        let entry = SentEntry::new(
            options,
            path,
            metadata,
            self.next_file_number,
            list.entries.last(),
        );
        list.entries.push_mut(entry)
    }

    fn end_list(&mut self) -> Result<(), Error> {
        if !self
            .encoder
            .encode_end(self.errors, &mut self.encoded.bytes)
        {
            self.state
                .link
                .send_number(MessageTag::ErrorFlags, self.errors.bits())?;
        }
        let next_list = SentList {
            start_index: self.list.start_index + self.list.entries.len() as u32 + 1,
            ..SentList::default()
        };
        self.state
            .lists
            .add_list(std::mem::replace(&mut self.list, next_list), self.totals);
        self.unsent_lists.push(std::mem::take(&mut self.encoded));
        self.is_inside_list = false;
        Ok(())
    }
}

fn select_scope(is_complete: bool, is_parent_complete: bool, is_implied: bool) -> DirectoryScope {
    if is_complete && is_parent_complete {
        DirectoryScope::Contents
    } else if is_complete {
        DirectoryScope::Top
    } else if is_implied {
        DirectoryScope::Implied
    } else {
        DirectoryScope::Empty
    }
}
