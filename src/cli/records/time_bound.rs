//! The values of `--since` and `--until`.

use std::str::FromStr;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use rollsync::internal::parse_duration;

use super::time_format::TimeFormat;
use super::time_parser::TimeParser;
use super::time_text::{is_formatted_time, parse_fixed_point};

#[derive(Clone)]
pub enum TimeBound {
    /// Nanoseconds since the Unix epoch.
    Instant(i64),
    /// A formatted time, which may depend on the zone and on the order of day and month.
    Formatted(String),
}

impl FromStr for TimeBound {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        if is_formatted_time(text.as_bytes()) {
            return Ok(Self::Formatted(text.into()));
        }
        // A bare number could be a date, a Unix time or a duration.
        let nanoseconds = match text.strip_prefix('@') {
            Some(seconds) => parse_fixed_point(seconds.as_bytes()),
            None if text.ends_with(char::is_alphabetic) => {
                let age = parse_duration(text.trim_suffix("ago").trim_end()).ok();
                age.map(|age| Timestamp::now().as_nanosecond() - i128::from(age))
            }
            None => None,
        };
        nanoseconds.and_then(|time| time.try_into().ok()).map(Self::Instant).ok_or(
            "expected a date with an optional time of day as in '2026-03-01 10:00', Unix seconds as in @1772359200, or an age as in 2h",
        )
    }
}

impl TimeBound {
    /// Returns nanoseconds since the Unix epoch. Of `input_format`, only the order of day and month
    /// applies.
    pub fn resolve(
        &self,
        zone: &TimeZone,
        input_format: Option<&TimeFormat>,
    ) -> Result<i64, String> {
        match self {
            Self::Instant(time) => Ok(*time),
            Self::Formatted(text) => {
                let format = input_format.filter(|format| format.infers_unit());
                let parser = TimeParser::new(format.cloned().unwrap_or_default(), zone.clone());
                parser.parse_cell(text.as_bytes(), None)
            }
        }
    }
}
