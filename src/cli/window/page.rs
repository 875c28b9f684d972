//! A page of result rows, and its formatting as CSV or JSON Lines.

use jiff::fmt::temporal::DateTimePrinter;
use jiff::tz::TimeZone;
use rollsync::internal::window::{Cell, Row, RowList, to_timestamp};

use crate::cli::records::decimal::{NumberFormatter, NumberText};
use crate::cli::records::render::{Style, append_short};

/// The number of rows whose numbers are converted to digits together.
const ROWS_PER_GROUP: usize = 128;

#[derive(Default)]
pub struct Page {
    /// The input row that starts each result row. Empty if input rows are not echoed.
    pub echoed_rows: RowList,
    /// In row-major order.
    pub cells: Vec<Cell>,
    /// The buffer that [`Cell::Text`] refers to.
    pub text: Vec<u8>,
    /// The output of [`format_rows`](Self::format_rows).
    pub formatted: Vec<u8>,
}

/// The format that all rows of a table share.
pub struct RowFormat {
    pub style: Style,
    /// The delimiter or JSON key before each cell.
    pub cell_prefixes: Vec<Vec<u8>>,
    pub zone: TimeZone,
}

/// The last time of a column, with its text. Consecutive rows often belong to the same window.
#[derive(Clone, Default)]
struct TimeCache {
    time: Option<i64>,
    text: Vec<u8>,
}

impl TimeCache {
    #[inline(always)]
    fn format_time(&mut self, time: i64, format: &RowFormat) -> &[u8] {
        if self.time.replace(time) != Some(time) {
            let quote = (format.style == Style::Json).then_some(b'"');
            self.text.clear();
            self.text.extend(quote);
            write_time(&mut self.text, time, &format.zone);
            self.text.extend(quote);
        }
        &self.text
    }
}

impl Page {
    pub fn clear(&mut self) {
        self.echoed_rows.clear();
        self.cells.clear();
        self.text.clear();
        self.formatted.clear();
    }

    pub fn format_rows(&mut self, format: &RowFormat) {
        let column_count = format.cell_prefixes.len();
        let mut echoes = self.echoed_rows.iter().map(Row::echo);
        let mut formatter = GroupFormatter {
            format,
            text: &self.text,
            echoes: Vec::new(),
            numbers: NumberFormatter::default(),
            time_caches: vec![TimeCache::default(); column_count],
        };
        for cells in self.cells.chunks(ROWS_PER_GROUP * column_count) {
            formatter.echoes.clear();
            let group_echoes = echoes.by_ref().take(ROWS_PER_GROUP);
            group_echoes.for_each(|echo| formatter.echoes.push(echo));
            let number_count = formatter.numbers.load_numbers(cells);
            let is_echoed_csv = format.style != Style::Json && !formatter.echoes.is_empty();
            if is_echoed_csv && number_count == cells.len() {
                formatter.append_number_rows(&mut self.formatted);
            } else {
                formatter.append_rows(&mut self.formatted, cells);
            }
        }
    }
}

/// Formats a group of consecutive rows.
struct GroupFormatter<'a> {
    format: &'a RowFormat,
    /// The buffer that [`Cell::Text`] refers to.
    text: &'a [u8],
    /// One for each row, or none.
    echoes: Vec<&'a [u8]>,
    numbers: NumberFormatter,
    time_caches: Vec<TimeCache>,
}

impl GroupFormatter<'_> {
    /// The fast path for echoed CSV rows whose cells are all numbers.
    fn append_number_rows(&self, output: &mut Vec<u8>) {
        let column_count = self.format.cell_prefixes.len();
        let max_suffix_len = column_count * (1 + size_of::<NumberText>()) + 1;
        let max_len: usize = self
            .echoes
            .iter()
            .map(|echo| echo.len() + max_suffix_len)
            .sum();
        let mut len = output.len();
        output.resize(len + max_len, 0);
        let buffer = &mut output[..];
        let mut number_index = 0;
        for echo in &self.echoes {
            copy_short(&mut buffer[len..][..echo.len()], echo);
            len += echo.len();
            for _ in 0..column_count {
                let [comma, text @ ..] = buffer[len..]
                    .first_chunk_mut::<{ 1 + size_of::<NumberText>() }>()
                    .expect("max_len includes every cell");
                *comma = b',';
                len += 1 + self.numbers.write_number(text, number_index, false);
                number_index += 1;
            }
            buffer[len] = b'\n';
            len += 1;
        }
        output.truncate(len);
    }

    fn append_rows(&mut self, output: &mut Vec<u8>, cells: &[Cell]) {
        let format = self.format;
        let style = format.style;
        let is_json = style == Style::Json;
        let mut number_index = 0;
        for (row_index, row) in cells.chunks(format.cell_prefixes.len()).enumerate() {
            let echo = self.echoes.get(row_index).copied();
            if let Some(echo) = echo {
                append_short(output, echo);
            }
            for (column, (prefix, cell)) in format.cell_prefixes.iter().zip(row).enumerate() {
                match prefix[..] {
                    [] => {}
                    [comma] => output.push(comma),
                    // No comma follows an input object without members.
                    [_, ref key @ ..] if is_json && column == 0 && echo == Some(b"{") => {
                        output.extend_from_slice(key);
                    }
                    _ => append_short(output, prefix),
                }
                match *cell {
                    Cell::Number(_) => {
                        let start = output.len();
                        output.extend_from_slice(&NumberText::default());
                        let text = output.last_chunk_mut().expect("the text was appended");
                        let len = self.numbers.write_number(text, number_index, is_json);
                        output.truncate(start + len);
                        number_index += 1;
                    }
                    Cell::Missing => style.write_text(output, b""),
                    Cell::Text(span) => style.write_text(output, span.slice(self.text)),
                    Cell::Boolean(value) => {
                        append_short(output, if value { b"true" } else { b"false" });
                    }
                    Cell::Time(time) => {
                        append_short(output, self.time_caches[column].format_time(time, format));
                    }
                }
            }
            if is_json {
                output.push(b'}');
            }
            output.push(b'\n');
        }
    }
}

/// Like `copy_from_slice`, but faster for 16 to 32 bytes.
#[inline(always)]
fn copy_short(target: &mut [u8], source: &[u8]) {
    if let len @ 16..=32 = source.len() {
        target[..16].copy_from_slice(&source[..16]);
        target[len - 16..len].copy_from_slice(&source[len - 16..]);
    } else {
        target.copy_from_slice(source);
    }
}

/// Appends `time` in RFC 3339 format, with the offset of `zone`.
pub fn write_time(output: &mut Vec<u8>, time: i64, zone: &TimeZone) {
    const PRINTER: DateTimePrinter = DateTimePrinter::new();
    let timestamp = to_timestamp(time);
    let result = if *zone == TimeZone::UTC {
        PRINTER.print_timestamp(&timestamp, output)
    } else {
        PRINTER.print_timestamp_with_offset(&timestamp, zone.to_offset(timestamp), output)
    };
    result.expect("writing to a Vec cannot fail");
}
