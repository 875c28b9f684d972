//! A prefilter for short patterns of mixed lengths, which looks up the gram at every offset.
//!
//! A *gram* has the length of the shortest pattern, up to 4 bytes. A pattern that is `excess` bytes
//! longer belongs to bucket `excess`, or to the last one. Each bucket has its own bits in the gram
//! table: one for its patterns' first grams, and others for later grams. An offset passes if all the
//! grams of one bucket are present, so the few shortest patterns do not weaken the test of the others.

use std::ops::Range;

use fearless_simd::{Level, dispatch, prelude::*};

use super::gram_scanner::{GROUP_LEN, GroupFilter};
use super::prefix_set::PrefixSet;

/// The lengths of the shortest pattern that this filter suits. Longer patterns are sampled faster.
pub(super) const DENSE_MIN_LENS: Range<usize> = 2..8;
/// More patterns would saturate the table.
pub(super) const MAX_DENSE_PATTERNS: usize = 1 << 15;
/// If a larger fraction of random offsets would pass, a prefilter with a larger table is faster.
const MAX_PASS_RATE: f64 = 0.05;
const MAX_GRAM_LEN: usize = 4;
/// For each bucket, the offset in a pattern of each indexed gram, and its bit in the table.
const BUCKET_GRAMS: [&[(usize, u8)]; 4] = [
    &[(0, 0x01)],
    &[(0, 0x02), (1, 0x10)],
    &[(0, 0x04), (2, 0x20)],
    &[(0, 0x08), (3, 0x40), (2, 0x80)],
];
const MAX_GRAM_OFFSET: usize = BUCKET_GRAMS.len() - 1;
/// Up to this many patterns, half of the table is used, which fits in the L1 cache.
const MAX_SMALL_TABLE_PATTERNS: usize = 2048;
/// Arbitrary odd numbers with well-mixed bits.
const GRAM_MULTIPLIERS: [u16; 2] = [0x9e37, 0x6b43];
/// The number of offsets whose grams are hashed, looked up and combined in successive loops.
const TILE_LEN: usize = 8 * GROUP_LEN;

type GramTable = [u8; 1 << u16::BITS];

#[repr(C, align(64))]
struct Tile {
    /// The table indices of the grams at even offsets, and at odd ones.
    even_indices: [u16; TILE_LEN / 2],
    odd_indices: [u16; TILE_LEN / 2],
    entries: [u8; TILE_LEN + MAX_GRAM_OFFSET],
}

pub(super) struct DenseFilter {
    level: Level,
    /// A gram is hashed as two pairs of bytes, which may overlap: at 0 and at this offset.
    last_pair_offset: usize,
    index_shift: u32,
    gram_table: Box<GramTable>,
    prefixes: PrefixSet,
}

/// Returns the number of bytes that the grams of a pattern of `len` bytes cover, if the shortest
/// pattern has `min_len` bytes.
pub(super) fn count_covered_bytes(min_len: usize, len: usize) -> usize {
    len.min(min_len.min(MAX_GRAM_LEN) + MAX_GRAM_OFFSET)
}

