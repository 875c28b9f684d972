//! Chunks long content on all cores, and passes new blocks to the pack writer.

use std::io;
use std::ops::Range;

use foldhash::HashSet;

use super::batch::{PieceBatch, append_pieces};
use super::chunker::{Chunker, JOB_LEN};
use super::regions::{Region, RegionKind, RegionPlanner};
use crate::concurrency::{Workers, split_into_batches};
use crate::fs::RandomAccessInput;
use crate::mirror::error::{Error, Result};
use crate::mirror::format::block::{BLOCK_LEN, MAX_BLOCK_LEN};
use crate::mirror::format::codec::{BlockId, ContentKind};
use crate::mirror::format::piece::Piece;
use crate::mirror::store::pack_writer::PackWriter;
use crate::sync::archive::into_io_error;

/// A span is short enough to still be in the page cache when its unknown regions are read.
const SPAN_LEN: u64 = 256 << 20;
/// The span of content that is only in memory.
const STREAM_SPAN_LEN: usize = 16 << 20;
const MAX_REGIONS_PER_JOB: usize = 1024;

pub(super) enum ContentError {
    /// The source is unreadable or has changed. Other files can still be read.
    Source(io::Error),
    /// A pack cannot be written, which ends the attempt.
    Store(Error),
}

impl From<Error> for ContentError {
    fn from(error: Error) -> Self {
        Self::Store(error)
    }
}

impl From<io::Error> for ContentError {
    fn from(error: io::Error) -> Self {
        Self::Source(error)
    }
}

impl From<crate::Error> for ContentError {
    fn from(error: crate::Error) -> Self {
        Self::Source(into_io_error(error))
    }
}

/// The blocks that a version requires.
pub(super) struct UsedBlocks {
    /// By block number: whether the version relies on existing replicas of the block.
    pub(super) is_reused: Vec<bool>,
    pub(super) uploaded_ids: HashSet<BlockId>,
    /// The number of blocks of files among those.
    pub(super) file_block_count: u64,
}

pub(super) struct ContentWriter<'a, 'w> {
    pack_writer: &'a mut PackWriter<'w>,
    pub(super) used_blocks: UsedBlocks,
}

/// A file or manifest that is being chunked.
pub(super) struct Content<'a> {
    chunker: &'a Chunker<'a>,
    planner: RegionPlanner<'a>,
    pieces: Vec<Piece>,
    /// The bytes of a stream that are not yet chunked.
    pub(super) buffer: Vec<u8>,
}

impl<'a> Content<'a> {
    pub(super) fn new(chunker: &'a Chunker<'a>, planner: RegionPlanner<'a>) -> Self {
        Self {
            chunker,
            planner,
            pieces: Vec::new(),
            buffer: Vec::new(),
        }
    }
}

impl<'a, 'w> ContentWriter<'a, 'w> {
    pub(super) fn new(pack_writer: &'a mut PackWriter<'w>, indexed_block_count: usize) -> Self {
        Self {
            pack_writer,
            used_blocks: UsedBlocks {
                is_reused: vec![false; indexed_block_count],
                uploaded_ids: HashSet::default(),
                file_block_count: 0,
            },
        }
    }

    /// Sends each new block of `batch` to the assigned hosts that lack it, once per attempt.
    pub(super) fn upload_batch(&mut self, chunker: &Chunker, batch: &PieceBatch) -> Result<()> {
        let Chunker {
            index, placement, ..
        } = chunker;
        let used_blocks = &mut self.used_blocks;
        for &number in &batch.reused_blocks {
            used_blocks.is_reused[number as usize] = true;
        }
        for new_block in &batch.new_blocks {
            let block = &new_block.description.block;
            if !used_blocks.uploaded_ids.insert(block.id) {
                continue;
            }
            used_blocks.file_block_count += u64::from(block.kind == ContentKind::File);
            let number = index.blocks.find_number(&block.id);
            for (host_index, role) in placement.assign_roles(block) {
                match number.filter(|&number| chunker.pack_checker.has_replica(number, host_index))
                {
                    Some(number) => used_blocks.is_reused[number as usize] = true,
                    None => self.pack_writer.add_block(
                        host_index,
                        &new_block.description,
                        &new_block.stored_form,
                        role,
                    )?,
                }
            }
        }
        Ok(())
    }

