//! Parses the values of `--stop-after` and `--stop-at`.

use jiff::civil::Date;
use jiff::{SignedDuration, Timestamp, ToSpan, ZonedDateTime};

use super::error::Result;
use super::flag::FlagValue;

/// The longest interval between two occurrences of a date, which is that of February 29.
const MAX_SEARCH_DAYS: usize = 8 * 366;

/// Returns the time that is `value` minutes from now.
pub(super) fn parse_stop_after(value: FlagValue) -> Result<Timestamp> {
    let minutes = value.as_str().parse::<u32>().ok();
    minutes
        .filter(|&minutes| minutes > 0)
        .map(|minutes| SignedDuration::from_mins(minutes.into()))
        .and_then(|duration| Timestamp::now().checked_add(duration).ok())
        .ok_or_else(|| value.build_error("a positive number of minutes"))
}

/// Returns the next local time that matches `value`.
pub(super) fn parse_stop_at(value: FlagValue) -> Result<Timestamp> {
    let pattern = TimePattern::parse(value.as_str());
    let time = pattern.and_then(|pattern| pattern.find_next(&ZonedDateTime::now()));
    time.map(|time| time.timestamp()).ok_or_else(|| {
        value.build_error("a future time as YEAR-MONTH-DAYTHOUR:MINUTE, or a part such as 14:00")
    })
}

/// A time in which each `None` matches any value.
struct TimePattern {
    year: Option<i16>,
    month: Option<i16>,
    day: Option<i16>,
    hour: Option<i8>,
    minute: i8,
}

impl TimePattern {
    /// Parses `[[YEAR-]MONTH-]DAY[THOUR:MINUTE]`, `[T]HOUR:MINUTE` or `:MINUTE`.
    fn parse(text: &str) -> Option<Self> {
        let (date, time) = match text.split_once(['T', 't']) {
            Some(parts) => parts,
            None if text.contains(':') => ("", text),
            None => (text, ""),
        };
        let (hour, minute) = match time.split_once(':') {
            Some(("", minute)) if date.is_empty() => (None, minute.parse().ok()?),
            Some((hour, minute)) => (Some(hour.parse().ok()?), minute.parse().ok()?),
            None if time.is_empty() && !date.is_empty() => (Some(0), 0),
            None => return None,
        };
        let mut fields = date.rsplit(['-', '/']).filter(|_| !date.is_empty());
        let mut parse_field = || fields.next().map(str::parse).transpose().ok();
        let pattern = Self {
            day: parse_field()?,
            month: parse_field()?,
            year: parse_field()?,
            hour,
            minute,
        };
        fields.next().is_none().then_some(pattern)
    }

    /// Returns the first matching time after `now`.
    fn find_next(&self, now: &ZonedDateTime) -> Option<ZonedDateTime> {
        // A year of two digits is the next one that ends with them.
        let year = self.year.map(|year| match year {
            0..100 => now.year() + (year - now.year()).rem_euclid(100),
            _ => year,
        });
        let first_date = match year {
            Some(year) => Date::new(year, 1, 1).ok()?,
            None => now.date(),
        };
        let matches = |expected: Option<i16>, actual| expected.is_none_or(|value| value == actual);
        let hours = self.hour.map_or(0..=23, |hour| hour..=hour);
        first_date
            .series(1.day())
            .take(MAX_SEARCH_DAYS)
            .filter(|date| {
                matches(year, date.year())
                    && matches(self.month, date.month().into())
                    && matches(self.day, date.day().into())
            })
            .flat_map(|date| hours.clone().map(move |hour| (date, hour)))
            .filter_map(|(date, hour)| {
                let time = jiff::civil::Time::new(hour, self.minute, 0, 0).ok()?;
                let time_zone = now.time_zone().clone();
                date.to_datetime(time).to_zoned_datetime(time_zone).ok()
            })
            .find(|time| time > now)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn find_next(text: &str) -> Option<String> {
        let now = "2025-04-15T14:00:00[UTC]".parse().unwrap();
        let time = TimePattern::parse(text)?.find_next(&now)?;
        Some(time.strftime("%F %R").to_string())
    }

    #[test]
    fn omitted_fields_select_the_next_match() {
        for (text, expected) in [
            ("2030-12-31T23:59", "2030-12-31 23:59"),
            ("30/1/2t3:04", "2030-01-02 03:04"),
            ("24-1-2", "2124-01-02 00:00"),
            ("1-30", "2026-01-30 00:00"),
            ("2-29T", "2028-02-29 00:00"),
            ("31", "2025-05-31 00:00"),
            ("14:00", "2025-04-16 14:00"),
            ("T14:01", "2025-04-15 14:01"),
            (":00", "2025-04-15 15:00"),
            (":59", "2025-04-15 14:59"),
        ] {
            assert_eq!(find_next(text).as_deref(), Some(expected), "{text}");
        }
    }

    #[test]
    fn invalid_and_past_times_are_rejected() {
        let invalid = [
            "", "T", "T5", "2-30", "24:00", ":60", "1T:5", "1-1-1-1", "1:2:3", "x",
        ];
        for text in invalid.into_iter().chain(["2025-04-15T14:00", "2000-1-1"]) {
            assert_eq!(find_next(text), None, "{text}");
        }
    }
}
