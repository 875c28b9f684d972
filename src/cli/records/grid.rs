//! Parses regular CSV one column at a time, which is several times faster than by record.
//!
//! Nothing here reports an error: a chunk with any irregularity is left to the record parser.

use rollsync::internal::window::{BatchBuilder, MISSING_NUMBER, Span};

use super::cell::is_missing;
use super::delimited::{QUOTE, find_cell_starts};
use super::dialect::{Dialect, Syntax};
use super::digits::{NOT_PARSED, parse_digit_column, parse_digits};
use super::number::parse_optional_number;
use super::plan::{ParsePlan, TimePlan};
use super::render::{Style, may_need_rewriting, needs_rewriting};
use super::time_cache::TimeCache;

/// Records without quotes, each of which is one line with a cell for every column.
struct Grid<'a> {
    chunk: &'a [u8],
    /// The offset of each cell in row-major order, followed by the length of `chunk`.
    cell_starts: Vec<u32>,
    row_count: usize,
    column_count: usize,
    delimiter: u8,
    /// Whether every line ends with CRLF. Otherwise, none does.
    has_carriage_returns: bool,
}

/// Returns `None` unless every line of `chunk` is a valid row that `plan` selects and can echo
/// unchanged.
pub(super) fn parse_grid(
    chunk: &[u8],
    plan: &ParsePlan,
    dialect: &Dialect,
) -> Option<BatchBuilder> {
    let Syntax::Delimited(delimiter) = dialect.syntax else {
        return None;
    };
    if !is_plan_supported(plan) {
        return None;
    }
    let grid = Grid::new(chunk, delimiter, dialect.newline, plan.layout.columns.len())?;
    let mut builder = BatchBuilder::new(plan.number_columns.len(), plan.text_columns.len());
    if plan.echo.is_some() {
        builder.set_echoes(grid.locate_verbatim_rows()?);
    }
    match &plan.time {
        Some(time_plan) => builder.set_times(grid.parse_times(time_plan)?),
        // With a time column, a blank row has an invalid time.
        None if grid.has_blank_row() => return None,
        None => {}
    }
    builder.set_numbers(grid.parse_numbers(plan)?);
    if !plan.omits_texts {
        builder.set_texts(grid.locate_texts(&plan.text_columns, plan));
        builder.set_keys(grid.locate_texts(&plan.key_columns, plan));
    }
    builder.commit_rows(grid.row_count);
    Some(builder)
}

fn is_plan_supported(plan: &ParsePlan) -> bool {
    let has_plain_time = |time: &TimePlan| {
        time.is_stored
            && time.suffix_columns.is_empty()
            && time.year_inference.is_none()
            && time.range == (i64::MIN..i64::MAX)
    };
    // A repeated header is recognised only by its invalid time or number.
    (plan.time.as_ref()).map_or(!plan.number_columns.is_empty(), has_plain_time)
        && plan.conditions.is_empty()
        && plan.key_columns.len() <= 1
        && (plan.echo.as_ref()).is_none_or(|echo| echo.allows_verbatim && echo.style == Style::Csv)
}

impl<'a> Grid<'a> {
    fn new(chunk: &'a [u8], delimiter: u8, newline: u8, column_count: usize) -> Option<Self> {
        if chunk.last() != Some(&newline) || memchr::memchr(QUOTE, chunk).is_some() {
            return None;
        }
        let (cell_starts, line_count) = find_cell_starts(chunk, delimiter, newline);
        if cell_starts.len() != line_count * column_count + 1 {
            return None;
        }
        let mut carriage_return_count = 0;
        for row in cell_starts[1..].chunks_exact(column_count) {
            match chunk[..row[column_count - 1] as usize] {
                [.., previous, last] if last == newline => {
                    carriage_return_count += usize::from(previous == b'\r');
                }
                _ => return None,
            }
        }
        let has_carriage_returns = carriage_return_count > 0;
        let is_uniform = carriage_return_count == line_count && newline == b'\n';
        (!has_carriage_returns || is_uniform).then_some(Self {
            chunk,
            cell_starts,
            row_count: line_count,
            column_count,
            delimiter,
            has_carriage_returns,
        })
    }

    /// The length of the delimiter or line terminator after each cell of `column`.
    #[inline(always)]
    fn get_terminator_len(&self, column: usize) -> u32 {
        1 + u32::from(self.has_carriage_returns && column + 1 == self.column_count)
    }

    #[inline(always)]
    fn locate_cell(&self, row: usize, column: usize) -> Span {
        let index = row * self.column_count + column;
        Span {
            start: self.cell_starts[index],
            end: self.cell_starts[index + 1] - self.get_terminator_len(column),
        }
    }

