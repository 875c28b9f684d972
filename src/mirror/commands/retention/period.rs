//! A length of time in calendar units.

use std::str::FromStr;

use jiff::{Span, Timestamp, ZonedDateTime};

use crate::mirror::error::{Error, Result};

/// A length of time in calendar units, which is parsed from text such as `1y6m`, `2w` or `36h`.
///
/// The units are `y`, `m` for months, `w`, `d` and `h`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RetentionPeriod {
    months: i64,
    days: i64,
    hours: i64,
}

impl RetentionPeriod {
    /// The time that is this period before `end`, or the earliest time if that is out of range.
    pub(super) fn subtract_from(self, end: &ZonedDateTime) -> Timestamp {
        let span = Span::new()
            .try_months(self.months)
            .and_then(|span| span.try_days(self.days))
            .and_then(|span| span.try_hours(self.hours));
        span.and_then(|span| end.checked_sub(span))
            .map_or(Timestamp::MIN, |start| start.timestamp())
    }

    fn parse_terms(text: &str) -> Option<Self> {
        let mut period = Self::default();
        for term in text.trim().split_inclusive(char::is_alphabetic) {
            let (digits, unit) = term.split_at_checked(term.len() - 1)?;
            let count: u32 = digits.trim().parse().ok()?;
            let (total, factor) = match unit {
                "y" => (&mut period.months, 12),
                "m" => (&mut period.months, 1),
                "w" => (&mut period.days, 7),
                "d" => (&mut period.days, 1),
                "h" => (&mut period.hours, 1),
                _ => return None,
            };
            *total = total.saturating_add(i64::from(count) * factor);
        }
        (period != Self::default()).then_some(period)
    }
}

impl FromStr for RetentionPeriod {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::parse_terms(text).ok_or_else(|| {
            Error::invalid(format!(
                "invalid duration {text:?}: use positive whole numbers with the units y, m (months), w, d and h, as in 1y6m or 36h"
            ))
        })
    }
}
