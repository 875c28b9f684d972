//! The second stage of the filters for patterns of mixed lengths.

use super::gram_scanner::{HashBits, WORD_LEN, load_word, truncate_multiplier};

/// An arbitrary odd number with well-mixed bits.
const MULTIPLIER: u64 = 0xc2b2_ae3d_27d4_eb4f;

/// The hashes of the patterns' first words, or of the whole patterns if they are shorter.
pub(super) struct PrefixSet {
    hashes: HashBits,
    /// One for each length of a hashed prefix.
    multipliers: Vec<u64>,
}

impl PrefixSet {
    pub(super) fn new<'a>(patterns: impl ExactSizeIterator<Item = &'a [u8]>) -> Self {
        let mut hashes = HashBits::with_capacity(patterns.len());
        let mut multipliers = Vec::new();
        for pattern in patterns {
            let prefix_len = pattern.len().min(WORD_LEN);
            let mut prefix = [0; WORD_LEN];
            prefix[..prefix_len].copy_from_slice(&pattern[..prefix_len]);
            let multiplier = truncate_multiplier(MULTIPLIER, prefix_len);
            hashes.insert(load_word(&prefix, 0).wrapping_mul(multiplier));
            if !multipliers.contains(&multiplier) {
                multipliers.push(multiplier);
            }
        }
        Self {
            hashes,
            multipliers,
        }
    }

    /// Returns true if a pattern may start at `bytes`, which has at least [`WORD_LEN`] bytes.
    #[inline(always)]
    pub(super) fn contains_prefix_of(&self, bytes: &[u8]) -> bool {
        let word = load_word(bytes, 0);
        self.multipliers
            .iter()
            .fold(false, |is_found, &multiplier| {
                is_found | self.hashes.contains(word.wrapping_mul(multiplier))
            })
    }
}
