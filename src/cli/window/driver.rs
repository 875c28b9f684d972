//! Opens the inputs and output of a subcommand, and decides how many passes over the rows it needs.

use std::io::{self, BufReader, IsTerminal, Seek};
use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use rollsync::internal::window::{
    self as engine, DisorderMeter, MemoryLimit, Operator, Pass, PassStats, SECOND,
};
use rollsync::internal::{Workers, enlarge_pipe_buffer};

use super::errors::{LateRowsError, convert_engine_error, convert_write_error};
use super::io_options::IoOptions;
use super::page_writer::{Output, PageWriter};
use super::plot::{HopDimensions, Plot};
use super::table::{Destination, Table};
use crate::cli::common::GlobalOptions;
use crate::cli::records::render::Style;
use crate::cli::records::{self, Event, Input, Request, SkippedRows};
use crate::cli::report::Report;
use crate::cli::{failure, files, progress};

const DEFAULT_STREAM_LATENESS: u64 = 60 * SECOND as u64;
/// Spooled output beyond this size goes to a temporary file.
const MAX_SPOOL_MEMORY: usize = 8 << 20;
const SPOOL_COPY_LEN: usize = 256 << 10;

/// How result rows relate to input rows.
#[derive(Clone, Copy, PartialEq)]
pub enum OutputMode {
    /// Each result row is an input row with the output columns appended.
    AppendToInput,
    /// Each result row has only the output columns, and summarises many input rows.
    Summary,
}

/// What a subcommand reads and writes.
pub struct Job<'a> {
    pub io_options: &'a IoOptions,
    pub common: &'a GlobalOptions,
    pub request: Request,
    /// The names of the columns that the operator computes.
    pub output_columns: Vec<String>,
    pub output_mode: OutputMode,
    /// Set for hopping windows, which are plotted differently.
    pub hop_dimensions: Option<HopDimensions>,
}

struct PassResult {
    stats: PassStats,
    output_row_count: u64,
    skipped_rows: SkippedRows,
}

/// The total length of `inputs`, unless one is a stream.
fn sum_file_lengths(inputs: &[Input]) -> Option<u64> {
    inputs.iter().map(Input::file_len).sum()
}

