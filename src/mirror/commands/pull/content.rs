//! Supplies file content to the receiver: from the existing destination file where it matches, and
//! otherwise from the hosts.

use std::io;
use std::mem;
use std::ops::Range;

use foldhash::HashMap;

use crate::concurrency::{Buffer, map_ordered};
use crate::delta::ranges::split_range;
use crate::fs::RandomAccessInput;
use crate::mirror::format::block::{BLOCK_LEN, MIN_SEARCHABLE_LEN};
use crate::mirror::format::codec::{BlockId, ContentKind};
use crate::mirror::store::block_list::{BlockList, ResolvedPiece};
use crate::mirror::store::block_reader::BlockReader;
use crate::mirror::store::block_set::BlockSet;
use crate::mirror::store::content_verifier::has_pieces;
use crate::sync::archive::{ContentChunk, ContentSource};

/// The limits of the pieces that are fetched together.
const MAX_BATCH_LEN: u64 = 2 << 20;
const MAX_BATCH_PIECE_COUNT: usize = 4096;
/// It bounds the memory of the search in an existing file.
const SEARCH_SPAN_LEN: u64 = 1 << 30;

pub(super) struct VersionContent<'a> {
    reader: &'a BlockReader<'a>,
    blocks: &'a BlockSet,
}

/// A file that is being restored.
struct RequestedFile<'a> {
    block_list: &'a BlockList,
    basis: Option<Basis<'a>>,
}

/// An existing file at the destination.
struct Basis<'a> {
    file: &'a RandomAccessInput<'a>,
    /// For each piece, the offset at which `file` most likely has it.
    offsets: Vec<u64>,
}

/// Consecutive pieces of one file.
struct FileSegment<'a> {
    file: &'a RequestedFile<'a>,
    pieces: Range<usize>,
}

impl<'a> VersionContent<'a> {
    pub(super) fn new(reader: &'a BlockReader<'a>) -> Self {
        Self {
            reader,
            blocks: &reader.index.blocks,
        }
    }

    /// For each piece of `block_list`, the offset at which `basis` most likely has it.
    fn locate_pieces(&self, block_list: &BlockList, basis: &RandomAccessInput) -> Vec<u64> {
        let mut matched_offsets = HashMap::default();
        if basis.len() >= MIN_SEARCHABLE_LEN as u64 {
            let codec = self.reader.codec();
            let matcher =
                self.blocks
                    .build_matcher(codec, ContentKind::File, block_list.block_numbers());
            let holes = basis.find_holes(BLOCK_LEN as u64);
            let spans = split_range(0..basis.len(), SEARCH_SPAN_LEN);
            // After a read error, the remaining blocks are fetched from the hosts.
            let results =
                spans.map_while(|span| matcher.search_span(basis, span, &holes, &[]).ok());
            for matched in results.flat_map(|found| found.matches) {
                if let Some(number) = matched.old_offset {
                    matched_offsets
                        .insert(self.blocks.get_content_id(number as u32), matched.start);
                }
            }
        }
        // The matcher cannot find a short block, but that usually still follows the previous piece.
        let mut previous_end = 0_u64;
        let locate_piece = |ResolvedPiece { piece, .. }| {
            let matched_offset = piece
                .content_id()
                .and_then(|id| matched_offsets.get(id).copied());
            let offset = matched_offset.unwrap_or(previous_end);
            previous_end = offset.saturating_add(piece.len());
            offset
        };
        block_list.iter(self.blocks).map(locate_piece).collect()
    }

