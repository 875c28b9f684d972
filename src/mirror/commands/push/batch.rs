//! The output of one chunking job: pieces, and the stored blocks that the hosts lack.

use std::ops::Range;

use crate::concurrency::BufferPool;
use crate::mirror::format::block::{BlockDescription, BlockEncoder, StoredForm};
use crate::mirror::format::codec::Codec;
use crate::mirror::format::piece::Piece;

pub(super) struct PieceBatch {
    pub(super) pieces: Vec<Piece>,
    /// The numbers of the indexed blocks that `pieces` require.
    pub(super) reused_blocks: Vec<u32>,
    /// The blocks among `pieces` that at least one assigned host lacks.
    pub(super) new_blocks: Vec<NewBlock>,
    /// The new blocks that may be stored as deltas, once their bases have been read.
    pub(super) candidates: Vec<DeltaCandidate>,
    pub(super) candidate_bytes: Vec<u8>,
    encoder: BlockEncoder,
}

pub(super) struct NewBlock {
    pub(super) description: BlockDescription,
    pub(super) stored_form: StoredForm,
}

pub(super) struct DeltaCandidate {
    pub(super) piece_index: usize,
    /// Describes the block as it would be stored without a delta.
    pub(super) description: BlockDescription,
    /// The range of the content in [`PieceBatch::candidate_bytes`].
    pub(super) content_range: Range<usize>,
    pub(super) base_number: u32,
    /// See [`DeltaInfo::generation`](crate::mirror::format::block::DeltaInfo::generation).
    pub(super) generation: u32,
}

impl PieceBatch {
    pub(super) fn new(stored_buffers: BufferPool) -> Self {
        Self {
            pieces: Vec::new(),
            reused_blocks: Vec::new(),
            new_blocks: Vec::new(),
            candidates: Vec::new(),
            candidate_bytes: Vec::new(),
            encoder: BlockEncoder::new(stored_buffers),
        }
    }

    /// Encodes `bytes` as the block with `description`. It is uploaded only if the result is added
    /// to `new_blocks`.
    pub(super) fn encode_block(
        &mut self,
        codec: &Codec,
        description: BlockDescription,
        bytes: &[u8],
    ) -> NewBlock {
        NewBlock {
            description,
            stored_form: self.encoder.encode(codec, &description.block.id, bytes),
        }
    }

    /// Empties the batch, and keeps its buffers.
    pub(super) fn clear(&mut self) {
        self.pieces.clear();
        self.reused_blocks.clear();
        self.new_blocks.clear();
        self.candidates.clear();
        self.candidate_bytes.clear();
    }
}

/// Appends `new_pieces` to the `pieces` of a file, and merges adjacent runs of zeros.
pub(super) fn append_pieces(pieces: &mut Vec<Piece>, new_pieces: &[Piece]) {
    for &piece in new_pieces {
        match (pieces.last_mut(), piece) {
            (Some(last @ Piece::Zeros(_)), Piece::Zeros(_)) => {
                *last = Piece::zeros(last.len() + piece.len())
            }
            _ => pieces.push(piece),
        }
    }
}