    /// For each row, the untrimmed text from the start of `first_column` to the end of
    /// `last_column`.
    #[inline(always)]
    fn iter_spans(
        &self,
        first_column: usize,
        last_column: usize,
    ) -> impl DoubleEndedIterator<Item = Span> + ExactSizeIterator + Clone {
        let terminator_len = self.get_terminator_len(last_column);
        let starts = self.cell_starts.chunks_exact(self.column_count);
        let next_starts = self.cell_starts[1..].chunks_exact(self.column_count);
        starts
            .zip(next_starts)
            .map(move |(starts, next_starts)| Span {
                start: starts[first_column],
                end: next_starts[last_column] - terminator_len,
            })
    }

    #[inline(always)]
    fn iter_cells(
        &self,
        column: usize,
    ) -> impl DoubleEndedIterator<Item = Span> + ExactSizeIterator + Clone {
        self.iter_spans(column, column)
    }

    fn has_blank_row(&self) -> bool {
        let is_blank = |row: Span| {
            let mut bytes = row.slice(self.chunk).iter();
            bytes.all(|&byte| byte <= b' ' || byte == self.delimiter)
        };
        self.iter_spans(0, self.column_count - 1).any(is_blank)
    }

    fn locate_verbatim_rows(&self) -> Option<Vec<Span>> {
        let is_verbatim = |span: Span| !needs_rewriting(span.slice(self.chunk));
        let is_checked = self.chunk.ends_with(b"\n") && !may_need_rewriting(self.chunk);
        (is_checked
            || (0..self.column_count).all(|column| self.iter_cells(column).all(is_verbatim)))
        .then(|| self.iter_spans(0, self.column_count - 1).collect())
    }

    #[inline(never)]
    fn parse_times(&self, plan: &TimePlan) -> Option<Vec<i64>> {
        let integers = parse_digit_column(self.chunk, self.iter_cells(plan.column));
        let parsed_integers = integers.iter().filter(|&&integer| integer != NOT_PARSED);
        let (min, max) = parsed_integers.fold((u64::MAX, 0), |(min, max), &integer| {
            (min.min(integer), max.max(integer))
        });
        let unit = plan.parser.find_common_unit(min, max);
        let mut cache = TimeCache::default();
        let mut times: Vec<i64> = integers.into_iter().map(u64::cast_signed).collect();
        for (row, time) in times.iter_mut().enumerate() {
            *time = match unit {
                Some(unit) if time.cast_unsigned() != NOT_PARSED => *time * unit,
                _ => self.parse_time_cell(row, plan, &mut cache)?,
            };
        }
        Some(times)
    }

    #[inline(never)]
    fn parse_time_cell(&self, row: usize, plan: &TimePlan, cache: &mut TimeCache) -> Option<i64> {
        let span = self.locate_cell(row, plan.column);
        let integer = parse_digits(self.chunk, span);
        integer
            .and_then(|integer| plan.parser.convert_integer(integer))
            .or_else(|| {
                let text =
                    Some(span.slice(self.chunk).trim_ascii()).filter(|text| !is_missing(text))?;
                cache.parse_cell(text, &plan.parser, None).ok()
            })
    }

    /// In row-major order.
    #[inline(never)]
    fn parse_numbers(&self, plan: &ParsePlan) -> Option<Vec<f64>> {
        let stride = plan.number_columns.len();
        let mut numbers = vec![0.0; self.row_count * stride];
        for (index, &column) in plan.number_columns.iter().enumerate() {
            let integers = parse_digit_column(self.chunk, self.iter_cells(column));
            for (row, integer) in integers.into_iter().enumerate() {
                numbers[row * stride + index] = if integer == NOT_PARSED {
                    let span = self.locate_cell(row, column);
                    let number = parse_optional_number(self.chunk, span, plan.notation).ok()?;
                    number.unwrap_or(MISSING_NUMBER)
                } else {
                    integer.cast_signed() as f64
                };
            }
        }
        Some(numbers)
    }

    /// The trimmed cells of `columns`, in row-major order. A missing value has an empty span.
    fn locate_texts(&self, columns: &[usize], plan: &ParsePlan) -> Vec<Span> {
        let mut spans = vec![Span::EMPTY; self.row_count * columns.len()];
        for (index, &column) in columns.iter().enumerate() {
            for (row, span) in self.iter_cells(column).enumerate() {
                let text = span.slice(self.chunk);
                // Longer than any missing value, and without spaces to trim.
                if matches!(text, [(b'!'..), _, _, _, .., (b'!'..)]) {
                    spans[row * columns.len() + index] = span;
                } else if let text = text.trim_ascii()
                    && !plan.is_missing_text(text)
                {
                    spans[row * columns.len() + index] = Span::locate(text, self.chunk);
                }
            }
        }
        spans
    }
}
