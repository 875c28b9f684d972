//! The errors that end a pass. The binary adds the flags that resolve them.

use std::io;

use crate::window::InvalidWindow;

/// The result of an engine operation.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a pass failed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The sink could not write its rows.
    #[error("cannot write the result")]
    Write(#[source] io::Error),
    /// A pass without a lateness received a row that is older than an earlier row.
    #[error("the rows are not sorted by time")]
    OutOfOrder,
    /// A window parameter is out of range.
    #[error(transparent)]
    InvalidWindow(#[from] InvalidWindow),
    /// No key has enough rows for one window.
    #[error("there is no window of {window_len} rows; the input's row count is {row_count}")]
    TooFewRows {
        /// The rows per window.
        window_len: u64,
        /// The input rows of all keys.
        row_count: u64,
    },
    /// The resident set size exceeds the memory limit.
    #[error("memory usage exceeds the limit of {limit} bytes")]
    MemoryLimit {
        /// In bytes.
        limit: u64,
    },
    /// A [`RowLimiter`](super::RowLimiter) with external state failed.
    #[error(transparent)]
    Limiter(Box<dyn std::error::Error + Send + Sync>),
}
