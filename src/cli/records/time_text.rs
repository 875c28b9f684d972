//! The syntax of times: decimal numbers, and formatted dates with a time of day and a zone.

use jiff::Timestamp;
use jiff::civil::{DateTime, Time};
use jiff::fmt::strtime::{self, BrokenDownTime};
use jiff::fmt::temporal::{Pieces, TimeZoneAnnotationKind};
use jiff::tz::Offset;
use rollsync::internal::window::SECOND;

use super::time_format::TimeFormat;

/// The scale of the fixed-point numbers that [`parse_fixed_point`] returns.
pub(super) const FIXED_POINT_SCALE: i128 = 1_000_000_000;
const DAY: i64 = 86_400 * SECOND;
/// Spreadsheets count days from 30 December 1899.
const SPREADSHEET_EPOCH: i64 = -25_569 * DAY;

/// A leap year, which a time that has no year is parsed in.
pub(super) const PLACEHOLDER_YEAR: i16 = 2000;

const ACCESS_LOG_PATTERNS: [&str; 2] = ["%d/%b/%Y:%H:%M:%S%.f %z", "%d/%b/%Y:%H:%M:%S%.f"];
/// C's `ctime`, as in Apache's error log.
const CTIME_PATTERN: &str = "%a %b %d %H:%M:%S%.f %Y";
const SYSLOG_PATTERN: &str = "%b %d %H:%M:%S%.f";
const DAY_FIRST_PATTERNS: [&str; 4] = ["%d/%m/%Y", "%d-%m-%Y", "%d/%m/%y", "%d-%m-%y"];
const MONTH_FIRST_PATTERNS: [&str; 4] = ["%m/%d/%Y", "%m-%d-%Y", "%m/%d/%y", "%m-%d-%y"];
/// These are never selected, but make a date ambiguous.
const SHORT_YEAR_FIRST_PATTERNS: [&str; 2] = ["%y/%m/%d", "%y-%m-%d"];
const UNAMBIGUOUS_DATE_PATTERNS: [&str; 18] = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y. %m. %d.",
    "%Y. %m. %d",
    "%d. %m. %Y",
    "%d %b %Y",
    "%d %B %Y",
    "%d-%b-%Y",
    "%d/%b/%Y",
    "%b %d, %Y",
    "%B %d, %Y",
    "%b %d %Y",
    "%a, %d %b %Y",
    "%d.%m.%y",
    "%d-%b-%y",
    "%d %b %y",
    "%d/%b/%y",
    "%b %d, %y",
];
const TIME_OF_DAY_PATTERNS: [&str; 8] = [
    "%I:%M:%S%.f %p",
    "%I:%M %p",
    "%H:%M:%S%.f",
    "%H:%M:%S,%f",
    "%H:%M",
    "",
    "%I %p",
    "%H",
];
const OFFSET_PATTERNS: [&str; 2] = ["%z", "%:z"];

/// A parsed time that has not been resolved to an instant.
#[derive(PartialEq)]
pub(super) struct CivilTime {
    pub(super) datetime: DateTime,
    pub(super) zone: ZoneSpec,
}

/// The zone information in the text of a time.
#[derive(PartialEq)]
pub(super) enum ZoneSpec {
    Absent,
    Offset(Offset),
    /// An IANA name, such as `Europe/Paris`.
    Name(String),
    /// An abbreviation such as `CST`, which several zones may share.
    Abbreviation(String),
}

impl ZoneSpec {
    /// An offset determines the instant, so it takes precedence over a name.
    fn new(offset: Option<Offset>, name: Option<&str>) -> Self {
        match (offset, name) {
            (Some(offset), _) => Self::Offset(offset),
            (None, Some(name)) => Self::Name(name.into()),
            (None, None) => Self::Absent,
        }
    }

    /// Parses the text that follows a time of day.
    pub(super) fn parse(text: &[u8]) -> Option<Self> {
        let is_abbreviation =
            |text: &[u8]| (3..=5).contains(&text.len()) && text.iter().all(u8::is_ascii_uppercase);
        let to_string = |text| String::from_utf8_lossy(text).into_owned();
        match text {
            b"" => Some(Self::Absent),
            b"Z" | b"z" | b"UTC" | b"GMT" => Some(Self::Offset(Offset::UTC)),
            [b'+' | b'-', ..] => OFFSET_PATTERNS.iter().find_map(|pattern| {
                let (parsed, len) = BrokenDownTime::parse_prefix(pattern, text).ok()?;
                // Go prints the abbreviation after the offset.
                let rest = text[len..].trim_ascii();
                (rest.is_empty() || is_abbreviation(rest)).then_some(Self::Offset(parsed.offset()?))
            }),
            _ if is_abbreviation(text) => Some(Self::Abbreviation(to_string(text))),
            [b'A'..=b'Z', ..] if text.contains(&b'/') => Some(Self::Name(to_string(text))),
            _ => None,
        }
    }
}

