//! Blocks: their description in a pack header, and their stored form.

use std::ops::Deref;
use std::sync::Arc;

use zstd::zstd_safe::{CCtx, CParameter, DCtx};

use super::codec::{BlockId, Codec, ContentKind};
use crate::concurrency::{Buffer, BufferPool};
use crate::delta::known_blocks::{WeakSum48, compute_weak_sum};
use crate::format::compression_buffer::CompressionBuffer;

/// The length of a full block. A block is shorter at the end of a file or before data that is
/// already stored, and one that replaces an edited block may be longer.
pub const BLOCK_LEN: usize = 512 << 10;
/// The format's limit for the content of a block, and for the operations of a delta.
pub(crate) const MAX_BLOCK_LEN: usize = 1 << 20;
/// A shorter block has no weak sum, so it is found only by its ID. It is also the length of a full
/// block in version 1.
pub(crate) const MIN_SEARCHABLE_LEN: usize = 32 << 10;
/// The length of the prefix that a weak sum covers. It is short enough to survive most edits of its
/// block, and then locates the edited block in the new file.
pub(crate) const PREFIX_LEN: usize = 1 << 10;
/// Level 2 with a table of half its size, which stays in the L2 cache with the block. It takes a
/// quarter less time than level 3 with halved tables, and costs about 5% in size.
const COMPRESSION_PARAMETERS: [CParameter; 2] =
    [CParameter::CompressionLevel(2), CParameter::HashLog(15)];
/// A shorter stored form is copied into each of its packs, which then take fewer system calls.
const MIN_SHARED_LEN: usize = BLOCK_LEN / 2;

/// The weak sum by which a block is found at any offset of a file.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum WeakSum {
    None,
    /// Covers the first [`PREFIX_LEN`] bytes of the content.
    Prefix(WeakSum48),
    /// Covers all [`MIN_SEARCHABLE_LEN`] bytes of a block that version 1 has written.
    Whole(WeakSum48),
}

impl WeakSum {
    fn from_content(content: &[u8]) -> Self {
        if content.len() < MIN_SEARCHABLE_LEN {
            return Self::None;
        }
        Self::Prefix(compute_weak_sum(&content[..PREFIX_LEN]))
    }
}

/// A block stores either content, or the operations of a delta.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Block {
    pub(crate) id: BlockId,
    /// The length of the content or of the operations, before compression.
    pub(crate) len: u32,
    pub(crate) kind: ContentKind,
    pub(crate) weak_sum: WeakSum,
}

/// The content that a delta block produces.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct DeltaInfo {
    pub(crate) content_id: BlockId,
    pub(crate) content_len: u32,
    /// The block that the operations copy from. It is never a delta itself.
    pub(crate) base_id: BlockId,
    /// The number of successive deltas against this base, including this one.
    pub(crate) generation: u32,
}

/// All that a pack header states about a block, except where it is stored.
#[derive(Clone, Copy)]
pub(crate) struct BlockDescription {
    pub(crate) block: Block,
    pub(crate) delta: Option<DeltaInfo>,
}

impl BlockDescription {
    /// `id` must be the [ID](Codec::compute_id) of `content`.
    pub(crate) fn from_content(id: BlockId, kind: ContentKind, content: &[u8]) -> Self {
        let block = Block {
            id,
            len: content.len() as u32,
            kind,
            weak_sum: WeakSum::from_content(content),
        };
        Self { block, delta: None }
    }

    /// Describes the delta block whose `operations` turn the block `base_id` into this one.
    pub(crate) fn to_delta(
        self,
        codec: &Codec,
        base_id: BlockId,
        operations: &[u8],
        generation: u32,
    ) -> Self {
        let content = self.block;
        Self {
            block: Block {
                id: codec.compute_delta_id(&content.id, &base_id, operations),
                len: operations.len() as u32,
                ..content
            },
            delta: Some(DeltaInfo {
                content_id: content.id,
                content_len: content.len,
                base_id,
                generation,
            }),
        }
    }
}

/// The bytes of a block in a pack.
pub(crate) enum StoredForm {
    Owned(Vec<u8>),
    /// The packs of all replicas refer to this buffer.
    Shared(Arc<Buffer>),
}

impl Deref for StoredForm {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Owned(bytes) => bytes,
            Self::Shared(buffer) => buffer,
        }
    }
}

/// Converts blocks to their stored form.
pub(crate) struct BlockEncoder {
    context: CCtx<'static>,
    buffer: CompressionBuffer,
    shared_buffers: BufferPool,
}

impl BlockEncoder {
    pub(crate) fn new(shared_buffers: BufferPool) -> Self {
        let mut context = CCtx::create();
        for parameter in COMPRESSION_PARAMETERS {
            context
                .set_parameter(parameter)
                .expect("COMPRESSION_PARAMETERS are valid");
        }
        Self {
            context,
            buffer: CompressionBuffer::default(),
            shared_buffers,
        }
    }

    /// The stored form of the block `id`: its `bytes`, compressed if that is shorter, and then
    /// encrypted.
    pub(crate) fn encode(&mut self, codec: &Codec, id: &BlockId, bytes: &[u8]) -> StoredForm {
        self.buffer
            .fill(bytes, |output| self.context.compress2(output, bytes));
        let shortest = match self.buffer.as_slice() {
            [] => bytes,
            compressed => compressed,
        };
        let stored_len = shortest.len() + codec.tag_len();
        if stored_len < MIN_SHARED_LEN {
            let mut stored = vec![0; stored_len];
            codec.encrypt_block(id, shortest, &mut stored);
            return StoredForm::Owned(stored);
        }
        let mut stored = self.shared_buffers.take(stored_len);
        codec.encrypt_block(id, shortest, &mut stored);
        StoredForm::Shared(stored.into())
    }
}

/// Converts stored blocks to verified bytes.
#[derive(Default)]
pub(crate) struct BlockDecoder {
    /// Created for the first compressed block.
    context: Option<DCtx<'static>>,
    buffer: Vec<u8>,
}

impl BlockDecoder {
    /// Decodes `stored` into `output`, which has the block's length. Returns true if the result has
    /// the block's ID.
    pub(crate) fn decode(
        &mut self,
        codec: &Codec,
        description: &BlockDescription,
        stored: &[u8],
        output: &mut [u8],
    ) -> bool {
        let Block { id, kind, .. } = description.block;
        let compute_id = |bytes: &[u8]| match &description.delta {
            Some(delta) => codec.compute_delta_id(&delta.content_id, &delta.base_id, bytes),
            None => codec.compute_id(kind, bytes),
        };
        self.expand_block(codec, &id, stored, output).is_some() && compute_id(output) == id
    }

    /// Decrypts and decompresses `stored` into `output`, without checking the result against `id`.
    pub(crate) fn expand_block(
        &mut self,
        codec: &Codec,
        id: &BlockId,
        stored: &[u8],
        output: &mut [u8],
    ) -> Option<()> {
        let compressed_len = stored.len().checked_sub(codec.tag_len())?;
        if compressed_len == output.len() {
            return codec.decrypt_block(id, stored, output);
        }
        let compressed = if codec.is_encrypted() {
            self.buffer.resize(self.buffer.len().max(compressed_len), 0);
            codec.decrypt_block(id, stored, &mut self.buffer[..compressed_len])?;
            &self.buffer[..compressed_len]
        } else {
            stored
        };
        let context = self.context.get_or_insert_with(DCtx::create);
        (context.decompress(output, compressed) == Ok(output.len())).then_some(())
    }
}
