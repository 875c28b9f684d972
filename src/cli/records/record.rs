//! A record that has been split into cells, and the splitting of text into lines.

use std::borrow::Cow;
use std::ops::Range;

use rollsync::internal::window::Span;

pub(super) const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

pub(super) struct Record<'a> {
    /// The number of lines before the record in its chunk.
    pub(super) line_index: u64,
    /// The record's range in the chunk, without its line terminator.
    pub(super) range: Range<usize>,
    /// The buffer that `cells` refer to: part of the chunk, unless `is_rewritten`.
    pub(super) buffer: &'a [u8],
    /// Whether the cells were copied out of the chunk, for example to unescape them.
    pub(super) is_rewritten: bool,
    /// Indexed by column.
    pub(super) cells: &'a [Span],
    /// A key or field of the record that is not one of the columns.
    pub(super) unknown_key: Option<&'a str>,
    /// The record as valid JSON, if it has a bare `NaN` or `Infinity`.
    pub(super) repaired_json: Option<&'a [u8]>,
    /// The syntax error, if the record is malformed.
    pub(super) error: Option<&'a str>,
}

impl<'a> Record<'a> {
    /// A record without cells, at `range` of `chunk`.
    #[inline(always)]
    pub(super) fn new(chunk: &'a [u8], line_index: u64, range: Range<usize>) -> Self {
        Self {
            line_index,
            range,
            buffer: chunk,
            is_rewritten: false,
            cells: &[],
            unknown_key: None,
            repaired_json: None,
            error: None,
        }
    }

    /// The cell in `column` without surrounding whitespace. An absent cell is empty.
    #[inline]
    pub(super) fn cell(&self, column: usize) -> &'a [u8] {
        let span = self.cells.get(column);
        span.map_or(&[], |span| span.slice(self.buffer).trim_ascii())
    }

    /// The cells in `column` and `suffix_columns`, joined with spaces.
    #[inline]
    pub(super) fn join_cells(&self, column: usize, suffix_columns: &[usize]) -> Cow<'a, [u8]> {
        let first_cell = self.cell(column);
        if suffix_columns.is_empty() {
            return first_cell.into();
        }
        let mut text = Vec::with_capacity(first_cell.len() + 32);
        text.extend_from_slice(first_cell);
        for &column in suffix_columns {
            text.push(b' ');
            text.extend_from_slice(self.cell(column));
        }
        text.into()
    }

    pub(super) fn iter_cells(&self) -> impl Iterator<Item = &'a [u8]> {
        (0..self.cells.len()).map(|column| self.cell(column))
    }

    /// A fast precondition of [`is_blank`](Self::is_blank), which is false for almost all records.
    #[inline]
    pub(super) fn may_be_blank(&self) -> bool {
        let first_cell = self.cells.first();
        first_cell.is_none_or(|span| span.is_empty() || self.buffer[span.start as usize] <= b' ')
    }

    pub(super) fn is_blank(&self) -> bool {
        self.error.is_none() && self.iter_cells().all(<[u8]>::is_empty)
    }
}

/// The range of each line of `text`, without its line terminator.
pub(super) fn iter_line_ranges(text: &[u8], newline: u8) -> impl Iterator<Item = Range<usize>> {
    let is_unterminated = text.last().is_some_and(|&last| last != newline);
    memchr::memchr_iter(newline, text)
        .chain(is_unterminated.then_some(text.len()))
        .scan(0, |next_start, end| {
            let start = std::mem::replace(next_start, end + 1);
            Some(trim_carriage_return(text, start..end))
        })
}

/// Removes what precedes the text of a log's `line`: the NUL bytes that a crash or logrotate's
/// `copytruncate` leaves, and the byte-order mark of a concatenated file.
#[inline]
pub(super) fn trim_line_start(line: &[u8]) -> &[u8] {
    let padding_len = line.iter().take_while(|&&byte| byte == 0).count();
    line[padding_len..].trim_prefix(BYTE_ORDER_MARK)
}

/// Each line of `text`, without its line terminator and after [`trim_line_start`].
pub(super) fn iter_lines(text: &[u8], newline: u8) -> impl Iterator<Item = &[u8]> {
    iter_line_ranges(text, newline).map(|range| trim_line_start(&text[range]))
}

/// The length of `text` up to and including its last `newline`, or 0 if it has none.
pub(super) fn measure_complete_lines(text: &[u8], newline: u8) -> usize {
    memchr::memrchr(newline, text).map_or(0, |index| index + 1)
}

#[inline]
pub(super) fn trim_carriage_return(text: &[u8], line: Range<usize>) -> Range<usize> {
    line.start..line.end - usize::from(text[line.clone()].ends_with(b"\r"))
}
