//! The columns and parsing options that a subcommand requests.

use std::ops::Range;

use jiff::tz::TimeZone;
use rollsync::internal::window::Predicate;

use super::cell::find_or_append;
use super::logs::LogFormatOption;
use super::number::DecimalMark;
use super::render::Style;
use super::time_format::TimeFormat;

/// What to extract from each row. Columns are identified by name.
#[derive(Clone)]
pub struct Request {
    pub time: TimeColumn,
    pub key_columns: Vec<String>,
    pub number_columns: Vec<String>,
    pub text_columns: Vec<String>,
    /// If set, each whole row is also formatted for output in this style.
    pub echo_style: Option<Style>,
    pub time_format: TimeFormat,
    /// The zone of times that have no offset.
    pub zone: TimeZone,
    pub decimal_mark: Option<DecimalMark>,
    /// If `None`, the format is detected.
    pub log_format: Option<LogFormatOption>,
    /// The year of the first row, for times that have none.
    pub year: Option<i16>,
    /// Only the rows that satisfy all of these are selected.
    pub conditions: Vec<ColumnCondition>,
    /// If set, only the rows with these times are selected.
    pub time_range: Option<Range<i64>>,
    pub skips_bad_rows: bool,
    /// If set, all columns are validated, but the batches may lack their keys and texts.
    pub omits_texts: bool,
}

/// A predicate on the column with the name `column`.
#[derive(Clone)]
pub struct ColumnCondition {
    pub column: String,
    pub predicate: Predicate,
}

#[derive(Clone, PartialEq)]
pub enum TimeColumn {
    Unused,
    /// Detected from the column names and the first row.
    Detected,
    /// One column, or several whose cells are joined, such as a date, a time of day and a zone.
    Named(Vec<String>),
}

impl Request {
    /// Whether the rows of the batches have times.
    pub fn reads_time(&self) -> bool {
        self.time != TimeColumn::Unused
    }

    /// The time column to parse, which `time_range` needs even if the rows do not.
    pub(super) fn parsed_time(&self) -> &TimeColumn {
        match (&self.time, &self.time_range) {
            (TimeColumn::Unused, Some(_)) => &TimeColumn::Detected,
            (time, _) => time,
        }
    }

    /// Requests the column `name` as numbers, and returns its index for `Row::number`.
    pub fn add_number_column(&mut self, name: &str) -> usize {
        find_or_append(&mut self.number_columns, name)
    }

    /// Requests the column `name` as text, and returns its index for `Row::text`.
    pub fn add_text_column(&mut self, name: &str) -> usize {
        find_or_append(&mut self.text_columns, name)
    }

    /// The names of all requested columns except the time columns.
    pub(super) fn value_columns(&self) -> impl Iterator<Item = &String> {
        let keys = self.key_columns.iter();
        let tested_columns = self.conditions.iter().map(|condition| &condition.column);
        keys.chain(&self.number_columns)
            .chain(&self.text_columns)
            .chain(tested_columns)
    }
}
