//! The non-ASCII case variants of the characters in a pattern list, and what each folds to.

use std::collections::BTreeSet;

use fearless_simd::prelude::*;
use foldhash::{HashMap, HashSet};
use regex_syntax::hir::{ClassUnicode, ClassUnicodeRange};

use crate::search::patterns::Patterns;

/// The maximum number of text bytes that fold to one byte: the three of the Kelvin sign fold to
/// `k`.
pub(in crate::search) const MAX_SHRINK_FACTOR: usize = 3;

/// The replacements for non-ASCII characters. It omits characters that are already in lower case,
/// and those that are not case variants of a pattern's character, since they cannot be part of a
/// match.
pub(super) struct CaseFoldTable {
    replacements: HashMap<char, char>,
    /// One lookup table for each nibble of a character's first two bytes. For a character in
    /// `replacements`, the four entries have a bit in common.
    nibble_tables: [[u8; 16]; 4],
}

impl CaseFoldTable {
    pub(super) fn from_patterns(patterns: &Patterns) -> Self {
        // These are the only ASCII letters with non-ASCII case variants.
        let mut characters = HashSet::from_iter(['k', 's']);
        if !patterns.bytes().is_ascii() {
            let chunks = patterns
                .ids()
                .flat_map(|id| patterns.by_id(id).utf8_chunks());
            let pattern_characters = chunks.flat_map(|chunk| chunk.valid().chars());
            characters.extend(pattern_characters.filter(|character| !character.is_ascii()));
        }
        let mut replacements = HashMap::default();
        for variants in characters.into_iter().map(list_case_variants) {
            let lower = select_representative(&variants);
            let non_ascii_variants = variants
                .into_iter()
                .filter(|&variant| variant != lower && !variant.is_ascii());
            replacements.extend(non_ascii_variants.map(|variant| (variant, lower)));
        }
        Self {
            nibble_tables: build_nibble_tables(replacements.keys().copied()),
            replacements,
        }
    }

    #[inline(always)]
    pub(super) fn get_replacement(&self, character: char) -> Option<char> {
        self.replacements.get(&character).copied()
    }

    /// Returns a bit mask of the lanes at which a character in `replacements` may start. `first`
    /// has each lane's byte, and `second` the byte after it.
    #[inline(always)]
    pub(super) fn find_candidate_lanes<S: Simd>(
        &self,
        simd: S,
        first: S::u8s,
        second: S::u8s,
    ) -> u64 {
        let mut bits = S::u8s::splat(simd, !0);
        let nibbles = [first >> 4, first & 15, second >> 4, second & 15];
        for (table, nibbles) in self.nibble_tables.iter().zip(nibbles) {
            let table = S::u8s::block_splat(fearless_simd::u8x16::from_slice(simd, table));
            bits &= table.swizzle_dyn_within_blocks(nibbles);
        }
        bits.simd_ne(0).to_bitmask()
    }
}

/// Returns `character` and its equivalents under Unicode simple case folding.
pub(super) fn list_case_variants(character: char) -> Vec<char> {
    let mut class = ClassUnicode::new([ClassUnicodeRange::new(character, character)]);
    class.case_fold_simple();
    class
        .iter()
        .flat_map(|range| range.start()..=range.end())
        .collect()
}

/// Selects the variant that all fold to. Lower case is the most frequent, so it needs few
/// replacements.
fn select_representative(variants: &[char]) -> char {
    let uppercase_variants = variants.iter().filter(|variant| variant.is_uppercase());
    let mut lowered = uppercase_variants.flat_map(|uppercase| uppercase.to_lowercase());
    lowered
        .find(|lower| variants.contains(lower))
        .unwrap_or(variants[0])
}

/// Characters that differ only in the last nibble share a bit. The tables are exact for up to 8
/// such runs.
fn build_nibble_tables(characters: impl Iterator<Item = char>) -> [[u8; 16]; 4] {
    let split_nibbles = |character: char| {
        let mut bytes = [0; 4];
        character.encode_utf8(&mut bytes);
        [bytes[0] >> 4, bytes[0] & 15, bytes[1] >> 4, bytes[1] & 15]
    };
    let sorted_nibbles = Vec::from_iter(BTreeSet::from_iter(characters.map(split_nibbles)));
    let mut tables = [[0; 16]; 4];
    for (index, run) in sorted_nibbles
        .chunk_by(|left, right| left[..3] == right[..3])
        .enumerate()
    {
        for (table, &nibble) in run.iter().flat_map(|nibbles| nibbles.iter().enumerate()) {
            tables[table][usize::from(nibble)] |= 1 << (index % 8);
        }
    }
    tables
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn case_variants_fold_to_one_character_within_the_length_bounds() {
        let ascii_table = CaseFoldTable::from_patterns(&Patterns::default());
        for character in '\0'..='\u{1ffff}' {
            let lower = select_representative(&list_case_variants(character));
            assert_eq!(select_representative(&list_case_variants(lower)), lower);
            assert!(character.len_utf8() <= MAX_SHRINK_FACTOR * lower.len_utf8());
            assert!(2 * lower.len_utf8() <= 3 * character.len_utf8());
            if lower.is_ascii() {
                let folded = ascii_table.get_replacement(character);
                assert_eq!(folded.unwrap_or(character.to_ascii_lowercase()), lower);
            }
        }
        let lowered = "ςΜẞıİ"
            .chars()
            .map(|character| select_representative(&list_case_variants(character)));
        assert_eq!(String::from_iter(lowered), "σμßıİ");
    }
}
