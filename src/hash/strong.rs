//! The strong hashes that confirm a match of weak sums.

use blake2b_simd::many::{HashManyJob, hash_many};
use md4::{Digest, Md4};
use twox_hash::XxHash3_64;

use super::blake3_batch::{BatchHasher, Hash};
use super::simd;

/// The key of the strong sums of a native signature.
pub(crate) type Key = [u8; 16];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum StrongSum {
    Blake3(Key),
    Blake2,
    Md4,
    /// XXH3 with a seed. It is several times faster but not collision-resistant, so it is used only
    /// where a digest verifies the result.
    Xxh3(u64),
}

impl StrongSum {
    /// Returns the length of a sum before truncation.
    pub(crate) fn full_len(&self) -> usize {
        match self {
            Self::Blake3(_) | Self::Blake2 => 32,
            Self::Md4 => 16,
            Self::Xxh3(_) => 8,
        }
    }

    /// Returns the number of blocks of `block_len` bytes that SIMD hashes in about the time of one.
    pub(crate) fn get_batch_len(&self, block_len: usize) -> usize {
        match self {
            Self::Blake3(_) => (simd::MAX_LANES / block_len.div_ceil(blake3::CHUNK_LEN)).max(1),
            Self::Blake2 => 4,
            Self::Md4 | Self::Xxh3(_) => 1,
        }
    }

    /// Returns the sum of each of `blocks`, zero-padded to 32 bytes. The blocks must have the same,
    /// nonzero length.
    pub(crate) fn hash_blocks(&self, blocks: &[&[u8]]) -> Vec<Hash> {
        match self {
            Self::Blake3(key) => BatchHasher::new(&pad_with_zeros(key)).hash_inputs(blocks),
            Self::Blake2 => {
                let mut params = blake2b_simd::Params::new();
                params.hash_length(self.full_len());
                let mut jobs: Vec<_> = blocks
                    .iter()
                    .map(|block| HashManyJob::new(&params, block))
                    .collect();
                hash_many(&mut jobs);
                jobs.iter()
                    .map(|job| pad_with_zeros(job.to_hash().as_bytes()))
                    .collect()
            }
            Self::Md4 => blocks
                .iter()
                .map(|block| pad_with_zeros(&Md4::digest(block)))
                .collect(),
            Self::Xxh3(seed) => blocks
                .iter()
                .map(|block| {
                    pad_with_zeros(&XxHash3_64::oneshot_with_seed(*seed, block).to_le_bytes())
                })
                .collect(),
        }
    }
}

fn pad_with_zeros(bytes: &[u8]) -> Hash {
    let mut padded = [0; 32];
    padded[..bytes.len()].copy_from_slice(bytes);
    padded
}
