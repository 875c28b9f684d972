//! Resolves the cells of a time column to nanoseconds since the Unix epoch.

use jiff::Timestamp;
use jiff::civil::{DateTime, Time};
use jiff::tz::TimeZone;
use rollsync::internal::window::SECOND;

use super::cell::quote_text;
use super::time_format::TimeFormat;
use super::time_text::{
    CivilTime, FIXED_POINT_SCALE, ZoneSpec, convert_serial_date, parse_fixed_point,
    parse_formatted_time, parse_with_pattern, parse_without_year,
};

/// Like every `&'static str` error in this file, it completes a sentence that starts with the cell.
const OUT_OF_RANGE: &str = "is not a time between the years 1678 and 2261; see --time-format";

#[derive(Clone)]
pub(super) struct TimeParser {
    pub(super) format: TimeFormat,
    /// The zone of times that specify none.
    pub(super) zone: TimeZone,
    /// Whether the column name contains "date". A small number is then ambiguous, not a time in
    /// 1970.
    pub(super) is_date_column: bool,
    /// Whether the column name contains a zone other than UTC, and `--tz` does not specify one.
    pub(super) requires_zone: bool,
}

impl TimeParser {
    pub(super) fn new(format: TimeFormat, zone: TimeZone) -> Self {
        Self {
            format,
            zone,
            is_date_column: false,
            requires_zone: false,
        }
    }

    /// The fast path for an integer cell. If it returns `None`, use
    /// [`parse_cell`](Self::parse_cell).
    #[inline(always)]
    pub(super) fn convert_integer(&self, integer: u64) -> Option<i64> {
        i64::try_from(integer)
            .ok()?
            .checked_mul(self.select_unit(integer)?)
            .filter(|&time| time < i64::MAX)
    }

    /// The factor by which [`convert_integer`](Self::convert_integer) multiplies every integer from
    /// `min` to `max`, if there is one.
    pub(super) fn find_common_unit(&self, min: u64, max: u64) -> Option<i64> {
        self.convert_integer(max)?;
        let unit = self.select_unit(min)?;
        (self.select_unit(max) == Some(unit)).then_some(unit)
    }

    /// The unit, in nanoseconds, of a Unix time of this `magnitude`. Unless the format specifies
    /// one, it is the unit that gives a date near the present.
    #[inline]
    fn select_unit(&self, magnitude: u64) -> Option<i64> {
        match (&self.format, magnitude) {
            (TimeFormat::Epoch(unit), _) => Some(*unit),
            (TimeFormat::Spreadsheet | TimeFormat::Pattern(_), _) => None,
            (_, ..100_000_000) if self.is_date_column => None,
            (_, ..100_000_000_000) => Some(SECOND),
            (_, ..100_000_000_000_000) => Some(1_000_000),
            (_, ..100_000_000_000_000_000) => Some(1000),
            _ => Some(1),
        }
    }

    /// `year` applies to a time without one, which is an error if it is `None`.
    pub(super) fn parse_cell(&self, cell: &[u8], year: Option<i16>) -> Result<i64, String> {
        let to_i64 = |time| i64::try_from(time).ok().filter(|&time| time < i64::MAX);
        self.parse_nanoseconds(cell, year)
            .and_then(|time| to_i64(time).ok_or(OUT_OF_RANGE))
            .map_err(|reason| format!("{} {reason}", quote_text(cell)))
    }

    fn parse_nanoseconds(&self, cell: &[u8], year: Option<i16>) -> Result<i128, &'static str> {
        let time = match (&self.format, parse_fixed_point(cell)) {
            (TimeFormat::Pattern(pattern), _) => match parse_with_pattern(pattern, cell) {
                Some(time) => time,
                None => self
                    .parse_in_year(cell, year)?
                    .ok_or("does not match --time-format")?,
            },
            (TimeFormat::Spreadsheet, Some(days)) => {
                convert_serial_date(days).ok_or(OUT_OF_RANGE)?
            }
            (_, Some(number)) => {
                let magnitude = number.unsigned_abs() / FIXED_POINT_SCALE as u128;
                let magnitude = u64::try_from(magnitude).unwrap_or(u64::MAX);
                let unit = self.select_unit(magnitude).ok_or(
                    "could be a date or seconds; pass --time-format spreadsheet, %Y%m%d or s",
                )?;
                return Ok(number.saturating_mul(unit.into()) / FIXED_POINT_SCALE);
            }
            (format, None) => match self.parse_in_year(cell, year)? {
                Some(time) => time,
                None => parse_formatted_time(cell, format)?,
            },
        };
        Ok(self.resolve_civil_time(time)?.as_nanosecond())
    }

    /// Returns `None` unless `cell` is a time without a year.
    #[inline]
    fn parse_in_year(
        &self,
        cell: &[u8],
        year: Option<i16>,
    ) -> Result<Option<CivilTime>, &'static str> {
        let Some(time) = parse_without_year(cell, &self.format) else {
            return Ok(None);
        };
        let year = year.ok_or("has no year; pass --year")?;
        let datetime = (time.datetime.with().year(year).build())
            .map_err(|_| "does not exist in the inferred year; pass --year")?;
        Ok(Some(CivilTime { datetime, ..time }))
    }

    fn resolve_civil_time(&self, time: CivilTime) -> Result<Timestamp, &'static str> {
        let datetime = time.datetime;
        match time.zone {
            ZoneSpec::Offset(offset) => offset.to_timestamp(datetime).map_err(|_| OUT_OF_RANGE),
            ZoneSpec::Absent if self.requires_zone => Err(
                "is in a column whose name contains a time zone; pass --tz with that zone's IANA name",
            ),
            ZoneSpec::Absent => resolve_local_time(datetime, &self.zone),
            ZoneSpec::Name(name) => TimeZone::get(&name)
                .map_err(|_| "names a time zone that is not in this system's database")
                .and_then(|zone| resolve_local_time(datetime, &zone)),
            ZoneSpec::Abbreviation(name) => resolve_abbreviation(datetime, &name, &self.zone),
        }
    }
}

