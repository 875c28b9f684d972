//! Parses one chunk of complete records into a batch.

use rollsync::internal::window::{Batch, BatchBuilder, KEY_SEPARATOR, Predicate, Span};

use super::cell::{is_missing, quote_text};
use super::chunk_report::{ChunkReport, RowError};
use super::dialect::{Dialect, Syntax};
use super::digits::parse_digits;
use super::grid::parse_grid;
use super::number::parse_optional_number;
use super::plan::{EchoPlan, ParsePlan, TimePlan};
use super::record::{BYTE_ORDER_MARK, Record};
use super::render::{Style, needs_rewriting};
use super::time_cache::TimeCache;
use super::year::{Day, YearTracker};

/// Limits the growth of one chunk when sparse rows are echoed with every column.
const MAX_REWRITTEN_LEN: usize = 128 << 20;
pub(super) const TOTAL_ROW_ERROR: &str = "the last row is a total, not data";
const TOTAL_LABELS: [&str; 4] = ["total", "total:", "totals", "grand total"];

pub(super) struct ParsedChunk {
    pub(super) batch: Batch,
    pub(super) report: ChunkReport,
}

/// Parses `chunk`, which consists of complete records, starts in `dialect`, and `is_last` if it ends
/// the input. Unless `plan` skips bad rows, no row after the first bad one is parsed.
/// `previous_day` is that of the last row before `chunk` whose year was inferred.
pub(super) fn parse_chunk(
    mut chunk: Vec<u8>,
    plan: &ParsePlan,
    dialect: &Dialect,
    is_last: bool,
    previous_day: Option<Day>,
) -> ParsedChunk {
    let mut parser = ChunkParser::new(&chunk, plan, previous_day);
    if let Some(builder) = parse_grid(&chunk, plan, dialect) {
        parser.report.line_count = builder.row_count() as u64;
        parser.builder = builder;
    } else {
        // Few rows are shorter than 16 bytes, so the vectors are seldom reallocated.
        (parser.builder).reserve_rows(chunk.len() / 16, plan.time.is_some(), plan.echo.is_some());
        parser.report.line_count = dialect.split_records(&chunk, &plan.layout.columns, |record| {
            parser.add_record(record)
        });
    }
    if plan.time.is_none() && matches!(dialect.syntax, Syntax::Delimited(_)) {
        parser.detect_total_row(is_last);
    }
    parser.report.day_bounds = parser
        .year_tracker
        .take()
        .and_then(|tracker| tracker.day_bounds);
    let ChunkParser {
        builder,
        report,
        rewritten,
        ..
    } = parser;
    chunk.extend_from_slice(&rewritten);
    // A live stream produces small chunks, which may stay in the reorder buffer for a long time.
    if chunk.len() < chunk.capacity() / 2 {
        chunk.shrink_to_fit();
    }
    ParsedChunk {
        batch: builder.finish(chunk),
        report,
    }
}

struct ChunkParser<'a> {
    builder: BatchBuilder,
    report: ChunkReport,
    plan: &'a ParsePlan,
    chunk: &'a [u8],
    /// Unescaped or reformatted text. It follows the chunk in the batch's buffer.
    rewritten: Vec<u8>,
    time_cache: TimeCache,
    year_tracker: Option<YearTracker<'a>>,
}

impl<'a> ChunkParser<'a> {
    fn new(chunk: &'a [u8], plan: &'a ParsePlan, previous_day: Option<Day>) -> Self {
        Self {
            builder: BatchBuilder::new(plan.number_columns.len(), plan.text_columns.len()),
            report: ChunkReport {
                valueless_columns: plan.valueless_columns.clone(),
                ..ChunkReport::default()
            },
            plan,
            chunk,
            rewritten: Vec::new(),
            time_cache: TimeCache::default(),
            year_tracker: (plan.year_inference().zip(plan.time.as_ref())).map(
                |(inference, time)| YearTracker::new(inference, &time.parser.format, previous_day),
            ),
        }
    }

    #[inline(always)]
    fn add_record(&mut self, record: &Record) {
        let plan = self.plan;
        // An empty JSON object is a row, and so is `""` in a table with a single column.
        let is_explicitly_empty = || {
            record.is_rewritten
                && (plan.layout.columns.len() == 1
                    || matches!(plan.layout.dialect.syntax, Syntax::JsonLines))
        };
        if record.may_be_blank() && record.is_blank() && !is_explicitly_empty()
            || self.report.bad_row_count > 0 && !plan.skips_bad_rows
        {
            return;
        }
        // If times or numbers are parsed, a repeated header fails and `reject_record` ignores it.
        if plan.time.is_none()
            && plan.number_columns.is_empty()
            && record.cells.len() > 1
            && self.is_header(record)
        {
            return;
        }
        match self.parse_record(record) {
            Ok(true) => self.builder.commit_rows(1),
            Ok(false) => self.report.last_excluded_line_index = Some(record.line_index),
            Err(message) => self.reject_record(record, message),
        }
    }

