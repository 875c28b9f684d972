//! Parsers for option values. clap adds the option and the value to each error message.

use std::num::NonZeroU16;

use clap::ValueEnum;
use clap::builder::TypedValueParser;
use jiff::tz::TimeZone;
use rollsync::{Format, MAX_BLOCK_SIZE, MAX_COMPRESS_LEVEL};

const MAX_THREAD_COUNT: u16 = 1024;

/// Parses a byte count such as `4096`, `4k` or `4KiB`. Every unit is a power of 1024.
pub fn parse_size(text: &str) -> Result<u64, String> {
    let parsed = parse_size::Config::new().with_binary().parse_size(text);
    parsed.map_err(|_| "expected a size such as 4096, 4k or 4KiB".into())
}

pub fn parse_block_size(text: &str) -> Result<usize, String> {
    match usize::try_from(parse_size(text)?) {
        Ok(block_size @ 1..=MAX_BLOCK_SIZE) => Ok(block_size),
        _ => Err("the block size must be between 1 byte and 64 MiB".into()),
    }
}

pub fn parse_thread_count(text: &str) -> Result<NonZeroU16, String> {
    match text.parse::<NonZeroU16>() {
        Ok(thread_count) if thread_count.get() <= MAX_THREAD_COUNT => Ok(thread_count),
        _ => Err(format!("expected a number from 1 to {MAX_THREAD_COUNT}")),
    }
}

pub fn build_compress_level_parser() -> impl TypedValueParser<Value = u8> {
    clap::value_parser!(u8).range(..=i64::from(MAX_COMPRESS_LEVEL))
}

#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub enum FormatName {
    #[default]
    Native,
    Librsync,
}

impl From<FormatName> for Format {
    fn from(name: FormatName) -> Self {
        match name {
            FormatName::Native => Self::Native,
            FormatName::Librsync => Self::Librsync,
        }
    }
}

/// Parses an integer in C syntax, as rdiff does: the prefix `0x` is hexadecimal, and `0` is octal.
pub fn parse_c_integer<T: TryFrom<i64>>(text: &str) -> Result<T, String> {
    let parsed = match text.strip_prefix("0x").or(text.strip_prefix("0X")) {
        Some(digits) => i64::from_str_radix(digits, 16),
        None if text.starts_with('0') => i64::from_str_radix(text, 8),
        None => text.parse(),
    };
    parsed
        .ok()
        .and_then(|integer| integer.try_into().ok())
        .ok_or_else(|| "expected a number of bytes".into())
}

/// Parses a duration such as `90s`, `1h30m` or `7d` into nanoseconds. The default unit is seconds.
pub fn parse_duration(text: &str) -> Result<u64, String> {
    rollsync::internal::parse_duration(text).map_err(|error| error.to_string())
}

/// Parses a duration into nanoseconds, and rejects 0.
pub fn parse_positive_duration(text: &str) -> Result<u64, String> {
    match parse_duration(text)? {
        0 => Err("the duration must be longer than 0".into()),
        nanos => Ok(nanos),
    }
}

pub fn parse_time_zone(text: &str) -> Result<TimeZone, String> {
    let zone = match text.to_ascii_lowercase().as_str() {
        "utc" | "z" => Ok(TimeZone::UTC),
        "local" => TimeZone::try_system(),
        _ => jiff::fmt::temporal::DateTimeParser::new().parse_time_zone(text),
    };
    zone.map_err(|_| "expected a zone such as Europe/Paris, +05:30, UTC or local".into())
}