fn resolve_local_time(datetime: DateTime, zone: &TimeZone) -> Result<Timestamp, &'static str> {
    let time = zone.to_ambiguous_timestamp(datetime);
    // Midnight means the start of the day, which is unique even if midnight is skipped or repeated.
    if time.is_ambiguous() && datetime.time() != Time::midnight() {
        return Err(
            "is repeated or skipped by an offset transition in this time zone; add a UTC offset",
        );
    }
    time.compatible().map_err(|_| OUT_OF_RANGE)
}

/// The instant at which `zone` has the local time `datetime` and uses `abbreviation`.
fn resolve_abbreviation(
    datetime: DateTime,
    abbreviation: &str,
    zone: &TimeZone,
) -> Result<Timestamp, &'static str> {
    let candidates = [
        zone.to_ambiguous_timestamp(datetime).earlier(),
        zone.to_ambiguous_timestamp(datetime).later(),
    ];
    let is_match = |&time: &Timestamp| {
        zone.to_offset_info(time).abbreviation() == abbreviation
            && zone.to_datetime(time) == datetime
    };
    candidates.into_iter().flatten().find(is_match).ok_or(
        "has a zone abbreviation, which is ambiguous; pass --tz with a zone that uses it at that time, such as Europe/Paris for CET",
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_time(format: &str, text: &str) -> Result<i64, String> {
        let parser = TimeParser::new(format.parse().unwrap_or_default(), TimeZone::UTC);
        parser.parse_cell(text.as_bytes(), None)
    }

    #[test]
    fn all_formats_of_one_instant_parse_equally() {
        for (format, text) in [
            ("", "1679837400"),
            ("", "1679837400.000"),
            ("", "1679837400000"),
            ("", "1679837400000000000"),
            ("", "1.6798374e9"),
            ("", "2023-03-26T13:30:00Z"),
            ("", "2023-03-26 19:00+05:30"),
            ("", "2023-03-26 14:30:00 +0100"),
            ("", "2023-03-26 13:30:00 UTC"),
            ("", "26/Mar/2023:09:30:00 -0400"),
            ("", "26/03/2023 13:30"),
            ("", "3/26/2023 1:30:00 PM"),
            ("", "26.03.2023 13:30:00"),
            ("", "26 March 2023, 13:30"),
            ("", "Sun, 26 Mar 2023 13:30:00 GMT"),
            ("", "26.03.23 13:30"),
            ("", "26. 3. 2023 13:30"),
            ("", "2023.03.26. 13:30"),
            ("", "2023. 03. 26. 13:30"),
            ("", "3/26/23 1:30 PM"),
            ("", "26-Mar-23 13:30"),
            ("", "26/Mar/2023:13:30:00.000"),
            ("", "26/Mar/2023:14:30:00.000 +0100"),
            ("", "2023/03/26 13:30:00,000"),
            ("", "Sun Mar 26 13:30:00.000000 2023"),
            ("day-first", "26/03/23 13:30"),
            ("spreadsheet", "45011.5625"),
            ("%Y%m%d%H%M", "202303261330"),
        ] {
            let expected = Ok(1_679_837_400 * SECOND);
            assert_eq!(parse_time(format, text), expected, "{text}");
        }
        assert_eq!(parse_time("ms", "-1.5"), Ok(-1_500_000));
    }

    #[test]
    fn ambiguous_and_invalid_times_are_rejected() {
        let error = parse_time("", "01/02/2024").unwrap_err();
        assert!(error.contains("day-first"));
        let expected = parse_time("", "2024-02-01");
        assert_eq!(parse_time("day-first", "01/02/2024"), expected);
        for text in [
            "26/03/23",
            "1.2.3",
            "26.03.202",
            "Mar 26 13:30:00",
            "13:30:00",
            "20230326133000",
            "2023-02-30",
            "inf",
            "soon",
        ] {
            assert!(parse_time("", text).is_err(), "{text}");
        }
    }
}
