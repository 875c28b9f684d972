//! The jobs that chunk many small files at a time, or match them against the parent version.

use super::batch::PieceBatch;
use super::context::UploadContext;
use super::parent::FileKey;
use crate::concurrency::split_into_batches;
use crate::fs::RandomAccessInput;
use crate::sync::archive::{
    FileListChunk, FileMetadata, HardLinkGroup, MetadataReader, SourceFile,
};

/// A longer file is chunked by itself, on all cores.
const MAX_SMALL_FILE_LEN: u64 = 1 << 20;
const MAX_FILES_PER_JOB: usize = 256;

pub(super) struct ListedFile {
    pub(super) source: SourceFile,
    /// Present only if the parent version has files.
    pub(super) key: Option<FileKey>,
    pub(super) link_group: Option<HardLinkGroup>,
    /// Whether an earlier file of the list is in the same `link_group`.
    pub(super) is_further_link: bool,
}

/// Consecutive regular files of one file list chunk.
#[derive(Default)]
pub(super) struct FileJob {
    pub(super) files: Vec<ListedFile>,
    /// The file list chunk, if this is its last job.
    pub(super) completed_chunk: Option<FileListChunk>,
}

pub(super) struct FileJobOutput {
    pub(super) job: FileJob,
    /// The pieces of all chunked files, concatenated.
    pub(super) batch: PieceBatch,
    /// One for each of `job.files`.
    pub(super) results: Vec<SmallFileResult>,
}

pub(super) enum SmallFileResult {
    Chunked {
        /// `None` if the file was not read, because the parent version has it.
        metadata: Option<FileMetadata>,
        /// The end of the file's range in [`PieceBatch::pieces`].
        pieces_end: usize,
    },
    /// The file is large, has an earlier name, or could not be read. The archiver handles it.
    Deferred,
}

/// Splits the regular `files` of `chunk` into at least one job.
pub(super) fn split_into_jobs(chunk: FileListChunk, files: Vec<ListedFile>) -> Vec<FileJob> {
    let get_len = |file: &ListedFile| file.source.listed_len();
    let file_counts: Vec<usize> =
        split_into_batches(&files, MAX_FILES_PER_JOB, MAX_SMALL_FILE_LEN, get_len)
            .map(<[_]>::len)
            .collect();
    let mut files = files.into_iter();
    let mut jobs: Vec<FileJob> = file_counts
        .into_iter()
        .map(|file_count| FileJob {
            files: files.by_ref().take(file_count).collect(),
            completed_chunk: None,
        })
        .collect();
    let mut last_job = jobs.pop().unwrap_or_default();
    last_job.completed_chunk = Some(chunk);
    jobs.push(last_job);
    jobs
}

impl FileJob {
    pub(super) fn run(self, context: &UploadContext) -> FileJobOutput {
        let chunker = context.file_chunker;
        let mut batch = chunker.take_empty_batch();
        let mut buffer = Vec::new();
        let mut results = Vec::with_capacity(self.files.len());
        // Keeps the directory open for the next file, which is usually in the same one.
        let mut _directory_handle = None;
        for file in &self.files {
            let source = &file.source;
            let metadata = if let Some(key) = file.key.filter(|_| context.is_quick)
                && let Some(pieces) = context.parent.find_unchanged_pieces(source, &key)
                && chunker.try_reuse_pieces(pieces, &mut batch)
            {
                Some(None)
            } else if source.listed_len() > MAX_SMALL_FILE_LEN || file.is_further_link {
                None
            } else {
                _directory_handle = source.directory().open().ok();
                read_small_file(source, &context.metadata_reader, &mut buffer)
                    .inspect(|_| chunk_bytes(context, file, &buffer, &mut batch))
                    .map(Some)
            };
            results.push(metadata.map_or(SmallFileResult::Deferred, |metadata| {
                SmallFileResult::Chunked {
                    metadata,
                    pieces_end: batch.pieces.len(),
                }
            }));
        }
        chunker.finish_batch(&mut batch);
        FileJobOutput {
            job: self,
            batch,
            results,
        }
    }
}

/// Reads all of `source` into `buffer`. Returns `None` on any error, or if the file has grown
/// large.
fn read_small_file(
    source: &SourceFile,
    metadata_reader: &MetadataReader,
    buffer: &mut Vec<u8>,
) -> Option<FileMetadata> {
    let reader = source.open().ok()?;
    if reader.status.len > MAX_SMALL_FILE_LEN {
        return None;
    }
    buffer.resize(reader.status.len as usize, 0);
    reader.read_verified(buffer).ok()?;
    metadata_reader.read_metadata(&reader).ok()
}

fn chunk_bytes(context: &UploadContext, file: &ListedFile, content: &[u8], batch: &mut PieceBatch) {
    let chunker = context.file_chunker;
    let input = RandomAccessInput::from_bytes(content);
    let mut planner = context.plan_file(file.key.as_ref());
    chunker
        .find_regions(&input, 0..input.len(), &[], &mut planner)
        .and_then(|regions| chunker.chunk_regions(&input, &regions, batch))
        .expect("reading a slice cannot fail");
}
