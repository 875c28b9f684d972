//! Reads inputs in order, and has workers parse their chunks.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Error, Result, bail, ensure};
use rollsync::Printable;
use rollsync::internal::window::Batch;
use rollsync::internal::{Queue, Workers};

use super::cell::quote_text;
use super::chunk::{ParsedChunk, TOTAL_ROW_ERROR, parse_chunk};
use super::chunk_report::RowError;
use super::detect::detect_layout;
use super::dialect::Dialect;
use super::input::{BlockReader, Input};
use super::plan::ParsePlan;
use super::read_ahead::{BLOCK_LEN, ReadStatus};
use super::request::Request;
use super::year::Day;

const MAX_ROW_LEN: usize = 16 << 20;
/// The interval at which the results of a stream are flushed, whether it is busy or idle.
const FLUSH_INTERVAL: Duration = Duration::from_millis(100);
/// The read timeout after a stream has delivered data.
const BUSY_TIMEOUT: Duration = Duration::from_millis(1);

pub enum Event<'a> {
    /// The columns of the first input, before any rows.
    Columns(&'a [String]),
    Rows {
        batch: &'a Arc<Batch>,
        /// The total of all files so far, before decoding.
        bytes_read: u64,
    },
    /// Every row that was read from a stream has been delivered, so results should be flushed.
    CaughtUp,
    /// Like `CaughtUp`, and the last read from the stream timed out.
    Idle,
}

/// The bad rows that were skipped.
#[derive(Default)]
pub struct SkippedRows {
    pub count: u64,
    pub first_error: Option<String>,
}

/// Parses `inputs` as `request` specifies, and calls `on_event` in input order.
pub fn read_inputs(
    inputs: &[Input],
    request: &Request,
    workers: &Workers<'_, '_>,
    on_event: &mut dyn FnMut(Event) -> Result<()>,
) -> Result<SkippedRows> {
    let mut skipped_rows = SkippedRows::default();
    let mut first_columns: Option<Vec<String>> = None;
    let mut previous_files_len = 0;
    for input in inputs {
        let name = Printable(input.name().as_os_str().as_encoded_bytes()).to_string();
        let mut reader = input.open_reader().context(name.clone())?;
        let mut buffer = Vec::new();
        let plan = read_plan(
            input,
            &mut reader,
            &mut buffer,
            request,
            first_columns.as_deref(),
        );
        let Some((plan, status)) = plan.context(name.clone())? else {
            continue;
        };
        let layout = &plan.layout;
        log::debug!(
            "{name}: {:?}, columns {:?}, {:?}",
            layout.dialect,
            layout.columns,
            plan.notation
        );
        if first_columns.is_none() {
            on_event(Event::Columns(first_columns.insert(layout.columns.clone())))?;
        }
        buffer.drain(..layout.body_offset);
        let row_reader = RowReader {
            name,
            line_count: layout.preamble_line_count,
            valueless_columns: plan.valueless_columns.clone(),
            row_count: 0,
            total_line_number: None,
            previous_day: None,
            plan: Arc::new(plan),
            reader,
            previous_files_len,
            skipped_rows: &mut skipped_rows,
            on_event,
        };
        row_reader.read_rows(buffer, status, workers)?;
        previous_files_len += input.file_len().unwrap_or(0);
    }
    Ok(skipped_rows)
}

/// Reads into `head` until the layout can be detected. Returns the plan and the status of the last
/// read, or `None` if the input is blank.
fn read_plan(
    input: &Input,
    reader: &mut BlockReader,
    head: &mut Vec<u8>,
    request: &Request,
    first_columns: Option<&[String]>,
) -> Result<Option<(ParsePlan, ReadStatus)>> {
    loop {
        let status = reader.read_block(head, Duration::MAX)?;
        let has_ended = status == ReadStatus::EndOfInput;
        let has_full_block = head.len() >= BLOCK_LEN;
        let is_final =
            has_ended || has_full_block && !head.contains(&b'\n') && head.contains(&b'\r');
        match detect_layout(head, is_final, request).map_err(Error::msg)? {
            Some(layout) => {
                let records = if has_ended {
                    &head[..]
                } else {
                    layout.trim_partial_record(head)
                };
                // The plan infers the time and number formats from rows, so it needs at least one.
                let has_row = !records[layout.body_offset..].trim_ascii().is_empty();
                if has_row || has_ended || has_full_block {
                    let plan = ParsePlan::new(
                        layout,
                        records,
                        request,
                        first_columns,
                        input.modification_time(),
                    );
                    return Ok(Some((plan.map_err(Error::msg)?, status)));
                }
            }
            None if has_ended => return Ok(None),
            None => ensure!(
                head.len() <= MAX_ROW_LEN,
                "there is no header in the first 16 MiB"
            ),
        }
    }
}

/// A chunk that was parsed before the preceding ones were delivered, with the arguments of
/// [`parse_chunk`].
struct QueuedChunk {
    parsed: ParsedChunk,
    len: usize,
    dialect: Dialect,
    is_last: bool,
}

/// Reads the rows of one input.
struct RowReader<'a> {
    name: String,
    plan: Arc<ParsePlan>,
    reader: BlockReader,
    /// The lines of the preamble and of all delivered chunks.
    line_count: u64,
    /// The rows that have been delivered.
    row_count: usize,
    /// The requested keys that have had no value so far.
    valueless_columns: Vec<usize>,
    /// The line number of the last delivered row, if that row is a total.
    total_line_number: Option<u64>,
    /// The day of the last delivered row whose year was inferred.
    previous_day: Option<Day>,
    previous_files_len: u64,
    skipped_rows: &'a mut SkippedRows,
    on_event: &'a mut dyn FnMut(Event) -> Result<()>,
}

