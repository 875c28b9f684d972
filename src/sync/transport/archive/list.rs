//! Lists a source tree for an archive, with sync's sender.

use std::sync::atomic::AtomicBool;

use super::options::create_sync_options;
use super::watch::DirectoryWatch;
use crate::fs::{DirectoryRef, Kind};
use crate::sync::context::SessionContext;
use crate::sync::error::Error;
use crate::sync::event::Event;
use crate::sync::file_list::selection::Selection;
use crate::sync::file_list::{FileListChunk, FileListPart};
use crate::sync::options::Options;
use crate::sync::rules::Rules;
use crate::sync::sender::{Consumer, Sender, SourceFile};

/// Lists `path` without what `rules` exclude, and calls `on_chunk` with each file list chunk and
/// its regular files.
pub(crate) fn list_tree(
    path: &[u8],
    rules: Rules,
    one_file_system: bool,
    watch: &DirectoryWatch,
    on_event: &(dyn Fn(Event) + Sync),
    on_chunk: impl FnMut(FileListChunk, Vec<SourceFile>) -> Result<(), Error>,
) -> Result<(), Error> {
    let options = Options {
        rules,
        one_file_system: one_file_system.into(),
        ..create_sync_options()
    };
    list_with_options(path, &options, Some(watch), on_event, on_chunk)
}

pub(super) fn list_with_options(
    path: &[u8],
    options: &Options,
    watch: Option<&DirectoryWatch>,
    on_event: &(dyn Fn(Event) + Sync),
    mut on_chunk: impl FnMut(FileListChunk, Vec<SourceFile>) -> Result<(), Error>,
) -> Result<(), Error> {
    let is_cancelled = AtomicBool::new(false);
    let session = SessionContext::new(
        options,
        DirectoryRef::base(None),
        [0; 16],
        &is_cancelled,
        &on_event,
    )
    .with_archive();
    let record_visit = |directory: &_, status: &_, filter: &_| {
        if let Some(watch) = watch {
            watch.record_visit(directory, status, filter);
        }
    };
    let sender = Sender::new(&session, Consumer::Archive).with_directory_hook(&record_visit);
    let selection = Selection::new(&[path].into_iter().collect(), None, false)?;
    let mut total_cost = 0;
    let mut entry_count = 0;
    sender.build_file_list(selection, |part| {
        let FileListPart::Chunk(chunk) = part else {
            return Ok(());
        };
        let entries = chunk.batches.iter().flat_map(|batch| &batch.entries);
        let file_indices = (entry_count..)
            .zip(entries.clone())
            .filter(|(_, entry)| entry.metadata.kind == Kind::File)
            .map(|(entry_index, _)| entry_index);
        let files = sender.find_sources(file_indices)?;
        entry_count += entries.count() as u64;
        total_cost += chunk.memory_cost();
        sender.acknowledge(total_cost)?;
        on_chunk(chunk, files)
    })
}
