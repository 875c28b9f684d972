//! Appends to each row the aggregates of the sliding window that ends with it.

use std::sync::Arc;

use super::roll_windows::{Emit, RollWindows};
use crate::concurrency::{MAX_CACHED_KEYS, ResultSender, Sequencer};
use crate::window::engine::batch::{MAX_GROUP_LEN, Row};
use crate::window::engine::error::Result;
use crate::window::engine::key_index::{KeyIndex, KeyedRows};
use crate::window::engine::operator::Operator;
use crate::window::engine::row_list::RowList;
use crate::window::engine::sink::{EchoedRows, RowSink};

/// Bounds the rows whose results a job buffers.
const MAX_JOB_ROW_COUNT: usize = 16 << 10;

/// Writes the input row and one cell per measure.
///
/// With many keys, both the key lookups and the window updates wait for memory. The updates then
/// run in jobs on other threads, while the keys of the next rows are looked up.
pub struct RollOperator<W> {
    keys: KeyIndex,
    /// The key count above which idle keys are removed.
    eviction_threshold: usize,
    next_input: JobInput,
    job_count: u64,
    windows: Arc<Sequencer<W, (JobInput, ResultSender<EchoedRows>)>>,
    /// The time of the last row.
    last_time: i64,
    /// The number of rows at `last_time`. Their results are emitted together.
    tied_row_count: usize,
    /// The maximum of `tied_row_count` since `next_input` was empty.
    max_tied_row_count: usize,
}

#[derive(Default)]
struct JobInput {
    rows: RowList,
    key_indices: Vec<usize>,
    key_count: usize,
    /// No row older than this follows `rows`.
    watermark: Option<i64>,
}

impl JobInput {
    fn roll_rows(&self, windows: &mut impl RollWindows, emit: Emit) {
        self.rows.visit_groups(|rows, indices| {
            let keyed = KeyedRows {
                rows,
                key_indices: &self.key_indices[indices],
                key_count: self.key_count,
            };
            windows.roll_rows(keyed, emit);
        });
        if let Some(time) = self.watermark {
            windows.advance(time, emit);
        }
    }

    fn compute_output(self, windows: &mut impl RollWindows) -> EchoedRows {
        let mut output = EchoedRows::default();
        self.roll_rows(windows, &mut |rows, cells| {
            if output.cells.capacity() == 0 {
                let stride = cells.len() / rows.len().max(1);
                let max_row_count = self.key_indices.len() + MAX_GROUP_LEN;
                output.cells.reserve(stride * max_row_count);
            }
            output.rows.extend_from_slice(rows);
            output.cells.extend_from_slice(cells);
        });
        output
    }
}

impl<W: RollWindows> RollOperator<W> {
    /// `windows` must be empty.
    pub fn new(windows: W) -> Self {
        Self {
            keys: KeyIndex::new(),
            eviction_threshold: 0,
            next_input: JobInput::default(),
            job_count: 0,
            windows: Arc::new(Sequencer::new(windows)),
            last_time: i64::MIN,
            tied_row_count: 0,
            max_tied_row_count: 0,
        }
    }

    /// Starts a job for `next_input`, unless there are few keys or its results could be large.
    fn submit_next_input(&mut self, sink: &mut impl RowSink) {
        let max_tied_row_count =
            std::mem::replace(&mut self.max_tied_row_count, self.tied_row_count);
        if self.keys.keys().len() <= MAX_CACHED_KEYS || max_tied_row_count > MAX_JOB_ROW_COUNT {
            return self.flush(sink);
        }
        let empty_input = JobInput {
            key_indices: Vec::with_capacity(self.next_input.key_indices.len()),
            ..JobInput::default()
        };
        let input = std::mem::replace(&mut self.next_input, empty_input);
        let windows = Arc::clone(&self.windows);
        let job_number = self.job_count;
        self.job_count += 1;
        sink.start_job(move |sender| {
            windows.add_item(job_number, (input, sender), |windows, (input, sender)| {
                sender.send_result(input.compute_output(windows));
            });
        });
    }

    fn count_tied_rows(&mut self, rows: &[Row]) {
        let Some(last_time) = rows.last().map(|row| row.time()) else {
            return;
        };
        if std::mem::replace(&mut self.last_time, last_time) != last_time {
            self.tied_row_count = 0;
        }
        self.tied_row_count += rows.len() - rows.partition_point(|row| row.time() < last_time);
        self.max_tied_row_count = self.max_tied_row_count.max(self.tied_row_count);
    }

    /// Does nothing unless the key count has doubled since the last removal.
    fn remove_idle_keys(&mut self, sink: &mut impl RowSink) {
        if self.keys.keys().len() > self.eviction_threshold {
            self.flush(sink);
            let mut windows = self.windows.lock_consumer();
            windows.remove_idle_keys(&mut self.keys);
            self.eviction_threshold = 2 * self.keys.keys().len() + 1024;
        }
    }
}

impl<W: RollWindows> Operator for RollOperator<W> {
    fn process_rows(&mut self, rows: &[Row], sink: &mut impl RowSink) -> Result<()> {
        let keyed = self.keys.index_rows(rows);
        // The key count decreases only after a flush, so no job or input precedes these rows.
        if keyed.key_count <= MAX_CACHED_KEYS {
            let mut windows = self.windows.lock_consumer();
            windows.roll_rows(keyed, &mut |rows, cells| sink.push_echoed_rows(rows, cells));
        } else {
            let input = &mut self.next_input;
            input.rows.extend_from_slice(rows);
            input.key_indices.extend_from_slice(keyed.key_indices);
            input.key_count = keyed.key_count;
        }
        if self.next_input.key_indices.len() >= MAX_JOB_ROW_COUNT {
            self.submit_next_input(sink);
        }
        if W::IS_TIME_BASED {
            self.count_tied_rows(rows);
            self.remove_idle_keys(sink);
        }
        Ok(())
    }

    fn advance(&mut self, time: i64, sink: &mut impl RowSink) {
        self.next_input.watermark = Some(time);
        self.submit_next_input(sink);
    }

    fn flush(&mut self, sink: &mut impl RowSink) {
        sink.finish_jobs();
        let input = std::mem::take(&mut self.next_input);
        input.roll_rows(&mut *self.windows.lock_consumer(), &mut |rows, cells| {
            sink.push_echoed_rows(rows, cells);
        });
    }

    fn finish(&mut self, sink: &mut impl RowSink) -> Result<()> {
        self.next_input.watermark = Some(i64::MAX);
        self.flush(sink);
        Ok(())
    }
}
