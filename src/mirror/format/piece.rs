//! Pieces: the parts that a file or a manifest consists of.

use serde::{Deserialize, Serialize};

use super::block::{BlockDescription, MAX_BLOCK_LEN};
use super::codec::BlockId;

/// A contiguous part of some content.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Piece {
    /// A block's ID and length.
    Block(BlockId, u32),
    /// The length of a run of zeros, little-endian.
    Zeros([u8; 8]),
    /// It names the base too, so a prune keeps the base even if it cannot see the delta block.
    Delta {
        content_id: BlockId,
        len: u32,
        delta_id: BlockId,
        base_id: BlockId,
    },
}

impl Piece {
    pub(crate) fn zeros(len: u64) -> Self {
        Self::Zeros(len.to_le_bytes())
    }

    pub(crate) fn from_block(BlockDescription { block, delta }: &BlockDescription) -> Self {
        match delta {
            None => Self::Block(block.id, block.len),
            Some(delta) => Self::Delta {
                content_id: delta.content_id,
                len: delta.content_len,
                delta_id: block.id,
                base_id: delta.base_id,
            },
        }
    }

    pub(crate) fn len(&self) -> u64 {
        match *self {
            Self::Block(_, len) | Self::Delta { len, .. } => len.into(),
            Self::Zeros(len) => u64::from_le_bytes(len),
        }
    }

    /// The ID of the piece's content, however that is stored. `None` for zeros.
    pub(crate) fn content_id(&self) -> Option<&BlockId> {
        match self {
            Self::Block(content_id, _) | Self::Delta { content_id, .. } => Some(content_id),
            Self::Zeros(_) => None,
        }
    }

    /// The blocks that are needed to read the piece: its own, and then its base.
    pub(crate) fn required_ids(&self) -> impl Iterator<Item = &BlockId> {
        let ids = match self {
            Self::Block(id, _) => [Some(id), None],
            Self::Delta {
                delta_id, base_id, ..
            } => [Some(delta_id), Some(base_id)],
            Self::Zeros(_) => [None, None],
        };
        ids.into_iter().flatten()
    }

    /// Hashes the piece's content, regardless of how it is stored.
    pub(crate) fn hash_into(&self, hasher: &mut blake3::Hasher) {
        match self.content_id() {
            Some(id) => hasher.update(&[0]).update(id),
            None => hasher.update(&[1]).update(&self.len().to_le_bytes()),
        };
    }

    pub(super) fn is_valid(&self) -> bool {
        let max_len = match self {
            Self::Block(..) | Self::Delta { .. } => MAX_BLOCK_LEN as u64,
            Self::Zeros(_) => i64::MAX as u64,
        };
        (1..=max_len).contains(&self.len())
    }
}
