//! The engine's output: rows of cells.

use std::io;

use super::batch::{Row, Span};
use super::row_list::RowList;
use crate::concurrency::ResultSender;

/// One value of a result row.
#[derive(Clone, Copy)]
pub enum Cell {
    /// An aggregate of no values.
    Missing,
    /// A number.
    Number(f64),
    /// A boolean.
    Boolean(bool),
    /// Nanoseconds since the Unix epoch.
    Time(i64),
    /// Text in the sink's own buffer, stored by [`RowSink::push_text`].
    Text(Span),
}

/// Input rows, with the cells that are appended to them.
#[derive(Default)]
pub struct EchoedRows {
    /// The rows, in output order.
    pub rows: RowList,
    /// An equal number for each row, in row-major order.
    pub cells: Vec<Cell>,
}

/// Runs jobs, on other threads if any are available, and appends their results in order.
pub trait JobRunner {
    /// Starts `job`. If there are several earlier jobs, it then appends the result of the oldest.
    fn start_job(&mut self, job: impl FnOnce(ResultSender<EchoedRows>) + Send + 'static);

    /// Appends the results of all jobs.
    fn finish_jobs(&mut self);
}

/// The destination of result rows. A write error is deferred until
/// [`end_batch`](Self::end_batch) or [`flush`](Self::flush), which keeps the per-row calls
/// infallible.
pub trait RowSink: JobRunner {
    /// Appends one row for each of the input rows `rows`: its cells, followed by an equal share of
    /// `cells`.
    fn push_echoed_rows(&mut self, rows: &[Row], cells: &[Cell]);

    /// Appends a row of `times`, `key` and `cells`.
    #[inline]
    fn push_window_row(&mut self, times: [i64; 2], key: &[u8], cells: &[Cell]) {
        for time in times {
            self.push_cell(Cell::Time(time));
        }
        self.push_key(key);
        for &cell in cells {
            self.push_cell(cell);
        }
        self.end_row();
    }

    /// Appends one cell for each column of `key`.
    fn push_key(&mut self, key: &[u8]);

    /// Appends a text cell.
    fn push_text(&mut self, text: &[u8]);

    /// Appends `cell`.
    fn push_cell(&mut self, cell: Cell);

    /// Ends the current row.
    fn end_row(&mut self);

    /// Marks the end of an input batch, and returns any deferred write error.
    fn end_batch(&mut self) -> io::Result<()>;

    /// Writes all ended rows.
    fn flush(&mut self) -> io::Result<()>;
}
