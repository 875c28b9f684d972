//! The side that has the sources. It builds the file list, and opens only files that it has listed.

mod config;
mod follow;
mod in_flight;
mod metadata;
mod removal;
mod roots;
mod source_file;
#[cfg(test)]
mod tests;
mod walk;

use std::io;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

pub(super) use config::Consumer;
use config::{DirectoryHook, SenderConfig};
use follow::may_follow_symlinks;
use in_flight::{EntryChunk, InFlightEntries};
use removal::SourceRemover;
use roots::Roots;
pub(crate) use source_file::SourceFile;
use walk::{WalkMode, Walker};

use super::context::SessionContext;
use super::error::{Cause, Error};
use super::event::{Event, Notice, Problem};
use super::file_list::selection::Selection;
use super::file_list::{
    FileListChunk, FileListPart, MAX_SOURCE_COUNT, ProtectedSources, SourceDirectory,
};
use super::options::{Delete, Report};
use super::removal::{RemovalRequest, get_marker_name};
use crate::fs::{DirectoryRef, Status, VolumeKind};

/// The memory cost of the first chunk. It is small so that the receiver can start early, and
/// doubles with each chunk up to [`Consumer::max_chunk_cost`].
const INITIAL_CHUNK_COST: u64 = 64;
/// A slow walk emits an incomplete chunk after this long.
const MAX_CHUNK_DELAY: Duration = Duration::from_millis(100);
const MAX_IDENTITIES_PER_PART: usize = 1 << 16;

pub(super) struct Sender<'a> {
    context: &'a SessionContext<'a>,
    config: SenderConfig<'a>,
    /// The directories that are searched for a marker.
    source_directories: OnceLock<Vec<Arc<DirectoryRef>>>,
    in_flight: InFlightEntries<'a>,
}

impl<'a> Sender<'a> {
    pub(super) fn new(context: &'a SessionContext<'a>, consumer: Consumer) -> Self {
        Self {
            context,
            config: SenderConfig {
                consumer,
                on_directory_read: None,
            },
            source_directories: OnceLock::new(),
            in_flight: InFlightEntries::new(context, consumer.window_size()),
        }
    }

    pub(super) fn with_directory_hook(mut self, hook: DirectoryHook<'a>) -> Self {
        self.config.on_directory_read = Some(hook);
        self
    }

    /// Walks `selection`, and calls `emit` with each part of the file list. With `--delete-before`,
    /// it makes two passes, except for rsync's protocol. Blocks while the in-flight window is full.
    pub(super) fn build_file_list(
        &self,
        selection: Selection,
        mut emit: impl FnMut(FileListPart) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let mut roots = Roots::new(self.context, selection);
        self.list_protected_sources(&mut roots, &mut emit)?;
        let pass_count = if self.context.options.delete == Some(Delete::Before)
            && self.config.consumer != Consumer::Rsync
        {
            2
        } else {
            1
        };
        let mut target_cost = INITIAL_CHUNK_COST;
        for pass in 1..=pass_count {
            log::debug!("building the file list: pass {pass} of {pass_count}");
            let is_last_pass = pass == pass_count;
            let mode = if is_last_pass {
                WalkMode::Report
            } else {
                WalkMode::Silent
            };
            let mut walker = Walker::new(self.context, self.config, &roots, mode);
            while let Some((chunk, entries)) = collect_chunk(&mut walker, target_cost) {
                target_cost = (2 * target_cost).min(self.config.consumer.max_chunk_cost());
                self.in_flight.push_chunk(entries, chunk.memory_cost())?;
                emit(FileListPart::Chunk(chunk))?;
            }
            if is_last_pass {
                self.in_flight.mark_list_complete();
            }
            emit(FileListPart::End)?;
        }
        Ok(())
    }

    /// Tells the receiver which files and directories are sources, so that it does not destroy
    /// them.
    fn list_protected_sources(
        &self,
        roots: &mut Roots,
        emit: &mut impl FnMut(FileListPart) -> Result<(), Error>,
    ) -> Result<(), Error> {
        const MAX_IDENTITY_COUNT: usize = MAX_SOURCE_COUNT / 2;
        let mut identities = std::mem::take(&mut roots.identities);
        if self.context.is_same_machine && may_follow_symlinks(self.context.options) {
            identities.extend(Walker::find_symlink_targets(
                self.context,
                self.config,
                roots,
            ));
        }
        if identities.len() > MAX_IDENTITY_COUNT {
            let message = format!(
                "there are {} named sources and followed symlinks; the limit is {MAX_IDENTITY_COUNT}",
                identities.len()
            );
            return Err(Error::new(Cause::Usage, message));
        }
        for part in identities.chunks(MAX_IDENTITIES_PER_PART) {
            emit(FileListPart::Sources(ProtectedSources {
                identities: part.to_vec(),
                directories: Vec::new(),
            }))?;
        }
        let directories = self
            .source_directories
            .get_or_init(|| std::mem::take(&mut roots.directories));
        if directories.is_empty() {
            return Ok(());
        }
        let directories = directories
            .iter()
            .filter_map(|directory| self.describe_directory(directory))
            .collect();
        emit(FileListPart::Sources(ProtectedSources {
            identities: Vec::new(),
            directories,
        }))
    }

