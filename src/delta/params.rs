//! The parameters of a signature: its checksum algorithms, block length and checksum lengths.

use crate::hash::strong::{Key, StrongSum};

/// The maximum block size in bytes. A few blocks are held in memory at a time.
pub const MAX_BLOCK_SIZE: usize = 64 << 20;

/// The rolling checksum of a signature.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum WeakSum {
    /// [`Adler`](crate::hash::Adler), used by native signatures.
    Adler,
    /// [`Rollsum`](crate::hash::Rollsum), used by librsync signatures.
    Rollsum,
    /// [`RabinKarp`](crate::hash::RabinKarp), used by librsync signatures.
    RabinKarp,
}

/// The strong hash of a signature.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum StrongHash {
    /// Keyed BLAKE3, used by native signatures.
    Blake3,
    /// BLAKE2b, used by librsync signatures.
    Blake2,
    /// MD4, used by librsync signatures. It is not collision-resistant.
    Md4,
}

/// Evaluates `$body` with the type alias `$sum` bound to the implementation of the [`WeakSum`]
/// `$weak`.
macro_rules! with_weak_sum {
    ($weak:expr, $sum:ident => $body:expr) => {
        match $weak {
            $crate::delta::WeakSum::Adler => {
                type $sum = $crate::hash::Adler;
                $body
            }
            $crate::delta::WeakSum::Rollsum => {
                type $sum = $crate::hash::Rollsum;
                $body
            }
            $crate::delta::WeakSum::RabinKarp => {
                type $sum = $crate::hash::RabinKarp;
                $body
            }
        }
    };
}
pub(super) use with_weak_sum;

/// The entry of a block in a signature is the low `weak_len` bytes of its weak sum, big-endian,
/// followed by the first `strong_len` bytes of its strong sum.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct SignatureParams {
    pub(crate) weak: WeakSum,
    pub(crate) strong: StrongSum,
    pub(crate) block_len: usize,
    pub(crate) weak_len: usize,
    pub(crate) strong_len: usize,
}

/// The probability of a false match in a file is below 2^-`SAFETY_BITS`.
const SAFETY_BITS: u32 = 30;
/// log2 of the strong-sum comparisons per block of the new file. The matcher hashes at most 8
/// non-matching windows per block, and each is compared with an assumed 4 blocks of equal weak sum.
const COMPARISON_BITS: u32 = 5;
/// The strong sums of a smaller old file are still long enough for a new file of this many blocks.
const MIN_ASSUMED_BLOCKS: u64 = 1 << 13;

impl SignatureParams {
    /// Returns the native parameters for an old file of `old_len` bytes. If `old_len` is `None`,
    /// the sums are long enough for any file.
    pub(crate) fn native(key: Key, block_len: usize, old_len: Option<u64>) -> Self {
        let old_len = old_len.unwrap_or(u64::MAX >> 1);
        let block_count = old_len.div_ceil(block_len as u64).max(MIN_ASSUMED_BLOCKS);
        let strong_bits = SAFETY_BITS + COMPARISON_BITS + log2_ceil(block_count);
        // Scanning one block yields `old_len / 2^weak_bits` false hits; this keeps them below 0.5.
        let weak_bits = log2_ceil(old_len) + 1;
        Self {
            weak: WeakSum::Adler,
            strong: StrongSum::Blake3(key),
            block_len,
            weak_len: weak_bits.div_ceil(8).clamp(4, 6) as usize,
            strong_len: strong_bits.div_ceil(8) as usize,
        }
    }

    /// Returns the block length that minimizes signature plus delta for typical files of `old_len`
    /// bytes.
    ///
    /// The number of edits grows with the file, so the optimum is nearly constant. It increases for
    /// very large files only to bound the signature and the matcher's memory.
    pub(crate) fn default_block_len(old_len: Option<u64>) -> usize {
        const MAX_BLOCKS: u64 = 1 << 22;
        match old_len {
            Some(..=0x1_0000) => 256,
            Some(..=0x10_0000) => 512,
            _ => (old_len.unwrap_or(0) / MAX_BLOCKS)
                .next_power_of_two()
                .clamp(1024, 64 << 10) as usize,
        }
    }

    /// Native signatures omit blocks of zeros, and native deltas have an operation for zeros.
    pub(crate) fn is_native(&self) -> bool {
        self.weak == WeakSum::Adler
    }

    pub(crate) fn entry_len(&self) -> usize {
        self.weak_len + self.strong_len
    }

    /// Returns the low `weak_len` bytes of `sum`, which an entry stores.
    pub(crate) fn truncate_weak_sum(&self, sum: u64) -> u64 {
        sum & u64::MAX >> (64 - 8 * self.weak_len)
    }
}

pub(super) fn log2_ceil(number: u64) -> u32 {
    number.next_power_of_two().ilog2()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sum_lengths_grow_with_file_length() {
        let get_lengths = |old_len: u64| {
            let params = SignatureParams::native([0; 16], 1024, Some(old_len));
            (params.weak_len, params.strong_len)
        };
        assert_eq!(
            [0, 8 << 20, (8 << 20) + 1].map(get_lengths),
            [(4, 6), (4, 6), (4, 7)]
        );
        assert_eq!(
            [2 << 30, (2 << 30) + 1, 1 << 40].map(get_lengths),
            [(4, 7), (5, 8), (6, 9)]
        );
    }
}
