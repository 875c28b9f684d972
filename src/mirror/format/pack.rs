//! Packs: a header that lists blocks, followed by a few megabytes of stored blocks.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::block::{
    Block, BlockDescription, DeltaInfo, MAX_BLOCK_LEN, MIN_SEARCHABLE_LEN, StoredForm, WeakSum,
};
use super::codec::{BlockId, Codec, ContentKind};
use super::envelope::{Magic, decode_object, encode_object, unwrap_version_1};
use super::id::{ID_LEN, RunId, is_hex};
use crate::concurrency::Buffer;
use crate::delta::known_blocks::WeakSum48;
use crate::mirror::backend::compute_crc32;
use crate::mirror::error::Result;

const MAGIC: &Magic = b"\x89RSP";
const VERSION_1_ENTRY_LEN: usize = 42;
/// The length of the magic number, the format version and the checksum of a header.
const ENVELOPE_LEN: u32 = 9;
const MIN_ENTRY_LEN: u32 = 37;
const MAX_BLOCK_COUNT: usize = 1 << 16;
const MAX_HEADER_LEN: u32 = 8 << 20;
pub(crate) const MAX_PACK_LEN: u64 = 32 << 20;

/// The fields of a pack's object name: `ID-HEADER-MANIFEST-CRC`, or `ID-COUNT-CRC` in version 1.
#[derive(Clone, Copy)]
pub(crate) struct PackInfo {
    pub(crate) run_id: RunId,
    header_len: u32,
    /// The stored length of the manifest blocks, which follow the header.
    manifest_len: u32,
    /// The CRC-32 of the whole pack.
    pub(crate) checksum: u32,
}

impl PackInfo {
    /// Returns `None` if `name` is not a pack name.
    pub(crate) fn from_name(name: &str) -> Option<Self> {
        let (id, header_len, manifest_len, checksum) = match name.split('-').collect::<Vec<_>>()[..]
        {
            [id, header_len, manifest_len, checksum] => (
                id,
                header_len.parse().ok()?,
                manifest_len.parse().ok()?,
                checksum,
            ),
            [id, block_count, checksum] => {
                let block_count: usize = block_count.parse().ok()?;
                if block_count > MAX_BLOCK_COUNT {
                    return None;
                }
                (
                    id,
                    ENVELOPE_LEN + (block_count * VERSION_1_ENTRY_LEN) as u32,
                    0,
                    checksum,
                )
            }
            _ => return None,
        };
        let is_header_len_valid = (ENVELOPE_LEN..=MAX_HEADER_LEN).contains(&header_len);
        if !is_header_len_valid || !is_hex(id, ID_LEN) || !is_hex(checksum, 8) {
            return None;
        }
        Some(Self {
            run_id: RunId::from_prefix(id)?,
            header_len,
            manifest_len,
            checksum: u32::from_str_radix(checksum, 16).ok()?,
        })
    }

    /// An upper bound of the number of blocks.
    pub(crate) fn max_block_count(self) -> usize {
        (self.header_len / MIN_ENTRY_LEN) as usize
    }

    pub(crate) fn header_len(self) -> u64 {
        self.header_len.into()
    }

    /// The offsets of the manifest blocks.
    pub(crate) fn manifest_range(self) -> Range<u64> {
        self.header_len()..self.header_len() + u64::from(self.manifest_len)
    }
}

pub(crate) fn is_pack_name(name: &str) -> bool {
    PackInfo::from_name(name).is_some()
}

pub(crate) struct HeaderEntry {
    pub(crate) description: BlockDescription,
    pub(crate) stored_len: u32,
}

/// The stored form of a [`HeaderEntry`].
#[derive(Serialize, Deserialize)]
struct StoredEntry {
    id: BlockId,
    len: u32,
    stored_len: u32,
    is_manifest: bool,
    weak_sum: StoredWeakSum,
    /// It is not boxed, because a long-lived allocation for each block fragments the heap.
    delta: Option<StoredDelta>,
}

#[derive(Serialize, Deserialize)]
enum StoredWeakSum {
    None,
    Prefix(WeakSum48),
    Whole(WeakSum48),
}

