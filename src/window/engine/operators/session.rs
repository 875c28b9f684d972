//! Writes one row for each session when it closes.

use std::ops::Range;

use crate::window::engine::batch::{PREFETCH_ROW_COUNT, Row};
use crate::window::engine::error::Result;
use crate::window::engine::key::Key;
use crate::window::engine::measure::Measure;
use crate::window::engine::measure_set::{Cells, MeasureSet};
use crate::window::engine::operator::Operator;
use crate::window::engine::sink::RowSink;
use crate::window::event::{EventWindows, Sessions};

/// Writes the times of the first and last row, the key and one cell per measure. After a rewind, a
/// delayed row whose session is closed starts a new one.
pub struct SessionOperator(Sessions<Key, MeasureSet>);

impl SessionOperator {
    /// The consecutive rows of a session are less than `gap` apart.
    pub fn new(gap: u64, measures: &[Measure]) -> Result<Self> {
        Ok(Self(Sessions::new(gap, MeasureSet(measures.to_vec()))?))
    }
}

fn write_session(sink: &mut impl RowSink, times: Range<i64>, key: &Key, cells: &Cells) {
    key.with_text(|text| sink.push_window_row([times.start, times.end - 1], text, cells));
}

impl Operator for SessionOperator {
    fn process_rows(&mut self, rows: &[Row], sink: &mut impl RowSink) -> Result<()> {
        for rows in rows.chunks(PREFETCH_ROW_COUNT) {
            self.0.prefetch(rows.iter().map(|row| Key::new(row.key())));
            for &row in rows {
                let on_close = |times, key: &Key, cells| write_session(sink, times, key, &cells);
                self.0.push(row.time(), &Key::new(row.key()), row, on_close);
            }
        }
        Ok(())
    }

    fn advance(&mut self, time: i64, sink: &mut impl RowSink) {
        let on_close = |times, key: &Key, cells| write_session(sink, times, key, &cells);
        self.0.advance(time, on_close);
    }

    fn rewind(&mut self, time: i64, _: &mut impl RowSink) -> Result<()> {
        self.0.rewind(time);
        Ok(())
    }

    fn finish(&mut self, sink: &mut impl RowSink) -> Result<()> {
        self.advance(i64::MAX, sink);
        Ok(())
    }
}
