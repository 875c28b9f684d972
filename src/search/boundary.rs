//! Word, line and UTF-8 character boundaries, which restrict where a match may start and end.

use memchr::memchr;

/// The boundary required on both sides of a match. The start and end of the text always qualify.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Boundary {
    /// No restriction.
    #[default]
    None,
    /// The adjacent characters are not `_`, or UTF-8 letters or numerals.
    Word,
    /// The match is a whole line, so no pattern may contain a line feed. A UTF-8 byte-order mark at
    /// the start of a line, and a carriage return at its end, need not be part of the match.
    Line,
}

/// The maximum length of a UTF-8 character, and so of the context read on each side of a match.
pub(super) const MAX_CHAR_LEN: usize = char::MAX_LEN_UTF8;

pub(super) const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// The conditions on the start and end offsets of a match.
#[derive(Clone, Copy)]
pub(super) struct BoundaryRules {
    pub(super) boundary: Boundary,
    /// Whether offsets inside a UTF-8 character are rejected, since case folding rewrites its
    /// bytes.
    pub(super) whole_characters: bool,
}

impl BoundaryRules {
    pub(super) fn allows_all_offsets(self) -> bool {
        self.boundary == Boundary::None && !self.whole_characters
    }

    #[inline(always)]
    pub(super) fn allows_start(self, text: &[u8], offset: usize) -> bool {
        let is_allowed = match (self.boundary, text[..offset].last()) {
            (Boundary::None, _) | (_, None) => true,
            (Boundary::Line, _) => is_line_start(text, offset),
            (Boundary::Word, Some(&byte @ ..0x80)) => !is_word_byte(byte),
            (Boundary::Word, _) => {
                !decode_last_char(&text[..offset]).is_some_and(char::is_alphanumeric)
            }
        };
        is_allowed && !(self.whole_characters && splits_character(text, offset))
    }

    #[inline(always)]
    pub(super) fn allows_end(self, text: &[u8], offset: usize) -> bool {
        let is_allowed = match (self.boundary, text.get(offset)) {
            (Boundary::None, _) | (_, None) => true,
            (Boundary::Line, _) => {
                matches!(text[offset..], [b'\n', ..] | [b'\r'] | [b'\r', b'\n', ..])
            }
            (Boundary::Word, Some(&byte @ ..0x80)) => !is_word_byte(byte),
            (Boundary::Word, _) => {
                !decode_first_char(&text[offset..]).is_some_and(char::is_alphanumeric)
            }
        };
        is_allowed && !(self.whole_characters && splits_character(text, offset))
    }
}

/// Whether `offset` is the start of a line, or follows a byte-order mark at the start of a line.
#[inline]
pub(super) fn is_line_start(text: &[u8], offset: usize) -> bool {
    let before = &text[..offset];
    let before = before.trim_suffix(BYTE_ORDER_MARK);
    before.last().is_none_or(|&byte| byte == b'\n')
}

/// Returns the start of the line after the one that contains `offset`, or `text.len()`.
#[inline(always)]
pub(super) fn find_next_line(text: &[u8], offset: usize) -> usize {
    memchr(b'\n', &text[offset..]).map_or(text.len(), |len| offset + len + 1)
}

#[inline(always)]
fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() | (byte == b'_')
}

#[inline(always)]
pub(super) fn is_continuation_byte(byte: u8) -> bool {
    byte & 0xc0 == 0x80
}

/// Decodes the first character of `bytes`. Returns `None` if it is ASCII or invalid UTF-8.
#[inline(always)]
pub(super) fn decode_first_char(bytes: &[u8]) -> Option<char> {
    let len = bytes.first()?.leading_ones() as usize;
    let (&lead_byte, rest) = bytes.get(..len)?.split_first()?;
    let mut code_point = u32::from(lead_byte) & 0x7f >> len.min(7);
    for &byte in rest {
        code_point =
            code_point << 6 | u32::from(is_continuation_byte(byte).then_some(byte & 0x3f)?);
    }
    char::from_u32(code_point).filter(|character| len > 1 && character.len_utf8() == len)
}

/// Returns the offset of the last non-continuation byte among the last `MAX_CHAR_LEN` of `bytes`.
fn find_last_lead_byte(bytes: &[u8]) -> Option<usize> {
    (bytes.len().saturating_sub(MAX_CHAR_LEN)..bytes.len())
        .rfind(|&offset| !is_continuation_byte(bytes[offset]))
}

fn decode_last_char(bytes: &[u8]) -> Option<char> {
    let bytes = &bytes[find_last_lead_byte(bytes)?..];
    decode_first_char(bytes).filter(|character| character.len_utf8() == bytes.len())
}

#[inline(always)]
fn splits_character(text: &[u8], offset: usize) -> bool {
    text.get(offset)
        .is_some_and(|&byte| is_continuation_byte(byte))
        && find_last_lead_byte(&text[..offset]).is_some_and(|lead_offset| {
            decode_first_char(&text[lead_offset..])
                .is_some_and(|character| lead_offset + character.len_utf8() > offset)
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decoding_matches_the_standard_library() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..300_000 {
            let mut bytes = vec![rng.u8(0x70..)];
            bytes.extend((0..rng.usize(..8)).map(|_| rng.u8(0x7e..0xc2)));
            let first = bytes.utf8_chunks().next().unwrap().valid().chars().next();
            assert_eq!(
                decode_first_char(&bytes),
                first.filter(|first| !first.is_ascii()),
                "{bytes:x?}"
            );
        }
    }
}