/// The number in `cell` times [`FIXED_POINT_SCALE`]. It is exact unless `cell` has an exponent.
pub(super) fn parse_fixed_point(cell: &[u8]) -> Option<i128> {
    let (sign, digits) = cell
        .strip_prefix(b"-")
        .map_or((1, cell), |digits| (-1, digits));
    let mut parts = digits.splitn(2, |&byte| byte == b'.' || byte == b',');
    let integer = parts.next()?;
    let fraction = parts.next().unwrap_or_default();
    if (1..=19).contains(&integer.len()) && integer.iter().chain(fraction).all(u8::is_ascii_digit) {
        let padded_fraction = fraction.iter().chain(b"000000000").take(9);
        let digits = integer.iter().chain(padded_fraction);
        return Some(sign * digits.fold(0, |number, digit| number * 10 + i128::from(digit - b'0')));
    }
    let number: f64 = fast_float2::parse(cell)
        .ok()
        .filter(|number: &f64| number.abs() < 1e19)?;
    Some(number as i128 * FIXED_POINT_SCALE + (number.fract() * 1e6).round() as i128 * 1000)
}

/// Converts a spreadsheet serial date. `days` is scaled by [`FIXED_POINT_SCALE`].
pub(super) fn convert_serial_date(days: i128) -> Option<CivilTime> {
    // A decimal fraction of a day is inexact, so the result is rounded to milliseconds.
    let milliseconds = (days * 86_400_000 + FIXED_POINT_SCALE / 2).div_euclid(FIXED_POINT_SCALE);
    let nanoseconds = milliseconds * 1_000_000 + i128::from(SPREADSHEET_EPOCH);
    Some(CivilTime {
        datetime: Offset::UTC.to_datetime(Timestamp::from_nanosecond(nanoseconds).ok()?),
        zone: ZoneSpec::Absent,
    })
}

/// Parses all of `cell` with the `strptime` `pattern`.
pub(super) fn parse_with_pattern(pattern: &str, cell: &[u8]) -> Option<CivilTime> {
    let mut parsed = strtime::parse(pattern, cell).ok()?;
    if let Some(timestamp) = parsed.timestamp() {
        return Some(CivilTime {
            datetime: Offset::UTC.to_datetime(timestamp),
            zone: ZoneSpec::Offset(Offset::UTC),
        });
    }
    let weeks = [
        parsed.iso_week(),
        parsed.sunday_based_week(),
        parsed.monday_based_week(),
    ];
    if parsed.day().is_none() && parsed.day_of_year().is_none() && weeks == [None; 3] {
        // A month or year without a day means its first day.
        parsed.set_month(parsed.month().or(Some(1))).ok()?;
        parsed.set_day(Some(1)).ok()?;
    }
    Some(CivilTime {
        datetime: parsed.to_datetime().ok()?,
        zone: ZoneSpec::new(parsed.offset(), parsed.iana_time_zone()),
    })
}

/// Parses a time that has a month and a day but no year, as if in [`PLACEHOLDER_YEAR`].
pub(super) fn parse_without_year(cell: &[u8], format: &TimeFormat) -> Option<CivilTime> {
    let pattern = match format {
        TimeFormat::Pattern(pattern) => pattern,
        _ if cell.first()?.is_ascii_alphabetic() => SYSLOG_PATTERN,
        _ => return None,
    };
    let mut parsed = strtime::parse(pattern, cell).ok()?;
    if parsed.year().is_some() {
        return None;
    }
    parsed.set_year(Some(PLACEHOLDER_YEAR)).ok()?;
    // The weekday is that of the real year.
    parsed.set_weekday(None);
    Some(CivilTime {
        datetime: parsed.to_datetime().ok()?,
        zone: ZoneSpec::new(parsed.offset(), parsed.iana_time_zone()),
    })
}

/// Parses `cell` in any built-in format. `format` selects only the order of day and month. The
/// error completes a sentence that starts with the cell.
pub(super) fn parse_formatted_time(
    cell: &[u8],
    format: &TimeFormat,
) -> Result<CivilTime, &'static str> {
    if cell.get(2) == Some(&b'/')
        && let Some(time) =
            (ACCESS_LOG_PATTERNS.iter()).find_map(|pattern| parse_with_pattern(pattern, cell))
    {
        return Ok(time);
    }
    if cell.get(2).is_some_and(u8::is_ascii_digit)
        && let Some(time) = parse_iso_8601(cell)
    {
        return Ok(time);
    }
    if cell.first().is_some_and(u8::is_ascii_alphabetic)
        && let Some(time) = parse_with_pattern(CTIME_PATTERN, cell)
    {
        return Ok(time);
    }
    let parse_day_first = || parse_with_date_patterns(&DAY_FIRST_PATTERNS, cell);
    let parse_month_first = || parse_with_date_patterns(&MONTH_FIRST_PATTERNS, cell);
    let time = match format {
        TimeFormat::DayFirst => parse_day_first(),
        TimeFormat::MonthFirst => parse_month_first(),
        _ => match (parse_day_first(), parse_month_first()) {
            (Some(day_first), Some(month_first)) if day_first != month_first => {
                return Err(
                    "has an ambiguous order of day and month; pass --time-format day-first or month-first",
                );
            }
            (Some(_), _) | (_, Some(_)) if may_start_with_short_year(cell) => {
                return Err(
                    "may start or end with its year; pass --time-format day-first, month-first or a pattern such as %y/%m/%d",
                );
            }
            (day_first, month_first) => day_first.or(month_first),
        },
    };
    time.or_else(|| parse_with_date_patterns(&UNAMBIGUOUS_DATE_PATTERNS, cell))
        .ok_or_else(|| match strtime::parse("%H:%M:%S%.f", cell) {
            Ok(_) => "has no date; pass --time with two columns, as in date,time",
            Err(_) => "is not a time in a known format; see --time-format",
        })
}