    /// Detects a spreadsheet's final "Total" row. If times are parsed, its label fails as a time
    /// instead.
    fn detect_total_row(&mut self, is_last: bool) {
        const TAIL_LINE_COUNT: usize = 20;
        let dialect = &self.plan.layout.dialect;
        let tail_start = memchr::memrchr_iter(dialect.newline, self.chunk)
            .nth(TAIL_LINE_COUNT)
            .map_or(0, |index| index + 1);
        let mut index_in_tail = None;
        let tail_line_count = dialect.split_records(&self.chunk[tail_start..], &[], |record| {
            if let Some(label) = record.iter_cells().find(|cell| !cell.is_empty()) {
                let is_label = |known: &&str| label.eq_ignore_ascii_case(known.as_bytes());
                let is_total = TOTAL_LABELS.iter().any(is_label);
                index_in_tail = is_total.then_some(record.line_index);
            }
        });
        let row_count = self.builder.row_count();
        let Some(index_in_tail) = index_in_tail.filter(|_| row_count > 0) else {
            return;
        };
        let line_index = (self.report.line_count + index_in_tail).saturating_sub(tail_line_count);
        if self.report.last_excluded_line_index == Some(line_index) {
            return;
        }
        if is_last && self.report.bad_row_count == 0 {
            self.builder.truncate(row_count - 1);
            self.add_error(line_index, TOTAL_ROW_ERROR.into());
        } else {
            self.report.total_line_index = Some(line_index);
        }
    }

    /// Concatenated files repeat their header, and its byte-order mark.
    fn is_header(&self, record: &Record) -> bool {
        let columns = &self.plan.layout.columns;
        record.cells.len() >= columns.len()
            && columns
                .iter()
                .zip(record.iter_cells())
                .all(|(name, cell)| name.as_bytes() == cell.trim_prefix(BYTE_ORDER_MARK))
    }

    #[cold]
    fn reject_record(&mut self, record: &Record, message: String) {
        self.builder.truncate(self.builder.row_count());
        if !self.is_header(record) {
            self.add_error(record.line_index, message);
        }
    }

    fn add_error(&mut self, line_index: u64, message: String) {
        self.report.bad_row_count += 1;
        self.report.first_error.get_or_insert(RowError {
            line_index,
            message,
        });
    }

    #[cold]
    fn format_cell_error(&self, column: usize, reason: &str) -> String {
        let name = quote_text(&self.plan.layout.columns[column]);
        format!("in the column {name}, {reason}")
    }

    /// Appends the requested values of `record` to the builder's current row, if `record` is
    /// selected. Returns whether it is.
    #[inline(always)]
    fn parse_record(&mut self, record: &Record) -> Result<bool, String> {
        let plan = self.plan;
        if let Some(error) = record.error {
            return Err(error.into());
        }
        let cell_count = record.cells.len();
        let column_count = plan.layout.columns.len();
        let has_extra_value = || {
            let mut extra_cells = record.iter_cells().skip(column_count);
            extra_cells.any(|cell| !cell.is_empty())
        };
        if cell_count != column_count && (cell_count < plan.min_cell_count || has_extra_value()) {
            return Err(format!(
                "the row has {cell_count} cells, but the header has {column_count}"
            ));
        }
        let valueless_columns = &mut self.report.valueless_columns;
        if !valueless_columns.is_empty() {
            valueless_columns.retain(|&column| is_missing(record.cell(column)));
        }
        // A row that is not selected may be the only evidence that a year has passed.
        if self.year_tracker.is_some() {
            self.track_year(record);
        }
        if !plan.conditions.is_empty() && !self.satisfies_conditions(record)? {
            return Ok(false);
        }
        if let Some(time_plan) = &plan.time {
            let time = self.parse_time(record, time_plan)?;
            if !time_plan.range.contains(&time) {
                return Ok(false);
            }
            if time_plan.is_stored {
                self.builder.push_time(time);
            }
        }
        for &column in &plan.number_columns {
            let number = self.parse_number_cell(record, column)?;
            self.builder.push_number(number);
        }
        for &column in &plan.text_columns {
            let span = self.store_cell(record, column);
            self.builder.push_text(span);
        }
        if !plan.key_columns.is_empty() {
            let span = self.store_key(record)?;
            self.builder.push_key(span);
        }
        if let Some(echo_plan) = &plan.echo {
            let span = self.store_echo(record, echo_plan)?;
            self.builder.push_echo(span);
        }
        Ok(true)
    }

    #[inline(always)]
    fn parse_number_cell(&self, record: &Record, column: usize) -> Result<Option<f64>, String> {
        parse_optional_number(record.buffer, record.cells[column], self.plan.notation)
            .map_err(|reason| self.format_cell_error(column, &reason))
    }

    /// A cell that is not a number is an error only if no other condition excludes the row.
    fn satisfies_conditions(&self, record: &Record) -> Result<bool, String> {
        let mut result = Ok(true);
        for condition in &self.plan.conditions {
            let number = match condition.predicate {
                Predicate::Number { .. } => self.parse_number_cell(record, condition.column),
                _ => Ok(None),
            };
            let get_text = || {
                Some(record.cell(condition.column)).filter(|cell| !self.plan.is_missing_text(cell))
            };
            match number {
                Ok(number) if !condition.predicate.test_cell(|| number, get_text) => {
                    return Ok(false);
                }
                Ok(_) => {}
                Err(message) => result = result.and(Err(message)),
            }
        }
        result
    }