    fn split_into_batches<'f>(&self, files: &'f [RequestedFile]) -> Vec<Vec<FileSegment<'f>>> {
        let mut batches = Vec::new();
        let mut batch = Vec::new();
        let mut batch_len = 0;
        let mut piece_count = 0;
        for file in files {
            let mut start = 0;
            for (piece_index, resolved) in file.block_list.iter(self.blocks).enumerate() {
                if batch_len >= MAX_BATCH_LEN || piece_count == MAX_BATCH_PIECE_COUNT {
                    let pieces = start..piece_index;
                    batch.push(FileSegment { file, pieces });
                    batches.push(mem::take(&mut batch));
                    start = piece_index;
                    batch_len = 0;
                    piece_count = 0;
                }
                batch_len += resolved.piece.len().min(BLOCK_LEN as u64);
                piece_count += 1;
            }
            let pieces = start..file.block_list.len();
            batch.push(FileSegment { file, pieces });
        }
        batches.push(batch);
        batches
    }

    fn read_batch(&self, batch: &[FileSegment]) -> Vec<ContentChunk> {
        let mut chunks = Vec::new();
        // The pieces to fetch from the hosts, and the position of each in `chunks`.
        let mut missing_pieces = Vec::new();
        let mut missing_positions = Vec::new();
        for FileSegment { file, pieces } in batch {
            let resolved_pieces = file.block_list.iter_range(pieces.clone(), self.blocks);
            for (piece_index, ResolvedPiece { piece, .. }) in pieces.clone().zip(resolved_pieces) {
                let Some(id) = piece.content_id() else {
                    chunks.push(ContentChunk::Zeros(piece.len()));
                    continue;
                };
                if let Some(basis) = &file.basis
                    && let Some(content) = self.read_from_basis(basis, piece_index, id, piece.len())
                {
                    chunks.push(ContentChunk::Bytes(content));
                    continue;
                }
                missing_pieces.push(piece);
                missing_positions.push(chunks.len());
                chunks.push(ContentChunk::Unavailable);
            }
            if pieces.end == file.block_list.len() {
                chunks.push(ContentChunk::End);
            }
        }
        let contents = self.reader.read_pieces(&missing_pieces);
        for (position, content) in missing_positions.into_iter().zip(contents) {
            if let Some(content) = content {
                chunks[position] = ContentChunk::Bytes(content);
            }
        }
        chunks
    }

    /// The block `id`, if `basis` has it at the offset predicted for `piece_index`.
    fn read_from_basis(
        &self,
        basis: &Basis,
        piece_index: usize,
        id: &BlockId,
        len: u64,
    ) -> Option<Buffer> {
        let offset = basis.offsets[piece_index];
        if offset.saturating_add(len) > basis.file.len() {
            return None;
        }
        let mut content = self.reader.take_buffer(len as usize);
        basis.file.read_at(offset, &mut content).ok()?;
        (self.reader.codec().compute_id(ContentKind::File, &content) == *id).then_some(content)
    }
}

impl ContentSource for VersionContent<'_> {
    type File = BlockList;

    fn hash_content(&self, block_list: &BlockList) -> blake3::Hash {
        let mut hasher = blake3::Hasher::new();
        for resolved in block_list.iter(self.blocks) {
            resolved.piece.hash_into(&mut hasher);
        }
        hasher.finalize()
    }

    fn matches_file(
        &self,
        block_list: &BlockList,
        existing: &RandomAccessInput,
    ) -> io::Result<bool> {
        let pieces = block_list.iter(self.blocks).map(|resolved| resolved.piece);
        has_pieces(self.reader.codec(), existing, pieces)
    }

    fn read_files(
        &self,
        files: &[(&BlockList, Option<&RandomAccessInput>)],
        consume: &mut dyn FnMut(&mut dyn Iterator<Item = ContentChunk>),
    ) {
        let files: Vec<_> = files
            .iter()
            .map(|&(block_list, basis)| RequestedFile {
                block_list,
                basis: basis.map(|file| Basis {
                    file,
                    offsets: self.locate_pieces(block_list, file),
                }),
            })
            .collect();
        let batches = self.split_into_batches(&files);
        map_ordered(
            batches.len(),
            self.reader.thread_count(),
            |batch_index| self.read_batch(&batches[batch_index]),
            |results| consume(&mut results.flatten()),
        );
    }
}
