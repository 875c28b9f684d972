//! One pass over the input: sorts rows by time and feeds them to an operator.

use std::sync::Arc;

use super::batch::{Batch, MAX_GROUP_LEN, Row};
use super::error::{Error, Result};
use super::live_clock::LiveClock;
use super::operator::Operator;
use super::sink::RowSink;
use crate::window::event::Reorder;

/// The row counts of a pass.
#[derive(Clone, Copy, Default)]
pub struct PassStats {
    /// All rows, including late ones.
    pub input_row_count: u64,
    /// The rows that exceeded the lateness, and so are in no result.
    pub late_row_count: u64,
    /// The smallest lateness that would have accepted every late row.
    pub required_lateness: u64,
}

/// A row in the reorder buffer.
struct BufferedRow {
    batch: Arc<Batch>,
    index: usize,
}

impl BufferedRow {
    #[inline]
    fn as_row(&self) -> Row<'_> {
        Row {
            batch: &self.batch,
            index: self.index,
        }
    }
}

/// Feeds rows to an [`Operator`] in time order.
pub struct Pass<O, S, M> {
    operator: O,
    sink: S,
    check_memory: M,
    lateness: u64,
    /// Whether a late row is an error, instead of being counted and dropped.
    requires_sorted_input: bool,
    reorder_buffer: Reorder<BufferedRow>,
    latest_time: i64,
    clock: LiveClock,
    stats: PassStats,
}

impl<O: Operator, S: RowSink, M: FnMut() -> Result<()>> Pass<O, S, M> {
    /// If `lateness` is `None`, an out-of-order row fails with [`Error::OutOfOrder`].
    /// `check_memory` is called at least once per batch, and its error ends the pass.
    pub fn new(operator: O, sink: S, lateness: Option<u64>, check_memory: M) -> Self {
        let requires_sorted_input = lateness.is_none();
        let lateness = lateness.unwrap_or(0);
        Self {
            operator,
            sink,
            check_memory,
            lateness,
            requires_sorted_input,
            reorder_buffer: Reorder::new(lateness),
            latest_time: i64::MIN,
            clock: LiveClock::new(lateness),
            stats: PassStats::default(),
        }
    }

    /// The destination of the operator's results.
    pub fn sink_mut(&mut self) -> &mut S {
        &mut self.sink
    }

    /// Adds the rows of `batch`, and processes every row that the watermark has passed.
    pub fn push_batch(&mut self, batch: &Arc<Batch>) -> Result<()> {
        let previous_latest_time = self.latest_time;
        self.stats.input_row_count += batch.row_count() as u64;
        if self.reorder_buffer.watermark() > self.latest_time {
            self.rewind_for_delayed_rows(batch)?;
        }
        if self.lateness == 0 {
            self.process_in_order_rows(batch)?;
        } else {
            for row in batch.rows() {
                self.buffer_row(row)?;
            }
        }
        self.reorder_buffer.advance(self.latest_time);
        if self.latest_time > previous_latest_time {
            self.clock.observe_time(self.latest_time);
        }
        self.advance_to_watermark()
    }

    /// With a lateness of 0, each row is either in order or late, so none needs to be buffered.
    fn process_in_order_rows(&mut self, batch: &Arc<Batch>) -> Result<()> {
        let mut group = Vec::new();
        for start in (0..batch.row_count()).step_by(MAX_GROUP_LEN) {
            group.clear();
            group.extend(batch.rows_in(start..batch.row_count().min(start + MAX_GROUP_LEN)));
            let mut min_time = self.latest_time.max(self.reorder_buffer.watermark());
            if group[0].time() >= min_time && batch.is_sorted_in(start..start + group.len()) {
                self.latest_time = group[group.len() - 1].time();
            } else {
                let mut in_order_rows = Vec::with_capacity(group.len());
                for &row in &group {
                    if row.time() >= min_time {
                        min_time = row.time();
                        in_order_rows.push(row);
                    } else {
                        self.reject_late_row(min_time.abs_diff(row.time()))?;
                    }
                    self.latest_time = self.latest_time.max(row.time());
                }
                group = in_order_rows;
            }
            self.operator.process_rows(&group, &mut self.sink)?;
        }
        Ok(())
    }

