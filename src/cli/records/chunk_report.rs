//! The findings of the parser of one chunk.

use super::year::Day;

/// What parsing found besides the rows. Line indices are relative to the chunk.
#[derive(Default)]
pub(super) struct ChunkReport {
    pub(super) line_count: u64,
    pub(super) bad_row_count: u64,
    /// The line of the last valid row that was not selected.
    pub(super) last_excluded_line_index: Option<u64>,
    pub(super) first_error: Option<RowError>,
    /// A row whose year cannot be inferred. It cannot be skipped, because the other rows may be
    /// misdated too.
    pub(super) year_error: Option<RowError>,
    /// The days of the first and the last row whose year was inferred.
    pub(super) day_bounds: Option<[Day; 2]>,
    /// The line of the last row, if that row is a total and more rows may follow.
    pub(super) total_line_index: Option<u64>,
    /// The plan's `valueless_columns` that have no value in this chunk either.
    pub(super) valueless_columns: Vec<usize>,
}

pub(super) struct RowError {
    pub(super) line_index: u64,
    pub(super) message: String,
}
