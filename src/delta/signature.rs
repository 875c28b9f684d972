//! The in-memory representation of a signature.

use std::fmt;
use std::ops::Range;

use super::params::{SignatureParams, StrongHash, WeakSum};
use crate::error::ErrorKind;
use crate::fs::AccessInfo;
use crate::hash::strong::StrongSum;

/// The block index stores entry numbers as `u32`.
const MAX_ENTRIES: u64 = u32::MAX as u64;

/// The checksums of the blocks of an old file. They are sufficient to compute a delta against it.
///
/// ```
/// use rollsync::{Signature, SignatureOptions};
///
/// let signature = Signature::of(&[7; 10_000], &SignatureOptions::default().block_size(1000))?;
/// assert_eq!(signature.signed_blocks(), 10);
///
/// let mut stored = Vec::new();
/// signature.write_to(&mut stored)?;
/// assert_eq!(Signature::read_from(&stored)?.old_len(), Some(10_000));
/// # Ok::<(), rollsync::Error>(())
/// ```
#[derive(Clone)]
pub struct Signature {
    pub(crate) params: SignatureParams,
    pub(crate) old_len: Option<u64>,
    /// The file that was signed, or that the signature was read from.
    pub(crate) origin: Option<AccessInfo>,
    entries: Vec<u8>,
    extents: Vec<Extent>,
}

/// The entries from `first_entry` up to the next extent belong to contiguous blocks that start at
/// `offset` of the old file.
#[derive(Clone, Copy)]
struct Extent {
    first_entry: usize,
    offset: u64,
}

impl Signature {
    /// Returns the block size in bytes.
    pub fn block_size(&self) -> usize {
        self.params.block_len
    }

    /// Returns the number of blocks that have checksums. A native signature omits blocks of zeros.
    pub fn signed_blocks(&self) -> usize {
        self.entries.len() / self.params.entry_len()
    }

    /// Returns the length of the old file, or `None` for a librsync signature, which does not store
    /// it.
    pub fn old_len(&self) -> Option<u64> {
        self.old_len
    }

    /// Returns the rolling checksum, and the number of its bytes that are stored per block.
    pub fn weak_sum(&self) -> (WeakSum, usize) {
        (self.params.weak, self.params.weak_len)
    }

    /// Returns the strong hash, and the number of its bytes that are stored per block.
    pub fn strong_hash(&self) -> (StrongHash, usize) {
        let hash = match self.params.strong {
            StrongSum::Blake3(_) => StrongHash::Blake3,
            StrongSum::Blake2 => StrongHash::Blake2,
            StrongSum::Md4 => StrongHash::Md4,
            StrongSum::Xxh3(_) => unreachable!("XXH3 signatures are internal to sync"),
        };
        (hash, self.params.strong_len)
    }

    pub(crate) fn empty(params: SignatureParams) -> Self {
        Self {
            params,
            old_len: None,
            origin: None,
            entries: Vec::new(),
            extents: Vec::new(),
        }
    }

    /// Appends the `entries` of contiguous blocks that start at `offset`, after all earlier blocks.
    pub(crate) fn append_entries(&mut self, offset: u64, entries: &[u8]) -> Result<(), ErrorKind> {
        let first_entry = self.signed_blocks();
        if (first_entry + entries.len() / self.params.entry_len()) as u64 > MAX_ENTRIES {
            return Err(ErrorKind::TooManyBlocks { limit: MAX_ENTRIES });
        }
        if !entries.is_empty() && (first_entry == 0 || self.entry_offset(first_entry) != offset) {
            self.extents.push(Extent {
                first_entry,
                offset,
            });
        }
        self.entries.extend_from_slice(entries);
        Ok(())
    }

    /// Truncates every entry to the sum lengths of `params`, which must not exceed the current
    /// ones.
    pub(super) fn truncate_sums(&mut self, params: SignatureParams) {
        if params == self.params {
            return;
        }
        let entry_count = self.signed_blocks();
        let long_len = self.params.entry_len();
        let short_len = params.entry_len();
        for entry in 0..entry_count {
            let start = entry * long_len + self.params.weak_len - params.weak_len;
            self.entries
                .copy_within(start..start + short_len, entry * short_len);
        }
        self.entries.truncate(entry_count * short_len);
        self.params = params;
    }