    #[inline]
    fn buffer_row(&mut self, row: Row) -> Result<()> {
        let buffered_row = BufferedRow {
            batch: Arc::clone(row.batch),
            index: row.index,
        };
        self.reorder_buffer.advance(self.latest_time);
        self.latest_time = self.latest_time.max(row.time());
        match self.reorder_buffer.push(row.time(), buffered_row) {
            Ok(()) => Ok(()),
            Err(late) => self.reject_late_row(late.by.saturating_add(self.lateness)),
        }
    }

    /// An in-order row is never late. If the live clock has moved the watermark past one in
    /// `batch`, this resets the watermark to `latest_time`, up to which all rows have been
    /// processed.
    fn rewind_for_delayed_rows(&mut self, batch: &Arc<Batch>) -> Result<()> {
        let skipped_times = self.latest_time..self.reorder_buffer.watermark();
        let mut times = batch.rows().map(Row::time);
        let Some(time) = times.find(|time| skipped_times.contains(time)) else {
            return Ok(());
        };
        let delay = skipped_times.end - time;
        log::debug!("a row is {delay} ns behind the live clock; rewinding the watermark");
        self.clock.add_delay(delay);
        self.reorder_buffer = Reorder::new(self.lateness);
        self.reorder_buffer
            .advance(self.latest_time.saturating_add_unsigned(self.lateness));
        self.operator.rewind(self.latest_time, &mut self.sink)
    }

    #[cold]
    fn reject_late_row(&mut self, required_lateness: u64) -> Result<()> {
        if self.requires_sorted_input {
            return Err(Error::OutOfOrder);
        }
        self.stats.late_row_count += 1;
        self.stats.required_lateness = self.stats.required_lateness.max(required_lateness);
        Ok(())
    }

    /// Advances the watermark of an idle live stream by the wall clock, and flushes the sink.
    pub fn advance_idle_stream(&mut self) -> Result<()> {
        if let Some(time) = self.clock.estimate_stream_time() {
            self.reorder_buffer.advance(time);
            self.advance_to_watermark()?;
        }
        self.flush()
    }

    /// Writes the results that have been computed so far.
    pub fn flush(&mut self) -> Result<()> {
        self.operator.flush(&mut self.sink);
        self.sink.flush().map_err(Error::Write)
    }

    fn advance_to_watermark(&mut self) -> Result<()> {
        self.process_ready_rows()?;
        self.operator
            .advance(self.reorder_buffer.watermark(), &mut self.sink);
        self.sink.end_batch().map_err(Error::Write)
    }

    /// Processes the buffered rows up to the watermark.
    fn process_ready_rows(&mut self) -> Result<()> {
        let mut group = Vec::new();
        loop {
            (self.check_memory)()?;
            let ready_rows = std::iter::from_fn(|| self.reorder_buffer.pop());
            group.extend(ready_rows.take(MAX_GROUP_LEN).map(|(_, row)| row));
            if group.is_empty() {
                return Ok(());
            }
            let rows = Vec::from_iter(group.iter().map(BufferedRow::as_row));
            self.operator.process_rows(&rows, &mut self.sink)?;
            group.clear();
        }
    }

    /// Ends the input: processes all buffered rows, finishes the operator and flushes the sink.
    pub fn finish(&mut self) -> Result<PassStats> {
        self.reorder_buffer.finish();
        self.process_ready_rows()?;
        self.operator.finish(&mut self.sink)?;
        self.flush()?;
        Ok(self.stats)
    }
}

/// Measures the smallest lateness with which a [`Pass`] accepts every row.
pub struct DisorderMeter {
    latest_time: i64,
    required_lateness: u64,
}

impl Default for DisorderMeter {
    fn default() -> Self {
        Self {
            latest_time: i64::MIN,
            required_lateness: 0,
        }
    }
}

impl DisorderMeter {
    /// Measures the rows of `batch`, which follow those of earlier calls.
    pub fn push_batch(&mut self, batch: &Arc<Batch>) {
        for time in batch.rows().map(Row::time) {
            self.latest_time = self.latest_time.max(time);
            self.required_lateness = self.required_lateness.max(self.latest_time.abs_diff(time));
        }
    }

    /// The maximum by which a row is older than the latest row before it.
    pub fn required_lateness(&self) -> u64 {
        self.required_lateness
    }
}
