//! Simple case folding of a text, with a mapping between original and folded offsets.

use fearless_simd::{dispatch, prelude::*};

use super::table::CaseFoldTable;
use crate::hash::simd;
use crate::search::boundary::decode_first_char;

/// The length of the widest SIMD vector, in bytes.
const MAX_VECTOR_LEN: usize = 64;

/// A case-folded text. Its buffer is reused by the next call of `fold`.
#[derive(Default)]
pub(super) struct FoldedText {
    bytes: Vec<u8>,
    len: usize,
    /// The characters whose UTF-8 length was changed by folding, in order.
    resized: Vec<ResizedChar>,
}

struct ResizedChar {
    start: usize,
    end: usize,
    folded_end: usize,
}

impl FoldedText {
    pub(super) fn fold(&mut self, text: &[u8], table: &CaseFoldTable) -> &[u8] {
        // In the worst case, a character grows from two bytes to three.
        let required_len = text.len() + text.len() / 2 + 2 * MAX_VECTOR_LEN;
        if self.bytes.len() < required_len {
            self.bytes = vec![0; required_len.next_power_of_two()];
        }
        self.resized.clear();
        dispatch!(simd::level(), simd => self.fold_with(simd, text, table));
        self.text()
    }

    pub(super) fn text(&self) -> &[u8] {
        &self.bytes[..self.len]
    }

    #[inline(always)]
    fn fold_with<S: Simd>(&mut self, simd: S, text: &[u8], table: &CaseFoldTable) {
        let lanes = S::u8s::LEN;
        let output = &mut self.bytes[..];
        let (mut read_offset, mut write_offset) = (0, 0);
        while read_offset < text.len() {
            let mut padded;
            let window = match text.get(read_offset..=read_offset + lanes) {
                Some(window) => window,
                None => {
                    padded = [0; MAX_VECTOR_LEN + 1];
                    padded[..text.len() - read_offset].copy_from_slice(&text[read_offset..]);
                    &padded[..=lanes]
                }
            };
            let bytes = S::u8s::from_slice(simd, &window[..lanes]);
            let is_upper = (bytes - b'A').simd_lt(26);
            is_upper
                .select(bytes | 0x20, bytes)
                .store_slice(&mut output[write_offset..][..lanes]);
            if bytes.simd_lt(0x80).all_true() {
                (read_offset, write_offset) = (read_offset + lanes, write_offset + lanes);
                continue;
            }
            let mut candidate_lanes =
                table.find_candidate_lanes(simd, bytes, S::u8s::from_slice(simd, &window[1..]));
            let (mut consumed_len, mut produced_len) = (lanes, lanes);
            while candidate_lanes != 0 {
                let lane = candidate_lanes.trailing_zeros() as usize;
                candidate_lanes &= candidate_lanes - 1;
                let start = read_offset + lane;
                let output = &mut output[write_offset + lane..];
                let Some((len, folded_len)) = fold_first_char(&text[start..], table, output) else {
                    continue;
                };
                // The character may extend into the next vector.
                (consumed_len, produced_len) =
                    (consumed_len.max(lane + len), produced_len.max(lane + len));
                if len != folded_len {
                    self.resized.push(ResizedChar {
                        start,
                        end: start + len,
                        folded_end: write_offset + lane + folded_len,
                    });
                    (consumed_len, produced_len) = (lane + len, lane + folded_len);
                    break;
                }
            }
            (read_offset, write_offset) = (read_offset + consumed_len, write_offset + produced_len);
        }
        self.len = write_offset - (read_offset - text.len());
    }

    /// Maps an original `offset` to the folded text. One inside a resized character maps to its
    /// end.
    pub(super) fn to_folded_offset(&self, offset: usize) -> usize {
        let preceding_count = self
            .resized
            .partition_point(|resized| resized.start < offset);
        self.resized[..preceding_count]
            .last()
            .map_or(offset, |last| {
                last.folded_end + offset.saturating_sub(last.end)
            })
    }

    /// Maps a folded `offset`, which must be a character boundary, to the original text.
    pub(super) fn to_original_offset(&self, offset: usize) -> usize {
        let preceding_count = self
            .resized
            .partition_point(|resized| resized.folded_end <= offset);
        self.resized[..preceding_count]
            .last()
            .map_or(offset, |last| last.end + offset - last.folded_end)
    }
}

/// Writes the replacement for the first character of `text` to `output`, and returns the original
/// and folded lengths. Returns `None` if the character has no replacement.
#[inline(always)]
fn fold_first_char(
    text: &[u8],
    table: &CaseFoldTable,
    output: &mut [u8],
) -> Option<(usize, usize)> {
    let character = decode_first_char(text)?;
    let folded = table.get_replacement(character)?;
    Some((character.len_utf8(), folded.encode_utf8(output).len()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::search::Patterns;

    #[test]
    fn every_simd_level_folds_every_character_and_maps_its_offset() {
        let text: String = ('\0'..='\u{1ffff}').collect();
        for pattern in ["k", "Привет", &text] {
            let mut patterns = Patterns::default();
            patterns.push(pattern.as_bytes()).unwrap();
            let table = CaseFoldTable::from_patterns(&patterns);
            let mut folded = FoldedText::default();
            let fold = |character: char| {
                table
                    .get_replacement(character)
                    .unwrap_or(character.to_ascii_lowercase())
            };
            let expected: String = text.chars().map(fold).collect();
            folded.fold(text.as_bytes(), &table);
            for level in simd::all_levels() {
                folded.resized.clear();
                folded.bytes.fill(0);
                dispatch!(level, simd => folded.fold_with(simd, text.as_bytes(), &table));
                assert!(folded.text() == expected.as_bytes(), "{level:?}");
            }
            for ((offset, _), (folded_offset, _)) in
                text.char_indices().zip(expected.char_indices())
            {
                assert_eq!(folded.to_folded_offset(offset), folded_offset);
                assert_eq!(folded.to_original_offset(folded_offset), offset);
            }
        }
    }
}
