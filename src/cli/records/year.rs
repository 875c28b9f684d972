//! Infers the year of times that have none, such as syslog's.
//!
//! The year of a row depends on the preceding row, but chunks are parsed in parallel. Each chunk
//! therefore assumes the last day that was known when it was queued, and is parsed again in the rare
//! case that the actual day gives its first row another result.

use std::time::SystemTime;

use jiff::civil::Date;
use jiff::tz::Offset;
use jiff::{Timestamp, ToSpan};

use super::time_format::TimeFormat;
use super::time_text::{PLACEHOLDER_YEAR, parse_without_year};

/// Every year is counted as a leap year, so that a day can be numbered before its year is known.
const DAYS_PER_YEAR: i32 = 366;
/// The number of days by which a row may precede the previous one. Monthly logs that are
/// concatenated newest first step back by two months.
const MAX_BACKWARD_DAYS: i32 = 64;
/// The length of `Mar 12`.
const SYSLOG_DATE_LEN: usize = 6;

const SPAN_ERROR: &str = "has no year, and the input spans more than 12 months or is not in chronological order; pass --year with the year of the first row, or pass concatenated logs as separate files";
const FUTURE_ERROR: &str = "has no year, and counting from --year dates it after the input was written; pass an earlier --year, or sort the rows chronologically";

/// The number of days since the start of the year 0.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) struct Day(i32);

impl Day {
    /// `day_index` counts from 0.
    fn new(year: i16, day_index: i32) -> Self {
        Self(i32::from(year) * DAYS_PER_YEAR + day_index)
    }

    fn from_date(date: Date) -> Self {
        let leap_date = jiff::civil::date(PLACEHOLDER_YEAR, date.month(), date.day());
        Self::new(date.year(), i32::from(leap_date.day_of_year()) - 1)
    }

    fn year(self) -> i16 {
        self.0.div_euclid(DAYS_PER_YEAR) as i16
    }

    fn index_in_year(self) -> i32 {
        self.0.rem_euclid(DAYS_PER_YEAR)
    }

    /// The latest day with `day_index` that is not after this one.
    fn find_preceding(self, day_index: i32) -> Self {
        Self(self.0 - (self.0 - day_index).rem_euclid(DAYS_PER_YEAR))
    }
}

/// The rule that dates the rows of one input.
pub(super) struct YearInference {
    /// The year of the first row. If `None`, all rows are in the 12 months up to the last write.
    pub(super) first_year: Option<i16>,
    /// `None` for a stream, which is being written now.
    pub(super) modification_time: Option<SystemTime>,
}

impl YearInference {
    /// Whether a row that was dated `day` has the same date if it follows a row of `previous_day`.
    pub(super) fn confirms_day(&self, day: Day, previous_day: Option<Day>) -> bool {
        self.infer_day(day.index_in_year(), previous_day) == Ok(day)
    }

    /// The error completes a sentence that starts with the cell.
    fn infer_day(&self, day_index: i32, previous_day: Option<Day>) -> Result<Day, &'static str> {
        let last_day = self.find_last_day();
        let earliest_day = previous_day.map(|day| Day(day.0 - MAX_BACKWARD_DAYS));
        match (self.first_year, earliest_day) {
            (None, _) => Some(last_day.find_preceding(day_index))
                .filter(|&day| earliest_day.is_none_or(|earliest_day| day >= earliest_day))
                .ok_or(SPAN_ERROR),
            (Some(year), None) => Ok(Day::new(year, day_index)),
            (Some(year), Some(earliest_day)) => {
                Some(Day(earliest_day.0 + DAYS_PER_YEAR - 1).find_preceding(day_index))
                    .filter(|&day| day <= last_day || day.year() <= year)
                    .ok_or(FUTURE_ERROR)
            }
        }
    }

    /// A day that is not before the local date of the last write in any zone.
    fn find_last_day(&self) -> Day {
        let time = self.modification_time.and_then(|time| time.try_into().ok());
        let date = Offset::UTC.to_datetime(time.unwrap_or_else(Timestamp::now));
        Day::from_date(date.date().saturating_add(1.day()))
    }
}

/// Follows the days of the rows of one chunk.
pub(super) struct YearTracker<'a> {
    inference: &'a YearInference,
    format: &'a TimeFormat,
    /// The day of the previous row, which may precede the chunk.
    previous_day: Option<Day>,
    /// The part of the previous row's time that determines its day.
    previous_date_text: Vec<u8>,
    /// The days of the first and the last row that have no year.
    pub(super) day_bounds: Option<[Day; 2]>,
}

impl<'a> YearTracker<'a> {
    pub(super) fn new(
        inference: &'a YearInference,
        format: &'a TimeFormat,
        previous_day: Option<Day>,
    ) -> Self {
        Self {
            inference,
            format,
            previous_day,
            previous_date_text: Vec::new(),
            day_bounds: None,
        }
    }

    /// The year of the last row that has none of its own.
    pub(super) fn year(&self) -> Option<i16> {
        self.previous_day.map(Day::year)
    }

    /// Advances to the row whose time is `cell`. A time that has a year or is invalid is ignored.
    #[inline]
    pub(super) fn add_time(&mut self, cell: &[u8]) -> Result<(), &'static str> {
        let date_text = match self.format {
            TimeFormat::Pattern(_) => cell,
            _ => cell.get(..SYSLOG_DATE_LEN).unwrap_or(cell),
        };
        if date_text == self.previous_date_text {
            return Ok(());
        }
        let Some(time) = parse_without_year(cell, self.format) else {
            return Ok(());
        };
        let day_index = Day::from_date(time.datetime.date()).index_in_year();
        let day = self.inference.infer_day(day_index, self.previous_day)?;
        date_text.clone_into(&mut self.previous_date_text);
        self.previous_day = Some(day);
        self.day_bounds.get_or_insert([day; 2])[1] = day;
        Ok(())
    }
}
