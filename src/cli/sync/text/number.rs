//! rsync's number formats.

use indicatif::HumanCount;

const UNIT_SUFFIXES: [&str; 5] = ["K", "M", "G", "T", "P"];

#[derive(Clone, Copy, PartialEq)]
pub enum NumberFormat {
    /// `1234567`.
    Plain,
    /// `1,234,567`.
    Grouped,
    /// `1.23M` if the `base` is 1000, and `1.18M` if it is 1024.
    Scaled { base: u64 },
}

impl NumberFormat {
    /// `level` is rsync's human-readable level, or the number of `'` modifiers of a field.
    pub fn from_level(level: u8) -> Self {
        match level {
            0 => Self::Plain,
            1 => Self::Grouped,
            2 => Self::Scaled { base: 1000 },
            3.. => Self::Scaled { base: 1024 },
        }
    }

    pub fn format_size(self, size: u64) -> String {
        match self {
            Self::Scaled { base } if size >= base => {
                let exponent = size.ilog(base).min(UNIT_SUFFIXES.len() as u32);
                let scaled_size = size as f64 / base.pow(exponent) as f64;
                format!("{scaled_size:.2}{}", UNIT_SUFFIXES[exponent as usize - 1])
            }
            _ => self.format_count(size),
        }
    }

    /// Formats `count` without a unit suffix.
    pub fn format_count(self, count: u64) -> String {
        match self {
            Self::Plain => count.to_string(),
            Self::Grouped | Self::Scaled { .. } => HumanCount(count).to_string(),
        }
    }

    /// Formats `value` with two decimal places and no unit suffix.
    pub fn format_decimal(self, value: f64) -> String {
        let hundredths = round_to_hundredths(value);
        let integer_part = self.format_count(hundredths / 100);
        format!("{integer_part}.{:02}", hundredths % 100)
    }

    /// Formats a `rate` in bytes per second.
    pub fn format_rate(self, rate: f64) -> String {
        match (self, round_to_hundredths(rate) / 100) {
            (Self::Scaled { .. }, integer_part @ 1024..) => self.format_size(integer_part),
            _ => self.format_decimal(rate),
        }
    }
}

fn round_to_hundredths(value: f64) -> u64 {
    (value * 100.0).round() as u64
}
