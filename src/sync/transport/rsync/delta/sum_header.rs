//! The header that describes how a basis is divided into blocks.

use std::io::{self, Read};
use std::ops::Range;

use super::checksum::{ChecksumKind, Checksums};
use super::input::{read_i32, violation_error};

/// rsync's block length for small files.
const MIN_DEFAULT_BLOCK_LEN: u64 = 700;
/// The sums of such blocks take at most 0.5% of a file.
const PREFERRED_BLOCK_LEN: u64 = 2048;
/// Blocks grow to stay within this count, which bounds the sender's memory.
const PREFERRED_MAX_BLOCK_COUNT: u64 = 1 << 21;
/// A requested block length grows to stay within this count, which a stock sender can allocate.
const MAX_REQUESTED_BLOCK_COUNT: u64 = 1 << 24;
/// The limit from protocol 30 on. This end never selects a longer block.
const MAX_BLOCK_LEN: u32 = 1 << 17;
const MAX_BLOCK_LEN_BEFORE_VERSION_30: u32 = 1 << 29;
const MAX_BLOCK_COUNT: u32 = i32::MAX as u32;
const MIN_STRONG_LEN: u32 = 2;
/// The length of a strong sum in a retry, unless the digest is shorter.
const FULL_STRONG_LEN: u32 = 16;

/// Returns the block length for a basis of `basis_len` bytes. It is never longer than rsync's, the
/// square root of `basis_len`, with which scattered edits to a large file cost several times more.
pub(in crate::sync) fn select_block_len(basis_len: u64) -> u32 {
    let rsync_len = (basis_len.isqrt() / 8 * 8).max(MIN_DEFAULT_BLOCK_LEN);
    // A power of two keeps blocks aligned with the pages of databases and disk images.
    let bounded_len = basis_len
        .div_ceil(PREFERRED_MAX_BLOCK_COUNT)
        .next_power_of_two()
        .clamp(PREFERRED_BLOCK_LEN, MAX_BLOCK_LEN.into());
    rsync_len.min(bounded_len) as u32
}

/// Returns a strong sum length at which a false match in the whole file is improbable: each of
/// `basis_len` windows is compared with each block, and the weak sum contributes 32 bits.
fn select_strong_len(basis_len: u64, block_len: u32) -> u32 {
    const SAFETY_BITS: u32 = 11;
    let comparison_bits = 2 * basis_len.max(1).ilog2();
    let bits = (comparison_bits + SAFETY_BITS).saturating_sub(block_len.ilog2() + u32::BITS);
    bits.div_ceil(8).max(MIN_STRONG_LEN)
}

/// The division of a basis into blocks. The fields are in wire order, with 32 bits each.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::sync) struct SumHeader {
    pub(in crate::sync) block_count: u32,
    block_len: u32,
    /// The length of each strong sum on the wire.
    pub(super) strong_len: u32,
    /// The length of the last block, the tail, or 0 if it is a full block.
    pub(super) tail_len: u32,
}

impl SumHeader {
    /// The header of a request for a whole file.
    pub(in crate::sync) const EMPTY: Self = Self {
        block_count: 0,
        block_len: 0,
        strong_len: 0,
        tail_len: 0,
    };

    /// Returns the header for a basis of `basis_len` bytes. A retry follows a digest mismatch, so
    /// it uses full-length strong sums.
    pub(in crate::sync) fn for_basis(
        basis_len: u64,
        requested_block_len: Option<u32>,
        is_retry: bool,
        checksums: &Checksums,
    ) -> Self {
        if checksums.kind == ChecksumKind::None {
            return Self::EMPTY;
        }
        let block_len = match requested_block_len {
            None | Some(0) => select_block_len(basis_len),
            Some(len) => u64::from(len)
                .max(basis_len.div_ceil(MAX_REQUESTED_BLOCK_COUNT))
                .min(MAX_BLOCK_LEN.into()) as u32,
        };
        let basis_len = basis_len.min(u64::from(MAX_BLOCK_COUNT) * u64::from(block_len));
        let strong_len = if is_retry {
            FULL_STRONG_LEN
        } else {
            select_strong_len(basis_len, block_len)
        };
        Self {
            block_count: basis_len.div_ceil(block_len.into()) as u32,
            block_len,
            strong_len: strong_len.min(checksums.kind.digest_len() as u32),
            tail_len: (basis_len % u64::from(block_len)) as u32,
        }
    }

    pub(in crate::sync) fn read(reader: &mut impl Read, checksums: &Checksums) -> io::Result<Self> {
        let mut read_field = |name: &str, min: u32, max: u32| {
            let value = read_i32(reader)?;
            let field = u32::try_from(value).ok();
            field.filter(|field| (min..=max).contains(field)).ok_or_else(|| {
                violation_error(format!(
                    "the {name} in a checksum header is {value}, outside the range {min} to {max}"
                ))
            })
        };
        let max_block_len = if checksums.version < 30 {
            MAX_BLOCK_LEN_BEFORE_VERSION_30
        } else {
            MAX_BLOCK_LEN
        };
        // In a retry, rsync 3.2 pads the sums of a shorter digest to the full length.
        let max_strong_len = FULL_STRONG_LEN.max(checksums.kind.digest_len() as u32);
        let block_count = read_field("block count", 0, MAX_BLOCK_COUNT)?;
        let block_len = read_field("block length", block_count.min(1), max_block_len)?;
        Ok(Self {
            block_count,
            block_len,
            strong_len: read_field("strong sum length", 0, max_strong_len)?,
            tail_len: read_field("last block length", 0, block_len)?,
        })
    }

    pub(in crate::sync) fn write(&self, output: &mut Vec<u8>) {
        for field in [
            self.block_count,
            self.block_len,
            self.strong_len,
            self.tail_len,
        ] {
            output.extend(field.to_le_bytes());
        }
    }

    pub(in crate::sync) fn block_len(&self) -> u32 {
        self.block_len
    }

    pub(in crate::sync) fn basis_len(&self) -> u64 {
        if self.block_count == 0 {
            return 0;
        }
        self.get_block_offset(self.full_block_count()) + u64::from(self.tail_len)
    }

    /// Returns the range of the basis that `blocks` cover, or `None` if one does not exist.
    pub(in crate::sync) fn byte_range(&self, blocks: Range<u32>) -> Option<Range<u64>> {
        let to_offset = |block| self.get_block_offset(block).min(self.basis_len());
        (blocks.start <= blocks.end && blocks.end <= self.block_count)
            .then(|| to_offset(blocks.start)..to_offset(blocks.end))
    }

    /// Returns the number of blocks without the tail.
    pub(super) fn full_block_count(&self) -> u32 {
        self.block_count.saturating_sub(self.tail_len.min(1))
    }

    pub(super) fn get_block_offset(&self, block: u32) -> u64 {
        u64::from(block) * u64::from(self.block_len)
    }
}
