//! Searches within a line.

use memchr::{memchr, memchr2};

/// Like `starts_with`, for a `prefix` that is too short to be worth a call of `memcmp`.
#[inline(always)]
pub(super) fn has_prefix(text: &[u8], prefix: &[u8]) -> bool {
    match (prefix, text) {
        ([expected], [actual, ..]) => expected == actual,
        ([a, b], [c, d, ..]) => [a, b] == [c, d],
        _ => prefix.len() <= text.len() && prefix.iter().zip(text).all(|(a, b)| a == b),
    }
}

/// The index of `byte` from `start`, or the length of `line`. It suits long fields.
#[inline(always)]
pub(super) fn find_byte(line: &[u8], start: usize, byte: u8) -> usize {
    memchr(byte, &line[start..]).map_or(line.len(), |len| start + len)
}

/// The index of the first of `stops` from `start`, or the length of `line`. Most fields are short,
/// so the first 16 bytes are searched inline (SWAR).
#[inline(always)]
pub(super) fn find_either(line: &[u8], start: usize, stops: [u8; 2]) -> usize {
    const ONES: u64 = u64::MAX / 0xff;
    let rest = &line[start..];
    let (words, _) = rest.as_chunks();
    for (word_index, &word) in words.iter().take(2).enumerate() {
        let mark_equal_bytes = |stop: u8| {
            let difference = u64::from_le_bytes(word) ^ (ONES * u64::from(stop));
            difference.wrapping_sub(ONES) & !difference & (ONES << 7)
        };
        let marks = mark_equal_bytes(stops[0]) | mark_equal_bytes(stops[1]);
        if marks != 0 {
            return start + 8 * word_index + marks.trailing_zeros() as usize / 8;
        }
    }
    start + memchr2(stops[0], stops[1], rest).unwrap_or(rest.len())
}

#[inline(always)]
pub(super) fn skip_while(line: &[u8], start: usize, is_skipped: impl Fn(u8) -> bool) -> usize {
    let rest = line[start..].iter();
    start + rest.take_while(|&&byte| is_skipped(byte)).count()
}

/// Whether an odd number of backslashes precedes `index`.
#[inline]
pub(super) fn is_escaped(line: &[u8], index: usize) -> bool {
    let backslashes = line[..index]
        .iter()
        .rev()
        .take_while(|&&byte| byte == b'\\');
    backslashes.count() % 2 == 1
}