#[derive(Serialize, Deserialize)]
struct StoredDelta {
    content_id: BlockId,
    content_len: u32,
    base_id: BlockId,
    generation: u32,
}

impl StoredEntry {
    fn new(BlockDescription { block, delta }: &BlockDescription, stored_len: usize) -> Self {
        Self {
            id: block.id,
            len: block.len,
            stored_len: stored_len as u32,
            is_manifest: block.kind == ContentKind::Manifest,
            weak_sum: match block.weak_sum {
                WeakSum::None => StoredWeakSum::None,
                WeakSum::Prefix(sum) => StoredWeakSum::Prefix(sum),
                WeakSum::Whole(sum) => StoredWeakSum::Whole(sum),
            },
            delta: delta.map(|delta| StoredDelta {
                content_id: delta.content_id,
                content_len: delta.content_len,
                base_id: delta.base_id,
                generation: delta.generation,
            }),
        }
    }

    fn from_version_1(bytes: &[u8; VERSION_1_ENTRY_LEN]) -> Self {
        let [id @ .., w0, w1, w2, w3, w4, w5, l0, l1, s0, s1] = *bytes;
        let len = u16::from_le_bytes([l0, l1]);
        Self {
            id,
            len: len.into(),
            stored_len: u16::from_le_bytes([s0, s1]).into(),
            is_manifest: false,
            weak_sum: if usize::from(len) == MIN_SEARCHABLE_LEN {
                StoredWeakSum::Whole([w0, w1, w2, w3, w4, w5])
            } else {
                StoredWeakSum::None
            },
            delta: None,
        }
    }

    fn is_valid(&self, codec: &Codec) -> bool {
        let content_len = self
            .delta
            .as_ref()
            .map_or(self.len, |delta| delta.content_len);
        let min_content_len = match self.weak_sum {
            StoredWeakSum::None => 1,
            StoredWeakSum::Prefix(_) | StoredWeakSum::Whole(_) => MIN_SEARCHABLE_LEN,
        };
        (min_content_len..=MAX_BLOCK_LEN).contains(&(content_len as usize))
            && (1..=MAX_BLOCK_LEN).contains(&(self.len as usize))
            && (1..=self.len + codec.tag_len() as u32).contains(&self.stored_len)
    }

    fn into_entry(self) -> HeaderEntry {
        let block = Block {
            id: self.id,
            len: self.len,
            kind: if self.is_manifest {
                ContentKind::Manifest
            } else {
                ContentKind::File
            },
            weak_sum: match self.weak_sum {
                StoredWeakSum::None => WeakSum::None,
                StoredWeakSum::Prefix(sum) => WeakSum::Prefix(sum),
                StoredWeakSum::Whole(sum) => WeakSum::Whole(sum),
            },
        };
        let delta = self.delta.map(|delta| DeltaInfo {
            content_id: delta.content_id,
            content_len: delta.content_len,
            base_id: delta.base_id,
            generation: delta.generation,
        });
        HeaderEntry {
            description: BlockDescription { block, delta },
            stored_len: self.stored_len,
        }
    }
}

/// The entries of the `header` of the pack `name`, in the order of their blocks. Returns `None` if
/// it is corrupt.
pub(crate) fn decode_header(
    codec: &Codec,
    name: &str,
    header: &[u8],
) -> Option<impl Iterator<Item = HeaderEntry> + use<>> {
    let entries: Vec<StoredEntry> = match decode_object(codec, MAGIC, name.get(..ID_LEN)?, header) {
        Some(entries) => entries,
        None => {
            let (entries, _) = unwrap_version_1(codec, MAGIC, header)?.as_chunks();
            entries.iter().map(StoredEntry::from_version_1).collect()
        }
    };
    let is_valid = entries.iter().all(|entry| entry.is_valid(codec));
    is_valid.then(|| entries.into_iter().map(StoredEntry::into_entry))
}

/// The part of a pack that holds a replica. Each part is contiguous, so reads are long ranges.
#[derive(Clone, Copy)]
pub(crate) enum ReplicaRole {
    Manifest,
    /// The host ranks first, so a pull reads the block from it.
    Primary,
    Secondary,
}

