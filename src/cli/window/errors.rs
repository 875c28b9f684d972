//! Converts the engine's errors to messages that name the relevant flags.

use std::{fmt, io};

use anyhow::anyhow;
use indicatif::HumanBytes;
use jiff::SignedDuration;
use rollsync::internal::window::{Error, PassStats, SECOND};

pub const MEMORY_HINT: &str = "memory grows with the keys of --by, with the values in a window (see --approx), and with rows that are buffered for sorting (see --lateness)";

pub fn convert_engine_error(error: Error) -> anyhow::Error {
    match error {
        Error::Write(cause) => convert_write_error(cause),
        Error::MemoryLimit { limit } => anyhow!(
            "memory usage exceeds the limit of {}, which --max-memory sets; {MEMORY_HINT}",
            HumanBytes(limit)
        ),
        other => other.into(),
    }
}

/// The result can be downcast to `io::Error`, which the check for a closed pipe requires.
pub fn convert_write_error(cause: io::Error) -> anyhow::Error {
    anyhow::Error::new(cause).context("cannot write the result")
}

/// Some rows exceeded the lateness, and are in no result.
#[derive(Debug)]
pub struct LateRowsError {
    row_count: u64,
    /// The smallest lateness that accepts all of them, in nanoseconds.
    required_lateness: u64,
}

impl LateRowsError {
    /// Returns `None` if no row was late.
    pub(super) fn from_stats(stats: PassStats) -> Option<Self> {
        (stats.late_row_count > 0).then_some(Self {
            row_count: stats.late_row_count,
            required_lateness: stats.required_lateness,
        })
    }
}

impl fmt::Display for LateRowsError {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let seconds = self.required_lateness.div_ceil(SECOND as u64);
        let lateness = SignedDuration::from_secs(seconds as i64);
        let noun = if self.row_count == 1 { "row" } else { "rows" };
        write!(
            formatter,
            "dropped {} late {noun}; pass --lateness '{lateness:#}', or read from a file",
            self.row_count
        )
    }
}

impl std::error::Error for LateRowsError {}