impl Job<'_> {
    /// `create_operator` is called a second time if the files turn out to be unsorted.
    pub fn run<O: Operator>(mut self, create_operator: impl Fn() -> Result<O>) -> Result<()> {
        let start = Instant::now();
        let inputs = self.io_options.resolve_inputs()?;
        let mut stdout = files::open_stdout()?;
        enlarge_pipe_buffer(&stdout);
        if self.output_mode == OutputMode::AppendToInput && !self.io_options.plot {
            self.request.echo_style = Some(self.select_style());
        }
        let result = self.run_passes(&inputs, create_operator, &mut stdout);
        failure::ignore_broken_pipe(result.and_then(|result| self.report_result(result, start)))
    }

    fn run_passes<O: Operator>(
        &self,
        inputs: &[Input],
        create_operator: impl Fn() -> Result<O>,
        output: Output,
    ) -> Result<PassResult> {
        if !self.request.reads_time() {
            return self.run_pass(inputs, None, create_operator()?, output);
        }
        let has_stream = sum_file_lengths(inputs).is_none();
        let default_lateness = has_stream.then_some(DEFAULT_STREAM_LATENESS);
        if let Some(lateness) = self.io_options.lateness.or(default_lateness) {
            return self.run_pass(inputs, Some(lateness), create_operator()?, output);
        }
        // Most files are sorted and a summary is short, so it is computed on that assumption and
        // spooled until the end of the input confirms it.
        if self.output_mode == OutputMode::Summary {
            let mut spool = tempfile::spooled_tempfile(MAX_SPOOL_MEMORY);
            match self.run_pass(inputs, None, create_operator()?, &mut spool) {
                Ok(result) => {
                    spool.rewind().map_err(convert_write_error)?;
                    let mut spool = BufReader::with_capacity(SPOOL_COPY_LEN, spool);
                    io::copy(&mut spool, output).map_err(convert_write_error)?;
                    return Ok(result);
                }
                Err(error) if matches!(error.downcast_ref(), Some(engine::Error::OutOfOrder)) => {
                    log::debug!("the input is not sorted by time; restarting");
                }
                Err(error) => return Err(error),
            }
        }
        let lateness = self.measure_required_lateness(inputs)?;
        log::debug!("the input requires a lateness of {lateness} ns");
        self.run_pass(inputs, Some(lateness), create_operator()?, output)
    }

    fn select_style(&self) -> Style {
        if self.common.json {
            Style::Json
        } else if io::stdout().is_terminal() {
            Style::Terminal
        } else {
            Style::Csv
        }
    }

    /// Reads `inputs` with a progress bar, unless input rows are echoed to the terminal.
    fn read_inputs(
        &self,
        inputs: &[Input],
        request: &Request,
        workers: &Workers,
        on_event: &mut dyn FnMut(Event) -> Result<()>,
    ) -> Result<SkippedRows> {
        let total_len = sum_file_lengths(inputs);
        let is_hidden =
            self.common.quiet || total_len.is_none() || request.echo_style == Some(Style::Terminal);
        let mut report_progress = progress::create_callback("reading", is_hidden);
        records::read_inputs(inputs, request, workers, &mut |event| {
            if let Event::Rows { bytes_read, .. } = event {
                report_progress(bytes_read, total_len);
            }
            on_event(event)
        })
    }

    /// Reads `inputs` to find the smallest lateness that accepts every row.
    fn measure_required_lateness(&self, inputs: &[Input]) -> Result<u64> {
        let mut meter = DisorderMeter::default();
        let request = Request {
            echo_style: None,
            omits_texts: true,
            ..self.request.clone()
        };
        Workers::scope(sum_file_lengths(inputs), |workers| {
            self.read_inputs(inputs, &request, workers, &mut |event| {
                if let Event::Rows { batch, .. } = event {
                    meter.push_batch(batch);
                }
                Ok(())
            })
        })?;
        Ok(meter.required_lateness())
    }

    /// Runs one pass, and writes its rows or its charts to `output`.
    fn run_pass(
        &self,
        inputs: &[Input],
        lateness: Option<u64>,
        operator: impl Operator,
        output: Output,
    ) -> Result<PassResult> {
        if !self.io_options.plot {
            let writer = Arc::new(PageWriter::new(output));
            let destination = Destination::Text(writer, self.select_style());
            return self.process_rows(inputs, lateness, operator, destination);
        }
        let mut plot = Plot::new(
            self.output_columns.clone(),
            self.request.reads_time(),
            self.hop_dimensions,
        );
        let result = self.process_rows(inputs, lateness, operator, Destination::Plot(&mut plot))?;
        if plot.is_empty() {
            failure::report_warning("the result has no values to plot", self.common.json);
        }
        plot.draw_charts(output, &self.io_options.tz)?;
        Ok(result)
    }

    fn process_rows(
        &self,
        inputs: &[Input],
        lateness: Option<u64>,
        operator: impl Operator,
        destination: Destination,
    ) -> Result<PassResult> {
        Workers::scope(sum_file_lengths(inputs), |workers| {
            let table = Table::new(
                destination,
                self.output_columns.clone(),
                self.io_options.by.len(),
                self.io_options.tz.clone(),
                workers,
            );
            let mut memory_limit = MemoryLimit::new(self.io_options.max_memory);
            let mut pass = Pass::new(operator, table, lateness, || memory_limit.check_usage());
            let skipped_rows = self.read_inputs(inputs, &self.request, workers, &mut |event| {
                let result = match event {
                    Event::Columns(input_columns) => {
                        let echoed_columns = match self.output_mode {
                            OutputMode::AppendToInput => input_columns,
                            OutputMode::Summary => &[],
                        };
                        let result = pass.sink_mut().write_header(echoed_columns);
                        result.map_err(engine::Error::Write)
                    }
                    Event::Rows { batch, .. } => pass.push_batch(batch),
                    Event::CaughtUp => pass.flush(),
                    Event::Idle => pass.advance_idle_stream(),
                };
                result.map_err(convert_engine_error)
            })?;
            // A summary has a header even if the input is empty.
            if self.output_mode == OutputMode::Summary {
                let result = pass.sink_mut().write_header(&[]);
                result.map_err(convert_write_error)?;
            }
            Ok(PassResult {
                stats: pass.finish().map_err(convert_engine_error)?,
                output_row_count: pass.sink_mut().row_count(),
                skipped_rows,
            })
        })
    }

    /// Prints the warning for skipped rows and the statistics. Fails if any row was late.
    fn report_result(&self, result: PassResult, start: Instant) -> Result<()> {
        let skipped_count = result.skipped_rows.count;
        if let Some(first_error) = &result.skipped_rows.first_error {
            let noun = if skipped_count == 1 { "row" } else { "rows" };
            failure::report_warning(
                &format!("skipped {skipped_count} bad {noun}, starting with {first_error}"),
                self.common.json,
            );
        }
        if self.common.stats {
            Report::default()
                .with("rows_read", result.stats.input_row_count)
                .with("rows_written", result.output_row_count)
                .with("rows_skipped", skipped_count)
                .with("rows_late", result.stats.late_row_count)
                .print(self.common, &files::Destination::new(None), start)?;
        }
        match LateRowsError::from_stats(result.stats) {
            Some(error) => Err(error.into()),
            None => Ok(()),
        }
    }
}
