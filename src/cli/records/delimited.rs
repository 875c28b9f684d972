//! CSV with any delimiter. Records without quotes, the common case, are split without copying.

use std::ops::Range;

use csv_core::{ReadRecordResult, ReaderBuilder, Terminator};
use fearless_simd::{dispatch, prelude::*, u8x64};
use rollsync::internal::simd_level;
use rollsync::internal::window::Span;

use super::record::{Record, trim_carriage_return};

pub(super) const QUOTE: u8 = b'"';
const UNCLOSED_QUOTE_ERROR: &str = "a quoted cell has no closing quote";
const STRAY_QUOTE_ERROR: &str = "a stray quote starts a cell that extends into later rows";

/// The quoted ranges of `text`, which starts with a record. Only a quote at the start of a cell
/// opens a range. An unclosed range ends at `text.len() + 1`.
fn iter_quoted_ranges(
    text: &[u8],
    delimiter: u8,
    newline: u8,
) -> impl Iterator<Item = Range<usize>> {
    let mut quotes = memchr::memchr_iter(QUOTE, text);
    let starts_cell = move |&index: &usize| {
        index == 0 || text[index - 1] == delimiter || text[index - 1] == newline
    };
    std::iter::from_fn(move || {
        let start = quotes.find(starts_cell)?;
        while let Some(index) = quotes.next() {
            if text.get(index + 1) != Some(&QUOTE) {
                return Some(start..index + 1);
            }
            quotes.next();
        }
        Some(start..text.len() + 1)
    })
}

/// The length of the complete records at the start of `text`.
pub(super) fn measure_complete_records(text: &[u8], delimiter: u8, newline: u8) -> usize {
    let find_last_line_end = |range: Range<usize>| {
        memchr::memrchr(newline, text.get(range.clone())?).map(|index| range.start + index + 1)
    };
    let mut complete_len = 0;
    let mut unquoted_start = 0;
    for quoted in iter_quoted_ranges(text, delimiter, newline) {
        complete_len = find_last_line_end(unquoted_start..quoted.start).unwrap_or(complete_len);
        unquoted_start = quoted.end;
    }
    find_last_line_end(unquoted_start..text.len()).unwrap_or(complete_len)
}

/// The length of the first record of `text`, and its quoting error if it has one.
fn measure_first_record(text: &[u8], delimiter: u8, newline: u8) -> (usize, Option<&'static str>) {
    let find_line_end = |start: usize| {
        memchr::memchr(newline, &text[start..]).map_or(text.len(), |len| start + len)
    };
    let mut end = find_line_end(0);
    let mut error = None;
    for quoted in iter_quoted_ranges(text, delimiter, newline) {
        if quoted.start > end {
            break;
        } else if quoted.end > text.len() {
            return (end, Some(UNCLOSED_QUOTE_ERROR));
        } else if quoted.end > end {
            // Two stray quotes would merge all rows between them into one cell.
            end = find_line_end(quoted.end);
            let ends_cell = text[quoted.end..end]
                .first()
                .is_none_or(|&next| next == delimiter || next == b'\r');
            if !ends_cell || delimiter == b'\t' && text[quoted].contains(&delimiter) {
                error = Some(STRAY_QUOTE_ERROR);
            }
        }
    }
    (end, error)
}

/// Appends `base` plus the offset of each delimiter, newline and quote in `text` to `offsets`.
/// Returns the number of newlines.
#[inline(always)]
fn find_structural_bytes<S: Simd>(
    simd: S,
    text: &[u8],
    [delimiter, newline]: [u8; 2],
    base: u32,
    offsets: &mut Vec<u32>,
) -> usize {
    let (blocks, remainder) = text.as_chunks::<64>();
    let mut last_block = [0; 64];
    last_block[..remainder.len()].copy_from_slice(remainder);
    offsets.reserve(text.len() / 4);
    let mut newline_count = 0;
    let mut block_start = base;
    for block in blocks.iter().chain([&last_block]) {
        let bytes = u8x64::from_slice(simd, block);
        let newline_mask = bytes.simd_eq(newline).to_bitmask();
        let mut mask =
            newline_mask | (bytes.simd_eq(delimiter) | bytes.simd_eq(QUOTE)).to_bitmask();
        newline_count += newline_mask.count_ones() as usize;
        // Writing a fixed number of offsets and truncating the excess avoids an unpredictable
        // branch.
        let len = offsets.len() + mask.count_ones() as usize;
        while mask != 0 {
            offsets.extend((0..12).map(|_| {
                let offset = block_start + mask.trailing_zeros();
                mask &= mask.wrapping_sub(1);
                offset
            }));
        }
        offsets.truncate(len);
        block_start += 64;
    }
    newline_count
}

/// Returns 0 and the offset after each delimiter and newline of `text`, and the number of newlines.
/// `text` must have no quotes.
pub(super) fn find_cell_starts(text: &[u8], delimiter: u8, newline: u8) -> (Vec<u32>, usize) {
    let mut starts = vec![0];
    let newline_count = dispatch!(simd_level(), simd => {
        find_structural_bytes(simd, text, [delimiter, newline], 1, &mut starts)
    });
    (starts, newline_count)
}