    #[inline(never)]
    fn track_year(&mut self, record: &Record) {
        if let (Some(tracker), Some(plan)) = (&mut self.year_tracker, &self.plan.time)
            && self.report.year_error.is_none()
            && let text = record.join_cells(plan.column, &plan.suffix_columns)
            && let Err(reason) = tracker.add_time(&text)
        {
            let reason = format!("{} {reason}", quote_text(text));
            self.report.year_error = Some(RowError {
                line_index: record.line_index,
                message: self.format_cell_error(plan.column, &reason),
            });
        }
    }

    #[inline(always)]
    fn parse_time(&mut self, record: &Record, plan: &TimePlan) -> Result<i64, String> {
        if let Some(integer) = parse_digits(record.buffer, record.cells[plan.column])
            && plan.suffix_columns.is_empty()
            && let Some(time) = plan.parser.convert_integer(integer)
        {
            return Ok(time);
        }
        let text = &*record.join_cells(plan.column, &plan.suffix_columns);
        if is_missing(text) {
            return Err(self.format_cell_error(plan.column, "the time is missing"));
        }
        let year = self.year_tracker.as_ref().and_then(YearTracker::year);
        let time = self.time_cache.parse_cell(text, &plan.parser, year);
        time.map_err(|reason| self.format_cell_error(plan.column, &reason))
    }

    /// Returns the span of the cell in the batch's buffer, which is empty if the cell is missing.
    #[inline]
    fn store_cell(&mut self, record: &Record, column: usize) -> Span {
        let cell = record.cell(column);
        if self.plan.is_missing_text(cell) {
            Span::EMPTY
        } else if record.is_rewritten {
            self.append_rewritten(|output| output.extend_from_slice(cell))
        } else {
            Span::locate(cell, self.chunk)
        }
    }

    fn store_key(&mut self, record: &Record) -> Result<Span, String> {
        if let [column] = self.plan.key_columns[..] {
            return Ok(self.store_cell(record, column));
        }
        let plan = self.plan;
        let cells = plan.key_columns.iter().map(|&column| {
            let cell = record.cell(column);
            if plan.is_missing_text(cell) {
                &[]
            } else {
                cell
            }
        });
        if cells.clone().any(|cell| cell.contains(&KEY_SEPARATOR)) {
            return Err("a multi-column key cannot contain a NUL byte".into());
        }
        let mut span = self.append_rewritten(|output| {
            for cell in cells {
                output.extend(cell.iter().chain([&KEY_SEPARATOR]));
            }
        });
        // The key excludes the separator after its last cell.
        span.end -= 1;
        Ok(span)
    }

    #[inline]
    fn store_echo(&mut self, record: &Record, plan: &EchoPlan) -> Result<Span, String> {
        let text = &self.chunk[record.range.clone()];
        if plan.allows_verbatim && plan.style == Style::Json {
            let object = record.repaired_json.unwrap_or(text).trim_ascii();
            let unclosed_object = object[..object.len() - 1].trim_ascii_end();
            return Ok(match record.repaired_json {
                Some(_) => self.append_rewritten(|output| output.extend(unclosed_object)),
                None => Span::locate(unclosed_object, self.chunk),
            });
        }
        if let Some(key) = record.unknown_key {
            let remedy = match self.plan.layout.dialect.syntax {
                Syntax::JsonLines => "pass --json",
                _ => "split the input before this line",
            };
            return Err(format!(
                "the key {} is not in the first rows, so the output has no column for it; {remedy}",
                quote_text(key)
            ));
        }
        if self.rewritten.len() > MAX_REWRITTEN_LEN {
            return Err(format!(
                "padding the rows to {} columns expands a block of input beyond 128 MiB",
                plan.columns.len()
            ));
        }
        let is_verbatim = |span: &Span| !needs_rewriting(span.slice(record.buffer));
        if plan.allows_verbatim
            && !record.is_rewritten
            && record.cells.len() == plan.columns.len()
            && record.cells.iter().all(is_verbatim)
        {
            return Ok(Span::locate(text, self.chunk));
        }
        let parse_plan = self.plan;
        let is_value =
            |cell: &&[u8]| plan.style != Style::Json || !parse_plan.is_missing_text(cell);
        Ok(self.append_rewritten(|output| {
            for column in &plan.columns {
                let cell = column
                    .input_index
                    .map(|index| record.cell(index))
                    .filter(is_value);
                output.extend_from_slice(&column.prefix);
                plan.style.write_text(output, cell.unwrap_or_default());
            }
        }))
    }

    /// Returns the span in the batch's buffer of the text that `write_text` appends.
    fn append_rewritten(&mut self, write_text: impl FnOnce(&mut Vec<u8>)) -> Span {
        let start = self.chunk.len() + self.rewritten.len();
        write_text(&mut self.rewritten);
        Span::new(start, self.chunk.len() + self.rewritten.len())
    }
}
