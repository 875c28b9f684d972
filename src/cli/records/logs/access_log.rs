//! The irregular parts of the Common and Combined Log Formats, whose writers add fields and do not
//! always escape quotes: `host ident user [time] "request" status bytes "referer" "agent"`.

use std::net::IpAddr;
use std::ops::Range;

use memchr::{memchr_iter, memrchr};

use super::scan::{find_either, is_escaped};

/// The end of the fields before the time, which is in the last brackets before the request. A user
/// name may contain brackets too.
#[inline(never)]
pub(super) fn find_client_end(line: &[u8]) -> Option<usize> {
    let end = memrchr(b'[', &line[..find_time_end(line)?])?.checked_sub(1)?;
    // The host must not be the only field.
    (find_word(line, 0).end < end).then_some(end)
}

#[inline]
fn find_time_end(line: &[u8]) -> Option<usize> {
    memchr_iter(b']', line).find(|&index| line[index..].starts_with(b"] \""))
}

/// The ranges of the host, ident and user in `client`, which starts the line.
#[inline(never)]
pub(super) fn split_client(client: &[u8]) -> [Range<usize>; 3] {
    let get_word = |start| find_word(client, start);
    let mut host = get_word(0);
    let mut ident = get_word(host.end + 1);
    // A virtual host or a syslog prefix may precede the client address, and proxies may follow it.
    if get_word(ident.end + 1).end < client.len() {
        let words = std::iter::successors(Some(get_word(0)), |last| Some(get_word(last.end + 1)));
        let trim_comma =
            |word: Range<usize>| word.start..word.end - usize::from(client[word].ends_with(b","));
        let is_address = |word: &Range<usize>| {
            str::from_utf8(&client[word.clone()]).is_ok_and(|text| text.parse::<IpAddr>().is_ok())
        };
        let mut addresses = words
            .take_while(|word| word.end < client.len())
            .map(trim_comma)
            .filter(is_address);
        host = addresses.next().unwrap_or(host);
        ident = get_word(get_word(addresses.last().unwrap_or(host.clone()).start).end + 1);
    }
    let user = ident.end..client.len();
    [host, ident, user]
}

/// The end of the request at `start`. Old servers do not escape quotes in it, so it ends at the
/// quote that precedes a status or follows the protocol.
#[inline]
pub(super) fn find_request_end(line: &[u8], start: usize) -> Option<usize> {
    let precedes_status = |index: usize| {
        matches!(
            line[index + 1..],
            [b' ', b'0'..=b'9', b'0'..=b'9', b'0'..=b'9', b' ', ..] | [b' ', b'-', b' ', ..]
        )
    };
    let follows_protocol = |index: usize| {
        matches!(
            line[..index],
            [.., b'H', b'T', b'T', b'P', b'/', _, b'.', _] | [.., b'H', b'T', b'T', b'P', b'/', _]
        )
    };
    // A request that was never received is logged as `"-"` or `""`.
    let is_absent = |index: usize| matches!(line[start..index], [] | [b'-']);
    let mut first_quote = None;
    let end = memchr_iter(b'"', &line[start..])
        .map(|index| start + index)
        .filter(|&index| line.get(index + 1) == Some(&b' ') && !is_escaped(line, index))
        .inspect(|&index| _ = first_quote.get_or_insert(index))
        .find(|&index| precedes_status(index) || follows_protocol(index) || is_absent(index));
    end.or(first_quote)
}

/// The end of the unquoted fields that follow the bytes at `start`. Fields that were appended to
/// the Common format are harmless. An integer that was inserted into the Combined format may have
/// displaced the status or the bytes, so the result is `None`.
#[inline(always)]
pub(super) fn find_extra_fields_end(line: &[u8], start: usize) -> Option<usize> {
    match line[start..] {
        [] | [b' ', b'"', ..] => Some(start),
        [b' ', ..] => skip_extra_fields(line, start),
        _ => None,
    }
}

fn skip_extra_fields(line: &[u8], start: usize) -> Option<usize> {
    let Some(last_word) = iter_words(line, start).last() else {
        return Some(start);
    };
    if memchr::memmem::find(&line[last_word.end..], b"\" \"").is_none() {
        return Some(line.len());
    }
    let has_integer = iter_words(line, start).any(|word| is_integer(&line[word]));
    (!has_integer).then_some(last_word.end)
}

/// Fails if each of `lines` has a status and a size after their standard positions. One such line
/// is inconclusive, because a size of 200 may be followed by a duration.
pub fn check_status_position<'a>(lines: impl Iterator<Item = &'a [u8]>) -> Result<(), String> {
    let has_later_status = |line: &[u8]| {
        let request_end = find_request_end(line, find_time_end(line)? + b"] \"".len())?;
        let words: Vec<&[u8]> = iter_words(line, request_end + 1)
            .skip(1)
            .map(|word| &line[word])
            .collect();
        let mut pairs = words.array_windows();
        Some(pairs.any(|[status, bytes]| {
            is_common_status(status) && (*bytes == b"-" || is_integer(bytes))
        }))
    };
    let mut line_results = lines.filter_map(has_later_status).peekable();
    if line_results.peek().is_some() && line_results.all(|has_later_status| has_later_status) {
        return Err("cannot identify the status and bytes among the fields after the request; pass the server's format with --log-format".into());
    }
    Ok(())
}

fn is_common_status(field: &[u8]) -> bool {
    let code = str::from_utf8(field)
        .ok()
        .and_then(|text| text.parse().ok());
    matches!(
        code,
        Some(101 | 200..=207 | 301..=308 | 400..=431 | 444 | 451 | 499..=504)
    )
}

fn is_integer(field: &[u8]) -> bool {
    !field.is_empty() && field.iter().all(u8::is_ascii_digit)
}

/// The range from `start` to the next space.
#[inline]
fn find_word(line: &[u8], start: usize) -> Range<usize> {
    let start = start.min(line.len());
    start..find_either(line, start, [b' '; 2])
}

/// The words after the space at `start`, up to the first quoted field.
fn iter_words(line: &[u8], start: usize) -> impl Iterator<Item = Range<usize>> {
    let find_next = move |end: usize| {
        let first_byte = line.get(end + 1)?;
        (*first_byte != b'"').then(|| find_word(line, end + 1))
    };
    std::iter::successors(find_next(start), move |word| find_next(word.end))
}