impl RowReader<'_> {
    /// `buffer` holds the unparsed text that has been read, and `status` is that of the last read.
    fn read_rows(
        mut self,
        mut buffer: Vec<u8>,
        mut status: ReadStatus,
        workers: &Workers,
    ) -> Result<()> {
        let mut queue = Queue::new(workers, 4 * BLOCK_LEN);
        let mut last_flush = Instant::now();
        let mut dialect = self.plan.layout.dialect.clone();
        loop {
            let has_ended = status == ReadStatus::EndOfInput;
            let has_timed_out = status == ReadStatus::TimedOut;
            let chunk_len = match status {
                ReadStatus::Data => dialect.measure_complete_records(&buffer),
                ReadStatus::TimedOut => 0,
                ReadStatus::EndOfInput => buffer.len(),
            };
            if chunk_len > 0 {
                let mut remainder = Vec::with_capacity(buffer.len() - chunk_len + BLOCK_LEN);
                remainder.extend(buffer.drain(chunk_len..));
                let chunk = std::mem::replace(&mut buffer, remainder);
                let plan = Arc::clone(&self.plan);
                let chunk_dialect = dialect.clone();
                dialect.follow_directives(&chunk);
                let assumed_day = self.previous_day;
                queue.push(move || QueuedChunk {
                    parsed: parse_chunk(chunk, &plan, &chunk_dialect, has_ended, assumed_day),
                    len: chunk_len,
                    dialect: chunk_dialect,
                    is_last: has_ended,
                });
                if let Some(queued_chunk) = queue.pop_if_full() {
                    self.deliver_chunk(queued_chunk)?;
                }
            }
            let previous_row_count = self.row_count;
            let is_flush_due = self.reader.is_stream() && last_flush.elapsed() >= FLUSH_INTERVAL;
            let is_row_too_long = buffer.len() > MAX_ROW_LEN;
            if has_ended || has_timed_out || is_flush_due || is_row_too_long {
                while let Some(queued_chunk) = queue.pop() {
                    self.deliver_chunk(queued_chunk)?;
                }
            }
            ensure!(
                !is_row_too_long,
                "{}: line {}: the row is longer than 16 MiB; check for an unclosed quote",
                self.name,
                self.line_count + 1
            );
            if has_ended {
                return self.check_end_of_input();
            }
            if has_timed_out || is_flush_due {
                // Delivering rows may block on the output while more input arrives.
                let is_idle = has_timed_out && self.row_count == previous_row_count;
                (self.on_event)(if is_idle {
                    Event::Idle
                } else {
                    Event::CaughtUp
                })?;
                last_flush = Instant::now();
            }
            let timeout = if has_timed_out {
                FLUSH_INTERVAL
            } else {
                BUSY_TIMEOUT
            };
            status = self
                .reader
                .read_block(&mut buffer, timeout)
                .with_context(|| self.name.clone())?;
        }
    }

    /// Fails if the last row is a total, or if a requested key had no value in any row.
    fn check_end_of_input(&self) -> Result<()> {
        let name = &self.name;
        if let Some(line_number) = self.total_line_number {
            bail!("{name}: line {line_number}: {TOTAL_ROW_ERROR}");
        }
        if let Some(&column) = self.valueless_columns.first() {
            let column_name = quote_text(&self.plan.layout.columns[column]);
            bail!("{name}: no row has a value for {column_name}");
        }
        Ok(())
    }

    /// Parses `chunk` again if its years depend on rows that were not delivered when it was queued.
    fn confirm_years(&self, chunk: QueuedChunk) -> ParsedChunk {
        let report = &chunk.parsed.report;
        let is_confirmed = (self.plan.year_inference().zip(report.day_bounds))
            .is_none_or(|(inference, [day, _])| inference.confirms_day(day, self.previous_day));
        if is_confirmed && report.year_error.is_none() {
            return chunk.parsed;
        }
        let mut text = chunk.parsed.batch.into_bytes();
        text.truncate(chunk.len);
        parse_chunk(
            text,
            &self.plan,
            &chunk.dialect,
            chunk.is_last,
            self.previous_day,
        )
    }

    fn deliver_chunk(&mut self, chunk: QueuedChunk) -> Result<()> {
        let chunk = self.confirm_years(chunk);
        let report = chunk.report;
        let first_line_number = self.line_count + 1;
        let format_error = |error: RowError| {
            let line_number = first_line_number + error.line_index;
            format!("{}: line {line_number}: {}", self.name, error.message)
        };
        if let Some(error) = report.year_error {
            bail!(format_error(error));
        }
        if let Some(error) = report.first_error {
            let message = format_error(error);
            ensure!(
                self.plan.skips_bad_rows,
                "{message} (--skip-bad skips such rows)"
            );
            self.skipped_rows.first_error.get_or_insert(message);
        }
        self.skipped_rows.count += report.bad_row_count;
        self.row_count += chunk.batch.row_count();
        if chunk.batch.row_count() > 0 || report.last_excluded_line_index.is_some() {
            let line_index = report.total_line_index;
            self.total_line_number = line_index.map(|index| first_line_number + index);
        }
        self.line_count += report.line_count;
        if let Some([_, last_day]) = report.day_bounds {
            self.previous_day = Some(last_day);
        }
        self.valueless_columns
            .retain(|column| report.valueless_columns.contains(column));
        (self.on_event)(Event::Rows {
            batch: &Arc::new(chunk.batch),
            bytes_read: self.previous_files_len + self.reader.get_bytes_read(),
        })
    }
}