    /// Yields the offset and the entries of each run of contiguous signed blocks.
    pub(crate) fn iter_extents(&self) -> impl Iterator<Item = (u64, &[u8])> {
        let entry_len = self.params.entry_len();
        self.extents.iter().enumerate().map(move |(index, extent)| {
            let bytes = extent.first_entry * entry_len..self.extent_end(index) * entry_len;
            (extent.offset, &self.entries[bytes])
        })
    }

    #[inline]
    fn entry_bytes(&self, entry: usize) -> &[u8] {
        &self.entries[entry * self.params.entry_len()..][..self.params.entry_len()]
    }

    /// Returns the low 32 bits of the weak sum of `entry`.
    #[inline(always)]
    pub(super) fn entry_key(&self, entry: usize) -> u32 {
        let start = entry * self.params.entry_len() + self.params.weak_len - 4;
        let bytes = self.entries[start..].first_chunk();
        u32::from_be_bytes(*bytes.expect("a weak sum has at least 4 bytes"))
    }

    #[inline]
    pub(super) fn entry_weak_sum(&self, entry: usize) -> u64 {
        let high = &self.entry_bytes(entry)[..self.params.weak_len - 4];
        high.iter().fold(0, |sum, &byte| sum << 8 | u64::from(byte)) << 32
            | u64::from(self.entry_key(entry))
    }

    #[inline]
    pub(super) fn entry_strong_sum(&self, entry: usize) -> &[u8] {
        &self.entry_bytes(entry)[self.params.weak_len..]
    }

    /// Returns the offset in the old file of the block of `entry`.
    pub(super) fn entry_offset(&self, entry: usize) -> u64 {
        let extent = self.extents[self.find_extent(entry)];
        extent.offset + (entry - extent.first_entry) as u64 * self.params.block_len as u64
    }

    /// Returns the number of entries whose blocks may have the full `block_len`. This includes the
    /// last entry of a librsync signature, whose length is unknown.
    pub(super) fn full_block_count(&self) -> usize {
        let has_tail = self
            .old_len
            .is_some_and(|len| !len.is_multiple_of(self.params.block_len as u64));
        self.signed_blocks() - usize::from(has_tail)
    }

    fn find_extent(&self, entry: usize) -> usize {
        self.extents
            .partition_point(|extent| extent.first_entry <= entry)
            - 1
    }

    /// Returns the number of the first entry after the extent `extent_index`.
    fn extent_end(&self, extent_index: usize) -> usize {
        self.extents
            .get(extent_index + 1)
            .map_or(self.signed_blocks(), |next| next.first_entry)
    }

    /// Returns `entry` and the entries of the full-length blocks that follow it without a gap.
    pub(super) fn find_contiguous_entries(&self, entry: usize) -> Range<usize> {
        let end = self.extent_end(self.find_extent(entry));
        entry..end.min(self.full_block_count())
    }

    /// Returns the first entry whose block starts at or after `offset`, or the number of entries if
    /// there is none.
    pub(super) fn find_entry_from(&self, offset: u64) -> usize {
        let Some(extent_index) = self
            .extents
            .partition_point(|extent| extent.offset <= offset)
            .checked_sub(1)
        else {
            return 0;
        };
        let extent = self.extents[extent_index];
        let skipped_blocks = (offset - extent.offset).div_ceil(self.params.block_len as u64);
        (extent.first_entry as u64)
            .saturating_add(skipped_blocks)
            .min(self.extent_end(extent_index) as u64) as usize
    }
}

impl fmt::Debug for Signature {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter
            .debug_struct("Signature")
            .field("block_size", &self.block_size())
            .field("signed_blocks", &self.signed_blocks())
            .field("old_len", &self.old_len)
            .field("weak_sum", &self.weak_sum())
            .field("strong_hash", &self.strong_hash())
            .finish()
    }
}
