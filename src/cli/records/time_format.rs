//! The value of `--time-format`.

use std::str::FromStr;

use rollsync::internal::window::SECOND;

#[derive(Clone, PartialEq, Default)]
pub enum TimeFormat {
    /// Detected for each cell.
    #[default]
    Auto,
    /// Numbers are Unix times, in a unit of this many nanoseconds.
    Epoch(i64),
    /// Numbers are spreadsheet serial dates.
    Spreadsheet,
    DayFirst,
    MonthFirst,
    /// A `strptime` pattern.
    Pattern(String),
}

impl FromStr for TimeFormat {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Ok(match text.to_ascii_lowercase().as_str() {
            "s" => Self::Epoch(SECOND),
            "ms" => Self::Epoch(1_000_000),
            "us" => Self::Epoch(1000),
            "ns" => Self::Epoch(1),
            "spreadsheet" => Self::Spreadsheet,
            "day-first" => Self::DayFirst,
            "month-first" => Self::MonthFirst,
            _ if text.contains('%') => Self::Pattern(text.into()),
            _ => {
                return Err(
                    "expected s, ms, us, ns, spreadsheet, day-first, month-first, or a pattern such as %Y%m%d",
                );
            }
        })
    }
}

impl TimeFormat {
    /// Whether a number is a Unix time whose unit is inferred from its magnitude.
    pub(super) fn infers_unit(&self) -> bool {
        matches!(self, Self::Auto | Self::DayFirst | Self::MonthFirst)
    }
}
