//! Finds the consecutive rows of each key that have the maximum sum.

use crate::window::engine::batch::Row;
use crate::window::engine::error::{Error, Result};
use crate::window::engine::operator::Operator;
use crate::window::engine::per_key::PerKey;
use crate::window::engine::sink::{Cell, RowSink};
use crate::window::stream::{CountWindow, First, Sum, TwoStack};

#[derive(Clone, Copy)]
struct RowPosition {
    /// Counts the data rows of all keys, from 1.
    row_number: u64,
    time: i64,
}

#[derive(Clone, Copy)]
struct BestWindow {
    first: RowPosition,
    last: RowPosition,
    sum: f64,
}

#[derive(Clone)]
struct KeyState {
    sum: CountWindow<TwoStack<f64, Sum>>,
    first_position: CountWindow<TwoStack<RowPosition, First>>,
    best: Option<BestWindow>,
}

/// Sums numeric column 0. Writes the key, the first and last row numbers, optionally their times,
/// and the sum.
pub struct BestOperator {
    states: PerKey<KeyState>,
    window_len: u64,
    row_count: u64,
    writes_times: bool,
}

impl BestOperator {
    /// Searches windows of `window_len` rows.
    pub fn new(window_len: u64) -> Result<Self> {
        Ok(Self {
            states: PerKey::new(KeyState {
                sum: CountWindow::new(window_len, TwoStack::new(Sum))?,
                first_position: CountWindow::new(window_len, TwoStack::new(First))?,
                best: None,
            }),
            window_len,
            row_count: 0,
            writes_times: false,
        })
    }

    /// Sets whether the times of the first and last row are written.
    pub fn with_times(mut self, writes_times: bool) -> Self {
        self.writes_times = writes_times;
        self
    }

    #[inline]
    fn add_row(&mut self, row: Row) {
        self.row_count += 1;
        let last = RowPosition {
            row_number: self.row_count,
            time: row.time(),
        };
        let state = self.states.get_or_insert(row.key());
        state.sum.push(row.number(0).unwrap_or(0.0));
        state.first_position.push(last);
        let sum = state.sum.value();
        let is_exceeded = |best: BestWindow| sum > best.sum || best.sum.is_nan() && !sum.is_nan();
        if state.sum.is_full() && state.best.is_none_or(is_exceeded) {
            let first = state.first_position.value();
            state.best = first.map(|first| BestWindow { first, last, sum });
        }
    }
}

impl Operator for BestOperator {
    fn process_rows(&mut self, rows: &[Row], _: &mut impl RowSink) -> Result<()> {
        for &row in rows {
            self.add_row(row);
        }
        Ok(())
    }

    fn finish(&mut self, sink: &mut impl RowSink) -> Result<()> {
        let mut has_result = false;
        for (key, state) in self.states.take_sorted() {
            let Some(BestWindow { first, last, sum }) = state.best else {
                continue;
            };
            key.with_text(|text| sink.push_key(text));
            sink.push_cell(Cell::Number(first.row_number as f64));
            sink.push_cell(Cell::Number(last.row_number as f64));
            if self.writes_times {
                sink.push_cell(Cell::Time(first.time));
                sink.push_cell(Cell::Time(last.time));
            }
            sink.push_cell(Cell::Number(sum));
            sink.end_row();
            has_result = true;
        }
        if !has_result {
            return Err(Error::TooFewRows {
                window_len: self.window_len,
                row_count: self.row_count,
            });
        }
        Ok(())
    }
}
