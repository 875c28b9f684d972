//! The rules that turn the text of a field into cells.

use std::io::Write;
use std::ops::Range;

use memchr::memrchr;

use super::access_log;
use super::cells::LineCells;
use super::scan::find_either;

/// The columns of a field's cells. Most fields have only the first.
pub(super) type FieldColumns = [usize; 3];
/// The column of a cell that is discarded.
pub(super) const NO_COLUMN: usize = usize::MAX;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Conversion {
    Verbatim,
    /// Removes the blanks and quotes of a W3C value.
    Unquote,
    /// `-` is 0, as Apache and S3 define it for a response size.
    DashIsZero,
    /// `-1` is missing, and HAProxy's `+` for an incomplete count is removed.
    Measurement,
    /// Adds the values that nginx lists for several upstream servers.
    Sum,
    /// An address and a port.
    Endpoint,
    /// The facility and the severity of a syslog priority.
    Priority,
    /// A method, a target and a protocol.
    Request,
    /// A host, an ident and a user.
    Client,
}

impl Conversion {
    /// Sets the cells in `columns` from `range` of `line`. Returns `None` if the text is invalid.
    #[inline(always)]
    pub(super) fn store_cells(
        self,
        line: &[u8],
        range: Range<usize>,
        columns: &FieldColumns,
        cells: &mut LineCells,
    ) -> Option<()> {
        let text = &line[range.clone()];
        let column = columns[0];
        match (self, text) {
            (Self::Verbatim, _) => cells.set_range(column, range),
            (Self::Measurement, b"-1") => {}
            (Self::Measurement, [b'+', ..]) => cells.set_range(column, range.start + 1..range.end),
            (Self::DashIsZero, b"-") => cells.set_derived(column, |output| output.push(b'0')),
            (Self::Unquote, _) => store_unquoted(line, range, column, cells),
            (Self::Sum, _) if text.contains(&b' ') => store_sum(text, column, cells)?,
            (Self::Measurement | Self::DashIsZero | Self::Sum, _) => {
                cells.set_range(column, range);
            }
            (Self::Priority, _) => store_priority(text, columns, cells)?,
            (Self::Endpoint, _) => store_ranges(split_endpoint(line, range), columns, cells),
            (Self::Request, _) => store_ranges(split_request(line, range), columns, cells),
            (Self::Client, _) => store_ranges(access_log::split_client(text), columns, cells),
        }
        Some(())
    }
}

#[inline(always)]
fn store_ranges<const N: usize>(
    ranges: [Range<usize>; N],
    columns: &FieldColumns,
    cells: &mut LineCells,
) {
    for (range, &column) in ranges.into_iter().zip(columns) {
        cells.set_range(column, range);
    }
}

#[inline(always)]
fn store_unquoted(line: &[u8], range: Range<usize>, column: usize, cells: &mut LineCells) {
    match line[range.clone()].trim_ascii_start() {
        [b'"', content @ .., b'"'] if content.contains(&b'"') => {
            store_unescaped(content, column, cells);
        }
        [b'"', content @ .., b'"'] => {
            cells.set_range(column, range.end - 1 - content.len()..range.end - 1);
        }
        word => cells.set_range(column, range.end - word.len()..range.end),
    }
}

/// Replaces each `""` of `content` with one quote.
fn store_unescaped(content: &[u8], column: usize, cells: &mut LineCells) {
    cells.set_derived(column, |output| {
        let mut follows_quote = false;
        output.extend(content.iter().filter(|&&byte| {
            let is_duplicate = follows_quote && byte == b'"';
            follows_quote = byte == b'"' && !is_duplicate;
            !is_duplicate
        }));
    });
}

/// The sum has as many decimals as its terms, so that it has no rounding error.
fn store_sum(list: &[u8], column: usize, cells: &mut LineCells) -> Option<()> {
    let terms = str::from_utf8(list).ok()?.split([' ', ',', ':']);
    let mut sum = None;
    let mut decimal_count = 0;
    for term in terms.filter(|term| !matches!(*term, "" | "-")) {
        *sum.get_or_insert(0.0) += term.parse::<f64>().ok()?;
        let fraction = term.split_once('.').map_or("", |(_, fraction)| fraction);
        decimal_count = fraction.len().clamp(decimal_count, 9);
    }
    if let Some(sum) = sum {
        cells.set_derived(column, |output| _ = write!(output, "{sum:.decimal_count$}"));
    }
    Some(())
}

fn store_priority(digits: &[u8], columns: &FieldColumns, cells: &mut LineCells) -> Option<()> {
    let priority: u8 = str::from_utf8(digits).ok()?.parse().ok()?;
    for (number, &column) in [priority / 8, priority % 8].into_iter().zip(columns) {
        cells.set_derived(column, |output| {
            output.extend((number >= 10).then_some(b'0' + number / 10));
            output.push(b'0' + number % 10);
        });
    }
    Some(())
}

/// An IPv6 address may or may not be in brackets, so the port follows the last colon.
#[inline]
fn split_endpoint(line: &[u8], Range { start, end }: Range<usize>) -> [Range<usize>; 2] {
    let Some(len) = line[start..end].iter().rposition(|&byte| byte == b':') else {
        return [start..end, end..end];
    };
    let colon = start + len;
    let bracket_len = usize::from(matches!(line[start..colon], [b'[', .., b']']));
    [start + bracket_len..colon - bracket_len, colon + 1..end]
}

/// A load balancer writes `-` for each unknown part, and may append a space.
#[inline]
fn split_request(line: &[u8], range: Range<usize>) -> [Range<usize>; 3] {
    let end = range.start + line[range.clone()].trim_ascii_end().len();
    let method = range.start..find_either(&line[..end], range.start, [b' '; 2]);
    let last_word =
        memrchr(b' ', &line[method.end..end]).map_or(end, |index| method.end + index + 1);
    let is_placeholder = line[last_word..end] == *b"-" && last_word > method.end + 1;
    let protocol = if line[last_word..end].starts_with(b"HTTP/") || is_placeholder {
        last_word..end
    } else {
        end..end
    };
    let target = method.end..protocol.start;
    [method, target, protocol]
}
