//! The interface between a pass and the computation of one subcommand.

use super::batch::Row;
use super::error::Result;
use super::sink::RowSink;

/// Computes result rows from input rows that are sorted by time.
pub trait Operator {
    /// Processes the next rows.
    fn process_rows(&mut self, rows: &[Row], sink: &mut impl RowSink) -> Result<()>;

    /// Signals that no row older than `time` follows, unless [`rewind`](Self::rewind) is called.
    fn advance(&mut self, _time: i64, _sink: &mut impl RowSink) {}

    /// Signals that the live clock advanced too far: rows at or after `time`, the time of the last
    /// processed row, follow.
    fn rewind(&mut self, _time: i64, _sink: &mut impl RowSink) -> Result<()> {
        Ok(())
    }

    /// Writes the results that are final but have been deferred.
    fn flush(&mut self, _sink: &mut impl RowSink) {}

    /// Writes the remaining results at the end of the input.
    fn finish(&mut self, _sink: &mut impl RowSink) -> Result<()> {
        Ok(())
    }
}
