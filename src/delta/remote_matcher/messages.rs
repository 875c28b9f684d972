//! The messages of the checksum exchange, and their limits. The order of the fields of the
//! serialized types is part of the wire format.

use serde::{Deserialize, Serialize};

use super::address_mask::Architecture;
use crate::delta::params::{MAX_BLOCK_SIZE, SignatureParams};
use crate::delta::ranges::EncodedRanges;
use crate::hash::digest::Fingerprint;
use crate::hash::strong::{Key, StrongSum};

/// The maximum number of blocks in a round, which bounds the memory of both peers.
pub(super) const MAX_ROUND_BLOCKS: u64 = 1 << 20;
pub(super) const MIN_BLOCK_LEN: u64 = 32;
/// The length of the longest old file that one round can cover.
pub(crate) const MAX_OLD_LEN: u64 = MAX_ROUND_BLOCKS * MAX_BLOCK_SIZE as u64;
/// Strong sums of up to this many bytes use XXH3. They are too short to resist deliberate
/// collisions with any hash function, so the fastest one is used.
const MAX_XXH3_SUM_LEN: u8 = 5;

/// Describes the old file to the peer that has the new file.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct BasisInfo {
    pub(crate) len: u64,
    /// If set, the new file overwrites the old file in place, starting at this offset of the old
    /// file. Bytes from there on can be copied only before they are overwritten.
    pub(crate) overwritten_from: Option<u64>,
    /// If true, the strong sums must be long enough to rule out a false match.
    pub(crate) needs_long_sums: bool,
    /// If true, the files may be identical, so comparing their fingerprints is worthwhile.
    pub(crate) may_be_identical: bool,
}

/// A request for the checksums of some blocks of the old file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct ChecksumRequest {
    pub(super) block_len: u64,
    pub(super) weak_len: u8,
    pub(super) strong_len: u8,
    /// Block numbers. Block `n` starts at offset `n * block_len`.
    pub(super) blocks: EncodedRanges,
    /// If true, the response includes the fingerprint of the old file.
    pub(super) needs_fingerprint: bool,
    /// If set, the checksums cover the old file with its addresses masked.
    pub(super) mask: Option<Architecture>,
}

impl ChecksumRequest {
    /// Returns a response without checksums, for a peer that cannot read the old file.
    pub(crate) fn create_empty_response(&self) -> ChecksumResponse {
        ChecksumResponse {
            zero_blocks: self.blocks.clone(),
            ..ChecksumResponse::default()
        }
    }

    pub(super) fn has_valid_lengths(&self) -> bool {
        self.block_len.is_power_of_two()
            && (MIN_BLOCK_LEN..=MAX_BLOCK_SIZE as u64).contains(&self.block_len)
            && (4..=6).contains(&self.weak_len)
            && (1..=16).contains(&self.strong_len)
    }

    pub(super) fn to_signature_params(&self, key: Key) -> SignatureParams {
        let strong = if self.strong_len <= MAX_XXH3_SUM_LEN {
            let seed = *key.first_chunk().expect("a key has 16 bytes");
            StrongSum::Xxh3(u64::from_le_bytes(seed))
        } else {
            StrongSum::Blake3(key)
        };
        SignatureParams {
            strong,
            weak_len: self.weak_len.into(),
            strong_len: self.strong_len.into(),
            ..SignatureParams::native(key, self.block_len as usize, None)
        }
    }
}

#[derive(Default)]
pub(crate) struct ChecksumResponse {
    /// The requested blocks that contain only zeros. They have no entry.
    pub(crate) zero_blocks: EncodedRanges,
    /// The signature entries of the other requested blocks, in order.
    pub(crate) entries: Vec<u8>,
    pub(crate) fingerprint: Option<Fingerprint>,
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Both types are part of the native protocol's messages, where postcard encodes fields by
    /// position.
    #[test]
    fn fields_keep_their_wire_order() {
        let basis_info = BasisInfo {
            len: 7,
            overwritten_from: Some(5),
            needs_long_sums: false,
            may_be_identical: true,
        };
        assert_eq!(postcard::to_vec(&basis_info).unwrap(), [7, 1, 5, 0, 1]);
        let request = ChecksumRequest {
            block_len: 64,
            weak_len: 4,
            strong_len: 3,
            blocks: EncodedRanges::default(),
            needs_fingerprint: true,
            mask: Some(Architecture::Arm64),
        };
        assert_eq!(postcard::to_vec(&request).unwrap(), [64, 4, 3, 0, 1, 1, 1]);
    }
}
