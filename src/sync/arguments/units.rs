//! Parsers for sizes, rates and durations.

/// About 146 years, so that a timestamp plus a duration fits in 64 bits.
const MAX_DURATION_NANOS: u64 = 1 << 62;

/// The unit of a size that has no suffix.
#[derive(Clone, Copy)]
pub(super) enum SizeUnit {
    Byte,
    Kibibyte,
}

/// Parses a size in rsync's syntax: `k` and `KiB` are 1024, `KB` is 1000, and `+1` or `-1` may
/// follow.
pub(super) fn parse_size(text: &str, default_unit: SizeUnit) -> Option<u64> {
    let (text, adjustment) = [("+1", 1), ("-1", -1)]
        .into_iter()
        .find_map(|(suffix, adjustment)| Some((text.strip_suffix(suffix)?, adjustment)))
        .unwrap_or((text, 0));
    let unit_suffix = match (text.chars().last()?.to_ascii_lowercase(), default_unit) {
        ('b', _) => "",
        ('a'..='z', _) => "iB",
        (_, SizeUnit::Byte) => "",
        (_, SizeUnit::Kibibyte) => "KiB",
    };
    let size = parse_size::parse_size(format!("{text}{unit_suffix}")).ok()?;
    size.checked_add_signed(adjustment)
}

/// The reason why [`parse_duration`] rejects a text.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "the message of each variant describes it")]
pub enum DurationError {
    #[error("use m for minutes; a month has no fixed length")]
    MonthUnit,
    #[error("expected a duration such as 500ms, 90s, 5m, 24h, 7d or 2w, of at most 146 years")]
    Invalid,
}

/// Parses a duration such as `90s`, `1h30m` or `7d` into nanoseconds. The default unit is seconds.
pub fn parse_duration(text: &str) -> Result<u64, DurationError> {
    if text.ends_with('M') {
        return Err(DurationError::MonthUnit);
    }
    let has_unit = !text.ends_with(|last: char| last.is_ascii_digit()) || text.contains(':');
    let unit_suffix = if has_unit { "" } else { "s" };
    let duration = format!("{}{unit_suffix}", text.to_lowercase())
        .parse::<jiff::Span>()
        .and_then(|span| span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()))
        .map_err(|_| DurationError::Invalid)?;
    u64::try_from(duration.as_nanos())
        .ok()
        .filter(|&nanos| nanos <= MAX_DURATION_NANOS)
        .ok_or(DurationError::Invalid)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_follow_rsync_syntax() {
        for (text, expected_size) in [
            ("100", Some(100)),
            ("1.5k", Some(1536)),
            ("1KB", Some(1000)),
            ("1KiB", Some(1024)),
            ("2m-1", Some((2 << 20) - 1)),
            ("7b+1", Some(8)),
            ("x", None),
            ("1q", None),
            ("", None),
        ] {
            assert_eq!(parse_size(text, SizeUnit::Byte), expected_size, "{text}");
        }
    }

    #[test]
    fn size_without_suffix_uses_default_unit() {
        assert_eq!(parse_size("100", SizeUnit::Kibibyte), Some(102_400));
    }
}
