//! A prefilter for up to about 200 short patterns, whose tables are looked up by byte shuffles.
//!
//! Each offset has two *nibbles*: the low bits of its byte, and a hash of that byte and the next. The
//! patterns are divided into 16 buckets. For each of a pattern's first nibbles, a table has the set of
//! buckets in which each value occurs. An offset passes if one bucket is in the sets of all its
//! nibbles. Unlike the high bits of a byte, which Teddy tests, the hash distinguishes letters.

use fearless_simd::{Level, dispatch, prelude::*, u8x16, u8x64};

use super::gram_scanner::{GROUP_LEN, GroupFilter};
use super::nibble_buckets::{COVERED_LEN, NIBBLE_COUNT, PAIR_SHIFT, fill_buckets};
use super::prefix_set::PrefixSet;

/// For each nibble, the tables of the first 8 buckets and of the others.
type Tables = [[[u8; 16]; 2]; NIBBLE_COUNT];

pub(super) struct NibbleFilter {
    level: Level,
    tables: Box<Tables>,
    prefixes: PrefixSet,
}

impl NibbleFilter {
    /// Returns `None` if too many offsets would pass, or if `level` has no byte shuffle.
    pub(super) fn new<'a>(
        level: Level,
        patterns: impl ExactSizeIterator<Item = &'a [u8]> + Clone,
    ) -> Option<Self> {
        if !has_byte_shuffle(level) {
            return None;
        }
        let buckets = fill_buckets(patterns.clone())?;
        let mut tables = Box::new([[[0; 16]; 2]; NIBBLE_COUNT]);
        for (bucket_index, bucket) in buckets.iter().enumerate() {
            for (tables, values) in tables.iter_mut().zip(bucket) {
                for (index, entry) in tables[bucket_index / 8].iter_mut().enumerate() {
                    *entry |= ((values >> index) as u8 & 1) << (bucket_index % 8);
                }
            }
        }
        Some(Self {
            level,
            tables,
            prefixes: PrefixSet::new(patterns),
        })
    }
}

fn has_byte_shuffle(level: Level) -> bool {
    #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
    return level.as_sse4_2().is_some();
    #[cfg(not(any(target_arch = "x86", target_arch = "x86_64")))]
    !level.is_fallback()
}

#[inline(always)]
fn look_up_nibbles<S: Simd>(simd: S, tables: &Tables, bytes: &[u8], masks: &mut [u64]) {
    for (group_index, mask) in masks.iter_mut().enumerate() {
        let group = &bytes[group_index * GROUP_LEN..][..GROUP_LEN + COVERED_LEN];
        let mut buckets = [u8x64::splat(simd, u8::MAX); 2];
        for (index, tables) in tables.iter().enumerate() {
            let mut nibbles = u8x64::from_slice(simd, &group[index / 2..][..GROUP_LEN]);
            if index % 2 == 1 {
                let next_bytes = u8x64::from_slice(simd, &group[index / 2 + 1..][..GROUP_LEN]);
                nibbles += next_bytes >> PAIR_SHIFT;
            }
            for (buckets, table) in buckets.iter_mut().zip(tables) {
                let table = u8x64::block_splat(u8x16::from_slice(simd, table));
                *buckets &= table.swizzle_dyn_within_blocks(nibbles & 0x0f);
            }
        }
        *mask = !(buckets[0] | buckets[1]).simd_eq(0).to_bitmask();
    }
}

impl GroupFilter for NibbleFilter {
    fn fill_masks(&self, bytes: &[u8], masks: &mut [u64]) {
        dispatch!(self.level, simd => look_up_nibbles(simd, &self.tables, bytes, masks));
    }

    #[inline(always)]
    fn is_candidate(&self, bytes: &[u8]) -> bool {
        self.prefixes.contains_prefix_of(bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::hash::simd;
    use crate::search::index::gram_scanner::GramScanner;
    use crate::search::index::gram_scanner::test_support::assert_finds_every_pattern;

    fn list_supported_levels() -> impl Iterator<Item = Level> {
        let levels = simd::all_levels().into_iter();
        levels.filter(|&level| has_byte_shuffle(level))
    }

    fn generate_words(word_count: usize, alphabet: &[u8]) -> Vec<Vec<u8>> {
        let mut rng = fastrand::Rng::with_seed(1);
        let generate_word = |index: usize| {
            let letters = (0..3 + index % 6).map(|_| alphabet[rng.usize(..alphabet.len())]);
            letters.collect()
        };
        (0..word_count).map(generate_word).collect()
    }

    #[test]
    fn scan_finds_every_pattern_and_little_else_at_every_level() {
        for level in list_supported_levels() {
            let lens = (3..8).flat_map(|len| [len..=len, len..=len + 8]);
            assert_finds_every_pattern(lens, |patterns, _| {
                NibbleFilter::new(level, patterns.iter().copied()).unwrap()
            });
        }
    }

    #[test]
    fn scan_finds_the_patterns_of_every_bucket() {
        let words = generate_words(100, &Vec::from_iter(0..=u8::MAX));
        let text = words.concat();
        for level in list_supported_levels() {
            let filter = NibbleFilter::new(level, words.iter().map(Vec::as_slice)).unwrap();
            let mut scanner = GramScanner::new(&filter, &text);
            let mut offset = 0;
            for word in &words {
                assert_eq!(scanner.find_first(offset..text.len()), Some(offset));
                offset += word.len();
            }
        }
    }

    #[test]
    fn patterns_from_a_small_alphabet_are_refused() {
        let words = generate_words(100, b"ACGT");
        assert!(NibbleFilter::new(simd::level(), words.iter().map(Vec::as_slice)).is_none());
    }
}
