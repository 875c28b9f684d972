//! Builds the manifest of a version from its files, and stores it as blocks.

use super::content_writer::{Content, ContentError, ContentWriter, UsedBlocks};
use super::context::UploadContext;
use crate::fs::RandomAccessInput;
use crate::mirror::error::Result;
use crate::mirror::format::manifest::ManifestWriter;
use crate::mirror::format::piece::Piece;
use crate::sync::archive::{FileListChunk, LinkSplitter};
use crate::sync::{Event, Progress};

pub(super) struct VersionWriter<'a, 'w> {
    pub(super) context: &'a UploadContext<'a>,
    pub(super) content_writer: ContentWriter<'a, 'w>,
    pub(super) progress: Progress,
    manifest_writer: ManifestWriter,
    manifest: Content<'a>,
    /// One for each file since the last file list chunk.
    content_hashes: Vec<blake3::Hash>,
    link_splitter: LinkSplitter,
}

pub(super) struct WrittenVersion {
    pub(super) manifest_pieces: Vec<Piece>,
    pub(super) used_blocks: UsedBlocks,
    pub(super) progress: Progress,
}

impl<'a, 'w> VersionWriter<'a, 'w> {
    pub(super) fn new(
        context: &'a UploadContext<'a>,
        content_writer: ContentWriter<'a, 'w>,
    ) -> Self {
        Self {
            context,
            content_writer,
            progress: Progress::default(),
            manifest_writer: ManifestWriter::default(),
            manifest: Content::new(context.manifest_chunker, context.parent.plan_manifest()),
            content_hashes: Vec::new(),
            link_splitter: LinkSplitter::default(),
        }
    }

    pub(super) fn report_progress(&self) {
        (self.context.on_event)(Event::Progress(self.progress.clone()));
    }

    /// Chunks all of `file` as `content`, and reports the progress within it.
    pub(super) fn chunk_file(
        &mut self,
        content: Content,
        file: &RandomAccessInput,
    ) -> Result<Vec<Piece>, ContentError> {
        let on_event = self.context.on_event;
        let mut progress = self.progress.clone();
        self.content_writer.write_file(content, file, &mut |len| {
            progress.bytes += len;
            on_event(Event::Progress(progress.clone()));
        })
    }

    /// Adds the next regular file, whose blocks have been passed to the content writer.
    pub(super) fn add_file(&mut self, pieces: &[Piece]) -> Result<()> {
        self.progress.transfers += 1;
        self.progress.bytes += pieces.iter().map(Piece::len).sum::<u64>();
        let hash = self
            .manifest_writer
            .write_file(pieces, &mut self.manifest.buffer)?;
        self.content_hashes.push(hash);
        self.content_writer.write_buffer(&mut self.manifest)
    }

    /// Adds `chunk`, whose regular files are those that were added since the previous chunk.
    pub(super) fn add_file_list(&mut self, mut chunk: FileListChunk) -> Result<()> {
        self.link_splitter
            .split_links(&mut chunk, |file_index| self.content_hashes[file_index]);
        self.content_hashes.clear();
        self.manifest_writer
            .write_file_list(chunk, &mut self.manifest.buffer)?;
        self.content_writer.write_buffer(&mut self.manifest)
    }

    pub(super) fn finish(mut self) -> Result<WrittenVersion> {
        Ok(WrittenVersion {
            manifest_pieces: self.content_writer.finish_buffer(self.manifest)?,
            used_blocks: self.content_writer.used_blocks,
            progress: self.progress,
        })
    }
}
