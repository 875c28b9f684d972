//! Violations of a format, and the checks that both formats share.

use std::fmt;
use std::ops::RangeInclusive;
use std::path::Path;

use super::types::MAX_FILE_LEN;
use crate::error::{Error, ErrorKind};

/// A violation of a format. The caller adds the file and the offset.
#[derive(Debug, thiserror::Error)]
#[error("{reason} ({detail})")]
pub(crate) struct DecodeError {
    /// The rule that is violated.
    reason: &'static str,
    /// The offending value, and the limit if there is one.
    detail: String,
}

impl DecodeError {
    #[cold]
    pub(crate) fn new(reason: &'static str, detail: fmt::Arguments) -> Self {
        Self {
            reason,
            detail: detail.to_string(),
        }
    }

    /// Reports the violation for the field, operation or record that starts at `offset` of `file`.
    pub(super) fn into_error(self, file: &Path, offset: u64) -> Error {
        let Self { reason, detail } = self;
        Error::at(file, ErrorKind::Damaged { offset, reason }).with_detail(detail)
    }
}

/// Returns `value`, or an error with `reason` if it is outside `range`.
pub(crate) fn check_range(
    value: u64,
    range: RangeInclusive<u64>,
    reason: &'static str,
) -> Result<u64, DecodeError> {
    if range.contains(&value) {
        return Ok(value);
    }
    let (min, max) = range.into_inner();
    Err(DecodeError::new(
        reason,
        format_args!("found {value}, expected {min} to {max}"),
    ))
}

/// Checks that an operation of `len` bytes is not empty, and ends within [`MAX_FILE_LEN`] in both
/// files. `old_offset` is 0 if the operation does not read the old file.
#[inline]
pub(super) fn check_op_bounds(
    old_offset: u64,
    new_offset: u64,
    len: u64,
) -> Result<(), DecodeError> {
    let offset = old_offset.max(new_offset);
    if len == 0 || offset.saturating_add(len) > MAX_FILE_LEN {
        return Err(create_op_bounds_error(offset, len));
    }
    Ok(())
}

#[cold]
fn create_op_bounds_error(offset: u64, len: u64) -> DecodeError {
    if len == 0 {
        DecodeError::new("empty operation", format_args!("length 0, minimum 1"))
    } else {
        DecodeError::new(
            "operation exceeds the maximum file length",
            format_args!("offset {offset}, length {len}, limit {MAX_FILE_LEN}"),
        )
    }
}
