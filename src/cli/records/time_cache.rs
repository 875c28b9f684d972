//! Avoids parsing a formatted time that differs from the previous one only in its seconds.

use std::ops::Range;

use rollsync::internal::window::SECOND;

use super::time_format::TimeFormat;
use super::time_parser::TimeParser;

const MINUTE: i64 = 60 * SECOND;

#[derive(Default)]
pub(super) struct TimeCache {
    /// The text of `time`.
    text: Vec<u8>,
    time: i64,
    /// The year that applied if `text` has none.
    year: Option<i16>,
    /// The seconds and their fraction in `text`. Empty if they are unknown.
    seconds: Range<usize>,
}

impl TimeCache {
    /// `cell` must not be empty, and `parser` must be the same in each call.
    #[inline]
    pub(super) fn parse_cell(
        &mut self,
        cell: &[u8],
        parser: &TimeParser,
        year: Option<i16>,
    ) -> Result<i64, String> {
        if year == self.year
            && let Some(time) = self.find_time(cell)
        {
            return Ok(time);
        }
        self.time = parser.parse_cell(cell, year)?;
        self.year = year;
        cell.clone_into(&mut self.text);
        self.seconds = find_seconds(cell, self.time, &parser.format).unwrap_or_default();
        Ok(self.time)
    }

    #[inline]
    fn find_time(&self, cell: &[u8]) -> Option<i64> {
        if self.seconds.is_empty() {
            return (cell == self.text).then_some(self.time);
        }
        let seconds = cell
            .strip_prefix(&self.text[..self.seconds.start])?
            .strip_suffix(&self.text[self.seconds.end..])?;
        // A pattern may require or forbid a fraction.
        let has_same_form = (seconds.len() == 2) == (self.seconds.len() == 2);
        let nanoseconds = parse_seconds(seconds).filter(|_| has_same_form)?;
        (self.time - self.time.rem_euclid(MINUTE)).checked_add(nanoseconds)
    }
}

/// The range of the seconds in `cell`, which is the text of `time`.
#[inline]
fn find_seconds(cell: &[u8], time: i64, format: &TimeFormat) -> Option<Range<usize>> {
    // A whole minute does not confirm the range, and midnight is valid even if it is skipped.
    let nanoseconds = time.rem_euclid(MINUTE);
    let has_fixed_order = match format {
        TimeFormat::Pattern(pattern) => pattern.contains("%M:%S") || pattern.contains("%T"),
        _ => true,
    };
    if nanoseconds == 0 || time.checked_sub(MINUTE).is_none() || !has_fixed_order {
        return None;
    }
    let is_clock = |bytes: &[u8; 4]| matches!(bytes, [b':', b'0'..=b'9', b'0'..=b'9', b':']);
    let start = cell.array_windows().rposition(is_clock)? + 4;
    let is_numeric = |byte: &&u8| matches!(byte, b'0'..=b'9' | b'.' | b',');
    let end = start + cell[start..].iter().take_while(is_numeric).count();
    (parse_seconds(&cell[start..end])? == nanoseconds).then_some(start..end)
}

/// Parses `SS` or `SS.fff` to nanoseconds. A leap second is left to the full parser.
#[inline]
fn parse_seconds(text: &[u8]) -> Option<i64> {
    let [tens @ b'0'..=b'5', ones @ b'0'..=b'9', rest @ ..] = text else {
        return None;
    };
    let seconds = i64::from((tens - b'0') * 10 + (ones - b'0'));
    let fraction = match rest {
        [] => return Some(seconds * SECOND),
        [b'.' | b',', fraction @ ..] if (1..=9).contains(&fraction.len()) => fraction,
        _ => return None,
    };
    let append_digit = |number: i64, digit: &u8| {
        digit
            .is_ascii_digit()
            .then(|| number * 10 + i64::from(digit - b'0'))
    };
    Some(fraction.iter().try_fold(seconds, append_digit)? * 10_i64.pow(9 - fraction.len() as u32))
}

#[cfg(test)]
mod tests {
    use jiff::tz::TimeZone;

    use super::*;

    #[test]
    fn cached_times_equal_parsed_times() {
        let mut rng = fastrand::Rng::with_seed(9);
        let zone = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
        for (format, prefix, suffix) in [
            ("", "2023-03-26T01", "+05:30"),
            ("", "2023-03-26 02", ""),
            ("", "1969-12-31T23", "Z"),
            ("", "26/Mar/2023:09", " -0400"),
            ("", "3/26/2023 1", " PM"),
            ("", "Sun Mar 26 13", " 2023"),
            ("%F %H:%S:%M", "2023-03-26 13", ""),
            ("%F %T", "2023-03-26 13", ""),
        ] {
            let parser = TimeParser::new(format.parse().unwrap_or_default(), zone.clone());
            let mut cache = TimeCache::default();
            for _ in 0..1000 {
                let fraction =
                    ["", "", ".5", ".123456789", ".1234567891", ".", "x"][rng.usize(..7)];
                let minute = rng.u8(10..12);
                let second = rng.u8(..62);
                let text = format!("{prefix}:{minute}:{second:02}{fraction}{suffix}");
                let cell = text.as_bytes();
                assert_eq!(
                    cache.parse_cell(cell, &parser, None),
                    parser.parse_cell(cell, None),
                    "{text}"
                );
            }
        }
    }
}
