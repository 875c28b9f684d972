//! logfmt: `key=value key="quoted value" flag`.

use std::ops::Range;

use super::super::cell::find_column_from;
use super::cells::LineCells;
use super::extent::Extent;
use super::scan::{find_either, skip_while};

const SYNTAX_ERROR: &str = "the line does not start with a logfmt pair such as level=info";
const UNCLOSED_QUOTE_ERROR: &str = "a quoted value has no closing quote";

enum Value {
    /// The key has no `=`.
    Flag,
    Bare(Range<usize>),
    /// The range includes the quotes.
    Quoted(Range<usize>),
}

/// Calls `on_pair` with each key of `line` and its value.
#[inline(always)]
fn visit_pairs<'a>(
    line: &'a [u8],
    mut on_pair: impl FnMut(&'a [u8], Value),
) -> Result<(), &'static str> {
    let skip_blanks = |start| skip_while(line, start, |byte| byte <= b' ');
    let first_start = skip_blanks(0);
    let mut start = first_start;
    while start < line.len() {
        let key_end = find_either(line, start, *b"= ");
        let key = &line[start..key_end];
        let value_start = key_end + 1;
        let (value, end) = match line[key_end..] {
            [b'=', b'"', ..] => {
                let quote = Extent::Quoted(b' ').find_end(line, value_start + 1, b"");
                let end = quote
                    .filter(|&quote| quote < line.len())
                    .ok_or(UNCLOSED_QUOTE_ERROR)?
                    + 1;
                (Value::Quoted(value_start..end), end)
            }
            [b'=', ..] => {
                let end = find_either(line, value_start, *b" \t");
                (Value::Bare(value_start..end), end)
            }
            _ if start == first_start => return Err(SYNTAX_ERROR),
            _ => (Value::Flag, key_end),
        };
        on_pair(key, value);
        start = skip_blanks(end);
    }
    Ok(())
}

/// Whether `line` has at least two pairs, more pairs than flags, and no key with a delimiter of CSV.
pub fn is_convincing_line(line: &[u8]) -> bool {
    let mut are_keys_valid = true;
    let mut pair_count = 0;
    let mut flag_count = 0;
    let result = visit_pairs(line, |key, value| {
        are_keys_valid &= !key.is_empty() && !key.iter().any(|byte| b"\"\t,;|".contains(byte));
        match value {
            Value::Flag => flag_count += 1,
            _ => pair_count += 1,
        }
    });
    result.is_ok() && are_keys_valid && pair_count > flag_count.max(1)
}

/// Calls `on_key` with each key of `line`, up to a syntax error.
pub fn visit_keys(line: &[u8], on_key: &mut dyn FnMut(&str)) {
    _ = visit_pairs(line, |key, _| on_key(&String::from_utf8_lossy(key)));
}

/// Sets `cells` to the values of `columns`, and returns the last key that is not in `columns`.
#[inline]
pub fn split_line<'a>(
    line: &'a [u8],
    columns: &[String],
    cells: &mut LineCells,
) -> Result<Option<&'a str>, &'static str> {
    cells.reset(line, columns.len());
    let mut unknown_key = None;
    let mut next_column = 0;
    visit_pairs(line, |key, value| {
        let Some(column) = find_column_from(columns, key, next_column) else {
            unknown_key = Some(str::from_utf8(key).unwrap_or("\u{fffd}"));
            return;
        };
        next_column = column + 1;
        match value {
            Value::Flag => cells.set_derived(column, |output| output.extend(b"true")),
            Value::Bare(range) => cells.set_range(column, range),
            Value::Quoted(range) => match unescape_string(&line[range.clone()]) {
                Some(text) => cells.set_derived(column, |output| output.extend(text.as_bytes())),
                None => cells.set_range(column, range.start + 1..range.end - 1),
            },
        }
    })?;
    Ok(unknown_key)
}

/// Returns `None` if `quoted` has no escapes, or one that JSON lacks. It is then kept as written.
#[inline]
fn unescape_string(quoted: &[u8]) -> Option<String> {
    memchr::memchr(b'\\', quoted)?;
    serde_json::from_slice(quoted).ok()
}
