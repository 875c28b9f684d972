//! Formats cells as CSV or JSON, escaping text that a spreadsheet or terminal would interpret.

use std::collections::HashMap;

use fearless_simd::dispatch;
use rollsync::Printable;
use rollsync::internal::simd_level;

use super::cell::is_missing;

/// The output format.
#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    Csv,
    /// CSV with control characters escaped.
    Terminal,
    Json,
}

impl Style {
    /// The delimiter or JSON key that precedes the cell of each column in `names`.
    pub fn format_cell_prefixes(self, names: &[String]) -> Vec<Vec<u8>> {
        let format_prefix = |(index, name): (usize, &String)| match self {
            Self::Json => {
                let separator = if index == 0 { '{' } else { ',' };
                format!("{separator}{}:", serde_json::Value::from(name.as_str())).into()
            }
            _ if index == 0 => Vec::new(),
            _ => b",".into(),
        };
        names.iter().enumerate().map(format_prefix).collect()
    }

    /// Appends an input cell to `output`. In JSON, numeric text is written as a number.
    pub fn write_text(self, output: &mut Vec<u8>, text: &[u8]) {
        match self {
            Self::Json if is_missing(text) => output.extend_from_slice(b"null"),
            Self::Json if is_json_number(text) => output.extend_from_slice(text),
            Self::Json => serde_json::to_writer(output, &String::from_utf8_lossy(text))
                .expect("writing to a Vec cannot fail"),
            Self::Terminal => write_csv_text(output, Printable(text).to_string().as_bytes()),
            Self::Csv => write_csv_text(output, text),
        }
    }
}

#[inline]
fn write_csv_text(output: &mut Vec<u8>, text: &[u8]) {
    let formula_escape: &[u8] = if is_formula(text) { b"'" } else { b"" };
    let is_special = |byte: &u8| matches!(byte, b',' | b'"' | b'\n' | b'\r');
    if !text.iter().any(is_special) {
        output.extend(formula_escape.first());
        return append_short(output, text);
    }
    output.push(b'"');
    output.extend_from_slice(formula_escape);
    for part in text.split_inclusive(|&byte| byte == b'"') {
        output.extend_from_slice(part);
        if part.ends_with(b"\"") {
            output.push(b'"');
        }
    }
    output.push(b'"');
}

/// Appends `text` to `output`. For 4 to 32 bytes, two overlapping fixed-size copies are faster than
/// a call of `memcpy`.
#[inline(always)]
pub fn append_short(output: &mut Vec<u8>, text: &[u8]) {
    #[inline(always)]
    fn append_overlapping<const N: usize>(output: &mut Vec<u8>, text: &[u8]) {
        output.extend_from_slice(&text[..N]);
        output.truncate(output.len() + text.len() - 2 * N);
        output.extend_from_slice(&text[text.len() - N..]);
    }
    match text.len() {
        4..8 => append_overlapping::<4>(output, text),
        8..16 => append_overlapping::<8>(output, text),
        16..=32 => append_overlapping::<16>(output, text),
        _ => output.extend_from_slice(text),
    }
}

/// Whether the CSV output of the unquoted, untrimmed `cell` may differ from its input.
#[inline]
pub(super) fn needs_rewriting(cell: &[u8]) -> bool {
    cell.first().is_some_and(|&first| first <= b' ')
        || cell.last().is_some_and(|&last| last <= b' ')
        || is_formula(cell)
}

/// A fast precondition for [`needs_rewriting`] to be true of a cell of `text`, which consists of
/// unquoted, comma-separated records that end with LF or CRLF.
pub(super) fn may_need_rewriting(text: &[u8]) -> bool {
    #[inline(always)]
    fn is_suspicious(left: u8, right: u8) -> bool {
        let is_separator = |byte| (byte == b',') | (byte == b'\n');
        let is_blank = |byte| (byte <= b' ') & (byte != b'\n');
        let starts_formula = (right == b'=') | (right == b'@') | (right == b'+') | (right == b'-');
        let is_crlf = (left == b'\r') & (right == b'\n');
        is_separator(left) & (is_blank(right) | starts_formula)
            | is_blank(left) & (is_separator(right) | (right == b'\r')) & !is_crlf
    }
    let Some((&first, rest)) = text.split_first() else {
        return false;
    };
    // Without an early exit, the compiler vectorises the loop.
    dispatch!(simd_level(), _simd => {
        let mut result = is_suspicious(b'\n', first);
        for (&left, &right) in text.iter().zip(rest) {
            result |= is_suspicious(left, right);
        }
        result
    })
}

/// Whether a spreadsheet would evaluate `text` as a formula.
#[inline]
fn is_formula(text: &[u8]) -> bool {
    let is_numeric = |byte: &u8| matches!(byte, b'0'..=b'9' | b'.' | b',');
    match text {
        [b'=' | b'@', ..] => true,
        [b'+' | b'-', rest @ ..] => {
            !rest.iter().all(is_numeric) && fast_float2::parse::<f64, _>(text).is_err()
        }
        _ => false,
    }
}

/// More than 15 digits are probably an identifier, which a JSON parser might round as a number.
fn is_json_number(text: &[u8]) -> bool {
    let is_identifier = text.len() > 15 && text.iter().all(u8::is_ascii_digit);
    matches!(text, [b'-' | b'0'..=b'9', ..])
        && !is_identifier
        && serde_json::from_slice::<f64>(text).is_ok()
}

/// `names`, with a suffix such as `_2` on each non-empty name that is already in use.
pub fn deduplicate_names<'a>(names: impl Iterator<Item = &'a String>) -> Vec<String> {
    // For each name in use, the last suffix that was tried with it.
    let mut last_suffixes = HashMap::<String, u32>::new();
    let make_unique = |name: &String| {
        let mut candidate = name.clone();
        while !name.is_empty() && last_suffixes.contains_key(&candidate) {
            let suffix = last_suffixes.entry(name.clone()).or_default();
            *suffix += 1;
            candidate = format!("{name}_{suffix}");
        }
        last_suffixes.insert(candidate.clone(), 1);
        candidate
    };
    names.map(make_unique).collect()
}