impl DenseFilter {
    /// Every pattern must have at least `min_len` bytes. Returns `None` if that is not in
    /// [`DENSE_MIN_LENS`], or if there are too many patterns.
    pub(super) fn new<'a>(
        level: Level,
        patterns: impl ExactSizeIterator<Item = &'a [u8]> + Clone,
        min_len: usize,
    ) -> Option<Self> {
        if !DENSE_MIN_LENS.contains(&min_len) || patterns.len() > MAX_DENSE_PATTERNS {
            return None;
        }
        let gram_len = min_len.min(MAX_GRAM_LEN);
        let mut filter = Self {
            level,
            last_pair_offset: gram_len - 2,
            index_shift: u32::from(patterns.len() <= MAX_SMALL_TABLE_PATTERNS),
            gram_table: vec![0; size_of::<GramTable>()]
                .try_into()
                .expect("the length is that of GramTable"),
            prefixes: PrefixSet::new(patterns.clone()),
        };
        // The number of table entries that have each bit.
        let mut entry_counts = [0_u32; u8::BITS as usize];
        for pattern in patterns {
            for &(offset, bit) in
                BUCKET_GRAMS[count_covered_bytes(min_len, pattern.len()) - gram_len]
            {
                let index = filter.hash_gram(&pattern[offset..]);
                let entry = &mut filter.gram_table[usize::from(index)];
                entry_counts[bit.ilog2() as usize] += u32::from(*entry & bit == 0);
                *entry |= bit;
            }
        }
        let table_len = (size_of::<GramTable>() >> filter.index_shift) as f64;
        let get_fill =
            |&(_, bit): &(usize, u8)| f64::from(entry_counts[bit.ilog2() as usize]) / table_len;
        let pass_rates = BUCKET_GRAMS.map(|grams| grams.iter().map(get_fill).product::<f64>());
        (pass_rates.iter().sum::<f64>() <= MAX_PASS_RATE).then_some(filter)
    }

    /// Returns the table index of the gram at the start of `bytes`.
    fn hash_gram(&self, bytes: &[u8]) -> u16 {
        let multiply_pair = |offset: usize, multiplier: u16| {
            u16::from_ne_bytes([bytes[offset], bytes[offset + 1]]).wrapping_mul(multiplier)
        };
        let sum = multiply_pair(0, GRAM_MULTIPLIERS[0])
            .wrapping_add(multiply_pair(self.last_pair_offset, GRAM_MULTIPLIERS[1]));
        sum >> self.index_shift
    }

    /// Stores [`hash_gram`](Self::hash_gram) of every second offset of `bytes` in `indices`.
    #[inline(always)]
    fn hash_alternate_grams<S: Simd>(&self, simd: S, bytes: &[u8], indices: &mut [u16]) {
        let first_pairs = bytes.chunks_exact(S::u8s::LEN);
        let last_pairs = bytes[self.last_pair_offset..].chunks_exact(S::u8s::LEN);
        let outputs = indices.chunks_exact_mut(S::u16s::LEN);
        for ((first, last), indices) in first_pairs.zip(last_pairs).zip(outputs) {
            let first: S::u16s = S::u8s::from_slice(simd, first).bitcast();
            let last: S::u16s = S::u8s::from_slice(simd, last).bitcast();
            let sums = first * GRAM_MULTIPLIERS[0] + last * GRAM_MULTIPLIERS[1];
            (sums >> self.index_shift).store_slice(indices);
        }
    }

    #[inline(always)]
    fn fill_tile_masks<S: Simd>(&self, simd: S, bytes: &[u8], tile: &mut Tile, masks: &mut [u64]) {
        let len = masks.len() * GROUP_LEN;
        let even_indices = &mut tile.even_indices[..len / 2];
        let odd_indices = &mut tile.odd_indices[..len / 2];
        let entries = &mut tile.entries;
        self.hash_alternate_grams(simd, bytes, even_indices);
        self.hash_alternate_grams(simd, &bytes[1..], odd_indices);
        gather_entries(&self.gram_table, even_indices, odd_indices, entries);
        for offset in len..len + MAX_GRAM_OFFSET {
            entries[offset] = self.gram_table[usize::from(self.hash_gram(&bytes[offset..]))];
        }

        for (group_index, mask) in masks.iter_mut().enumerate() {
            let group = &entries[group_index * GROUP_LEN..][..GROUP_LEN + MAX_GRAM_OFFSET];
            let mut rejected = 0;
            for start in (0..GROUP_LEN).step_by(S::u8s::LEN) {
                let [first, second, third, fourth] = std::array::from_fn(
                    #[inline(always)]
                    |offset| S::u8s::from_slice(simd, &group[start + offset..][..S::u8s::LEN]),
                );
                // This moves the bits of each bucket's later grams onto that of its first gram.
                let later = second & 0x10 | third & 0x20 | fourth & (third >> 1) & 0x40;
                let buckets = first & (later >> 3 | 0x01);
                rejected |= buckets.simd_eq(0).to_bitmask() << start;
            }
            *mask = !rejected;
        }
    }
}

/// Stores the entries of `table` at `even_indices` and `odd_indices` alternately in `entries`.
///
/// It is not inlined into the SIMD code, where the compiler would insert each byte into a vector.
#[inline(never)]
fn gather_entries(
    table: &GramTable,
    even_indices: &[u16],
    odd_indices: &[u16],
    entries: &mut [u8],
) {
    let indices = (even_indices.as_chunks::<4>().0.iter()).zip(odd_indices.as_chunks::<4>().0);
    for ((even, odd), entries) in indices.zip(entries.as_chunks_mut::<8>().0) {
        let word = (0..4).fold(0, |word, pair| {
            word | u64::from(table[usize::from(even[pair])]) << (16 * pair)
                | u64::from(table[usize::from(odd[pair])]) << (16 * pair + 8)
        });
        *entries = word.to_le_bytes();
    }
}

impl GroupFilter for DenseFilter {
    fn fill_masks(&self, bytes: &[u8], masks: &mut [u64]) {
        let mut tile = Tile {
            even_indices: [0; _],
            odd_indices: [0; _],
            entries: [0; _],
        };
        for (index, masks) in masks.chunks_mut(TILE_LEN / GROUP_LEN).enumerate() {
            let bytes = &bytes[index * TILE_LEN..];
            dispatch!(self.level, simd => self.fill_tile_masks(simd, bytes, &mut tile, masks));
        }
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
    use crate::search::index::gram_scanner::test_support::assert_finds_every_pattern;

    #[test]
    fn patterns_that_saturate_a_bucket_are_refused() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut bytes = vec![0; 8 * 10_000];
        rng.fill(&mut bytes);
        let is_accepted = |len: usize| {
            let patterns = bytes.chunks(8).map(|chunk| &chunk[..len]);
            DenseFilter::new(simd::level(), patterns, len).is_some()
        };
        assert_eq!([4, 7, 8].map(is_accepted), [false, true, false]);
    }

    #[test]
    fn scan_finds_every_pattern_and_little_else_at_every_level() {
        for level in simd::all_levels() {
            // Duplicates select the larger table.
            for copy_count in [1, MAX_SMALL_TABLE_PATTERNS / 2] {
                let lens = DENSE_MIN_LENS.flat_map(|len| [len..=len, len..=len + 2, len..=len + 8]);
                assert_finds_every_pattern(lens, |patterns, min_len| {
                    let copies = patterns.repeat(copy_count);
                    DenseFilter::new(level, copies.into_iter(), min_len).unwrap()
                });
            }
        }
    }
}
