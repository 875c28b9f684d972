//! Reads the files of a tree into a version.

use std::cell::Cell;
use std::io;
use std::sync::mpsc::{SyncSender, sync_channel};

use foldhash::HashSet;

use super::batch::append_pieces;
use super::content_writer::ContentError;
use super::context::UploadContext;
use super::hard_links::LinkedFiles;
use super::parent::compute_file_keys;
use super::small_files::{FileJobOutput, ListedFile, SmallFileResult, split_into_jobs};
use super::source::TreeSource;
use super::sqlite::read_database;
use super::version_writer::VersionWriter;
use crate::concurrency::{Workers, spawn_thread};
use crate::fs::RandomAccessInput;
use crate::mirror::error::{Error, Result};
use crate::mirror::format::piece::Piece;
use crate::mirror::store::content_verifier::has_pieces;
use crate::sync::Event;
use crate::sync::archive::{
    DirectoryWatch, FileListChunk, FileListWalker, FileMetadata, FileOutcome,
    is_file_changed_error, list_tree,
};

/// How often a file that changes during the read is tried.
const MAX_READ_ATTEMPTS: usize = 3;
const MAX_QUEUED_CHUNKS: usize = 4;

type FileContent = (Vec<Piece>, FileMetadata);

struct Archiver<'r, 'a, 'w> {
    writer: &'r mut VersionWriter<'a, 'w>,
    /// One for each regular file of the current file list chunk.
    file_outcomes: Vec<FileOutcome>,
    linked_files: LinkedFiles,
}

/// Adds all readable files of `source` to `writer`, and reports the others as events.
///
/// One thread lists `source`, workers chunk the small files, and this thread consumes their results
/// in order.
pub(super) fn archive_tree(
    source: &TreeSource,
    watch: &DirectoryWatch,
    writer: &mut VersionWriter,
) -> Result<()> {
    let context = writer.context;
    let mut archiver = Archiver {
        writer,
        file_outcomes: Vec::new(),
        linked_files: LinkedFiles::default(),
    };
    let (sender, receiver) = sync_channel(MAX_QUEUED_CHUNKS);
    let total_bytes = &Cell::new(0);
    std::thread::scope(|scope| {
        let list_thread = spawn_thread(scope, move || list_files(source, context, watch, sender))
            .map_err(Error::other)?;
        let jobs = receiver
            .into_iter()
            .flat_map(|(chunk, files)| {
                let file_lens = files.iter().map(|file| file.source.listed_len());
                total_bytes.set(total_bytes.get() + file_lens.sum::<u64>());
                split_into_jobs(chunk, files)
            })
            .map(|job| move || job.run(context));
        Workers::scope(None, |workers| {
            context
                .file_chunker
                .create_queue(workers)
                .run_jobs(jobs, |output| {
                    archiver.writer.progress.total_bytes = total_bytes.get();
                    archiver.finish_job(output)
                })
        })?;
        list_thread.join().expect("the list thread panicked")
    })
}

/// Lists `source`, and sends each file list chunk with its regular files to `sender`.
fn list_files(
    source: &TreeSource,
    context: &UploadContext,
    watch: &DirectoryWatch,
    sender: SyncSender<(FileListChunk, Vec<ListedFile>)>,
) -> Result<()> {
    let mut walker = FileListWalker::new();
    let mut seen_link_groups = HashSet::default();
    let on_chunk = |chunk: FileListChunk, sources: Vec<_>| {
        let mut keys = Vec::new().into_iter();
        if context.parent.has_files() {
            keys = compute_file_keys(&mut walker, &chunk)?.into_iter();
        }
        let files = sources.into_iter().zip(chunk.hard_link_groups());
        let files = files.map(|(source, link_group)| ListedFile {
            source,
            key: keys.next(),
            link_group,
            is_further_link: link_group.is_some_and(|group| !seen_link_groups.insert(group.id)),
        });
        let files = files.collect();
        let result = sender.send((chunk, files));
        Ok(result.map_err(|_| Error::other("the push has failed"))?)
    };
    let rules = source.rules.clone();
    list_tree(
        &source.path,
        rules,
        source.one_file_system,
        watch,
        context.on_event,
        on_chunk,
    )?;
    Ok(())
}

