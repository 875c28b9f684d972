//! A two-level blocked Bloom filter that tests many keys at once.
//!
//! In each level, `key * multipliers[0]` selects a 32-bit word, and each byte of
//! `key * multipliers[1]` selects one bit in the same byte of that word. Every key is tested against
//! `primary`, which is small enough to stay in the cache. The few keys that pass are tested against
//! `secondary`, which is large enough to reject nearly all false positives.

use fearless_simd::prelude::*;

/// The number of keys whose results form one bit mask.
pub(super) const GROUP_LEN: usize = 64;
pub(super) const MAX_KEY_COUNT: usize = 16 * GROUP_LEN;

pub(crate) struct Filter {
    primary: BloomFilter,
    secondary: BloomFilter,
}

/// The capacities of typical L1 and L2 caches, in 32-bit words.
const L1_WORDS: usize = 1 << 13;
const L2_WORDS: usize = 1 << 18;

impl Filter {
    /// Creates an empty filter for `key_count` keys.
    pub(crate) fn with_capacity(key_count: usize) -> Self {
        // `primary` has 64 bits per key while it fits in L1, 11 while it fits in L2, and 8 beyond
        // that.
        let primary_words = (2 * key_count)
            .min(L1_WORDS)
            .max((key_count / 3).min(L2_WORDS))
            .max(key_count / 4);
        // The multipliers are arbitrary odd numbers with well-mixed bits.
        Self {
            primary: BloomFilter::new(primary_words, [0x85eb_ca6b, 0xc2b2_ae35]),
            secondary: BloomFilter::new(key_count / 2, [0x27d4_eb2f, 0x1656_67b1]),
        }
    }

    #[inline]
    pub(crate) fn insert(&mut self, key: u32) {
        self.primary.insert(key);
        self.secondary.insert(key);
    }

    /// Returns true if `key` may be in the set.
    #[inline(always)]
    pub(crate) fn contains(&self, key: u32) -> bool {
        self.primary.contains(key) && self.secondary.contains(key)
    }

    /// Stores the indices of the `keys` that may be in the set at the start of `passed`, and
    /// returns their number. `keys.len()` must be a multiple of [`GROUP_LEN`], up to
    /// [`MAX_KEY_COUNT`]. `scratch` must be as long, and `passed` longer by [`LIST_PADDING_LEN`].
    #[inline(always)]
    pub(super) fn find_candidates<S: Simd>(
        &self,
        simd: S,
        keys: &[u32],
        scratch: &mut [u32],
        passed: &mut [u32],
    ) -> usize {
        let word_indices = &mut scratch[..keys.len()];
        self.primary.locate_words(simd, keys, word_indices);
        let mut masks = [0; MAX_KEY_COUNT / GROUP_LEN];
        let groups = (keys.as_chunks().0.iter()).zip(word_indices.as_chunks().0);
        for (mask, (keys, word_indices)) in masks.iter_mut().zip(groups) {
            *mask = self.primary.test_group(simd, keys, word_indices);
        }
        let count = list_set_bits(&masks[..keys.len() / GROUP_LEN], passed);

        // These loops are branchless, so that their cache misses overlap.
        let secondary = &self.secondary;
        let words = &mut scratch[..count];
        for (word, &index) in words.iter_mut().zip(&passed[..count]) {
            *word = secondary.words[secondary.locate_word(keys[index as usize])];
        }
        let mut passed_count = 0;
        for (position, word) in words.iter().enumerate() {
            let index = passed[position];
            passed[passed_count] = index;
            let bits = secondary.select_bits(keys[index as usize]);
            passed_count += usize::from(word & bits == bits);
        }
        passed_count
    }
}

/// Like [`Filter::find_candidates`], for the set that contains only `key`.
#[inline(always)]
pub(crate) fn find_equal_keys<S: Simd>(
    simd: S,
    key: u32,
    keys: &[u32],
    passed: &mut [u32],
) -> usize {
    let mut count = 0;
    for (vector, keys) in keys.chunks_exact(S::u32s::LEN).enumerate() {
        let mut equal_mask = S::u32s::from_slice(simd, keys).simd_eq(key).to_bitmask();
        while equal_mask != 0 {
            passed[count] = (vector * S::u32s::LEN) as u32 + equal_mask.trailing_zeros();
            count += 1;
            equal_mask &= equal_mask - 1;
        }
    }
    count
}

/// The number of items beyond its result that [`list_set_bits`] may overwrite.
pub(super) const LIST_PADDING_LEN: usize = 4;

