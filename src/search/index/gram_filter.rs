//! A prefilter that looks up only every `stride`-th offset of the text.
//!
//! Each pattern's first `window_len` bytes are its *window*. The last `stride` *grams* of each
//! window, of up to 8 bytes, are indexed. Wherever a window occurs in the text, exactly one of them
//! starts at a sampled offset. The table entry of a gram has a bit for each distance at which a
//! window has it, so the entries of successive samples form a bit mask of possible starts. Those are
//! then tested by a hash of the whole window.

use super::gram_scanner::{
    GROUP_LEN, GroupFilter, HashBits, MAX_WINDOW_LEN, WORD_LEN, load_word, truncate_multiplier,
};

/// From this length, a window has the longest stride.
pub(super) const MIN_LONG_WINDOW_LEN: usize = 14;
/// The gram table fits in the L2 cache.
const GRAM_TABLE_LEN: usize = 1 << 19;
/// With more patterns for each byte of the stride, the rolling hash is faster.
const MAX_PATTERNS_PER_STRIDE: usize = 1 << 14;
/// Arbitrary odd numbers with well-mixed bits.
const MULTIPLIERS: [u64; 4] = [
    0xc2b2_ae3d_27d4_eb4f,
    0x9e37_79b9_7f4a_7c15,
    0x1656_67b1_9e37_79f9,
    0xd6e8_feb8_6659_fd93,
];

pub(super) struct GramFilter {
    stride: usize,
    /// The offset in a window of its last gram.
    last_gram_offset: usize,
    /// The multipliers are shifted, so that they ignore the bytes of a word that are not hashed.
    gram_multiplier: u64,
    window_multipliers: [u64; 4],
    /// Bit `d` of an entry is set if a window has the gram `d` bytes before its last one.
    gram_table: Box<[u8; GRAM_TABLE_LEN]>,
    window_hashes: HashBits,
}

/// A longer stride saves lookups, but leaves shorter grams, which hit more often.
fn choose_stride(window_len: usize) -> usize {
    match window_len {
        0..5 => 1,
        5..8 => 2,
        8..MIN_LONG_WINDOW_LEN => 4,
        MIN_LONG_WINDOW_LEN.. => 8,
    }
}

impl GramFilter {
    /// Every pattern must have at least `window_len` bytes. Returns `None` if there are too many.
    pub(super) fn new<'a>(
        patterns: impl ExactSizeIterator<Item = &'a [u8]>,
        window_len: usize,
    ) -> Option<Self> {
        let window_len = window_len.min(MAX_WINDOW_LEN);
        let stride = choose_stride(window_len);
        if patterns.len() > stride * MAX_PATTERNS_PER_STRIDE {
            return None;
        }
        let gram_len = (window_len + 1 - stride).min(WORD_LEN);
        let mut filter = Self {
            stride,
            last_gram_offset: window_len - gram_len,
            gram_multiplier: truncate_multiplier(MULTIPLIERS[0], gram_len),
            window_multipliers: std::array::from_fn(|index| {
                truncate_multiplier(
                    MULTIPLIERS[index],
                    window_len.saturating_sub(index * WORD_LEN),
                )
            }),
            gram_table: vec![0; GRAM_TABLE_LEN]
                .try_into()
                .expect("the length is GRAM_TABLE_LEN"),
            window_hashes: HashBits::with_capacity(patterns.len()),
        };
        for pattern in patterns {
            let mut window = [0; MAX_WINDOW_LEN + WORD_LEN];
            window[..window_len].copy_from_slice(&pattern[..window_len]);
            for bit in 0..stride {
                let index = filter.hash_gram(load_word(&window, filter.last_gram_offset - bit));
                filter.gram_table[index] |= 1 << bit;
            }
            let hash = filter.hash_window(&window);
            filter.window_hashes.insert(hash);
        }
        Some(filter)
    }

    #[inline(always)]
    fn hash_gram(&self, word: u64) -> usize {
        (word.wrapping_mul(self.gram_multiplier) >> (u64::BITS - GRAM_TABLE_LEN.ilog2())) as usize
    }

    /// `bytes` start with the window, and have at least [`MAX_WINDOW_LEN`] bytes.
    #[inline(always)]
    fn hash_window(&self, bytes: &[u8]) -> u64 {
        let words = bytes[..MAX_WINDOW_LEN]
            .as_chunks()
            .0
            .iter()
            .map(|&word| u64::from_le_bytes(word));
        let products = words
            .zip(self.window_multipliers)
            .map(|(word, multiplier)| word.wrapping_mul(multiplier));
        products.fold(0, u64::wrapping_add)
    }

    #[inline(never)]
    fn sample_groups<const STRIDE: usize>(&self, bytes: &[u8], masks: &mut [u64]) {
        // The window at the first offset of a stride is sampled at its last gram.
        let grams = &bytes[self.last_gram_offset..];
        for (group_index, mask) in masks.iter_mut().enumerate() {
            let group = &grams[group_index * GROUP_LEN..][..GROUP_LEN + WORD_LEN];
            *mask = (0..GROUP_LEN / STRIDE).fold(0, |mask, sample| {
                let entry = self.gram_table[self.hash_gram(load_word(group, sample * STRIDE))];
                mask | u64::from(entry) << (sample * STRIDE)
            });
        }
    }
}

impl GroupFilter for GramFilter {
    fn fill_masks(&self, bytes: &[u8], masks: &mut [u64]) {
        match self.stride {
            1 => self.sample_groups::<1>(bytes, masks),
            2 => self.sample_groups::<2>(bytes, masks),
            4 => self.sample_groups::<4>(bytes, masks),
            _ => self.sample_groups::<8>(bytes, masks),
        }
    }

    #[inline(always)]
    fn is_candidate(&self, bytes: &[u8]) -> bool {
        self.window_hashes.contains(self.hash_window(bytes))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::search::index::gram_scanner::test_support::assert_finds_every_pattern;

    #[test]
    fn scan_finds_every_window_and_little_else() {
        let lens = (1..=40).map(|len| len..=len);
        assert_finds_every_pattern(lens, |patterns, window_len| {
            GramFilter::new(patterns.iter().copied(), window_len).unwrap()
        });
    }
}