impl Archiver<'_, '_, '_> {
    /// Adds the files of a job to the version, and reads those that it has deferred.
    fn finish_job(&mut self, output: FileJobOutput) -> Result<()> {
        let FileJobOutput {
            job,
            batch,
            results,
        } = output;
        let chunker = self.writer.context.file_chunker;
        self.writer.content_writer.upload_batch(chunker, &batch)?;
        let mut pieces_start = 0;
        let mut pieces = Vec::new();
        for (file, result) in job.files.iter().zip(results) {
            let metadata = match result {
                SmallFileResult::Chunked {
                    metadata,
                    pieces_end,
                } => {
                    pieces.clear();
                    append_pieces(&mut pieces, &batch.pieces[pieces_start..pieces_end]);
                    pieces_start = pieces_end;
                    metadata
                }
                SmallFileResult::Deferred => {
                    let Some((file_pieces, metadata)) = self.archive_file(file)? else {
                        self.file_outcomes.push(FileOutcome::Failed);
                        continue;
                    };
                    pieces = file_pieces;
                    Some(metadata)
                }
            };
            self.linked_files
                .record_name(file, &pieces, metadata.as_ref());
            self.writer.add_file(&pieces)?;
            self.file_outcomes
                .push(metadata.map_or(FileOutcome::Unchanged, FileOutcome::Read));
        }
        chunker.recycle_batch(batch);
        self.writer.report_progress();
        if let Some(mut chunk) = job.completed_chunk {
            chunk.apply_outcomes(self.file_outcomes.drain(..));
            self.writer.add_file_list(chunk)?;
        }
        Ok(())
    }

    /// Reads one file of any length, retrying if it changes. Reports a file that cannot be read.
    fn archive_file(&mut self, file: &ListedFile) -> Result<Option<FileContent>> {
        if let Some(content) = self.linked_files.find_content(file) {
            return Ok(Some(content));
        }
        let is_changed = |result: &Result<_, ContentError>| matches!(result, Err(ContentError::Source(error)) if is_file_changed_error(error));
        let result = (0..MAX_READ_ATTEMPTS)
            .map(|_| self.read_file(file))
            .find(|result| !is_changed(result))
            .unwrap_or_else(|| self.read_busy_file(file));
        match result {
            Ok(content) => Ok(Some(content)),
            Err(ContentError::Store(error)) => Err(error),
            Err(ContentError::Source(error)) => {
                let problem = file.source.to_problem("read the file", error);
                (self.writer.context.on_event)(Event::Problem(problem));
                Ok(None)
            }
        }
    }

    /// Chunks the file on all cores. A file that changes meanwhile gives `UnexpectedEof`.
    fn read_file(&mut self, file: &ListedFile) -> Result<FileContent, ContentError> {
        let context = self.writer.context;
        let reader = file.source.open()?;
        let input = reader.to_random_access_input()?;
        let pieces = self
            .writer
            .chunk_file(context.start_file(file.key.as_ref()), &input)?;
        let codec = context.file_chunker.codec;
        if !reader.is_unmodified(|| has_pieces(codec, &input, pieces.iter().copied()))? {
            return Err(io::Error::from(io::ErrorKind::UnexpectedEof).into());
        }
        Ok((pieces, context.metadata_reader.read_metadata(&reader)?))
    }

    /// Reads a file that keeps changing, if it is a database whose locks show when it is consistent.
    fn read_busy_file(&mut self, file: &ListedFile) -> Result<FileContent, ContentError> {
        let context = self.writer.context;
        let (reader, bytes) = read_database(&file.source).ok_or_else(|| {
            io::Error::other(format!(
                "the file changed during each of {MAX_READ_ATTEMPTS} reads"
            ))
        })?;
        let input = RandomAccessInput::from_bytes(&bytes);
        let pieces = self
            .writer
            .chunk_file(context.start_file(file.key.as_ref()), &input)?;
        Ok((pieces, context.metadata_reader.read_metadata(&reader)?))
    }
}