impl ReplicaRole {
    pub(crate) fn new(kind: ContentKind, ranks_first: bool) -> Self {
        match kind {
            ContentKind::Manifest => Self::Manifest,
            ContentKind::File if ranks_first => Self::Primary,
            ContentKind::File => Self::Secondary,
        }
    }
}

/// Accumulates the blocks of one pack.
#[derive(Default)]
pub(crate) struct PackBuilder {
    /// One for each [`ReplicaRole`].
    sections: [Section; 3],
}

#[derive(Default)]
struct Section {
    entries: Vec<StoredEntry>,
    len: usize,
    copied_bytes: Vec<u8>,
    /// The other blocks, each with the index in `copied_bytes` at which it belongs.
    shared_blocks: Vec<(usize, Arc<Buffer>)>,
}

impl Section {
    fn append_parts<'a>(&'a self, parts: &mut Vec<&'a [u8]>) {
        let mut start = 0;
        for (end, block) in &self.shared_blocks {
            parts.extend([&self.copied_bytes[start..*end], block]);
            start = *end;
        }
        parts.push(&self.copied_bytes[start..]);
    }
}

/// A complete pack, which borrows its data from a [`PackBuilder`].
pub(crate) struct EncodedPack<'a> {
    pub(crate) name: String,
    header: Vec<u8>,
    builder: &'a PackBuilder,
}

impl PackBuilder {
    /// Appends a block, whose stored form is `stored`.
    pub(crate) fn push(
        &mut self,
        description: &BlockDescription,
        stored: &StoredForm,
        role: ReplicaRole,
    ) {
        let section = &mut self.sections[role as usize];
        section
            .entries
            .push(StoredEntry::new(description, stored.len()));
        section.len += stored.len();
        match stored {
            StoredForm::Owned(bytes) => section.copied_bytes.extend_from_slice(bytes),
            StoredForm::Shared(buffer) => {
                let index = section.copied_bytes.len();
                section.shared_blocks.push((index, Arc::clone(buffer)));
            }
        }
    }

    fn block_count(&self) -> usize {
        self.sections
            .iter()
            .map(|section| section.entries.len())
            .sum()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.block_count() == 0
    }

    /// Returns true if a block of `stored_len` bytes would make the pack exceed `target_len`.
    pub(crate) fn is_too_full_for(&self, stored_len: usize, target_len: usize) -> bool {
        let data_len: usize = self.sections.iter().map(|section| section.len).sum();
        let estimated_len = data_len + self.block_count() * MIN_ENTRY_LEN as usize;
        estimated_len + stored_len > target_len || self.block_count() == MAX_BLOCK_COUNT
    }

    /// Encodes the header, and generates a new name.
    pub(crate) fn encode(&self, codec: &Codec, run_id: RunId) -> Result<EncodedPack<'_>> {
        let id = run_id.generate_id(ID_LEN)?;
        let entries = Vec::from_iter(self.sections.iter().flat_map(|section| &section.entries));
        let mut pack = EncodedPack {
            header: encode_object(codec, MAGIC, &id, &entries),
            name: id,
            builder: self,
        };
        let checksum = compute_crc32(&pack.parts());
        let manifest_len = self.sections[ReplicaRole::Manifest as usize].len;
        let suffix = format!("-{}-{manifest_len}-{checksum:08x}", pack.header.len());
        pack.name += &suffix;
        Ok(pack)
    }

    /// Removes all blocks, and keeps the buffers.
    pub(crate) fn clear(&mut self) {
        for section in &mut self.sections {
            section.entries.clear();
            section.len = 0;
            section.copied_bytes.clear();
            section.shared_blocks.clear();
        }
    }
}

impl EncodedPack<'_> {
    /// The pack's bytes in order. The first part is the header.
    pub(crate) fn parts(&self) -> Vec<&[u8]> {
        let mut parts = vec![&self.header[..]];
        for section in &self.builder.sections {
            section.append_parts(&mut parts);
        }
        parts
    }

    pub(crate) fn len(&self) -> u64 {
        self.parts().iter().map(|part| part.len() as u64).sum()
    }
}
