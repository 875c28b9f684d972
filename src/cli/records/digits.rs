//! Parses unsigned integers of up to 16 digits, 8 digits at a time (SWAR).

use fearless_simd::dispatch;
use rollsync::internal::simd_level;
use rollsync::internal::window::Span;

const ASCII_ZEROS: u64 = 0x3030_3030_3030_3030;
/// The weight of the digits that precede the last 8.
const WORD_RANGE: u64 = 100_000_000;
/// Exceeds every integer of 16 digits. As a word, it is not a sequence of digits.
pub(super) const NOT_PARSED: u64 = u64::MAX;

/// Parses `span` of `buffer` if it consists of 1 to 16 ASCII digits. It may also return `None` near
/// the start of `buffer`, because each load ends at the last of its digits.
#[inline(always)]
pub(super) fn parse_digits(buffer: &[u8], span: Span) -> Option<u64> {
    let integer = match span.end - span.start {
        ..=8 => convert_word(load_word(buffer, span)),
        _ => {
            let [high_word, low_word] = load_word_pair(buffer, span);
            convert_word_pair(high_word, low_word)
        }
    };
    (integer != NOT_PARSED).then_some(integer)
}

/// For each of `spans`, returns the result of [`parse_digits`] or [`NOT_PARSED`]. The last span
/// serves as a sample: unless it is an integer none is parsed, and if it is small, only those of up
/// to 8 digits are.
///
/// Loading all words first leaves a conversion loop that the compiler vectorises.
#[inline(always)]
pub(super) fn parse_digit_column(
    buffer: &[u8],
    spans: impl DoubleEndedIterator<Item = Span> + ExactSizeIterator + Clone,
) -> Vec<u64> {
    match spans
        .clone()
        .next_back()
        .and_then(|span| parse_digits(buffer, span))
    {
        None => vec![NOT_PARSED; spans.len()],
        Some(..10_000_000) => {
            let mut words = Vec::from_iter(spans.map(|span| load_word(buffer, span)));
            dispatch!(simd_level(), _simd => {
                for word in &mut words {
                    *word = convert_word(*word);
                }
            });
            words
        }
        Some(_) => {
            let pairs = Vec::from_iter(spans.map(|span| load_word_pair(buffer, span)));
            let mut integers = vec![0; pairs.len()];
            dispatch!(simd_level(), _simd => {
                for (integer, &[high_word, low_word]) in integers.iter_mut().zip(&pairs) {
                    *integer = convert_word_pair(high_word, low_word);
                }
            });
            integers
        }
    }
}

/// The values of 1 to 8 digits, one in each byte, with the last in the highest byte.
#[inline(always)]
fn load_word(buffer: &[u8], Span { start, end }: Span) -> u64 {
    match (
        buffer.get(..end as usize).and_then(<[u8]>::last_chunk),
        end - start,
    ) {
        (Some(&bytes), len @ 1..=8) => {
            (u64::from_le_bytes(bytes) ^ ASCII_ZEROS) & LAST_BYTES_MASKS[len as usize]
        }
        _ => NOT_PARSED,
    }
}

/// Like [`load_word`], for 1 to 16 digits.
#[inline(always)]
fn load_word_pair(buffer: &[u8], Span { start, end }: Span) -> [u64; 2] {
    match (
        buffer.get(..end as usize).and_then(<[u8]>::last_chunk),
        end - start,
    ) {
        (Some(&bytes), len @ 1..=16) => {
            let words = u128::from_le_bytes(bytes);
            let high_mask = LAST_BYTES_MASKS[len.saturating_sub(8) as usize];
            [
                (words as u64 ^ ASCII_ZEROS) & high_mask,
                ((words >> 64) as u64 ^ ASCII_ZEROS) & LAST_BYTES_MASKS[len as usize],
            ]
        }
        _ => [NOT_PARSED; 2],
    }
}

/// Element `len` selects the highest `len` bytes of a word, or all of them.
const LAST_BYTES_MASKS: [u64; 17] = {
    let mut masks = [u64::MAX; 17];
    let mut len = 0;
    while len < 8 {
        masks[len] = !(u64::MAX >> (8 * len));
        len += 1;
    }
    masks
};

#[inline(always)]
fn convert_word(word: u64) -> u64 {
    let are_digits = (word | word.wrapping_add(0x0606_0606_0606_0606)) & 0xf0f0_f0f0_f0f0_f0f0 == 0;
    let pairs = word.wrapping_mul(10).wrapping_add(word >> 8) & 0x00ff_00ff_00ff_00ff;
    let quads = (pairs * 100 + (pairs >> 16)) & 0x0000_ffff_0000_ffff;
    let integer = (quads & 0xffff) * 10_000 + (quads >> 32);
    if are_digits { integer } else { NOT_PARSED }
}

#[inline(always)]
fn convert_word_pair(high_word: u64, low_word: u64) -> u64 {
    let high = convert_word(high_word);
    let low = convert_word(low_word);
    let integer = u64::from(high as u32) * WORD_RANGE + u64::from(low as u32);
    if high | low == NOT_PARSED {
        NOT_PARSED
    } else {
        integer
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn integers_match_the_standard_library() {
        let mut rng = fastrand::Rng::with_seed(8);
        for _ in 0..50_000 {
            let generate_byte = |_| match rng.u8(..20) {
                0 => rng.u8(..),
                _ => rng.u8(b'0'..=b'9'),
            };
            let text = Vec::from_iter((0..40).map(generate_byte));
            let cell = &text[16..16 + rng.usize(..=18)];
            let is_digits_only = cell.len() <= 16 && cell.iter().all(u8::is_ascii_digit);
            let expected = is_digits_only
                .then(|| str::from_utf8(cell).unwrap().parse().ok())
                .flatten();
            let span = Span::locate(cell, &text);
            assert_eq!(parse_digits(&text, span), expected);
            let column = parse_digit_column(&text, [span; 9].into_iter());
            let is_small_but_long = cell.len() > 8 && expected < Some(10_000_000);
            let expected = expected.filter(|_| !is_small_but_long);
            assert_eq!(column, [expected.unwrap_or(NOT_PARSED); 9]);
        }
    }
}