fn may_start_with_short_year(cell: &[u8]) -> bool {
    parse_with_date_patterns(&SHORT_YEAR_FIRST_PATTERNS, cell).is_some()
}

/// Whether the date at the start of `cell` has a year of two digits, as a version number may have.
pub(super) fn has_short_year(cell: &[u8]) -> bool {
    !cell
        .array_windows::<4>()
        .any(|bytes| bytes.iter().all(u8::is_ascii_digit))
}

#[inline]
fn parse_iso_8601(cell: &[u8]) -> Option<CivilTime> {
    let pieces = Pieces::parse(cell).ok()?;
    let offset = pieces.to_numeric_offset();
    let annotation = pieces.time_zone_annotation();
    let zone = match annotation.map(|annotation| annotation.kind()) {
        Some(TimeZoneAnnotationKind::Named(name)) => ZoneSpec::new(offset, Some(name.as_str())),
        Some(TimeZoneAnnotationKind::Offset(annotated_offset)) => {
            ZoneSpec::Offset(offset.unwrap_or(*annotated_offset))
        }
        _ => ZoneSpec::new(offset, None),
    };
    let datetime = pieces.date().to_datetime(pieces.time().unwrap_or_default());
    Some(CivilTime { datetime, zone })
}

/// Parses a date in one of `date_patterns`, an optional time of day and an optional zone.
fn parse_with_date_patterns(date_patterns: &[&str], cell: &[u8]) -> Option<CivilTime> {
    date_patterns.iter().find_map(|pattern| {
        let (date, len) = BrokenDownTime::parse_prefix(pattern, cell).ok()?;
        // `%Y` would parse a two-digit year as a year of the first century.
        let date = date.to_date().ok().filter(|date| date.year() >= 1000)?;
        // `%y` would also parse one digit, or the first two of a longer number.
        let mut numbers = cell[..len].split(|byte| !byte.is_ascii_digit());
        if pattern.ends_with("%y") && numbers.next_back()?.len() != 2
            || pattern.starts_with("%y") && numbers.next()?.len() != 2
            || cell.get(len).is_some_and(u8::is_ascii_digit)
        {
            return None;
        }
        let rest = match &cell[len..] {
            [b',' | b'T', rest @ ..] | rest => rest.trim_ascii(),
        };
        TIME_OF_DAY_PATTERNS.iter().find_map(|&pattern| {
            let (parsed, len) = BrokenDownTime::parse_prefix(pattern, rest).ok()?;
            let time_of_day = if pattern.is_empty() {
                Time::midnight()
            } else {
                parsed.to_time().ok()?
            };
            Some(CivilTime {
                zone: ZoneSpec::parse(rest[len..].trim_ascii())?,
                datetime: date.to_datetime(time_of_day),
            })
        })
    })
}

/// Parses a formatted time with the day first, or else with the month first. A number is rejected.
pub(super) fn parse_in_either_order(cell: &[u8]) -> Option<CivilTime> {
    if parse_fixed_point(cell).is_some() {
        return None;
    }
    [TimeFormat::DayFirst, TimeFormat::MonthFirst]
        .iter()
        .find_map(|format| parse_formatted_time(cell, format).ok())
}

/// Whether `cell` is a date with separators or a month name, as opposed to a number.
pub(super) fn is_formatted_time(cell: &[u8]) -> bool {
    parse_in_either_order(cell).is_some()
}

/// The order of day and month, if `cell` is valid in only one order of its parts.
pub(super) fn infer_date_order(cell: &[u8]) -> Option<TimeFormat> {
    if !cell.iter().take(3).any(|byte| b"/-".contains(byte)) {
        return None;
    }
    let day_first = parse_with_date_patterns(&DAY_FIRST_PATTERNS, cell);
    let month_first = parse_with_date_patterns(&MONTH_FIRST_PATTERNS, cell);
    let format = match (day_first, month_first) {
        (Some(_), None) => TimeFormat::DayFirst,
        (None, Some(_)) => TimeFormat::MonthFirst,
        _ => return None,
    };
    (!may_start_with_short_year(cell)).then_some(format)
}