    fn describe_directory(&self, directory: &DirectoryRef) -> Option<SourceDirectory> {
        let handle = directory.open().ok()?;
        Some(SourceDirectory {
            modified_seconds: Status::from_fd(&handle).ok()?.mtime.seconds,
            is_local: self.context.is_same_machine
                && VolumeKind::from_directory(&handle).is_native(),
        })
    }

    /// Records that the receiver has finished with the chunks up to a total memory cost of
    /// `total_cost`.
    pub(super) fn acknowledge(&self, total_cost: u64) -> Result<(), Error> {
        self.in_flight.acknowledge(total_cost)
    }

    /// Returns true if the file list is complete, and all of it is acknowledged.
    pub(super) fn is_fully_acknowledged(&self) -> bool {
        self.in_flight.is_fully_acknowledged()
    }

    /// Returns the files with `file_numbers`. Fails if one is not in flight.
    pub(super) fn find_sources(
        &self,
        file_numbers: impl Iterator<Item = u64>,
    ) -> Result<Vec<SourceFile>, Error> {
        self.in_flight.find_sources(file_numbers)
    }

    /// Removes each requested source that is unchanged since it was copied, and returns a problem
    /// for each of the others.
    pub(super) fn remove_sources(
        &self,
        requests: &[RemovalRequest],
    ) -> Result<Vec<Problem>, Error> {
        let file_numbers = requests.iter().map(|request| request.file_number);
        self.remove_files(file_numbers, requests)
    }

    /// Like [`remove_sources`](Self::remove_sources), for a receiver that does not describe its
    /// copies. Each source must be unchanged since it was listed, and since it was last read.
    pub(super) fn remove_listed_sources(
        &self,
        file_numbers: &[u64],
    ) -> Result<Vec<Problem>, Error> {
        self.remove_files(file_numbers.iter().copied(), &[])
    }

    /// `requests` is empty, or has one for each of `file_numbers`.
    fn remove_files(
        &self,
        file_numbers: impl ExactSizeIterator<Item = u64>,
        requests: &[RemovalRequest],
    ) -> Result<Vec<Problem>, Error> {
        let options = self.context.options;
        if !options.remove_source_files || options.dry_run {
            return Err(Error::protocol(format_args!(
                "the receiver asks to remove {} sources, which the user did not ask for",
                file_numbers.len()
            )));
        }
        let sources = self.find_sources(file_numbers)?;
        let mut remover = SourceRemover::new(self.context);
        let mut problems = Vec::new();
        for (index, source) in sources.iter().enumerate() {
            match remover.remove_source(source, requests.get(index)) {
                Ok(()) if options.report == Report::Everything => {
                    let path = source.directory().format_relative_path(&source.name);
                    self.context
                        .emit_event(Event::Notice(Notice::RemovedSource, path));
                }
                Err(error) if error.kind() != io::ErrorKind::NotFound => {
                    problems.push(source.to_problem("remove the source", error));
                }
                _ => {}
            }
        }
        Ok(problems)
    }

    /// Returns true if the marker with `number` is in a source directory that the user named.
    pub(super) fn is_marker_in_source(&self, number: u64) -> bool {
        let name = get_marker_name(&self.context.key, number);
        let has_marker = |directory: &Arc<DirectoryRef>| {
            directory
                .open()
                .and_then(|handle| directory.read_status(&handle, &name, false))
                .is_ok()
        };
        self.source_directories
            .get()
            .is_some_and(|directories| directories.iter().any(has_marker))
    }
}

/// Collects batches until their memory cost reaches `target_cost`, or [`MAX_CHUNK_DELAY`] has
/// passed. Returns `None` at the end of the walk.
fn collect_chunk(walker: &mut Walker, target_cost: u64) -> Option<(FileListChunk, EntryChunk)> {
    let mut chunk = FileListChunk::default();
    let mut entries = EntryChunk::default();
    let mut cost = 0;
    let start_time = Instant::now();
    while cost < target_cost
        && (cost == 0 || start_time.elapsed() < MAX_CHUNK_DELAY)
        && let Some(walked) = walker.next_batch()
    {
        for (entry, file) in walked.batch.entries.iter().zip(walked.files) {
            entries.push(&entry.name, file);
        }
        cost += walked.batch.memory_cost();
        chunk.batches.push(walked.batch);
    }
    if chunk.batches.is_empty() {
        return None;
    }
    chunk.id_names = walker.take_id_names();
    Some((chunk, entries))
}
