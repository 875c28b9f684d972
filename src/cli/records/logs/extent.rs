//! The rules that determine where a field ends. Each takes linear time, and none backtracks.

use super::access_log;
use super::scan::{find_byte, find_either, has_prefix, is_escaped, skip_while};

#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(u8)]
pub(super) enum Extent {
    /// Up to either of these bytes.
    Until([u8; 2]),
    /// Up to a `?` or this byte, where `$is_args$args` follows. Without arguments, nginx writes `-`.
    BeforeArguments(u8),
    /// Up to the field's suffix, or to the end of the line if it has none.
    Text,
    /// Up to the suffix that a [`LogTime`](Self::LogTime) follows.
    TextBeforeTime,
    /// Up to the suffix's first byte, after skipping this many runs of that byte.
    Words(u8),
    /// Words that are joined by `, ` or ` : `, as nginx lists proxies and upstream servers.
    List,
    /// Up to an unescaped quote that precedes this byte or ends the line, or else the whole rest. A
    /// tab counts as a space.
    Quoted(u8),
    /// Up to the first quote that this many words without a quote follow, or else the last quote, or
    /// else the whole rest. It suits text whose quotes are not escaped.
    QuotedBeforeWords(u8),
    /// Blanks, and then a word or a quoted string in which `""` is a quote.
    Value,
    Digits,
    /// Digits, or `-`.
    Integer,
    /// Three digits, or `-`.
    Status,
    /// Digits and points with an optional sign, or `-`.
    Number,
    /// Text of this shape; see [`skip_shape`].
    Shape(&'static [u8]),
    /// `12/Mar/2024:09:44:01`, with an optional fraction and offset.
    LogTime,
    /// RFC 3339, with an optional offset.
    IsoTime,
    /// `Mar 12 09:44:01`, or an [`IsoTime`](Self::IsoTime).
    SyslogTime,
    /// A syslog facility and severity, such as `daemon.info`.
    Selector,
    /// RFC 5424's `[id name="value"]...`, or `-`.
    StructuredData,
    /// See [`access_log::find_client_end`].
    Client,
    /// See [`access_log::find_request_end`].
    UnescapedRequest,
    /// See [`access_log::find_extra_fields_end`].
    ExtraFields,
}

impl Extent {
    /// The end of the field at `start` of `line`. `suffix` is the literal that must follow it.
    #[inline(always)]
    pub(super) fn find_end(&self, line: &[u8], start: usize, suffix: &[u8]) -> Option<usize> {
        let require_digits = || Some(skip_digits(line, start)).filter(|&end| end > start);
        match *self {
            Self::Until(stops) => Some(find_either(line, start, stops)),
            Self::BeforeArguments(stop) => {
                let end = find_either(line, start, [b'?', stop]);
                let has_placeholder =
                    line.get(end) != Some(&b'?') && line[start..end].ends_with(b"-");
                Some(end - usize::from(has_placeholder))
            }
            Self::Digits => require_digits(),
            Self::Integer => require_digits().or_else(|| skip_byte(line, start, b'-')),
            Self::Number => {
                let sign_len = usize::from(matches!(line.get(start)?, b'+' | b'-'));
                let is_numeric = |byte: u8| byte.is_ascii_digit() || byte == b'.';
                Some(skip_while(line, start + sign_len, is_numeric)).filter(|&end| end > start)
            }
            Self::Status => {
                skip_shape(line, start, b"000").or_else(|| skip_byte(line, start, b'-'))
            }
            Self::Text if suffix.is_empty() => Some(line.len()),
            Self::Text => find_suffix(line, start, suffix, |_| true),
            Self::TextBeforeTime => find_suffix(line, start, suffix, |time_start| {
                skip_log_time(line, time_start).is_some()
            }),
            Self::Words(run_count) => skip_words(line, start, *suffix.first()?, run_count),
            Self::List => Some(skip_list(line, start)),
            Self::Quoted(next_byte) => Some(find_closing_quote(line, start, next_byte)),
            Self::QuotedBeforeWords(word_count) => {
                Some(find_quote_before_words(line, start, word_count))
            }
            Self::Selector => skip_selector(line, start),
            Self::Value => skip_value(line, start),
            Self::Shape(shape) => skip_shape(line, start, shape),
            Self::LogTime => skip_log_time(line, start),
            Self::IsoTime => skip_iso_time(line, start),
            Self::SyslogTime => skip_bsd_time(line, start).or_else(|| skip_iso_time(line, start)),
            Self::StructuredData => skip_structured_data(line, start),
            Self::Client => access_log::find_client_end(line),
            Self::UnescapedRequest => access_log::find_request_end(line, start),
            Self::ExtraFields => access_log::find_extra_fields_end(line, start),
        }
    }
}

#[inline(always)]
fn skip_digits(line: &[u8], start: usize) -> usize {
    skip_while(line, start, |byte| byte.is_ascii_digit())
}

#[inline(always)]
fn skip_byte(line: &[u8], start: usize, byte: u8) -> Option<usize> {
    (line.get(start) == Some(&byte)).then_some(start + 1)
}

/// In `shape`, `0` is any digit, `a` is any letter, and `+` is either sign.
#[inline(always)]
fn skip_shape(line: &[u8], start: usize, shape: &[u8]) -> Option<usize> {
    let end = start + shape.len();
    let mut pairs = line.get(start..end)?.iter().zip(shape);
    let is_match = pairs.all(|(&byte, &class)| match class {
        b'0' => byte.is_ascii_digit(),
        b'a' => byte.is_ascii_alphabetic(),
        b'+' => byte == b'+' || byte == b'-',
        _ => byte == class,
    });
    is_match.then_some(end)
}

/// The first occurrence of the non-empty `suffix` whose end satisfies `is_valid_end`.
#[inline]
fn find_suffix(
    line: &[u8],
    mut start: usize,
    suffix: &[u8],
    is_valid_end: impl Fn(usize) -> bool,
) -> Option<usize> {
    while start < line.len() {
        let index = find_byte(line, start, suffix[0]);
        if has_prefix(&line[index..], suffix) && is_valid_end(index + suffix.len()) {
            return Some(index);
        }
        start = index + 1;
    }
    None
}

fn skip_words(line: &[u8], start: usize, separator: u8, run_count: u8) -> Option<usize> {
    let mut end = find_either(line, start, [separator; 2]);
    for _ in 0..run_count {
        let word_start = skip_byte(line, end, separator)?;
        let word_start = skip_while(line, word_start, |byte| byte == separator);
        end = find_either(line, word_start, [separator; 2]);
    }
    Some(end)
}

fn skip_list(line: &[u8], mut start: usize) -> usize {
    loop {
        let end = find_either(line, start, [b' '; 2]);
        start = match &line[end..] {
            [b' ', b':', b' ', ..] => end + 3,
            [b' ', ..] if line[start..end].ends_with(b",") => end + 1,
            _ => return end,
        };
    }
}

#[inline]
fn find_closing_quote(line: &[u8], mut start: usize, next_byte: u8) -> usize {
    loop {
        let index = find_byte(line, start, b'"');
        let may_close = match line.get(index + 1..).unwrap_or_default() {
            [byte, ..] if *byte == next_byte || *byte == b'\t' && next_byte == b' ' => true,
            rest => rest.iter().all(u8::is_ascii_whitespace),
        };
        if index == line.len() || may_close && !is_escaped(line, index) {
            return index;
        }
        start = index + 1;
    }
}

#[inline(never)]
fn find_quote_before_words(line: &[u8], start: usize, word_count: u8) -> usize {
    let mut quote = find_byte(line, start, b'"');
    while quote < line.len() {
        let next_quote = find_byte(line, quote + 1, b'"');
        let gap = &line[quote + 1..next_quote];
        let count_spaces = || gap.iter().filter(|&&byte| byte == b' ').count();
        if gap.first().is_none_or(|&byte| byte == b' ')
            && (next_quote == line.len() || count_spaces() > word_count.into())
        {
            break;
        }
        quote = next_quote;
    }
    quote
}

#[inline(never)]
fn skip_selector(line: &[u8], start: usize) -> Option<usize> {
    let point = find_either(line, start, *b". ");
    let severity_start = skip_byte(line, point, b'.')?;
    let end = find_either(line, severity_start, [b' '; 2]);
    let is_severity = matches!(
        &line[severity_start..end],
        b"emerg"
            | b"panic"
            | b"alert"
            | b"crit"
            | b"err"
            | b"error"
            | b"warn"
            | b"warning"
            | b"notice"
            | b"info"
            | b"debug"
    );
    is_severity.then_some(end)
}

#[inline(always)]
fn skip_value(line: &[u8], start: usize) -> Option<usize> {
    let start = skip_while(line, start, |byte| byte == b' ' || byte == b'\t');
    if *line.get(start)? == b'"'
        && let Some(end) = skip_quoted_string(line, start)
    {
        return Some(end);
    }
    Some(find_either(line, start, *b" \t"))
}

/// IIS does not quote its values, so one that starts with a quote is not always a string.
fn skip_quoted_string(line: &[u8], mut quote: usize) -> Option<usize> {
    loop {
        let end = skip_byte(line, find_either(line, quote + 1, [b'"'; 2]), b'"')?;
        match line.get(end) {
            None | Some(b' ' | b'\t') => return Some(end),
            Some(b'"') => quote = end,
            Some(_) => return None,
        }
    }
}

#[inline(always)]
fn skip_fraction(line: &[u8], start: usize) -> usize {
    skip_shape(line, start, b".0").map_or(start, |end| skip_digits(line, end))
}

#[inline]
fn skip_log_time(line: &[u8], start: usize) -> Option<usize> {
    let end = skip_fraction(line, skip_shape(line, start, b"00/aaa/0000:00:00:00")?);
    skip_shape(line, end, b" +0000").or(Some(end))
}

#[inline]
fn skip_iso_time(line: &[u8], start: usize) -> Option<usize> {
    let end = skip_fraction(line, skip_shape(line, start, b"0000-00-00T00:00:00")?);
    skip_byte(line, end, b'Z')
        .or_else(|| skip_shape(line, end, b"+00:00"))
        .or_else(|| skip_shape(line, end, b"+0000"))
        .or(Some(end))
}

/// RFC 3164 pads the day with a space. Some devices omit the padding, or add a year.
#[inline]
fn skip_bsd_time(line: &[u8], start: usize) -> Option<usize> {
    let day_end = skip_shape(line, start, b"aaa 00 ")
        .or_else(|| skip_shape(line, start, b"aaa  0 "))
        .or_else(|| skip_shape(line, start, b"aaa 0 "))?;
    let date_end = skip_shape(line, day_end, b"0000 ").unwrap_or(day_end);
    Some(skip_fraction(
        line,
        skip_shape(line, date_end, b"00:00:00")?,
    ))
}

fn skip_structured_data(line: &[u8], start: usize) -> Option<usize> {
    if *line.get(start)? != b'[' {
        return skip_byte(line, start, b'-');
    }
    let mut is_in_value = false;
    let mut index = start;
    loop {
        index = find_either(line, index, *b"\"]") + 1;
        match line.get(index - 1)? {
            b'"' => is_in_value ^= !is_escaped(line, index - 1),
            _ if !is_in_value && line.get(index) != Some(&b'[') => return Some(index),
            _ => {}
        }
    }
}