    /// Chunks all of `file`, and returns its pieces. Calls `on_progress` with the length of each
    /// chunked part.
    pub(super) fn write_file(
        &mut self,
        mut content: Content,
        file: &RandomAccessInput,
        on_progress: &mut dyn FnMut(u64),
    ) -> Result<Vec<Piece>, ContentError> {
        let holes = file.find_holes(BLOCK_LEN as u64);
        let mut position = 0;
        while position < file.len() {
            let span = position..file.len().min(position + SPAN_LEN);
            position = self.write_span(&mut content, file, span, &holes, on_progress)?;
        }
        Ok(content.pieces)
    }

    /// Chunks the start of the buffer of `content`, if enough has accumulated.
    pub(super) fn write_buffer(&mut self, content: &mut Content) -> Result<()> {
        if content.buffer.len() >= STREAM_SPAN_LEN + MAX_BLOCK_LEN {
            // A block that starts in the span must be complete.
            self.write_buffered_span(content, content.buffer.len() - MAX_BLOCK_LEN)?;
        }
        Ok(())
    }

    /// Chunks the rest of the buffer of `content`, and returns all of its pieces.
    pub(super) fn finish_buffer(&mut self, mut content: Content) -> Result<Vec<Piece>> {
        let len = content.buffer.len();
        self.write_buffered_span(&mut content, len)?;
        Ok(content.pieces)
    }

    fn write_buffered_span(&mut self, content: &mut Content, span_len: usize) -> Result<()> {
        let mut buffer = std::mem::take(&mut content.buffer);
        let input = RandomAccessInput::from_bytes(&buffer);
        let end = match self.write_span(content, &input, 0..span_len as u64, &[], &mut |_| {}) {
            Ok(end) => end,
            Err(ContentError::Store(error)) => return Err(error),
            Err(ContentError::Source(error)) => unreachable!("cannot read a slice: {error}"),
        };
        drop(input);
        buffer.drain(..end as usize);
        content.buffer = buffer;
        Ok(())
    }

    /// Returns the end of the chunked part, where the next span must start.
    fn write_span(
        &mut self,
        content: &mut Content,
        file: &RandomAccessInput,
        span: Range<u64>,
        holes: &[Range<u64>],
        on_progress: &mut dyn FnMut(u64),
    ) -> Result<u64, ContentError> {
        let chunker = content.chunker;
        let regions = chunker.find_regions(file, span.clone(), holes, &mut content.planner)?;
        let get_weight = |region: &Region| match region.kind {
            RegionKind::Hole => 0,
            RegionKind::Stored(_) | RegionKind::Unknown(_) => region.range.end - region.range.start,
        };
        let jobs =
            split_into_batches(&regions, MAX_REGIONS_PER_JOB, JOB_LEN, get_weight).map(|regions| {
                move || {
                    let mut batch = chunker.take_empty_batch();
                    chunker.chunk_regions(file, regions, &mut batch)?;
                    chunker.finish_batch(&mut batch);
                    Ok::<_, crate::Error>(batch)
                }
            });
        Workers::scope(Some(span.end - span.start), |workers| {
            chunker.create_queue(workers).run_jobs(jobs, |result| {
                let batch = result?;
                self.upload_batch(chunker, &batch)?;
                append_pieces(&mut content.pieces, &batch.pieces);
                on_progress(batch.pieces.iter().map(Piece::len).sum());
                chunker.recycle_batch(batch);
                Ok::<_, ContentError>(())
            })
        })?;
        Ok(regions.last().map_or(span.start, |region| region.range.end))
    }
}