/// Stores the indices of the set bits of `masks` at the start of `indices`, and returns their number.
#[inline(always)]
fn list_set_bits(masks: &[u64], indices: &mut [u32]) -> usize {
    let mut count = 0;
    for (first_index, mut mask) in (0..).step_by(GROUP_LEN).zip(masks.iter().copied()) {
        let end = count + mask.count_ones() as usize;
        // A fixed number of steps suffices for most masks, which makes the branch predictable.
        loop {
            for index in &mut indices[count..][..LIST_PADDING_LEN] {
                *index = first_index + mask.trailing_zeros();
                mask &= mask.wrapping_sub(1);
            }
            count += LIST_PADDING_LEN;
            if count >= end {
                break;
            }
        }
        count = end;
    }
    count
}

/// One level of the filter. A key sets four bits of one word.
struct BloomFilter {
    words: Vec<u32>,
    shift: u32,
    multipliers: [u32; 2],
}

impl BloomFilter {
    fn new(word_count: usize, multipliers: [u32; 2]) -> Self {
        let word_count = word_count.clamp(64, 1 << 27).next_power_of_two();
        Self {
            words: vec![0; word_count],
            shift: 32 - word_count.ilog2(),
            multipliers,
        }
    }

    /// Returns the index of the word of `key`.
    #[inline(always)]
    fn locate_word(&self, key: u32) -> usize {
        (key.wrapping_mul(self.multipliers[0]) >> self.shift) as usize
    }

    /// Returns the mask of the bits of `key` in its word.
    #[inline(always)]
    fn select_bits(&self, key: u32) -> u32 {
        let positions = key.wrapping_mul(self.multipliers[1]) >> 5 & 0x0707_0707 | 0x1810_0800;
        (0..4).fold(0, |bits, byte| {
            bits | 1_u32.wrapping_shl(positions >> (8 * byte))
        })
    }

    /// Stores the index of the word of each of `keys` in `word_indices`.
    #[inline(always)]
    fn locate_words<S: Simd>(&self, simd: S, keys: &[u32], word_indices: &mut [u32]) {
        let lanes = S::u32s::LEN;
        let vectors = (keys.chunks_exact(lanes)).zip(word_indices.chunks_exact_mut(lanes));
        for (keys, word_indices) in vectors {
            ((S::u32s::from_slice(simd, keys) * self.multipliers[0]) >> self.shift)
                .store_slice(word_indices);
        }
    }

    /// Returns the word at each of the first vector of `word_indices`.
    #[inline(always)]
    #[allow(unsafe_code)]
    fn load_words<S: Simd>(&self, simd: S, word_indices: &[u32]) -> S::u32s {
        // The indices are in range. The mask proves it to the compiler, which removes the bounds
        // checks.
        let index_mask = (self.words.len() - 1) as u32;
        let words = &self.words[..=index_mask as usize];
        S::u32s::from_fn(
            simd,
            #[inline(always)]
            |lane| {
                let word = &words[(word_indices[lane] & index_mask) as usize];
                // SAFETY: `word` is a reference. Ordinary reads would be compiled to a gather
                // instruction, which is slower.
                unsafe { std::ptr::read_volatile(word) }
            },
        )
    }

    /// Returns a mask of the `keys` whose bits are all set in the words at `word_indices`. The
    /// loads are in this loop so that the arithmetic overlaps their cache misses.
    #[inline(always)]
    fn test_group<S: Simd>(
        &self,
        simd: S,
        keys: &[u32; GROUP_LEN],
        word_indices: &[u32; GROUP_LEN],
    ) -> u64 {
        let lanes = S::u32s::LEN;
        let powers = S::u8s::from_fn(simd, |index| 1 << (index % 8));
        let mut mask = 0;
        for start in (0..GROUP_LEN).step_by(lanes) {
            let words = self.load_words(simd, &word_indices[start..][..lanes]);
            let hashes = S::u32s::from_slice(simd, &keys[start..][..lanes]) * self.multipliers[1];
            let positions: S::u8s = (hashes >> 5 & 0x0707_0707).bitcast();
            let bits: S::u32s = powers.swizzle_dyn_within_blocks(positions).bitcast();
            mask |= (bits & words).simd_eq(bits).to_bitmask() << start;
        }
        mask
    }

    #[inline(always)]
    fn insert(&mut self, key: u32) {
        let word_index = self.locate_word(key);
        self.words[word_index] |= self.select_bits(key);
    }

    #[inline(always)]
    fn contains(&self, key: u32) -> bool {
        let bits = self.select_bits(key);
        self.words[self.locate_word(key)] & bits == bits
    }
}