/// Calls `on_record` with each record of `chunk`, and returns the number of lines.
#[inline]
pub(super) fn split_records(
    chunk: &[u8],
    delimiter: u8,
    newline: u8,
    mut on_record: impl FnMut(&Record),
) -> u64 {
    let mut offsets = Vec::new();
    dispatch!(simd_level(), simd => {
        find_structural_bytes(simd, chunk, [delimiter, newline], 0, &mut offsets)
    });
    offsets.push(chunk.len() as u32);
    let mut cells = Vec::new();
    let mut quoted_parser = None;
    let mut line_index = 0;
    let mut record_start = 0;
    let mut cell_start = 0;
    for offset in offsets.into_iter().map(|offset| offset as usize) {
        let byte = if offset < chunk.len() {
            chunk[offset]
        } else {
            newline
        };
        if byte == delimiter && offset >= record_start {
            cells.push(Span::new(cell_start, offset));
            cell_start = offset + 1;
            continue;
        } else if offset < record_start
            || record_start == chunk.len()
            || byte == QUOTE && offset != cell_start
        {
            continue;
        }
        let mut record = Record::new(chunk, line_index, 0..0);
        let mut record_end = offset;
        if byte == QUOTE {
            let (len, error) = measure_first_record(&chunk[record_start..], delimiter, newline);
            record_end = record_start + len;
            let text = &chunk[record_start..record_end];
            line_index += memchr::memchr_iter(newline, text).count() as u64;
            let parser =
                quoted_parser.get_or_insert_with(|| QuotedRecordParser::new(delimiter, newline));
            record.error = error;
            record.range = trim_carriage_return(chunk, record_start..record_end);
            record.buffer = parser.split_record(&chunk[record.range.clone()], &mut cells);
            record.is_rewritten = true;
        } else {
            record.range = trim_carriage_return(chunk, record_start..record_end);
            cells.push(Span::new(cell_start, record.range.end.max(cell_start)));
        }
        on_record(&Record {
            cells: &cells,
            ..record
        });
        cells.clear();
        line_index += 1;
        record_start = record_end + 1;
        cell_start = record_start;
    }
    line_index
}

/// Splits and unescapes a record that has quoted cells.
struct QuotedRecordParser {
    reader: csv_core::Reader,
    buffer: Vec<u8>,
    cell_ends: Vec<usize>,
}

impl QuotedRecordParser {
    fn new(delimiter: u8, newline: u8) -> Self {
        let reader = ReaderBuilder::new()
            .delimiter(delimiter)
            .terminator(Terminator::Any(newline))
            .build();
        Self {
            reader,
            buffer: Vec::new(),
            cell_ends: Vec::new(),
        }
    }

    /// Sets `cells` to the cells of `record`, and returns the buffer that they refer to.
    fn split_record(&mut self, record: &[u8], cells: &mut Vec<Span>) -> &[u8] {
        // With this capacity, the first call consumes all input and the second ends the record.
        let min_len = record.len() + 1;
        self.buffer.resize(self.buffer.len().max(min_len), 0);
        self.cell_ends.resize(self.cell_ends.len().max(min_len), 0);
        self.reader.reset();
        let (result, _, output_len, mut cell_count) =
            self.reader
                .read_record(record, &mut self.buffer, &mut self.cell_ends);
        if result == ReadRecordResult::InputEmpty {
            let output = &mut self.buffer[output_len..];
            let cell_ends = &mut self.cell_ends[cell_count..];
            let (.., final_cell_count) = self.reader.read_record(&[], output, cell_ends);
            cell_count += final_cell_count;
        }
        cells.clear();
        cells.extend(self.cell_ends[..cell_count].iter().scan(0, |start, &end| {
            Some(Span::new(std::mem::replace(start, end), end))
        }));
        &self.buffer
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_with_csv_crate(text: &[u8]) -> Vec<Vec<Vec<u8>>> {
        let reader = csv::ReaderBuilder::new()
            .has_headers(false)
            .flexible(true)
            .from_reader(text);
        let records = reader.into_byte_records().map(Result::unwrap);
        let trim_cell = |cell: &[u8]| cell.trim_ascii().to_vec();
        records
            .map(|record| record.iter().map(trim_cell).collect())
            .collect()
    }

    #[test]
    fn cells_and_record_boundaries_match_the_csv_crate() {
        let mut rng = fastrand::Rng::with_seed(7);
        for _ in 0..20_000 {
            let text: Vec<u8> = (0..rng.usize(..150))
                .map(|_| b"aaab,,\n\""[rng.usize(..8)])
                .collect();
            let chunk = &text[..measure_complete_records(&text, b',', b'\n')];
            let mut records = Vec::new();
            let line_count = split_records(chunk, b',', b'\n', |record| {
                assert_ne!(record.error, Some(UNCLOSED_QUOTE_ERROR));
                if !record.range.is_empty() {
                    records.push(Vec::from_iter(record.iter_cells().map(<[u8]>::to_vec)));
                }
            });
            let mut expected = parse_with_csv_crate(&text);
            assert!(expected.len() <= records.len() + 1);
            expected.truncate(records.len());
            assert_eq!(records, expected, "{}", text.escape_ascii());
            let newline_count = chunk.iter().filter(|&&byte| byte == b'\n').count();
            assert_eq!(line_count as usize, newline_count);
        }
    }
}
